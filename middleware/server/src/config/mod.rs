//! What an operator can set: a TOML file, with overrides from the environment.

mod brokers;
mod cluster;
mod hosts;
mod joining;
mod load;
mod monitor;
mod outbound;
mod peers;
pub(crate) mod pem;
pub(crate) mod quantity;
mod secret;
mod smtp;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use eventloom_runtime::{Pace, Prefilter, Settings};
use serde::{Deserialize, Deserializer, de};

use crate::caller::Token;
use crate::durability::StorageSection;

pub use brokers::{Broker, MqttVersion, Protocol};
pub use cluster::{BrokerUrls, ClusterSection, Role, node_name};
pub use hosts::AllowedHosts;
pub use monitor::MonitorSection;
pub use outbound::OutboundSection;
pub use peers::PeerSection;
pub use secret::Secret;
pub use smtp::MailServer;

/// Each field is a section, and the variable `EVENTLOOM_SECTION_KEY` overrides one of its keys.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Serving,
    /// The file uses another name for this section, since a "node" there means a member of a cluster.
    #[serde(rename = "readings")]
    pub node: ReadingsSection,
    pub monitor: MonitorSection,
    pub storage: StorageSection,
    pub cluster: ClusterSection,
    pub overload: OverloadSection,
    pub tls: Option<Tls>,
    pub outbound: OutboundSection,
    pub limits: Limits,
    pub log: Log,
    pub tokens: BTreeMap<String, Token>,
    pub brokers: BTreeMap<String, Broker>,
    pub peers: BTreeMap<String, PeerSection>,
    pub signing: BTreeMap<String, crate::delivery::SigningKey>,
    pub secrets: BTreeMap<String, NamedSecret>,
    pub smtp: BTreeMap<String, MailServer>,
}

/// A `[secrets.NAME]` section, which a subscription can name in place of a text.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedSecret {
    pub secret: Secret,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Serving {
    #[serde(deserialize_with = "listen")]
    pub listen: SocketAddr,
    pub allow_hosts: AllowedHosts,
    /// Where people reach the dashboard, for the links in messages. By default it is where the server listens.
    #[serde(deserialize_with = "public_url")]
    pub public_url: Option<String>,
    /// How long in-flight calls get to finish at shutdown.
    #[serde(deserialize_with = "quantity::duration")]
    pub stop_timeout: Duration,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadingsSection {
    /// See [`Config::lateness`].
    #[serde(deserialize_with = "lateness")]
    lateness: Option<eventloom_model::Duration>,
    #[serde(deserialize_with = "prefilter")]
    pub prefilter: Prefilter,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OverloadSection {
    /// The capacity in readings a second. If it is not set, it is measured.
    pub capacity: Option<NonZeroU32>,
    #[serde(deserialize_with = "quantity::size")]
    pub backlog_size: u64,
}

/// PEM files.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "quantity::size")]
    pub body: u64,
    /// The rate limit for each token.
    pub calls_per_second: NonZeroU32,
    pub sparql_queries: NonZeroU32,
    pub live_feeds: NonZeroU32,
    pub connections: NonZeroU32,
    /// The most instances that other servers may run here.
    pub guests: u32,
    /// How long a client may keep the server waiting.
    #[serde(deserialize_with = "quantity::duration")]
    pub client_timeout: Duration,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Default for Serving {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7878).into(),
            allow_hosts: AllowedHosts::default(),
            public_url: None,
            stop_timeout: Duration::from_secs(10),
        }
    }
}

fn lateness<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<eventloom_model::Duration>, D::Error> {
    quantity::event_time(from).map(Some)
}

impl Config {
    /// How late a reading may arrive. By default, as long as readings are retained, on disk or in memory.
    pub fn lateness(&self) -> eventloom_model::Duration {
        let retention =
            eventloom_model::Duration(self.storage.retention.as_millis().try_into().unwrap_or(i64::MAX));
        self.node.lateness.unwrap_or(retention.max(Settings::new(Pace::Live).lateness))
    }
}

impl Default for OverloadSection {
    fn default() -> Self {
        Self { capacity: None, backlog_size: Settings::new(Pace::Live).backlog_size }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroU32::new(count).expect("no default is zero");
        Self {
            body: 64 << 20,
            calls_per_second: count(1_000),
            sparql_queries: count(4),
            live_feeds: count(256),
            connections: count(768),
            guests: 1_000,
            client_timeout: Duration::from_secs(30),
        }
    }
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "this is not an address; write a host and a port, such as 127.0.0.1:7878".to_owned())
}

fn prefilter<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Prefilter, D::Error> {
    let named = String::deserialize(deserializer).ok().and_then(|name| Prefilter::named(&name));
    named.ok_or_else(|| de::Error::custom(r#"this is not a pre-filter; write "off", "exact" or "sampled""#))
}

fn listen<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    address(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

fn public_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let url = reqwest::Url::parse(&String::deserialize(deserializer)?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && url.fragment().is_none());
    let url = url.ok_or_else(|| {
        de::Error::custom("this is not an address; write it like https://events.example.org")
    })?;
    Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
}
