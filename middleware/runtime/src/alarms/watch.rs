//! Decides which of an instance's alarms each match belongs to, and when they clear.

use std::collections::VecDeque;
use std::sync::Arc;

use eventloom_model::{Duration, Timestamp};
use itertools::Itertools;

use super::forgotten::Forgotten;
use super::kept::{Changes, KeptAlarms};
use super::record::{Alarm, Ending, Transition};
use super::runs::{Group, Run, Runs};
use super::subject::Subject;
use crate::instances::emitted::Emitted;
use crate::instances::spans::Span;
use crate::instances::{Effect, Sighting, successor_id};

/// How many matches of each pattern are kept, to place a late match of the other.
pub(super) const REMEMBERED: usize = 1_024;
/// How many matches are kept individually for `clear after`, where only a withdrawal can come between them.
const REMEMBERED_FOR_QUIET: usize = 32;

/// When alarms clear, by a request's `clear` clause.
struct Rule<'a> {
    subject: &'a Subject<'a>,
    ending: Ending,
    watermark: Timestamp,
    /// When the active alarm ends, given its last match.
    ends: &'a dyn Fn(Timestamp) -> Timestamp,
    /// The same for a match of the past.
    ended: &'a dyn Fn(Timestamp) -> Timestamp,
}

#[derive(Default)]
pub(crate) struct Watch {
    pub(super) kept: KeptAlarms,
    /// The new matches that follow all others, sorted.
    unjudged: Vec<Sighting>,
    runs: Runs,
    pub(super) forgotten: Forgotten,
    /// Whether any of the matches that have been grouped has changed.
    is_disturbed: bool,
    /// Whether a clearing match has been skipped, since a correction might have found an earlier one.
    has_put_off_clearing: bool,
    /// The span whose clearing matches a correction is finding again.
    recalled: Option<Span>,
    is_blind: bool,
    /// When it last ceased to be blind.
    sighted: Option<Timestamp>,
}

impl Watch {
    pub(super) fn holding(alarm: Alarm) -> Self {
        let mut watch = Self::default();
        watch.restore(alarm);
        watch
    }

    pub(super) fn restore(&mut self, alarm: Alarm) {
        self.runs.restore(&alarm);
        self.kept.put(alarm);
    }

    /// Applies another node's version of an alarm.
    pub(super) fn follow(&mut self, alarm: Alarm) {
        self.forget(|id| id == alarm.id);
        self.restore(alarm);
    }

    pub(super) fn forget(&mut self, is_gone: impl Fn(u128) -> bool) {
        self.kept.remove(&is_gone);
        self.runs.remove(is_gone);
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.kept.active.is_some()
    }

    pub(super) fn end(mut self, time: Timestamp, ending: Ending, out: &mut Changes) {
        self.clear(time, ending, out);
        out.extend(self.kept.all().map(|alarm| alarm.after(Transition::Forgotten)));
    }

    pub(super) fn see(&mut self, sees: bool, time: Timestamp) {
        if std::mem::replace(&mut self.is_blind, !sees) && sees {
            self.sighted = Some(time);
        }
    }

    /// Whether a match at this time falls among those that have been grouped, or in a time that was taken for blind.
    fn is_past(&self, end: Timestamp) -> bool {
        let cleared = self.kept.last_cleared().and_then(|alarm| alarm.cleared);
        end < self.runs.last() || cleared.is_some_and(|(time, _)| end <= time) || Some(end) < self.sighted
    }

    /// Notes that the clearing matches of a span are not known until a correction has ended.
    pub(super) fn await_clears(&mut self, span: Span) {
        let earlier = self.recalled.take().unwrap_or(span.clone());
        self.recalled = Some(*span.start().min(earlier.start())..=*span.end().max(earlier.end()));
    }

    /// Notes a new match of the clearing pattern.
    pub(super) fn note_clear(&mut self, end: Timestamp) {
        self.is_disturbed |= self.is_past(end);
    }

    /// Raises the latest alarm again if the match that cleared it, at this time, has been withdrawn, and none of the
    /// other `clears` follows its matches.
    pub(super) fn reinstate(
        &mut self,
        subject: &Subject,
        (time, clears): (Timestamp, &VecDeque<Timestamp>),
        out: &mut Changes,
    ) {
        let was_cleared = |alarm: &&Alarm| alarm.cleared == Some((time, Ending::Pattern));
        let Some(mut old) = self.kept.last_cleared().filter(was_cleared).cloned() else { return };
        if let Some(latest) = clears.back().filter(|latest| **latest > self.runs.last()) {
            // Regrouping moves its clearing back to the first that follows its matches.
            old.cleared = Some((old.last.max(*latest), Ending::Pattern));
            out.push_back(old.after(Transition::Counted));
            self.is_disturbed = true;
            return self.kept.put(old);
        }
        let Alarm { raised, values, last, count, description, .. } = old.clone();
        let alarm =
            Alarm { values, last, count, description, ..subject.new_alarm(successor_id(old.id, 0), raised) };
        // Its matches count in the new one.
        old.count = 0;
        self.runs.reassign(old.id, alarm.id);
        out.extend([old.after(Transition::Counted), alarm.after(Transition::Raised)]);
        self.kept.put(old);
        self.kept.put(alarm);
    }

    /// Updates the alarms under `clear after`. `quiet_until` gives the end of a quiet time from its start. Returns when
    /// the active alarm is due to clear.
    pub(super) fn judge_quiet(
        &mut self,
        subject: &Subject,
        quiet: Duration,
        watermark: Timestamp,
        quiet_until: impl Fn(Timestamp) -> Timestamp,
        out: &mut Changes,
    ) -> Option<Timestamp> {
        let (is_blind, sighted) = (self.is_blind, self.sighted.unwrap_or(Timestamp::MIN));
        let ends = |last: Timestamp| if is_blind { Timestamp::MAX } else { quiet_until(last.max(sighted)) };
        let ended = |time| time + quiet;
        self.judge(&Rule { subject, ending: Ending::Quiet, watermark, ends: &ends, ended: &ended }, out);
        self.runs.trim(REMEMBERED_FOR_QUIET);
        self.kept.active.as_ref().map(|alarm| ends(alarm.last))
    }

    /// Updates the alarms under `clear when`, given the ends of that pattern's matches, and whether one wins over a
    /// raising match of its own instant. A correction may yet find more of those matches from the time `unsettled` on.
    pub(super) fn judge_clears(
        &mut self,
        subject: &Subject,
        (clears, wins_tie): (&VecDeque<Timestamp>, impl Fn(Timestamp) -> bool),
        (watermark, unsettled): (Timestamp, Option<Timestamp>),
        out: &mut Changes,
    ) {
        self.recalled.take_if(|_| unsettled.is_none());
        self.is_disturbed |= unsettled.is_none() && std::mem::take(&mut self.has_put_off_clearing);
        // The readings that have decided a tie may be gone by now.
        let is_tie = |alarm: &&Alarm| alarm.cleared == Some((alarm.last, Ending::Pattern));
        let won: Vec<_> = self.kept.all().filter(is_tie).map(|alarm| alarm.last).collect();
        let wins_tie = |time| won.contains(&time) || wins_tie(time);
        let ended = &|time: Timestamp| {
            let later = clears.range(clears.partition_point(|clear| *clear < time)..);
            later.copied().find(|clear| *clear > time || wins_tie(time)).unwrap_or(Timestamp::MAX)
        };
        // A clearing cannot be undone, so it must use the earliest match.
        let is_settled = |end: &Timestamp| unsettled.is_none_or(|unsettled| *end <= unsettled);
        let ends = &|time| Some(ended(time)).filter(is_settled).unwrap_or(Timestamp::MAX);
        self.judge(&Rule { subject, ending: Ending::Pattern, watermark, ends, ended }, out);
        self.has_put_off_clearing |= self.recalled.is_some()
            || (self.is_active() && clears.back().is_some_and(|last| !is_settled(last)));
        self.runs.trim(REMEMBERED);
    }

    /// Takes the instance's new matches and corrections. `emitted` has the matches that are still valid. Returns the
    /// span in which a clearing match would decide the alarms of the late ones.
    pub(super) fn take(&mut self, mut sightings: Vec<Sighting>, emitted: &mut Emitted) -> Option<Span> {
        sightings.sort_by_key(|one| one.end);
        // Beside corrections, even a match that follows all others may belong to none of their alarms.
        let is_correction = sightings.iter().any(|one| one.effect != Effect::Adds || self.is_past(one.end));
        if !is_correction {
            self.unjudged.append(&mut sightings);
            return None;
        }
        self.is_disturbed = true;
        let added = sightings.iter().filter(|one| one.effect == Effect::Adds && self.is_past(one.end));
        let late = added.map(|one| one.end).minmax().into_option().map(|(first, last)| {
            let later = self.kept.all().map(|alarm| alarm.raised).filter(|raised| *raised > last);
            first..=later.fold(self.forgotten.next_raised(last), Timestamp::min)
        });
        for one in sightings {
            match one.effect {
                Effect::Adds if self.forgotten.covers(one.end) => {}
                Effect::Adds => self.runs.add(one, None),
                Effect::Revises => self.runs.revise(one),
                Effect::Withdraws => self.runs.withdraw(one.end, emitted),
            }
        }
        late
    }

    pub(super) fn has_put_off_clearing(&self) -> bool {
        self.has_put_off_clearing
    }

    pub(super) fn has_work(&self) -> bool {
        self.is_active() || self.is_disturbed || !self.unjudged.is_empty()
    }

    fn judge(&mut self, rule: &Rule, out: &mut Changes) {
        let earlier_changes = out.len();
        if std::mem::take(&mut self.is_disturbed) {
            // The matches that cleared the forgotten alarms may be unknown by now.
            let forgotten = std::mem::take(&mut self.forgotten);
            let ended = &|time| (rule.ended)(time).min(forgotten.next_raised(time));
            self.regroup(&Rule { ended, ..*rule }, out);
            self.forgotten = forgotten;
        }
        let mut has_grown = false;
        for mut one in std::mem::take(&mut self.unjudged) {
            self.clear_by(rule, one.end.previous(), out);
            has_grown = self.is_active();
            let alarm = self.kept.active.get_or_insert_with(|| {
                let mut alarm =
                    Alarm { values: one.values.clone(), ..rule.subject.new_alarm(one.id, one.end) };
                rule.subject.describe(&mut alarm, Some(std::mem::take(&mut one.basis)));
                alarm
            });
            (alarm.count, alarm.last) = (alarm.count + 1, one.end);
            out.extend((!has_grown).then(|| alarm.after(Transition::Raised)));
            self.runs.add(one, Some(alarm.id));
        }
        self.clear_by(rule, rule.watermark, out);
        out.extend(
            self.kept.active.iter().filter(|_| has_grown).map(|alarm| alarm.after(Transition::Counted)),
        );
        self.kept.silence_past(rule.subject, earlier_changes, out);
        // The clearing matches that are being found may yet split the oldest.
        while self.recalled.is_none()
            && let Some(alarm) = self.kept.pop_surplus()
        {
            self.runs.remove(|id| id == alarm.id);
            self.forgotten.add(&alarm);
            out.push_back(alarm.after(Transition::Forgotten));
        }
    }

    fn clear_by(&mut self, rule: &Rule, time: Timestamp, out: &mut Changes) {
        if let Some(end) =
            self.kept.active.as_ref().map(|alarm| (rule.ends)(alarm.last)).filter(|end| *end <= time)
        {
            self.clear(end, rule.ending, out);
        }
    }

    /// Groups the current matches. Each alarm belongs to at most one group.
    fn groups(&self, rule: &Rule) -> Vec<Group> {
        let mut groups = self.runs.groups(|alarm, one: &Run, next: &Run| {
            // Blindness may have postponed the end of a quiet time between them.
            let is_settled = one.alarm.is_some() && one.alarm == next.alarm && !next.follows_withdrawal;
            // The clearing match itself may be forgotten.
            let was_cleared = || {
                let cleared = self.kept.find(alarm).and_then(|alarm| alarm.cleared);
                cleared.is_some_and(|(time, ending)| {
                    ending == Ending::Pattern && one.last <= time && time < next.first
                })
            };
            // Waiting would lose the alarm in a crash, and joining the next would page nobody.
            let may_have_cleared = alarm.is_none()
                && next.alarm.is_some()
                && self.recalled.as_ref().is_some_and(|span| span.contains(&one.last));
            !(is_settled && rule.ending == Ending::Quiet)
                && ((rule.ended)(one.last) < next.first || may_have_cleared || (!is_settled && was_cleared()))
        });
        for index in (1..groups.len()).rev() {
            if groups[..index].iter().rev().find_map(|group| group.alarm) == groups[index].alarm {
                groups[index].alarm = None;
            }
        }
        let in_force = |group: &Group| (rule.ended)(self.runs.get(group.runs.end - 1).last) > rule.watermark;
        let Some(mut last) = groups.pop_if(|last| in_force(last)) else { return groups };
        // A clearing cannot be undone, so a late match that is still in force needs a new alarm.
        if self.kept.find(last.alarm).is_some_and(|alarm| alarm.cleared.is_some())
            && let Some(old) = last.runs.clone().rfind(|index| self.runs.get(*index).alarm.is_some())
            && old + 1 < last.runs.end
        {
            groups.push(Group { runs: last.runs.start..old + 1, alarm: last.alarm.take() });
            last.runs.start = old + 1;
        }
        // An alarm outlasts a match that has only moved.
        let active = self.kept.active.as_ref().map(|alarm| alarm.id);
        last.alarm = last.alarm.or(active.filter(|_| groups.iter().all(|group| group.alarm != active)));
        groups.push(last);
        groups
    }

    /// Rebuilds the alarms from the current matches.
    fn regroup(&mut self, rule: &Rule, out: &mut Changes) {
        let groups = self.groups(rule);
        self.withdraw_alarms(|id| groups.iter().all(|group| group.alarm != Some(id)), out);
        for (index, Group { runs, alarm }) in groups.iter().enumerate() {
            let next = groups.get(index + 1).map(|next| self.runs.get(next.runs.start).first);
            let old = self.kept.find(*alarm).cloned();
            let mut new = old.clone().unwrap_or_else(|| {
                let first = self.runs.get(runs.start);
                let mut ids = std::iter::successors(Some(first.id), |id| Some(successor_id(*id, 0)));
                let id = ids.find(|id| self.kept.find(Some(*id)).is_none()).expect("the ids never end");
                let mut alarm = rule.subject.new_alarm(id, first.first);
                // A part of a run that has been split has no basis of its own.
                let units = self.kept.find(first.alarm).map(|whole| whole.description.units.clone());
                Arc::make_mut(&mut alarm.description).units = units.unwrap_or_default();
                alarm
            });
            let basis = self.runs.assign(runs.clone(), &mut new);
            if basis.is_some()
                || old.as_ref().is_none_or(|old| (old.raised, &old.values) != (new.raised, &new.values))
            {
                rule.subject.describe(&mut new, basis);
            }
            let Some(old) = old else {
                self.raise_late(rule, new, next, out);
                continue;
            };
            let (end, limit) = ((rule.ended)(new.last), next.unwrap_or(rule.watermark));
            if let Some((time, ending)) = &mut new.cleared {
                let is_earlier = end < *time && (*ending == Ending::Pattern || *time > limit);
                if *ending == rule.ending && end <= limit && (new.last != old.last || is_earlier) {
                    *time = end;
                }
                *time = new.last.max(*time);
            }
            let is_over = new.cleared.is_none() && next.is_some();
            out.extend((new != old && !is_over).then(|| new.after(Transition::Counted)));
            self.kept.put(new);
            if is_over {
                self.clear(end.min(limit), rule.ending, out);
            }
        }
    }

    /// Raises an alarm for late matches. `next` is when the following one begins.
    fn raise_late(&mut self, rule: &Rule, mut alarm: Alarm, next: Option<Timestamp>, out: &mut Changes) {
        out.push_back(alarm.after(Transition::Raised));
        let end = (rule.ended)(alarm.last).min(next.unwrap_or(Timestamp::MAX));
        if next.is_some() || end <= rule.watermark {
            alarm.cleared = Some((end, rule.ending));
            out.push_back(alarm.after(Transition::Cleared));
        }
        self.kept.put(alarm);
    }

    /// Ends the alarms that have no match left.
    fn withdraw_alarms(&mut self, is_empty: impl Fn(u128) -> bool, out: &mut Changes) {
        self.kept.withdraw_cleared(&is_empty, out);
        if let Some(alarm) = self.kept.active.as_mut().filter(|alarm| is_empty(alarm.id)) {
            alarm.count = 0;
            self.clear(Timestamp::MIN, Ending::Withdrawn, out);
        }
    }

    fn clear(&mut self, time: Timestamp, ending: Ending, out: &mut Changes) {
        let Some(mut alarm) = self.kept.active.take() else { return };
        alarm.cleared = Some((time.max(alarm.last), ending));
        out.push_back(alarm.after(Transition::Cleared));
        (self.sighted, self.is_blind) = (None, false);
        self.kept.put(alarm);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The transitions for raising matches at 10 and 30, if a clearing match at 40 is known while the times from 15 on
    /// are being corrected, and the correction finds those of `found`.
    fn transitions(found: &[i64]) -> Vec<(Transition, i64)> {
        let request = &eventloom_language::parse_requests("detect r: a@b > 1 clear").unwrap()[0];
        let (catalog, silences) = &Default::default();
        let subject = &Subject { request, key: &None, catalog, silences, now: Timestamp(0) };
        let (mut watch, mut out) = (Watch::default(), Changes::new());
        let sighting = |end| Sighting {
            id: end as u128,
            end: Timestamp(end),
            values: Vec::new(),
            basis: Default::default(),
            effect: Effect::Adds,
        };
        watch.take(vec![sighting(10), sighting(30)], &mut Emitted::default());
        let clears = VecDeque::from([Timestamp(40)]);
        watch.judge_clears(subject, (&clears, |_| false), (Timestamp(50), Some(Timestamp(15))), &mut out);
        let clears = found.iter().copied().map(Timestamp).chain(clears).collect();
        watch.judge_clears(subject, (&clears, |_| false), (Timestamp(50), None), &mut out);
        let shown = out.into_iter().filter(|change| change.transition != Transition::Counted);
        shown
            .map(|one| (one.transition, one.alarm.cleared.map_or(one.alarm.raised, |(time, _)| time).0))
            .collect()
    }

    #[test]
    fn an_alarm_waits_for_a_correction_that_may_find_an_earlier_clearing_match() {
        use Transition::{Cleared, Raised};
        assert_eq!(transitions(&[20]), [(Raised, 10), (Cleared, 20), (Raised, 30), (Cleared, 40)]);
        assert_eq!(transitions(&[]), [(Raised, 10), (Cleared, 40)]);
    }
}
