//! Journal retention: the leader stores snapshots, and purges what lies before the oldest.
//!
//! A snapshot is taken off the manifest a little before its entries go, for the sake of those who have just begun to
//! read them.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use eventloom_storage::Retention;
use eventloom_storage::broker::Span;
use tokio::time::{Instant, sleep};

use super::entry::Deed;
use super::journal::{Journal, PARTS_MARGIN};
use super::manifest::SnapshotManifest;
use super::mirror::Mirror;
use crate::block_in_place;
use crate::retention_clock::{RetentionClock, STEP_NOTICE};
use crate::wall_clock;
use crate::worker::Driver;

pub(super) const ROUND: Duration = Duration::from_secs(1);
const GRACE: Duration = Duration::from_secs(2);
/// The journal is purged a stretch at a time, so it is kept in at least this many.
const FEWEST_STRETCHES: u32 = 8;
/// A worker that starts reads the journal from a snapshot, so a stretch is no longer than this.
const MOST_ENTRIES: u64 = 20_000;
const COMPLAINT_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Keeper {
    journal: Journal,
    mirror: Arc<Mirror>,
    driver: Arc<Driver>,
    limits: Retention,
    /// The newest part's number, at each round within the margin and at one before.
    parts: VecDeque<(Instant, u64)>,
    /// The oldest snapshot's position, and since when it has been that.
    bases: VecDeque<(Instant, u64)>,
    /// A position that not all workers have reached, and what was spent there.
    pending: (u64, u64),
    spent: u64,
    /// When it last took a snapshot, or began.
    taken: Instant,
    warned: Option<Instant>,
    clock: RetentionClock,
}

/// Makes a gateway forget purged entries, in a loop.
pub(super) async fn follow_purges(journal: Journal, mirror: Arc<Mirror>) {
    loop {
        if let Ok(span) = journal.broker.span().await {
            mirror.ledger().forget(span.first.saturating_sub(1));
        }
        sleep(ROUND).await;
    }
}

/// Purges the entries up to `base`, and those of the parts `before` a number that no later entry names. No
/// snapshot in the `manifest` may have one of them.
///
/// A write that names such a part may still be on its way to the broker, for any length of time. So both kinds of
/// write are fenced off first: a new revision of the manifest fails a snapshot's, and an entry voids an entry's.
pub(super) async fn purge_with_parts(
    journal: &Journal,
    mirror: &Mirror,
    manifest: &mut SnapshotManifest,
    base: u64,
    before: u64,
) -> io::Result<()> {
    // If another has changed it, the next round sees how.
    let Some(renewed) = manifest.clone().write(&journal.broker).await? else { return Ok(()) };
    *manifest = renewed;
    let fence = journal.append(Deed::Purge { before }, Vec::new()).await?;
    mirror.until(|progress| progress.position >= fence).await?;
    let named = mirror.ledger().lowest_chunk(base).unwrap_or(u64::MAX);
    journal.broker.purge(base + 1, before.min(named)).await
}

/// Notes a value, and gives the latest one that is at least of this age.
fn aged(samples: &mut VecDeque<(Instant, u64)>, value: u64, age: Duration) -> Option<u64> {
    samples.push_back((Instant::now(), value));
    while samples.get(1).is_some_and(|(time, _)| time.elapsed() >= age) {
        samples.pop_front();
    }
    samples.front().filter(|(time, _)| time.elapsed() >= age).map(|(_, value)| *value)
}

/// Whether `every` has passed since `last`. If so, it resets `last` to now.
fn is_time(last: &mut Option<Instant>, every: Duration) -> bool {
    let is_time = last.is_none_or(|last| last.elapsed() >= every);
    *last = if is_time { Some(Instant::now()) } else { *last };
    is_time
}

impl Keeper {
    pub fn new(journal: Journal, mirror: Arc<Mirror>, driver: Arc<Driver>, limits: Retention) -> Self {
        let (parts, bases, pending, spent, warned) = Default::default();
        Self {
            journal,
            mirror,
            driver,
            limits,
            parts,
            bases,
            pending,
            spent,
            taken: Instant::now(),
            warned,
            clock: RetentionClock::new(),
        }
    }

    /// Applies retention in a loop. A former leader that has yet to learn of its successor does no harm by going on.
    pub async fn run(mut self) {
        let mut complained = None;
        loop {
            if let Err(error) = self.round().await
                && is_time(&mut complained, COMPLAINT_EVERY)
            {
                tracing::warn!("retention has failed, and will be retried: {error}");
            }
            sleep(ROUND).await;
        }
    }

    fn budget(&self) -> u64 {
        self.limits.log_bytes.saturating_add(self.limits.stream_bytes)
    }

    async fn round(&mut self) -> io::Result<()> {
        let broker = self.journal.broker.clone();
        let (mut manifest, parts) = (SnapshotManifest::open(&broker).await?, broker.parts_span().await?);
        // In this order: an entry that names a settled part is in the span, and so comes into the ledger.
        let settled = aged(&mut self.parts, parts.last, PARTS_MARGIN);
        let entries = broker.span().await?;
        self.mirror.until(|progress| progress.position >= entries.last).await?;
        let stored = entries.bytes + parts.bytes;
        metrics::gauge!("eventloom_storage_log_bytes").set(stored as f64);
        let needed = block_in_place(|| self.review_needs());
        let is_tidy = self.purge(&mut manifest, [entries, parts], settled, needed).await?;

        let now = self.clock.now();
        if self.clock.take_step() {
            block_in_place(|| self.driver.announce("retention", "storage", STEP_NOTICE));
        }
        let (weight, before) = (self.mirror.ledger().totals.weight, manifest.listed.len());
        let (mut has_changed, age) = (false, self.limits.age.as_millis() as i64);
        if self.is_snapshot_due(&manifest, entries.last, weight) {
            let snapshot = block_in_place(|| self.mirror.snapshot())?;
            manifest.add(snapshot.store(&self.journal).await?);
            (has_changed, self.taken) = (true, Instant::now());
        }
        // The ledger knows nothing of the parts that no entry names.
        let mut is_bloated = is_tidy && before > 1 && stored > self.budget();
        while let Some(next) = manifest.listed.get(1)
            && (std::mem::take(&mut is_bloated)
                || manifest.bytes(weight) > self.budget()
                || (next.position <= needed && now.0 - next.time > age))
        {
            manifest.listed.remove(0);
            has_changed = true;
        }
        let start = manifest.for_a_worker().position;
        manifest.spent = manifest.spent.max(self.spent);
        if has_changed || manifest.for_a_worker().position != start {
            manifest.write(&broker).await?;
        }
        Ok(())
    }

    /// Returns the position up to which no window and no worker needs an entry.
    fn review_needs(&mut self) -> u64 {
        let fences = &self.mirror.lock().fences;
        // A warm-up uses the marks as they were at the position from which it resumes.
        if fences.through() >= self.pending.0 {
            self.spent = self.pending.1.min(fences.spent());
            self.pending = (fences.position, fences.spent());
        }
        fences.needed()
    }

    /// Whether a snapshot is due. Snapshots never take more room than the entries between them, except to let those
    /// expire.
    fn is_snapshot_due(&self, manifest: &SnapshotManifest, last: u64, weight: u64) -> bool {
        let newest = manifest.newest();
        let (entries, bytes) = (last.saturating_sub(newest.position), weight.saturating_sub(newest.weight));
        let is_long = entries >= MOST_ENTRIES || bytes >= self.budget() / u64::from(FEWEST_STRETCHES);
        let stretch = self.limits.age / FEWEST_STRETCHES;
        let since = match newest.position {
            0 => self.taken.elapsed(),
            _ => Duration::from_millis((wall_clock().0 - newest.time).max(0) as u64),
        };
        entries > 0 && ((is_long && bytes >= newest.size) || since >= stretch)
    }

    /// True if all that lies before the oldest snapshot was gone already.
    async fn purge(
        &mut self,
        manifest: &mut SnapshotManifest,
        [entries, parts]: [Span; 2],
        settled: Option<u64>,
        needed: u64,
    ) -> io::Result<bool> {
        let oldest = manifest.oldest().position;
        let Some(base) = aged(&mut self.bases, oldest, GRACE) else { return Ok(false) };
        let snapshots = manifest.listed.iter().flat_map(|listed| listed.chunks());
        let named = snapshots.chain(self.mirror.ledger().lowest_chunk(base)).min().unwrap_or(u64::MAX);
        let parts_before = settled.map_or(0, |settled| named.min(settled + 1));
        if base >= entries.first.max(1) && base > needed && is_time(&mut self.warned, COMPLAINT_EVERY) {
            let detail = "the journal is at its size limit, and has dropped readings that a window still \
                needs, or that no worker has evaluated: matches that depend on them may be missing after a \
                takeover; raise storage.log_size";
            block_in_place(|| self.driver.announce("retention", "storage", detail));
        }
        if parts_before > parts.first.max(1) {
            purge_with_parts(&self.journal, &self.mirror, manifest, base, parts_before).await?;
        } else if base >= entries.first.max(1) {
            self.journal.broker.purge(base + 1, 0).await?;
        }
        Ok(oldest < entries.first && named <= parts.first)
    }
}
