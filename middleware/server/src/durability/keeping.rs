//! What the rest of the server can store and read back: streams and small documents.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use eventloom_model::{BadInput, Timestamp};
use eventloom_storage::Change;
use serde_json::Value;

use super::stored::{OUTPUTS_OFF, SERVER};
use crate::driver::Core;
use crate::{Driver, Page, Stream, logs, measures, wall_clock, wire};

/// A write cannot be taken, for this reason. The call may be repeated.
#[derive(Clone, Debug)]
pub enum Unstored {
    Disk(String),
    /// It may have been stored all the same.
    Cluster(String),
}

impl fmt::Display for Unstored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(why) => write!(f, "the data folder cannot be written: {why}"),
            Self::Cluster(why) => write!(f, "the cluster has not confirmed the call: {why}"),
        }
    }
}

/// Makes a new data folder from a backup. Its outputs are off, since the original may still be running.
pub fn restore(backup: impl BufRead, folder: &Path) -> Result<(), BadInput> {
    let off = Change::Put { table: SERVER.into(), key: OUTPUTS_OFF.into(), text: Some(String::new()) };
    eventloom_storage::restore(backup, folder, &[off])
}

/// All that is done under one hold of the core, the node's outputs included, is stored whole or not at all.
impl Core {
    pub fn append(&mut self, stream: &Stream, entry: String) {
        let time = self.node.now();
        self.pending.batch().change(Change::Append { stream: stream.to_string(), time, text: entry });
    }

    /// None deletes it.
    pub fn keep(&mut self, table: &str, key: &str, document: Option<&Value>) {
        self.put(table, key, document.map(Value::to_string));
    }

    pub(super) fn put(&mut self, table: &str, key: &str, text: Option<String>) {
        self.pending.batch().change(Change::Put { table: table.into(), key: key.into(), text });
    }
}

impl Driver {
    /// Like [`Self::drive`], but returns only once it is all on disk. After an error, either `act` has
    /// not run, or what it did will be stored before anything else is.
    pub(crate) fn commit<T>(
        self: &Arc<Self>,
        act: impl FnOnce(&mut Core, Timestamp) -> T,
    ) -> Result<T, Unstored> {
        let (result, receipt) = self.drive(|core, now| match &core.pending.refusal {
            Some(refusal) => Err(refusal.clone()),
            None => Ok((act(core, now), core.pending.receipt())),
        })?;
        receipt.wait().clone().map(|()| result)
    }

    /// Stores documents, or with None deletes them. After an error none of it has happened, or ever will.
    pub(crate) fn put(
        self: &Arc<Self>,
        table: &str,
        documents: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Result<(), Unstored> {
        self.put_with(documents.into_iter().map(|(key, text)| (table, key, text)), Vec::new())
    }

    /// Each document comes with its table. In a cluster, the orders take effect in the same step.
    pub(crate) fn put_with<'a>(
        self: &Arc<Self>,
        documents: impl IntoIterator<Item = (&'a str, String, Option<String>)>,
        orders: Vec<crate::cluster::Order>,
    ) -> Result<(), Unstored> {
        self.commit(|core, _| {
            orders.into_iter().for_each(|order| core.order(|_| order));
            for (table, key, text) in documents {
                core.pending.batch().propose(Change::Put { table: table.into(), key, text });
            }
        })
    }

    /// The stored entries after a cursor: 0 for all, `u64::MAX` to learn the latest. None if the
    /// stream's service or request does not exist. `news` signals that there may be more.
    pub(crate) fn read(&self, stream: &Stream, after: u64, limit: usize) -> Option<Page> {
        let page = match stream {
            Stream::Readings(id) => self.readings(id, after, limit)?,
            Stream::Matches(name) | Stream::Alarms(name) => {
                self.requests.read().expect("no writer panics").get(name)?;
                self.entries(&stream.to_string(), after, limit)
            }
            Stream::Notices => self.entries(&stream.to_string(), after, limit),
        };
        // The cursor stays, so the reader loses nothing by trying again.
        Some(page.unwrap_or_else(|error| {
            tracing::error!(%stream, "cannot be read: {error}");
            Page { entries: Vec::new(), next: after, missed: 0 }
        }))
    }

    /// Whether [`Self::read`] would give an empty page, as far as that can be told without blocking.
    pub(crate) fn surely_ends_at(&self, stream: &Stream, cursor: u64) -> bool {
        let is_known = match stream {
            Stream::Readings(_) => false,
            Stream::Matches(name) | Stream::Alarms(name) => {
                self.requests.read().expect("no writer panics").contains(name)
            }
            Stream::Notices => true,
        };
        is_known && self.storage.last(&stream.to_string()) == cursor
    }

    fn entries(&self, stream: &str, after: u64, limit: usize) -> io::Result<Page> {
        let last = self.storage.last(stream);
        let mut entries = self.storage.entries(stream, after, last, limit.max(1))?;
        let start = entries.first().map_or(last, |(first, _)| first - 1);
        entries.truncate(limit);
        // Damage can leave holes within a page, and retention one before it.
        let next = entries.last().map_or(start, |(last, _)| *last);
        Ok(Page { next, missed: next.saturating_sub(after) - entries.len() as u64, entries })
    }

    /// Stores a small document, or with None deletes it. It is on disk when this returns, and after an
    /// error it never will be.
    pub(crate) fn keep(
        self: &Arc<Self>,
        table: &str,
        key: &str,
        document: Option<&Value>,
    ) -> Result<(), Unstored> {
        self.put(table, [(key.to_owned(), document.map(Value::to_string))])
    }

    /// A table's stored documents, by key. It reads the disk, so keep what is needed often.
    pub(crate) fn kept(&self, table: &str) -> BTreeMap<String, Value> {
        let parsed = |(key, text): (String, String)| Ok((key, serde_json::from_str(&text)?));
        let documents = self.storage.documents(table).and_then(|all| all.into_iter().map(parsed).collect());
        documents.unwrap_or_else(|error| {
            self.announce(
                "storage_failing",
                "storage",
                &format!("the stored {table} cannot be read: {error}"),
            );
            BTreeMap::new()
        })
    }

    /// Adds a notice, and logs and counts it. It does not wait for the disk.
    pub(crate) fn announce(&self, kind: &str, subject: &str, detail: &str) {
        logs::notice(kind, subject, detail);
        measures::count_notice(kind);
        let notice = wire::announcement(kind, subject, wall_clock(), detail);
        self.core().append(&Stream::Notices, notice.to_string());
    }

    /// False in a restored copy, until an operator turns them on. `news` signals a change.
    pub(crate) fn outputs_enabled(&self) -> bool {
        self.outputs_enabled.load(SeqCst)
    }

    pub(crate) fn enable_outputs(self: &Arc<Self>, enabled: bool) -> Result<(), Unstored> {
        let _changing = self.changing.lock().expect("no change panics");
        self.put(SERVER, [(OUTPUTS_OFF.to_owned(), (!enabled).then(String::new))])?;
        if self.outputs_enabled.swap(enabled, SeqCst) != enabled {
            let detail = format!("an operator has turned the outputs {}", if enabled { "on" } else { "off" });
            self.announce("outputs", "server", &detail);
        }
        Ok(())
    }
}
