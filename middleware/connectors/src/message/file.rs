//! A recorded file: rows, one document, or a log with a JSON message on each line.

use std::io::Read;

use eventloom_model::BadInput;
use serde::de::IgnoredAny;

use super::Sink;
use super::kind::{self, Kind};
use super::payload::Payload;
use crate::row::Flaw;
use crate::window::{MAX_ROW, Window, line_length};

/// The largest file that is read as one tree or graph, in bytes.
const MAX_DOCUMENT: usize = 64 << 20;

pub(super) fn read(input: impl Read, media_type: &str, payload: Payload, sink: Sink) -> Result<(), BadInput> {
    let mut window = Window::open(input, |head| kind::charset(media_type, head))?;
    let start = window.ahead()?.trim_start();
    if start.is_empty() {
        return Ok(());
    }
    let is_log = || {
        let (first, rest) = start.split_at(line_length(start).unwrap_or(start.len()));
        !rest.trim().is_empty() && serde_json::from_str::<IgnoredAny>(first).is_ok()
    };
    match payload.kind(media_type, start) {
        Kind::Rows(format) if payload.is_streamed(format) => payload.rows(window, format, sink),
        _ if is_log() => lines(window, media_type, payload, sink),
        kind => {
            let cause = format!("the document is larger than {} MiB", MAX_DOCUMENT >> 20);
            let too_large = || BadInput::new(cause, "split it, or put one message on each line");
            payload.document(window.rest(MAX_DOCUMENT)?.ok_or_else(too_large)?, kind, media_type, sink)
        }
    }
}

/// Reads one message from each line. An unreadable line does not affect the others.
fn lines(mut window: Window, media_type: &str, payload: Payload, sink: Sink) -> Result<(), BadInput> {
    for number in 1.. {
        let text = window.ahead()?;
        if text.is_empty() {
            break;
        }
        let line = &text[..line_length(text).unwrap_or(text.len())];
        let outcome = match line.len() {
            0..=MAX_ROW => payload.read(line, media_type, &mut |row| sink(row.on_line(number))),
            _ => Err(BadInput::new(format!("the line is longer than {} MiB", MAX_ROW >> 20), "split it")),
        };
        if let Err(bad) = outcome {
            sink(Flaw::new("unreadable message", format!("{}; {}", bad.cause, bad.remedy)).on_line(number));
        }
        window.skip_line()?;
    }
    Ok(())
}
