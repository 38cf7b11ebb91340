//! The name of a queue of deferred readings, and the rate at which it is drained.

use eventloom_model::{Duration, Priority, Timestamp};

/// Identifies a queue. From the lowest bit up: newest first, two bits of priority, five of patience, and the id of an
/// operator's escalation. So streams that cannot wait long are never behind those that can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueId(pub u64);

impl QueueId {
    pub fn shared(priority: Priority, patience: Duration, newest_first: bool) -> Self {
        let magnitude = u64::from(patience.0.max(1).ilog2().min(31));
        Self(magnitude << 3 | (priority as u64) << 1 | u64::from(newest_first))
    }

    pub fn of(escalation: u64, newest_first: bool) -> Self {
        Self(escalation << 8 | u64::from(newest_first))
    }

    pub fn escalation(self) -> u64 {
        self.0 >> 8
    }

    pub fn is_an_operators(self) -> bool {
        self.escalation() != 0
    }

    pub fn is_newest_first(self) -> bool {
        self.0 & 1 == 1
    }
}

/// When a rate next releases readings, in milliseconds.
#[derive(Default)]
pub(crate) struct RateLimiter(pub f64);

impl RateLimiter {
    /// How many readings to release at once.
    pub fn size(rate: Option<u32>) -> usize {
        rate.filter(|rate| *rate > 0).map_or(usize::MAX, |rate| rate.div_ceil(10) as usize)
    }

    pub fn last(&self) -> Timestamp {
        Timestamp(self.0.ceil() as i64)
    }

    pub fn next(&self, now: Timestamp, rate: Option<u32>) -> Timestamp {
        rate.map_or(now, |rate| if rate == 0 { Timestamp::MAX } else { self.last() })
    }

    pub fn spend(&mut self, now: Timestamp, readings: usize, rate: Option<u32>) {
        let pause = rate.filter(|rate| *rate > 0).map_or(0.0, |rate| readings as f64 * 1e3 / f64::from(rate));
        // A driver that is a little late does not lower the rate.
        self.0 = self.0.max(now.0 as f64 - pause) + pause;
    }
}
