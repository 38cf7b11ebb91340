//! One service's log of recent readings, from which any time range can be re-evaluated.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::ops::Range;

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Reading, Timestamp, Timing, Value};
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::excerpt::Stretch;
use super::uncertain::UncertainTimes;
use crate::settings::Settings;

/// However old they are, this many readings stay, for comparing a service with its equivalents.
pub(super) const FEWEST_KEPT: usize = 20;
/// However old they are, this many `id`s are remembered.
const FEWEST_IDS: usize = 4_096;
const TRIM_EVERY: u8 = 16;

/// One service's log. The fields are ordered so that those that every reading touches lie together.
#[repr(C)]
pub(crate) struct Log {
    /// A simple service's values. Empty for a complex service.
    pub columns: SmallVec<[Series<Value>; 1]>,
    /// A digest of each reading with no `id`, sorted.
    digests: VecDeque<(Timestamp, u64)>,
    /// The last of those.
    last_digest: (Timestamp, u64),
    untrimmed: u8,
    /// Whether the store has nothing from before what this holds.
    is_all_stored: bool,
    /// Readings up to this time can no longer be checked for duplicates.
    forgotten: Timestamp,
    /// A complex service's matches.
    pub matches: Series<Reading>,
    ids: FxHashSet<NonZeroU64>,
    id_order: VecDeque<(Timestamp, NonZeroU64)>,
    uncertain: UncertainTimes,
    /// The number of each reading among those of all services, if an alarm may need that.
    order: Option<Box<Series<u64>>>,
}

/// Timestamped entries, sorted by time, and within one instant by arrival.
pub(crate) struct Series<T> {
    pub entries: VecDeque<(Timestamp, T)>,
    /// How many have been dropped from the front, and the time up to which any may be missing.
    pub dropped: (u64, Timestamp),
    newest: Timestamp,
}

/// How much a log keeps.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    /// What the plans that can use the service need, to take over. Always kept.
    pub lookback: Lookback,
    /// How much longer readings are kept, for late readings and late detection of a failure, as far as `most` allows.
    pub lateness: Duration,
    pub most: usize,
    /// All from this time on is kept too, for the instances that may have to be taken back from a peer.
    pub pinned: Timestamp,
}

impl<T> Series<T> {
    fn new() -> Self {
        Self { entries: VecDeque::new(), dropped: (0, Timestamp::MIN), newest: Timestamp::MIN }
    }

    /// Creates a series from sorted entries.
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
            self.dropped = (self.dropped.0 + 1, self.dropped.1.max(dropped));
        }
    }

    #[inline]
    pub fn last(&self) -> Option<Timestamp> {
        self.entries.back().map(|(time, _)| *time)
    }

    /// The time of the last entry before `time`. `Timestamp::MIN` if there never was one.
    pub fn last_before(&self, time: Timestamp) -> Timestamp {
        self.position(time).checked_sub(1).map_or(self.dropped.1.min(time), |last| self.entries[last].0)
    }

    /// The first entry at this time or later.
    #[inline]
    pub fn first_from(&self, time: Timestamp) -> Option<&(Timestamp, T)> {
        self.entries.get(self.position(time))
    }

    /// The entry nearest to a time, if it is within `slack` of that.
    pub fn nearest(&self, time: Timestamp, slack: Duration) -> Option<&(Timestamp, T)> {
        self.between(time - slack..(time + slack).next()).min_by_key(|(own, _)| (*own - time).0.abs())
    }

    /// How many it has ever had before a time.
    pub fn count_before(&self, time: Timestamp) -> u64 {
        self.dropped.0 + self.position(time) as u64
    }

    /// The index of the first entry at this time or later.
    pub fn position(&self, time: Timestamp) -> usize {
        // Most times that are asked for are those of the latest readings.
        let later = self.entries.iter().rev().take(3).position(|(own, _)| *own < time);
        later.map_or_else(
            || self.entries.partition_point(|(own, _)| *own < time),
            |later| self.entries.len() - later,
        )
    }

    pub fn between(&self, times: Range<Timestamp>) -> impl DoubleEndedIterator<Item = &(Timestamp, T)> {
        let end = self.position(times.end);
        self.entries.range(self.position(times.start).min(end)..end)
    }

    /// The earliest time from which it has everything, and `earlier` entries more.
    fn whole_since(&self, earlier: usize) -> Timestamp {
        if self.dropped.1 == Timestamp::MIN {
            return Timestamp::MIN;
        }
        // This runs for every reading, so skip the search.
        if earlier == 0 {
            return self.dropped.1.next();
        }
        let whole = self.position(self.dropped.1.next());
        let kept = self.entries.range(whole..).take(earlier).next_back();
        kept.map_or(self.dropped.1, |(time, _)| *time).next()
    }
}

impl<T: Clone + PartialEq> Series<T> {
    fn excerpt(&self, Stretch { since, earlier, until }: Stretch) -> Self {
        // One more, which shows where a hole at the start began.
        let first = self.position(since).saturating_sub(earlier + 1);
        let dropped =
            first.checked_sub(1).map_or(self.dropped.1, |last| self.entries[last].0.max(self.dropped.1));
        let entries = self.entries.range(first..self.position(until.next()).max(first)).cloned().collect();
        Self::of((self.dropped.0 + first as u64, dropped), entries)
    }

    /// Restores the dropped entries from an older series that reaches up to this one.
    fn prepend(&mut self, older: Self) {
        let boundary = self.dropped.1.next();
        // Late readings that have come since the last trim may be in both.
        let mut stragglers: Vec<_> = self.entries.drain(..self.position(boundary)).collect();
        let had = stragglers.len();
        let mut front: Vec<_> = older.entries.into_iter().take_while(|(time, _)| *time < boundary).collect();
        stragglers.retain(|entry| {
            let same_time = &front[front.partition_point(|(time, _)| *time < entry.0)..];
            !same_time.iter().take_while(|(time, _)| *time == entry.0).any(|other| other == entry)
        });
        front.append(&mut stragglers);
        front.sort_by_key(|(time, _)| *time);
        let count = (self.dropped.0 + had as u64).saturating_sub(front.len() as u64);
        front.extend(self.entries.drain(..));
        *self = Self::of((count, older.dropped.1.min(self.dropped.1)), front);
    }
}

#[inline]
fn digest(reading: &Reading) -> u64 {
    FxBuildHasher.hash_one((reading.start, &reading.values[..]))
}

impl Log {
    /// Creates an empty log. `columns` is 0 for a complex service.
    pub fn new(columns: usize) -> Self {
        Self {
            columns: (0..columns).map(|_| Series::new()).collect(),
            matches: Series::new(),
            digests: VecDeque::new(),
            last_digest: (Timestamp::MIN, 0),
            untrimmed: 0,
            is_all_stored: false,
            forgotten: Timestamp::MIN,
            ids: FxHashSet::default(),
            id_order: VecDeque::new(),
            uncertain: UncertainTimes::default(),
            order: None,
        }
    }

    /// The time of its latest entry. `Timestamp::MIN` if it has none.
    pub fn last(&self) -> Timestamp {
        self.columns.iter().map(Series::last).fold(self.matches.last(), Option::max).unwrap_or(Timestamp::MIN)
    }

    /// Whether a reading of this time can be checked for being a duplicate without the store.
    #[inline]
    pub fn reaches(&self, time: Timestamp) -> bool {
        time > self.forgotten
    }

    #[inline]
    pub fn forgotten(&self) -> Timestamp {
        self.forgotten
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

    /// Appends a reading. `newest` is the time of the service's latest reading.
    #[inline]
    pub fn append(&mut self, mut reading: Reading, newest: Timestamp, retention: &Retention) {
        let time = reading.time;
        if reading.timing == Timing::Uncertain {
            self.uncertain.note(time, self.last());
        }
        if self.columns.is_empty() {
            self.add_match(reading);
        } else {
            for (column, value) in self.columns.iter_mut().zip(reading.values.as_mut_slice()) {
                if value.is_known() {
                    column.insert(time, std::mem::take(value));
                }
            }
        }
        self.forget(time, newest, retention);
    }

    pub(super) fn keep_order(&mut self) {
        self.order.get_or_insert_with(|| Series::new().into());
    }

    /// Gives a reading the next arrival number, if the log keeps those.
    #[inline]
    pub(super) fn note_order(&mut self, time: Timestamp, counter: &mut u64) {
        if let Some(order) = &mut self.order {
            *counter += 1;
            order.insert(time, *counter);
        }
    }

    /// The number of its last reading of an instant. Zero if that is not known.
    pub fn arrival_number(&self, time: Timestamp) -> u64 {
        let last = self.order.as_ref().and_then(|order| order.between(time..time.next()).next_back());
        last.map_or(0, |(_, number)| *number)
    }

    /// Whether it has an earlier revision of a complex service's match.
    pub fn has_revision_of(&self, reading: &Reading) -> bool {
        self.matches.between(reading.time..reading.time.next()).any(|(_, other)| other.is_same_match(reading))
    }

    /// Adds a complex service's match, replacing any earlier revision.
    pub(super) fn add_match(&mut self, reading: Reading) {
        if self.has_revision_of(&reading) {
            self.matches.entries.retain(|(_, other)| !other.is_same_match(&reading));
            self.matches.dropped.0 += 1;
        }
        self.matches.insert(reading.time, reading);
    }

    /// Drops what is no longer needed. The old end of a log is not in the CPU cache, so this waits for a few calls.
    /// `time` is that of the reading at hand.
    #[inline]
    pub fn forget(&mut self, time: Timestamp, newest: Timestamp, retention: &Retention) {
        self.untrimmed = (self.untrimmed + 1) % TRIM_EVERY;
        if self.untrimmed == 0 {
            self.trim(time, newest.max(time), retention);
        }
    }

    #[inline(never)]
    fn trim(&mut self, at_hand: Timestamp, newest: Timestamp, retention: &Retention) {
        let whole = self.whole_since(0);
        let needed = retention.lookback.since(newest).min(retention.pinned);
        self.columns.iter_mut().for_each(|column| column.trim(needed, retention));
        self.matches.trim(needed, retention);
        self.order.iter_mut().for_each(|order| order.trim(needed, retention));
        self.is_all_stored &= self.whole_since(0) == whole;
        // A call's readings come in the order of their times, so the next may be a copy of this one.
        let limit = |kept: usize| {
            at_hand.min(if kept > retention.most { newest } else { newest - retention.lateness })
        };
        while let Some(&(time, _)) = self.digests.front()
            && time < limit(self.digests.len())
        {
            self.digests.pop_front();
            self.forgotten = self.forgotten.max(time);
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

    /// Records that readings up to this time were not restored, so duplicates of them cannot be detected.
    pub fn forget_through(&mut self, time: Timestamp) {
        self.forgotten = self.forgotten.max(time);
    }

    /// The time of the oldest reading that a match can depend on, if that ends at `end` or later.
    pub fn needed_since(&self, lookback: Lookback, end: Timestamp) -> Timestamp {
        let since = lookback.since(end);
        let earlier = self.columns.iter().filter_map(|column| {
            let position = column.position(since);
            let first = position.saturating_sub(lookback.readings);
            (first < position).then(|| column.entries[first].0)
        });
        earlier.fold(since, Timestamp::min)
    }

    /// Whether a match from `start` to `end` can depend on a reading whose time is uncertain. `lead` gives how far
    /// before its start the match reads.
    #[inline]
    pub fn is_uncertain(&self, start: Timestamp, end: Timestamp, lead: impl FnOnce() -> Lookback) -> bool {
        !self.uncertain.is_empty() && self.uncertain.overlaps(self.needed_since(lead(), start), end)
    }

    /// The earliest time from which it has everything, and `earlier` readings more.
    pub fn whole_since(&self, earlier: usize) -> Timestamp {
        let columns = self.columns.iter().map(|column| column.whole_since(earlier));
        columns.fold(self.matches.whole_since(0), Timestamp::max)
    }

    /// Whether it lacks readings for the matches from an instant on, and the store may have them.
    pub fn needs_store(&self, lookback: Lookback, from: Timestamp) -> bool {
        !self.is_all_stored && self.whole_since(lookback.readings) > lookback.since(from)
    }

    /// The time of its latest entry before another. `Timestamp::MIN` if there never was one.
    pub fn last_before(&self, time: Timestamp) -> Timestamp {
        let columns = self.columns.iter().map(|column| column.last_before(time));
        columns.fold(self.matches.last_before(time), Timestamp::max)
    }

    /// The time by which each column has had `count` values after an instant. `Timestamp::MAX` if one has not.
    pub fn nth_after(&self, time: Timestamp, count: usize) -> Timestamp {
        let nth = |column: &Series<Value>| {
            column
                .entries
                .get(column.position(time.next()) + count - 1)
                .map_or(Timestamp::MAX, |(time, _)| *time)
        };
        self.columns.iter().map(nth).max().unwrap_or(Timestamp::MAX)
    }

    /// How many values and matches it holds.
    pub fn size(&self) -> usize {
        self.matches.entries.len() + self.columns.iter().map(|column| column.entries.len()).sum::<usize>()
    }

    /// How many values and matches it holds per millisecond of event time.
    pub fn rate(&self) -> f64 {
        self.size() as f64 / (self.last() - self.whole_since(0)).0.max(1_000) as f64
    }

    pub(super) fn excerpt(&self, stretch: Stretch) -> Self {
        let columns = self.columns.iter().map(|column| column.excerpt(stretch)).collect();
        Self { columns, matches: self.matches.excerpt(stretch), ..Self::new(0) }
    }

    /// Restores the dropped readings from an excerpt of the store, which was loaded for this range.
    pub(super) fn prepend(&mut self, older: Self, stretch: Stretch) {
        if self.whole_since(0) > stretch.until.next() {
            return;
        }
        self.columns.iter_mut().zip(older.columns).for_each(|(column, older)| column.prepend(older));
        if self.columns.is_empty() {
            self.matches.prepend(older.matches);
        }
        self.is_all_stored = self.whole_since(stretch.earlier) > stretch.since;
    }
}

impl Retention {
    /// What a log keeps while no instance could use its service.
    pub fn least(settings: &Settings) -> Self {
        // A little more than the lateness limit, since a batch's instants are closed only now and then.
        let lateness = settings.cached() + Duration(settings.cached().0 / 4);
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
