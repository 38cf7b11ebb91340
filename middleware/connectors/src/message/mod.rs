//! One message, in any format, as readings.
//!
//! Flat CSV and JSON go straight to [`read_events`]. Every other format yields samples, which
//! `sample` fits to their services.

mod cloudevents;
mod kind;
mod mapping;
mod nested;
mod ngsi;
mod sample;
mod senml;
mod sosa;
mod topic;
mod units;

use eventloom_model::{BadInput, Observation, Reading, Timestamp, Timing};

use crate::row::Flaw;
use crate::tree::{self, Node};
use crate::{Format, Router, Row, decode_text, heed_charset, read_events};
use kind::Kind;
use sample::Sample;

pub use mapping::Mapping;

/// The largest message that is read as a tree or a graph, in bytes.
const MAX_DOCUMENT: usize = 4 << 20;
/// Of a name that many readings share, and so copy, in bytes.
const MAX_NAME: usize = 2_048;
/// The length of an excerpt, in bytes.
const EXCERPT: usize = 200;

#[derive(Clone, Copy, Default)]
pub struct Message<'a> {
    pub body: &'a [u8],
    /// If it is empty or says little, the content decides.
    pub media_type: &'a str,
    pub topic: Option<&'a str>,
    /// Those that start with `ce-` make it a CloudEvent. Their names are in lower case.
    pub headers: &'a [(String, String)],
    /// The time of readings that give none. Without it they are set aside.
    pub arrival: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub router: &'a Router,
    pub mapping: &'a Mapping,
    /// Parses a body of an RDF media type.
    pub observations: fn(&[u8], &str) -> Result<Vec<Observation>, BadInput>,
}

/// What the surroundings of a payload say about its readings.
#[derive(Clone, Default)]
struct Envelope {
    /// For templates: the parts of the topic, and a CloudEvent's attributes.
    variables: Vec<(String, String)>,
    /// The service of records that name none.
    service: Option<String>,
    /// The time of records that give none.
    time: Option<Timestamp>,
    /// Whether `time` is the sender's own, and not the arrival.
    states_time: bool,
    /// Tells a repeated message from a new one.
    id: Option<String>,
}

type Sink<'a> = &'a mut dyn FnMut(Row<Reading>);

impl Reader<'_> {
    /// Hands every reading to `sink`, or why it is none. Only a message that cannot be used at all is an error.
    pub fn read(&self, message: &Message, mut sink: impl FnMut(Row<Reading>)) -> Result<(), BadInput> {
        let variables = self.mapping.variables(message.topic)?;
        let envelope = Envelope { variables, time: message.arrival, ..Envelope::default() };
        let attribute = |name: &str| {
            let header = message.headers.iter().find(|(key, _)| key.strip_prefix("ce-") == Some(name));
            header.map(|(_, value)| cloudevents::unescape(value))
        };
        if attribute("specversion").is_none() {
            return self.payload(message.body, message.media_type, &envelope, &mut sink);
        }
        match cloudevents::open(&envelope, attribute) {
            Ok(envelope) => self.payload(message.body, message.media_type, &envelope, &mut sink)?,
            Err(flaw) => sink(flaw.on_line(1)),
        }
        Ok(())
    }

    fn payload(
        &self,
        body: &[u8],
        media_type: &str,
        envelope: &Envelope,
        sink: Sink,
    ) -> Result<(), BadInput> {
        let body = &*heed_charset(body, media_type)?;
        let text = decode_text(body)?;
        if text.trim().is_empty() {
            return Ok(());
        }
        let kind = Kind::of(media_type, &text);
        if let Kind::Rows(format) = kind
            && self.mapping.is_flat()
            && envelope.id.is_none()
        {
            return read_events(
                body,
                format,
                self.router,
                self.mapping.service.as_ref(),
                envelope.time,
                sink,
            );
        }
        if body.len() > MAX_DOCUMENT {
            let cause = format!("the message is larger than {} MiB", MAX_DOCUMENT >> 20);
            return Err(BadInput::new(cause, "send it in parts, or as flat CSV or JSON without a mapping"));
        }
        let roots = match kind {
            Kind::Rdf(media_type) => {
                let samples = sosa::samples((self.observations)(body, media_type)?, self.router, |id| {
                    self.renamed(id, envelope)
                });
                self.deliver(samples, envelope, sink);
                return Ok(());
            }
            Kind::Xml => vec![tree::xml::read(&text)?],
            Kind::Rows(Some(Format::Csv)) => self.mapping.table(body, sink)?,
            Kind::Rows(_) if !text.trim_start().starts_with(['{', '[']) => match text.trim().contains('\n') {
                true => self.mapping.table(body, sink)?,
                false => vec![nested::bare(&text)],
            },
            _ => tree::json::read(&text)?,
        };
        self.trees(&roots, kind, envelope, sink);
        Ok(())
    }

    fn trees(&self, roots: &[Node], kind: Kind, envelope: &Envelope, sink: Sink) {
        let items = || roots.iter().flat_map(Node::items);
        let samples = match kind {
            // An event within an event is data.
            Kind::CloudEvents if envelope.id.is_none() => {
                return items().for_each(|event| self.event(event, envelope, sink));
            }
            Kind::SenMl if !self.mapping.has_paths() => {
                roots.iter().flat_map(|pack| senml::samples(pack, self, envelope)).collect()
            }
            Kind::Ngsi if !self.mapping.has_paths() => {
                items().flat_map(|item| ngsi::samples(item, self, envelope)).collect()
            }
            _ => roots
                .iter()
                .flat_map(|root| nested::samples(root, kind == Kind::Xml, self, envelope))
                .collect(),
        };
        self.deliver(samples, envelope, sink);
    }

    fn deliver(&self, samples: Vec<Outcome>, envelope: &Envelope, sink: Sink) {
        for (number, sample) in samples.into_iter().enumerate() {
            sink(match sample {
                Ok(mut sample) => {
                    sample.id =
                        sample.id.or_else(|| envelope.id.as_ref().map(|id| format!("{id}\n{number}")));
                    let mut row = sample.into_row(self.router, envelope.time);
                    if envelope.states_time
                        && let Row::Routed { item, .. } = &mut row
                    {
                        item.timing = Timing::Stated;
                    }
                    row
                }
                Err((line, flaw)) => flaw.on_line(line),
            });
        }
    }

    /// The service for what a format itself calls `id`.
    fn renamed(&self, id: &str, envelope: &Envelope) -> Result<String, Flaw> {
        let Some(template) = &self.mapping.service else { return Ok(id.to_owned()) };
        template.fill(|name| {
            let own = (name == "id").then_some(id);
            envelope.variable(name).or(own).ok_or_else(|| {
                Flaw::new(
                    "no service",
                    format!("`{{{name}}}` has no value in this format; use {{id}}, or a part of the topic"),
                )
            })
        })
    }
}

/// A sample, or the line and the flaw of what should have been one.
type Outcome = Result<Sample, (usize, Flaw)>;

impl Envelope {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// A short piece of a message, from a line on. In a long line it shows a value that `reason` quotes.
pub fn excerpt(body: &[u8], line: usize, reason: &str) -> String {
    let start = line.checked_sub(2).and_then(|breaks| memchr::memchr_iter(b'\n', body).nth(breaks));
    let rest = &body[start.map_or(0, |at| at + 1)..];
    let own = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
    // Most reasons quote the field and then its value.
    let quoted: Vec<_> = reason.split('`').skip(1).step_by(2).take(2).collect();
    let spot = quoted.iter().rev().find_map(|value| memchr::memmem::find(own, value.as_bytes()));
    let piece = match spot {
        Some(at) if own.len() > EXCERPT => &own[at.saturating_sub(EXCERPT / 2)..],
        _ if own.trim_ascii_end().ends_with(b"{") || own.trim_ascii_end().ends_with(b"[") => rest,
        _ => own,
    };
    let text = String::from_utf8_lossy(&piece[..piece.len().min(EXCERPT)]).replace('\0', "");
    text.replace(char::is_control, " ").split_whitespace().collect::<Vec<_>>().join(" ")
}
