//! Importing services, and readings that are posted in each format.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, folder, run};
use crate::town::JSON;

const PROBE: &str = r#"{"id": "probe-7", "feature": "cellar", "observes": {"temperature": {"unit": "Cel"}}}"#;

fn counts(reply: &Value) -> [u64; 4] {
    ["accepted", "duplicate", "invalid", "unrouted"].map(|key| reply[key].as_u64().unwrap())
}

#[test]
fn imported_ids_keep_their_spelling_and_a_second_import_changes_nothing() {
    let ids = ["0042", "42", "12E3", "90071992547409931"];
    let table = |latitude| {
        ids.iter()
            .zip(10..)
            .fold("No,Lat,Lon\n".to_owned(), |csv, (id, east)| format!("{csv}{id},{latitude},{east}.25\n"))
    };
    let template = r#"{"id": "{No}", "class": "Loop", "location": ["{Lat}", "{Lon}"], "observes": "speed"}"#;
    let files =
        [("loops.csv", &*table("56.2149789163549")), ("moved.csv", &*table("57")), ("loop.json", template)];
    let server = Server::start_in(folder(&files), &[]);
    let import = |arguments: &str| {
        let output = run(
            server.folder.path(),
            &format!("services import --server {} --template loop.json --json {arguments}", server.url),
        );
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let listed = || {
        server.get("/api/v1/services")["services"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["id"].clone())
            .collect::<Vec<_>>()
    };

    assert_eq!(import("--dry-run loops.csv")["added"], json!(ids));
    assert!(listed().is_empty());
    assert_eq!(import("loops.csv")["added"], json!(ids));
    let again = import("loops.csv");
    assert_eq!(
        [&again["added"], &again["changed"], &again["unchanged"]],
        [&json!([]), &json!([]), &json!(ids)]
    );
    let moved = json!({"id": "0042", "changes": {"location": {"from": [56.2149789163549, 10.25], "to": [57.0, 10.25]}}});
    assert_eq!(import("--dry-run moved.csv")["changed"][0], moved);
    assert_eq!(server.get("/api/v1/services/0042")["location"][0], 56.2149789163549);
    assert_eq!(listed(), ids);

    let graph =
        server.post("/sparql", "application/sparql-query", "SELECT ?id { ?s el:id ?id } ORDER BY ?id");
    let bound: Vec<_> =
        graph["results"]["bindings"].as_array().unwrap().iter().map(|row| &row["id"]["value"]).collect();
    assert_eq!(bound, ["0042", "12E3", "42", "90071992547409931"]);
    for (number, id) in ids.iter().enumerate() {
        server.post("/api/v1/requests", "text/plain", &format!("detect r{number}: speed@\"{id}\" > 0"));
        let written = if *id == "0042" { json!(id).to_string() } else { id.to_string() };
        server.post("/api/v1/events", JSON, &format!(r#"{{"service": {written}, "speed": 1}}"#));
        assert_eq!(server.matches(&format!("r{number}"), 1)[0]["evidence"][0]["service"], *id);
    }
}

#[test]
fn every_format_gives_a_reading_in_the_unit_of_the_service() {
    let server = Server::start(&[]);
    server.post("/api/v1/services", JSON, PROBE);
    server.post("/api/v1/requests", "text/plain", "detect warm: temperature@cellar > 0");
    let event = r#"{"specversion": "1.0", "id": "ID", "source": "/gate", "type": "reading", "subject": "probe-7", "time": "TIME", "data": {"temperature": 20}}"#;
    let bodies = [
        ("text/csv", "service,time,temperature\nprobe-7,TIME,20".to_owned()),
        ("application/xml", r#"<r service="probe-7" time="TIME"><temperature unit="degF">68</temperature></r>"#.to_owned()),
        ("application/senml+json", r#"[{"bn": "probe-7/", "bt": 1767225600, "t": ID, "n": "temperature", "u": "K", "v": 293.15}]"#.to_owned()),
        ("application/cloudevents+json; charset=utf-8", event.to_owned()),
        ("application/cloudevents-batch+json", format!("[{event}]")),
        (JSON, r#"{"type": "Notification", "data": [{"id": "urn:ngsi-ld:Probe:probe-7", "type": "Probe",
            "temperature": {"type": "Property", "value": 68, "unitCode": "FAH", "observedAt": "TIME"}}]}"#.to_owned()),
        ("text/turtle", r#"@prefix sosa: <http://www.w3.org/ns/sosa/> . @prefix qudt: <http://qudt.org/schema/qudt/> .
            [] a sosa:Observation; sosa:madeBySensor <urn:ngsi-ld:Probe:probe-7>; sosa:observedProperty <http://example.org/temperature>;
            sosa:phenomenonTime [ <http://www.w3.org/2006/time#inXSDDateTimeStamp> "TIME" ]; sosa:resultTime "2020-01-01T00:00:00Z";
            sosa:hasResult [ qudt:numericValue 68; qudt:unit <http://qudt.org/vocab/unit/DEG_F> ] ."#.to_owned()),
        ("application/ld+json", r#"{"@context": {"@vocab": "http://www.w3.org/ns/sosa/"}, "@type": "Observation", "madeBySensor": "probe-7",
            "resultTime": "TIME", "hasSimpleResult": {"@value": "293.15 K", "@type": "http://w3id.org/lindt/custom_datatypes#ucum"}}"#.to_owned()),
    ];
    let time = |second: usize| format!("2026-01-01T00:00:{second:02}Z");
    for (second, (media_type, body)) in bodies.iter().enumerate() {
        let body = body.replace("TIME", &time(second)).replace("ID", &second.to_string());
        for expected in [[1, 0, 0, 0], [0, 1, 0, 0]] {
            let reply = server.post("/api/v1/events", media_type, &body);
            assert_eq!(counts(&reply), expected, "{media_type}: {reply}");
        }
    }
    let headers = [
        ("specversion", "1.0"),
        ("id", "last"),
        ("source", "probe-7"),
        ("type", "reading"),
        ("time", &time(bodies.len())),
    ];
    let binary = headers.iter().fold(server.call(Method::POST, "/api/v1/events"), |call, (name, value)| {
        call.header(format!("Ce-{name}"), *value)
    });
    assert_eq!(
        counts(&binary.json(&json!({"temperature": 20})).send().unwrap().json().unwrap()),
        [1, 0, 0, 0]
    );
    for (second, found) in server.matches("warm", bodies.len() + 1).iter().enumerate() {
        assert_eq!((&found["end"], &found["evidence"][0]["value"]), (&json!(time(second)), &json!(20)));
    }
}

#[test]
fn a_preview_shows_what_posting_does_and_stores_nothing() {
    let server = Server::start(&[]);
    server.post("/api/v1/services", JSON, PROBE);
    let mapping = r#"{"topic":"acme/{n}","service":"probe-{n}","records":"log","time":"ts","fields":{"temperature":{"path":"t","scale":0.1}}}"#;
    assert_eq!(server.send(Method::PUT, "/api/v1/mappings/acme", JSON, mapping).0, 201);
    assert_eq!(server.send(Method::PUT, "/api/v1/mappings/acme", JSON, r#"{"tmie": "ts"}"#).0, 400);
    let sample = "{\"log\": [\n{\"ts\": 1767225600, \"t\": 215},\n{\"ts\": \"soon\", \"t\": 1},\n{\"ts\": 99999999999, \"t\": 2}]}";

    let preview = server.post("/api/v1/events/preview?mapping=acme&topic=acme/7", JSON, sample);
    let reading = json!({"line": 2, "service": "probe-7", "time": "2026-01-01T00:00:00Z", "values": {"temperature": 21.5}});
    assert_eq!(preview["readings"], json!([reading]));
    assert_eq!(
        [&preview["set_aside"][0]["cause"], &preview["set_aside"][1]["cause"]],
        ["bad time", "dated in the future"]
    );
    let unsaved =
        server.post(&format!("/api/v1/events/preview?mapping={mapping}&topic=acme/7"), JSON, sample);
    assert_eq!(unsaved["readings"], preview["readings"]);
    assert_eq!(server.get("/api/v1/services/probe-7")["live"]["last_reading"], Value::Null);
    assert_eq!(server.get("/api/v1/set-aside")["set_aside"], json!([]));

    assert_eq!(counts(&server.post("/api/v1/events?mapping=acme&topic=acme/7", JSON, sample)), [1, 0, 2, 0]);
    let listed = &server.get("/api/v1/set-aside?cause=bad time")["set_aside"][0];
    assert_eq!(
        (&listed["origin"], &listed["line"], &listed["topic"]),
        (&json!("http"), &json!(3), &json!("acme/7"))
    );
    assert_eq!(
        (&listed["reason"], &listed["excerpt"]),
        (&preview["set_aside"][0]["reason"], &json!(r#"{"ts": "soon", "t": 1},"#))
    );
    assert_eq!(server.send(Method::POST, "/api/v1/events?mapping=other", JSON, sample).0, 400);
}

#[test]
fn all_that_is_set_aside_is_listed_within_bounds_and_across_a_restart() {
    let mut server = Server::start(&[]);
    server.post("/api/v1/services", JSON, PROBE);
    server.post(
        "/api/v1/events",
        "text/csv",
        &format!("service,temperature\n{}", "probe-7,3N.2\n".repeat(250)),
    );
    server.post("/api/v1/qos", JSON, r#"{"service": "probe-7", "accuracy": 7}"#);
    server.restart();
    assert_eq!(server.send(Method::POST, "/api/v1/events", "application/xml", "<a><b></a>").0, 400);
    let listed = server.get("/api/v1/set-aside?limit=1000");
    let listed = listed["set_aside"].as_array().unwrap();
    assert_eq!(listed.len(), 103);
    assert_eq!([&listed[0]["cause"], &listed[0]["excerpt"]], ["unreadable message", "<a><b></a>"]);
    assert_eq!([&listed[1]["origin"], &listed[1]["cause"]], ["qos", "bad metric"]);
    assert_eq!(listed[2]["reason"], "150 more rows of the same batch");
    assert_eq!([&listed[3]["cause"], &listed[3]["excerpt"]], ["not a number", "probe-7,3N.2"]);
    assert_eq!(server.get("/api/v1/set-aside?before=2")["set_aside"], json!([listed[102]]));
}
