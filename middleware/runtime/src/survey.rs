//! Answers that are cheap enough to ask of every instance or service, once a second.

use std::collections::BTreeMap;

use eventloom_model::{Name, Reading, ServiceId, Timestamp, Value};

use crate::alarm::owner;
use crate::node::Node;
use crate::output::State;

impl Node {
    /// Of a request's instances, sorted by key.
    pub fn states(&self, request: &str) -> impl Iterator<Item = (&Option<Name>, State)> {
        let instances = self.requests.get(request).into_iter().flat_map(|running| &running.instances);
        instances.map(|(key, id)| (key, self.shown_state(*id)))
    }

    /// The request of each instance that has the service as a member.
    pub fn users(&self, id: ServiceId) -> impl Iterator<Item = &str> {
        let requests =
            self.sources[id.index()].holders.iter().map(|holder| &*self.instances[*holder].request);
        requests.map(|request| owner(request).unwrap_or(request))
    }

    /// The plan that watches for a `clear when` pattern goes by its request's name.
    pub fn public_id(&self, id: ServiceId) -> String {
        let parts = self.catalog.entry(id).id.split('/');
        parts.map(|part| owner(part).unwrap_or(part)).collect::<Vec<_>>().join("/")
    }

    /// Whether any instance could use the service.
    pub fn is_candidate(&self, id: ServiceId) -> bool {
        !self.sources[id.index()].watchers.is_empty()
    }

    pub fn last_reading(&self, id: ServiceId) -> Option<Timestamp> {
        Some(self.sources[id.index()].latest).filter(|time| *time != Timestamp::MIN)
    }

    /// The latest that its log holds, in the order of their times.
    pub fn recent_readings(&self, id: ServiceId, count: usize) -> Vec<Reading> {
        let log = &self.sources[id.index()].log;
        // The log keeps each column apart. Several readings of one instant are told apart by their order.
        let mut rows: BTreeMap<(Timestamp, usize), Reading> = BTreeMap::new();
        for (column, series) in log.columns.iter().enumerate() {
            for (position, (time, value)) in series.entries.iter().enumerate().rev().take(count) {
                let blank = || Reading::at(*time, log.columns.iter().map(|_| Value::Unknown));
                let row = rows.entry((*time, position - series.position(*time))).or_insert_with(blank);
                row.values[column] = value.clone();
            }
        }
        let matches = log.matches.entries.iter().rev().map(|(_, found)| found.clone());
        let mut latest: Vec<_> = rows.into_values().rev().chain(matches).take(count).collect();
        latest.reverse();
        latest
    }
}
