//! The database's rows as checksummed records, for the snapshot and for backups.

use std::io::{self, Write};

use eventloom_history::record::{self, Fields, Writer};
use redb::{ReadTransaction, ReadableTable};

use crate::state::{DOCUMENTS, ENTRIES, FILES, HEADS, MARKS, Tables};

// The kinds of record. These numbers are the stored format.
const DOCUMENT: u8 = 1;
const ENTRY: u8 = 2;
const HEAD: u8 = 3;
const MARK: u8 = 4;
pub(crate) const LOG_BYTES: u8 = 5;
pub(crate) const END: u8 = 6;
pub(crate) const HISTORY_BYTES: u8 = 7;
const FILE: u8 = 8;

/// This many bytes are written at a time.
pub(crate) const CHUNK: u64 = 256 << 10;

pub(crate) struct RecordOutput<W> {
    out: W,
    buffer: Vec<u8>,
}

impl<W: Write> RecordOutput<W> {
    /// The records follow `title`.
    pub fn new(out: W, title: String) -> Self {
        Self { out, buffer: title.into_bytes() }
    }

    /// Writes a record. A record of kind [`END`] flushes the output.
    pub fn record(&mut self, kind: u8, fields: impl FnOnce(&mut Writer)) -> io::Result<()> {
        record::write(&mut self.buffer, kind, fields);
        if self.buffer.len() as u64 >= CHUNK || kind == END {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub fn rows(&mut self, all: &ReadTransaction) -> Result<(), redb::Error> {
        for row in all.open_table(DOCUMENTS)?.iter()? {
            let (key, text) = row?;
            self.record(DOCUMENT, |to| _ = to.text(key.value().0).text(key.value().1).text(text.value()))?;
        }
        for row in all.open_table(ENTRIES)?.iter()? {
            let (key, entry) = row?;
            let ((stream, cursor), (time, text)) = (key.value(), entry.value());
            self.record(ENTRY, |to| _ = to.text(stream).number(cursor).number(time as u64).text(text))?;
        }
        for row in all.open_table(HEADS)?.iter()? {
            let (stream, head) = row?;
            self.record(HEAD, |to| {
                _ = to.text(stream.value()).number(head.value().0).number(head.value().1)
            })?;
        }
        for row in all.open_table(FILES)?.iter()? {
            let (key, file) = row?;
            let ((stream, last), (number, bytes, oldest, newest)) = (key.value(), file.value());
            self.record(FILE, |to| {
                to.text(stream).number(last).number(number).number(bytes);
                to.number(oldest as u64).number(newest as u64);
            })?;
        }
        for row in all.open_table(MARKS)?.iter()? {
            let (name, mark) = row?;
            self.record(MARK, |to| _ = to.text(name.value()).number(mark.value()))?;
        }
        Ok(())
    }
}

/// Inserts the row that a record holds into the database.
pub(crate) fn insert(body: &[u8], tables: &mut Tables) -> Result<(), redb::Error> {
    let mut from = Fields(body);
    match from.byte()? {
        DOCUMENT => _ = tables.documents.insert((from.text()?, from.text()?), from.text()?)?,
        ENTRY => {
            tables.entries.insert((from.text()?, from.number()?), (from.number()? as i64, from.text()?))?;
        }
        HEAD => _ = tables.heads.insert(from.text()?, (from.number()?, from.number()?))?,
        FILE => {
            let key = (from.text()?, from.number()?);
            tables.files.insert(
                key,
                (from.number()?, from.number()?, from.number()? as i64, from.number()? as i64),
            )?;
        }
        MARK => _ = tables.marks.insert(from.text()?, from.number()?)?,
        _ => return Err(Fields::malformed().into()),
    }
    Ok(())
}
