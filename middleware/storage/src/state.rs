//! The database of documents and streams, as of some position in the log.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::path::Path;
use std::{fs, io};

use eventloom_history::record::damaged;
use eventloom_history::sync_folder;
use eventloom_model::Timestamp;
use redb::{Database, Durability, ReadTransaction, ReadableDatabase, ReadableTable, Table, TableDefinition};

use crate::batch::{Change, Step};
use crate::folder::{DRAFT_STATE_FILE, STATE_FILE};

/// By table and key.
pub(crate) const DOCUMENTS: TableDefinition<(&str, &str), &str> = TableDefinition::new("documents");
/// The streams' tails, by stream and cursor: when it was added, and its text.
pub(crate) const ENTRIES: TableDefinition<(&str, u64), (i64, &str)> = TableDefinition::new("entries");
/// By stream: its last cursor, and the size of its tail.
pub(crate) const HEADS: TableDefinition<&str, (u64, u64)> = TableDefinition::new("heads");
/// The streams' history files, by stream and last cursor: its number, its size, and its oldest and newest time.
pub(crate) const FILES: TableDefinition<(&str, u64), (u64, u64, i64, i64)> = TableDefinition::new("files");
pub(crate) const MARKS: TableDefinition<&str, u64> = TableDefinition::new("marks");
/// The position in the log up to which its changes have been applied.
pub(crate) const APPLIED: &str = "applied";
/// The position after which a restart reads the facts back.
pub(crate) const FIRST_NEEDED: &str = "first needed";
/// The time of the newest reading, and of the newest entry of a stream, that a size limit has dropped.
pub(crate) const READINGS_CUT: &str = "readings cut";
pub(crate) const STREAMS_CUT: &str = "streams cut";
/// The number of the latest history file of a stream.
pub(crate) const LAST_FILE: &str = "last file";

/// Small, since the system caches the file too, and each thread that fills this one keeps as much in its allocator.
const CACHE_BYTES: usize = 4 << 20;
/// One trim removes at most this many entries, since commits wait for it.
const MOST_TRIMMED: usize = 200_000;

pub(crate) struct State(Database);

pub(crate) struct Tables<'a> {
    pub documents: Table<'a, (&'static str, &'static str), &'static str>,
    pub entries: Table<'a, (&'static str, u64), (i64, &'static str)>,
    pub heads: Table<'a, &'static str, (u64, u64)>,
    pub files: Table<'a, (&'static str, u64), (u64, u64, i64, i64)>,
    pub marks: Table<'a, &'static str, u64>,
}

pub(crate) fn plain(error: redb::Error) -> io::Error {
    match error {
        redb::Error::Io(error) => error,
        redb::Error::Corrupted(why) => damaged(why),
        other => io::Error::other(other.to_string()),
    }
}

impl State {
    /// Opens the database. Damage is reported as `InvalidData`.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(STATE_FILE);
        if !path.exists() {
            // A file that was killed while being set up must never be taken for a damaged one.
            drop(Self::draft(folder)?);
            fs::rename(folder.join(DRAFT_STATE_FILE), &path)?;
            sync_folder(folder)?;
        }
        // Unless it is asked to, redb checks its checksums only after a crash. It trusts parts of its header
        // before it does.
        let opened = catch_unwind(|| {
            Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).open(&path)
        });
        match opened.map_err(|_| damaged("its header is malformed"))?.map_err(redb::Error::from) {
            Ok(database) => Ok(Self(database)),
            Err(redb::Error::Io(error)) if error.raw_os_error().is_some() => Err(error),
            Err(error @ redb::Error::DatabaseAlreadyOpen) => Err(plain(error)),
            Err(error) => Err(damaged(error.to_string())),
        }
    }

    /// Creates an empty database in [`DRAFT_STATE_FILE`].
    pub fn draft(folder: &Path) -> io::Result<Self> {
        let path = folder.join(DRAFT_STATE_FILE);
        fs::write(&path, [])?;
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path);
        let state = Self(database.map_err(|error| plain(error.into()))?);
        state.write(true, |_| Ok(()))?;
        Ok(state)
    }

    /// Creates a database in an unnamed file, which disappears however the process ends.
    pub fn scratch() -> io::Result<Self> {
        let file = redb::backends::FileBackend::new(tempfile::tempfile()?);
        let database = Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(file);
        let state = Self(database.map_err(|error| plain(error.into()))?);
        state.write(false, |_| Ok(()))?;
        Ok(state)
    }

    pub fn write<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&mut Tables) -> Result<T, redb::Error>,
    ) -> io::Result<T> {
        let attempt = || {
            let mut transaction = self.0.begin_write()?;
            transaction.set_durability(if durable { Durability::Immediate } else { Durability::None })?;
            let result = work(&mut Tables {
                documents: transaction.open_table(DOCUMENTS)?,
                entries: transaction.open_table(ENTRIES)?,
                heads: transaction.open_table(HEADS)?,
                files: transaction.open_table(FILES)?,
                marks: transaction.open_table(MARKS)?,
            })?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(plain)
    }

    pub fn snapshot(&self) -> io::Result<ReadTransaction> {
        self.0.begin_read().map_err(|error| plain(error.into()))
    }

    pub fn read<T>(&self, work: impl FnOnce(&ReadTransaction) -> Result<T, redb::Error>) -> io::Result<T> {
        work(&self.snapshot()?).map_err(plain)
    }

    pub fn mark(&self, name: &str) -> io::Result<Option<u64>> {
        self.read(|all| Ok(all.open_table(MARKS)?.get(name)?.map(|mark| mark.value())))
    }

    /// Each stream's last cursor.
    pub fn lasts(&self) -> io::Result<BTreeMap<String, u64>> {
        self.read(|all| {
            let heads = all.open_table(HEADS)?;
            let lasts =
                heads.iter()?.map(|row| row.map(|(name, head)| (name.value().into(), head.value().0)));
            Ok(lasts.collect::<Result<_, _>>()?)
        })
    }

    pub fn document(&self, table: &str, key: &str) -> io::Result<Option<String>> {
        self.read(|all| Ok(all.open_table(DOCUMENTS)?.get((table, key))?.map(|text| text.value().into())))
    }

    pub fn documents(
        &self,
        table: &str,
        mut visit: impl FnMut(&str, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read(|all| {
            let documents = all.open_table(DOCUMENTS)?;
            for row in documents.range((table, "")..)? {
                let (key, text) = row?;
                if key.value().0 != table {
                    break;
                }
                visit(key.value().1, text.value()).map_err(redb::Error::Io)?;
            }
            Ok(())
        })
    }

    pub fn all_documents(&self) -> io::Result<Vec<Change>> {
        self.read(|all| {
            let (documents, mut puts) = (all.open_table(DOCUMENTS)?, Vec::new());
            for row in documents.iter()? {
                let (address, text) = row?;
                let (table, key) = address.value();
                puts.push(Change::Put {
                    table: table.into(),
                    key: key.into(),
                    text: Some(text.value().into()),
                });
            }
            Ok(puts)
        })
    }
}

impl Tables<'_> {
    pub fn replay(&mut self, steps: &[Step], position: u64) -> Result<(), redb::Error> {
        let mut changes = Vec::new();
        for step in steps {
            match step {
                Step::Change(change) => changes.push(change),
                Step::Head { stream, last } => {
                    self.apply(changes.drain(..), position)?;
                    let (known, bytes) = self.heads.get(stream.as_str())?.map_or((0, 0), |head| head.value());
                    if known < *last {
                        self.heads.insert(stream.as_str(), (*last, bytes))?;
                    }
                }
            }
        }
        self.apply(changes.into_iter(), position).map(drop)
    }

    /// Applies changes. Returns the last cursor of each stream that has changed, which is 0 for one that is gone.
    pub fn apply<'c>(
        &mut self,
        changes: impl Iterator<Item = &'c Change>,
        position: u64,
    ) -> Result<Vec<(&'c str, u64)>, redb::Error> {
        let mut heads = BTreeMap::new();
        for change in changes {
            match change {
                Change::Put { table, key, text: Some(text) } => {
                    self.documents.insert((table.as_str(), key.as_str()), text.as_str())?;
                }
                Change::Put { table, key, text: None } => {
                    self.documents.remove((table.as_str(), key.as_str()))?;
                }
                Change::Append { stream, time, text } => {
                    let stream = stream.as_str();
                    let (last, bytes) = match heads.get(stream) {
                        Some(head) => *head,
                        None => self.heads.get(stream)?.map_or((0, 0), |head| head.value()),
                    };
                    self.entries.insert((stream, last + 1), (time.0, text.as_str()))?;
                    heads.insert(stream, (last + 1, bytes + text.len() as u64));
                }
                Change::Clear { stream } => {
                    let stream = stream.as_str();
                    self.entries.retain_in((stream, 0)..=(stream, u64::MAX), |_, _| false)?;
                    self.files.retain_in((stream, 0)..=(stream, u64::MAX), |_, _| false)?;
                    heads.insert(stream, (0, 0));
                }
            }
        }
        for (stream, head) in &heads {
            match head {
                (0, _) => self.heads.remove(*stream)?,
                _ => self.heads.insert(*stream, *head)?,
            };
        }
        self.marks.insert(APPLIED, position)?;
        Ok(heads.into_iter().map(|(stream, (last, _))| (stream, last)).collect())
    }

    /// Drops the entries from before a time, and the oldest of the largest streams until all fit the budget.
    pub fn trim(&mut self, before: Timestamp, budget: u64) -> Result<(), redb::Error> {
        let mut sizes = BTreeMap::new();
        for row in self.heads.iter()? {
            let (stream, head) = row?;
            sizes.insert(stream.value().to_owned(), head.value().1);
        }
        for row in self.files.iter()? {
            let (key, file) = row?;
            if let Some(size) = sizes.get_mut(key.value().0) {
                *size = size.saturating_add(file.value().1);
            }
        }
        let mut sizes = Vec::from_iter(sizes);
        sizes.sort_by_key(|(_, size)| *size);
        let (mut left, mut allowance) = (budget, MOST_TRIMMED);
        for (index, (stream, size)) in sizes.iter().enumerate() {
            let share = left / (sizes.len() - index) as u64;
            if !self.trim_files(stream, before, size.saturating_sub(share))? {
                self.trim_tail(stream, before, share, &mut allowance)?;
            }
            left -= share.min(*size);
        }
        Ok(())
    }

    /// Notes under `mark` that something of this time was dropped, if that was before it had expired.
    pub fn note_cut(&mut self, mark: &str, time: Timestamp, cutoff: Timestamp) -> Result<(), redb::Error> {
        if time >= cutoff {
            let known = self.marks.get(mark)?.map_or(0, |known| known.value());
            self.marks.insert(mark, known.max(time.0.max(0) as u64))?;
        }
        Ok(())
    }

    /// Drops a stream's files from before a time, and at least `excess` bytes of them. True if any is left.
    fn trim_files(&mut self, stream: &str, before: Timestamp, mut excess: u64) -> Result<bool, redb::Error> {
        loop {
            let oldest = self.files.range((stream, 0)..=(stream, u64::MAX))?.next().transpose()?;
            let Some((last, (_, size, _, newest))) = oldest.map(|(key, file)| (key.value().1, file.value()))
            else {
                return Ok(false);
            };
            if newest >= before.0 && excess == 0 {
                return Ok(true);
            }
            self.files.remove((stream, last))?;
            self.note_cut(STREAMS_CUT, Timestamp(newest), before)?;
            excess = excess.saturating_sub(size);
        }
    }

    /// Drops the tail's entries from before a time, and the oldest until the rest fit `share`.
    fn trim_tail(
        &mut self,
        stream: &str,
        before: Timestamp,
        share: u64,
        allowance: &mut usize,
    ) -> Result<(), redb::Error> {
        let (last, mut bytes) = self.heads.get(stream)?.map_or((0, 0), |head| head.value());
        let (mut cut, mut newest) = (None, Timestamp::MIN);
        for row in self.entries.range((stream, 0)..=(stream, last))?.take(*allowance) {
            let (key, entry) = row?;
            let (time, text) = entry.value();
            if time >= before.0 && bytes <= share {
                break;
            }
            (bytes, cut) = (bytes.saturating_sub(text.len() as u64), Some(key.value().1));
            (*allowance, newest) = (*allowance - 1, Timestamp(time));
        }
        self.note_cut(STREAMS_CUT, newest, before)?;
        if let Some(cut) = cut {
            self.entries.retain_in((stream, 0)..=(stream, cut), |_, _| false)?;
            self.heads.insert(stream, (last, bytes))?;
        }
        Ok(())
    }
}
