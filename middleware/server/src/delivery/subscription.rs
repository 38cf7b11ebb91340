//! A subscription's definition. It refers to brokers, mail servers and secrets only by name.

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Severity};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Config, Stream};

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(crate) struct Subscription {
    /// `services/ID`, `requests/NAME`, `alarms/NAME`, `alarms/*`, `health` or `notices`.
    #[serde(serialize_with = "name", deserialize_with = "stream")]
    #[schema(value_type = String)]
    pub stream: Stream,
    /// A test on an entry's fields, such as `key == "north"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Only the alarms of this severity or a higher one, or of those in a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Texts>,
    #[serde(default)]
    pub format: Format,
    /// A body of your own, in place of the entry's JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// A webhook's address, on an allowed host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Setting>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Setting>,
    /// The `[signing.NAME]` section of the configuration whose secret signs the webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing: Option<String>,
    /// Sends a webhook arrays of up to this many entries, from 1 to 1,000.
    #[serde(default, deserialize_with = "count", skip_serializing_if = "Option::is_none")]
    pub batch: Option<usize>,
    /// How many calls a webhook may get at once, from 1 to 256. The default is 64, and 1 keeps all keys in order.
    #[serde(default, deserialize_with = "count", skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<usize>,
    /// For `pagerduty`: the integration key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Setting>,
    /// For `email`: a `[smtp.NAME]` section of the configuration. It can be left out if there is only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smtp: Option<String>,
    /// For `email`: the recipients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Texts>,
    /// Entries that are less than this apart go into one message for people. The default is `2s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_wait: Option<String>,
    /// A broker's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    /// The MQTT topic or the NATS subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// Wait until a JetStream stream has stored each message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub jetstream: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = SubscriptionFormat)]
pub(crate) enum Format {
    #[default]
    Json,
    CloudEvents,
    Slack,
    Teams,
    PagerDuty,
    Alertmanager,
    #[serde(alias = "e-mail")]
    Email,
}

/// A literal string, or the name of a `[secrets.NAME]` section that holds the value.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = r#"a text, or {"secret": "NAME"}"#)]
pub(crate) enum Setting {
    Text(String),
    Secret {
        secret: String,
        /// Text to put before the secret, such as `Bearer `.
        #[serde(skip_serializing_if = "Option::is_none")]
        prefix: Option<String>,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "a text, or a list of texts")]
pub(crate) enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Format {
    /// Whether messages are written for people, from the entry's [`Alert`](super::alert::Alert).
    pub(super) fn is_worded(self) -> bool {
        !matches!(self, Self::Json | Self::CloudEvents)
    }
}

impl Setting {
    pub(super) fn resolve(&self, config: &Config) -> Result<String, BadInput> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Secret { secret, prefix } => {
                let found = config.secrets.get(secret).ok_or_else(|| undefined("secrets", secret))?;
                Ok(format!("{}{}", prefix.as_deref().unwrap_or_default(), found.secret.expose().trim()))
            }
        }
    }
}

impl Texts {
    pub(super) fn all(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Several(all) => all,
        }
    }
}

pub(super) fn undefined(section: &str, name: &str) -> BadInput {
    let cause = format!("the configuration has no section [{section}.{name}]");
    BadInput::new(cause, "name one that it has, or add it and restart the server")
}

pub(crate) fn severity(name: &str) -> Result<Severity, BadInput> {
    Severity::named(name.trim()).ok_or_else(|| {
        BadInput::new(
            format!("\"{name}\" is not a severity"),
            "write critical, major, minor, warning or info",
        )
    })
}

impl Subscription {
    pub fn from_json(json: Value) -> Result<Self, BadInput> {
        serde_json::from_value(json).map_err(|error| {
            let remedy = r#"send JSON such as {"stream": "alarms/*", "url": "https://..."}"#;
            BadInput::new(format!("in the subscription: {error}"), remedy)
        })
    }

    /// The severities that pass. None if the subscription does not filter by severity.
    pub(super) fn severities(&self) -> Result<Option<Vec<Severity>>, BadInput> {
        match &self.severity {
            None => Ok(None),
            Some(_) if !self.stream.has_alarms() => Err(BadInput::new(
                format!("the entries of {} have no severity", self.stream),
                "drop `severity`",
            )),
            Some(Texts::One(least)) => {
                let least = severity(least)?;
                Ok(Some(Severity::ALL.into_iter().filter(|one| *one >= least).collect()))
            }
            Some(Texts::Several(names)) if names.is_empty() => {
                Err(BadInput::new("`severity` is an empty list, so nothing would be sent", "drop it"))
            }
            Some(Texts::Several(names)) => {
                names.iter().map(|name| severity(name)).collect::<Result<_, _>>().map(Some)
            }
        }
    }

    /// Whether it holds, as plain text, what is usually a credential.
    pub fn shows_a_credential(&self) -> bool {
        let is_plain = |setting: &Setting| matches!(setting, Setting::Text(_));
        let is_credential =
            |name: &str| ["auth", "key", "token"].iter().any(|word| name.to_lowercase().contains(word));
        self.routing_key.iter().any(is_plain)
            || (matches!(self.format, Format::Slack | Format::Teams) && self.url.iter().any(is_plain))
            || self.headers.iter().any(|(name, value)| is_credential(name) && is_plain(value))
    }
}

fn name<S: Serializer>(stream: &Stream, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(stream)
}

fn stream<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Stream, D::Error> {
    Stream::parse(&String::deserialize(deserializer)?).ok_or_else(|| {
        de::Error::custom(
            "`stream` is not services/ID, requests/NAME, alarms/NAME, alarms/*, health or notices",
        )
    })
}

fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    Option::deserialize(deserializer)
        .map_err(|_| de::Error::custom("`batch` and `concurrency` are whole numbers from 1, without quotes"))
}
