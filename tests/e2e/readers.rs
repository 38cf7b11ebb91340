//! A change that would break a reader of a stream is refused.

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, now, run};
use crate::receiver::Receiver;
use crate::town::{self, JSON, TEXT};

const SERVICES: &str = r#"
{"id": "a", "class": "Road", "observes": {"speed": {"unit": "km/h"}, "noise": {}, "gate": {}}}
{"id": "b", "class": "Lane", "observes": {"speed": {"unit": "km/h"}}}
{"id": "jam", "pattern": "speed@a < 5 km/h as crawl"}"#;
const FAST: &str = "detect up: speed@a > 50 as v";
const EACH: &str = "detect up for each $r: speed@$r > 50 as v";
const READER: &str = "detect reader: v@stream(up) > 60 as w";
const REPLACE: &str = "/api/v1/requests?replace=true";

fn started(server: Server, requests: &[&str]) -> Server {
    server.post("/api/v1/services", JSON, SERVICES);
    requests.iter().for_each(|request| _ = server.post("/api/v1/requests", TEXT, request));
    server
}

fn edit(server: &Server, text: &str) -> (u16, Value) {
    server.send(Method::PUT, "/api/v1/requests/up", TEXT, text)
}

fn delete(server: &Server, path: &str) -> u16 {
    server.send(Method::DELETE, &format!("/api/v1/{path}"), TEXT, "").0
}

fn drive(server: &Server, second: u32, speed: u32) {
    let row = json!({"service": "a", "time": 1_767_225_600 + second, "speed": speed});
    server.post("/api/v1/events", JSON, &row.to_string());
}

#[track_caller]
fn expect_conflict((status, problem): (u16, Value), reader: &str, why: &str) {
    let detail = problem["detail"].as_str().unwrap_or_default();
    assert!(
        status == 409 && detail.contains(&format!("\"{reader}\"")) && detail.contains(why),
        "{why}: {problem}"
    );
}

#[test]
fn an_edit_is_refused_if_and_only_if_it_breaks_a_request() {
    let server = started(Server::start(&[]), &[]);
    let query = "PREFIX of: <urn:eventloom:value:> REGISTER QUERY reader AS
        CONSTRUCT { ?m of:out ?v } FROM STREAM <up> [NOW] { ?m of:v ?v }";
    let rows =
        |name| format!("REGISTER QUERY up AS SELECT ?{name} FROM STREAM <a> [NOW] {{ ?o ?p ?{name} }}");
    let pooled = "detect reader: max(v@stream(up) over 1m) > 60";
    let (renamed, keyed) = ("detect up: speed@a > 50 as kmh", r#"detect reader: v@stream("up/b") > 60"#);
    for (before, reader, after, why) in [
        (FAST, READER, renamed, "`v` of up, which would be gone"),
        (FAST, query, renamed, "`v` of up, which would be gone"),
        (FAST, "detect reader: noise@a > 1 clear when v@stream(up) > 1", renamed, "gone"),
        (FAST, "detect reader for each $r in Tunnel: all(speed@$r, v@stream(up)) within 1m", renamed, "gone"),
        (&rows("v"), READER, &rows("other"), "gone"),
        (FAST, READER, "detect up: speed@a > 14 m/s as v", "from km/h to m/s"),
        (FAST, query, "detect up: count(speed@a over 1m) as v", "from km/h to a count"),
        (FAST, READER, r#"detect up: gate@a == "open" as v"#, "from a number to text"),
        (FAST, READER, EACH, "as one signal, which would become 2"),
        (EACH, keyed, "detect up for each $r in Road: speed@$r > 50 as v", "no instance"),
        (EACH, keyed, FAST, "no instance"),
        (EACH, pooled, "detect up for each $r in Tunnel: speed@$r > 50 as v", "no instance"),
        (FAST, READER, "detect up: avg(speed@b over 1m) > 70 km/h as v", ""),
        (FAST, query, "detect up: all(speed@a as v, noise@a as db) within 1m", ""),
        ("detect up: all(speed@a as v, noise@a as db) within 1m", READER, FAST, ""),
        ("detect up: noise@a > 70 as v", READER, "detect up: noise@a > 70 dB as v", ""),
        (FAST, pooled, EACH, ""),
        (EACH, keyed, "detect up for each $lane in Lane: speed@$lane > 9 as v", ""),
        (FAST, r#"detect reader: count("*"@stream(up) over 1m) > 2"#, renamed, ""),
    ] {
        let text = server.post("/api/v1/requests", TEXT, before)["text"].take();
        server.post("/api/v1/requests", TEXT, reader);
        let tried = server.post("/api/v1/trials", TEXT, after);
        assert_eq!(tried["requests"][0]["feasible"], why.is_empty(), "{after} under {reader}: {tried}");
        if why.is_empty() {
            assert_eq!(edit(&server, after).0, 200, "{after}");
        } else {
            expect_conflict(edit(&server, after), "reader", why);
            assert_eq!(server.get("/api/v1/requests/up")["text"], text);
        }
        assert_eq!(
            ["up", "reader", "up"].map(|name| delete(&server, &format!("requests/{name}"))),
            [409, 204, 204]
        );
    }
}

#[test]
fn a_new_request_cannot_read_a_value_that_does_not_exist() {
    let server = started(Server::start(&[]), &[FAST]);
    for text in [
        "detect x: kmh@stream(up) > 1",
        "detect x: noise@a > 1 clear when kmh@stream(up) > 1",
        "detect x for each $r in Tunnel: all(speed@$r, kmh@stream(up)) within 1m",
        "SELECT ?v FROM STREAM <up> [NOW] { ?m el:value:kmh ?v }",
        "SELECT ?v FROM STREAM <jam> [NOW] { ?m <urn:eventloom:value:kmh> ?v }",
    ] {
        let (status, problem) = server.send(Method::POST, "/api/v1/requests", TEXT, text);
        assert!(status == 422 && problem.to_string().contains("has no value named kmh"), "{text}: {problem}");
    }
    let both =
        "SELECT * FROM STREAM <up> [NOW] FROM STREAM <jam> [NOW] { ?a el:value:v ?v . ?b el:value:crawl ?c }";
    assert_eq!(server.send(Method::POST, "/api/v1/requests", TEXT, both).0, 201);
}

/// `up` is read by `reader`, and that by `last`.
fn edit_a_chain(server: &Server) {
    drive(server, 1, 72);
    assert_eq!(server.matches("last", 1)[0]["values"], json!({"x": 72}));
    let (up, reader) = ("detect up: speed@a > 14 m/s as u", "detect reader: u@stream(up) > 17 as w");
    let replace = |texts: &[&str]| server.send(Method::POST, REPLACE, TEXT, &texts.join("\n"));
    expect_conflict(edit(server, up), "reader", "gone");
    expect_conflict(replace(&[up, READER]), "reader", "gone");
    expect_conflict(replace(&[up, reader]), "last", "from km/h to m/s");
    assert_eq!(replace(&[up, reader, "detect last: nope@stream(reader) > 17"]).0, 422);
    assert_eq!(server.get("/api/v1/requests/up")["plan"], 1);
    assert_eq!(replace(&[up, reader, "detect last: w@stream(reader) > 17 require accuracy >= 1"]).0, 422);
    drive(server, 2, 80);
    server.matches("last", 2);
    assert_eq!(replace(&["detect last: w@stream(reader) > 17 as x", reader, up]).0, 200);
    drive(server, 3, 90);
    let values: Vec<_> = server.matches("last", 3).iter().map(|found| found["values"]["x"].clone()).collect();
    assert_eq!(values, [72, 80, 25]);
}

/// Renames a label and its reader again and again, while readings keep coming through `door`.
fn rename_under_load(server: &Server, door: &Server) {
    let pair = |n| format!("detect up: speed@a > 0 as v{n} detect reader: v{n}@stream(up) > 0");
    server.post(REPLACE, TEXT, &pair(0));
    let sent = std::thread::scope(|scope| {
        let editor = scope.spawn(|| (1..=10).for_each(|n| _ = server.post(REPLACE, TEXT, &pair(n))));
        let (mut time, mut sent) = (0, 0);
        while !editor.is_finished() {
            (time, sent) = (now().max(time + 1), sent + 1);
            door.post("/api/v1/events", JSON, &json!({"service": "a", "time": time, "speed": 9}).to_string());
        }
        sent
    });
    assert_eq!(["up", "reader"].map(|name| server.matches(name, sent).len()), [sent; 2]);
}

#[test]
fn a_rename_loses_no_match() {
    let server = started(Server::start(&[]), &[]);
    rename_under_load(&server, &server);
    let nats = NatsCluster::single();
    let [leader, _worker, door] = [("a", "gateway"), ("b", "worker"), ("c", "gateway")]
        .map(|(name, role)| Server::join(&nats, name, role, ""));
    rename_under_load(&started(leader, &[]), &door);
}

const CHAIN: [&str; 3] = [FAST, READER, "detect last: w@stream(reader) > 60 as x"];

#[test]
fn requests_that_read_each_other_are_edited_together() {
    let server = started(Server::start(&[]), &CHAIN);
    edit_a_chain(&server);
    std::fs::write(server.folder.path().join("chain.loom"), CHAIN.join("\n")).unwrap();
    let add =
        |flag| run(server.folder.path(), &format!("requests add chain.loom --server {} {flag}", server.url));
    assert_eq!([add("").status.code(), add("--replace").status.code()], [Some(2), Some(0)]);
    drive(&server, 4, 99);
    assert_eq!(server.matches("last", 4)[3]["values"], json!({"x": 99}));
}

#[test]
fn a_cluster_judges_edits_as_one_server_does() {
    let (nats, config) = (NatsCluster::single(), "[server]\nallow_hosts = [\"127.0.0.1\"]");
    let _leader = Server::join(&nats, "first", "gateway", config);
    let _worker = Server::join(&nats, "back", "worker", config);
    let gateway = started(Server::join(&nats, "second", "gateway", config), &CHAIN);
    edit_a_chain(&gateway);
    let receiver = Receiver::answering(200);
    let subscription = json!({"stream": "requests/last", "filter": "values.x > 1", "url": receiver.url()});
    gateway.put("/api/v1/subscriptions/pager", subscription);
    expect_conflict(gateway.send(Method::POST, REPLACE, TEXT, "detect last: noise@a > 1"), "pager", "gone");
}

#[test]
fn an_edit_is_refused_if_it_breaks_a_subscription() {
    let server = started(Server::start(&["--allow-host", "127.0.0.1"]), &[&format!("{EACH} clear after 1m")]);
    let receiver = Receiver::answering(200);
    let subscribe = |stream: &str, filter: &str| {
        server.put(
            "/api/v1/subscriptions/pager",
            json!({"stream": stream, "filter": filter, "url": receiver.url()}),
        );
    };
    let roads = "detect up for each $r in Road: speed@$r > 50 as v";
    for (stream, filter, after, why) in [
        ("requests/up", "values.v > 60", "detect up for each $r: speed@$r > 50", "gone"),
        ("alarms/up", "values.v > 60", "detect up: speed@a > 30 mph as v clear after 1m", "from km/h to"),
        ("requests/up", r#"key != "a""#, FAST, "`key` of requests/up, which would be gone"),
        ("requests/up", r#""b" == key"#, roads, r#"no longer be "b""#),
        ("alarms/up", "true", EACH, "`clear`"),
    ] {
        subscribe(stream, filter);
        expect_conflict(edit(&server, after), "pager", why);
    }
    subscribe("requests/up", r#"key == "a" and values.v > 60"#);
    assert_eq!([edit(&server, roads).0, delete(&server, "requests/up")], [200, 204]);
    expect_conflict(edit(&server, "detect up: speed@a > 50 as kmh"), "pager", "gone");
    assert_eq!(edit(&server, "REGISTER QUERY up AS SELECT ?v FROM STREAM <a> [NOW] { ?o ?p ?v }").0, 201);
    subscribe("requests/up", "values.v > 70");

    subscribe("services/b", "values.speed > 1");
    let moved = r#"{"observes": {"speed": {"field": "kmh", "unit": "km/h"}}}"#;
    expect_conflict(server.send(Method::PUT, "/api/v1/services/b", JSON, moved), "pager", "gone");
}

#[test]
fn a_service_is_not_replaced_under_its_readers() {
    let requests = [
        FAST,
        READER,
        "detect slow: crawl@stream(jam) < 2",
        "detect plain: speed@stream(b) > 50",
        "detect converted: speed@stream(a) > 50 km/h",
        r#"REGISTER QUERY loud AS ASK FROM STREAM <a> [NOW] { ?o el:property "noise" }"#,
    ];
    let server = started(Server::start(&[]), &requests);
    let register = |service: Value| server.send(Method::POST, "/api/v1/services", JSON, &service.to_string());
    for (service, reader, why) in [
        (json!({"id": "jam", "pattern": "speed@a < 5 km/h as v"}), "slow", "gone"),
        (json!({"id": "jam", "pattern": "speed@a < 3 m/s as crawl"}), "slow", "from km/h to m/s"),
        (json!({"id": "b", "observes": "noise"}), "plain", "gone"),
        (json!({"id": "b", "observes": {"speed": {"unit": "m/s"}}}), "plain", "from km/h to m/s"),
        (json!({"id": "a", "observes": {"speed": {"unit": "km/h"}}}), "loud", "`noise` of a"),
        (json!({"id": "up", "observes": "v"}), "reader", "another kind of stream"),
    ] {
        expect_conflict(register(service), reader, why);
    }
    assert_eq!(register(json!({"id": "jam", "pattern": "speed@a < 4 km/h as crawl"})).0, 201);
    assert_eq!(delete(&server, "requests/loud"), 204);
    assert_eq!(register(json!({"id": "a", "observes": {"speed": {"unit": "m/s"}}})).0, 201);
    assert_eq!(delete(&server, "services/b"), 204);
    assert_eq!(server.get("/api/v1/requests/plain")["state"], "blind");
}

#[test]
fn an_edit_on_a_peer_is_announced() {
    let far = started(Server::start(&[]), &[FAST]);
    let near = Server::start(&["--allow-host", "127.0.0.1"]);
    near.put("/api/v1/peers/far", json!({"url": far.url}));
    let imported = near.get("/api/v1/services")["services"][0]["id"].take();
    near.post("/api/v1/requests", TEXT, &format!("detect reader: v@stream({imported}) > 60"));
    assert_eq!(edit(&far, "detect up: speed@a > 50 as kmh").0, 200);
    assert_eq!(eventually("the notice", || near.notices("broken_reader").pop())["subject"], "reader");
}

#[test]
fn a_limited_token_is_not_told_who_reads() {
    let server = started(town::guarded(&[("own", "operator", &["services/*", "requests/up"])], ""), &[FAST]);
    server.post("/api/v1/requests", TEXT, "detect secret: v@stream(up) > 60");
    for (call, status) in [("PUT /api/v1/requests/up", 409), ("POST /api/v1/trials", 200)] {
        let reply = town::ask(&server, "own", call, "detect up: speed@a > 50");
        assert!(
            reply.0 == status && reply.1.contains("would break") && !reply.1.contains("secret"),
            "{reply:?}"
        );
    }
}
