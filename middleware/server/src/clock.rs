//! The driver's clock. It is the wall clock, except while a demo lives through its past, and in a cluster's worker.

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

    /// Has it stand at a time or, with None, run with the wall clock.
    pub fn hold(&self, time: Option<Timestamp>) {
        self.0.store(time.map_or(RUNNING, |time| time.0), Relaxed);
    }

    pub fn is_running(&self) -> bool {
        self.0.load(Relaxed) == RUNNING
    }

    pub fn now(&self) -> Timestamp {
        match self.0.load(Relaxed) {
            RUNNING => wall_clock(),
            held => Timestamp(held),
        }
    }
}

impl Driver {
    /// Moves a demo's clock on to a time of the past. With None it is the wall clock from then on.
    pub fn hold_clock(&self, time: Option<Timestamp>) {
        self.sample_load();
        self.clock.hold(time);
    }
}
