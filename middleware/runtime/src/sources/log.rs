//! One service's recent past, from which any stretch can be evaluated again.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::ops::Range;

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Reading, Timestamp, Timing, Value};
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::uncertain::UncertainTimes;
use crate::settings::Settings;

/// However old they are, so many readings stay, for comparing a service with its equivalents.
pub(super) const FEWEST_KEPT: usize = 20;
/// However old they are, so many `id`s are remembered.
const FEWEST_IDS: usize = 4_096;
const TRIM_EVERY: u8 = 16;

/// In this order, so that what every reading touches lies together.
#[repr(C)]
pub(crate) struct Log {
    /// A simple service's values. Empty for a complex service.
    pub columns: SmallVec<[Series<Value>; 1]>,
    /// A digest of each reading with no `id`, sorted.
    digests: VecDeque<(Timestamp, u64)>,
    /// The last of those.
    last_digest: (Timestamp, u64),
    untrimmed: u8,
    /// Readings up to this time can no longer be told from duplicates.
    forgotten: Timestamp,
    /// A complex service's matches.
    pub matches: Series<Reading>,
    ids: FxHashSet<NonZeroU64>,
    id_order: VecDeque<(Timestamp, NonZeroU64)>,
    uncertain: UncertainTimes,
}

/// Sorted by time, and within one instant by arrival.
pub(crate) struct Series<T> {
    pub entries: VecDeque<(Timestamp, T)>,
    /// How many have been dropped from the front, and the time of the last.
    pub dropped: (u64, Timestamp),
    newest: Timestamp,
}

/// How much a log keeps.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    /// What the plans that can use the service need, to take over. Always kept.
    pub lookback: Lookback,
    /// So much longer, for late readings and late news of a death, as far as `most` allows.
    pub lateness: Duration,
    pub most: usize,
    /// All from this time on is kept too, for the instances that may have to be taken back from a peer.
    pub pinned: Timestamp,
}

impl<T> Series<T> {
    fn new() -> Self {
        Self { entries: VecDeque::new(), dropped: (0, Timestamp::MIN), newest: Timestamp::MIN }
    }

    /// The entries are sorted.
    pub fn of(dropped: (u64, Timestamp), entries: Vec<(Timestamp, T)>) -> Self {
        let newest = entries.last().map_or(Timestamp::MIN, |(time, _)| *time);
        Self { entries: entries.into(), dropped, newest }
    }

    #[inline]
    fn insert(&mut self, time: Timestamp, entry: T) {
        if self.newest <= time {
            self.newest = time;
            self.entries.push_back((time, entry));
        } else {
            self.entries.insert(self.position(time.next()), (time, entry));
        }
    }

    #[inline]
    fn trim(&mut self, needed: Timestamp, retention: &Retention) {
        let earlier = retention.lookback.readings.max(FEWEST_KEPT);
        while let Some((time, _)) = self.entries.get(earlier)
            && *time < if self.entries.len() > retention.most { needed } else { needed - retention.lateness }
            && let Some((dropped, _)) = self.entries.pop_front()
        {
            self.dropped = (self.dropped.0 + 1, dropped);
        }
    }

    #[inline]
    pub fn last(&self) -> Option<Timestamp> {
        self.entries.back().map(|(time, _)| *time)
    }

    /// `Timestamp::MIN` if there never was one.
    pub fn last_before(&self, time: Timestamp) -> Timestamp {
        self.position(time).checked_sub(1).map_or(self.dropped.1.min(time), |last| self.entries[last].0)
    }

    /// Of the first entry at this time or later.
    pub fn position(&self, time: Timestamp) -> usize {
        self.entries.partition_point(|(own, _)| *own < time)
    }

    pub fn between(&self, times: Range<Timestamp>) -> impl DoubleEndedIterator<Item = &(Timestamp, T)> {
        let end = self.position(times.end);
        self.entries.range(self.position(times.start).min(end)..end)
    }

    /// The earliest time from which it has everything, and `earlier` entries more.
    fn whole_since(&self, earlier: usize) -> Timestamp {
        match (self.dropped, earlier.min(self.entries.len()).checked_sub(1)) {
            ((0, _), _) => Timestamp::MIN,
            ((_, dropped), None) => dropped.next(),
            (_, Some(last)) => self.entries[last].0.next(),
        }
    }
}

#[inline]
fn digest(reading: &Reading) -> u64 {
    FxBuildHasher.hash_one((reading.start, &reading.values[..]))
}

impl Log {
    /// `columns` is 0 for a complex service.
    pub fn new(columns: usize) -> Self {
        Self {
            columns: (0..columns).map(|_| Series::new()).collect(),
            matches: Series::new(),
            digests: VecDeque::new(),
            last_digest: (Timestamp::MIN, 0),
            untrimmed: 0,
            forgotten: Timestamp::MIN,
            ids: FxHashSet::default(),
            id_order: VecDeque::new(),
            uncertain: UncertainTimes::default(),
        }
    }

    /// The time of its latest entry. `Timestamp::MIN` if it has none.
    pub fn last(&self) -> Timestamp {
        self.columns.iter().map(Series::last).fold(self.matches.last(), Option::max).unwrap_or(Timestamp::MIN)
    }

    /// Whether a reading of this time can still be put in its place.
    #[inline]
    pub fn reaches(&self, time: Timestamp) -> bool {
        time > self.forgotten
    }

    /// Notes that a reading has come. False if it has come before.
    #[inline]
    pub fn first_sight(&mut self, reading: &Reading) -> bool {
        if let Some(id) = reading.id {
            let new = self.ids.insert(id);
            self.id_order.extend(new.then_some((reading.time, id)));
            return new;
        }
        let entry = (reading.time, digest(reading));
        if self.last_digest < entry {
            self.last_digest = entry;
            self.digests.push_back(entry);
            return true;
        }
        self.digests.binary_search(&entry).map_err(|place| self.digests.insert(place, entry)).is_err()
    }

    /// `newest` is the time of the service's latest reading.
    #[inline]
    pub fn append(&mut self, mut reading: Reading, newest: Timestamp, retention: &Retention) {
        let time = reading.time;
        if reading.timing == Timing::Uncertain {
            self.uncertain.note(time, self.last());
        }
        if self.columns.is_empty() {
            self.matches.insert(time, reading);
        } else {
            for (column, value) in self.columns.iter_mut().zip(reading.values.as_mut_slice()) {
                if value.is_known() {
                    column.insert(time, std::mem::take(value));
                }
            }
        }
        self.forget(newest.max(time), retention);
    }

    /// Drops what is no longer needed. The old end of a log is not in the cache, so this waits for a few calls.
    #[inline]
    pub fn forget(&mut self, newest: Timestamp, retention: &Retention) {
        self.untrimmed = (self.untrimmed + 1) % TRIM_EVERY;
        if self.untrimmed == 0 {
            self.trim(newest, retention);
        }
    }

    #[inline(never)]
    fn trim(&mut self, newest: Timestamp, retention: &Retention) {
        let needed = retention.lookback.since(newest).min(retention.pinned);
        self.columns.iter_mut().for_each(|column| column.trim(needed, retention));
        self.matches.trim(needed, retention);
        let limit = |kept: usize| if kept > retention.most { newest } else { newest - retention.lateness };
        while let Some(&(time, _)) = self.digests.front()
            && time < limit(self.digests.len())
        {
            self.digests.pop_front();
            self.forgotten = time;
        }
        while self.id_order.len() > FEWEST_IDS
            && let Some(&(time, id)) = self.id_order.front()
            && time < limit(self.id_order.len())
        {
            self.id_order.pop_front();
            self.ids.remove(&id);
            self.forgotten = self.forgotten.max(time);
        }
    }

    /// Readings up to this time have not been put back, and so cannot be told from duplicates.
    pub fn forget_through(&mut self, time: Timestamp) {
        self.forgotten = self.forgotten.max(time);
    }

    /// The time of the oldest reading that a match can rest on, if that ends at `end` or later.
    pub fn needed_since(&self, lookback: Lookback, end: Timestamp) -> Timestamp {
        let since = lookback.since(end);
        let earlier = self.columns.iter().filter_map(|column| {
            let position = column.position(since);
            let first = position.saturating_sub(lookback.readings);
            (first < position).then(|| column.entries[first].0)
        });
        earlier.fold(since, Timestamp::min)
    }

    /// Whether a match from `start` to `end` can rest on a reading whose time is uncertain. `lead` gives how
    /// far before its start the match reads.
    #[inline]
    pub fn is_uncertain(&self, start: Timestamp, end: Timestamp, lead: impl FnOnce() -> Lookback) -> bool {
        !self.uncertain.is_empty() && self.uncertain.overlaps(self.needed_since(lead(), start), end)
    }

    /// The earliest time from which it has everything, and `earlier` readings more.
    pub fn whole_since(&self, earlier: usize) -> Timestamp {
        let columns = self.columns.iter().map(|column| column.whole_since(earlier));
        columns.fold(self.matches.whole_since(0), Timestamp::max)
    }
}

impl Retention {
    /// What a log keeps while no instance could use its service.
    pub fn least(settings: &Settings) -> Self {
        // A little more than the lateness limit, since a batch's instants are closed only now and then.
        let lateness = settings.lateness + Duration(settings.lateness.0 / 4);
        Self { lookback: Lookback::NONE, lateness, most: LEAST_SHARE, pinned: Timestamp::MAX }
    }
}

/// A column's values, outside its log.
#[derive(Clone)]
pub struct Past {
    /// How many values came before these, by which `per N` counts its blocks, and the time of the last.
    pub dropped: (u64, Timestamp),
    pub values: Vec<(Timestamp, Value)>,
}

/// However many services share the log's budget, each may keep this many readings for lateness.
pub(super) const LEAST_SHARE: usize = 256;

/// By column, a value's number among all that its log has taken, from 1. Zero if it was not taken.
/// `per N` counts its blocks by these.
pub type Places = SmallVec<[u64; 4]>;
