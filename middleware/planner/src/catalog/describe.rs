//! Taking in a new set of descriptions: which services stay, and what is indexed anew.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_model::{Descriptions, Metric, Name, Offer, Service, ServiceId, local_name};

use super::{Catalog, Entry, Provider, features_of};
use crate::names::{Names, Scope};

/// What a new set of descriptions changed. A service that now delivers something else is removed,
/// and added under a new number.
#[derive(Debug, Default)]
pub struct Changes {
    pub added: Vec<ServiceId>,
    pub edited: Vec<ServiceId>,
    pub removed: Vec<ServiceId>,
    /// The features whose signals have gained or lost a source.
    pub features: BTreeSet<Name>,
    /// Only if simple services were added, and all other names mean what they did.
    pub scope: Option<Scope>,
}

impl Catalog {
    /// Replaces all registered services. Running requests stay.
    pub fn describe(&mut self, descriptions: &Descriptions) -> Changes {
        self.version += 1;
        self.names = Names::new(descriptions);
        let mut changes = Changes::default();
        let mut former = std::mem::take(&mut self.ids);
        let mut order = Vec::with_capacity(descriptions.services.len());
        for service in &descriptions.services {
            let kept = former.get(&service.id).copied().filter(|id| self.delivers_the_same(*id, service));
            let id = kept.unwrap_or_else(|| self.add(service.id.clone(), 0));
            if kept.is_some() {
                former.remove(&service.id);
            } else if let Some(before) = former.get(&service.id) {
                self.summaries[id.index()].mode = self.mode(*before);
            }
            if self.entry(id).service.as_deref() != Some(service) {
                self.declare(id, service);
                if kept.is_some() { &mut changes.edited } else { &mut changes.added }.push(id);
            }
            self.ids.insert(service.id.clone(), id);
            order.push(id);
        }
        changes.removed = former.into_values().collect();
        changes.removed.sort();
        changes.removed.iter().for_each(|id| self.withdraw(*id));
        self.index(&order, &mut changes.features);
        changes
    }

    /// A catalog with these services in place of ours, and with no running requests.
    pub fn with_descriptions(&self, descriptions: &Descriptions) -> Self {
        let mut other =
            Self { units: self.units.clone(), selected: self.selected.clone(), ..Self::default() };
        other.describe(descriptions);
        other
    }

    /// The services that [`Catalog::describe`] would take for new ones, since they would deliver something else.
    pub fn reshaped_by(&self, descriptions: &Descriptions) -> Vec<ServiceId> {
        let reshaped = |service: &Service| {
            self.ids.get(&service.id).copied().filter(|id| !self.delivers_the_same(*id, service))
        };
        descriptions.services.iter().filter_map(reshaped).collect()
    }

    fn delivers_the_same(&self, id: ServiceId, service: &Service) -> bool {
        match (self.entry(id).service.as_deref().map(|old| &old.offer), &service.offer) {
            (Some(Offer::Readings(old)), Offer::Readings(new)) => {
                (old.iter().map(|o| (&o.property, &o.feature, &o.unit)))
                    .eq(new.iter().map(|o| (&o.property, &o.feature, &o.unit)))
            }
            (old, new) => old == Some(new),
        }
    }

    /// A figure that has been reported or measured stays, unless the declared one has changed.
    pub(super) fn declare(&mut self, id: ServiceId, service: &Service) {
        let before = self.entries[id.index()].service.replace(Arc::new(service.clone()));
        for metric in Metric::ALL {
            let declared = Entry::declared(service, metric);
            if before.as_ref().is_none_or(|before| Entry::declared(before, metric) != declared) {
                self.set_figure(id, metric, declared);
            }
        }
        self.entries[id.index()].faulty.resize(service.observed().len(), false);
        self.summaries[id.index()].has_one_column = service.observed().len() == 1;
    }

    /// Rebuilds all that depends on what names mean.
    fn index(&mut self, order: &[ServiceId], touched: &mut BTreeSet<Name>) {
        let before = std::mem::take(&mut self.providers);
        self.local_ids.clear();
        order.iter().for_each(|id| self.index_service(*id));
        let services = |providers: &[Provider]| providers.iter().map(|p| p.service).collect::<Vec<_>>();
        for (one, other) in [(&before, &self.providers), (&self.providers, &before)] {
            let differ = one
                .iter()
                .filter(|(key, list)| other.get(*key).is_none_or(|o| services(o) != services(list)));
            touched.extend(differ.map(|(key, _)| key.1.clone()));
        }
        let is_complex = |id: &ServiceId| self.entry(*id).service.iter().any(|one| one.observed().is_empty());
        self.complex = order.iter().copied().filter(is_complex).collect();
        self.classify_complex(touched);
        self.ranked = order.to_vec();
        self.ranked.sort_by_key(|id| &self.entries[id.index()].id);
        self.rank_from(0);
    }

    pub(super) fn index_service(&mut self, id: ServiceId) {
        let entry = &self.entries[id.index()];
        self.local_ids
            .entry(local_name(&entry.id).into())
            .and_modify(|known| *known = None)
            .or_insert(Some(id));
        for (column, observed) in entry.service.iter().flat_map(|s| s.observed()).enumerate() {
            for property in self.names.with_wider(&observed.property) {
                let key = (property, self.names.features.resolve(&observed.feature));
                if let Some(unit) = &observed.unit {
                    self.units.entry(key.clone()).or_insert_with(|| unit.clone());
                }
                let provider = Provider { service: id, column, unit: observed.unit.clone() };
                self.providers.entry(key).or_default().push(provider);
            }
        }
    }

    pub(super) fn classify_complex(&mut self, touched: &mut BTreeSet<Name>) {
        self.borrow_units();
        for id in self.complex.clone() {
            let Some(Offer::Matches(written)) = self.entry(id).service.as_deref().map(|s| &s.offer) else {
                continue;
            };
            let pattern = self.resolve(written, None).unwrap_or_else(|_| written.canonical());
            if self.entry(id).pattern.as_ref() != Some(&pattern) {
                touched
                    .extend(features_of(&pattern).chain(self.entry(id).pattern.iter().flat_map(features_of)));
                self.classify(id, Some(pattern));
            }
        }
    }

    pub(super) fn rank_from(&mut self, first: usize) {
        for (id, rank) in self.ranked[first..].iter().zip(first as u32..) {
            self.summaries[id.index()].rank = rank;
        }
    }
}
