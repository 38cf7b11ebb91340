//! A folder of files of readings, each named after the stretch of cursors that it covers.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use eventloom_model::{Duration, Timestamp};

use crate::block_index::{Block, READINGS};
use crate::reading_set::ReadingSet;
use crate::{
    Entry, FileDamage, FileWriter, HistoryFile, Reporter, Selection, Stored, list_files, reading_block,
};

const EXTENSION: &str = "readings";
/// A merged file has no more rows than this, since a replay holds a whole file in memory.
const MOST_MERGED_ROWS: u64 = 100_000;

/// By source, the time from which its readings are still needed.
pub type Needs<'a> = BTreeMap<&'a str, Timestamp>;

/// An item of a replay. An entry is something that is kept for as long as the readings around it.
pub enum Item<'a> {
    Reading(Stored<'a>),
    Entry(Entry),
}

/// The readings whose cursors are after the start of a range, and up to and including its end.
#[derive(Clone)]
pub struct Stretch {
    cursors: Range<u64>,
    file: Arc<HistoryFile>,
}

/// A folder of reading files. One thread changes it, and any may read.
pub struct ReadingHistory {
    folder: PathBuf,
    reporter: Reporter,
    /// Oldest first. A reader takes the list, and is not disturbed by later changes.
    stretches: Mutex<Arc<Vec<Stretch>>>,
}

impl ReadingHistory {
    /// The stream that the entries between its readings are filed under.
    pub const ENTRIES: &str = "marks of matches";

    /// A history that has no folder and stays empty.
    pub fn none(reporter: Reporter) -> Self {
        Self { folder: PathBuf::new(), reporter, stretches: Mutex::default() }
    }

    /// Verifies every file, and completes a merge that a crash has interrupted.
    pub fn open(folder: PathBuf, reporter: Reporter) -> io::Result<Self> {
        let parse = |stem: &String| {
            let (start, end) = stem.split_once('-')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        let mut ranges: Vec<Range<u64>> = list_files(&folder, EXTENSION)?.iter().filter_map(parse).collect();
        ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        let (own, mut stretches) = (Self { folder, ..Self::none(reporter) }, Vec::<Stretch>::new());
        for cursors in ranges {
            let end = stretches.last().map_or(cursors.start, |last| last.cursors.end);
            if cursors.start < end {
                std::fs::remove_file(own.path(&cursors))?;
                continue;
            }
            own.report_missing(end..cursors.start);
            let file = HistoryFile::open(&own.path(&cursors), &own.reporter)?.into();
            stretches.push(Stretch { cursors, file });
        }
        *own.lock() = stretches.into();
        Ok(own)
    }

    fn name(cursors: &Range<u64>) -> String {
        format!("{:020}-{:020}.{EXTENSION}", cursors.start, cursors.end)
    }

    fn path(&self, cursors: &Range<u64>) -> PathBuf {
        self.folder.join(Self::name(cursors))
    }

    /// Reports that no file has these cursors, unless there are none.
    pub fn report_missing(&self, cursors: Range<u64>) {
        if !cursors.is_empty() {
            let content = "all its readings, because the file is missing".into();
            (self.reporter)(FileDamage::Lost { file: Self::name(&cursors), offset: 0, content });
        }
    }

    fn lock(&self) -> MutexGuard<'_, Arc<Vec<Stretch>>> {
        self.stretches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Oldest first. They can be read for as long as they are held.
    pub fn stretches(&self) -> Arc<Vec<Stretch>> {
        self.lock().clone()
    }

    /// Stores the newest stretch, in place of any that it covers. `logged` is when its contents were logged.
    pub fn add(
        &self,
        cursors: Range<u64>,
        logged: RangeInclusive<Timestamp>,
        contents: FileWriter,
    ) -> io::Result<()> {
        let file = contents.finish(&self.path(&cursors), logged, &self.reporter)?.into();
        let mut guard = self.lock();
        let stretches = Arc::make_mut(&mut guard);
        let covered = stretches.split_off(stretches.partition_point(|one| one.cursors.start < cursors.start));
        stretches.push(Stretch { cursors, file });
        drop(guard);
        covered.iter().try_for_each(|stretch| stretch.file.discard())
    }

    /// Merges the newest stretches if they are small, into one that has at most `most_bytes` of readings and was logged
    /// within `longest`. A row is rewritten only when its file grows by half.
    pub fn merge(&self, most_bytes: u64, longest: Duration) -> io::Result<()> {
        let all = self.stretches();
        let Some(newest) = all.last() else { return Ok(()) };
        let (mut cursors, last_logged) = (newest.cursors.end..newest.cursors.end, newest.logged());
        let (mut count, mut rows, mut bytes, mut first_logged) = (0, 0, 0, last_logged);
        for stretch in all.iter().rev() {
            let summary = stretch.file.summary();
            let own_rows = summary.readings + summary.entries;
            let fits = stretch.cursors.end == cursors.start
                && !stretch.file.is_damaged()
                && (count == 0 || own_rows <= 2 * rows)
                && rows + own_rows <= MOST_MERGED_ROWS
                && bytes + summary.reading_bytes <= most_bytes
                && last_logged - *summary.logged.start() <= longest;
            if !fits {
                break;
            }
            (count, rows, bytes) = (count + 1, rows + own_rows, bytes + summary.reading_bytes);
            (cursors.start, first_logged) = (stretch.cursors.start, *summary.logged.start());
        }
        if count < 2 {
            return Ok(());
        }
        let (parts, mut merged) = (&all[all.len() - count..], FileWriter::new(Self::ENTRIES));
        for stretch in parts {
            stretch.replay(0, |item| {
                match item {
                    Item::Reading(stored) => merged.add_reading(stored),
                    Item::Entry(entry) => merged.add_entry(entry),
                }
                true
            })?;
        }
        // A merged file would hide what is lost.
        if parts.iter().any(|stretch| stretch.file.is_damaged()) {
            return Ok(());
        }
        self.add(cursors, first_logged..=last_logged, merged)
    }

    pub fn drop_oldest(&self) -> io::Result<()> {
        let Some(oldest) = self.stretches().first().cloned() else { return Ok(()) };
        oldest.file.discard()?;
        Arc::make_mut(&mut self.lock()).remove(0);
        // Or a crash could bring it back without the next, which would look like damage.
        crate::sync_folder(&self.folder)
    }
}

impl Stretch {
    pub fn cursors(&self) -> Range<u64> {
        self.cursors.clone()
    }

    pub fn file(&self) -> &Arc<HistoryFile> {
        &self.file
    }

    /// When the last of its contents was logged.
    pub fn logged(&self) -> Timestamp {
        *self.file.summary().logged.end()
    }

    /// Visits the selected readings of some sources while `visit` returns true, and returns false if it stopped early.
    pub fn select(
        &self,
        sources: &BTreeSet<&str>,
        selection: &Selection,
        mut visit: impl FnMut(Stored) -> bool,
    ) -> io::Result<bool> {
        let cursors = self.cursors.start.saturating_add(1)..=self.cursors.end;
        if !self.file.summary().times.as_ref().is_some_and(|times| selection.overlaps(&cursors, times)) {
            return Ok(true);
        }
        let open = self.file.read()?;
        let is_wanted = |block: &&Block| {
            let next = sources.range(block.sources.start().as_str()..).next();
            next.is_some_and(|next| *next <= block.sources.end().as_str())
                && selection.overlaps(&block.cursors, &block.times)
        };
        let blocks = selection.order.arrange(open.index.of_kind(READINGS).filter(is_wanted).collect());
        // One source's blocks follow each other by cursor, so a short page needs only the first of them.
        for group in blocks.chunks(if sources.len() == 1 { 1 } else { usize::MAX }) {
            let mut set = ReadingSet::default();
            for block in group {
                let is_wanted = |name: &str| sources.contains(name);
                open.decode(block, |bytes| reading_block::decode(bytes, is_wanted, selection, &mut set))?;
            }
            if !selection.order.arrange(set.by_cursor()).into_iter().all(|row| set.show(row, &mut visit)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Visits all that it has after a cursor, in order, while `visit` returns true, and returns false if it stopped
    /// early.
    pub fn replay(&self, after: u64, mut visit: impl FnMut(Item) -> bool) -> io::Result<bool> {
        if self.cursors.end <= after {
            return Ok(true);
        }
        let selection = Selection { cursors: after + 1..=u64::MAX, ..Selection::ALL };
        let (open, mut set) = (self.file.read()?, ReadingSet::default());
        for block in open.index.of_kind(READINGS) {
            open.decode(block, |bytes| reading_block::decode(bytes, |_| true, &selection, &mut set))?;
        }
        let mut rows = set.by_cursor().into_iter().peekable();
        let goes_on = self.file.entries(&selection, |entry| {
            while let Some(row) = rows.next_if(|row| row.header.cursor < entry.cursor) {
                if !set.show(row, |stored| visit(Item::Reading(stored))) {
                    return false;
                }
            }
            visit(Item::Entry(entry))
        })?;
        Ok(goes_on && rows.all(|row| set.show(row, |stored| visit(Item::Reading(stored)))))
    }

    /// The sources of which it has a reading that is needed. It stops looking once it has found `enough`.
    pub fn needed(&self, needs: &Needs, enough: usize) -> io::Result<BTreeSet<String>> {
        let (open, mut needed) = (self.file.read()?, BTreeSet::new());
        for block in open.index.of_kind(READINGS) {
            let own = needs.range(block.sources.start().as_str()..);
            let mut own = own.take_while(|(source, _)| **source <= block.sources.end().as_str());
            if needed.len() >= enough || !own.any(|(_, since)| since <= block.times.end()) {
                continue;
            }
            let (mut set, is_wanted) = (ReadingSet::default(), |name: &str| needs.contains_key(name));
            open.decode(block, |bytes| reading_block::decode(bytes, is_wanted, &Selection::ALL, &mut set))?;
            for run in set.rows().chunk_by(|a, b| a.source == b.source) {
                let source = set.source(&run[0]);
                if run.iter().any(|row| row.header.time >= needs[source]) {
                    needed.insert(source.to_owned());
                }
            }
        }
        Ok(needed)
    }
}
