//! Starting and stopping.

use std::io;
use std::sync::Arc;

use eventloom_model::BadInput;
use eventloom_storage::Storage;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::demo::Demo;
use crate::inputs::Supervisor;
use crate::listener::Listener;
use crate::parts::{Duties, Parts};
use crate::worker::{CommitThread, Committer, CompactionThread, Resumer, run_history_jobs};
use crate::{Config, Dashboard, LocalClient, Watcher, http, measures};

/// A server. It needs tokio's multi-threaded runtime.
pub struct Server {
    listener: Listener,
    parts: Parts,
    config: Arc<Config>,
    /// The order matters, since compaction ends when the committer has ended.
    threads: (CommitThread, CompactionThread),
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

    async fn open(
        mut config: Config,
        watcher: Option<Watcher>,
        demo: Option<Demo>,
    ) -> Result<Self, BadInput> {
        let listener = Listener::bind(&config).await?;
        config.server.public_url.get_or_insert_with(|| listener.public_url());
        measures::start();
        let clock = Clock::new(demo.as_ref().map(|demo| demo.begins));
        let storage = Arc::new(Storage::open(&config.storage.data, config.storage.limits())?);
        let unusable = |error| storage.unusable(&error);
        let parts = Parts::recover(storage.clone(), &config, watcher, clock, None).map_err(unusable)?;
        let (compaction, retention) =
            CompactionThread::start(parts.driver.clone(), storage.clone()).map_err(unusable)?;
        let committer = Committer::new(parts.driver.clone()).with_retention(retention);
        let threads = (CommitThread::start(committer).map_err(unusable)?, compaction);
        Ok(Self { listener, parts, config: Arc::new(config), threads, dashboard: Dashboard::default(), demo })
    }

    pub fn with_dashboard(self, dashboard: Dashboard) -> Self {
        Self { dashboard, ..self }
    }

    pub fn url(&self) -> io::Result<String> {
        self.listener.url()
    }

    pub fn client(&self) -> LocalClient {
        LocalClient::new(self.parts.clone())
    }

    /// Serves until `stop`, and then finishes the calls that are under way.
    pub async fn run(self, stop: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let _threads = self.threads;
        let (parts, mut background) = (self.parts, JoinSet::new());
        background.spawn(parts.driver.clone().keep_time());
        let sources = Supervisor::start(parts.inputs.clone(), self.config.clone());
        background.spawn(measures::keep_up());
        background.spawn(Resumer::new(parts.driver.clone()).run());
        if parts.gateway.is_none() {
            background.spawn(run_history_jobs(parts.driver.clone()));
        }
        background.spawn(parts.load.clone().run());
        let duties = Duties::new(&parts, &self.config);
        duties.start(&parts, &self.config, &mut background);
        let (peers, host) = (parts.peers.clone(), parts.peers.clone());
        background.spawn(async move { host.guests().keep_sweeping().await });
        peers.start(&self.config).await;
        let (stopping, stopped) = watch::channel(false);
        let api =
            http::Api::new(parts, self.config, duties.clone(), stopped, self.dashboard.into(), self.demo);
        self.listener.serve(api.routes(), stop, stopping).await;
        sources.stop().await;
        peers.stop().await;
        tokio::task::block_in_place(|| duties.outbox.stop());
        Ok(())
    }
}
