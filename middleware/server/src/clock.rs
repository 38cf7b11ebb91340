//! The driver's clock. It is the wall clock, except while a demo lives through its past.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use eventloom_model::Timestamp;

use crate::{Driver, wall_clock};

const RUNNING: i64 = i64::MIN;

pub(crate) struct Clock(AtomicI64);

impl Clock {
    /// With a time, it stands at that until it is moved.
    pub fn new(held: Option<Timestamp>) -> Self {
        Self(held.map_or(RUNNING, |time| time.0).into())
    }

    pub fn now(&self) -> Timestamp {
        match self.0.load(Relaxed) {
            RUNNING => wall_clock(),
            held => Timestamp(held),
        }
    }
}

impl Driver {
    /// Moves a demo's clock on to a time of the past, and fires each timer on the way at its own time.
    pub fn advance_to(self: &Arc<Self>, time: Timestamp) {
        while self.clock.now() < time {
            let next = self.core().node.poll_timeout().clamp(self.clock.now().next(), time);
            self.clock.0.store(next.0, Relaxed);
            self.drive(|_, _| ());
        }
    }

    /// From here on, the clock is the wall clock.
    pub fn release_clock(&self) {
        self.clock.0.store(RUNNING, Relaxed);
    }
}
