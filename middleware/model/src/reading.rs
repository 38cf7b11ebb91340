//! What a service delivers.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Number, Timestamp};

/// One value. `Unknown` is SQL's null: an empty field, too few readings, a division by zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
// A whole word for the tag: reading back a value that was just written in smaller pieces stalls the CPU.
#[repr(u64)]
pub enum Value {
    #[default]
    Unknown,
    Bool(bool),
    /// Always finite.
    Number(Number),
    /// A thin pointer keeps a value at 16 bytes.
    Text(Arc<String>),
}

impl Value {
    /// Creates a number. Infinities and NaN become unknown.
    #[inline]
    pub fn number(number: f64) -> Self {
        if number.is_finite() { Self::Number(number.into()) } else { Self::Unknown }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Arc::new(text.into()))
    }

    #[inline]
    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number.0),
            _ => None,
        }
    }

    #[inline]
    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown)
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Unknown => 0u8.hash(state),
            Self::Bool(value) => (1u8, value).hash(state),
            // Adding zero makes -0 and +0 one value, as they are to `==`.
            Self::Number(value) => (2u8, (value.0 + 0.0).to_bits()).hash(state),
            Self::Text(value) => (3u8, value).hash(state),
        }
    }
}

pub type Values = SmallVec<[Value; 2]>;

/// Where a reading's time comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    /// Its sender gave it.
    #[default]
    Stated,
    /// Its sender gave none, so it is taken from the arrival.
    Arrival,
    /// It is taken from the arrival, but the reading had waited at a broker for an unknown time.
    Uncertain,
}

/// One row from a simple service, or one match from a complex one.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// Equal to `time`, except for a complex service's match.
    pub start: Timestamp,
    pub time: Timestamp,
    pub timing: Timing,
    /// The fingerprint of the row's `id` field, if it has one.
    pub id: Option<std::num::NonZeroU64>,
    /// One for each of [`Service::columns`](crate::Service::columns), in the service's own units.
    pub values: Values,
}

impl Reading {
    #[inline]
    pub fn at(time: Timestamp, values: impl IntoIterator<Item = Value>) -> Self {
        let mut reading = Self { start: time, time, timing: Timing::Stated, id: None, values: Values::new() };
        values.into_iter().for_each(|value| reading.values.push(value));
        reading
    }

    /// Makes a complex service's match a later revision of the one with its `id`, or the withdrawal of that.
    ///
    /// The revision goes into the highest bits of the id, so that it is no duplicate. A withdrawal has no instant
    /// between its start and its end.
    pub fn revise(&mut self, revision: u32, is_withdrawn: bool) {
        let bits = u64::from(revision.saturating_sub(1)) << ID_BITS;
        self.id = self.id.and_then(|id| std::num::NonZeroU64::new(id.get() ^ bits));
        if is_withdrawn {
            self.start = self.time.next();
        }
    }

    #[inline]
    pub fn is_withdrawal(&self) -> bool {
        self.start > self.time
    }

    /// Whether both are revisions of one match.
    pub fn is_same_match(&self, other: &Self) -> bool {
        let differences = self.id.zip(other.id).map(|(a, b)| a.get() ^ b.get());
        self.time == other.time && differences.is_some_and(|bits| bits.trailing_zeros() >= ID_BITS)
    }
}

/// The number of id bits that are the same in all revisions of a match.
const ID_BITS: u32 = 48;
