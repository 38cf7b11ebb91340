//! Where a subscription's messages go.

use std::time::Duration;

use eventloom_model::BadInput;
use reqwest::Url;

use super::encoder::Message;
use super::mqtt::Mqtt;
use super::nats::Nats;
use super::webhook::Webhook;
use super::{SigningKey, Subscription};
use crate::Config;
use crate::config::{Broker, Protocol};
use crate::outbound::Failure;

/// For connecting, and for each delivery.
const PATIENCE: Duration = Duration::from_secs(15);
/// How many MQTT messages may await their acknowledgement.
const MQTT_WINDOW: usize = 16;
const LONGEST_TOPIC: usize = 1_024;

/// A subscription's target, as the configuration has it.
pub(super) enum Destination<'a> {
    Webhook(Url, Option<&'a SigningKey>),
    Broker { broker: &'a Broker, topic: &'a str, jetstream: bool },
}

pub(super) enum Sink {
    Webhook(Webhook),
    Mqtt(Mqtt),
    Nats(Nats),
}

impl<'a> Destination<'a> {
    pub fn of(subscription: &'a Subscription, config: &'a Config) -> Result<Self, BadInput> {
        let Subscription { url, signing, broker, topic, jetstream, .. } = subscription;
        let undefined = |section: &str, name: &str| {
            let cause = format!("the configuration has no section [{section}.{name}]");
            BadInput::new(cause, "name one that it has, or add it and restart the server")
        };
        match (url, broker, topic) {
            (Some(url), None, None) if !jetstream => {
                let url = config.server.allow_hosts.check(url).map_err(|why| {
                    let (cause, remedy) = why.split_once("; ").unwrap_or((&why, "correct `url`"));
                    BadInput::new(format!("the webhook cannot be used: {cause}"), remedy)
                })?;
                if !url.username().is_empty() || url.password().is_some() {
                    return Err(BadInput::new(
                        "`url` holds credentials",
                        "drop them, and check the signature",
                    ));
                }
                let key = signing
                    .as_ref()
                    .map(|name| config.signing.get(name).ok_or_else(|| undefined("signing", name)));
                Ok(Self::Webhook(url, key.transpose()?))
            }
            (None, Some(name), Some(topic)) if signing.is_none() => {
                let broker = config.brokers.get(name).ok_or_else(|| undefined("brokers", name))?;
                if *jetstream && broker.protocol == Protocol::Mqtt {
                    return Err(BadInput::new("`jetstream` is for NATS, and this broker is MQTT", "drop it"));
                }
                check_topic(topic, broker.protocol)?;
                Ok(Self::Broker { broker, topic, jetstream: *jetstream })
            }
            _ => Err(BadInput::new(
                "a subscription needs one destination",
                "give `url` and perhaps `signing`, or `broker`, `topic` and perhaps `jetstream`",
            )),
        }
    }

    /// `client_id` is for MQTT, if one is configured. `sender` tells this subscription from all others.
    pub async fn connect(
        self,
        config: &Config,
        client_id: Option<String>,
        sender: String,
    ) -> Result<Sink, String> {
        match self {
            Self::Webhook(url, key) => Webhook::new(url, key.cloned(), &config.outbound).map(Sink::Webhook),
            Self::Broker { broker, topic, .. } if broker.protocol == Protocol::Mqtt => {
                Mqtt::new(broker, topic, client_id).map(Sink::Mqtt)
            }
            Self::Broker { broker, topic, jetstream } => {
                patiently(Nats::connect(broker, topic, jetstream, sender)).await.map(Sink::Nats)
            }
        }
    }
}

/// Topics that begin with `$` command the broker itself.
fn check_topic(topic: &str, protocol: Protocol) -> Result<(), BadInput> {
    let is_name = match protocol {
        Protocol::Mqtt => !topic.is_empty() && !topic.contains(['+', '#']),
        Protocol::Nats => {
            !topic.contains(char::is_whitespace)
                && topic.split('.').all(|part| !["", "*", ">"].contains(&part))
        }
    };
    if is_name && topic.len() <= LONGEST_TOPIC && !topic.starts_with('$') && !topic.contains(char::is_control)
    {
        return Ok(());
    }
    let remedy = format!(
        "write up to {LONGEST_TOPIC} bytes with no wildcard and no leading `$`, such as city/alarms, or for NATS city.alarms"
    );
    Err(BadInput::new("`topic` is not one that can be published to", remedy))
}

impl Sink {
    /// Delivers the first few of these, and says how many.
    pub async fn send(&mut self, messages: &[Message]) -> Result<usize, Failure> {
        match self {
            Self::Webhook(webhook) => patiently(webhook.send(&messages[0])).await.map(|()| 1),
            Self::Nats(nats) => Ok(patiently(nats.send(&messages[0])).await.map(|()| 1)?),
            Self::Mqtt(mqtt) => {
                let window = &messages[..messages.len().min(MQTT_WINDOW)];
                Ok(patiently(mqtt.send(window)).await.map(|()| window.len())?)
            }
        }
    }
}

async fn patiently<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| Err(format!("there was no answer in {} s", PATIENCE.as_secs()).into()))
}
