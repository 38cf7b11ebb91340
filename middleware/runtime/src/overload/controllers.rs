//! Escalations where each worker of a cluster has a controller of its own, and the operator talks to a gateway.

use eventloom_model::Name;

use super::escalation::{InForce, Slot};
use super::measure::{Escalation, Target};
use crate::node::Node;

/// The controllers' ids are above this, and so above any that an operator is given.
const FIRST_SHARED_ID: u64 = 1_000_000_000;

impl Node {
    /// All controllers give one id to the same step for the same request. None for a node that is alone.
    pub(super) fn shared_id(&self, request: &str, slot: Slot) -> Option<u64> {
        let running = self.assignment.as_ref().and(self.requests.get(request))?;
        Some(FIRST_SHARED_ID + u64::from(running.seniority) * 10 + slot as u64)
    }

    /// Whether some worker's controller could have an escalation with this id.
    pub fn is_for_controllers(&self, id: u64) -> bool {
        self.assignment.is_some() && id > FIRST_SHARED_ID && self.escalation(id).is_err()
    }

    /// Lets an operator `act` on a worker's escalation as if it were this node's. Only what becomes the operator's stays.
    pub fn with_escalation<T>(&mut self, escalation: Escalation, act: impl FnOnce(&mut Self) -> T) -> T {
        let key = (escalation.target.clone(), Slot::Gate);
        let is_taken = self.overload.escalations.contains_key(&(key.0.clone(), Slot::Operator));
        if !is_taken && self.identify(&key.0).is_some() {
            let (needed, former, replanned) = (self.now, Default::default(), Vec::new());
            self.overload.escalations.insert(key.clone(), InForce { escalation, needed, former, replanned });
        }
        let outcome = act(self);
        self.lift(&key);
        outcome
    }

    /// An operator has stopped one of the controllers' escalations, and a gateway has said so.
    pub fn follow_overruling(&mut self, request: &Name, id: u64) {
        self.overrule_controller(request);
        for slot in [Slot::Replan, Slot::Forward, Slot::Gate] {
            let key = (Target::Request(request.clone()), slot);
            if self.overload.escalations.get(&key).is_some_and(|one| one.escalation.id == id) {
                self.lift(&key);
            }
        }
        self.review_policies();
    }
}
