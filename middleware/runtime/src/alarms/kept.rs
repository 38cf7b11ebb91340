//! The alarms that one instance keeps: its active one, and the latest that have cleared.

use std::collections::VecDeque;

use eventloom_model::{Name, Timestamp};

use super::record::{Alarm, AlarmChange, Ending, Transition};
use super::subject::Subject;

const CLEARED_KEPT: usize = 20;

pub(super) type Changes = VecDeque<AlarmChange>;

#[derive(Default)]
pub(super) struct KeptAlarms {
    pub active: Option<Alarm>,
    /// In the order of their raising matches.
    cleared: VecDeque<Alarm>,
}

impl KeptAlarms {
    /// The cleared ones first.
    pub fn all(&self) -> impl Iterator<Item = &Alarm> {
        self.cleared.iter().chain(&self.active)
    }

    pub fn find(&self, id: Option<u128>) -> Option<&Alarm> {
        self.all().find(|alarm| Some(alarm.id) == id)
    }

    /// The latest alarm, if none is active.
    pub fn last_cleared(&self) -> Option<&Alarm> {
        self.cleared.back().filter(|_| self.active.is_none())
    }

    /// Adds an alarm, in place of the one with its id.
    pub fn put(&mut self, alarm: Alarm) {
        self.remove(|id| id == alarm.id);
        match alarm.cleared {
            Some(_) => {
                self.cleared.insert(self.cleared.partition_point(|other| other.raised < alarm.raised), alarm)
            }
            None => self.active = Some(alarm),
        }
    }

    pub fn remove(&mut self, is_gone: impl Fn(u128) -> bool) {
        self.active.take_if(|known| is_gone(known.id));
        self.cleared.retain(|known| !is_gone(known.id));
    }

    /// Takes the oldest cleared alarm, if there are too many.
    pub fn pop_surplus(&mut self) -> Option<Alarm> {
        let is_over = self.cleared.len() > CLEARED_KEPT;
        self.cleared.pop_front_if(|_| is_over)
    }

    pub fn acknowledge(&mut self, id: u128, by: Name, now: Timestamp, out: &mut Changes) -> Option<Alarm> {
        let alarm = self.cleared.iter_mut().chain(&mut self.active).find(|alarm| alarm.id == id)?;
        if alarm.acknowledged.is_none() {
            alarm.acknowledged = Some((by, now));
            out.push_back(alarm.after(Transition::Acknowledged));
        }
        Some(alarm.clone())
    }

    /// Marks the cleared alarms that have no match left as withdrawn.
    pub fn withdraw_cleared(&mut self, is_empty: impl Fn(u128) -> bool, out: &mut Changes) {
        for alarm in self.cleared.iter_mut().filter(|alarm| alarm.count > 0 && is_empty(alarm.id)) {
            (alarm.count, alarm.cleared) = (0, alarm.cleared.map(|(time, _)| (time, Ending::Withdrawn)));
            out.push_back(alarm.after(Transition::Counted));
        }
    }

    /// Silences the alarms that the changes from `first` on have both raised and cleared, if a silence covered all
    /// their time.
    pub fn silence_past(&mut self, subject: &Subject, first: usize, out: &mut Changes) {
        if out.range(first..).all(|change| change.transition != Transition::Cleared) {
            return;
        }
        for alarm in self.cleared.iter_mut().filter(|alarm| subject.was_silenced(alarm)) {
            let own: Vec<_> = out.range_mut(first..).filter(|one| one.alarm.id == alarm.id).collect();
            if own.first().is_some_and(|first| first.transition == Transition::Raised) {
                alarm.is_silenced = true;
                own.into_iter().for_each(|change| change.alarm.is_silenced = true);
            }
        }
    }
}
