//! Namespaces, and the RDF terms that stand for the model's names and numbers.

use std::hash::{DefaultHasher, Hash, Hasher};

use eventloom_model::{BadInput, is_iri};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{BlankNode, GraphName, Literal, NamedNode, NamedOrBlankNode, Quad, Term};
use spareval::ExpressionTerm;

pub const EL: &str = "urn:eventloom:";
pub const SOSA: &str = "http://www.w3.org/ns/sosa/";
pub const OLD_SSN: &str = "http://purl.oclc.org/NET/ssnx/ssn#";
pub const GEO: &str = "http://www.w3.org/2003/01/geo/wgs84_pos#";

/// The base of documents and queries that give none.
pub const BASE: &str = "http://eventloom.invalid/";

/// The code names terms by these prefixes, and queries may use them without declaring them.
pub const PREFIXES: [(&str, &str); 19] = [
    ("el", EL),
    ("rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"),
    ("rdfs", "http://www.w3.org/2000/01/rdf-schema#"),
    ("owl", "http://www.w3.org/2002/07/owl#"),
    ("xsd", "http://www.w3.org/2001/XMLSchema#"),
    ("skos", "http://www.w3.org/2004/02/skos/core#"),
    ("sosa", SOSA),
    ("ssn-system", "http://www.w3.org/ns/ssn/systems/"),
    ("ssn", "http://www.w3.org/ns/ssn/"),
    ("oldssn", OLD_SSN),
    ("geo", GEO),
    ("gsp", "http://www.opengis.net/ont/geosparql#"),
    ("dqv", "http://www.w3.org/ns/dqv#"),
    ("unit", "http://qudt.org/vocab/unit/"),
    ("ces", "http://www.insight-centre.org/ces#"),
    ("owls", "http://www.daml.org/services/owl-s/1.2/Service.owl#"),
    ("owlssp", "http://www.daml.org/services/owl-s/1.2/ServiceParameter.owl#"),
    ("emvo", "http://sense.deri.ie/vocab/emvo#"),
    ("sao", "http://purl.oclc.org/NET/UNIS/sao/sao#"),
];

/// The IRI of a name such as `el:period`.
pub fn expand(short: &str) -> NamedNode {
    let (prefix, local) = short.split_once(':').expect("a term in the code has a prefix");
    let (_, namespace) = PREFIXES.iter().find(|entry| entry.0 == prefix).expect("its prefix is listed");
    NamedNode::new_unchecked(format!("{namespace}{local}"))
}

/// With a prefix if it has one of ours, else in angle brackets.
pub fn shorten(iri: &str) -> String {
    let short = |(prefix, namespace): &(&str, &str)| {
        let local = iri.strip_prefix(namespace).filter(|local| !local.contains([':', '/', '#']))?;
        Some(format!("{prefix}:{local}"))
    };
    PREFIXES.iter().find_map(short).unwrap_or_else(|| format!("<{iri}>"))
}

/// An IRI that a caller gave as plain text, without its passwords.
pub fn iri(text: &str) -> Result<NamedNode, BadInput> {
    let text = crate::secrets::strip(text);
    NamedNode::new(&*text).map_err(|error| {
        let cause = format!("\"{text:.200}\" is not an absolute IRI: {error}");
        BadInput::new(cause, "give one such as urn:city:north, percent-encoded and without angle brackets")
    })
}

pub fn graph(name: Option<&str>) -> Result<GraphName, BadInput> {
    name.map_or(Ok(GraphName::DefaultGraph), |name| Ok(iri(name)?.into()))
}

/// Names in our own namespace count as plain, so that no two names get one node.
fn own_iri(name: &str) -> Option<NamedNode> {
    NamedNode::new(name).ok().filter(|_| is_iri(name) && !name.starts_with(EL))
}

/// A name as the object of a triple.
pub fn name(name: &str) -> Term {
    own_iri(name).map_or_else(|| Literal::from(name).into(), Term::from)
}

/// A name as a subject: its own IRI, or one made up for it.
pub fn node(kind: &str, name: &str) -> NamedNode {
    own_iri(name).unwrap_or_else(|| mint(kind, name))
}

/// That node in angle brackets, as a query names it.
pub fn node_text(kind: &str, name: &str) -> String {
    node(kind, name).to_string()
}

pub fn mint(kind: &str, name: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("{EL}{kind}:{}", escaped(name, "")))
}

/// A name as part of an IRI. `kept` are further signs that stay as they are.
pub fn escaped(name: &str, kept: &str) -> String {
    let mut iri = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte) || kept.as_bytes().contains(&byte) {
            iri.push(byte.into());
        } else {
            iri.push_str(&format!("%{byte:02X}"));
        }
    }
    iri
}

/// Typed as the same digits would be in a query, unless only a double can hold them.
pub fn number(value: f64) -> Literal {
    let text = value.to_string();
    match text.split_once('.') {
        _ if !value.is_finite() || value.abs() >= 1e15 => Literal::from(value),
        None => Literal::new_typed_literal(text, xsd::INTEGER),
        Some((_, fraction)) if fraction.len() <= 18 => Literal::new_typed_literal(text, xsd::DECIMAL),
        Some(_) => Literal::from(value),
    }
}

/// The form in which the store gives a term back: `"07"^^xsd:int` is `7`.
pub fn canonical(term: Term) -> Term {
    match &term {
        Term::Literal(literal) if literal.datatype() != xsd::STRING => ExpressionTerm::from(term).into(),
        _ => term,
    }
}

/// The quad with `label` in place of each blank subject and object.
pub fn relabelled(mut quad: Quad, mut label: impl FnMut(&BlankNode) -> BlankNode) -> Quad {
    if let NamedOrBlankNode::BlankNode(node) = &mut quad.subject {
        *node = label(node);
    }
    if let Term::BlankNode(node) = &mut quad.object {
        *node = label(node);
    }
    quad
}

/// Blank nodes that are the same whenever they are made from the same source, so that writing a
/// description again changes no triple.
pub struct BlankNodes(u128);

impl BlankNodes {
    pub fn of(source: &(impl Hash + ?Sized)) -> Self {
        let mut hasher = DefaultHasher::new();
        source.hash(&mut hasher);
        // RDF/XML needs a label that begins with a letter.
        Self(0xb << 124 | u128::from(hasher.finish()) << 32)
    }

    pub fn fresh(&mut self) -> BlankNode {
        self.0 += 1;
        BlankNode::new_from_unique_id(self.0)
    }
}
