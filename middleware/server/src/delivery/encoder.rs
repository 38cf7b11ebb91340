//! Which entries of a stream a reader wants, and in what form.

use std::borrow::Cow;

use eventloom_model::{BadInput, fingerprint};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::filter::Filter;
use crate::Stream;
use crate::views::Streams;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Envelope {
    #[default]
    Json,
    CloudEvents,
}

impl Envelope {
    /// Of one entry, or of an array of them.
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
}

/// An entry on its way to a subscriber.
pub(super) struct Message {
    pub cursor: u64,
    /// Messages that have the same are delivered in order.
    pub key: u64,
    /// The same at every attempt, and for every subscriber.
    pub id: String,
    pub media_type: &'static str,
    pub body: String,
    pub is_about_a_subscription: bool,
}

/// The fields of an entry that its delivery depends on.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    id: Value,
    revision: Option<u64>,
    key: Value,
    time: Value,
    r#type: Value,
}

impl EntryEncoder {
    pub fn new(stream: Stream, filter: Option<&str>, envelope: Envelope) -> Result<Self, BadInput> {
        let filter = filter.map(|text| Filter::parse(stream.clone(), text)).transpose()?;
        Ok(Self { stream, filter, envelope })
    }

    /// Refuses a filter that would pass nothing, in silence.
    pub fn check(&self, streams: &Streams) -> Result<(), BadInput> {
        self.filter.as_ref().map_or(Ok(()), |filter| filter.check(&streams.fields(&self.stream)))
    }

    /// For a page or a live feed. None if the filter does not pass it.
    pub fn view<'a>(&self, cursor: u64, entry: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let shown = self.passed(entry)?;
        match self.envelope {
            Envelope::Json => Some(shown),
            Envelope::CloudEvents => self.wrapped(cursor, shown).map(|message| message.body.into()),
        }
    }

    pub(super) fn message(&self, cursor: u64, entry: &str) -> Option<Message> {
        self.wrapped(cursor, self.passed(entry.into())?)
    }

    fn wrapped(&self, cursor: u64, entry: Cow<str>) -> Option<Message> {
        let head: Head = serde_json::from_str(&entry).ok()?;
        let is_keyed = matches!(self.stream, Stream::Matches(_) | Stream::Alarms(_));
        let id = match (head.id.as_str().filter(|_| is_keyed), head.revision) {
            (Some(id), Some(revision)) => format!("{id}-{revision}"),
            (Some(id), None) => id.to_owned(),
            // With the time, so that a restored copy does not reuse an id for another entry.
            (None, _) => {
                let place = format!("{}\0{cursor}\0{}", self.stream, head.time);
                format!("{:032x}", fingerprint(place.as_bytes()))
            }
        };
        let key = head.key.as_str().filter(|_| is_keyed).map_or(0, |key| fingerprint(key.as_bytes()) as u64);
        let is_about_a_subscription = self.stream == Stream::Notices
            && head.r#type.as_str().is_some_and(|kind| kind.starts_with("subscription_"));
        let document = || serde_json::from_str::<Value>(&entry).ok();
        let body = match self.envelope {
            Envelope::CloudEvents => self.cloud_event(&id, document()?).to_string(),
            Envelope::Json if !head.id.is_null() => entry.into_owned(),
            Envelope::Json => {
                // MQTT has no headers to carry it.
                let mut document = document()?;
                document.as_object_mut()?.insert("id".into(), id.clone().into());
                document.to_string()
            }
        };
        Some(Message {
            cursor,
            key,
            id,
            media_type: self.envelope.media_type(false),
            body,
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
            Stream::Alarms(_) => (format!("alarm.{own}"), &data["time"], &data["key"]),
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
