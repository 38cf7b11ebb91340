//! Readings and the other facts: first in the log, and in the history once their segment is sealed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use eventloom_history::record::HEADER;
use eventloom_history::{Entry, FileWriter, Item, Needs, Order, ReadingHistory, Selection, Stored, Stretch};
use eventloom_model::Timestamp;

use crate::batch::{Fact, FactReader};
use crate::damage::Damage;
use crate::log::Log;
use crate::retention::{Retention, SMALLEST_READING};
use crate::tail_index::TailIndex;

/// The search for the arrival that follows some damage goes no further.
const LONGEST_SEARCH: u64 = 16 << 20;

/// The history files a mark under the end of its match, and the deletion of a request under this time.
const DELETIONS: Timestamp = Timestamp(0);

pub(crate) struct Facts {
    log: Log,
    history: ReadingHistory,
    tail: TailIndex,
    /// While this is held for reading, the log drops no segment.
    in_use: RwLock<()>,
}

impl Facts {
    pub fn new(log: Log, history: ReadingHistory) -> Self {
        if let Some(newest) = history.stretches().last() {
            history.report_missing(newest.cursors().end..log.span().start);
        }
        Self { log, history, tail: TailIndex::default(), in_use: RwLock::default() }
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn history(&self) -> &ReadingHistory {
        &self.history
    }

    fn hold_log(&self) -> RwLockReadGuard<'_, ()> {
        self.in_use.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The position after which facts are only in the log.
    fn end_of(&self, stretches: &[Stretch]) -> u64 {
        stretches.last().map_or(0, |newest| newest.cursors().end).max(self.log.span().start)
    }

    /// The position up to which the log's facts are in the history.
    pub fn compacted(&self) -> u64 {
        self.end_of(&self.history.stretches())
    }

    /// The positions whose facts are kept.
    pub fn span(&self) -> Range<u64> {
        // In this order: a segment is in the history before it leaves the log.
        let logged = self.log.span();
        self.history.stretches().first().map_or(logged.start, |oldest| oldest.cursors().start)..logged.end
    }

    /// Visits the facts that end after a position, in order, while `visit` returns true.
    pub fn replay(&self, after: u64, mut visit: impl FnMut(u64, Fact) -> bool) -> io::Result<()> {
        let (_held, stretches) = (self.hold_log(), self.history.stretches());
        let (mut reader, mut arrival) = (FactReader::new(), None);
        for stretch in stretches.iter() {
            let goes_on = stretch.replay(after, |item| match item {
                Item::Reading(stored) => {
                    let is_same = arrival.replace(stored.arrival) == Some(stored.arrival);
                    (is_same || visit(stored.cursor, Fact::Arrival(stored.arrival)))
                        && visit(stored.cursor, Fact::Reading(stored.logged))
                }
                // It was read once before it was stored.
                Item::Entry(entry) => {
                    reader.read(&entry.bytes).ok().flatten().is_none_or(|fact| visit(entry.cursor, fact))
                }
            })?;
            if !goes_on {
                return Ok(());
            }
        }
        self.scan_log(after.max(self.end_of(&stretches)), visit)
    }

    fn scan_log(&self, after: u64, mut visit: impl FnMut(u64, Fact) -> bool) -> io::Result<()> {
        let mut reader = FactReader::new();
        // From the start of its segment, since a position may lie inside a record.
        self.log.scan(self.log.segment_start(after), |position, body| {
            Ok(position <= after || reader.read(body)?.is_none_or(|fact| visit(position, fact)))
        })
    }

    /// Visits the selected readings of some sources while `visit` returns true.
    pub fn select(
        &self,
        sources: &BTreeSet<&str>,
        selection: &Selection,
        mut visit: impl FnMut(Stored) -> bool,
    ) -> io::Result<()> {
        let (held, stretches) = (self.hold_log(), self.history.stretches());
        let first = (self.end_of(&stretches) + 1).max(*selection.cursors.start());
        let recent = Selection { cursors: first..=*selection.cursors.end(), ..selection.clone() };
        let from_log = |visit: &mut dyn FnMut(Stored) -> bool| {
            let mut segments = self.log.segments().clone();
            segments.retain(|one| first <= one.end && one.start < *recent.cursors.end());
            for segment in selection.order.arrange(segments) {
                if !self.tail.select(&self.log, &segment, sources, &recent, &mut *visit)? {
                    return Ok(false);
                }
            }
            drop(held);
            io::Result::Ok(true)
        };
        let from_history = |visit: &mut dyn FnMut(Stored) -> bool| {
            for stretch in selection.order.arrange(stretches.iter().collect()) {
                if !stretch.select(sources, selection, &mut *visit)? {
                    return Ok(false);
                }
            }
            io::Result::Ok(true)
        };
        match selection.order {
            Order::OldestFirst => _ = from_history(&mut visit)? && from_log(&mut visit)?,
            Order::NewestFirst => _ = from_log(&mut visit)? && from_history(&mut visit)?,
        }
        Ok(())
    }

    /// Shows, in order, the marks of the matches that end at these times, and the deletions of requests.
    pub fn marks(&self, ends: RangeInclusive<Timestamp>, mut visit: impl FnMut(Fact)) -> io::Result<()> {
        let (_held, stretches) = (self.hold_log(), self.history.stretches());
        let mut reader = FactReader::new();
        for stretch in stretches.iter() {
            let mut entries = BTreeMap::new();
            for times in [ends.clone(), DELETIONS..=DELETIONS] {
                let selection = Selection { times, ..Selection::ALL };
                stretch.file().entries(&selection, |entry| {
                    entries.insert(entry.cursor, entry.bytes);
                    true
                })?;
            }
            for bytes in entries.values() {
                reader.read(bytes)?.into_iter().for_each(&mut visit);
            }
        }
        self.scan_log(self.end_of(&stretches), |_, fact| {
            match fact {
                Fact::Given(given) if ends.contains(&given.end) => visit(fact),
                Fact::Deleted { .. } => visit(fact),
                _ => {}
            }
            true
        })
    }

    /// Adds the nearest arrival times to a report of lost log records.
    pub fn date(&self, damage: &mut Damage) {
        let Damage::Lost { positions, after, before, .. } = damage else { return };
        let _held = self.hold_log();
        // Without these times it is still worth reporting.
        _ = self.scan_log(self.log.segment_start(positions.start.saturating_sub(1)), |position, fact| {
            if let Fact::Arrival(time) = fact {
                *if position <= positions.start { &mut *after } else { &mut *before } = Some(time);
            }
            before.is_none() && position < positions.end.saturating_add(LONGEST_SEARCH)
        });
    }

    /// Copies the facts of the sealed segments into the history.
    pub fn compact(&self, retention: &Retention) -> io::Result<()> {
        for segment in self.log.sealed() {
            let cursors = self.compacted()..segment.end;
            if !cursors.is_empty() {
                let contents = self.contents(&segment, cursors.start)?;
                self.history.add(cursors, self.log.written(&segment)?, contents)?;
                self.history.merge(retention.reading_file_bytes(), retention.file_span())?;
            }
        }
        self.tail.forget(self.compacted());
        Ok(())
    }

    /// A segment's facts and losses after a position.
    fn contents(&self, segment: &Range<u64>, after: u64) -> io::Result<FileWriter> {
        let (mut contents, mut reader) = (FileWriter::new(ReadingHistory::ENTRIES), FactReader::new());
        contents.reserve(((segment.end - segment.start) / SMALLEST_READING) as usize);
        let mut arrival = None;
        self.log.scan_segment(segment, after.max(segment.start), &mut |cursor, body| {
            match reader.read(body) {
                Ok(None) => {}
                Ok(Some(Fact::Arrival(time))) => arrival = Some(time),
                Ok(Some(Fact::Reading(logged))) => {
                    // Only damage leaves a reading without an arrival.
                    let arrival = arrival.unwrap_or(logged.reading.time);
                    contents.add_reading(Stored { cursor, arrival, logged });
                }
                Ok(Some(fact)) => {
                    let time = if let Fact::Given(given) = fact { given.end } else { DELETIONS };
                    contents.add_entry(Entry { cursor, time, bytes: body.to_vec() });
                }
                Err(_) => self.log.note(Damage::lost(cursor - (HEADER + body.len()) as u64..cursor, None)),
            }
            Ok(true)
        })?;
        let losses = self.log.damage().losses_in(after..segment.end);
        for (position, mut damage) in losses {
            self.date(&mut damage);
            contents.add_loss(position, damage.to_string());
        }
        Ok(contents)
    }

    /// Drops the log's sealed segments up to a position.
    pub fn drop_log(&self, through: u64) -> io::Result<()> {
        for _ in self.log.sealed().iter().take_while(|segment| segment.end <= through) {
            let _exclusive = self.in_use.write().unwrap_or_else(PoisonError::into_inner);
            self.log.drop_oldest()?;
        }
        Ok(())
    }

    /// The size of the readings in the history.
    pub fn bytes(&self) -> u64 {
        self.history.stretches().iter().map(|stretch| stretch.file().summary().reading_bytes).sum()
    }

    /// Drops the oldest readings that are past a limit, and gives the sources that needed any of those.
    /// `before_drop` sees each stretch that is about to go.
    pub fn expire(
        &self,
        retention: &Retention,
        now: Timestamp,
        needs: &Needs,
        before_drop: impl Fn(&Stretch),
    ) -> io::Result<BTreeSet<String>> {
        let (mut bytes, mut deprived) = (self.bytes(), BTreeSet::new());
        let stretches = self.history.stretches().to_vec();
        let newest = stretches.last().map(Stretch::cursors);
        for oldest in stretches {
            let is_forced = bytes > retention.log_bytes;
            // While the log still has its segment, the newest stretch marks where compaction resumes.
            let is_mark = Some(oldest.cursors()) == newest && self.log.span().start < oldest.cursors().end;
            if is_mark || !(is_forced || oldest.logged() < retention.cutoff(now)) {
                break;
            }
            let mut needed = oldest.needed(needs, if is_forced { usize::MAX } else { 1 })?;
            if !is_forced && !needed.is_empty() {
                break;
            }
            before_drop(&oldest);
            self.history.drop_oldest()?;
            bytes -= oldest.file().summary().reading_bytes;
            deprived.append(&mut needed);
        }
        Ok(deprived)
    }

    /// The latest position after which there are all the needed readings, and at least `fewest` readings.
    pub fn first_needed(&self, needs: &Needs, fewest: u64) -> io::Result<u64> {
        let (stretches, earliest) = (self.history.stretches(), needs.values().min());
        let mut later: u64 = stretches.iter().map(|stretch| stretch.file().summary().readings).sum();
        let mut position = 0;
        for stretch in stretches.iter() {
            let summary = stretch.file().summary();
            later -= summary.readings;
            let is_recent =
                summary.times.as_ref().zip(earliest).is_some_and(|(own, since)| since <= own.end());
            if later < fewest || (is_recent && !stretch.needed(needs, 1)?.is_empty()) {
                break;
            }
            position = stretch.cursors().end;
        }
        Ok(position)
    }
}
