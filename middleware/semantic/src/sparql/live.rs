//! Live quality as DQV measurements, laid over the store for the length of one query.

use eventloom_model::{Figure, Metrics, Name, Timestamp};
use oxigraph::model::vocab::xsd;
use oxigraph::model::{Literal, NamedNode, NamedOrBlankNode, Term, Triple};

use crate::read::metric_key;
use crate::registry::Snapshot;
use crate::terms::{self, canonical, expand, shorten};
use crate::view::View;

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

pub fn overlay(snapshot: &Snapshot, services: &[ServiceFigures], now: Timestamp) -> View {
    let mut view = View::clone(&snapshot.view);
    let mut say = |subject: &NamedOrBlankNode, key: &str, object: Term| {
        view.set(Triple::new(subject.clone(), expand(key), canonical(object)), true);
    };
    for ServiceFigures { id, status, figures } in services {
        // A running request is a service too, but has no description.
        let service = snapshot.index.node(id).cloned().unwrap_or_else(|| terms::node("service", id).into());
        say(&service, "el:status", Literal::from(*status).into());
        for (metric, figure) in figures.iter() {
            let measurement = terms::mint(&format!("measurement:{}", metric.name()), id).into();
            say(&service, "dqv:hasQualityMeasurement", Term::from(NamedOrBlankNode::clone(&measurement)));
            say(&measurement, "rdf:type", expand("dqv:QualityMeasurement").into());
            say(&measurement, "dqv:computedOn", service.clone().into());
            say(&measurement, "dqv:isMeasurementOf", expand(metric_key(metric)).into());
            say(&measurement, "dqv:value", terms::number(figure.value).into());
            say(&measurement, "el:origin", Literal::from(figure.origin.name()).into());
            if let Some(time) = figure.time {
                say(
                    &measurement,
                    "el:since",
                    Literal::new_typed_literal(time.to_string(), xsd::DATE_TIME).into(),
                );
                say(&measurement, "el:age", terms::number((now - time).0.max(0) as f64 / 1_000.0).into());
            }
        }
    }
    view
}
