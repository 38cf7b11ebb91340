//! The store as one reader sees it: its quads with a patch over them.
//!
//! A patch is a draft of a write, or a parsed document. It keeps the order in which its quads were given.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use indexmap::IndexMap;
use oxigraph::model::{
    GraphName, GraphNameRef, NamedNode, NamedNodeRef, NamedOrBlankNode, NamedOrBlankNodeRef, Quad, Term,
    TermRef, Triple,
};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::store::Store;

#[derive(Clone)]
pub struct View {
    store: Arc<Store>,
    /// Whether each of these is there, whatever the store says. In the order of first mention.
    patch: IndexMap<Quad, bool, FxBuildHasher>,
    /// Places in `patch`, by the hash of a position in a quad and the term there.
    places: FxHashMap<u64, Vec<u32>>,
    /// The named graphs, the empty ones too.
    graphs: Arc<BTreeSet<NamedNode>>,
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

pub fn graph_term(graph: GraphNameRef<'_>) -> Option<TermRef<'_>> {
    if let GraphNameRef::NamedNode(name) = graph { Some(name.into()) } else { None }
}

impl View {
    pub fn new() -> Self {
        Self::over(Store::default(), Arc::default())
    }

    pub fn over(store: Store, graphs: Arc<BTreeSet<NamedNode>>) -> Self {
        Self { store: store.into(), patch: IndexMap::default(), places: FxHashMap::default(), graphs }
    }

    pub fn set(&mut self, quad: Quad, present: bool) {
        if present {
            self.create(&quad.graph_name);
        }
        let slots = [
            Some(slot(0, quad.subject.as_ref().into())),
            Some(slot(1, quad.predicate.as_ref().into())),
            Some(slot(2, quad.object.as_ref())),
            graph_term(quad.graph_name.as_ref()).map(|graph| slot(3, graph)),
        ];
        if let (place, None) = self.patch.insert_full(quad, present) {
            for slot in slots.into_iter().flatten() {
                self.places.entry(slot).or_default().push(place as u32);
            }
        }
    }

    pub fn graphs(&self) -> &BTreeSet<NamedNode> {
        &self.graphs
    }

    pub fn has_graph(&self, graph: &GraphName) -> bool {
        !matches!(graph, GraphName::NamedNode(name) if !self.graphs.contains(name))
    }

    pub fn create(&mut self, graph: &GraphName) {
        if let GraphName::NamedNode(name) = graph
            && !self.graphs.contains(name)
        {
            Arc::make_mut(&mut self.graphs).insert(name.clone());
        }
    }

    pub fn clear(&mut self, graph: &GraphName) {
        let quads: Vec<_> = self.within(graph).collect();
        quads.into_iter().for_each(|quad| self.set(quad, false));
    }

    pub fn drop_graph(&mut self, graph: &GraphName) {
        self.clear(graph);
        if let GraphName::NamedNode(name) = graph {
            Arc::make_mut(&mut self.graphs).remove(name);
        }
    }

    pub fn contains(&self, quad: &Quad) -> bool {
        self.patch.get(quad).copied().unwrap_or_else(|| self.store.contains(quad))
    }

    /// With no graph, those of all graphs.
    pub fn quads<'a>(
        &'a self,
        subject: Option<NamedOrBlankNodeRef<'_>>,
        predicate: Option<NamedNodeRef<'_>>,
        object: Option<TermRef<'_>>,
        graph: Option<GraphNameRef<'_>>,
    ) -> impl Iterator<Item = Quad> + use<'a> {
        let stored =
            self.store.quads(subject, predicate, object, graph).filter(|quad| !self.patch.contains_key(quad));
        let terms =
            [subject.map(TermRef::from), predicate.map(TermRef::from), object, graph.and_then(graph_term)];
        let terms = terms.into_iter().filter(|_| !self.patch.is_empty());
        let shortest = (0..).zip(terms).filter_map(|(position, term)| Some(slot(position, term?)));
        let shortest = shortest
            .map(|slot| self.places.get(&slot).map_or(&[][..], Vec::as_slice))
            .min_by_key(|l| l.len());
        let count = shortest.map_or(self.patch.len(), <[u32]>::len);
        let wanted = (count > 0).then(|| {
            let (subject, predicate) = (subject.map(|s| s.into_owned()), predicate.map(|p| p.into_owned()));
            (subject, predicate, object.map(Term::from), graph.map(GraphName::from))
        });
        let patched = (0..count).filter_map(move |at| {
            let (quad, present) = self.patch.get_index(shortest.map_or(at, |list| list[at] as usize))?;
            let (subject, predicate, object, graph) = wanted.as_ref()?;
            let fits = subject.as_ref().is_none_or(|subject| *subject == quad.subject)
                && predicate.as_ref().is_none_or(|predicate| *predicate == quad.predicate)
                && object.as_ref().is_none_or(|object| *object == quad.object)
                && graph.as_ref().is_none_or(|graph| *graph == quad.graph_name);
            (*present && fits).then(|| quad.clone())
        });
        stored.chain(patched)
    }

    /// The triples of these quads. One that stands in several graphs comes once.
    pub fn merged<I: Iterator<Item = Quad>>(&self, quads: I) -> impl Iterator<Item = Triple> + use<I> {
        let mut seen = (!self.graphs.is_empty()).then(FxHashSet::default);
        quads.map(Triple::from).filter(move |triple| seen.as_mut().is_none_or(|s| s.insert(triple.clone())))
    }

    pub fn within<'a>(&'a self, graph: &GraphName) -> impl Iterator<Item = Quad> + use<'a> {
        self.quads(None, None, None, Some(graph.as_ref()))
    }

    pub fn about(&self, subject: &NamedOrBlankNode) -> Vec<Quad> {
        self.quads(Some(subject.as_ref()), None, None, None).collect()
    }

    pub fn is_subject(&self, node: &NamedOrBlankNode) -> bool {
        self.quads(Some(node.as_ref()), None, None, None).next().is_some()
    }

    pub fn is_object(&self, node: &NamedOrBlankNode) -> bool {
        self.quads(None, None, Some(node.as_ref().into()), None).next().is_some()
    }

    /// The quads that the patch holds. For a document, these are all.
    pub fn added(&self) -> impl Iterator<Item = &Quad> {
        self.patch.iter().filter(|(_, present)| **present).map(|(quad, _)| quad)
    }

    pub fn patch_size(&self) -> usize {
        self.patch.len()
    }

    /// How this differs from the view that it was cloned from: each quad, and whether it is new.
    pub fn changes_since(&self, earlier: &Self) -> Vec<(&Quad, bool)> {
        let entries = self.patch.iter().map(|(quad, present)| (quad, *present));
        entries.filter(|(quad, present)| earlier.contains(quad) != *present).collect()
    }

    /// The same quads, with the patch applied to the store.
    pub fn settled(&self) -> Self {
        let mut store = Store::clone(&self.store);
        for (quad, present) in &self.patch {
            if *present { store.insert(quad) } else { store.remove(quad) }
        }
        Self::over(store, self.graphs.clone())
    }

    /// The same quads in a new store, which lacks the terms that none of them has any more.
    pub fn rebuilt(&self) -> Self {
        let mut store = Store::default();
        self.quads(None, None, None, None).for_each(|quad| store.insert(&quad));
        Self::over(store, self.graphs.clone())
    }
}
