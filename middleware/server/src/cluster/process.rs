//! Starting and stopping one process of a cluster.

use std::io;
use std::sync::Arc;

use axum::Router;
use eventloom_model::BadInput;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::frontend::NetworkFrontend;
use super::membership::Membership;
use crate::listener::{Listener, host_name};
use crate::worker::scratch_file;
use crate::{Config, Dashboard, http, measures};

/// One process of a cluster. It needs tokio's multi-threaded runtime.
pub struct Process {
    listener: Listener,
    config: Arc<Config>,
    membership: Membership,
    routes: watch::Receiver<Option<Router>>,
    roles: JoinSet<()>,
}

impl Process {
    /// Joins the cluster, and returns once it has caught up with the journal.
    pub async fn join(mut config: Config, dashboard: Dashboard) -> Result<Self, BadInput> {
        let listener = Listener::bind(&config).await?;
        config.server.public_url.get_or_insert_with(|| listener.public_url());
        let (config, dashboard) = (Arc::new(config), Arc::new(dashboard));
        measures::start();
        let cluster = &config.cluster;
        let (broker, partitions) = cluster.connect().await?;
        super::restoring::refuse_half_restored(&broker, &cluster.name).await?;
        let name = cluster.node.clone().unwrap_or_else(|| format!("{}:{}", host_name(), listener.port()));
        let membership = Membership::join(broker, partitions, &name, config.clone(), scratch_file);
        let (mut roles, (serves, mut routes)) = (JoinSet::new(), watch::channel(None));
        let (works, mut is_working) = watch::channel(!cluster.role.is_worker());
        if let Some(worker) = membership.worker() {
            let runtime = Handle::current();
            roles.spawn_blocking(super::vital(move || runtime.block_on(worker.run(works))));
        }
        if cluster.role.is_gateway() {
            roles.spawn(
                membership
                    .serving(NetworkFrontend { config: config.clone(), dashboard, routes: serves })
                    .run(),
            );
        } else {
            serves.send_replace(Some(http::worker_routes(config.clone(), membership.roster().clone())));
        }
        _ = is_working.wait_for(|is_working| *is_working).await;
        _ = routes.wait_for(Option::is_some).await;
        Ok(Self { listener, config, membership, routes, roles })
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
            self.membership.roster().leave().await;
        };
        let (closing, closed) = watch::channel(false);
        self.listener.serve(http::changing_routes(self.routes, closed), leave, closing).await;
        self.membership.stop();
        _ = timeout(self.config.server.stop_timeout, self.roles.join_all()).await;
        Ok(())
    }
}
