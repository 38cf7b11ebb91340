//! A gateway: a driver whose instances are all dormant, over a mirror of the journal.
//!
//! The leader's driver makes changes as a single server's does, first in memory and then in the journal. So
//! whenever a gateway gains or loses that lease, or a write of its fails, it gets a new driver from the mirror.

use std::sync::Arc;

use eventloom_model::Name;
use eventloom_runtime::PartitionAssignment;

use super::Roster;
use super::inquiry::Inquiry;
use super::intake::Intake;
use super::journal::Journal;
use super::mirror::Mirror;
use super::readings::JournalReadings;
use super::relay::Relay;

/// The cluster, as the rest of a server sees it during one term.
pub(crate) struct Gateway {
    roster: Arc<Roster>,
    mirror: Arc<Mirror>,
    partitions: u16,
    is_leader: bool,
    intake: Intake,
    inquiry: Inquiry,
    readings: JournalReadings,
    relay: Relay,
}

impl Gateway {
    pub(super) fn new(journal: &Journal, roster: Arc<Roster>, mirror: Arc<Mirror>, is_leader: bool) -> Self {
        Self {
            partitions: journal.partitions,
            is_leader,
            intake: Intake::start(journal.clone(), roster.clone()),
            inquiry: Inquiry::new(journal.broker.clone(), roster.clone(), mirror.clone()),
            readings: JournalReadings::new(journal.clone(), mirror.clone()),
            relay: Relay::new(journal.broker.clone(), mirror.clone()),
            roster,
            mirror,
        }
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    pub fn inquiry(&self) -> &Inquiry {
        &self.inquiry
    }

    pub fn readings(&self) -> &JournalReadings {
        &self.readings
    }

    pub fn relay(&self) -> &Relay {
        &self.relay
    }

    pub fn is_leader(&self) -> bool {
        self.is_leader
    }

    /// The assignment of the gateway's node, which holds no partition.
    pub fn assignment(&self) -> PartitionAssignment {
        PartitionAssignment::new(self.partitions, [].into())
    }

    /// Where a new request of this name has to run, if it has no choice.
    pub fn inherited_anchor(&self, request: &str) -> Option<Name> {
        let fences = &self.mirror.lock().fences;
        fences.anchors.inherited(request, fences.through())
    }

    /// Waits until the mirror has all that the journal has now, unless the broker does not answer.
    pub async fn catch_up(&self) {
        self.mirror.catch_up().await;
    }
}
