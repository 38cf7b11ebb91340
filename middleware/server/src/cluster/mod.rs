//! Several processes that act as one server, with NATS JetStream between them.
//!
//! Every event is an `entry` of one `journal`, which every process follows. The `roster` says who should do what, and
//! the `fences` say whose entries are valid. A `gateway` appends readings (`intake`), answers from a `mirror`, and has
//! the leader make changes (`relay`). A `worker` runs the instances of its partitions, one `assignment_epoch` after
//! another, each after a `warm_up` from its `trail`. Mirrors and trails begin at a `snapshot` from the `manifest`,
//! which `retention` keeps filled. The workers' `pressure` makes the gateways refuse readings. Each process keeps
//! `accounts` of its load, and an `inquiry` adds up their `statement`s.
//!
//! A worker's commits hold its `verdicts` on readings, so that a warm-up need not judge them again. Workers find a
//! gateway's `stalls` by `probing` it, and gateways follow the workers' `coverage` of the partitions.
//!
//! A process gets both roles from its `membership`. They reach the outside only through the broker's traits, a scratch
//! store and a gateway's `frontend`, so the simulator runs them unchanged (`simulated`).
//!
//! The format's number is stored once, in the cluster's layout, and checked on joining. It covers entries, orders,
//! snapshots, the manifest and the lease table, and for the records and documents inside them.

mod accounts;
mod admission;
mod anchors;
mod assignment_epoch;
mod attendance;
mod bundle;
mod commit;
mod coverage;
mod entry;
mod fences;
mod following;
#[cfg(test)]
mod format_tests;
mod frontend;
mod gateway;
mod history;
mod inquiry;
mod intake;
mod journal;
#[cfg(test)]
mod journal_tests;
mod leases;
mod ledger;
mod manifest;
mod marks;
mod membership;
mod migration;
mod mirror;
mod mode_history;
mod orders;
mod pacing;
mod pressure;
mod probing;
mod process;
mod readings;
mod relay;
mod report;
mod reporter;
mod restoring;
mod retention;
mod revision;
mod roster;
mod serving;
#[cfg(test)]
mod simulated;
mod snapshot;
mod stalls;
mod statement;
mod trail;
mod transcript;
mod verdicts;
mod view;
mod warm_up;
mod worker;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::stop_after_fault;

pub(crate) use gateway::Gateway;
pub(crate) use inquiry::{Findings, Wanted};
pub(crate) use journal::PATIENCE;
pub(crate) use leases::Leases;
pub(crate) use orders::Order;
pub use process::Process;
pub(crate) use readings::Effort;
pub(crate) use report::{PartitionLoad, Report};
pub use restoring::restore_cluster;
pub(crate) use roster::Roster;
#[cfg(test)]
pub(crate) use simulated::SimulatedCluster;
pub(crate) use statement::Account;
pub(crate) use view::{NodeState, View};

/// Wraps work so that a panic in it stops the process, which would otherwise seem alive but do nothing.
fn vital(work: impl FnOnce() + Send) -> impl FnOnce() + Send {
    || catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| stop_after_fault())
}
