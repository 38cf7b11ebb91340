//! Puts readings in order of time, on disk if they do not fit in memory.

mod packing;
mod runs;

use std::io;

use eventloom_model::{Reading, ServiceId, Timestamp};

use runs::{Merge, Run, RunWriter};

const DEFAULT_BUDGET: usize = 96 << 20;
/// How many temporary files are merged at once.
const FAN_IN: usize = 32;

/// Sorts by time, then service, then arrival.
pub struct Sorter {
    budget: usize,
    keys: Vec<Key>,
    /// The rest of each reading.
    packed: Vec<u8>,
    /// The oldest first, each with the number of merges behind it.
    runs: Vec<(u32, Run)>,
}

/// Time, service and the offset in `packed`, which grows with arrival. One integer compares fastest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(i128);

impl Key {
    fn new(time: Timestamp, service: ServiceId, offset: u32) -> Self {
        Self(i128::from(time.0) << 64 | i128::from(service.0) << 32 | i128::from(offset))
    }

    fn time(self) -> Timestamp {
        Timestamp((self.0 >> 64) as i64)
    }

    fn service(self) -> ServiceId {
        ServiceId((self.0 >> 32) as u32)
    }

    fn offset(self) -> usize {
        self.0 as u32 as usize
    }

    fn with_offset(self, offset: u32) -> Self {
        Self::new(self.time(), self.service(), offset)
    }

    #[inline]
    fn unpack(self, packed: &mut &[u8]) -> io::Result<(ServiceId, Reading)> {
        let reading = packing::unpack(self.time(), packed);
        let damaged =
            || io::Error::new(io::ErrorKind::InvalidData, "a temporary file of sorted readings is damaged");
        Ok((self.service(), reading.ok_or_else(damaged)?))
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

    /// Holds about this many bytes of readings in memory, and never more than 4 GiB.
    pub fn with_budget(bytes: usize) -> Self {
        Self { budget: bytes.min(u32::MAX as usize), keys: Vec::new(), packed: Vec::new(), runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, service: ServiceId, reading: Reading) -> io::Result<()> {
        if self.packed.len() + self.keys.len() * size_of::<Key>() > self.budget {
            self.spill()?;
        }
        self.keys.push(Key::new(reading.time, service, self.packed.len() as u32));
        packing::pack(&reading, &mut self.packed);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<impl Iterator<Item = io::Result<(ServiceId, Reading)>>> {
        if self.runs.is_empty() {
            self.keys.sort_unstable();
            return Ok(Sorted::Memory(self.keys.into_iter(), self.packed));
        }
        self.spill()?;
        while self.runs.len() > FAN_IN {
            self.merge_newest()?;
        }
        Ok(Sorted::Disk(Merge::new(self.runs.into_iter().map(|(_, run)| run))?))
    }

    fn spill(&mut self) -> io::Result<()> {
        self.keys.sort_unstable();
        let mut writer = RunWriter::new()?;
        for key in self.keys.drain(..) {
            let packed = &self.packed[key.offset()..];
            let mut rest = packed;
            key.unpack(&mut rest)?;
            writer.write(key, &packed[..packed.len() - rest.len()])?;
        }
        self.packed.clear();
        self.runs.push((0, writer.finish()?));
        // Merging only runs of one size keeps both the open files and the rewriting logarithmic.
        while self.runs.last_chunk::<FAN_IN>().is_some_and(|newest| newest[0].0 == newest[FAN_IN - 1].0) {
            self.merge_newest()?;
        }
        Ok(())
    }

    fn merge_newest(&mut self) -> io::Result<()> {
        let newest = self.runs.split_off(self.runs.len() - FAN_IN);
        let merges = newest[0].0 + 1;
        let mut merge = Merge::new(newest.into_iter().map(|(_, run)| run))?;
        let mut writer = RunWriter::new()?;
        while merge.next(|key, packed| writer.write(key, packed))?.is_some() {}
        self.runs.push((merges, writer.finish()?));
        Ok(())
    }
}

enum Sorted {
    Memory(std::vec::IntoIter<Key>, Vec<u8>),
    Disk(Merge),
}

impl Iterator for Sorted {
    type Item = io::Result<(ServiceId, Reading)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Memory(keys, packed) => keys.next().map(|key| key.unpack(&mut &packed[key.offset()..])),
            Self::Disk(merge) => merge.next(|key, mut packed| key.unpack(&mut packed)).transpose(),
        }
    }
}
