//! The items of one window, and which of them it shows.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use eventloom_model::{Duration, Extent, Marked, Timestamp};

use crate::event::Trace;

/// The items of a window. A time window has one lane, and a count window has one for each property.
#[derive(Clone)]
pub(super) struct Lane {
    pub window: usize,
    extent: Extent,
    /// Oldest first, each with the evidence that it makes.
    items: VecDeque<(Arc<Marked>, Trace)>,
    /// The number of the oldest, among all that there have been.
    first: u64,
    /// The numbers of the items in the window that closed last.
    pub shown: Range<u64>,
    /// Where that window begins.
    pub start: Timestamp,
}

/// The end of the last window to close at `time` or before.
fn last_close(time: Timestamp, range: Duration, step: Duration) -> Timestamp {
    (time - range).floor(step) + range
}

impl Lane {
    pub fn new(window: usize, extent: Extent) -> Self {
        Self { window, extent, items: VecDeque::new(), first: 0, shown: 0..0, start: Timestamp::MAX }
    }

    pub fn counts(&self) -> bool {
        matches!(self.extent, Extent::Rows { .. })
    }

    /// Records that `count` items came before the first one that it will be given.
    pub fn skip(&mut self, count: u64) {
        self.first += count;
        self.shown = self.first..self.first;
    }

    /// Adds an item. True if that closes a count window.
    pub fn add(&mut self, marked: Arc<Marked>, trace: Trace) -> bool {
        let time = marked.item.time;
        if matches!(self.extent, Extent::Hopping { range, step } if time - time.floor(step) >= range) {
            return false;
        }
        self.items.push_back((marked, trace));
        let Extent::Rows { size, step } = self.extent else { return false };
        let end = self.first + self.items.len() as u64;
        let Some(start) = end.checked_sub(size.into()).filter(|start| start % u64::from(step) == 0) else {
            return false;
        };
        if start < self.first {
            return false;
        }
        (self.shown, self.start) = (start..end, self.items[(start - self.first) as usize].0.item.time);
        true
    }

    fn number_at(&self, time: Timestamp) -> u64 {
        self.first + self.items.partition_point(|(marked, _)| marked.item.time < time) as u64
    }

    /// Brings a window of time up to `now`. True if that calls for an evaluation, as the loss of its
    /// items does only where `losses` are reported.
    pub fn move_to(&mut self, now: Timestamp, losses: bool) -> bool {
        let before = self.shown.clone();
        let (end, closes) = match self.extent {
            Extent::Rows { .. } => return false,
            Extent::Hopping { range, step } => {
                let end = last_close(now, range, step);
                self.start = end - range;
                (end, end == now)
            }
            Extent::Sliding(range) => {
                self.start = now - range;
                (now.next(), self.items.back().is_some_and(|(newest, _)| newest.item.time == now))
            }
        };
        let oldest = if let Extent::Sliding(_) = self.extent { self.start.next() } else { self.start };
        self.shown = self.number_at(oldest)..self.number_at(end);
        (closes && !self.shown.is_empty()) || (losses && !before.is_empty() && self.shown != before)
    }

    /// When [`Self::move_to`] is next true, if no item comes after `now`.
    pub fn timer(&self, now: Timestamp, losses: bool) -> Timestamp {
        let time_of = |number: u64| self.items.get((number - self.first) as usize).map(|(m, _)| m.item.time);
        let can_lose = losses && !self.shown.is_empty();
        match self.extent {
            Extent::Hopping { range, step } => {
                let next = last_close(now, range, step) + step;
                let filled = time_of(self.number_at(next - range));
                let filled = filled.map(|time| next.max(last_close(time, range, step) + step));
                if can_lose { Some(next) } else { filled }
            }
            Extent::Sliding(range) if can_lose => time_of(self.shown.start).map(|time| time + range),
            _ => None,
        }
        .unwrap_or(Timestamp::MAX)
    }

    pub fn items(&self, numbers: &Range<u64>) -> impl DoubleEndedIterator<Item = &(Arc<Marked>, Trace)> {
        self.items.range((numbers.start - self.first) as usize..(numbers.end - self.first) as usize)
    }

    /// Drops what no window will show again.
    pub fn trim(&mut self) {
        self.items.drain(..(self.shown.start - self.first) as usize);
        self.first = self.shown.start;
    }
}
