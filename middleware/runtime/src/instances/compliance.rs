//! For how long an instance's bounds have held, by the node's clock.

use eventloom_model::{Duration, Timestamp};

/// The time that an instance has spent within its bounds. It changes only with the instance's state, so an idle
/// instance's checkpoint stays the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compliance {
    /// When the instance's state last changed.
    since: Timestamp,
    is_ok: bool,
    /// Up to then, how long it had run, and how much of that within its bounds.
    life: Duration,
    ok: Duration,
}

impl Compliance {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self::from_parts((now, true, Duration::ZERO, Duration::ZERO))
    }

    /// The time of the last change, whether the bounds have held since, and the total and the `ok` time before.
    pub fn parts(self) -> (Timestamp, bool, Duration, Duration) {
        (self.since, self.is_ok, self.life, self.ok)
    }

    pub fn from_parts((since, is_ok, life, ok): (Timestamp, bool, Duration, Duration)) -> Self {
        Self { since, is_ok, life, ok }
    }

    /// Records whether the bounds hold from `now` on.
    pub(crate) fn change(self, now: Timestamp, is_ok: bool) -> Self {
        let passed = (now - self.since).max(Duration::ZERO);
        let ok = if self.is_ok { self.ok + passed } else { self.ok };
        Self { since: now, is_ok, life: self.life + passed, ok }
    }

    /// Resumes at `now`. The time since the node `stopped` counts neither way.
    pub(crate) fn resume(self, stopped: Timestamp, now: Timestamp, is_ok: bool) -> Self {
        Self { since: now, ..self.change(stopped, is_ok) }
    }

    /// The share of its life in which the bounds have held.
    pub(crate) fn share(self, now: Timestamp) -> f64 {
        let Self { life, ok, is_ok, .. } = self.change(now, self.is_ok);
        if life == Duration::ZERO { f64::from(is_ok) } else { ok.0 as f64 / life.0 as f64 }
    }
}
