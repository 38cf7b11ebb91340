//! Looking at all services, requests or instances without holding up readings.
//!
//! The core is released between slices, so a scan is not a snapshot. Anything that exists throughout is visited once.

use std::collections::HashSet;
use std::sync::Arc;

use eventloom_model::{Name, Request, Service, ServiceId};
use eventloom_runtime::{Ledger, Load, Node, RequestStreams, State};

use super::Driver;

impl Driver {
    pub fn scan<T>(&self, items: impl IntoIterator<Item = T>, mut visit: impl FnMut(&Node, T)) {
        let mut core = self.core();
        for item in items {
            visit(core.node(), item);
            core.yield_if_due();
        }
    }

    /// Visits the services in the order of their registration.
    pub fn scan_services(&self, mut visit: impl FnMut(&Node, ServiceId, &Arc<Service>)) {
        // An edit can give a service a later number. This is dropped after the core.
        let mut seen = HashSet::new();
        let (mut core, mut from) = (self.core(), ServiceId(0));
        loop {
            let catalog = core.node().catalog();
            let Some((id, _)) = catalog.services_from(from).next() else { return };
            if let Some(service) = &catalog.entry(id).service
                && seen.insert(service.id.clone())
            {
                visit(core.node(), id, service);
            }
            from = ServiceId(id.0 + 1);
            core.yield_if_due();
        }
    }

    /// A request's load, and where its readings went.
    pub fn request_figures(&self, request: &str) -> (Load, Ledger) {
        let mut streams = RequestStreams::default();
        self.scan(&self.states(request), |node, (key, _)| {
            node.accounts().gather_streams(request, key, &mut streams)
        });
        self.core().node().accounts().request_figures(request, streams)
    }

    /// The running requests, by name.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.core().node().requests().cloned().collect()
    }

    /// The key and the state of each instance of a request, by key.
    pub fn states(&self, request: &str) -> Vec<(Option<Name>, State)> {
        let (mut core, mut states) = (self.core(), Vec::<(Option<Name>, State)>::new());
        loop {
            let last = states.last().map(|(key, _)| key);
            let next = core
                .node()
                .status()
                .states_after(request, last)
                .next()
                .map(|(key, state)| (key.clone(), state));
            let Some(next) = next else { return states };
            states.push(next);
            core.yield_if_due();
        }
    }
}
