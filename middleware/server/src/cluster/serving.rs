//! Runs a gateway's frontend on a driver that matches its lease, as leader or not.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::coverage::Coverage;
use super::entry::Deed;
use super::following::Follower;
use super::journal::Journal;
use super::mirror::Mirror;
use super::probing::answer_probes;
use super::retention::{Keeper, follow_purges};
use super::writer::Writer;
use super::{Gateway, Roster};
use crate::Unstored;
use crate::block_in_place;
use crate::clock::Clock;
use crate::config::{Config, Role};
use crate::parts::Parts;
use crate::worker::{Driver, Scratch};

const PAUSE: Duration = Duration::from_secs(1);

/// What a gateway offers to the outside.
pub(super) trait Frontend: Send + Sync {
    /// What it keeps during one term.
    type Term: Send;

    /// Begins to take calls, and to hand what is pending in the driver to the writer. A leader has a `claim`.
    fn open(&self, parts: &Parts, writer: Arc<Writer>, claim: Option<u64>) -> io::Result<Self::Term>;

    /// Ends a term. The driver can still write.
    fn close(&self, term: Self::Term, is_stopping: bool) -> impl Future<Output = ()> + Send;

    /// Stops serving calls until the next term.
    fn withdraw(&self);
}

pub(super) struct Serving<F> {
    pub journal: Journal,
    pub roster: Arc<Roster>,
    pub config: Arc<Config>,
    pub scratch: Scratch,
    pub frontend: F,
    pub stopped: watch::Receiver<bool>,
}

impl<F: Frontend> Serving<F> {
    /// Serves one term after another until it is stopped.
    pub async fn run(self) {
        while let Err(error) = self.serve_from_a_mirror().await {
            self.frontend.withdraw();
            tracing::error!("this gateway is restarting after an error: {error}");
            let mut stopped = self.stopped.clone();
            if timeout(self.journal.pause_after(&error), stopped.wait_for(|stopped| *stopped)).await.is_ok() {
                return;
            }
        }
    }

    /// The token of the leader's lease, if this gateway holds it. A gateway that is cut off releases the sources by
    /// itself.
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
        let mirror = Mirror::start(&self.journal, (self.scratch)(self.config.storage.limits())?).await?;
        let mut outcome = mirror.until(|progress| progress.position >= last).await.map(drop);
        while outcome.is_ok() && !*self.stopped.borrow() {
            outcome = self.serve_a_term(&mirror).await;
        }
        mirror.lock().follower = None;
        outcome
    }

    /// Claims the leadership. None if a later lease has been claimed already.
    async fn claim(&self, mirror: &Mirror, token: u64) -> io::Result<Option<u64>> {
        while self.token() == Some(token) && !*self.stopped.borrow() {
            match self.journal.append(Deed::Leader { token }, Vec::new()).await {
                Ok(position) => {
                    let seen = mirror.until(|progress| progress.position >= position).await?;
                    return Ok((seen.leader == position).then_some(position));
                }
                Err(error) => tracing::warn!("this gateway cannot yet act as the leader: {error}"),
            }
            sleep(PAUSE).await;
        }
        Ok(None)
    }

    /// Builds a server's parts, with a driver that is recovered from the mirror and kept in sync with it.
    fn recover(&self, mirror: &Mirror, gateway: Arc<Gateway>, claim: Option<u64>) -> io::Result<Parts> {
        let mut inner = mirror.lock();
        let parts =
            Parts::recover(mirror.storage.clone(), &self.config, None, Clock::new(None), Some(gateway))?;
        // Changes computed during recovery are not new, so they are not stored.
        drop(parts.driver.core().take_pending());
        self.roster.accounts.begin_term(&parts.driver);
        inner.follower = Some((Follower::of_gateway(&parts), claim));
        Ok(parts)
    }

    /// Serves until the gateway gains or loses the leader's lease.
    async fn serve_a_term(&self, mirror: &Arc<Mirror>) -> io::Result<()> {
        let (mut stopped, token) = (self.stopped.clone(), self.token());
        let claim = if let Some(token) = token { self.claim(mirror, token).await? } else { None };
        let gateway =
            Arc::new(Gateway::new(&self.journal, self.roster.clone(), mirror.clone(), claim.is_some()));
        let writer = Arc::new(Writer::new(self.journal.clone(), self.roster.clone(), mirror.clone(), claim));
        let parts = block_in_place(|| self.recover(mirror, gateway.clone(), claim))?;
        let (driver, mut duties) = (&parts.driver, JoinSet::new());
        let mut coverage = Coverage::new(self.journal.partitions, self.config.cluster.lease);
        coverage.update(&gateway, driver);
        duties.spawn(coverage.keep_updating(gateway.clone(), driver.clone()));
        duties.spawn(answer_probes(self.journal.clone(), gateway, driver.clone(), parts.routing.clone()));
        duties.spawn(mirror.clone().keep_trimming());
        duties.spawn(driver.clone().keep_time());
        duties.spawn(name_the_workers(driver.clone(), self.roster.clone()));
        duties.spawn(follow_purges(self.journal.clone(), mirror.clone()));
        if claim.is_some() {
            let limits = self.config.storage.limits();
            duties.spawn(Keeper::new(self.journal.clone(), mirror.clone(), driver.clone(), limits).run());
        }
        let term = self.frontend.open(&parts, writer.clone(), claim)?;
        self.roster.set_ready(Role::Gateway);

        let outcome = tokio::select! {
            biased;
            () = self.until_token_is_not(token) => Ok(()),
            _ = stopped.wait_for(|stopped| *stopped) => Ok(()),
            () = writer.until_failed() => Ok(()),
            seen = mirror.until(|progress| claim.is_some_and(|claim| claim != progress.leader)) => seen.map(drop),
        };
        let is_stopping = *stopped.borrow();
        self.frontend.close(term, is_stopping).await;
        drop(duties);
        block_in_place(|| driver.retire(Unstored::Cluster("the leader is changing".into())));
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
