//! What the files in `ontology/` say: which terms are known, and which are spellings of another.
//!
//! The rest of the crate names a term by its *key*: the short form of the term that it is read as.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use eventloom_model::Name;
use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::model::vocab::rdf;
use oxigraph::model::{NamedOrBlankNode, Quad, Term};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::terms::{EL, shorten};

const SOURCES: [&str; 2] =
    [include_str!("../../../ontology/eventloom.ttl"), include_str!("../../../ontology/aliases.ttl")];

#[derive(Default)]
struct Aliases {
    keys: FxHashMap<String, String>,
    spellings: FxHashMap<String, Vec<String>>,
    namespaces: Vec<String>,
    equivalent: BTreeSet<(Name, Name)>,
}

static ALIASES: LazyLock<Aliases> = LazyLock::new(|| {
    let mut aliases = Aliases::default();
    for quad in SOURCES.iter().flat_map(|text| RdfParser::from_format(RdfFormat::Turtle).for_slice(*text)) {
        let quad = quad.expect("the ontology is valid Turtle");
        let (NamedOrBlankNode::NamedNode(subject), Term::NamedNode(object)) = (quad.subject, quad.object)
        else {
            continue;
        };
        let (subject, object) = (subject.as_str(), object.as_str());
        match shorten(quad.predicate.as_str()).as_str() {
            "rdf:type" => aliases.add(subject, subject),
            "el:knows" => aliases.add(object, object),
            "el:knowsNamespace" => aliases.namespaces.push(object.into()),
            "el:alsoWritten" => {
                aliases.add(subject, subject);
                aliases.add(object, subject);
            }
            "el:equivalentTo" => aliases.equivalent.extend([(subject.into(), object.into())]),
            _ => {}
        }
    }
    aliases
});

impl Aliases {
    fn add(&mut self, iri: &str, read_as: &str) {
        if self.keys.insert(iri.into(), shorten(read_as)).is_none() {
            self.spellings.entry(shorten(read_as)).or_default().push(iri.into());
        }
    }
}

pub fn key(iri: &str) -> Cow<'static, str> {
    ALIASES.keys.get(iri).map_or_else(|| shorten(iri).into(), |key| key.as_str().into())
}

/// Every IRI that is read as `key`.
pub fn spellings(key: &str) -> &'static [String] {
    ALIASES.spellings.get(key).expect("a key in the code is in the ontology")
}

/// Pairs of observed properties that are equivalent.
pub fn equivalent() -> BTreeSet<(Name, Name)> {
    ALIASES.equivalent.clone()
}

/// One warning for each predicate that is not known, and each such class of ours or of CES.
/// Other classes are the user's names for properties and features.
pub fn warn_of_unknown<'a>(triples: impl Iterator<Item = &'a Quad>) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let terms = triples.filter_map(|triple| match &triple.object {
        Term::NamedNode(class) if triple.predicate == rdf::TYPE => (seen.insert(class.as_str())
            && ["el:", "ces:"].iter().any(|prefix| key(class.as_str()).starts_with(prefix)))
        .then(|| class.as_str()),
        _ => seen.insert(triple.predicate.as_str()).then(|| triple.predicate.as_str()),
    });
    let known = |iri: &str| {
        ALIASES.keys.contains_key(iri)
            || ALIASES.namespaces.iter().any(|namespace| iri.starts_with(namespace))
            || shorten(iri).starts_with("rdf:_")
    };
    let warning =
        |iri| format!("{} is not understood, so only SPARQL sees it{}", shorten(iri), suggestion(iri));
    terms.filter(|iri| !known(iri)).map(warning).collect()
}

fn suggestion(iri: &str) -> String {
    let ours = ALIASES.keys.keys().filter(|known| known.starts_with(EL) && iri.starts_with(EL));
    match ours.map(|known| (strsim::damerau_levenshtein(known, iri), known)).min() {
        Some((0..=3, known)) => format!("; did you mean {}?", shorten(known)),
        _ => String::new(),
    }
}
