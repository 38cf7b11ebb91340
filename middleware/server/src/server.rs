//! Starting and stopping.

use std::io;
use std::sync::Arc;

use eventloom_model::BadInput;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::listener::Listener;
use crate::outputs::Outbox;
use crate::{Config, Driver, Watcher, http, measures, quality_streams};

/// It needs tokio's multi-threaded runtime.
pub struct Server {
    listener: Listener,
    driver: Arc<Driver>,
    config: Arc<Config>,
}

impl Server {
    pub async fn bind(config: Config, watcher: Option<Watcher>) -> Result<Self, BadInput> {
        let listener = Listener::bind(&config).await?;
        measures::start();
        Ok(Self { listener, driver: Driver::new(&config, watcher), config: Arc::new(config) })
    }

    pub fn url(&self) -> io::Result<String> {
        self.listener.url()
    }

    pub fn driver(&self) -> Arc<Driver> {
        self.driver.clone()
    }

    /// Serves until `stop`, and then finishes the calls that are under way.
    pub async fn run(self, stop: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let alarms = self.driver.kept(crate::alarms::TABLE);
        self.driver.drive(|core, _| core.restore_alarms(alarms));
        let mut background = JoinSet::new();
        background.spawn(self.driver.clone().keep_time());
        background.spawn(crate::inputs::follow(self.driver.clone(), self.config.clone()));
        background
            .spawn(quality_streams::follow(self.driver.clone(), self.config.server.allow_hosts.clone()));
        background.spawn(measures::keep_up());
        let outbox = Outbox::start(self.driver.clone(), self.config.clone());
        background.spawn(outbox.clone().keep_saving());
        let (stopping, stopped) = watch::channel(false);
        self.listener
            .serve(http::routes(self.driver, self.config, outbox.clone(), stopped), stop, stopping)
            .await;
        tokio::task::block_in_place(|| outbox.stop());
        Ok(())
    }
}
