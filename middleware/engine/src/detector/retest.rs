//! Tests a condition between readings, since a time-weighted aggregate can cross its threshold while no reading comes.

use eventloom_model::{Duration, Timestamp};

/// The schedule of those tests. They lie at multiples of one interval, so a replay from any time has the same ones.
pub(super) struct Retest {
    interval: Duration,
    /// No earlier test matters.
    begins: Timestamp,
    next: Timestamp,
    /// The result of the latest test. The schedule begins with the first.
    has_passed: Option<bool>,
}

impl Retest {
    pub fn new(interval: Duration, begins: Timestamp) -> Self {
        Self { interval, begins, next: Timestamp::MAX, has_passed: None }
    }

    #[inline]
    pub fn timer(&self) -> Timestamp {
        self.next
    }

    /// Records the result of any test. Returns true if the condition has turned true with it.
    pub fn turns_true(&mut self, passes: bool) -> bool {
        self.has_passed.replace(passes) != Some(true) && passes
    }

    /// Schedules the first test after `now` at which a term may have changed.
    pub fn schedule(&mut self, now: Timestamp, steady_until: Timestamp) {
        self.next = match steady_until.max(self.begins).max(now.next()) {
            earliest if earliest < Timestamp::MAX && self.has_passed.is_some() => {
                earliest.previous().floor(self.interval) + self.interval
            }
            _ => Timestamp::MAX,
        };
    }
}
