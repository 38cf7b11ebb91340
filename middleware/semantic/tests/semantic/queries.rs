use eventloom_model::{Figure, Metrics, Origin};
use eventloom_semantic::ServiceFigures;

use super::*;

#[test]
fn the_accept_header_chooses_the_form() {
    let registry = loaded(&format!(":a {SPEED} ."));
    let form = |sparql, accept| query(&registry, sparql, accept).map(|answer| answer.media_type);
    let (table, graph) = ("SELECT * { ?s ?p ?o }", "DESCRIBE :a");
    for (sparql, accept, chosen) in [
        (table, None, "application/sparql-results+json"),
        (table, Some("text/html, */*;q=0.8"), "application/sparql-results+json"),
        (table, Some("*/*, Text/CSV"), "text/csv; charset=utf-8"),
        (table, Some("text/*, text/csv;q=0"), "text/tab-separated-values; charset=utf-8"),
        (
            table,
            Some("text/csv; q=0.2, application/sparql-results+xml;q=0.9"),
            "application/sparql-results+xml",
        ),
        (graph, Some(""), "text/turtle; charset=utf-8"),
        (graph, Some("application/sparql-results+json, application/rdf+xml"), "application/rdf+xml"),
    ] {
        assert_eq!(form(sparql, accept), Ok(chosen), "{accept:?}");
    }
    assert!(matches!(form(graph, Some("text/csv")), Err(QueryError::NotAcceptable(_))));
}

#[test]
fn live_figures_are_seen_but_not_stored() {
    let registry = loaded(&format!(":a {SPEED} ."));
    let stored = dump(&registry);
    let figure = Figure { value: 0.75, origin: Origin::Measured, time: Some(Timestamp(1_000)) };
    let live = [ServiceFigures {
        id: "urn:t:a".into(),
        status: "up",
        figures: Metrics([figure; 8]),
        comparisons: Vec::new(),
    }];
    let sparql = "SELECT ?p ?status ?value ?origin ?since ?age {
        ?s el:observes/el:property ?p; el:status ?status; dqv:hasQualityMeasurement [ a dqv:QualityMeasurement;
          dqv:isMeasurementOf el:accuracy; dqv:value ?value; el:origin ?origin; el:since ?since; el:age ?age ] }";
    let (reader, all) = (registry.reader(), Dataset::default());
    let rows = |sparql: &str| {
        lines(
            reader
                .query(
                    sparql,
                    &all,
                    Some("text/csv"),
                    (
                        &|only| {
                            if only.is_none_or(|id| id == "urn:t:a") { live.to_vec() } else { Vec::new() }
                        },
                        Timestamp(3_500),
                    ),
                )
                .unwrap(),
        )
    };
    assert_eq!(rows(sparql)[1..], ["speed,up,0.75,measured,1970-01-01T00:00:01Z,2.5"]);
    for (pattern, count) in [
        ("?s ?p ?o", 3 + 1 + 8 * 8),
        (":a ?p ?o", 1 + 1 + 8),
        ("?m dqv:computedOn :a", 8),
        ("?m dqv:value 0.75", 8),
        ("?s ?p <urn:eventloom:measurement:price:urn%3At%3Aa>", 1),
        ("GRAPH ?g { ?s ?p ?o }", 0),
    ] {
        assert_eq!(rows(&format!("SELECT * {{ {pattern} }}")).len() - 1, count, "{pattern}");
    }
    assert_eq!(dump(&registry), stored);
    reader
        .query(
            "ASK { ?s a el:Service; el:accuracy ?a }",
            &all,
            None,
            (&|_| panic!("not needed"), Timestamp(0)),
        )
        .unwrap();
    let one_by_one =
        |only: Option<&str>| only.map(|_| live.to_vec()).expect("one service's triples need no others");
    let sparql = "SELECT * { :a ?p ?m OPTIONAL { ?m dqv:value ?value } }";
    assert_eq!(
        lines(reader.query(sparql, &all, Some("text/csv"), (&one_by_one, Timestamp(0))).unwrap()).len(),
        11
    );
}

#[test]
fn features_are_selected_under_their_names() {
    let registry = loaded(&format!(
        ":a {SPEED} . [] el:name 'hal ø'; el:class 'Hall'; geo:lat 60; geo:long 1 . :park a :Park; geo:lat 50; geo:long 1 ."
    ));
    let select = |pattern| registry.select_features("f", pattern);
    assert_eq!(select("$f geo:lat [] # any").unwrap(), ["hal ø".into(), "urn:t:park".into()]);
    assert_eq!(select("?f geo:lat ?l FILTER(?l<55)").unwrap(), ["urn:t:park".into()]);
    assert_eq!(select(":a el:observes/el:feature ?f").unwrap(), ["ring".into()]);
    assert_mentions(select("?g a :Park").unwrap_err(), &["does not bind ?f"]);
    assert_eq!(select("?f a\n 1 2").unwrap_err().line, Some(2));
}

#[test]
fn a_syntax_error_points_at_its_spot() {
    let error = BadInput::from(ask(&Registry::new(), "SELECT * {\n ?sø ?p }").unwrap_err());
    assert_eq!(error.line, Some(2));
    assert_mentions(ask(&Registry::new(), "ASK { ?s a nope:X }").unwrap_err(), &["prefix"]);
}

#[test]
fn a_selection_finds_a_class_from_json_as_a_type() {
    let registry = loaded(":park a :School . :School rdfs:subClassOf :Site .");
    put(&registry, r#"{"id": "a", "feature": "hill", "class": ["urn:t:School", "Old"], "observes": "v"}"#);
    let select = |pattern| registry.select_features("f", pattern).unwrap().join(" ");
    assert_eq!(select("?f a :School"), "hill urn:t:park");
    assert_eq!(select("?f a/rdfs:subClassOf+ :Site"), "hill urn:t:park");
    assert_eq!(select("?f a 'Old'"), "hill");
    assert_eq!(select("?f el:class :School"), "hill");
    assert_eq!(ask(&registry, "SELECT ?f { ?f a :School }").unwrap(), ["f", "urn:t:park"]);
}
