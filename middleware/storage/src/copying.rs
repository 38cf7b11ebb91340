//! Taking the streams and documents out of one storage whole, and going on from them in another.

use std::collections::BTreeMap;
use std::io;

use eventloom_model::Timestamp;

use crate::log::lock;
use crate::{Change, Storage};

impl Storage {
    /// Of every table, as the changes that would store them.
    pub fn all_documents(&self) -> io::Result<Vec<Change>> {
        self.with_state(|state| state.all_documents())
    }

    /// Each stream's last cursor.
    pub fn lasts(&self) -> BTreeMap<String, u64> {
        lock(&self.lasts).clone()
    }

    /// Shows every entry that is kept, in order, with its stream, its cursor and its time.
    pub fn visit_entries(
        &self,
        visit: impl FnMut(&str, u64, Timestamp, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.with_state(|state| state.all_entries(visit))
    }

    /// For a scratch copy that has no streams yet. Their entries up to these cursors count as dropped.
    pub fn begin_streams(&self, lasts: &BTreeMap<String, u64>) -> io::Result<()> {
        self.write_state(false, |tables| {
            for (stream, last) in lasts {
                tables.heads.insert(stream.as_str(), (*last, 0))?;
            }
            Ok(())
        })?;
        lock(&self.lasts).clone_from(lasts);
        Ok(())
    }
}
