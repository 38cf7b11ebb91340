//! A snapshot of the registry, possibly filtered, for queries and for reading graphs.

use eventloom_model::{BadInput, Timestamp};
use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::model::{GraphName, NamedOrBlankNode, Quad, Term};
use rustc_hash::FxHashSet;

use crate::aliases::key;
use crate::registry::Snapshot;
use crate::sparql::{self, Answer, Dataset, FigureSource, QueryError, answer};
use crate::view::View;
use crate::{replace, terms};

/// A snapshot of the registry. Later writes do not change it.
pub struct Reader(pub(crate) Snapshot);

impl Reader {
    /// Only the descriptions of the services whose ids pass, with their properties and features.
    pub fn limited_to(self, may_see: impl Fn(&str) -> bool) -> Self {
        let Snapshot { view, index, .. } = &self.0;
        let (seen, hidden): (Vec<_>, Vec<_>) = index.services().partition(|(id, _)| may_see(id));
        let hidden: FxHashSet<&NamedOrBlankNode> = hidden.into_iter().map(|(_, node)| node).collect();
        let mut part = View::new();
        for (id, _) in seen {
            let quads = replace::description(view, index, id, |node| hidden.contains(node));
            quads.into_iter().for_each(|quad| part.set(quad, true));
        }
        Self(Snapshot { view: part.into(), ..self.0 })
    }

    /// Answers a SPARQL query in the best form that an `Accept` header allows. `live` gives the live figures
    /// that the query asks for, and the time up to which their age is counted.
    pub fn query(
        &self,
        sparql: &str,
        dataset: &Dataset,
        accept: Option<&str>,
        live: (FigureSource, Timestamp),
    ) -> Result<Answer, QueryError> {
        sparql::query(&self.0, sparql, dataset, accept, live)
    }

    /// Whether it holds nothing that a description in JSON or CSV would not give.
    pub fn is_plain(&self) -> bool {
        let is_ours = |iri: &str| matches!(key(iri).split_once(':'), Some(("el" | "geo", _)));
        let is_plain = |quad: Quad| match (&*key(quad.predicate.as_str()), &quad.object) {
            ("rdf:type", Term::NamedNode(class)) => is_ours(class.as_str()),
            ("rdf:value", _) => true,
            _ => is_ours(quad.predicate.as_str()),
        };
        self.0.view.graphs().is_empty()
            && self.0.prefixes.is_empty()
            && self.0.view.quads(None, None, None, None).all(is_plain)
    }

    /// `None` is the unnamed graph, which is always there.
    pub fn has_graph(&self, name: Option<&str>) -> Result<bool, BadInput> {
        Ok(self.0.view.has_graph(&terms::graph(name)?))
    }

    /// The triples of one graph, or with `None` of the unnamed one.
    pub fn graph(&self, name: Option<&str>, accept: Option<&str>) -> Result<Answer, QueryError> {
        let quads = self.0.view.within(&terms::graph(name)?);
        answer::graph(quads.map(|quad| Quad { graph_name: GraphName::DefaultGraph, ..quad }), accept)
    }

    /// Every graph, in a syntax that can name them.
    pub fn dataset(&self, accept: Option<&str>) -> Result<Answer, QueryError> {
        answer::dataset(self.0.view.quads(None, None, None, None), accept)
    }

    /// The SPARQL 1.1 Service Description of the endpoint at this address.
    pub fn service_description(&self, endpoint: &str, accept: Option<&str>) -> Result<Answer, QueryError> {
        let endpoint = terms::iri(endpoint)?;
        let named = self.0.view.graphs().iter();
        let named: String =
            named.map(|name| format!("; sd:namedGraph [ a sd:NamedGraph; sd:name {name} ]")).collect();
        let turtle = format!(
            "@prefix sd: <http://www.w3.org/ns/sparql-service-description#> .
             @prefix f: <http://www.w3.org/ns/formats/> .
             [] a sd:Service; sd:endpoint {endpoint}; sd:feature sd:UnionDefaultGraph, sd:EmptyGraphs;
                sd:supportedLanguage sd:SPARQL11Query, sd:SPARQL11Update;
                sd:resultFormat f:SPARQL_Results_JSON, f:SPARQL_Results_XML, f:SPARQL_Results_CSV,
                    f:SPARQL_Results_TSV, f:Turtle, f:N-Triples, f:RDF_XML, f:JSON-LD, f:TriG, f:N-Quads;
                sd:defaultDataset [ a sd:Dataset; sd:defaultGraph [ a sd:Graph ] {named} ] ."
        );
        let quads = RdfParser::from_format(RdfFormat::Turtle).lenient().for_slice(&turtle);
        answer::graph(quads.map(|quad| quad.expect("only IRIs were put into it")), accept)
    }
}
