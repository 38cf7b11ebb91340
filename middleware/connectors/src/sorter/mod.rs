//! Puts readings in order of time, on disk if they do not fit in memory.
//!
//! It is a merge sort. Runs are short enough to be sorted in the processor's cache, and are then packed.

mod packing;
mod runs;

use std::io;

use eventloom_model::{Reading, ServiceId, Timestamp};

use runs::Runs;

const DEFAULT_BUDGET: usize = 160 << 20;
/// The maximum size of the readings that are sorted at once, in bytes.
const LONGEST_RUN: usize = 4 << 20;

/// Sorts by time, then service, then arrival.
pub struct Sorter {
    longest_run: usize,
    keys: Vec<Key>,
    /// The rest of each reading, and where it ends there.
    packed: Vec<u8>,
    ends: Vec<usize>,
    runs: Runs,
}

/// Time, service, and a number that grows with arrival. One integer compares fastest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(i128);

impl Key {
    #[inline]
    fn new(time: Timestamp, service: ServiceId, number: usize) -> Self {
        Self(i128::from(time.0) << 64 | i128::from(service.0) << 32 | i128::from(number as u32))
    }

    #[inline]
    fn time(self) -> Timestamp {
        Timestamp((self.0 >> 64) as i64)
    }

    #[inline]
    fn service(self) -> ServiceId {
        ServiceId((self.0 >> 32) as u32)
    }

    #[inline]
    fn number(self) -> usize {
        self.0 as u32 as usize
    }
}

impl Default for Sorter {
    fn default() -> Self {
        Self::with_budget(DEFAULT_BUDGET)
    }
}

impl Sorter {
    pub fn new() -> Self {
        Self::default()
    }

    /// Holds about this many bytes of readings in memory.
    pub fn with_budget(bytes: usize) -> Self {
        let (keys, packed, ends) = Default::default();
        Self { longest_run: (bytes / 8).min(LONGEST_RUN), keys, packed, ends, runs: Runs::new(bytes) }
    }

    #[inline]
    pub fn push(&mut self, service: ServiceId, reading: Reading) -> io::Result<()> {
        if self.packed.len() + self.keys.len() * size_of::<Key>() > self.longest_run {
            self.end_run()?;
        }
        self.keys.push(Key::new(reading.time, service, self.ends.len()));
        packing::pack(&reading, &mut self.packed);
        self.ends.push(self.packed.len());
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<impl Iterator<Item = io::Result<(ServiceId, Reading)>> + Send> {
        self.end_run()?;
        self.runs.merge()
    }

    fn end_run(&mut self) -> io::Result<()> {
        let Self { keys, packed, ends, runs, .. } = self;
        if keys.is_sorted_by_key(|key| key.time()) {
            keys.chunk_by_mut(|a, b| a.time() == b.time()).for_each(<[Key]>::sort_unstable);
        } else {
            // This sort merges the stretches that are in order, as each sensor's rows usually are.
            keys.sort();
        }
        let start = |number: usize| number.checked_sub(1).map_or(0, |before| ends[before]);
        runs.add(keys.drain(..).map(|key| (key, &packed[start(key.number())..ends[key.number()]])))?;
        packed.clear();
        ends.clear();
        Ok(())
    }
}
