//! Live quality as DQV measurements, laid over the store for the length of one query.

use eventloom_model::{BadInput, Figure, Metric, Metrics, Name, Timestamp};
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
}

pub fn is_live_term(iri: &NamedNode) -> bool {
    let key = shorten(iri.as_str());
    key.starts_with("dqv:") || ["el:status", "el:origin", "el:since", "el:age"].contains(&key.as_str())
}

/// A stored figure would stand beside the true one.
pub fn refuse_live(quad: &Quad) -> Result<(), BadInput> {
    if quad.predicate.as_str().starts_with(EL) && is_live_term(&quad.predicate) {
        let cause = format!("{} is a live figure, which the registry does not hold", quad.predicate);
        return Err(BadInput::new(cause, "leave it out, or send a quality update"));
    }
    Ok(())
}

fn measurement(metric: Metric, id: &str) -> NamedNode {
    terms::mint(&format!("measurement:{}", metric.name()), id)
}

/// Makes its triples as they are asked for: a city's would be half a million.
pub struct Live {
    services: Vec<(NamedOrBlankNode, ServiceFigures)>,
    /// The place in `services` of each service and measurement, and the metric of a measurement.
    places: FxHashMap<Term, (usize, Option<Metric>)>,
    now: Timestamp,
}

impl Live {
    pub fn new(index: &Index, figures: Vec<ServiceFigures>, now: Timestamp) -> Self {
        let mut live = Self { services: Vec::new(), places: FxHashMap::default(), now };
        for (place, one) in figures.into_iter().enumerate() {
            // A running request is a service too, but has no description.
            let node = index.node(&one.id).cloned().unwrap_or_else(|| terms::node("service", &one.id).into());
            live.places.insert(node.clone().into(), (place, None));
            live.places.extend(
                Metric::ALL.map(|metric| (measurement(metric, &one.id).into(), (place, Some(metric)))),
            );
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
        let (places, metric) = match subject.or(object).and_then(|term| self.places.get(term)) {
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
    fn triples(&self, place: usize, only: Option<Metric>, wanted: Option<&str>) -> Vec<Triple> {
        let (service, ServiceFigures { id, status, figures }) = &self.services[place];
        let mut triples = Vec::new();
        let mut say = |subject: &NamedOrBlankNode, key: &str, object: &dyn Fn() -> Term| {
            if wanted.is_none_or(|wanted| wanted == key) {
                triples.push(Triple::new(subject.clone(), expand(key), canonical(object())));
            }
        };
        say(service, "el:status", &|| Literal::from(*status).into());
        for (metric, figure) in figures.iter().filter(|(metric, _)| only.is_none_or(|only| only == *metric)) {
            let node = &NamedOrBlankNode::from(measurement(metric, id));
            say(service, "dqv:hasQualityMeasurement", &|| node.clone().into());
            say(node, "rdf:type", &|| expand("dqv:QualityMeasurement").into());
            say(node, "dqv:computedOn", &|| service.clone().into());
            say(node, "dqv:isMeasurementOf", &|| expand(metric_key(metric)).into());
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
