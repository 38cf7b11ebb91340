//! The documents that a node is built from, in memory.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use eventloom_storage::Change;

use super::stored::{ALARMS, ESCALATIONS, INSTANCES, REGISTRY, REQUESTS, SERVER, SILENCES, SOURCES, UNITS};
use crate::worker::LocalStore;

const TABLES: [&str; 9] =
    [REGISTRY, UNITS, SOURCES, REQUESTS, INSTANCES, ALARMS, SILENCES, ESCALATIONS, SERVER];

type Table = BTreeMap<Arc<str>, Arc<str>>;

/// Documents by table. A clone shares each table until that changes.
#[derive(Clone, Default)]
pub(crate) struct Documents(BTreeMap<&'static str, Arc<Table>>);

impl Documents {
    pub fn load(storage: &dyn LocalStore) -> io::Result<Self> {
        let mut documents = Self::default();
        for name in TABLES {
            let mut table = Table::new();
            storage.visit_documents(name, &mut |key, text| Ok(_ = table.insert(key.into(), text.into())))?;
            documents.0.insert(name, table.into());
        }
        Ok(documents)
    }

    pub fn apply(&mut self, change: &Change) {
        let Change::Put { table, key, text } = change else { return };
        let Some(name) = TABLES.into_iter().find(|name| name == table) else { return };
        let table = Arc::make_mut(self.0.entry(name).or_default());
        match text {
            Some(text) => table.insert(key.as_str().into(), text.as_str().into()),
            None => table.remove(key.as_str()),
        };
    }

    pub fn get(&self, table: &str, key: &str) -> Option<&str> {
        self.0.get(table)?.get(key).map(|text| &**text)
    }

    /// Sorted by key.
    pub fn table(&self, table: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.get(table).into_iter().flat_map(|table| table.iter()).map(|(key, text)| (&**key, &**text))
    }
}
