//! From bytes to text: UTF-8, UTF-16 and Windows-1252, whole or as a stream.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use eventloom_model::BadInput;

use crate::spelling::shown;

/// The longest row, in bytes of UTF-8.
pub(crate) const MAX_ROW: usize = 1 << 20;
/// How many bytes decide the encoding.
const SAMPLE: usize = 512;
/// The first read buffer. Small enough for the allocator to reuse it from file to file.
const FIRST_BUFFER: usize = 120 << 10;

/// Reads UTF-8 or UTF-16, with or without a byte-order mark. A line that is neither is Windows-1252.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, BadInput> {
    let (encoding, mark) = detect(bytes)?;
    let bytes = &bytes[mark..];
    if encoding == UTF_8 {
        return Ok(decode_lines(bytes));
    }
    encoding.decode_without_bom_handling_and_without_replacement(bytes).ok_or_else(|| {
        BadInput::new("the text starts as UTF-16 but is damaged or cut off", "save it again as UTF-8")
    })
}

/// A body that [`decode_text`] reads as the `charset` of its media type says. The bytes win where they show
/// their encoding, because libraries add a label unasked.
pub fn heed_charset<'a>(bytes: &'a [u8], media_type: &str) -> Result<Cow<'a, [u8]>, BadInput> {
    let mut parameters = media_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let Some((_, label)) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset")) else {
        return Ok(bytes.into());
    };
    let label = label.trim().trim_matches('"');
    let named = Encoding::for_label_no_replacement(label.as_bytes());
    let is_evident =
        || detect(bytes).is_ok_and(|found| found != (UTF_8, 0) || std::str::from_utf8(bytes).is_ok());
    if named == Some(UTF_8) || is_evident() {
        return Ok(bytes.into());
    }
    let remedy = "correct the `charset` in Content-Type, or send UTF-8";
    let named =
        named.ok_or_else(|| BadInput::new(format!("the charset `{}` is unknown", shown(label)), remedy))?;
    let text = (named.decode_without_bom_handling_and_without_replacement(bytes))
        .ok_or_else(|| BadInput::new(format!("this is not {} text", named.name()), remedy))?;
    Ok(text.into_owned().into_bytes().into())
}

/// The encoding, and the length of its byte-order mark.
fn detect(bytes: &[u8]) -> Result<(&'static Encoding, usize), BadInput> {
    let sample = &bytes[..bytes.len().min(SAMPLE)];
    let mostly_zero =
        |from| sample.iter().skip(from).step_by(2).filter(|b| **b == 0).count() * 4 > sample.len();
    let (encoding, mark) =
        Encoding::for_bom(sample).unwrap_or_else(|| match (mostly_zero(0), mostly_zero(1)) {
            (false, true) => (UTF_16LE, 0),
            (true, false) => (UTF_16BE, 0),
            _ => (UTF_8, 0),
        });
    let text = encoding.decode_without_bom_handling(&sample[mark..]).0;
    let controls = text.bytes().filter(|b| b.is_ascii_control() && !b.is_ascii_whitespace()).count();
    let (what, remedy) = match sample {
        [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            ("a spreadsheet or a zip archive", "save the sheet as CSV, or unpack the archive")
        }
        [0x1F, 0x8B, ..] => ("compressed with gzip", "unpack it first"),
        _ if text.contains('\0') || controls * 16 > text.len() => {
            ("binary data", "give text in UTF-8, UTF-16 or Windows-1252")
        }
        _ => return Ok((encoding, mark)),
    };
    Err(BadInput::new(format!("this is not text: it is {what}"), remedy))
}

/// Deciding by line lets a stream start before its first accent, and keeps damage to one line.
fn decode_lines(bytes: &[u8]) -> Cow<'_, str> {
    let decode = |line| match std::str::from_utf8(line) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => WINDOWS_1252.decode_without_bom_handling(line).0,
    };
    match std::str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => bytes.split_inclusive(|b| *b == b'\n').map(decode).collect::<String>().into(),
    }
}

/// A view that slides over a stream of text. It always shows a whole row, so parsers need not resume.
pub(crate) struct Window<R> {
    input: R,
    utf16: Option<Decoder>,
    undecoded: Vec<u8>,
    text: String,
    position: usize,
    ended: bool,
}

impl<R: Read> Window<R> {
    pub(crate) fn open(input: R) -> Result<Self, BadInput> {
        let undecoded = Vec::with_capacity(FIRST_BUFFER);
        let mut window =
            Self { input, utf16: None, undecoded, text: String::new(), position: 0, ended: false };
        window.read()?;
        let (encoding, mark) = detect(&window.undecoded)?;
        window.undecoded.drain(..mark);
        window.utf16 = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        window.decode();
        Ok(window)
    }

    /// More than [`MAX_ROW`] bytes, or else all that is left.
    #[inline]
    pub(crate) fn ahead(&mut self) -> Result<&str, BadInput> {
        while !self.ended && self.text.len() - self.position <= MAX_ROW {
            self.text.drain(..self.position);
            self.position = 0;
            self.read()?;
            self.decode();
        }
        Ok(&self.text[self.position..])
    }

    #[inline]
    pub(crate) fn advance(&mut self, bytes: usize) {
        self.position += bytes;
    }

    fn read(&mut self) -> Result<(), BadInput> {
        let count = (self.input.by_ref().take(MAX_ROW as u64).read_to_end(&mut self.undecoded))
            .map_err(|error| BadInput::new(format!("cannot read: {error}"), "give a readable file"))?;
        self.ended = count < MAX_ROW;
        Ok(())
    }

    fn decode(&mut self) {
        let bytes = &self.undecoded;
        let used = if let Some(decoder) = &mut self.utf16 {
            self.text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
            decoder.decode_to_string(bytes, &mut self.text, self.ended).1
        } else {
            let whole = if self.ended { bytes.len() } else { whole_part(bytes) };
            self.text.push_str(&decode_lines(&bytes[..whole]));
            whole
        };
        self.undecoded.drain(..used);
    }
}

/// Up to the last line break or, in one long line, the last character that may be incomplete.
fn whole_part(bytes: &[u8]) -> usize {
    let last_character =
        || (bytes.len().saturating_sub(4)..bytes.len()).rfind(|at| bytes[*at] & 0xC0 != 0x80);
    memchr::memrchr(b'\n', bytes).map(|at| at + 1).or_else(last_character).unwrap_or(bytes.len())
}
