//! Where a subscription's messages go: its settings, checked against the configuration.

use std::time::Duration;

use eventloom_model::BadInput;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;

use super::email::Mailer;
use super::subscription::{Format, Setting, Subscription, undefined};
use super::webhook::Address;
use super::{alertmanager, pagerduty};
use crate::Config;
use crate::brokers::Brokers;
use crate::config::{Broker, Protocol};

/// How many MQTT messages may await their acknowledgement.
const MQTT_WINDOW: usize = 16;
const LARGEST_BATCH: usize = 1_000;
const DEFAULT_CONCURRENCY: usize = 64;
const HIGHEST_CONCURRENCY: usize = 256;
const LONGEST_TOPIC: usize = 1_024;
const DEFAULT_GROUP_WAIT: Duration = Duration::from_secs(2);
const LONGEST_GROUP_WAIT: Duration = Duration::from_secs(3_600);
const ROUTING_KEY_LENGTH: usize = 32;
/// Reserved headers, on which the connection and the signature depend.
const OWN_HEADERS: [&str; 7] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
];

pub(super) enum Destination {
    /// A webhook's address, and PagerDuty's routing key, which is empty for other formats.
    Webhook(Address, String),
    Email(Mailer),
    Broker {
        broker: Broker,
        topic: String,
        jetstream: bool,
    },
}

/// How many messages a call carries, and how many calls there may be at once.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    pub batch: usize,
    pub concurrency: usize,
}

impl Destination {
    pub fn of(
        subscription: &Subscription,
        config: &Config,
        brokers: &Brokers,
    ) -> Result<(Self, Pacing), BadInput> {
        refuse_idle_settings(subscription)?;
        group_wait(subscription)?;
        let mut pacing = Pacing::of(subscription)?;
        let destination = match subscription {
            Subscription { format: Format::Email, .. } => Self::Email(Mailer::of(subscription, config)?),
            Subscription { broker: Some(name), topic: Some(topic), jetstream, .. } => {
                let broker = brokers.get(name)?;
                if *jetstream && broker.protocol == Protocol::Mqtt {
                    return Err(BadInput::new("`jetstream` is for NATS, and this broker is MQTT", "drop it"));
                }
                check_topic(topic, broker.protocol)?;
                (pacing.batch, pacing.concurrency) =
                    (if broker.protocol == Protocol::Mqtt { MQTT_WINDOW } else { 1 }, 1);
                Self::Broker { broker, topic: topic.clone(), jetstream: *jetstream }
            }
            _ => Self::Webhook(address(subscription, config)?, routing_key(subscription, config)?),
        };
        Ok((destination, pacing))
    }
}

fn no_destination() -> BadInput {
    BadInput::new(
        "a subscription needs one destination",
        r#"give `url`, or `broker` and `topic`, or "format": "email" and `to`"#,
    )
}

/// Refuses a setting that this kind of subscription would ignore.
fn refuse_idle_settings(subscription: &Subscription) -> Result<(), BadInput> {
    let has_broker = subscription.broker.is_some() || subscription.topic.is_some();
    if has_broker
        && (subscription.url.is_some() || subscription.broker.is_none() || subscription.topic.is_none())
    {
        return Err(no_destination());
    }
    let (what, own) = match subscription.format {
        Format::Json | Format::CloudEvents if has_broker => ("a broker", "broker topic jetstream"),
        Format::Json | Format::CloudEvents if subscription.template.is_some() => {
            ("a webhook with a template", "url headers signing concurrency")
        }
        Format::Json | Format::CloudEvents => ("a plain webhook", "url headers signing batch concurrency"),
        Format::Slack | Format::Teams => ("Slack or Teams", "url headers signing group_wait"),
        Format::PagerDuty => ("PagerDuty", "url headers signing routing_key group_wait"),
        Format::Alertmanager => ("Alertmanager", "url headers signing"),
        Format::Email => ("e-mail", "smtp to group_wait"),
    };
    let is_taken = |key: &str| {
        ["stream", "filter", "severity", "format"].contains(&key)
            || (key == "template" && subscription.format == Format::Json)
            || own.split(' ').any(|one| one == key)
    };
    match json!(subscription)
        .as_object()
        .into_iter()
        .flat_map(|given| given.keys())
        .find(|key| !is_taken(key))
    {
        Some(key) if key == "template" => {
            Err(BadInput::new("`template` defines the entire body", "remove `template` or `format`"))
        }
        Some(key) => Err(BadInput::new(
            format!("`{key}` does not apply to {what}"),
            format!("remove it; the settings that apply are {}", own.replace(' ', ", ")),
        )),
        None => Ok(()),
    }
}

fn address(subscription: &Subscription, config: &Config) -> Result<Address, BadInput> {
    let url = match (&subscription.url, subscription.format) {
        (Some(url), _) => url.resolve(config)?,
        (None, Format::PagerDuty) => pagerduty::URL.to_owned(),
        (None, _) => return Err(no_destination()),
    };
    let allowed = config.server.allow_hosts.check(&url);
    let mut url =
        allowed.map_err(|why| BadInput::of_sentence(format!("the webhook cannot be used: {why}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(BadInput::new(
            "`url` holds credentials",
            "drop them, and give an Authorization header in `headers`",
        ));
    }
    if subscription.format == Format::Alertmanager && url.path() == "/" {
        url.set_path(alertmanager::PATH);
    }
    let key = subscription
        .signing
        .as_ref()
        .map(|name| config.signing.get(name).cloned().ok_or_else(|| undefined("signing", name)));
    let header = |(name, value): (&String, &Setting)| {
        let bad = |why: &str| {
            BadInput::new(format!("the header \"{}\" {why}", name.escape_debug()), "correct or drop it")
        };
        let name = HeaderName::try_from(name).map_err(|_| bad("does not have a valid name"))?;
        let mut value =
            HeaderValue::try_from(value.resolve(config)?).map_err(|_| bad("is not one line of text"))?;
        value.set_sensitive(true);
        if OWN_HEADERS.contains(&name.as_str()) {
            Err(bad("is set by the server"))
        } else {
            Ok((name, value))
        }
    };
    let headers: HeaderMap = subscription.headers.iter().map(header).collect::<Result<_, BadInput>>()?;
    let mut secrets: Vec<_> =
        config.secrets.values().map(|one| one.secret.expose().trim().to_owned()).collect();
    secrets.extend(
        (matches!(subscription.url, Some(Setting::Secret { .. })) && url.path() != "/")
            .then(|| url.path().to_owned()),
    );
    Ok(Address { url, headers, key: key.transpose()?, secrets })
}

fn routing_key(subscription: &Subscription, config: &Config) -> Result<String, BadInput> {
    let key =
        subscription.routing_key.as_ref().map(|key| key.resolve(config)).transpose()?.unwrap_or_default();
    if subscription.format == Format::PagerDuty && key.len() != ROUTING_KEY_LENGTH {
        let cause = format!(
            "PagerDuty needs a `routing_key` of {ROUTING_KEY_LENGTH} characters, but this one has {}",
            key.len()
        );
        return Err(BadInput::new(
            cause,
            r#"give the key of an Events API v2 integration, best as {"secret": "NAME"}"#,
        ));
    }
    Ok(key)
}

impl Pacing {
    fn of(subscription: &Subscription) -> Result<Self, BadInput> {
        let within = |name: &str, given: Option<usize>, most: usize| match given {
            Some(number) if !(1..=most).contains(&number) => {
                Err(BadInput::new(format!("`{name}` is {number}"), format!("give a number from 1 to {most}")))
            }
            _ => Ok(given),
        };
        Ok(match subscription.format {
            Format::Json | Format::CloudEvents => Self {
                batch: within("batch", subscription.batch, LARGEST_BATCH)?.unwrap_or(1),
                concurrency: within("concurrency", subscription.concurrency, HIGHEST_CONCURRENCY)?
                    .unwrap_or(DEFAULT_CONCURRENCY),
            },
            // Alertmanager does its own grouping.
            Format::Alertmanager => Self { batch: LARGEST_BATCH, concurrency: 1 },
            Format::Slack | Format::Teams | Format::PagerDuty | Format::Email => {
                Self { batch: usize::MAX, concurrency: 1 }
            }
        })
    }
}

/// The pause that ends a group of entries.
pub(super) fn group_wait(subscription: &Subscription) -> Result<Duration, BadInput> {
    let wait = match subscription.group_wait.as_deref().map(str::trim) {
        None if matches!(subscription.format, Format::Json | Format::CloudEvents | Format::Alertmanager) => {
            Some(Duration::ZERO)
        }
        None => Some(DEFAULT_GROUP_WAIT),
        Some("0" | "0s") => Some(Duration::ZERO),
        Some(text) => {
            eventloom_language::parse_duration(text).ok().map(|wait| Duration::from_millis(wait.0 as u64))
        }
    };
    wait.filter(|wait| *wait <= LONGEST_GROUP_WAIT)
        .ok_or_else(|| BadInput::new("`group_wait` is not a duration from 0s to 1h", "write it like 10s"))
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
    Err(BadInput::new("`topic` is not a valid topic to publish to", remedy))
}
