//! Which names mean the same feature or the same property.

mod extend;
mod places;

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Descriptions, Name, Place, is_iri, local_name};
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::extend::Scope;
use self::places::Places;

/// Each group of names that mean one thing goes by the first of them to be registered.
#[derive(Default)]
pub(crate) struct Names {
    pub features: Synonyms,
    /// Properties, and classes of features.
    pub terms: Synonyms,
    /// By a feature's chosen name.
    pub facts: BTreeMap<Name, Facts>,
    /// By a term's chosen name, the terms just above it.
    wider: FxHashMap<Name, BTreeSet<Name>>,
    /// Of those at one place, only the first.
    places: Places,
}

#[derive(Default)]
pub(crate) struct Facts {
    /// With all their superclasses.
    pub classes: BTreeSet<Name>,
    pub place: Option<Place>,
}

#[derive(Default)]
pub(crate) struct Synonyms {
    chosen: FxHashMap<Name, Name>,
    /// The local names that IRIs of different meanings end in.
    shared: BTreeMap<Name, Vec<Name>>,
    /// The names in the services' own signals. They come before all others, so no later one takes their place.
    observed: FxHashSet<Name>,
}

#[derive(Default)]
struct Grouping {
    names: Vec<Name>,
    numbers: FxHashMap<Name, usize>,
    sets: UnionFind<usize>,
    /// How many of the first names are in the services' own signals.
    observed: usize,
}

impl Grouping {
    fn add(&mut self, name: &Name) -> usize {
        *self.numbers.entry(name.clone()).or_insert_with(|| {
            self.names.push(name.clone());
            self.sets.new_set()
        })
    }

    fn join(&mut self, a: &Name, b: &Name) {
        let (a, b) = (self.add(a), self.add(b));
        self.sets.union(a, b);
    }

    /// A plain name joins the IRIs that end in it, provided that they all mean one thing.
    fn finish(mut self) -> Synonyms {
        let mut endings: BTreeMap<Name, Vec<usize>> = BTreeMap::new();
        for (number, name) in self.names.iter().enumerate().filter(|(_, name)| is_iri(name)) {
            endings.entry(local_name(name).into()).or_default().push(number);
        }
        endings.retain(|ending, numbers| {
            let agree = numbers.iter().all(|number| self.sets.equiv(*number, numbers[0]));
            if agree {
                let plain = self.add(ending);
                self.sets.union(plain, numbers[0]);
            }
            !agree
        });
        let mut firsts = vec![None; self.names.len()];
        let observed = self.names[..self.observed].iter().cloned().collect();
        let mut synonyms = Synonyms { observed, ..Synonyms::default() };
        for (number, name) in self.names.iter().enumerate() {
            let first = firsts[self.sets.find_mut(number)].get_or_insert(name);
            synonyms.chosen.insert(name.clone(), (*first).clone());
        }
        for (ending, numbers) in endings {
            let meanings: BTreeSet<Name> =
                numbers.iter().map(|n| synonyms.resolve(&self.names[*n])).collect();
            synonyms.shared.insert(ending, meanings.into_iter().collect());
        }
        synonyms
    }
}

impl Synonyms {
    pub fn get(&self, name: &str) -> Option<&Name> {
        self.chosen.get(name)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.chosen.iter()
    }

    /// An unknown IRI stands for the plain name that it ends in, if that is known, and else for itself.
    pub fn resolve(&self, name: &Name) -> Name {
        let plain = || self.get(local_name(name)).filter(|chosen| !is_iri(chosen));
        self.get(name).or_else(plain).unwrap_or(name).clone()
    }

    /// The shortest name that still means this chosen one alone.
    pub fn short(&self, name: &Name) -> Name {
        let local = local_name(name);
        if self.get(local) == Some(name) { local.into() } else { name.clone() }
    }

    /// The different things that a plain name could mean.
    pub fn meanings(&self, name: &str) -> &[Name] {
        self.shared.get(name).map_or(&[], Vec::as_slice)
    }
}

impl Names {
    pub fn new(descriptions: &Descriptions) -> Self {
        let vocabulary = &descriptions.vocabulary;
        let (mut features, mut terms) = (Grouping::default(), Grouping::default());
        for observed in descriptions.services.iter().flat_map(|service| service.observed()) {
            features.add(&observed.feature);
            terms.add(&observed.property);
        }
        (features.observed, terms.observed) = (features.names.len(), terms.names.len());
        let mut places = Places::default();
        for (name, facts) in &vocabulary.features {
            features.add(name);
            if let Some(place) = facts.place {
                match places.twin(place) {
                    Some((_, twin)) => features.join(twin, name),
                    None => places.insert(place, name.clone()),
                }
            }
            facts.classes.iter().for_each(|class| _ = terms.add(class));
        }
        vocabulary.same.iter().for_each(|(a, b)| features.join(a, b));
        vocabulary.equivalent.iter().for_each(|(a, b)| terms.join(a, b));
        vocabulary.subclasses.iter().for_each(|(a, b)| _ = (terms.add(a), terms.add(b)));

        let mut names =
            Self { features: features.finish(), terms: terms.finish(), places, ..Self::default() };
        for (narrow, wide) in &vocabulary.subclasses {
            names.wider.entry(names.terms.resolve(narrow)).or_default().insert(names.terms.resolve(wide));
        }
        // A plain property name asks for any property that is called so.
        for (ending, meanings) in &names.terms.shared {
            for meaning in meanings {
                names.wider.entry(meaning.clone()).or_default().insert(names.terms.resolve(ending));
            }
        }
        names.facts = names.features.chosen.values().map(|name| (name.clone(), Facts::default())).collect();
        for (name, facts) in &vocabulary.features {
            let classes: Vec<Name> = facts.classes.iter().flat_map(|class| names.with_wider(class)).collect();
            let ours = names.facts.entry(names.features.resolve(name)).or_default();
            ours.classes.extend(classes);
            ours.place = ours.place.or(facts.place);
        }
        names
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
