//! Filters a stream's entries for a reader, and encodes them.

use std::borrow::Cow;
use std::sync::Arc;

use eventloom_model::{BadInput, Severity, fingerprint};
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::BodyTemplate;
use super::filter::Filter;
use crate::Stream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Envelope {
    Json,
    CloudEvents,
}

impl Envelope {
    /// The media type of one entry, or of an array of them.
    pub(super) fn media_type(self, is_batch: bool) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::CloudEvents if is_batch => "application/cloudevents-batch+json",
            Self::CloudEvents => "application/cloudevents+json",
        }
    }
}

pub(crate) struct EntryEncoder {
    stream: Stream,
    filter: Option<Filter>,
    envelope: Envelope,
    body: Body,
    /// The severities that pass. None if all do.
    severities: Option<Vec<Severity>>,
}

/// What a message carries.
pub(super) enum Body {
    Entry,
    Template(Box<BodyTemplate>),
    /// No body, since the sink composes one body for the whole call.
    Worded,
}

/// An entry on its way to a subscriber.
#[derive(Default)]
pub(super) struct Message {
    pub cursor: u64,
    /// The ordering key. Messages with the same key are delivered in order.
    pub key: u64,
    /// The delivery id. It is the same at every attempt, and for every subscriber.
    pub id: String,
    pub media_type: &'static str,
    pub body: String,
    /// The entry after filtering.
    pub entry: Arc<str>,
    /// Why it has no body.
    pub flaw: Option<String>,
    pub is_about_a_subscription: bool,
}

impl Message {
    /// The approximate size in memory.
    pub fn size(&self) -> usize {
        self.body.len().max(self.entry.len())
    }
}

/// The fields of an entry that its delivery depends on.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    id: Value,
    revision: Option<u64>,
    request: Value,
    key: Value,
    severity: Value,
    silenced: bool,
    time: Value,
    r#type: Value,
}

impl EntryEncoder {
    pub fn new(stream: Stream, filter: Option<&str>, envelope: Envelope) -> Result<Self, BadInput> {
        let filter = filter.map(|text| Filter::parse(stream.clone(), text)).transpose()?;
        Ok(Self { stream, filter, envelope, body: Body::Entry, severities: None })
    }

    pub(super) fn for_subscriber(self, body: Body, severities: Option<Vec<Severity>>) -> Self {
        Self { body, severities, ..self }
    }

    /// Refuses a filter that would silently pass nothing. `fields` are the stream's.
    pub fn check(&self, fields: &[String]) -> Result<(), BadInput> {
        self.filter.as_ref().map_or(Ok(()), |filter| filter.check(fields))
    }

    pub(super) fn template(&self) -> Option<&BodyTemplate> {
        if let Body::Template(template) = &self.body { Some(template) } else { None }
    }

    /// Encodes an entry for a page or a live feed. None if it is filtered out.
    pub fn view<'a>(&self, cursor: u64, entry: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let shown = self.passed(entry)?;
        match self.envelope {
            Envelope::Json => Some(shown),
            Envelope::CloudEvents => self.unfiltered(cursor, shown.into()).map(|message| message.body.into()),
        }
    }

    /// Encodes an entry for a subscriber. None if it is silenced or filtered out.
    pub(super) fn message(&self, cursor: u64, entry: &Arc<str>) -> Option<Message> {
        let entry = match self.passed(Cow::Borrowed(entry))? {
            Cow::Borrowed(_) => entry.clone(),
            Cow::Owned(changed) => changed.into(),
        };
        let head: Head = serde_json::from_str(&entry).ok()?;
        let severity = head.severity.as_str().and_then(Severity::named).unwrap_or_default();
        let is_wanted = self.severities.as_ref().is_none_or(|wanted| wanted.contains(&severity));
        (is_wanted && !(head.silenced && self.stream.has_alarms()))
            .then(|| self.wrapped(cursor, entry, &head))?
    }

    pub(super) fn unfiltered(&self, cursor: u64, entry: Arc<str>) -> Option<Message> {
        let head = serde_json::from_str(&entry).ok()?;
        self.wrapped(cursor, entry, &head)
    }

    fn wrapped(&self, cursor: u64, entry: Arc<str>, head: &Head) -> Option<Message> {
        let is_keyed = matches!(self.stream, Stream::Matches(_)) || self.stream.has_alarms();
        let id = match (head.id.as_str().filter(|_| is_keyed), head.revision) {
            (Some(id), Some(revision)) => format!("{id}-{revision}"),
            (Some(id), None) => id.to_owned(),
            // The id includes the time, so that a restored copy does not reuse an id for another entry.
            (None, _) => {
                let place = format!("{}\0{cursor}\0{}", self.stream, head.time);
                format!("{:032x}", fingerprint(place.as_bytes()))
            }
        };
        let digest = |name: &Value| {
            name.as_str().filter(|_| is_keyed).map_or(0, |name| fingerprint(name.as_bytes()) as u64)
        };
        let request = if self.stream.request().is_some() { 0 } else { digest(&head.request).rotate_left(1) };
        let is_about_a_subscription = self.stream == Stream::Notices
            && head.r#type.as_str().is_some_and(|kind| kind.starts_with("subscription_"));
        let document = || serde_json::from_str::<Value>(&entry).ok();
        // MQTT has no headers to carry the id.
        let with_id = || {
            let mut document = document()?;
            document.as_object_mut()?.entry("id").or_insert(id.as_str().into());
            Some(document)
        };
        let body = match (&self.body, self.envelope) {
            (Body::Worded, _) => Ok(String::new()),
            (Body::Template(template), _) => template.render(with_id()?),
            (Body::Entry, Envelope::CloudEvents) => Ok(self.cloud_event(&id, document()?).to_string()),
            (Body::Entry, Envelope::Json) if head.id.is_null() => Ok(with_id()?.to_string()),
            (Body::Entry, Envelope::Json) => Ok(entry.to_string()),
        };
        Some(Message {
            cursor,
            key: digest(&head.key) ^ request,
            id,
            media_type: self.template().map_or(self.envelope.media_type(false), BodyTemplate::media_type),
            flaw: body.as_ref().err().cloned(),
            body: body.unwrap_or_default(),
            entry,
            is_about_a_subscription,
        })
    }

    /// The entry as this reader sees it.
    fn passed<'a>(&self, entry: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let Some(filter) = &self.filter else { return Some(entry) };
        let mut document: Value = serde_json::from_str(&entry).ok()?;
        if filter.passes(&document) {
            return Some(entry);
        }
        // An earlier revision may have passed, so to this reader the match is withdrawn.
        if document.get("revision").is_none() || !filter.may_have_passed(&document) {
            return None;
        }
        (document["withdrawn"], document["start"]) = (true.into(), document["end"].clone());
        (document["values"], document["evidence"]) = (json!({}), json!([]));
        Some(document.to_string().into())
    }

    fn cloud_event(&self, id: &str, data: Value) -> Value {
        let own = data["type"].as_str().unwrap_or_default();
        let (kind, time, subject) = match &self.stream {
            Stream::Readings(_) => ("reading".to_owned(), &data["time"], &data["service"]),
            Stream::Matches(_) => ("match".to_owned(), &data["end"], &data["key"]),
            Stream::Alarms(_) | Stream::AllAlarms | Stream::Health => {
                (format!("alarm.{own}"), &data["time"], &data["key"])
            }
            Stream::Notices => {
                (format!("notice.{own}"), &data["time"], data.get("subject").unwrap_or(&data["request"]))
            }
        };
        let mut event = json!({
            "specversion": "1.0",
            "id": id,
            "source": self.stream.path(),
            "type": format!("eventloom.{kind}"),
            "time": time,
            "datacontenttype": "application/json",
        });
        if subject.as_str().is_some_and(|subject| !subject.is_empty()) {
            event["subject"] = subject.clone();
        }
        event["data"] = data;
        event
    }
}
