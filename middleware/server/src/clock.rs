//! The driver's clock. It is the wall clock, except while a demo lives through its past, and in a cluster's worker.

use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use eventloom_model::Timestamp;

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

pub fn wall_clock() -> Timestamp {
    #[cfg(test)]
    if let Some(time) = crate::simulation::wall_clock() {
        return time;
    }
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64))
}

/// Microseconds since it was first read.
pub fn stopwatch() -> u64 {
    fine_stopwatch() / 1_000
}

/// In nanoseconds.
pub fn fine_stopwatch() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let start = *START;
    // It stands still while tokio's time is paused.
    tokio::time::Instant::now().into_std().saturating_duration_since(start).as_nanos() as u64
}
