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

impl Term {
    /// Lists the terms of the `visible` services. With a `property`, only the terms that go with it.
    pub fn list(
        catalog: &Catalog,
        kind: TermKind,
        property: Option<&Name>,
        visible: impl Fn(ServiceId) -> bool,
    ) -> Vec<Self> {
        let wanted = property.map(|property| catalog.names.terms.resolve(property));
        let mut observers: BTreeMap<&Name, Vec<ServiceId>> = BTreeMap::new();
        let mut units: BTreeMap<&Name, BTreeMap<&Unit, usize>> = BTreeMap::new();
        for (signal @ (property, feature), providers) in &catalog.providers {
            let mut seen =
                providers.iter().map(|provider| provider.service).filter(|id| visible(*id)).peekable();
            if wanted.as_ref().is_some_and(|wanted| wanted != property) || seen.peek().is_none() {
                continue;
            }
            let name = if kind == TermKind::Property { property } else { feature };
            observers.entry(name).or_default().extend(seen);
            if let Some(unit) = catalog.units.get(signal).filter(|_| name == property || wanted.is_some()) {
                *units.entry(name).or_default().entry(unit).or_default() += 1;
            }
        }
        if kind == TermKind::Class {
            return classes_of(catalog, observers.into_keys());
        }
        let term = |(name, services): (&Name, Vec<ServiceId>)| Self {
            name: if kind == TermKind::Feature {
                catalog.names.features.short(name)
            } else {
                catalog.names.terms.short(name)
            },
            count: BTreeSet::from_iter(services).len(),
            unit: (units.get(name).into_iter().flatten())
                .max_by_key(|(_, count)| **count)
                .map(|(unit, _)| (*unit).clone()),
        };
        observers.into_iter().map(term).collect()
    }
}

fn classes_of<'a>(catalog: &Catalog, features: impl Iterator<Item = &'a Name>) -> Vec<Term> {
    let mut counts: BTreeMap<&Name, usize> = BTreeMap::new();
    for facts in features.filter_map(|feature| catalog.names.facts.get(feature)) {
        facts.classes.iter().for_each(|class| *counts.entry(class).or_default() += 1);
    }
    counts
        .into_iter()
        .map(|(class, count)| Term { name: catalog.names.terms.short(class), count, unit: None })
        .collect()
}
