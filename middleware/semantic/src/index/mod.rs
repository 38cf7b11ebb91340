//! The model derived from the triples, kept up to date by rereading only what a write touches.

mod delta;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use eventloom_model::{BadInput, Delta, Descriptions, FeatureFacts, Name, Service, composed, local_name};
use indexmap::IndexSet;
use oxigraph::model::{NamedOrBlankNode, Quad};
use rustc_hash::FxBuildHasher;

use crate::chunked::ChunkedMap;
use crate::read::{self, Facts};
use crate::view::{View, hash};
use crate::walk::{Walk, marks};
use crate::{Written, aliases, subclasses};

struct Entry {
    node: NamedOrBlankNode,
    facts: Facts,
    /// The marks of the triples that were looked up to read them.
    marks: Box<[u64]>,
    /// Grows with the order of registration, and stays when earlier entries go. It is stored.
    rank: u64,
}

/// An entry's key. It is in the order of the ranks, which in a restored index need not be distinct.
type Place = u64;

/// A secondary key by which entries are found.
#[derive(Clone, Copy, Hash)]
enum Clue<'a> {
    Node(&'a NamedOrBlankNode),
    /// Of a service, be it offered or still waiting for its leaves.
    Id(&'a str),
    LocalName(&'a str),
    /// A property or a class.
    Term(&'a str),
    /// The local name of a term that has an equivalent.
    Ending(&'a str),
    /// One whose classes or place are given.
    Feature(&'a str),
    Mark(u64),
}

/// A point in a registry's history. It keeps what was registered then, so hold it only during a write.
#[derive(Clone)]
pub struct Revision(pub(crate) Arc<Index>);

impl PartialEq for Revision {
    fn eq(&self, other: &Self) -> bool {
        self.0.writes == other.0.writes
    }
}

/// One version of the index. It shares all unchanged data with the previous version.
#[derive(Default)]
pub struct Index {
    /// The nodes that say something, the earliest first.
    entries: ChunkedMap<Place, Arc<Entry>>,
    /// The hash of each clue, with each entry that has it.
    clues: ChunkedMap<(u64, Place), ()>,
    /// How many writes have changed a triple.
    writes: u64,
    last_place: Place,
    /// A copy of everything, so it is made only if it is asked for.
    descriptions: OnceLock<Arc<Descriptions>>,
}

/// What to do about a description that a write breaks.
#[derive(Clone, Copy)]
enum OnFlaw<'a> {
    /// Refuse the write, and look for the line in this text.
    Refuse(&'a str),
    /// For what is stored already, which nobody could correct if it were refused.
    Withdraw,
}

impl Entry {
    fn clues(&self) -> impl Iterator<Item = Clue<'_>> {
        let names = self.facts.id.iter().flat_map(|id| [Clue::Id(id), Clue::LocalName(local_name(id))]);
        let equivalent = self.facts.equivalent.iter().flat_map(|(a, b)| [a, b]);
        (names.chain([Clue::Node(&self.node)]))
            .chain(self.facts.terms().map(|term| Clue::Term(term)))
            .chain(equivalent.map(|term| Clue::Ending(local_name(term))))
            .chain(self.facts.features.iter().map(|(name, _)| Clue::Feature(name)))
            .chain(self.marks.iter().copied().map(Clue::Mark))
    }
}

impl Index {
    /// The entries that have a clue, the earliest first.
    fn find(&self, clue: Clue) -> impl Iterator<Item = (Place, &Entry)> {
        let wanted = hash(clue);
        let found = self.clues.iter_from((wanted, 0)).take_while(move |((own, _), ())| *own == wanted);
        let entries = found
            .map(|((_, place), ())| (*place, &**self.entries.get(*place).expect("a clue has its entry")));
        entries.filter(move |(_, entry)| match clue {
            Clue::Node(node) => entry.node == *node,
            Clue::Id(id) => entry.facts.id.as_deref() == Some(id),
            Clue::LocalName(name) => entry.facts.id.as_deref().map(local_name) == Some(name),
            Clue::Term(_) | Clue::Ending(_) | Clue::Feature(_) | Clue::Mark(_) => true,
        })
    }

    /// Only a restored index can have two with one id. The later counts.
    fn entry(&self, clue: Clue) -> Option<&Entry> {
        self.find(clue).last().map(|(_, entry)| entry)
    }

    pub fn node(&self, id: &str) -> Option<&NamedOrBlankNode> {
        self.entry(Clue::Id(id)).map(|entry| &entry.node)
    }

    pub fn service(&self, id: &str) -> Option<&Service> {
        self.entry(Clue::Id(id))?.facts.service.as_deref()
    }

    /// The services that have this id or local name.
    pub fn called(&self, name: &str) -> impl Iterator<Item = &Service> {
        let found = self.find(Clue::Id(name)).chain(self.find(Clue::LocalName(name)));
        found.filter_map(|(_, entry)| entry.facts.service.as_deref())
    }

    /// The id and node of each, offered or not, the earliest first.
    pub fn services(&self) -> impl Iterator<Item = (&Name, &NamedOrBlankNode)> {
        self.entries.iter().filter_map(|(_, entry)| Some((entry.facts.id.as_ref()?, &entry.node)))
    }

    pub fn rank(&self, node: &NamedOrBlankNode) -> Option<u64> {
        self.entry(Clue::Node(node)).map(|entry| entry.rank)
    }

    /// The index of stored triples, from their subjects and those subjects' ranks, the earliest first.
    pub fn restore(
        view: &View,
        subjects: &[(NamedOrBlankNode, Option<u64>)],
    ) -> Result<(Self, Written), BadInput> {
        let ranked = subjects.iter().map(|(subject, rank)| (subject, Some(rank.unwrap_or_default())));
        Self::default().rereading(view, ranked, OnFlaw::Withdraw)
    }

    /// The id of the service that a node describes.
    pub fn id_of(&self, node: &NamedOrBlankNode) -> Option<&Name> {
        self.entry(Clue::Node(node))?.facts.id.as_ref()
    }

    pub fn is_service(&self, node: &NamedOrBlankNode) -> bool {
        self.id_of(node).is_some()
    }

    /// The id that is `name`, or else the only one that has it as its local name.
    pub fn resolve(&self, name: &str) -> Option<&Name> {
        let name = &*composed(name);
        let only = || {
            let mut found = self.find(Clue::LocalName(name));
            found.next().filter(|_| found.next().is_none()).map(|(_, entry)| entry)
        };
        self.entry(Clue::Id(name)).or_else(only)?.facts.id.as_ref()
    }

    /// The index of `view`, which differs from this one's by `changes`.
    pub fn after(
        &self,
        view: &View,
        changes: &[(&Quad, bool)],
        text: &str,
    ) -> Result<(Self, Written), BadInput> {
        self.rereading(
            view,
            self.stale(changes).into_iter().map(|subject| (subject, None)),
            OnFlaw::Refuse(text),
        )
    }

    /// Reads these nodes again. Each comes with its stored rank, if it is being restored.
    fn rereading<'a>(
        &self,
        view: &View,
        subjects: impl Iterator<Item = (&'a NamedOrBlankNode, Option<u64>)>,
        on_flaw: OnFlaw,
    ) -> Result<(Self, Written), BadInput> {
        let mut next = Self { entries: self.entries.clone(), clues: self.clues.clone(), ..Self::default() };
        let mut last_place = self.last_place;
        let mut last_rank = self.entries.iter().next_back().map_or(0, |(_, entry)| entry.rank);
        let (walk, mut reread) = (Walk::new(view), BTreeSet::new());
        for (subject, stored_rank) in subjects {
            let node = walk.node(subject.clone());
            let facts = read::facts(&node).or_else(|flaw| match on_flaw {
                OnFlaw::Refuse(text) if !flaw.can_wait => Err(flaw.locate(&node, text)),
                _ => {
                    node.warn(format!("{node} cannot be used as a service: {flaw}"));
                    Ok(Facts { id: read::service_id(&node).ok(), is_candidate: true, ..Facts::default() })
                }
            })?;
            let (marks, old) = (walk.take_marks(), self.find(Clue::Node(subject)).next());
            if let Some((place, entry)) = old {
                next.remove(place, entry);
                reread.insert(place);
            }
            if !facts.is_empty() {
                (last_place, last_rank) = (last_place + 1, last_rank + 1);
                let (place, rank) = old
                    .map_or((last_place, stored_rank.unwrap_or(last_rank)), |(place, entry)| {
                        (place, entry.rank)
                    });
                next.insert(place, Entry { node: subject.clone(), facts, marks, rank });
                reread.insert(place);
            }
        }
        (next.writes, next.last_place) = (self.writes + 1, last_place);
        if matches!(on_flaw, OnFlaw::Refuse(_)) {
            next.check_ids(&reread)?;
            if next.may_have_more_above(self, &reread) {
                subclasses::check_hierarchy(next.descriptions())?;
            }
        }
        let changed = next.services_at(&reread).filter(|new| self.service(&new.id) != Some(new));
        let removed = self.services_at(&reread).filter(|old| next.service(&old.id).is_none());
        let written = Written {
            services: changed.map(|service| service.id.clone()).collect(),
            removed: removed.map(|service| service.id.clone()).collect(),
            warnings: walk.take_warnings(),
        };
        Ok((next, written))
    }

    /// The subjects of the changes, and then the nodes whose reading looked at any of them.
    fn stale<'a>(&'a self, changes: &[(&'a Quad, bool)]) -> IndexSet<&'a NamedOrBlankNode, FxBuildHasher> {
        let touched: BTreeSet<u64> = changes.iter().flat_map(|(triple, _)| marks(triple)).collect();
        let dependent: BTreeMap<Place, &Entry> =
            touched.into_iter().flat_map(|mark| self.find(Clue::Mark(mark))).collect();
        let subjects = changes.iter().map(|(triple, _)| &triple.subject);
        subjects.chain(dependent.into_values().map(|entry| &entry.node)).collect()
    }

    fn insert(&mut self, place: Place, entry: Entry) {
        entry.clues().for_each(|clue| self.clues.insert((hash(clue), place), ()));
        self.entries.insert(place, entry.into());
    }

    fn remove(&mut self, place: Place, entry: &Entry) {
        entry.clues().for_each(|clue| self.clues.remove((hash(clue), place)));
        self.entries.remove(place);
    }

    fn facts_at(&self, places: &BTreeSet<Place>) -> impl Iterator<Item = &Facts> {
        places.iter().filter_map(|place| self.entries.get(*place)).map(|entry| &entry.facts)
    }

    fn services_at(&self, places: &BTreeSet<Place>) -> impl Iterator<Item = &Service> {
        self.facts_at(places).filter_map(|facts| facts.service.as_deref())
    }

    /// Whether a write at these places can have put more terms above another. Most cannot, and need no check.
    fn may_have_more_above(&self, before: &Self, places: &BTreeSet<Place>) -> bool {
        let (old, new) = (before.relations_at(places), self.relations_at(places));
        let shares_an_ending = |term: &Name| {
            before.find(Clue::Term(term)).next().is_none()
                && self.find(Clue::Ending(local_name(term))).next().is_some()
        };
        // Without an equivalence, IRIs of one meaning may come to have two.
        !new.is_subset(&old)
            || old.difference(&new).any(|(_, is_equivalence)| *is_equivalence)
            || self.facts_at(places).flat_map(Facts::terms).any(shares_an_ending)
    }

    /// The pairs of terms that are related there, each with whether they are equivalent.
    fn relations_at(&self, places: &BTreeSet<Place>) -> BTreeSet<(&(Name, Name), bool)> {
        let subclasses = self.facts_at(places).flat_map(|facts| &facts.subclasses);
        let equivalent = self.facts_at(places).flat_map(|facts| &facts.equivalent);
        subclasses.map(|pair| (pair, false)).chain(equivalent.map(|pair| (pair, true))).collect()
    }

    fn check_ids(&self, places: &BTreeSet<Place>) -> Result<(), BadInput> {
        for id in self.facts_at(places).filter_map(|facts| facts.id.as_ref()) {
            let mut nodes = self.find(Clue::Id(id)).map(|(_, entry)| &entry.node);
            if let (Some(first), Some(second)) = (nodes.next(), nodes.next()) {
                let cause = format!("{first} and {second} both have the id \"{id}\"");
                return Err(BadInput::new(cause, "give one of them another el:id, or remove it"));
            }
        }
        Ok(())
    }

    pub fn descriptions(&self) -> &Arc<Descriptions> {
        self.descriptions.get_or_init(|| {
            let mut all = self.summary();
            all.vocabulary.equivalent.extend(aliases::equivalent());
            all.into()
        })
    }

    pub fn delta_since(&self, earlier: &Self) -> Delta {
        delta::between(earlier, self)
    }

    fn summary(&self) -> Descriptions {
        let mut all = Descriptions::default();
        let vocabulary = &mut all.vocabulary;
        for facts in self.entries.iter().map(|(_, entry)| &entry.facts) {
            all.services.extend(facts.service.as_deref().cloned());
            for (name, feature) in &facts.features {
                merge(vocabulary.features.entry(name.clone()).or_default(), feature);
            }
            vocabulary.same.extend(facts.same.iter().cloned());
            vocabulary.equivalent.extend(facts.equivalent.iter().cloned());
            vocabulary.subclasses.extend(facts.subclasses.iter().cloned());
        }
        all
    }
}

/// Adds what a later entry says of a feature.
fn merge(known: &mut FeatureFacts, later: &FeatureFacts) {
    known.classes.extend(later.classes.iter().cloned());
    known.place = later.place.or(known.place);
}
