//! One simulated process: a runtime of its own with paused time, and a wall clock that can be stepped.
//!
//! A machine runs only when the simulator runs it. So skipping it simulates a stall, and dropping it a crash.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Once;
use std::time::Duration;

use eventloom_model::Timestamp;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, advance, sleep_until};

use super::case::{TICK, Tick, time_of};
use crate::clock::SteadyClock;

/// Virtual time passes only while every task waits. A task that reads the clock this often in one tick is spinning.
const MOST_LOOKS: u32 = 20_000;

thread_local! {
    static LOOKS: Cell<u32> = const { Cell::new(0) };
    /// The wall clock of the machine that is running: what it showed, at which instant of its runtime.
    static CLOCK: Cell<Option<(Timestamp, Instant)>> = const { Cell::new(None) };
    static STEADY: RefCell<Option<Rc<SteadyClock>>> = const { RefCell::new(None) };
    static DRAWS: Cell<u64> = const { Cell::new(0) };
    /// The first panic in a machine. A runtime would keep that of a task to itself.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The wall clock of the machine that this thread is running, if it is running one.
pub(crate) fn read_clock() -> Option<(Timestamp, eventloom_model::Duration)> {
    let (time, then) = CLOCK.get()?;
    assert!(LOOKS.replace(LOOKS.get() + 1) != MOST_LOOKS, "a task spins until time passes");
    let elapsed = then.elapsed().as_millis() as i64;
    STEADY.with_borrow(|steady| Some(steady.as_ref()?.read(time.0 + elapsed, elapsed)))
}

/// A deterministic substitute for random bits while this thread is running a machine. No two are alike.
pub(crate) fn random() -> Option<u64> {
    CLOCK.get().map(|_| DRAWS.replace(DRAWS.get() + 1) << 32)
}

/// Readies this thread for a run.
pub(super) fn reset() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if CLOCK.get().is_some() {
                PANIC.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string()));
            }
            usual(panic);
        }));
    });
    PANIC.set(None);
    DRAWS.set(1);
}

pub(crate) struct Machine {
    runtime: Runtime,
    /// The tick at which it was started, and that instant in its runtime.
    started: (Tick, Instant),
    steady: Rc<SteadyClock>,
    /// How far its wall clock is ahead, in milliseconds.
    pub skew: i64,
}

/// Takes a machine's clock off the thread, also after a panic.
struct Running(Option<(Timestamp, Instant)>, Option<Rc<SteadyClock>>);

impl Drop for Running {
    fn drop(&mut self) {
        CLOCK.set(self.0);
        STEADY.set(self.1.take());
    }
}

impl Machine {
    pub fn start(now: Tick, skew: i64) -> Self {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        Self {
            started: (now, runtime.block_on(async { Instant::now() })),
            runtime,
            steady: Rc::new(SteadyClock::new()),
            skew,
        }
    }

    fn instant(&self, tick: Tick) -> Instant {
        self.started.1 + TICK * (tick - self.started.0)
    }

    fn set_clock(&self) -> Running {
        LOOKS.set(0);
        let time = time_of(self.started.0) + eventloom_model::Duration(self.skew);
        Running(CLOCK.replace(Some((time, self.started.1))), STEADY.replace(Some(self.steady.clone())))
    }

    /// Runs a future in this process at the start of a tick. It should not wait for long.
    pub fn block_on<T>(&self, now: Tick, work: impl Future<Output = T>) -> T {
        let _running = self.set_clock();
        self.runtime.block_on(async {
            // After a stall, all of its timers are overdue at once.
            let missed = self.instant(now).saturating_duration_since(Instant::now());
            if missed > Duration::ZERO {
                advance(missed).await;
            }
            work.await
        })
    }

    /// Calls a function in this process at the start of a tick.
    pub fn call<T>(&self, now: Tick, act: impl FnOnce() -> T) -> T {
        self.block_on(now, async { act() })
    }

    /// Runs its tasks for the length of a tick.
    pub fn run(&self, now: Tick) {
        self.block_on(now, async { sleep_until(self.instant(now + 1)).await });
        if let Some(panic) = PANIC.take() {
            panic!("a process has {panic}");
        }
    }
}
