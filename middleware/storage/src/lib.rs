//! The data folder: the event log, streams and small documents.
//!
//! A [`Batch`] is stored by one append to the log and one `fdatasync` (`log`). Its changes to streams
//! and documents then go into a database (`state`), which is synced only now and then, and after a
//! crash catches up from the log. It knows nothing of the node, nor of what a document means.
//!
//! Damage costs only the records that it touches (`salvage`), a damaged database is built anew (`replay`),
//! and both are reported as [`Damage`].
//!
//! A cluster has no data folder, and keeps everything on a [`broker`], which is [`jetstream`] outside of tests.

mod backup;
mod batch;
pub mod broker;
mod copying;
mod damage;
mod folder;
pub mod jetstream;
mod log;
mod record;
mod replay;
mod salvage;
mod snapshot;
mod spilled_batch;
mod state;
mod storage;

pub use backup::restore;
pub use batch::{Batch, Change, Fact, Logged};
pub use damage::Damage;
pub use spilled_batch::{pack, read_facts, unpack};
pub use state::Entries;
pub use storage::{Retention, Storage};
