//! The node: its parts, and how its clock advances.

pub(crate) mod control;
pub(crate) mod input;
pub(crate) mod restart;

use std::cmp::Reverse;
use std::sync::Arc;

use eventloom_model::{Duration, Name, Request, ServiceId, Timestamp};
use eventloom_planner::Catalog;

use self::input::Batch;
use crate::adaptation::Adapter;
use crate::alarms::AlarmTable;
use crate::alarms::record::{Alarm, AlarmChange};
use crate::alarms::silences::Silences;
use crate::assignment::PartitionAssignment;
use crate::checkpoints::{Checkpointer, extent};
use crate::clearing::{as_its_owners, owner};
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::jobs::{HistoryAnswer, HistoryJob};
use crate::evaluation::queries::{QueryAnswers, QueryJob};
use crate::forwarding::Forwarder;
use crate::instances::corrections::LONGEST_WAIT;
use crate::load::LoadMonitor;
use crate::output::{NoticeKind, Output};
use crate::overload::ledger::Accounts;
use crate::overload::{Overload, OverloadController};
use crate::requests::{Lifecycle, RequestManager};
use crate::settings::Settings;
use crate::sources::checkpoint::{SourceCheckpoint, checkpoint_of};
use crate::sources::removed::{RemovedLog, removed_log};
use crate::sources::reports::LONGEST_GAP;
use crate::status::Status;

/// A pure state machine that makes every run-time decision.
///
/// A driver hands it input through the `handle_*` methods, and then calls, in this order:
///
/// 1. [`Node::handle_time`], which reviews plans, closes instants and judges alarms;
/// 2. [`Node::poll_output`] and [`Node::poll_alarm`], until they give None;
/// 3. [`Node::checkpointer`], for what has to be stored with those;
/// 4. [`Node::poll_timeout`], for when to come back.
pub struct Node {
    cx: Context,
    evaluator: Evaluator,
    adapter: Adapter,
    alarms: AlarmTable,
    manager: RequestManager,
    forwarder: Forwarder,
    overload: OverloadController,
    load: LoadMonitor,
    batch: Batch,
    /// The time of the updates that have come since the last review.
    update_time: Option<Timestamp>,
}

impl Node {
    pub fn new(settings: Settings, now: Timestamp) -> Self {
        Self {
            cx: Context::new(settings, now),
            evaluator: Evaluator::new(&settings),
            adapter: Adapter::default(),
            alarms: AlarmTable::default(),
            manager: RequestManager::default(),
            forwarder: Forwarder::default(),
            overload: OverloadController::new(&settings),
            load: LoadMonitor::new(settings.sampling, now),
            batch: Batch::new(),
            update_time: None,
        }
    }

    pub fn status(&self) -> Status<'_> {
        Status { cx: &self.cx }
    }

    pub fn accounts(&self) -> Accounts<'_> {
        self.overload.accounts(&self.cx, &self.evaluator, &self.load)
    }

    /// The node's overload control. Call [`Node::at`] first if the time has changed.
    #[inline]
    pub fn overload(&mut self) -> Overload<'_> {
        self.overload.with(
            &mut self.cx,
            &mut self.evaluator,
            &mut self.adapter,
            &mut self.forwarder,
            &mut self.load,
        )
    }

    pub fn checkpointer(&mut self) -> Checkpointer<'_> {
        Checkpointer { cx: &mut self.cx, evaluator: &self.evaluator }
    }

    fn lifecycle(&mut self) -> Lifecycle<'_> {
        let Self { cx, evaluator, adapter, alarms, manager, .. } = self;
        Lifecycle { cx, evaluator, adapter, alarms, manager }
    }

    /// Sets the evaluator for continuous queries. Call it before any query is started.
    pub fn set_evaluator(&mut self, evaluator: Arc<dyn eventloom_model::Evaluator>) {
        self.evaluator.set_evaluator(evaluator);
    }

    /// Sets the clock of a replay to its first instant. Its services and requests can so be checked
    /// before any input is read.
    pub fn begin(&mut self, time: Timestamp) {
        self.cx.now = time;
        self.cx.monitor(|monitor| monitor.begin());
        for id in self.cx.all_instances() {
            let instance = &mut self.cx.instances[id];
            instance.begin(time);
            // The silence of a service that sends nothing counts from here on.
            if instance.plan.brief.pattern.watches_silence() {
                (instance.born, instance.is_outdated) = (time, true);
                instance.reopen_at(Timestamp::MIN);
                self.cx.make_ready(id);
            }
        }
    }

    /// Advances the clock to `now` and returns the node, for a call on one of its parts.
    #[inline]
    pub fn at(&mut self, now: Timestamp) -> &mut Self {
        self.move_to(now);
        self
    }

    /// Acts on all that has been handed in, and on the timers up to `now`. Call it after each batch,
    /// and at [`Node::poll_timeout`].
    pub fn handle_time(&mut self, now: Timestamp) {
        self.move_to(now);
        self.batch.end();
        self.settle(true);
        // A draft that is being installed may refer to any offer.
        if !self.manager.is_installing() {
            self.adapter.collect_offers(&self.cx);
        }
    }

    /// Detects a stall. Call it before any other input at `now`. If the process has stalled since the last call, the
    /// clocks that wait for readings are treated as paused for that long.
    ///
    /// Unlike an outage, a stall only postpones deadlines, so that frequent stalls never hide a dead sensor.
    #[inline]
    pub fn handle_wakeup(&mut self, now: Timestamp) {
        let stall = now - (self.cx.now + LONGEST_GAP);
        if stall > Duration::ZERO {
            self.cx.monitor(|monitor| monitor.postpone_deadlines(stall));
            self.cx.now = self.cx.now + stall;
            self.cx.instances.iter_mut().for_each(|instance| instance.clock.postpone(stall));
        }
    }

    /// Resumes at `now` after an outage with no input. Every clock is treated as paused during the outage.
    pub fn handle_outage(&mut self, now: Timestamp) {
        let (stopped, now) = (self.cx.now, now.max(self.cx.now));
        self.cx.now = now;
        self.cx.monitor(|monitor| monitor.excuse_sources(now - stopped));
        for id in self.cx.all_instances() {
            let instance = &mut self.cx.instances[id];
            let reached = instance.clock.watermark(stopped);
            instance.clock.resume(reached, now);
            self.cx.make_ready(id);
        }
    }

    /// Ends a replay's readings: the clock stops at the latest. Updates may still follow.
    pub fn finish(&mut self) {
        self.give_up_waiting();
        self.settle(true);
        self.cx.end = self.cx.end.min(self.cx.sources.latest());
        if self.cx.is_live() {
            // Nothing more is on its way, so every wait can end.
            self.move_to(self.cx.now + LONGEST_WAIT);
        }
        self.cx.all_instances().into_iter().for_each(|id| self.cx.make_ready(id));
        self.settle(true);
    }

    /// Stops waiting for the sources that hold matches back, since they will send nothing after the end of a replay.
    fn give_up_waiting(&mut self) {
        self.settle(true);
        for id in self.cx.sources.ids() {
            if self.cx.usage.is_awaited(id)
                && self.cx.usage.readers(id).iter().any(|reader| !self.cx.instances[*reader].held.is_empty())
            {
                self.cx.monitor(|monitor| monitor.give_up(id));
            }
        }
    }

    /// When [`Node::handle_time`] next has something to do. `Timestamp::MAX` for never.
    #[inline]
    pub fn poll_timeout(&self) -> Timestamp {
        let instances = self.cx.agenda.timers.peek().map(|Reverse((time, _))| *time);
        [instances, self.cx.sources.poll_timeout(), self.cx.awaited.next_review(), self.alarms.poll_timeout()]
            .into_iter()
            .flatten()
            .fold(Timestamp::MAX, Timestamp::min)
    }

    #[inline]
    pub fn poll_output(&mut self) -> Option<Output> {
        loop {
            let output = self.cx.outputs.pop_front()?;
            if let Output::Match(found) = &output {
                self.overload().note_match(found);
            }
            if let Some(output) = Some(output)
                .filter(|output| is_ours_to_say(&self.cx, output))
                .and_then(|output| as_its_owners(&self.cx, output))
            {
                return Some(output);
            }
        }
    }

    /// Returns the next alarm change. Poll it whenever the outputs are polled.
    #[inline]
    pub fn poll_alarm(&mut self) -> Option<AlarmChange> {
        self.alarms.pop_change()
    }

    /// Returns the next query job. Poll it whenever the outputs are polled.
    #[inline]
    pub fn poll_query_job(&mut self) -> Option<QueryJob> {
        self.evaluator.poll_job()
    }

    pub fn handle_answers(&mut self, now: Timestamp, answers: QueryAnswers) {
        self.move_to(now);
        self.evaluator.take_answers(&mut self.cx, answers);
    }

    /// Returns the next history job. Poll it whenever the outputs are polled.
    #[inline]
    pub fn poll_history_job(&mut self) -> Option<HistoryJob> {
        self.evaluator.poll_history_job()
    }

    pub fn handle_history(&mut self, now: Timestamp, answer: HistoryAnswer) {
        self.move_to(now);
        self.evaluator.take_history(&mut self.cx, answer);
    }

    /// Tells the node how far its clock is behind where it would be if the wall clock had never been set back.
    #[inline]
    pub fn handle_setback(&mut self, setback: Duration) {
        self.cx.setback = setback;
    }

    /// Whether some work has been deferred, so that input need not wait for it.
    pub fn has_queued(&self) -> bool {
        self.evaluator.has_queued() || self.cx.sources.has_overdue_timers()
    }

    /// Does a little of that work, the oldest first.
    pub fn run_queued(&mut self) {
        self.cx.monitor(|monitor| monitor.fire_overdue_timer());
        let ids = self.evaluator.pop_queued(&mut self.cx);
        self.load.evaluate_round(&mut self.cx, &mut self.evaluator, &ids);
        self.settle(false);
    }

    /// Finishes every instant before `now`. The clock never goes back.
    #[inline]
    fn move_to(&mut self, now: Timestamp) {
        if now <= self.cx.now {
            return;
        }
        loop {
            self.settle(true);
            let next = self.poll_timeout();
            if next >= now {
                break;
            }
            self.cx.now = next.max(self.cx.now.next());
        }
        self.cx.now = now;
        self.load.end_slide(&self.cx);
    }

    /// Reviews plans and closes instants. `timers` are left out while more may come for this very moment.
    fn settle(&mut self, timers: bool) {
        self.evaluator.engine_mut().flush();
        if timers {
            self.fire_timers();
        }
        self.update_time = None;
        while let Some((_, id)) = self.cx.agenda.triggered.pop_first() {
            self.adapter.review(&mut self.cx, &mut self.evaluator, id);
        }
        loop {
            let mut ready = self.evaluator.take_ready(&mut self.cx);
            let is_last = ready.is_empty();
            self.load.evaluate_round(&mut self.cx, &mut self.evaluator, &ready);
            ready.clear();
            ready.append(&mut self.cx.agenda.ready);
            self.cx.agenda.ready = ready;
            if is_last {
                break;
            }
        }
        self.evaluator.report_failures(&mut self.cx);
        if !self.cx.agenda.dirty.is_empty() {
            self.alarms.review_alarms(&mut self.cx, &self.evaluator);
        }
        if self.alarms.poll_timeout().is_some_and(|time| time <= self.cx.now) {
            self.alarms.follow_up(&self.cx);
        }
    }

    #[inline]
    fn fire_timers(&mut self) {
        if self.cx.awaited.next_review().is_some_and(|time| time <= self.cx.now) {
            // The readings of this moment are evaluated under the holds that were made for them.
            self.settle(false);
            self.overload().control_overload();
        }
        if self.cx.sources.poll_timeout().is_some_and(|time| time <= self.cx.now) {
            while let Some((id, update)) = self.cx.sources.poll_postdated(self.cx.now) {
                self.apply_update(id, &update);
            }
            self.cx.monitor(|monitor| monitor.fire_timers());
        }
        self.evaluator.wake_scheduled(&mut self.cx);
    }

    pub fn settings(&self) -> &Settings {
        &self.cx.settings
    }

    pub fn catalog(&self) -> &Catalog {
        &self.cx.catalog
    }

    pub fn now(&self) -> Timestamp {
        self.cx.now
    }

    /// The running requests, sorted by name.
    pub fn requests(&self) -> impl Iterator<Item = &Arc<Request>> {
        self.cx
            .requests
            .values()
            .map(|running| &running.request)
            .filter(|request| owner(&request.name).is_none())
    }

    /// A request's place in the order of registration. Later requests may reuse earlier ones, so restore them in this
    /// order.
    pub fn seniority(&self, request: &str) -> Option<u32> {
        self.cx.requests.get(request).map(|running| running.seniority)
    }

    pub fn assignment(&self) -> Option<&PartitionAssignment> {
        self.cx.assignment.as_deref()
    }

    /// Each instance's active alarm, and its latest cleared ones.
    pub fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms.all()
    }

    pub fn silences(&self) -> &Silences {
        self.alarms.silences()
    }

    pub fn source_checkpoint(&self, id: ServiceId) -> SourceCheckpoint {
        checkpoint_of(
            &self.cx.sources,
            &self.cx.catalog,
            id,
            self.cx.assignment.as_ref().map(|_| extent(&self.cx, id)),
        )
    }

    /// The removed log with a mark from a checkpoint just taken, and the number that its service had.
    pub fn removed_log(&self, mark: u64) -> (ServiceId, RemovedLog) {
        removed_log(&self.cx.sources, &self.cx.catalog, mark)
    }

    pub fn request(&self, name: &str) -> Option<&Arc<Request>> {
        self.cx.request(name)
    }

    /// A service's partition, or zero on a standalone node. Stand-ins observe the same feature, so they share a
    /// partition.
    #[inline]
    pub fn partition(&self, id: ServiceId) -> u16 {
        self.cx.partition(id)
    }

    /// Whether this node receives the service's readings and quality updates.
    pub fn reads(&self, id: ServiceId) -> bool {
        self.cx.reads(id)
    }

    pub fn speaks_for(&self, id: ServiceId) -> bool {
        self.cx.speaks_for(id)
    }

    /// Whether the instance with this request and key is assigned to this node, running or not.
    pub fn holds(&self, request: &str, key: &Option<Name>) -> bool {
        self.cx.holds(request, key)
    }
}

/// Whether this node should emit an output. Several nodes may reach the same conclusion, and only one reports it.
#[inline]
fn is_ours_to_say(cx: &Context, output: &Output) -> bool {
    let Some(share) = &cx.assignment else { return true };
    match output {
        Output::Match(_) | Output::Search(_) => true,
        Output::Plan(change) => cx.holds(&change.request, &change.key),
        Output::State(change) => cx.holds(&change.request, &change.key),
        Output::Notice(notice) => match notice.kind {
            NoticeKind::Down
            | NoticeKind::Fault
            | NoticeKind::Up
            | NoticeKind::Clock
            | NoticeKind::Disagreement
            | NoticeKind::Calibration
            | NoticeKind::Useless => cx.catalog.find(&notice.subject).is_some_and(|id| cx.speaks_for(id)),
            NoticeKind::NoInstance => cx.holds(&notice.subject, &None),
            NoticeKind::Escalation => true,
            NoticeKind::Gap | NoticeKind::Clearing | NoticeKind::Forwarding => !share.held().is_empty(),
        },
    }
}
