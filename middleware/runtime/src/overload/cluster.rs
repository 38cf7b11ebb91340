//! A node's share of the cluster's load and ledger, such that each reading is counted exactly once.
//!
//! A stream is counted by the worker that owns it, and for a request by the worker that runs the first instance to read
//! it. A gateway counts only what it has refused, which no worker has seen.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, Name, Priority, ServiceId};

use super::escalation::{FIRST_SHARED_ID, Slot};
use super::ledger::{Accounts, Ledger};
use super::measure::{Measure, Target};
use crate::clearing::owner;
use crate::load::figures::Load;
use crate::status::{awake, partitions_of};

/// A worker is overloaded for this long after its controller last had to hold readings back.
const AFTERMATH: Duration = Duration::seconds(1);

/// One partition that is held here.
#[derive(Default)]
pub struct Holding {
    pub instances: usize,
    /// Its work in seconds per second, by the load monitor. Only the ratio to other partitions' work is meaningful.
    pub work: f64,
    /// The other partitions that its instances read.
    pub reads: BTreeSet<u16>,
}

impl<'a> Accounts<'a> {
    fn is_gateway(self) -> bool {
        self.cx.assignment.as_ref().is_some_and(|share| share.held().is_empty())
    }

    /// This node's share of a load and a ledger. The backlog is all that waits here, whichever node counts the
    /// readings. A gateway has no capacity.
    fn account(self, load: Load, ledger: Ledger, backlog: u64) -> (Load, Ledger) {
        let seconds_each = self.budget.limited(load).seconds_each.filter(|_| !self.is_gateway());
        (Load { seconds_each, backlog, ..load }, ledger)
    }

    pub fn stream_account(self, id: ServiceId) -> (Load, Ledger) {
        let ledger = self.stream_ledger(id);
        if self.cx.speaks_for(id) || self.is_gateway() {
            self.account(self.load.stream_load(self.cx, id), ledger, ledger.deferred)
        } else {
            (Load { backlog: ledger.deferred, ..Load::default() }, Ledger::default())
        }
    }

    pub fn request_account(self, name: &str) -> (Load, Ledger) {
        let mut is_counted = BTreeMap::new();
        for instance in self.cx.instances_of(name).map(|id| &self.cx.instances[id]) {
            for id in &instance.last_epoch().sources {
                is_counted.entry(*id).or_insert(!instance.is_dormant || self.is_gateway());
            }
        }
        let streams: Vec<_> = is_counted.into_iter().filter_map(|(id, is)| is.then_some(id)).collect();
        let backlog = self.request_ledger(name).deferred;
        if streams.is_empty() {
            return (Load { backlog, ..Load::default() }, Ledger::default());
        }
        self.account(
            self.load.request_load_over(name, &streams),
            self.request_ledger_over(name, &streams),
            backlog,
        )
    }

    /// This node's total load and ledger, including the services that have been removed.
    pub fn total_account(self) -> (Load, Ledger) {
        let ids = self.cx.sources.ids();
        let own = ids.filter(|id| self.cx.speaks_for(*id) || self.is_gateway());
        let mut load = Load { input_rate: 0.0, processed_rate: 0.0, ..self.load.total_load() };
        for stream in own.clone().map(|id| self.load.intake_load(id)) {
            load.input_rate += stream.input_rate;
            load.processed_rate += stream.processed_rate;
        }
        self.account(load, own.map(|id| self.stream_ledger(id)).sum(), self.ledger().deferred)
    }

    pub fn holdings(self) -> BTreeMap<u16, Holding> {
        let Some(share) = &self.cx.assignment else { return BTreeMap::new() };
        let mut all: BTreeMap<_, _> = share.held().iter().map(|one| (*one, Holding::default())).collect();
        for (id, _) in self.cx.catalog.services() {
            all.entry(self.cx.partition(id))
                .and_modify(|holding| holding.work += self.load.intake_load(id).utilisation());
        }
        for instance in awake(self.cx) {
            let home = share.home(&instance.request, &instance.key);
            let Some(holding) = all.get_mut(&home) else { continue };
            holding.instances += usize::from(owner(&instance.request).is_none());
            holding.work += self.load.evaluation_work(instance);
            holding.reads.extend(partitions_of(self.cx, instance).filter(|other| *other != home));
        }
        all
    }

    /// The partitions here that an operator has forwarded, each with the node that it is to go to, if one is named.
    pub fn partitions_forwarded(self) -> BTreeMap<u16, Option<Name>> {
        let mut found = BTreeMap::new();
        for escalation in self.escalations().filter(|one| !one.is_paused) {
            let (Measure::Forward { peer, share: part }, Some(share), Some(running)) =
                (&escalation.measure, &self.cx.assignment, self.cx.requests.get(escalation.target.name()))
            else {
                continue;
            };
            // Every node picks the same ones.
            let homes = running.instances.keys().map(|key| share.home(&running.request.name, key));
            let homes: BTreeSet<u16> = homes.collect();
            let picked = homes.iter().take((homes.len() as f64 * part).ceil() as usize);
            found.extend(picked.filter(|home| share.held().contains(home)).map(|home| (*home, peer.clone())));
        }
        found
    }

    /// The number of pressed streams. It grows as soon as a stream is newly pressed.
    pub fn pressed_count(self) -> usize {
        self.state.pressed.len()
    }

    /// Whether its input outruns the capacity that it allows itself, which may be well short of all its time.
    pub fn is_overloaded(self) -> bool {
        let mut escalations = self.escalations.in_force.iter();
        escalations.any(|(key, one)| key.1 == Slot::Gate && self.cx.now < one.needed + AFTERMATH)
    }

    /// Whether some worker's controller could have an escalation with this id.
    pub fn is_for_controllers(self, id: u64) -> bool {
        self.cx.assignment.is_some() && id > FIRST_SHARED_ID && self.escalations.find_escalation(id).is_err()
    }

    /// Whether the readings of a service are for a critical request, wherever that runs.
    pub fn is_vital(self, id: ServiceId) -> bool {
        self.cx
            .users_of(id)
            .filter_map(|name| self.cx.request(name))
            .any(|one| one.priority == Priority::Critical)
    }

    /// Whether an operator has ordered a service's readings to be refused, whichever node they would go to.
    pub fn is_barred(self, id: ServiceId) -> bool {
        let refusals = || self.escalations().filter(|one| one.measure == Measure::Refuse && !one.is_paused);
        let is_refused =
            |name: &str| refusals().any(|one| matches!(&one.target, Target::Request(own) if **own == *name));
        refusals()
            .any(|one| matches!(&one.target, Target::Stream(own) if *own == self.cx.catalog.entry(id).id))
            || (self.cx.users_of(id).next().is_some() && self.cx.users_of(id).all(is_refused))
    }
}
