//! The older entries of streams, in history files of one stream each.
//!
//! A file counts only while the database lists it. One transaction lists it and removes its entries from the
//! stream's tail, so a crash at any point leaves each entry in exactly one place.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use eventloom_history::{Entry, FileDamage, FileWriter, HistoryFile, Order, Reporter, Selection, list_files};
use eventloom_model::Timestamp;
use redb::{ReadTransaction, ReadableTable};

use crate::database::Database;
use crate::log::lock;
use crate::retention::Retention;
use crate::state::{ENTRIES, FILES, HEADS, LAST_FILE, State, Tables, plain};

const EXTENSION: &str = "entries";
/// This many entries leave the database at a time, since commits wait for that.
const MOST_MOVED: usize = 8_192;

pub(crate) struct StreamFiles {
    folder: PathBuf,
    reporter: Reporter,
    /// By number. It has every file that is listed, and those that no longer are until the next sweep.
    files: Mutex<BTreeMap<u64, Arc<HistoryFile>>>,
}

pub(crate) fn file_name(number: u64) -> String {
    format!("{number:020}.{EXTENSION}")
}

/// By number, each file's stream and last cursor.
fn listed(all: &ReadTransaction) -> Result<BTreeMap<u64, (String, u64)>, redb::Error> {
    let mut listed = BTreeMap::new();
    for row in all.open_table(FILES)?.iter()? {
        let (key, file) = row?;
        listed.insert(file.value().0, (key.value().0.to_owned(), key.value().1));
    }
    Ok(listed)
}

/// Goes through a range from either end.
fn in_order<T>(mut rows: impl DoubleEndedIterator<Item = T>, order: Order) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if order == Order::OldestFirst { rows.next() } else { rows.next_back() })
}

/// Visits the selected entries that the database holds while `visit` returns true, and returns false if it stopped
/// early.
fn select_tail(
    all: &ReadTransaction,
    stream: &str,
    selection: &Selection,
    mut visit: impl FnMut(u64, Timestamp, &str) -> bool,
) -> Result<bool, redb::Error> {
    let entries = all.open_table(ENTRIES)?;
    let rows = entries.range((stream, *selection.cursors.start())..=(stream, *selection.cursors.end()))?;
    for row in in_order(rows, selection.order) {
        let (key, entry) = row?;
        let (time, text) = entry.value();
        if selection.times.contains(&Timestamp(time)) && !visit(key.value().1, Timestamp(time), text) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl StreamFiles {
    /// For a scratch copy, which keeps all entries in its database.
    pub fn none(reporter: Reporter) -> Self {
        Self { folder: PathBuf::new(), reporter, files: Mutex::default() }
    }

    /// Verifies the files that are listed, and removes the others. The database must have caught up with the log.
    pub fn open(folder: &Path, database: &Database, reporter: Reporter) -> io::Result<Self> {
        let mut listed = database.read(|state| state.read(listed))?;
        let mut files = BTreeMap::new();
        for number in list_files(folder, EXTENSION)?.iter().filter_map(|stem| stem.parse().ok()) {
            let path = folder.join(file_name(number));
            match listed.remove(&number) {
                Some(_) => _ = files.insert(number, HistoryFile::open(&path, &reporter)?.into()),
                None => std::fs::remove_file(path)?,
            }
        }
        for (number, (stream, last)) in listed {
            let content = format!("entries of {stream:?} up to cursor {last}, because the file is missing");
            reporter(FileDamage::Lost { file: file_name(number), offset: 0, content });
        }
        Ok(Self { folder: folder.into(), reporter, files: files.into() })
    }

    /// The database as of now, with all the files that it lists.
    pub fn snapshot(&self, state: &State) -> io::Result<(ReadTransaction, Vec<Arc<HistoryFile>>)> {
        let files = lock(&self.files);
        Ok((state.snapshot()?, files.values().cloned().collect()))
    }

    /// Visits a stream's selected entries while `visit` returns true.
    pub fn select(
        &self,
        all: &ReadTransaction,
        stream: &str,
        selection: &Selection,
        mut visit: impl FnMut(u64, Timestamp, &str) -> bool,
    ) -> Result<(), redb::Error> {
        if selection.order == Order::NewestFirst && !select_tail(all, stream, selection, &mut visit)? {
            return Ok(());
        }
        // Files go by their last cursors, so the selection ends in the first that is not before its end.
        let (files, (first, last)) = (all.open_table(FILES)?, selection.cursors.clone().into_inner());
        let beyond = files.range((stream, last)..=(stream, u64::MAX))?.next().transpose()?;
        let last = beyond.map_or(last, |(key, _)| key.value().1);
        for row in in_order(files.range((stream, first)..=(stream, last))?, selection.order) {
            let (number, _, oldest, newest) = row?.1.value();
            let is_wanted = selection.overlaps(&selection.cursors, &(Timestamp(oldest)..=Timestamp(newest)));
            // One that is gone has been trimmed meanwhile, or has been reported as missing.
            let Some(file) = lock(&self.files).get(&number).filter(|_| is_wanted).cloned() else { continue };
            let show = |entry: Entry| visit(entry.cursor, entry.time, &String::from_utf8_lossy(&entry.bytes));
            if !file.entries(selection, show)? {
                return Ok(());
            }
        }
        if selection.order == Order::OldestFirst {
            select_tail(all, stream, selection, visit)?;
        }
        Ok(())
    }

    /// Moves the long tails into files, as far as they reach now.
    pub fn compact(&self, database: &Database, retention: &Retention) -> io::Result<()> {
        let long = database.read(|state| {
            state.read(|all| {
                let mut long = Vec::new();
                for row in all.open_table(HEADS)?.iter()? {
                    let (stream, head) = row?;
                    if head.value().1 >= retention.tail_text() {
                        long.push((stream.value().to_owned(), head.value().1));
                    }
                }
                Ok(long)
            })
        })?;
        for (stream, mut bytes) in long {
            while bytes >= retention.tail_text()
                && let Some(moved) = self.move_oldest(database, &stream, retention)?
            {
                bytes = bytes.saturating_sub(moved);
            }
        }
        Ok(())
    }

    /// Makes one file, and gives the size of its text. None if the stream was cleared or trimmed meanwhile.
    fn move_oldest(
        &self,
        database: &Database,
        stream: &str,
        retention: &Retention,
    ) -> io::Result<Option<u64>> {
        let (mut entries, mut bytes) = (Vec::<Entry>::new(), 0);
        let gather = |cursor, time: Timestamp, text: &str| {
            if entries.first().is_some_and(|first| time - first.time > retention.file_span()) {
                return false;
            }
            entries.push(Entry { cursor, time, bytes: text.into() });
            bytes += text.len() as u64;
            bytes < retention.stream_file_text() && entries.len() < MOST_MOVED
        };
        let last_number = database.read(|state| {
            select_tail(&state.snapshot()?, stream, &Selection::ALL, gather).map_err(plain)?;
            state.mark(LAST_FILE)
        })?;
        let times = entries.iter().map(|entry| entry.time);
        let Some((oldest, newest)) = times.clone().min().zip(times.max()) else { return Ok(None) };
        let unlisted = lock(&self.files).last_key_value().map(|(number, _)| *number);
        let number = last_number.max(unlisted).unwrap_or(0) + 1;
        let mut contents = FileWriter::new(stream);
        for entry in &entries {
            contents.add_entry(entry.clone());
        }
        let file = contents.finish(&self.folder.join(file_name(number)), oldest..=newest, &self.reporter)?;
        let listing = (number, file.summary().bytes, oldest.0, newest.0);
        lock(&self.files).insert(number, file.into());
        let is_listed = database.write(false, |tables| replace_oldest(tables, stream, &entries, listing))?;
        Ok(is_listed.then_some(bytes))
    }

    /// Removes the files that are no longer listed.
    pub fn sweep(&self, database: &Database) -> io::Result<()> {
        let listed: BTreeSet<u64> = database.read(|state| state.read(listed))?.into_keys().collect();
        let unlisted: Vec<_> =
            lock(&self.files).extract_if(.., |number, _| !listed.contains(number)).collect();
        unlisted.into_iter().try_for_each(|(_, file)| file.discard())
    }
}

/// Lists a file in place of a stream's oldest entries. False if those are no longer the ones that it has.
fn replace_oldest(
    tables: &mut Tables,
    stream: &str,
    entries: &[Entry],
    listing: (u64, u64, i64, i64),
) -> Result<bool, redb::Error> {
    tables.marks.insert(LAST_FILE, listing.0)?;
    let last = entries.last().map_or(0, |entry| entry.cursor);
    let mut rows = tables.entries.range((stream, 0)..=(stream, last))?;
    for entry in entries {
        let Some((key, own)) = rows.next().transpose()? else { return Ok(false) };
        let (time, text) = own.value();
        if (key.value().1, time, text.as_bytes()) != (entry.cursor, entry.time.0, &entry.bytes[..]) {
            return Ok(false);
        }
    }
    drop(rows);
    tables.entries.retain_in((stream, 0)..=(stream, last), |_, _| false)?;
    tables.files.insert((stream, last), listing)?;
    let (head, bytes) = tables.heads.get(stream)?.map_or((last, 0), |head| head.value());
    let moved = entries.iter().map(|entry| entry.bytes.len() as u64).sum();
    tables.heads.insert(stream, (head, bytes.saturating_sub(moved)))?;
    Ok(true)
}
