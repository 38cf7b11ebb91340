//! One instance's event time on a live server.
//!
//! An instant closes `wait` after it was first seen. When nothing newer is waiting, time runs on
//! from the newest reading at the speed of the wall clock, so that absence fires in silence.

use std::collections::VecDeque;

use eventloom_model::{Duration, Timestamp};

pub(crate) struct Clock {
    pub wait: Duration,
    /// The latest event time seen.
    pub newest: Timestamp,
    /// The instants seen that are still open, oldest first.
    open: VecDeque<Instant>,
    /// The last one to have closed.
    base: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Instant {
    time: Timestamp,
    /// By the wall clock.
    closes: Timestamp,
}

impl Clock {
    pub fn new() -> Self {
        Self { wait: Duration::ZERO, newest: Timestamp::MIN, open: VecDeque::new(), base: None }
    }

    #[inline]
    pub fn observe(&mut self, time: Timestamp, arrival: Timestamp) {
        if time <= self.newest {
            return;
        }
        self.newest = time;
        let closes = arrival + self.wait;
        match self.open.back_mut() {
            Some(last) if last.closes >= closes => last.time = time,
            _ => self.open.push_back(Instant { time, closes }),
        }
    }

    /// Goes on from `reached`, as if no time had passed since. An instant that was open is waited for anew.
    pub fn resume(&mut self, reached: Timestamp, now: Timestamp) {
        self.base = (reached != Timestamp::MIN).then_some(Instant { time: reached, closes: now });
        self.open.clear();
        self.open.extend(
            (self.newest > reached).then_some(Instant { time: self.newest, closes: now + self.wait }),
        );
    }

    /// The last instant that has closed by waiting.
    #[inline]
    pub fn closed(&mut self, now: Timestamp) -> Timestamp {
        while let Some(instant) = self.open.pop_front_if(|instant| instant.closes <= now) {
            self.base = Some(instant);
        }
        match self.base {
            Some(base) if self.open.is_empty() => base.time + (now - base.closes),
            Some(base) => base.time,
            None => Timestamp::MIN,
        }
    }

    /// When by the wall clock an instant will close, if no more readings come.
    pub fn closes(&self, time: Timestamp) -> Timestamp {
        let first = self.open.partition_point(|instant| instant.time < time);
        match (self.open.get(first), self.open.back().or(self.base.as_ref())) {
            (Some(instant), _) => instant.closes,
            (None, Some(last)) if time != Timestamp::MAX => last.closes + (time - last.time),
            _ => Timestamp::MAX,
        }
    }
}
