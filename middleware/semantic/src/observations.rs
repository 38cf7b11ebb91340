//! Observations in the terms of SOSA, SSN and SAREF. They are readings, and never reach the registry.

use eventloom_model::{BadInput, Observation, local_name};
use indexmap::IndexSet;
use oxigraph::model::{Literal, Term};
use rustc_hash::FxHashMap;

use crate::Syntax;
use crate::syntax::Document;
use crate::terms::{OLD_SSN, SOSA};

const SAREF: [&str; 2] = ["https://saref.etsi.org/core/", "https://w3id.org/saref#"];
/// The datatypes that say nothing of a unit.
const PLAIN_TYPES: [&str; 3] = ["http://www.w3.org/", "http://schema.org/", "https://schema.org/"];
/// How many collections an observation may be in, directly or through others.
const MAX_COLLECTIONS: usize = 64;

// Each list is in order of preference.
const SENSORS: &[&str] = &["madeBySensor", "observedBy", "measurementMadeBy", "madeBy"];
const PROPERTIES: &[&str] = &["observedProperty", "relatesToProperty", "observes"];
const FEATURES: &[&str] = &["hasFeatureOfInterest", "featureOfInterest", "isMeasurementOf"];
/// When it happened counts before when it was known.
const TIMES: &[&str] = &[
    "phenomenonTime",
    "hasPhenomenonTime",
    "observationSamplingTime",
    "hasTimestamp",
    "resultTime",
    "hasResultTime",
    "observationResultTime",
];
const RESULTS: &[&str] = &["hasSimpleResult", "hasResult", "observationResult", "hasValue"];
const VALUES: &[&str] =
    &["numericValue", "hasNumericalValue", "value", "hasValue", "quantityValue", "hasDataValue"];
const UNITS: &[&str] = &["unit", "hasUnit", "hasUnitOfMeasurement", "isMeasuredIn", "unitCode", "unitText"];
/// What tells a unit that has no IRI of its own.
const UNIT_NAMES: &[&str] =
    &["ucumCode", "uneceCommonCode", "unitCode", "symbol", "abbreviation", "label", "name"];

/// Reads a document's observations. An observation has the type, a result, or a place in a collection. A document with
/// none is an error.
pub fn read_observations(bytes: &[u8], syntax: Syntax) -> Result<Vec<Observation>, BadInput> {
    let (mut graph, mut nodes, mut collections) = (Graph::default(), IndexSet::new(), IndexSet::new());
    for triple in Document::parse(bytes, syntax)?.triples.added() {
        let (subject, object, predicate) =
            (Term::from(triple.subject.clone()), triple.object.clone(), triple.predicate.as_str());
        let class = text(&object).filter(|_| local_name(predicate) == "type");
        let (node, name, value) = match local_name(predicate) {
            "madeObservation" | "makesMeasurement" => (object, "madeBySensor", subject),
            "hasMember" => (object, "isMemberOf", subject),
            name => (subject, name, object),
        };
        let is_member = name == "isMemberOf" && own(predicate).is_some();
        if is_member {
            collections.insert(value.clone());
        }
        if is_member
            || matches!(class.as_deref().and_then(own), Some("Observation" | "Measurement"))
            || matches!(own(predicate), Some("hasSimpleResult" | "hasResult" | "madeObservation"))
        {
            nodes.insert(node.clone());
        }
        graph.0.entry(node).or_default().entry(name.to_owned()).or_default().insert(value);
    }
    let observations = nodes.difference(&collections).map(|node| graph.observation(node));
    let observations: Vec<_> = observations.collect::<Result<_, _>>()?;
    if observations.is_empty() {
        return Err(BadInput::new(
            "the RDF holds no observation",
            "give each sosa:Observation a sosa:madeBySensor, a sosa:observedProperty and a sosa:hasSimpleResult",
        ));
    }
    Ok(observations)
}

/// The local name of a term of one of the three vocabularies.
fn own(iri: &str) -> Option<&str> {
    [SOSA, OLD_SSN].into_iter().chain(SAREF).find_map(|namespace| iri.strip_prefix(namespace))
}

fn text(term: &Term) -> Option<String> {
    match term {
        Term::NamedNode(node) => Some(node.as_str().to_owned()),
        Term::Literal(literal) => Some(literal.value().to_owned()),
        _ => None,
    }
}

/// A term's text. An unreadable term must not be mistaken for a missing one.
fn text_or_blank(term: &Term) -> String {
    text(term).unwrap_or_else(|| "[]".to_owned())
}

/// The number and the unit of `"22.4 Cel"^^cdt:ucum` or `"68"^^unit:DEG_F`.
fn typed_quantity(literal: &Literal) -> (&str, Option<&str>) {
    let (value, datatype) = (literal.value().trim(), literal.datatype().as_str());
    if PLAIN_TYPES.iter().any(|namespace| datatype.starts_with(namespace)) {
        return (literal.value(), None);
    }
    match value.split_once(' ') {
        Some((number, unit)) if number.parse::<f64>().is_ok() => (number, Some(unit.trim())),
        _ => (value, Some(datatype).filter(|_| !local_name(datatype).starts_with("ucum"))),
    }
}

/// By subject and by the predicate's local name, since QUDT's namespace changes with its version.
#[derive(Default)]
struct Graph(FxHashMap<Term, FxHashMap<String, IndexSet<Term>>>);

type Found<'a> = Result<Option<&'a Term>, BadInput>;

impl Graph {
    fn observation(&self, node: &Term) -> Result<Observation, BadInput> {
        let levels = self.with_collections(node)?;
        let inherited = |names| self.inherited(&levels, names);
        let (property, feature) = (inherited(PROPERTIES)?, inherited(FEATURES)?);
        let sampled = feature.map(|feature| self.objects(feature, "isSampleOf")).into_iter().flatten();
        let features =
            feature.into_iter().chain(sampled).chain(inherited(&["hasUltimateFeatureOfInterest"])?);
        let (mut value, mut unit) = self.result(inherited(RESULTS)?)?;
        // A simple result may stand beside a full one, which has the unit.
        if let (None, (full @ Some(_), stated @ Some(_))) = (&unit, self.result(inherited(&["hasResult"])?)?)
        {
            (value, unit) = (full, stated);
        }
        if unit.is_none() {
            let holders = levels.iter().flatten().copied().chain(property);
            unit = holders.filter_map(|holder| self.unit(holder).transpose()).next().transpose()?;
        }
        Ok(Observation {
            name: text_or_blank(node),
            sensor: inherited(SENSORS)?.and_then(text),
            time: inherited(TIMES)?.map(|time| self.instant(time)).transpose()?.map(text_or_blank),
            property: property.map(text_or_blank),
            features: features.filter_map(text).collect(),
            value,
            unit,
        })
    }

    /// The value, and the unit that stands nearest to it.
    fn result<'a>(
        &'a self,
        mut result: Option<&'a Term>,
    ) -> Result<(Option<String>, Option<String>), BadInput> {
        let mut unit = None;
        // The old SSN puts an output between the observation and its value.
        for _ in 0..3 {
            if let Some(holder) = result.filter(|term| !term.is_literal()) {
                (result, unit) = (self.object(holder, VALUES)?, self.unit(holder)?.or(unit));
            }
        }
        let Some(Term::Literal(literal)) = result else { return Ok((None, None)) };
        let (value, typed) = typed_quantity(literal);
        // A datatype that is no known unit may be some other kind of type.
        let typed = typed.filter(|typed| unit.is_none() || eventloom_model::Unit::known(typed).is_some());
        Ok((Some(value.to_owned()), typed.map(str::to_owned).or(unit)))
    }

    /// The unit that a node gives, in whichever vocabulary.
    fn unit(&self, holder: &Term) -> Result<Option<String>, BadInput> {
        let is_about_units = |name: &&String| {
            let name = name.to_lowercase();
            name.starts_with("unit")
                || name.contains("unitof")
                || ["unit", "units", "uom"].iter().any(|end| name.ends_with(end))
        };
        let other = self.0.get(holder).and_then(|about| about.keys().filter(is_about_units).min());
        let other = other.map(|name| self.object(holder, &[name])).transpose()?.flatten();
        let Some(unit) = self.object(holder, UNITS)?.or(other) else { return Ok(None) };
        let is_known = |spelling: &String| eventloom_model::Unit::known(spelling).is_some();
        let described = UNIT_NAMES.iter().flat_map(|name| self.objects(unit, name)).filter_map(text);
        let mut spellings = text(unit).into_iter().chain(described).peekable();
        let first = spellings.peek().cloned();
        Ok(spellings.find(is_known).or(first).or_else(|| Some(text_or_blank(unit))))
    }

    /// An interval stands for its end.
    fn instant<'a>(&'a self, time: &'a Term) -> Result<&'a Term, BadInput> {
        let time = self.object(time, &["hasEnd"])?.unwrap_or(time);
        Ok(self.object(time, &["inXSDDateTimeStamp", "inXSDDateTime"])?.unwrap_or(time))
    }

    /// The node, then the collections that it is in, then theirs, and so on.
    fn with_collections<'a>(&'a self, node: &'a Term) -> Result<Vec<Vec<&'a Term>>, BadInput> {
        let (mut levels, mut seen) = (Vec::new(), IndexSet::from([node]));
        let mut level = vec![node];
        while !level.is_empty() {
            let outer = level.iter().flat_map(|member| self.objects(member, "isMemberOf"));
            let outer =
                outer.take(MAX_COLLECTIONS + 1).filter(|collection| seen.insert(*collection)).collect();
            if seen.len() > MAX_COLLECTIONS + 1 {
                let cause = format!("{node} is in more than {MAX_COLLECTIONS} collections");
                return Err(BadInput::new(cause, "nest them less deeply"));
            }
            levels.push(std::mem::replace(&mut level, outer));
        }
        Ok(levels)
    }

    /// The observation's own, or that of the nearest collection that has one.
    fn inherited<'a>(&'a self, levels: &[Vec<&'a Term>], names: &[&str]) -> Found<'a> {
        for level in levels {
            let found = level.iter().filter_map(|node| self.object(node, names).transpose());
            let found: IndexSet<_> = found.collect::<Result<_, _>>()?;
            if found.len() > 1 {
                let cause = format!("{} is in collections that differ in `{}`", levels[0][0], names[0]);
                return Err(BadInput::new(cause, "state it on the observation itself"));
            }
            if let Some(only) = found.first() {
                return Ok(Some(only));
            }
        }
        Ok(None)
    }

    fn objects<'a>(&'a self, node: &Term, name: &str) -> impl Iterator<Item = &'a Term> + use<'a> {
        self.0.get(node).and_then(|about| about.get(name)).into_iter().flatten()
    }

    /// By the first of these names that the node has.
    fn object(&self, node: &Term, names: &[&str]) -> Found<'_> {
        let about = self.0.get(node);
        match names.iter().find_map(|name| about?.get_key_value(*name)) {
            Some((name, values)) if values.len() > 1 => Err(BadInput::new(
                format!("{node} has more than one `{name}`"),
                "give each observation an IRI of its own, or a blank node",
            )),
            found => Ok(found.and_then(|(_, values)| values.first())),
        }
    }
}
