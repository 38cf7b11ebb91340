//! The properties, features and classes that a request can name, for completing them.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Name, ServiceId, Unit};

use crate::catalog::Catalog;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TermKind {
    Property,
    Feature,
    /// Of features.
    Class,
}

pub struct Term {
    /// The shortest that means it alone.
    pub name: Name,
    /// The services that observe it or, for a class, its features.
    pub count: usize,
    /// A property's most usual unit, or that of the given property at a feature.
    pub unit: Option<Unit>,
}

impl Catalog {
    /// Those of the `visible` services. With a `property`, only what goes with it.
    pub fn terms(
        &self,
        kind: TermKind,
        property: Option<&Name>,
        visible: impl Fn(ServiceId) -> bool,
    ) -> Vec<Term> {
        let wanted = property.map(|property| self.names.terms.resolve(property));
        let mut observers: BTreeMap<&Name, Vec<ServiceId>> = BTreeMap::new();
        let mut units: BTreeMap<&Name, BTreeMap<&Unit, usize>> = BTreeMap::new();
        for (signal @ (property, feature), providers) in &self.providers {
            let mut seen =
                providers.iter().map(|provider| provider.service).filter(|id| visible(*id)).peekable();
            if wanted.as_ref().is_some_and(|wanted| wanted != property) || seen.peek().is_none() {
                continue;
            }
            let name = if kind == TermKind::Property { property } else { feature };
            observers.entry(name).or_default().extend(seen);
            if let Some(unit) = self.units.get(signal).filter(|_| name == property || wanted.is_some()) {
                *units.entry(name).or_default().entry(unit).or_default() += 1;
            }
        }
        if kind == TermKind::Class {
            return self.classes_of(observers.into_keys());
        }
        let term = |(name, services): (&Name, Vec<ServiceId>)| Term {
            name: if kind == TermKind::Feature {
                self.names.features.short(name)
            } else {
                self.names.terms.short(name)
            },
            count: BTreeSet::from_iter(services).len(),
            unit: (units.get(name).into_iter().flatten())
                .max_by_key(|(_, count)| **count)
                .map(|(unit, _)| (*unit).clone()),
        };
        observers.into_iter().map(term).collect()
    }

    fn classes_of<'a>(&self, features: impl Iterator<Item = &'a Name>) -> Vec<Term> {
        let mut counts: BTreeMap<&Name, usize> = BTreeMap::new();
        for facts in features.filter_map(|feature| self.names.facts.get(feature)) {
            facts.classes.iter().for_each(|class| *counts.entry(class).or_default() += 1);
        }
        counts
            .into_iter()
            .map(|(class, count)| Term { name: self.names.terms.short(class), count, unit: None })
            .collect()
    }

    /// The other sensors that deliver any of this one's signals, or the complex services and running
    /// requests that deliver its pattern. Sorted by id.
    pub fn stand_ins(&self, id: ServiceId) -> Vec<ServiceId> {
        let entry = self.entry(id);
        let feeds = (0..entry.faulty.len()).flat_map(|column| self.equivalents(id, column));
        let class = entry.pattern.as_ref().and_then(|pattern| self.hierarchy.class_of_pattern(pattern));
        let stacked =
            class.into_iter().flat_map(|class| self.hierarchy.class(class).services.iter().copied());
        let mut found: Vec<_> =
            feeds.map(|feed| feed.service).chain(stacked).filter(|other| *other != id).collect();
        found.sort_by_key(|other| (&self.entry(*other).id, *other));
        found.dedup();
        found
    }
}
