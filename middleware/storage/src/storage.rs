//! An open data folder. One thread commits to it, one compacts and expires, and any may read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use eventloom_history::{Needs, ReadingHistory, Selection, Stored, record};
use eventloom_model::{BadInput, Timestamp};

use crate::batch::{Batch, COMMIT, Change, Fact};
use crate::damage::Damage;
use crate::database::Database;
use crate::facts::Facts;
use crate::folder::{self, FORMAT, FORMAT_FILE, HISTORY_FOLDER, LOG_FOLDER, SNAPSHOT_FILE};
use crate::last_dropped::{self, LastDropped};
use crate::log::Log;
use crate::retention::Retention;
use crate::state::{APPLIED, FIRST_NEEDED, READINGS_CUT, STREAMS_CUT, State};
use crate::stream_files::StreamFiles;
use crate::{backup, migration, replay, snapshot};

/// After a failure, writing resumes only once this much space is free, so that it does not fail again at once.
const HEADROOM: u64 = 1 << 20;
/// A page ends once it holds this much text.
const PAGE_BYTES: usize = 8 << 20;

/// Stream entries, each with its cursor.
pub type Entries = Vec<(u64, Arc<str>)>;

pub struct Storage {
    /// None for a scratch copy.
    folder: Option<PathBuf>,
    retention: Retention,
    facts: Facts,
    database: Database,
    stream_files: StreamFiles,
    /// The position of the snapshot. The log after it is needed to rebuild the database.
    covered: AtomicU64,
    /// A restart needs no fact up to this position.
    first_needed: AtomicU64,
    _lock: Option<File>,
}

/// Opening.
impl Storage {
    /// Opens the folder, creating it or recovering from a crash as needed. Migrates a folder of format 1.
    pub fn open(folder: &Path, retention: Retention) -> Result<Self, BadInput> {
        let held = folder::lock(folder)?;
        let (format, unusable) = (folder::check_format(folder)?, |error| folder::unusable(folder, &error));
        let storage = Self::open_held(folder, retention, Some(held)).map_err(unusable)?;
        match format {
            None => storage.log().note(Damage::Rewritten(FORMAT_FILE)),
            Some(FORMAT) => {}
            Some(_) => migration::migrate(&storage, folder).map_err(unusable)?,
        }
        Ok(storage)
    }

    /// Opens temporary storage for streams and documents that are stored elsewhere too. It has no log and no history,
    /// and ends with the process.
    pub fn scratch(retention: Retention) -> io::Result<Self> {
        let (log, database) = (Log::none(), Database::new(None, State::scratch()?));
        let stream_files = StreamFiles::none(log.reporter());
        let history = ReadingHistory::none(log.reporter());
        let (facts, (covered, first_needed)) = (Facts::new(log, history), Default::default());
        Ok(Self {
            folder: None,
            retention,
            facts,
            database,
            stream_files,
            covered,
            first_needed,
            _lock: None,
        })
    }

    /// Opens the folder. If `held` is None, the caller holds the lock.
    pub(crate) fn open_held(folder: &Path, retention: Retention, held: Option<File>) -> io::Result<Self> {
        let mut log = Log::open(folder.join(LOG_FOLDER))?;
        let (covered, is_snapshot_damaged) = match snapshot::read(folder, |_| Ok(())) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => (0, true),
            position => (position?.unwrap_or(0), false),
        };
        let history = ReadingHistory::open(folder.join(HISTORY_FOLDER), log.reporter())?;
        let database = Database::new(Some(folder.into()), replay::open_state(folder, &mut log, covered)?);
        log.keep_through(history.stretches().last().map_or(0, |newest| newest.cursors().end));
        database.catch_up(&log)?;
        let storage = Self {
            folder: Some(folder.into()),
            retention,
            stream_files: StreamFiles::open(&folder.join(HISTORY_FOLDER), &database, log.reporter())?,
            facts: Facts::new(log, history),
            covered: covered.into(),
            first_needed: database.read(|state| state.mark(FIRST_NEEDED))?.unwrap_or(0).into(),
            database,
            _lock: held,
        };
        if is_snapshot_damaged {
            storage.log().note(Damage::Rewritten(SNAPSHOT_FILE));
            // This fails on a full disk, and compaction then writes the snapshot later.
            _ = storage.write_snapshot(folder);
        }
        Ok(storage)
    }

    fn log(&self) -> &Log {
        self.facts.log()
    }

    /// The damage that has been found since the last call. Damage to the log is found when that part is read.
    pub fn take_damage(&self) -> Vec<Damage> {
        let mut found = self.log().damage().take();
        for damage in &mut found {
            self.facts.date(damage);
        }
        found
    }

    /// Whether anything that has been read was beyond repair.
    pub fn has_lost_records(&self) -> bool {
        self.log().damage().has_losses()
    }

    /// Turns an error from reading this folder into a message for the person who starts the server.
    pub fn unusable(&self, error: &io::Error) -> BadInput {
        folder::unusable(&self.folder.clone().unwrap_or_else(std::env::temp_dir), error)
    }
}

/// For the thread that commits.
impl Storage {
    /// An error if the last commit is safe in the log but not yet readable.
    pub fn health(&self) -> io::Result<()> {
        self.database.health()
    }

    /// Recovers from a failure. Call it after any failure, until it succeeds.
    pub fn recover(&self) -> io::Result<()> {
        self.log().probe(HEADROOM)?;
        if self.health().is_err() { self.database.catch_up(self.log()) } else { Ok(()) }
    }

    /// Stores a batch atomically. It is on disk if this succeeds, and none of it is otherwise.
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
        // The batch is now durable. A failure from here on shows in `health`.
        let changed = self.database.write(false, |tables| tables.apply(changes, self.log().last().end));
        let mut lasts = self.database.lasts();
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
        let (last, mut rest) = (self.log().last(), Vec::new());
        if last.end - last.start > self.retention.segment_bytes() {
            self.log().roll()?;
        }
        batch.write_changes(&mut rest, |stream| self.last(stream));
        record::write(&mut rest, COMMIT, |_| ());
        self.log().append([&batch.facts, &rest])
    }

    /// Stores documents that bypass the log. A crash may lose them until the next [`Self::checkpoint`].
    pub fn put_unlogged(&self, documents: &[Change]) -> io::Result<()> {
        if documents.is_empty() {
            return Ok(());
        }
        self.database.write(false, |tables| tables.apply(documents.iter(), self.log().last().end).map(drop))
    }

    /// Syncs the database, trims the streams, and seals an old segment. `documents` bypass the log, so a crash may
    /// lose them.
    pub fn checkpoint(&self, now: Timestamp, documents: &[Change]) -> io::Result<()> {
        let last = self.log().last();
        self.database.write(true, |tables| {
            tables.apply(documents.iter(), last.end)?;
            tables.marks.insert(FIRST_NEEDED, self.first_needed.load(SeqCst))?;
            tables.trim(self.retention.cutoff(now), self.retention.stream_bytes)
        })?;
        if !last.is_empty() && now - *self.log().written(&last)?.start() > self.retention.file_span() {
            self.log().roll()?;
        }
        Ok(())
    }

    /// Sets the cursors of a scratch copy that has no streams yet. Entries up to these cursors count as dropped.
    pub fn begin_streams(&self, lasts: &BTreeMap<String, u64>) -> io::Result<()> {
        self.database.write(false, |tables| {
            for (stream, last) in lasts {
                tables.heads.insert(stream.as_str(), (*last, 0))?;
            }
            Ok(())
        })?;
        self.database.lasts().clone_from(lasts);
        Ok(())
    }
}

/// For the thread that compacts and expires. Commits continue meanwhile.
impl Storage {
    /// Moves sealed segments and long streams into the history, and drops what that replaces. After an error
    /// nothing is lost, and it can be called again.
    pub fn compact(&self, now: Timestamp) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        // Each step can make room for the others, so none waits for another's success.
        let steps = [
            self.database.write_back(),
            self.stream_files.sweep(&self.database),
            self.facts.compact(&self.retention),
            self.stream_files.compact(&self.database, &self.retention),
            self.shorten_log(folder, now),
        ];
        steps.into_iter().collect()
    }

    /// Drops the segments that are compacted and applied, once they are worth a new snapshot.
    fn shorten_log(&self, folder: &Path, now: Timestamp) -> io::Result<()> {
        let applied = self.database.read(|state| state.mark(APPLIED))?.unwrap_or(0);
        let (through, covered) = (self.facts.compacted().min(applied), self.covered.load(SeqCst));
        let oldest = self.log().sealed().into_iter().next().filter(|oldest| oldest.end <= through);
        let is_due = match &oldest {
            // So snapshots never cost more writing than the log itself.
            Some(oldest) => {
                through - oldest.start >= snapshot::size(folder)
                    || now - *self.log().written(oldest)?.end() > self.retention.file_span()
            }
            None => false,
        };
        if is_due || covered < self.log().span().start {
            self.release_log(folder, through)
        } else if oldest.is_some_and(|oldest| oldest.end <= covered) {
            self.release_log(folder, through.min(covered))
        } else {
            Ok(())
        }
    }

    /// Drops the log up to a position that the history and the database have reached.
    fn release_log(&self, folder: &Path, through: u64) -> io::Result<()> {
        self.database.write_back()?;
        // After a crash the database must need none of it, and must list every file that the snapshot does.
        self.database.write(true, |_| Ok(()))?;
        // On a full disk there can be no snapshot, and the log must still make room.
        let written = if self.covered.load(SeqCst) < through { self.write_snapshot(folder) } else { Ok(()) };
        self.facts.drop_log(through).and(written)
    }

    fn write_snapshot(&self, folder: &Path) -> io::Result<()> {
        self.covered.store(self.database.read(|state| snapshot::write(folder, state))?, SeqCst);
        Ok(())
    }

    /// Seals the log, and copies all its facts into the history.
    pub(crate) fn compact_whole_log(&self) -> io::Result<()> {
        if !self.log().last().is_empty() {
            self.log().roll()?;
        }
        self.facts.compact(&self.retention)
    }

    /// Drops the compacted log. Follows [`Self::compact_whole_log`], before any commit.
    pub(crate) fn release_whole_log(&self, folder: &Path) -> io::Result<()> {
        self.stream_files.compact(&self.database, &self.retention)?;
        self.release_log(folder, self.facts.compacted())
    }

    /// Drops the oldest readings that are past a limit. Those in `needs` outlive the age limit but not the size
    /// limit: it returns the services that lost any.
    pub fn expire(&self, now: Timestamp, needs: &Needs) -> io::Result<BTreeSet<String>> {
        self.first_needed.store(self.facts.first_needed(needs, self.retention.replayed_readings())?, SeqCst);
        // On a full disk there can be no record, and the readings must still make room.
        self.facts.expire(&self.retention, now, needs, |oldest| {
            let cutoff = self.retention.cutoff(now);
            _ = self.database.write(false, |tables| tables.note_cut(READINGS_CUT, oldest.logged(), cutoff));
            _ = last_dropped::record(&self.database, oldest);
        })
    }

    /// Forgets the [last dropped values](Self::last_dropped) of the services that are gone.
    pub fn forget_dropped(&self, is_gone: impl Fn(&str) -> bool) -> io::Result<()> {
        last_dropped::forget(&self.database, is_gone)
    }
}

/// For any thread.
impl Storage {
    /// Writes a backup of all that has been committed so far. Commits go on meanwhile.
    pub fn back_up(&self, out: impl Write) -> io::Result<()> {
        backup::write(&self.facts, &self.database, &self.stream_files, out)
    }

    /// The size of the compressed readings, which [`Retention::log_bytes`] bounds.
    pub fn reading_bytes(&self) -> u64 {
        self.facts.bytes()
    }

    /// For the readings and for the streams: the time up to which a size limit has dropped some that
    /// [`Retention::age`] would still keep.
    pub fn cut_short(&self, now: Timestamp) -> io::Result<[Option<Timestamp>; 2]> {
        let marks = self.database.read(|state| Ok([state.mark(READINGS_CUT)?, state.mark(STREAMS_CUT)?]))?;
        Ok(marks.map(|mark| {
            mark.map(|time| Timestamp(time as i64)).filter(|time| *time >= self.retention.cutoff(now))
        }))
    }

    /// The size of the log.
    pub fn log_bytes(&self) -> u64 {
        let span = self.log().span();
        span.end - span.start
    }

    /// The positions whose facts are kept. A reading's cursor is the position of its end.
    pub fn span(&self) -> Range<u64> {
        self.facts.span()
    }

    /// The position after which a restart must read the facts back, as of the last [`Self::expire`].
    pub fn first_needed(&self) -> u64 {
        self.first_needed.load(SeqCst)
    }

    /// Visits the facts that end after a position in their order of arrival, each with the position of its end, while
    /// `visit` returns true. An arrival may have the position of its first reading. `visit` must not read facts itself.
    pub fn facts(&self, after: u64, visit: impl FnMut(u64, Fact) -> bool) -> io::Result<()> {
        self.facts.replay(after, visit)
    }

    /// Visits the selected readings of some services while `visit` returns true. `visit` must not read facts itself.
    pub fn readings(
        &self,
        services: &BTreeSet<&str>,
        selection: &Selection,
        visit: impl FnMut(Stored) -> bool,
    ) -> io::Result<()> {
        self.facts.select(services, selection, visit)
    }

    /// Shows, in order, the marks of the matches that end at these times, and the deletions of requests.
    pub fn marks(&self, ends: RangeInclusive<Timestamp>, visit: impl FnMut(Fact)) -> io::Result<()> {
        self.facts.marks(ends, visit)
    }

    /// By column, the latest value that retention has dropped of a service in one shape. None if that is not known.
    pub fn last_dropped(&self, service: &str, shape: u32) -> io::Result<Option<Vec<Option<LastDropped>>>> {
        last_dropped::read(&self.database, (service, shape), self.span().start)
    }

    /// A time by which all the readings that retention has dropped had come. None if it has dropped none.
    pub fn dropped_before(&self) -> io::Result<Option<Timestamp>> {
        let Some(start) = Some(self.span().start).filter(|start| *start > 0) else { return Ok(None) };
        Ok(Some(match self.facts.history().stretches().first() {
            Some(oldest) => *oldest.file().summary().logged.start(),
            None => *self.log().written(&(start..self.log().span().end))?.start(),
        }))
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

    /// Visits a table's documents one at a time, for a table that may not fit in memory.
    pub fn visit_documents(
        &self,
        table: &str,
        visit: impl FnMut(&str, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.database.read(|state| state.documents(table, visit))
    }

    pub fn document(&self, table: &str, key: &str) -> io::Result<Option<String>> {
        self.database.read(|state| state.document(table, key))
    }

    /// The documents of every table, as the changes that would store them.
    pub fn all_documents(&self) -> io::Result<Vec<Change>> {
        self.database.read(State::all_documents)
    }

    /// The cursor of a stream's last entry, kept or not. They count from 1.
    pub fn last(&self, stream: &str) -> u64 {
        self.database.lasts().get(stream).copied().unwrap_or(0)
    }

    /// Each stream's last cursor.
    pub fn lasts(&self) -> BTreeMap<String, u64> {
        self.database.lasts().clone()
    }

    /// Visits a stream's selected entries while `visit` returns true, each with its cursor and the time it was added.
    pub fn select_entries(
        &self,
        stream: &str,
        selection: &Selection,
        visit: impl FnMut(u64, Timestamp, &str) -> bool,
    ) -> io::Result<()> {
        if selection.cursors.is_empty() {
            return Ok(());
        }
        self.database.read(|state| state.read(|all| self.stream_files.select(all, stream, selection, visit)))
    }

    /// The entries that are kept after a cursor. It gives none only if none is kept up to `last`.
    pub fn entries(&self, stream: &str, after: u64, last: u64, limit: usize) -> io::Result<Entries> {
        let (mut entries, mut bytes) = (Entries::new(), 0);
        if after >= last || limit == 0 {
            return Ok(entries);
        }
        let selection = Selection { cursors: after + 1..=last, ..Selection::ALL };
        self.select_entries(stream, &selection, |cursor, _, text| {
            entries.push((cursor, text.into()));
            bytes += text.len();
            entries.len() < limit && bytes <= PAGE_BYTES
        })?;
        if entries.is_empty() { self.health().map(|()| entries) } else { Ok(entries) }
    }

    /// Visits every entry that is kept, in order, with its stream, its cursor and its time.
    pub fn visit_entries(
        &self,
        mut visit: impl FnMut(&str, u64, Timestamp, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.lasts().keys().try_for_each(|stream| {
            let mut outcome = Ok(());
            self.select_entries(stream, &Selection::ALL, |cursor, time, text| {
                outcome = visit(stream, cursor, time, text);
                outcome.is_ok()
            })?;
            outcome
        })
    }
}
