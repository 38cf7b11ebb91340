//! Which features a selection chooses, and so which instances a request has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::OnceLock;

use eventloom_model::{Name, Request, Selection};

use crate::catalog::{Catalog, Scope};
use crate::constants::constant;
use crate::names::Facts;
use crate::resolve::variable_signals;

/// The key that an instance's matches carry, and the feature that its variable stands for. Without
/// `for each` it has neither.
pub type Instance = (Option<Name>, Option<Name>);

/// The features that SPARQL patterns have chosen, by variable and pattern.
#[derive(Clone, Default)]
pub(crate) struct Selections(BTreeMap<(Name, Name), Chosen>);

#[derive(Clone)]
struct Chosen {
    features: Vec<Name>,
    /// Their chosen names, once they are asked for.
    meanings: OnceLock<BTreeSet<Name>>,
}

impl Selections {
    pub fn insert(&mut self, variable: Name, pattern: Name, features: Vec<Name>) {
        self.0.insert((variable, pattern), Chosen { features, meanings: OnceLock::new() });
    }

    pub fn keep(&mut self, kept: &[(Name, Name)]) {
        self.0.retain(|selection, _| kept.contains(selection));
    }

    /// Clears the cached meanings. Call it when names may have come to mean other features.
    pub fn forget_meanings(&mut self) {
        for chosen in self.0.values_mut() {
            chosen.meanings.take();
        }
    }
}

/// The test that a selection makes of a feature, given by its chosen name.
pub(crate) fn selects<'a>(
    catalog: &'a Catalog,
    selection: &'a Selection,
    variable: &str,
) -> impl Fn(&Name, &Facts) -> bool + use<'a> {
    let class = selection.class.as_ref().map(|class| catalog.names.terms.resolve(class));
    let matching = selection.matching.as_ref().map(|pattern| {
        let chosen = catalog.selections.0.get(&(variable.into(), pattern.clone()))?;
        let meanings = || chosen.features.iter().map(|name| catalog.names.features.resolve(name)).collect();
        Some(chosen.meanings.get_or_init(meanings))
    });
    move |feature, facts| {
        class.as_ref().is_none_or(|class| facts.classes.contains(class))
            && selection.area.as_ref().is_none_or(|area| facts.place.is_some_and(|place| area.holds(place)))
            && matching.is_none_or(|chosen| chosen.is_some_and(|chosen| chosen.contains(feature)))
    }
}

/// Some of a request's instances.
pub struct InstancePage {
    /// Sorted by key. It may be empty although there are further pages.
    pub instances: Vec<Instance>,
    /// The key after which the next page begins. None on the last page.
    pub next: Option<Name>,
}

/// The instances whose keys come `after` this one, among the next `limit` features.
pub(crate) fn page(catalog: &Catalog, request: &Request, after: Option<&Name>, limit: usize) -> InstancePage {
    if request.each.is_none() {
        return InstancePage { instances: vec![(None, None)], next: None };
    }
    let range = (after.map_or(Unbounded, Excluded), Unbounded);
    let of_complex = catalog.complex_features.range::<Name, _>(range);
    let unknown = of_complex.filter(|feature| !catalog.names.facts.contains_key(*feature));
    let mut features: Vec<_> = catalog.names.keys.range::<Name, _>(range).take(limit).collect();
    features.extend(unknown.take(limit).map(|feature| (feature, feature)));
    features.sort();
    let next = features.get(limit.max(1) - 1).map(|(key, _)| Name::clone(key));
    features.retain(|(key, _)| next.as_ref().is_none_or(|next| *key <= next));
    InstancePage { instances: among(catalog, request, features), next }
}

/// The instances at the features in a scope, sorted by key.
pub(crate) fn within(catalog: &Catalog, request: &Request, scope: &Scope) -> Vec<Instance> {
    let mut features = Vec::new();
    for key in scope.keys() {
        features.extend(catalog.names.keys.get_key_value(key));
        if catalog.complex_features.contains(key) && !catalog.names.facts.contains_key(key) {
            features.push((key, key));
        }
    }
    features.sort();
    among(catalog, request, features)
}

/// By constant, the keys of the features that would have an instance if they had that constant. With `only`, of
/// those features alone.
pub(crate) fn lacking_constants(
    catalog: &Catalog,
    request: &Request,
    only: Option<&BTreeSet<Name>>,
) -> BTreeMap<Name, Vec<Name>> {
    let mut lacking = BTreeMap::<Name, Vec<Name>>::new();
    let is_measured = |property: &Name| {
        let first = catalog.providers.range((property.clone(), Name::from(""))..).next();
        first.is_some_and(|((theirs, _), _)| theirs == property)
    };
    let properties: BTreeSet<Name> =
        variable_signals(&request.pattern).map(|one| catalog.names.terms.resolve(&one.property)).collect();
    let (measured, constants): (Vec<_>, Vec<_>) = properties.into_iter().partition(is_measured);
    let Some(each) = request.each.as_ref().filter(|_| !measured.is_empty() && !constants.is_empty()) else {
        return lacking;
    };
    let selects = selects(catalog, &each.selection, &each.variable);
    let mut test = |(key, feature): (&Name, &Name)| {
        let has = |property| {
            catalog.is_observed(property, feature) || constant(catalog, property, feature).is_some()
        };
        if measured.iter().all(has)
            && catalog.names.facts.get(feature).is_some_and(|facts| selects(feature, facts))
        {
            for name in constants.iter().filter(|name| !has(name)) {
                lacking.entry(name.clone()).or_default().push(key.clone());
            }
        }
    };
    match only {
        Some(features) => features.iter().for_each(|feature| test((feature, feature))),
        None => catalog.names.keys.iter().for_each(test),
    }
    lacking
}

/// `features` are pairs of a key and a chosen name.
fn among(catalog: &Catalog, request: &Request, features: Vec<(&Name, &Name)>) -> Vec<Instance> {
    let Some(each) = &request.each else { return Vec::new() };
    let (selects, takes_all) =
        (selects(catalog, &each.selection, &each.variable), each.selection == Selection::default());
    let properties: BTreeSet<Name> =
        variable_signals(&request.pattern).map(|one| catalog.names.terms.resolve(&one.property)).collect();
    let has_instance = |feature: &Name| {
        // Nothing is known of a feature that only complex services mention, so it passes no test.
        (takes_all || catalog.names.facts.get(feature).is_some_and(|facts| selects(feature, facts)))
            && properties.iter().all(|property| {
                catalog.is_observed(property, feature) || constant(catalog, property, feature).is_some()
            })
    };
    let selected = features.into_iter().filter(|(_, feature)| has_instance(feature));
    selected.map(|(key, feature)| (Some(key.clone()), Some(feature.clone()))).collect()
}
