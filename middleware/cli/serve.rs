//! `eventloom serve`.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use eventloom_server::{Config, Server};
use tokio::runtime::{Builder, Runtime};

use crate::failure::Failure;

pub const USUAL_ADDRESS: &str = "127.0.0.1:7878";

#[derive(clap::Args)]
pub struct Arguments {
    /// The loopback address to listen on. Port 0 takes any free one
    #[arg(long, value_name = "ADDRESS", default_value = USUAL_ADDRESS, value_parser = address)]
    listen: SocketAddr,
    /// A host, or host:port, that service descriptions may name as a quality stream
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
}

pub fn main(arguments: Arguments) -> Result<(), Failure> {
    runtime()?.block_on(async {
        let server = Server::bind(Config {
            listen: arguments.listen,
            allowed_hosts: arguments.allow_host,
            watcher: None,
        })
        .await?;
        let stop = stop_signal()?;
        eprintln!("listening on http://{}", server.address()?);
        Ok(server.run(stop).await?)
    })
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("write a host and a port, such as {USUAL_ADDRESS}"))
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
