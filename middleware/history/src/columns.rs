//! Compressed columns of integers and of byte strings.
//!
//! Integers become differences, and are split into planes: all the lowest bytes, then all the next. Each plane is
//! compressed by itself, since the low ones are noise and the high ones are nearly constant.

use std::borrow::Cow;
use std::io;

use zstd::bulk::{Compressor, Decompressor};

use crate::record::{self, Fields, Writer};

const ZSTD_LEVEL: i32 = 3;
/// Compressing fewer bytes than this would only make them larger.
const SHORTEST_COMPRESSED: usize = 24;
/// No column is longer, so a malformed one cannot ask for all the memory.
const MOST_INTEGERS: u64 = 1 << 24;
const MOST_BYTES: u64 = 1 << 30;

/// Writes the columns of one block after another.
pub(crate) struct ColumnWriter {
    compressor: Compressor<'static>,
    block: Vec<u8>,
}

/// Reads a block's columns in the order in which they were written.
pub(crate) struct ColumnReader<'a> {
    decompressor: Decompressor<'static>,
    rest: Fields<'a>,
}

/// Gives a column's integers one at a time.
pub(crate) struct Integers(std::vec::IntoIter<u64>);

/// A column of byte strings.
pub(crate) struct Strings<'a> {
    bytes: Cow<'a, [u8]>,
    /// Where each begins, and where the last ends.
    bounds: Vec<usize>,
}

/// Zigzag encoding: maps small differences of either sign to small numbers.
fn zigzag(difference: u64) -> u64 {
    (difference << 1) ^ ((difference as i64 >> 63) as u64)
}

fn unzigzag(number: u64) -> u64 {
    (number >> 1) ^ (number & 1).wrapping_neg()
}

impl ColumnWriter {
    pub fn new() -> io::Result<Self> {
        Ok(Self { compressor: Compressor::new(ZSTD_LEVEL)?, block: Vec::new() })
    }

    /// Ends the block.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.block)
    }

    pub fn number(&mut self, number: u64) {
        Writer::new(&mut self.block).number(number);
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut to = Writer::new(&mut self.block);
        if bytes.len() >= SHORTEST_COMPRESSED {
            let compressed = self.compressor.compress(bytes)?;
            if compressed.len() < bytes.len() {
                to.number(bytes.len() as u64).bytes(&compressed);
                return Ok(());
            }
        }
        to.number(0).bytes(bytes);
        Ok(())
    }

    /// Stores each as its difference from the one before it or from the least, whichever takes fewer bits.
    pub fn integers(&mut self, integers: impl IntoIterator<Item = u64>) -> io::Result<()> {
        let integers: Vec<u64> = integers.into_iter().collect();
        self.number(integers.len() as u64);
        let Some(least) = integers.iter().copied().min() else { return Ok(()) };
        let offsets: Vec<u64> = integers.iter().map(|one| one - least).collect();
        let steps = integers.windows(2).map(|pair| zigzag(pair[1].wrapping_sub(pair[0])));
        let steps: Vec<u64> = std::iter::once(0).chain(steps).collect();
        let bits = |all: &[u64]| all.iter().map(|one| u64::from(64 - one.leading_zeros())).sum::<u64>();
        let is_stepped = bits(&steps) < bits(&offsets);
        let (base, differences) = if is_stepped { (integers[0], steps) } else { (least, offsets) };
        let planes = (64 - differences.iter().fold(0, |all, one| all | one).leading_zeros()).div_ceil(8);
        self.number(base);
        self.number(u64::from(planes) << 1 | u64::from(is_stepped));
        for plane in 0..planes {
            self.bytes(&differences.iter().map(|one| (one >> (8 * plane)) as u8).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub fn strings(&mut self, strings: &[&[u8]]) -> io::Result<()> {
        self.integers(strings.iter().map(|one| one.len() as u64))?;
        self.bytes(&strings.concat())
    }
}

impl<'a> ColumnReader<'a> {
    pub fn new(block: &'a [u8]) -> io::Result<Self> {
        Ok(Self { decompressor: Decompressor::new()?, rest: Fields(block) })
    }

    pub fn number(&mut self) -> io::Result<u64> {
        self.rest.number()
    }

    fn bytes(&mut self) -> io::Result<Cow<'a, [u8]>> {
        let (length, bytes) = (self.rest.number()?, self.rest.bytes()?);
        if length == 0 {
            return Ok(bytes.into());
        }
        let whole = self.decompressor.decompress(bytes, length.min(MOST_BYTES) as usize);
        whole.map(Cow::Owned).map_err(|error| record::damaged(error.to_string()))
    }

    pub fn integers(&mut self) -> io::Result<Integers> {
        let count = self.number()?;
        if count == 0 {
            return Ok(Integers(Vec::new().into_iter()));
        }
        let (mut base, form) = (self.number()?, self.number()?);
        let (planes, is_stepped) = (form >> 1, form & 1 == 1);
        if count > MOST_INTEGERS || planes > 8 {
            return Err(Fields::malformed());
        }
        let mut integers = vec![0; count as usize];
        for plane in 0..planes {
            for (integer, byte) in integers.iter_mut().zip(self.bytes()?.iter()) {
                *integer |= u64::from(*byte) << (8 * plane);
            }
        }
        for integer in &mut integers {
            if is_stepped {
                base = base.wrapping_add(unzigzag(*integer));
                *integer = base;
            } else {
                *integer = base.wrapping_add(*integer);
            }
        }
        Ok(Integers(integers.into_iter()))
    }

    pub fn strings(&mut self) -> io::Result<Strings<'a>> {
        let (lengths, bytes) = (self.integers()?, self.bytes()?);
        let (mut bounds, mut end) = (vec![0], 0_usize);
        for length in lengths.0 {
            end = end.saturating_add(length as usize);
            bounds.push(end);
        }
        if end == bytes.len() { Ok(Strings { bytes, bounds }) } else { Err(Fields::malformed()) }
    }
}

impl Integers {
    #[inline]
    pub fn next(&mut self) -> io::Result<u64> {
        self.0.next().ok_or_else(Fields::malformed)
    }
}

impl Strings<'_> {
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]])
    }

    pub fn texts(&self) -> io::Result<Vec<&str>> {
        self.iter().map(|bytes| str::from_utf8(bytes).map_err(|_| Fields::malformed())).collect()
    }
}
