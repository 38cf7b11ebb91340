//! Checksummed records, and the fields inside them.
//!
//! A record is its body's length and CRC-32, four little-endian bytes each, and then the body.

use std::io::{self, Read};

pub const HEADER: usize = 8;

/// Writes one record's body.
pub struct Writer<'a>(&'a mut Vec<u8>);

/// The rest of one record's body.
pub struct Fields<'a>(pub &'a [u8]);

pub fn damaged(what: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.into())
}

#[inline]
pub fn write(out: &mut Vec<u8>, kind: u8, fields: impl FnOnce(&mut Writer)) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    out.push(kind);
    fields(&mut Writer(out));
    let (header, body) = out[start..].split_at_mut(HEADER);
    header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

/// Reads the next record into `body`, and returns its total size. A truncated or altered record is `InvalidData`.
pub fn read(input: &mut impl Read, body: &mut Vec<u8>) -> io::Result<u64> {
    let mut header = [[0; 4]; 2];
    input.read_exact(header.as_flattened_mut()).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged("the data is truncated"),
        _ => error,
    })?;
    let [length, checksum] = header.map(u32::from_le_bytes);
    body.clear();
    input.take(length.into()).read_to_end(body)?;
    if length == 0 || body.len() != length as usize || crc32fast::hash(body) != checksum {
        return Err(damaged("a record does not match its checksum"));
    }
    Ok(HEADER as u64 + u64::from(length))
}

impl<'a> Writer<'a> {
    pub(crate) fn new(out: &'a mut Vec<u8>) -> Self {
        Self(out)
    }

    /// Bytes with no length, as the last field.
    pub(crate) fn rest(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// Writes a number in LEB128.
    #[inline]
    pub fn number(&mut self, number: u64) -> &mut Self {
        leb128::write::unsigned(self.0, number).expect("a vector takes any bytes");
        self
    }

    #[inline]
    pub fn word(&mut self, word: u64) -> &mut Self {
        self.0.extend_from_slice(&word.to_le_bytes());
        self
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub fn optional(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.number(1).text(text),
            None => self.number(0),
        }
    }
}

impl<'a> Fields<'a> {
    pub fn malformed() -> io::Error {
        damaged("a record is malformed")
    }

    #[inline]
    pub fn byte(&mut self) -> io::Result<u8> {
        self.0.split_off_first().copied().ok_or_else(Self::malformed)
    }

    #[inline]
    pub fn number(&mut self) -> io::Result<u64> {
        leb128::read::unsigned(&mut self.0).map_err(|_| Self::malformed())
    }

    #[inline]
    pub fn word(&mut self) -> io::Result<u64> {
        let (word, rest) = self.0.split_first_chunk().ok_or_else(Self::malformed)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*word))
    }

    #[inline]
    pub fn bytes(&mut self) -> io::Result<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length).ok_or_else(Self::malformed)
    }

    #[inline]
    pub fn text(&mut self) -> io::Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Self::malformed())
    }

    pub fn optional(&mut self) -> io::Result<Option<&'a str>> {
        (self.number()? != 0).then(|| self.text()).transpose()
    }
}
