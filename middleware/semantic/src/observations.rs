//! SOSA and SSN observations. They are readings, and never reach the registry.

use eventloom_model::{BadInput, Observation, local_name};
use indexmap::IndexSet;
use oxigraph::model::Term;
use rustc_hash::FxHashMap;

use crate::Syntax;
use crate::syntax::Document;
use crate::terms::{OLD_SSN, SOSA};

/// An observation has the type, or a result. A document with none is an error.
pub fn read_observations(bytes: &[u8], syntax: Syntax) -> Result<Vec<Observation>, BadInput> {
    let (mut graph, mut nodes) = (Graph::default(), IndexSet::new());
    for triple in Document::parse(bytes, syntax)?.triples.added() {
        let (subject, object, predicate) =
            (Term::from(triple.subject.clone()), triple.object.clone(), triple.predicate.as_str());
        let name = local_name(predicate);
        let has_type = name == "type" && text(&object).as_deref().and_then(own) == Some("Observation");
        if has_type || matches!(own(predicate), Some("hasSimpleResult" | "hasResult")) {
            nodes.insert(subject.clone());
        }
        let (node, name, value) = match name {
            "madeObservation" => (object, "madeBySensor", subject),
            "hasMember" => (object, "isMemberOf", subject),
            _ => (subject, name, object),
        };
        graph.0.entry(node).or_default().entry(name.to_owned()).or_default().insert(value);
    }
    let observations: Vec<_> = nodes.iter().map(|node| graph.observation(node)).collect::<Result<_, _>>()?;
    if observations.is_empty() {
        return Err(BadInput::new(
            "the RDF holds no observation",
            "give each sosa:Observation a sosa:madeBySensor, a sosa:observedProperty and a sosa:hasSimpleResult",
        ));
    }
    Ok(observations)
}

fn own(iri: &str) -> Option<&str> {
    iri.strip_prefix(SOSA).or_else(|| iri.strip_prefix(OLD_SSN))
}

fn text(term: &Term) -> Option<String> {
    match term {
        Term::NamedNode(node) => Some(node.as_str().to_owned()),
        Term::Literal(literal) => Some(literal.value().to_owned()),
        _ => None,
    }
}

/// By subject and by the predicate's local name, since QUDT's namespace changes with its version.
#[derive(Default)]
struct Graph(FxHashMap<Term, FxHashMap<String, IndexSet<Term>>>);

type Found = Result<Option<Term>, BadInput>;

impl Graph {
    fn observation(&self, node: &Term) -> Result<Observation, BadInput> {
        let (result, unit) = self.result(node)?;
        // When it happened counts before when it was known.
        let times = ["phenomenonTime", "observationSamplingTime", "resultTime", "observationResultTime"];
        let time = self.inherited(node, &times)?.map(|time| self.instant(time)).transpose()?;
        let sensor = self.inherited(node, &["madeBySensor", "observedBy"])?;
        let shown = |term: Option<Term>| term.as_ref().and_then(text);
        Ok(Observation {
            name: text(node).unwrap_or_else(|| "[]".to_owned()),
            sensor: shown(sensor),
            // One that cannot be read must not pass for one that is missing.
            time: time.map(|time| text(&time).unwrap_or_else(|| "[]".to_owned())),
            property: shown(self.inherited(node, &["observedProperty"])?),
            feature: shown(self.inherited(node, &["hasFeatureOfInterest", "featureOfInterest"])?),
            value: result,
            unit,
        })
    }

    /// The value and its unit.
    fn result(&self, node: &Term) -> Result<(Option<String>, Option<String>), BadInput> {
        let result = self.object(node, &["hasSimpleResult", "hasResult", "observationResult"])?;
        let mut holder = node.clone();
        let mut value = result;
        // The old SSN puts an output between the observation and its value.
        for _ in 0..2 {
            if let Some(inner) = value.take_if(|term| !term.is_literal()) {
                value = self.object(&inner, &["numericValue", "hasNumericalValue", "value", "hasValue"])?;
                holder = inner;
            }
        }
        let unit =
            self.object(&holder, &["unit", "hasUnit", "hasUnitOfMeasurement"])?.as_ref().and_then(text);
        let Some(Term::Literal(literal)) = value else { return Ok((None, None)) };
        // As in "22.4 Cel"^^cdt:ucum.
        Ok(
            match literal
                .value()
                .split_once(' ')
                .filter(|_| literal.datatype().as_str().contains("custom_datatypes"))
            {
                Some((number, unit)) => (Some(number.to_owned()), Some(unit.trim().to_owned())),
                None => (Some(literal.value().to_owned()), unit),
            },
        )
    }

    /// An interval stands for its end.
    fn instant(&self, time: Term) -> Result<Term, BadInput> {
        let time = self.object(&time, &["hasEnd"])?.unwrap_or(time);
        Ok(self.object(&time, &["inXSDDateTimeStamp", "inXSDDateTime"])?.unwrap_or(time))
    }

    /// Its own, or that of the collection which it is a member of.
    fn inherited(&self, node: &Term, names: &[&str]) -> Found {
        if let Some(own) = self.object(node, names)? {
            return Ok(Some(own));
        }
        self.object(node, &["isMemberOf"])?.map_or(Ok(None), |collection| self.object(&collection, names))
    }

    /// By the first of these names that the node has.
    fn object(&self, node: &Term, names: &[&str]) -> Found {
        let about = self.0.get(node);
        match names.iter().find_map(|name| about?.get_key_value(*name)) {
            Some((name, values)) if values.len() > 1 => Err(BadInput::new(
                format!("{node} has more than one `{name}`"),
                "give each observation an IRI of its own, or a blank node",
            )),
            found => Ok(found.and_then(|(_, values)| values.first().cloned())),
        }
    }
}
