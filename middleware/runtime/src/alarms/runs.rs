//! The current matches behind one instance's alarms, kept so that late matches and withdrawals can regroup them.

use std::collections::VecDeque;
use std::ops::Range;

use eventloom_model::{Name, Timestamp, Value};

use super::record::Alarm;
use super::subject::Basis;
use crate::instances::Sighting;
use crate::instances::emitted::Emitted;

/// One match, or several matches of one alarm that have been merged.
pub(super) struct Run {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    /// The id and values of its first match.
    pub id: u128,
    pub values: Vec<(Name, Value)>,
    /// Kept only until the run has been grouped with these values.
    pub basis: Option<Box<Basis>>,
    /// None until it has been grouped.
    pub alarm: Option<u128>,
    /// Whether a withdrawal has widened the gap before it.
    pub follows_withdrawal: bool,
}

/// In the order of their times.
#[derive(Default)]
pub(super) struct Runs(VecDeque<Run>);

/// Runs that make one alarm.
pub(super) struct Group {
    pub runs: Range<usize>,
    /// The alarm that they have been counted in, if any has.
    pub alarm: Option<u128>,
}

impl Runs {
    pub fn get(&self, index: usize) -> &Run {
        &self.0[index]
    }

    pub fn last(&self) -> Timestamp {
        self.0.back().map_or(Timestamp::MIN, |run| run.last)
    }

    fn insert(&mut self, run: Run) {
        self.0.insert(self.0.partition_point(|other| other.first <= run.first), run);
    }

    /// Restores an alarm whose individual matches are not known.
    pub fn restore(&mut self, alarm: &Alarm) {
        if alarm.count > 0 {
            let Alarm { id, raised: first, last, count, .. } = *alarm;
            let values = alarm.values.clone();
            self.insert(Run {
                first,
                last,
                count,
                id,
                values,
                basis: None,
                alarm: Some(id),
                follows_withdrawal: false,
            });
        }
    }

    pub fn remove(&mut self, is_gone: impl Fn(u128) -> bool) {
        self.0.retain(|run| !run.alarm.is_some_and(&is_gone));
    }

    fn position(&self, end: Timestamp) -> Option<usize> {
        self.0
            .partition_point(|run| run.first <= end)
            .checked_sub(1)
            .filter(|index| end <= self.0[*index].last)
    }

    pub fn add(&mut self, Sighting { end, id, values, basis, .. }: Sighting, alarm: Option<u128>) {
        match self.position(end).filter(|_| alarm.is_none()) {
            Some(index) => self.0[index].count += 1,
            None => self.insert(Run {
                first: end,
                last: end,
                count: 1,
                id,
                values,
                basis: alarm.is_none().then(|| basis.into()),
                alarm,
                follows_withdrawal: false,
            }),
        }
    }

    pub fn revise(&mut self, one: Sighting) {
        if let Some(index) = self.position(one.end).filter(|index| self.0[*index].first == one.end) {
            (self.0[index].values, self.0[index].basis) = (one.values, Some(one.basis.into()));
        }
    }

    /// Removes a withdrawn match. `emitted` has the matches that are still valid.
    pub fn withdraw(&mut self, end: Timestamp, emitted: &mut Emitted) {
        let Some(index) = self.position(end) else { return };
        let run = &mut self.0[index];
        run.count -= 1;
        if run.count == 0 {
            self.0.remove(index);
        } else {
            let is_known = run.first > emitted.forgotten();
            let mut standing = emitted.within(run.first..=run.last).filter(|mark| !mark.is_withdrawn());
            if let Some(first) = standing.next() {
                run.last = standing.last().unwrap_or(first).end;
                run.first = if is_known { first.end } else { run.first };
            }
        }
        let next = self.0.partition_point(|run| run.first < end);
        self.0.get_mut(next).into_iter().for_each(|run| run.follows_withdrawal = true);
    }

    /// Groups the runs into alarms. Two alarms are never merged, as each has already emitted its transitions.
    /// `is_apart` is given the alarm so far, and two runs that follow each other.
    pub fn groups(&self, is_apart: impl Fn(Option<u128>, &Run, &Run) -> bool) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (index, run) in self.0.iter().enumerate() {
            let goes_on = |group: &&mut Group| {
                group.alarm.zip(run.alarm).is_none_or(|(own, other)| own == other)
                    && !is_apart(group.alarm, &self.0[index - 1], run)
            };
            match groups.last_mut().filter(goes_on) {
                Some(group) => (group.runs.end, group.alarm) = (index + 1, group.alarm.or(run.alarm)),
                None => groups.push(Group { runs: index..index + 1, alarm: run.alarm }),
            }
        }
        groups
    }

    /// Counts these runs in an alarm, in place of those that it had. Returns the basis of its first match, if that is
    /// new.
    pub fn assign(&mut self, runs: Range<usize>, alarm: &mut Alarm) -> Option<Basis> {
        let first = &mut self.0[runs.start];
        let basis = first.basis.take();
        (alarm.raised, alarm.values, alarm.count) = (first.first, first.values.clone(), 0);
        for run in self.0.range_mut(runs) {
            (alarm.last, alarm.count) = (run.last, alarm.count + run.count);
            (run.alarm, run.follows_withdrawal, run.basis) = (Some(alarm.id), false, None);
        }
        basis.map(|basis| *basis)
    }

    pub fn reassign(&mut self, from: u128, to: u128) {
        self.0.iter_mut().filter(|run| run.alarm == Some(from)).for_each(|run| run.alarm = Some(to));
    }

    /// Merges old runs, keeping the latest `kept` as they are. It merges those that are nearest to each other, since a
    /// backlog most likely belongs in a wide gap.
    pub fn trim(&mut self, kept: usize) {
        if self.0.len() <= 2 * kept {
            return;
        }
        let older: Vec<_> = self.0.drain(..self.0.len() - kept).collect();
        let pairs = older.windows(2).filter(|pair| pair[0].alarm == pair[1].alarm);
        let mut gaps: Vec<_> = pairs.map(|pair| pair[1].first - pair[0].last).collect();
        gaps.sort_unstable();
        let widest = gaps.get(gaps.len().saturating_sub(kept / 4 + 1)).copied();
        for run in older.into_iter().rev() {
            let is_near = |next: &mut Run| next.alarm == run.alarm && Some(next.first - run.last) <= widest;
            let joined = if self.0.len() > kept { self.0.pop_front_if(is_near) } else { None };
            let (last, more) = joined.map_or((run.last, 0), |next| (next.last, next.count));
            self.0.push_front(Run { last, count: run.count + more, ..run });
        }
    }
}
