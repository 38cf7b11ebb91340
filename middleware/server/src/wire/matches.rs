//! A match or a reading. There can be millions, so they are written without building a JSON tree.

use std::collections::BTreeMap;

use eventloom_model::{Name, Reading, Timing, Unit, Value};
use eventloom_planner::Catalog;
use eventloom_runtime::{Match, Provenance};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::{Time, WireState};

#[derive(Serialize, ToSchema)]
#[schema(as = Match)]
pub(crate) struct WireMatch<'a> {
    /// The match's id. It depends only on the request, key and end, and for a query on its row.
    id: String,
    /// The revision number of a correction, from 2. The entry replaces the earlier one with this id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = u32, required = false)]
    revision: Option<u32>,
    /// The match no longer holds. This entry has no values or evidence, and its start is its end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    withdrawn: bool,
    request: &'a str,
    #[schema(required)]
    key: Option<&'a str>,
    start: Time,
    end: Time,
    #[serde(serialize_with = "labels")]
    #[schema(value_type = BTreeMap<String, super::schemas::Scalar>)]
    values: &'a [(Name, Value)],
    /// The UCUM codes of the values that have a unit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    units: BTreeMap<&'a str, &'a str>,
    state: WireState,
    plan: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    recovered: bool,
    /// Whether the match depends on a reading that had no timestamp and had been queued at a broker.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    uncertain_time: bool,
    evidence: Vec<WireEvidence<'a>>,
    /// How many readings are omitted from the evidence, because of the limit for each signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = u32, required = false)]
    evidence_omitted: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Evidence)]
struct WireEvidence<'a> {
    signal: &'a str,
    service: &'a str,
    time: Time,
    #[schema(value_type = super::schemas::Scalar)]
    value: Scalar<'a>,
    /// The UCUM code of the unit that the value has been converted to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = String, required = false)]
    unit: Option<&'a str>,
    /// The value that a calibrated sensor sent, in its own unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = f64, required = false)]
    raw: Option<serde_json::Value>,
    /// The services whose current values this is the median of, the leading one first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    combines: Vec<&'a str>,
}

#[derive(Serialize)]
struct WireReading<'a> {
    service: &'a str,
    time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<Time>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    uncertain_time: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    withdrawn: bool,
    #[serde(serialize_with = "labels")]
    values: &'a [(Name, Value)],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<&'a str, &'a str>,
}

struct Scalar<'a>(&'a Value);

impl Serialize for Scalar<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Unknown => serializer.serialize_none(),
            Value::Bool(value) => serializer.serialize_bool(*value),
            Value::Number(value) => super::number(value.0).serialize(serializer),
            Value::Text(value) => serializer.serialize_str(value),
        }
    }
}

pub(crate) fn value(value: &Value) -> serde_json::Value {
    serde_json::json!(Scalar(value))
}

fn labels<S: Serializer>(values: &[(Name, Value)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|(name, value)| (name, Scalar(value))))
}

/// `columns` are the service's. Only a complex service's match has a `start`.
pub(crate) fn reading(
    service: &str,
    is_complex: bool,
    columns: &[Name],
    units: BTreeMap<&str, &str>,
    reading: &Reading,
) -> String {
    let values = columns.iter().cloned().zip(reading.values.iter().cloned());
    let values: Vec<_> = values.filter(|(_, value)| value.is_known()).collect();
    let start = is_complex.then_some(Time(reading.start.min(reading.time)));
    let uncertain_time = reading.timing == Timing::Uncertain;
    let wire = WireReading {
        service,
        time: Time(reading.time),
        start,
        uncertain_time,
        withdrawn: reading.is_withdrawal(),
        values: &values,
        units,
    };
    serde_json::to_string(&wire).expect("a reading is plain data")
}

/// Appends the match as one line of JSON, without the line break.
pub fn write_match(found: &Match, catalog: &Catalog, out: &mut Vec<u8>) {
    let evidence = found.evidence.iter().map(|evidence| WireEvidence {
        signal: &evidence.signal,
        service: &catalog.entry(evidence.service).id,
        time: Time(evidence.time),
        value: Scalar(&evidence.value),
        unit: evidence.unit.as_ref().map(Unit::code),
        raw: match evidence.provenance.as_deref() {
            Some(Provenance::Calibrated(raw)) => Some(super::number(*raw)),
            _ => None,
        },
        combines: match evidence.provenance.as_deref() {
            Some(Provenance::Combined(members)) => members.iter().map(|id| &*catalog.entry(*id).id).collect(),
            _ => Vec::new(),
        },
    });
    let wire = WireMatch {
        id: format!("{:032x}", found.id()),
        revision: Some(found.revision).filter(|revision| *revision > 1),
        withdrawn: found.is_withdrawn(),
        request: &found.request,
        key: found.key.as_deref(),
        start: Time(found.start),
        end: Time(found.end),
        values: &found.values,
        units: found
            .units
            .iter()
            .flat_map(|units| units.iter())
            .map(|(label, unit)| (&**label, unit.code()))
            .collect(),
        state: found.state.into(),
        plan: found.plan,
        recovered: found.recovered,
        uncertain_time: found.uncertain_time,
        evidence: evidence.collect(),
        evidence_omitted: Some(found.evidence_omitted).filter(|count| *count > 0),
    };
    serde_json::to_writer(out, &wire).expect("a match is plain data, and memory takes any write");
}
