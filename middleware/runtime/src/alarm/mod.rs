//! Alarms: each instance's run of matches as one thing that is raised, acknowledged and cleared.
//!
//! Matches are gathered while instants close, and judged afterwards in the order of event time. So
//! it does not matter whether the raising or the clearing pattern was evaluated first.

mod clearing;
mod record;
mod watch;
mod witness;

use std::collections::VecDeque;

pub(crate) use clearing::{CLEARING_SENIORITY, as_its_owners, clearing_name, clearing_request, owner};
use eventloom_model::{Clear, Name, ServiceId, Timestamp};
pub use record::{Alarm, AlarmChange, Ending, Transition};
use watch::{REMEMBERED, Sighting, Watch};

use crate::instance::Instance;
use crate::node::Node;
use crate::output::{Match, NoticeKind, State};

pub(crate) enum Duty {
    Raises(Box<Watch>),
    /// It runs a `clear when` pattern. With the ends of its latest matches, sorted.
    Clears(VecDeque<Timestamp>),
}

impl Instance {
    fn watch(&self) -> Option<&Watch> {
        if let Some(Duty::Raises(watch)) = self.duty.as_deref() { Some(watch) } else { None }
    }

    fn watch_mut(&mut self) -> Option<&mut Watch> {
        if let Some(Duty::Raises(watch)) = self.duty.as_deref_mut() { Some(watch) } else { None }
    }
}

impl Node {
    /// Take these whenever the outputs are taken.
    #[inline]
    pub fn poll_alarm(&mut self) -> Option<AlarmChange> {
        self.alarm_changes.pop_front()
    }

    /// Each instance's active alarm, and its latest cleared ones.
    pub fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        let ids = self.requests.values().flat_map(|running| running.instances.values());
        ids.filter_map(|id| self.instances[*id].watch()).flat_map(Watch::alarms)
    }

    /// The first acknowledgement stands. None if there is no such alarm.
    pub fn acknowledge(&mut self, now: Timestamp, alarm: u128, by: Name) -> Option<Alarm> {
        let known = self.alarms().find(|known| known.id == alarm)?;
        let id = self.find_instance(&known.request, &known.key)?;
        let (instance, unsaid) = (&mut self.instances[id], &mut VecDeque::new());
        let changes = if instance.is_dormant { unsaid } else { &mut self.alarm_changes };
        instance.watch_mut()?.acknowledge(alarm, by, now, changes)
    }

    /// Takes an alarm from before a restart, once its request runs.
    pub fn restore_alarm(&mut self, alarm: Alarm) {
        let id = self.find_instance(&alarm.request, &alarm.key);
        let Some(id) = id.filter(|id| self.instances[*id].watch().is_some()) else {
            return Watch::holding(alarm).end(self.now, Ending::Removed, &mut self.alarm_changes);
        };
        if let Some(watch) = self.instances[id].watch_mut() {
            watch.restore(alarm);
        }
        self.mark_dirty(id);
    }

    /// For one whose instance runs elsewhere.
    pub fn follow_alarm(&mut self, alarm: Alarm) {
        let id = self.find_instance(&alarm.request, &alarm.key).filter(|id| self.instances[*id].is_dormant);
        if let Some(watch) = id.and_then(|id| self.instances[id].watch_mut()) {
            watch.follow(alarm);
        }
    }

    /// Those that their holders no longer keep.
    pub fn forget_alarms(&mut self, alarms: &std::collections::BTreeSet<u128>) {
        for id in self.requests.values().flat_map(|running| running.instances.values()) {
            let instance = Some(&mut self.instances[*id]).filter(|instance| instance.is_dormant);
            if let Some(watch) = instance.and_then(Instance::watch_mut) {
                watch.forget(|alarm| alarms.contains(&alarm));
            }
        }
    }

    /// Brings an instance in line with its request, which may have been edited.
    pub(crate) fn assign_duty(&mut self, id: usize) {
        let instance = &mut self.instances[id];
        let duty = match self.requests[&instance.request].request.clear {
            _ if owner(&instance.request).is_some() => Duty::Clears(VecDeque::new()),
            Some(_) => Duty::Raises(Box::default()),
            None => return self.relieve(id, Ending::Edited),
        };
        instance.duty.get_or_insert_with(|| Box::new(duty));
        self.mark_dirty(id);
    }

    pub(crate) fn relieve(&mut self, id: usize, ending: Ending) {
        if let Some(Duty::Raises(watch)) = self.instances[id].duty.take().map(|duty| *duty)
            && !self.instances[id].is_dormant
        {
            watch.end(self.event_time(), ending, &mut self.alarm_changes);
        }
    }

    #[inline]
    pub(crate) fn mark_dirty(&mut self, id: usize) {
        if self.instances[id].watch().is_some_and(Watch::is_active) && !self.instances[id].is_dormant {
            self.dirty.push(id);
        }
    }

    /// False if the match is that of a `clear when` pattern, and so not to be given out.
    pub(crate) fn note_for_alarms(&mut self, id: usize, found: &Match) -> bool {
        match self.instances[id].duty.as_deref_mut() {
            Some(Duty::Raises(watch)) => {
                watch.unjudged.push(Sighting {
                    end: found.end,
                    id: found.id(),
                    values: found.values.clone(),
                });
                self.dirty.push(id);
            }
            Some(Duty::Clears(ends)) => {
                ends.insert(ends.partition_point(|end| *end < found.end), found.end);
                self.dirty.push(id);
                self.mark_owners_dirty(found);
                return false;
            }
            None => {}
        }
        true
    }

    fn mark_owners_dirty(&mut self, clearing: &Match) {
        let Some(running) = owner(&clearing.request).and_then(|name| self.requests.get(name)) else { return };
        match clearing.key {
            Some(_) => self.dirty.extend(running.instances.get(&clearing.key)),
            // The others are judged where they run.
            None => {
                self.dirty.extend(running.instances.values().filter(|id| !self.instances[**id].is_dormant))
            }
        }
    }

    pub(crate) fn review_alarms(&mut self) {
        let (mut dirty, mut clearers) = (std::mem::take(&mut self.dirty), Vec::new());
        dirty.sort_unstable();
        dirty.dedup();
        for id in dirty {
            let Some(mut duty) = self.instances.get_mut(id).and_then(|instance| instance.duty.take()) else {
                continue;
            };
            match &mut *duty {
                Duty::Raises(watch) => self.review_watch(id, watch),
                Duty::Clears(_) => clearers.push(id),
            }
            self.instances[id].duty = Some(duty);
        }
        for id in clearers {
            if let Some(Duty::Clears(ends)) = self.instances[id].duty.as_deref_mut() {
                ends.drain(..ends.len().saturating_sub(REMEMBERED));
            }
        }
    }

    /// The instance that runs this one's `clear when` pattern.
    fn clearer(&self, id: usize) -> Option<usize> {
        let Instance { request, key, .. } = &self.instances[id];
        let instances = &self.requests.get(&*clearing_name(request))?.instances;
        instances.get(key).or_else(|| instances.get(&None)).copied()
    }

    fn review_watch(&mut self, id: usize, watch: &mut Watch) {
        let mut changes = std::mem::take(&mut self.alarm_changes);
        let (instance, none, was_active) = (&self.instances[id], VecDeque::new(), watch.is_active());
        let request = self.requests[&instance.request].request.clone();
        let subject = (&instance.request, &instance.key);
        let clearer = matches!(request.clear, Some(Clear::When(_))).then(|| self.clearer(id)).flatten();
        let due = match &request.clear {
            Some(Clear::After(quiet)) => {
                let state = instance.states.back().map_or(Timestamp::MIN, |(since, _)| *since);
                let is_cut_off = |service: &ServiceId| self.sources[service.index()].health.is_cut_off();
                let is_linked = !instance.last_epoch().sources.iter().any(is_cut_off);
                watch.see(instance.state() != State::Blind && is_linked, state.max(instance.watermark));
                // A match that is held back may yet prolong the run.
                let held = instance.held.iter().map(|(held, _)| held.end.previous());
                let watermark = held.fold(instance.watermark, Timestamp::min);
                // So may a reading that was sent during an outage.
                let watermark = if self.now < self.patient_until {
                    watermark.min(instance.clock.newest)
                } else {
                    watermark
                };
                let rule = |since| self.quiet_until(id, since, *quiet);
                watch.judge_quiet(subject, *quiet, watermark, rule, &mut changes)
            }
            _ => {
                let ends = match clearer.and_then(|clearer| self.instances[clearer].duty.as_deref()) {
                    Some(Duty::Clears(ends)) => ends,
                    _ => &none,
                };
                // The raising pattern may still have a match to give from before the clearing one.
                let open = instance.outlet.as_ref().map_or(Timestamp::MAX, |outlet| self.engine.due(outlet));
                watch.judge_clears(subject, ends, open.previous(), &mut changes);
                None
            }
        };
        self.alarm_changes = changes;
        if let Some(due) = due {
            self.wake_at(id, due);
        } else if clearer.is_none() && !was_active && watch.is_active() {
            let at = self.instances[id].key.clone().unwrap_or_default();
            let detail = format!("nothing can clear the alarm at {at}: it lacks a signal of `clear when`");
            self.notify(NoticeKind::Clearing, request.name.clone(), detail);
        }
    }

    /// At an event time or, for `Timestamp::MAX` or one that has passed, at the instance's next reading.
    fn wake_at(&mut self, id: usize, due: Timestamp) {
        let live = self.is_live();
        let instance = &mut self.instances[id];
        let is_past = due <= instance.watermark;
        if due == Timestamp::MAX || (is_past && self.now >= self.patient_until) {
            let sources = instance.epochs.iter().flat_map(|epoch| &epoch.sources);
            return sources.for_each(|service| self.sources[service.index()].awaited = true);
        }
        let when = if live { instance.clock.closes(due) } else { due }.max(self.now.next());
        let when = if is_past { self.patient_until } else { when };
        if due <= self.end {
            self.schedule(id, when);
        }
    }
}
