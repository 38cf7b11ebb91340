//! Files and messages that are compressed with gzip.

use std::io::{self, Cursor, Read};

use eventloom_model::BadInput;
use flate2::read::MultiGzDecoder;

const MAGIC: &[u8] = &[0x1F, 0x8B];

/// The stream itself, or its content if it is gzip.
pub fn unpacking<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
    let is_packed = is_packed(&start);
    let whole = Cursor::new(start).chain(input);
    Ok(if is_packed { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
}

pub fn is_packed(body: &[u8]) -> bool {
    body.starts_with(MAGIC)
}

/// Decompresses a body. Stops just past `most` bytes, so that the caller can refuse it like any message of that size.
pub fn unpack(body: &[u8], most: usize) -> Result<Vec<u8>, BadInput> {
    let mut content = Vec::new();
    MultiGzDecoder::new(body).take(most as u64 + 1).read_to_end(&mut content).map_err(|error| {
        BadInput::new(format!("the gzip data is damaged or cut off: {error}"), "send it again")
    })?;
    Ok(content)
}
