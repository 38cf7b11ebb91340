//! The section `[cluster]`: which broker holds the cluster's storage, and what this process does there.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Secret, quantity};

const MOST_PARTITIONS: u16 = 1_024;
/// JetStream's own limit.
const MOST_REPLICAS: u16 = 5;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSection {
    /// The broker's address. Without it, this is a single server.
    pub url: Option<BrokerUrls>,
    pub name: String,
    pub role: Role,
    /// This node's name. By default, the host's name and the port.
    #[serde(deserialize_with = "node")]
    pub node: Option<String>,
    /// Fixed when the cluster is created.
    #[serde(deserialize_with = "count::<MOST_PARTITIONS, _>")]
    pub partitions: Option<u16>,
    #[serde(deserialize_with = "count::<MOST_REPLICAS, _>")]
    pub replicas: Option<u16>,
    #[serde(deserialize_with = "quantity::duration")]
    pub lease: Duration,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub token: Option<Secret>,
    /// A NATS `.creds` file.
    pub credentials: Option<PathBuf>,
    /// PEM files, like the next two. Any of the three turns TLS on.
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Gateway,
    Worker,
    #[default]
    Both,
}

/// One or more servers of one broker, written with commas between them. They hold no secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrls(pub(super) Vec<String>);

impl ClusterSection {
    pub fn is_set(&self) -> bool {
        self.url.is_some()
    }
}

impl Default for ClusterSection {
    fn default() -> Self {
        Self {
            url: None,
            name: "eventloom".to_owned(),
            role: Role::default(),
            node: None,
            partitions: None,
            replicas: None,
            lease: Duration::from_secs(3),
            username: None,
            password: None,
            token: None,
            credentials: None,
            ca: None,
            certificate: None,
            key: None,
        }
    }
}

impl Role {
    pub fn is_gateway(self) -> bool {
        self != Self::Worker
    }

    pub fn is_worker(self) -> bool {
        self != Self::Gateway
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "gateway" => Ok(Self::Gateway),
            "worker" => Ok(Self::Worker),
            "both" => Ok(Self::Both),
            _ => Err("this is not a role; write gateway, worker or both"),
        }
    }
}

impl TryFrom<String> for BrokerUrls {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const NO_BROKER: &str = "this is not a broker's address; write nats://HOST:PORT, or with TLS \
                                 tls://HOST:PORT, and commas between several";
        let read = |text: &str| {
            let url = Url::parse(text.trim()).map_err(|_| NO_BROKER)?;
            if !url.username().is_empty() || url.password().is_some() {
                return Err(
                    "the address holds credentials; move them to `username` and `password` in [cluster]",
                );
            }
            let is_plain = matches!(url.path(), "" | "/") && url.query().is_none();
            let host = url.host_str().filter(|_| is_plain && matches!(url.scheme(), "nats" | "tls"));
            Ok(format!("{}://{}:{}", url.scheme(), host.ok_or(NO_BROKER)?, url.port().unwrap_or(4222)))
        };
        text.split(',').map(read).collect::<Result<_, _>>().map(Self)
    }
}

pub fn node_name(text: &str) -> Result<String, &'static str> {
    if (1..=64).contains(&text.len())
        && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.:".contains(&c))
    {
        Ok(text.to_owned())
    } else {
        Err("this is not a valid node name; use 1 to 64 letters, digits, `-`, `_`, `.` and `:`")
    }
}

fn node<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    node_name(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

fn count<'de, const MOST: u16, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u16>, D::Error> {
    let count = u16::deserialize(deserializer).ok().filter(|count| (1..=MOST).contains(count));
    count.map(Some).ok_or_else(|| {
        de::Error::custom(format!(
            "this is not a value that the key takes; write a whole number from 1 to {MOST}"
        ))
    })
}
