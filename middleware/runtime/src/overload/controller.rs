//! Choosing escalations when input outruns capacity, and withdrawing them when it no longer does.
//!
//! The gate says which streams do not fit, and the lowest priorities are the first that do not. Each of their requests
//! then escalates as far as its `overload` clause allows, beginning with what loses nothing: a plan with less
//! bandwidth, forwarding, deferral within its latency bound, and last shedding or back-pressure.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_engine::Lane;
use eventloom_model::{Duration, Metric, Name, Overload, Request, Timestamp};

use super::budget::Budget;
use super::escalation::{Escalations, Escalator, Key, SHORTEST_CALM, Slot, new_escalation, shared_id};
use super::gate::{Pressure, is_modest};
use super::measure::{Escalation, Measure, Shedding, Target};
use super::policy::{Policies, patience, streams_of};
use super::replanning::lighten;
use crate::adaptation::Adapter;
use crate::adaptation::bounds::plain_quality;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::forwarding::Forwarder;
use crate::output::NoticeKind;

const LONGEST_CALM: Duration = Duration::seconds(320);
/// Shedding aims at this share of the capacity. It is eased only below `LIGHT`, so that it does not swing.
const AIM: f64 = 0.85;
const LIGHT: f64 = 0.65;
/// How long a new shedding share is given to take effect.
const SETTLING: Duration = Duration(750);
const LEAST_KEPT: f64 = 0.02;
/// The margin kept above a completeness bound, since the kept share is only measured.
const COMPLETENESS_MARGIN: f64 = 0.02;

fn key(request: &Name, slot: Slot) -> Key {
    (Target::Request(request.clone()), slot)
}

fn deferral(request: &Request) -> Measure {
    Measure::Defer {
        newest_first: request.overload == Some(Overload::Defer { newest_first: true }),
        rate: None,
    }
}

/// Starts, tunes and withdraws the automatic escalations.
pub(super) struct Controller<'a> {
    pub cx: &'a mut Context,
    pub evaluator: &'a mut Evaluator,
    pub adapter: &'a mut Adapter,
    pub forwarder: &'a mut Forwarder,
    pub escalations: &'a mut Escalations,
    pub budget: &'a Budget,
    pub policies: &'a Policies,
}

impl Controller<'_> {
    fn escalator(&mut self) -> Escalator<'_> {
        Escalator {
            cx: self.cx,
            evaluator: self.evaluator,
            adapter: self.adapter,
            forwarder: self.forwarder,
            escalations: self.escalations,
            budget: self.budget,
        }
    }

    pub fn climb(&mut self, instances: Vec<usize>, pressure: Pressure) {
        let mut pressed = BTreeMap::<Name, (Arc<Request>, Vec<usize>)>::new();
        for id in instances {
            let Some(request) = self.cx.request_of(id) else { continue };
            pressed.entry(request.name.clone()).or_insert_with(|| (request.clone(), Vec::new())).1.push(id);
        }
        for (name, (request, instances)) in pressed {
            let is_overruled =
                self.escalations.reluctance.get(&name).is_some_and(|one| self.cx.now < one.not_before);
            if is_overruled || self.escalations.in_force.contains_key(&key(&name, Slot::Operator)) {
                continue;
            }
            match self.escalations.in_force.get_mut(&key(&name, Slot::Gate)) {
                None => self.begin_overload_control(&request, &instances),
                Some(gate) => gate.needed = self.cx.now,
            }
            if pressure == Pressure::Overflowing {
                self.overflow(&request);
            }
        }
    }

    fn begin_overload_control(&mut self, request: &Request, instances: &[usize]) {
        let (name, clause) = (&request.name, request.overload);
        let reluctance = self.escalations.reluctance.entry(name.clone()).or_default();
        let withdrawn = std::mem::replace(&mut reluctance.withdrawn, Timestamp::MIN);
        if self.cx.now - withdrawn < reluctance.calm * 4 {
            reluctance.calm = (reluctance.calm * 2).min(LONGEST_CALM);
        } else if withdrawn != Timestamp::MIN {
            reluctance.calm = SHORTEST_CALM;
        }
        let is_new = |table: &Escalations, slot| !table.in_force.contains_key(&key(name, slot));
        if !matches!(clause, Some(Overload::Refuse | Overload::Forward))
            && is_new(self.escalations, Slot::Replan)
        {
            let former = streams_of(self.cx, &Target::Request(name.clone()));
            let replanned = lighten(self.cx, self.evaluator, self.adapter, name, Some(instances));
            if !replanned.is_empty() {
                self.decide(request, Slot::Replan, Measure::Replan);
                if let Some(one) = self.escalations.in_force.get_mut(&key(name, Slot::Replan)) {
                    (one.replanned, one.former.0) = (replanned, former);
                }
            }
        }
        let may_forward = !matches!(clause, Some(Overload::Refuse | Overload::Defer { .. }));
        if may_forward
            && is_new(self.escalations, Slot::Forward)
            && self.forwarder.check_forwarding(self.cx, None).is_ok()
        {
            self.decide(request, Slot::Forward, Measure::Forward { peer: None, share: 1.0 });
        }
        // Those take a moment, and may not be enough.
        let measure =
            if patience(self.cx, request) > Duration::ZERO { deferral(request) } else { Measure::Refuse };
        self.decide(request, Slot::Gate, measure);
    }

    /// Escalates a request that deferral alone no longer keeps within its bound.
    fn overflow(&mut self, request: &Request) {
        let Some(gate) = self.escalations.in_force.get(&key(&request.name, Slot::Gate)) else { return };
        let (least, present) = (least_kept(self.cx, request), &gate.escalation);
        match present.measure.kept() {
            _ if least >= 1.0 => self.decide(request, Slot::Gate, Measure::Refuse),
            Some(_) if self.cx.now < present.since + SETTLING => {}
            kept => {
                let load = self.budget.load(self.cx.now, request.priority);
                self.shed(request, (kept.unwrap_or(1.0) * (AIM / load).clamp(0.25, 0.8)).max(least));
            }
        }
    }

    pub fn shed(&mut self, request: &Request, kept: f64) {
        let share = ((1.0 - kept) * 1e3).floor() / 1e3;
        let rule = match request.overload {
            Some(Overload::Shed { semantic: false }) => Shedding::Probability(share),
            _ => Shedding::Semantic(share),
        };
        self.decide(request, Slot::Gate, if share > 0.0 { Measure::Shed(rule) } else { deferral(request) });
    }

    pub fn decide(&mut self, request: &Request, slot: Slot, measure: Measure) {
        let present =
            self.escalations.in_force.get(&key(&request.name, slot)).map(|one| one.escalation.clone());
        if present.as_ref().is_some_and(|present| present.measure == measure) {
            return;
        }
        let is_tuning = present.as_ref().and_then(|one| one.measure.kept()).and(measure.kept()).is_some();
        let base = present.unwrap_or_else(|| {
            let id = shared_id(self.cx, &request.name, slot).unwrap_or_else(|| self.escalations.next_id());
            new_escalation(self.cx, id, Target::Request(request.name.clone()), measure.clone())
        });
        let detail = match (&measure, &base.measure) {
            _ if is_tuning => base.detail.clone(),
            (Measure::Defer { .. }, Measure::Shed(_)) => "the input is within capacity again".to_owned(),
            (_, Measure::Defer { .. }) if measure != base.measure => {
                format!("deferral would take longer than {}", patience(self.cx, request))
            }
            _ => "input exceeds capacity".to_owned(),
        };
        if !is_tuning {
            self.cx.notify(
                NoticeKind::Escalation,
                request.name.clone(),
                format!("{detail}: {measure} begins"),
            );
        }
        let escalation = Escalation { measure, is_automatic: true, since: self.cx.now, detail, ..base };
        self.escalator().impose(slot, escalation);
    }

    /// Eases or withdraws the escalations that are no longer needed.
    pub fn control(&mut self) {
        let automatic = self.escalations.in_force.keys().filter(|key| key.1 != Slot::Operator);
        for key in automatic.cloned().collect::<Vec<_>>() {
            let Some(request) = self.cx.request(key.0.name()).cloned() else { continue };
            let is_needed = self.is_needed(&key, &request);
            let calm = self.escalations.reluctance.get(&request.name).map_or(SHORTEST_CALM, |one| one.calm);
            let Some(one) = self.escalations.in_force.get_mut(&key) else { continue };
            if is_needed {
                one.needed = self.cx.now;
            }
            let (idle, is_settled) =
                (self.cx.now - one.needed, self.cx.now >= one.escalation.since + SETTLING);
            match one.escalation.measure.kept() {
                // The request has been edited.
                Some(kept) if kept < least_kept(self.cx, &request) => {
                    self.shed(&request, least_kept(self.cx, &request))
                }
                Some(kept) if idle * 2 >= calm && is_settled => {
                    // Use the root, since the work of a join grows faster than its input.
                    let quota = (AIM / self.budget.load(self.cx.now, request.priority)).sqrt();
                    self.shed(&request, (kept * quota.clamp(1.1, 2.0)).min(1.0));
                }
                None if idle >= calm => {
                    self.escalations.reluctance.entry(request.name.clone()).or_default().withdrawn =
                        self.cx.now;
                    self.escalator().withdraw_escalation(&key, "the overload is over, which ends");
                }
                _ => {}
            }
        }
    }

    /// Whether the request would be overloaded without this escalation.
    fn is_needed(&self, key: &Key, request: &Request) -> bool {
        let (one, budget) = (&self.escalations.in_force[key], &self.budget);
        let (streams, load) = (streams_of(self.cx, &key.0), budget.load(self.cx.now, request.priority));
        if key.1 != Slot::Gate {
            let spared = one.former.0.iter().map(|id| &self.policies.streams[id.index()]);
            let rate = spared
                .filter(|stream| !stream.policy.is_read())
                .map(|one| one.arrivals.at(self.cx.now))
                .sum();
            return load + budget.share_of(rate, one.former.1) > LIGHT;
        }
        let floods =
            || load > LIGHT && !streams.iter().all(|id| is_modest(self.cx, self.budget, self.policies, *id));
        streams.iter().any(|id| self.cx.awaited.queue_of(*id).is_some_and(|queue| !queue.is_an_operators()))
            || self.cx.lags.is_lagging(Lane(self.cx.requests[&request.name].seniority))
            || (one.escalation.measure.kept().is_some() && floods())
    }
}

/// The share of each stream that a request must keep. Completeness is the product over a plan's members.
fn least_kept(cx: &Context, request: &Request) -> f64 {
    if !matches!(request.overload, Some(Overload::Shed { .. })) {
        return 1.0;
    }
    let bounds = request.bounds.iter().filter(|bound| bound.metric == Metric::Completeness);
    let Some(bound) = bounds.map(|bound| bound.limit).reduce(f64::max) else { return LEAST_KEPT };
    let of_instance = |id: usize| {
        let streams = cx.instances[id].last_epoch().sources.len() as f64;
        (bound / plain_quality(cx, id)[Metric::Completeness]).powf(1.0 / streams) + COMPLETENESS_MARGIN
    };
    cx.instances_of(&request.name).map(of_instance).fold(LEAST_KEPT, f64::max).min(1.0)
}
