//! A gateway: a driver whose instances are all dormant, over a mirror of the journal.
//!
//! The leader's driver makes changes as a single server's does, first in memory and then in the journal. So
//! whenever a gateway gains or loses that lease, or a write of its fails, it gets a new driver from the mirror.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use eventloom_model::Name;
use eventloom_runtime::PartitionAssignment;
use eventloom_storage::Change;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Roster;
use super::entry::{Deed, Section, Topic};
use super::following::{Follower, concerns_workers, is_workers};
use super::intake::Intake;
use super::journal::{Journal, PATIENCE};
use super::mirror::Mirror;
use crate::clock::Clock;
use crate::durability::{Documents, Recovery};
use crate::ingest::{BINDINGS, SET_ASIDE};
use crate::jobs::Jobs;
use crate::parts::Parts;
use crate::worker::{Driver, Outgoing};
use crate::{Config, Stream, Unstored, wall_clock};

/// A call waits so long to see all that was acknowledged before it. Then it is answered from what there is.
const FRESHNESS: Duration = Duration::from_secs(1);
/// A change waits so long for the workers, so that its reply shows what they have made of it.
const SETTLING: Duration = Duration::from_secs(2);

pub(crate) struct Gateway {
    pub(super) journal: Journal,
    pub roster: Arc<Roster>,
    pub(super) intake: Intake,
    pub(super) mirror: Arc<Mirror>,
    /// If it is the leader's, the position of its claim.
    pub(super) claim: Option<u64>,
    /// Signals that its driver has stopped writing.
    pub(super) failed: Notify,
}

impl Gateway {
    /// The parts of a server, with a driver that is as the mirror is, and that the mirror keeps so.
    pub(super) fn drive(self, config: &Config) -> io::Result<Parts> {
        let (gateway, runtime) = (Arc::new(self), Handle::current());
        let (mut mirror, storage) = (gateway.mirror.lock(), &gateway.mirror.storage);
        let (documents, share) =
            (Documents::load(storage)?, PartitionAssignment::new(gateway.journal.partitions, [].into()));
        let mut recovery = Recovery::begin(config, Some(share), wall_clock(), &documents, &documents)?;
        recovery.read_histories(storage)?;
        recovery.note_extents(u64::MAX);
        let mut recovered = recovery.finish(wall_clock(), None, &documents)?;
        crate::durability::restore_timelines(storage, &mut recovered.node)?;
        let (registry, outputs_enabled) = (recovered.registry.clone(), recovered.outputs_enabled);
        let driver = Driver::new(storage.clone(), recovered, None, Clock::new(None), Jobs::default());
        // Whatever it has worked out in starting is no news.
        drop(driver.core().take_pending());
        gateway.roster.accounts.begin_term(&driver);
        let parts = Parts::new(driver.clone(), registry, outputs_enabled, Some(gateway.clone()));
        mirror.follower = Some((Follower::of_gateway(&parts), gateway.claim));
        let (own, writer) = (driver.clone(), gateway.clone());
        let write = super::vital(move || writer.keep_writing(&own, &runtime));
        std::thread::Builder::new().name("committer".into()).spawn(write)?;
        Ok(parts)
    }

    pub fn is_leader(&self) -> bool {
        self.claim.is_some()
    }

    /// Where a new request of this name has to run, if it has no choice.
    pub fn inherited_anchor(&self, request: &str) -> Option<Name> {
        let fences = &self.mirror.lock().fences;
        fences.anchors.inherited(request, fences.through())
    }

    /// Waits until the mirror has all that the journal has now, unless the broker does not answer.
    pub async fn catch_up(&self) {
        let fresh = async {
            let last = self.journal.broker.span().await?.last;
            self.mirror.until(|progress| progress.position >= last).await
        };
        _ = timeout(FRESHNESS, fresh).await;
    }

    fn keep_writing(&self, driver: &Driver, runtime: &Handle) {
        while let Some(outgoing) = driver.next_outgoing() {
            let receipt = outgoing.receipt.clone();
            let outcome =
                runtime.block_on(self.write(outgoing)).map_err(|why| Unstored::Cluster(why.to_string()));
            // Any other gateway has changed nothing in memory.
            if let (Err(why), true) = (&outcome, self.is_leader()) {
                tracing::warn!("this gateway takes up its stewardship anew: {why}");
                driver.retire(why.clone());
                self.failed.notify_one();
            }
            _ = receipt.set(outcome);
        }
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
                // The rest is what it has done in following others.
                _ if !self.is_leader() => {}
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
                return Err(io::Error::other("another gateway has become the steward"));
            }
        }
        if is_for_workers && !self.roster.workers().is_empty() {
            _ = timeout(SETTLING, self.mirror.until(|progress| progress.through >= position)).await;
        }
        Ok(())
    }
}
