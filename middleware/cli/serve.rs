//! `eventloom serve`.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use eventloom_model::BadInput;
use eventloom_server::{Config, Process, Server, config, logs};
use tokio::runtime::{Builder, Runtime};

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file of settings. Variables EVENTLOOM_SECTION_KEY override it, and flags override both
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to listen on. Port 0 picks a free port. Any but loopback needs a token [default: 127.0.0.1:7878]
    #[arg(long, value_name = "ADDRESS", value_parser = config::address)]
    listen: Option<SocketAddr>,
    /// The folder in which the server stores its data [default: eventloom-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A host, or host:port, that descriptions and calls may make the server connect to
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Join the cluster on this NATS broker, such as nats://a:4222,nats://b:4222, and store all data there
    #[arg(long, value_name = "URLS")]
    cluster: Option<String>,
    /// This node's role in the cluster: gateway, worker or both [default: both]
    #[arg(long, value_name = "ROLE")]
    role: Option<config::Role>,
    /// This node's name in the cluster [default: the host's name and the port]
    #[arg(long, value_name = "NAME", value_parser = config::node_name)]
    node: Option<String>,
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    let mut config = Config::load(arguments.config.as_deref())?;
    set_cluster(&arguments, &mut config.cluster)?;
    config.server.listen = arguments.listen.unwrap_or(config.server.listen);
    config.storage.data = arguments.data.unwrap_or(config.storage.data);
    if !arguments.allow_host.is_empty() {
        config.server.allow_hosts = (arguments.allow_host.try_into())
            .map_err(|cause: String| BadInput::new(cause, "").in_file("--allow-host"))?;
    }
    let (_logging, runtime) = (logs::start(&config.log), runtime()?);
    let outcome = runtime.block_on(async {
        let is_exposed = config.tls.is_none() && !config.server.listen.ip().is_loopback();
        let greet = |url: String| {
            tracing::info!(target: logs::ALWAYS, "listening on {url}");
            if is_exposed {
                tracing::warn!(
                    "tokens cross the network in the clear: add a [tls] section, or a proxy that has TLS"
                );
            }
        };
        if config.cluster.is_set() {
            let (process, stop) = (Process::join(config, crate::dashboard::files()).await?, stop_signal()?);
            greet(process.url()?);
            return Ok(process.run(stop).await?);
        }
        let server = Server::bind(config, None).await?.with_dashboard(crate::dashboard::files());
        let stop = stop_signal()?;
        greet(server.url()?);
        Ok(server.run(stop).await?)
    });
    // A search or a query that is still running must not hold up the end.
    runtime.shutdown_background();
    outcome
}

fn set_cluster(arguments: &Arguments, cluster: &mut config::ClusterSection) -> Result<(), BadInput> {
    if let Some(urls) = &arguments.cluster {
        cluster.url = Some(broker_urls(urls)?);
    }
    if cluster.is_set() && arguments.data.is_some() {
        let remedy =
            "leave it out; `eventloom restore FILE --cluster URLS` moves a server's backup into a cluster";
        return Err(BadInput::new(
            "a cluster keeps everything on its broker, and has no data folder",
            remedy,
        )
        .in_file("--data"));
    }
    for (flag, is_given) in [("--role", arguments.role.is_some()), ("--node", arguments.node.is_some())] {
        if is_given && !cluster.is_set() {
            let remedy = "add --cluster nats://HOST:PORT, or leave it out";
            return Err(BadInput::new("this flag applies only to a cluster", remedy).in_file(flag));
        }
    }
    cluster.role = arguments.role.unwrap_or(cluster.role);
    cluster.node = arguments.node.clone().or(cluster.node.take());
    Ok(())
}

/// Reads `--cluster`. Clap's own error would quote a password that was written in the address.
pub fn broker_urls(text: &str) -> Result<config::BrokerUrls, BadInput> {
    text.to_owned().try_into().map_err(|message: &str| BadInput::of_sentence(message).in_file("--cluster"))
}

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().thread_stack_size(crate::STACK).enable_all().build()
}

/// Ready on Ctrl-C or, where there is one, on the signal to terminate.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    Ok(async move {
        #[cfg(unix)]
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
        #[cfg(not(unix))]
        let _ = tokio::signal::ctrl_c().await;
    })
}
