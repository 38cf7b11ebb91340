//! Where a subscription's messages go.

use std::sync::Arc;
use std::time::Duration;

use eventloom_model::BadInput;
use reqwest::Url;
use tokio::sync::Mutex;

use super::mqtt::Mqtt;
use super::nats::Nats;
use super::schedule::Call;
use super::webhook::Webhook;
use super::{Envelope, SigningKey, Subscription};
use crate::Config;
use crate::config::{Broker, Protocol};
use crate::outbound::Failure;

/// For connecting, and for each delivery.
const PATIENCE: Duration = Duration::from_secs(15);
/// How many MQTT messages may await their acknowledgement.
const MQTT_WINDOW: usize = 16;
const LARGEST_BATCH: usize = 1_000;
const DEFAULT_CONCURRENCY: usize = 64;
const HIGHEST_CONCURRENCY: usize = 256;
const LONGEST_TOPIC: usize = 1_024;

/// A subscription's target, as the configuration has it.
pub(super) enum Destination<'a> {
    Webhook { url: Url, key: Option<&'a SigningKey>, batches: Option<Envelope>, pacing: Pacing },
    Broker { broker: &'a Broker, topic: &'a str, jetstream: bool },
}

/// How many messages a call carries, and how many calls there may be at once.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    pub batch: usize,
    pub concurrency: usize,
}

pub(super) enum Sink {
    Webhook(Webhook),
    Mqtt(Mutex<Mqtt>),
    Nats(Mutex<Nats>),
}

impl Pacing {
    fn of_webhook(subscription: &Subscription) -> Result<Self, BadInput> {
        let within = |name: &str, given: Option<usize>, most: usize| match given {
            Some(number) if !(1..=most).contains(&number) => {
                Err(BadInput::new(format!("`{name}` is {number}"), format!("give a number from 1 to {most}")))
            }
            _ => Ok(given),
        };
        Ok(Self {
            batch: within("batch", subscription.batch, LARGEST_BATCH)?.unwrap_or(1),
            concurrency: within("concurrency", subscription.concurrency, HIGHEST_CONCURRENCY)?
                .unwrap_or(DEFAULT_CONCURRENCY),
        })
    }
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
                let batches = subscription.batch.map(|_| subscription.format);
                Ok(Self::Webhook {
                    url,
                    key: key.transpose()?,
                    batches,
                    pacing: Pacing::of_webhook(subscription)?,
                })
            }
            (None, Some(name), Some(topic)) if signing.is_none() => {
                if subscription.batch.or(subscription.concurrency).is_some() {
                    return Err(BadInput::new("`batch` and `concurrency` are for webhooks", "drop them"));
                }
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

    pub fn pacing(&self) -> Pacing {
        match self {
            Self::Webhook { pacing, .. } => *pacing,
            Self::Broker { broker, .. } => Pacing {
                batch: if broker.protocol == Protocol::Mqtt { MQTT_WINDOW } else { 1 },
                concurrency: 1,
            },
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
            Self::Webhook { url, key, batches, .. } => {
                Webhook::new(url, key.cloned(), batches, &config.outbound).map(Sink::Webhook)
            }
            Self::Broker { broker, topic, .. } if broker.protocol == Protocol::Mqtt => {
                Mqtt::new(broker, topic, client_id).map(Mutex::new).map(Sink::Mqtt)
            }
            Self::Broker { broker, topic, jetstream } => {
                patiently(Nats::connect(broker, topic, jetstream, sender))
                    .await
                    .map(Mutex::new)
                    .map(Sink::Nats)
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
    pub async fn send(self: Arc<Self>, call: &Call) -> Result<(), Failure> {
        match &*self {
            Self::Webhook(webhook) => patiently(webhook.send(call)).await,
            Self::Nats(nats) => Ok(patiently(nats.lock().await.send(&call[0])).await?),
            Self::Mqtt(mqtt) => Ok(patiently(mqtt.lock().await.send(call)).await?),
        }
    }
}

async fn patiently<T, E: From<String>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.unwrap_or_else(|_| Err(format!("there was no answer in {} s", PATIENCE.as_secs()).into()))
}
