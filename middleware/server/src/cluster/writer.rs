//! Storing what a gateway's driver has done in the journal.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use eventloom_storage::Change;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Roster;
use super::entry::{Deed, Section, Topic};
use super::following::{concerns_workers, is_workers};
use super::journal::{Journal, PATIENCE};
use super::mirror::Mirror;
use crate::ingest::{BINDINGS, SET_ASIDE};
use crate::worker::{Driver, Outgoing};
use crate::{Stream, Unstored};

/// A change waits this long for the workers, so that its reply shows their results.
const SETTLING: Duration = Duration::from_secs(2);

pub(super) struct Writer {
    journal: Journal,
    roster: Arc<Roster>,
    mirror: Arc<Mirror>,
    /// If it is the leader's, the position of its claim.
    claim: Option<u64>,
    failed: Notify,
}

impl Writer {
    pub fn new(journal: Journal, roster: Arc<Roster>, mirror: Arc<Mirror>, claim: Option<u64>) -> Self {
        Self { journal, roster, mirror, claim, failed: Notify::new() }
    }

    /// Completes once the driver holds a change that may never be stored, and has to be replaced.
    pub async fn until_failed(&self) {
        self.failed.notified().await;
    }

    /// Appends the driver's pending batch, and sets its receipt.
    pub async fn store(&self, driver: &Driver, outgoing: Outgoing) {
        let receipt = outgoing.receipt.clone();
        let outcome = self.write(outgoing).await.map_err(|why| Unstored::Cluster(why.to_string()));
        // Any other gateway has changed nothing in memory.
        if let (Err(why), Some(_)) = (&outcome, self.claim) {
            tracing::warn!("a write has failed, so this gateway is restarting as the leader: {why}");
            driver.retire(why.clone());
            self.failed.notify_one();
        }
        receipt.set(outcome);
    }

    async fn write(&self, Outgoing { changes, orders, .. }: Outgoing) -> io::Result<()> {
        let (mut documents, mut notices) = (Vec::new(), Vec::new());
        for change in changes {
            match &change {
                Change::Append { stream, .. } if *stream == Stream::Notices.to_string() => {
                    notices.push(change)
                }
                Change::Put { table, .. } if table == SET_ASIDE || table == BINDINGS => {
                    documents.push(change)
                }
                // The rest only results from following other processes.
                _ if self.claim.is_none() => {}
                Change::Put { table, .. } if !is_workers(table) => documents.push(change),
                Change::Clear { .. } => documents.push(change),
                Change::Put { .. } | Change::Append { .. } => {}
            }
        }
        if documents.is_empty() && notices.is_empty() && orders.is_empty() {
            return Ok(());
        }
        let is_for_workers = !orders.is_empty() || documents.iter().any(concerns_workers);
        let orders = if orders.is_empty() { Vec::new() } else { serde_json::to_vec(&orders)? };
        let sections = vec![
            Section::of_changes(Topic::Documents, &documents),
            Section::of_changes(Topic::Streams, &notices),
            Section::new(Topic::Orders, orders),
        ];
        let position = self.journal.append(Deed::Write { leader: self.claim }, sections).await?;
        if let Some(claim) = self.claim {
            let seen =
                timeout(PATIENCE, self.mirror.until(|progress| progress.position >= position)).await??;
            if seen.leader != claim {
                return Err(io::Error::other("another gateway has become the leader"));
            }
        }
        if is_for_workers && !self.roster.workers().is_empty() {
            _ = timeout(SETTLING, self.mirror.until(|progress| progress.through >= position)).await;
        }
        Ok(())
    }
}
