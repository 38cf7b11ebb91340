//! What a server knows after `kill -9`.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, now};

const SERVICES: &str = r#"{"id": "a", "feature": "a", "observes": ["x"]}
    {"id": "b", "feature": "b", "observes": ["x"]}"#;

pub fn server_with(arguments: &[&str], requests: &str) -> Server {
    let server = Server::start(arguments);
    server.post("/api/v1/services", "application/json", SERVICES);
    server.post("/api/v1/requests", "text/plain", requests);
    server
}

/// `time` is in seconds, from 2001-09-09T01:46:40Z.
pub fn row(service: &str, time: u64, x: u64) -> String {
    json!({"service": service, "time": 1_000_000_000 + time, "x": x}).to_string()
}

pub fn post(server: &Server, rows: &str) -> Value {
    server.post("/api/v1/events", "application/json", rows)
}

#[test]
fn fault_8_half_a_sequence_survives() {
    let mut server = server_with(&[], "detect r: seq(x@a > 0, x@b > 0) within 10m");
    post(&server, &row("a", 0, 1));
    server.restart();
    post(&server, &row("b", 10, 1));
    let matches = server.matches("r", 1);
    assert_eq!((matches.len(), &matches[0]["start"]), (1, &json!("2001-09-09T01:46:40Z")));
}

#[test]
fn fault_10_a_reading_that_is_sent_again_adds_no_match() {
    let mut server = server_with(&[], "detect r: x@a > 0");
    let with_id = r#"{"service": "a", "id": "m1", "time": 1000000005, "x": 1}"#;
    post(&server, &format!("{}\n{with_id}", row("a", 0, 1)));
    let before = server.matches("r", 2);
    server.restart();
    assert_eq!(post(&server, &format!("{}\n{with_id}", row("a", 0, 1)))["duplicate"], 2);
    post(&server, &row("a", 10, 1));
    let after = server.matches("r", 3);
    assert_eq!((&after[..2], after.len()), (&before[..], 3));
}

#[test]
fn fault_11_our_outage_is_not_charged_to_the_sensors() {
    let mut server = Server::start(&[]);
    let service = |n| json!({"id": format!("s{n}"), "feature": format!("f{}", n / 2), "period": "2s", "observes": ["x"]});
    let round = |server: &Server, first: usize| {
        let rows = (first..500).map(|n| format!("s{n},{},0\n", now()));
        server.post("/api/v1/events", "text/csv", &format!("service,time,x\n{}", rows.collect::<String>()));
    };
    server.post(
        "/api/v1/services",
        "application/json",
        &(0..500).map(service).collect::<Value>().to_string(),
    );
    server.post("/api/v1/requests", "text/plain", "detect r: x@f7 > 0");
    round(&server, 0);
    server.kill();
    std::thread::sleep(Duration::from_secs(7));
    server.restart();
    // The stand-in speaks first, which must not condemn the member.
    round(&server, 15);
    let mut rounds = 0;
    eventually("the silent source", || {
        round(&server, 1);
        rounds += 1;
        std::thread::sleep(Duration::from_millis(200));
        (rounds > 22 && !server.notices("down").is_empty()).then_some(())
    });
    let down = server.notices("down");
    assert_eq!((down.len(), &down[0]["subject"]), (1, &json!("s0")), "{down:?}");
    let figures = &server.get("/api/v1/services/s14")["live"]["figures"];
    assert_eq!(figures["availability"]["origin"], "measured");
    assert_eq!(
        (&figures["availability"]["value"], &figures["completeness"]["value"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(server.get("/api/v1/requests/r")["plan"], 1);

    server.restart();
    assert_eq!(server.get("/api/v1/services/s0")["live"]["status"], "down");
}

#[test]
fn an_outage_invents_no_absence_and_hides_none() {
    let requests =
        "detect r: seq(x@a == 1, no x@b == 1 for 30s)\ndetect true-one: seq(x@a == 1, no x@b == 2 for 30s)
        detect clock: x@a == 0";
    let mut server = server_with(&[], requests);
    post(&server, &row("a", 0, 1));
    server.restart();
    // One sender is back, and moves time past the deadline. The other's backlog comes after that.
    post(&server, &row("a", 120, 0));
    server.matches("clock", 1);
    post(&server, &row("b", 10, 1));
    assert_eq!(server.matches("true-one", 1)[0]["end"], "2001-09-09T01:47:10Z");
    assert_eq!(server.matches("r", 0).len(), 0);
}

#[test]
fn a_timer_survives_with_no_further_input() {
    let mut server = server_with(&[], "detect r: x@a == 1 for 2s");
    post(&server, &row("a", 0, 1));
    server.restart();
    assert_eq!(server.matches("r", 1)[0]["end"], "2001-09-09T01:46:42Z");
}

#[test]
fn a_request_judges_only_its_own_time() {
    let mut server =
        server_with(&[], "detect edited: x@a > 50\ndetect deleted: x@a > 0\ndetect again: x@a > 0");
    post(&server, &format!("{}\n{}", row("a", 0, 20), row("a", 10, 60)));
    server.matches("edited", 1);
    assert_eq!(
        server.send(Method::PUT, "/api/v1/requests/edited", "text/plain", "detect edited: x@a > 10").0,
        200
    );
    for name in ["deleted", "again"] {
        assert_eq!(server.send(Method::DELETE, &format!("/api/v1/requests/{name}"), "", "").0, 204);
    }
    server.post("/api/v1/requests", "text/plain", "detect again: x@a > 1");
    server.restart();
    post(&server, &row("a", 20, 20));
    let ends =
        |name, count| server.matches(name, count).iter().map(|one| one["end"].clone()).collect::<Vec<_>>();
    assert_eq!(ends("edited", 2), ["2001-09-09T01:46:50Z", "2001-09-09T01:47:00Z"]);
    assert_eq!(ends("again", 1), ["2001-09-09T01:47:00Z"]);
    assert_eq!(server.send(Method::GET, "/api/v1/requests/deleted/matches", "", "").0, 404);
}

#[test]
fn plans_modes_reports_and_units_survive() {
    let mut server = Server::start(&[]);
    let probe = |id, unit, price| json!({"id": id, "feature": "f", "observes": {"t": {"unit": unit}}, "qos": {"price": price}});
    let probes = json!([
        probe("first", "Cel", 1),
        probe("cheap", "degF", 2),
        probe("dear", "degF", 3),
        probe("spare", "degF", 4)
    ]);
    server.post("/api/v1/services", "application/json", &probes.to_string());
    server.post("/api/v1/requests", "text/plain", "detect hot: t@f > 30");
    server.post(
        "/api/v1/qos",
        "application/json",
        r#"{"service": "cheap", "status": "down", "accuracy": 0.5}"#,
    );
    server.send(Method::DELETE, "/api/v1/services/first", "", "");
    server.send(Method::PUT, "/api/v1/services/spare/mode", "application/json", r#"{"mode": "excluded"}"#);
    // The plan stays where it is, although a new search would now choose otherwise.
    server.post("/api/v1/services", "application/json", &probe("free", "degF", 0).to_string());
    let before = server.get("/api/v1/requests/hot");
    assert_eq!((&before["members"], &before["plan"]), (&json!(["dear"]), &json!(2)));

    server.restart();
    let after = server.get("/api/v1/requests/hot");
    ["members", "plan", "plans", "text", "state"].iter().for_each(|key| assert_eq!(after[key], before[key]));
    let cheap = &server.get("/api/v1/services/cheap")["live"];
    assert_eq!((&cheap["status"], &cheap["figures"]["accuracy"]["value"]), (&json!("down"), &json!(0.5)));
    assert_eq!(server.get("/api/v1/services/spare")["live"]["mode"], "excluded");
    // The threshold is still in Celsius, although no service is.
    server.post("/api/v1/events", "text/csv", "service,time,t\ndear,1000000000,70\ndear,1000000010,95");
    assert_eq!(server.matches("hot", 1)[0]["end"], "2001-09-09T01:46:50Z");
    server.post("/api/v1/qos", "application/json", r#"{"service": "dear", "status": "down"}"#);
    assert_eq!(server.get("/api/v1/requests/hot")["plan"], 3);
}

/// Takes a request through a change of plan and a broken bound. Gives a reader of its history, without the present.
fn make_history(server: &Server) -> impl Fn(&Server) -> Value + use<> {
    let service =
        |id, accuracy| json!({"id": id, "feature": "a", "observes": "x", "qos": {"accuracy": accuracy}});
    server.post(
        "/api/v1/services",
        "application/json",
        &json!([service("a", 0.99), service("b", 0.95)]).to_string(),
    );
    server.post(
        "/api/v1/requests",
        "text/plain",
        "detect r: seq(x@a > 0, x@a < 0) within 1m require accuracy >= 90%",
    );
    let history = |server: &Server| {
        let mut history = server.get("/api/v1/requests/r/history");
        history["points"].as_array_mut().unwrap().pop();
        history
    };
    for (service, accuracy, state) in [("a", 0.5, "ok"), ("b", 0.8, "degraded")] {
        server.post(
            "/api/v1/qos",
            "application/json",
            &json!({"service": service, "accuracy": accuracy}).to_string(),
        );
        eventually("the change", || {
            let request = server.get("/api/v1/requests/r");
            (request["plan"] == 2 && request["state"] == state).then_some(())
        });
    }
    history
}

#[test]
fn history_and_time_within_bounds_survive() {
    let mut server = Server::start(&[]);
    let history = make_history(&server);
    assert_eq!(server.send(Method::DELETE, "/api/v1/services/a", "", "").0, 204);
    let before = history(&server);
    assert_eq!(before["changes"].as_array().unwrap().len(), 2);
    for _ in 0..2 {
        server.restart();
        assert_eq!(history(&server), before);
        let satisfied = server.get("/api/v1/requests/r")["instances"][0]["satisfied"].as_f64().unwrap();
        assert!(0.0 < satisfied && satisfied < 1.0, "{satisfied}");
    }
}

#[test]
fn a_new_gateway_has_the_history() {
    let nats = NatsCluster::single();
    let first = Server::join(&nats, "first", "gateway", "");
    let _worker = Server::join(&nats, "worker", "worker", "");
    let history = make_history(&first);
    let after = history(&Server::join(&nats, "second", "gateway", ""));
    let causes: Value =
        after["changes"].as_array().unwrap().iter().map(|one| one["change"]["cause"].clone()).collect();
    assert_eq!((causes, &after["points"][0]["state"]), (json!(["initial", "quality"]), &json!("ok")));
}

#[test]
fn measured_figures_survive() {
    let mut server = Server::start(&[]);
    server.put("/api/v1/services/a", json!({"observes": "x", "period": "1m"}));
    post(&server, &(0..=10).map(|n| row("a", n * 120, 1) + "\n").collect::<String>());
    let completeness =
        |server: &Server| server.get("/api/v1/services/a")["live"]["figures"]["completeness"].take();
    let before = completeness(&server);
    server.restart();
    let after = completeness(&server);
    assert_eq!((&after["value"], &after["time"]), (&json!(0.5), &before["time"]));
}
