//! Taking in a few more simple services without a look at all the others.

use std::collections::BTreeSet;

use eventloom_model::{Descriptions, Feature, Name, Request, Service, ServiceId};

use super::{Catalog, Changes, features_of};
use crate::names::Scope;

/// More than this, or than an eighth of all services, are quicker to index together with the rest.
const FEW: usize = 1_000;

impl Catalog {
    /// Does what [`Self::describe`] would with `all`, which holds `added` after what it held last time.
    pub fn extend<All: AsRef<Descriptions>>(
        &mut self,
        added: &Descriptions,
        all: impl FnOnce() -> All,
    ) -> Changes {
        let is_plain =
            |service: &Service| !service.observed().is_empty() && !self.ids.contains_key(&service.id);
        let is_few = added.services.len() <= FEW.max(self.ids.len() / 8);
        let may_extend = self.version > 0 && is_few && added.services.iter().all(is_plain);
        let Some(scope) = may_extend.then(|| self.names.extend(added)).flatten() else {
            return self.describe(all().as_ref());
        };
        self.version += 1;
        let mut changes = Changes::default();
        for service in &added.services {
            let id = self.add(service.id.clone(), 0);
            self.declare(id, service);
            self.ids.insert(service.id.clone(), id);
            self.index_service(id);
            changes.added.push(id);
            changes
                .features
                .extend(service.observed().iter().map(|one| self.names.features.resolve(&one.feature)));
        }
        self.insert_ranks(&changes.added);

        let mut reclassified = BTreeSet::new();
        self.classify_complex(&mut reclassified);
        // A feature that only complex services knew may have had an instance under another key.
        let patterns = self.complex.iter().filter_map(|id| self.entry(*id).pattern.as_ref());
        let is_shared = patterns.flat_map(features_of).any(|feature| scope.features.contains(&feature));
        changes.scope = (reclassified.is_empty() && !is_shared).then_some(scope);
        changes.features.append(&mut reclassified);
        changes
    }

    fn insert_ranks(&mut self, added: &[ServiceId]) {
        let mut first = self.ranked.len();
        for &id in added {
            let place = self.ranked.partition_point(|other| self.entry(*other).id < self.entry(id).id);
            self.ranked.insert(place, id);
            first = first.min(place);
        }
        self.rank_from(first);
    }

    /// Whether a request is just as it was, but for its instances at the features in the scope.
    pub fn is_local_to(&self, request: &Request, scope: &Scope) -> bool {
        let is_old_term =
            |term: &Name| self.names.terms.get(term).is_some_and(|it| !scope.terms.contains(it));
        let is_old_feature = |feature: &Feature| match feature {
            Feature::Variable(_) => true,
            Feature::Named(name) => {
                self.names.features.get(name).is_some_and(|it| !scope.features.contains(it))
            }
            _ => false,
        };
        let selection = request.each.as_ref().map(|each| &each.selection);
        selection.is_none_or(|one| one.matching.is_none() && one.class.iter().all(is_old_term))
            && request
                .signals()
                .all(|signal| is_old_term(&signal.property) && is_old_feature(&signal.feature))
    }

    /// The keys that instances at the features in the scope have, if they run.
    pub fn keys_in<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = Name> + 'a {
        scope.features.iter().map(|feature| self.names.features.short(feature))
    }
}
