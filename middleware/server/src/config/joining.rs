//! Connecting to the broker that `[cluster]` names, and agreeing on the cluster's layout.

use std::path::Path;
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use eventloom_model::BadInput;
use eventloom_retry::{Policy, Retry};
use eventloom_storage::broker::Broker;
use eventloom_storage::jetstream::JetStream;
use serde::{Deserialize, Serialize};

use super::ClusterSection;

const FORMAT: u32 = 2;
const USUAL_PARTITIONS: u16 = 32;
/// How long to wait for a broker that is starting at the same time, and again for an election.
const PATIENCE: Duration = Duration::from_secs(10);
/// The delays are short, as the whole process waits for the broker.
const RETRYING: Policy = Policy { first: Duration::from_millis(25), longest: Duration::from_millis(200) };
/// The first attempts after a lost connection go to the broker's other servers, with no delay.
const IMMEDIATE_ATTEMPTS: usize = 3;
/// The ping interval. A connection that hangs is dropped after three intervals.
const PING: Duration = Duration::from_secs(1);
const HANDSHAKE: Duration = Duration::from_secs(2);

/// What every process must agree on. The first to start decides it.
#[derive(Deserialize, Serialize)]
struct Layout {
    format: u32,
    #[serde(default)]
    partitions: u16,
}

impl ClusterSection {
    /// Connects to the broker. Also returns the number of partitions.
    pub(crate) async fn connect(&self) -> Result<(Broker, u16), BadInput> {
        let urls = self.url.as_ref().map(|urls| urls.0.as_slice()).unwrap_or_default();
        let joining = async {
            let client = reach(urls, self.options(urls).await?).await?;
            let broker = JetStream::open(client, &self.name, self.replicas.map(usize::from)).await?;
            let partitions = self.check(&self.layout(&broker).await?)?;
            Ok((broker, partitions))
        };
        joining.await.map_err(|error: BadInput| match error.file {
            Some(_) => error,
            None => error.in_file(urls.join(",")),
        })
    }

    async fn options(&self, urls: &[String]) -> Result<ConnectOptions, BadInput> {
        let mistake = |cause, remedy| Err(BadInput::new(cause, remedy).in_file("[cluster]"));
        // Ignore the servers that the broker advertises, since the operator never named those hosts.
        let options = ConnectOptions::new().name("eventloom").ignore_discovered_servers();
        let options = options.ping_interval(PING).connection_timeout(HANDSHAKE).max_reconnects(None);
        let options = options.reconnect_delay_callback(|attempts| {
            RETRYING.delay_after(attempts.saturating_sub(IMMEDIATE_ATTEMPTS))
        });
        let mut options = match (&self.username, &self.password, &self.token, &self.credentials) {
            (None, None, None, None) => options,
            (Some(name), Some(password), None, None) => {
                options.user_and_password(name.clone(), password.expose().to_owned())
            }
            (None, None, Some(token), None) => options.token(token.expose().to_owned()),
            (None, None, None, Some(file)) => options.credentials_file(file).await.map_err(|error| {
                BadInput::new(format!("cannot be used: {error}"), "name a NATS .creds file in `credentials`")
                    .in_file(file.display())
            })?,
            (_, _, None, None) => return mistake("`username` and `password` go together", "give both"),
            _ => {
                let remedy = "give only one of `username` with `password`, `token` and `credentials`";
                return mistake("more than one way to log in is set", remedy);
            }
        };
        for file in [&self.ca, &self.certificate, &self.key].into_iter().flatten() {
            check_pem(file)?;
        }
        if let Some(ca) = &self.ca {
            options = options.add_root_certificates(ca.clone());
        }
        match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => {
                options = options.add_client_certificate(certificate.clone(), key.clone())
            }
            (None, None) => {}
            _ => return mistake("`certificate` and `key` go together", "give both"),
        }
        let has_files = self.ca.is_some() || self.key.is_some();
        Ok(options.require_tls(has_files || urls.iter().any(|url| url.starts_with("tls:"))))
    }

    async fn layout(&self, broker: &Broker) -> Result<Vec<u8>, BadInput> {
        let agree = || async {
            let (revision, partitions) = match broker.get("layout").await? {
                None => (0, self.partitions.unwrap_or(USUAL_PARTITIONS)),
                Some((revision, stored)) => match serde_json::from_slice(&stored) {
                    // Format 2 only adds to format 1. The new number keeps older versions from joining.
                    Ok(Layout { format: 1, partitions }) => (revision, partitions),
                    _ => return Ok(stored.into()),
                },
            };
            let ours = serde_json::to_vec(&Layout { format: FORMAT, partitions })?;
            let stored = broker.swap("layout", revision, ours.clone().into()).await?;
            stored.map(|_| ours).ok_or_else(|| std::io::Error::other("another process is storing it"))
        };
        RETRYING.run(PATIENCE, agree, |_| Retry::SOON).await.map_err(|error| {
            let cause = format!("the cluster's layout cannot be read or stored: {error}");
            BadInput::new(cause, "check the broker's log, and what this user may publish to")
        })
    }

    fn check(&self, layout: &[u8]) -> Result<u16, BadInput> {
        let name = &self.name;
        match serde_json::from_slice(layout) {
            Ok(Layout { format: FORMAT, partitions: partitions @ 1.. }) => match self.partitions {
                Some(asked) if asked != partitions => Err(BadInput::new(
                    format!("`partitions` is {asked}, but the cluster {name} was created with {partitions}"),
                    "leave `partitions` out, or restore a backup into a cluster of another `name`",
                )),
                _ => Ok(partitions),
            },
            _ => Err(BadInput::new(
                format!("the cluster {name} is not stored in format {FORMAT}, which this version reads"),
                "run the version that created it, or set another `name` in [cluster]",
            )),
        }
    }
}

async fn reach(urls: &[String], options: ConnectOptions) -> Result<Client, BadInput> {
    let diagnose = |error: &async_nats::ConnectError| match error.kind() {
        ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => (
            Retry::Never,
            "the broker refuses this login",
            "check `username` and `password`, `token` or `credentials` in [cluster]",
        ),
        _ if is_about_tls(error) => (
            Retry::Never,
            "TLS with the broker fails",
            "check that the broker has TLS enabled, and check `ca`, `certificate` and `key` in [cluster]",
        ),
        _ => (Retry::SOON, "the broker cannot be reached", "start nats-server there, or correct the address"),
    };
    let connected = RETRYING.run(PATIENCE, || options.clone().connect(urls), |error| diagnose(error).0).await;
    connected.map_err(|error| {
        let (_, cause, remedy) = diagnose(&error);
        BadInput::new(format!("{cause}: {error}"), remedy)
    })
}

/// Whether an error comes from TLS. The client reports a failed handshake like any other socket error.
fn is_about_tls(error: &async_nats::ConnectError) -> bool {
    let mut causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    error.kind() == ConnectErrorKind::Tls
        || causes.any(|cause| {
            let inner = cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
            inner.is_some_and(|inner| inner.is::<tokio_rustls::rustls::Error>())
        })
}

/// Validates a PEM file, since the client's own error would not name the file.
fn check_pem(file: &Path) -> Result<(), BadInput> {
    let error = match std::fs::read(file) {
        Ok(bytes) if memchr::memmem::find(&bytes, b"-----BEGIN ").is_some() => return Ok(()),
        Ok(_) => BadInput::new("this is not a PEM file", "convert it, as with `openssl x509 -inform der`"),
        Err(error) => {
            BadInput::new(format!("cannot be opened: {error}"), "check the path and its permissions")
        }
    };
    Err(error.in_file(file.display()))
}

#[cfg(test)]
#[path = "joining_tests.rs"]
mod tests;
