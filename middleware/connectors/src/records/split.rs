//! Splits one row of CSV into cells.
//!
//! The `csv` crate lets one stray quote swallow the rest of a file and keeps quotes that follow
//! padding. Here a stray quote costs one line.

use super::Cells;
use crate::typography::DOUBLE_QUOTES;
use crate::window::{line_length, past_break};

/// Bounds what two stray quotes can swallow, and how often a line is scanned.
pub(super) const MAX_LINES: usize = 100;

pub(super) struct Split {
    /// With the line break.
    pub bytes: usize,
    pub lines: usize,
    pub bad_quote: bool,
}

/// Reads the row at the start of `text`.
#[inline]
pub(super) fn split(text: &str, separator: u8, cells: &mut Cells) -> Split {
    cells.clear();
    let bytes = text.as_bytes();
    let end = memchr::memchr3(b'\n', b'\r', b'"', bytes).unwrap_or(bytes.len());
    if bytes.get(end) == Some(&b'"') || has_curly_quote(&text[..end]) {
        return split_quoted(text, separator, cells).unwrap_or_else(|| {
            cells.clear();
            Split { bytes: line_length(text).unwrap_or(text.len()), lines: 1, bad_quote: true }
        });
    }
    cells.text.push_str(&text[..end]);
    let mut start = 0;
    find_all(&bytes[..end], separator, |at| {
        cells.spans.push((start, at));
        start = at + 1;
    });
    cells.spans.push((start, end));
    Split { bytes: past_break(bytes, end), lines: 1, bad_quote: false }
}

#[inline]
pub(super) fn has_curly_quote(text: &str) -> bool {
    !text.is_ascii() && text.contains(DOUBLE_QUOTES)
}

/// What stands between two curly quotes on one line, and what follows them.
fn between_curly_quotes(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix(DOUBLE_QUOTES)?;
    let (cell, rest) =
        inside.split_at(inside.find(|c| DOUBLE_QUOTES.contains(&c) || c == '\n' || c == '\r')?);
    Some((cell, rest.strip_prefix(DOUBLE_QUOTES)?))
}

/// Eight bytes at a time. Cells are too short for `memchr` to pay off.
#[inline]
fn find_all(bytes: &[u8], wanted: u8, mut found: impl FnMut(usize)) {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7F; 8]);
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let difference = u64::from_le_bytes(*word) ^ u64::from_le_bytes([wanted; 8]);
        // The top bit of each byte that is zero.
        let mut hits = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        while hits != 0 {
            found(index * 8 + hits.trailing_zeros() as usize / 8);
            hits &= hits - 1;
        }
    }
    (bytes.len() - rest.len()..bytes.len()).filter(|at| bytes[*at] == wanted).for_each(found);
}

fn split_quoted(text: &str, separator: u8, cells: &mut Cells) -> Option<Split> {
    let bytes = text.as_bytes();
    let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != separator;
    let past_padding = |at: usize| at + bytes[at..].iter().take_while(is_padding).count();
    let (mut at, mut lines) = (0, 1);
    loop {
        at = past_padding(at);
        // Spreadsheets keep leading zeros by writing ="0042".
        if let Some(opening) = ["\"", "=\""].into_iter().find(|opening| text[at..].starts_with(opening)) {
            at += opening.len();
            let start = cells.text.len();
            loop {
                let quote = at + memchr::memchr(b'"', &bytes[at..])?;
                cells.text.push_str(&text[at..quote]);
                at = quote + 1;
                if bytes.get(at) != Some(&b'"') {
                    break;
                }
                cells.text.push('"');
                at += 1;
            }
            cells.spans.push((start, cells.text.len()));
            lines += cells.text[start..].bytes().filter(|byte| *byte == b'\n').count();
            if lines > MAX_LINES {
                return None;
            }
            at = past_padding(at);
        } else if let Some((cell, rest)) = between_curly_quotes(&text[at..])
            && let end = past_padding(text.len() - rest.len())
            && bytes.get(end).is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte))
        {
            cells.push(cell);
            at = end;
        } else {
            let end = memchr::memchr3(separator, b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |n| at + n);
            cells.push(&text[at..end]);
            at = end;
        }
        match bytes.get(at) {
            Some(byte) if *byte == separator => at += 1,
            Some(b'\n' | b'\r') | None => {
                return Some(Split { bytes: past_break(bytes, at), lines, bad_quote: false });
            }
            Some(_) => return None,
        }
    }
}
