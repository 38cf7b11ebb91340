//! Which names mean the same feature or the same property, and what is known of each feature.

mod places;
mod synonyms;

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Descriptions, FeatureFacts, Name, Place, Service};
use rustc_hash::FxHashSet;

use self::places::Places;
use self::synonyms::{Mention, Region, Regrouped, Synonyms};

/// Groups of synonyms. Each group's canonical (*chosen*) name is the first of them to be registered.
#[derive(Default)]
pub(crate) struct Names {
    pub features: Synonyms,
    /// Properties, and classes of features.
    pub terms: Synonyms,
    /// By a feature's chosen name, with all superclasses of its classes.
    pub facts: BTreeMap<Name, Facts>,
    /// The chosen name of each feature, by the key of its instances.
    pub keys: BTreeMap<Name, Name>,
    /// As the descriptions give them.
    stated: BTreeMap<Name, Facts>,
    places: Places,
    /// Pairs of a term and a wider one, as the descriptions give them.
    subclasses: BTreeSet<(Name, Name)>,
    /// By a term's chosen name, the terms just above it.
    wider: BTreeMap<Name, BTreeSet<Name>>,
    /// The names that have gained or lost a mention since the last [`Self::regroup`].
    touched_features: Vec<Name>,
    touched_terms: Vec<Name>,
}

#[derive(Default)]
pub(crate) struct Facts {
    /// Sorted.
    pub classes: Box<[Name]>,
    pub place: Option<Place>,
}

/// What [`Names::regroup`] changed, if every term that stays means what it did.
pub(crate) struct Renaming {
    /// Every spelling of the features that were touched.
    pub features: BTreeSet<Name>,
    /// The names among them that stand for another chosen name now, each with the former one.
    pub renamed: BTreeMap<Name, Name>,
    /// The terms that are new or gone.
    pub terms: BTreeSet<Name>,
}

impl Names {
    /// Each service's place in the order of registration is its index.
    pub fn new(descriptions: &Descriptions) -> Self {
        let vocabulary = &descriptions.vocabulary;
        let mut names = Self { subclasses: vocabulary.subclasses.clone(), ..Self::default() };
        for (service, order) in descriptions.services.iter().zip(0..) {
            names.add_service(service, order);
        }
        for (feature, facts) in &vocabulary.features {
            names.state(feature, Some(facts));
        }
        relate(&mut names.features, &vocabulary.same, &BTreeSet::new());
        relate(&mut names.terms, &vocabulary.equivalent, &vocabulary.subclasses);
        (names.touched_features, names.touched_terms) = Default::default();
        names.terms.regroup(&names.terms.whole_region(), &[]);
        names.index_wider();
        let all = names.features.whole_region();
        names.regroup_features(&all);
        names
    }

    /// Adds a service's names. Like the other changes, this takes effect with [`Self::regroup`].
    pub fn add_service(&mut self, service: &Service, order: u64) {
        self.note_service(service, order, Synonyms::mention);
    }

    pub fn remove_service(&mut self, service: &Service, order: u64) {
        self.note_service(service, order, Synonyms::forget);
    }

    fn note_service(&mut self, service: &Service, order: u64, note: fn(&mut Synonyms, &Name, Mention)) {
        for (observed, column) in service.observed().iter().zip(0..) {
            note(&mut self.features, &observed.feature, Mention::Observed { order, column });
            note(&mut self.terms, &observed.property, Mention::Observed { order, column });
            self.touched_features.push(observed.feature.clone());
            self.touched_terms.push(observed.property.clone());
        }
    }

    /// Replaces what is said of a feature.
    pub fn state(&mut self, feature: &Name, facts: Option<&FeatureFacts>) {
        if let Some(old) = self.stated.remove(feature) {
            self.note_facts(feature, &old, Synonyms::forget);
            if let Some(place) = old.place {
                self.places.remove(place, feature);
                self.touched_features.extend(self.places.twins(place).cloned());
            }
        }
        if let Some(FeatureFacts { classes, place }) = facts {
            let new = Facts { classes: classes.iter().cloned().collect(), place: *place };
            self.note_facts(feature, &new, Synonyms::mention);
            if let Some(place) = new.place {
                self.places.insert(place, feature.clone());
            }
            self.stated.insert(feature.clone(), new);
        }
    }

    fn note_facts(&mut self, feature: &Name, facts: &Facts, note: fn(&mut Synonyms, &Name, Mention)) {
        note(&mut self.features, feature, Mention::Stated(feature.clone()));
        for class in &facts.classes {
            note(&mut self.terms, class, Mention::Stated(feature.clone()));
        }
        self.touched_features.push(feature.clone());
        self.touched_terms.extend(facts.classes.iter().cloned());
    }

    /// Updates to the state that [`Self::new`] would give, recomputing only the groups that were touched. None if a
    /// term has come to mean something else, which concerns all services and all features.
    pub fn regroup(&mut self) -> Option<Renaming> {
        let region = self.terms.region(std::mem::take(&mut self.touched_terms), |_| Vec::new());
        let terms = self.terms.regroup(&region, &[]);
        let touched = std::mem::take(&mut self.touched_features);
        let region = self.feature_region(touched);
        if terms.has_changed_sharing || !terms.renamed.is_empty() {
            self.index_wider();
            let mut all = self.features.whole_region();
            all.names.extend(region.names);
            self.regroup_features(&all);
            return None;
        }
        for term in &terms.new_or_gone {
            self.wider.remove(term);
            self.put_under_ending(term);
        }
        let renamed = self.regroup_features(&region).renamed;
        Some(Renaming { features: region.names, renamed, terms: terms.new_or_gone.into_iter().collect() })
    }

    fn feature_region(&self, touched: Vec<Name>) -> Region {
        let mut seen = BTreeSet::new();
        self.features.region(touched, |feature| {
            let place = self.place_of(feature).filter(|place| seen.insert(*place));
            place.into_iter().flat_map(|place| self.places.twins(place)).cloned().collect()
        })
    }

    fn place_of(&self, feature: &Name) -> Option<Place> {
        self.stated.get(feature)?.place
    }

    fn regroup_features(&mut self, region: &Region) -> Regrouped {
        // Each is compared only with the first at a place, so that a row of near places is not one place.
        let (mut firsts, mut twins) = (Places::default(), Vec::new());
        for feature in &region.names {
            let Some(place) = self.place_of(feature) else { continue };
            let first = firsts.twins(place).next().cloned();
            match first {
                Some(first) => twins.push((first, feature.clone())),
                None => firsts.insert(place, feature.clone()),
            }
        }
        let regrouped = self.features.regroup(region, &twins);
        for name in &region.names {
            self.facts.remove(name);
            self.keys.remove(name);
        }
        for name in &region.names {
            let Some(chosen) = self.features.get(name) else { continue };
            if chosen == name {
                self.keys.insert(self.features.short(chosen), chosen.clone());
            }
            let stated = self.stated.get(name);
            let classes = stated.into_iter().flat_map(|facts| &facts.classes);
            let mut classes: BTreeSet<Name> = classes.flat_map(|class| self.with_wider(class)).collect();
            let facts = self.facts.entry(chosen.clone()).or_default();
            classes.extend(std::mem::take(&mut facts.classes));
            facts.classes = classes.into_iter().collect();
            facts.place = facts.place.or(stated.and_then(|facts| facts.place));
        }
        regrouped
    }

    fn index_wider(&mut self) {
        self.wider.clear();
        for (narrow, wide) in &self.subclasses {
            self.wider.entry(self.terms.resolve(narrow)).or_default().insert(self.terms.resolve(wide));
        }
        for term in self.terms.pairs().map(|(term, _)| term.clone()).collect::<Vec<_>>() {
            self.put_under_ending(&term);
        }
    }

    /// A plain property name asks for any property that is called so.
    fn put_under_ending(&mut self, term: &Name) {
        if let Some(ending) = self.terms.shared_ending(term) {
            self.wider.entry(self.terms.resolve(term)).or_default().insert(self.terms.resolve(ending));
        }
    }

    /// A term, and every term above it.
    pub fn with_wider(&self, term: &Name) -> Vec<Name> {
        let mut found = vec![self.terms.resolve(term)];
        let (mut next, mut seen) = (0, FxHashSet::default());
        while let Some(term) = found.get(next) {
            for wide in self.wider.get(term).into_iter().flatten() {
                if *wide != found[0] && seen.insert(wide) {
                    found.push(wide.clone());
                }
            }
            next += 1;
        }
        found
    }
}

/// Takes in the pairs of names that mean the `same`, and those that are related in some `other` way.
fn relate(synonyms: &mut Synonyms, same: &BTreeSet<(Name, Name)>, other: &BTreeSet<(Name, Name)>) {
    for (number, name) in same.iter().chain(other).flat_map(|(a, b)| [a, b]).enumerate() {
        synonyms.mention(name, Mention::Related(number));
    }
    for (a, b) in same {
        synonyms.link(a, b);
    }
}
