//! A worker: it claims the partitions that are leased to it, and runs one assignment epoch after another on them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use eventloom_model::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::assignment_epoch::{AssignmentEpoch, Ending};
use super::entry::Deed;
use super::journal::Journal;
use super::probing::Prober;
use super::reporter::Reporter;
use super::trail::Trail;
use super::warm_up::{Group, warm_up};
use super::{Leases, Roster};
use crate::config::{Config, Role};
use crate::wall_clock;
use crate::worker::Scratch;

const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Worker {
    pub journal: Journal,
    pub roster: Arc<Roster>,
    pub prober: Prober,
    pub config: Arc<Config>,
    pub scratch: Scratch,
    pub stopped: watch::Receiver<bool>,
    pub reporter: Mutex<Reporter>,
}

/// Tokens by partition.
type Held = BTreeMap<u16, u64>;

impl Worker {
    /// Runs until it is stopped. It blocks its thread while it works.
    pub async fn run(&self, ready: watch::Sender<bool>) {
        while let Err(error) = self.work_on_a_trail(&ready).await {
            tracing::error!("this worker is restarting after an error: {error}");
            self.report_idle();
            if timeout(self.journal.pause_after(&error), self.stopped.clone().wait_for(|stopped| *stopped))
                .await
                .is_ok()
            {
                return;
            }
        }
    }

    fn held(&self, leases: &Leases) -> Held {
        let own =
            (0..).zip(&leases.partitions).filter_map(|(partition, lease)| Some((partition, lease.as_ref()?)));
        own.filter(|(_, lease)| lease.holder == self.roster.session())
            .map(|(one, lease)| (one, lease.token))
            .collect()
    }

    /// Completes once the worker's leases differ from `held`, or it must stop.
    async fn called_off(&self, held: &Held) {
        let (mut leases, mut stopped) = (self.roster.leases(), self.stopped.clone());
        tokio::select! {
            biased;
            _ = leases.wait_for(|leases| self.held(leases) != *held) => {}
            _ = stopped.wait_for(|stopped| *stopped) => {}
        }
    }

    async fn work_on_a_trail(&self, ready: &watch::Sender<bool>) -> io::Result<()> {
        let last = self.journal.broker.span().await?.last;
        let trail = Trail::start(&self.journal).await?;
        trail.reach(last).await?;
        self.roster.set_ready(Role::Worker);
        ready.send_replace(true);
        let (mut also, mut watched_since) = (BTreeSet::new(), wall_clock());
        while !*self.stopped.borrow() {
            let held = self.held(&self.roster.leases().borrow());
            match self.work_on(&trail, &held, &also, watched_since).await? {
                Ending::Needs(partitions) => also.extend(partitions),
                Ending::Finished => also.clear(),
                Ending::Fenced => (also, watched_since) = (BTreeSet::new(), wall_clock()),
            }
        }
        Ok(())
    }

    /// Those of the partitions whose claim has been granted, with that claim's position.
    async fn claim(&self, trail: &Trail, held: &Held) -> io::Result<Option<(u64, Vec<u16>)>> {
        if held.is_empty() {
            return Ok(None);
        }
        let leases = held.iter().map(|(partition, token)| (*partition, *token)).collect();
        let claimed = self.journal.append(Deed::Claim { leases }, Vec::new()).await;
        let Ok(claim) =
            claimed.inspect_err(|error| tracing::warn!("this worker cannot claim its partitions: {error}"))
        else {
            return Ok(None);
        };
        trail.reach(claim).await?;
        let fences = &trail.lock().latest.fences;
        let granted: Vec<_> =
            held.keys().copied().filter(|one| fences.is_current(claim, [*one].into_iter())).collect();
        Ok((!granted.is_empty()).then_some((claim, granted)))
    }

    /// Runs the held partitions. Partitions that come from several holders are at several positions. Those that are
    /// furthest behind are brought up to the next, until all are together.
    async fn work_on(
        &self,
        trail: &Arc<Trail>,
        held: &Held,
        also: &BTreeSet<u16>,
        watched_since: Timestamp,
    ) -> io::Result<Ending> {
        let Some((claim, granted)) = self.claim(trail, held).await? else {
            self.report_idle();
            _ = timeout(PAUSE, self.called_off(held)).await;
            return trail.reach(0).await.map(|()| Ending::Fenced);
        };
        loop {
            trail.heed_purge(&self.journal).await;
            let mut groups: BTreeMap<u64, BTreeSet<u16>> = BTreeMap::new();
            for partition in &granted {
                let trail = trail.lock();
                // What retention has dropped is passed over.
                let through = trail.latest.fences.posts[usize::from(*partition)].through.max(trail.base);
                groups.entry(through).or_default().insert(*partition);
            }
            let (through, partitions) = groups.pop_first().expect("some were granted");
            let (group, began) = (Group { claim, partitions, through, watched_since }, Instant::now());
            let scratch = (self.scratch)(self.config.storage.limits())?;
            let warm =
                warm_up(&self.journal, trail, &self.prober, &self.config, scratch, &group, also).await?;
            let (partitions, reads, seconds) =
                (group.partitions.len(), warm.read.len(), began.elapsed().as_secs_f64());
            tracing::info!(partitions, reads, position = through, seconds, "warmed up");
            metrics::histogram!("eventloom_cluster_warm_up_seconds").record(seconds);
            self.report_soon();
            let until = groups.keys().next().copied().unwrap_or(u64::MAX);
            let ending =
                AssignmentEpoch::new(self, trail, &group, warm).run(until, self.called_off(held)).await?;
            let is_called_off = *self.stopped.borrow() || self.held(&self.roster.leases().borrow()) != *held;
            if is_called_off || !matches!(ending, Ending::Finished) {
                return Ok(ending);
            }
        }
    }
}
