//! Alarms: an instance's consecutive matches, grouped into one incident that is raised, acknowledged and cleared.
//!
//! Matches are gathered while instants close, and processed afterwards in the order of event time. So it does not
//! matter whether the raising or the clearing pattern was evaluated first.

mod clears;
mod forgotten;
mod kept;
pub(crate) mod record;
mod runs;
pub(crate) mod silences;
pub(crate) mod subject;
mod tie;
mod watch;
mod witness;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use eventloom_model::{Clear, Name, ServiceId, Timestamp};

use self::clears::Clears;
use self::record::{Alarm, AlarmChange, Ending, Transition};
use self::silences::{Silence, Silences};
use self::subject::Subject;
use self::tie::clears_last;
use self::watch::Watch;
use self::witness::quiet_until;
use crate::clearing::{cleared_by, clearer, owner};
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::watermark::closes;
use crate::instances::emitted::Mark;
use crate::instances::spans::Span;
use crate::instances::{AlarmRole, Effect, Sighting};
use crate::output::{NoticeKind, State};

enum Duty {
    Raises(Box<Watch>),
    /// The instance runs a `clear when` pattern.
    Clears(Clears),
}

#[derive(Default)]
pub(crate) struct AlarmTable {
    /// By instance.
    duties: BTreeMap<usize, Duty>,
    /// The instances whose alarms wait for a correction of their clearing pattern.
    put_off: BTreeSet<usize>,
    changes: VecDeque<AlarmChange>,
    silences: Silences,
    /// When an instance's alarm may be due for a reminder, or its silence may have ended.
    follow_ups: BTreeSet<(Timestamp, usize)>,
}

fn subject<'a>(cx: &'a Context, silences: &'a Silences, id: usize) -> Subject<'a> {
    let instance = &cx.instances[id];
    let request = &cx.requests[&instance.request].request;
    Subject { request, key: &instance.key, catalog: &cx.catalog, silences, now: cx.now }
}

impl AlarmTable {
    pub fn silences(&self) -> &Silences {
        &self.silences
    }

    /// Adds or changes a silence or, with None, ends it.
    pub fn set_silence(&mut self, now: Timestamp, id: Name, silence: Option<Silence>) {
        self.silences.set(id, silence);
        self.follow_ups = std::mem::take(&mut self.follow_ups).into_iter().map(|(_, id)| (now, id)).collect();
    }

    #[inline]
    pub fn poll_timeout(&self) -> Option<Timestamp> {
        self.follow_ups.first().map(|(time, _)| *time)
    }

    /// Notifies of the alarms that have outlasted their silences, and sends the reminders that are due.
    pub fn follow_up(&mut self, cx: &Context) {
        while let Some((_, id)) = self.follow_ups.first().copied().filter(|(time, _)| *time <= cx.now) {
            self.follow_ups.pop_first();
            let Some(Duty::Raises(watch)) = self.duties.get_mut(&id) else { continue };
            let Some(alarm) = watch.kept.active.as_mut().filter(|_| !cx.instances[id].is_dormant) else {
                continue;
            };
            let silenced_until = self.silences.until(&alarm.request, alarm.key.as_deref(), cx.now);
            let remind = cx.requests[&alarm.request].request.notification.remind;
            let (change, next) = alarm.follow_up(cx.now, silenced_until, remind);
            self.changes.extend(change);
            self.follow_ups.extend(next.map(|time| (time, id)));
        }
    }

    /// Schedules the follow-up of an alarm that is new here, or whose request has been edited.
    fn plan_follow_up(&mut self, cx: &Context, id: usize) {
        let remind = cx.requests[&cx.instances[id].request].request.notification.remind;
        if remind.is_some()
            || self
                .watch_mut(id)
                .and_then(|watch| watch.kept.active.as_ref())
                .is_some_and(|alarm| alarm.is_silenced)
        {
            self.follow_ups.insert((cx.now, id));
        }
    }

    pub fn pop_change(&mut self) -> Option<AlarmChange> {
        self.changes.pop_front()
    }

    pub fn all(&self) -> impl Iterator<Item = &Alarm> {
        self.duties
            .values()
            .filter_map(|duty| if let Duty::Raises(watch) = duty { Some(watch.kept.all()) } else { None })
            .flatten()
    }

    pub fn is_active(&self, id: usize) -> bool {
        matches!(self.duties.get(&id), Some(Duty::Raises(watch)) if watch.is_active())
    }

    fn watch_mut(&mut self, id: usize) -> Option<&mut Watch> {
        if let Some(Duty::Raises(watch)) = self.duties.get_mut(&id) { Some(watch) } else { None }
    }

    /// The first acknowledgement stands. None if the alarm is no longer kept.
    pub fn acknowledge(&mut self, cx: &Context, now: Timestamp, alarm: &Alarm, by: Name) -> Option<Alarm> {
        let id = cx.find_instance(&alarm.request, &alarm.key)?;
        let Duty::Raises(watch) = self.duties.get_mut(&id)? else { return None };
        let unsaid = &mut VecDeque::new();
        watch.kept.acknowledge(
            alarm.id,
            by,
            now,
            if cx.instances[id].is_dormant { unsaid } else { &mut self.changes },
        )
    }

    /// Restores an alarm after a restart. Call it once the alarm's request runs.
    pub fn restore_alarm(&mut self, cx: &mut Context, alarm: Alarm) {
        let id = cx.find_instance(&alarm.request, &alarm.key);
        match id.and_then(|id| Some((id, self.watch_mut(id)?))) {
            Some((id, watch)) => {
                let (cleared, last) = (alarm.cleared, alarm.last);
                watch.restore(alarm);
                if let Some(clearer) = clearer(cx, id)
                    && let Some(Duty::Clears(clears)) = self.duties.get_mut(&clearer)
                {
                    clears.forget_through(cx.instances[clearer].evaluated.max(last));
                    // The match that has cleared it may yet be withdrawn, or clear another.
                    if let Some((end, Ending::Pattern)) = cleared {
                        cx.instances[clearer].emitted.record(Mark { end, row: 0, revision: 1, digest: 1 });
                        clears.add(end);
                    }
                }
                cx.mark_dirty(id);
                self.plan_follow_up(cx, id);
            }
            None => Watch::holding(alarm).end(cx.now, Ending::Removed, &mut self.changes),
        }
    }

    pub fn restore_forgotten(&mut self, cx: &Context, alarm: &Alarm) {
        if let Some(watch) = cx.find_instance(&alarm.request, &alarm.key).and_then(|id| self.watch_mut(id)) {
            watch.forgotten.add(alarm);
        }
    }

    /// Mirrors an alarm whose instance runs on another node.
    pub fn follow_alarm(&mut self, cx: &Context, alarm: Alarm) {
        let id = cx.find_instance(&alarm.request, &alarm.key).filter(|id| cx.instances[*id].is_dormant);
        if let Some(watch) = id.and_then(|id| self.watch_mut(id)) {
            watch.follow(alarm);
        }
    }

    /// Drops the mirrored alarms that their own nodes no longer keep.
    pub fn forget_alarms(&mut self, cx: &Context, alarms: &BTreeSet<u128>) {
        for (id, duty) in &mut self.duties {
            if let Duty::Raises(watch) = duty
                && cx.instances[*id].is_dormant
            {
                watch.forget(|alarm| alarms.contains(&alarm));
            }
        }
    }

    /// Brings an instance in line with its request, which may have been edited.
    pub fn assign_duty(&mut self, cx: &mut Context, id: usize) {
        let instance = &mut cx.instances[id];
        let (role, duty) = match cx.requests[&instance.request].request.clear {
            _ if owner(&instance.request).is_some() => (AlarmRole::Clears, Duty::Clears(Clears::default())),
            Some(_) => (AlarmRole::Raises, Duty::Raises(Box::default())),
            None => return self.relieve(cx, id, Ending::Edited),
        };
        instance.alarm_role = Some(role);
        self.duties.entry(id).or_insert(duty);
        if self.is_active(id) {
            self.plan_follow_up(cx, id);
        }
        cx.mark_dirty(id);
    }

    /// Stops an instance from raising or clearing alarms.
    pub fn relieve(&mut self, cx: &mut Context, id: usize, ending: Ending) {
        let instance = &mut cx.instances[id];
        (instance.alarm_role, instance.sightings) = (None, Vec::new());
        self.put_off.remove(&id);
        if let Some(Duty::Raises(watch)) = self.duties.remove(&id)
            && !instance.is_dormant
        {
            watch.end(cx.event_time(), ending, &mut self.changes);
        }
    }

    /// Processes the new matches, and the alarms whose instances have advanced.
    pub fn review_alarms(&mut self, cx: &mut Context, evaluator: &Evaluator) {
        let (mut due, mut clearers, earlier_changes) = (Vec::new(), Vec::new(), self.changes.len());
        let mut late_spans = Vec::new();
        for id in std::mem::take(&mut cx.agenda.dirty) {
            let Some(duty) = self.duties.get_mut(&id) else { continue };
            let sightings = std::mem::take(&mut cx.instances[id].sightings);
            match duty {
                Duty::Raises(watch) => {
                    let late = watch.take(sightings, &mut cx.instances[id].emitted);
                    due.extend(watch.has_work().then_some(id));
                    late_spans.extend(late.map(|span| (id, span)));
                }
                Duty::Clears(clears) if !sightings.is_empty() => {
                    let (mut withdrawn, earliest) = (Vec::new(), sightings.iter().map(|one| one.end).min());
                    for Sighting { end, effect, .. } in sightings {
                        if effect == Effect::Withdraws {
                            withdrawn.push(end);
                            clears.remove(end);
                        } else {
                            clears.add(end);
                        }
                    }
                    let ends = if withdrawn.is_empty() { VecDeque::new() } else { clears.ends().clone() };
                    for raiser in cleared_by(cx, id) {
                        if let Some(Duty::Raises(watch)) = self.duties.get_mut(&raiser) {
                            for end in &withdrawn {
                                watch.reinstate(
                                    &subject(cx, &self.silences, raiser),
                                    (*end, &ends),
                                    &mut self.changes,
                                );
                            }
                            earliest.into_iter().for_each(|end| watch.note_clear(end));
                        }
                        due.push(raiser);
                    }
                    clearers.push(id);
                }
                Duty::Clears(_) if cx.instances[id].corrections.earliest().is_none() => {
                    due.extend(self.put_off.iter().filter(|raiser| clearer(cx, **raiser) == Some(id)));
                }
                Duty::Clears(_) => {}
            }
        }
        late_spans.into_iter().for_each(|(id, span)| self.recall_clears(cx, id, span));
        due.sort_unstable();
        due.dedup();
        for id in due {
            if let Some(mut watch) = self.watch_mut(id).map(std::mem::take) {
                self.review_watch(cx, evaluator, id, &mut watch);
                _ = if watch.has_put_off_clearing() {
                    self.put_off.insert(id)
                } else {
                    self.put_off.remove(&id)
                };
                *self.watch_mut(id).expect("it has just been taken from there") = watch;
            }
        }
        let raised =
            self.changes.range(earlier_changes..).filter(|change| change.transition == Transition::Raised);
        let raised = raised.filter_map(|change| cx.find_instance(&change.alarm.request, &change.alarm.key));
        for id in raised.collect::<Vec<_>>() {
            self.plan_follow_up(cx, id);
        }
        // One that is being corrected may be finding the old ones that an alarm needs.
        for id in clearers.into_iter().filter(|id| cx.instances[*id].corrections.earliest().is_none()) {
            if let Some(Duty::Clears(clears)) = self.duties.get_mut(&id) {
                clears.trim();
            }
        }
    }

    /// Finds the clearing matches of a span again, if they are no longer known.
    fn recall_clears(&mut self, cx: &mut Context, id: usize, span: Span) {
        let Some(clearer) = clearer(cx, id) else { return };
        let Some(Duty::Clears(clears)) = self.duties.get_mut(&clearer) else { return };
        let Some(span) = clears.unknown(span) else { return };
        let instance = &mut cx.instances[clearer];
        let remembered = instance.emitted.within(span.clone()).filter(|mark| !mark.is_withdrawn());
        remembered.for_each(|mark| clears.add(mark.end));
        if cx.settings.has_history {
            instance.corrections.add(span.clone());
            cx.make_ready(clearer);
            self.watch_mut(id).into_iter().for_each(|watch| watch.await_clears(span.clone()));
        }
    }

    fn review_watch(&mut self, cx: &mut Context, evaluator: &Evaluator, id: usize, watch: &mut Watch) {
        let mut changes = std::mem::take(&mut self.changes);
        let (instance, none, was_active) = (&cx.instances[id], VecDeque::new(), watch.is_active());
        let request = cx.requests[&instance.request].request.clone();
        let subject = &subject(cx, &self.silences, id);
        let clearer = matches!(request.clear, Some(Clear::When(_))).then(|| clearer(cx, id)).flatten();
        let due = match &request.clear {
            Some(Clear::After(quiet)) => {
                let state = instance.states.back().map_or(Timestamp::MIN, |(since, _)| *since);
                let is_cut_off = |service: &ServiceId| cx.sources[*service].health().is_cut_off();
                let is_linked = !instance.last_epoch().sources.iter().any(is_cut_off);
                // A silence matches only once, so its alarm must not clear while it lasts.
                let sees =
                    instance.state() != State::Blind && !instance.plan.watches_failed_member(&cx.catalog);
                watch.see(sees && is_linked, state.max(instance.watermark));
                // A match that is held back, or that a correction finds, may yet prolong the run.
                let held =
                    instance.held.iter().map(|held| held.found.end).chain(instance.corrections.earliest());
                let watermark = held.map(Timestamp::previous).fold(instance.watermark, Timestamp::min);
                // So may a reading that was sent during an outage.
                let watermark = if cx.now < cx.sources.patient_until() {
                    watermark.min(instance.clock.newest)
                } else {
                    watermark
                };
                let rule = |since| quiet_until(cx, id, since, *quiet);
                watch.judge_quiet(subject, *quiet, watermark, rule, &mut changes)
            }
            _ => {
                let ends = match clearer.and_then(|clearer| self.duties.get(&clearer)) {
                    Some(Duty::Clears(clears)) => clears.ends(),
                    _ => &none,
                };
                // The raising pattern may still have a match to emit from before the clearing one.
                let open = evaluator
                    .earliest_open(cx, id)
                    .min(instance.corrections.earliest().unwrap_or(Timestamp::MAX));
                let wins_tie = |time| clearer.is_some_and(|clearer| clears_last(cx, id, clearer, time));
                let unsettled = clearer.and_then(|clearer| cx.instances[clearer].corrections.earliest());
                watch.judge_clears(subject, (ends, wins_tie), (open.previous(), unsettled), &mut changes);
                None
            }
        };
        self.changes = changes;
        if let Some(due) = due {
            wake_at(cx, id, due);
        } else if clearer.is_none() && !was_active && watch.is_active() {
            let at = cx.instances[id].key.clone().unwrap_or_default();
            let detail = format!(
                "nothing can clear the alarm at {at}: its feature lacks a signal of the clearing pattern"
            );
            cx.notify(NoticeKind::Clearing, request.name.clone(), detail);
        }
    }
}

/// Wakes an instance at an event time or, if that is `Timestamp::MAX` or has passed, at its next reading.
fn wake_at(cx: &mut Context, id: usize, due: Timestamp) {
    let instance = &cx.instances[id];
    let is_past = due <= instance.watermark;
    if due == Timestamp::MAX || (is_past && cx.now >= cx.sources.patient_until()) {
        let sources = instance.epochs.iter().flat_map(|epoch| &epoch.sources);
        return sources.for_each(|service| cx.usage.await_reading(*service));
    }
    let when = if is_past { cx.sources.patient_until() } else { closes(cx, id, due) };
    if due <= cx.end {
        cx.schedule(id, when);
    }
}
