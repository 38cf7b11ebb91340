//! Whether an event can complete a match. Most cannot, and those wait in the inbox without waking anything.

use eventloom_model::{Duration, Role, Timestamp};
use smallvec::SmallVec;

/// For an operator that needs an event of every operand within a window.
#[derive(Default)]
pub(crate) struct Gate {
    window: Duration,
    /// By operand, when its latest event ended. `MAX` for a `no`, which a match does not need.
    /// Empty for an operator that every event concerns.
    newest: SmallVec<[Timestamp; 4]>,
}

impl Gate {
    pub fn new(roles: &[Role], window: Duration) -> Self {
        let start = |role: &Role| if *role == Role::Present { Timestamp::MIN } else { Timestamp::MAX };
        Self { window, newest: roles.iter().map(start).collect() }
    }

    /// Whichever of a match's events comes last finds all the others here, and so opens the gate.
    #[inline]
    pub fn opens(&mut self, port: usize, end: Timestamp) -> bool {
        let newest = self.newest.as_mut_slice();
        let Some(own) = newest.get_mut(port) else { return true };
        if *own == Timestamp::MAX {
            return false;
        }
        *own = end.max(*own);
        let earliest = end - self.window;
        newest.iter().all(|time| *time >= earliest)
    }
}
