//! Descriptions and readings: CSV, JSON, times, templates, mappings and the vendors' formats.

use eventloom_connectors::{
    Mapping, Message, Reader, Router, Row, import_services, read_services, read_updates, service_to_json,
};
use eventloom_model::{Descriptions, ServiceId, Timestamp};
use eventloom_semantic::{Registry, Syntax, read_observations};

use crate::language::is_taken;
use crate::{corpus, fuzz, text};

fn router() -> Router {
    let (descriptions, _) = read_services(&corpus::own("services")[0], None).unwrap();
    Router::new((0..).map(ServiceId).zip(&descriptions.services))
}

/// The first line, and the rest.
fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    let end = bytes.iter().position(|byte| *byte == b'\n').unwrap_or(bytes.len());
    (&bytes[..end], bytes.get(end + 1..).unwrap_or_default())
}

fn check_printing((descriptions, _): (Descriptions, Vec<String>)) {
    let printed = descriptions.services.iter().map(|one| service_to_json(one, &descriptions.vocabulary));
    let printed: String = printed.map(|json| format!("{json}\n")).collect();
    if !printed.is_empty() {
        assert_eq!(read_services(printed.as_bytes(), None).unwrap().0.services, descriptions.services);
    }
}

/// Whether it gives a reading.
fn read(router: &Router, mapping: &Mapping, body: &[u8]) -> bool {
    let observations =
        |bytes: &[u8], kind: &str| read_observations(bytes, Syntax::from_media_type(kind).unwrap());
    let message =
        Message { body, topic: Some("acme/a/up"), arrival: Some(Timestamp(1 << 40)), ..Message::default() };
    let mut is_routed = false;
    let outcome = Reader { router, mapping, observations }.read(&message, |row| match row {
        Row::Routed { item, .. } => {
            assert!(item.start <= item.time);
            assert!(item.values.iter().filter_map(|value| value.as_number()).all(f64::is_finite));
            is_routed = true;
        }
        Row::SetAside(row) => assert!(!row.reason.is_empty()),
    });
    is_taken(outcome, drop) && is_routed
}

#[test]
fn services() {
    let examples = [corpus::published("jsonl", "csv"), corpus::own("services")].concat();
    fuzz(examples, 3_000, |bytes| is_taken(read_services(bytes, None), check_printing));
}

#[test]
fn services_survive_the_registry() {
    fuzz(corpus::own("services"), 500, |bytes| {
        let Ok((descriptions, _)) = read_services(bytes, None) else { return false };
        is_taken(Registry::new().put(&descriptions), |written| {
            assert_eq!(written.services.len(), descriptions.services.len());
        })
    });
}

#[test]
fn services_in_rdf() {
    let (registry, (descriptions, _)) =
        (Registry::new(), read_services(&corpus::own("services")[0], None).unwrap());
    registry.put(&descriptions).unwrap();
    let mut examples = corpus::published("ttl", "turtle");
    examples.extend(descriptions.services.iter().map(|one| registry.describe(&one.id).unwrap().into_bytes()));
    fuzz(examples, 300, |bytes| is_taken(Registry::new().load(bytes, Syntax::Turtle), drop));
}

#[test]
fn imports() {
    fuzz(corpus::own("imports"), 2_000, |bytes| {
        let (template, table) = split(bytes);
        is_taken(import_services(table, &text(template)), check_printing)
    });
}

#[test]
fn readings_and_quality_updates() {
    let router = router();
    fuzz(corpus::own("messages"), 5_000, move |bytes| {
        is_taken(read_updates(bytes, None, &router, None, drop), drop);
        read(&router, &Mapping::default(), bytes)
    });
}

#[test]
fn mappings() {
    let router = router();
    fuzz(corpus::own("mapped"), 5_000, move |bytes| {
        let (mapping, body) = split(bytes);
        let mapping = serde_json::from_slice(mapping).ok().and_then(|json| Mapping::from_json(&json).ok());
        mapping.is_some_and(|mapping| read(&router, &mapping, body))
    });
}
