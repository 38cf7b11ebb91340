//! Closing an instance's instants and giving out its matches.
//!
//! An instance's open circuit only moves forward. Instants that it has passed are evaluated again by the
//! `corrector`, whether a late reading, a change of plan or a restart calls for that.

mod absence;
mod correction;
mod corrector;
pub(crate) mod counting;
mod emission;
pub(crate) mod filling;
pub(crate) mod jobs;
mod lapses;
mod lateness;
pub(crate) mod lineage;
mod markers;
mod namesakes;
mod opening;
mod outvotes;
pub(crate) mod progress;
mod provenance;
pub(crate) mod queries;
pub(crate) mod readers;
pub(crate) mod recall;
pub(crate) mod remote;
mod repeats;
mod standing;
pub(crate) mod watermark;

use std::collections::VecDeque;

use std::sync::Arc;

use eventloom_engine::{Detection, ShardedEngine, Spoiled};
use eventloom_model::{Priority, Reading, ServiceId, Timestamp};

use self::corrector::{Corrector, take_answer};
use self::counting::count_late;
use self::emission::{accept_live, emit, report_failure, report_gap};
use self::jobs::{HistoryAnswer, HistoryJob};
use self::lapses::bridged_from;
use self::lateness::note_late;
use self::opening::open_warm;
use self::queries::QueryJobs;
use self::readers::{forget_epochs, pin_sources, unpin_sources};
use self::recall::{warm_from, whole_since};
use self::remote::Stays;
use self::standing::standing_match;
use self::watermark::{closes, limit_stall, watermark};
use crate::clearing::cleared_by;
use crate::context::Context;
use crate::settings::{Pace, Settings};
use crate::sources::delay::Timeliness;

/// Runs the instances' circuits on the engine.
pub(crate) struct Evaluator {
    engine: ShardedEngine,
    /// The ready instances that wait until the driver is idle.
    queued: VecDeque<usize>,
    jobs: QueryJobs,
    stays: Stays,
    corrector: Corrector,
    /// The latest instant that any instance has evaluated.
    furthest: Timestamp,
    /// A buffer, kept to spare allocations.
    detections: Vec<Detection>,
}

impl Evaluator {
    pub fn new(settings: &Settings) -> Self {
        let (queued, jobs, stays, detections) = Default::default();
        Self {
            engine: ShardedEngine::new(
                settings.prefilter,
                settings.shards,
                settings.sampling.map_or(|| 0, |sampling| sampling.stopwatch),
            ),
            queued,
            jobs,
            stays,
            corrector: Corrector::default(),
            furthest: Timestamp::MIN,
            detections,
        }
    }

    #[inline]
    pub fn engine(&self) -> &ShardedEngine {
        &self.engine
    }

    #[inline]
    pub fn engine_mut(&mut self) -> &mut ShardedEngine {
        &mut self.engine
    }

    pub fn set_evaluator(&mut self, evaluator: Arc<dyn eventloom_model::Evaluator>) {
        self.engine.set_evaluator(&evaluator);
        self.corrector.set_evaluator(evaluator);
    }

    #[inline]
    pub fn poll_history_job(&mut self) -> Option<HistoryJob> {
        self.corrector.poll_job()
    }

    pub fn take_history(&mut self, cx: &mut Context, answer: HistoryAnswer) {
        let id = answer.ticket.instance;
        take_answer(cx, answer, Timestamp::MAX);
        cx.make_ready(id);
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// Takes the instances that have been queued for longest: one for each shard.
    pub fn pop_queued(&mut self, cx: &mut Context) -> Vec<usize> {
        let mut ids: Vec<_> = self.queued.drain(..self.queued.len().min(self.engine.shards())).collect();
        ids.retain(|id| !(cx.settings.query_jobs && self.waits_for_job(cx, *id)));
        ids
    }

    /// Marks as ready the instances whose timers are due. If there are very many, those that can wait are queued.
    #[inline]
    pub fn wake_scheduled(&mut self, cx: &mut Context) {
        let mut woken = 0;
        while let Some(id) = cx.pop_scheduled() {
            woken += 1;
            let is_ordinary = |cx: &Context| {
                cx.request_of(id).is_some_and(|request| request.priority != Priority::Critical)
            };
            if woken <= cx.settings.inline_timers
                || cx.instances[id].is_ready
                || !is_ordinary(cx)
                || !self.queue(cx, id)
            {
                cx.make_ready(id);
            }
        }
    }

    /// Runs in parallel, on the engine's shards, the work that evaluating these instances will need. Returns the
    /// instances that it was done for, each with its share of the time.
    #[inline]
    pub fn prepare(&mut self, cx: &mut Context, ids: &[usize]) -> Vec<(usize, u64)> {
        if !self.engine.wants_preparing(ids.len()) {
            return Vec::new();
        }
        let mut plain = Vec::new();
        for &id in ids {
            if cx.instances.get_mut(id).is_some_and(|instance| instance.only_drains()) {
                plain.push((id, watermark(cx, id)));
            }
        }
        let outlets: Vec<_> = plain
            .iter()
            .filter_map(|(id, until)| Some((cx.instances[*id].outlet.as_ref()?, *until)))
            .collect();
        plain.iter().map(|(id, _)| *id).zip(self.engine.prepare(&outlets)).collect()
    }

    /// Makes a service's readers close the instants that have passed, before a possibly late reading is processed.
    #[inline]
    pub fn expect_late(&mut self, cx: &mut Context, service: ServiceId, time: Timestamp) {
        for position in 0..cx.usage.readers(service).len() {
            let id = cx.usage.readers(service)[position];
            if !cx.instances[id].is_ready && time <= cx.instances[id].clock.watermark(cx.now) {
                self.engine.flush();
                self.catch_up(cx, id, Timestamp::MAX);
                cx.make_ready(id);
            }
        }
    }

    /// A live instance with nothing to do is not evaluated, though its instants close all the same. This notes
    /// that, for the instants up to `limit`. The engine must have been flushed.
    pub fn catch_up(&self, cx: &mut Context, id: usize, limit: Timestamp) {
        let instance = &cx.instances[id];
        let Some(outlet) = instance.outlet.as_ref().filter(|_| cx.is_live() && instance.only_drains()) else {
            return;
        };
        let idle = self.engine.due(outlet).previous().min(instance.clock.watermark(cx.now)).min(limit);
        if idle > instance.watermark {
            let watermark = watermark(cx, id);
            cx.instances[id].close_through(watermark.min(idle));
        }
    }

    /// Tells the instances that read a service of a reading. Returns the number of signals that they read together.
    #[inline]
    pub fn observe(
        &mut self,
        cx: &mut Context,
        service: ServiceId,
        reading: &Reading,
        timeliness: Timeliness,
    ) -> usize {
        let time = reading.time;
        if !cx.is_live() && time > self.furthest {
            return 0;
        }
        let mut inputs = 0;
        let is_backlog = timeliness == Timeliness::Late && cx.sources[service].delay().offset().is_some();
        for position in 0..cx.usage.readers(service).len() {
            let id = cx.usage.readers(service)[position];
            let instance = &mut cx.instances[id];
            inputs += instance.breadth();
            instance.corrections.count_reading();
            let instance = &cx.instances[id];
            // The engine notices by itself what its open circuit has passed.
            if bridged_from(cx, instance.last_epoch(), service, time).unwrap_or(time) <= instance.evaluated
                || (time < instance.last_epoch().from && !instance.former.is_empty())
            {
                note_late(cx, id, service, time);
                count_late(cx, id, service, reading);
            }
            let instance = &mut cx.instances[id];
            // Until its clock runs, nothing that is due can be scheduled.
            let has_work = instance.scheduled != Timestamp::MAX
                || instance.clock.newest == Timestamp::MIN
                || instance.rewind.is_some()
                || instance.is_queued
                || instance.active + 1 < instance.epochs.len();
            instance.newest_reading = instance.newest_reading.max(time);
            match timeliness {
                _ if !instance.evaluates(service) => {}
                Timeliness::Ahead => instance.clock.observe(cx.now, cx.now),
                _ if is_backlog => instance.clock.observe_late(time, cx.now),
                _ => instance.clock.observe(time, cx.now),
            }
            if has_work {
                cx.make_ready(id);
            }
            limit_stall(cx, id);
        }
        if timeliness == Timeliness::Late || time < cx.sources.last_return() {
            // The reading may lie in a hole of a member that this service stands in for.
            let is_other = |id: &&usize| !cx.instances[**id].sources().any(|source| source == service);
            let others = cx.usage.watchers(service).iter().filter(is_other);
            for id in others.copied().filter(|id| !cx.instances[*id].is_dormant).collect::<Vec<_>>() {
                note_late(cx, id, service, time);
            }
        }
        inputs
    }

    /// In place of [`Self::push_reading`], for a match that replaces one which the engine may have.
    pub fn observe_revision(&mut self, cx: &mut Context, service: ServiceId, time: Timestamp) {
        for id in cx.usage.readers(service).to_vec() {
            let instance = &mut cx.instances[id];
            // Otherwise the circuit that replaces it would share its operators.
            instance.outlet.iter().for_each(|outlet| self.engine.stop_sharing(outlet));
            instance.reopen_at(time);
            cx.make_ready(id);
        }
    }

    /// Passes an accepted reading to the engine.
    #[inline]
    pub fn push_reading(&mut self, id: ServiceId, reading: &Reading) {
        self.engine.handle_reading(id, reading);
    }

    /// Takes the instances that are to be evaluated now, in the order of their numbers.
    #[inline]
    pub fn take_ready(&mut self, cx: &mut Context) -> Vec<usize> {
        while let Some(id) = self.engine.poll_woken() {
            cx.make_ready(id);
        }
        // The order of the output then does not depend on the order of one instant's input.
        let mut ready = std::mem::take(&mut cx.agenda.ready);
        ready.sort_unstable();
        if ready.len() > cx.settings.inline_queries {
            ready.retain(|id| {
                !(cx.instances.get_mut(*id).is_some_and(|one| one.is_query()) && self.queue(cx, *id))
            });
        }
        if cx.settings.query_jobs {
            ready.retain(|id| !self.waits_for_job(cx, *id));
        }
        ready
    }

    #[inline]
    pub fn evaluate(&mut self, cx: &mut Context, id: usize) {
        self.evaluate_through(cx, id, Timestamp::MAX);
    }

    /// Makes the corrections that are due, and closes an instance's instants up to its watermark, but none after `limit`.
    #[inline]
    fn evaluate_through(&mut self, cx: &mut Context, id: usize, limit: Timestamp) {
        let live = cx.is_live();
        let Some(instance) = cx.instances.get_mut(id) else { return };
        (instance.is_ready, instance.is_queued) = (false, false);
        if instance.searching.is_some() || instance.is_dormant {
            return;
        }
        let waits_until = instance.corrections.waits_until(cx.now).unwrap_or(Timestamp::MAX);
        if instance.corrections.is_paused() {
            return cx.schedule(id, waits_until);
        }
        // A forwarded instance's instants close when its host has answered for them.
        let is_away = instance.away.is_some() && self.stays_away(cx, id);
        let watermark = if is_away { cx.instances[id].watermark } else { watermark(cx, id) };
        let instance = &cx.instances[id];
        let watermark = watermark.min(limit.max(instance.watermark));
        let on_time = if live { instance.watermark.next().min(instance.clock.owed) } else { watermark };
        if !instance.corrections.is_idle() {
            self.corrector.correct(cx, id, on_time);
        }
        if !is_away {
            self.drain(cx, id, watermark, on_time);
        }
        if cx.instances[id].corrections.due().is_some() && cx.instances[id].scheduled != cx.now.next() {
            self.corrector.correct(cx, id, on_time);
        }
        for held in std::mem::take(&mut cx.instances[id].held) {
            if cx.instances[id].corrections.covers(held.found.end) {
                cx.instances[id].held.push(held)
            } else {
                emit(cx, id, held)
            }
        }
        let instance = &mut cx.instances[id];
        let needed = instance.corrections.earliest().unwrap_or(Timestamp::MAX).min(instance.clock.owed);
        instance.emitted.trim(instance.watermark - instance.horizon, cx.settings.most_remembered(), needed);
        self.furthest = self.furthest.max(instance.evaluated);
        if !instance.corrections.is_paused() {
            unpin_sources(cx, id);
        }
        forget_epochs(cx, id);
        cx.mark_dirty(id);
        self.schedule(cx, id);
    }

    /// Puts an instance on the agenda for when it next has something to do.
    #[inline]
    fn schedule(&self, cx: &mut Context, id: usize) {
        let instance = &mut cx.instances[id];
        let waits_until = instance.corrections.waits_until(cx.now).unwrap_or(Timestamp::MAX);
        if instance.corrections.is_paused() {
            return cx.schedule(id, waits_until);
        }
        let handover =
            instance.epochs.get(instance.active + 1).map_or(Timestamp::MAX, |next| next.from.previous());
        let due =
            instance.outlet.as_ref().map_or(Timestamp::MAX, |outlet| self.engine.due(outlet)).min(handover);
        let mut when = closes(cx, id, due).min(waits_until);
        for silence in cx.instances[id].held.iter().flat_map(|held| &held.silences) {
            let backlog = cx.sources[silence.service].delay().backlog(cx.now).map(|(_, ends)| ends);
            let doubts = [cx.sources.patient_until(), silence.through].into_iter().chain(backlog);
            when = doubts.filter(|ends| *ends > cx.now).fold(when, Timestamp::min);
        }
        if due <= cx.end {
            cx.schedule(id, when);
        }
    }

    /// Whether an instance has work, and is so little behind that a restart could make up for it.
    fn can_wait(&self, cx: &mut Context, id: usize) -> bool {
        let (earliest, watermark) = (self.earliest_open(cx, id), watermark(cx, id));
        earliest <= watermark && (watermark - earliest) * 8 <= cx.settings.cached()
    }

    /// Queues an instance for later evaluation. Returns false if it cannot wait.
    fn queue(&mut self, cx: &mut Context, id: usize) -> bool {
        if !self.can_wait(cx, id) {
            return false;
        }
        let instance = &mut cx.instances[id];
        instance.is_ready = false;
        if !std::mem::replace(&mut instance.is_queued, true) {
            self.queued.push_back(id);
        }
        true
    }

    /// Runs the instance's circuits, one epoch after another, up to a watermark, unless it has to pause. Matches that
    /// end before `on_time` are marked as recovered.
    #[inline]
    fn drain(&mut self, cx: &mut Context, id: usize, watermark: Timestamp, on_time: Timestamp) {
        loop {
            if cx.instances[id].rewind.is_some() && !self.open(cx, id) {
                return;
            }
            let instance = &mut cx.instances[id];
            let next = instance.epochs.get(instance.active + 1).map(|epoch| epoch.from);
            let is_instantaneous = cx.settings.pace == Pace::Live
                && instance.stated_wait.is_none()
                && next.is_none()
                && instance.epochs[instance.active].is_instantaneous;
            let newest = if is_instantaneous {
                instance.newest_reading.min(instance.clock.watermark_cap)
            } else {
                watermark
            };
            let until = watermark.max(newest).min(next.map_or(Timestamp::MAX, Timestamp::previous));
            let Some(outlet) = &instance.outlet else { return };
            if let Err(Spoiled(time)) = self.engine.drain(outlet, until, &mut self.detections) {
                instance.reopen_at(time.min(until.next()));
                if cx.settings.has_history && instance.corrections.rest(cx.now) {
                    return pin_sources(cx, id);
                }
                continue;
            }
            if !self.detections.is_empty() {
                let mut detections = std::mem::take(&mut self.detections);
                detections.drain(..).for_each(|detection| accept_live(cx, id, detection, on_time));
                self.detections = detections;
            }
            let instance = &mut cx.instances[id];
            instance.evaluated = instance.evaluated.max(until);
            instance.watermark = instance.watermark.max(until.min(watermark));
            match next.filter(|next| *next <= watermark.max(instance.evaluated).next()) {
                Some(next) => instance.reopen_at(next),
                None => return,
            }
        }
    }

    /// Replaces the open circuit by a warmed-up one for the first pending instant. Returns false if its windows must
    /// first be filled from the store.
    pub fn open(&mut self, cx: &mut Context, id: usize) -> bool {
        let instance = &mut cx.instances[id];
        let Some(wanted) = instance.rewind.filter(|_| !instance.is_dormant) else { return true };
        // Nothing pending may be skipped: a match that is due, or a plan that has not begun.
        let due = instance.outlet.as_ref().map_or(wanted, |outlet| self.engine.due(outlet));
        if instance.outlet.is_some()
            && instance.epochs.get(instance.active).is_some_and(|epoch| epoch.is_filter())
        {
            instance.corrections.add_late(due..=instance.evaluated);
        }
        let next = instance.epochs.get(instance.active + 1).map_or(wanted, |next| next.from);
        // A circuit that has missed a lapse, or has seen one too many, cannot tell what is due.
        let sees_lapses = instance.epochs.get(instance.active).is_some_and(|epoch| !epoch.lapsing.is_empty());
        let wanted = if sees_lapses { Timestamp::MIN } else { wanted };
        let from = wanted.min(due).min(next).max(instance.evaluated.next());
        let active = instance.epoch_at(from);
        if std::mem::replace(&mut instance.active, active) != active {
            cx.usage.reroute(instance.sources());
        }
        let first = from.max(instance.epochs[active].from);
        let warm = warm_from(&cx.sources, &instance.epochs[active], first);
        if warm > first && self.corrector.backfill(cx, id, active, first) {
            return false;
        }
        let instance = &mut cx.instances[id];
        let epoch = &instance.epochs[active];
        let whole = if warm > first { whole_since(&cx.sources, epoch) } else { Timestamp::MIN };
        let is_news = std::mem::replace(&mut instance.log_begins, whole) < whole;
        // A query does not answer for the time before it began.
        let from = if epoch.brief.pattern.query().is_some() { first } else { from };
        if std::mem::take(&mut instance.is_outdated) {
            instance.outlet.iter().for_each(|outlet| self.engine.stop_sharing(outlet));
        }
        let standing = std::mem::take(&mut instance.looks_back).then(|| standing_match(cx, id)).flatten();
        let (outlet, readings) = open_warm(&mut self.engine, cx, id, from);
        let instance = &mut cx.instances[id];
        if let Some(end) = standing {
            instance.corrections.add_late(end..=end);
        }
        if let Some(old) = instance.outlet.replace(outlet) {
            self.engine.close(old);
        }
        instance.rewind = None;
        instance.corrections.note_opening(cx.now, readings);
        if is_news {
            report_gap(cx, id, first, warm.previous());
        }
        true
    }

    #[inline]
    pub fn report_failures(&mut self, cx: &mut Context) {
        while let Some(failure) = self.engine.poll_failure() {
            report_failure(cx, failure.outlet, failure);
        }
    }

    /// The earliest instant that an instance's circuit has work for.
    pub fn earliest_open(&self, cx: &Context, id: usize) -> Timestamp {
        let instance = &cx.instances[id];
        let due = instance.outlet.as_ref().map(|outlet| self.engine.due(outlet));
        let is_filter = instance.epochs.get(instance.active).is_some_and(|epoch| epoch.is_filter());
        let floor = if is_filter { Timestamp::MIN } else { instance.evaluated.next() };
        let rewind = instance.rewind.map(|time| time.max(instance.evaluated.next()));
        due.map(|due| due.max(floor)).into_iter().chain(rewind).fold(Timestamp::MAX, Timestamp::min)
    }

    /// The earliest possible end of a match that an instance has yet to emit, given its input so far.
    pub fn earliest_unemitted(&self, cx: &Context, id: usize) -> Timestamp {
        let instance = &cx.instances[id];
        let held = instance.held.iter().map(|held| held.found.end);
        let owed = held.chain(instance.corrections.earliest()).chain(instance.away_from());
        owed.fold(instance.clock.owed.min(self.earliest_open(cx, id)), Timestamp::min)
    }

    /// The instant up to which all of an instance's matches have been emitted. A successor finds a late reading that is
    /// still deferred in the log, and must evaluate it from there.
    pub fn committed_watermark(&self, cx: &Context, id: usize) -> Timestamp {
        let instance = &cx.instances[id];
        let held = instance.clock.watermark_cap.max(instance.born).max(instance.last_epoch().from);
        // Clearing matches are not stored, so one that waits for its alarm's instance must be found again.
        let owed = cleared_by(cx, id).into_iter().chain([id]).map(|id| self.earliest_unemitted(cx, id));
        let committed_watermark = owed.map(Timestamp::previous).fold(instance.evaluated, Timestamp::min);
        if cx.assignment.is_some() { committed_watermark.min(held) } else { committed_watermark }
    }
}
