//! Splits a batch of readings by the number of windows that it will close, so that each part's matches fit in memory.
//!
//! A reading that comes long after the one before closes every hopping window that held the earlier one. Each part is
//! stored with its matches, as if it had been sent alone, so a crash between two parts needs no special care.

use eventloom_model::{Duration, Extent, Pattern, Reading, ServiceId, Timestamp, Window};
use rustc_hash::FxHashMap;

use crate::context::Context;

/// A part ends once it closes this many windows.
const MOST_WINDOWS: i64 = 20_000;

#[derive(Clone, Copy)]
pub(crate) struct Hop {
    length: Duration,
    step: Duration,
}

impl Hop {
    /// The pattern's hopping window that overlaps most. None if none overlaps.
    pub fn of(pattern: &Pattern) -> Option<Self> {
        let own =
            pattern.conditions().into_iter().filter_map(|condition| match condition.closing_window()? {
                Window::Hopping { length, step } => Some(Self { length, step }),
                _ => None,
            });
        let windows = pattern.query().into_iter().flat_map(|query| &query.windows);
        let queried = windows.filter_map(|window| match window.extent {
            Extent::Hopping { range, step } => Some(Self { length: range, step }),
            _ => None,
        });
        own.chain(queried).filter(|hop| hop.length > hop.step).max_by_key(|hop| hop.length.0 / hop.step.0)
    }

    pub fn windows_closed(self, from: Timestamp, to: Timestamp) -> i64 {
        if from == Timestamp::MIN {
            0
        } else {
            (to - from).clamp(Duration::ZERO, self.length).0 / self.step.0
        }
    }
}

/// How many of these rows, which are sorted by time, to pass in before the output is stored.
pub(crate) fn first_part<T>(cx: &Context, rows: &[(ServiceId, Reading, T)]) -> usize {
    if !cx.instances.has_hops() {
        return rows.len();
    }
    // A gateway runs no instance, so it counts all that could use a service, and only the windows within the batch.
    let readers = |row: &(ServiceId, Reading, T)| {
        let watchers = cx.assignment.is_some().then(|| cx.usage.watchers(row.0));
        cx.usage.readers(row.0).iter().chain(watchers.into_iter().flatten()).copied()
    };
    let (mut newest, mut windows) = (FxHashMap::default(), 0);
    let is_full = |row: &(ServiceId, Reading, T)| {
        for id in readers(row) {
            let Some(hop) = cx.instances[id].hop else { continue };
            let before = newest.insert(id, row.1.time).unwrap_or(cx.instances[id].clock.newest);
            windows += hop.windows_closed(before, row.1.time);
        }
        windows >= MOST_WINDOWS
    };
    let Some(full) = rows.iter().position(is_full) else { return rows.len() };

    // An instance gets all its readings of one instant together, or it could match on some of them.
    let time = rows[full].1.time;
    let instant =
        rows.partition_point(|row| row.1.time < time)..rows.partition_point(|row| row.1.time <= time);
    let last: FxHashMap<_, _> =
        instant.clone().flat_map(|place| readers(&rows[place]).map(move |id| (id, place))).collect();
    let mut end = full;
    let is_end = |place: &usize| {
        end = readers(&rows[*place]).map(|id| last[&id]).fold(end, usize::max);
        end <= *place
    };
    instant.into_iter().find(is_end).map_or(rows.len(), |place| place + 1)
}
