//! Losing the link, such as a broker, by which some services' readings come.
//!
//! Their silence is then no fault of theirs, and is not reported for each. It still counts in plans:
//! requests move to stand-ins or go blind, as they would if the sensors had died.

use eventloom_model::{Duration, ServiceId, Timestamp};
use eventloom_planner::Standing;

use crate::node::Node;
use crate::output::Cause;

/// A service with no period counts as away once its link has been lost for this long.
pub(crate) const PATIENCE: Duration = Duration::seconds(30);

impl Node {
    pub fn handle_link_lost(&mut self, now: Timestamp, services: &[ServiceId]) {
        self.move_to(now);
        for &id in services {
            // One that was already reported down is still owed its "up".
            if !matches!(self.catalog.standing(id), Standing::Down | Standing::Removed) {
                self.sources[id.index()].health.cut_off = Some(self.now);
                self.set_alarm(id);
            }
        }
    }

    /// Each service gets three periods to speak. One that does not is then reported by itself.
    pub fn handle_link_restored(&mut self, now: Timestamp, services: &[ServiceId]) {
        self.move_to(now);
        for &id in services {
            let source = &mut self.sources[id.index()];
            let health = &mut source.health;
            if !health.is_cut_off() || self.catalog.standing(id) == Standing::Removed {
                continue;
            }
            health.silent = false;
            source.estimator.excused = true;
            self.restand(id, Cause::Recovery, None);
            let health = &mut self.sources[id.index()].health;
            (health.heard, health.cut_off) = (self.now, None);
            // An alarm may be waiting to clear.
            self.wake_readers(id);
        }
        self.settle(false);
    }
}
