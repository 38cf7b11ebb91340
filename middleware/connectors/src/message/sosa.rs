//! Observations that came as RDF.

use eventloom_model::Observation;

use super::Outcome;
use super::sample::{Field, Sample, time_of};
use super::units::Scaling;
use crate::Router;
use crate::row::Flaw;
use crate::spelling::shown;

pub(super) fn samples(
    mut observations: Vec<Observation>,
    router: &Router,
    renamed: impl Fn(&str) -> Result<String, Flaw>,
) -> Vec<Outcome> {
    // A graph has no order, and one sensor's observations of one time belong together.
    observations.sort();
    let mut samples = Vec::new();
    for observation in observations {
        match sample(observation, router, &renamed) {
            Ok(sample) => sample.join(&mut samples),
            Err(flaw) => samples.push(Err((1, flaw))),
        }
    }
    samples
}

fn sample(
    observation: Observation,
    router: &Router,
    renamed: impl Fn(&str) -> Result<String, Flaw>,
) -> Result<Sample, Flaw> {
    let Observation { sensor, time, property, feature, value, unit, name } = observation;
    let lacks =
        |topic, what| Flaw::new(topic, format!("the observation `{}` has no {what}; add one", shown(&name)));
    let sensor = sensor.unwrap_or_default();
    let (whole, short) = (renamed(&sensor)?, renamed(eventloom_model::local_name(&sensor))?);
    let service = if router.find(&whole).is_none() && router.find(&short).is_some() { short } else { whole };
    if service.is_empty() {
        return Err(lacks("no service", "sosa:madeBySensor"));
    }
    let text = Some(
        value.ok_or_else(|| lacks("no mapped field", "sosa:hasSimpleResult or numeric sosa:hasResult"))?,
    );
    let field = Field {
        name: property.unwrap_or_default(),
        feature,
        text,
        scaling: Scaling::of(unit.as_deref()),
        ..Field::default()
    };
    let time = time.map(|text| time_of("time", &text, &service, router)).transpose()?;
    Ok(Sample { line: 1, service, time, fields: vec![field], ..Sample::default() })
}
