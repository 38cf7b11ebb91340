//! When an instance's older alarms were active, so that a late match can tell whether one has already covered it.

use std::collections::VecDeque;

use eventloom_model::Timestamp;

use super::record::Alarm;
use crate::instances::spans::Span;

const MOST_KEPT: usize = 256;

/// From each alarm's first match to its clearing, sorted.
#[derive(Default)]
pub(super) struct Forgotten(VecDeque<Span>);

impl Forgotten {
    pub fn add(&mut self, alarm: &Alarm) {
        let Some((cleared, _)) = alarm.cleared.filter(|_| alarm.count > 0) else { return };
        self.0.insert(self.first_after(alarm.raised), alarm.raised..=cleared);
        self.0.drain(..self.0.len().saturating_sub(MOST_KEPT));
    }

    fn first_after(&self, time: Timestamp) -> usize {
        self.0.partition_point(|span| *span.start() <= time)
    }

    pub fn covers(&self, time: Timestamp) -> bool {
        self.first_after(time).checked_sub(1).is_some_and(|last| self.0[last].contains(&time))
    }

    /// When the first of them after a time was raised. `Timestamp::MAX` if none was.
    pub fn next_raised(&self, time: Timestamp) -> Timestamp {
        self.0.get(self.first_after(time)).map_or(Timestamp::MAX, |span| *span.start())
    }
}
