//! Hands a payload to the reader of its format, and makes sure that it is never dropped silently.

use eventloom_model::{BadInput, Timing};
use eventloom_text::{Charset, form_fields, require_undamaged};

use super::kind::Kind;
use super::naming::Naming;
use super::sample::Outcome;
use super::{Envelope, Reader, Sink, cloudevents, line_protocol, nested, ngsi, senml, sosa, table};
use crate::number::{self, Notation};
use crate::row::Flaw;
use crate::tree::{self, Content, Node};
use crate::window::Window;
use crate::{Format, Row, events};

/// The largest message that is read as a tree or a graph, in bytes.
const MAX_DOCUMENT: usize = 4 << 20;

/// A reader, with the envelope of the payload that it is given.
#[derive(Clone, Copy)]
pub(super) struct Payload<'a> {
    reader: Reader<'a>,
    envelope: &'a Envelope,
}

impl<'a> Payload<'a> {
    pub(super) fn new(reader: Reader<'a>, envelope: &'a Envelope) -> Self {
        Self { reader, envelope }
    }

    pub(super) fn within(self, envelope: &'a Envelope) -> Self {
        Self { envelope, ..self }
    }

    pub(super) fn envelope(&self) -> &'a Envelope {
        self.envelope
    }

    pub(super) fn kind(&self, media_type: &str, text: &str) -> Kind {
        Kind::of(media_type, text, self.is_named())
    }

    /// Gives at least one row for any text that is not blank, an empty list, or a header alone.
    pub(super) fn read(&self, text: &str, media_type: &str, sink: Sink) -> Result<(), BadInput> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let (kind, mut rows) = (self.kind(media_type, text), 0);
        let mut counting = |row| {
            rows += 1;
            sink(row)
        };
        match kind {
            Kind::Rows(_) if self.is_bare(text, media_type) => {
                require_undamaged(text)?;
                let value = serde_json::from_str(text).unwrap_or_else(|_| text.to_owned());
                self.trees(&[Node::text(String::new(), value)], kind, &mut counting);
            }
            Kind::Rows(format) if self.is_streamed(format) => {
                self.rows(Window::of(text), format, &mut counting)?
            }
            _ if text.len() > MAX_DOCUMENT && kind != Kind::LineProtocol => {
                let cause = format!("the message is larger than {} MiB", MAX_DOCUMENT >> 20);
                return Err(BadInput::new(
                    cause,
                    "send it in parts, or as CSV, or as flat JSON without a mapping",
                ));
            }
            _ => self.document(text, kind, media_type, &mut counting)?,
        }
        let has_empty_list = || text.split('[').skip(1).any(|rest| rest.trim_start().starts_with(']'));
        let may_be_empty = matches!(kind, Kind::Rows(Format::Csv) | Kind::LineProtocol)
            || self.reader.mapping.only.is_some();
        if rows == 0 && !may_be_empty && !has_empty_list() {
            sink(Flaw::new("no records", "the message holds no value; check its format").on_line(1));
        }
        Ok(())
    }

    /// Whether rows of this format are read one by one, and so may be of any number.
    pub(super) fn is_streamed(&self, format: Format) -> bool {
        format == Format::Csv || self.is_flat()
    }

    pub(super) fn rows(&self, text: Window, format: Format, sink: Sink) -> Result<(), BadInput> {
        let Reader { router, mapping, .. } = self.reader;
        if self.is_flat() {
            return events::read_rows(
                text,
                Some(format),
                router,
                mapping.service.as_ref(),
                self.envelope.time,
                sink,
            );
        }
        let mut numbers = 0..;
        table::read(text, self.naming(), |sample| self.deliver(sample, numbers.next().unwrap_or(0), sink))
    }

    /// A text that is read as a whole.
    pub(super) fn document(
        &self,
        text: &str,
        kind: Kind,
        media_type: &str,
        sink: Sink,
    ) -> Result<(), BadInput> {
        require_undamaged(text)?;
        let roots = match kind {
            Kind::Rdf(syntax) => {
                let observations = (self.reader.observations)(text.as_bytes(), syntax)?;
                self.deliver_all(sosa::samples(observations, self.naming()), sink);
                return Ok(());
            }
            Kind::LineProtocol => return line_protocol::read(text, media_type, *self, sink),
            Kind::Xml => vec![tree::xml::read(text)?],
            Kind::Form => {
                // Its escapes are in the declared charset, and the rest has been decoded already.
                let charset = Charset::of_media_type(media_type)?.filter(|_| text.is_ascii());
                let fields = form_fields(text.trim().as_bytes(), charset.unwrap_or(Charset::UTF_8))?;
                let fields = fields.into_iter().map(|(key, value)| Node::text(key, value)).collect();
                vec![Node { key: String::new(), line: 1, content: Content::Map(fields) }]
            }
            _ => tree::json::read(text)?,
        };
        self.trees(&roots, kind, sink);
        Ok(())
    }

    pub(super) fn trees(&self, roots: &[Node], kind: Kind, sink: Sink) {
        let (naming, items) = (self.naming(), roots.iter().flat_map(Node::items));
        let samples = match kind {
            // An event within an event is data.
            Kind::CloudEvents if self.envelope.id.is_none() => {
                for event in items {
                    if let Err(flaw) = cloudevents::read(event, *self, sink) {
                        sink(flaw.on_line(event.line));
                    }
                }
                return;
            }
            Kind::SenMl if !naming.mapping.has_paths() => {
                roots.iter().flat_map(|pack| senml::samples(pack, naming)).collect()
            }
            Kind::Ngsi if !naming.mapping.has_paths() => {
                items.flat_map(|item| ngsi::samples(item, naming)).collect()
            }
            _ => roots.iter().flat_map(|root| nested::samples(root, kind == Kind::Xml, naming)).collect(),
        };
        self.deliver_all(samples, sink);
    }

    fn naming(&self) -> Naming<'a> {
        Naming { router: self.reader.router, mapping: self.reader.mapping, envelope: self.envelope }
    }

    fn is_named(&self) -> bool {
        self.reader.mapping.service.is_some() || self.envelope.service.is_some()
    }

    fn is_flat(&self) -> bool {
        self.reader.mapping.is_flat() && self.envelope.id.is_none()
    }

    /// Whether the text is one value, such as `21.5`. Any text can be one, but only a mapping or an envelope
    /// shows that a line of words was meant so.
    fn is_bare(&self, text: &str, media_type: &str) -> bool {
        let text = text.trim();
        if text.starts_with(['{', '[']) || text.contains(['\n', '\r']) {
            return false;
        }
        let is_value = matches!(number::parse(text, Notation::Plain), Ok(Some(_)))
            || ["true", "false"].iter().any(|truth| text.eq_ignore_ascii_case(truth))
            || serde_json::from_str::<String>(text).is_ok();
        let is_table = Format::from_media_type(media_type) == Some(Format::Csv)
            || self.reader.mapping.paths(self.envelope).any(|path| path.position().is_some());
        if self.is_flat() { is_value && self.is_named() } else { !is_table }
    }

    fn deliver_all(&self, samples: Vec<Outcome>, sink: Sink) {
        samples.into_iter().enumerate().for_each(|(number, sample)| self.deliver(sample, number, sink));
    }

    /// `number` tells apart the samples of one envelope.
    fn deliver(&self, sample: Outcome, number: usize, sink: Sink) {
        let mut row = match sample {
            Ok(mut sample) => {
                sample.id =
                    sample.id.or_else(|| self.envelope.id.as_ref().map(|id| format!("{id}\n{number}")));
                sample.into_row(self.reader.router, self.envelope.time)
            }
            Err((line, flaw)) => flaw.on_line(line),
        };
        if let (Row::Routed { item, .. }, true) = (&mut row, self.envelope.states_time) {
            item.timing = Timing::Stated;
        }
        sink(row)
    }
}
