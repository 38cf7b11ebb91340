//! Storing the node's checkpoints: at once where a decision has changed one, and otherwise now and then.
//! One that is a little old costs only some evaluation after a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use eventloom_model::{Name, ServiceId};
use eventloom_runtime::{InstanceCheckpoint, Output};
use eventloom_storage::{Change, Fact};

use super::stored::{
    self, ALIVE, INSTANCES, REQUESTS, SERVER, SOURCES, Stamp, StoredInstance, StoredRequest, StoredSource,
    UNITS, instance_key, plans_stream, removed_log_key, source_key,
};
use super::timelines::{self, timeline_stream};
use crate::Stream;
use crate::driver::Core;

type Address = (&'static str, String);

#[derive(Default)]
pub(crate) struct Checkpoints {
    /// A hash of each as it was last stored.
    stored: BTreeMap<Address, u64>,
    hasher: RandomState,
    units: usize,
    /// Those to be stored with the outputs that are being published.
    sources: BTreeSet<ServiceId>,
    requests: BTreeSet<Name>,
    instances: BTreeSet<(Name, Option<Name>)>,
}

impl Checkpoints {
    /// With those that the folder holds, so that any that have become stale are deleted.
    pub(super) fn of(stored: impl Iterator<Item = Address>) -> Self {
        Self { stored: stored.map(|address| (address, 0)).collect(), ..Self::default() }
    }

    pub fn touch(&mut self, service: ServiceId) {
        self.sources.insert(service);
    }

    /// Has a request's instances count as changed.
    fn outdate(&mut self, request: &str) {
        let from = self.stored.range_mut((INSTANCES, request.to_owned())..);
        from.take_while(|((table, key), _)| *table == INSTANCES && key.starts_with(request))
            .for_each(|(_, hash)| *hash = 0);
    }

    /// None if `text` is as it was.
    fn put(&mut self, (table, key): Address, mut text: String, stamp: Option<String>) -> Option<Change> {
        let hash = self.hasher.hash_one(&text);
        if self.stored.insert((table, key.clone()), hash) == Some(hash) {
            return None;
        }
        text.extend(stamp.map(|stamp| format!("\n{stamp}")));
        Some(Change::Put { table: table.into(), key, text: Some(text) })
    }

    /// None if this node has not stored it.
    fn delete(&mut self, address: Address) -> Option<Change> {
        self.stored.remove(&address)?;
        Some(Change::Put { table: address.0.into(), key: address.1, text: None })
    }
}

impl Core {
    /// Notes which checkpoint an output has made stale.
    pub(crate) fn heed(&mut self, output: &Output) {
        match output {
            Output::Plan(change) => {
                self.checkpoints.instances.insert((change.request.clone(), change.key.clone()));
            }
            Output::Notice(notice) => {
                self.checkpoints.sources.extend(self.node.catalog().find(&notice.subject))
            }
            Output::State(change) => {
                self.checkpoints.instances.insert((change.request.clone(), change.key.clone()));
            }
            Output::Match(_) | Output::Search(_) => {}
        }
    }

    /// For a request that has just been installed.
    pub(crate) fn store_request(&mut self, name: &Name, text: String) {
        if !self.histories.contains_key(name) {
            // A crash may have cut the deletion of an earlier one short.
            self.erase_request(name);
            self.histories.insert(name.clone(), Default::default());
        }
        let seniority = self.node.seniority(name).expect("the request is running");
        let anchor = self.node.anchor(name).cloned();
        self.put(REQUESTS, name, Some(stored::text(&StoredRequest { text, seniority, anchor })));
        self.checkpoints.requests.insert(name.clone());
    }

    pub(crate) fn erase_request(&mut self, name: &str) {
        self.histories.remove(name);
        self.put(REQUESTS, name, None);
        let streams = [Stream::Matches(name.into()).to_string(), Stream::Alarms(name.into()).to_string()];
        for stream in streams.into_iter().chain([plans_stream(name), timeline_stream(name)]) {
            self.pending.batch().change(Change::Clear { stream });
        }
        self.pending.batch().note(Fact::Deleted { request: name });
        // Otherwise the checkpoints of a new one might seem unchanged, and keep their old stamps.
        self.checkpoints.outdate(name);
    }

    /// For a write to the graphs. What a restart evaluated again from before it would give other rows.
    pub(crate) fn store_queries(&mut self) {
        for request in self.node.requests() {
            if request.pattern.query().is_some() || request.names_a_stream() {
                // A new stamp too, as it tells which late readings have had their rows.
                self.checkpoints.outdate(&request.name);
                self.checkpoints.requests.insert(request.name.clone());
            }
        }
    }

    /// For the services that a write to the registry has named.
    pub(crate) fn store_services<'a>(&mut self, services: impl Iterator<Item = &'a Name>) {
        for name in services {
            match self.node.catalog().find(name).filter(|id| self.node.catalog().entry(*id).id == *name) {
                Some(id) => self.checkpoints.touch(id),
                None => {
                    let change = self.checkpoints.delete((SOURCES, name.to_string()));
                    change.into_iter().for_each(|change| self.pending.batch().change(change));
                }
            }
        }
        // A unit is never changed or removed.
        let units = self.node.catalog().units();
        let stored = std::mem::replace(&mut self.checkpoints.units, units.len());
        for (signal, unit) in units.skip(stored) {
            let change = self.checkpoints.put((UNITS, stored::text(signal)), unit.code().into(), None);
            change.into_iter().for_each(|change| self.pending.batch().change(change));
        }
    }

    /// Call it once all outputs have been published.
    pub(crate) fn store_stale(&mut self) {
        let mut changes = Vec::new();
        self.checkpoints.sources.extend(std::iter::from_fn(|| self.node.poll_stale_source()));
        self.checkpoints.instances.extend(std::iter::from_fn(|| self.node.poll_stale_instance()));
        while let Some(id) = self.checkpoints.sources.pop_first() {
            changes.extend(self.source_change(id));
        }
        while let Some(name) = self.checkpoints.requests.pop_first() {
            for instance in self.node.instance_checkpoints(&name) {
                changes.extend(self.instance_changes(instance));
            }
        }
        while let Some((name, key)) = self.checkpoints.instances.pop_first() {
            if let Some(instance) = self.node.instance_checkpoint(&name, &key) {
                changes.extend(self.instance_changes(instance));
            }
        }
        while let Some((request, key, added)) = self.node.poll_timeline() {
            if self.histories.contains_key(&request) {
                changes.push(timelines::append(&self.node, &request, key, added));
            }
        }
        changes.into_iter().for_each(|change| self.pending.batch().change(change));
    }

    /// Whatever has changed since it was last stored.
    pub(crate) fn sweep(&mut self) -> Vec<Change> {
        let alive = Some(self.node.now().0.to_string());
        let mut changes = vec![Change::Put { table: SERVER.into(), key: ALIVE.into(), text: alive }];
        let services = self
            .node
            .catalog()
            .services()
            .filter(|(id, _)| self.node.speaks_for(*id))
            .map(|(id, _)| (id, source_key(&self.node, id)));
        let mut present = BTreeSet::new();
        for (id, name) in services.collect::<Vec<_>>() {
            present.insert((SOURCES, name));
            changes.extend(self.source_change(id));
        }
        for name in self.histories.keys().cloned().collect::<Vec<_>>() {
            for instance in self.node.instance_checkpoints(&name) {
                present.insert((INSTANCES, instance_key(&instance.request, &instance.key)));
                present.extend(self.removed_log_of(&instance).into_iter().map(|(address, _)| address));
                changes.extend(self.instance_changes(instance));
            }
        }
        let gone = self.checkpoints.stored.keys().filter(|one| one.0 != UNITS && !present.contains(*one));
        let gone: Vec<Address> = gone.cloned().collect();
        changes.extend(gone.into_iter().filter_map(|address| self.checkpoints.delete(address)));
        changes
    }

    fn source_change(&mut self, id: ServiceId) -> Option<Change> {
        let catalog = self.node.catalog();
        let name = &catalog.entry(id).id;
        catalog.find(name).filter(|present| *present == id && self.node.speaks_for(id))?;
        let source = StoredSource::of(self.node.source_checkpoint(id), self.shapes.of(catalog, id));
        let position = self.node.assignment().map(|_| self.position.to_string());
        self.checkpoints.put((SOURCES, source_key(&self.node, id)), stored::text(&source), position)
    }

    /// Each with its mark.
    fn removed_log_of(&self, instance: &InstanceCheckpoint) -> Vec<(Address, u64)> {
        let home = || self.node.assignment().map(|share| share.home(&instance.request, &instance.key));
        let marks = instance.former.removed_log().into_iter();
        marks.map(|mark| ((SOURCES, removed_log_key(mark, home())), mark)).collect()
    }

    /// With the removed logs that it needs, unless those are stored: they never change.
    fn instance_changes(&mut self, instance: InstanceCheckpoint) -> Vec<Change> {
        let mut changes = Vec::new();
        for (address, mark) in self.removed_log_of(&instance) {
            if !self.checkpoints.stored.contains_key(&address) {
                let (id, removed_log) = self.node.removed_log(mark);
                let source = StoredSource::of(
                    self.node.source_checkpoint(id),
                    self.shapes.of(self.node.catalog(), id),
                );
                changes.extend(self.checkpoints.put(
                    address,
                    stored::text(&source.with_removed_log(removed_log)),
                    None,
                ));
            }
        }
        changes.extend(self.instance_change(instance));
        changes
    }

    fn instance_change(&mut self, instance: InstanceCheckpoint) -> Option<Change> {
        let given = self.histories.get(&instance.request).map_or(0, |history| history.matches);
        let (key, stamp) =
            (instance_key(&instance.request, &instance.key), Stamp { time: self.node.now().0, given });
        self.checkpoints.put(
            (INSTANCES, key),
            stored::text(&StoredInstance::of(instance)),
            Some(stored::text(&stamp)),
        )
    }
}
