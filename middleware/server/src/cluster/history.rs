//! Reads past readings back from the journal, for a worker's history jobs and for duplicate detection.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use eventloom_model::{Duration, Reading, Timestamp};
use eventloom_runtime::{MOST_AHEAD, Verdict};
use eventloom_storage::{Fact, Logged, read_facts};
use futures_util::stream;
use tokio::time::Instant;

use super::entry::{Deed, Section, Topic};
use super::journal::Journal;
use super::manifest::SnapshotManifest;
use super::mode_history::{ModeHistory, read_orders};
use super::snapshot::Snapshot;
use super::trail::{Step, Trail, lost};
use super::verdicts::Address;
use super::warm_up::{deliver, verdict_index};
use crate::Stream;
use crate::ingest::identity;
use crate::worker::{Driver, Loads};

/// Reading identities are loaded per partition in buckets of this much event time, and kept while in use.
const BUCKET: Duration = Duration::seconds(4 * 3_600);
const KEPT_FOR: std::time::Duration = std::time::Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct History {
    pub journal: Journal,
    pub trail: Arc<Trail>,
    /// The worker's partitions.
    pub held: BTreeSet<u16>,
}

/// The entries of a stretch of the journal that bear on some readings.
struct Excerpt {
    steps: Vec<Arc<Step>>,
    partitions: BTreeSet<u16>,
    times: RangeInclusive<Timestamp>,
    /// By partition, the event time up to which retention may have dropped readings.
    lost: Vec<Timestamp>,
}

/// A reading as the journal has it.
struct Found<'a> {
    position: u64,
    partition: u16,
    arrival: Timestamp,
    logged: Logged<'a>,
    /// None for one that a restore has brought, which has its places.
    verdict: Option<Option<Verdict>>,
}

fn has_readings(section: &Section, partitions: &BTreeSet<u16>, times: &RangeInclusive<Timestamp>) -> bool {
    matches!(section.topic, Topic::Readings(partition) if partitions.contains(&partition))
        && section.rows.is_none_or(|(_, newest)| newest >= times.start().0)
        && section.oldest.is_none_or(|oldest| oldest <= times.end().0)
}

impl History {
    /// Visits the valid entries up to a position that may have been appended at this time or later. Gives what
    /// retention may have dropped.
    async fn scan(
        &self,
        since: Timestamp,
        through: u64,
        mut visit: impl FnMut(Arc<Step>),
    ) -> io::Result<Vec<Timestamp>> {
        self.trail.reach(through).await?;
        let (recent, base, began) = {
            let trail = self.trail.lock();
            (Vec::from_iter(trail.between(0, through).cloned()), trail.base, Timestamp(trail.before.time))
        };
        let mut dropped = Vec::new();
        if base > 0 && since <= began {
            let listed = SnapshotManifest::read(&self.journal.broker).await?.listed;
            let first =
                listed.iter().rposition(|one| one.time < since.0 && one.position <= base).unwrap_or(0);
            let Snapshot { mut fences, totals, .. } = Snapshot::load(&self.journal, &listed[first]).await?;
            if first == 0 {
                let floors = totals.ends.iter().map(|end| Timestamp(end.floor));
                dropped = floors.map(|floor| floor.min(Timestamp(totals.time) + MOST_AHEAD)).collect();
            }
            let mut entries = self.journal.follow(fences.position, false);
            while fences.position < base {
                let fetched = entries.recv().await.ok_or_else(lost)??.whole_or_void(&fences)?;
                if fences.admit(fetched.position, &fetched.entry.deed, &fetched.documents) {
                    let (position, entry) = (fetched.position, fetched.entry);
                    visit(Arc::new(Step {
                        position,
                        entry,
                        documents: Vec::new(),
                        counts: true,
                        seen: Instant::now(),
                    }));
                }
            }
        }
        recent.into_iter().filter(|step| step.counts).for_each(visit);
        Ok(dropped)
    }

    async fn excerpt(
        &self,
        partitions: BTreeSet<u16>,
        times: RangeInclusive<Timestamp>,
        through: u64,
    ) -> io::Result<Excerpt> {
        let mut steps = Vec::new();
        let is_wanted = |one: &Section| {
            matches!(one.topic, Topic::Orders | Topic::Verdicts) || has_readings(one, &partitions, &times)
        };
        let keep =
            |step: Arc<Step>| steps.extend(step.entry.sections.iter().any(is_wanted).then(|| step.clone()));
        let lost = self.scan(*times.start() - MOST_AHEAD, through, keep).await?;
        Ok(Excerpt { steps, partitions, times, lost })
    }

    async fn visit_readings(&self, excerpt: Excerpt, mut visit: impl FnMut(Found)) -> io::Result<()> {
        let Excerpt { steps, partitions, times, .. } = excerpt;
        let verdicts = verdict_index(&self.journal, &steps, &self.held, &partitions).await?;
        let mut deliveries = deliver(&self.journal, stream::iter(steps), move |step, topic| {
            step.entry.sections.iter().any(|one| one.topic == topic && has_readings(one, &partitions, &times))
        });
        while let Some((step, sections)) = deliveries.recv().await.transpose()? {
            let (position, is_restored) = (step.position, matches!(step.entry.deed, Deed::Restored));
            for (topic, bytes) in sections {
                let Topic::Readings(partition) = topic else { continue };
                let (mut address, mut arrival) =
                    (Address { position, partition, number: 0 }, Timestamp(step.entry.time));
                read_facts(&bytes, |fact| match fact {
                    Fact::Arrival(time) => arrival = time,
                    Fact::Reading(logged) => {
                        address.number += 1;
                        visit(Found {
                            position,
                            partition,
                            arrival,
                            logged,
                            verdict: (!is_restored).then(|| verdicts.get(address)),
                        });
                    }
                    _ => {}
                })?;
            }
        }
        Ok(())
    }

    /// Loads the data that history jobs need. All that their node had done must be committed by the entry at `through`.
    pub async fn load(&self, driver: &Driver, loads: &mut Loads<'_>, through: u64) -> io::Result<()> {
        if let Some(times) = loads.times() {
            let partitions = loads.logs().map(|wanted| wanted.load.partition()).collect();
            let excerpt = self.excerpt(partitions, times, through).await?;
            for wanted in loads.logs() {
                let lost = excerpt.lost.get(usize::from(wanted.load.partition()));
                wanted.load.note_lost(lost.copied().unwrap_or(Timestamp::MIN));
            }
            let orders = read_orders(&self.journal, &excerpt.steps, through).await?;
            let modes = {
                let core = driver.core();
                let mut modes = ModeHistory::of(orders, core.node().catalog());
                loads.logs().for_each(|wanted| modes.include(wanted.load.id(), core.node().catalog()));
                modes
            };
            let add = |Found { position, arrival, logged, verdict, .. }: Found| {
                for wanted in loads.logs_of(&logged).filter(|wanted| position <= wanted.position) {
                    match (&verdict, modes.included_mode(position, wanted.load.id())) {
                        (None, _) => wanted.load.add(arrival, logged.reading, logged.places),
                        // The journal itself distinguishes successive services of one name.
                        (Some(verdict), Some(mode)) => {
                            wanted.load.add_sent(logged.reading.clone(), mode, verdict.clone())
                        }
                        (Some(_), None) => {}
                    }
                }
            };
            self.visit_readings(excerpt, add).await?;
        }
        let Some(ends) = loads.ends() else { return Ok(()) };
        let mut steps = Vec::new();
        let is_ours = |step: &Step| match &step.entry.deed {
            Deed::Commit(commit) => commit.partitions.iter().any(|one| self.held.contains(one)),
            _ => false,
        };
        let has_marks = |step: &Step| step.entry.sections.iter().any(|one| one.topic == Topic::Given);
        let keep = |step: Arc<Step>| steps.extend((is_ours(&step) && has_marks(&step)).then_some(step));
        self.scan(*ends.start() - MOST_AHEAD, through, keep).await?;
        let fences = self.trail.lock().latest.fences.clone();
        let mut deliveries = deliver(&self.journal, stream::iter(steps), |_, topic| topic == Topic::Given);
        while let Some((step, sections)) = deliveries.recv().await.transpose()? {
            let Deed::Commit(commit) = &step.entry.deed else { continue };
            for (_, bytes) in sections {
                read_facts(&bytes, |fact| {
                    if let Fact::Given(given) = fact
                        && !fences
                            .is_outdated(&Stream::Matches(given.request.into()).to_string(), commit.through)
                    {
                        loads.add_fact(fact);
                    }
                })?;
            }
        }
        Ok(())
    }
}

/// The identities of the old readings in the journal, for as long as a backlog is coming.
#[derive(Default)]
pub(super) struct StoredCopies {
    /// By partition and the start of a bucket.
    buckets: BTreeMap<(u16, Timestamp), HashSet<u64>>,
    used: Option<Instant>,
}

impl StoredCopies {
    /// Whether every reading must be passed to it.
    pub fn is_in_use(&mut self) -> bool {
        if self.used.take_if(|used| used.elapsed() > KEPT_FOR).is_some() {
            self.buckets.clear();
        }
        self.used.is_some()
    }

    /// Loads what it lacks for readings of these partitions and times, from the entries up to a position.
    pub async fn load(
        &mut self,
        history: &History,
        wanted: &[(u16, Timestamp)],
        through: u64,
    ) -> io::Result<()> {
        self.used = Some(Instant::now());
        let keys = wanted.iter().map(|(partition, time)| (*partition, time.floor(BUCKET)));
        let mut new: BTreeMap<_, HashSet<_>> =
            keys.filter(|key| !self.buckets.contains_key(key)).map(|key| (key, HashSet::new())).collect();
        let starts = || new.keys().map(|(_, start)| *start);
        let (Some(first), Some(last)) = (starts().min(), starts().max()) else { return Ok(()) };
        let partitions: BTreeSet<_> = new.keys().map(|(partition, _)| *partition).collect();
        let excerpt = history.excerpt(partitions, first..=(last + BUCKET).previous(), through).await?;
        let add = |Found { logged, verdict, partition, .. }: Found| {
            if verdict != Some(Some(Verdict::SetAside))
                && let Some(known) = new.get_mut(&(partition, logged.reading.time.floor(BUCKET)))
            {
                known.insert(identity(logged.service, logged.reading));
            }
        };
        history.visit_readings(excerpt, add).await?;
        self.buckets.append(&mut new);
        Ok(())
    }

    /// Records a reading. False if its bucket is loaded and already has it.
    pub fn is_first(&mut self, partition: u16, service: &str, reading: &Reading) -> bool {
        let known = self.buckets.get_mut(&(partition, reading.time.floor(BUCKET)));
        known.is_none_or(|known| known.insert(identity(service, reading)))
    }
}
