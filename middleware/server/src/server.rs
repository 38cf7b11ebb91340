//! Starting and stopping.

use std::io;
use std::sync::Arc;

use eventloom_model::BadInput;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::demo::Demo;
use crate::durability::Committer;
use crate::inputs::Supervisor;
use crate::listener::Listener;
use crate::outputs::Outbox;
use crate::{Config, Dashboard, Driver, Watcher, http, measures, quality_streams};

/// It needs tokio's multi-threaded runtime.
pub struct Server {
    listener: Listener,
    driver: Arc<Driver>,
    config: Arc<Config>,
    committer: Committer,
    dashboard: Dashboard,
    demo: Option<Demo>,
}

impl Server {
    pub async fn bind(config: Config, watcher: Option<Watcher>) -> Result<Self, BadInput> {
        Self::open(config, watcher, None).await
    }

    pub async fn bind_demo(config: Config, watcher: Watcher, demo: Demo) -> Result<Self, BadInput> {
        Self::open(config, Some(watcher), Some(demo)).await
    }

    async fn open(config: Config, watcher: Option<Watcher>, demo: Option<Demo>) -> Result<Self, BadInput> {
        let listener = Listener::bind(&config).await?;
        measures::start();
        let driver = Driver::open(&config, watcher, Clock::new(demo.as_ref().map(|demo| demo.begins)))?;
        let committer = Committer::start(&driver).map_err(|error| driver.storage.unusable(&error))?;
        Ok(Self {
            listener,
            driver,
            config: Arc::new(config),
            committer,
            dashboard: Dashboard::default(),
            demo,
        })
    }

    pub fn with_dashboard(self, dashboard: Dashboard) -> Self {
        Self { dashboard, ..self }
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
        let sources = Supervisor::start(self.driver.clone(), self.config.clone());
        background.spawn(quality_streams::follow(self.driver.clone(), self.config.clone()));
        background.spawn(measures::keep_up());
        background.spawn(self.driver.clone().keep_resuming());
        background.spawn(crate::load::keep_history(self.driver.clone()));
        let outbox = Outbox::start(self.driver.clone(), self.config.clone());
        background.spawn(outbox.clone().keep_saving());
        let driver = self.driver.clone();
        let host = self.driver.clone();
        background.spawn(async move { host.peers.guests.keep_sweeping().await });
        driver.start_peers(&self.config).await;
        let (stopping, stopped) = watch::channel(false);
        let api = http::Api::new(
            self.driver,
            self.config,
            outbox.clone(),
            stopped,
            self.dashboard.into(),
            self.demo,
        );
        self.listener.serve(api.routes(), stop, stopping).await;
        sources.stop().await;
        driver.stop_peers().await;
        tokio::task::block_in_place(|| outbox.stop());
        Ok(())
    }
}
