//! A service as the JSON that describes it.

use std::collections::BTreeSet;

use eventloom_model::{DateOrder, DecimalMark, Name, Observed, Offer, Point, Service, Vocabulary};
use serde_json::{Map, Value, json};

/// Writes a service as JSON that reads back as an equal service, with the facts about its own features and properties.
pub fn service_to_json(service: &Service, vocabulary: &Vocabulary) -> Value {
    let mut entries = vec![("id", json!(service.id))];
    match &service.offer {
        Offer::Matches(pattern) => entries.push(("pattern", json!(pattern.to_string()))),
        Offer::Readings(observed) => {
            let main = observed.first().map_or(&service.id, |first| &first.feature);
            entries.extend(feature(main, vocabulary));
            entries.push(("observes", observes(observed, main, vocabulary)));
        }
    }
    entries.extend([
        ("period", json!(service.period.map(|period| period.to_string()))),
        ("silent_after", json!(service.silent_after.map(|limit| limit.to_string()))),
        ("time", json!(service.time_field)),
        ("time_format", json!(service.time_format)),
        ("zone", json!(service.zone)),
        ("date_order", json!(service.date_order.map(DateOrder::name))),
        ("decimal_mark", json!(service.decimal_mark.map(DecimalMark::name))),
        ("qos", object(service.declared.iter().map(|(metric, figure)| (metric.field(), number(*figure))))),
        ("reference", json!(service.reference.then_some(true))),
        ("quality_stream", json!(service.quality_stream)),
        ("constants", object(service.constants.iter().map(|(name, value)| (&**name, constant(value))))),
    ]);
    object(entries)
}

/// Without the entries that are null, and null if none is left.
fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let kept = entries.into_iter().filter(|(_, value)| !value.is_null());
    let map: Map<_, _> = kept.map(|(key, value)| (key.to_owned(), value)).collect();
    if map.is_empty() { Value::Null } else { Value::Object(map) }
}

/// A whole number has no decimals.
fn number(number: Option<f64>) -> Value {
    match number {
        Some(whole) if whole.fract() == 0.0 && whole.abs() <= 1e15 => json!(whole as i64),
        other => json!(other),
    }
}

fn constant(value: &eventloom_model::Value) -> Value {
    match value {
        eventloom_model::Value::Bool(truth) => json!(truth),
        eventloom_model::Value::Text(text) => json!(**text),
        other => number(other.as_number()),
    }
}

fn names<'a>(names: impl Iterator<Item = &'a Name>) -> Value {
    match names.collect::<Vec<_>>()[..] {
        [] => Value::Null,
        [one] => json!(one),
        ref several => json!(several),
    }
}

fn related(pairs: &BTreeSet<(Name, Name)>, name: &Name) -> Value {
    let from = pairs.range((name.clone(), Name::default())..);
    names(from.take_while(|(first, _)| first == name).map(|(_, second)| second))
}

fn feature(name: &Name, vocabulary: &Vocabulary) -> [(&'static str, Value); 4] {
    let facts = vocabulary.features.get(name);
    let point = |point: Point| json!([point.latitude.0, point.longitude.0]);
    let location = facts.and_then(|facts| facts.place).map(|place| match place.end {
        Some(end) => json!([point(place.start), point(end)]),
        None => point(place.start),
    });
    [
        ("feature", json!(name)),
        ("class", names(facts.iter().flat_map(|facts| &facts.classes))),
        ("location", json!(location)),
        ("same_as", related(&vocabulary.same, name)),
    ]
}

/// The shortest form that says everything.
fn observes(observed: &[Observed], main: &Name, vocabulary: &Vocabulary) -> Value {
    let described = observed.iter().map(|one| (&*one.property, details(one, main, vocabulary)));
    let described: Vec<_> =
        described.map(|(property, details)| (property, object(details.clone()), details)).collect();
    if observed.array_windows().any(|[a, b]| a.property == b.property) {
        let item = |(property, _, details)| object([vec![("property", json!(property))], details].concat());
        return described.into_iter().map(item).collect();
    }
    if described.iter().all(|(_, details, _)| details.is_null()) {
        return described.iter().map(|(property, ..)| *property).collect();
    }
    object(described.into_iter().map(|(property, details, _)| match details.as_object() {
        None => (property, json!({})),
        Some(map) if map.len() == 1 && map.contains_key("field") => (property, map["field"].clone()),
        Some(_) => (property, details),
    }))
}

fn details(one: &Observed, main: &Name, vocabulary: &Vocabulary) -> Vec<(&'static str, Value)> {
    let validity = &one.validity;
    let range = validity.min.or(validity.max).map(|_| [number(validity.min), number(validity.max)]);
    let words = validity.fault_words.iter().map(|word| json!(word));
    let faults: Vec<_> = validity.faults.iter().map(|fault| number(Some(*fault))).chain(words).collect();
    let mut entries = vec![
        ("field", json!(one.field)),
        ("formula", json!(one.formula.as_ref().map(|formula| &formula.text))),
        ("unit", json!(one.unit.as_ref().map(|unit| unit.code()))),
        ("range", json!(range)),
        ("fault_values", json!((!faults.is_empty()).then_some(faults))),
        ("stuck", json!(validity.stuck.map(|stuck| stuck.to_string()))),
        ("tolerance", number(validity.tolerance)),
        ("calibrate", json!(one.calibrate.then_some(true))),
        ("subclass_of", related(&vocabulary.subclasses, &one.property)),
        ("equivalent_to", related(&vocabulary.equivalent, &one.property)),
    ];
    if one.feature != *main {
        entries.extend(feature(&one.feature, vocabulary));
    }
    entries
}
