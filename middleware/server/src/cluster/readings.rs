//! Reading services' readings out of the journal, in a gateway.
//!
//! They are as they were sent. One that a worker rejects is left out once that worker's commit has come.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use eventloom_model::Reading;
use eventloom_storage::{Fact, Logged, read_facts};
use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::entry::{Entry, Topic};
use super::journal::{Journal, PATIENCE};
use super::mirror::Mirror;
use super::verdicts::{Address, Run};
use crate::Page;
use crate::durability::{Layouts, Listed};
use crate::views::Period;

/// A cursor is an entry's position, followed by this many bits for the reading's number in its partition's section.
const NUMBER_BITS: u32 = 24;
/// The most entries and bytes that are read for one page.
const PAGE: Effort = Effort { entries: 1_024, bytes: 16 << 20 };
const FETCHES_AT_ONCE: usize = 8;
const LONGEST_FETCH: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) struct Effort {
    pub entries: usize,
    pub bytes: usize,
}

/// The cursor of a reading. Numbers count from 1.
pub(super) fn cursor(position: u64, number: u64) -> u64 {
    (position << NUMBER_BITS) + number
}

/// Detects duplicates as a node does: by their `id` or, with none, by their whole content.
#[derive(Default)]
struct Seen(HashSet<u64>, RandomState);

impl Seen {
    fn is_first(&mut self, Reading { start, time, id, values, .. }: &Reading) -> bool {
        self.0.insert(id.map_or_else(|| self.1.hash_one((start, time, &values[..])), |id| id.get()))
    }
}

/// Copies a section's facts. Its `rejected` readings are marked as not accepted, and so keep their cursors.
fn copy_marking_rejected(section: &[u8], rejected: &[Run], facts: &mut Vec<u8>) -> io::Result<()> {
    let Some(mut address) = rejected.first().map(|run| Address { number: 0, ..run.first }) else {
        facts.extend_from_slice(section);
        return Ok(());
    };
    read_facts(section, |mut fact| {
        if let Fact::Reading(logged) = &mut fact {
            address.number += 1;
            let begun = &rejected[..rejected.partition_point(|run| run.first <= address)];
            logged.accepted &= !begun.last().is_some_and(|run| run.contains(address));
        }
        fact.write(facts);
    })
}

/// Reads services' readings from the journal. Its methods block.
pub(crate) struct JournalReadings {
    journal: Journal,
    mirror: Arc<Mirror>,
}

impl JournalReadings {
    pub(super) fn new(journal: Journal, mirror: Arc<Mirror>) -> Self {
        Self { journal, mirror }
    }

    /// Reads a page, which may end early, even empty. `missed` is 1 if any reading of the partition is gone.
    pub(crate) fn page(
        &self,
        layouts: &Layouts,
        period: &Period,
        after: u64,
        limit: usize,
    ) -> io::Result<Page> {
        // A service that was given another feature has readings in several partitions.
        let (partitions, mut positions, mut start, mut end) =
            (layouts.partitions(), BTreeSet::<u64>::new(), 0, 0);
        let mut ledger = self.mirror.ledger();
        for partition in &partitions {
            let lane = ledger.lane(*partition);
            lane.is_watched = true;
            let past = |position: u64| if position == 0 { 0 } else { cursor(position + 1, 0) };
            let first = lane.positions.partition_point(|position| past(*position) <= after);
            positions.extend(lane.positions.range(first..).take(PAGE.entries));
            start = start.max(past(lane.purged));
            end = end.max(past(*lane.positions.back().unwrap_or(&lane.purged)));
        }
        drop(ledger);
        let positions: Vec<_> = positions.into_iter().take(PAGE.entries).collect();
        // A cursor past the end is from a gateway that is further on.
        let next = if after == u64::MAX { end } else { after.max(start) };
        let mut page = Page { entries: Vec::new(), next, missed: u64::from(after < start) };
        if limit == 0 {
            return Ok(page);
        }
        let mut seen = Seen::default();
        self.scan(&positions, &partitions, PAGE.bytes, |position, facts| {
            let Some(facts) = facts else {
                // It has just been purged. What is missed comes before a page's entries.
                if page.entries.is_empty() {
                    (page.next, page.missed) = (cursor(position + 1, 0), 1);
                }
                return Ok(page.entries.is_empty());
            };
            let mut found = Vec::new();
            for section in facts.values() {
                let mut own = cursor(position, 0);
                read_facts(section, |fact| {
                    let Fact::Reading(logged) = fact else { return };
                    own += 1;
                    let listed = layouts.find(&logged).filter(|listed| seen.is_first(&listed.reading));
                    found.extend(
                        listed
                            .filter(|listed| own > after && period.contains(&listed.reading.time))
                            .map(|listed| (own, listed)),
                    );
                })?;
            }
            found.sort_by_key(|(own, _)| *own);
            for (own, listed) in found.iter().take(limit - page.entries.len()) {
                page.entries.push((*own, layouts.show(listed)));
                page.next = *own;
            }
            if page.entries.len() < limit {
                page.next = cursor(position + 1, 0);
            }
            Ok(page.entries.len() < limit)
        })?;
        Ok(page)
    }

    /// The readings that arrived last, in event-time order.
    pub(crate) fn latest<'a>(&self, layouts: &'a Layouts, count: usize) -> io::Result<Vec<Listed<'a>>> {
        let (mut found, mut seen) = (Vec::new(), Seen::default());
        self.look_back(&layouts.partitions(), PAGE, |logged| {
            found.extend(layouts.find(logged).filter(|listed| seen.is_first(&listed.reading)));
            found.len() < count
        })?;
        found.sort_by_key(|listed| listed.reading.time);
        found.drain(..found.len().saturating_sub(count));
        Ok(found)
    }

    /// Visits these partitions' readings from the newest entry back, up to the end of one in which `visit` returns
    /// false. True if it has visited all that the journal holds.
    pub(crate) fn look_back(
        &self,
        partitions: &BTreeSet<u16>,
        effort: Effort,
        mut visit: impl FnMut(&Logged) -> bool,
    ) -> io::Result<bool> {
        let mut all = BTreeSet::<u64>::new();
        for partition in partitions {
            let mut ledger = self.mirror.ledger();
            all.extend(ledger.lane(*partition).positions.iter().rev().take(effort.entries + 1));
        }
        let (positions, mut shown) = (all.iter().rev().take(effort.entries).copied().collect::<Vec<_>>(), 0);
        self.scan(&positions, partitions, effort.bytes, |_, facts| {
            let mut goes_on = facts.is_some();
            shown += 1;
            for section in facts.into_iter().flat_map(BTreeMap::values) {
                read_facts(section, |fact| {
                    if let Fact::Reading(logged @ Logged { accepted: true, .. }) = fact {
                        goes_on &= visit(&logged);
                    }
                })?;
            }
            Ok(goes_on)
        })?;
        Ok(shown == all.len())
    }

    /// Visits each entry's facts by partition, or None if it is gone, while `visit` returns true and the bytes last.
    fn scan(
        &self,
        positions: &[u64],
        partitions: &BTreeSet<u16>,
        mut bytes: usize,
        mut visit: impl FnMut(u64, Option<&BTreeMap<u16, Vec<u8>>>) -> io::Result<bool>,
    ) -> io::Result<()> {
        let fetch = |position: u64| async move {
            let entry = Entry::decode(&self.journal.broker.entry(position, PATIENCE).await?)?;
            let wanted = |topic| matches!(topic, Topic::Readings(one) if partitions.contains(&one));
            let mut facts = BTreeMap::<u16, Vec<u8>>::new();
            for (topic, bytes) in self.journal.load_all(&entry, wanted).await? {
                if let Topic::Readings(partition) = topic {
                    let rejected = self.mirror.ledger().lane(partition).rejected(position);
                    copy_marking_rejected(&bytes, &rejected, facts.entry(partition).or_default())?;
                }
            }
            io::Result::Ok(facts)
        };
        let mut fetched = pin!(stream::iter(positions.iter().copied().map(fetch)).buffered(FETCHES_AT_ONCE));
        for position in positions {
            let next = Handle::current().block_on(async { timeout(LONGEST_FETCH, fetched.next()).await })?;
            let facts = match next.expect("there is a fetch for each position") {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                facts => Some(facts?),
            };
            bytes = bytes.saturating_sub(facts.iter().flat_map(BTreeMap::values).map(Vec::len).sum());
            if !visit(*position, facts.as_ref())? || bytes == 0 {
                break;
            }
        }
        Ok(())
    }
}
