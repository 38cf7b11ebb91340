//! The interface between a driver and its process's store of documents and streams.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use eventloom_model::{BadInput, Timestamp};
use eventloom_runtime::{LogLoad, MOST_AHEAD};
use eventloom_storage::{
    Batch, Change, Damage, Entries, Fact, Logged, Retention, Selection, Storage, Stored,
};

/// A single server's data folder, a cluster process's scratch file, or memory in a simulation.
///
/// Each method does what [`Storage`]'s of that name does.
pub(crate) trait LocalStore: Send + Sync {
    /// The data folder, for what only files have: the history of readings, retention, damage and backups.
    fn folder(&self) -> io::Result<&Storage>;

    fn commit(&self, batch: &Batch) -> io::Result<()>;
    fn checkpoint(&self, now: Timestamp, documents: &[Change]) -> io::Result<()>;
    fn put_unlogged(&self, documents: &[Change]) -> io::Result<()>;
    fn health(&self) -> io::Result<()>;
    fn recover(&self) -> io::Result<()>;

    /// Visits the facts that a restart needs, in their order.
    fn needed_facts(&self, visit: &mut dyn FnMut(Fact)) -> io::Result<()>;

    /// Visits the stored readings of some services and times, each with its arrival, in their order.
    fn readings(
        &self,
        services: &BTreeSet<&str>,
        times: Times,
        visit: &mut dyn FnMut(Timestamp, Logged),
    ) -> io::Result<()>;
    fn marks(&self, ends: Times, visit: &mut dyn FnMut(Fact)) -> io::Result<()>;

    fn document(&self, table: &str, key: &str) -> io::Result<Option<String>>;
    fn visit_documents(&self, table: &str, visit: &mut VisitDocument) -> io::Result<()>;
    fn all_documents(&self) -> io::Result<Vec<Change>>;

    fn last(&self, stream: &str) -> u64;
    fn lasts(&self) -> BTreeMap<String, u64>;
    fn entries(&self, stream: &str, after: u64, last: u64, limit: usize) -> io::Result<Entries>;
    fn begin_streams(&self, cursors: &BTreeMap<String, u64>) -> io::Result<()>;

    fn documents(&self, table: &str) -> io::Result<Vec<(String, String)>> {
        let mut found = Vec::new();
        self.visit_documents(table, &mut |key, text| {
            found.push((key.into(), text.into()));
            Ok(())
        })?;
        Ok(found)
    }

    /// Whether it has ever had facts that [`Self::needed_facts`] does not show.
    fn has_older_facts(&self) -> bool {
        self.folder().is_ok_and(|folder| folder.first_needed().max(folder.span().start) > 0)
    }

    /// Records in `load` what retention has dropped of its service, which has this shape.
    fn note_dropped(&self, load: &mut LogLoad, shape: u32) -> io::Result<()> {
        let Ok(folder) = self.folder() else { return Ok(()) };
        let service = load.service().id.clone();
        if let Some(columns) = folder.last_dropped(&service, shape)? {
            for (column, last) in columns.into_iter().enumerate().filter_map(|(at, one)| Some((at, one?))) {
                load.note_last_dropped(column, last.arrival, last.time, last.value);
            }
            return Ok(());
        }
        // The oldest reading that is kept may have come late, so only arrivals bound the times of those before it.
        let mut is_whole = false;
        folder.readings(&[&*service].into(), &Selection::ALL, |Stored { logged, .. }| {
            is_whole = logged.places.iter().max() == Some(&1);
            logged.places.iter().all(|place| *place == 0)
        })?;
        if let Some(arrival) = folder.dropped_before()?.filter(|_| !is_whole) {
            load.note_lost(arrival + MOST_AHEAD);
        }
        Ok(())
    }

    fn take_damage(&self) -> Vec<Damage> {
        self.folder().map(Storage::take_damage).unwrap_or_default()
    }

    fn unusable(&self, error: &io::Error) -> BadInput {
        self.folder()
            .map_or_else(|_| BadInput::new(error.to_string(), "try again"), |folder| folder.unusable(error))
    }

    fn has_lost_records(&self) -> bool {
        self.folder().is_ok_and(Storage::has_lost_records)
    }
}

pub(crate) type Times = RangeInclusive<Timestamp>;

/// Takes a key and its document.
pub(crate) type VisitDocument<'a> = dyn FnMut(&str, &str) -> io::Result<()> + 'a;

/// Makes an empty store that ends with its process.
pub(crate) type Scratch = fn(Retention) -> io::Result<Arc<dyn LocalStore>>;

/// The [`Scratch`] of a real process.
pub(crate) fn scratch_file(retention: Retention) -> io::Result<Arc<dyn LocalStore>> {
    Ok(Arc::new(Storage::scratch(retention)?))
}

impl LocalStore for Storage {
    fn folder(&self) -> io::Result<&Storage> {
        Ok(self)
    }

    fn commit(&self, batch: &Batch) -> io::Result<()> {
        Storage::commit(self, batch)
    }

    fn checkpoint(&self, now: Timestamp, documents: &[Change]) -> io::Result<()> {
        Storage::checkpoint(self, now, documents)
    }

    fn put_unlogged(&self, documents: &[Change]) -> io::Result<()> {
        Storage::put_unlogged(self, documents)
    }

    fn health(&self) -> io::Result<()> {
        Storage::health(self)
    }

    fn recover(&self) -> io::Result<()> {
        Storage::recover(self)
    }

    fn needed_facts(&self, visit: &mut dyn FnMut(Fact)) -> io::Result<()> {
        self.facts(self.first_needed(), |_, fact| {
            visit(fact);
            true
        })
    }

    fn readings(
        &self,
        services: &BTreeSet<&str>,
        times: Times,
        visit: &mut dyn FnMut(Timestamp, Logged),
    ) -> io::Result<()> {
        Storage::readings(self, services, &Selection { times, ..Selection::ALL }, |stored| {
            visit(stored.arrival, stored.logged);
            true
        })
    }

    fn marks(&self, ends: Times, visit: &mut dyn FnMut(Fact)) -> io::Result<()> {
        Storage::marks(self, ends, visit)
    }

    fn document(&self, table: &str, key: &str) -> io::Result<Option<String>> {
        Storage::document(self, table, key)
    }

    fn visit_documents(&self, table: &str, visit: &mut VisitDocument) -> io::Result<()> {
        Storage::visit_documents(self, table, visit)
    }

    fn all_documents(&self) -> io::Result<Vec<Change>> {
        Storage::all_documents(self)
    }

    fn last(&self, stream: &str) -> u64 {
        Storage::last(self, stream)
    }

    fn lasts(&self) -> BTreeMap<String, u64> {
        Storage::lasts(self)
    }

    fn entries(&self, stream: &str, after: u64, last: u64, limit: usize) -> io::Result<Entries> {
        Storage::entries(self, stream, after, last, limit)
    }

    fn begin_streams(&self, cursors: &BTreeMap<String, u64>) -> io::Result<()> {
        Storage::begin_streams(self, cursors)
    }
}
