//! Live quality as DQV measurements, laid over the store for the length of one query.

use eventloom_model::{BadInput, Figure, Metric, Metrics, Name, Origin, Timestamp};
use oxigraph::model::vocab::{rdf, xsd};
use oxigraph::model::{Literal, NamedNode, NamedOrBlankNode, Quad, Term, Triple};
use rustc_hash::FxHashMap;

use super::limiter::Limiter;
use crate::index::Index;
use crate::read::metric_key;
use crate::terms::{self, EL, canonical, expand, shorten};

/// How a service is doing now.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceFigures {
    pub id: Name,
    pub status: &'static str,
    pub figures: Metrics<Figure>,
    pub comparisons: Vec<ComparisonFigure>,
}

/// What comparing one of a service's properties with its equivalents has shown.
#[derive(Clone, Debug, PartialEq)]
pub struct ComparisonFigure {
    /// Such as `el:calibrationGain`.
    pub metric: &'static str,
    pub property: Name,
    pub value: f64,
    pub time: Option<Timestamp>,
    /// The ids of the other services that it is about.
    pub others: Vec<Name>,
}

/// One of a service's measurements.
#[derive(Clone, Copy, PartialEq)]
enum Measured {
    Metric(Metric),
    /// By its place among the service's.
    Comparison(usize),
}

pub fn is_live_term(iri: &NamedNode) -> bool {
    let key = shorten(iri.as_str());
    key.starts_with("dqv:")
        || ["el:status", "el:origin", "el:since", "el:age", "el:ofProperty", "el:comparedWith"]
            .contains(&key.as_str())
}

/// A stored figure would stand beside the true one.
pub fn refuse_live(quad: &Quad) -> Result<(), BadInput> {
    if quad.predicate.as_str().starts_with(EL) && is_live_term(&quad.predicate) {
        let cause = format!("{} is a live figure, which the registry does not hold", quad.predicate);
        return Err(BadInput::new(cause, "leave it out, or send a quality update"));
    }
    Ok(())
}

impl ServiceFigures {
    fn measurements(&self) -> impl Iterator<Item = Measured> + use<> {
        Metric::ALL
            .map(Measured::Metric)
            .into_iter()
            .chain((0..self.comparisons.len()).map(Measured::Comparison))
    }

    fn node(&self, measured: Measured) -> NamedNode {
        match measured {
            Measured::Metric(metric) => terms::mint(&format!("measurement:{}", metric.name()), &self.id),
            Measured::Comparison(place) => terms::mint(&format!("measurement:comparison:{place}"), &self.id),
        }
    }
}

/// Makes its triples as they are asked for: a city's would be half a million.
pub struct Live {
    services: Vec<(NamedOrBlankNode, ServiceFigures)>,
    /// The place in `services` of each service and measurement, and which measurement it is.
    places: FxHashMap<Term, (usize, Option<Measured>)>,
    /// The services that comparisons name.
    others: FxHashMap<Name, NamedOrBlankNode>,
    now: Timestamp,
}

impl Live {
    pub fn new(index: &Index, figures: Vec<ServiceFigures>, now: Timestamp) -> Self {
        let mut live =
            Self { services: Vec::new(), places: FxHashMap::default(), others: FxHashMap::default(), now };
        // A running request is a service too, but has no description.
        let node_of =
            |id: &Name| index.node(id).cloned().unwrap_or_else(|| terms::node("service", id).into());
        for (place, one) in figures.into_iter().enumerate() {
            let node = node_of(&one.id);
            live.places.insert(node.clone().into(), (place, None));
            live.places.extend(
                one.measurements().map(|measured| (one.node(measured).into(), (place, Some(measured)))),
            );
            let others = one.comparisons.iter().flat_map(|comparison| &comparison.others);
            live.others.extend(others.map(|id| (id.clone(), node_of(id))));
            live.services.push((node, one));
        }
        live
    }

    pub fn matching<'a>(
        &'a self,
        [subject, predicate, object]: [Option<&Term>; 3],
        limiter: &'a Limiter,
    ) -> impl Iterator<Item = Triple> + use<'a> {
        let predicate = predicate.and_then(|term| NamedNode::try_from(term.clone()).ok());
        let can_match = predicate.as_ref().is_none_or(|iri| *iri == rdf::TYPE || is_live_term(iri));
        // A service is also the object of the comparisons of others.
        let may_compare = predicate.as_ref().is_none_or(|iri| *iri == expand("el:comparedWith"));
        let object_of_its_own = object.filter(|_| self.others.is_empty() || !may_compare);
        let (places, metric) = match subject.or(object_of_its_own).and_then(|term| self.places.get(term)) {
            Some(&(place, metric)) if can_match => (place..place + 1, metric),
            None if can_match && subject.is_none() => (0..self.services.len(), None),
            _ => (0..0, None),
        };
        let wanted = (!places.is_empty()).then(|| (subject.cloned(), object.cloned()));
        let (subject, object) = wanted.unwrap_or_default();
        let key = predicate.filter(|_| !places.is_empty()).map(|iri| shorten(iri.as_str()));
        places.flat_map(move |place| self.triples(place, metric, key.as_deref())).filter(move |triple| {
            limiter.step();
            subject.as_ref().is_none_or(|subject| subject.as_ref() == triple.subject.as_ref().into())
                && object.as_ref().is_none_or(|object| *object == triple.object)
        })
    }

    /// Those of one service, or just those of one metric or under one key.
    fn triples(&self, place: usize, only: Option<Measured>, wanted: Option<&str>) -> Vec<Triple> {
        let (service, own) = &self.services[place];
        let mut triples = Vec::new();
        let mut say = |subject: &NamedOrBlankNode, key: &str, object: &dyn Fn() -> Term| {
            if wanted.is_none_or(|wanted| wanted == key) {
                triples.push(Triple::new(subject.clone(), expand(key), canonical(object())));
            }
        };
        say(service, "el:status", &|| Literal::from(own.status).into());
        for measured in own.measurements().filter(|one| only.is_none_or(|only| only == *one)) {
            let node = &NamedOrBlankNode::from(own.node(measured));
            let (metric, figure) = match measured {
                Measured::Metric(metric) => (metric_key(metric), own.figures[metric]),
                Measured::Comparison(place) => {
                    let ComparisonFigure { metric, ref property, value, time, ref others } =
                        own.comparisons[place];
                    say(node, "el:ofProperty", &|| terms::name(property));
                    others
                        .iter()
                        .for_each(|id| say(node, "el:comparedWith", &|| self.others[id].clone().into()));
                    (metric, Figure { value, origin: Origin::Measured, time })
                }
            };
            say(service, "dqv:hasQualityMeasurement", &|| node.clone().into());
            say(node, "rdf:type", &|| expand("dqv:QualityMeasurement").into());
            say(node, "dqv:computedOn", &|| service.clone().into());
            say(node, "dqv:isMeasurementOf", &|| expand(metric).into());
            say(node, "dqv:value", &|| terms::number(figure.value).into());
            say(node, "el:origin", &|| Literal::from(figure.origin.name()).into());
            if let Some(time) = figure.time {
                say(node, "el:since", &|| {
                    Literal::new_typed_literal(time.to_string(), xsd::DATE_TIME).into()
                });
                say(node, "el:age", &|| terms::number((self.now - time).0.max(0) as f64 / 1_000.0).into());
            }
        }
        triples
    }
}
