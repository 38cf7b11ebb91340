//! An index by source of the readings that are still only in the log. Readers maintain it, so commits need not.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::Range;
use std::sync::Mutex;

use eventloom_history::record::HEADER;
use eventloom_history::{Selection, Stored};
use eventloom_model::Timestamp;

use crate::batch::{Fact, FactReader};
use crate::log::{Log, lock};

/// By the start of a segment.
#[derive(Default)]
pub(crate) struct TailIndex(Mutex<BTreeMap<u64, SegmentIndex>>);

#[derive(Default)]
struct SegmentIndex {
    /// The position up to which the segment has been read.
    through: u64,
    arrival: Option<Timestamp>,
    by_source: HashMap<Box<str>, Vec<Location>>,
}

#[derive(Clone, Copy)]
struct Location {
    /// The position after its record.
    cursor: u64,
    size: u32,
    time: Timestamp,
    arrival: Timestamp,
}

impl TailIndex {
    /// Visits the selected readings of one segment while `visit` returns true, and returns false if it stopped early.
    pub fn select(
        &self,
        log: &Log,
        segment: &Range<u64>,
        sources: &BTreeSet<&str>,
        selection: &Selection,
        mut visit: impl FnMut(Stored) -> bool,
    ) -> io::Result<bool> {
        let mut found = Vec::new();
        let mut segments = lock(&self.0);
        let index = segments.entry(segment.start).or_default();
        index.catch_up(log, segment)?;
        for own in sources.iter().filter_map(|source| index.by_source.get(*source)) {
            let later = &own[own.partition_point(|one| one.cursor < *selection.cursors.start())..];
            found.extend(later.iter().filter(|one| selection.contains(one.cursor, one.time)).copied());
        }
        drop(segments);
        if found.is_empty() {
            return Ok(true);
        }
        found.sort_by_key(|one: &Location| one.cursor);
        let (file, mut reader) = (log.file(segment)?, FactReader::new());
        for Location { cursor, size, arrival, .. } in selection.order.arrange(found) {
            let body = log.record(&file, segment, cursor - u64::from(size)..cursor)?;
            if let Some(body) = body
                && let Some(Fact::Reading(logged)) = reader.read(&body)?
                && !visit(Stored { cursor, arrival, logged })
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Forgets the segments that begin before a position.
    pub fn forget(&self, before: u64) {
        lock(&self.0).retain(|start, _| *start >= before);
    }
}

impl SegmentIndex {
    fn catch_up(&mut self, log: &Log, segment: &Range<u64>) -> io::Result<()> {
        let mut reader = FactReader::new();
        log.scan_segment(segment, self.through.max(segment.start), &mut |cursor, body| {
            match reader.read(body)? {
                Some(Fact::Arrival(time)) => self.arrival = Some(time),
                Some(Fact::Reading(logged)) => {
                    let (size, time) = ((HEADER + body.len()) as u32, logged.reading.time);
                    let location = Location { cursor, size, time, arrival: self.arrival.unwrap_or(time) };
                    match self.by_source.get_mut(logged.service) {
                        Some(own) => own.push(location),
                        None => _ = self.by_source.insert(logged.service.into(), vec![location]),
                    }
                }
                _ => {}
            }
            self.through = cursor;
            Ok(true)
        })?;
        self.through = self.through.max(segment.end);
        Ok(())
    }
}
