//! A gateway's copy of the documents and streams, in a scratch file. It is read from a snapshot and the journal.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use eventloom_storage::broker::Broker;
use eventloom_storage::{Batch, Change};
use tokio::sync::{mpsc, watch};

use super::entry::Deed;
use super::fences::Fences;
use super::following::Follower;
use super::journal::{Fetched, Journal};
use super::ledger::Ledger;
use super::manifest::SnapshotManifest;
use super::snapshot::Snapshot;
use crate::block_in_place;
use crate::worker::LocalStore;
use crate::{stop_after_fault, wall_clock};

/// The most entries, or changes, that are written at a time.
const MOST_ENTRIES: usize = 256;
const MOST_CHANGES: usize = 20_000;
const TRIM_EVERY: Duration = Duration::from_secs(5);
/// A call waits this long to see all that was acknowledged before it. Then it is answered from the current state.
const FRESHNESS: Duration = Duration::from_secs(1);

pub(super) struct Mirror {
    broker: Broker,
    pub storage: Arc<dyn LocalStore>,
    /// Held while entries are applied, so that the storage is then as of the fences' position.
    inner: Mutex<Inner>,
    /// A separate lock, so that its readers need not wait while entries are applied. It may be taken while `inner` is
    /// held.
    ledger: Mutex<Ledger>,
    pub progress: watch::Sender<Progress>,
}

pub(super) struct Inner {
    pub fences: Fences,
    /// The one that is kept up to date. If it is the leader's, with the position of its claim.
    pub follower: Option<(Follower, Option<u64>)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Progress {
    pub position: u64,
    /// The position that all workers have acted on.
    pub through: u64,
    /// The position of the leader's claim.
    pub leader: u64,
    /// Whether following has failed, and a new mirror is needed.
    pub is_lost: bool,
}

fn lost() -> io::Error {
    io::Error::other("this gateway can no longer follow the journal")
}

impl Mirror {
    /// Fills an empty storage, and follows the journal for as long as it is kept.
    pub async fn start(journal: &Journal, storage: Arc<dyn LocalStore>) -> io::Result<Arc<Self>> {
        // From the oldest, so as to have every entry of the streams that can still be had.
        let mut snapshot =
            Snapshot::load(journal, SnapshotManifest::open(&journal.broker).await?.oldest()).await?;

        block_in_place(|| snapshot.put_into(&*storage))?;
        let Snapshot { fences, totals, .. } = snapshot;
        let mut entries = journal.follow(fences.position, true);
        let mirror = Arc::new(Self {
            broker: journal.broker.clone(),
            storage,
            ledger: Ledger::after(totals).into(),
            progress: watch::Sender::new(Progress::of(&fences)),
            inner: Mutex::new(Inner { fences, follower: None }),
        });
        let own = Arc::downgrade(&mirror);
        tokio::spawn(async move {
            while let Some(first) = entries.recv().await
                && let Some(mirror) = own.upgrade()
            {
                let mut is_lost = false;
                block_in_place(super::vital(|| {
                    // Kept until the loss is known, since the storage is then behind the fences.
                    let mut inner = mirror.lock();
                    if let Err(error) = mirror.apply(&mut inner, first, &mut entries) {
                        tracing::error!(
                            "this gateway cannot follow the journal, and is reloading it: {error}"
                        );
                        mirror.progress.send_modify(|progress| progress.is_lost = true);
                        is_lost = true;
                    }
                }));
                if is_lost {
                    return;
                }
            }
        });
        Ok(mirror)
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(|_| stop_after_fault())
    }

    /// Applies the retention of streams, in a loop.
    pub async fn keep_trimming(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TRIM_EVERY).await;
            if let Err(error) = block_in_place(|| self.storage.checkpoint(wall_clock(), &[])) {
                tracing::error!("this gateway's scratch file cannot be written: {error}");
                return self.progress.send_modify(|progress| progress.is_lost = true);
            }
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(|_| stop_after_fault())
    }

    /// Waits until the progress satisfies `holds`. An error if it never will.
    pub async fn until(&self, holds: impl Fn(&Progress) -> bool) -> io::Result<Progress> {
        let mut progress = self.progress.subscribe();
        let reached = progress.wait_for(|progress| holds(progress) || progress.is_lost).await;
        reached.ok().map(|one| *one).filter(holds).ok_or_else(lost)
    }

    /// Waits until it has all that the journal has now, unless the broker does not answer.
    pub async fn catch_up(&self) {
        let fresh = async {
            let last = self.broker.span().await?.last;
            self.until(|progress| progress.position >= last).await
        };
        _ = tokio::time::timeout(FRESHNESS, fresh).await;
    }

    /// Takes a snapshot. It blocks.
    pub fn snapshot(&self) -> io::Result<Snapshot> {
        let inner = self.lock();
        if self.progress.borrow().is_lost {
            return Err(lost());
        }
        let totals = self.ledger().totals.clone();
        Snapshot::take(inner.fences.clone(), totals, &*self.storage)
    }

    fn apply(
        &self,
        inner: &mut Inner,
        first: io::Result<Fetched>,
        more: &mut mpsc::Receiver<io::Result<Fetched>>,
    ) -> io::Result<()> {
        let (mut batch, mut changes, mut wakes) = (Batch::default(), 0, false);
        for fetched in
            std::iter::once(first).chain(std::iter::from_fn(|| more.try_recv().ok())).take(MOST_ENTRIES)
        {
            let fetched = fetched?.whole_or_void(&inner.fences)?;
            wakes |= self.ledger().note(fetched.position, &fetched.entry);
            let Some(Fetched { entry, documents, appends, verdicts, .. }) = inner.take(fetched)? else {
                continue;
            };
            if let Deed::Commit(commit) = &entry.deed {
                self.ledger().note_verdicts(&commit.partitions, verdicts);
            }
            changes += documents.len() + appends.len();
            wakes |= !documents.is_empty() || !appends.is_empty();
            documents.into_iter().chain(appends).for_each(|change| batch.change(change));
            if changes >= MOST_CHANGES {
                break;
            }
        }
        self.storage.commit(&batch)?;
        self.storage.health()?;
        inner.follower.iter().filter(|_| wakes).for_each(|(follower, _)| follower.driver().signal_commit());
        self.progress
            .send_modify(|old| *old = Progress { is_lost: old.is_lost, ..Progress::of(&inner.fences) });
        Ok(())
    }
}

impl Progress {
    fn of(fences: &Fences) -> Self {
        Self {
            position: fences.position,
            through: fences.through(),
            leader: fences.leader.claim,
            is_lost: false,
        }
    }
}

impl Inner {
    /// Passes an entry to the driver, and returns what is to be stored of it.
    fn take(&mut self, mut fetched: Fetched) -> io::Result<Option<Fetched>> {
        let (fences, deed) = (&mut self.fences, &fetched.entry.deed);
        if !fences.admit(fetched.position, deed, &fetched.documents) {
            return Ok(None);
        }
        if let Deed::Commit(commit) = deed {
            fetched.appends.retain(
                |change| !matches!(change, Change::Append { stream, .. } if fences.is_outdated(stream, commit.through)),
            );
        }
        // A leader that has been superseded has made changes of its own that will never count.
        self.follower.take_if(|(_, claim)| claim.is_some_and(|claim| claim != fences.leader.claim));
        if let Some((follower, claim)) = &self.follower {
            if !matches!(deed, Deed::Write { leader: Some(author) } if Some(*author) == *claim) {
                follower.follow(&fetched.documents)?;
            }
            let readings = fetched.entry.parts().filter_map(|(_, part)| part.rows).map(|rows| rows.0).sum();
            let matches =
                if fetched.appends.is_empty() { 0 } else { follower.follow_streams(&fetched.appends) };
            follower.driver().pulse().count_elsewhere(wall_clock(), readings, matches);
        }
        Ok(Some(fetched))
    }
}
