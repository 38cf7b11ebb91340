//! The clock for retention. Dropping data cannot be undone, so a large step of the system clock is accepted only after
//! a grace period.

use eventloom_model::{Duration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::{stopwatch, wall_clock};

/// A smaller step is followed at once.
const LARGE_STEP: Duration = Duration::seconds(3_600);
/// How long an operator has to correct the clock. A shorter time between two runs is taken for downtime.
const GRACE: Duration = Duration::seconds(86_400);

pub(crate) const STEP_NOTICE: &str = "the system's clock has moved far forward, or the server was stopped for over a \
    day, so retention will wait 24 hours before it drops data by that clock; if the clock is wrong, correct it and \
    restart the server before then";

pub(crate) struct RetentionClock {
    /// How far the accepted time is ahead of the monotonic clock.
    lead: i64,
    /// When a step that is not yet accepted was first seen, by the monotonic clock.
    stepped: Option<i64>,
    is_told: bool,
}

/// What a restart needs to go on where the clock was. Times are milliseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StoredClock {
    pub accepted: i64,
    /// How much of the grace period has passed. None if no step is pending.
    pub waited: Option<i64>,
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

    /// Goes on from an earlier run.
    pub fn resume(stored: StoredClock) -> Self {
        Self::resumed_at(stored, wall_clock(), monotonic())
    }

    fn resumed_at(StoredClock { accepted, waited }: StoredClock, wall: Timestamp, monotonic: i64) -> Self {
        if waited.is_none() && wall - Timestamp(accepted) <= GRACE {
            return Self::at(wall, monotonic);
        }
        Self { stepped: waited.map(|waited| monotonic - waited), ..Self::at(Timestamp(accepted), monotonic) }
    }

    pub fn stored(&self) -> StoredClock {
        self.stored_at(monotonic())
    }

    fn stored_at(&self, monotonic: i64) -> StoredClock {
        StoredClock { accepted: monotonic + self.lead, waited: self.stepped.map(|seen| monotonic - seen) }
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

    const YEAR: i64 = 365 * GRACE.0;

    #[test]
    fn a_large_step_is_told_once_and_followed_after_a_day() {
        let mut clock = RetentionClock::at(Timestamp(1_000), 0);
        let mut read = |wall, monotonic| (clock.read(Timestamp(wall), monotonic).0, clock.take_step());
        assert_eq!(read(60_000, 1_000), (60_000, false));
        assert_eq!(read(YEAR, 2_000), (61_000, true));
        assert_eq!(read(YEAR + 1_000, 3_000), (62_000, false));
        assert_eq!(read(YEAR + GRACE.0, 2_000 + GRACE.0), (YEAR + GRACE.0, false));
    }

    #[test]
    fn the_grace_period_counts_running_time_across_restarts() {
        // Each run starts at a wall time and lasts for some time. It gives the time that retention then goes by.
        let mut stored = StoredClock { accepted: 0, waited: None };
        let mut run = |wall: i64, lasts: i64| {
            let mut clock = RetentionClock::resumed_at(stored, Timestamp(wall), 0);
            clock.read(Timestamp(wall), 0);
            let now = clock.read(Timestamp(wall + lasts), lasts);
            stored = clock.stored_at(lasts);
            now.0
        };
        assert_eq!(run(GRACE.0, 0), GRACE.0);
        assert_eq!(run(YEAR, 1_000), GRACE.0 + 1_000);
        assert_eq!(run(GRACE.0 + 5_000, 0), GRACE.0 + 5_000, "the clock has been corrected");
        assert_eq!(run(YEAR, GRACE.0 - 1), 2 * GRACE.0 + 4_999);
        assert_eq!(run(2 * YEAR, 1), 2 * YEAR + 1);
    }
}
