//! The clock for retention. Dropping data cannot be undone, so a large step of the system clock is accepted only after
//! a grace period.

use eventloom_model::{Duration, Timestamp};

use crate::clock::{stopwatch, wall_clock};

/// A smaller step is followed at once.
const LARGE_STEP: Duration = Duration::seconds(3_600);
/// How long an operator has to correct the clock.
const GRACE: Duration = Duration::seconds(86_400);

pub(crate) const STEP_NOTICE: &str = "the system's clock has stepped forward by over an hour, and retention will \
    follow it in 24 hours; if the clock is wrong, correct it and restart the server before then";

pub(crate) struct RetentionClock {
    /// How far the accepted time is ahead of the monotonic clock.
    lead: i64,
    /// When a step that is not yet accepted was first seen, by the monotonic clock.
    stepped: Option<i64>,
    is_told: bool,
}

fn monotonic() -> i64 {
    (stopwatch() / 1_000) as i64
}

impl RetentionClock {
    pub fn new() -> Self {
        Self::at(wall_clock(), monotonic())
    }

    fn at(wall: Timestamp, monotonic: i64) -> Self {
        Self { lead: wall.0 - monotonic, stepped: None, is_told: false }
    }

    pub fn now(&mut self) -> Timestamp {
        self.read(wall_clock(), monotonic())
    }

    fn read(&mut self, wall: Timestamp, monotonic: i64) -> Timestamp {
        let expected = Timestamp(monotonic + self.lead);
        if wall - expected > LARGE_STEP && monotonic - *self.stepped.get_or_insert(monotonic) < GRACE.0 {
            return expected;
        }
        *self = Self::at(wall, monotonic);
        wall
    }

    /// Whether a step has been seen. Returns true once for each step.
    pub fn take_step(&mut self) -> bool {
        self.stepped.is_some() && !std::mem::replace(&mut self.is_told, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_step_is_told_once_and_followed_after_a_day() {
        const YEAR: i64 = 365 * GRACE.0;
        let mut clock = RetentionClock::at(Timestamp(1_000), 0);
        let mut read = |wall, monotonic| (clock.read(Timestamp(wall), monotonic).0, clock.take_step());
        assert_eq!(read(60_000, 1_000), (60_000, false));
        assert_eq!(read(YEAR, 2_000), (61_000, true));
        assert_eq!(read(YEAR + 1_000, 3_000), (62_000, false));
        assert_eq!(read(YEAR + GRACE.0, 2_000 + GRACE.0), (YEAR + GRACE.0, false));
    }
}
