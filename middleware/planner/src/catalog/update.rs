//! Applies descriptions, in full or as a patch: decides which services stay, and what is reindexed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{
    Descriptions, Feature, Metric, Name, Offer, Patch, Service, ServiceChange, ServiceId, local_name,
};
use rustc_hash::FxHashMap;

use super::{Catalog, Entry, Provider, Scope, features_of};
use crate::memo::Memos;
use crate::names::{Names, Renaming};
use crate::resolve::resolve;

/// The place in the order of registration of a service that is not registered.
pub(super) const UNREGISTERED: u64 = u64::MAX;

/// What new descriptions changed. A service that now delivers something else is removed, and added under
/// a new number.
#[derive(Debug, Default)]
pub struct Changes {
    pub added: Vec<ServiceId>,
    pub edited: Vec<ServiceId>,
    /// Sorted.
    pub removed: Vec<ServiceId>,
    /// The features whose signals have gained or lost a source.
    pub features: BTreeSet<Name>,
    /// None if any request may be concerned.
    pub scope: Option<Scope>,
}

/// One change to the registered services of a catalog.
pub(super) struct Update<'a> {
    catalog: &'a mut Catalog,
    changes: Changes,
    /// The services that each signal had before this update first touched it.
    former: BTreeMap<(Name, Name), Vec<ServiceId>>,
}

impl<'a> Update<'a> {
    pub fn new(catalog: &'a mut Catalog) -> Self {
        catalog.memos = Memos::default();
        Self { catalog, changes: Changes::default(), former: BTreeMap::new() }
    }

    /// Replaces all registered services.
    pub fn describe(mut self, descriptions: &Descriptions) -> Changes {
        self.catalog.names = Names::new(descriptions);
        let mut former = std::mem::take(&mut self.catalog.directory);
        self.catalog.complex.clear();
        for (service, order) in descriptions.services.iter().zip(0..) {
            let before = former.remove(&service.id).map(|(id, _)| id);
            let known = before.and_then(|id| self.catalog.entry(id).service.clone());
            let service = known.filter(|known| **known == *service).unwrap_or_else(|| service.clone().into());
            let id = self.register(&service, before, order);
            self.catalog.complex.extend(service.observed().is_empty().then_some(id));
        }
        self.changes.removed.extend(former.in_order());
        self.withdraw_removed();
        self.catalog.directory.rank_all(&mut self.catalog.summaries);
        self.index_all();
        self.changes
    }

    /// Does what [`Self::describe`] would with the patched descriptions.
    pub fn patch(mut self, patch: &Patch) -> Changes {
        let arrived: Vec<_> = patch.services.iter().filter_map(|change| self.change(change)).collect();
        self.withdraw_removed();
        for (feature, facts) in &patch.features {
            self.catalog.names.state(feature, facts.as_ref());
        }
        match self.catalog.names.regroup() {
            Some(renaming) => self.index_within(renaming, arrived),
            None => self.index_all(),
        }
        self.changes
    }

    /// Indexes removed services as if they were registered after all others.
    pub fn revive(mut self, removed: &[ServiceId]) {
        for &id in removed {
            let (directory, name) = (&mut self.catalog.directory, &self.catalog.entries[id.index()].id);
            if directory.get(name).is_none() {
                directory.insert(name, id, directory.next_order());
            }
            self.index(id);
        }
    }

    /// Applies one change. Returns the service if it still needs indexing.
    fn change(&mut self, change: &ServiceChange) -> Option<ServiceId> {
        let before = self.catalog.directory.get(change.id());
        if let (ServiceChange::Replaced(service), Some((id, _))) = (change, before)
            && self.catalog.entry(id).delivers_the_same(service)
            // Requests may read those, so they are indexed anew.
            && self.service(id).constants == service.constants
        {
            self.edit(id, service);
            return None;
        }
        let next_order = self.catalog.directory.next_order();
        if let Some((id, order)) = self.catalog.directory.remove(change.id()) {
            self.unindex(id, &BTreeMap::new());
            self.catalog.names.remove_service(&self.service(id), order);
        }
        let order = match (change, before) {
            (ServiceChange::Replaced(_), Some((_, order))) => order,
            _ => next_order,
        };
        let before = before.map(|(id, _)| id);
        let Some(service) = change.service() else {
            self.changes.removed.extend(before);
            return None;
        };
        let id = self.register(service, before, order);
        self.catalog.directory.rank(&service.id, &mut self.catalog.summaries);
        self.catalog.names.add_service(service, order);
        Some(id)
    }

    /// Keeps the number that the service had `before`, if it still delivers the same.
    fn register(&mut self, service: &Arc<Service>, before: Option<ServiceId>, order: u64) -> ServiceId {
        let id = match before {
            Some(id) if self.catalog.entry(id).delivers_the_same(service) => {
                self.edit(id, service);
                id
            }
            _ => {
                let id = self.catalog.add(service.id.clone(), 0);
                if let Some(before) = before {
                    self.catalog.set_mode(id, self.catalog.mode(before));
                    self.changes.removed.push(before);
                }
                self.declare(id, service);
                self.changes.added.push(id);
                id
            }
        };
        self.catalog.entries[id.index()].order = order;
        self.catalog.directory.insert(&service.id, id, order);
        id
    }

    fn edit(&mut self, id: ServiceId, service: &Arc<Service>) {
        if self.catalog.entry(id).service.as_ref() != Some(service) {
            self.declare(id, service);
            self.changes.edited.push(id);
        }
    }

    /// A figure that has been reported or measured stays, unless the declared one has changed.
    fn declare(&mut self, id: ServiceId, service: &Arc<Service>) {
        let before = self.catalog.entries[id.index()].service.replace(service.clone());
        for metric in Metric::ALL {
            let declared = Entry::declared(service, metric);
            if before.as_ref().is_none_or(|before| Entry::declared(before, metric) != declared) {
                self.catalog.set_figure(id, metric, declared);
            }
        }
        self.catalog.entries[id.index()].faulty.resize(service.observed().len(), false);
        self.catalog.summaries[id.index()].has_one_column = service.observed().len() == 1;
    }

    fn withdraw_removed(&mut self) {
        self.changes.removed.sort();
        for &id in &self.changes.removed {
            self.catalog.withdraw(id);
            // A rank that is no longer kept in order would make ties depend on how writes were divided.
            self.catalog.summaries[id.index()].rank = 0;
            self.catalog.entries[id.index()].order = UNREGISTERED;
        }
    }

    fn service(&self, id: ServiceId) -> Arc<Service> {
        self.catalog.entry(id).service.clone().expect("a registered service has a description")
    }

    /// Rebuilds all that depends on what names mean.
    fn index_all(&mut self) {
        self.catalog.constants.0.clear();
        for (signal, providers) in std::mem::take(&mut self.catalog.providers) {
            self.former.entry(signal).or_insert_with(|| providers.iter().map(|one| one.service).collect());
        }
        for id in self.catalog.directory.in_order().collect::<Vec<_>>() {
            self.index(id);
        }
        self.note_changed_features();
        self.catalog.selections.forget_meanings();
        self.classify_complex();
    }

    /// Indexes the services that have `arrived`, and those whose features go by other names now.
    fn index_within(&mut self, renaming: Renaming, arrived: Vec<ServiceId>) {
        let Renaming { features, renamed, terms } = renaming;
        let mut due: BTreeSet<u64> = arrived.iter().map(|id| self.catalog.entry(*id).order).collect();
        let observers = renamed.keys().flat_map(|name| self.catalog.names.features.observers(name));
        for order in observers.collect::<Vec<_>>() {
            if due.insert(order) {
                self.unindex(self.catalog.directory.at(order), &renamed);
            }
        }
        for order in due {
            self.index(self.catalog.directory.at(order));
        }
        self.note_changed_features();
        if !features.is_empty() {
            self.catalog.selections.forget_meanings();
        }

        let catalog = &*self.catalog;
        let changed = self.changes.added.iter().chain(&self.changes.removed);
        let services = changed.map(|id| local_name(&catalog.entry(*id).id).into()).collect();
        let scope = Scope { features, terms, services };
        let is_spared = (catalog.complex_offers().flat_map(|(_, written)| written.signals()))
            .all(|signal| scope.spares_signal(signal, catalog));
        if is_spared || !self.classify_complex() {
            self.changes.scope = Some(scope);
        }
    }

    fn index(&mut self, id: ServiceId) {
        let (order, service) = (self.catalog.entry(id).order, self.service(id));
        for (column, observed) in service.observed().iter().enumerate() {
            if !service.constants.is_empty() {
                self.catalog.constants.0.insert((self.catalog.names.features.resolve(&observed.feature), id));
            }
            for property in self.catalog.names.with_wider(&observed.property) {
                let signal = (property, self.catalog.names.features.resolve(&observed.feature));
                self.remember(&signal);
                let Catalog { units, providers, entries, .. } = &mut *self.catalog;
                if let Some(unit) = &observed.unit {
                    units.entry(signal.clone()).or_insert_with(|| unit.clone());
                }
                let providers = providers.entry(signal).or_default();
                let place = providers.partition_point(|other| entries[other.service.index()].order <= order);
                providers.insert(place, Provider { service: id, column, unit: observed.unit.clone() });
            }
        }
    }

    /// `renamed` gives the chosen names under which features were indexed, where those have changed since.
    fn unindex(&mut self, id: ServiceId, renamed: &BTreeMap<Name, Name>) {
        for observed in self.service(id).observed() {
            let former = renamed.get(&observed.feature).cloned();
            let feature = former.unwrap_or_else(|| self.catalog.names.features.resolve(&observed.feature));
            self.catalog.constants.0.remove(&(feature.clone(), id));
            for property in self.catalog.names.with_wider(&observed.property) {
                let signal = (property, feature.clone());
                self.remember(&signal);
                let Some(providers) = self.catalog.providers.get_mut(&signal) else { continue };
                providers.retain(|provider| provider.service != id);
                if providers.is_empty() {
                    self.catalog.providers.remove(&signal);
                }
            }
        }
    }

    fn remember(&mut self, signal: &(Name, Name)) {
        self.former.entry(signal.clone()).or_insert_with(|| sources(self.catalog, signal).collect());
    }

    fn note_changed_features(&mut self) {
        for (signal, former) in std::mem::take(&mut self.former) {
            if !sources(self.catalog, &signal).eq(former) {
                self.changes.features.insert(signal.1);
            }
        }
    }

    /// With no sensor of its own, a request that names no unit could otherwise reuse nothing that does.
    fn borrow_units(&mut self) {
        let (catalog, mut units) = (&*self.catalog, FxHashMap::default());
        for signal in catalog.complex_offers().flat_map(|(_, written)| written.signals()) {
            if let Some(unit) = &signal.unit
                && let Some(key) = catalog.key_of(signal).filter(|key| !catalog.providers.contains_key(key))
            {
                units.entry(key).or_insert_with(|| unit.clone());
            }
        }
        self.catalog.borrowed_units = units;
    }

    /// Resolves the patterns of the complex services again. True if any means something else now.
    fn classify_complex(&mut self) -> bool {
        (self.catalog.is_classifying, self.catalog.memos) = (true, Memos::default());
        self.borrow_units();
        let mut has_changed = false;
        for id in self.catalog.complex.clone() {
            let Offer::Matches(written) = &self.service(id).offer else { continue };
            let pattern = resolve(self.catalog, written, None).unwrap_or_else(|_| written.canonical());
            let former = self.catalog.entry(id).pattern.as_ref();
            if former != Some(&pattern) {
                self.changes.features.extend(former.into_iter().chain([&pattern]).flat_map(features_of));
                self.catalog.classify(id, Some(pattern));
                has_changed = true;
            }
        }
        (self.catalog.is_classifying, self.catalog.memos) = (false, Memos::default());
        let patterns = self.catalog.complex.iter().filter_map(|id| self.catalog.entry(*id).pattern.as_ref());
        let named =
            patterns.flat_map(|pattern| pattern.signals()).filter_map(|signal| match &signal.feature {
                Feature::Named(name) => Some(name.clone()),
                _ => None,
            });
        self.catalog.complex_features = named.collect();
        has_changed
    }
}

fn sources(catalog: &Catalog, signal: &(Name, Name)) -> impl Iterator<Item = ServiceId> {
    catalog.providers.get(signal).into_iter().flatten().map(|provider| provider.service)
}
