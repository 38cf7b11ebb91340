//! Recovers what is readable from damaged records.

use crate::record::HEADER;

/// In a longer record, other damage would too often pass for one flipped bit.
const LONGEST_CORRECTED: usize = 64 << 10;
/// Of CRC-32, with its bits reversed.
const POLYNOMIAL: u32 = 0xedb8_8320;

pub enum Piece<'a> {
    /// A record's body.
    Intact(&'a [u8]),
    /// The body of a record in which one bit had flipped.
    Corrected(Vec<u8>),
    /// Everything up to the next intact record.
    Lost(&'a [u8]),
}

/// Splits bytes that begin at a record. Each piece comes with its size.
pub fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = (usize, Piece<'_>)> {
    std::iter::from_fn(move || {
        let piece = first(bytes)?;
        let size = match &piece {
            Piece::Intact(body) => HEADER + body.len(),
            Piece::Corrected(body) => HEADER + body.len(),
            Piece::Lost(_) => {
                // Its own length comes first, so that no part of its body is taken for a record.
                let mut starts = declared_size(bytes).into_iter().chain(1..bytes.len());
                starts.find(|start| intact(&bytes[*start..]).is_some()).unwrap_or(bytes.len())
            }
        };
        let piece = if let Piece::Lost(_) = piece { Piece::Lost(&bytes[..size]) } else { piece };
        bytes = &bytes[size..];
        Some((size, piece))
    })
}

/// The record that the bytes begin with, or else all of them as lost. None if there are none.
pub fn first(bytes: &[u8]) -> Option<Piece<'_>> {
    let sound = intact(bytes).map(Piece::Intact).or_else(|| corrected(bytes).map(Piece::Corrected));
    sound.or((!bytes.is_empty()).then_some(Piece::Lost(bytes)))
}

/// The size that the first record states for itself, if the bytes hold as much.
pub fn declared_size(bytes: &[u8]) -> Option<usize> {
    body(bytes, header(bytes)?.0).map(|body| HEADER + body.len())
}

/// The length and the checksum.
fn header(bytes: &[u8]) -> Option<(u32, u32)> {
    let (length, rest) = bytes.split_first_chunk()?;
    Some((u32::from_le_bytes(*length), u32::from_le_bytes(*rest.first_chunk()?)))
}

fn body(bytes: &[u8], length: u32) -> Option<&[u8]> {
    bytes[HEADER..].get(..length as usize).filter(|body| !body.is_empty())
}

fn intact(bytes: &[u8]) -> Option<&[u8]> {
    let (length, checksum) = header(bytes)?;
    body(bytes, length).filter(|body| crc32fast::hash(body) == checksum)
}

/// Repairs a record with one flipped bit. Each such flip changes the CRC differently, which locates the bit.
fn corrected(bytes: &[u8]) -> Option<Vec<u8>> {
    let (length, checksum) = header(bytes)?;
    let mut other_lengths = (0..u32::BITS).filter_map(|bit| body(bytes, length ^ (1 << bit)));
    if let Some(body) = other_lengths.find(|body| crc32fast::hash(body) == checksum) {
        return Some(body.to_vec());
    }
    let mut body = body(bytes, length)?.to_vec();
    let syndrome = crc32fast::hash(&body) ^ checksum;
    if syndrome.is_power_of_two() {
        return Some(body);
    }
    let mut effect = 1;
    let bit = (0..body.len() * 8).rev().take_while(|_| body.len() <= LONGEST_CORRECTED).find(|_| {
        effect = (effect >> 1) ^ if effect & 1 == 1 { POLYNOMIAL } else { 0 };
        effect == syndrome
    })?;
    body[bit / 8] ^= 1 << (bit % 8);
    Some(body)
}
