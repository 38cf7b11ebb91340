//! The database of documents and streams, as of some position in the log.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use eventloom_model::Timestamp;
use redb::{Database, Durability, ReadTransaction, ReadableDatabase, ReadableTable, Table, TableDefinition};

use crate::batch::{Change, Step};
use crate::folder::{self, DRAFT_STATE_FILE, STATE_FILE};
use crate::record::damaged;

/// By table and key.
pub(crate) const DOCUMENTS: TableDefinition<(&str, &str), &str> = TableDefinition::new("documents");
/// By stream and cursor: when it was added, and its text.
pub(crate) const ENTRIES: TableDefinition<(&str, u64), (i64, &str)> = TableDefinition::new("entries");
/// By stream: its last cursor, and the size of the entries that are kept.
pub(crate) const HEADS: TableDefinition<&str, (u64, u64)> = TableDefinition::new("heads");
pub(crate) const MARKS: TableDefinition<&str, u64> = TableDefinition::new("marks");
/// The position in the log up to which its changes have been applied.
pub(crate) const APPLIED: &str = "applied";

const CACHE_BYTES: usize = 16 << 20;
/// One trim removes at most so many entries, since commits wait for it.
const MOST_TRIMMED: usize = 200_000;
/// A page ends once it holds so much text.
const PAGE_BYTES: usize = 8 << 20;

/// Each with its cursor.
pub type Entries = Vec<(u64, Arc<str>)>;

pub(crate) struct State(Database);

pub(crate) struct Tables<'a> {
    pub documents: Table<'a, (&'static str, &'static str), &'static str>,
    pub entries: Table<'a, (&'static str, u64), (i64, &'static str)>,
    pub heads: Table<'a, &'static str, (u64, u64)>,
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
    /// Damage is `InvalidData`.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(STATE_FILE);
        if !path.exists() {
            // A file that was killed while being set up must never be taken for a damaged one.
            drop(Self::draft(folder)?);
            fs::rename(folder.join(DRAFT_STATE_FILE), &path)?;
            folder::sync(folder)?;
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

    /// An empty one, in [`DRAFT_STATE_FILE`].
    pub fn draft(folder: &Path) -> io::Result<Self> {
        let path = folder.join(DRAFT_STATE_FILE);
        fs::write(&path, [])?;
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path);
        let state = Self(database.map_err(|error| plain(error.into()))?);
        state.write(true, |_| Ok(()))?;
        Ok(state)
    }

    /// In a file that has no name, and so goes with the process however that ends.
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

    fn read<T>(&self, work: impl FnOnce(&ReadTransaction) -> Result<T, redb::Error>) -> io::Result<T> {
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

    pub fn all_entries(
        &self,
        mut visit: impl FnMut(&str, u64, Timestamp, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read(|all| {
            for row in all.open_table(ENTRIES)?.iter()? {
                let (key, entry) = row?;
                let ((stream, cursor), (time, text)) = (key.value(), entry.value());
                visit(stream, cursor, Timestamp(time), text).map_err(redb::Error::Io)?;
            }
            Ok(())
        })
    }

    /// Those after one cursor, up to and including another.
    pub fn entries(&self, stream: &str, after: u64, last: u64, limit: usize) -> io::Result<Entries> {
        self.read(|all| {
            let (entries, mut found, mut bytes) = (all.open_table(ENTRIES)?, Entries::new(), 0);
            for row in entries.range((stream, after + 1)..=(stream, last))?.take(limit) {
                let (key, entry) = row?;
                found.push((key.value().1, entry.value().1.into()));
                bytes += entry.value().1.len();
                if bytes > PAGE_BYTES {
                    break;
                }
            }
            Ok(found)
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

    /// Gives the last cursor of each stream that has changed, which is 0 for one that is gone.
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
        let heads =
            self.heads.iter()?.map(|row| row.map(|(name, head)| (name.value().to_owned(), head.value())));
        let mut heads = heads.collect::<Result<Vec<_>, _>>()?;
        heads.sort_by_key(|(_, (_, bytes))| *bytes);
        let (mut left, mut allowance) = (budget, MOST_TRIMMED);
        for (index, (stream, (last, before_trim))) in heads.iter().enumerate() {
            let (stream, share) = (stream.as_str(), left / (heads.len() - index) as u64);
            let (mut bytes, mut cut) = (*before_trim, None);
            for row in self.entries.range((stream, 0)..=(stream, *last))?.take(allowance) {
                let (key, entry) = row?;
                let (time, text) = entry.value();
                if time >= before.0 && bytes <= share {
                    break;
                }
                (bytes, cut, allowance) = (bytes - text.len() as u64, Some(key.value().1), allowance - 1);
            }
            if let Some(cut) = cut {
                self.entries.retain_in((stream, 0)..=(stream, cut), |_, _| false)?;
                self.heads.insert(stream, (*last, bytes))?;
            }
            left -= bytes.min(share);
        }
        Ok(())
    }
}
