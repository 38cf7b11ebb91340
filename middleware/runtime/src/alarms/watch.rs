//! One instance's alarms, and which of them each match belongs to.

use std::collections::VecDeque;

use eventloom_model::{Duration, Name, Timestamp};

use super::record::{Alarm, AlarmChange, Ending, Transition};
use crate::instances::emitted::Emitted;
use crate::instances::{Effect, Sighting, successor_id};

/// How many cleared alarms an instance keeps.
const CLEARED_KEPT: usize = 20;
/// How many matches of each pattern are kept, to place a late match of the other.
pub(super) const REMEMBERED: usize = 1_024;

type Changes = VecDeque<AlarmChange>;
/// The request and the key.
type Subject<'a> = (&'a Name, &'a Option<Name>);

#[derive(Default)]
pub(crate) struct Watch {
    active: Option<Alarm>,
    /// In the order of their raising matches.
    cleared: VecDeque<Alarm>,
    pub(super) unjudged: Vec<Sighting>,
    /// The active alarm's latest matches, sorted.
    recent: VecDeque<Sighting>,
    is_blind: bool,
    /// When it last ceased to be blind.
    sighted: Option<Timestamp>,
    /// The alarms that have grown since they were last told of.
    grown: Vec<u128>,
}

impl Watch {
    pub(super) fn holding(alarm: Alarm) -> Self {
        let mut watch = Self::default();
        watch.restore(alarm);
        watch
    }

    pub(super) fn restore(&mut self, alarm: Alarm) {
        match alarm.cleared {
            Some(_) => self.file(alarm),
            None => self.active = Some(alarm),
        }
    }

    /// Takes another node's word for what has become of an alarm.
    pub(super) fn follow(&mut self, alarm: Alarm) {
        self.active.take_if(|known| known.id == alarm.id);
        self.cleared.retain(|known| known.id != alarm.id);
        self.restore(alarm);
    }

    pub(super) fn forget(&mut self, is_gone: impl Fn(u128) -> bool) {
        self.active.take_if(|known| is_gone(known.id));
        self.cleared.retain(|known| !is_gone(known.id));
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.active.is_some()
    }

    pub(super) fn alarms(&self) -> impl Iterator<Item = &Alarm> {
        self.cleared.iter().chain(&self.active)
    }

    pub(super) fn acknowledge(
        &mut self,
        id: u128,
        by: Name,
        now: Timestamp,
        out: &mut Changes,
    ) -> Option<Alarm> {
        let alarm = self.cleared.iter_mut().chain(&mut self.active).find(|alarm| alarm.id == id)?;
        if alarm.acknowledged.is_none() {
            alarm.acknowledged = Some((by, now));
            out.push_back(alarm.after(Transition::Acknowledged));
        }
        Some(alarm.clone())
    }

    pub(super) fn end(mut self, time: Timestamp, ending: Ending, out: &mut Changes) {
        self.clear(time, ending, out);
        out.extend(self.cleared.iter().map(|alarm| alarm.after(Transition::Forgotten)));
    }

    pub(super) fn see(&mut self, sees: bool, time: Timestamp) {
        if std::mem::replace(&mut self.is_blind, !sees) && sees {
            self.sighted = Some(time);
        }
    }

    /// Takes a revision or a withdrawal, once the new matches that came with it have been judged. `emitted` has the
    /// matches that stand.
    pub(super) fn correct(&mut self, one: &Sighting, emitted: &mut Emitted, out: &mut Changes) {
        let mut alarms = self.cleared.iter_mut().chain(&mut self.active);
        let Some(alarm) = alarms.find(|alarm| alarm.count > 0 && one.end <= alarm.last) else { return };
        if one.effect == Effect::Revises {
            if one.end == alarm.raised && alarm.values != one.values {
                alarm.values = one.values.clone();
                out.push_back(alarm.after(Transition::Counted));
            }
            return;
        }
        // It may belong to an alarm that has been forgotten.
        if one.end < alarm.raised && alarm.count == 1 {
            return;
        }
        alarm.count -= 1;
        if let Ok(place) = self.recent.binary_search_by_key(&one.end, |other| other.end) {
            self.recent.remove(place);
        }
        let is_known = alarm.raised > emitted.forgotten();
        let mut standing = emitted.within(alarm.raised..=alarm.last).filter(|mark| !mark.is_withdrawn());
        if let Some(first) = standing.next() {
            alarm.last = standing.last().unwrap_or(first).end;
            alarm.raised = if is_known { first.end } else { alarm.raised };
        }
        match &mut alarm.cleared {
            None if alarm.count == 0 => {
                let time = alarm.last;
                return self.clear(time, Ending::Withdrawn, out);
            }
            Some((_, ending)) if alarm.count == 0 => *ending = Ending::Withdrawn,
            _ => {}
        }
        out.push_back(alarm.after(Transition::Counted));
    }

    /// Raises the latest alarm again if the match that cleared it, at this time, has been withdrawn.
    pub(super) fn reinstate(&mut self, time: Timestamp, out: &mut Changes) {
        let was_cleared = |alarm: &&mut Alarm| alarm.cleared == Some((time, Ending::Pattern));
        let Some(old) = self.cleared.back_mut().filter(was_cleared).filter(|_| self.active.is_none()) else {
            return;
        };
        let alarm = Alarm { id: successor_id(old.id, 0), acknowledged: None, cleared: None, ..old.clone() };
        // Its matches count in the new one.
        old.count = 0;
        out.extend([old.after(Transition::Counted), alarm.after(Transition::Raised)]);
        self.active = Some(alarm);
    }

    /// For `clear after`. `quiet_until` gives the end of a quiet time from its start. Returns when
    /// the active alarm is due to clear.
    pub(super) fn judge_quiet(
        &mut self,
        subject: Subject,
        quiet: Duration,
        watermark: Timestamp,
        quiet_until: impl Fn(Timestamp) -> Timestamp,
        out: &mut Changes,
    ) -> Option<Timestamp> {
        let (is_blind, sighted) = (self.is_blind, self.sighted.unwrap_or(Timestamp::MIN));
        let ends = |last: Timestamp| if is_blind { Timestamp::MAX } else { quiet_until(last.max(sighted)) };
        self.judge(subject, (Ending::Quiet, watermark), &ends, &|time| time + quiet, out);
        self.recent.clear();
        self.active.as_ref().map(|alarm| ends(alarm.last))
    }

    /// For `clear when`, with the ends of that pattern's matches. At one instant, raising wins.
    pub(super) fn judge_clears(
        &mut self,
        subject: Subject,
        clears: &VecDeque<Timestamp>,
        watermark: Timestamp,
        out: &mut Changes,
    ) {
        let first_after = |time: Timestamp| {
            clears.get(clears.partition_point(|clear| *clear <= time)).copied().unwrap_or(Timestamp::MAX)
        };
        // A clearing match that came late splits the run: what follows it is judged again.
        if let (Some(alarm), Some(oldest)) = (&mut self.active, self.recent.front()) {
            let inside =
                clears.range(clears.partition_point(|clear| *clear <= oldest.end.max(alarm.raised))..);
            let mut inside = inside.take_while(|clear| **clear < alarm.last);
            if let Some(split) =
                inside.find_map(|clear| self.recent.binary_search_by_key(clear, |one| one.end).err())
            {
                alarm.count -= (self.recent.len() - split) as u64;
                alarm.last = self.recent[split - 1].end;
                self.unjudged.extend(self.recent.drain(split..));
            }
        }
        self.judge(subject, (Ending::Pattern, watermark), &first_after, &first_after, out);
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED));
    }

    /// `ends` says when the active alarm ends, given its last match. `ended` does so for a match of the past.
    fn judge(
        &mut self,
        subject: Subject,
        (ending, watermark): (Ending, Timestamp),
        ends: &dyn Fn(Timestamp) -> Timestamp,
        ended: &dyn Fn(Timestamp) -> Timestamp,
        out: &mut Changes,
    ) {
        let mut unjudged = std::mem::take(&mut self.unjudged);
        unjudged.sort_by_key(|one| one.end);
        let clear_by = |watch: &mut Self, time: Timestamp, out: &mut Changes| {
            if let Some(end) = watch.active.as_ref().map(|alarm| ends(alarm.last)).filter(|end| *end <= time)
            {
                watch.clear(end, ending, out);
            }
        };
        for one in unjudged {
            clear_by(self, one.end.previous(), out);
            self.place(subject, (ended(one.end), ending), watermark, one, out);
        }
        clear_by(self, watermark, out);
        let grown = std::mem::take(&mut self.grown);
        out.extend(
            self.alarms().filter(|alarm| grown.contains(&alarm.id)).map(|a| a.after(Transition::Counted)),
        );
        let surplus = self.cleared.len().saturating_sub(CLEARED_KEPT);
        out.extend(self.cleared.drain(..surplus).map(|alarm| alarm.after(Transition::Forgotten)));
    }

    /// `own` is how the alarm would end if this were its only match.
    fn place(
        &mut self,
        subject: Subject,
        own: (Timestamp, Ending),
        watermark: Timestamp,
        one: Sighting,
        out: &mut Changes,
    ) {
        // A clearing is not taken back, so a late match that is still in force needs a new alarm.
        let is_over = own.0 <= watermark;
        let reaches = |alarm: &Alarm| own.0 >= alarm.raised;
        let was_in = |alarm: &Alarm| {
            is_over && alarm.count > 0 && alarm.cleared.is_some_and(|(end, _)| one.end <= end)
        };
        let is_full = self.cleared.len() >= CLEARED_KEPT;
        if is_full && is_over && self.cleared.front().is_some_and(|oldest| !reaches(oldest)) {
            // It may belong to an alarm that has been forgotten.
            return;
        }
        let past = self.cleared.iter_mut().find(|alarm| reaches(alarm) && was_in(alarm));
        if let Some(alarm) = past.or(self.active.as_mut().filter(|alarm| reaches(alarm))) {
            (alarm.count, alarm.last) = (alarm.count + 1, alarm.last.max(one.end));
            if self.grown.last() != Some(&alarm.id) {
                self.grown.push(alarm.id);
            }
            if alarm.cleared.is_none() {
                self.recent.insert(self.recent.partition_point(|other| other.end < one.end), one);
            }
            return;
        }
        let mut alarm = Alarm {
            id: one.id,
            request: subject.0.clone(),
            key: subject.1.clone(),
            raised: one.end,
            values: one.values.clone(),
            last: one.end,
            count: 1,
            acknowledged: None,
            cleared: None,
        };
        out.push_back(alarm.after(Transition::Raised));
        if self.is_active() {
            alarm.cleared = Some(own);
            out.push_back(alarm.after(Transition::Cleared));
            self.file(alarm);
        } else {
            (self.active, self.recent) = (Some(alarm), VecDeque::from([one]));
        }
    }

    fn clear(&mut self, time: Timestamp, ending: Ending, out: &mut Changes) {
        let Some(mut alarm) = self.active.take() else { return };
        alarm.cleared = Some((time.max(alarm.last), ending));
        out.push_back(alarm.after(Transition::Cleared));
        self.grown.retain(|id| *id != alarm.id);
        self.recent.clear();
        (self.sighted, self.is_blind) = (None, false);
        self.file(alarm);
    }

    fn file(&mut self, alarm: Alarm) {
        self.cleared.insert(self.cleared.partition_point(|other| other.raised < alarm.raised), alarm);
    }
}
