//! RDF observations: their units, their features and their collections.

use serde_json::{Value, json};

use crate::program::{Server, folder, json_lines, run};
use crate::town::JSON;

const PREFIXES: &str = "@prefix sosa: <http://www.w3.org/ns/sosa/> . @prefix unit: <http://qudt.org/vocab/unit/> .
    @prefix schema: <https://schema.org/> . @prefix qudt: <http://qudt.org/schema/qudt/> .
    @prefix saref: <https://saref.etsi.org/core/> . @prefix : <http://example.org/> .
    @prefix om: <http://www.ontology-of-units-of-measure.org/resource/om-2/> . @prefix other: <http://example.com/> .";
const SERVICES: &str = r#"
{"id": "probe", "feature": "cellar", "same_as": "basement", "observes": {"temperature": {"unit": "Cel"}}}
{"id": "logger", "observes": [{"property": "temperature", "feature": "fridge"}, {"property": "temperature", "feature": "freezer", "field": "t2"}]}
{"id": "http://example.org/oven", "observes": "http://example.org/temperature"}"#;
const BY_PROBE: &str = "sosa:madeBySensor :probe; sosa:observedProperty :temperature";

fn server() -> Server {
    let server = Server::start(&[]);
    server.post("/api/v1/services", JSON, SERVICES);
    server
}

/// The values of each reading, and then the cause of each that is set aside.
fn previewed(server: &Server, turtle: &str) -> Value {
    let reply = server.post("/api/v1/events/preview", "text/turtle", &format!("{PREFIXES} {turtle} ."));
    let part = |list: &str, key: &'static str| {
        reply[list].as_array().unwrap().iter().map(move |row| row[key].clone())
    };
    part("readings", "values").chain(part("set_aside", "cause")).collect()
}

#[test]
fn a_unit_counts_in_every_vocabulary() {
    let server = server();
    for result in [
        r#"sosa:hasSimpleResult "68"^^unit:DEG_F"#,
        r#"sosa:hasSimpleResult "68 [degF]"^^<https://w3id.org/cdt/ucum>"#,
        r#"sosa:hasResult [schema:value 68; schema:unitCode "FAH"]"#,
        r#"sosa:hasResult [schema:value 68; schema:unitText "degrees Fahrenheit"]"#,
        "sosa:hasResult [saref:hasValue 68; saref:isMeasuredIn om:degreeFahrenheit]",
        "sosa:hasResult [qudt:numericValue 68; qudt:unit <http://qudt.org/1.1/vocab/unit#DegreeFahrenheit>]",
        r#"sosa:hasResult [qudt:value 68; qudt:hasUnit [qudt:ucumCode "[degF]"]]"#,
        "sosa:hasResult [om:hasNumericalValue 68; :measurementUnit unit:DEG_F]",
        "sosa:hasSimpleResult 68; sosa:hasResult [qudt:numericValue 68; :unitMeasure unit:DEG_F]",
        "sosa:hasSimpleResult 68; qudt:hasUnit unit:DEG_F",
        "sosa:hasSimpleResult 68 . :temperature qudt:hasUnit unit:DEG_F",
    ] {
        assert_eq!(
            previewed(&server, &format!("[] {BY_PROBE}; {result}")),
            json!([{"temperature": 20}]),
            "{result}"
        );
    }
    let saref =
        "[] a saref:Measurement; saref:measurementMadeBy :probe; saref:relatesToProperty :temperature;
        saref:hasValue 68; saref:isMeasuredIn unit:DEG_F";
    assert_eq!(previewed(&server, saref), json!([{"temperature": 20}]));
    for result in [r#"sosa:hasSimpleResult "68"^^:furlong"#, "sosa:hasResult [qudt:value 68; qudt:unit []]"] {
        assert_eq!(
            previewed(&server, &format!("[] {BY_PROBE}; {result}")),
            json!(["wrong unit"]),
            "{result}"
        );
    }
}

#[test]
fn the_sensor_the_property_and_the_feature_must_all_fit() {
    let server = server();
    for (sensor, property, feature, expected) in [
        (":logger", ":temperature", ":freezer", json!({"t2": 1})),
        (":logger", ":temperature", ":fridge", json!({"temperature": 1})),
        (":logger", ":temperature", "[sosa:isSampleOf :freezer]", json!({"t2": 1})),
        (":logger", ":temperature", "[]", json!("wrong feature")),
        (":probe", ":temperature", ":basement", json!({"temperature": 1})),
        (":probe", ":temperature", ":attic", json!("wrong feature")),
        (":oven", ":temperature", ":kitchen", json!({"temperature": 1})),
        (":oven", "other:temperature", ":kitchen", json!("no mapped field")),
        ("other:oven", ":temperature", ":kitchen", json!("unknown service")),
    ] {
        let turtle = format!(
            "[] sosa:madeBySensor {sensor}; sosa:observedProperty {property};
            sosa:hasFeatureOfInterest {feature}; sosa:hasSimpleResult 1"
        );
        assert_eq!(previewed(&server, &turtle), json!([expected]), "{turtle}");
    }
    let two = ":oven sosa:madeObservation [sosa:hasFeatureOfInterest :a; sosa:hasSimpleResult 1],
        [sosa:hasFeatureOfInterest :b; sosa:hasSimpleResult 2]";
    assert_eq!(previewed(&server, two), json!([{"temperature": 1}, "wrong feature"]));
}

#[test]
fn every_member_of_nested_collections_is_accounted_for() {
    let turtle = format!(
        r#":outer {BY_PROBE}; qudt:unit unit:K; sosa:hasMember :inner .
        :inner sosa:hasMember :outer, :innermost, [sosa:hasSimpleResult 274.15; sosa:resultTime "2026-01-01T00:00:00Z"], [] .
        :innermost sosa:resultTime "2026-01-01T00:01:00Z"; sosa:hasMember [sosa:hasSimpleResult 275.15]"#
    );
    assert_eq!(
        previewed(&server(), &turtle),
        json!([{"temperature": 1}, {"temperature": 2}, "no mapped field"])
    );

    let files = [
        ("s.json", SERVICES),
        ("r.loom", "detect r: temperature@basement > 1 as t"),
        ("e.ttl", &format!("{PREFIXES} {turtle} .")),
    ];
    let output = run(folder(&files).path(), "run --services s.json --request r.loom --events e.ttl");
    assert_eq!(json_lines(&output.stdout).iter().map(|one| &one["values"]["t"]).collect::<Vec<_>>(), [2]);
}
