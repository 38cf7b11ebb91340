//! The partitions that a node runs, when it is one of several.
//!
//! Every node knows all services and requests. An instance that runs elsewhere is dormant here: it has a plan
//! and a state, so that it can be shown and reused, but no circuit.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Name, Request, fingerprint, local_name};

use crate::clearing::owner;

/// Services and instances fall into a fixed number of partitions, by their features.
#[derive(Clone, Debug)]
pub struct PartitionAssignment {
    partitions: u16,
    /// The partitions whose instances this node runs, and whose services it owns.
    held: BTreeSet<u16>,
    /// The partitions whose readings this node receives.
    read: BTreeSet<u16>,
    /// By request, the feature that places it if it has no `for each`. An edit keeps it, so that no edit moves an instance.
    anchors: BTreeMap<Name, Name>,
    /// The partitions that no worker runs. Only set on a gateway.
    unassigned: BTreeSet<u16>,
}

/// The partition of a feature. The hash is part of a cluster's stored format.
fn partition(feature: &str, partitions: u16) -> u16 {
    (fingerprint(local_name(feature).as_bytes()) % u128::from(partitions)) as u16
}

impl PartitionAssignment {
    /// Creates an assignment. With no partitions held, the node only mirrors the others.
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

    /// The partition of a feature, or of a complex service's id.
    pub(crate) fn partition_of(&self, name: &str) -> u16 {
        partition(name, self.partitions)
    }

    pub(crate) fn held(&self) -> &BTreeSet<u16> {
        &self.held
    }

    pub(crate) fn read_also(&mut self, partitions: impl Iterator<Item = u16>) {
        self.read.extend(partitions);
    }

    pub(crate) fn set_unassigned(&mut self, partitions: BTreeSet<u16>) {
        self.unassigned = partitions;
    }

    /// The feature that places a request with no `for each`.
    pub fn anchor(&self, request: &str) -> Option<&Name> {
        self.anchors.get(request)
    }

    pub(crate) fn move_anchor(&mut self, request: &Name, anchor: Name) {
        self.anchors.insert(request.clone(), anchor);
    }

    /// Sets the feature that places a request. Requests that share operators read the same features, so using the first
    /// feature tends to co-locate them.
    pub(crate) fn set_anchor(&mut self, request: &Request, stored: Option<Name>) {
        if owner(&request.name).is_some() {
            return;
        }
        let signals = request.pattern.conditions().into_iter().flat_map(|condition| condition.signals());
        let first = signals.filter_map(|signal| signal.feature.name()).min().cloned();
        let chosen = || stored.or(first).unwrap_or_else(|| request.name.clone());
        self.anchors.entry(request.name.clone()).or_insert_with(chosen);
    }

    pub(crate) fn retain_anchors(&mut self, keep: impl Fn(&Name) -> bool) {
        self.anchors.retain(|name, _| keep(name));
    }

    /// An instance's partition.
    pub fn home(&self, request: &str, key: &Option<Name>) -> u16 {
        let request = owner(request).unwrap_or(request);
        partition(key.as_ref().or(self.anchors.get(request)).map_or(request, |one| one), self.partitions)
    }
}
