//! A set of quads in about 60 bytes each, besides their terms. It is copy-on-write, so a reader keeps its own snapshot
//! at no cost.

mod dictionary;

use oxigraph::model::{GraphName, GraphNameRef, NamedNodeRef, NamedOrBlankNodeRef, Quad, TermRef};

use crate::chunked::ChunkedMap;
use dictionary::{Dictionary, TermId};

/// The numbers of a quad's subject, predicate, object and graph.
type Ids = [TermId; 4];

const GRAPH: usize = 3;
/// In the place of a graph's number.
const UNNAMED: TermId = TermId::MAX;
/// The positions by which each index is sorted. The last has only the quads of named graphs.
const ORDERS: [[usize; 4]; 4] = [[0, 1, 2, 3], [1, 2, 0, 3], [2, 0, 1, 3], [3, 0, 1, 2]];

#[derive(Clone, Default)]
pub struct Store {
    terms: Dictionary,
    /// Each key is a quad's four numbers, in its index's order. One integer compares fastest.
    indexes: [ChunkedMap<u128, ()>; 4],
}

fn key(order: [usize; 4], ids: Ids) -> u128 {
    order.into_iter().fold(0, |key, position| key << 32 | u128::from(ids[position]))
}

fn ids(order: [usize; 4], key: u128) -> Ids {
    let mut ids = Ids::default();
    for (shift, position) in [96, 64, 32, 0].into_iter().zip(order) {
        ids[position] = (key >> shift) as TermId;
    }
    ids
}

/// None if `id_of` does not know one of its terms.
fn numbered(quad: &Quad, mut id_of: impl FnMut(TermRef<'_>) -> Option<TermId>) -> Option<Ids> {
    let (subject, predicate) = (id_of(quad.subject.as_ref().into())?, id_of(quad.predicate.as_ref().into())?);
    Some([subject, predicate, id_of(quad.object.as_ref())?, graph_id(quad.graph_name.as_ref(), id_of)?])
}

fn graph_id(graph: GraphNameRef<'_>, id_of: impl FnOnce(TermRef<'_>) -> Option<TermId>) -> Option<TermId> {
    match graph {
        GraphNameRef::DefaultGraph => Some(UNNAMED),
        GraphNameRef::NamedNode(name) => id_of(name.into()),
        GraphNameRef::BlankNode(name) => id_of(name.into()),
    }
}

impl Store {
    pub fn insert(&mut self, quad: &Quad) {
        if let Some(ids) = numbered(quad, |term| Some(self.terms.intern(term))) {
            self.places(ids).for_each(|(index, key)| index.insert(key, ()));
        }
    }

    pub fn remove(&mut self, quad: &Quad) {
        if let Some(ids) = numbered(quad, |term| self.terms.id(term)) {
            self.places(ids).for_each(|(index, key)| index.remove(key));
        }
    }

    pub fn contains(&self, quad: &Quad) -> bool {
        numbered(quad, |term| self.terms.id(term))
            .is_some_and(|ids| self.indexes[0].get(key(ORDERS[0], ids)).is_some())
    }

    /// With no graph, those of all graphs.
    pub fn quads<'a>(
        &'a self,
        subject: Option<NamedOrBlankNodeRef<'_>>,
        predicate: Option<NamedNodeRef<'_>>,
        object: Option<TermRef<'_>>,
        graph: Option<GraphNameRef<'_>>,
    ) -> impl Iterator<Item = Quad> + use<'a> {
        let id = |term: Option<TermRef>| term.map_or(Some(None), |term| self.terms.id(term).map(Some));
        let wanted = || {
            let graph =
                graph.map_or(Some(None), |graph| graph_id(graph, |term| self.terms.id(term)).map(Some));
            Some([id(subject.map(Into::into))?, id(predicate.map(Into::into))?, id(object)?, graph?])
        };
        wanted().map(|wanted| self.matching(wanted)).into_iter().flatten().map(|ids| self.quad(ids))
    }

    fn matching(&self, wanted: [Option<TermId>; 4]) -> impl Iterator<Item = Ids> {
        let known = |number: &usize| ORDERS[*number].iter().take_while(|at| wanted[**at].is_some()).count();
        let usable = if wanted[GRAPH] == Some(UNNAMED) { GRAPH } else { ORDERS.len() };
        // Of equals, the first is taken.
        let number = (0..usable).rev().max_by_key(known).unwrap_or_default();
        let (order, prefix) = (ORDERS[number], &ORDERS[number][..known(&number)]);
        let bound = |open| {
            key(order, std::array::from_fn(|at| wanted[at].filter(|_| prefix.contains(&at)).unwrap_or(open)))
        };
        let (first, last) = (bound(TermId::MIN), bound(TermId::MAX));
        (self.indexes[number].iter_from(first).take_while(move |(key, ())| *key <= last))
            .map(move |(key, ())| ids(order, *key))
            .filter(move |ids| {
                ids.iter().zip(wanted).all(|(id, wanted)| wanted.is_none_or(|wanted| wanted == *id))
            })
    }

    /// The indexes that have a quad, each with its key there.
    fn places(&mut self, ids: Ids) -> impl Iterator<Item = (&mut ChunkedMap<u128, ()>, u128)> {
        let count = if ids[GRAPH] == UNNAMED { GRAPH } else { ORDERS.len() };
        self.indexes.iter_mut().zip(ORDERS.map(|order| key(order, ids))).take(count)
    }

    fn quad(&self, [subject, predicate, object, graph]: Ids) -> Quad {
        let node = |id| {
            oxigraph::model::NamedOrBlankNode::try_from(self.terms.term(id)).expect("it came in as a node")
        };
        let graph = if graph == UNNAMED { GraphName::DefaultGraph } else { node(graph).into() };
        Quad::new(node(subject), self.terms.iri(predicate), self.terms.term(object), graph)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use oxigraph::model::{BlankNode, Literal, NamedNode, Term};
    use rand::prelude::*;

    use super::*;

    fn any_quad(random: &mut StdRng) -> Quad {
        let mut iri = |count: u32| NamedNode::new_unchecked(format!("urn:t:{}", random.gen_range(0..count)));
        let (subject, predicate, other, graph) = (iri(60), iri(4), iri(60), iri(3));
        let text = other.as_str().to_owned();
        let objects: [Term; 6] = [
            other.into(),
            BlankNode::new_unchecked(text.replace(':', "")).into(),
            Literal::new_simple_literal(&text).into(),
            Literal::new_simple_literal("").into(),
            Literal::new_language_tagged_literal_unchecked(&text, "da").into(),
            Literal::new_typed_literal(&text, predicate.clone()).into(),
        ];
        let graph = if random.gen_bool(0.5) { GraphName::DefaultGraph } else { graph.into() };
        Quad::new(subject, predicate, objects.choose(random).unwrap().clone(), graph)
    }

    fn texts(quads: impl Iterator<Item = Quad>) -> BTreeSet<String> {
        quads.map(|quad| quad.to_string()).collect()
    }

    #[test]
    fn every_pattern_finds_what_oxigraph_finds_and_a_copy_stays_as_it_was() {
        let (mut store, peer) = (Store::default(), oxigraph::store::Store::new().unwrap());
        let (mut random, mut held, mut copies) = (StdRng::seed_from_u64(1), Vec::new(), Vec::new());
        for step in 0..4_000 {
            let quad = any_quad(&mut random);
            store.insert(&quad);
            peer.insert(&quad).unwrap();
            held.push(quad);
            if step % 3 == 0 {
                let gone = held.choose(&mut random).unwrap();
                store.remove(gone);
                peer.remove(gone).unwrap();
                assert!(!store.contains(gone));
            }
            copies.extend((step % 1_000 == 0).then(|| (store.clone(), texts(peer.iter().flatten()))));
        }
        for (number, quad) in held.iter().enumerate().take(160) {
            let has = |position: usize| number >> position & 1 == 1;
            let (s, p) = (has(0).then(|| quad.subject.as_ref()), has(1).then(|| quad.predicate.as_ref()));
            let (o, g) = (has(2).then(|| quad.object.as_ref()), has(3).then(|| quad.graph_name.as_ref()));
            assert_eq!(texts(store.quads(s, p, o, g)), texts(peer.quads_for_pattern(s, p, o, g).flatten()));
            assert_eq!(store.contains(quad), peer.contains(quad).unwrap());
        }
        assert!(copies.into_iter().all(|(copy, then)| texts(copy.quads(None, None, None, None)) == then));
    }
}
