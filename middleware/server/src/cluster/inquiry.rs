//! Collects every live process's load statement through the broker, and sums them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use eventloom_model::{Name, ServiceId};
use eventloom_runtime::Escalation;
use eventloom_storage::broker::Broker;
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::Roster;
use super::mirror::Mirror;
use super::report::name_of;
use super::statement::{InForce, Statement};
use crate::worker::Driver;
use crate::{Config, Denied, Unstored};

/// A worker that is behind gets this long to catch up with the asker. Then it answers from its current state.
const CATCHING_UP: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_millis(1_500);
/// The most streams, and the most requests, in one message.
const MOST_LISTED: usize = 1_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Wanted {
    /// With the escalations, like the others.
    Totals,
    Streams(Vec<Name>),
    Everything,
}

#[derive(Serialize, Deserialize)]
struct Question {
    wanted: Wanted,
    position: u64,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    is_behind: bool,
    /// None unless it is a worker.
    capacity: Option<Capacity>,
    statement: Statement,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Capacity {
    stated: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub sum: Statement,
    /// The sum of the workers', if each states one.
    pub stated_capacity: Option<u32>,
    /// The names of the processes that are missing from the sum.
    pub unanswered: Vec<String>,
    /// Those and the ones that were behind, each with the partitions that it reads.
    doubtful: Vec<(String, Vec<u16>)>,
    /// By id, with their workers' names.
    escalations: BTreeMap<u64, Vec<(String, InForce)>>,
}

/// The topic of a session. A node's name may contain characters that a subject may not.
fn address(session: &str) -> String {
    format!("statement.{}", session.rsplit('~').next().unwrap_or_default())
}

/// Answers inquiries in a loop. Every process runs it.
pub(super) async fn keep_answering(broker: Broker, roster: Arc<Roster>, config: Arc<Config>) {
    let stated = config.overload.capacity.map(u32::from);
    let capacity = config.cluster.role.is_worker().then_some(Capacity { stated });
    loop {
        if let Ok(mut messages) = broker.subscribe(&address(roster.session())).await {
            while let Some(message) = messages.next().await {
                if let Ok(question) = serde_json::from_slice(&message.payload) {
                    let (broker, roster) = (broker.clone(), roster.clone());
                    tokio::spawn(async move {
                        let answer = answer(roster, question, capacity, broker.largest()).await;
                        _ = broker.reply(message, answer.into()).await;
                    });
                }
            }
        }
        sleep(PATIENCE).await;
    }
}

async fn answer(
    roster: Arc<Roster>,
    question: Question,
    capacity: Option<Capacity>,
    largest: usize,
) -> Vec<u8> {
    let is_behind =
        capacity.is_some() && timeout(CATCHING_UP, roster.accounts.until(question.position)).await.is_err();
    let encode = move || {
        let statement = roster.accounts.statement(&question.wanted);
        let (mut answer, mut most) = (Answer { is_behind, capacity, statement }, MOST_LISTED);
        loop {
            answer.statement.shorten(most);
            match serde_json::to_vec(&answer).expect("it is plain data") {
                bytes if bytes.len() <= largest => return bytes,
                // The asker names it among those that have not answered.
                _ if most == 0 || matches!(question.wanted, Wanted::Streams(_)) => return Vec::new(),
                _ => most /= 2,
            }
        }
    };
    tokio::task::spawn_blocking(encode).await.unwrap_or_default()
}

pub(crate) struct Inquiry {
    broker: Broker,
    roster: Arc<Roster>,
    mirror: Arc<Mirror>,
}

impl Inquiry {
    pub(super) fn new(broker: Broker, roster: Arc<Roster>, mirror: Arc<Mirror>) -> Self {
        Self { broker, roster, mirror }
    }

    pub async fn inquire(&self, wanted: Wanted) -> Findings {
        let (broker, position) = (&self.broker, self.mirror.progress.borrow().position);
        let question = Question { wanted, position };
        let bytes = serde_json::to_vec(&question).expect("it is plain data");
        let members = self.roster.gather(|beat| Some((beat.session.clone(), beat.report.reads.clone())));
        let ask =
            async |session: &str| broker.request(&address(session), bytes.clone().into(), PATIENCE).await;
        let replies = join_all(members.iter().map(|(session, _)| ask(session)).collect::<Vec<_>>()).await;
        let (mut findings, mut capacities) = (Findings::default(), Vec::new());
        for ((session, reads), reply) in members.iter().zip(replies) {
            let (name, reply) = (name_of(session).to_owned(), reply.ok());
            let answer = reply.and_then(|reply| serde_json::from_slice::<Answer>(&reply).ok());
            if answer.as_ref().is_none_or(|answer| answer.is_behind) {
                findings.doubtful.push((name.clone(), reads.clone()));
            }
            let Some(Answer { statement, capacity, .. }) = answer else {
                findings.unanswered.push(name);
                continue;
            };
            findings.sum.add(&statement, &question.wanted);
            capacities.extend(capacity.map(|capacity| capacity.stated));
            for one in statement.escalations {
                findings.escalations.entry(one.id).or_default().push((name.clone(), one));
            }
        }
        findings.stated_capacity =
            capacities.into_iter().reduce(|a, b| Some(a?.saturating_add(b?))).flatten();
        findings
    }

    /// As of all that has been acknowledged. It blocks.
    pub(crate) fn require_no_backlog(&self, driver: &Driver, services: &[ServiceId]) -> Result<(), Denied> {
        for services in services.chunks(MOST_LISTED) {
            let (names, partitions): (Vec<_>, Vec<_>) = {
                let core = driver.core();
                let node = core.node();
                services.iter().map(|id| (node.catalog().entry(*id).id.clone(), node.partition(*id))).unzip()
            };
            let Findings { sum, doubtful, .. } =
                Handle::current().block_on(self.inquire(Wanted::Streams(names)));
            if let Some((name, account)) = sum.streams.into_iter().find(|(_, one)| one.load.backlog > 0) {
                return Err(Denied::Backlogged(name, account.load.backlog));
            }
            let is_concerned = |reads: &[u16]| partitions.iter().any(|one| reads.contains(one));
            if let Some((name, _)) = doubtful.iter().find(|(_, reads)| is_concerned(reads)) {
                let why = format!(
                    "the worker {name} has not confirmed that this change is safe for its deferred readings"
                );
                return Err(Unstored::Cluster(why).into());
            }
        }
        Ok(())
    }
}

impl Findings {
    /// Where the controllers differ, each is as the one that changed it last has it.
    pub fn controllers(&self) -> impl Iterator<Item = Escalation> {
        self.escalations.values().filter_map(|all| {
            let automatic = all.iter().map(|(_, one)| one).filter(|one| one.is_automatic);
            let read = automatic.filter_map(|one| one.stored.escalation(one.id).ok());
            Some(Escalation { is_automatic: true, ..read.max_by_key(|one| one.since)? })
        })
    }

    /// The workers' details of an escalation, each after the worker's name.
    pub fn detail(&self, shown: &Escalation) -> String {
        let mut sayings: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for (worker, one) in self.escalations.get(&shown.id).into_iter().flatten() {
            let saying = match one.stored.escalation(one.id) {
                _ if one.is_automatic != shown.is_automatic || one.detail.is_empty() => continue,
                Ok(own) if own.measure != shown.measure => format!("{} ({})", one.detail, own.measure),
                _ => one.detail.clone(),
            };
            sayings.entry(saying).or_default().push(worker);
        }
        let sayings =
            sayings.into_iter().map(|(saying, workers)| format!("on {}: {saying}", workers.join(", ")));
        sayings.collect::<Vec<_>>().join("; ")
    }
}
