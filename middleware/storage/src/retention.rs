//! How much a data folder keeps, and the sizes of its parts that follow from that.

use eventloom_model::{Duration, Timestamp};

/// Whole files are dropped, so a size limit is spread over at least this many.
const FEWEST_FILES: u64 = 8;
/// Compaction and replay hold a segment's readings in memory.
const LARGEST_SEGMENT: u64 = 4 << 20;
/// A stream's entries move into files once they have this much text, and at most this much at a time. Commits wait
/// while the database removes them.
const LONGEST_TAIL: u64 = 512 << 10;
const LARGEST_STREAM_FILE: u64 = 2 << 20;
/// As many readings as a server keeps in memory for lateness. It looks older ones up when it needs them.
const MOST_REPLAYED: u64 = 1_000_000;
/// The fewest bytes that a reading takes in the log.
pub(crate) const SMALLEST_READING: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: std::time::Duration,
    /// The size limit of the compressed readings.
    pub log_bytes: u64,
    /// The size limit of all streams together, as stored.
    pub stream_bytes: u64,
}

impl Retention {
    fn duration(&self) -> Duration {
        Duration(self.age.as_millis().try_into().unwrap_or(i64::MAX))
    }

    /// What came before this time has expired.
    pub(crate) fn cutoff(&self, now: Timestamp) -> Timestamp {
        now - self.duration()
    }

    /// The longest span of arrival times in one file.
    pub(crate) fn file_span(&self) -> Duration {
        Duration(self.duration().0 / FEWEST_FILES as i64)
    }

    pub(crate) fn reading_file_bytes(&self) -> u64 {
        self.log_bytes / FEWEST_FILES
    }

    pub(crate) fn segment_bytes(&self) -> u64 {
        self.reading_file_bytes().min(LARGEST_SEGMENT)
    }

    pub(crate) fn stream_file_text(&self) -> u64 {
        (self.stream_bytes / FEWEST_FILES).clamp(1, LARGEST_STREAM_FILE)
    }

    pub(crate) fn tail_text(&self) -> u64 {
        self.stream_file_text().min(LONGEST_TAIL)
    }

    /// A restart reads back at least this many of the latest readings.
    pub(crate) fn replayed_readings(&self) -> u64 {
        (self.log_bytes / SMALLEST_READING).min(MOST_REPLAYED)
    }
}
