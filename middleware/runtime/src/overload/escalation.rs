//! Starting, pausing, resuming, replacing and stopping escalations.

use std::mem::discriminant;

use eventloom_model::{BadInput, Name, ServiceId, Timestamp};

use super::measure::{Escalation, Measure, Target};
use crate::node::Node;
use crate::output::NoticeKind;

pub(super) type Key = (Target, Slot);

/// A target has either an operator's escalation, or up to three of the controller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Operator,
    Replan,
    Forward,
    /// Deferral, and then shedding or back-pressure on top of it.
    Gate,
}

pub(super) struct InForce {
    pub escalation: Escalation,
    /// When the controller last found it needed.
    pub needed: Timestamp,
    /// The streams that the request read before, and the work that one reading then was.
    pub former: (Vec<ServiceId>, f64),
    /// The keys of the instances that it has moved to other plans.
    pub replanned: Vec<Option<Name>>,
}

#[derive(Debug)]
pub enum Declined {
    NoTarget(Target),
    NoEscalation(u64),
    /// An operator has already started this one on the target.
    Taken(u64),
    Unfit(BadInput),
}

impl Node {
    /// Sorted by target.
    pub fn escalations(&self) -> impl Iterator<Item = &Escalation> {
        self.overload.escalations.values().map(|one| &one.escalation)
    }

    pub fn escalation(&self, id: u64) -> Result<&Escalation, Declined> {
        Ok(self.find_escalation(id)?.1)
    }

    /// The highest id that one has had.
    pub fn last_escalation(&self) -> u64 {
        self.overload.last_escalation
    }

    /// An operator's escalation takes the place of the controller's on that target.
    pub fn escalate(&mut self, now: Timestamp, target: Target, measure: Measure) -> Result<u64, Declined> {
        self.move_to(now);
        let target = self.identify(&target).ok_or(Declined::NoTarget(target))?;
        if let Some(other) = self.overload.escalations.get(&(target.clone(), Slot::Operator)) {
            return Err(Declined::Taken(other.escalation.id));
        }
        self.check_measure(&target, &measure)?;
        let id = self.next_id();
        self.obey_operator(self.new_escalation(id, target, measure), "starts");
        Ok(id)
    }

    /// One of the controller's becomes the operator's, as it does when it is paused.
    pub fn replace_escalation(&mut self, now: Timestamp, id: u64, measure: Measure) -> Result<(), Declined> {
        self.move_to(now);
        let old = self.find_escalation(id)?.1.clone();
        self.check_measure(&old.target, &measure)?;
        self.obey_operator(Escalation { measure, ..old }, "changes to");
        Ok(())
    }

    /// What a paused deferral holds is taken back, as it is when that is stopped.
    pub fn pause_escalation(&mut self, now: Timestamp, id: u64, is_paused: bool) -> Result<(), Declined> {
        self.move_to(now);
        let old = self.find_escalation(id)?.1.clone();
        if old.is_paused != is_paused {
            self.obey_operator(Escalation { is_paused, ..old }, if is_paused { "pauses" } else { "resumes" });
        }
        Ok(())
    }

    pub fn stop_escalation(&mut self, now: Timestamp, id: u64) -> Result<(), Declined> {
        self.move_to(now);
        let key = self.find_escalation(id)?.0.clone();
        if key.1 != Slot::Operator {
            self.overrule_controller(key.0.name());
        }
        self.withdraw_escalation(&key, "an operator stops");
        self.review_policies();
        Ok(())
    }

    /// An operator's escalation that is to be stored or, with None, deleted.
    pub fn poll_escalation(&mut self) -> Option<(u64, Option<&Escalation>)> {
        let id = self.overload.unstored.pop_first()?;
        Some((id, self.escalations().find(|one| one.id == id)))
    }

    fn find_escalation(&self, id: u64) -> Result<(&Key, &Escalation), Declined> {
        let mut all = self.overload.escalations.iter().map(|(key, one)| (key, &one.escalation));
        all.find(|(_, one)| one.id == id).ok_or(Declined::NoEscalation(id))
    }

    /// Under its whole name, if it exists.
    pub fn identify(&self, target: &Target) -> Option<Target> {
        match target {
            Target::Stream(name) => {
                let entry = self.catalog.entry(self.catalog.find(name)?);
                entry.service.is_some().then(|| Target::Stream(entry.id.clone()))
            }
            Target::Request(name) => self.request(name).map(|_| target.clone()),
        }
    }

    fn check_measure(&self, target: &Target, measure: &Measure) -> Result<(), Declined> {
        match (target, measure) {
            (Target::Stream(_), Measure::Forward { .. } | Measure::Replan) => {
                Err(BadInput::new(format!("{measure} is not for a stream"), "name a request"))
            }
            (Target::Request(_), Measure::Forward { peer, .. }) => self.check_forwarding(peer.as_ref()),
            _ => Ok(()),
        }
        .map_err(Declined::Unfit)
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.overload.last_escalation += 1;
        self.overload.last_escalation
    }

    pub(super) fn new_escalation(&self, id: u64, target: Target, measure: Measure) -> Escalation {
        let (since, detail) = (self.now, String::new());
        Escalation { id, target, measure, is_paused: false, is_automatic: false, since, detail }
    }

    fn obey_operator(&mut self, escalation: Escalation, deed: &str) {
        let (target, measure) = (escalation.target.clone(), escalation.measure.clone());
        for slot in [Slot::Replan, Slot::Forward, Slot::Gate] {
            self.lift(&(target.clone(), slot));
        }
        self.overload.unstored.insert(escalation.id);
        let own = Escalation { is_automatic: false, since: self.now, detail: String::new(), ..escalation };
        self.impose(Slot::Operator, own);
        self.notify(NoticeKind::Escalation, target.name().clone(), format!("an operator {deed} {measure}"));
        self.review_policies();
    }

    /// In place of what is in that slot.
    pub(super) fn impose(&mut self, slot: Slot, escalation: Escalation) {
        let key = (escalation.target.clone(), slot);
        (self.overload.is_stale, self.overload.wakes) = (true, self.now);
        let effect = |one: &Escalation| (discriminant(&one.measure), one.is_paused);
        let present = self.overload.escalations.get_mut(&key);
        if let Some(same) = present.filter(|old| effect(&old.escalation) == effect(&escalation)) {
            let (measure, is_paused) = (escalation.measure.clone(), escalation.is_paused);
            same.escalation = escalation;
            if let (Measure::Forward { peer, share }, false) = (measure, is_paused) {
                self.forward(key.0.name(), peer, share);
            }
            return;
        }
        self.lift(&key);
        let name = key.0.name().clone();
        let former = (self.streams_of(&key.0), self.overload.budget.each());
        let mut replanned = Vec::new();
        match &escalation.measure {
            _ if escalation.is_paused => {}
            Measure::Replan if !escalation.is_automatic => replanned = self.lighten(&name, None),
            Measure::Forward { peer, share } => self.forward(&name, peer.clone(), *share),
            _ => {}
        }
        self.overload.escalations.insert(key, InForce { escalation, needed: self.now, former, replanned });
    }

    /// `deed` goes before the measure in the notice.
    pub(super) fn withdraw_escalation(&mut self, key: &Key, deed: &str) {
        if let Some(old) = self.lift(key) {
            self.overload.unstored.extend((!old.is_automatic).then_some(old.id));
            self.notify(NoticeKind::Escalation, key.0.name().clone(), format!("{deed} {}", old.measure));
        }
    }

    pub(super) fn lift(&mut self, key: &Key) -> Option<Escalation> {
        let InForce { escalation, replanned, .. } = self.overload.escalations.remove(key)?;
        (self.overload.is_stale, self.overload.wakes) = (true, self.now);
        self.restore_plans(key.0.name(), replanned);
        if matches!(escalation.measure, Measure::Forward { .. }) && !escalation.is_paused {
            self.stop_forwarding(key.0.name());
        }
        Some(escalation)
    }

    pub(super) fn end_orphaned_escalations(&mut self) {
        let keys = self.overload.escalations.keys();
        for key in keys.filter(|key| self.identify(&key.0).is_none()).cloned().collect::<Vec<_>>() {
            match key.1 == Slot::Operator && self.assignment.is_some() && !self.holds(key.0.name(), &None) {
                // Every node ends it, and one says so.
                true => self.lift(&key).into_iter().for_each(|old| _ = self.overload.unstored.insert(old.id)),
                false => self.withdraw_escalation(&key, "its deletion ends"),
            }
        }
    }

    /// An operator's escalation that another node has taken or, with None, stopped.
    pub fn follow_escalation(&mut self, id: u64, escalation: Option<Escalation>) {
        let is_it = |(key, one): &(&Key, &InForce)| key.1 == Slot::Operator && one.escalation.id == id;
        match (escalation, self.overload.escalations.iter().find(is_it).map(|(key, _)| key.clone())) {
            (Some(escalation), _) if self.identify(&escalation.target).is_some() => {
                for slot in [Slot::Replan, Slot::Forward, Slot::Gate] {
                    self.lift(&(escalation.target.clone(), slot));
                }
                self.impose(Slot::Operator, escalation);
            }
            (_, Some(key)) => _ = self.lift(&key),
            (_, None) => {}
        }
        self.review_policies();
    }

    /// After a restart: the operators' escalations, and what [`Node::last_escalation`] gave.
    pub fn restore_escalations(&mut self, escalations: Vec<Escalation>, last_id: u64) {
        self.overload.last_escalation = last_id;
        if !escalations.is_empty() {
            escalations.into_iter().for_each(|escalation| self.impose(Slot::Operator, escalation));
            self.end_orphaned_escalations();
            self.review_policies();
        }
    }
}
