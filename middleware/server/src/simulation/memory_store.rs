//! A data folder in memory, which can be full, and can lose power between any two writes. It has no retention.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use eventloom_model::Timestamp;
use eventloom_storage::{Batch, Change, Entries, Fact, Logged, Storage, read_facts};

use crate::worker::{LocalStore, Times, VisitDocument};

#[derive(Default)]
pub(crate) struct MemoryStore(Mutex<State>);

type Documents = BTreeMap<String, BTreeMap<String, Arc<str>>>;

#[derive(Default)]
struct State {
    facts: Vec<u8>,
    /// By table and key.
    documents: Documents,
    /// Those that outlast a crash.
    synced: Documents,
    /// By stream: the cursor before its first entry, and its entries.
    streams: BTreeMap<String, (u64, Vec<Arc<str>>)>,
    is_full: bool,
    /// After this many more writes, all further writes are lost.
    writes_left: Option<u8>,
}

impl MemoryStore {
    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.0)
    }

    pub fn set_full(&self, is_full: bool) {
        self.state().is_full = is_full;
    }

    pub fn lose_power_after(&self, writes: u8) {
        self.state().writes_left.get_or_insert(writes);
    }

    /// Whether its process is dead, though the process does not know it yet.
    pub fn has_lost_power(&self) -> bool {
        self.state().writes_left == Some(0)
    }

    pub fn restore_power(&self) {
        let state = &mut *self.state();
        (state.writes_left, state.documents) = (None, state.synced.clone());
    }

    fn write(&self, act: impl FnOnce(&mut State)) -> io::Result<()> {
        self.recover()?;
        let state = &mut *self.state();
        if state.writes_left != Some(0) {
            state.writes_left = state.writes_left.map(|left| left - 1);
            act(state);
        }
        Ok(())
    }
}

/// Applies the changes that are to documents.
fn put<'a>(documents: &mut Documents, changes: impl IntoIterator<Item = &'a Change>) {
    for change in changes {
        let Change::Put { table, key, text } = change else { continue };
        let table = documents.entry(table.clone()).or_default();
        match text {
            Some(text) => table.insert(key.clone(), text.as_str().into()),
            None => table.remove(key),
        };
    }
}

impl LocalStore for MemoryStore {
    fn folder(&self) -> io::Result<&Storage> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn commit(&self, batch: &Batch) -> io::Result<()> {
        self.write(|state| {
            state.facts.extend_from_slice(batch.facts());
            put(&mut state.documents, batch.changes());
            put(&mut state.synced, batch.changes());
            for change in batch.changes() {
                match change {
                    Change::Append { stream, text, .. } => {
                        state.streams.entry(stream.clone()).or_default().1.push(text.as_str().into())
                    }
                    Change::Clear { stream } => _ = state.streams.remove(stream),
                    Change::Put { .. } => {}
                }
            }
        })
    }

    fn checkpoint(&self, _: Timestamp, documents: &[Change]) -> io::Result<()> {
        self.write(|state| {
            put(&mut state.documents, documents);
            state.synced = state.documents.clone();
        })
    }

    fn put_unlogged(&self, documents: &[Change]) -> io::Result<()> {
        self.write(|state| put(&mut state.documents, documents))
    }

    fn health(&self) -> io::Result<()> {
        Ok(())
    }

    fn recover(&self) -> io::Result<()> {
        if self.state().is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn needed_facts(&self, visit: &mut dyn FnMut(Fact)) -> io::Result<()> {
        read_facts(&self.state().facts, visit)
    }

    fn readings(
        &self,
        services: &BTreeSet<&str>,
        times: Times,
        visit: &mut dyn FnMut(Timestamp, Logged),
    ) -> io::Result<()> {
        let mut arrival = Timestamp::MIN;
        self.needed_facts(&mut |fact| match fact {
            Fact::Arrival(time) => arrival = time,
            Fact::Reading(one) if services.contains(one.service) && times.contains(&one.reading.time) => {
                visit(arrival, one)
            }
            _ => {}
        })
    }

    fn marks(&self, _: Times, visit: &mut dyn FnMut(Fact)) -> io::Result<()> {
        self.needed_facts(visit)
    }

    fn visit_documents(&self, table: &str, visit: &mut VisitDocument) -> io::Result<()> {
        self.state().documents.get(table).into_iter().flatten().try_for_each(|(key, text)| visit(key, text))
    }

    fn document(&self, table: &str, key: &str) -> io::Result<Option<String>> {
        Ok(self.state().documents.get(table).and_then(|table| table.get(key).map(|text| text.to_string())))
    }

    fn all_documents(&self) -> io::Result<Vec<Change>> {
        let mut all = Vec::new();
        for (table, documents) in &self.state().documents {
            for (key, text) in documents.clone() {
                all.push(Change::Put { table: table.clone(), key, text: Some(text.to_string()) });
            }
        }
        Ok(all)
    }

    fn last(&self, stream: &str) -> u64 {
        self.state().streams.get(stream).map_or(0, |(before, entries)| before + entries.len() as u64)
    }

    fn lasts(&self) -> BTreeMap<String, u64> {
        let streams: Vec<_> = self.state().streams.keys().cloned().collect();
        streams.iter().map(|stream| (stream.clone(), self.last(stream))).collect()
    }

    fn begin_streams(&self, cursors: &BTreeMap<String, u64>) -> io::Result<()> {
        self.state()
            .streams
            .extend(cursors.iter().map(|(stream, last)| (stream.clone(), (*last, Vec::new()))));
        Ok(())
    }

    fn entries(&self, stream: &str, after: u64, last: u64, limit: usize) -> io::Result<Entries> {
        let state = self.state();
        let Some((before, entries)) = state.streams.get(stream) else { return Ok(Entries::new()) };
        let wanted = (before + 1..).zip(entries).filter(|(cursor, _)| (after + 1..=last).contains(cursor));
        Ok(wanted.take(limit).map(|(cursor, text)| (cursor, text.clone())).collect())
    }
}
