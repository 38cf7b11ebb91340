//! Starting, pausing, resuming, replacing and stopping escalations.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use eventloom_model::{BadInput, Duration, Name, ServiceId, Timestamp};

use super::budget::Budget;
use super::measure::{Escalation, Measure, Target};
use super::policy::streams_of;
use super::replanning::{lighten, restore_plans};
use crate::adaptation::Adapter;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::forwarding::Forwarder;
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

/// The controllers' ids are above this, and so above any that an operator is given.
pub(super) const FIRST_SHARED_ID: u64 = 1_000_000_000;

/// The hysteresis before the controller withdraws one request's escalations.
pub(super) struct Reluctance {
    pub calm: Duration,
    pub withdrawn: Timestamp,
    /// The controller leaves the request alone until this time, after an operator has stopped one of its escalations.
    pub not_before: Timestamp,
}

impl Default for Reluctance {
    fn default() -> Self {
        Self { calm: SHORTEST_CALM, withdrawn: Timestamp::MIN, not_before: Timestamp::MIN }
    }
}

/// An escalation is withdrawn once it has not been needed for this long. Each relapse doubles that.
pub(super) const SHORTEST_CALM: Duration = Duration::seconds(5);

/// The escalations in force.
#[derive(Default)]
pub(super) struct Escalations {
    pub in_force: BTreeMap<Key, InForce>,
    pub last_escalation: u64,
    /// The operators' escalations that have changed since they were stored.
    pub unstored: BTreeSet<u64>,
    pub reluctance: BTreeMap<Name, Reluctance>,
    /// The targets whose escalations the policies have yet to follow.
    pub changed: BTreeSet<Target>,
}

impl Escalations {
    pub fn find_escalation(&self, id: u64) -> Result<(&Key, &Escalation), Declined> {
        let mut all = self.in_force.iter().map(|(key, one)| (key, &one.escalation));
        all.find(|(_, one)| one.id == id).ok_or(Declined::NoEscalation(id))
    }

    pub fn active(&self, target: Target, slot: Slot) -> Option<&Escalation> {
        self.in_force.get(&(target, slot)).map(|one| &one.escalation).filter(|one| !one.is_paused)
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_escalation += 1;
        self.last_escalation
    }

    pub fn overrule_controller(&mut self, cx: &Context, request: &Name) {
        self.reluctance.entry(request.clone()).or_default().not_before = cx.now + SHORTEST_CALM * 12;
    }
}

/// Applies and withdraws escalations.
pub(super) struct Escalator<'a> {
    pub cx: &'a mut Context,
    pub evaluator: &'a mut Evaluator,
    pub adapter: &'a mut Adapter,
    pub forwarder: &'a mut Forwarder,
    pub escalations: &'a mut Escalations,
    pub budget: &'a Budget,
}

impl Escalator<'_> {
    pub fn obey_operator(&mut self, escalation: Escalation, deed: &str) {
        let (target, measure) = (escalation.target.clone(), escalation.measure.clone());
        for slot in [Slot::Replan, Slot::Forward, Slot::Gate] {
            self.lift(&(target.clone(), slot));
        }
        self.escalations.unstored.insert(escalation.id);
        let own = Escalation { is_automatic: false, since: self.cx.now, detail: String::new(), ..escalation };
        self.impose(Slot::Operator, own);
        self.cx.notify(
            NoticeKind::Escalation,
            target.name().clone(),
            format!("an operator {deed} {measure}"),
        );
    }

    /// Applies an escalation, replacing any in that slot.
    pub fn impose(&mut self, slot: Slot, escalation: Escalation) {
        let key = (escalation.target.clone(), slot);
        self.escalations.changed.insert(key.0.clone());
        self.cx.awaited.request_review(self.cx.now);
        let effect = |one: &Escalation| (discriminant(&one.measure), one.is_paused);
        let present = self.escalations.in_force.get_mut(&key);
        if let Some(same) = present.filter(|old| effect(&old.escalation) == effect(&escalation)) {
            let (measure, is_paused) = (escalation.measure.clone(), escalation.is_paused);
            same.escalation = escalation;
            if let (Measure::Forward { peer, share }, false) = (measure, is_paused) {
                self.forwarder.forward(self.cx, self.evaluator, key.0.name(), peer, share);
            }
            return;
        }
        self.lift(&key);
        let name = key.0.name().clone();
        let former = (streams_of(self.cx, &key.0), self.budget.each());
        let mut replanned = Vec::new();
        match &escalation.measure {
            _ if escalation.is_paused => {}
            Measure::Replan if !escalation.is_automatic => {
                replanned = lighten(self.cx, self.evaluator, self.adapter, &name, None)
            }
            Measure::Forward { peer, share } => {
                self.forwarder.forward(self.cx, self.evaluator, &name, peer.clone(), *share)
            }
            _ => {}
        }
        self.escalations.in_force.insert(key, InForce { escalation, needed: self.cx.now, former, replanned });
    }

    /// Withdraws an escalation. `deed` is the text before the measure in the notice.
    pub fn withdraw_escalation(&mut self, key: &Key, deed: &str) {
        if let Some(old) = self.lift(key) {
            self.escalations.unstored.extend((!old.is_automatic).then_some(old.id));
            self.cx.notify(NoticeKind::Escalation, key.0.name().clone(), format!("{deed} {}", old.measure));
        }
    }

    pub fn lift(&mut self, key: &Key) -> Option<Escalation> {
        let InForce { escalation, replanned, .. } = self.escalations.in_force.remove(key)?;
        self.escalations.changed.insert(key.0.clone());
        self.cx.awaited.request_review(self.cx.now);
        restore_plans(self.cx, self.evaluator, self.adapter, key.0.name(), replanned);
        if matches!(escalation.measure, Measure::Forward { .. }) && !escalation.is_paused {
            self.forwarder.stop_forwarding(self.cx, self.evaluator, key.0.name());
        }
        Some(escalation)
    }

    pub fn end_orphaned_escalations(&mut self) {
        let keys = self.escalations.in_force.keys();
        for key in keys.filter(|key| identify(self.cx, &key.0).is_none()).cloned().collect::<Vec<_>>() {
            let is_anothers = key.1 == Slot::Operator && !self.cx.holds(key.0.name(), &None);
            // Every node ends it, and only one reports it.
            if !is_anothers {
                self.withdraw_escalation(&key, "deleting the request or service ends");
            } else if let Some(old) = self.lift(&key) {
                self.escalations.unstored.insert(old.id);
            }
        }
    }
}

/// The target under its full name, if it exists.
pub(super) fn identify(cx: &Context, target: &Target) -> Option<Target> {
    match target {
        Target::Stream(name) => {
            let entry = cx.catalog.entry(cx.catalog.find(name)?);
            entry.service.is_some().then(|| Target::Stream(entry.id.clone()))
        }
        Target::Request(name) => cx.request(name).map(|_| target.clone()),
    }
}

pub(super) fn check_measure(
    cx: &Context,
    forwarder: &Forwarder,
    target: &Target,
    measure: &Measure,
) -> Result<(), Declined> {
    match (target, measure) {
        (Target::Stream(_), Measure::Forward { .. } | Measure::Replan) => {
            Err(BadInput::new(format!("{measure} cannot be applied to a stream"), "name a request"))
        }
        (Target::Request(_), Measure::Forward { peer, .. }) => forwarder.check_forwarding(cx, peer.as_ref()),
        _ => Ok(()),
    }
    .map_err(Declined::Unfit)
}

pub(super) fn new_escalation(cx: &Context, id: u64, target: Target, measure: Measure) -> Escalation {
    let (since, detail) = (cx.now, String::new());
    Escalation { id, target, measure, is_paused: false, is_automatic: false, since, detail }
}

/// The id that all controllers give to the same step for the same request. None on a standalone node.
pub(super) fn shared_id(cx: &Context, request: &str, slot: Slot) -> Option<u64> {
    let running = cx.assignment.as_ref().and(cx.requests.get(request))?;
    Some(FIRST_SHARED_ID + u64::from(running.seniority) * 10 + slot as u64)
}
