//! Named connections to message brokers. Inputs and outputs refer to them by name, and so hold no secret.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Url;
use serde::Deserialize;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Secret, pem};

/// Mosquitto's default for `max_queued_messages`.
const USUAL_QUEUE_SIZE: u32 = 1_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Broker {
    pub url: String,
    pub protocol: Protocol,
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    /// The whole `ws://` or `wss://` address, if it is reached over a WebSocket.
    pub websocket: Option<String>,
    pub tls: Option<Arc<ClientConfig>>,
    pub username: Option<String>,
    /// With no user name, NATS takes it as a token.
    pub password: Option<Secret>,
    /// A NATS `.creds` file. It is read at each connection, so it can be renewed.
    pub credentials: Option<PathBuf>,
    /// For MQTT. `{name}` stands for the name of the source or the subscription.
    pub client_id: Option<String>,
    pub version: MqttVersion,
    /// How many messages an MQTT broker queues for one session before it drops any.
    pub queue_size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Mqtt,
    Nats,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum MqttVersion {
    #[default]
    V3,
    V5,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    url: String,
    username: Option<String>,
    password: Option<Secret>,
    credentials: Option<PathBuf>,
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    client_id: Option<String>,
    version: Option<MqttVersion>,
    queue_size: Option<NonZeroU32>,
}

impl TryFrom<toml::Value> for MqttVersion {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value.as_str().map_or_else(|| value.to_string(), str::to_owned).as_str() {
            "3.1.1" => Ok(Self::V3),
            "5" | "5.0" => Ok(Self::V5),
            _ => Err(r#"this is not a supported MQTT version; write "3.1.1" or "5""#),
        }
    }
}

impl TryFrom<Written> for Broker {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        const NO_BROKER: &str = "`url` is not a broker's address; write SCHEME://HOST:PORT, for MQTT with mqtt, \
                                 mqtts, ws or wss, and for NATS with nats, tls, nats+ws or nats+wss";
        let url = Url::parse(&written.url).map_err(|_| NO_BROKER)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("`url` holds credentials; move them to `username` and `password`".into());
        }
        let (protocol, has_tls, usual_port) = match url.scheme() {
            "mqtt" => (Protocol::Mqtt, false, 1883),
            "mqtts" => (Protocol::Mqtt, true, 8883),
            "ws" => (Protocol::Mqtt, false, 80),
            "wss" => (Protocol::Mqtt, true, 443),
            "nats" => (Protocol::Nats, false, 4222),
            "tls" => (Protocol::Nats, true, 4222),
            "nats+ws" => (Protocol::Nats, false, 80),
            "nats+wss" => (Protocol::Nats, true, 443),
            _ => return Err(NO_BROKER.into()),
        };
        let websocket = Some(url.as_str().trim_start_matches("nats+")).filter(|url| url.starts_with("ws"));
        let host = url.host_str().filter(|_| websocket.is_some() || matches!(url.path(), "" | "/"));
        written.check(protocol, has_tls)?;
        Ok(Self {
            url: url.to_string(),
            protocol,
            host: host.ok_or(NO_BROKER)?.to_owned(),
            port: url.port().unwrap_or(usual_port),
            websocket: websocket.map(str::to_owned),
            tls: has_tls.then(|| written.tls()).transpose()?.map(Arc::new),
            username: written.username,
            password: written.password,
            credentials: written.credentials,
            client_id: written.client_id,
            version: written.version.unwrap_or_default(),
            queue_size: written.queue_size.map_or(USUAL_QUEUE_SIZE, NonZeroU32::get),
        })
    }
}

impl Broker {
    /// Builds a broker from a caller's settings, which must name no file and no variable. The error is "cause; remedy".
    pub(crate) fn of_settings(
        mut settings: serde_json::Value,
        password: Option<String>,
    ) -> Result<Self, String> {
        if let Some(settings) = settings.as_object_mut() {
            settings.retain(|_, value| !value.is_null());
        }
        let written = Written::deserialize(settings).map_err(|error| error.to_string())?;
        Written { password: password.map(Secret::given), ..written }.try_into()
    }
}

impl Written {
    /// Refuses the keys that would have no effect.
    fn check(&self, protocol: Protocol, has_tls: bool) -> Result<(), String> {
        let has_files = self.ca.is_some() || self.certificate.is_some() || self.key.is_some();
        let has_mqtt_keys = self.client_id.is_some() || self.version.is_some() || self.queue_size.is_some();
        let is_no_id = |id: &str| id.is_empty() || id.replace("{name}", "").contains(['{', '}', '\0']);
        let complaint = match (&self.credentials, protocol) {
            _ if has_files && !has_tls => {
                "`ca`, `certificate` and `key` need TLS; begin `url` with mqtts://, wss://, tls:// or nats+wss://"
            }
            _ if self.client_id.as_deref().is_some_and(is_no_id) => {
                "`client_id` is not a valid client id; write it like plant-7 or plant-7-{name}"
            }
            (_, Protocol::Nats) if has_mqtt_keys => {
                "`client_id`, `version` and `queue_size` are for MQTT, and this broker is NATS; leave them out"
            }
            (Some(_), Protocol::Mqtt) => {
                "`credentials` is for NATS, and this broker is MQTT; give `username` and `password`"
            }
            (Some(_), _) if self.username.is_some() || self.password.is_some() => {
                "more than one way to log in is set; give `credentials`, or `username` and `password`"
            }
            (Some(file), _) => return check_credentials(file),
            (None, _) => return Ok(()),
        };
        Err(complaint.to_owned())
    }

    fn tls(&self) -> Result<ClientConfig, String> {
        let authorities = match &self.ca {
            Some(ca) => pem::certificates(ca).map_err(pem::in_words)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities);
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the default provider has the default versions")
            .with_root_certificates(roots);
        let (certificate, key) = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (None, None) => return Ok(builder.with_no_client_auth()),
            _ => return Err("`certificate` and `key` go together; give both".into()),
        };
        let chain = pem::certificates(certificate).map_err(pem::in_words)?;
        builder.with_client_auth_cert(chain, pem::private_key(key).map_err(pem::in_words)?).map_err(|error| {
            format!("`certificate` and `key` cannot be used: {error}; give an X.509 v3 certificate and its own key")
        })
    }
}

fn check_credentials(file: &Path) -> Result<(), String> {
    let parsed =
        std::fs::read_to_string(file).and_then(|text| async_nats::ConnectOptions::with_credentials(&text));
    parsed.map(drop).map_err(|error| {
        format!("{} cannot be used: {error}; name a NATS .creds file in `credentials`", file.display())
    })
}
