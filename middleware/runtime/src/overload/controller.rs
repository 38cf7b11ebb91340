//! Choosing escalations when input outruns capacity, and withdrawing them when it no longer does.
//!
//! The gate says which streams do not fit, and the lowest priorities are the first that do not. Each of
//! their requests then climbs as far as its `overload` clause lets it, beginning with what loses nothing:
//! a plan with less bandwidth, forwarding, deferral within its latency bound, and last shedding or back-pressure.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_engine::Lane;
use eventloom_model::{Duration, Metric, Name, Overload, Priority, Request, Timestamp};

use super::budget::latency_bound;
use super::escalation::{Key, Slot};
use super::gate::Pressure;
use super::measure::{Escalation, Measure, Shedding, Target};
use crate::node::Node;
use crate::output::NoticeKind;

/// For how long readings are deferred where neither a latency bound nor `overload defer` says.
const USUAL_PATIENCE: Duration = Duration::seconds(1);
/// An escalation is withdrawn once it has not been needed for so long. Each relapse doubles that.
const SHORTEST_CALM: Duration = Duration::seconds(5);
const LONGEST_CALM: Duration = Duration::seconds(320);
/// Shedding aims at this share of the capacity. It is eased only below `LIGHT`, so that it does not swing.
const AIM: f64 = 0.85;
const LIGHT: f64 = 0.65;
/// A share to shed is given so long to show its effect.
const SETTLING: Duration = Duration(750);
const LEAST_KEPT: f64 = 0.02;
/// So much more is kept than a completeness bound asks for, since what is kept is measured.
const COMPLETENESS_MARGIN: f64 = 0.02;

/// How slow the controller is to let go of one request.
pub(super) struct Reluctance {
    calm: Duration,
    withdrawn: Timestamp,
    /// After an operator has stopped one of its escalations.
    not_before: Timestamp,
}

impl Default for Reluctance {
    fn default() -> Self {
        Self { calm: SHORTEST_CALM, withdrawn: Timestamp::MIN, not_before: Timestamp::MIN }
    }
}

impl Node {
    pub(super) fn climb(&mut self, instances: Vec<usize>, pressure: Pressure) {
        let mut pressed = BTreeMap::<Name, (Arc<Request>, Vec<usize>)>::new();
        for id in instances {
            let Some(request) = self.request_of(id) else { continue };
            pressed.entry(request.name.clone()).or_insert_with(|| (request.clone(), Vec::new())).1.push(id);
        }
        for (name, (request, instances)) in pressed {
            let is_overruled =
                self.overload.reluctance.get(&name).is_some_and(|one| self.now < one.not_before);
            if is_overruled || self.overload.escalations.contains_key(&key(&name, Slot::Operator)) {
                continue;
            }
            match self.overload.escalations.get_mut(&key(&name, Slot::Gate)) {
                None => self.begin_overload_control(&request, &instances),
                Some(gate) => gate.needed = self.now,
            }
            if pressure == Pressure::Overflowing {
                self.overflow(&request);
            }
        }
    }

    fn begin_overload_control(&mut self, request: &Request, instances: &[usize]) {
        let (name, clause) = (&request.name, request.overload);
        let reluctance = self.overload.reluctance.entry(name.clone()).or_default();
        let withdrawn = std::mem::replace(&mut reluctance.withdrawn, Timestamp::MIN);
        if self.now - withdrawn < reluctance.calm * 4 {
            reluctance.calm = (reluctance.calm * 2).min(LONGEST_CALM);
        } else if withdrawn != Timestamp::MIN {
            reluctance.calm = SHORTEST_CALM;
        }
        let is_new = |node: &Self, slot| !node.overload.escalations.contains_key(&key(name, slot));
        if !matches!(clause, Some(Overload::Refuse | Overload::Forward)) && is_new(self, Slot::Replan) {
            let former = self.streams_of(&Target::Request(name.clone()));
            let replanned = self.lighten(name, Some(instances));
            if !replanned.is_empty() {
                self.decide(request, Slot::Replan, Measure::Replan);
                if let Some(one) = self.overload.escalations.get_mut(&key(name, Slot::Replan)) {
                    (one.replanned, one.former.0) = (replanned, former);
                }
            }
        }
        let may_forward = !matches!(clause, Some(Overload::Refuse | Overload::Defer { .. }));
        if may_forward && is_new(self, Slot::Forward) && self.check_forwarding(None).is_ok() {
            self.decide(request, Slot::Forward, Measure::Forward { peer: None, share: 1.0 });
        }
        // Those take a moment, and may not be enough.
        let measure =
            if self.patience(request) > Duration::ZERO { deferral(request) } else { Measure::Refuse };
        self.decide(request, Slot::Gate, measure);
    }

    /// Deferral alone no longer keeps the request within its bound.
    fn overflow(&mut self, request: &Request) {
        let Some(gate) = self.overload.escalations.get(&key(&request.name, Slot::Gate)) else { return };
        let (least, present) = (self.least_kept(request), &gate.escalation);
        match present.measure.kept() {
            _ if least >= 1.0 => self.decide(request, Slot::Gate, Measure::Refuse),
            Some(_) if self.now < present.since + SETTLING => {}
            kept => {
                let load = self.overload.budget.load(self.now, request.priority);
                self.shed(request, (kept.unwrap_or(1.0) * (AIM / load).clamp(0.25, 0.8)).max(least));
            }
        }
    }

    fn shed(&mut self, request: &Request, kept: f64) {
        let share = ((1.0 - kept) * 1e3).floor() / 1e3;
        let rule = match request.overload {
            Some(Overload::Shed { semantic: false }) => Shedding::Probability(share),
            _ => Shedding::Semantic(share),
        };
        self.decide(request, Slot::Gate, if share > 0.0 { Measure::Shed(rule) } else { deferral(request) });
    }

    fn decide(&mut self, request: &Request, slot: Slot, measure: Measure) {
        let present =
            self.overload.escalations.get(&key(&request.name, slot)).map(|one| one.escalation.clone());
        if present.as_ref().is_some_and(|present| present.measure == measure) {
            return;
        }
        let is_tuning = present.as_ref().and_then(|one| one.measure.kept()).and(measure.kept()).is_some();
        let base = present.unwrap_or_else(|| {
            let id = self.shared_id(&request.name, slot).unwrap_or_else(|| self.next_id());
            self.new_escalation(id, Target::Request(request.name.clone()), measure.clone())
        });
        let detail = match (&measure, &base.measure) {
            _ if is_tuning => base.detail.clone(),
            (Measure::Defer { .. }, Measure::Shed(_)) => "the input fits again".to_owned(),
            (_, Measure::Defer { .. }) if measure != base.measure => {
                format!("deferral would take longer than {}", self.patience(request))
            }
            _ => "input outruns capacity".to_owned(),
        };
        if !is_tuning {
            self.notify(NoticeKind::Escalation, request.name.clone(), format!("{detail}: {measure} begins"));
        }
        self.impose(slot, Escalation { measure, is_automatic: true, since: self.now, detail, ..base });
    }

    /// Eases and withdraws.
    pub(super) fn control(&mut self) {
        let automatic = self.overload.escalations.keys().filter(|key| key.1 != Slot::Operator);
        for key in automatic.cloned().collect::<Vec<_>>() {
            let Some(request) = self.request(key.0.name()).cloned() else { continue };
            let is_needed = self.is_needed(&key, &request);
            let calm = self.overload.reluctance.get(&request.name).map_or(SHORTEST_CALM, |one| one.calm);
            let Some(one) = self.overload.escalations.get_mut(&key) else { continue };
            if is_needed {
                one.needed = self.now;
            }
            let (idle, is_settled) = (self.now - one.needed, self.now >= one.escalation.since + SETTLING);
            match one.escalation.measure.kept() {
                // The request has been edited.
                Some(kept) if kept < self.least_kept(&request) => {
                    self.shed(&request, self.least_kept(&request))
                }
                Some(kept) if idle * 2 >= calm && is_settled => {
                    // By the root, since the work of a join grows faster than its input.
                    let quota = (AIM / self.overload.budget.load(self.now, request.priority)).sqrt();
                    self.shed(&request, (kept * quota.clamp(1.1, 2.0)).min(1.0));
                }
                None if idle >= calm => {
                    self.overload.reluctance.entry(request.name.clone()).or_default().withdrawn = self.now;
                    self.withdraw_escalation(&key, "the overload is over, and so is");
                }
                _ => {}
            }
        }
    }

    /// Whether the request would be pressed without it.
    fn is_needed(&self, key: &Key, request: &Request) -> bool {
        let (one, budget) = (&self.overload.escalations[key], &self.overload.budget);
        let (streams, load) = (self.streams_of(&key.0), budget.load(self.now, request.priority));
        if key.1 != Slot::Gate {
            let spared = one.former.0.iter().map(|id| &self.overload.streams[id.index()]);
            let rate =
                spared.filter(|stream| !stream.policy.is_read()).map(|one| one.arrivals.at(self.now)).sum();
            return load + budget.share_of(rate, one.former.1) > LIGHT;
        }
        let floods = || load > LIGHT && !streams.iter().all(|id| self.is_modest(*id));
        streams.iter().any(|id| self.overload.queue_of(*id).is_some_and(|queue| !queue.is_an_operators()))
            || self.overload.is_lagging(Lane(self.requests[&request.name].seniority))
            || (one.escalation.measure.kept().is_some() && floods())
    }

    pub(super) fn overrule_controller(&mut self, request: &Name) {
        self.overload.reluctance.entry(request.clone()).or_default().not_before =
            self.now + SHORTEST_CALM * 12;
    }

    /// Half of what its latency bound leaves, since the time in the backlog is only foreseen.
    pub(super) fn patience(&self, request: &Request) -> Duration {
        let worst = || {
            self.instances_of(&request.name)
                .map(|id| self.plain_quality(id)[Metric::Latency])
                .fold(0.0, f64::max)
        };
        match (request.overload, latency_bound(request)) {
            (Some(Overload::Refuse), _) => Duration::ZERO,
            _ if request.priority == Priority::Critical => Duration::ZERO,
            (_, Some(bound)) => Duration(((bound - worst()).max(0.0) / 2.0) as i64),
            (Some(Overload::Defer { .. }), None) => Duration::MAX,
            (_, None) => USUAL_PATIENCE,
        }
    }

    /// The share of each stream that it must keep. Completeness is the product over a plan's members.
    fn least_kept(&self, request: &Request) -> f64 {
        if !matches!(request.overload, Some(Overload::Shed { .. })) {
            return 1.0;
        }
        let bounds = request.bounds.iter().filter(|bound| bound.metric == Metric::Completeness);
        let Some(bound) = bounds.map(|bound| bound.limit).reduce(f64::max) else { return LEAST_KEPT };
        let of_instance = |id: usize| {
            let streams = self.instances[id].last_epoch().sources.len() as f64;
            (bound / self.plain_quality(id)[Metric::Completeness]).powf(1.0 / streams) + COMPLETENESS_MARGIN
        };
        self.instances_of(&request.name).map(of_instance).fold(LEAST_KEPT, f64::max).min(1.0)
    }

    pub(super) fn wants_newest_first(&self, escalation: &Escalation) -> bool {
        let request = self.request(escalation.target.name());
        request.is_some_and(|request| request.overload == Some(Overload::Defer { newest_first: true }))
    }
}

fn key(request: &Name, slot: Slot) -> Key {
    (Target::Request(request.clone()), slot)
}

fn deferral(request: &Request) -> Measure {
    Measure::Defer {
        newest_first: request.overload == Some(Overload::Defer { newest_first: true }),
        rate: None,
    }
}
