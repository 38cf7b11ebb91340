//! From format 1 to format 2.
//!
//! Format 1 kept all readings in the log and all entries in the database, in records and tables that format 2 still
//! uses for what is recent. So migrating is compacting all of it. A restore leaves a backup's folder in the
//! backup's format, and the first start migrates that.

use std::io;
use std::path::Path;

use crate::Storage;
use crate::folder::{self, FORMAT};

/// Migrates the folder. Until the new format marker is written it only adds files, so the folder stays valid in format
/// 1 and this can be rerun. Whatever is left undone after that is ordinary compaction.
pub(crate) fn migrate(storage: &Storage, folder: &Path) -> io::Result<()> {
    storage.compact_whole_log()?;
    folder::mark(folder, FORMAT)?;
    storage.release_whole_log(folder)
}
