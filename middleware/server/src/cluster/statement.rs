//! One process's load and ledger, in a form that can be sent and summed.

use std::collections::BTreeMap;

use eventloom_model::Name;
use eventloom_runtime::{Ledger, Load, Node};
use serde::{Deserialize, Serialize};

use super::Wanted;
use crate::durability::StoredEscalation;
use crate::worker::Core;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Load")]
struct LoadFields {
    input_rate: f64,
    processed_rate: f64,
    seconds_each: Option<f64>,
    backlog: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Ledger")]
struct LedgerFields {
    received: u64,
    processed: u64,
    prefiltered: u64,
    deferred: u64,
    forwarded: u64,
    shed: u64,
    refused: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    #[serde(with = "LoadFields")]
    pub load: Load,
    #[serde(with = "LedgerFields")]
    pub ledger: Ledger,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Statement {
    pub total: Account,
    /// Only those that have had readings.
    pub streams: BTreeMap<Name, Account>,
    pub requests: BTreeMap<Name, Account>,
    /// How many readings have ever been deferred.
    pub deferrals: u64,
    /// The intervals that `sampled` has found and missed.
    pub intervals: [u64; 2],
    pub escalations: Vec<InForce>,
}

/// An escalation as one worker has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct InForce {
    pub id: u64,
    pub stored: StoredEscalation,
    pub is_automatic: bool,
    pub detail: String,
}

impl From<(Load, Ledger)> for Account {
    fn from((load, ledger): (Load, Ledger)) -> Self {
        Self { load, ledger }
    }
}

impl Account {
    /// Capacities add up, as the workers run side by side.
    fn add(&mut self, Self { load, ledger }: Self) {
        let capacity = self.load.capacity().into_iter().chain(load.capacity()).reduce(|a, b| a + b);
        self.load = Load {
            input_rate: self.load.input_rate + load.input_rate,
            processed_rate: self.load.processed_rate + load.processed_rate,
            seconds_each: capacity.map(f64::recip),
            backlog: self.load.backlog + load.backlog,
        };
        self.ledger = [self.ledger, ledger].into_iter().sum();
    }

    /// Closes the account. Readings that were still deferred are in the log, and the successor receives them again.
    fn close(&mut self) {
        let Ledger { forwarded, deferred, .. } = self.ledger;
        *self =
            (Load::default(), Ledger { forwarded: forwarded + deferred, deferred: 0, ..self.ledger }).into();
    }

    fn is_blank(&self) -> bool {
        self.ledger.received == 0 && self.load.backlog == 0
    }
}

impl Statement {
    pub(super) fn of(core: &Core, wanted: &Wanted) -> Self {
        let node = core.node();
        let counts = node.accounts().prefilter_counts();
        let mut statement = Self {
            total: node.accounts().total_account().into(),
            deferrals: core.deferrals(),
            intervals: [counts.intervals_found, counts.intervals_missed],
            ..Self::default()
        };
        let ids = match wanted {
            Wanted::Totals => Vec::new(),
            Wanted::Streams(names) => names.iter().filter_map(|name| node.catalog().find(name)).collect(),
            Wanted::Everything => {
                let account =
                    |name: &Name| (name.clone(), Account::from(node.accounts().request_account(name)));
                statement.requests.extend(node.requests().map(|request| account(&request.name)));
                node.catalog().services().map(|(id, _)| id).collect()
            }
        };
        let streams = ids.into_iter().map(|id| (id, Account::from(node.accounts().stream_account(id))));
        let streams = streams.filter(|(_, account)| !account.is_blank());
        statement.streams.extend(streams.map(|(id, account)| (node.catalog().entry(id).id.clone(), account)));
        statement
    }

    pub(super) fn note_escalations(&mut self, node: &Node) {
        self.escalations.extend(node.accounts().escalations().map(|one| InForce {
            id: one.id,
            stored: StoredEscalation::of(one),
            is_automatic: one.is_automatic,
            detail: if one.is_automatic { one.detail.clone() } else { node.accounts().caveat(one) },
        }));
    }

    /// Adds another statement, except for its escalations.
    pub(super) fn add(&mut self, other: &Self, wanted: &Wanted) {
        self.total.add(other.total);
        self.deferrals += other.deferrals;
        self.intervals = [0, 1].map(|at| self.intervals[at] + other.intervals[at]);
        let add = |own: &mut BTreeMap<Name, Account>, (name, account): (&Name, &Account)| {
            own.entry(name.clone()).or_default().add(*account)
        };
        match wanted {
            Wanted::Totals => {}
            Wanted::Streams(names) => (names.iter().filter_map(|name| other.streams.get_key_value(name)))
                .for_each(|one| add(&mut self.streams, one)),
            Wanted::Everything => {
                other.streams.iter().for_each(|one| add(&mut self.streams, one));
                other.requests.iter().for_each(|one| add(&mut self.requests, one));
            }
        }
    }

    /// Adds the counts of a node that is being dropped, and forgets what that no longer knows.
    pub(super) fn carry(&mut self, core: &Core) {
        self.add(&Self::of(core, &Wanted::Everything), &Wanted::Everything);
        self.streams.retain(|name, _| core.node().catalog().find(name).is_some());
        self.requests.retain(|name, _| core.node().request(name).is_some());
        let accounts = self.streams.values_mut().chain(self.requests.values_mut());
        accounts.chain([&mut self.total]).for_each(Account::close);
    }

    /// Keeps the `most` busiest streams and requests.
    pub(super) fn shorten(&mut self, most: usize) {
        for accounts in [&mut self.streams, &mut self.requests].into_iter().filter(|all| all.len() > most) {
            let mut all: Vec<_> = std::mem::take(accounts).into_iter().collect();
            all.sort_by(|(_, Account { load: a, .. }), (_, Account { load: b, .. })| {
                b.backlog.cmp(&a.backlog).then(b.input_rate.total_cmp(&a.input_rate))
            });
            accounts.extend(all.into_iter().take(most));
        }
    }
}
