//! What an operator does with escalations, here or through a cluster's gateway.

use eventloom_model::Name;

use super::Overload;
use super::escalation::{Declined, InForce, Key, Slot, check_measure, identify, new_escalation};
use super::measure::{Escalation, Measure, Target};

impl Overload<'_> {
    pub fn escalation(&self, id: u64) -> Result<&Escalation, Declined> {
        Ok(self.escalations.find_escalation(id)?.1)
    }

    /// The target under its full name, if it exists.
    pub fn identify(&self, target: &Target) -> Option<Target> {
        identify(self.cx, target)
    }

    /// Starts an operator's escalation, which replaces the controller's on that target.
    pub fn escalate(&mut self, target: Target, measure: Measure) -> Result<u64, Declined> {
        let target = identify(self.cx, &target).ok_or(Declined::NoTarget(target))?;
        if let Some(other) = self.escalations.in_force.get(&(target.clone(), Slot::Operator)) {
            return Err(Declined::Taken(other.escalation.id));
        }
        check_measure(self.cx, self.forwarder, &target, &measure)?;
        let id = self.escalations.next_id();
        let escalation = new_escalation(self.cx, id, target, measure);
        self.escalator().obey_operator(escalation, "starts");
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        Ok(id)
    }

    /// Changes an escalation's measure. An automatic one becomes the operator's, as it does when it is paused.
    pub fn replace_escalation(&mut self, id: u64, measure: Measure) -> Result<(), Declined> {
        let old = self.escalations.find_escalation(id)?.1.clone();
        check_measure(self.cx, self.forwarder, &old.target, &measure)?;
        self.escalator().obey_operator(Escalation { measure, ..old }, "changes the escalation to");
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        Ok(())
    }

    /// Pauses or resumes an escalation. A paused deferral's backlog is drained, as it is when the deferral is stopped.
    pub fn pause_escalation(&mut self, id: u64, is_paused: bool) -> Result<(), Declined> {
        let old = self.escalations.find_escalation(id)?.1.clone();
        if old.is_paused != is_paused {
            self.escalator()
                .obey_operator(Escalation { is_paused, ..old }, if is_paused { "pauses" } else { "resumes" });
        }
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        Ok(())
    }

    pub fn stop_escalation(&mut self, id: u64) -> Result<(), Declined> {
        let key = self.escalations.find_escalation(id)?.0.clone();
        if key.1 != Slot::Operator {
            self.escalations.overrule_controller(self.cx, key.0.name());
        }
        self.escalator().withdraw_escalation(&key, "an operator stops");
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        Ok(())
    }

    /// An operator's escalation that is to be stored or, with None, deleted.
    pub fn poll_escalation(&mut self) -> Option<(u64, Option<&Escalation>)> {
        let id = self.escalations.unstored.pop_first()?;
        Some((id, self.escalations.find_escalation(id).ok().map(|(_, one)| one)))
    }

    /// Lets an operator `act` on a worker's escalation as if it were this node's. Only what becomes the operator's stays.
    pub fn with_escalation<T>(&mut self, escalation: Escalation, act: impl FnOnce(&mut Self) -> T) -> T {
        let key = (escalation.target.clone(), Slot::Gate);
        let is_taken = self.escalations.in_force.contains_key(&(key.0.clone(), Slot::Operator));
        if !is_taken && identify(self.cx, &key.0).is_some() {
            let (needed, former, replanned) = (self.cx.now, Default::default(), Vec::new());
            self.escalations.in_force.insert(key.clone(), InForce { escalation, needed, former, replanned });
        }
        let outcome = act(self);
        self.escalator().lift(&key);
        outcome
    }

    /// Applies a gateway's report that an operator has stopped an automatic escalation.
    pub fn follow_overruling(&mut self, request: &Name, id: u64) {
        self.escalations.overrule_controller(self.cx, request);
        for slot in [Slot::Replan, Slot::Forward, Slot::Gate] {
            let key = (Target::Request(request.clone()), slot);
            if self.escalations.in_force.get(&key).is_some_and(|one| one.escalation.id == id) {
                self.escalator().lift(&key);
            }
        }
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
    }

    /// Applies an operator's escalation that another node has started or, with None, stopped.
    pub fn follow_escalation(&mut self, id: u64, escalation: Option<Escalation>) {
        let is_it = |(key, one): &(&Key, &InForce)| key.1 == Slot::Operator && one.escalation.id == id;
        match (escalation, self.escalations.in_force.iter().find(is_it).map(|(key, _)| key.clone())) {
            (Some(escalation), _) if identify(self.cx, &escalation.target).is_some() => {
                for slot in [Slot::Replan, Slot::Forward, Slot::Gate] {
                    self.escalator().lift(&(escalation.target.clone(), slot));
                }
                self.escalator().impose(Slot::Operator, escalation);
            }
            (_, Some(key)) => _ = self.escalator().lift(&key),
            (_, None) => {}
        }
        self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
    }

    /// Restores the operators' escalations, and what [`Accounts::last_escalation`](crate::Accounts::last_escalation)
    /// returned.
    pub fn restore_escalations(&mut self, escalations: Vec<Escalation>, last_id: u64) {
        self.escalations.last_escalation = last_id;
        if !escalations.is_empty() {
            escalations
                .into_iter()
                .for_each(|escalation| self.escalator().impose(Slot::Operator, escalation));
            self.escalator().end_orphaned_escalations();
            self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        }
    }
}
