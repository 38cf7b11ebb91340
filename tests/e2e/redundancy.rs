//! Fills, votes, medians and calibrations on a real server: what it tells of them, and what it keeps. All readings
//! are generated.

use std::ops::Range;

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually};
use crate::sparql::reply;
use crate::town::{JSON, TEXT, ask, guarded};

/// `a` is the cheapest. It reads half the truth and 10 less, `b` the truth, and `c` 5 more.
const SERVICES: &str = r#"
{"id": "a", "feature": "site", "period": "1m", "observes": {"v": {"calibrate": true}}, "qos": {"price": 1}}
{"id": "b", "feature": "site", "period": "1m", "observes": {"v": {"calibrate": true}}, "qos": {"price": 2}}
{"id": "c", "feature": "site", "period": "1m", "observes": {"v": {"calibrate": true}}, "qos": {"price": 3}}
{"id": "ref", "feature": "site", "period": "1m", "observes": "v", "reference": true, "qos": {"price": 100}}"#;
const REQUEST: &str = "detect high: v@site > 75 as v prefer price 1";
const START: u64 = 1_700_000_040;
const LOST: u64 = 69;
const STUCK: u64 = 100;

fn truth(minute: u64) -> f64 {
    (minute % 10 * 10) as f64
}

fn sent(service: &str, minute: u64) -> Option<f64> {
    match service {
        "a" if minute == LOST => None,
        "a" if minute >= STUCK => Some(-20.0),
        "a" => Some(truth(minute) / 2.0 - 10.0),
        "c" => Some(truth(minute) + 5.0),
        _ => Some(truth(minute)),
    }
}

fn post(server: &Server, services: &[&str], minutes: Range<u64>) {
    let rows = minutes.flat_map(|minute| {
        let row = move |service: &&str| {
            Some(json!({"service": service, "time": START + 60 * minute, "v": sent(service, minute)?}))
        };
        services.iter().filter_map(row)
    });
    server.post("/api/v1/events", JSON, &rows.map(|row| format!("{row}\n")).collect::<String>());
}

/// An hour beside the reference, which is then taken away.
fn calibrate(server: &Server) {
    server.post("/api/v1/services", JSON, SERVICES);
    server.post("/api/v1/requests", TEXT, REQUEST);
    post(server, &["a", "b", "c", "ref"], 0..60);
    eventually("three sensors to be compared", || {
        (comparison(server, "c")["reference"]["pairs"].as_u64() >= Some(54)).then_some(())
    });
    assert!(server.send(Method::DELETE, "/api/v1/services/ref", TEXT, "").0 < 300);
}

fn comparison(server: &Server, service: &str) -> Value {
    server.get(&format!("/api/v1/services/{service}"))["live"]["comparisons"][0].clone()
}

/// The matches after the first hour, each by its value and its evidence's service and raw value.
fn later_matches(server: &Server, count: usize) -> Vec<Value> {
    eventually("the later matches", || {
        let all = server.matches("high", 1);
        let later = all.iter().filter(|one| one["end"].as_str() >= Some("2023-11-14T23:14:00Z"));
        let told = later
            .map(|one| json!([one["values"]["v"], one["evidence"][0]["service"], one["evidence"][0]["raw"]]));
        Some(told.collect::<Vec<_>>()).filter(|told| told.len() >= count)
    })
}

/// Those of minutes 60 to 130.
fn expected() -> Vec<Value> {
    let high = (60..130).filter(|minute| truth(*minute) > 75.0);
    let told = |minute| match sent("a", minute).filter(|_| minute < STUCK) {
        Some(raw) => json!([truth(minute) as i64, "a", raw as i64]),
        None => json!([truth(minute) as i64, "b", null]),
    };
    high.map(told).collect()
}

#[test]
fn each_decision_is_explained_and_outlives_a_kill() {
    let mut server = Server::start(&[]);
    calibrate(&server);
    server.restart();
    post(&server, &["a", "b", "c"], 60..105);
    server.restart();
    post(&server, &["a", "b", "c"], 105..130);
    assert_eq!(later_matches(&server, 14), expected());
    server.restart();

    let told = comparison(&server, "a");
    let calibration = &told["calibration"];
    assert_eq!(
        [&calibration["gain"], &calibration["offset"], &calibration["error"]].map(Value::as_f64),
        [2.0, 20.0, 0.0].map(Some)
    );
    assert_eq!((&told["outvoted"], &told["outvotes"][0]["by"]), (&json!(true), &json!(["b", "c"])));
    let time = "2023-11-14T23:23:00Z";
    assert_eq!(told["fills"], json!([{"service": "b", "first": time, "last": time, "readings": 1}]));
    assert_eq!(server.get("/api/v1/services/a")["live"]["status"], "faulty");

    let query = "SELECT ?metric ?value (COUNT(?other) AS ?others) {
        ?m dqv:computedOn [el:id 'a']; dqv:isMeasurementOf ?metric; dqv:value ?value; el:comparedWith ?other
        VALUES ?metric { el:calibrationGain el:calibrationOffset el:filledReadings el:useless }
    } GROUP BY ?metric ?value ORDER BY ?metric";
    let call = server.call(Method::POST, "/sparql").header("content-type", "application/sparql-query");
    let (_, _, rows) = reply(call.header("accept", "text/csv").body(query));
    let rows: Vec<_> = rows.lines().skip(1).map(|row| row.trim_start_matches("urn:eventloom:")).collect();
    assert_eq!(rows, ["calibrationGain,2,1", "calibrationOffset,20,1", "filledReadings,1,1", "useless,0,1"]);
}

#[test]
fn a_successor_in_a_cluster_keeps_the_calibrations_and_the_votes() {
    let broker = NatsCluster::single();
    let (gateway, mut worker) =
        (Server::join(&broker, "g", "gateway", ""), Server::join(&broker, "w1", "worker", ""));
    calibrate(&gateway);
    post(&gateway, &["a", "b", "c"], 60..105);
    later_matches(&gateway, 8);
    worker.kill();
    let _successor = Server::join(&broker, "w2", "worker", "");
    post(&gateway, &["a", "b", "c"], 105..130);
    assert_eq!(later_matches(&gateway, 14), expected());
}

#[test]
fn a_refusal_suggests_a_median_and_its_plan_and_matches_name_the_sensors() {
    let server = Server::start(&[]);
    let sensor =
        |id| format!(r#"{{"id": "{id}", "feature": "site", "observes": "v", "qos": {{"accuracy": 0.9}}}}"#);
    server.post("/api/v1/services", JSON, &["a", "b", "c"].map(sensor).join("\n"));
    let request = "detect high: v@site > 75 as v require accuracy >= 95%";
    let (status, refusal) = server.send(Method::POST, "/api/v1/requests", TEXT, request);
    assert!(status == 422 && refusal.to_string().contains("Add `combine auto`"), "{status} {refusal}");

    server.post("/api/v1/requests", TEXT, &format!("{request} combine auto"));
    post(&server, &["a", "b", "c"], 0..11);
    let found = &server.matches("high", 2)[0];
    assert_eq!(
        (&found["values"]["v"], &found["evidence"][0]["combines"]),
        (&json!(80), &json!(["a", "b", "c"]))
    );
}

#[test]
fn a_token_for_one_sensor_learns_nothing_of_its_equivalents() {
    let server = guarded(&[("one", "viewer", &["services/a", "notices"])], "");
    calibrate(&server);
    post(&server, &["a", "b", "c"], 60..130);
    eventually("an outvote", || server.notices("fault").pop());
    let (_, service) = ask(&server, "one", "GET /api/v1/services/a", "");
    let (_, notices) = ask(&server, "one", "GET /api/v1/notices", "");
    assert!(service.contains("faulty") && !service.contains("\"b\""), "{service}");
    assert!(
        notices.contains("fault") && !notices.contains("b and c") && !notices.contains("against ref"),
        "{notices}"
    );
}

#[test]
fn gaps_are_filled_in_a_fast_upload_of_one_sensors_batch_after_anothers() {
    let server = Server::start(&[]);
    server.post("/api/v1/services", JSON, SERVICES);
    server.post("/api/v1/requests", TEXT, "detect counts: count(v@site per 20m) as n prefer price 1");
    for (first, service) in (0..400).step_by(10).flat_map(|first| [(first, "a"), (first, "b")]) {
        let sent = (first..first + 10).filter(|minute| service == "b" || ![16, 22, 28].contains(minute));
        let row = |minute| {
            format!("{}\n", json!({"service": service, "time": 1_700_006_405 + 60 * minute, "v": 30}))
        };
        server.post("/api/v1/events", JSON, &sent.map(row).collect::<String>());
    }
    eventually("whole windows", || {
        let page = server.get("/api/v1/requests/counts/matches?from=2023-11-01T00:00:00Z");
        let counts: Vec<_> = page["matches"].as_array()?.iter().map(|one| &one["values"]["n"]).collect();
        (counts.len() >= 19 && counts.iter().all(|count| **count == 20)).then_some(())
    });
    assert_eq!(comparison(&server, "a")["filled_readings"], 3);
}
