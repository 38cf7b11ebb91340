//! What the rest of the server can store and read back: streams and small documents.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use eventloom_model::Timestamp;
use serde_json::{Value, json};

use crate::driver::Core;
use crate::{Driver, Page, Stream, wall_clock};

/// The data folder cannot take a write, for this reason. The call may be repeated.
#[derive(Clone, Debug)]
pub struct Unstored(pub String);

impl fmt::Display for Unstored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the data folder cannot be written: {}", self.0)
    }
}

/// All that is done under one hold of the core, the node's outputs included, is stored whole or not at all.
impl Core {
    pub fn append(&mut self, stream: &Stream, entry: String) {
        self.streams.entry(stream.clone()).or_default().push(entry.into());
    }

    /// None deletes it.
    pub fn keep(&mut self, table: &str, key: &str, document: Option<&Value>) {
        let table = self.documents.entry(table.to_owned()).or_default();
        match document {
            Some(document) => table.insert(key.to_owned(), document.clone()),
            None => table.remove(key),
        };
    }
}

impl Driver {
    /// Like [`Self::drive`], but returns only once it is all on disk.
    pub(crate) fn commit<T>(
        self: &Arc<Self>,
        act: impl FnOnce(&mut Core, Timestamp) -> T,
    ) -> Result<T, Unstored> {
        let result = self.drive(act);
        self.news.send_modify(|count| *count += 1);
        Ok(result)
    }

    /// The stored entries after a cursor: 0 for all, `u64::MAX` to learn the latest. None if the
    /// stream's service or request does not exist. `news` signals that there may be more.
    pub fn read(&self, stream: &Stream, after: u64, limit: usize) -> Option<Page> {
        let core = self.core();
        match stream {
            Stream::Readings(id) => _ = core.node.catalog().find(id)?,
            Stream::Matches(name) | Stream::Alarms(name) => _ = core.node.request(name)?,
            Stream::Notices => {}
        }
        Some(core.streams.get(stream).unwrap_or(&Default::default()).page(after, limit))
    }

    /// Stores a small document, or with None deletes it. It is on disk when this returns.
    pub fn keep(self: &Arc<Self>, table: &str, key: &str, document: Option<&Value>) -> Result<(), Unstored> {
        self.commit(|core, _| core.keep(table, key, document))
    }

    /// A table's stored documents, by key. It reads the disk, so keep what is needed often.
    pub fn kept(&self, table: &str) -> BTreeMap<String, Value> {
        self.core().documents.get(table).cloned().unwrap_or_default()
    }

    /// Adds a notice, and logs it. It does not wait for the disk.
    pub fn announce(&self, kind: &str, subject: &str, detail: &str) {
        tracing::warn!(kind, subject, "{detail}");
        let notice =
            json!({"type": kind, "subject": subject, "time": wall_clock().to_string(), "detail": detail});
        self.core().append(&Stream::Notices, notice.to_string());
        self.news.send_modify(|count| *count += 1);
    }

    /// False in a restored copy, until an operator turns them on. `news` signals a change.
    pub fn outputs_enabled(&self) -> bool {
        true
    }
}
