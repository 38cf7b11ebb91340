//! Looking at a plan again when news comes.

use eventloom_model::{Metric, ServiceId, Strategy, Timestamp, Utility};
use eventloom_planner::{Adaptation, Plan, Standing, Step, Verdict};

use crate::instance::Trigger;
use crate::node::Node;
use crate::output::{Cause, Output, State, StateChange};

/// A search to run away from the event path.
pub struct Search {
    instance: usize,
    ticket: u64,
    version: (u64, u64),
    trigger: Trigger,
    adaptation: Adaptation,
    started: u64,
}

pub struct Searched(Box<Search>, Verdict);

impl Search {
    pub fn run(self: Box<Self>) -> Searched {
        let verdict = self.verdict();
        self.end(Some(verdict))
    }

    pub fn verdict(&self) -> Verdict {
        self.adaptation.run(None)
    }

    /// With None the search has failed, and the instance goes on with the plan that it has.
    pub fn end(self: Box<Self>, verdict: Option<Verdict>) -> Searched {
        Searched(self, verdict.unwrap_or(Verdict::Keep))
    }
}

/// A new plan, and what to record about it.
pub(crate) struct Change {
    pub plan: Plan,
    pub step: Option<Step>,
    pub critical: Vec<ServiceId>,
    /// By the stopwatch.
    pub started: u64,
}

impl Node {
    /// Passes news of a service to the plans that hold it and, if it is `good`, to those that want better.
    pub(crate) fn spread(&mut self, service: ServiceId, cause: Cause, good: bool, from: Option<Timestamp>) {
        let source = &self.sources[service.index()];
        let wants = |id: &&usize| {
            let instance = &self.instances[**id];
            instance.state() != State::Ok || instance.plan.brief.improves() || instance.searching.is_some()
        };
        let pinned =
            self.catalog.mode(service) == eventloom_planner::Mode::Pinned && cause == Cause::Recovery;
        let hopeful =
            source.watchers.iter().take(if good { usize::MAX } else { 0 }).filter(|id| pinned || wants(id));
        // An earlier plan may have relied on it while it was already away.
        let readers = source.readers.iter().take(if cause == Cause::Quality { 0 } else { usize::MAX });
        let affected: Vec<usize> = source.holders.iter().chain(hopeful).chain(readers).copied().collect();
        affected
            .into_iter()
            .for_each(|id| self.trigger(id, if pinned { Cause::Operator } else { cause }, from));
    }

    /// News with no time of its own holds for whatever comes next.
    pub(crate) fn trigger(&mut self, id: usize, cause: Cause, from: Option<Timestamp>) {
        let from = from.unwrap_or_else(|| self.present(id));
        let instance = &mut self.instances[id];
        instance.catch_up(self.now);
        let earlier = instance.trigger.unwrap_or(Trigger { cause, from });
        instance.trigger = Some(Trigger { cause: cause.min(earlier.cause), from: from.min(earlier.from) });
        instance.look_at_pins |= cause == Cause::Operator;
        self.triggered.insert((instance.seniority, id));
    }

    /// The first event time that an instance has not yet seen, and would not have without a backlog.
    pub(crate) fn present(&self, id: usize) -> Timestamp {
        let unseen = match self.instances[id].clock.newest {
            _ if !self.is_live() => return self.now,
            Timestamp::MIN => Timestamp::MIN,
            newest => newest.next(),
        };
        unseen.max(self.after_backlog(id, |_| true))
    }

    pub(crate) fn review(&mut self, id: usize) {
        let Some(instance) = self.instances.get_mut(id).filter(|instance| instance.searching.is_none())
        else {
            return;
        };
        let Some(trigger) = instance.trigger.take() else { return };
        let (pins, plan) = (std::mem::take(&mut instance.look_at_pins), &self.instances[id].plan);
        let content = self.judge(id) == State::Ok && !pins && !plan.brief.improves();
        // Its holder's decision will come. Until then it only needs a plan whose members exist.
        let is_gone = |member: &ServiceId| self.catalog.standing(*member) == Standing::Removed;
        let follows = self.instances[id].is_dormant && !plan.members.iter().any(is_gone);
        if content || follows || plan.brief.strategy == Strategy::Never {
            return self.conclude(id, trigger, None);
        }
        let started = (self.settings.stopwatch)();
        let adaptation = self.catalog.adaptation(plan, &self.suspects(id));
        let verdict = adaptation.run(self.settings.inline_steps);
        self.last_ticket += 1;
        let (ticket, version) = (self.last_ticket, self.choices_version());
        let search = Search { instance: id, ticket, version, trigger, adaptation, started };
        if let Verdict::Undecided = verdict {
            self.instances[id].searching = Some(ticket);
            return self.outputs.push_back(Output::Search(Box::new(search)));
        }
        self.obey(search, &verdict);
    }

    /// News that came during the search is acted on after it.
    pub fn handle_search(&mut self, now: Timestamp, Searched(search, verdict): Searched) {
        self.move_to(now);
        let id = search.instance;
        let Some(instance) = self.instances.get_mut(id).filter(|i| i.searching == Some(search.ticket)) else {
            return;
        };
        instance.searching = None;
        if instance.trigger.is_some() {
            self.triggered.insert((instance.seniority, id));
        }
        instance.plan.members.clone().into_iter().for_each(|member| self.wake_readers(member));
        if search.version == self.choices_version() {
            // Its new members were not yet its own when news of them came.
            if let Verdict::Change(..) = verdict {
                self.trigger(id, search.trigger.cause, None);
            }
            self.obey(*search, &verdict);
        } else {
            self.trigger(id, search.trigger.cause, Some(search.trigger.from));
        }
        // Before the next search, or a steady flow of news would hold its matches back for ever.
        self.evaluate(id);
        self.settle(false);
    }

    /// Changes whenever a service number in a search's choices may have come to mean something else.
    fn choices_version(&self) -> (u64, u64) {
        (self.catalog.version(), self.offer_pool.collections())
    }

    fn obey(&mut self, search: Search, verdict: &Verdict) {
        let Search { instance, trigger, adaptation, started, .. } = search;
        let change = match verdict {
            Verdict::Change(step, found) => {
                let plan = adaptation.choices.plan(found, &self.catalog);
                Some(Change { plan, step: Some(*step), critical: adaptation.critical, started })
            }
            Verdict::Keep | Verdict::Undecided => None,
        };
        self.conclude(instance, trigger, change);
    }

    pub(crate) fn judge(&self, id: usize) -> State {
        let plan = &self.instances[id].plan;
        match self.quality(id).meets(&plan.brief.bounds) {
            _ if !plan.dead_members(&self.catalog).is_empty() => State::Blind,
            true => State::Ok,
            false => State::Degraded,
        }
    }

    /// The members that have worsened on a broken bound since they joined, worst first. If none
    /// has, then all that cost the plan anything on it.
    fn suspects(&self, id: usize) -> Vec<ServiceId> {
        let (instance, quality) = (&self.instances[id], self.instances[id].plan.quality(&self.catalog));
        let broken =
            || instance.plan.brief.bounds.iter().filter(|b| !b.holds(quality[b.metric])).map(|b| b.metric);
        let ranked = |since_joining: bool| {
            let harm = |(id, then): (&ServiceId, &eventloom_model::Quality)| {
                let lost = |m: Metric| {
                    Utility::loss(m, self.catalog.quality(*id)[m])
                        - f64::from(since_joining) * Utility::loss(m, then[m])
                };
                (broken().map(lost).fold(0.0, f64::max), *id)
            };
            let mut harmful: Vec<_> =
                instance.baseline.iter().map(harm).filter(|(harm, _)| *harm > 0.0).collect();
            harmful.sort_by(|a, b| b.0.total_cmp(&a.0));
            harmful.into_iter().map(|(_, id)| id).collect::<Vec<_>>()
        };
        Some(ranked(true)).filter(|worsened| !worsened.is_empty()).unwrap_or_else(|| ranked(false))
    }

    /// Puts a decision into effect, and passes the outcome up to the requests that reuse this one.
    pub(crate) fn conclude(&mut self, id: usize, trigger: Trigger, change: Option<Change>) {
        let change = change.or_else(|| self.rewiring(id));
        self.note_stage(id);
        let old = change.as_ref().map(|_| self.instances[id].plan.circuit.clone());
        let record = change.map(|change| (change.started, self.take_over(id, trigger, change)));
        let from =
            record.as_ref().map_or(trigger.from, |(_, record)| record.takeover.unwrap_or(Timestamp::MIN));
        let has_filled = !self.instances[id].is_dormant && self.fill_gaps(id);
        self.restate(id, from, record.is_some());
        self.offer(id, trigger, record.is_some());
        if let Some((started, mut record)) = record {
            self.evaluate_after(id, |node| {
                record.micros = (node.settings.stopwatch)().saturating_sub(started);
                node.note_turn(id, &record, old.map(Into::into));
                Output::Plan(Box::new(record))
            });
        } else if has_filled || !self.instances[id].held.is_empty() {
            self.make_ready(id);
        }
    }

    /// Evaluates an instance, and puts an output before the matches that this gives.
    fn evaluate_after(&mut self, id: usize, output: impl FnOnce(&mut Self) -> Output) {
        let place = self.outputs.len();
        let was_ready = self.instances[id].is_ready;
        self.evaluate(id);
        self.instances[id].is_ready = was_ready;
        let output = output(self);
        self.outputs.insert(place, output);
    }

    /// The same members, if a request among them has changed its own plan.
    fn rewiring(&self, id: usize) -> Option<Change> {
        let plan = &self.instances[id].plan;
        plan.members.iter().find(|member| self.catalog.entry(**member).service.is_none())?;
        let started = (self.settings.stopwatch)();
        let plan = Some(plan.rewired(&self.catalog)).filter(|rewired| rewired.circuit != plan.circuit)?;
        Some(Change { plan, step: None, critical: Vec::new(), started })
    }

    pub(crate) fn restate(&mut self, id: usize, from: Timestamp, replanned: bool) {
        let (before, state) = (self.instances[id].state(), self.judge(id));
        if before != state || replanned {
            self.instances[id].set_state(state, from, self.now);
        }
        if before != state {
            self.mark_dirty(id);
            let instance = &self.instances[id];
            let (request, key, detail) = (instance.request.clone(), instance.key.clone(), self.complaint(id));
            self.outputs.push_back(Output::State(Box::new(StateChange {
                request,
                key,
                time: self.now,
                state,
                detail,
            })));
        }
    }

    /// Brings the complex service that an instance is offered as up to date.
    pub(crate) fn offer(&mut self, id: usize, trigger: Trigger, replanned: bool) {
        let instance = &self.instances[id];
        let (offered, figures) = (instance.offered.id, instance.plan.figures(&self.catalog));
        let standing = if instance.state() == State::Blind { Standing::Down } else { Standing::Steady };
        let changed = standing != self.catalog.standing(offered)
            || figures.iter().any(|(metric, figure)| figure.value != self.catalog.quality(offered)[metric]);
        figures.iter().for_each(|(metric, figure)| self.catalog.set_figure(offered, metric, *figure));
        self.catalog.set_standing(offered, standing);
        if replanned {
            self.catalog.set_circuit(offered, instance.plan.circuit.clone(), instance.plan.brief.engine);
        }
        if changed || replanned {
            self.spread(offered, Cause::Reuse, standing == Standing::Steady, Some(trigger.from));
        }
    }
}
