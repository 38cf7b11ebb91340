//! Overload, against a stated capacity, so that nothing depends on the machine's speed.

use std::collections::BTreeSet;
use std::ops::Range;

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually, folder, run};
use crate::regions::notices;

const ESCALATIONS: &str = "/api/v1/escalations";
const FATES: [&str; 6] = ["processed", "prefiltered", "deferred", "forwarded", "shed", "refused"];

/// With the sensors `a` to `d` of the property `v`.
fn server(config: &str, requests: &str) -> Server {
    let server = Server::start_in(folder(&[("own.toml", config)]), &["--config", "own.toml"]);
    let services: Value = ["a", "b", "c", "d"].iter().map(|id| json!({"id": id, "observes": "v"})).collect();
    server.post("/api/v1/services", "application/json", &services.to_string());
    server.post("/api/v1/requests", "text/plain", requests);
    server
}

/// A reading a minute, whose value is the last digit of its number.
fn rows(service: &str, numbers: Range<i64>) -> String {
    let rows = numbers.map(|n| format!("{service},{},{}\n", 1_700_000_040 + 60 * n, n % 10));
    format!("service,time,v\n{}", rows.collect::<String>())
}

fn offer(server: &Server, service: &str, numbers: Range<i64>) -> u16 {
    let response = server.call(Method::POST, "/api/v1/events").body(rows(service, numbers)).send().unwrap();
    if response.status() == 429 {
        let pause: u32 = response.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((1..=10).contains(&pause));
    }
    response.status().as_u16()
}

fn escalate(server: &Server, order: Value) -> String {
    format!("{ESCALATIONS}/{}", server.post(ESCALATIONS, "application/json", &order.to_string())["id"])
}

fn stop(server: &Server, escalation: &str) {
    assert_eq!(server.send(Method::DELETE, escalation, "", "").0, 204);
}

/// What the metrics say, in the order of `FATES`. They must add up to what was sent.
pub fn ledger(server: &Server, sent: u64) -> [u64; 6] {
    let text = server.call(Method::GET, "/metrics").send().unwrap().text().unwrap();
    let metric = |name: &str| -> u64 {
        let line = text.lines().find_map(|line| line.strip_prefix(&format!("eventloom_readings_{name} ")));
        line.expect(name).parse().unwrap()
    };
    let counts = FATES.map(|fate| match fate {
        "deferred" => metric(fate),
        _ => metric(&format!("total{{fate=\"{fate}\"}}")),
    });
    assert_eq!((metric("received_total"), counts.iter().sum()), (sent, sent), "{counts:?}");
    counts
}

fn ends(matches: &[Value]) -> Vec<&str> {
    matches.iter().map(|found| found["end"].as_str().unwrap()).collect()
}

/// Field fault 18. Each round is three seconds' worth of the capacity, and comes as soon as it can.
#[test]
fn a_critical_request_keeps_all_its_matches_beside_a_flood() {
    let requests = "detect vital: seq(v@a == 0, v@a == 9) within 10m priority critical
        detect patient: seq(v@b == 0, v@b == 9) within 10m overload defer
        detect lossy: v@c == 9 overload shed
        detect plain: v@d == 9";
    let server = server("[overload]\ncapacity = 500", requests);
    let (mut rounds, mut refused) = (0, 0);
    while refused == 0 || rounds < 3 {
        let flood = 500 * rounds..500 * (rounds + 1);
        assert_eq!(offer(&server, "b", flood.clone()), 200);
        refused += ["c", "d"].iter().filter(|id| offer(&server, id, flood.clone()) == 429).count() as u64;
        assert_eq!(offer(&server, "a", 20 * rounds..20 * (rounds + 1)), 200);
        rounds += 1;
        assert!(rounds < 100, "nothing is ever refused");
    }
    let load = server.get("/api/v1/load");
    let of =
        |name: &str| load["requests"].as_array().unwrap().iter().find(|one| one["name"] == name).unwrap();
    assert_eq!((&load["state"], &load["total"]["capacity"]), (&json!("overloaded"), &json!(500.0)));
    assert_eq!((&of("vital")["load"]["backlog"], &of("vital")["priority"]), (&json!(0), &json!("critical")));
    assert!(
        load["escalations"]
            .as_array()
            .unwrap()
            .iter()
            .all(|one| one["by"] == "controller" && one["request"] != "vital")
    );
    assert_eq!(server.matches("vital", 2 * rounds as usize).len() as i64, 2 * rounds);
    ledger(&server, 1_520 * rounds as u64);

    let patient = server.matches("patient", 50 * rounds as usize);
    assert!(ends(&patient).is_sorted() && patient.len() as i64 == 50 * rounds);
    assert!(patient.iter().all(|found| found["recovered"] != true));
    let counts = eventually("the backlog to drain", || {
        Some(ledger(&server, 1_520 * rounds as u64)).filter(|counts| counts[2] == 0)
    });
    assert_eq!(counts[5], 500 * refused);
}

#[test]
fn every_strategy_accounts_for_every_reading() {
    let (server, mut sent) = (server("", "detect r: v@a > 4"), 0);
    let escalation = escalate(&server, json!({"stream": "a", "strategy": "shed_count", "after": 1}));
    // With the fate that it adds to, and by how much at least and at most.
    for (order, fate, amount) in [
        (json!({"strategy": "shed_count", "after": 3}), 4, 25..=25),
        (json!({"strategy": "shed_interval", "interval_ms": 1_000, "most": 10}), 4, 90..=90),
        (json!({"strategy": "shed_probability", "share": 0.5}), 4, 35..=65),
        (json!({"strategy": "shed_semantic", "share": 0.5}), 4, 35..=60),
        (json!({"strategy": "refuse"}), 5, 100..=100),
        (json!({"strategy": "defer", "rate": 0}), 2, 100..=100),
        (json!({"strategy": "defer", "rate": 0, "order": "newest_first"}), 2, 100..=100),
    ] {
        let before = ledger(&server, sent)[fate];
        assert_eq!(server.send(Method::PUT, &escalation, "application/json", &order.to_string()).0, 200);
        offer(&server, "a", sent as i64..sent as i64 + 100);
        sent += 100;
        let counts = ledger(&server, sent);
        assert!(amount.contains(&(counts[fate] - before)), "{order}: {counts:?}");
        let shown = server.get("/api/v1/load")["streams"][0]["load"]["events"].take();
        assert_eq!(FATES.map(|fate| shown[fate].as_u64().unwrap()), counts);
    }
}

#[test]
fn what_was_deferred_survives_kills_and_invents_no_absence() {
    let requests =
        "detect rise: seq(v@a == 0, v@a == 9) within 10m\ndetect stuck: seq(v@a == 0, no v@a == 1 for 61s)";
    let mut server = server("", requests);
    offer(&server, "a", 0..1);
    let escalation = escalate(&server, json!({"stream": "a", "strategy": "defer", "rate": 0}));
    assert_eq!(server.post("/api/v1/events", "text/csv", &rows("a", 1..3_000))["accepted"], 2_999);
    server.restart();
    assert_eq!((&server.get(&escalation)["rate"], ledger(&server, 2_999)[2]), (&json!(0), 2_999));
    server.send(Method::PUT, &escalation, "application/json", r#"{"strategy": "defer", "rate": 1000}"#);
    for count in [1, 100] {
        server.matches("rise", count);
        server.restart();
    }
    stop(&server, &escalation);
    let matches = server.matches("rise", 300);
    assert_eq!((matches.len(), ends(&matches).into_iter().collect::<BTreeSet<_>>().len()), (300, 300));
    assert_eq!(server.get("/api/v1/requests/stuck")["matches"], 0);
    server.restart();
    assert_eq!((ledger(&server, 0)[2], server.get(ESCALATIONS)), (0, json!({"escalations": []})));
    assert_ne!(escalate(&server, json!({"stream": "a", "strategy": "refuse"})), escalation);
}

#[test]
fn a_change_that_would_void_a_backlog_is_refused_until_that_is_taken_back() {
    let server = server("", "detect r: v@a > 4");
    let put = |path: &str, body: &str| {
        server.send(Method::PUT, &format!("/api/v1/services/{path}"), "application/json", body).0
    };
    let voiding = [
        ("a", r#"{"observes": ["v", "w"]}"#),
        ("a/mode", r#"{"mode": "maintenance"}"#),
        ("a/mode", r#"{"mode": "excluded"}"#),
    ];
    let escalation = escalate(&server, json!({"stream": "a", "strategy": "defer", "rate": 0}));
    offer(&server, "a", 0..20);
    assert_eq!(voiding.map(|(path, body)| put(path, body)), [409; 3]);
    assert_eq!(put("a", r#"{"observes": "v", "qos": {"accuracy": 0.9}}"#), 200);
    assert_eq!((put("a/mode", r#"{"mode": "pinned"}"#), put("b", voiding[0].1)), (200, 200));
    stop(&server, &escalation);
    assert_eq!(server.matches("r", 10).len(), 10);
    assert_eq!(voiding.map(|(path, body)| put(path, body)), [200; 3]);
}

#[test]
fn a_query_is_shed_only_if_it_cannot_see_what_is_missing() {
    let query = |name: &str, select: &str| {
        format!(
            "PREFIX sosa: <http://www.w3.org/ns/sosa/> REGISTER RSTREAM <{name}> AS SELECT {select}
             FROM NAMED WINDOW <urn:w> ON v@a [RANGE 10m TUMBLING] WHERE {{ WINDOW <urn:w> {{ ?o sosa:hasSimpleResult ?v }} }}"
        )
    };
    let server = server("", &query("rows", "?v"));
    server.post("/api/v1/requests", "text/plain", &query("count", "(COUNT(?o) AS ?n)"));
    let shed = |name| escalate(&server, json!({"request": name, "strategy": "shed_count", "after": 1}));
    let details = ["rows", "count"].map(|name| server.get(&shed(name))["detail"].take());
    assert!(details[0] == "" && details[1].as_str().unwrap().contains("not shed"), "{details:?}");
    offer(&server, "a", 0..100);
    assert!(server.matches("count", 9)[1..9].iter().all(|found| found["values"]["n"] == 10));
    let load = server.get("/api/v1/load");
    let shed = load["requests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["name"], one["load"]["events"]["shed"]]));
    assert_eq!(shed.collect::<Value>(), json!([["count", 0], ["rows", 50]]));
}

#[test]
fn a_broker_is_paused_and_loses_nothing() {
    let broker = crate::brokers::Broker::mosquitto();
    let server = server(&broker.config("city"), "detect r: v@a == 9");
    server.send(
        Method::PUT,
        "/api/v1/sources/feed",
        "application/json",
        r#"{"broker": "city", "topic": "v"}"#,
    );
    eventually("the source", || (server.get("/api/v1/sources/feed")["live"]["status"] == "up").then_some(()));
    let (escalation, mut client) =
        (escalate(&server, json!({"request": "r", "strategy": "refuse"})), broker.client());
    (0..5).for_each(|n| client.publish("v", &rows("a", 10 * n..10 * n + 10)));
    eventually("a refusal", || (server.get("/api/v1/load")["total"]["events"]["refused"] != 0).then_some(()));
    assert_eq!(server.get("/api/v1/requests/r")["matches"], 0);
    stop(&server, &escalation);
    assert_eq!(server.matches("r", 5).len(), 5);
}

#[test]
fn the_command_line_leads_an_escalation_through_its_life() {
    let mut server = server("", "detect r: v@a > 4\ndetect other: v@a > 4");
    let call = |server: &Server, arguments: &str| {
        let output = run(server.folder.path(), &format!("escalations {arguments} --server {}", server.url));
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), said.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let says = |server: &Server, arguments: &str, status, words: &str| {
        let (code, said) = call(server, arguments);
        assert!(code == status && said.contains(words), "{arguments}: {code} {said}");
    };
    says(
        &server,
        "start --request r shed_probability --share 1",
        0,
        "1 r shed_probability share 1.0 active operator",
    );
    offer(&server, "a", 0..10);
    says(&server, "pause 1", 0, "paused");
    server.matches("other", 5);
    server.restart();
    says(&server, "list", 0, "1 r shed_probability share 1.0 paused");
    says(&server, "replace 1 shed_count --after 4", 0, "shed_count after 4 paused");
    says(&server, "resume 1", 0, "active");
    says(&server, "start --request r refuse", 2, "escalation 1 already has this target");
    says(&server, "start --request r refuse", 2, "with eventloom escalations replace 1,");
    says(&server, "start --stream b defer --order newest_first", 0, "order newest_first");
    says(&server, "start --request ghost refuse", 2, "there is no request");
    says(&server, "start --stream a replan", 2, "name a request");
    says(&server, "start --stream a shed_semantic --share 50", 2, "above 0 and at most 1");
    says(&server, "start --stream a shed_count --share 0.5", 2, "takes no `share`");
    says(&server, "start --request other forward", 2, "peer");
    says(&server, "stop 1", 0, "");
    says(&server, "pause 1", 2, "there is no escalation");
}

#[test]
fn the_benchmark_finds_deferral_exact_and_draws_its_plot() {
    let folder = folder(&[]);
    let output = run(folder.path(), "bench overload --quick --only controller");
    let table = String::from_utf8(output.stdout).unwrap();
    let row = table.lines().find_map(|line| line.strip_prefix("overload defer")).expect(&table);
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[1..5], ["100.0%", "0", "0%", "0%"], "{table}");
    let plot = std::fs::read_to_string(folder.path().join("overload-controller.svg")).unwrap();
    assert!(output.status.success() && !plot.contains("NaN"));
}

#[test]
fn a_restart_before_an_edit_has_taken_over_loses_no_match_of_the_backlog() {
    let mut server = server("", "detect r: v@a == 9");
    let deferral = escalate(&server, json!({"stream": "a", "strategy": "defer", "rate": 0}));
    assert_eq!(offer(&server, "a", 0..30), 200);
    server.restart();
    assert_eq!(notices(&server, "gap"), [] as [Value; 0]);
    assert_eq!(server.send(Method::PUT, "/api/v1/requests/r", "text/plain", "detect r: v@a == 8").0, 200);
    server.restart();
    stop(&server, &deferral);
    let matches = server.matches("r", 3);
    assert!(matches.iter().all(|found| found["evidence"][0]["value"] == 9), "{matches:?}");
    assert_eq!((matches.len(), notices(&server, "gap")), (3, Vec::new()));
}
