//! A file's index of its blocks. It is stored before them and again after them, so that one can be lost.

use std::io;
use std::ops::RangeInclusive;

use eventloom_model::Timestamp;

use crate::record::{self, Fields, Writer};
use crate::selection::bounds;

// The kinds of record. These numbers are the stored format.
const INDEX: u8 = 1;
pub(crate) const READINGS: u8 = 2;
pub(crate) const ENTRIES: u8 = 3;

pub(crate) struct BlockIndex {
    /// When its contents were logged.
    pub logged: RangeInclusive<Timestamp>,
    /// What had been lost before it was written, each with its cursor.
    pub losses: Vec<(u64, String)>,
    pub blocks: Vec<Block>,
}

pub(crate) struct Block {
    pub kind: u8,
    /// Its first and its last. A block of entries has one stream.
    pub sources: RangeInclusive<String>,
    pub cursors: RangeInclusive<u64>,
    pub times: RangeInclusive<Timestamp>,
    pub rows: u64,
    /// Of its record, from the start of the first block.
    pub offset: u64,
    pub size: u64,
}

/// What is known of a file without reading it.
#[derive(Clone, Debug)]
pub struct Summary {
    /// When its contents were logged.
    pub logged: RangeInclusive<Timestamp>,
    /// Of its readings. None if it has none.
    pub times: Option<RangeInclusive<Timestamp>>,
    pub readings: u64,
    pub entries: u64,
    /// The size of its blocks of readings.
    pub reading_bytes: u64,
    pub bytes: u64,
}

fn write_times(to: &mut Writer, times: &RangeInclusive<Timestamp>) {
    to.number(times.start().0 as u64).number(times.end().0 as u64);
}

fn read_times(from: &mut Fields) -> io::Result<RangeInclusive<Timestamp>> {
    Ok(Timestamp(from.number()? as i64)..=Timestamp(from.number()? as i64))
}

impl BlockIndex {
    pub fn to_record(&self) -> Vec<u8> {
        let mut out = Vec::new();
        record::write(&mut out, INDEX, |to| {
            write_times(to, &self.logged);
            to.number(self.losses.len() as u64);
            for (cursor, text) in &self.losses {
                to.number(*cursor).text(text);
            }
            for Block { kind, sources, cursors, times, rows, size, .. } in &self.blocks {
                to.number((*kind).into()).text(sources.start()).text(sources.end());
                to.number(*cursors.start()).number(*cursors.end());
                write_times(to, times);
                to.number(*rows).number(*size);
            }
        });
        out
    }

    pub fn parse(body: &[u8]) -> io::Result<Self> {
        let mut from = Fields(body.strip_prefix(&[INDEX]).ok_or_else(Fields::malformed)?);
        let mut index = Self { logged: read_times(&mut from)?, losses: Vec::new(), blocks: Vec::new() };
        for _ in 0..from.number()? {
            index.losses.push((from.number()?, from.text()?.into()));
        }
        while !from.0.is_empty() {
            index.blocks.push(Block {
                kind: from.number()? as u8,
                sources: from.text()?.into()..=from.text()?.into(),
                cursors: from.number()?..=from.number()?,
                times: read_times(&mut from)?,
                rows: (from.number()? as u32).into(),
                offset: index.blocks.last().map_or(0, |last| last.offset + last.size),
                size: (from.number()? as u32).into(),
            });
        }
        Ok(index)
    }

    pub fn of_kind(&self, kind: u8) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// `bytes` is the file's size.
    pub fn summary(&self, bytes: u64) -> Summary {
        Summary {
            logged: self.logged.clone(),
            times: bounds(self.of_kind(READINGS).flat_map(|one| [*one.times.start(), *one.times.end()])),
            readings: self.of_kind(READINGS).map(|block| block.rows).sum(),
            entries: self.of_kind(ENTRIES).map(|block| block.rows).sum(),
            reading_bytes: self.of_kind(READINGS).map(|block| block.size).sum(),
            bytes,
        }
    }
}

impl Block {
    /// Its contents, in words for an operator.
    pub fn describe(&self) -> String {
        let (rows, first, last) = (self.rows, self.sources.start(), self.sources.end());
        if self.kind == ENTRIES {
            return format!(
                "{rows} entries of {first:?}, from cursor {} to {}",
                self.cursors.start(),
                self.cursors.end()
            );
        }
        let services = if first == last {
            format!("service {first:?}")
        } else {
            format!("services from {first:?} to {last:?}")
        };
        format!(
            "{rows} readings of the {services}, with times from {} to {}",
            self.times.start(),
            self.times.end()
        )
    }
}
