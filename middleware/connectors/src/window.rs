//! A view that slides over a text, which is in memory or comes from a stream.

use std::borrow::Cow;
use std::io::Read;

use eventloom_model::BadInput;
use eventloom_text::{Charset, DAMAGE, Decoder};

use crate::gzip;

/// The longest row, in bytes of UTF-8.
pub(crate) const MAX_ROW: usize = 1 << 20;

/// A sliding view of the input. It always holds a complete row, so parsers need not resume mid-row.
pub(crate) struct Window<'a> {
    text: Cow<'a, str>,
    position: usize,
    /// None once all of the input is in `text`.
    stream: Option<Stream<'a>>,
    is_damaged: bool,
}

struct Stream<'a> {
    input: Box<dyn Read + 'a>,
    decoder: Decoder,
    buffer: Vec<u8>,
}

fn unreadable(error: std::io::Error) -> BadInput {
    BadInput::new(format!("cannot read: {error}"), "give a complete, readable file")
}

/// Whether it has reached the end.
fn refill(input: &mut dyn Read, buffer: &mut Vec<u8>) -> Result<bool, BadInput> {
    buffer.clear();
    Ok(input.take(MAX_ROW as u64).read_to_end(buffer).map_err(unreadable)? < MAX_ROW)
}

impl<'a> Window<'a> {
    pub(crate) fn of(text: &'a str) -> Self {
        Self { text: text.into(), position: 0, stream: None, is_damaged: text.contains(DAMAGE) }
    }

    /// Unpacks gzip. `charset` is given the first bytes.
    pub(crate) fn open(
        input: impl Read + 'a,
        charset: impl FnOnce(&[u8]) -> Result<Charset, BadInput>,
    ) -> Result<Self, BadInput> {
        let (mut input, mut buffer) = (gzip::unpacking(input).map_err(unreadable)?, Vec::new());
        let has_ended = refill(&mut input, &mut buffer)?;
        let stream = Stream { decoder: Decoder::new(charset(&buffer)?), input, buffer };
        let mut window = Self::of("");
        window.append(stream, has_ended).map(|()| window)
    }

    /// More than [`MAX_ROW`] bytes, or else all that is left.
    #[inline]
    pub(crate) fn ahead(&mut self) -> Result<&str, BadInput> {
        if self.stream.is_some() && self.text.len() - self.position <= MAX_ROW {
            self.fill(MAX_ROW)?;
        }
        Ok(&self.text[self.position..])
    }

    /// All that is left, or None if that is more than `most` bytes.
    pub(crate) fn rest(&mut self, most: usize) -> Result<Option<&str>, BadInput> {
        self.fill(most)?;
        Ok(Some(&self.text[self.position..]).filter(|rest| rest.len() <= most))
    }

    #[inline]
    pub(crate) fn advance(&mut self, bytes: usize) {
        self.position += bytes;
    }

    /// Moves past the next line break, however far away that is.
    pub(crate) fn skip_line(&mut self) -> Result<(), BadInput> {
        loop {
            let text = self.ahead()?;
            let (length, all) = (line_length(text), text.len());
            self.advance(length.unwrap_or(all));
            if length.is_some() || all == 0 {
                return Ok(());
            }
        }
    }

    /// Whether the input goes on past what [`Self::ahead`] has shown.
    pub(crate) fn has_more(&self) -> bool {
        self.stream.is_some()
    }

    /// Whether the text so far has held a bad byte.
    #[inline]
    pub(crate) fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    #[cold]
    fn fill(&mut self, beyond: usize) -> Result<(), BadInput> {
        while self.text.len() - self.position <= beyond
            && let Some(mut stream) = self.stream.take()
        {
            self.text.to_mut().drain(..std::mem::take(&mut self.position));
            let has_ended = refill(&mut stream.input, &mut stream.buffer)?;
            self.append(stream, has_ended)?;
        }
        Ok(())
    }

    fn append(&mut self, mut stream: Stream<'a>, has_ended: bool) -> Result<(), BadInput> {
        let start = self.text.len();
        stream.decoder.decode(&stream.buffer, has_ended, self.text.to_mut())?;
        self.is_damaged |= self.text[start..].contains(DAMAGE);
        self.stream = (!has_ended).then_some(stream);
        Ok(())
    }
}

/// Just enough of a text to tell that a row is too long.
#[inline]
pub(crate) fn limited(text: &str) -> &str {
    &text[..text.ceil_char_boundary(MAX_ROW + 1)]
}

/// The length of the first line with its break, if it has one.
pub(crate) fn line_length(text: &str) -> Option<usize> {
    memchr::memchr2(b'\n', b'\r', text.as_bytes()).map(|end| past_break(text.as_bytes(), end))
}

#[inline]
pub(crate) fn past_break(bytes: &[u8], at: usize) -> usize {
    if bytes[at..].starts_with(b"\r\n") { at + 2 } else { bytes.len().min(at + 1) }
}
