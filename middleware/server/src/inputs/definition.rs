//! A source as an operator defines it, and the connection that this describes.

use std::time::Duration;

use eventloom_connectors::Mapping;
use eventloom_model::BadInput;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::polling::Polled;
use crate::Config;
use crate::brokers::Brokers;
use crate::config::{Broker, Protocol};

const REMEDY: &str = r#"write {"broker": NAME, "topic": FILTER} or {"url": ADDRESS, "every": "30s"}"#;
/// The allowed poll intervals, in milliseconds.
const INTERVALS: std::ops::RangeInclusive<i64> = 100..=86_400_000;
/// The default and the maximum number of pages that one poll reads.
const USUAL_PAGES: u32 = 1_000;
const PAGES: std::ops::RangeInclusive<u32> = 1..=100_000;
const LONGEST_TOPIC: usize = 1_024;

/// A source's definition. Give either `broker` and `topic`, or `url` and `every`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
#[schema(as = Source)]
pub(crate) struct Definition {
    /// A broker's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    /// An MQTT topic filter or a NATS subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    every: Option<String>,
    /// The most pages that one poll reads. The default is 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pages: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapping: Option<String>,
    /// Overrides the content type that a message declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// A service's description, with which each unknown device is registered. `{id}` in its texts is the device's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub template: Option<Value>,
    /// The most devices that the source registers. The default is 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
}

pub(super) enum Link {
    Broker { broker: Broker, topic: String },
    Polling(Polled),
}

impl Definition {
    pub fn from_json(json: Value) -> Result<Self, BadInput> {
        serde_json::from_value(json).map_err(|error| BadInput::new(format!("in the source: {error}"), REMEDY))
    }

    /// Resolves the definition to a connection. Called at every start, since the configuration may have changed.
    pub(super) fn link(&self, config: &Config, brokers: &Brokers) -> Result<Link, BadInput> {
        match (&self.broker, &self.topic, &self.url, &self.every) {
            (Some(_), ..) if self.pages.is_some() => Err(BadInput::new(
                "`pages` is for a polled source, and this one has a broker",
                "leave it out",
            )),
            (Some(name), Some(topic), None, None) => {
                let broker = brokers.get(name)?;
                check_topic(topic, broker.protocol)?;
                Ok(Link::Broker { broker, topic: topic.clone() })
            }
            (None, None, Some(url), Some(every)) => {
                let url = config.server.allow_hosts.check(url).map_err(|why| {
                    let (cause, remedy) = why.split_once("; ").unwrap_or((&why, REMEDY));
                    BadInput::new(format!("the source cannot be polled: {cause}"), remedy)
                })?;
                if !url.username().is_empty() || url.password().is_some() {
                    return Err(BadInput::new(
                        "`url` holds credentials",
                        "remove them: a source's `url` is stored and listed in plain text",
                    ));
                }
                let every = eventloom_language::parse_duration(every)
                    .ok()
                    .filter(|every| INTERVALS.contains(&every.0));
                let every = every.ok_or_else(|| {
                    BadInput::new("`every` is not a duration from 100ms to 1d", "write it like 30s")
                })?;
                let pages = Some(self.pages.unwrap_or(USUAL_PAGES)).filter(|pages| PAGES.contains(pages));
                let pages = pages.ok_or_else(|| {
                    BadInput::new("`pages` is not a number from 1 to 100000", "correct it, or leave it out")
                })?;
                Ok(Link::Polling(Polled { url, every: Duration::from_millis(every.0 as u64), pages }))
            }
            _ => Err(BadInput::new("a source has either `broker` and `topic`, or `url` and `every`", REMEDY)),
        }
    }

    pub(super) fn check_mapping(&self, mapping: &Mapping) -> Result<(), BadInput> {
        if self.url.is_some() && mapping.needs_topic() {
            Err(BadInput::new(
                "the mapping needs a topic, and a polled source has none",
                "use a mapping without `topic` for that source",
            ))
        } else {
            Ok(())
        }
    }
}

fn check_topic(topic: &str, protocol: Protocol) -> Result<(), BadInput> {
    let (is_valid, remedy) = match protocol {
        Protocol::Mqtt => {
            (rumqttc::valid_filter(topic), "write it like acme/+/up, with # only as the last level")
        }
        Protocol::Nats => {
            let is_token = |token: &str| !token.is_empty() && !token.contains(char::is_whitespace);
            (
                topic.split('.').all(is_token) && !topic.contains(">."),
                "write it like acme.*.up, with > only as the last token",
            )
        }
    };
    if is_valid
        && topic.len() <= LONGEST_TOPIC
        && !topic.contains(['{', '}'])
        && !topic.contains(char::is_control)
    {
        Ok(())
    } else {
        Err(BadInput::new("`topic` is not a valid topic to subscribe to", remedy))
    }
}
