//! The driver's clock. It is the wall clock, except while a demo simulates its past, and in a cluster's worker.

use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

use eventloom_model::{Duration, Timestamp};

const RUNNING: i64 = i64::MIN;

pub(crate) struct Clock(AtomicI64);

impl Clock {
    /// Creates a clock. If `held` is given, the clock is frozen at that time until it is moved.
    pub fn new(held: Option<Timestamp>) -> Self {
        Self(held.map_or(RUNNING, |time| time.0).into())
    }

    /// Freezes the clock at a time or, with None, lets it follow the wall clock.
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

/// The system clock, made monotonic. After a step back it runs 5% slow, until the system clock catches up.
pub(crate) struct SteadyClock {
    /// The most by which the system's clock has been ahead of the slowed monotonic one, and of the true one.
    lead: AtomicI64,
    full_lead: AtomicI64,
}

impl SteadyClock {
    pub const fn new() -> Self {
        Self { lead: AtomicI64::new(i64::MIN), full_lead: AtomicI64::new(i64::MIN) }
    }

    /// Takes both clocks in milliseconds. Returns the time, and how far that is behind what it would be without the
    /// steps back.
    pub fn read(&self, system: i64, monotonic: i64) -> (Timestamp, Duration) {
        let follow =
            |lead: &AtomicI64, base: i64| base + lead.fetch_max(system - base, Relaxed).max(system - base);
        let time = follow(&self.lead, monotonic - monotonic / 20);
        (Timestamp(time), Duration((follow(&self.full_lead, monotonic) - time).max(0)))
    }
}

fn read_clock() -> (Timestamp, Duration) {
    static CLOCK: SteadyClock = SteadyClock::new();
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    #[cfg(test)]
    if let Some(reading) = crate::simulation::read_clock() {
        return reading;
    }
    // In this order, so that a pause in between cannot take the clock ahead.
    let system = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64);
    CLOCK.read(system, START.elapsed().as_millis() as i64)
}

/// The current time. It never goes backwards.
pub fn wall_clock() -> Timestamp {
    read_clock().0
}

/// How far [`wall_clock`] is behind what it would show, had the system's clock never been set back.
pub(crate) fn setback() -> Duration {
    read_clock().1
}

/// Microseconds since the stopwatch was first read.
pub fn stopwatch() -> u64 {
    fine_stopwatch() / 1_000
}

/// The stopwatch, in nanoseconds.
pub fn fine_stopwatch() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let start = *START;
    // It stands still while tokio's time is paused.
    tokio::time::Instant::now().into_std().saturating_duration_since(start).as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::{Duration, SteadyClock, Timestamp};

    #[test]
    fn after_a_step_back_it_runs_slow_until_the_system_has_caught_up() {
        let clock = SteadyClock::new();
        assert_eq!(clock.read(100_000, 0), (Timestamp(100_000), Duration::ZERO));
        assert_eq!(clock.read(100_000, 1_000), (Timestamp(100_950), Duration(50)));
        assert_eq!(clock.read(109_000, 10_000), (Timestamp(109_500), Duration(500)));
        assert_eq!(clock.read(129_000, 30_000), (Timestamp(129_000), Duration(1_000)));
    }

    #[test]
    fn it_follows_a_step_forward_at_once() {
        let clock = SteadyClock::new();
        clock.read(100_000, 0);
        assert_eq!(clock.read(900_000, 1_000), (Timestamp(900_000), Duration::ZERO));
    }
}
