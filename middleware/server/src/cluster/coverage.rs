//! Which partitions no worker runs. A gateway shows their instances as blind.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Gateway;
use crate::block_in_place;
use crate::worker::Driver;
use crate::{Stream, wire};

/// The heartbeats are looked at this often.
const ROUND: Duration = Duration::from_millis(50);

/// Tells a partition that is changing hands from one that is left without a worker.
///
/// It counts rounds and not time, so that a gateway which was frozen does not blame the workers for that.
pub(super) struct Coverage {
    /// For how many rounds a live worker may be warming up for a partition.
    grace: u32,
    partitions: Vec<Partition>,
    /// What the driver was last told.
    shown: BTreeSet<u16>,
}

#[derive(Clone, Copy, Default)]
struct Partition {
    has_run: bool,
    idle_rounds: u32,
}

impl Coverage {
    /// A handover may take one `lease`.
    pub fn new(partitions: u16, lease: Duration) -> Self {
        let grace = lease.div_duration_f64(ROUND) as u32;
        Self { grace, partitions: vec![Partition::default(); partitions.into()], shown: BTreeSet::new() }
    }

    /// Records one round's heartbeats, and returns the partitions that are without a worker.
    fn review(&mut self, running: &BTreeSet<u16>, has_worker: bool) -> BTreeSet<u16> {
        let mut unassigned = BTreeSet::new();
        for (number, partition) in (0..).zip(&mut self.partitions) {
            if running.contains(&number) {
                *partition = Partition { has_run: true, idle_rounds: 0 };
                continue;
            }
            if has_worker {
                partition.idle_rounds = partition.idle_rounds.saturating_add(1);
            } else if partition.has_run {
                // It stays blind until it runs again. Only a cluster's first worker gets the grace.
                partition.idle_rounds = u32::MAX;
            }
            if !has_worker || partition.idle_rounds > self.grace {
                unassigned.insert(number);
            }
        }
        unassigned
    }

    /// Brings the driver up to date with the heartbeats. The leader announces each change of state.
    pub fn update(&mut self, gateway: &Gateway, driver: &Arc<Driver>) {
        // A worker whose work is stuck goes on sending its last report.
        let reports = gateway.roster().gather(|beat| {
            let partitions = beat.report.partitions.iter().filter(|_| beat.stalled_ms == 0);
            beat.worker.map(|_| partitions.map(|partition| partition.number).collect::<Vec<_>>())
        });
        let is_heard = gateway.roster().is_heard();
        let running = reports.iter().flatten().copied().filter(|_| is_heard).collect();
        let unassigned = self.review(&running, !reports.is_empty());
        if unassigned == self.shown {
            return;
        }
        self.shown.clone_from(&unassigned);
        block_in_place(|| {
            driver.drive(|core, now| {
                let changes = core.node_mut().follow_unassigned(now, unassigned);
                for change in changes.iter().filter(|_| gateway.is_leader()) {
                    core.append(&Stream::Notices, wire::state_change(change).to_string());
                }
            })
        });
    }

    /// Runs [`Self::update`] in a loop.
    pub async fn keep_updating(mut self, gateway: Arc<Gateway>, driver: Arc<Driver>) {
        loop {
            sleep(ROUND).await;
            self.update(&gateway, &driver);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Coverage, ROUND};

    #[test]
    fn a_handover_gets_one_lease_and_a_cluster_with_no_worker_gets_none() {
        let mut coverage = Coverage::new(2, ROUND * 2);
        let mut review = |running: &[u16], has_worker| {
            Vec::from_iter(coverage.review(&running.iter().copied().collect(), has_worker))
        };
        assert_eq!(review(&[], false), [0, 1]);
        assert!(review(&[], true).is_empty() && review(&[0, 1], true).is_empty());
        assert_eq!([(); 3].map(|()| review(&[0], true)), [vec![], vec![], vec![1]]);
        assert_eq!(review(&[], false), [0, 1]);
        assert_eq!(review(&[1], true), [0]);
    }
}
