//! The graphs that one query or update is matched against.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::rc::Rc;

use eventloom_model::BadInput;
use oxigraph::model::vocab::rdf;
use oxigraph::model::{GraphName, GraphNameRef, NamedNode, NamedNodeRef, NamedOrBlankNode, Term, Triple};
use rustc_hash::FxHashSet;
use spareval::{InternalQuad, QueryableDataset};
use spargebra::algebra::QueryDataset;

use super::limiter::{Held, Limiter};
use super::live::Live;
use crate::terms::{self, canonical};
use crate::view::{View, as_subject, graph_term};

/// The graphs that the protocol's parameters name. With none, the text decides.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// Merged into the default graph.
    pub default: Vec<String>,
    pub named: Vec<String>,
}

impl Dataset {
    pub(super) fn parse(&self) -> Result<Option<QueryDataset>, BadInput> {
        let iris =
            |names: &[String]| names.iter().map(|name| terms::iri(name)).collect::<Result<Vec<_>, _>>();
        let dataset = QueryDataset { default: iris(&self.default)?, named: Some(iris(&self.named)?) };
        Ok((!self.default.is_empty() || !self.named.is_empty()).then_some(dataset))
    }
}

/// The evaluator is never told of `FROM`: it would repeat a triple that stands in two of the graphs.
pub struct Graphs<'a> {
    view: &'a View,
    limiter: &'a Limiter,
    /// Those that make up the default graph, if not all do.
    default: Option<Rc<FxHashSet<GraphName>>>,
    /// Those that `GRAPH` can reach, if it cannot reach all.
    named: Option<Rc<BTreeSet<NamedNode>>>,
    live: Option<&'a Live<'a>>,
    /// A further predicate whose triples are found under `rdf:type`.
    also_type: Option<Term>,
}

type Found<'a> = Box<dyn Iterator<Item = (Triple, Option<Term>)> + 'a>;

fn iri(term: &Term) -> Option<NamedNodeRef<'_>> {
    if let Term::NamedNode(iri) = term { Some(iri.as_ref()) } else { None }
}

impl<'a> Graphs<'a> {
    /// The default graph is the merge of all graphs, and of `live`.
    pub fn all(view: &'a View, limiter: &'a Limiter, live: Option<&'a Live<'a>>) -> Self {
        Self { view, limiter, default: None, named: None, live, also_type: None }
    }

    /// For `matching`, in which `a` finds a class however it was given. JSON and CSV store theirs as
    /// `el:class`: a stored type such as `sosa:Sensor` would make the feature a service.
    pub fn for_selection(view: &'a View, limiter: &'a Limiter) -> Self {
        Self { also_type: Some(terms::expand("el:class").into()), ..Self::all(view, limiter, None) }
    }

    /// The default graph is the unnamed one.
    pub fn apart(view: &'a View, limiter: &'a Limiter) -> Self {
        let default = Some(Rc::new(FxHashSet::from_iter([GraphName::DefaultGraph])));
        Self { default, ..Self::all(view, limiter, None) }
    }

    pub fn chosen(view: &'a View, limiter: &'a Limiter, dataset: QueryDataset) -> Self {
        let default = Some(Rc::new(dataset.default.into_iter().map(GraphName::from).collect()));
        let named = dataset.named.map(|named| Rc::new(named.into_iter().collect()));
        Self { default, named, ..Self::all(view, limiter, None) }
    }

    /// For a continuous query, whose `FROM` adds to the unnamed graph.
    pub fn with_unnamed(view: &'a View, limiter: &'a Limiter, dataset: Option<&QueryDataset>) -> Self {
        let from = dataset.map(|dataset| &dataset.default).filter(|graphs| !graphs.is_empty());
        let graphs = |from: &Vec<NamedNode>| {
            from.iter().cloned().map(GraphName::from).chain([GraphName::DefaultGraph]).collect()
        };
        let named = dataset.and_then(|dataset| dataset.named.as_ref()).filter(|graphs| !graphs.is_empty());
        let named = named.map(|named| Rc::new(named.iter().cloned().collect()));
        Self { default: from.map(graphs).map(Rc::new), named, ..Self::all(view, limiter, None) }
    }

    pub fn reachable(&self) -> &BTreeSet<NamedNode> {
        self.named.as_deref().unwrap_or(self.view.graphs())
    }

    /// `None` if a term cannot stand where it does.
    pub fn find(&self, terms: [Option<&Term>; 3], graph: Option<Option<&Term>>) -> Option<Found<'a>> {
        let [subject, predicate, object] = terms;
        let subject = subject.map_or(Some(None), |term| as_subject(term).map(Some))?;
        let predicate = predicate.map_or(Some(None), |term| iri(term).map(Some))?;
        let (view, limiter) = (self.view, self.limiter);
        let quads = |graph: Option<GraphNameRef>| {
            let subject = subject.as_ref().map(NamedOrBlankNode::as_ref);
            view.quads(subject, predicate, object.map(Term::as_ref), graph).inspect(move |_| limiter.step())
        };
        let unnamed = |triple| (triple, None);
        Some(match (graph, self.default.clone()) {
            (Some(None), None) => {
                let live = self.live.map(|live| live.matching(terms, limiter)).into_iter().flatten();
                Box::new(view.merged(quads(None)).chain(live).map(unnamed))
            }
            (Some(None), Some(graphs)) if graphs.len() <= 1 => {
                Box::new(quads(Some(graphs.iter().next()?.as_ref())).map(Triple::from).map(unnamed))
            }
            (Some(None), Some(graphs)) => Box::new(
                view.merged(quads(None).filter(move |q| graphs.contains(&q.graph_name))).map(unnamed),
            ),
            (name, _) => {
                let name = name.flatten().map_or(Some(None), |term| iri(term).map(Some))?;
                let named = self.named.clone();
                Box::new(quads(name.map(GraphNameRef::from)).filter_map(move |quad| {
                    let GraphName::NamedNode(name) = &quad.graph_name else { return None };
                    named.as_ref().is_none_or(|named| named.contains(name)).then_some(())?;
                    let graph = graph_term(quad.graph_name.as_ref()).map(Term::from);
                    Some((quad.into(), graph))
                }))
            }
        })
    }
}

impl<'a> QueryableDataset<'a> for Graphs<'a> {
    type InternalTerm = Held<'a>;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Held<'a>>,
        predicate: Option<&Held<'a>>,
        object: Option<&Held<'a>>,
        graph_name: Option<Option<&Held<'a>>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Held<'a>>, Infallible>> + use<'a> {
        let limiter = self.limiter;
        limiter.step();
        let terms = [subject, predicate, object].map(|held| held.map(Held::term));
        let graph = graph_name.map(|name| name.map(Held::term));
        let also_type = self.also_type.as_ref().filter(|_| terms[1].and_then(iri) == Some(rdf::TYPE));
        let classes = also_type.and_then(|other| self.find([terms[0], Some(other), terms[2]], graph));
        let typed = |(triple, graph): (Triple, _)| (Triple { predicate: rdf::TYPE.into(), ..triple }, graph);
        let found = self.find(terms, graph).into_iter().flatten();
        found.chain(classes.into_iter().flatten().map(typed)).map(move |(triple, graph)| {
            Ok(InternalQuad {
                subject: limiter.hold(triple.subject.into()),
                predicate: limiter.hold(triple.predicate.into()),
                object: limiter.hold(triple.object),
                graph_name: graph.map(|graph| limiter.hold(graph)),
            })
        })
    }

    fn internal_named_graphs(&self) -> impl Iterator<Item = Result<Held<'a>, Infallible>> + use<'a> {
        let names = self.reachable().iter().map(|name| Ok(self.limiter.hold(name.clone().into())));
        names.collect::<Vec<_>>().into_iter()
    }

    fn contains_internal_graph_name(&self, name: &Held<'a>) -> Result<bool, Infallible> {
        Ok(matches!(name.term(), Term::NamedNode(name) if self.reachable().contains(name)))
    }

    fn internalize_term(&self, term: Term) -> Result<Held<'a>, Infallible> {
        Ok(self.limiter.hold(canonical(term)))
    }

    fn externalize_term(&self, held: Held<'a>) -> Result<Term, Infallible> {
        Ok(held.term().clone())
    }
}
