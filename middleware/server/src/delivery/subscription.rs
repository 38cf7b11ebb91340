//! What a caller says about a subscription. Brokers and keys are only ever named.

use eventloom_model::BadInput;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use utoipa::ToSchema;

use super::sink::Destination;
use super::{EntryEncoder, Envelope};
use crate::views::Streams;
use crate::{Config, Stream};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(crate) struct Subscription {
    /// `services/ID`, `requests/NAME`, `alarms/NAME` or `notices`.
    #[serde(serialize_with = "name", deserialize_with = "stream")]
    #[schema(value_type = String)]
    pub stream: Stream,
    /// A test on an entry's fields, such as `key == "north"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(default)]
    pub format: Envelope,
    /// A webhook's address, on an allowed host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The `[signing.NAME]` section of the configuration whose secret signs the webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing: Option<String>,
    /// A webhook gets arrays of up to so many entries, from 1 to 1,000.
    #[serde(default, deserialize_with = "count", skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    /// How many calls a webhook may get at once, from 1 to 256. The default is 64, and 1 keeps all keys in order.
    #[serde(default, deserialize_with = "count", skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<usize>,
    /// A `[brokers.NAME]` section of the configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    /// The MQTT topic or the NATS subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// Wait until a JetStream stream has stored each message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub jetstream: bool,
}

impl Subscription {
    pub fn from_json(json: Value) -> Result<Self, BadInput> {
        serde_json::from_value(json).map_err(|error| {
            let remedy = r#"send JSON such as {"stream": "notices", "url": "https://..."}"#;
            BadInput::new(format!("in the subscription: {error}"), remedy)
        })
    }

    pub(super) fn encoder(&self) -> Result<EntryEncoder, BadInput> {
        EntryEncoder::new(self.stream.clone(), self.filter.as_deref(), self.format)
    }

    /// Gives its stream's latest cursor.
    pub(super) fn check(&self, streams: &Streams, config: &Config) -> Result<u64, BadInput> {
        let is_listed = streams.list().contains(&self.stream);
        let page = streams.read(&self.stream, u64::MAX, 0).filter(|_| is_listed).ok_or_else(|| {
            BadInput::new(format!("there is no stream \"{}\"", self.stream), "list them at /api/v1/streams")
        })?;
        self.encoder()?.check(streams)?;
        Destination::of(self, config)?;
        Ok(page.next)
    }
}

fn name<S: Serializer>(stream: &Stream, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(stream)
}

fn stream<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Stream, D::Error> {
    Stream::parse(&String::deserialize(deserializer)?).ok_or_else(|| {
        de::Error::custom("`stream` is not services/ID, requests/NAME, alarms/NAME or notices")
    })
}

fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    Option::deserialize(deserializer)
        .map_err(|_| de::Error::custom("`batch` and `concurrency` are whole numbers from 1, without quotes"))
}
