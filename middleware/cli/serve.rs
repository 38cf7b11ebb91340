//! `eventloom serve`.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use eventloom_model::BadInput;
use eventloom_server::{Config, Server, config, logs};
use tokio::runtime::{Builder, Runtime};

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML file of settings. Variables EVENTLOOM_SECTION_KEY override it, and flags override both
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Port 0 takes any free one. Anywhere but on loopback it needs a token [default: 127.0.0.1:7878]
    #[arg(long, value_name = "ADDRESS", value_parser = config::address)]
    listen: Option<SocketAddr>,
    /// The folder that holds all that the server keeps [default: eventloom-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A host, or host:port, that descriptions and calls may make the server connect to
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    let mut config = Config::load(arguments.config.as_deref())?;
    config.server.listen = arguments.listen.unwrap_or(config.server.listen);
    config.storage.data = arguments.data.unwrap_or(config.storage.data);
    if !arguments.allow_host.is_empty() {
        config.server.allow_hosts = (arguments.allow_host.try_into())
            .map_err(|cause: String| BadInput::new(cause, "").in_file("--allow-host"))?;
    }
    let (_logging, runtime) = (logs::start(&config.log), runtime()?);
    let outcome = runtime.block_on(async {
        let is_exposed = config.tls.is_none() && !config.server.listen.ip().is_loopback();
        let server = Server::bind(config, None).await?.with_dashboard(crate::dashboard::files());
        let stop = stop_signal()?;
        tracing::info!(target: logs::ALWAYS, "listening on {}", server.url()?);
        if is_exposed {
            tracing::warn!(
                "tokens cross the network in the clear: add a [tls] section, or a proxy that has TLS"
            );
        }
        Ok(server.run(stop).await?)
    });
    // A search or a query that is still running must not hold up the end.
    runtime.shutdown_background();
    outcome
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
