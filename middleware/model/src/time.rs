//! Event time, to the millisecond. Arithmetic saturates, so `MIN` and `MAX` can stand for "always".

use std::fmt;
use std::ops::{Add, Mul, Sub};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

/// A length of time in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub i64);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    /// Reads RFC 3339, with its offset.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(|time: jiff::Timestamp| Self(time.as_millisecond()))
    }

    pub fn next(self) -> Self {
        self + Duration(1)
    }

    pub fn previous(self) -> Self {
        self - Duration(1)
    }

    /// The start of the period that holds this instant, counting periods from the epoch.
    pub fn floor(self, period: Duration) -> Self {
        self - Duration(self.0.rem_euclid(period.0))
    }
}

impl Duration {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX);
    /// The suffixes of the written form, longest unit first.
    pub const UNITS: [(&str, i64); 5] =
        [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds * 1_000)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;
    fn add(self, other: Duration) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;
    fn sub(self, other: Duration) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sub for Timestamp {
    type Output = Duration;
    fn sub(self, other: Self) -> Duration {
        Duration(self.0.saturating_sub(other.0))
    }
}

impl Add for Duration {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Mul<i64> for Duration {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

/// Writes RFC 3339 in UTC, with milliseconds only where there are some.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) if self.0 % 1_000 == 0 => write!(f, "{time}"),
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "{} ms after 1970", self.0),
        }
    }
}

/// Writes it in the largest unit that divides it, as the request language writes it.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fits = |(_, size): &(&str, i64)| self.0 != 0 && self.0 % size == 0;
        let (suffix, size) = Self::UNITS.into_iter().find(fits).unwrap_or(("s", 1_000));
        write!(f, "{}{suffix}", self.0 / size)
    }
}
