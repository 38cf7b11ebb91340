//! Readings and stream entries by source, time and cursor, in immutable compressed files.
//!
//! A [`HistoryFile`] is a list of checksummed blocks of compressed columns, sorted by source and cursor, and an
//! index that has each block's sources, cursors and times. A query reads the index, and then only the blocks that
//! it can need. Only a file's [`Summary`] stays in memory.
//!
//! A [`ReadingHistory`] is a folder of such files, one for each stretch of cursors. This crate does not know where
//! cursors come from, nor what an entry's bytes mean.
//!
//! Damage costs the blocks that it touches, and goes to a [`Reporter`]. It is never an error.

mod block_index;
mod columns;
mod entry_block;
mod file;
mod file_writer;
mod reading_block;
mod reading_history;
mod reading_set;
pub mod record;
pub mod salvage;
mod selection;

pub use block_index::Summary;
pub use entry_block::Entry;
pub use file::{FileDamage, HistoryFile, Reporter, list_files, sync_folder};
pub use file_writer::FileWriter;
pub use reading_history::{Item, Needs, ReadingHistory, Stretch};
pub use reading_set::{Logged, Stored};
pub use selection::{Order, Selection};
