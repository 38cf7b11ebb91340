//! From messages to stored readings. Every way in, and the preview, reads them with the same code.

use std::sync::Arc;
use std::time::Instant;

use eventloom_connectors::{IdleFormulas, Mapping, Message, Reader, Router, Row, SetAside, SetAsideKind};
use eventloom_model::{BadInput, Reading, ServiceId};
use serde_json::{Map, Value, json};

use crate::caller::Caller;
use crate::documents::observations;
use crate::{Denied, Driver, Tally, measures, wall_clock, wire};

/// How many readings, and how many rows that are set aside, a preview shows.
const PREVIEWED: usize = 1_000;

/// Messages that go to disk together.
pub(crate) struct Posting<'a> {
    reader: Reader<'a>,
    /// Each message, after the number of lines of those before it. Its own are counted on from there.
    messages: Vec<(usize, Message<'a>)>,
    lines: usize,
    rows: Vec<(ServiceId, Reading, usize)>,
    tally: Tally,
}

impl<'a> Posting<'a> {
    /// Hold the driver's router until it is stored.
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

    /// The readings so far, each with its service and its line.
    pub fn rows(&mut self) -> &mut [(ServiceId, Reading, usize)] {
        &mut self.rows
    }

    /// The readings, and the list of what was set aside, are on disk when this returns.
    pub fn store(self, driver: &Arc<Driver>, origin: &str, cannot_wait: bool) -> Result<Tally, Denied> {
        let Self { rows, mut tally, messages, .. } = self;
        driver.inputs().bindings.store_new(driver);
        if !rows.is_empty() {
            let began = Instant::now();
            driver.post_readings(rows, cannot_wait, &mut tally)?;
            // A gateway counts them when it reads them back.
            let accepted = if driver.gateway().is_none() { tally.accepted } else { 0 };
            driver.pulse.count_batch(driver.clock.now(), accepted, began.elapsed());
        }
        measures::count_rows("events", &tally);
        driver.list_set_aside(origin, &tally, &messages);
        Ok(tally)
    }
}

impl Driver {
    /// Takes flat rows from this process itself.
    pub fn post_events(self: &Arc<Self>, body: &[u8]) -> Result<Tally, Denied> {
        let message = Message { body, arrival: Some(wall_clock()), ..Message::default() };
        self.post_message(&Caller::local(), message, &Mapping::default())
    }

    /// Takes one message's readings. They arrive together, so their order does not matter.
    pub(crate) fn post_message(
        self: &Arc<Self>,
        caller: &Caller,
        message: Message,
        mapping: &Mapping,
    ) -> Result<Tally, Denied> {
        let router = self.router(caller);
        let mut posting = Posting::new(&router, mapping);
        let read = posting.add(message);
        let tally = posting.store(self, "http", false)?;
        Ok(read.map(|()| tally)?)
    }

    /// What [`Self::post_message`] would make of a message.
    pub(crate) fn preview(self: &Arc<Self>, message: Message, mapping: &Mapping) -> Result<Value, BadInput> {
        let held = self.router(&Caller::local());
        let router = held.clone().with_bindings(held.bindings().trial());
        let (mut routed, mut set_aside, mut read) = (Vec::new(), Vec::new(), 0);
        let refused = |line, topic, reason: &str| json!({"line": line, "cause": topic, "reason": reason});
        Reader { router: &router, mapping, observations }.read(&message, |row| {
            read += 1;
            match row {
                _ if read > PREVIEWED => {}
                Row::Routed { service, item, line } => routed.push((service, item, line)),
                Row::SetAside(row) => set_aside.push(refused(row.line, row.topic, &row.reason)),
            }
        })?;
        let mut idle = IdleFormulas::default();
        routed.iter().for_each(|(service, reading, _)| idle.note(&router, *service, reading));
        let mut readings = Vec::new();
        self.drive(|core, now| {
            for (id, mut reading, line) in routed {
                let verdict = core.node.check(now, id, &mut reading);
                let Some(service) = core.node.catalog().entry(id).service.as_deref() else { continue };
                let values = service.columns().into_iter().zip(&reading.values).filter(|(_, value)| value.is_known());
                let values: Map<_, _> = values.map(|(field, value)| (field.to_string(), wire::value(value))).collect();
                let shown = json!({"line": line, "service": service.id, "time": reading.time.to_string(), "values": values});
                match verdict {
                    Ok(()) => readings.push(shown),
                    Err(rejection) => {
                        let mut row = refused(line, rejection.topic(), &rejection.to_string());
                        row["reading"] = shown;
                        set_aside.push(row);
                    }
                }
            }
        });
        set_aside.sort_by_key(|row| row["line"].as_u64());
        Ok(
            json!({"read": read, "readings": readings, "set_aside": set_aside, "warnings": idle.warnings(&router)}),
        )
    }
}
