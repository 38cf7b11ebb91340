//! The crate as its callers see it. All samples are made up.

mod export;
mod graphs;
mod guards;
mod queries;
mod records;
mod requests;
mod round_trip;
mod services;
mod writes;

use eventloom_model::{BadInput, Service, Timestamp};
use eventloom_semantic::{Answer, Dataset, QueryError, Registry, Syntax, Written};

/// On one line, so that a sample's first line is the document's second.
const HEAD: &str = "@prefix : <urn:t:> . @prefix el: <urn:eventloom:> . \
    @prefix ces: <http://www.insight-centre.org/ces#> . @prefix old: <http://purl.oclc.org/NET/ssnx/ssn#> . \
    @prefix owls: <http://www.daml.org/services/owl-s/1.2/Service.owl#> . \
    @prefix par: <http://www.daml.org/services/owl-s/1.2/ServiceParameter.owl#> . \
    @prefix emvo: <http://sense.deri.ie/vocab/emvo#> . @prefix a: <http://www.insight-centre.org/citytraffic#> . \
    @prefix b: <http://ict-citypulse.eu/city#> . @prefix sao: <http://purl.oclc.org/NET/UNIS/sao/sao#> . \
    @prefix qoi: <http://www.ict-citypulse.eu/ontologies/streamQoI/Quality> . \
    @prefix geo: <http://www.w3.org/2003/01/geo/wgs84_pos#> . @prefix gsp: <http://www.opengis.net/ont/geosparql#> . \
    @prefix sosa: <http://www.w3.org/ns/sosa/> . @prefix ssn: <http://www.w3.org/ns/ssn/> . \
    @prefix sys: <http://www.w3.org/ns/ssn/systems/> . @prefix schema: <http://schema.org/> . \
    @prefix qudt: <http://qudt.org/schema/qudt/> . @prefix unit: <http://qudt.org/vocab/unit/> . \
    @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . @prefix owl: <http://www.w3.org/2002/07/owl#> . \
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n";

const SPEED: &str = "el:observes [ el:property 'speed'; el:feature 'ring' ]";

fn load(registry: &Registry, turtle: &str) -> Result<Written, BadInput> {
    registry.load(format!("{HEAD}{turtle}").as_bytes(), Syntax::Turtle)
}

fn loaded(turtle: &str) -> Registry {
    let registry = Registry::new();
    load(&registry, turtle).unwrap();
    registry
}

fn put(registry: &Registry, json: &str) -> Written {
    registry.put(&eventloom_connectors::read_services(json.as_bytes(), None).unwrap().0).unwrap()
}

fn services(registry: &Registry) -> Vec<Service> {
    registry.descriptions().services.clone()
}

fn ids(registry: &Registry) -> Vec<String> {
    services(registry).iter().map(|service| service.id.to_string()).collect()
}

/// The lines of an answer as CSV or N-Triples.
fn ask(registry: &Registry, sparql: &str) -> Result<Vec<String>, QueryError> {
    query(registry, sparql, Some("text/csv, application/n-triples")).map(lines)
}

fn query(registry: &Registry, sparql: &str, accept: Option<&str>) -> Result<Answer, QueryError> {
    registry.reader().query(sparql, &Dataset::default(), accept, (&|_| Vec::new(), Timestamp(0)))
}

fn lines(answer: Answer) -> Vec<String> {
    String::from_utf8(answer.body).unwrap().lines().map(str::to_owned).collect()
}

/// Every graph, as sorted N-Quads.
fn quads(registry: &Registry) -> Vec<String> {
    lines(registry.reader().dataset(Some("application/n-quads")).unwrap())
}

fn dump(registry: &Registry) -> Vec<String> {
    let mut triples = ask(registry, "CONSTRUCT WHERE { ?s ?p ?o }").unwrap();
    triples.sort();
    triples
}

#[track_caller]
fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no `{word}` in: {text}"));
}
