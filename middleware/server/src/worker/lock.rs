//! The lock around the core. It is fair, so that long work can let readings pass between its slices.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::time::Instant;

use crate::stop_after_fault;
use crate::worker::Core;

/// Long work holds the core for about this long at a time.
const SLICE: Duration = Duration::from_millis(1);

pub(super) struct CoreLock {
    core: Mutex<Core>,
    is_poisoned: AtomicBool,
}

pub(crate) struct CoreGuard<'a> {
    core: MutexGuard<'a, Core>,
    is_poisoned: &'a AtomicBool,
    /// When the present slice began, if the work is sliced.
    since: Option<Instant>,
}

impl CoreLock {
    pub fn new(core: Core) -> Self {
        Self { core: Mutex::new(core), is_poisoned: false.into() }
    }

    /// Locks the core. Ends the process if a holder has panicked, since the node cannot be trusted after that.
    pub fn lock(&self) -> CoreGuard<'_> {
        let guard = CoreGuard { core: self.core.lock(), is_poisoned: &self.is_poisoned, since: None };
        guard.check();
        guard
    }
}

impl CoreGuard<'_> {
    /// Lets the threads that wait have the core, if this slice is over. Anything may have changed afterwards.
    pub fn yield_if_due(&mut self) {
        if self.since.get_or_insert_with(Instant::now).elapsed() >= SLICE {
            MutexGuard::bump(&mut self.core);
            self.check();
            self.since = None;
        }
    }

    /// Gives up the core until something is pending, or the time has passed.
    pub(super) fn wait_for_pending(&mut self, longest: Duration) {
        let bell: Arc<Condvar> = self.core.pending().bell();
        bell.wait_while_for(&mut self.core, |core| !core.has_pending(), longest);
        self.check();
    }

    fn check(&self) {
        if self.is_poisoned.load(Relaxed) {
            stop_after_fault();
        }
    }
}

impl Drop for CoreGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.is_poisoned.store(true, Relaxed);
        }
    }
}

impl Deref for CoreGuard<'_> {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

impl DerefMut for CoreGuard<'_> {
    fn deref_mut(&mut self) -> &mut Core {
        &mut self.core
    }
}
