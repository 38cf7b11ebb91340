//! A node's part in the load and the ledger, such that the parts of all nodes add up to each reading once.
//!
//! A stream is counted by the worker that speaks for it, and for a request by the worker that runs the first
//! instance to read it. A gateway counts only what it has refused, which no worker has seen.

use std::collections::BTreeMap;

use eventloom_model::ServiceId;

use crate::node::Node;
use crate::{Ledger, Load};

impl Node {
    fn is_gateway(&self) -> bool {
        self.assignment.as_ref().is_some_and(|share| share.held.is_empty())
    }

    /// Its backlog is all that waits here, whoever counts the readings. A gateway has no capacity.
    fn account(&self, load: Load, ledger: Ledger, backlog: u64) -> (Load, Ledger) {
        let seconds_each = self.limited(load).seconds_each.filter(|_| !self.is_gateway());
        (Load { seconds_each, backlog, ..load }, ledger)
    }

    pub fn stream_account(&self, id: ServiceId) -> (Load, Ledger) {
        let ledger = self.stream_ledger(id);
        match self.speaks_for(id) || self.is_gateway() {
            true => self.account(self.stream_load(id), ledger, ledger.deferred),
            false => (Load { backlog: ledger.deferred, ..Load::default() }, Ledger::default()),
        }
    }

    pub fn request_account(&self, name: &str) -> (Load, Ledger) {
        let mut is_counted = BTreeMap::new();
        for instance in self.instances_of(name).map(|id| &self.instances[id]) {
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
            self.request_load_over(name, &streams),
            self.request_ledger_over(name, &streams),
            backlog,
        )
    }

    /// With the services that have been removed.
    pub fn total_account(&self) -> (Load, Ledger) {
        let ids = (0..self.sources.len() as u32).map(ServiceId);
        let own = ids.filter(|id| self.speaks_for(*id) || self.is_gateway());
        let mut load = Load { input_rate: 0.0, processed_rate: 0.0, ..self.load() };
        for stream in own.clone().map(|id| self.intake_load(id)) {
            load.input_rate += stream.input_rate;
            load.processed_rate += stream.processed_rate;
        }
        self.account(load, own.map(|id| self.stream_ledger(id)).sum(), self.ledger().deferred)
    }
}
