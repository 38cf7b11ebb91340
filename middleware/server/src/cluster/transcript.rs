//! Converts a single server's data folder into a cluster's journal.
//!
//! The streams and the log become entries, a commit says that all of them have been evaluated, and the deferred
//! readings follow. The documents go into a snapshot that precedes all of those.

use std::collections::BTreeMap;
use std::io;

use eventloom_model::Timestamp;
use eventloom_runtime::PartitionAssignment;
use eventloom_storage::{Change, Fact, Logged, Storage, unpack};
use tokio::runtime::Handle;

use super::bundle::Bundle;
use super::entry::{Commit, Deed, Mark, Section, Topic};
use super::fences::Fences;
use super::journal::Journal;
use super::ledger::Totals;
use super::manifest::SnapshotManifest;
use super::migration::Migration;
use super::readings::cursor;
use super::snapshot::Snapshot;
use crate::durability::stored::{ALIVE, BACKLOG, SERVER, parse};
use crate::durability::{Documents, Recovery};
use crate::{Config, Stream, wall_clock, wire};

/// An entry ends once it reaches the limit on bytes or the limit on facts.
const ENTRY_BYTES: usize = 1 << 20;
const ENTRY_FACTS: u64 = 20_000;

pub(super) struct Transcript<'a> {
    journal: &'a Journal,
    storage: &'a Storage,
    /// The journal's last position before it began, and now.
    base: u64,
    position: u64,
    /// The manifest's revision, which is unchanged unless another restore has begun.
    revision: u64,
    bytes: u64,
    /// By service: its partition and its shape.
    services: BTreeMap<String, (u16, u32)>,
    /// The readings for the next entry.
    bundle: Bundle,
}

pub(super) fn overtaken() -> io::Error {
    io::Error::other("another restore has begun")
}

/// Its methods block.
impl<'a> Transcript<'a> {
    pub fn new(journal: &'a Journal, storage: &'a Storage, base: u64, revision: u64) -> Self {
        let (bytes, services, bundle) = Default::default();
        Self { journal, storage, base, position: base, revision, bytes, services, bundle }
    }

    /// Writes the journal. Returns the snapshot, and messages for the operator.
    pub fn write(mut self, config: &Config) -> io::Result<(Snapshot, Vec<String>)> {
        let (partitions, documents) = (self.journal.partitions, Documents::load(self.storage)?);
        let share = Some(PartitionAssignment::new(partitions, [].into()));
        let Recovery { restart, mut shapes, .. } =
            Recovery::begin(config, share, wall_clock(), &documents, &documents)?;
        for (id, service) in restart.catalog().services() {
            let place = (restart.node().partition(id), shapes.of(restart.catalog(), id));
            self.services.insert(service.id.to_string(), place);
        }
        let mut migration = Migration::new(self.storage.all_documents()?, cursor(self.base + 1, 0))?;
        let (cursors, mut remarks) = (self.write_streams()?, Vec::from_iter(migration.remark_on_peers()));
        self.write_notices(&remarks)?;
        let (arrival, deleted) = self.write_log(&mut migration)?;
        let alive = documents.get(SERVER, ALIVE).map(|time| parse::<i64>(ALIVE, time)).transpose()?;
        let marks = (0..partitions).map(|one| (one, Mark { after: self.base, ..Mark::START })).collect();
        let commit = Commit {
            // Nobody has claimed anything yet.
            claim: 0,
            partitions: (0..partitions).collect(),
            through: self.position,
            clock: arrival.map(|time| time.0).max(alive).unwrap_or(wall_clock().0),
            backlog: migration.had_backlog,
            marks: Some(marks),
            needed: Some(self.base),
            judged: None,
        };
        self.write_given(&commit, &migration, &deleted)?;
        self.write_backlog()?;
        if self.bytes > config.storage.log_size.saturating_add(config.storage.history_size) / 2 {
            remarks.push(
                "the backup takes more than half of storage.log_size and storage.history_size together; \
                 once the journal reaches that limit, all of the backup's readings and history are dropped \
                 at once"
                    .into(),
            );
        }
        let mut fences = Fences::new(partitions);
        fences.position = self.base;
        let totals = Totals { time: wall_clock().0, ..Totals::new(partitions) };
        Ok((Snapshot { fences, totals, cursors, documents: migration.documents(commit.through)? }, remarks))
    }

    fn append(&mut self, deed: Deed, sections: Vec<Section>) -> io::Result<()> {
        self.bytes += sections.iter().map(|section| section.size as u64).sum::<u64>();
        self.position += 1;
        Handle::current().block_on(async {
            let is_alone = SnapshotManifest::read(&self.journal.broker).await?.revision == self.revision
                && self.journal.append(deed, sections).await? == self.position;
            is_alone.then_some(()).ok_or_else(overtaken)
        })
    }

    fn append_to_streams(&mut self, appends: &[Change]) -> io::Result<()> {
        self.append(Deed::Write { leader: None }, vec![Section::of_changes(Topic::Streams, appends)])
    }

    /// Writes the streams, and returns each stream's cursor before its first entry.
    fn write_streams(&mut self) -> io::Result<BTreeMap<String, u64>> {
        let (storage, mut appends, mut bytes) = (self.storage, Vec::new(), 0);
        let mut cursors = storage.lasts();
        storage.visit_entries(|stream, cursor, time, text| {
            cursors.get_mut(stream).into_iter().for_each(|before| *before = (cursor - 1).min(*before));
            appends.push(Change::Append { stream: stream.into(), time, text: text.into() });
            bytes += text.len();
            if bytes >= ENTRY_BYTES {
                bytes = 0;
                self.append_to_streams(&std::mem::take(&mut appends))?;
            }
            Ok(())
        })?;
        self.append_to_streams(&appends).map(|()| cursors)
    }

    fn write_notices(&mut self, remarks: &[String]) -> io::Result<()> {
        let outputs = r#"outputs are off; turn them on with PUT /api/v1/outputs and {"enabled": true}"#;
        let news = [("restart", "a backup has been restored into this cluster"), ("outputs", outputs)];
        let notice = |(kind, detail)| {
            let (stream, time) = (Stream::Notices.to_string(), wall_clock());
            Change::Append {
                stream,
                time,
                text: wire::announcement(kind, "server", time, detail).to_string(),
            }
        };
        let news = news.into_iter().chain(remarks.iter().map(|remark| ("peer_down", &**remark)));
        self.append_to_streams(&news.map(notice).collect::<Vec<_>>())
    }

    /// Visits the whole log, up to the first error.
    fn scan(&mut self, mut visit: impl FnMut(&mut Self, u64, Fact) -> io::Result<()>) -> io::Result<()> {
        let (storage, mut outcome) = (self.storage, Ok(()));
        storage.facts(storage.span().start, |position, fact| {
            outcome = visit(self, position, fact);
            outcome.is_ok()
        })?;
        outcome
    }

    /// Adds a reading to the next entry. Returns its cursor, or None if its service is gone.
    fn gather(&mut self, arrival: Option<Timestamp>, logged: Logged) -> Option<u64> {
        let (partition, _) = self.services.get(logged.service)?;
        Some(cursor(self.position + 1, self.bundle.add(*partition, arrival, logged)))
    }

    fn is_full(&self) -> bool {
        self.bundle.readings() >= ENTRY_FACTS
    }

    fn append_readings(&mut self, deed: Deed) -> io::Result<()> {
        let sections = std::mem::take(&mut self.bundle).into_sections();
        self.append(deed, sections.collect())
    }

    /// Writes the log. Returns the last arrival and, by request, the log's position at its last deletion.
    fn write_log(
        &mut self,
        migration: &mut Migration,
    ) -> io::Result<(Option<Timestamp>, BTreeMap<String, u64>)> {
        let (mut arrival, mut deleted) = (None, BTreeMap::new());
        self.scan(|own, position, fact| {
            match fact {
                Fact::Arrival(time) => arrival = Some(time),
                Fact::Reading(logged) if arrival.is_some() => {
                    if own.services.get(logged.service).is_some_and(|(_, shape)| *shape == logged.shape) {
                        migration.note_extent(&logged);
                    }
                    own.gather(arrival, logged).inspect(|cursor| migration.note(&logged, position, *cursor));
                }
                Fact::Deleted { request } => _ = deleted.insert(request.to_owned(), position),
                Fact::Interleaving(_) | Fact::Reading(_) | Fact::Given(_) => {}
            }
            if own.is_full() { own.append_readings(Deed::Restored) } else { Ok(()) }
        })?;
        self.append_readings(Deed::Restored).map(|()| (arrival, deleted))
    }

    fn write_given(
        &mut self,
        commit: &Commit,
        migration: &Migration,
        deleted: &BTreeMap<String, u64>,
    ) -> io::Result<()> {
        let (mut facts, mut count) = (Vec::new(), 0);
        let append = |own: &mut Self, facts: Vec<u8>| {
            own.append(Deed::Commit(commit.clone()), vec![Section::new(Topic::Given, facts)])
        };
        self.scan(|own, position, fact| {
            let Fact::Given(mut given) = fact else { return Ok(()) };
            if deleted.get(given.request).is_some_and(|deleted| position < *deleted) {
                return Ok(());
            }
            given.number = migration.renumber(given.request, given.key, given.number);
            Fact::Given(given).write(&mut facts);
            count += 1;
            if count % ENTRY_FACTS == 0 { append(own, std::mem::take(&mut facts)) } else { Ok(()) }
        })?;
        append(self, facts)
    }

    fn write_backlog(&mut self) -> io::Result<()> {
        // The time since the backup was taken does not count as sensor silence.
        self.journal.note_stall();
        self.storage.visit_documents(BACKLOG, |_, text| {
            unpack(text.split_once(' ').unwrap_or_default().1, |fact| {
                if let Fact::Reading(logged) = fact {
                    self.gather(None, logged);
                }
            })?;
            if self.is_full() { self.append_readings(Deed::Readings) } else { Ok(()) }
        })?;
        self.append_readings(Deed::Readings)
    }
}
