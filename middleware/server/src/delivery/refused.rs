//! A subscription's dead letters: the entries that its receiver has permanently refused.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::sink::Refusal;
use crate::worker::{Core, Driver};
use crate::{Unstored, wall_clock};

/// The most refused entries that are kept. At this limit, a refusal blocks the subscription like any other failure.
pub(super) const MOST_REFUSED: usize = 10_000;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct RefusedEntry {
    /// The delivery id.
    pub id: String,
    /// Its place in the stream.
    pub cursor: u64,
    time: String,
    reason: String,
    #[schema(value_type = Object)]
    pub entry: Value,
}

/// One subscription's stored refused entries. Its methods block.
pub(super) struct Refused {
    driver: Arc<Driver>,
    table: String,
    count: AtomicUsize,
}

impl Refused {
    pub fn load(driver: Arc<Driver>, subscription: &str) -> Arc<Self> {
        let table = format!("refused/{subscription}");
        Arc::new(Self { count: driver.kept(&table).len().into(), driver, table })
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<RefusedEntry> {
        let entries =
            self.driver.kept(&self.table).into_values().filter_map(|json| serde_json::from_value(json).ok());
        let mut entries: Vec<RefusedEntry> = entries.collect();
        entries.sort_by_key(|entry| entry.cursor);
        entries
    }

    pub fn add(&self, refusals: &[Refusal]) -> Result<(), Unstored> {
        self.change(refusals.iter().map(|(message, reason)| {
            let (id, entry) = (message.id.clone(), serde_json::from_str(&message.entry).unwrap_or_default());
            let time = wall_clock().to_string();
            (
                &*message.id,
                Some(json!(RefusedEntry { id, cursor: message.cursor, time, reason: reason.clone(), entry })),
            )
        }))
    }

    pub fn remove<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<(), Unstored> {
        self.change(ids.map(|id| (id, None)))
    }

    fn change<'a>(&self, changes: impl Iterator<Item = (&'a str, Option<Value>)>) -> Result<(), Unstored> {
        let was_kept =
            |id: &str| self.driver.storage().document(&self.table, id).is_ok_and(|found| found.is_some());
        let changes: Vec<_> = changes.map(|(id, entry)| (id, was_kept(id), entry)).collect();
        let store = |core: &mut Core, _| {
            changes.iter().for_each(|(id, _, entry)| core.keep(&self.table, id, entry.as_ref()))
        };
        self.driver.commit(store)?;
        let growth =
            changes.iter().map(|(_, was_kept, entry)| isize::from(entry.is_some()) - isize::from(*was_kept));
        self.count.store(self.count().saturating_add_signed(growth.sum()), Relaxed);
        Ok(())
    }
}
