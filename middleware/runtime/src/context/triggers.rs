//! Schedules instances for work when an event affects them.

use std::cmp::Reverse;

use eventloom_model::{ServiceId, Strategy, Timestamp};
use eventloom_planner::Mode;

use super::Context;
use crate::instances::Trigger;
use crate::output::{Cause, State};
use crate::sources::SourceEvent;
use crate::sources::monitor::Monitor;

impl Context {
    /// Lets `act` change the sources, and passes the resulting events on to the instances.
    #[inline]
    pub fn monitor<T>(&mut self, act: impl FnOnce(&mut Monitor) -> T) -> T {
        let Self { settings, now, end, catalog, sources, usage, awaited, outputs, stale, .. } = self;
        let result = act(&mut Monitor {
            settings,
            now: *now,
            end: *end,
            catalog,
            sources,
            usage,
            awaited,
            outputs,
            stale,
        });
        while let Some(event) = self.sources.poll_event() {
            self.dispatch(event);
        }
        result
    }

    fn dispatch(&mut self, event: SourceEvent) {
        match event {
            SourceEvent::Changed { service, cause, is_better, from } => {
                self.spread(service, cause, is_better, from)
            }
            SourceEvent::Returned { service, last } => self.rewind_readers(service, last),
            SourceEvent::Lapsed { service, from } => self.renew_lapses(service, from),
            SourceEvent::Revalued { service, from } => self.reevaluate_readers(service, from),
            SourceEvent::Trusted { service, from } => self.reconsider_plans(service, from),
            SourceEvent::Relinked(service) => self.wake_readers(service),
            SourceEvent::Paced(service) => {
                for reader in self.usage.readers(service).to_vec() {
                    self.await_progress(reader, &[service]);
                }
            }
        }
    }

    /// Triggers the instances that have a service as a member and, if the change is `good`, those that want a better
    /// plan.
    pub fn spread(&mut self, service: ServiceId, cause: Cause, good: bool, from: Option<Timestamp>) {
        let wants = |id: &&usize| {
            let instance = &self.instances[**id];
            instance.state() != State::Ok
                || instance.plan.brief.improves()
                || instance.searching.is_some()
                || instance.plan.watches_failed_member(&self.catalog)
                || (cause == Cause::Recovery && instance.former.iter().any(|feed| feed.service == service))
        };
        let pinned = self.catalog.mode(service) == Mode::Pinned && cause == Cause::Recovery;
        let hopeful = self
            .usage
            .watchers(service)
            .iter()
            .take(if good { usize::MAX } else { 0 })
            .filter(|id| pinned || wants(id));
        // An earlier plan may have relied on it while it was already unavailable.
        let readers =
            self.usage.readers(service).iter().take(if cause == Cause::Quality { 0 } else { usize::MAX });
        let affected: Vec<usize> =
            self.usage.holders(service).iter().chain(hopeful).chain(readers).copied().collect();
        affected
            .into_iter()
            .for_each(|id| self.trigger(id, if pinned { Cause::Operator } else { cause }, from));
    }

    /// Triggers a review of an instance's plan. With no `from`, the change applies from the next instant on.
    pub fn trigger(&mut self, id: usize, cause: Cause, from: Option<Timestamp>) {
        let from = from.unwrap_or_else(|| self.present(id));
        let instance = &mut self.instances[id];
        let earlier = instance.trigger.unwrap_or(Trigger { cause, from });
        instance.trigger = Some(Trigger { cause: cause.min(earlier.cause), from: from.min(earlier.from) });
        instance.look_at_pins |= cause == Cause::Operator;
        self.agenda.triggered.insert((instance.seniority, id));
    }

    /// The first event time that an instance has not yet seen, and would not have without a backlog.
    pub fn present(&self, id: usize) -> Timestamp {
        let unseen = match self.instances[id].clock.newest {
            _ if !self.is_live() => return self.now,
            Timestamp::MIN => Timestamp::MIN,
            newest => newest.next(),
        };
        unseen.max(self.after_backlog(id, |_| true))
    }

    /// The first event time after the acknowledged readings that an instance's plans have yet to get
    /// from the sources that count. `Timestamp::MIN` if there are none.
    pub fn after_backlog(&self, id: usize, counts: impl Fn(ServiceId) -> bool) -> Timestamp {
        let (instance, mut after) = (&self.instances[id], Timestamp::MIN);
        if self.awaited.is_empty() && self.lags.is_empty() {
            return after;
        }
        for (index, epoch) in instance.epochs.iter().enumerate() {
            let times = instance.stretch(index);
            for &service in epoch.sources.iter().filter(|service| counts(**service)) {
                let lag = self.lags.behind(instance.lane, service);
                let logged = lag.map_or(Timestamp::MIN, |_| self.sources[service].log().last());
                let newest = self.awaited.newest_deferred(service).max(logged);
                if newest != Timestamp::MIN && newest >= times.start {
                    after = after.max(newest.next().min(times.end));
                }
            }
        }
        after
    }

    /// Rewinds the circuits that ran on a service after its `last` reading, so that they get what it missed.
    fn rewind_readers(&mut self, id: ServiceId, last: Timestamp) {
        for reader in self.usage.readers(id).to_vec() {
            let instance = &mut self.instances[reader];
            let reading = (0..instance.epochs.len()).filter(|index| instance.epochs[*index].reads(id));
            let missed = reading.map(|index| instance.stretch(index)).find(|times| times.end > last.next());
            if let Some(times) = missed.filter(|_| instance.plan.brief.strategy != Strategy::Never) {
                instance.rewind_to(times.start.max(last.next()));
                self.make_ready(reader);
            }
        }
    }

    /// The earliest instant that an instance can correct. With no store, older readings are gone and older matches final.
    fn correctable_from(&self, id: usize) -> Timestamp {
        if self.settings.has_history {
            Timestamp::MIN
        } else {
            (self.now - self.instances[id].horizon).next()
        }
    }

    /// Rebuilds the circuits that have read a service's former values.
    fn reevaluate_readers(&mut self, service: ServiceId, from: Timestamp) {
        for reader in self.usage.readers(service).to_vec() {
            let from = from.max(self.correctable_from(reader));
            self.instances[reader].is_outdated = true;
            self.instances[reader].rewind_to(from);
            self.make_ready(reader);
        }
    }

    /// Has the plans searched again that may have passed this service over only because it was uncalibrated.
    fn reconsider_plans(&mut self, service: ServiceId, from: Timestamp) {
        for id in self.usage.watchers(service).clone() {
            let instance = &mut self.instances[id];
            let references = instance.plan.members.iter().filter(|one| self.catalog.is_reference(**one));
            let chosen = references.map(|one| instance.since(|epoch| epoch.reads(*one))).min();
            instance.reconsiders = true;
            let from = chosen.map(|chosen| from.max(chosen).max(self.correctable_from(id)));
            self.trigger(id, Cause::Quality, from);
        }
    }

    /// Rebuilds the circuits that depend on how long a service's values stay valid.
    fn renew_lapses(&mut self, service: ServiceId, from: Timestamp) {
        for reader in self.usage.readers(service).to_vec() {
            let instance = &mut self.instances[reader];
            if instance.epochs.iter().flat_map(|epoch| &epoch.lapsing).any(|(own, _)| *own == service) {
                instance.is_outdated = true;
                instance.rewind_to(from);
                self.make_ready(reader);
            }
        }
    }

    /// Makes an instance wait for those of these services that report their progress.
    pub fn await_progress(&mut self, id: usize, services: &[ServiceId]) {
        let instance = &mut self.instances[id];
        let read = instance.epochs.iter().flat_map(|epoch| &epoch.sources).chain(services);
        if let Some(patience) = read.filter_map(|service| self.sources[*service].patience()).max() {
            instance.clock.be_patient(patience, self.now);
        }
    }

    #[inline]
    pub fn make_ready(&mut self, id: usize) {
        if self.instances.get_mut(id).is_some_and(|instance| !std::mem::replace(&mut instance.is_ready, true))
        {
            self.agenda.ready.push(id);
        }
    }

    pub fn wake_readers(&mut self, service: ServiceId) {
        for reader in self.usage.readers(service).to_vec() {
            self.make_ready(reader);
        }
    }

    /// Puts an instance on the agenda, unless it is there sooner.
    #[inline]
    pub fn schedule(&mut self, id: usize, when: Timestamp) {
        if when < self.instances[id].scheduled {
            self.instances[id].scheduled = when;
            self.agenda.timers.push(Reverse((when, id)));
        }
    }

    /// Takes an instance whose time on the agenda has come.
    #[inline]
    pub fn pop_scheduled(&mut self) -> Option<usize> {
        loop {
            let Reverse((time, id)) =
                *self.agenda.timers.peek().filter(|Reverse((time, _))| *time <= self.now)?;
            self.agenda.timers.pop();
            if let Some(instance) = self.instances.get_mut(id).filter(|instance| instance.scheduled == time) {
                instance.scheduled = Timestamp::MAX;
                return Some(id);
            }
        }
    }

    /// Marks an instance's alarms for review.
    #[inline]
    pub fn mark_dirty(&mut self, id: usize) {
        if self.instances[id].alarm_role.is_some() && !self.instances[id].is_dormant {
            self.agenda.dirty.push(id);
        }
    }
}
