//! Making a history file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use eventloom_model::{Timestamp, Value};

use crate::block_index::{Block, BlockIndex, ENTRIES, READINGS};
use crate::columns::ColumnWriter;
use crate::file::DRAFT;
use crate::reading_set::{ReadingSet, Row};
use crate::selection::bounds;
use crate::{Entry, HistoryFile, Reporter, Stored, entry_block, reading_block, record, sync_folder};

/// A block is the unit that a query reads and that damage destroys. It ends at this many rows, or at the approximate
/// size limit before compression.
const BLOCK_ROWS: usize = 4_096;
const BLOCK_BYTES: usize = 256 << 10;

/// Gathers a file's contents in memory. Each kind of row must come in the order of its cursors.
#[derive(Default)]
pub struct FileWriter {
    readings: ReadingSet,
    stream: String,
    entries: Vec<Entry>,
    losses: Vec<(u64, String)>,
}

/// Cuts rows into blocks.
fn split<T>(mut rows: &[T], size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let (mut count, mut bytes) = (0, 0);
        while count < rows.len().min(BLOCK_ROWS) && bytes < BLOCK_BYTES {
            bytes += size(&rows[count]);
            count += 1;
        }
        rows.split_off(..count).filter(|block| !block.is_empty())
    })
}

fn value_size(value: &Value) -> usize {
    size_of::<f64>() + if let Value::Text(text) = value { text.len() } else { 0 }
}

impl FileWriter {
    /// For a file whose entries belong to this stream.
    pub fn new(stream: &str) -> Self {
        Self { stream: stream.into(), ..Self::default() }
    }

    /// Reserves capacity for `readings` readings.
    pub fn reserve(&mut self, readings: usize) {
        self.readings.reserve(readings);
    }

    pub fn add_reading(&mut self, stored: Stored) {
        self.readings.add(stored);
    }

    pub fn add_entry(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    /// Describes something that the file should have held. It is reported whenever the file is opened.
    pub fn add_loss(&mut self, cursor: u64, description: String) {
        self.losses.push((cursor, description));
    }

    /// Writes the file. It is on disk if this succeeds, and does not exist otherwise. `logged` is when its contents
    /// were logged.
    pub fn finish(
        self,
        path: &Path,
        logged: RangeInclusive<Timestamp>,
        reporter: &Reporter,
    ) -> io::Result<HistoryFile> {
        let (blocks, data) = self.encode()?;
        let index = BlockIndex { logged, losses: self.losses, blocks };
        let record = index.to_record();
        let bytes = [&record[..], &data, &record, &(record.len() as u32).to_le_bytes()].concat();
        let draft = path.with_extension(DRAFT);
        let store = || {
            let mut file = File::create(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(&draft, path)?;
            sync_folder(path.parent().unwrap_or(path)).inspect_err(|_| _ = fs::remove_file(path))
        };
        store().inspect_err(|_| _ = fs::remove_file(&draft))?;
        Ok(HistoryFile::new(path, &index, bytes.len() as u64, reporter))
    }

    fn encode(&self) -> io::Result<(Vec<Block>, Vec<u8>)> {
        let (mut blocks, mut data, mut columns) = (Vec::new(), Vec::new(), ColumnWriter::new()?);
        let mut add = |kind, sources, rows: Vec<(u64, Timestamp)>, body: Vec<u8>| {
            let offset = data.len() as u64;
            record::write(&mut data, kind, |to| _ = to.rest(&body));
            let cursors = bounds(rows.iter().map(|row| row.0)).expect("no block is empty");
            let times = bounds(rows.iter().map(|row| row.1)).expect("no block is empty");
            let (rows, size) = (rows.len() as u64, data.len() as u64 - offset);
            blocks.push(Block { kind, sources, cursors, times, rows, offset, size });
        };
        let (set, sorted) = (&self.readings, self.readings.by_source());
        for rows in split(&sorted, |row: &&Row| set.values(row).iter().map(value_size).sum()) {
            reading_block::encode(set, rows, &mut columns)?;
            let sources = set.source(rows[0]).into()..=set.source(rows[rows.len() - 1]).into();
            let keys = rows.iter().map(|row| (row.header.cursor, row.header.time)).collect();
            add(READINGS, sources, keys, columns.take());
        }
        for entries in split(&self.entries, |entry| entry.bytes.len()) {
            entry_block::encode(entries, &mut columns)?;
            let keys = entries.iter().map(|entry| (entry.cursor, entry.time)).collect();
            add(ENTRIES, self.stream.clone()..=self.stream.clone(), keys, columns.take());
        }
        Ok((blocks, data))
    }
}
