//! The state that the parts of a node share.

mod triggers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use eventloom_model::{Duration, Name, Request, ServiceId, Timestamp};
use eventloom_planner::Catalog;

use crate::assignment::PartitionAssignment;
use crate::clearing::{clearing_name, owner};
use crate::holds::awaited::Awaited;
use crate::holds::lags::Lags;
use crate::instances::agenda::Agenda;
use crate::instances::table::{Instances, Running};
use crate::output::{NoticeKind, Output, State};
use crate::settings::{Pace, Settings};
use crate::sources::SourceTable;
use crate::stale::Stale;
use crate::usage::Usage;

/// The catalog, the sources and the instances, with the clock and the output queue. The evaluator, the adapter and the
/// other parts are handed this, and keep their own state to themselves.
pub(crate) struct Context {
    pub settings: Settings,
    pub now: Timestamp,
    /// How far the wall clock has been set back. Sensors whose clocks have not are that much ahead.
    pub setback: Duration,
    /// Where a replay's readings ended. Event time goes no further.
    pub end: Timestamp,
    /// None for a standalone node.
    pub assignment: Option<Box<PartitionAssignment>>,
    pub catalog: Catalog,
    pub sources: SourceTable,
    pub requests: BTreeMap<Name, Running>,
    pub instances: Instances,
    pub usage: Usage,
    pub awaited: Awaited,
    pub lags: Lags,
    pub agenda: Agenda,
    pub outputs: VecDeque<Output>,
    pub stale: Stale,
}

impl Context {
    pub fn new(settings: Settings, now: Timestamp) -> Self {
        let (catalog, requests, instances, usage, awaited, lags, agenda, outputs, stale) = Default::default();
        let (end, sources) = (Timestamp::MAX, SourceTable::new(Vec::new()));
        Self {
            settings,
            now,
            setback: Duration::ZERO,
            end,
            assignment: None,
            catalog,
            sources,
            requests,
            instances,
            usage,
            awaited,
            lags,
            agenda,
            outputs,
            stale,
        }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.settings.pace == Pace::Live
    }

    /// The current event time: the node's own clock, unless the data are recorded.
    pub fn event_time(&self) -> Timestamp {
        self.sources.event_time(&self.settings, self.now)
    }

    pub fn notify(&mut self, kind: NoticeKind, subject: Name, detail: String) {
        self.outputs.push_back(Output::notice(self.now, kind, subject, detail));
    }

    pub fn request(&self, name: &str) -> Option<&Arc<Request>> {
        self.requests.get(name).filter(|_| owner(name).is_none()).map(|running| &running.request)
    }

    /// The request that an instance works for.
    pub fn request_of(&self, id: usize) -> Option<&Arc<Request>> {
        let name = &self.instances[id].request;
        self.requests.get(owner(name).unwrap_or(name)).map(|running| &running.request)
    }

    /// All instances, ordered by request and key.
    pub fn all_instances(&self) -> Vec<usize> {
        self.requests.values().flat_map(|running| running.instances.values()).copied().collect()
    }

    /// A request's instances, ordered by key. Empty if there is no such request.
    pub fn instances_of(&self, request: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.requests.get(request).into_iter().flat_map(|running| running.instances.values()).copied()
    }

    /// A request's instances, including those of its `clear when` pattern.
    pub fn instances_serving(&self, request: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.instances_of(request).chain(self.instances_of(&clearing_name(request)))
    }

    pub fn find_instance(&self, request: &str, key: &Option<Name>) -> Option<usize> {
        self.requests.get(request)?.instances.get(key).copied()
    }

    /// The request of each instance that has the service as a member.
    pub fn users_of(&self, id: ServiceId) -> impl Iterator<Item = &str> {
        let requests = self.usage.holders(id).iter().map(|holder| &*self.instances[*holder].request);
        requests.map(|request| owner(request).unwrap_or(request))
    }

    pub fn names(&self, services: &[ServiceId]) -> Vec<Name> {
        services.iter().map(|id| self.catalog.entry(*id).id.clone()).collect()
    }

    pub fn sorted_names(&self, services: &[ServiceId]) -> Vec<Name> {
        let mut names = self.names(services);
        names.sort();
        names
    }

    /// A service's partition, or zero on a standalone node. Stand-ins observe the same feature, so they share a
    /// partition.
    #[inline]
    pub fn partition(&self, id: ServiceId) -> u16 {
        self.sources[id].partition()
    }

    /// Records the placement of a service that has just been added.
    pub fn place_source(&mut self, id: ServiceId) {
        let (Some(share), entry) = (&self.assignment, self.catalog.entry(id)) else { return };
        let observed = entry.service.as_ref().and_then(|service| service.observed().first());
        let partition = share.partition_of(observed.map_or(&entry.id, |one| &one.feature));
        self.sources[id].place(partition, !share.read().contains(&partition));
    }

    /// Whether this node receives the service's readings and quality updates.
    pub fn reads(&self, id: ServiceId) -> bool {
        !self.sources[id].is_remote()
    }

    pub fn speaks_for(&self, id: ServiceId) -> bool {
        self.assignment.as_ref().is_none_or(|share| share.held().contains(&self.partition(id)))
    }

    /// Whether the instance with this request and key is assigned to this node, running or not.
    pub fn holds(&self, request: &str, key: &Option<Name>) -> bool {
        self.assignment.as_ref().is_none_or(|share| share.held().contains(&share.home(request, key)))
    }

    /// Whether an instance should run on this node. One `clear when` instance that serves all of a request's features
    /// runs beside each of them.
    pub fn is_to_run(&self, request: &str, key: &Option<Name>) -> bool {
        let served = owner(request).filter(|_| key.is_none()).and_then(|name| self.requests.get(name));
        self.holds(request, key)
            || (served.is_some_and(|running| running.request.each.is_some())
                && self.assignment.as_ref().is_some_and(|share| !share.held().is_empty()))
    }

    pub fn is_unassigned(&self, id: usize) -> bool {
        let instance = &self.instances[id];
        self.assignment.as_ref().is_some_and(|share| share.is_unassigned(&instance.request, &instance.key))
    }

    /// An instance's state as users see it.
    pub fn shown_state(&self, id: usize) -> State {
        if self.is_unassigned(id) { State::Blind } else { self.instances[id].state() }
    }
}
