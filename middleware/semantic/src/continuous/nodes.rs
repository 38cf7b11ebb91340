//! Terms that are cheap to copy and compare, and small graphs of them that outlive one evaluation.

use std::cell::{OnceCell, RefCell};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use oxigraph::model::{NamedNode, Term};
use rustc_hash::FxHashMap;
use spareval::ExpressionTerm;

use crate::view::hash;

/// How the IRIs of observations and matches begin. No loaded graph is searched for them.
pub const LIFTED: &str = "urn:eventloom:observation:";

/// A term in canonical form. Its hash depends on nothing else, so neither does the order of any rows.
#[derive(Clone)]
pub struct Atom(Rc<Inner>);

struct Inner {
    term: Term,
    hash: u64,
    value: OnceCell<ExpressionTerm>,
}

impl Atom {
    pub fn new(term: impl Into<Term>) -> Self {
        let term = term.into();
        Self(Rc::new(Inner { hash: hash(&term), term, value: OnceCell::new() }))
    }

    pub fn iri(iri: impl Into<String>) -> Self {
        Self::new(NamedNode::new_unchecked(iri))
    }

    pub fn term(&self) -> &Term {
        &self.0.term
    }

    pub fn value(&self) -> ExpressionTerm {
        self.0.value.get_or_init(|| self.0.term.clone().into()).clone()
    }

    pub fn rank(&self) -> u64 {
        self.0.hash
    }

    /// The rest of its IRI, if that begins so.
    pub fn after(&self, start: &str) -> Option<&str> {
        if let Term::NamedNode(iri) = self.term() { iri.as_str().strip_prefix(start) } else { None }
    }

    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }
}

impl PartialEq for Atom {
    fn eq(&self, other: &Self) -> bool {
        self.0.hash == other.0.hash && (Rc::ptr_eq(&self.0, &other.0) || self.0.term == other.0.term)
    }
}

impl Eq for Atom {}

impl Hash for Atom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// A subject, with its predicates and objects.
pub struct Node {
    pub subject: Atom,
    pub says: Vec<(Atom, Atom)>,
}

/// By object, the places of the nodes that have it.
type ByObject = FxHashMap<Atom, Vec<usize>>;

#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Rc<Node>>,
    by_subject: FxHashMap<Atom, usize>,
    /// By predicate, made when first needed.
    by_object: RefCell<FxHashMap<Atom, ByObject>>,
}

#[expect(clippy::mutable_key_type, reason = "an atom's cell is a cache, and no part of its hash")]
impl Nodes {
    /// Adds a node, unless its subject is there already.
    pub fn add(&mut self, node: Rc<Node>) {
        if *self.by_subject.entry(node.subject.clone()).or_insert(self.nodes.len()) == self.nodes.len() {
            self.nodes.push(node);
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// `step` is called for each node that is looked at.
    pub fn find(&self, wanted: [Option<&Atom>; 3], step: impl Fn(), mut found: impl FnMut([&Atom; 3])) {
        let [subject, predicate, object] = wanted;
        let mut look = |place: usize| {
            step();
            let node = &self.nodes[place];
            for (own, value) in &node.says {
                if predicate.is_none_or(|p| p == own) && object.is_none_or(|o| o == value) {
                    found([&node.subject, own, value]);
                }
            }
        };
        match (subject, predicate.zip(object)) {
            (Some(subject), _) => self.by_subject.get(subject).into_iter().for_each(|place| look(*place)),
            (None, Some((predicate, object))) => {
                let mut indexes = self.by_object.borrow_mut();
                let index = indexes.entry(predicate.clone()).or_insert_with(|| self.index(predicate));
                index.get(object).into_iter().flatten().for_each(|place| look(*place));
            }
            (None, None) => (0..self.nodes.len()).for_each(look),
        }
    }

    fn index(&self, predicate: &Atom) -> ByObject {
        let mut index = ByObject::default();
        for (place, node) in self.nodes.iter().enumerate() {
            let objects = node.says.iter().filter(|(own, _)| own == predicate);
            objects.for_each(|(_, object)| index.entry(object.clone()).or_default().push(place));
        }
        index
    }
}
