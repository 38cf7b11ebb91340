//! Opening a connection to a broker that the configuration names. Sources and sinks share it.

use std::time::Duration;

use async_nats::{Client, ConnectOptions};
use rumqttc::{MqttOptions, Transport};

use crate::config::Broker;

/// How often a quiet connection is tested, in seconds. A broker that hangs is noticed within three of these.
const KEEP_ALIVE: u16 = 5;
/// The protocol's own limit. A packet past the client's would break the connection, again at every attempt.
const LARGEST_PACKET: usize = 268_435_460;

impl Broker {
    /// With a clean session. The broker ends any other connection that has the same id.
    pub(crate) fn mqtt_options(&self, client_id: &str) -> Result<MqttOptions, String> {
        let mut options = MqttOptions::new(client_id, rumqttc::Broker::tcp(self.host.as_str(), self.port));
        options.set_keep_alive(KEEP_ALIVE).set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET);
        if self.tls {
            options
                .set_transport(Transport::try_tls_with_default_config().map_err(|error| error.to_string())?);
        }
        match (self.username.as_deref(), &self.password) {
            (None, None) => {}
            (Some(name), None) => _ = options.set_username(name),
            (name, Some(password)) => {
                options.set_credentials(name.unwrap_or_default(), password.expose().to_owned());
            }
        }
        Ok(options)
    }

    /// Adds the address and the credentials to `options`.
    pub(crate) async fn connect_nats(&self, options: ConnectOptions) -> Result<Client, String> {
        let options = match (self.username.clone(), self.password.as_ref().map(|one| one.expose().to_owned()))
        {
            (Some(name), password) => options.user_and_password(name, password.unwrap_or_default()),
            (None, Some(token)) => options.token(token),
            (None, None) => options,
        };
        // The other servers that a cluster tells of are hosts that the operator never named.
        let options = options.name("eventloom").ignore_discovered_servers().require_tls(self.tls);
        let options = options.ping_interval(Duration::from_secs(KEEP_ALIVE.into()));
        options
            .connect(format!("nats://{}:{}", self.host, self.port))
            .await
            .map_err(|error| error.to_string())
    }
}
