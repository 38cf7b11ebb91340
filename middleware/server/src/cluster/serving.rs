//! Keeping a gateway's routes on a driver that fits its lease.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::sync::{Notify, watch};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{sleep, timeout};

use super::coverage::Coverage;
use super::entry::Deed;
use super::intake::Intake;
use super::journal::Journal;
use super::mirror::Mirror;
use super::probing::answer_probes;
use super::retention::{Keeper, follow_purges};
use super::{Gateway, Roster};
use crate::config::{Config, Role};
use crate::worker::Driver;
use crate::{Dashboard, Unstored, http};

const PAUSE: Duration = Duration::from_secs(1);
/// The outbox gets so long to store its cursors.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Serving {
    pub journal: Journal,
    pub roster: Arc<Roster>,
    pub config: Arc<Config>,
    pub dashboard: Arc<Dashboard>,
    /// None while it has no driver.
    pub routes: watch::Sender<Option<Router>>,
    pub stopped: watch::Receiver<bool>,
}

impl Serving {
    /// Until it is stopped.
    pub async fn run(self) {
        while let Err(error) = self.serve_from_a_mirror().await {
            self.routes.send_replace(None);
            tracing::error!("this gateway starts anew: {error}");
            let mut stopped = self.stopped.clone();
            if timeout(self.journal.pause_after(&error), stopped.wait_for(|stopped| *stopped)).await.is_ok() {
                return;
            }
        }
    }

    /// Of the leader's lease, if this gateway has it. One that is cut off lets go of the sources by itself.
    fn token(&self) -> Option<u64> {
        let lease = self.roster.leases().borrow().leader.clone();
        lease
            .filter(|lease| lease.holder == self.roster.session() && self.roster.is_heard())
            .map(|lease| lease.token)
    }

    async fn until_token_is_not(&self, token: Option<u64>) {
        let mut leases = self.roster.leases();
        while self.token() == token {
            // Even if it has tried to append nothing meanwhile.
            if !self.roster.is_heard() {
                self.journal.note_stall();
            }
            _ = timeout(PAUSE / 10, leases.changed()).await;
        }
    }

    async fn serve_from_a_mirror(&self) -> io::Result<()> {
        let last = self.journal.broker.span().await?.last;
        let mirror = Mirror::start(&self.journal, &self.config).await?;
        let mut outcome = mirror.until(|progress| progress.position >= last).await.map(drop);
        while outcome.is_ok() && !*self.stopped.borrow() {
            outcome = self.serve_a_term(&mirror).await;
        }
        mirror.lock().follower = None;
        outcome
    }

    /// None if a later lease has been claimed already.
    async fn claim(&self, mirror: &Mirror, token: u64) -> io::Result<Option<u64>> {
        while self.token() == Some(token) && !*self.stopped.borrow() {
            match self.journal.append(Deed::Leader { token }, Vec::new()).await {
                Ok(position) => {
                    let seen = mirror.until(|progress| progress.position >= position).await?;
                    return Ok((seen.leader == position).then_some(position));
                }
                Err(error) => tracing::warn!("this gateway cannot yet act as the steward: {error}"),
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }

    /// For as long as it has the leader's lease, or has not.
    async fn serve_a_term(&self, mirror: &Arc<Mirror>) -> io::Result<()> {
        let (mut stopped, token) = (self.stopped.clone(), self.token());
        let claim = if let Some(token) = token { self.claim(mirror, token).await? } else { None };
        let (journal, roster) = (self.journal.clone(), self.roster.clone());
        let (intake, failed) = (Intake::start(journal.clone()), Notify::new());
        let gateway = Gateway { journal, roster, intake, mirror: mirror.clone(), claim, failed };
        let parts = block_in_place(|| gateway.drive(&self.config))?;
        let (driver, gateway) = (&parts.driver, parts.gateway.as_ref().expect("it has just been given one"));

        let (mut duties, (ending, ended)) = (JoinSet::new(), watch::channel(false));
        let outbox = parts.outbox(self.config.clone());
        if claim.is_some() {
            block_in_place(|| outbox.start());
        }
        let api = http::Api::new(
            parts.clone(),
            self.config.clone(),
            outbox.clone(),
            ended,
            self.dashboard.clone(),
            None,
        );
        let mut coverage = Coverage::new(self.journal.partitions, self.config.cluster.lease);
        coverage.update(gateway, driver);
        duties.spawn(coverage.keep_updating(gateway.clone(), driver.clone()));
        duties.spawn(answer_probes(self.journal.clone(), driver.clone(), parts.routing.clone()));
        duties.spawn(mirror.clone().keep_trimming());
        duties.spawn(driver.clone().keep_time());
        duties.spawn(parts.load.clone().run());
        duties.spawn(name_the_workers(driver.clone(), self.roster.clone()));
        duties.spawn(follow_purges(self.journal.clone(), mirror.clone()));
        let sources =
            claim.map(|_| crate::inputs::Supervisor::start(parts.inputs.clone(), self.config.clone()));
        if claim.is_some() {
            let limits = self.config.storage.limits();
            duties.spawn(Keeper::new(self.journal.clone(), mirror.clone(), driver.clone(), limits).run());
            duties.spawn(parts.quality_streams(self.config.clone()).run());
            duties.spawn(outbox.clone().keep_saving());
            duties.spawn(gateway.clone().answer_relayed(api.clone().relayed_routes()));
        }
        self.routes.send_replace(Some(api.routes()));
        self.roster.set_ready(Role::Gateway);

        let outcome = tokio::select! {
            () = self.until_token_is_not(token) => Ok(()),
            _ = stopped.wait_for(|stopped| *stopped) => Ok(()),
            () = gateway.failed.notified() => Ok(()),
            seen = mirror.until(|progress| claim.is_some_and(|claim| claim != progress.leader)) => seen.map(drop),
        };
        // A leader that has been replaced lets go of the sources at once.
        let is_stopping = *stopped.borrow();
        if let Some(sources) = sources.filter(|_| is_stopping) {
            sources.stop().await;
        }
        duties.abort_all();
        let saving = tokio::task::spawn_blocking(move || outbox.stop());
        _ = timeout(FAREWELL, saving).await;
        // Its live feeds end, and their readers resume at the next driver.
        ending.send_replace(true);
        block_in_place(|| driver.retire(Unstored::Cluster("the steward is changing".into())));
        outcome
    }
}

/// Tells the node to which workers an operator can forward.
async fn name_the_workers(driver: Arc<Driver>, roster: Arc<Roster>) {
    loop {
        let workers = roster.workers();
        block_in_place(|| {
            driver.drive(|core, now| {
                let gone: Vec<_> = core
                    .node()
                    .hosts()
                    .filter(|host| !workers.contains(&host.to_string()))
                    .cloned()
                    .collect();
                gone.iter().for_each(|host| _ = core.node_mut().handle_host_lost(now, host));
                workers.iter().for_each(|name| core.node_mut().handle_host(&name.as_str().into()));
            })
        });
        sleep(PAUSE / 4).await;
    }
}
