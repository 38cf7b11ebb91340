//! Which rows a query wants, and in what order.

use std::ops::RangeInclusive;

use eventloom_model::Timestamp;

/// By cursor, which is the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// The rows that lie in both ranges.
#[derive(Clone, Debug)]
pub struct Selection {
    pub cursors: RangeInclusive<u64>,
    pub times: RangeInclusive<Timestamp>,
    pub order: Order,
}

impl Order {
    /// Puts a list that has the oldest first into this order.
    pub fn arrange<T>(self, mut items: Vec<T>) -> Vec<T> {
        if self == Self::NewestFirst {
            items.reverse();
        }
        items
    }
}

impl Selection {
    pub const ALL: Self = Self {
        cursors: 0..=u64::MAX,
        times: Timestamp(i64::MIN)..=Timestamp(i64::MAX),
        order: Order::OldestFirst,
    };

    #[inline]
    pub fn contains(&self, cursor: u64, time: Timestamp) -> bool {
        self.cursors.contains(&cursor) && self.times.contains(&time)
    }

    /// Whether any row within these bounds could be wanted.
    pub fn overlaps(&self, cursors: &RangeInclusive<u64>, times: &RangeInclusive<Timestamp>) -> bool {
        overlap(&self.cursors, cursors) && overlap(&self.times, times)
    }
}

fn overlap<T: Ord>(a: &RangeInclusive<T>, b: &RangeInclusive<T>) -> bool {
    a.start().max(b.start()) <= a.end().min(b.end())
}

/// The least range that holds all the values. None if there are none.
pub(crate) fn bounds<T: Ord + Copy>(values: impl IntoIterator<Item = T>) -> Option<RangeInclusive<T>> {
    let mut values = values.into_iter();
    let first = values.next()?;
    let (least, most) = values.fold((first, first), |(least, most), one| (least.min(one), most.max(one)));
    Some(least..=most)
}
