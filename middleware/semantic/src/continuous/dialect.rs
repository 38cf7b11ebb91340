//! The vocabularies that items are lifted to: SOSA, and the older SSN and SAO.

use eventloom_model::{Shape, VALUE_PREFIX};
use oxigraph::model::vocab::rdf;
use oxigraph::model::{NamedNode, NamedNodeRef};

use super::nodes::{Atom, Node};
use crate::terms::{EL, GEO, OLD_SSN as SSN, SOSA};

const SAO: &str = "http://purl.oclc.org/NET/sao/";
/// CityPulse moved SAO here, and the prefix `sao:` means this.
const LATER_SAO: &str = "http://purl.oclc.org/NET/UNIS/sao/sao#";
const TRAFFIC: &str = "http://www.insight-centre.org/citytraffic#";

/// One thing that is said of an item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fact {
    Sensor,
    Property,
    Feature,
    PropertyName,
    FeatureName,
    Simple,
    /// The value or, if that is a place, its node.
    Value,
    Place,
    Latitude,
    Longitude,
    Time,
    Millis,
    Start,
    StartMillis,
    Arrival,
    Reading,
}

const PREDICATES: [(Fact, &str, &str); 23] = [
    (Fact::Sensor, SOSA, "madeBySensor"),
    (Fact::Sensor, SSN, "observedBy"),
    (Fact::Property, SOSA, "observedProperty"),
    (Fact::Property, SSN, "observedProperty"),
    (Fact::Feature, SOSA, "hasFeatureOfInterest"),
    (Fact::Feature, SSN, "featureOfInterest"),
    (Fact::PropertyName, EL, "property"),
    (Fact::FeatureName, EL, "feature"),
    (Fact::Simple, SOSA, "hasSimpleResult"),
    (Fact::Value, SAO, "hasValue"),
    (Fact::Value, LATER_SAO, "hasValue"),
    (Fact::Place, SOSA, "hasResult"),
    (Fact::Latitude, GEO, "lat"),
    (Fact::Latitude, TRAFFIC, "hasLatitude"),
    (Fact::Longitude, GEO, "long"),
    (Fact::Longitude, TRAFFIC, "hasLongitude"),
    (Fact::Time, SOSA, "resultTime"),
    (Fact::Time, SSN, "observationResultTime"),
    (Fact::Millis, EL, "millis"),
    (Fact::Start, EL, "start"),
    (Fact::StartMillis, EL, "startMillis"),
    (Fact::Arrival, EL, "arrival"),
    (Fact::Reading, EL, "reading"),
];

/// Whether a window can hold a triple with this predicate, and with this object if that is known.
pub fn can_say(predicate: NamedNodeRef, object: Option<&NamedNode>) -> bool {
    let is = |iri: &str, namespace: &str, name: &str| iri.strip_prefix(namespace) == Some(name);
    if predicate == rdf::TYPE {
        let classes = [(SOSA, "Observation"), (SSN, "Observation"), (EL, "Match")];
        return object
            .is_none_or(|class| classes.iter().any(|(namespace, name)| is(class.as_str(), namespace, name)));
    }
    predicate.as_str().starts_with(VALUE_PREFIX)
        || PREDICATES.iter().any(|(_, namespace, name)| is(predicate.as_str(), namespace, name))
}

/// The vocabulary in which a query sees its observations. With all at once, `?o a ?class` would double its rows.
pub struct Dialect {
    pub shape: Shape,
    predicates: Vec<(Fact, Atom)>,
    kind: Atom,
    /// Those of an observation, and that of a match.
    pub classes: Vec<Atom>,
    pub of_match: Atom,
}

impl Dialect {
    /// `text` is a query with its IRIs written out.
    pub fn of(text: &str) -> Self {
        let is_old = [SSN, SAO, LATER_SAO].iter().any(|namespace| text.contains(namespace));
        let is_spoken = |namespace: &str| match namespace {
            EL => true,
            SOSA | GEO => !is_old || text.contains(namespace),
            SSN | SAO => is_old,
            _ => text.contains(namespace),
        };
        let names = |namespace: &str| text.contains(&format!("<{namespace}Observation>"));
        let classes = [(SOSA, names(SOSA) || !is_old), (SSN, names(SSN) || (is_old && !names(SOSA)))];
        let spoken: Vec<_> = PREDICATES.iter().filter(|(_, namespace, _)| is_spoken(namespace)).collect();
        let class =
            |(namespace, has): &(&str, bool)| has.then(|| Atom::iri(format!("{namespace}Observation")));
        let predicates: Vec<_> = spoken
            .iter()
            .map(|(fact, namespace, name)| (*fact, Atom::iri(format!("{namespace}{name}"))))
            .collect();
        Self {
            shape: Shape::of(&(classes, predicates.iter().map(|(_, atom)| atom).collect::<Vec<_>>())),
            predicates,
            kind: Atom::new(rdf::TYPE.into_owned()),
            classes: classes.iter().filter_map(class).collect(),
            of_match: Atom::iri(format!("{EL}Match")),
        }
    }

    pub fn node(&self, subject: Atom, classes: &[Atom], facts: &[(Fact, Atom)]) -> Node {
        let mut says: Vec<_> = classes.iter().map(|class| (self.kind.clone(), class.clone())).collect();
        for (fact, predicate) in &self.predicates {
            let object = facts.iter().find(|(own, _)| own == fact);
            says.extend(object.map(|(_, object)| (predicate.clone(), object.clone())));
        }
        Node { subject, says }
    }
}
