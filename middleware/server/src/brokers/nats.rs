//! Connecting to NATS.

use std::time::Duration;

use async_nats::{Client, ConnectOptions};

use super::KEEP_ALIVE;
use crate::advice::with_advice;
use crate::config::Broker;

/// Adds the broker's address, credentials and certificates to `options`, and connects.
pub(crate) async fn connect(broker: &Broker, options: ConnectOptions) -> Result<Client, String> {
    let password = broker.password.as_ref().map(|secret| secret.expose().to_owned());
    let mut options = match (&broker.credentials, broker.username.clone(), password) {
        (Some(file), ..) => (options.credentials_file(file).await)
            .map_err(|error| format!("{} cannot be used: {error}", file.display()))?,
        (None, Some(name), password) => options.user_and_password(name, password.unwrap_or_default()),
        (None, None, Some(token)) => options.token(token),
        (None, None, None) => options,
    };
    if let Some(tls) = &broker.tls {
        options = options.tls_client_config((**tls).clone()).require_tls(true);
    }
    // The other servers that a cluster advertises are hosts that the operator never named.
    let options = options.name("eventloom").ignore_discovered_servers();
    let options = options.ping_interval(Duration::from_secs(KEEP_ALIVE.into()));
    let address =
        broker.websocket.clone().unwrap_or_else(|| format!("nats://{}:{}", broker.host, broker.port));
    options.connect(address).await.map_err(with_advice)
}
