//! Overload control.
//!
//! Each batch passes the `gate`, which takes, defers or refuses it, by the `budget` of work and by each stream's
//! `policy`. What is deferred waits on disk in the `backlog`, and holds its readers' watermarks back. `shedding` keeps
//! readings from the engine, as far as their `guard` allows. On a stream that others need, a request sheds or is
//! `lagging` in `lanes` of its own.
//!
//! All of it follows from the `escalation`s in force, which an `operator` or the `controller` has started. The `ledger`
//! says where each reading went.

pub(crate) mod admission;
pub(crate) mod backlog;
mod budget;
pub(crate) mod cluster;
mod controller;
pub(crate) mod escalation;
mod gate;
mod guard;
pub(crate) mod lagging;
mod lanes;
pub(crate) mod ledger;
pub(crate) mod measure;
pub(crate) mod operator;
mod policy;
mod replanning;
mod shedding;
pub(crate) mod strain;
mod worth;

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, Reading, Request, ServiceId, Timestamp};
use eventloom_planner::Standing;

use self::backlog::Backlog;
use self::budget::Budget;
use self::controller::Controller;
use self::escalation::{Escalations, Escalator};
use self::gate::Gate;
use self::ledger::Accounts;
use self::policy::Policies;
use self::shedding::{credit_evidence, withholds};
use self::strain::review_strain;
use crate::adaptation::Adapter;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::watermark::review_holds;
use crate::forwarding::Forwarder;
use crate::load::LoadMonitor;
use crate::output::{Match, NoticeKind};
use crate::settings::Settings;

/// How often overload control is reviewed while any measure is active.
const TICK: Duration = Duration(250);

pub(crate) struct OverloadController {
    budget: Budget,
    backlog: Backlog,
    policies: Policies,
    escalations: Escalations,
    state: OverloadState,
}

struct OverloadState {
    next_tick: Timestamp,
    /// Another worker's backlog, until it has been added to this node's.
    inherited: Vec<(ServiceId, Reading)>,
    strained: BTreeSet<usize>,
    /// The streams that need back-pressure although their readings are already stored, and until when at least.
    pressed: BTreeMap<ServiceId, Timestamp>,
}

/// A node's overload control, from [`Node::overload`](crate::Node::overload).
pub struct Overload<'a> {
    cx: &'a mut Context,
    evaluator: &'a mut Evaluator,
    adapter: &'a mut Adapter,
    forwarder: &'a mut Forwarder,
    load: &'a mut LoadMonitor,
    budget: &'a mut Budget,
    backlog: &'a mut Backlog,
    policies: &'a mut Policies,
    escalations: &'a mut Escalations,
    state: &'a mut OverloadState,
}

impl OverloadController {
    pub fn new(settings: &Settings) -> Self {
        let (backlog, escalations, inherited, strained, pressed) = Default::default();
        let state = OverloadState { next_tick: Timestamp::MIN, inherited, strained, pressed };
        Self {
            budget: Budget::new(settings.capacity),
            backlog,
            policies: Policies::default(),
            escalations,
            state,
        }
    }

    /// Borrows overload control together with the parts that it acts on.
    #[inline]
    pub fn with<'a>(
        &'a mut self,
        cx: &'a mut Context,
        evaluator: &'a mut Evaluator,
        adapter: &'a mut Adapter,
        forwarder: &'a mut Forwarder,
        load: &'a mut LoadMonitor,
    ) -> Overload<'a> {
        let Self { budget, backlog, policies, escalations, state } = self;
        Overload { cx, evaluator, adapter, forwarder, load, budget, backlog, policies, escalations, state }
    }

    pub fn accounts<'a>(
        &'a self,
        cx: &'a Context,
        evaluator: &'a Evaluator,
        load: &'a LoadMonitor,
    ) -> Accounts<'a> {
        let Self { budget, backlog, policies, escalations, state } = self;
        Accounts { cx, evaluator, load, budget, backlog, policies, escalations, state }
    }

    /// Takes the requests that state a priority or an `overload` clause.
    pub fn serve<'a>(&mut self, ranked: impl Iterator<Item = &'a Request>) {
        self.budget.serve(ranked);
    }

    pub fn handle_effort(&mut self, cx: &Context, micros: u64) {
        self.budget.handle_effort(cx, micros);
    }

    pub fn take_work(&mut self) -> f64 {
        self.budget.take_work()
    }
}

impl Overload<'_> {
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

    fn controller(&mut self) -> Controller<'_> {
        Controller {
            cx: self.cx,
            evaluator: self.evaluator,
            adapter: self.adapter,
            forwarder: self.forwarder,
            escalations: self.escalations,
            budget: self.budget,
            policies: self.policies,
        }
    }

    fn gate(&self) -> Gate<'_> {
        Gate { cx: self.cx, budget: self.budget, backlog: self.backlog, policies: self.policies }
    }

    /// Reviews the overload policies. Call it when services or requests have been added or removed.
    pub(crate) fn review_overload(&mut self) {
        self.escalations.reluctance.retain(|name, _| self.cx.requests.contains_key(name));
        self.escalator().end_orphaned_escalations();
        self.write_off_removed_streams();
        // Now, while that costs only what this change has touched.
        if self.cx.is_live() {
            self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
        }
    }

    /// Runs the periodic control step. Call it once all the readings of this moment have been passed in.
    pub(crate) fn control_overload(&mut self) {
        self.cx.sources.set_resuming(false);
        self.cx.awaited.expire(self.cx.now);
        if self.state.next_tick <= self.cx.now {
            self.state.next_tick = self.cx.now + TICK;
            self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
            self.controller().control();
            self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
            self.backlog.hurry_overdue_queues(self.cx, self.policies);
            review_strain(self.cx, self.backlog, self.policies, &mut self.state.strained);
        }
        review_holds(self.cx);
        self.cx.awaited.schedule_review((!self.is_at_rest()).then_some(self.state.next_tick));
    }

    fn is_at_rest(&self) -> bool {
        self.escalations.in_force.is_empty()
            && self.cx.awaited.is_empty()
            && self.cx.lags.is_empty()
            && self.state.strained.is_empty()
            && !self.policies.has_losses
    }

    fn write_off_removed_streams(&mut self) {
        let removed =
            self.cx.awaited.streams().filter(|id| self.cx.catalog.standing(*id) == Standing::Removed);
        for id in removed.collect::<Vec<_>>() {
            let readings @ 1.. = self.cx.awaited.remove(id) else { continue };
            let counts = &mut self.policies.counts[id.index()];
            (counts.taken, counts.shed) = (counts.taken + readings, counts.shed + readings);
            self.load.handle_backlog(id, 0);
            let detail = format!("the service was removed with {readings} deferred readings, which are shed");
            self.cx.notify(NoticeKind::Escalation, self.cx.catalog.entry(id).id.clone(), detail);
        }
    }

    /// Whether no request is to evaluate this reading here.
    #[inline]
    pub(crate) fn filters_out(&mut self, id: ServiceId, reading: &Reading) -> bool {
        self.policies.is_selective && {
            self.policies.review_policies(self.cx, self.evaluator, self.backlog, self.escalations);
            withholds(self.cx, self.evaluator, self.budget, self.policies, id, reading)
        }
    }

    /// Tells the shedders of a match that goes out.
    #[inline]
    pub(crate) fn note_match(&mut self, found: &Match) {
        if self.policies.is_selective {
            credit_evidence(self.cx, self.policies, found);
        }
    }
}
