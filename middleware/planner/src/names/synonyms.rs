//! Groups of names that mean one thing, regrouped only around the names that a write touches.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Name, is_iri, local_name};
use indexmap::IndexSet;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxBuildHasher;

use crate::NameMap;

/// Where the descriptions use a name. A group is named after the member whose mention sorts first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mention {
    /// In a signal of the service that has this place in the order of registration.
    Observed { order: u64, column: u32 },
    /// In the facts of this feature.
    Stated(Name),
    /// In a relation between two names, counted in their order.
    Related(usize),
}

#[derive(Default)]
pub(crate) struct Synonyms {
    /// For each name that is mentioned, and each local name that is not shared, its group's name.
    chosen: NameMap<Name>,
    mentions: BTreeSet<(Name, Mention)>,
    /// The names that are declared to mean the same, in both directions.
    links: BTreeMap<Name, Vec<Name>>,
    /// Each IRI that is mentioned, after its local name.
    endings: BTreeSet<(Name, Name)>,
    /// The local names that IRIs of different meanings end in.
    shared: BTreeSet<Name>,
}

/// Whole groups, which no change joins to a name outside them.
#[derive(Default)]
pub(super) struct Region {
    pub names: BTreeSet<Name>,
    /// The local names among them that stay shared, because of IRIs outside the region.
    still_shared: BTreeSet<Name>,
}

/// What regrouping changed.
#[derive(Default)]
pub(super) struct Regrouped {
    /// The names that have joined a group or are no longer known.
    pub new_or_gone: Vec<Name>,
    /// The names whose group goes by another name now, each with the former one.
    pub renamed: BTreeMap<Name, Name>,
    /// Whether a local name has become shared, or is no longer.
    pub has_changed_sharing: bool,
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
        let local = self.chosen.get_key_value(local_name(name));
        local.filter(|(_, chosen)| *chosen == name).map_or(name, |(local, _)| local).clone()
    }

    /// The different things that a plain name could mean. Sorted.
    pub fn meanings(&self, name: &str) -> Vec<Name> {
        let iris = self.shared.get(name).into_iter().flat_map(|ending| self.ending_in(ending));
        Vec::from_iter(iris.map(|iri| self.resolve(iri)).collect::<BTreeSet<_>>())
    }

    /// The local name of a known IRI, if it shares that with an IRI of another meaning.
    pub(super) fn shared_ending(&self, name: &Name) -> Option<&Name> {
        self.shared.get(local_name(name)).filter(|_| is_iri(name) && self.is_mentioned(name))
    }

    /// The places in the order of registration of the services whose signals use a name.
    pub fn observers<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = u64> {
        self.mentions_of(name).map_while(|mention| match mention {
            Mention::Observed { order, .. } => Some(*order),
            _ => None,
        })
    }

    fn mentions_of<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Mention> {
        let from = self.mentions.range((name.clone(), Mention::Observed { order: 0, column: 0 })..);
        from.take_while(move |(own, _)| own == name).map(|(_, mention)| mention)
    }

    fn is_mentioned(&self, name: &Name) -> bool {
        self.mentions_of(name).next().is_some()
    }

    fn ending_in<'a>(&'a self, ending: &'a Name) -> impl Iterator<Item = &'a Name> {
        let from = self.endings.range((ending.clone(), Name::default())..);
        from.take_while(move |(own, _)| own == ending).map(|(_, iri)| iri)
    }

    /// Records a use of a name. Like the other changes, this takes effect with [`Self::regroup`].
    pub(super) fn mention(&mut self, name: &Name, mention: Mention) {
        self.mentions.insert((name.clone(), mention));
        if is_iri(name) {
            self.endings.insert((local_name(name).into(), name.clone()));
        }
    }

    pub(super) fn forget(&mut self, name: &Name, mention: Mention) {
        self.mentions.remove(&(name.clone(), mention));
        if is_iri(name) && !self.is_mentioned(name) {
            self.endings.remove(&(local_name(name).into(), name.clone()));
        }
    }

    /// Declares that two names mean the same.
    pub(super) fn link(&mut self, a: &Name, b: &Name) {
        self.links.entry(a.clone()).or_default().push(b.clone());
        self.links.entry(b.clone()).or_default().push(a.clone());
    }

    /// All names that are mentioned.
    pub(super) fn whole_region(&self) -> Region {
        let names =
            self.mentions.iter().map(|(name, _)| name).chain(self.endings.iter().map(|(local, _)| local));
        Region { names: names.cloned().collect(), ..Region::default() }
    }

    /// The names whose group may change with those in `open`. `twins` gives further names that may mean the same.
    pub(super) fn region(&self, mut open: Vec<Name>, mut twins: impl FnMut(&Name) -> Vec<Name>) -> Region {
        let mut region = Region::default();
        while !open.is_empty() {
            while let Some(name) = open.pop() {
                if region.names.insert(name.clone()) {
                    open.extend(self.links.get(&name).into_iter().flatten().cloned());
                    open.extend(twins(&name));
                    open.extend(is_iri(&name).then(|| local_name(&name).into()));
                    region.still_shared.insert(name);
                }
            }
            // Every sensor's feature may end in one local name, so its IRIs are left out wherever that is safe.
            region.still_shared.retain(|ending| {
                let outside = || self.ending_in(ending).filter(|iri| !region.names.contains(*iri));
                let mut meanings = outside().map(|iri| self.get(iri));
                let stays = meanings.next().is_some_and(|first| meanings.any(|other| other != first));
                if !stays {
                    open.extend(outside().cloned());
                }
                stays
            });
        }
        region
    }

    /// Works out the groups in a region. `twins` are further pairs that mean the same. A plain name joins
    /// the IRIs that end in it, provided that they all mean one thing.
    pub(super) fn regroup(&mut self, region: &Region, twins: &[(Name, Name)]) -> Regrouped {
        let first_mention = |name| Some((self.mentions_of(name).next()?, name));
        let mut mentioned: Vec<_> = region.names.iter().filter_map(first_mention).collect();
        mentioned.sort();
        let mut groups = Groups::default();
        for (_, name) in mentioned {
            groups.add(name);
        }
        let linked = region.names.iter().filter_map(|name| self.links.get_key_value(name));
        let links = linked.flat_map(|(name, others)| others.iter().map(move |other| (name, other)));
        for (a, b) in links.chain(twins.iter().map(|(a, b)| (a, b))) {
            groups.join(a, b);
        }

        let mut regrouped = Regrouped::default();
        for ending in region.names.difference(&region.still_shared) {
            let iris: Vec<&Name> = self.ending_in(ending).collect();
            let is_shared = iris.iter().any(|iri| groups.first(iri) != groups.first(iris[0]));
            if let Some(iri) = iris.first().filter(|_| !is_shared) {
                groups.join(ending, iri);
            }
            regrouped.has_changed_sharing |=
                if is_shared { self.shared.insert(ending.clone()) } else { self.shared.remove(ending) };
        }
        for name in &region.names {
            let new = groups.first(name);
            let old = match new {
                Some(new) => self.chosen.insert(name.clone(), new.clone()),
                None => self.chosen.swap_remove(name),
            };
            match (old, new) {
                (Some(old), Some(new)) if old != *new => _ = regrouped.renamed.insert(name.clone(), old),
                (Some(_), None) | (None, Some(_)) => regrouped.new_or_gone.push(name.clone()),
                _ => {}
            }
        }
        regrouped
    }
}

/// Disjoint sets of names, each of which knows the first of its names to be added.
#[derive(Default)]
struct Groups {
    names: IndexSet<Name, FxBuildHasher>,
    sets: UnionFind<usize>,
    /// By a set's representative.
    firsts: Vec<usize>,
}

impl Groups {
    /// Gives the representative of its set.
    fn add(&mut self, name: &Name) -> usize {
        let (number, is_new) = self.names.insert_full(name.clone());
        if is_new {
            self.firsts.push(self.sets.new_set());
        }
        self.sets.find_mut(number)
    }

    fn join(&mut self, a: &Name, b: &Name) {
        let (a, b) = (self.add(a), self.add(b));
        self.sets.union(a, b);
        self.firsts[self.sets.find_mut(a)] = self.firsts[a].min(self.firsts[b]);
    }

    fn first(&self, name: &Name) -> Option<&Name> {
        Some(&self.names[self.firsts[self.sets.find(self.names.get_index_of(name)?)]])
    }
}
