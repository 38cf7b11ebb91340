//! Live quality as DQV measurements, overlaid on the store during one query.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use eventloom_model::{BadInput, Figure, Metric, Metrics, Name, Origin, Timestamp};
use oxigraph::model::vocab::{rdf, xsd};
use oxigraph::model::{Literal, NamedNode, NamedOrBlankNode, Quad, Term, Triple};
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;

use super::limiter::Limiter;
use crate::index::Index;
use crate::read::metric_key;
use crate::terms::{self, EL, canonical, expand, shorten};
use crate::view::as_subject;

/// After this many services have been asked for one by one, all are fetched at once.
const MOST_LOOKUPS: usize = 64;

/// Gives the figures of the service with an id, or with None those of all services.
pub type FigureSource<'a> = &'a (dyn Fn(Option<&str>) -> Vec<ServiceFigures> + Sync);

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

/// Refuses to store a live figure, since the stored one would appear beside the real one.
pub fn refuse_live(quad: &Quad) -> Result<(), BadInput> {
    if quad.predicate.as_str().starts_with(EL) && is_live_term(&quad.predicate) {
        let cause = format!("{} is a live value, which the registry does not store", quad.predicate);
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

/// Fetches figures and makes their triples as they are asked for: a city's would be millions.
pub struct Live<'a> {
    index: &'a Index,
    source: FigureSource<'a>,
    /// By id. A query sees one state of a service, however often it asks.
    fetched: RefCell<FxHashMap<Name, Option<Rc<ServiceFigures>>>>,
    all: OnceCell<Vec<Rc<ServiceFigures>>>,
    now: Timestamp,
}

impl<'a> Live<'a> {
    pub fn new(index: &'a Index, source: FigureSource<'a>, now: Timestamp) -> Self {
        Self { index, source, fetched: RefCell::default(), all: OnceCell::new(), now }
    }

    fn all(&self) -> &[Rc<ServiceFigures>] {
        self.all.get_or_init(|| {
            let mut fetched = self.fetched.borrow_mut();
            let keep = |one: ServiceFigures| {
                fetched.entry(one.id.clone()).or_insert_with(|| Some(one.into())).clone()
            };
            (self.source)(None).into_iter().filter_map(keep).collect()
        })
    }

    fn service(&self, id: &str) -> Option<Rc<ServiceFigures>> {
        if self.fetched.borrow().len() >= MOST_LOOKUPS {
            self.all();
        }
        let mut fetched = self.fetched.borrow_mut();
        if self.all.get().is_none() && !fetched.contains_key(id) {
            fetched.insert(id.into(), (self.source)(Some(id)).pop().map(Rc::new));
        }
        fetched.get(id)?.clone()
    }

    /// A running request is a service too, but has no description.
    fn node_of(&self, id: &Name) -> NamedOrBlankNode {
        self.index.node(id).cloned().unwrap_or_else(|| terms::node("service", id).into())
    }

    /// The service that a term stands for or is a measurement of, and which measurement.
    fn locate(&self, term: &Term) -> Option<(Rc<ServiceFigures>, Option<Measured>)> {
        let node = as_subject(term)?;
        if let Some(id) = self.index.id_of(&node) {
            return Some((self.service(id)?, None));
        }
        let Term::NamedNode(iri) = term else { return None };
        let (_, escaped) = iri.as_str().strip_prefix(EL)?.rsplit_once(':')?;
        let own = self.service(&percent_decode_str(escaped).decode_utf8().ok()?)?;
        let measured = own.measurements().find(|measured| own.node(*measured) == *iri);
        (measured.is_some() || self.node_of(&own.id) == node).then_some((own, measured))
    }

    pub fn matching(
        &'a self,
        [subject, predicate, object]: [Option<&Term>; 3],
        limiter: &'a Limiter,
    ) -> impl Iterator<Item = Triple> + use<'a> {
        let predicate = predicate.and_then(|term| NamedNode::try_from(term.clone()).ok());
        let can_match = predicate.as_ref().is_none_or(|iri| *iri == rdf::TYPE || is_live_term(iri));
        // A service is also the object of the comparisons of others.
        let may_compare = predicate.as_ref().is_none_or(|iri| *iri == expand("el:comparedWith"));
        let about = subject.or(object.filter(|_| !may_compare)).filter(|_| can_match);
        let (one, metric) = about.and_then(|term| self.locate(term)).unzip();
        let is_other_class = || object.is_some_and(|class| *class != expand("dqv:QualityMeasurement").into());
        let is_any = can_match && subject.is_none() && one.is_none();
        let is_any = is_any && !(predicate.as_ref().is_some_and(|iri| *iri == rdf::TYPE) && is_other_class());
        let wanted = (is_any || one.is_some())
            .then(|| (subject.cloned(), predicate.map(|iri| shorten(iri.as_str())), object.cloned()));
        let (subject, key, object) = wanted.unwrap_or_default();
        let services = one.into_iter().chain(if is_any { self.all() } else { &[] }.iter().cloned());
        services.flat_map(move |own| self.triples(&own, metric.flatten(), key.as_deref())).filter(
            move |triple| {
                limiter.step();
                subject.as_ref().is_none_or(|subject| subject.as_ref() == triple.subject.as_ref().into())
                    && object.as_ref().is_none_or(|object| *object == triple.object)
            },
        )
    }

    /// Those of one service, or just those of one metric or under one key.
    fn triples(&self, own: &ServiceFigures, only: Option<Measured>, wanted: Option<&str>) -> Vec<Triple> {
        let service = &self.node_of(&own.id);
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
                    others.iter().for_each(|id| say(node, "el:comparedWith", &|| self.node_of(id).into()));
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
