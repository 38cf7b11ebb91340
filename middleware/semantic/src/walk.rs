//! Typed traversal of descriptions, on sophia's graph and term traits.
//!
//! Edges are followed by key, so that every spelling in `ontology/aliases.ttl` works. A walk notes
//! what it has looked at, and a later write reads again only the descriptions that it touches.

use std::borrow::Cow;
use std::cell::RefCell;
use std::convert::Infallible;
use std::fmt;
use std::rc::Rc;

use eventloom_model::{Name, composed};
use indexmap::IndexMap;
use oxigraph::model::{self as ox, NamedOrBlankNode};
use rustc_hash::{FxBuildHasher, FxHashMap};
use sophia::api::graph::{GResult, Graph};
use sophia::api::term::matcher::{Any, TermMatcher};
use sophia::api::term::{BnodeId, IriRef, SimpleTerm, Term};
use sophia::api::triple::Triple;

use crate::aliases;
use crate::read::Flaw;
use crate::terms::shorten;
use crate::view::{View, as_subject, hash};

/// How many nodes' edges a walk keeps at hand.
const MOST_CACHED: usize = 1_024;

type Value = SimpleTerm<'static>;

/// A language tag does not matter to any description, and is left behind.
fn to_sophia(term: ox::Term) -> Value {
    let iri = |iri: String| IriRef::new_unchecked(iri.into());
    match term {
        ox::Term::NamedNode(node) => SimpleTerm::Iri(iri(node.into_string())),
        ox::Term::BlankNode(node) => SimpleTerm::BlankNode(BnodeId::new_unchecked(node.into_string().into())),
        ox::Term::Literal(literal) => SimpleTerm::LiteralDatatype(
            literal.value().to_owned().into(),
            iri(literal.datatype().as_str().into()),
        ),
    }
}

fn from_sophia<T: Term + ?Sized>(term: &T) -> Option<NamedOrBlankNode> {
    let named = term.iri().map(|iri| ox::NamedNode::new_unchecked(iri.as_str()).into());
    named.or_else(|| term.bnode_id().map(|id| ox::BlankNode::new_unchecked(id.as_str()).into()))
}

impl Graph for View {
    type Triple<'x> = [Value; 3];
    type Error = Infallible;

    fn triples(&self) -> impl Iterator<Item = GResult<Self, [Value; 3]>> + '_ {
        self.triples_matching(Any, Any, Any)
    }

    fn triples_matching<'s, 't, S, P, O>(
        &'s self,
        subjects: S,
        predicates: P,
        objects: O,
    ) -> impl Iterator<Item = GResult<Self, Self::Triple<'s>>> + 't
    where
        's: 't,
        S: TermMatcher + 't,
        P: TermMatcher + 't,
        O: TermMatcher + 't,
    {
        let subject = subjects.constant().and_then(from_sophia);
        let predicate = predicates.constant().and_then(Term::iri);
        let object = objects.constant().and_then(from_sophia);
        let found = self.merged(self.quads(
            subject.as_ref().map(NamedOrBlankNode::as_ref),
            predicate.as_ref().map(|iri| ox::NamedNodeRef::new_unchecked(iri.as_str())),
            object.as_ref().map(|node| node.as_ref().into()),
            None,
        ));
        drop(predicate);
        (found.map(|triple| [triple.subject.into(), triple.predicate.into(), triple.object].map(to_sophia)))
            .filter(move |[s, p, o]| subjects.matches(s) && predicates.matches(p) && objects.matches(o))
            .map(Ok)
    }
}

/// The values of one node under one key.
struct Edge {
    /// The first spelling that was found.
    predicate: Value,
    values: Vec<Value>,
}

type Edges = IndexMap<Cow<'static, str>, Edge, FxBuildHasher>;

pub struct Walk<'a> {
    graph: &'a View,
    edges: RefCell<FxHashMap<String, Rc<Edges>>>,
    looked_at: RefCell<Vec<u64>>,
    warnings: RefCell<Vec<String>>,
}

#[derive(Clone)]
pub struct Node<'a> {
    walk: &'a Walk<'a>,
    term: Value,
}

/// The marks that a walk leaves when it looks for this triple, from either end.
pub fn marks(triple: &ox::Quad) -> impl Iterator<Item = u64> {
    let label = |node: &NamedOrBlankNode| match node {
        NamedOrBlankNode::NamedNode(node) => hash(node.as_str()),
        NamedOrBlankNode::BlankNode(node) => hash(node.as_str()),
    };
    let backward = |node| hash((&*aliases::key(triple.predicate.as_str()), label(&node)));
    std::iter::once(label(&triple.subject)).chain(as_subject(&triple.object).map(backward))
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a View) -> Self {
        Self { graph, edges: RefCell::default(), looked_at: RefCell::default(), warnings: RefCell::default() }
    }

    pub fn node(&self, term: impl Into<ox::Term>) -> Node<'_> {
        Node { walk: self, term: to_sophia(term.into()) }
    }

    /// The nodes of a class, in the order of a document.
    pub fn instances(&self, class: &str) -> Vec<Node<'_>> {
        let class = to_sophia(crate::terms::expand(class).into());
        let found = self.graph.triples_matching(Any, [sophia::api::ns::rdf::type_], [class]);
        found.flatten().map(|triple| Node { walk: self, term: triple.to_s() }).collect()
    }

    /// The marks of what was looked at since the last call.
    pub fn take_marks(&self) -> Box<[u64]> {
        let mut marks = self.looked_at.take();
        marks.sort_unstable();
        marks.dedup();
        marks.into()
    }

    pub fn take_warnings(&self) -> Vec<String> {
        self.warnings.take()
    }
}

impl<'a> Node<'a> {
    /// Its IRI or its blank node's label.
    fn label(&self) -> Option<&str> {
        match &self.term {
            SimpleTerm::BlankNode(id) => Some(id.as_str()),
            _ => self.iri(),
        }
    }

    pub fn iri(&self) -> Option<&str> {
        match &self.term {
            SimpleTerm::Iri(iri) => Some(iri.as_str()),
            _ => None,
        }
    }

    /// A literal's text.
    pub fn text(&self) -> Option<&str> {
        match &self.term {
            SimpleTerm::LiteralDatatype(text, _) => Some(text),
            _ => None,
        }
    }

    /// What its IRI is read as.
    pub fn key(&self) -> Option<Cow<'static, str>> {
        self.iri().map(aliases::key)
    }

    pub fn subject(&self) -> Option<NamedOrBlankNode> {
        from_sophia(&self.term)
    }

    fn edges(&self) -> Rc<Edges> {
        let Some(label) = self.label() else { return Rc::default() };
        self.walk.looked_at.borrow_mut().push(hash(label));
        if let Some(edges) = self.walk.edges.borrow().get(label) {
            return edges.clone();
        }
        let mut edges = Edges::default();
        for [_, predicate, value] in self.walk.graph.triples_matching([&self.term], Any, Any).flatten() {
            let key = predicate.iri().map(|iri| aliases::key(iri.as_str())).unwrap_or_default();
            edges.entry(key).or_insert(Edge { predicate, values: Vec::new() }).values.push(value);
        }
        let edges = Rc::new(edges);
        let mut cached = self.walk.edges.borrow_mut();
        if cached.len() >= MOST_CACHED {
            // A node with many edges is costly to read, and may be one that all descriptions refer to.
            cached.retain(|_, edges| {
                edges.values().map(|edge| edge.values.len()).sum::<usize>() >= MOST_CACHED
            });
        }
        cached.insert(label.into(), edges.clone());
        edges
    }

    pub fn keys(&self) -> Vec<Cow<'static, str>> {
        self.edges().keys().cloned().collect()
    }

    /// How the description spells `key` here.
    pub fn spelling(&self, key: &str) -> String {
        let edges = self.edges();
        let predicate = edges.get(key).and_then(|edge| edge.predicate.iri());
        predicate.map_or_else(|| key.into(), |iri| shorten(iri.as_str()))
    }

    pub fn has(&self, key: &str) -> bool {
        self.edges().contains_key(key)
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        let (walk, edges) = (self.walk, self.edges());
        let edge = edges.get_index_of(key);
        (0..).map_while(move |at| Some(Self { walk, term: edges[edge?].values.get(at)?.clone() }))
    }

    pub fn one(&self, key: &str) -> Result<Option<Self>, Flaw> {
        let mut values = self.all(key);
        let Some(first) = values.next() else { return Ok(None) };
        match values.find(|other| *other != first) {
            None => Ok(Some(first)),
            Some(other) => {
                let cause = format!("{} has two values, {first} and {other}", self.spelling(key));
                Err(Flaw::new(cause, "keep one; in an update, DELETE the old value").about(&other))
            }
        }
    }

    /// The one value under `key`, through `read`. Its error says what the value must be.
    pub fn get<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Self) -> Result<T, &'static str>,
    ) -> Result<Option<T>, Flaw> {
        self.one(key)?.map(|value| read(&value).map_err(|form| self.misfit(key, &value, form))).transpose()
    }

    pub fn misfit(&self, key: &str, value: &Self, form: &str) -> Flaw {
        Flaw::new(format!("{} cannot be {value}", self.spelling(key)), format!("give {form}")).about(value)
    }

    /// The nodes that have this one under `key`.
    pub fn referrers(&self, key: &str) -> impl Iterator<Item = Self> {
        let walk = self.walk;
        walk.looked_at.borrow_mut().extend(self.label().map(|label| hash((key, hash(label)))));
        let spellings = if self.term.is_literal() { &[] } else { aliases::spellings(key) };
        (spellings.iter())
            .flat_map(move |iri| {
                walk.graph.triples_matching(Any, [IriRef::new_unchecked(iri.as_str())], [&self.term])
            })
            .flatten()
            .map(move |triple| Self { walk, term: triple.to_s() })
    }

    pub fn is_a(&self, key: &str) -> bool {
        self.all("rdf:type").any(|class| class.key().is_some_and(|class| class == key))
    }

    /// The name that it stands for in the model, where accents have one spelling.
    pub fn name(&self) -> Option<Name> {
        let name = |text: &str| Name::from(composed(text));
        let given = self.all("el:name").filter_map(|given| given.text().map(name)).min();
        given.or_else(|| self.text().or(self.iri()).map(name))
    }

    pub fn warn(&self, warning: String) {
        self.walk.warnings.borrow_mut().push(warning);
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.term == other.term
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.iri(), self.text()) {
            (Some(iri), _) => f.write_str(&shorten(iri)),
            (_, Some(text)) => write!(f, "\"{text:.80}\""),
            _ => f.write_str("[...]"),
        }
    }
}
