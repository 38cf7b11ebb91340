//! The data folder: readings, streams and small documents.
//!
//! A [`Batch`] is stored by one append to the log and one `fdatasync` (`log`). Its changes to streams
//! and documents then go into a database (`state`), which is synced only now and then, and after a
//! crash catches up from the log. It knows nothing of the node, nor of what a document means.
//!
//! The log is short. Away from the commits, [`Storage::compact`] moves the readings of its sealed segments
//! (`facts`) and the older entries of streams (`stream_files`) into compressed history files.
//!
//! Damage costs only the records or blocks that it touches, a damaged database is built anew (`replay`),
//! and both are reported as [`Damage`].
//!
//! A cluster has no data folder, and keeps everything on a [`broker`], which is [`jetstream`] outside of tests.

mod backup;
mod batch;
pub mod broker;
mod damage;
mod database;
mod facts;
mod folder;
pub mod jetstream;
mod last_dropped;
mod log;
mod migration;
mod replay;
mod retention;
mod rows;
mod snapshot;
mod spilled_batch;
mod state;
mod storage;
mod stream_files;
mod tail_index;

pub use backup::restore;
pub use batch::{Batch, Change, Fact, Given};
pub use damage::Damage;
pub use eventloom_history::{Logged, Needs, Order, Selection, Stored};
pub use last_dropped::LastDropped;
pub use retention::Retention;
pub use spilled_batch::{pack, read_facts, unpack};
pub use storage::{Entries, Storage};
