//! Reads JSON objects: alone, in arrays or one after another. A broken one does not affect the others.

use std::borrow::Cow;
use std::fmt;

use eventloom_model::BadInput;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::preview::Preview;
use super::{Each, Record, too_long};
use crate::row::Flaw;
use crate::spelling::shown;
use crate::typography::straighten;
use crate::window::{MAX_ROW, Window};

/// The fields of the object `values` are also given, under names with this prefix.
pub(crate) const NESTED_PREFIX: &str = "values.";
/// How many bytes after a `[` are searched for an object.
const OPENING: usize = 200;
const BROKEN: &str = "broken JSON";

pub(super) fn read(mut window: Window, preview: Preview, each: Each) -> Result<(), BadInput> {
    let mut record = Record { line: 1, layout: 1, preview: preview.into(), ..Record::default() };
    let (mut in_array, mut indent, mut line_start) = (false, 0, true);
    // After one failure, a row's end is found before it is parsed. Else every broken row might be read
    // to the end of the window.
    let (mut damaged, mut last_broken) = (false, false);
    loop {
        let text = window.ahead()?;
        let Some(first) = text.chars().next() else { break };
        match first {
            '\n' => (record.line, indent, line_start) = (record.line + 1, 0, true),
            ' ' | '\t' | '\u{A0}' => indent += usize::from(line_start),
            '\r' | ',' | '\u{FEFF}' => {}
            '[' if !in_array && opens_rows(text) => in_array = true,
            ']' if in_array => in_array = false,
            _ => {
                let mut frame = Frame { indent, in_array, ..Frame::default() };
                let end = if damaged { frame.clone().end(text) } else { None }.unwrap_or(text.len());
                let visible = &text[..text.ceil_char_boundary(end.min(MAX_ROW + 1))];
                line_start = false;
                let filled = fill(&mut record, visible);
                match filled.or_else(|error| {
                    if damaged { fill_typed(&mut record, visible, error) } else { Err(error) }
                }) {
                    Ok(length) => {
                        let lines = line_breaks(&text[..length]);
                        record.is_damaged = window.is_damaged();
                        each(&record, record.damaged_name());
                        record.line += lines;
                        window.advance(length);
                        last_broken = false;
                    }
                    Err(_) if !damaged => damaged = true,
                    Err(error) => {
                        let flaw = broken(visible, &error);
                        let lines = frame.skip(&mut window)?;
                        each(&record, Some(flaw));
                        record.line += lines;
                        last_broken = true;
                    }
                }
                continue;
            }
        }
        window.advance(first.len_utf8());
    }
    if in_array && !last_broken {
        each(
            &record,
            Some(Flaw::new(BROKEN, "the array has no closing `]`; check whether the input was cut off")),
        );
    }
    Ok(())
}

/// Whether a `[` opens an array of rows, and not a log line such as `[info] started`.
fn opens_rows(text: &str) -> bool {
    let line = text[..text.floor_char_boundary(OPENING)].lines().next().unwrap_or_default();
    line.contains('{') || line.trim_end() == "[" || text[1..].trim_start().starts_with(['{', ']'])
}

fn line_breaks(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// The parser's message without its position, which counts from the start of the row.
pub(crate) fn complaint(error: &serde_json::Error) -> String {
    let message = error.to_string();
    shown(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause)).into_owned()
}

fn broken(row: &str, error: &serde_json::Error) -> Flaw {
    if row.len() > MAX_ROW && error.is_eof() {
        return too_long();
    }
    let cause = if row.starts_with('{') { complaint(error) } else { "it does not start with `{`".to_owned() };
    let reason = format!(
        "`{}` ({} bytes) is not a JSON object: {cause}; write each row like {{\"service\": \"a\", \"speed\": 17}}",
        shown(row.trim_end()),
        row.len()
    );
    Flaw::new(BROKEN, reason)
}

/// Parses the object at the start of `text`, and gives its length.
fn fill(record: &mut Record, text: &str) -> serde_json::Result<usize> {
    record.cells.clear();
    record.nested.clear();
    let last = serde_json::Deserializer::from_str(text).deserialize_map(Fields { record, prefix: "" })?;
    if record.names.len() != record.cells.spans.len() {
        record.names.truncate(record.cells.spans.len());
        record.layout += 1;
    }
    // Only white space lies between the last value and the closing brace.
    let after = last.map_or(0, |raw| raw.as_ptr().addr() - text.as_ptr().addr() + raw.len());
    Ok(text[after..].find('}').map_or(text.len(), |brace| after + brace + 1))
}

/// A second try, for a row that was typed in a word processor. The object must be the whole of `row`.
fn fill_typed(record: &mut Record, row: &str, first: serde_json::Error) -> serde_json::Result<usize> {
    if row.is_ascii() || row.len() > MAX_ROW {
        return Err(first);
    }
    let straight = straighten(row);
    if fill(record, &straight)? == straight.len() { Ok(row.len()) } else { Err(first) }
}

/// A string that is borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Fields<'r> {
    record: &'r mut Record,
    prefix: &'static str,
}

impl<'de> Visitor<'de> for Fields<'_> {
    /// The text of the last value.
    type Value = Option<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let Self { record, prefix } = self;
        let mut last = None;
        while let Some((Text(key), value)) = map.next_entry::<Text<'de>, &'de RawValue>()? {
            let (at, raw, key) = (record.cells.spans.len(), value.get(), key.trim());
            if at == record.names.len() {
                record.names.push(String::new());
                record.layout += 1;
            }
            let name = record.names[at].as_str();
            // Comparing with an empty text is slow on processors whose `memcmp` uses masked loads.
            if (if prefix.is_empty() { Some(name) } else { name.strip_prefix(prefix) }) != Some(key) {
                record.names[at].clear();
                record.names[at].extend([prefix, key]);
                record.layout += 1;
            }
            match raw.as_bytes().first() {
                Some(b'"') if !raw.contains('\\') => record.cells.push(&raw[1..raw.len() - 1]),
                Some(b'"') => record.cells.push(&Text::deserialize(value).map_err(A::Error::custom)?.0),
                Some(b'n') => record.cells.push(""),
                Some(b'{' | b'[') => {
                    record.cells.push(raw);
                    record.nested.push(at);
                    if prefix.is_empty() && raw.starts_with('{') && key.eq_ignore_ascii_case("values") {
                        value
                            .deserialize_map(Fields { record, prefix: NESTED_PREFIX })
                            .map_err(A::Error::custom)?;
                    }
                }
                // A number keeps its spelling, because it may be an id.
                _ => record.cells.push(raw),
            }
            last = Some(raw);
        }
        Ok(last)
    }
}

/// Finds where a row ends, without trusting it to be valid.
#[derive(Clone, Default)]
struct Frame {
    /// Of the line on which the row starts.
    indent: usize,
    in_array: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
    started: bool,
}

impl Frame {
    /// None if the row goes on past the text.
    fn end(&mut self, text: &str) -> Option<usize> {
        let bytes = text.as_bytes();
        for (at, byte) in bytes.iter().enumerate() {
            let started = std::mem::replace(&mut self.started, true);
            let escaped = std::mem::take(&mut self.escaped);
            match byte {
                b'\n' if self.depth == 0 || self.starts_row(&bytes[at + 1..]) => return Some(at),
                b'\n' => self.in_string = false,
                _ if escaped => {}
                b'"' => self.in_string = !self.in_string,
                b'\\' => self.escaped = self.in_string,
                _ if self.in_string => {}
                b',' | b']' if self.depth == 0 && self.in_array && started => return Some(at),
                b'{' | b'[' => self.depth += 1,
                b'}' if self.depth == 1 => return Some(at + 1),
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        None
    }

    /// Whether a line cannot be the continuation of this row.
    fn starts_row(&self, line: &[u8]) -> bool {
        let indent = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        // Curly quotes and no-break spaces start with the last two.
        let continues = line.get(indent).is_none_or(|byte| b"\"}],\r\n\xC2\xE2".contains(byte));
        // In `[{`, the first row stands one place further in than its line.
        !continues
            && (indent <= self.indent || (self.in_array && indent == self.indent + 1 && line[indent] == b'{'))
    }

    /// Moves past the row, however long, and counts its line breaks.
    fn skip(&mut self, window: &mut Window) -> Result<usize, BadInput> {
        let mut lines = 0;
        loop {
            let text = window.ahead()?;
            let end = self.end(text);
            let length = end.unwrap_or(text.len());
            lines += line_breaks(&text[..length]);
            window.advance(length);
            if end.is_some() || length == 0 {
                return Ok(lines);
            }
        }
    }
}
