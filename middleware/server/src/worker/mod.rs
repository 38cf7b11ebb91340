//! Runs the node, and stores what it does.
//!
//! The [`Driver`] is the lock around the [`Core`]. In one step it hands something to the node, and turns the node's
//! outputs into changes in the `pending` batch. The [`Committer`] stores that batch without the lock, atomically.
//! `Driver::fire_timers`, `Committer::commit` and `Resumer::resume_some` need no thread of their own.

mod checkpoints;
mod committer;
mod compactor;
mod core;
mod documents;
mod driver;
mod histories;
mod history;
mod lock;
mod pending;
mod queries;
mod resumer;
mod scan;
mod staging;
mod store;
mod sweep;

pub(crate) use self::core::Core;
pub(crate) use checkpoints::Checkpoints;
pub(crate) use committer::{CommitThread, Committer};
pub(crate) use compactor::CompactionThread;
pub(crate) use driver::{Driver, INLINE_QUERIES};
pub use driver::{INLINE_STEPS, Watcher};
pub(crate) use histories::{Histories, History, PLANS_KEPT};
pub(crate) use history::{Loads, Placed, finish, mark, run_history_jobs};
pub(crate) use pending::{Outgoing, Pending, Receipt, wait_for};
pub(crate) use resumer::Resumer;
pub(crate) use staging::{StagedWrite, recover_staged};
pub(crate) use store::{LocalStore, Scratch, scratch_file};
#[cfg(test)]
pub(crate) use store::{Times, VisitDocument};
