//! The names that a change to simple services can affect.

use std::collections::BTreeSet;

use eventloom_model::{Feature, Name, Request, ServiceId, Signal, local_name};

use super::Catalog;
use crate::streams::{Named, service_name, stream_named};

/// The names whose meaning, sources or facts may have changed. All others are as they were.
#[derive(Debug, Default)]
pub struct Scope {
    /// In every spelling, past and present.
    pub(crate) features: BTreeSet<Name>,
    /// The properties and classes that are new or gone.
    pub(super) terms: BTreeSet<Name>,
    /// The local names of the services that were added or removed.
    pub(super) services: BTreeSet<Name>,
}

impl Scope {
    /// All keys that an instance at one of its features can have had, or can have now.
    pub fn keys(&self) -> impl Iterator<Item = &Name> {
        self.features.iter()
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.features.contains(key)
    }

    /// Those of features, properties and classes.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.features.iter().chain(&self.terms)
    }

    /// Whether the change leaves a request unaffected, except for its instances at the features in the scope.
    pub fn spares(&self, request: &Request, catalog: &Catalog) -> bool {
        let selection = request.each.as_ref().map(|each| &each.selection);
        selection.is_none_or(|one| one.matching.is_none() && one.class.iter().all(|it| self.spares_term(it)))
            && request.signals().all(|signal| self.spares_signal(signal, catalog))
    }

    pub(super) fn spares_signal(&self, signal: &Signal, catalog: &Catalog) -> bool {
        let is_untouched = self.features.is_empty();
        self.spares_term(&signal.property)
            && match &signal.feature {
                Feature::Variable(_) => true,
                Feature::Named(name) if self.features.contains(name) => false,
                Feature::Named(name) if catalog.names.features.get(name).is_some() => true,
                Feature::Named(name) => {
                    !self.features.contains(local_name(name))
                        && !self.services.contains(local_name(name))
                        && catalog.find(name).is_none_or(|id| self.spares_features_of(id, catalog))
                }
                Feature::Stream(name) => {
                    !self.services.contains(&*service_name(name))
                        && match stream_named(catalog, name) {
                            Named::Service(id) => self.spares_features_of(id, catalog),
                            Named::Request(_) | Named::Nothing => true,
                        }
                }
                Feature::Among(selection) => is_untouched && selection.matching.is_none(),
                Feature::At { .. } | Feature::Fixed { .. } | Feature::Matches { .. } => is_untouched,
            }
    }

    fn spares_term(&self, term: &Name) -> bool {
        !self.terms.contains(term) && !self.terms.contains(local_name(term))
    }

    fn spares_features_of(&self, id: ServiceId, catalog: &Catalog) -> bool {
        let mut observed = catalog.entry(id).service.iter().flat_map(|service| service.observed());
        observed.all(|one| !self.features.contains(&one.feature))
    }
}
