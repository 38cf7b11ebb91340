//! From messages to stored readings. Every way in, and the preview, reads them with the same code.

use eventloom_connectors::{Mapping, Message, Reader, Router, Row, SetAside, SetAsideKind};
use eventloom_model::{BadInput, Reading, ServiceId};

use super::Rows;
use crate::Tally;
use crate::documents::observations;

/// Messages that go to disk together.
pub(crate) struct Posting<'a> {
    reader: Reader<'a>,
    /// Each message, after the number of lines of those before it. Its own are counted on from there.
    messages: Vec<(usize, Message<'a>)>,
    lines: usize,
    rows: Rows,
    tally: Tally,
}

impl<'a> Posting<'a> {
    /// Keep the router's hold until it is stored.
    pub fn new(router: &'a Router, mapping: &'a Mapping) -> Self {
        let reader = Reader { router, mapping, observations };
        Self { reader, messages: Vec::new(), lines: 0, rows: Vec::new(), tally: Tally::default() }
    }

    /// A message that cannot be used at all is set aside, and is also the error.
    pub fn add(&mut self, message: Message<'a>) -> Result<(), BadInput> {
        let (before, kept) = (self.lines, self.rows.len());
        let outcome = self.reader.read(&message, |row| match row {
            Row::Routed { service, item, line } => {
                self.lines = self.lines.max(before + line);
                self.rows.push((service, item, before + line));
            }
            Row::SetAside(row) => {
                self.lines = self.lines.max(before + row.line);
                self.tally.set_aside(&SetAside { line: before + row.line, ..row }, "");
            }
        });
        self.messages.push((before, message));
        if let Err(error) = &outcome {
            self.rows.truncate(kept);
            self.note(
                before + error.line.unwrap_or(1),
                "unreadable message",
                format!("{}; {}", error.cause, error.remedy),
            );
        }
        outcome
    }

    /// Sets a message aside unread.
    pub fn refuse(&mut self, message: Message<'a>, topic: &'static str, reason: String) {
        self.messages.push((self.lines, message));
        self.note(self.lines + 1, topic, reason);
    }

    fn note(&mut self, line: usize, topic: &'static str, reason: String) {
        self.lines = self.lines.max(line);
        self.tally.set_aside(&SetAside { kind: SetAsideKind::Invalid, line, topic, reason }, "");
    }

    /// The readings, their tally so far, and the messages.
    pub(super) fn into_parts(self) -> (Rows, Tally, Vec<(usize, Message<'a>)>) {
        (self.rows, self.tally, self.messages)
    }

    /// The readings so far, each with its service and its line.
    pub fn rows(&mut self) -> &mut [(ServiceId, Reading, usize)] {
        &mut self.rows
    }
}
