//! Services of one signal that a pattern names side by side, as in `pm25@a - pm25@b`.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Feature, Name, Pattern, ServiceId, Signal};

use crate::catalog::Catalog;

/// Each is read by itself, and no other stands in for it.
pub(crate) struct Twins(BTreeSet<(Name, ServiceId)>);

impl Twins {
    pub fn of(catalog: &Catalog, pattern: &Pattern) -> Self {
        let mut by_signal: BTreeMap<Signal, BTreeSet<ServiceId>> = BTreeMap::new();
        for (property, id) in pattern.signals().filter_map(|signal| named_service(catalog, signal)) {
            let observed = catalog.entry(id).service.iter().flat_map(|service| service.observed());
            for one in observed.filter(|one| catalog.names.with_wider(&one.property).contains(&property)) {
                let signal = Signal { property: property.clone(), unit: None, ..catalog.signal_of(one) };
                by_signal.entry(signal).or_default().insert(id);
            }
        }
        let shared = by_signal.into_iter().filter(|(_, services)| services.len() > 1);
        Self(
            shared
                .flat_map(|(signal, ids)| ids.into_iter().map(move |id| (signal.property.clone(), id)))
                .collect(),
        )
    }

    /// The service that a signal names, if it is one of them.
    pub fn service(&self, catalog: &Catalog, signal: &Signal) -> Option<ServiceId> {
        let named = (!self.0.is_empty()).then(|| named_service(catalog, signal))??;
        self.0.contains(&named).then_some(named.1)
    }
}

fn named_service(catalog: &Catalog, signal: &Signal) -> Option<(Name, ServiceId)> {
    let Feature::Named(name) = &signal.feature else { return None };
    let id = catalog.find(name)?;
    // A feature of that name comes first, unless the service observes it.
    let mut observed = catalog.entry(id).service.iter().flat_map(|service| service.observed());
    let features = &catalog.names.features;
    let is_meant = features
        .get(name)
        .is_none_or(|feature| observed.any(|one| features.resolve(&one.feature) == *feature));
    is_meant.then(|| (catalog.names.terms.resolve(&signal.property), id))
}
