//! A node that is one of several, and runs only its share of the instances.
//!
//! Every node knows all services and requests. An instance that runs elsewhere is dormant here: it has a plan
//! and a state, so that it can be shown and reused, but no circuit. Those and the sources whose readings go
//! elsewhere are `following` their holders' checkpoints. A node that takes a share over is `warming` up first.

mod accounts;
mod following;
mod loss;
mod survey;
mod verdict;
mod warming;

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Name, Request, ServiceId, fingerprint, local_name};
pub use loss::Loss;
pub use survey::Holding;
pub use verdict::Verdict;
pub use warming::Extent;
pub(crate) use warming::Warming;

use crate::alarm::owner;
use crate::node::Node;
use crate::output::{NoticeKind, Output};

/// Services and instances fall into a fixed number of partitions, by their features.
#[derive(Clone, Debug)]
pub struct PartitionAssignment {
    partitions: u16,
    /// It runs their instances, and speaks for their services.
    held: BTreeSet<u16>,
    /// It is handed their readings.
    read: BTreeSet<u16>,
    /// By request, the feature that places it if it has no `for each`. An edit keeps it, so that no edit moves an instance.
    anchors: BTreeMap<Name, Name>,
    /// Those that no worker runs. Only a gateway is told of them.
    unassigned: BTreeSet<u16>,
}

/// The hash is part of a cluster's stored format.
fn partition(feature: &str, partitions: u16) -> u16 {
    (fingerprint(local_name(feature).as_bytes()) % u128::from(partitions)) as u16
}

impl PartitionAssignment {
    /// With none held, the node only shows what others do.
    pub fn new(partitions: u16, held: BTreeSet<u16>) -> Self {
        Self { partitions, read: held.clone(), held, anchors: BTreeMap::new(), unassigned: BTreeSet::new() }
    }

    pub fn read(&self) -> &BTreeSet<u16> {
        &self.read
    }

    pub fn holds(&self, partition: u16) -> bool {
        self.held.contains(&partition)
    }

    /// Whether no worker runs such an instance.
    pub(crate) fn is_unassigned(&self, request: &str, key: &Option<Name>) -> bool {
        !self.unassigned.is_empty() && self.unassigned.contains(&self.home(request, key))
    }

    /// An instance's partition.
    pub fn home(&self, request: &str, key: &Option<Name>) -> u16 {
        let request = owner(request).unwrap_or(request);
        partition(key.as_ref().or(self.anchors.get(request)).map_or(request, |one| one), self.partitions)
    }
}

impl Node {
    pub fn assignment(&self) -> Option<&PartitionAssignment> {
        self.assignment.as_deref()
    }

    /// Stand-ins observe the same feature, so they are in one partition. Zero for a node that is alone.
    #[inline]
    pub fn partition(&self, id: ServiceId) -> u16 {
        self.sources[id.index()].partition
    }

    /// For a service that has just been added.
    pub(crate) fn place_source(&mut self, id: ServiceId) {
        let (Some(share), entry) = (&self.assignment, self.catalog.entry(id)) else { return };
        let observed = entry.service.as_ref().and_then(|service| service.observed().first());
        let source = &mut self.sources[id.index()];
        source.partition = partition(observed.map_or(&entry.id, |one| &one.feature), share.partitions);
        source.is_remote = !share.read.contains(&source.partition);
    }

    /// Whether its readings and quality updates are for this node.
    pub fn reads(&self, id: ServiceId) -> bool {
        !self.sources[id.index()].is_remote
    }

    pub fn speaks_for(&self, id: ServiceId) -> bool {
        self.assignment.as_ref().is_none_or(|share| share.held.contains(&self.partition(id)))
    }

    /// Whether such an instance is this node's, be it running or not.
    pub fn holds(&self, request: &str, key: &Option<Name>) -> bool {
        self.assignment.as_ref().is_none_or(|share| share.held.contains(&share.home(request, key)))
    }

    /// One `clear when` instance that serves all of a request's features runs beside each of them.
    pub(crate) fn is_to_run(&self, request: &str, key: &Option<Name>) -> bool {
        let served = owner(request).filter(|_| key.is_none()).and_then(|name| self.requests.get(name));
        self.holds(request, key)
            || (served.is_some_and(|running| running.request.each.is_some())
                && self.assignment.as_ref().is_some_and(|share| !share.held.is_empty()))
    }

    pub fn anchor(&self, request: &str) -> Option<&Name> {
        self.assignment.as_ref()?.anchors.get(request)
    }

    /// For a node that holds nothing, and has just started this request.
    pub fn move_anchor(&mut self, request: &Name, anchor: Name) {
        self.assignment
            .iter_mut()
            .for_each(|share| _ = share.anchors.insert(request.clone(), anchor.clone()));
    }

    /// Requests that share operators read the same features, so the first of those tends to bring them together.
    pub(crate) fn set_anchor(&mut self, request: &Request, stored: Option<Name>) {
        let Some(share) = self.assignment.as_mut().filter(|_| owner(&request.name).is_none()) else { return };
        let signals = request.pattern.conditions().into_iter().flat_map(|condition| condition.signals());
        let first = signals.filter_map(|signal| signal.feature.name()).min().cloned();
        let chosen = || stored.or(first).unwrap_or_else(|| request.name.clone());
        share.anchors.entry(request.name.clone()).or_insert_with(chosen);
    }

    /// Those of deleted requests stay until their last outputs have been sorted out.
    pub(crate) fn prune_anchors(&mut self, new: &Name) {
        if let Some(share) = &mut self.assignment {
            share.anchors.retain(|name, _| name != new && self.requests.contains_key(name));
        }
    }

    /// Several nodes may come to the same conclusion, and only one of them says so.
    #[inline]
    pub(crate) fn is_ours_to_say(&self, output: &Output) -> bool {
        let Some(share) = &self.assignment else { return true };
        match output {
            Output::Match(_) | Output::Search(_) => true,
            Output::Plan(change) => self.holds(&change.request, &change.key),
            Output::State(change) => self.holds(&change.request, &change.key),
            Output::Notice(notice) => match notice.kind {
                NoticeKind::Down | NoticeKind::Fault | NoticeKind::Up => {
                    self.catalog.find(&notice.subject).is_some_and(|id| self.speaks_for(id))
                }
                NoticeKind::NoInstance => self.holds(&notice.subject, &None),
                NoticeKind::Escalation => true,
                NoticeKind::Gap | NoticeKind::Clearing | NoticeKind::Forwarding => !share.held.is_empty(),
            },
        }
    }
}
