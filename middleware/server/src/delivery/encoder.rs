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

pub(crate) struct EntryEncoder {
    stream: Stream,
    filter: Option<Filter>,
    envelope: Envelope,
}

/// An entry on its way to a subscriber.
pub(super) struct Message {
    pub cursor: u64,
    /// The same at every attempt, and for every subscriber.
    pub id: String,
    pub media_type: &'static str,
    pub body: String,
    pub is_about_a_subscription: bool,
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
        match self.envelope {
            Envelope::Json if self.filter.is_none() => Some(entry),
            Envelope::Json => {
                let document = self.passed(&entry)?;
                Some(if document["withdrawn"] == true { document.to_string().into() } else { entry })
            }
            Envelope::CloudEvents => self.message(cursor, &entry).map(|message| message.body.into()),
        }
    }

    pub(super) fn message(&self, cursor: u64, entry: &str) -> Option<Message> {
        let mut document = self.passed(entry)?;
        let id = match (&self.stream, document["id"].as_str()) {
            (Stream::Matches(_) | Stream::Alarms(_), Some(id)) => match document["revision"].as_u64() {
                Some(revision) => format!("{id}-{revision}"),
                None => id.to_owned(),
            },
            // With the time, so that a restored copy does not reuse an id for another entry.
            _ => {
                let place = format!("{}\0{cursor}\0{}", self.stream, document["time"]);
                format!("{:032x}", fingerprint(place.as_bytes()))
            }
        };
        let is_about_a_subscription = self.stream == Stream::Notices
            && document["type"].as_str().is_some_and(|kind| kind.starts_with("subscription_"));
        let (media_type, body) = match self.envelope {
            Envelope::CloudEvents => ("application/cloudevents+json", self.cloud_event(&id, document)),
            Envelope::Json => {
                // MQTT has no headers to carry it.
                document.as_object_mut()?.entry("id").or_insert_with(|| id.clone().into());
                ("application/json", document)
            }
        };
        Some(Message { cursor, id, media_type, body: body.to_string(), is_about_a_subscription })
    }

    fn passed(&self, entry: &str) -> Option<Value> {
        let mut document: Value = serde_json::from_str(entry).ok()?;
        let Some(filter) = self.filter.as_ref().filter(|filter| !filter.passes(&document)) else {
            return Some(document);
        };
        // An earlier revision may have passed, so to this reader the match is withdrawn.
        if document.get("revision").is_none() || !filter.may_have_passed(&document) {
            return None;
        }
        (document["withdrawn"], document["start"]) = (true.into(), document["end"].clone());
        (document["values"], document["evidence"]) = (json!({}), json!([]));
        Some(document)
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
