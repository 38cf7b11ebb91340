//! Closing an instance's instants and giving out its matches.
//!
//! One mechanism serves plan changes, failover and late readings: open a circuit again from the log,
//! and give out the matches whose ends have not been given out before.

mod absence;
mod emission;
pub(crate) mod namesakes;
pub(crate) mod queries;
pub(crate) mod readers;
pub(crate) mod recall;
pub(crate) mod remote;
pub(crate) mod watermark;

use std::collections::VecDeque;

use eventloom_engine::{Detection, Failure, ShardedEngine, ShardedOutlet, Spoiled};
use eventloom_model::{Feed, Priority, Reading, ServiceId, Strategy, Timestamp};

use self::emission::{accept, emit};
use self::namesakes::{Namesakes, has_read_namesake};
use self::queries::QueryJobs;
use self::readers::forget_epochs;
use self::recall::{recall, stand_ins};
use self::remote::Stays;
use self::watermark::{limit_stall, watermark};
use crate::context::Context;
use crate::instances::at_key;
use crate::instances::late::end_late;
use crate::output::NoticeKind;
use crate::settings::{Pace, Settings};

/// Runs the instances' circuits on the engine.
pub(crate) struct Evaluator {
    engine: ShardedEngine,
    /// The ready instances that wait for the driver to have time.
    queued: VecDeque<usize>,
    jobs: QueryJobs,
    stays: Stays,
    /// The latest time before which a restart has not put back some instance's plans.
    unknown_before: Timestamp,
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
            unknown_before: Timestamp::MIN,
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

    pub fn note_unknown_plans(&mut self, before: Timestamp) {
        self.unknown_before = self.unknown_before.max(before);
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

    /// Makes the instances ready whose time on the agenda has come. Of very many, those that can wait are queued.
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

    /// Has the engine's shards do, side by side, the work that evaluating these instances will ask of them. Gives
    /// those that it was done for, each with its share of the time.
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

    /// Tells the instances that read a service of a live reading. Gives the number of signals that they read together.
    pub fn observe(&mut self, cx: &mut Context, service: ServiceId, reading: &Reading) -> usize {
        let mut inputs = 0;
        let time = reading.time;
        if time < self.unknown_before {
            report_unknown_plans(cx, service, time);
        }
        for position in 0..cx.usage.readers(service).len() {
            let id = cx.usage.readers(service)[position];
            let instance = &mut cx.instances[id];
            inputs += instance.plan.brief.breadth();
            if time <= instance.watermark {
                instance.note_late(service, reading);
            }
            // The engine notices a late reading by itself, but only for the circuit that is open.
            if (time < instance.epochs[instance.active].from
                && instance.epochs.range(..instance.active).any(|epoch| epoch.reads(service)))
                || (time < instance.last_epoch().from
                    && has_read_namesake(&cx.catalog, instance, service, time))
            {
                instance.reopen_at(time);
            }
            // Until its clock runs, nothing that is due can be scheduled.
            let has_work = instance.scheduled != Timestamp::MAX
                || instance.clock.newest == Timestamp::MIN
                || instance.rewind.is_some()
                || instance.is_queued
                || instance.epochs.len() > 1;
            if instance.evaluates(service) {
                instance.catch_up(cx.now);
                instance.clock.observe(time, cx.now);
            }
            if has_work {
                cx.make_ready(id);
            }
            limit_stall(cx, id);
        }
        inputs
    }

    /// Gives the engine a reading that counts.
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

    /// Closes an instance's instants up to its watermark, but none after `limit`.
    #[inline]
    fn evaluate_through(&mut self, cx: &mut Context, id: usize, limit: Timestamp) {
        let Some(instance) = cx.instances.get_mut(id) else { return };
        (instance.is_ready, instance.is_queued) = (false, false);
        if instance.searching.is_some() || instance.is_dormant {
            return;
        }
        // The instants of an instance that is away close when its host has answered for them.
        let is_away = instance.away.is_some() && self.stays_away(cx, id);
        let (watermark, live) =
            (if is_away { cx.instances[id].watermark } else { watermark(cx, id) }, cx.is_live());
        let instance = &mut cx.instances[id];
        let watermark = watermark.min(limit.max(instance.watermark));
        let on_time = if live { instance.watermark.next().min(instance.clock.owed) } else { watermark };
        instance.watermark = watermark;
        self.drain(cx, id, on_time, true);
        if !cx.instances[id].held.is_empty() {
            for (held, silences) in std::mem::take(&mut cx.instances[id].held) {
                emit(cx, id, held, silences);
            }
        }
        note_held_back(cx, id);
        forget_epochs(cx, id);
        cx.mark_dirty(id);

        let instance = &mut cx.instances[id];
        let handover =
            instance.epochs.get(instance.active + 1).map_or(Timestamp::MAX, |next| next.from.previous());
        let due =
            instance.outlet.as_ref().map_or(Timestamp::MAX, |outlet| self.engine.due(outlet)).min(handover);
        let when = if live { instance.clock.closes(due) } else { due }.max(cx.now.next());
        let is_patient = cx.now < cx.sources.patient_until() && !instance.held.is_empty();
        let when = if is_patient { when.min(cx.sources.patient_until()) } else { when };
        let silences = instance.held.iter().flat_map(|(_, silences)| silences).map(|silence| silence.through);
        let when = silences.filter(|through| *through > cx.now).fold(when, Timestamp::min);
        if due <= cx.end {
            cx.schedule(id, when);
        }
    }

    /// Whether an instance has work, and is so little behind that a restart could make up for it.
    fn can_wait(&self, cx: &mut Context, id: usize) -> bool {
        let (earliest, watermark) = (self.earliest_unemitted(cx, id), watermark(cx, id));
        earliest <= watermark && (watermark - earliest) * 8 <= cx.settings.lateness
    }

    /// False if it cannot wait.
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

    /// Runs the instance's circuits, one epoch after another, up to its last closed instant. Matches
    /// that end before `on_time` are marked as recovered. If it is not to `speak`, they are only noted.
    #[inline]
    pub fn drain(&mut self, cx: &mut Context, id: usize, on_time: Timestamp, speak: bool) {
        if cx.instances[id].is_dormant {
            return;
        }
        if cx.instances[id].late.is_pending() {
            cx.instances[id].begin_late();
        }
        let mut floor = cx.instances[id].late.floor;
        loop {
            if let Some(from) = cx.instances[id].rewind.take() {
                self.open(cx, id, from, floor, speak);
            }
            let instance = &mut cx.instances[id];
            let next = instance.epochs.get(instance.active + 1).map(|epoch| epoch.from);
            let until = next.map_or(instance.watermark, |next| instance.watermark.min(next.previous()));
            let spared = instance.spared().filter(|spared| floor < spared.end && spared.start <= until);
            let pause = spared.as_ref().map_or(until, |spared| spared.start.previous());
            let Some(outlet) = &instance.outlet else { return };
            if let Err(Spoiled(time)) = self.engine.drain(outlet, pause, &mut self.detections) {
                if instance.late.explains(time) {
                    instance.reopen_at(time.min(until.next()))
                } else {
                    instance.rewind_to(time.min(until.next()))
                }
                continue;
            }
            if !self.detections.is_empty() {
                let mut detections = std::mem::take(&mut self.detections);
                detections.drain(..).for_each(|detection| accept(cx, id, detection, on_time, speak));
                self.detections = detections;
            }
            if let Some(spared) = spared {
                floor = spared.end;
                let instance = &mut cx.instances[id];
                let has_work =
                    |outlet: &mut ShardedOutlet| self.engine.due(outlet).min(until.next()) < spared.end;
                // Closed first, or its successor would share its operators, and bring them through the stretch.
                if let Some(outlet) = instance.outlet.take_if(has_work) {
                    self.engine.close(outlet);
                    instance.reopen_at(floor);
                }
                continue;
            }
            match next.filter(|next| *next <= cx.instances[id].watermark.next()) {
                Some(next) => cx.instances[id].reopen_at(next),
                None => break,
            }
        }
        if let Some(detail) = end_late(&mut cx.instances[id], cx.now) {
            cx.notify(NoticeKind::Gap, cx.instances[id].request.clone(), detail);
        }
    }

    /// Opens the circuit that is in force at `wanted`, warm, in place of the one that is open. Nothing before
    /// `floor` is owed.
    pub fn open(&mut self, cx: &mut Context, id: usize, wanted: Timestamp, floor: Timestamp, speak: bool) {
        let instance = &mut cx.instances[id];
        // Nothing that is still owed may be skipped: a late reading's match, or a plan that has not begun.
        let due = instance.outlet.as_ref().map_or(wanted, |outlet| self.engine.due(outlet));
        let next = instance.epochs.get(instance.active + 1).map_or(wanted, |next| next.from);
        let wanted = wanted.min(due).min(next).max(floor);
        let oldest = wanted.max(instance.watermark - instance.horizon);
        let active = instance.epoch_at(oldest);
        if std::mem::replace(&mut instance.active, active) != active {
            cx.usage.reroute(instance.sources());
        }
        let epoch = &instance.epochs[instance.active];
        // A circuit that lacks some of its past could invent a match, such as an absence.
        let logs = epoch
            .sources
            .iter()
            .map(|service| cx.sources[*service].log().whole_since(epoch.lookback.readings));
        let warm = match logs.max().filter(|whole| *whole > epoch.lookback.since(oldest)) {
            Some(whole) => whole + epoch.lookback.time,
            None => Timestamp::MIN,
        };
        // A query does not answer for the time before it began, nor for windows whose rows it has forgotten.
        let (oldest, wanted) = match epoch.brief.pattern.query() {
            Some(_) => {
                let sealed = instance.answers.sealed.map_or(epoch.from, Timestamp::next);
                (oldest.max(epoch.from).max(sealed.min(instance.watermark.next())), wanted.max(epoch.from))
            }
            None => (oldest, wanted),
        };
        let from = oldest.max(warm.min(instance.watermark.next()));
        // With no time of its own yet, a new instance would take a stand-in's old matches for news.
        let is_unborn = !speak && cx.settings.pace == Pace::Live && instance.clock.newest == Timestamp::MIN;
        let adapts = epoch.brief.strategy != Strategy::Never && !is_unborn;
        let stand_ins = |feed: &Feed| {
            if adapts { stand_ins(&cx.catalog, instance, instance.active, feed) } else { Vec::new() }
        };
        let namesakes = Namesakes::of(&cx.catalog, instance);
        // Its own sensor, and not one that all instances of its request read, so that those spread over the shards.
        let anchor = epoch.sources.iter().copied().min_by_key(|service| cx.usage.readers(*service).len());
        let anchor = anchor.unwrap_or(instance.offered.id);
        let outlet = self.engine.open(
            (&epoch.circuit, anchor),
            epoch.brief.engine,
            (id, instance.lane),
            from,
            |wanted| {
                let own = wanted.service();
                let fed = cx.lags.fed(instance.lane, own);
                let mut recalled =
                    recall(&cx.sources, stand_ins, |feed| namesakes.others(&cx.catalog, feed), wanted);
                // No stand-in speaks for a time whose readings are only deferred.
                let deferred = cx.awaited.newest_deferred(own);
                if deferred != Timestamp::MIN {
                    let awaited = cx.sources[own].log().last().next()..=deferred;
                    recalled
                        .readings
                        .retain(|(from, reading)| *from == own || !awaited.contains(&reading.time));
                }
                recalled
                    .readings
                    .truncate(recalled.readings.partition_point(|(_, reading)| reading.time <= fed));
                recalled
            },
        );
        if let Some(old) = instance.outlet.replace(outlet) {
            self.engine.close(old);
        }
        instance.held.retain(|(held, _)| held.end < from);
        if speak && wanted > Timestamp::MIN.next() && oldest.max(warm) > wanted {
            let at = at_key(&instance.key);
            let until = oldest.max(warm);
            let detail = format!(
                "the log does not reach back far enough{at}: matches from {wanted} to {until} may be missing"
            );
            let request = instance.request.clone();
            cx.notify(NoticeKind::Gap, request, detail);
        }
    }

    #[inline]
    pub fn report_failures(&mut self, cx: &mut Context) {
        while let Some(failure) = self.engine.poll_failure() {
            report_failure(cx, failure);
        }
    }

    /// The earliest instant at which a match may end that an instance has yet to give, by what it has been handed.
    pub fn earliest_unemitted(&self, cx: &Context, id: usize) -> Timestamp {
        let instance = &cx.instances[id];
        let due = instance.outlet.as_ref().map(|outlet| self.engine.due(outlet));
        let owed = instance.held.iter().map(|(held, _)| held.end).chain(instance.rewind).chain(due);
        owed.chain(instance.away_from()).fold(instance.clock.owed, Timestamp::min)
    }

    /// A successor finds a late reading that is still deferred in the log, and must evaluate it from there.
    pub fn committed_watermark(&self, cx: &Context, id: usize) -> Timestamp {
        let instance = &cx.instances[id];
        let held = instance.clock.watermark_cap.max(instance.born).max(instance.last_epoch().from);
        let committed_watermark = instance.watermark.min(self.earliest_unemitted(cx, id).previous());
        if cx.assignment.is_some() { committed_watermark.min(held) } else { committed_watermark }
    }
}

/// Has the checkpoint stored at once when a held match nears the horizon, so that a restart can report its loss.
#[inline]
fn note_held_back(cx: &mut Context, id: usize) {
    let instance = &mut cx.instances[id];
    let is_old = |end| end < instance.watermark - eventloom_model::Duration(instance.horizon.0 / 2);
    let is_held_back = instance.held.iter().any(|(held, _)| is_old(held.end));
    if std::mem::replace(&mut instance.is_held_back, is_held_back) != is_held_back {
        cx.stale.instances.insert(id);
    }
}

fn report_failure(cx: &mut Context, Failure { outlet, end, why }: Failure) {
    let Some(instance) = cx.instances.get_mut(outlet) else { return };
    if let Some(complaint) = instance.answers.fail(end, why) {
        let (request, at) = (instance.request.clone(), at_key(&instance.key));
        cx.notify(NoticeKind::Gap, request, format!("rows are missing{at}: {complaint}"));
    }
}

/// Says once that late readings come for a time whose plans a restart has not put back.
#[cold]
fn report_unknown_plans(cx: &mut Context, service: ServiceId, time: Timestamp) {
    let has_read = |id: &&usize| cx.instances[**id].former.iter().any(|feed| feed.service == service);
    let concerned =
        cx.usage.readers(service).iter().chain(cx.usage.watchers(service).iter().filter(has_read)).copied();
    let is_unknown =
        |id: &usize| time <= cx.instances[*id].watermark && Some(time) < cx.instances[*id].unknown_before;
    concerned.filter(is_unknown).collect::<Vec<_>>().into_iter().for_each(|id| report_late(cx, id, time));
}

fn report_late(cx: &mut Context, id: usize, time: Timestamp) {
    let instance = &mut cx.instances[id];
    let Some(known) = instance.unknown_before.take() else { return };
    let (request, at) = (instance.request.clone(), at_key(&instance.key));
    let detail = format!(
        "the reading of {time} came late{at}, and what ran before {known} has not outlasted a restart: \
         the matches of late readings up to then may be missing"
    );
    cx.notify(NoticeKind::Gap, request, detail);
}
