//! Storing the node's checkpoints: at once where a decision has changed one, and otherwise now and then.
//! One that is a little old costs only some evaluation after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Bound::{Excluded, Unbounded};

use eventloom_model::{Name, ServiceId};
use eventloom_runtime::{InstanceCheckpoint, Node, Output};
use eventloom_storage::Change;

use crate::durability::stored::{
    self, INSTANCES, SOURCES, Stamp, StoredInstance, StoredSource, UNITS, instance_key, removed_log_key,
    source_key,
};
use crate::durability::{Shapes, timelines};
use crate::worker::{Histories, History};

pub(super) type Address = (&'static str, String);

#[derive(Default)]
struct Stored {
    /// The hash of its text.
    hash: u64,
    /// The last sweep during which it was in use.
    used: u64,
}

#[derive(Default)]
pub(crate) struct Checkpoints {
    stored: BTreeMap<Address, Stored>,
    /// Counts the sweeps that have begun.
    sweeps: u64,
    hasher: RandomState,
    units: usize,
    shapes: Shapes,
    /// The position of the last entry of a cluster's journal that the node has been handed.
    position: u64,
    /// Those to be stored with the outputs that are being published.
    sources: BTreeSet<ServiceId>,
    requests: BTreeSet<Name>,
    instances: BTreeSet<(Name, Option<Name>)>,
}

impl Checkpoints {
    /// Starts with the checkpoints that the folder holds, so that any that have become stale are deleted.
    pub fn of(stored: impl Iterator<Item = Address>) -> Self {
        Self { stored: stored.map(|address| (address, Stored::default())).collect(), ..Self::default() }
    }

    pub fn touch(&mut self, service: ServiceId) {
        self.sources.insert(service);
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn set_position(&mut self, position: u64) {
        self.position = position;
    }

    /// Marks a request's instances as changed.
    pub fn outdate(&mut self, request: &str) {
        let from = self.stored.range_mut((INSTANCES, request.to_owned())..);
        from.take_while(|((table, key), _)| *table == INSTANCES && key.starts_with(request))
            .for_each(|(_, stored)| stored.hash = 0);
    }

    /// The change that stores a checkpoint. None if `text` is unchanged.
    fn put(&mut self, (table, key): Address, mut text: String, stamp: Option<String>) -> Option<Change> {
        let hash = self.hasher.hash_one(&text);
        let before = self.stored.insert((table, key.clone()), Stored { hash, used: self.sweeps });
        if before.is_some_and(|before| before.hash == hash) {
            return None;
        }
        text.extend(stamp.map(|stamp| format!("\n{stamp}")));
        Some(Change::Put { table: table.into(), key, text: Some(text) })
    }

    /// The change that deletes a checkpoint. None if this node has not stored it.
    fn delete(&mut self, address: Address) -> Option<Change> {
        self.stored.remove(&address)?;
        Some(Change::Put { table: address.0.into(), key: address.1, text: None })
    }

    /// Notes which checkpoint an output has made stale.
    pub fn heed(&mut self, node: &Node, output: &Output) {
        match output {
            Output::Plan(change) => {
                self.instances.insert((change.request.clone(), change.key.clone()));
            }
            Output::Notice(notice) => self.sources.extend(node.catalog().find(&notice.subject)),
            Output::State(change) => {
                self.instances.insert((change.request.clone(), change.key.clone()));
            }
            Output::Match(_) | Output::Search(_) => {}
        }
    }

    /// Marks the queries' checkpoints as stale after a write to the graphs. A restart that re-evaluated from before the
    /// write would give other rows.
    pub fn touch_queries(&mut self, node: &Node) {
        for request in node.requests() {
            if request.pattern.query().is_some() || request.names_a_stream() {
                // A new stamp too, as it tells which late readings have had their rows.
                self.outdate(&request.name);
                self.requests.insert(request.name.clone());
            }
        }
    }

    /// The checkpoints to store for the services that a write to the registry has named.
    pub fn of_services<'a>(&mut self, node: &Node, services: impl Iterator<Item = &'a Name>) -> Vec<Change> {
        let mut changes = Vec::new();
        for name in services {
            match node.catalog().find(name).filter(|id| node.catalog().entry(*id).id == *name) {
                Some(id) => self.touch(id),
                None => changes.extend(self.delete((SOURCES, name.to_string()))),
            }
        }
        // A unit is never changed or removed.
        let units = node.catalog().units();
        let stored = std::mem::replace(&mut self.units, units.len());
        for (signal, unit) in units.skip(stored) {
            changes.extend(self.put((UNITS, stored::text(signal)), unit.code().into(), None));
        }
        changes
    }

    /// The checkpoints that a decision has changed. Call it once all outputs have been published.
    pub fn stale(&mut self, node: &mut Node, histories: &Histories) -> Vec<Change> {
        let mut changes = Vec::new();
        self.sources.extend(std::iter::from_fn(|| node.checkpointer().poll_stale_source()));
        self.instances.extend(std::iter::from_fn(|| node.checkpointer().poll_stale_instance()));
        while let Some(id) = self.sources.pop_first() {
            changes.extend(self.source_change(node, id));
        }
        while let Some(name) = self.requests.pop_first() {
            for instance in node.checkpointer().instance_checkpoints(&name) {
                changes.extend(self.instance_changes(node, histories, instance));
            }
        }
        while let Some((name, key)) = self.instances.pop_first() {
            if let Some(instance) = node.checkpointer().instance_checkpoint(&name, &key) {
                changes.extend(self.instance_changes(node, histories, instance));
            }
        }
        while let Some((request, key, added)) = node.checkpointer().poll_timeline() {
            if histories.contains_key(&request) {
                changes.push(timelines::append(node, &request, key, added));
            }
        }
        changes
    }

    /// Starts a sweep. From here on, a checkpoint counts as unused until it is looked at again.
    pub(super) fn begin_sweep(&mut self) {
        self.sweeps += 1;
    }

    /// The stored checkpoint that follows an address.
    pub(super) fn address_after(&self, address: &Address) -> Option<Address> {
        self.stored.range((Excluded(address), Unbounded)).next().map(|(next, _)| next.clone())
    }

    /// Deletes a checkpoint that has not been looked at since the sweep began.
    pub(super) fn delete_if_unused(&mut self, address: &Address) -> Option<Change> {
        let is_unused = address.0 != UNITS && self.stored.get(address)?.used < self.sweeps;
        is_unused.then(|| self.delete(address.clone()))?
    }

    /// The change that stores a source's checkpoint. None if it is unchanged.
    pub(super) fn source_change(&mut self, node: &Node, id: ServiceId) -> Option<Change> {
        let catalog = node.catalog();
        let name = &catalog.entry(id).id;
        catalog.find(name).filter(|present| *present == id && node.speaks_for(id))?;
        let source = StoredSource::of(node.source_checkpoint(id), self.shapes.of(catalog, id));
        let position = node.assignment().map(|_| self.position.to_string());
        self.put((SOURCES, source_key(node, id)), stored::text(&source), position)
    }

    /// The removed services' logs that an instance needs, each with its mark.
    fn removed_log_of(node: &Node, instance: &InstanceCheckpoint) -> Vec<(Address, u64)> {
        let home = || node.assignment().map(|share| share.home(&instance.request, &instance.key));
        let marks = instance.former.removed_log().into_iter();
        marks.map(|mark| ((SOURCES, removed_log_key(mark, home())), mark)).collect()
    }

    /// The changes that store an instance's checkpoint, with the removed logs that it needs, unless those are stored:
    /// they never change.
    pub(super) fn instance_changes(
        &mut self,
        node: &Node,
        histories: &Histories,
        instance: InstanceCheckpoint,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        for (address, mark) in Self::removed_log_of(node, &instance) {
            if let Some(stored) = self.stored.get_mut(&address) {
                stored.used = self.sweeps;
            } else {
                let (id, removed_log) = node.removed_log(mark);
                let source = StoredSource::of(node.source_checkpoint(id), self.shapes.of(node.catalog(), id));
                changes.extend(self.put(address, stored::text(&source.with_removed_log(removed_log)), None));
            }
        }
        changes.extend(self.instance_change(node, histories, instance));
        changes
    }

    fn instance_change(
        &mut self,
        node: &Node,
        histories: &Histories,
        instance: InstanceCheckpoint,
    ) -> Option<Change> {
        let given = histories.get(&instance.request).map_or(0, History::matches);
        let (key, stamp) = (
            instance_key(&instance.request, &instance.key),
            Stamp { time: node.now().0, given, position: node.assignment().map(|_| self.position) },
        );
        self.put((INSTANCES, key), stored::text(&StoredInstance::of(instance)), Some(stored::text(&stamp)))
    }
}
