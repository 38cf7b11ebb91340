//! Observations that came as RDF.

use eventloom_model::{Observation, Observed, is_iri, local_name};

use super::naming::Naming;
use super::sample::{Field, Outcome, Sample, time_of};
use crate::Router;
use crate::bindings::Aspect;
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::{listed, same_ignoring_case, shown};
use crate::units::Scaling;

pub(super) fn samples(mut observations: Vec<Observation>, naming: Naming) -> Vec<Outcome> {
    // A graph has no order, and one sensor's observations of one time belong together.
    observations.sort();
    let mut samples = Vec::new();
    for observation in observations {
        match sample(observation, naming) {
            Ok(sample) => sample.join(&mut samples),
            Err(flaw) => samples.push(Err((1, flaw))),
        }
    }
    samples
}

fn sample(observation: Observation, naming: Naming) -> Result<Sample, Flaw> {
    let Observation { sensor, time, property, features, value, unit, name } = observation;
    let lacks =
        |topic, what| Flaw::new(topic, format!("the observation `{}` has no {what}; add one", shown(&name)));
    let sensor = sensor.unwrap_or_default();
    let service = naming.service(&sensor, local_name(&sensor), None)?;
    if service.is_empty() {
        return Err(lacks("no service", "sosa:madeBySensor"));
    }
    let value =
        value.ok_or_else(|| lacks("no mapped field", "sosa:hasSimpleResult or numeric sosa:hasResult"))?;
    let (name, scaling) = (property.unwrap_or_default(), Scaling::of(unit.as_deref()));
    let mut field = Field { name, text: Some(value), scaling, ..Field::default() };
    let route = naming.router.route(&service).ok();
    if let Some(route) = route {
        field.column = column(&field, &features, route, naming.router)?;
    }
    let time = time.map(|text| time_of("time", &text, route)).transpose()?;
    Ok(Sample { line: 1, service, time, fields: vec![field], ..Sample::default() })
}

/// The column of the observed property and feature. None leaves the field to be found by its name.
fn column(field: &Field, features: &[String], route: &Route, router: &Router) -> Result<Option<usize>, Flaw> {
    let observed = || route.observed.iter().enumerate().filter(|(at, _)| !route.is_derived(*at));
    let is_property =
        |one: &Observed| field.name.is_empty() || router.are_synonyms(&one.property, &field.name);
    let mut columns: Vec<_> = observed().filter(|(_, one)| is_property(one)).collect();
    if columns.is_empty() {
        let is_field = |one: &Observed| match one.field.as_deref() {
            Some(own) if is_iri(own) => own == field.name,
            Some(own) => same_ignoring_case(own, local_name(&field.name)),
            None => false,
        };
        columns = observed().filter(|(_, one)| is_field(one)).collect();
    }
    let (property, service) = (shown(local_name(&field.name)), shown(local_name(&route.name)));
    let wrong = |why: String| {
        let own = listed(columns.iter().map(|(_, one)| &one.feature));
        Flaw::new("wrong feature", format!("service `{service}` observes `{property}` of {own}, {why}"))
    };
    let is_meant = |one: &Observed| features.iter().any(|feature| router.are_synonyms(&one.feature, feature));
    let meant: Vec<_> = columns.iter().filter(|(_, one)| features.is_empty() || is_meant(one)).collect();
    // A service that declares no feature has its own id there.
    let undeclared: Vec<_> = columns.iter().filter(|(_, one)| one.feature == route.name).collect();
    match (&meant[..], &undeclared[..], features.last()) {
        _ if columns.is_empty() => Ok(None),
        ([(at, _)], ..) => Ok(Some(*at)),
        ([_, _, ..], ..) if field.name.is_empty() => Ok(None),
        ([], [(at, _)], Some(feature)) => {
            let bound = router.bindings().bind(&route.name, Aspect::Feature(&route.columns[*at]), feature);
            bound.map(|()| Some(*at)).map_err(|first| {
                let (first, feature) = (shown(&first), shown(feature));
                let remedy = "describe the property once for each `feature`";
                wrong(format!("which was `{first}` before and is `{feature}` here; {remedy}"))
            })
        }
        ([], _, Some(feature)) => Err(wrong(format!(
            "and not of `{}`; correct the observation or the service, or list the feature under `same_as`",
            shown(feature)
        ))),
        _ => Err(wrong("and the observation does not say which; add sosa:hasFeatureOfInterest".to_owned())),
    }
}
