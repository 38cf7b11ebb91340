//! Descriptions in our own vocabulary, such that they are read back as they were.

use eventloom_model::{Descriptions, Duration, FeatureFacts, Name, Observed, Offer, Service, Value};
use indexmap::IndexMap;
use oxigraph::model::{Literal, NamedNode, NamedOrBlankNode, Term, Triple};

use crate::read::metric_key;
use crate::terms::{self, BlankNodes, expand};

/// Adds triples about one subject.
struct About<'a> {
    subject: NamedOrBlankNode,
    triples: &'a mut Vec<Triple>,
}

impl<'a> About<'a> {
    /// A made-up node says under `key` which name it stands for.
    fn named(kind: &str, key: &str, name: &str, triples: &'a mut Vec<Triple>) -> Self {
        let node: NamedNode = terms::node(kind, name);
        let plain = (node.as_str() != name).then(|| Literal::from(name));
        let mut about = Self { subject: node.into(), triples };
        about.say(key, plain);
        about
    }

    fn say(&mut self, key: &str, objects: impl IntoIterator<Item = impl Into<Term>>) {
        let triple = |object| Triple::new(self.subject.clone(), expand(key), object);
        self.triples.extend(objects.into_iter().map(triple));
    }
}

fn text(text: &Option<Name>) -> Option<Literal> {
    text.as_deref().map(Literal::from)
}

fn duration(duration: Option<Duration>) -> Option<Literal> {
    duration.map(|duration| duration.to_string().into())
}

pub fn triples(descriptions: &Descriptions) -> Vec<Triple> {
    let mut triples = Vec::new();
    // Of two services with one id, the later replaces the earlier.
    let services: IndexMap<_, _> =
        descriptions.services.iter().map(|service| (&service.id, service)).collect();
    services.values().for_each(|one| service(one, &mut triples));
    let vocabulary = &descriptions.vocabulary;
    vocabulary.features.iter().for_each(|(name, facts)| feature(name, facts, &mut triples));
    for (key, pairs) in [
        ("el:sameAs", &vocabulary.same),
        ("el:equivalentTo", &vocabulary.equivalent),
        ("el:kindOf", &vocabulary.subclasses),
    ] {
        for (name, other) in pairs {
            About::named("name", "el:name", name, &mut triples).say(key, [terms::name(other)]);
        }
    }
    triples
}

fn service(service: &Service, triples: &mut Vec<Triple>) {
    let mut about = About::named("service", "el:id", &service.id, triples);
    about.say("rdf:type", [expand("el:Service")]);
    about.say("el:period", duration(service.period));
    about.say("el:silentAfter", duration(service.silent_after));
    about.say("el:timeField", text(&service.time_field));
    about.say("el:timeFormat", text(&service.time_format));
    about.say("el:zone", text(&service.zone));
    about.say("el:dateOrder", service.date_order.map(|order| Literal::from(order.name())));
    about.say("el:decimalMark", service.decimal_mark.map(|mark| Literal::from(mark.name())));
    about.say("el:reference", service.reference.then(|| Literal::from(true)));
    about.say("el:qualityStream", text(&service.quality_stream));
    for (metric, figure) in service.declared.iter() {
        about.say(metric_key(metric), figure.map(terms::number));
    }
    if let Offer::Matches(pattern) = &service.offer {
        about.say("el:pattern", [Literal::from(pattern.to_string())]);
    }
    constants(about.subject.clone(), service, about.triples);
    let mut blank_nodes = BlankNodes::of(&service.id);
    for one in service.observed() {
        let node = blank_nodes.fresh();
        about.say("el:observes", [node.clone()]);
        observed(one, About { subject: node.into(), triples: about.triples });
    }
}

/// The constants of the service that `subject` describes.
pub fn constants(subject: NamedOrBlankNode, service: &Service, triples: &mut Vec<Triple>) {
    let mut blank_nodes = BlankNodes::of(&(&service.id, "el:constant"));
    for (name, value) in &service.constants {
        let node = blank_nodes.fresh();
        About { subject: subject.clone(), triples }.say("el:constant", [node.clone()]);
        let mut about = About { subject: node.into(), triples };
        about.say("el:name", [Literal::from(&**name)]);
        let literal = match value {
            Value::Bool(truth) => Some(Literal::from(*truth)),
            Value::Text(text) => Some(Literal::from(text.as_str())),
            other => other.as_number().map(terms::number),
        };
        about.say("rdf:value", literal);
    }
}

fn observed(observed: &Observed, mut about: About) {
    let validity = &observed.validity;
    about.say("el:property", [terms::name(&observed.property)]);
    about.say("el:feature", [terms::name(&observed.feature)]);
    about.say("el:field", text(&observed.field));
    about.say("el:formula", observed.formula.as_ref().map(|formula| Literal::from(&*formula.text)));
    about.say("el:unit", observed.unit.as_ref().map(|unit| Literal::from(unit.code())));
    about.say("el:min", validity.min.map(terms::number));
    about.say("el:max", validity.max.map(terms::number));
    about.say("el:fault", validity.faults.iter().copied().map(terms::number));
    about.say("el:fault", validity.fault_words.iter().map(|word| Literal::from(&**word)));
    about.say("el:calibrate", observed.calibrate.then(|| Literal::from(true)));
    about.say("el:stuck", duration(validity.stuck));
    about.say("el:tolerance", validity.tolerance.map(terms::number));
}

fn feature(name: &str, facts: &FeatureFacts, triples: &mut Vec<Triple>) {
    let mut about = About::named("name", "el:name", name, triples);
    about.say("rdf:type", [expand("el:Feature")]);
    about.say("el:class", facts.classes.iter().map(|class| terms::name(class)));
    let (start, end) = (facts.place.map(|place| place.start), facts.place.and_then(|place| place.end));
    for (point, latitude, longitude) in
        [(start, "geo:lat", "geo:long"), (end, "el:endLatitude", "el:endLongitude")]
    {
        about.say(latitude, point.map(|point| terms::number(point.latitude.0)));
        about.say(longitude, point.map(|point| terms::number(point.longitude.0)));
    }
}
