//! The store as one reader sees it: oxigraph's triples with a patch over them.
//!
//! A patch is a draft of a write, a write that waits for older readers to finish, a parsed
//! document, or the live figures of one query. None of these leaves a trace in the store, which
//! never frees what it has once held.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexMap;
use oxigraph::model::{
    GraphNameRef, NamedNode, NamedNodeRef, NamedOrBlankNode, NamedOrBlankNodeRef, Term, TermRef, Triple,
};
use oxigraph::store::Store;
use rustc_hash::{FxBuildHasher, FxHashMap};

const INFALLIBLE: &str = "a store in memory has no I/O to fail";

#[derive(Clone)]
pub struct View {
    store: Store,
    /// Whether each of these is there, whatever the store says. In the order of first mention.
    patch: IndexMap<Triple, bool, FxBuildHasher>,
    /// Places in `patch`, by the hash of a position in a triple and the term there.
    places: FxHashMap<u64, Vec<u32>>,
}

fn slot(position: u8, term: TermRef<'_>) -> u64 {
    hash((position, term))
}

pub fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

pub fn as_subject(term: &Term) -> Option<NamedOrBlankNode> {
    term.clone().try_into().ok()
}

impl View {
    pub fn new() -> Self {
        Self::over(Store::new().expect(INFALLIBLE))
    }

    fn over(store: Store) -> Self {
        Self { store, patch: IndexMap::default(), places: FxHashMap::default() }
    }

    pub fn set(&mut self, triple: Triple, present: bool) {
        let slots = [
            slot(0, triple.subject.as_ref().into()),
            slot(1, triple.predicate.as_ref().into()),
            slot(2, triple.object.as_ref()),
        ];
        if let (place, None) = self.patch.insert_full(triple, present) {
            slots.into_iter().for_each(|slot| self.places.entry(slot).or_default().push(place as u32));
        }
    }

    pub fn contains(&self, triple: &Triple) -> bool {
        let stored = || self.store.contains(triple.as_ref().in_graph(GraphNameRef::DefaultGraph));
        self.patch.get(triple).copied().unwrap_or_else(|| stored().expect(INFALLIBLE))
    }

    pub fn matching<'a>(
        &'a self,
        subject: Option<NamedOrBlankNodeRef<'_>>,
        predicate: Option<NamedNodeRef<'_>>,
        object: Option<TermRef<'_>>,
    ) -> impl Iterator<Item = Triple> + use<'a> {
        let stored =
            (self.store.quads_for_pattern(subject, predicate, object, Some(GraphNameRef::DefaultGraph)))
                .map(|quad| Triple::from(quad.expect(INFALLIBLE)))
                .filter(|triple| !self.patch.contains_key(triple));
        let terms = [subject.map(TermRef::from), predicate.map(TermRef::from), object];
        let shortest = (0..).zip(terms).filter_map(|(position, term)| Some(slot(position, term?)));
        let shortest = shortest
            .map(|slot| self.places.get(&slot).map_or(&[][..], Vec::as_slice))
            .min_by_key(|l| l.len());
        let wanted: Option<(Option<NamedOrBlankNode>, Option<NamedNode>, Option<Term>)> =
            shortest.filter(|places| !places.is_empty()).map(|_| {
                (subject.map(|s| s.into_owned()), predicate.map(|p| p.into_owned()), object.map(Term::from))
            });
        let patched = (0..shortest.map_or(self.patch.len(), <[u32]>::len)).filter_map(move |at| {
            let (triple, present) = self.patch.get_index(shortest.map_or(at, |list| list[at] as usize))?;
            let fits = wanted.as_ref().is_none_or(|(subject, predicate, object)| {
                subject.as_ref().is_none_or(|subject| *subject == triple.subject)
                    && predicate.as_ref().is_none_or(|predicate| *predicate == triple.predicate)
                    && object.as_ref().is_none_or(|object| *object == triple.object)
            });
            (*present && fits).then(|| triple.clone())
        });
        stored.chain(patched)
    }

    pub fn about(&self, subject: &NamedOrBlankNode) -> Vec<Triple> {
        self.matching(Some(subject.as_ref()), None, None).collect()
    }

    pub fn is_subject(&self, node: &NamedOrBlankNode) -> bool {
        self.matching(Some(node.as_ref()), None, None).next().is_some()
    }

    pub fn is_object(&self, node: &NamedOrBlankNode) -> bool {
        self.matching(None, None, Some(node.as_ref().into())).next().is_some()
    }

    /// The triples that the patch holds. For a document, these are all.
    pub fn added(&self) -> impl Iterator<Item = &Triple> {
        self.patch.iter().filter(|(_, present)| **present).map(|(triple, _)| triple)
    }

    pub fn patch_size(&self) -> usize {
        self.patch.len()
    }

    /// How this differs from the view that it was cloned from: each triple, and whether it is new.
    pub fn changes_since(&self, earlier: &Self) -> Vec<(&Triple, bool)> {
        let entries = self.patch.iter().map(|(triple, present)| (triple, *present));
        entries.filter(|(triple, present)| earlier.contains(triple) != *present).collect()
    }

    /// Writes the patch to the store. This view does not change by that, but older ones would.
    pub fn settled(&self) -> Self {
        let mut transaction = self.store.start_transaction().expect(INFALLIBLE);
        for (triple, present) in &self.patch {
            let quad = triple.as_ref().in_graph(GraphNameRef::DefaultGraph);
            if *present { transaction.insert(quad) } else { transaction.remove(quad) }
        }
        transaction.commit().expect(INFALLIBLE);
        Self::over(self.store.clone())
    }

    /// The same triples in a new store.
    pub fn rebuilt(&self) -> Self {
        let fresh = Self::new();
        let mut transaction = fresh.store.start_transaction().expect(INFALLIBLE);
        for triple in self.matching(None, None, None) {
            transaction.insert(triple.as_ref().in_graph(GraphNameRef::DefaultGraph));
        }
        transaction.commit().expect(INFALLIBLE);
        fresh
    }
}
