//! From messages to stored readings. Every input path, and the preview, reads them with the same code.

use std::collections::BTreeSet;

use eventloom_connectors::{Mapping, Message, Reader, Router, Row, SetAside};
use eventloom_model::{BadInput, Reading, ServiceId, Timing};
use serde::{Deserialize, Serialize};

use super::Rows;
use crate::Tally;
use crate::documents::observations;

/// The most unknown ids that one posting records.
const MOST_UNKNOWN_IDS: usize = 10_000;

/// Messages that go to disk together.
pub(crate) struct Posting<'a> {
    reader: Reader<'a>,
    messages: Vec<Added<'a>>,
    lines: usize,
    rows: Rows,
    tally: Tally,
    unknown_ids: BTreeSet<String>,
}

pub(super) struct Added<'a> {
    /// The number of lines of the messages before it. Its own are counted on from there.
    pub before: usize,
    pub message: Message<'a>,
    /// None if it was not read, and so cannot be tried again.
    pub unused: Option<Unused>,
}

/// Which of a message's rows have not been ingested. The others must not be ingested twice.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Unused {
    /// How many rows it has. Zero if it could not be read at all.
    total: usize,
    /// Their places among those, sorted.
    places: Vec<usize>,
    /// The lines of the readings that the node has set aside, sorted.
    pub lines: Vec<usize>,
    is_unreadable: bool,
}

impl Unused {
    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.lines.is_empty() && !self.is_unreadable
    }

    /// Decides what to do with a row of the message, which now yields `total` rows. None if the row was already
    /// ingested.
    fn choose(&self, place: usize, total: usize, row: Row<Reading>) -> Option<Row<Reading>> {
        let is_all = self.is_unreadable || self.places.len() == self.total || self.total == 1;
        if is_all || (total == self.total && self.places.binary_search(&place).is_ok()) {
            return Some(row);
        }
        let (Row::Routed { line, .. } | Row::SetAside(SetAside { line, .. })) = row;
        if total == self.total && self.lines.binary_search(&line).is_err() {
            return None;
        }
        // It may have been ingested, and only a reading with its own time or id is recognised as a duplicate.
        Some(match row {
            Row::Routed { item, .. } if item.timing != Timing::Stated && item.id.is_none() => {
                let reason = "the reading has no time, and may already have been stored with the rest of \
                    its message; if not, send it again";
                Row::SetAside(SetAside::invalid(line, "perhaps taken", reason.into()))
            }
            row => row,
        })
    }
}

impl<'a> Posting<'a> {
    /// Starts a posting. Keep the router's hold until the posting is stored.
    pub fn new(router: &'a Router, mapping: &'a Mapping) -> Self {
        let (messages, rows, tally, unknown_ids) = Default::default();
        Self {
            reader: Reader { router, mapping, observations },
            messages,
            lines: 0,
            rows,
            tally,
            unknown_ids,
        }
    }

    /// Adds a message. One that cannot be used at all is set aside, and is also the error.
    pub fn add(&mut self, message: Message<'a>) -> Result<(), BadInput> {
        let reader = self.reader;
        self.add_rows(message, |take| reader.read(&message, |row| take(Some(row))))
    }

    /// Like [`Self::add`], for only the rows that were not ingested when the message first came.
    pub fn add_again(&mut self, message: Message<'a>, unused: &Unused) -> Result<(), BadInput> {
        let mut rows = Vec::new();
        let outcome = self.reader.read(&message, |row| rows.push(row));
        let (total, is_unreadable) = (rows.len(), outcome.is_err());
        let outcome = self.add_rows(message, |take| {
            outcome.map(|()| {
                rows.into_iter().enumerate().for_each(|(place, row)| take(unused.choose(place, total, row)))
            })
        });
        // Otherwise the next attempt would assume that none of the message's rows had been ingested.
        if let Some(added) = self.messages.last_mut().filter(|_| is_unreadable) {
            added.unused = Some(unused.clone());
        }
        outcome
    }

    /// `read` gives each row, or None for one that is to be left out.
    fn add_rows(
        &mut self,
        message: Message<'a>,
        read: impl FnOnce(&mut dyn FnMut(Option<Row<Reading>>)) -> Result<(), BadInput>,
    ) -> Result<(), BadInput> {
        let (before, kept, mut unused) = (self.lines, self.rows.len(), Unused::default());
        let outcome = read(&mut |row| {
            match row {
                Some(Row::Routed { service, item, line }) => {
                    self.lines = self.lines.max(before + line);
                    self.rows.push((service, item, before + line));
                }
                Some(Row::SetAside(row)) => {
                    unused.places.push(unused.total);
                    self.set_aside(SetAside { line: before + row.line, ..row });
                }
                None => {}
            }
            unused.total += 1;
        });
        if let Err(error) = &outcome {
            self.rows.truncate(kept);
            unused = Unused { is_unreadable: true, ..Unused::default() };
            let reason = format!("{}; {}", error.cause, error.remedy);
            self.set_aside(SetAside::invalid(before + error.line.unwrap_or(1), "unreadable message", reason));
        }
        self.messages.push(Added { before, message, unused: Some(unused) });
        outcome
    }

    /// Sets a message aside unread.
    pub fn refuse(&mut self, message: Message<'a>, topic: &'static str, reason: String) {
        self.messages.push(Added { before: self.lines, message, unused: None });
        self.set_aside(SetAside::invalid(self.lines + 1, topic, reason));
    }

    fn set_aside(&mut self, row: SetAside) {
        self.lines = self.lines.max(row.line);
        self.tally.set_aside(&row, "");
        self.unknown_ids.extend(row.unknown_id.filter(|_| self.unknown_ids.len() < MOST_UNKNOWN_IDS));
    }

    /// The ids that rows have named, and that no service has.
    pub fn unknown_ids(&self) -> &BTreeSet<String> {
        &self.unknown_ids
    }

    /// The readings, their tally so far, and the messages.
    pub(super) fn into_parts(self) -> (Rows, Tally, Vec<Added<'a>>) {
        (self.rows, self.tally, self.messages)
    }

    /// The readings so far, each with its service and its line.
    pub fn rows(&mut self) -> &mut [(ServiceId, Reading, usize)] {
        &mut self.rows
    }
}
