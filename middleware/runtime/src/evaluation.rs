//! Closing an instance's instants and giving out its matches.
//!
//! One mechanism serves plan changes, failover and late readings: open a circuit again from the log,
//! and give out the matches whose ends have not been given out before.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use eventloom_engine::{Detection, Lookback, Outlet, Silence, Spoiled};
use eventloom_model::{Feature, Feed, Reading, ServiceId, Strategy, Timestamp};

use crate::instance::at_key;
use crate::node::{Node, Pace};
use crate::output::{Match, NoticeKind, Output};
use crate::unobserved::is_unobserved;
use crate::warm_up::{recall, stand_ins};

impl Node {
    /// Tells the instances that read a service of a live reading.
    pub(crate) fn observe(&mut self, service: ServiceId, reading: &Reading) {
        let time = reading.time;
        if time < self.unknown_before {
            self.report_unknown_plans(service, time);
        }
        for position in 0..self.sources[service.index()].readers.len() {
            let id = self.sources[service.index()].readers[position];
            let instance = &mut self.instances[id];
            self.unswept_inputs += instance.plan.brief.breadth();
            if time <= instance.watermark {
                instance.note_late(service, reading);
            }
            // The engine notices a late reading by itself, but only for the circuit that is open.
            if time < instance.epochs[instance.active].from
                && instance.epochs.range(..instance.active).any(|epoch| epoch.reads(service))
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
                instance.catch_up(self.now);
                instance.clock.observe(time, self.now);
            }
            if has_work {
                self.make_ready(id);
            }
            self.limit_stall(id);
        }
    }

    /// The last closed instant of an instance.
    #[inline]
    pub(crate) fn watermark(&mut self, id: usize) -> Timestamp {
        if !self.is_live() {
            return self.now.min(self.end);
        }
        if self.instances[id].clock.hold.is_some() {
            self.renew_hold(id);
        }
        let instance = &mut self.instances[id];
        // No match waits for a member that is known to be dead.
        let members = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.sources);
        let living = members.filter(|service| self.catalog.can_serve(**service, None));
        let passed = living.map(|service| self.sources[service.index()].passed()).min();
        let waited = instance.clock.watermark(self.now).max(instance.clock.newest - self.settings.lateness);
        instance.watermark.max(waited.max(passed.unwrap_or(Timestamp::MIN)).min(instance.clock.watermark_cap))
    }

    #[inline]
    pub(crate) fn evaluate(&mut self, id: usize) {
        let Some(instance) = self.instances.get_mut(id) else { return };
        (instance.is_ready, instance.is_queued) = (false, false);
        if instance.searching.is_some() || instance.is_dormant {
            return;
        }
        // The instants of an instance that is away close when its host has answered for them.
        let is_away = instance.away.is_some() && self.stays_away(id);
        let (watermark, live) =
            (if is_away { self.instances[id].watermark } else { self.watermark(id) }, self.is_live());
        let instance = &mut self.instances[id];
        let on_time = if live { instance.watermark.next().min(instance.clock.owed) } else { watermark };
        instance.watermark = watermark;
        self.drain(id, on_time, true);
        if !self.instances[id].held.is_empty() {
            for (held, silences) in std::mem::take(&mut self.instances[id].held) {
                self.emit(id, held, silences);
            }
        }
        self.forget_epochs(id);
        self.mark_dirty(id);

        let instance = &mut self.instances[id];
        let handover =
            instance.epochs.get(instance.active + 1).map_or(Timestamp::MAX, |next| next.from.previous());
        let due =
            instance.outlet.as_ref().map_or(Timestamp::MAX, |outlet| self.engine.due(outlet)).min(handover);
        let when = if live { instance.clock.closes(due) } else { due }.max(self.now.next());
        let is_patient = self.now < self.patient_until && !instance.held.is_empty();
        let when = if is_patient { when.min(self.patient_until) } else { when };
        let silences = instance.held.iter().flat_map(|(_, silences)| silences).map(|silence| silence.through);
        let when = silences.filter(|through| *through > self.now).fold(when, Timestamp::min);
        if due <= self.end {
            self.schedule(id, when);
        }
    }

    /// Queues a ready instance if it is a query's, and so little behind that a restart could make up for it.
    pub(crate) fn queue_query(&mut self, id: usize) -> bool {
        if !self.instances.get_mut(id).is_some_and(|instance| instance.is_query()) {
            return false;
        }
        let (owed, watermark) = (self.owed(id), self.watermark(id));
        if owed > watermark || (watermark - owed) * 8 > self.settings.lateness {
            return false;
        }
        let instance = &mut self.instances[id];
        instance.is_ready = false;
        if !std::mem::replace(&mut instance.is_queued, true) {
            self.queued_queries.push_back(id);
        }
        true
    }

    pub fn has_queued_queries(&self) -> bool {
        !self.queued_queries.is_empty()
    }

    /// Evaluates the instance that has been queued for longest.
    pub fn answer_queued_query(&mut self) {
        if let Some(id) = self.queued_queries.pop_front() {
            self.evaluate_round(&[id]);
        }
    }

    /// Runs the instance's circuits, one epoch after another, up to its last closed instant. Matches
    /// that end before `on_time` are marked as recovered. If it is not to `speak`, they are only noted.
    #[inline]
    pub(crate) fn drain(&mut self, id: usize, on_time: Timestamp, speak: bool) {
        if self.instances[id].is_dormant {
            return;
        }
        if self.instances[id].late.is_pending() {
            self.instances[id].begin_late();
        }
        let mut floor = self.instances[id].late.floor;
        loop {
            if let Some(from) = self.instances[id].rewind.take() {
                self.open(id, from, floor, speak);
            }
            let instance = &mut self.instances[id];
            let next = instance.epochs.get(instance.active + 1).map(|epoch| epoch.from);
            let until = next.map_or(instance.watermark, |next| instance.watermark.min(next.previous()));
            let spared = instance.spared().filter(|spared| floor < spared.end && spared.start <= until);
            let pause = spared.as_ref().map_or(until, |spared| spared.start.previous());
            let Some(outlet) = &instance.outlet else { return };
            if let Err(Spoiled(time)) = self.engine.drain(outlet, pause, &mut self.detections) {
                match instance.late.explains(time) {
                    true => instance.reopen_at(time.min(until.next())),
                    false => instance.rewind_to(time.min(until.next())),
                }
                continue;
            }
            if !self.detections.is_empty() {
                let mut detections = std::mem::take(&mut self.detections);
                detections.drain(..).for_each(|detection| self.accept(id, detection, on_time, speak));
                self.detections = detections;
            }
            if let Some(spared) = spared {
                floor = spared.end;
                let instance = &mut self.instances[id];
                let has_work = |outlet: &mut Outlet| self.engine.due(outlet).min(until.next()) < spared.end;
                // Closed first, or its successor would share its operators, and bring them through the stretch.
                if let Some(outlet) = instance.outlet.take_if(has_work) {
                    self.engine.close(outlet);
                    instance.reopen_at(floor);
                }
                continue;
            }
            match next.filter(|next| *next <= self.instances[id].watermark.next()) {
                Some(next) => self.instances[id].reopen_at(next),
                None => return self.end_late(id),
            }
        }
    }

    /// Opens the circuit that is in force at `wanted`, warm, in place of the one that is open. Nothing before
    /// `floor` is owed.
    fn open(&mut self, id: usize, wanted: Timestamp, floor: Timestamp, speak: bool) {
        let instance = &mut self.instances[id];
        // Nothing that is still owed may be skipped: a late reading's match, or a plan that has not begun.
        let due = instance.outlet.as_ref().map_or(wanted, |outlet| self.engine.due(outlet));
        let next = instance.epochs.get(instance.active + 1).map_or(wanted, |next| next.from);
        let wanted = wanted.min(due).min(next).max(floor);
        let oldest = wanted.max(instance.watermark - instance.horizon);
        let active = instance.epoch_at(oldest);
        self.overload.is_stale |= std::mem::replace(&mut instance.active, active) != active;
        let epoch = &instance.epochs[instance.active];
        // A circuit that lacks some of its past could invent a match, such as an absence.
        let logs = epoch
            .sources
            .iter()
            .map(|service| self.sources[service.index()].log.whole_since(epoch.lookback.readings));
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
        let is_unborn = !speak && self.settings.pace == Pace::Live && instance.clock.newest == Timestamp::MIN;
        let adapts = epoch.brief.strategy != Strategy::Never && !is_unborn;
        let stand_ins = |feed: &Feed| {
            if adapts { stand_ins(&self.catalog, instance, instance.active, feed) } else { Vec::new() }
        };
        let outlet =
            self.engine.open(&epoch.circuit, epoch.brief.engine, (id, instance.lane), from, |wanted| {
                let own = wanted.service();
                let fed = self.overload.fed(instance.lane, own);
                let mut recalled = recall(&self.sources, stand_ins, wanted);
                // No stand-in speaks for a time whose readings are only deferred.
                let deferred = self.overload.newest_deferred(own);
                if deferred != Timestamp::MIN {
                    let awaited = self.sources[own.index()].log.last().next()..=deferred;
                    recalled
                        .readings
                        .retain(|(from, reading)| *from == own || !awaited.contains(&reading.time));
                }
                recalled
                    .readings
                    .truncate(recalled.readings.partition_point(|(_, reading)| reading.time <= fed));
                recalled
            });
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
            self.notify(NoticeKind::Gap, request, detail);
        }
    }

    #[inline]
    pub(crate) fn accept(&mut self, id: usize, detection: Detection, on_time: Timestamp, speak: bool) {
        let instance = &mut self.instances[id];
        if instance.late.is_pending() && !instance.admits(&detection) {
            return;
        }
        let Detection { start, end, row, values, evidence, evidence_omitted, silences } = detection;
        let epoch = &instance.epochs[instance.active];
        if end < epoch.from || end < instance.watermark - instance.horizon.max(instance.watermark - on_time) {
            return;
        }
        let plan = epoch.number;
        if !speak {
            instance.first_match(end, row, plan);
            return;
        }
        let lead = LazyCell::new(|| Lookback::before_start(&epoch.brief.pattern));
        // A window that lacks its first readings would give a wrong value. Opening it has raised a `gap` notice.
        if end - epoch.lookback.time < instance.log_begins && start - lead.time < instance.log_begins {
            return;
        }
        let mut services = epoch.sources.iter().chain(evidence.iter().map(|one| &one.service));
        let uncertain_time =
            services.any(|service| self.sources[service.index()].log.is_uncertain(start, end, || *lead));
        let (request, key, state) = (instance.request.clone(), instance.key.clone(), instance.state_at(end));
        let recovered = end < on_time;
        let found = Match {
            request,
            key,
            start,
            end,
            row,
            values,
            evidence,
            evidence_omitted,
            state,
            plan,
            recovered,
            uncertain_time,
        };
        self.emit(id, found, silences);
    }

    #[inline]
    fn emit(&mut self, id: usize, found: Match, silences: Vec<Silence>) {
        let instance = &self.instances[id];
        if silences.iter().any(|one| is_unobserved(&self.catalog, &self.sources, instance, found.start, *one))
        {
            return;
        }
        let adapts = |node: &Self| {
            let brief = &node.instances[id].plan.brief;
            brief.strategy != Strategy::Never
                && brief.signals().any(|s| !matches!(s.feature, Feature::Fixed { .. }))
        };
        let doubts = |silence| {
            self.is_premature(silence)
                || self.awaits_backlog(silence)
                || self.instances[id].away.as_ref().is_some_and(|away| away.may_break(silence))
                || (self.is_doubtful(id, silence) && adapts(self))
        };
        if let Some(doubt) = silences.iter().find(|silence| doubts(**silence)) {
            self.sources[doubt.service.index()].awaited = true;
            return self.instances[id].held.push((found, silences));
        }
        let instance = &mut self.instances[id];
        if instance.first_match(found.end, found.row, found.plan) {
            instance.matches += 1;
            if self.overload.is_selective {
                self.credit_evidence(id, &found);
            }
            if self.instances[id].duty.is_none() || self.note_for_alarms(id, &found) {
                self.outputs.push_back(Output::Match(found));
            }
        }
    }

    /// Whether a silence lies in the future. A source whose clock is a little fast takes an instance there.
    fn is_premature(&self, Silence { service, through }: Silence) -> bool {
        self.is_live() && through > self.now.max(self.sources[service.index()].latest)
    }

    /// Whether a source has missed a reading that a stand-in has not. It then either speaks again or
    /// is declared dead, within three periods.
    fn is_doubtful(&self, id: usize, Silence { service, through }: Silence) -> bool {
        let source = &self.sources[service.index()];
        let last = source.log.last();
        // A plan that holds a dead source may be about to change, and with it the plans that reuse it.
        let is_unsettled =
            |id: &usize| self.instances[*id].searching.is_some() || self.instances[*id].trigger.is_some();
        let is_being_replaced = || source.holders.iter().chain([&id]).any(is_unsettled);
        let is_overdue = source.health.period.is_some_and(|period| last + period <= through);
        ((is_overdue && self.is_overtaken(service, last)) || self.misses_a_column(service, through))
            && (self.catalog.can_serve(service, None) || is_being_replaced())
    }

    /// Drops the plans that no late reading can reach any more.
    #[inline]
    fn forget_epochs(&mut self, id: usize) {
        let oldest = self.instances[id].watermark - self.instances[id].horizon;
        while self.instances[id].active > 0 && self.instances[id].epochs[1].from <= oldest {
            self.drop_oldest_epoch(id);
        }
    }

    pub(crate) fn drop_oldest_epoch(&mut self, id: usize) {
        let instance = &mut self.instances[id];
        instance.active = instance.active.saturating_sub(1);
        let gone = instance.epochs.pop_front().map(|epoch| epoch.sources).unwrap_or_default();
        self.stop_reading(id, gone.into_iter().collect());
    }

    /// Takes the instance off the readers of those of these services that none of its epochs has.
    pub(crate) fn stop_reading(&mut self, id: usize, mut services: BTreeSet<ServiceId>) {
        self.overload.is_stale = true;
        let epochs = &self.instances[id].epochs;
        services.retain(|service| epochs.iter().all(|epoch| !epoch.reads(*service)));
        services
            .iter()
            .for_each(|service| self.sources[service.index()].readers.retain(|reader| *reader != id));
    }
}
