//! Readings in memory, on their way into blocks or out of them.

use std::num::NonZeroU64;
use std::ops::Range;

use eventloom_model::{Reading, Timestamp, Timing, Value};
use indexmap::IndexSet;

/// A reading with what was known of it when it was logged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Logged<'a> {
    pub service: &'a str,
    /// Identifies what the service's columns meant at the time.
    pub shape: u32,
    /// Identifies what the columns were called. Zero if that is not known.
    pub naming: u32,
    /// False if it only showed that its sensor is broken.
    pub accepted: bool,
    pub reading: &'a Reading,
    /// By column, the value's number among all that have counted, from 1. Zero if it did not count.
    pub places: &'a [u64],
}

/// A reading with its place in the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stored<'a> {
    pub cursor: u64,
    pub arrival: Timestamp,
    pub logged: Logged<'a>,
}

/// A set of readings in memory. Only a row's texts need allocations of their own.
#[derive(Default)]
pub(crate) struct ReadingSet {
    sources: IndexSet<Box<str>>,
    rows: Vec<Row>,
    values: Vec<Value>,
    places: Vec<u64>,
}

/// A reading without its source, its values and its places.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub cursor: u64,
    pub arrival: Timestamp,
    pub start: Timestamp,
    pub time: Timestamp,
    pub id: Option<NonZeroU64>,
    pub shape: u32,
    pub naming: u32,
    pub accepted: bool,
    pub timing: Timing,
}

pub(crate) struct Row {
    pub header: Header,
    pub source: u32,
    values: Range<u32>,
    places: Range<u32>,
}

fn append<T: Clone>(all: &mut Vec<T>, more: &[T]) -> Range<u32> {
    let start = all.len() as u32;
    all.extend_from_slice(more);
    start..all.len() as u32
}

impl ReadingSet {
    /// Reserves capacity for `rows` rows of one value. Growing step by step would leave as much again in the allocator.
    pub fn reserve(&mut self, rows: usize) {
        self.rows.reserve(rows);
        self.values.reserve(rows);
        self.places.reserve(rows);
    }

    /// Returns the number by which rows name this source.
    pub fn add_source(&mut self, name: &str) -> u32 {
        self.sources.get_index_of(name).unwrap_or_else(|| self.sources.insert_full(name.into()).0) as u32
    }

    #[inline]
    pub fn add_row(&mut self, source: u32, header: Header, values: &[Value], places: &[u64]) {
        let (values, places) = (append(&mut self.values, values), append(&mut self.places, places));
        self.rows.push(Row { header, source, values, places });
    }

    pub fn add(&mut self, Stored { cursor, arrival, logged }: Stored) {
        let Logged { service, shape, naming, accepted, reading, places } = logged;
        let Reading { start, time, timing, id, .. } = *reading;
        let source = self.add_source(service);
        let header = Header { cursor, arrival, start, time, id, shape, naming, accepted, timing };
        self.add_row(source, header, &reading.values, places);
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    pub fn source(&self, row: &Row) -> &str {
        &self.sources[row.source as usize]
    }

    #[inline]
    pub fn values(&self, row: &Row) -> &[Value] {
        &self.values[row.values.start as usize..row.values.end as usize]
    }

    #[inline]
    pub fn places(&self, row: &Row) -> &[u64] {
        &self.places[row.places.start as usize..row.places.end as usize]
    }

    /// The rows by their sources' names. Those of one source keep their order.
    pub fn by_source(&self) -> Vec<&Row> {
        let mut sources: Vec<usize> = (0..self.sources.len()).collect();
        sources.sort_unstable_by_key(|source| &self.sources[*source]);
        let mut ranks = vec![0; sources.len()];
        for (rank, source) in sources.into_iter().enumerate() {
            ranks[source] = rank as u32;
        }
        self.sorted(|row| ranks[row.source as usize])
    }

    pub fn by_cursor(&self) -> Vec<&Row> {
        self.sorted(|row| row.header.cursor)
    }

    fn sorted<K: Ord>(&self, key: impl Fn(&Row) -> K) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.rows.iter().collect();
        rows.sort_by_cached_key(|row| key(row));
        rows
    }

    /// Gives `visit` the row as a reading.
    #[inline]
    pub fn show<T>(&self, row: &Row, visit: impl FnOnce(Stored) -> T) -> T {
        let Header { cursor, arrival, start, time, id, shape, naming, accepted, timing } = row.header;
        let reading = Reading { start, timing, id, ..Reading::at(time, self.values(row).iter().cloned()) };
        let (service, places) = (self.source(row), self.places(row));
        let logged = Logged { service, shape, naming, accepted, reading: &reading, places };
        visit(Stored { cursor, arrival, logged })
    }
}
