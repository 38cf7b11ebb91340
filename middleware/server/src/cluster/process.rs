//! Starting and stopping one process of a cluster.

use std::io;
use std::sync::Arc;

use axum::Router;
use eventloom_model::BadInput;
use tokio::runtime::Handle;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Roster;
use super::entry::{Deed, Section, Topic};
use super::journal::Journal;
use super::probing::Prober;
use super::report::gateway_id;
use super::serving::Serving;
use super::worker::Worker;
use crate::listener::Listener;
use crate::{Config, Dashboard, Stream, http, measures, wall_clock, wire};

/// It needs tokio's multi-threaded runtime.
pub struct Process {
    listener: Listener,
    config: Arc<Config>,
    roster: Arc<Roster>,
    routes: watch::Receiver<Option<Router>>,
    roles: JoinSet<()>,
    stopping: watch::Sender<bool>,
}

impl Process {
    /// Returns once it has caught up with the journal.
    pub async fn join(config: Config, dashboard: Dashboard) -> Result<Self, BadInput> {
        let (listener, config, dashboard) =
            (Listener::bind(&config).await?, Arc::new(config), Arc::new(dashboard));
        measures::start();
        let cluster = &config.cluster;
        let (broker, partitions) = cluster.connect().await?;
        super::restoring::refuse_half_restored(&broker, &cluster.name).await?;
        let name = cluster.node.clone().unwrap_or_else(|| format!("{}:{}", host_name(), listener.port()));
        let roster = Roster::join(broker.clone(), &name, cluster, partitions);
        let (mut journal, mut roles) = (Journal::new(broker, partitions), JoinSet::new());
        journal.gateway = gateway_id(roster.session());
        tokio::spawn(announce(roster.news(), journal.clone()));
        tokio::spawn(super::inquiry::keep_answering(journal.broker.clone(), roster.clone(), config.clone()));
        let ((stopping, stopped), (serves, mut routes)) = (watch::channel(false), watch::channel(None));
        let (works, mut is_working) = watch::channel(!cluster.role.is_worker());
        if cluster.role.is_worker() {
            let (journal, roster, config) = (journal.clone(), roster.clone(), config.clone());
            let prober = Prober::start(journal.broker.clone(), roster.clone());
            let worker = Worker {
                journal,
                roster,
                prober,
                config,
                stopped: stopped.clone(),
                reporter: Default::default(),
            };
            let runtime = Handle::current();
            roles.spawn_blocking(super::vital(move || runtime.block_on(worker.run(works))));
        }
        if cluster.role.is_gateway() {
            let (roster, config) = (roster.clone(), config.clone());
            roles.spawn(Serving { journal, roster, config, dashboard, routes: serves, stopped }.run());
        } else {
            serves.send_replace(Some(http::worker_routes(config.clone(), roster.clone())));
        }
        _ = is_working.wait_for(|is_working| *is_working).await;
        _ = routes.wait_for(Option::is_some).await;
        Ok(Self { listener, config, roster, routes, roles, stopping })
    }

    pub fn url(&self) -> io::Result<String> {
        self.listener.url()
    }

    /// Serves until `stop`. Then it hands its leases over, and finishes the calls that are under way.
    pub async fn run(self, stop: impl Future<Output = ()>) -> io::Result<()> {
        let mut background = JoinSet::new();
        background.spawn(measures::keep_up());
        let leave = async {
            stop.await;
            self.roster.leave().await;
        };
        let (closing, closed) = watch::channel(false);
        self.listener.serve(http::changing_routes(self.routes, closed), leave, closing).await;
        self.stopping.send_replace(true);
        _ = timeout(self.config.server.stop_timeout, self.roles.join_all()).await;
        Ok(())
    }
}

fn host_name() -> String {
    let files = ["/proc/sys/kernel/hostname", "/etc/hostname"].into_iter().map(std::fs::read_to_string);
    let names = files.flatten().chain(["HOSTNAME", "COMPUTERNAME"].into_iter().flat_map(std::env::var));
    names
        .filter_map(|name| crate::config::node_name(name.trim()).ok())
        .next()
        .unwrap_or_else(|| "node".into())
}

/// Makes a notice of each change that this process has made to the leases.
async fn announce(mut news: broadcast::Receiver<String>, journal: Journal) {
    loop {
        let detail = match news.recv().await {
            Ok(detail) => detail,
            Err(broadcast::error::RecvError::Lagged(_)) => continue,
            Err(broadcast::error::RecvError::Closed) => return,
        };
        let (stream, time) = (Stream::Notices.to_string(), wall_clock());
        let text = wire::announcement("cluster", "cluster", time, &detail).to_string();
        let notice =
            Section::of_changes(Topic::Streams, &[eventloom_storage::Change::Append { stream, time, text }]);
        if let Err(error) = journal.append(Deed::Write { leader: None }, vec![notice]).await {
            tracing::warn!("a notice cannot be stored: {error}");
        }
    }
}
