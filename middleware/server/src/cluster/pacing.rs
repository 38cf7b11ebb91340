//! A worker's clock. It is the journal's time, so a worker that is behind decides as one that keeps up.
//!
//! While the journal is idle, the clock advances only once the broker confirms that nothing was appended. A period in
//! which nothing could be appended is an outage, and does not count as sensor silence.

use std::time::Duration;

use eventloom_model::Timestamp;
use tokio::time::Instant;

use super::entry::Entry;
use super::journal::STALL;
use crate::wall_clock;

/// In a silence the broker is asked at least this often, so that an outage is noticed.
const ASK_EVERY: Duration = Duration::from_millis(250);
/// A shorter step of the clock is never taken for an outage.
const SHORTEST_OUTAGE: eventloom_model::Duration = eventloom_model::Duration(500);

pub(super) struct Pacing {
    pub now: Timestamp,
    /// The broker's confirmation that nothing after this position was appended before this time.
    promise: Option<(u64, Timestamp)>,
    /// When the worker last heard from the broker, or was last busy with what it had heard.
    heard: Instant,
    asked: Instant,
    /// Whether it has heard nothing since it last asked.
    is_unanswered: bool,
    /// A step of the clock that begins before this time may span an outage.
    doubted_until: Timestamp,
    /// Before this time the worker could not tell whether a silence was an outage.
    watched_since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tick {
    pub now: Timestamp,
    pub ends_outage: bool,
}

impl Pacing {
    pub fn new(now: Timestamp, watched_since: Timestamp) -> Self {
        Self {
            now,
            promise: None,
            heard: Instant::now(),
            asked: Instant::now(),
            is_unanswered: false,
            doubted_until: Timestamp::MIN,
            watched_since,
        }
    }

    /// Records that no gateway is known to have run before this time.
    pub fn open_since(self, time: Timestamp) -> Self {
        Self { doubted_until: time, ..self }
    }

    /// Records contact with the broker. Call it before acting on anything from the broker, and [`Self::rest`] after.
    pub fn hear(&mut self) {
        if self.heard.elapsed() > STALL {
            self.doubted_until = wall_clock();
        }
    }

    pub fn rest(&mut self) {
        (self.heard, self.is_unanswered) = (Instant::now(), false);
    }

    /// Advances the clock for a gateway's entry. A gateway whose clock is fast cannot move it into the future.
    pub fn arrive(&mut self, entry: &Entry) -> Tick {
        self.step(Timestamp(entry.time).min(wall_clock()), entry.stalled)
    }

    fn step(&mut self, time: Timestamp, is_stalled: bool) -> Tick {
        let ends_outage = time - self.now > SHORTEST_OUTAGE && (is_stalled || self.now < self.doubted_until);
        self.now = self.now.max(time);
        Tick { now: self.now, ends_outage }
    }

    /// How long until the broker is to be asked, if the node has something to do at `due`.
    pub fn time_to_ask(&self, due: Timestamp) -> Duration {
        let (wall, idle) = (wall_clock(), ASK_EVERY.saturating_sub(self.asked.elapsed()));
        match self.promise {
            Some(_) => ASK_EVERY,
            None if due <= self.now || self.is_unanswered => idle,
            None => Duration::from_millis((due - wall).0.max(0) as u64).min(idle),
        }
    }

    /// Records that the broker is being asked, and returns the time for which its answer will hold.
    pub fn ask(&mut self) -> Timestamp {
        (self.asked, self.is_unanswered) = (Instant::now(), true);
        wall_clock()
    }

    pub fn promise(&mut self, last: u64, time: Timestamp) {
        self.promise = Some((last, time));
    }

    /// The clock step that can be taken, now that the node has processed everything up to this position.
    pub fn redeem(&mut self, position: u64) -> Option<Tick> {
        let (_, time) = self.promise.take_if(|(last, _)| *last <= position)?;
        Some(self.step(time, self.now < self.watched_since))
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::Deed;
    use super::{Entry, Pacing, Tick, Timestamp};

    fn batch(time: i64, stalled: bool) -> Entry {
        Entry { time, stalled, gateway: None, deed: Deed::Readings, sections: Vec::new() }
    }

    #[test]
    fn a_silence_counts_only_once_all_that_came_before_it_has_been_read() {
        let mut pacing = Pacing::new(Timestamp(1_000), Timestamp::MIN);
        pacing.promise(7, Timestamp(9_000));
        assert_eq!(pacing.redeem(6), None);
        assert_eq!(pacing.arrive(&batch(2_000, false)), Tick { now: Timestamp(2_000), ends_outage: false });
        assert_eq!(pacing.redeem(7), Some(Tick { now: Timestamp(9_000), ends_outage: false }));
    }

    #[test]
    fn the_time_before_any_gateway_ran_is_an_outage() {
        let mut pacing = Pacing::new(Timestamp(1_000), Timestamp::MIN).open_since(Timestamp(7_000));
        assert!(pacing.arrive(&batch(8_000, false)).ends_outage);
        assert!(!pacing.arrive(&batch(20_000, false)).ends_outage);
    }

    #[test]
    fn a_silence_that_the_worker_was_not_there_for_is_an_outage() {
        let mut pacing = Pacing::new(Timestamp(1_000), Timestamp(8_000));
        assert!(!pacing.arrive(&batch(3_000, false)).ends_outage);
        for (time, is_outage) in [(9_000, true), (10_000, false)] {
            pacing.promise(0, Timestamp(time));
            assert_eq!(pacing.redeem(0).unwrap().ends_outage, is_outage);
        }
    }

    #[test]
    fn a_silence_before_a_stalled_batch_is_an_outage_unless_others_were_appending() {
        let mut pacing = Pacing::new(Timestamp(1_000), Timestamp::MIN);
        assert!(pacing.arrive(&batch(8_000, true)).ends_outage);
        assert!(!pacing.arrive(&batch(8_100, true)).ends_outage);
    }
}
