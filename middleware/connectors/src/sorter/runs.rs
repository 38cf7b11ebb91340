//! Sorted runs, and their merge. What does not fit in memory goes to a temporary file, which has no name, so a
//! crash leaves none behind.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use eventloom_model::{Reading, ServiceId, Timestamp};

use super::{Key, packing};

/// A block ends with the entry that takes it past this size. A merge holds one block of each run.
const BLOCK: usize = 16 << 10;

/// Entries. Each has the time since the one before, the service, and the packed reading.
enum Block {
    Memory(Box<[u8]>),
    Disk { offset: u64, length: usize },
}

pub(super) struct Runs {
    /// The oldest first.
    runs: Vec<VecDeque<Block>>,
    /// How many more bytes may stay in memory.
    room: usize,
    file: Option<File>,
}

fn explained(error: io::Error) -> io::Error {
    let message = format!(
        "cannot write sorted readings to a temporary file: {error}; set TMPDIR to a folder with room"
    );
    io::Error::new(error.kind(), message)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a temporary file of sorted readings is damaged")
}

impl Runs {
    pub fn new(room: usize) -> Self {
        Self { runs: Vec::new(), room, file: None }
    }

    /// Adds a run, of keys in order, each with its packed reading.
    pub fn add<'a>(&mut self, entries: impl Iterator<Item = (Key, &'a [u8])>) -> io::Result<()> {
        let (mut run, mut block, mut last) = (VecDeque::new(), Vec::new(), 0);
        for (key, packed) in entries {
            if block.len() > BLOCK {
                run.push_back(self.keep(&block).map_err(explained)?);
                block.clear();
            }
            packing::put_count(key.time().0.wrapping_sub(last) as u64, &mut block);
            packing::put_count(key.service().0.into(), &mut block);
            block.extend_from_slice(packed);
            last = key.time().0;
        }
        if !block.is_empty() {
            run.push_back(self.keep(&block).map_err(explained)?);
            self.runs.push(run);
        }
        Ok(())
    }

    fn keep(&mut self, block: &[u8]) -> io::Result<Block> {
        if let Some(room) = self.room.checked_sub(block.len()) {
            self.room = room;
            return Ok(Block::Memory(block.into()));
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let offset = file.stream_position()?;
        file.write_all(block).map(|()| Block::Disk { offset, length: block.len() })
    }

    pub fn merge(self) -> io::Result<Merge> {
        let mut merge = Merge { readers: Vec::new(), heads: BinaryHeap::new(), file: self.file };
        for (number, blocks) in self.runs.into_iter().enumerate() {
            let mut reader = RunReader { blocks, block: Box::default(), position: 0 };
            let first = reader.key_after(Key::new(Timestamp(0), ServiceId(0), number), &mut merge.file)?;
            merge.heads.extend(first.map(Reverse));
            merge.readers.push(reader);
        }
        Ok(merge)
    }
}

struct RunReader {
    blocks: VecDeque<Block>,
    block: Box<[u8]>,
    position: usize,
}

impl RunReader {
    #[inline]
    fn read<T>(&mut self, parse: impl FnOnce(&mut &[u8]) -> Option<T>) -> io::Result<T> {
        let mut rest = &self.block[self.position..];
        let parsed = parse(&mut rest).ok_or_else(damaged)?;
        self.position = self.block.len() - rest.len();
        Ok(parsed)
    }

    /// The next entry's key, with the same number. None at the end.
    #[inline]
    fn key_after(&mut self, last: Key, file: &mut Option<File>) -> io::Result<Option<Key>> {
        if self.position == self.block.len() && !self.next_block(file)? {
            return Ok(None);
        }
        let (step, service) =
            self.read(|bytes| Some((packing::take_count(bytes)?, packing::take_count(bytes)?)))?;
        let time = Timestamp(last.time().0.wrapping_add(step as i64));
        Ok(Some(Key::new(time, ServiceId(service as u32), last.number())))
    }

    #[cold]
    fn next_block(&mut self, file: &mut Option<File>) -> io::Result<bool> {
        self.position = 0;
        self.block = match self.blocks.pop_front() {
            None => Box::default(),
            Some(Block::Memory(block)) => block,
            Some(Block::Disk { offset, length }) => {
                let (file, mut block) = (file.as_mut().ok_or_else(damaged)?, vec![0; length]);
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(&mut block)?;
                block.into()
            }
        };
        Ok(!self.block.is_empty())
    }
}

/// A merge of sorted runs. It yields no more readings after an error.
pub(super) struct Merge {
    readers: Vec<RunReader>,
    /// Each run's next key, with the run's number, so that the older run wins a tie.
    heads: BinaryHeap<Reverse<Key>>,
    file: Option<File>,
}

impl Merge {
    #[inline]
    fn step(&mut self) -> io::Result<Option<(ServiceId, Reading)>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let key = head.0;
        let reader = &mut self.readers[key.number()];
        let reading = reader.read(|bytes| packing::unpack(key.time(), bytes))?;
        match reader.key_after(key, &mut self.file)? {
            Some(next) => head.0 = next,
            None => drop(PeekMut::pop(head)),
        }
        Ok(Some((key.service(), reading)))
    }
}

impl Iterator for Merge {
    type Item = io::Result<(ServiceId, Reading)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.step().inspect_err(|_| self.heads.clear()).transpose()
    }
}
