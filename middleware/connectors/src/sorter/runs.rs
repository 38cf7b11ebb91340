//! Sorted runs in temporary files, and their merge. The files have no name, so a crash leaves none behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use super::Key;

const BUFFER: usize = 64 << 10;

/// A file of entries. Each is a key whose offset is the length of the packed reading that follows it.
pub(super) struct Run(File);

pub(super) struct RunWriter(BufWriter<File>);

fn explained(error: io::Error) -> io::Error {
    let message = format!(
        "cannot write sorted readings to a temporary file: {error}; set TMPDIR to a folder with room"
    );
    io::Error::new(error.kind(), message)
}

impl RunWriter {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::with_capacity(BUFFER, tempfile::tempfile().map_err(explained)?)))
    }

    pub(super) fn write(&mut self, key: Key, packed: &[u8]) -> io::Result<()> {
        let key = key.with_offset(u32::try_from(packed.len()).map_err(io::Error::other)?);
        self.0.write_all(&key.0.to_le_bytes()).and_then(|()| self.0.write_all(packed)).map_err(explained)
    }

    pub(super) fn finish(self) -> io::Result<Run> {
        let mut file = self.0.into_inner().map_err(|error| explained(error.into_error()))?;
        file.rewind()?;
        Ok(Run(file))
    }
}

struct RunReader {
    file: BufReader<File>,
    packed: Vec<u8>,
}

impl RunReader {
    fn advance(&mut self) -> io::Result<Option<Key>> {
        if self.file.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut bytes = [0; size_of::<Key>()];
        self.file.read_exact(&mut bytes)?;
        let key = Key(i128::from_le_bytes(bytes));
        self.packed.resize(key.offset(), 0);
        self.file.read_exact(&mut self.packed)?;
        Ok(Some(key))
    }
}

pub(super) struct Merge {
    readers: Vec<RunReader>,
    /// Each run's next key, with the run's number as its offset, so that the older run wins a tie.
    heads: BinaryHeap<Reverse<Key>>,
}

impl Merge {
    pub(super) fn new(oldest_first: impl Iterator<Item = Run>) -> io::Result<Self> {
        let mut merge = Self { readers: Vec::new(), heads: BinaryHeap::new() };
        for (number, Run(file)) in (0..).zip(oldest_first) {
            let mut reader = RunReader { file: BufReader::with_capacity(BUFFER, file), packed: Vec::new() };
            merge.heads.extend(reader.advance()?.map(|key| Reverse(key.with_offset(number))));
            merge.readers.push(reader);
        }
        Ok(merge)
    }

    /// Hands the least entry to `take`. After an error there are no more.
    pub(super) fn next<T>(
        &mut self,
        take: impl FnOnce(Key, &[u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        self.step(take).inspect_err(|_| self.heads.clear())
    }

    fn step<T>(&mut self, take: impl FnOnce(Key, &[u8]) -> io::Result<T>) -> io::Result<Option<T>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let number = head.0.offset();
        let reader = &mut self.readers[number];
        let taken = take(head.0, &reader.packed)?;
        match reader.advance()? {
            Some(key) => head.0 = key.with_offset(number as u32),
            None => drop(PeekMut::pop(head)),
        }
        Ok(Some(taken))
    }
}
