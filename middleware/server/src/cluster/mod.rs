//! Several processes that act as one server, with NATS JetStream between them.

mod attendance;
mod leases;
mod report;
mod revision;
mod roster;
#[cfg(test)]
mod roster_tests;
mod view;

pub(crate) use leases::{Lease, Leases};
pub(crate) use report::{PartitionLoad, Report};
pub(crate) use roster::Roster;
pub(crate) use view::{NodeState, View};
