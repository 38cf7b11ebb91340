//! Overload in a cluster of real processes, against stated capacities.

use std::collections::BTreeSet;
use std::ops::Range;

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually};
use crate::town::JSON;

const ESCALATIONS: &str = "/api/v1/escalations";
const MACHINES: Range<u32> = 0..16;
const RISE: &str = "detect rise for each $m: seq(v@$m == 0, v@$m == 9) within 10m";

/// The sensors `m0` to `m15`, of the property `v`.
fn install(gateway: &Server, requests: &str) {
    let services: Value = MACHINES.map(|m| json!({"id": format!("m{m}"), "observes": "v"})).collect();
    gateway.post("/api/v1/services", JSON, &services.to_string());
    gateway.post("/api/v1/requests", "text/plain", requests);
}

/// Waits until all partitions run, and the numbers of a request's instances on `a` and `b` are as wanted.
fn await_instances(gateway: &Server, request: &str, wanted: impl Fn([u64; 2]) -> bool) {
    eventually("the instances to be placed", || is_placed(gateway, request, &wanted).then_some(()));
}

fn is_placed(gateway: &Server, request: &str, wanted: impl Fn([u64; 2]) -> bool) -> bool {
    let view = gateway.get("/api/v1/cluster");
    let count =
        |node| named(&named(&view["nodes"], "name", node)["requests"], "name", request)["instances"].as_u64();
    view["unassigned"] == json!([]) && wanted(["a", "b"].map(|node| count(node).unwrap_or(0)))
}

fn is_shared([a, b]: [u64; 2]) -> bool {
    a > 0 && b > 0 && a + b == 16
}

fn named<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().into_iter().flatten().find(|one| one[key] == name).unwrap_or(&Value::Null)
}

/// A reading a minute from each, whose value is the last digit of its number.
fn rows(machines: Range<u32>, numbers: Range<i64>) -> String {
    let row = |n: i64| machines.clone().map(move |m| format!("m{m},{},{}\n", 1_700_000_040 + 60 * n, n % 10));
    format!("service,time,v\n{}", numbers.flat_map(row).collect::<String>())
}

fn offer(gateway: &Server, machines: Range<u32>, numbers: Range<i64>) -> u16 {
    gateway.send(Method::POST, "/api/v1/events", "text/csv", &rows(machines, numbers)).0
}

fn escalate(gateway: &Server, order: Value) -> String {
    format!("{ESCALATIONS}/{}", gateway.post(ESCALATIONS, JSON, &order.to_string())["id"])
}

fn stop(gateway: &Server, escalation: &str) {
    assert_eq!(gateway.send(Method::DELETE, escalation, "", "").0, 204);
}

fn metric(processes: &[&Server], name: &str) -> u64 {
    let of = |process: &&Server| -> u64 {
        let text = process.metrics();
        text.lines().find_map(|line| line.strip_prefix(name)).expect(name).trim().parse().unwrap()
    };
    processes.iter().map(of).sum()
}

/// One for each machine and each ten readings, and no other.
fn expect_rises(gateway: &Server, readings: i64) {
    let expected = readings as usize / 10 * MACHINES.len();
    let matches = gateway.matches("rise", expected);
    let distinct: BTreeSet<_> =
        matches.iter().map(|one| [&one["key"], &one["end"]].map(Value::to_string)).collect();
    assert_eq!((matches.len(), distinct.len()), (expected, expected));
    assert_eq!(gateway.notices("gap"), [] as [Value; 0]);
}

#[test]
fn each_reading_is_counted_once_whoever_reads_or_refuses_it() {
    let (nats, config) = (NatsCluster::single(), "[cluster]\nlease = \"20s\"");
    let (a, b) = (Server::join(&nats, "a", "both", config), Server::join(&nats, "b", "worker", config));
    let g = Server::join(&nats, "g", "gateway", config);
    install(&a, "detect after for each $m: seq(v@m0 == 0, v@$m == 9) within 10m");
    await_instances(&g, "after", is_shared);
    assert_eq!(offer(&a, MACHINES, 0..20), 200);
    let refusal = escalate(&g, json!({"stream": "m0", "strategy": "refuse"}));
    assert_eq!([&a, &g].map(|gateway| offer(gateway, 0..1, 20..25)), [429; 2]);
    stop(&g, &refusal);

    let is_complete =
        |load: &Value| load["unanswered"].is_null() && load["total"]["events"]["received"] == 330;
    let expect_counts = |processes: &[&Server]| {
        let load = eventually("all readings", || Some(g.get("/api/v1/load")).filter(is_complete));
        let accounts =
            [&load["total"], &load["requests"][0]["load"], &named(&load["streams"], "id", "m0")["load"]];
        let counts = accounts.map(|one| ["received", "refused"].map(|fate| one["events"][fate].clone()));
        assert_eq!(json!(counts), json!([[330, 10], [330, 10], [30, 10]]));
        assert_eq!(metric(processes, "eventloom_readings_received_total"), 330);
        assert_eq!(metric(processes, "eventloom_readings_total{fate=\"refused\"}"), 10);
    };
    expect_counts(&[&a, &b, &g]);
    // Both warm up anew, and keep their counts.
    g.matches("after", 32);
    escalate(&g, json!({"request": "after", "strategy": "forward", "peer": "b"}));
    await_instances(&g, "after", |counts| counts == [0, 16]);
    expect_counts(&[&a, &b, &g]);
    eventually("a sample", || g.get("/api/v1/load")["history"].get(0).cloned());

    b.signal("STOP");
    // A signal takes effect only once the process is next scheduled.
    for path in ["/api/v1/load", ESCALATIONS] {
        assert_eq!(eventually("a silent worker", || g.get(path)["unanswered"].get(0).cloned()), "b");
    }
    let (status, reply) = g.send(Method::PUT, "/api/v1/services/m0/mode", JSON, r#"{"mode": "excluded"}"#);
    assert!(status == 503 && reply.to_string().contains("deferred readings"), "{status} {reply}");
}

#[test]
fn any_gateway_leads_the_controllers_escalation_through_its_life() {
    let (nats, config) = (NatsCluster::single(), "[overload]\ncapacity = 100");
    let (a, b) = (Server::join(&nats, "a", "both", config), Server::join(&nats, "b", "both", config));
    let request = |name| format!("detect {name} for each $m: v@$m == 9 overload defer\n");
    install(&a, &["one", "two", "three"].map(request).concat());
    await_instances(&b, "one", is_shared);
    assert_eq!(offer(&b, MACHINES, 0..2_000), 200);
    let listed = eventually("both controllers", || {
        let listed = b.get(ESCALATIONS)["escalations"].take();
        let is_on_both = |one: &&Value| one["detail"] == "on a, b: input exceeds capacity";
        (listed.as_array().unwrap().iter().filter(is_on_both).count() == 3).then_some(listed)
    });
    let load = a.get("/api/v1/load");
    assert_eq!((&load["state"], &load["stated_capacity"]), (&json!("overloaded"), &json!(200)));
    assert!(load["total"]["backlog"].as_u64().unwrap() > 0);
    assert_eq!(metric(&[&a, &b], "eventloom_escalations{by=\"controller\"}"), 6);

    let [one, two, three] = ["one", "two", "three"]
        .map(|name| format!("{ESCALATIONS}/{}", named(&listed, "request", name)["id"]));
    let essence = |shown: Value| json!([shown["request"], shown["strategy"], shown["state"], shown["by"]]);
    assert_eq!(essence(a.get(&one)), json!(["one", "defer", "active", "controller"]));
    assert_eq!(
        essence(b.post(&format!("{one}/pause"), "", "")),
        json!(["one", "defer", "paused", "operator"])
    );
    let replaced = b.send(Method::PUT, &two, JSON, r#"{"strategy": "shed_count", "after": 1}"#).1;
    assert_eq!(essence(replaced), json!(["two", "shed_count", "active", "operator"]));
    stop(&b, &three);
    eventually("the controllers to let go", || {
        (metric(&[&a, &b], "eventloom_escalations{by=\"controller\"}") == 0).then_some(())
    });
    assert_eq!(a.send(Method::GET, &three, "", "").0, 404);
    assert_eq!(a.get(ESCALATIONS)["escalations"].as_array().unwrap().len(), 2);

    let own = escalate(&b, json!({"stream": "m0", "strategy": "refuse"}));
    assert_eq!(own, format!("{ESCALATIONS}/1"));
    let idle = escalate(&b, json!({"request": "three", "strategy": "refuse"}));
    eventually("what the workers say of it", || {
        b.get(&idle)["detail"].as_str().unwrap().contains("other requests read them").then_some(())
    });
}

#[test]
fn a_change_that_would_void_a_workers_backlog_is_refused() {
    let nats = NatsCluster::single();
    let (a, b) = (Server::join(&nats, "a", "both", ""), Server::join(&nats, "b", "both", ""));
    install(&a, RISE);
    await_instances(&b, "rise", is_shared);
    let put = |path: String, body| {
        let call = || b.send(Method::PUT, &format!("/api/v1/services/{path}"), JSON, body).0;
        eventually("the workers' word", || Some(call()).filter(|status| *status != 503))
    };
    let void = |m| {
        [
            put(format!("m{m}/mode"), r#"{"mode": "maintenance"}"#),
            put(format!("m{m}"), r#"{"observes": ["v", "w"]}"#),
        ]
    };
    let deferral = escalate(&b, json!({"request": "rise", "strategy": "defer", "rate": 0}));
    assert_eq!(b.get(&deferral)["detail"], "");
    assert_eq!(offer(&b, MACHINES, 0..20), 200);
    MACHINES.for_each(|m| assert_eq!(void(m), [409; 2]));
    stop(&a, &deferral);
    expect_rises(&b, 20);
    assert_eq!(void(0), [200; 2]);
}

#[test]
fn only_the_stream_that_floods_is_refused() {
    let nats = NatsCluster::single();
    let a = Server::join(&nats, "a", "both", "[overload]\ncapacity = 200");
    install(
        &a,
        "detect vital: v@m0 == 9 priority critical\ndetect patient: v@m1 == 9 overload defer\ndetect plain: v@m2 == 9",
    );
    let mut sent = 0;
    let mut flood = || {
        let status = offer(&a, 2..3, sent..sent + 200);
        sent += if status == 200 { 200 } else { 0 };
        (status == 429).then_some(())
    };
    for round in 0..3 {
        eventually("a refusal", &mut flood);
        let numbers = 10 * round..10 * round + 10;
        assert_eq!([0..1, 1..2, 3..4].map(|machines| offer(&a, machines, numbers.clone())), [200; 3]);
    }
    let counts = [("vital", 3), ("patient", 3), ("plain", sent as usize / 10)];
    counts.into_iter().for_each(|(name, count)| assert_eq!(a.matches(name, count).len(), count));
    eventually("the pressure to end", || (offer(&a, 2..3, sent..sent + 1) == 200).then_some(()));
}

/// Refuses `m` until the critical `other` has long been silent. A sender may need a `retry` of what was refused.
fn expect_no_silence_while_refused(
    gateway: &Server,
    mut send: impl FnMut(&str),
    mut retry: impl FnMut(&str),
) {
    let requests = "detect lost: seq(v@m == 0, no v@m == 1 for 15s)
        detect watch: seq(v@other == 0, no v@other == 1 for 22s) priority critical";
    let services = json!([{"id": "m", "observes": "v", "period": "6s"}, {"id": "other", "observes": "v"}]);
    gateway.post("/api/v1/services", JSON, &services.to_string());
    gateway.post("/api/v1/requests", "text/plain", requests);
    let row = |service, second: i64, value| {
        format!("service,time,v\n{service},{},{value}\n", 1_700_000_000 + second)
    };
    send(&row("m", 0, 0));
    eventually("the first reading", || {
        (gateway.get("/api/v1/load")["total"]["events"]["received"] == 1).then_some(())
    });
    let refusal = escalate(gateway, json!({"stream": "m", "strategy": "refuse"}));
    send(&row("m", 1, 1));
    gateway.post("/api/v1/events", "text/csv", &row("other", 0, 0));
    eventually("the critical request's absence", || {
        retry(&row("m", 1, 1));
        (gateway.get("/api/v1/requests/watch")["matches"] == 1).then_some(())
    });
    assert_eq!(gateway.notices("down"), [] as [Value; 0]);
    assert_eq!(gateway.get("/api/v1/requests/lost")["matches"], 0);
    stop(gateway, &refusal);
    retry(&row("m", 1, 1));
    // A true absence is still seen.
    send(&row("m", 2, 0));
    send(&row("m", 18, 5));
    let lost = gateway.matches("lost", 1);
    assert!(lost.len() == 1 && lost[0]["start"].as_str().unwrap().contains(":22"), "{lost:?}");
}

#[test]
fn a_refused_sender_is_not_silent_and_stops_no_other_clock() {
    let nats = NatsCluster::single();
    let (_a, g) = (Server::join(&nats, "a", "worker", ""), Server::join(&nats, "g", "gateway", ""));
    let send = |rows: &str| _ = g.send(Method::POST, "/api/v1/events", "text/csv", rows);
    expect_no_silence_while_refused(&g, send, send);
}

#[test]
fn a_paused_broker_is_not_silent_and_stops_no_other_clock() {
    let (nats, broker) = (NatsCluster::single(), crate::brokers::Broker::mosquitto());
    let (_a, g) =
        (Server::join(&nats, "a", "worker", ""), Server::join(&nats, "g", "gateway", &broker.config("city")));
    g.send(Method::PUT, "/api/v1/sources/feed", JSON, r#"{"broker": "city", "topic": "v"}"#);
    eventually("the source", || (g.get("/api/v1/sources/feed")["live"]["status"] == "up").then_some(()));
    let mut client = broker.client();
    expect_no_silence_while_refused(&g, |rows| client.publish("v", rows), |_| ());
}

/// Sends on, five readings at a time so that moves fall inside of matches, until the instances are as wanted.
fn feed_until(gateway: &Server, sent: &mut i64, wanted: impl Fn([u64; 2]) -> bool) {
    eventually("the instances to move", || {
        *sent += if offer(gateway, MACHINES, *sent..*sent + 5) == 200 { 5 } else { 0 };
        std::thread::sleep(std::time::Duration::from_millis(100));
        is_placed(gateway, "rise", &wanted).then_some(())
    });
}

#[test]
fn an_operator_forwards_to_a_worker_or_to_all_with_exact_matches() {
    let nats = NatsCluster::single();
    let (a, _b) = (Server::join(&nats, "a", "both", ""), Server::join(&nats, "b", "worker", ""));
    install(&a, RISE);
    await_instances(&a, "rise", is_shared);
    let to = |peer| json!({"request": "rise", "strategy": "forward", "peer": peer});
    assert_eq!(a.send(Method::POST, ESCALATIONS, JSON, &to(json!("ghost")).to_string()).0 / 100, 4);
    let (escalation, mut sent) = (escalate(&a, to(json!("b"))), 0);
    feed_until(&a, &mut sent, |counts| counts == [0, 16]);
    assert_eq!(a.send(Method::PUT, &escalation, JSON, &to(json!("a")).to_string()).0, 200);
    feed_until(&a, &mut sent, |counts| counts == [16, 0]);
    assert_eq!(a.send(Method::PUT, &escalation, JSON, &to(Value::Null).to_string()).0, 200);
    feed_until(&a, &mut sent, is_shared);
    assert_eq!(offer(&a, MACHINES, sent..sent + 10), 200);
    expect_rises(&a, sent + 10);
}

/// It reaches back much further than a late reading may.
#[test]
fn a_backlog_outlasts_a_move_and_a_kill_and_invents_no_absence() {
    let nats = NatsCluster::single();
    let (a, mut b) = (Server::join(&nats, "a", "both", ""), Server::join(&nats, "b", "worker", ""));
    install(&a, &format!("{RISE}\ndetect stuck for each $m: seq(v@$m == 0, no v@$m == 1 for 61s)"));
    await_instances(&a, "rise", is_shared);
    let hold = |m| escalate(&a, json!({"stream": format!("m{m}"), "strategy": "defer", "rate": 0}));
    // Some have had no reading evaluated, and the others are in the middle of a match.
    let mut deferrals: Vec<_> = (0..4).map(hold).collect();
    assert_eq!(offer(&a, MACHINES, 0..15), 200);
    deferrals.extend((4..16).map(hold));
    (0..15).for_each(|n| assert_eq!(offer(&a, MACHINES, 15 + 39 * n..54 + 39 * n), 200));
    let await_backlog = || {
        let is_whole = |load: &Value| load["total"]["backlog"].as_u64() >= Some(4 * 600 + 12 * 585);
        eventually("the backlog", || Some(a.get("/api/v1/load")).filter(is_whole))
    };
    await_backlog();
    escalate(&a, json!({"request": "rise", "strategy": "forward", "peer": "b"}));
    await_instances(&a, "rise", |counts| counts == [0, 16]);
    await_backlog();
    b.kill();
    await_instances(&a, "rise", |counts| counts[0] == 16);
    await_backlog();
    deferrals.iter().for_each(|deferral| stop(&a, deferral));
    expect_rises(&a, 600);
    assert_eq!(a.get("/api/v1/requests/stuck")["matches"], 0);
}

#[test]
fn an_overloaded_worker_is_relieved_with_exact_matches() {
    let nats = NatsCluster::single();
    let (a, b) = (
        Server::join(&nats, "a", "worker", "[overload]\ncapacity = 50"),
        Server::join(&nats, "b", "both", ""),
    );
    install(&b, &format!("{RISE} overload defer"));
    await_instances(&b, "rise", is_shared);
    let before = named(&b.get("/api/v1/cluster")["nodes"], "name", "a")["instances"].as_u64().unwrap();
    let mut sent = 0;
    feed_until(&b, &mut sent, |[a, b]| a < before && a + b == 16);
    assert!(json!(b.notices("cluster")).to_string().contains("worker a is overloaded"));
    // It would take long over the rest of its backlog.
    a.terminate();
    assert_eq!(offer(&b, MACHINES, sent..sent + 10), 200);
    expect_rises(&b, sent + 10);
}
