//! The eight quality metrics, their fold over a plan's members, and bounds on them.

use std::fmt;
use std::ops::{Index, IndexMut};

use crate::{Duration, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Metric {
    Accuracy,
    Availability,
    Completeness,
    Security,
    /// In milliseconds.
    Latency,
    Price,
    Energy,
    /// In events a second.
    Bandwidth,
}

/// One `T` for each metric.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metrics<T>(pub [T; 8]);

/// A value for every metric, with the unknown ones assumed.
pub type Quality = Metrics<f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Declared,
    Reported,
    Measured,
    Assumed,
}

/// A value, where it came from, and since when it holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    pub origin: Origin,
    pub time: Option<Timestamp>,
}

/// The metric must be at least as good as `limit`, or better if `strict`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub metric: Metric,
    pub limit: f64,
    pub strict: bool,
    pub notation: Notation,
}

/// How a bound's limit was written. Figures that are set against it are shown in the same way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    #[default]
    Plain,
    Percent,
    /// In a time unit of this many milliseconds.
    Time(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Up,
    Down,
}

/// Quality figures reported by a service or by a monitor of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QualityUpdate {
    /// With no time, it holds from its arrival on.
    pub time: Option<Timestamp>,
    pub figures: Metrics<Option<f64>>,
    pub status: Option<Status>,
    /// A complex service has delivered every match that ends up to this instant.
    pub progress: Option<Timestamp>,
}

impl Metric {
    pub const ALL: [Self; 8] = [
        Self::Accuracy,
        Self::Availability,
        Self::Completeness,
        Self::Security,
        Self::Latency,
        Self::Price,
        Self::Energy,
        Self::Bandwidth,
    ];

    /// Its name in the request language.
    pub fn name(self) -> &'static str {
        ["accuracy", "availability", "completeness", "security", "latency", "price", "energy", "bandwidth"]
            [self as usize]
    }

    /// Its name in JSON and CSV.
    pub fn field(self) -> &'static str {
        if self == Self::Latency { "latency_ms" } else { self.name() }
    }

    /// Folded by product.
    pub fn is_probability(self) -> bool {
        self <= Self::Completeness
    }

    /// Folded by taking the worst member's value.
    pub fn is_bottleneck(self) -> bool {
        matches!(self, Self::Security | Self::Latency)
    }

    pub fn higher_is_better(self) -> bool {
        self <= Self::Security
    }

    pub fn is_worse(self, value: f64, than: f64) -> bool {
        if self.higher_is_better() { value < than } else { value > than }
    }

    /// What an unknown value counts as.
    pub fn assumed(self) -> f64 {
        if self == Self::Security { 1.0 } else { 0.0 }
    }

    #[inline]
    pub fn fold(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Accuracy | Self::Availability | Self::Completeness => a * b,
            Self::Security => a.min(b),
            Self::Latency => a.max(b),
            Self::Price | Self::Energy | Self::Bandwidth => a + b,
        }
    }

    /// The value if the metric can have it, or else the range that it must be in.
    pub fn check(self, value: f64) -> Result<f64, &'static str> {
        let (range, words) = match self {
            Self::Security => (1.0..=5.0, "a level from 1 to 5"),
            _ if self.is_probability() => (0.0..=1.0, "a number from 0 to 1, or a percentage such as 90%"),
            _ => (0.0..=1e15, "a number from 0 to 1e15"),
        };
        if range.contains(&value) { Ok(value) } else { Err(words) }
    }
}

impl<T> Metrics<T> {
    pub fn from_fn(value: impl FnMut(Metric) -> T) -> Self {
        Self(Metric::ALL.map(value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, &T)> {
        Metric::ALL.into_iter().zip(&self.0)
    }
}

impl<T> Index<Metric> for Metrics<T> {
    type Output = T;
    #[inline]
    fn index(&self, metric: Metric) -> &T {
        &self.0[metric as usize]
    }
}

impl<T> IndexMut<Metric> for Metrics<T> {
    #[inline]
    fn index_mut(&mut self, metric: Metric) -> &mut T {
        &mut self.0[metric as usize]
    }
}

impl Quality {
    /// The quality of an empty plan: the identity of [`Self::with`].
    pub const PERFECT: Self = Self([1.0, 1.0, 1.0, 5.0, 0.0, 0.0, 0.0, 0.0]);

    /// The quality of a plan that has both as members.
    #[inline]
    pub fn with(&self, other: &Self) -> Self {
        Self::from_fn(|metric| metric.fold(self[metric], other[metric]))
    }

    pub fn fold<'a>(members: impl IntoIterator<Item = &'a Self>) -> Self {
        members.into_iter().fold(Self::PERFECT, |sum, member| sum.with(member))
    }

    pub fn meets(&self, bounds: &[Bound]) -> bool {
        bounds.iter().all(|bound| bound.holds(self[bound.metric]))
    }
}

impl Bound {
    /// Values this close to the limit, relatively, count as the limit: 0.1 + 0.2 is within `<= 0.3`.
    pub const TOLERANCE: f64 = 1e-12;

    pub fn new(metric: Metric, limit: f64, strict: bool) -> Self {
        let notation = if metric == Metric::Latency { Notation::Time(1) } else { Notation::Plain };
        Self { metric, limit, strict, notation }
    }

    /// A limit rounded to the digits that survive a change of its unit.
    pub fn scalable(limit: f64) -> f64 {
        rounded(limit, SCALED_DIGITS)
    }

    /// A figure of its metric, written as its limit was, to the given number of significant digits.
    pub fn show(&self, value: f64, digits: usize) -> String {
        let (scaled, unit) = match self.notation {
            Notation::Plain => (value, ""),
            Notation::Percent => (value * 100.0, "%"),
            Notation::Time(size) => {
                let unit = Duration::UNITS.into_iter().find(|(_, own)| *own == size).unwrap_or(("ms", 1));
                (value / unit.1 as f64, unit.0)
            }
        };
        format!("{}{unit}", rounded(scaled, digits))
    }

    #[inline]
    pub fn holds(&self, value: f64) -> bool {
        if (value - self.limit).abs() <= Self::TOLERANCE * self.limit.abs() {
            !self.strict
        } else {
            !self.metric.is_worse(value, self.limit)
        }
    }
}

const SCALED_DIGITS: usize = f64::DIGITS as usize;

fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.metric.higher_is_better() { ">" } else { "<" };
        let equal = if self.strict { "" } else { "=" };
        // Scaling may cost the last digits, and a limit that is not scaled must read back as it is.
        let digits =
            if matches!(self.notation, Notation::Plain | Notation::Time(1)) { 17 } else { SCALED_DIGITS };
        write!(f, "{} {sign}{equal} {}", self.metric.name(), self.show(self.limit, digits))
    }
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Declared => "declared",
            Self::Reported => "reported",
            Self::Measured => "measured",
            Self::Assumed => "assumed",
        }
    }
}
