//! Whether a subscription keeps up with its stream.

use std::time::{Duration, Instant};

/// A subscription is lagging once an entry has waited this long.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Times one entry at a time, from being the stream's latest to being delivered.
#[derive(Default)]
pub(super) struct Lag {
    timed: Option<(Instant, u64)>,
    is_lagging: bool,
}

impl Lag {
    pub fn is_lagging(&self) -> bool {
        self.is_lagging
    }

    /// Samples the subscription's cursor and its stream's latest. Returns true if [`Self::is_lagging`] has changed.
    pub fn sample(&mut self, now: Instant, cursor: u64, latest: u64) -> bool {
        let (since, awaited) = *self.timed.get_or_insert((now, latest));
        let (was_lagging, is_overdue) = (self.is_lagging, now - since > LONGEST_WAIT);
        if cursor >= awaited.min(latest) {
            self.timed = None;
            self.is_lagging &= is_overdue;
        } else {
            self.is_lagging |= is_overdue;
        }
        self.is_lagging != was_lagging
    }

    /// Stops timing while nothing can be sent, since that has a status of its own.
    pub fn suspend(&mut self) {
        self.timed = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which it changes, if the stream gains 100 entries a second.
    fn changes(delivered: impl Fn(u64) -> u64) -> Vec<u64> {
        let (mut lag, start) = (Lag::default(), Instant::now());
        (1..200).filter(|at| lag.sample(start + Duration::from_secs(*at), delivered(*at), at * 100)).collect()
    }

    #[test]
    fn a_steady_backlog_is_no_lag_and_a_growing_one_is_until_it_has_gone() {
        assert!(changes(|at| at * 100 - 90).is_empty());
        assert!(matches!(changes(|at| at * 20)[..], [11..=30]));
        assert!(matches!(changes(|at| if at < 100 { at * 20 } else { at * 100 })[..], [11..=30, 100..=102]));
    }
}
