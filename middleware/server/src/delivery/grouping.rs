//! How long entries wait for others, so that a mass failure makes one message.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a steady flow of entries can delay the first one, unless the configured pause is longer.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) struct GroupWait {
    pause: Duration,
    /// When the first and the latest of the waiting entries came.
    waiting: Option<(Instant, Instant)>,
}

impl GroupWait {
    /// A group is complete once no entry has come for `pause`.
    pub fn new(pause: Duration) -> Self {
        Self { pause, waiting: None }
    }

    pub fn note_entries(&mut self, now: Instant) {
        if !self.pause.is_zero() {
            self.waiting = Some((self.waiting.map_or(now, |(first, _)| first), now));
        }
    }

    /// When the current group is due. None if there is no need to wait.
    pub fn until(&self) -> Option<Instant> {
        self.waiting.map(|(first, latest)| (latest + self.pause).min(first + LONGEST_WAIT.max(self.pause)))
    }

    pub fn end(&mut self) {
        self.waiting = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_waits_for_a_pause_but_not_for_ever() {
        let (mut wait, start) = (GroupWait::new(Duration::from_secs(2)), Instant::now());
        let mut due = |second| {
            wait.note_entries(start + Duration::from_secs(second));
            wait.until().map(|until| (until - start).as_secs())
        };
        assert_eq!([0, 1, 20, 29].map(&mut due), [2, 3, 22, 30].map(Some));
        wait.end();
        assert_eq!(wait.until(), None);
    }
}
