//! Creates the alarms of one instance, and formats their summaries.

use std::sync::Arc;

use eventloom_engine::Evidence;
use eventloom_language::{Escape, Template, rounded};
use eventloom_model::{Name, Request, Timestamp, Unit, Value};
use eventloom_planner::Catalog;
use serde_json::{Map, json};

use super::record::{Alarm, CitedReading, Description};
use super::silences::Silences;
use crate::instances::at_key;

/// The most readings of its match's evidence that an alarm keeps.
const MOST_CITED: usize = 10;
/// In bytes.
const LONGEST_SUMMARY: usize = 1_000;
/// What a summary can name besides labels and constants.
const NAMES: [&str; 3] = ["request", "severity", "units"];

/// What a match gives to the alarm that it raises, besides its values.
#[derive(Default)]
pub(crate) struct Basis {
    pub units: Option<Arc<[(Name, Unit)]>>,
    pub evidence: Vec<Evidence>,
}

/// The instance that alarms are about.
pub(super) struct Subject<'a> {
    pub request: &'a Request,
    pub key: &'a Option<Name>,
    pub catalog: &'a Catalog,
    pub silences: &'a Silences,
    pub now: Timestamp,
}

impl Subject<'_> {
    /// Creates an alarm that has no description yet.
    pub fn new_alarm(&self, id: u128, raised: Timestamp) -> Alarm {
        Alarm {
            is_silenced: self.silences.until(&self.request.name, self.key.as_deref(), self.now).is_some(),
            description: Description {
                severity: self.request.notification.severity,
                ..Description::default()
            }
            .into(),
            ..Alarm::new(id, self.request.name.clone(), self.key.clone(), raised, self.now)
        }
    }

    /// Whether one silence lasted from when an alarm was raised until it cleared, in event time.
    pub fn was_silenced(&self, alarm: &Alarm) -> bool {
        let (name, key) = (&self.request.name, self.key.as_deref());
        alarm.cleared.is_some_and(|(cleared, _)| self.silences.cover(name, key, alarm.raised..=cleared))
    }

    /// Rebuilds an alarm's description from its values. With no `basis`, its match is no longer known, and it keeps
    /// only its units.
    pub fn describe(&self, alarm: &mut Alarm, basis: Option<Basis>) {
        let units = match &basis {
            Some(basis) => basis.units.as_deref().unwrap_or_default().to_vec(),
            None => alarm.description.units.clone(),
        };
        let evidence = basis.map(|basis| basis.evidence).unwrap_or_default();
        let cited = evidence.iter().take(MOST_CITED).map(|one| CitedReading {
            signal: one.signal.clone(),
            service: self.catalog.entry(one.service).id.clone(),
            time: one.time,
            value: one.value.clone(),
            unit: one.unit.clone(),
        });
        let rendered = self.request.notification.summary.as_ref().map(|text| {
            let template = Template::parse(text, Escape::Prose).map_err(|error| error.cause)?;
            template.render(&self.context(alarm, &units, &evidence))
        });
        let summary = match rendered {
            Some(Ok(text)) if !text.trim().is_empty() => text,
            Some(Err(why)) => format!("{} (its `summary` has failed: {why})", plain_summary(alarm, &units)),
            _ => plain_summary(alarm, &units),
        };
        let summary = summary[..summary.floor_char_boundary(LONGEST_SUMMARY)].trim().into();
        let severity = alarm.description.severity;
        alarm.description = Description { severity, summary, units, evidence: cited.collect() }.into();
    }

    fn context(&self, alarm: &Alarm, units: &[(Name, Unit)], evidence: &[Evidence]) -> serde_json::Value {
        let services = evidence
            .iter()
            .take(MOST_CITED)
            .filter_map(|one| self.catalog.entry(one.service).service.as_deref());
        let features = services.flat_map(|service| service.observed()).map(|observed| &observed.feature);
        let constants = features.chain(self.key).flat_map(|feature| self.catalog.constants_at(feature));
        let mut context = Map::new();
        context.extend(constants.map(|(name, value)| (name.to_string(), scalar(value))));
        context.insert("key".into(), json!(self.key.as_deref()));
        context.insert("request".into(), json!(&*alarm.request));
        context.insert("severity".into(), json!(alarm.description.severity.name()));
        context.insert("units".into(), units.iter().map(|(label, unit)| (&**label, unit.symbol())).collect());
        context.extend(alarm.values.iter().map(|(name, value)| (name.to_string(), scalar(value))));
        context.into()
    }
}

fn scalar(value: &Value) -> serde_json::Value {
    match value {
        Value::Unknown => json!(null),
        Value::Bool(truth) => json!(truth),
        Value::Number(number) => json!(number.0),
        Value::Text(text) => json!(text.as_str()),
    }
}

/// Formats a value with its unit for display.
pub fn quantity(value: &Value, unit: Option<&Unit>) -> String {
    match value.as_number().filter(|_| matches!(value, Value::Number(_))) {
        Some(number) => format!("{} {}", rounded(number), unit.map(Unit::symbol).unwrap_or_default())
            .trim_end()
            .to_owned(),
        None => value.to_string(),
    }
}

/// The summary of an alarm whose request has no `summary`, such as `thaw at north: t = -9 °C`.
pub fn plain_summary(alarm: &Alarm, units: &[(Name, Unit)]) -> String {
    let unit = |label: &Name| units.iter().find(|(own, _)| own == label).map(|(_, unit)| unit);
    let known = alarm.values.iter().filter(|(_, value)| value.is_known());
    let values: Vec<_> =
        known.map(|(label, value)| format!("{label} = {}", quantity(value, unit(label)))).collect();
    let colon = if values.is_empty() { "" } else { ": " };
    format!("{}{}{colon}{}", alarm.request, at_key(&alarm.key), values.join(", "))
}

/// A warning for each name in a request's summary that refers to nothing.
pub(crate) fn summary_warnings(request: &Request, catalog: &Catalog) -> Vec<String> {
    let template =
        request.notification.summary.as_ref().and_then(|text| Template::parse(text, Escape::Prose).ok());
    let labels = request.pattern.values();
    let is_known = |name: &str| {
        NAMES.contains(&name)
            || (name == "key" && request.each.is_some())
            || labels.iter().any(|label| **label == *name)
            || catalog.services().any(|(_, service)| service.constants.contains_key(name))
    };
    let warning = |name| {
        format!(
            "the summary of \"{}\" shows `{name}` as ?, since it is no label and no constant, and only `for each` \
             gives a `key`; name a value in the pattern with `as {name}`",
            request.name
        )
    };
    template.iter().flat_map(Template::names).filter(|name| !is_known(name)).map(warning).collect()
}
