//! A process's place in a cluster, from which it gets its roles.

use std::sync::Arc;

use eventloom_storage::broker::Broker;
use tokio::sync::{broadcast, watch};

use super::Roster;
use super::entry::{Deed, Section, Topic};
use super::journal::Journal;
use super::probing::Prober;
use super::report::gateway_id;
use super::serving::Serving;
use super::worker::Worker;
use crate::worker::Scratch;
use crate::{Config, Stream, wall_clock, wire};

pub(super) struct Membership {
    journal: Journal,
    roster: Arc<Roster>,
    config: Arc<Config>,
    scratch: Scratch,
    stopping: watch::Sender<bool>,
}

impl Membership {
    pub fn join(broker: Broker, partitions: u16, name: &str, config: Arc<Config>, scratch: Scratch) -> Self {
        let roster = Roster::join(broker.clone(), name, &config.cluster, partitions);
        let mut journal = Journal::new(broker, partitions);
        journal.gateway = gateway_id(roster.session());
        tokio::spawn(announce(roster.news(), journal.clone()));
        tokio::spawn(super::inquiry::keep_answering(journal.broker.clone(), roster.clone(), config.clone()));
        Self { journal, roster, config, scratch, stopping: watch::Sender::new(false) }
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// None unless the process has that role.
    pub fn worker(&self) -> Option<Worker> {
        self.config.cluster.role.is_worker().then(|| Worker {
            journal: self.journal.clone(),
            roster: self.roster.clone(),
            prober: Prober::start(self.journal.broker.clone(), self.roster.clone()),
            config: self.config.clone(),
            scratch: self.scratch,
            stopped: self.stopping.subscribe(),
            reporter: Default::default(),
        })
    }

    /// For a process that is a gateway.
    pub fn serving<F>(&self, frontend: F) -> Serving<F> {
        Serving {
            journal: self.journal.clone(),
            roster: self.roster.clone(),
            config: self.config.clone(),
            scratch: self.scratch,
            frontend,
            stopped: self.stopping.subscribe(),
        }
    }

    /// Stops the process's roles.
    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }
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
