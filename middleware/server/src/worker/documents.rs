//! Steps that wait for the disk, and the small documents that the rest of the server stores.

use std::collections::BTreeMap;

use eventloom_model::Timestamp;
use eventloom_storage::Change;
use serde_json::Value;

use crate::worker::{Core, Driver, Receipt};
use crate::{Stream, Unstored, logs, measures, wall_clock, wire};

impl Driver {
    /// Like [`Self::drive`], but returns only once it is all on disk. After an error, either `act` has
    /// not run, or what it did will be stored before anything else is.
    pub fn commit<T>(&self, act: impl FnOnce(&mut Core, Timestamp) -> T) -> Result<T, Unstored> {
        let (result, receipt) = self.begin_commit(act)?;
        super::wait_for(&receipt).map(|()| result)
    }

    /// Like [`Self::commit`], but leaves it to the caller to wait for the receipt.
    pub fn begin_commit<T>(
        &self,
        act: impl FnOnce(&mut Core, Timestamp) -> T,
    ) -> Result<(T, Receipt), Unstored> {
        self.drive(|core, now| match core.refusal() {
            Some(refusal) => Err(refusal.clone()),
            None => Ok((act(core, now), core.pending().receipt())),
        })
    }

    /// Waits until all that has happened is on disk.
    pub fn flush(&self) -> Result<(), Unstored> {
        self.commit(|_, _| ())
    }

    /// Stores documents, or with None deletes them. After an error none of it has happened, or ever will.
    pub fn put(
        &self,
        table: &str,
        documents: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Result<(), Unstored> {
        self.commit(|core, _| {
            for (key, text) in documents {
                core.pending().batch().propose(Change::Put { table: table.into(), key, text });
            }
        })
    }

    /// Stores a small document, or with None deletes it. It is on disk when this returns, and after an
    /// error it never will be.
    pub fn keep(&self, table: &str, key: &str, document: Option<&Value>) -> Result<(), Unstored> {
        self.put(table, [(key.to_owned(), document.map(Value::to_string))])
    }

    /// A table's stored documents, by key. It reads the disk, so keep what is needed often.
    pub fn kept(&self, table: &str) -> BTreeMap<String, Value> {
        let parsed = |(key, text): (String, String)| Ok((key, serde_json::from_str(&text)?));
        let documents = self.storage().documents(table).and_then(|all| all.into_iter().map(parsed).collect());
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
    pub fn announce(&self, kind: &str, subject: &str, detail: &str) {
        logs::notice(kind, subject, detail);
        measures::count_notice(kind);
        let notice = wire::announcement(kind, subject, wall_clock(), detail);
        self.core().append(&Stream::Notices, notice.to_string());
    }
}
