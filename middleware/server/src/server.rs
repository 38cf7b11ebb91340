//! Starting and stopping.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use eventloom_model::BadInput;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Config, Driver, Watcher, http, quality_streams};

/// It needs tokio's multi-threaded runtime.
pub struct Server {
    listener: TcpListener,
    driver: Arc<Driver>,
    config: Arc<Config>,
}

impl Server {
    pub async fn bind(config: Config, watcher: Option<Watcher>) -> Result<Self, BadInput> {
        let listen = config.server.listen;
        if !listen.ip().is_loopback() && config.tokens.is_empty() {
            let cause =
                format!("listening on {listen} would open the server to others, and no token is set up");
            return Err(BadInput::new(
                cause,
                "add a [tokens.NAME] section to the configuration, or listen on 127.0.0.1",
            ));
        }
        let listener = TcpListener::bind(listen).await.map_err(|error| {
            BadInput::new(format!("cannot listen on {listen}: {error}"), "choose another port with --listen")
        })?;
        Ok(Self { listener, driver: Driver::new(&config, watcher), config: Arc::new(config) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub fn driver(&self) -> Arc<Driver> {
        self.driver.clone()
    }

    /// Serves until `stop`, and then finishes the calls that are under way.
    pub async fn run(self, stop: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let mut background = JoinSet::new();
        background.spawn(self.driver.clone().keep_time());
        background
            .spawn(quality_streams::follow(self.driver.clone(), self.config.server.allow_hosts.clone()));
        let (stopping, stopped) = watch::channel(false);
        let listener = axum::serve::ListenerExt::tap_io(self.listener, |stream| _ = stream.set_nodelay(true));
        let serving = axum::serve(listener, http::routes(self.driver, self.config, stopped))
            .with_graceful_shutdown(async move {
                stop.await;
                stopping.send_replace(true);
            });
        serving.await
    }
}
