//! Named connections to message brokers. Inputs and outputs refer to them by name, and so hold no secret.

use reqwest::Url;
use serde::Deserialize;

use super::Secret;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Broker {
    pub protocol: Protocol,
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    pub tls: bool,
    pub username: Option<String>,
    /// With no user name, NATS takes it as a token.
    pub password: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Mqtt,
    Nats,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: String,
    username: Option<String>,
    password: Option<Secret>,
}

impl TryFrom<Written> for Broker {
    type Error = &'static str;

    fn try_from(Written { url, username, password }: Written) -> Result<Self, Self::Error> {
        const NO_BROKER: &str = "`url` is not a broker's address; write mqtt://HOST:PORT or nats://HOST:PORT, \
                                 or with TLS mqtts:// or tls://";
        let url = Url::parse(&url).map_err(|_| NO_BROKER)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("`url` holds credentials; move them to `username` and `password`");
        }
        let (protocol, tls, usual_port) = match url.scheme() {
            "mqtt" => (Protocol::Mqtt, false, 1883),
            "mqtts" => (Protocol::Mqtt, true, 8883),
            "nats" => (Protocol::Nats, false, 4222),
            "tls" => (Protocol::Nats, true, 4222),
            _ => return Err(NO_BROKER),
        };
        let host = url.host_str().filter(|_| matches!(url.path(), "" | "/")).ok_or(NO_BROKER)?.to_owned();
        Ok(Self { protocol, host, port: url.port().unwrap_or(usual_port), tls, username, password })
    }
}
