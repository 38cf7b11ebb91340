//! The windows of aggregates.

use crate::{Duration, Period, Timestamp};

/// Which readings an aggregate covers. Lengths and counts are never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Window {
    /// `over D`: `(t - D, t]`.
    Sliding(Duration),
    /// `over N`: the last N readings.
    Last(u32),
    /// `since "TIME"`.
    Since(Timestamp),
    /// `since start of D`.
    SinceStartOf(Period),
    /// `over D every S`: `[kS, kS + D)`. In UTC, `per D` has a step of D.
    Hopping { length: Duration, step: Duration },
    /// `per D`, where periods differ in length or do not count from the epoch in UTC.
    Calendar(Period),
    /// `per N`: blocks of N readings.
    Blocks(u32),
    /// `from "TIME" to "TIME"`: `[from, to)`.
    Fixed { from: Timestamp, to: Timestamp },
}

impl Window {
    /// `per D`.
    pub fn per(period: Period) -> Self {
        period.as_duration().map_or(Self::Calendar(period), |length| Self::Hopping { length, step: length })
    }

    /// Whether it yields once, when it closes, and not at every reading. All the terms of a
    /// condition that has such a window are aggregates over that same window.
    pub fn closes(self) -> bool {
        matches!(self, Self::Hopping { .. } | Self::Calendar(_) | Self::Blocks(_) | Self::Fixed { .. })
    }

    #[inline]
    pub fn counts_readings(self) -> bool {
        matches!(self, Self::Last(_) | Self::Blocks(_))
    }

    /// Whether readings leave the window one by one, and not all at once.
    #[inline]
    pub fn slides(self) -> bool {
        match self {
            Self::Sliding(_) | Self::Last(_) => true,
            Self::Hopping { length, step } => length > step,
            _ => false,
        }
    }

    /// The longest time that it covers. None if that has no bound.
    pub fn longest(self) -> Option<Duration> {
        match self {
            Self::Sliding(length) | Self::Hopping { length, .. } => Some(length),
            Self::SinceStartOf(period) | Self::Calendar(period) => Some(period.longest()),
            Self::Fixed { from, to } => Some(to - from),
            Self::Last(_) | Self::Blocks(_) | Self::Since(_) => None,
        }
    }

    /// How often a time-weighted aggregate over this window is tested between readings: at a round interval of at most
    /// a twentieth of the window, and at least once a minute. None if the window does not follow the clock.
    pub fn test_interval(self) -> Option<Duration> {
        const ROUND: [i64; 5] = [60_000, 10_000, 1_000, 100, 10];
        let length = self.longest().unwrap_or(Duration::MAX);
        let interval = ROUND.into_iter().find(|interval| *interval <= length.0 / 20).unwrap_or(1);
        matches!(self, Self::Sliding(_) | Self::Since(_) | Self::SinceStartOf(_))
            .then_some(Duration(interval))
    }

    /// The start and end of the first window that a reading at `now` can be in. A block's end is not known yet.
    #[inline]
    pub fn first_to_close(self, now: Timestamp) -> (Timestamp, Timestamp) {
        match self {
            Self::Hopping { length, step } => {
                let start = (now - length).floor(step) + step;
                (start, start + length)
            }
            Self::Calendar(period) => (period.start(now), period.end(now)),
            Self::Fixed { from, to } => (from, to),
            _ => (now, Timestamp::MAX),
        }
    }

    /// The window that closes after this one. None if that is not a matter of time.
    #[inline]
    pub fn after(self, start: Timestamp, end: Timestamp) -> Option<(Timestamp, Timestamp)> {
        match self {
            Self::Hopping { step, .. } => Some((start + step, end + step)),
            Self::Calendar(period) => Some((end, period.end(end))),
            _ => None,
        }
    }
}
