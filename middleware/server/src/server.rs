//! Starting and stopping.

use std::io;
use std::sync::Arc;

use eventloom_model::BadInput;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::durability::Committer;
use crate::listener::Listener;
use crate::outputs::Outbox;
use crate::{Config, Driver, Watcher, http, measures, quality_streams};

/// It needs tokio's multi-threaded runtime.
pub struct Server {
    listener: Listener,
    driver: Arc<Driver>,
    config: Arc<Config>,
    committer: Committer,
}

impl Server {
    pub async fn bind(config: Config, watcher: Option<Watcher>) -> Result<Self, BadInput> {
        let listener = Listener::bind(&config).await?;
        measures::start();
        let driver = Driver::open(&config, watcher)?;
        let committer = Committer::start(&driver).map_err(|error| driver.storage.unusable(&error))?;
        Ok(Self { listener, driver, config: Arc::new(config), committer })
    }

    pub fn url(&self) -> io::Result<String> {
        self.listener.url()
    }

    pub fn driver(&self) -> Arc<Driver> {
        self.driver.clone()
    }

    /// Serves until `stop`, and then finishes the calls that are under way.
    pub async fn run(self, stop: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let _committer = self.committer;
        let mut background = JoinSet::new();
        background.spawn(self.driver.clone().keep_time());
        background.spawn(crate::inputs::follow(self.driver.clone(), self.config.clone()));
        background
            .spawn(quality_streams::follow(self.driver.clone(), self.config.server.allow_hosts.clone()));
        background.spawn(measures::keep_up());
        let outbox = Outbox::start(self.driver.clone(), self.config.clone());
        background.spawn(outbox.clone().keep_saving());
        let driver = self.driver.clone();
        driver.start_peers(&self.config).await;
        let (stopping, stopped) = watch::channel(false);
        self.listener
            .serve(http::routes(self.driver, self.config, outbox.clone(), stopped), stop, stopping)
            .await;
        driver.stop_peers().await;
        tokio::task::block_in_place(|| outbox.stop());
        Ok(())
    }
}
