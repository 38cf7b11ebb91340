//! A block of one stream's entries.

use std::io;

use eventloom_model::Timestamp;

use crate::columns::{ColumnReader, ColumnWriter};

/// An entry of a stream, such as a match.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub cursor: u64,
    pub time: Timestamp,
    pub bytes: Vec<u8>,
}

pub(crate) fn encode(entries: &[Entry], to: &mut ColumnWriter) -> io::Result<()> {
    to.integers(entries.iter().map(|entry| entry.cursor))?;
    to.integers(entries.iter().map(|entry| entry.time.0 as u64))?;
    to.strings(&entries.iter().map(|entry| &entry.bytes[..]).collect::<Vec<_>>())
}

pub(crate) fn decode(block: &[u8]) -> io::Result<Vec<Entry>> {
    let mut from = ColumnReader::new(block)?;
    let (mut cursors, mut times, strings) = (from.integers()?, from.integers()?, from.strings()?);
    let entry = |bytes: &[u8]| {
        Ok(Entry { cursor: cursors.next()?, time: Timestamp(times.next()? as i64), bytes: bytes.to_vec() })
    };
    strings.iter().map(entry).collect()
}
