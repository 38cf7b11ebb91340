//! Services.

use eventloom_model::{DateOrder, DecimalMark, FeatureFacts, Metric, Name, Offer, Service, composed};

use super::{Flaw, feature, mapping, metric_key, observed, pattern, quality, value};
use crate::walk::Node;

/// The terms that belong on a service, besides the metrics.
const KEYS: [&str; 10] = [
    "el:period",
    "el:silentAfter",
    "el:timeField",
    "el:timeFormat",
    "el:zone",
    "el:dateOrder",
    "el:decimalMark",
    "el:reference",
    "el:qualityStream",
    "el:constant",
];

/// The maximum length of a name, as for a description in JSON or CSV.
const MAX_NAME: usize = 2_048;
const MAX_PROPERTIES: usize = 1_000;

/// Whether it is typed as a service, or says what only a service can.
pub fn poses_as_service(node: &Node) -> bool {
    node.is_a("el:Service") || node.is_a("sosa:Sensor") || node.has("el:observes") || node.has("el:pattern")
}

/// The sensor behind a service is not a second service.
pub fn is_source_of_another(node: &Node) -> bool {
    !node.is_a("el:Service") && node.referrers("ces:hasPhysicalEventSource").next().is_some()
}

pub fn service_id(node: &Node) -> Result<Name, Flaw> {
    let id = node.get("el:id", value::text)?.or(node.iri().map(|iri| composed(iri).into()));
    id.ok_or_else(|| Flaw::new("it has no id", "give it an IRI, or an el:id"))
}

/// The node and its profiles: CES lets most things stand on either.
pub fn with_profiles<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    std::iter::once(node.clone()).chain(node.all("owls:presents")).collect()
}

/// Reads the service that a node describes. Also adds what is known about its features to `features`.
pub fn read(node: &Node, features: &mut Vec<(Name, FeatureFacts)>) -> Result<Service, Flaw> {
    let service = Service {
        id: service_id(node)?,
        offer: match pattern::of_service(node)? {
            Some(pattern) => Offer::Matches(pattern),
            None => readings(node, features)?,
        },
        silent_after: node.get("el:silentAfter", value::duration)?,
        period: node.get("el:period", value::duration)?,
        declared: quality::declared(node)?,
        time_field: node.get("el:timeField", value::text)?,
        time_format: node.get("el:timeFormat", value::text)?,
        zone: node.get("el:zone", zone)?,
        date_order: node.get("el:dateOrder", date_order)?,
        decimal_mark: node.get("el:decimalMark", decimal_mark)?,
        reference: node.get("el:reference", value::boolean)?.unwrap_or_default(),
        quality_stream: node.get("el:qualityStream", value::exact_text)?,
        constants: mapping::constants(node)?,
    };
    let names = service.observed().iter().flat_map(|one| [&one.property, &one.feature]);
    if names.chain([&service.id]).any(|name| name.len() > MAX_NAME) {
        let cause = format!("its id, a property or a feature is longer than {MAX_NAME} bytes");
        return Err(Flaw::new(cause, "shorten it"));
    }
    service.check().map_err(|fault| Flaw::new(fault.cause, fault.remedy))?;
    Ok(service)
}

fn zone(node: &Node) -> Result<Name, &'static str> {
    let is_offset = |text: &str| text == "Z" || text.trim_start_matches("UTC").starts_with(['+', '-']);
    (value::text(node).ok().filter(|zone| is_offset(zone) || jiff::tz::TimeZone::get(zone).is_ok()))
        .ok_or("an IANA name such as \"Europe/Copenhagen\", or an offset such as \"+01:00\"")
}

fn date_order(node: &Node) -> Result<DateOrder, &'static str> {
    DateOrder::named(node.text().unwrap_or_default())
}

fn decimal_mark(node: &Node) -> Result<DecimalMark, &'static str> {
    DecimalMark::named(node.text().unwrap_or_default())
}

fn readings(node: &Node, features: &mut Vec<(Name, FeatureFacts)>) -> Result<Offer, Flaw> {
    let properties = observed::properties(node);
    let (mut all, mut nodes) = (Vec::new(), Vec::new());
    for (property, observer) in &properties {
        warn_of_misplaced(property, KEYS.into_iter().chain(Metric::ALL.map(metric_key)), "a service");
        for feature in observed::features(property, observer)? {
            if all.len() == MAX_PROPERTIES {
                let cause = format!("it observes more than {MAX_PROPERTIES} signals");
                return Err(Flaw::new(cause, "split it into several services"));
            }
            let one = observed::read(property, observer, &feature)?;
            if features.last().is_none_or(|(name, _)| *name != one.feature) {
                let facts = feature::read(&feature)?;
                features.extend((facts != FeatureFacts::default()).then(|| (one.feature.clone(), facts)));
            }
            nodes.push(property);
            all.push(one);
        }
    }
    // Properties of one class cannot all be in the field named like it, so each takes its own name.
    for index in 0..all.len() {
        let shares =
            |other: usize| all[other].property == all[index].property && nodes[other] != nodes[index];
        let is_mapped = all[index].field.is_some() || all[index].formula.is_some();
        if !is_mapped && !nodes[index].has("el:property") && (0..all.len()).any(shares) {
            all[index].field =
                value::name(nodes[index]).ok().map(|name| eventloom_model::local_name(&name).into());
        }
    }
    let misplaced = observed::KEYS.into_iter().filter(|key| *key != "el:unit" || properties.len() > 1);
    warn_of_misplaced(node, misplaced, "one of the things that a service observes");
    all.sort_by(|a, b| {
        (&a.property, &a.feature, &a.field, &a.unit).cmp(&(&b.property, &b.feature, &b.field, &b.unit))
    });
    all.dedup();
    if all.is_empty() {
        let remedy = "add el:observes [ el:property \"name\"; el:feature \"name\" ], or an el:pattern";
        let flaw = Flaw::new("it observes nothing and has no pattern", remedy);
        // A SOSA document may well mention a sensor without describing it.
        return Err(if node.is_a("el:Service") { flaw } else { flaw.waiting() });
    }
    all.shrink_to_fit();
    Ok(Offer::Readings(all))
}

fn warn_of_misplaced<'k>(node: &Node, keys: impl Iterator<Item = &'k str>, home: &str) {
    for key in keys.filter(|key| node.has(key)) {
        node.warn(format!("{} has no effect here: it belongs on {home}", node.spelling(key)));
    }
}
