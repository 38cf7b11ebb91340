//! An open data folder. One thread writes to it, and any may read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::Duration;

use eventloom_model::{BadInput, Timestamp};

use crate::batch::{Batch, COMMIT, Change, Fact, FactReader};
use crate::damage::Damage;
use crate::folder::{self, FORMAT_FILE, LOG_FOLDER, SNAPSHOT_FILE};
use crate::log::{Log, lock};
use crate::state::{Entries, State, Tables};
use crate::{record, replay, snapshot};

/// The log is dropped a segment at a time, so it is kept in at least so many.
const FEWEST_SEGMENTS: u32 = 8;
const LARGEST_SEGMENT: u64 = 16 << 20;
/// After a failure, writing goes on only once there is this much room, lest it fail again at once.
const HEADROOM: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub log_bytes: u64,
    /// For the text of all streams together.
    pub stream_bytes: u64,
}

pub struct Storage {
    /// None for a scratch copy.
    folder: Option<PathBuf>,
    retention: Retention,
    pub(crate) log: Log,
    /// None if it could not be opened again after a failure.
    state: RwLock<Option<State>>,
    /// Why the state is behind the log, if it is.
    behind: Mutex<Option<String>>,
    /// Each stream's last cursor. A reader that is up to date need not touch the database.
    pub(crate) lasts: Mutex<BTreeMap<String, u64>>,
    /// Up to this position, the state needs nothing from the log after a crash.
    synced: AtomicU64,
    /// The position of the snapshot. The log after it is needed to rebuild the state.
    covered: AtomicU64,
    _lock: Option<File>,
}

impl Storage {
    /// Creates the folder, or recovers it from however the last server ended.
    pub fn open(folder: &Path, retention: Retention) -> Result<Self, BadInput> {
        let held = folder::lock(folder)?;
        let was_damaged = folder::check_format(folder)?;
        let storage = Self::open_held(folder, retention, Some(held))
            .map_err(|error| folder::unusable(folder, &error))?;
        if was_damaged {
            storage.log.note(Damage::Rewritten(FORMAT_FILE));
        }
        Ok(storage)
    }

    /// Streams and documents that are stored elsewhere too. It has no log, and ends with the process.
    pub fn scratch(retention: Retention) -> io::Result<Self> {
        let (state, log) = (Some(State::scratch()?).into(), Log::none());
        let (behind, lasts, synced, covered) = Default::default();
        Ok(Self { folder: None, retention, log, state, behind, lasts, synced, covered, _lock: None })
    }

    /// With no `held` lock, the caller has it.
    pub(crate) fn open_held(folder: &Path, retention: Retention, held: Option<File>) -> io::Result<Self> {
        let mut log = Log::open(folder.join(LOG_FOLDER))?;
        let (covered, is_snapshot_damaged) = match snapshot::read(folder, |_| Ok(())) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => (0, true),
            position => (position?.unwrap_or(0), false),
        };
        let state = replay::open_state(folder, &mut log, covered)?;
        let storage = Self {
            folder: Some(folder.into()),
            retention,
            log,
            state: Some(state).into(),
            behind: Mutex::default(),
            lasts: Mutex::default(),
            synced: AtomicU64::new(0),
            covered: covered.into(),
            _lock: held,
        };
        storage.catch_up()?;
        if is_snapshot_damaged {
            storage.log.note(Damage::Rewritten(SNAPSHOT_FILE));
        }
        storage.cover(if is_snapshot_damaged { u64::MAX } else { storage.span().start });
        Ok(storage)
    }

    /// Renews the snapshot if it is from before a position. On a full disk it cannot, and retention must still
    /// make room, so a failure only means that the next call tries again.
    fn cover(&self, position: u64) {
        if let Some(folder) = self.folder.as_ref().filter(|_| self.covered.load(SeqCst) < position)
            && let Ok(covered) = self.with_state(|state| snapshot::write(folder, state))
        {
            self.covered.store(covered, SeqCst);
        }
    }

    /// The damage that has been found since the last call. Damage to the log is found when that part is read.
    pub fn take_damage(&self) -> Vec<Damage> {
        let mut found = self.log.damage().take();
        for damage in &mut found {
            let Damage::Lost { positions, after, before, .. } = damage else { continue };
            let start = self.segments().iter().map(|one| one.start).rfind(|start| *start < positions.start);
            // Without these times it is still worth reporting.
            _ = self.facts(start.unwrap_or(0), |position, fact| {
                if let Fact::Arrival(time) = fact {
                    *if position <= positions.start { &mut *after } else { &mut *before } = Some(time);
                }
                before.is_none() && position < positions.end.saturating_add(LARGEST_SEGMENT)
            });
        }
        found
    }

    /// Whether any part of the log that has been read was beyond repair.
    pub fn has_lost_records(&self) -> bool {
        self.log.damage().has_losses()
    }

    /// Words an error from reading this folder for the person who starts the server.
    pub fn unusable(&self, error: &io::Error) -> BadInput {
        folder::unusable(&self.folder.clone().unwrap_or_else(std::env::temp_dir), error)
    }

    pub(crate) fn with_state<T>(&self, work: impl FnOnce(&State) -> io::Result<T>) -> io::Result<T> {
        let state = self.state.read().unwrap_or_else(PoisonError::into_inner);
        work(state.as_ref().ok_or_else(|| io::Error::other("its database is closed after a failed write"))?)
    }

    /// Applies what the log has and the state lacks.
    fn catch_up(&self) -> io::Result<()> {
        self.with_state(|state| {
            replay::catch_up(state, &self.log)?;
            self.synced.store(self.span().end, SeqCst);
            *lock(&self.lasts) = state.lasts()?;
            Ok(())
        })
    }

    /// The database refuses everything after one failed write, until it is opened again.
    fn reopen(&self) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        *state = None;
        *state = Some(State::open(folder)?);
        Ok(())
    }

    pub(crate) fn write_state<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&mut Tables) -> Result<T, redb::Error>,
    ) -> io::Result<T> {
        self.health()?;
        self.with_state(|state| state.write(durable, work)).inspect_err(|error| {
            *lock(&self.behind) = Some(error.to_string());
            // For the sake of readers. If it fails, `recover` tries again.
            _ = self.reopen();
        })
    }

    /// An error if the last commit is safe in the log but not yet readable.
    pub fn health(&self) -> io::Result<()> {
        lock(&self.behind).clone().map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    /// Call it after any failure, until it succeeds.
    pub fn recover(&self) -> io::Result<()> {
        self.log.probe(HEADROOM)?;
        if self.health().is_err() {
            self.catch_up().inspect_err(|_| _ = self.reopen())?;
            *lock(&self.behind) = None;
        }
        Ok(())
    }

    /// The batch is on disk if this succeeds, and none of it otherwise.
    pub fn commit(&self, batch: &Batch) -> io::Result<()> {
        self.health()?;
        if batch.is_empty() {
            return Ok(());
        }
        if self.folder.is_some() {
            self.append(batch)?;
        }
        let changes = batch.changes.iter().map(|(change, _)| change);
        if batch.changes.is_empty() {
            return Ok(());
        }
        // It is stored, come what may. A failure from here on shows in `health`.
        let changed = self.write_state(false, |tables| tables.apply(changes, self.log.last().end));
        let mut lasts = lock(&self.lasts);
        for (stream, last) in changed.unwrap_or_default() {
            match lasts.get_mut(stream) {
                _ if last == 0 => _ = lasts.remove(stream),
                Some(known) => *known = last,
                None => _ = lasts.insert(stream.into(), last),
            }
        }
        Ok(())
    }

    fn append(&self, batch: &Batch) -> io::Result<()> {
        let (last, mut rest) = (self.log.last(), Vec::new());
        if last.end - last.start
            > (self.retention.log_bytes / u64::from(FEWEST_SEGMENTS)).min(LARGEST_SEGMENT)
        {
            self.log.roll()?;
        }
        batch.write_changes(&mut rest, |stream| self.last(stream));
        record::write(&mut rest, COMMIT, |_| ());
        self.log.append([&batch.facts, &rest])
    }

    /// Stores documents that bypass the log. A crash may lose them until the next [`Self::checkpoint`].
    pub fn put_unlogged(&self, documents: &[Change]) -> io::Result<()> {
        if documents.is_empty() {
            return Ok(());
        }
        self.write_state(false, |tables| tables.apply(documents.iter(), self.log.last().end).map(drop))
    }

    /// Syncs the database, and trims the streams. `documents` bypass the log, so a crash may lose them.
    pub fn checkpoint(&self, now: Timestamp, documents: &[Change]) -> io::Result<()> {
        let (end, age) = (self.log.last().end, self.retention.age.as_millis() as i64);
        self.write_state(true, |tables| {
            tables.apply(documents.iter(), end)?;
            tables.trim(now - eventloom_model::Duration(age), self.retention.stream_bytes)
        })?;
        self.synced.store(end, SeqCst);
        Ok(())
    }

    /// Whether the log is over its size, so that [`Self::expire`] is due.
    pub fn is_oversized(&self) -> bool {
        self.log_bytes() > self.retention.log_bytes
    }

    pub fn log_bytes(&self) -> u64 {
        let span = self.log.span();
        span.end - span.start
    }

    /// Drops the log's oldest segments. `needs` gives, for each service, the time from which its readings
    /// are still needed. Those outlive the age limit but not the size limit: it returns the services that lost any.
    pub fn expire(&self, needs: &BTreeMap<&str, Timestamp>) -> io::Result<BTreeSet<String>> {
        let (mut robbed, last) = (BTreeSet::new(), self.log.last());
        if !last.is_empty() && self.since_begun(&last)? > self.retention.age / FEWEST_SEGMENTS {
            self.log.roll()?;
        }
        self.cover(self.span().start);
        loop {
            let oldest = self.log.segments()[0].clone();
            let forced = self.is_oversized();
            let is_spare = oldest != self.log.last() && oldest.end <= self.synced.load(SeqCst);
            if !is_spare || !(forced || self.log.age(&oldest)? > self.retention.age) {
                return Ok(robbed);
            }
            let mut needed = BTreeSet::new();
            self.facts(oldest.start, |position, fact| {
                if let Fact::Reading(logged) = fact
                    && position <= oldest.end
                    && needs.get(logged.service).is_some_and(|since| logged.reading.time >= *since)
                    && !needed.contains(logged.service)
                {
                    needed.insert(logged.service.to_owned());
                }
                position < oldest.end && (forced || needed.is_empty())
            })?;
            if !forced && !needed.is_empty() {
                return Ok(robbed);
            }
            self.cover(oldest.end);
            self.log.drop_oldest()?;
            robbed.append(&mut needed);
        }
    }

    /// How long ago a segment was begun or, where the file system does not say, last written to.
    fn since_begun(&self, segment: &Range<u64>) -> io::Result<Duration> {
        let file = self.log.file(segment)?.metadata()?;
        Ok(file.created().or_else(|_| file.modified())?.elapsed().unwrap_or_default())
    }

    /// The positions that the log holds.
    pub fn span(&self) -> Range<u64> {
        self.log.span()
    }

    /// The positions of the log's segments, oldest first. Each begins with a commit.
    pub fn segments(&self) -> Vec<Range<u64>> {
        self.log.segments().clone()
    }

    /// Shows the facts that end after a position, each with the position of its end, while `visit` gives true.
    pub fn facts(&self, after: u64, mut visit: impl FnMut(u64, Fact) -> bool) -> io::Result<()> {
        let mut reader = FactReader::new();
        // A position from outside may lie inside a record.
        let from = self.log.align(after)?;
        self.log.scan(from, |position, body| {
            Ok(position <= after || reader.read(body)?.is_none_or(|fact| visit(position, fact)))
        })
    }

    /// A table's keys and documents, sorted.
    pub fn documents(&self, table: &str) -> io::Result<Vec<(String, String)>> {
        let mut found = Vec::new();
        self.visit_documents(table, |key, text| {
            found.push((key.into(), text.into()));
            Ok(())
        })?;
        Ok(found)
    }

    /// For a table that may be too large for the memory.
    pub fn visit_documents(
        &self,
        table: &str,
        visit: impl FnMut(&str, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.with_state(|state| state.documents(table, visit))
    }

    pub fn document(&self, table: &str, key: &str) -> io::Result<Option<String>> {
        self.with_state(|state| state.document(table, key))
    }

    /// The cursor of a stream's last entry, kept or not. They count from 1.
    pub fn last(&self, stream: &str) -> u64 {
        lock(&self.lasts).get(stream).copied().unwrap_or(0)
    }

    /// The entries that are kept after a cursor. It gives none only if none is kept up to `last`.
    pub fn entries(&self, stream: &str, after: u64, last: u64, limit: usize) -> io::Result<Entries> {
        if after >= last {
            return Ok(Entries::new());
        }
        let entries = self.with_state(|state| state.entries(stream, after, last, limit))?;
        if entries.is_empty() { self.health().map(|()| entries) } else { Ok(entries) }
    }
}
