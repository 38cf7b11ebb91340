//! A worker's view of the journal: the entries that a takeover could need, without their readings.
//!
//! It keeps the documents twice: as they are now, and as they were at the position that the slowest
//! partition has reached. From those it can give them as of any partition's position.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use eventloom_storage::Change;
use futures_util::{Stream, stream};
use tokio::sync::watch;
use tokio::time::Instant;

use super::entry::{Deed, Entry};
use super::fences::Fences;
use super::journal::{Fetched, Journal};
use super::ledger::Totals;
use super::manifest::SnapshotManifest;
use super::retention::ROUND;
use super::snapshot::Snapshot;
use crate::durability::Documents;
use crate::stop_after_fault;

pub(super) struct Trail {
    inner: Mutex<Inner>,
    /// The last entry's position. None once following has failed, and a new trail is needed.
    pub position: watch::Sender<Option<u64>>,
}

pub(super) struct Inner {
    pub latest: Standing,
    oldest: Standing,
    /// Oldest first. They keep their documents until `oldest` has passed them.
    steps: VecDeque<Arc<Step>>,
    /// The position before the first step, and the state as of that position.
    pub base: u64,
    pub before: Totals,
}

/// The state as of one position.
#[derive(Clone)]
pub(super) struct Standing {
    pub fences: Fences,
    pub documents: Documents,
}

pub(super) struct Step {
    pub position: u64,
    pub entry: Entry,
    pub documents: Vec<Change>,
    pub counts: bool,
    /// When this process learnt of it.
    pub seen: Instant,
}

pub(super) fn lost() -> io::Error {
    io::Error::other("this worker can no longer follow the journal")
}

impl Standing {
    fn apply(&mut self, position: u64, deed: &Deed, documents: &[Change]) -> bool {
        let counts = self.fences.admit(position, deed, documents);
        documents.iter().filter(|_| counts).for_each(|change| self.documents.apply(change));
        counts
    }
}

impl Trail {
    /// Starts following the journal, until the trail is dropped.
    pub async fn start(journal: &Journal) -> io::Result<Arc<Self>> {
        let manifest = SnapshotManifest::open(&journal.broker).await?;
        let Snapshot { fences, totals, documents, .. } =
            Snapshot::load(journal, manifest.for_a_worker()).await?;
        let mut oldest = Standing { fences, documents: Documents::default() };
        documents.iter().for_each(|change| oldest.documents.apply(change));
        let position = oldest.fences.position;
        let inner =
            Inner { latest: oldest.clone(), oldest, steps: VecDeque::new(), base: position, before: totals };
        let trail = Arc::new(Self { inner: inner.into(), position: watch::Sender::new(Some(position)) });
        let (own, mut entries) = (Arc::downgrade(&trail), journal.follow(position, false));
        tokio::spawn(async move {
            while let Some(next) = entries.recv().await
                && let Some(trail) = own.upgrade()
            {
                let pushed = next.and_then(|fetched| trail.lock().push(fetched));
                if let Err(error) = &pushed {
                    tracing::error!("the journal cannot be followed: {error}");
                    trail.position.send_replace(None);
                    return;
                }
                trail.position.send_replace(pushed.ok());
            }
        });
        let (own, journal) = (Arc::downgrade(&trail), journal.clone());
        tokio::spawn(async move {
            while let Some(trail) = own.upgrade() {
                trail.heed_purge(&journal).await;
                drop(trail);
                tokio::time::sleep(ROUND).await;
            }
        });
        Ok(trail)
    }

    /// Forgets the entries that the journal has dropped, needed or not.
    pub async fn heed_purge(&self, journal: &Journal) {
        let Ok(span) = journal.broker.span().await else { return };
        let mut inner = self.lock();
        let purged = span.first.saturating_sub(1).min(inner.latest.fences.position);
        inner.settle(purged);
        inner.drop_through(purged);
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(|_| stop_after_fault())
    }

    pub async fn reach(&self, position: u64) -> io::Result<()> {
        let mut own = self.position.subscribe();
        let reached = own.wait_for(|own| own.is_none_or(|own| own >= position)).await;
        reached.ok().and_then(|own| *own).map(drop).ok_or_else(lost)
    }

    /// Streams every step after a position, as it comes. It ends if the trail is lost, or the next step has been
    /// purged.
    pub fn after(self: Arc<Self>, position: u64) -> impl Stream<Item = Arc<Step>> {
        stream::unfold((self, position), |(trail, position)| async move {
            trail.reach(position + 1).await.ok()?;
            let step = trail.lock().between(position, u64::MAX).next()?.clone();
            (step.position == position + 1).then_some((step, (trail, position + 1)))
        })
    }
}

impl Inner {
    fn push(&mut self, fetched: Fetched) -> io::Result<u64> {
        let Fetched { position, entry, documents, .. } = fetched.whole_or_void(&self.latest.fences)?;
        let counts = self.latest.apply(position, &entry.deed, &documents);
        let has_marks = matches!(&entry.deed, Deed::Commit(commit) if commit.marks.is_some());
        self.steps.push_back(Arc::new(Step { position, entry, documents, counts, seen: Instant::now() }));
        if counts && has_marks {
            self.forget();
        }
        Ok(position)
    }

    fn forget(&mut self) {
        self.settle(self.latest.fences.through());
        self.drop_through(self.oldest.fences.spent().min(self.latest.fences.spent()));
    }

    /// Brings `oldest` up to a position.
    fn settle(&mut self, through: u64) {
        let from = self.place(self.oldest.fences.position);
        for step in self.steps.range_mut(from..).take_while(|step| step.position <= through) {
            self.oldest.apply(step.position, &step.entry.deed, &step.documents);
            if !step.documents.is_empty() {
                *step = Arc::new(Step { entry: step.entry.clone(), documents: Vec::new(), ..**step });
            }
        }
    }

    fn drop_through(&mut self, position: u64) {
        for step in self.steps.drain(..self.place(position)) {
            self.before.add(step.position, &step.entry);
            self.base = step.position;
        }
    }

    /// The index of the first step after a position.
    fn place(&self, position: u64) -> usize {
        self.steps.partition_point(|step| step.position <= position)
    }

    /// The steps after `after`, up to and including `last`.
    pub fn between(&self, after: u64, last: u64) -> impl Iterator<Item = &Arc<Step>> {
        self.steps.range(self.place(after)..).take_while(move |step| step.position <= last)
    }

    pub fn as_of(&self, position: u64) -> Standing {
        let mut standing = self.oldest.clone();
        for step in self.between(standing.fences.position, position) {
            standing.apply(step.position, &step.entry.deed, &step.documents);
        }
        standing
    }
}
