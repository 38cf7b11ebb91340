//! Peers as an operator sees them: what is imported, from where, and with which token.

use std::net::TcpListener;

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually, folder, run};
use crate::regions::{
    ALL, assert_as_run, await_members, await_peer, connect, feed, notices, region, sensors,
};
use crate::town::{self, JSON, TEXT, each, guarded, secret, slow};

const SLOW: &str = "detect slow for each $street: speed@$street < 20 as kmh";

fn await_imports(server: &Server, ids: &[&str]) -> Value {
    eventually(&format!("the imports {ids:?}"), || {
        let mut services = server.get("/api/v1/services")["services"].as_array().unwrap().clone();
        services.retain(|service| service["id"].as_str().unwrap().starts_with("peer/"));
        services.sort_by_key(|service| service["id"].to_string());
        Some(json!(services)).filter(|services| each(services, "id") == ids)
    })
}

#[test]
fn offers_are_followed_as_they_come_change_and_go() {
    let (near, far) = (region(0..0, ""), region(1..3, SLOW));
    connect(&near, "far", &far, json!({"import": ["slow*"], "timeout": "30s"}));
    let services = await_imports(&near, &["peer/far/slow/s1", "peer/far/slow/s2"]);
    assert_eq!(services[0]["pattern"], "speed@s1 < 20 km/h as kmh");
    near.post(
        "/api/v1/requests",
        TEXT,
        "detect pair: all(speed@s1 < 20, speed@s2 < 20) within 1m require accuracy >= 90%",
    );

    let await_state =
        |state| eventually(state, || (near.get("/api/v1/requests/pair")["state"] == state).then_some(()));
    for (update, state) in [
        ("accuracy\ns1,0.5", "degraded"),
        ("status\ns2,down", "blind"),
        ("status,accuracy\ns2,up,\ns1,,1", "ok"),
    ] {
        far.post("/api/v1/qos", "text/csv", &format!("service,{update}"));
        await_state(state);
    }
    far.post("/api/v1/services", JSON, &sensors(3..4));
    far.post("/api/v1/requests", TEXT, "detect other: speed@s1 > 90");
    await_imports(&near, &["peer/far/slow/s1", "peer/far/slow/s2", "peer/far/slow/s3"]);

    far.send(Method::PUT, "/api/v1/requests/slow", TEXT, &SLOW.replace("20", "30"));
    await_state("blind");
    far.send(Method::DELETE, "/api/v1/requests/slow", TEXT, "");
    await_imports(&near, &[]);
    far.post("/api/v1/requests", TEXT, SLOW);
    await_state("ok");
    assert_eq!(near.send(Method::DELETE, "/api/v1/peers/far", TEXT, "").0, 204);
    await_imports(&near, &[]);
}

#[test]
fn a_request_begins_with_matches_from_before_the_import_and_outlives_an_edit_over_there() {
    let request = "detect twice: seq(speed@s1 < 20 as one, speed@s2 < 20 as other) within 5m";
    let (near, far) = (region(ALL, request), region(1..3, SLOW));
    [&near, &far].into_iter().for_each(|server| feed(server, 1..3, 0..50));
    let taken = far.matches("slow", 20).len() as u64;
    connect(&near, "far", &far, json!({"timeout": "30s"}));
    assert!(await_peer(&near, "far", "up")["matches"].as_u64() >= Some(taken));
    near.send(Method::PUT, "/api/v1/services/peer%2Ffar%2Fslow%2Fs1/mode", JSON, r#"{"mode": "pinned"}"#);
    await_members(&near, "twice", &["peer/far/slow/s1", "s2"]);
    [&near, &far].into_iter().for_each(|server| feed(server, 1..3, 50..100));
    far.send(Method::PUT, "/api/v1/requests/slow", TEXT, &SLOW.replace("20", "40"));
    [&near, &far].into_iter().for_each(|server| feed(server, 1..3, 100..150));
    await_members(&near, "twice", &["s1", "s2"]);
    assert_as_run(&near, "twice", request, 150);
}

#[test]
fn an_offer_whose_values_would_be_taken_in_another_unit_is_skipped() {
    let (near, far) = (region(0..0, ""), region(1..3, "detect raw for each $street: speed@$street as value"));
    assert_eq!(connect(&near, "far", &far, json!({}))["services"], 2);
    near.post("/api/v1/services", JSON, &sensors(1..2).replace("km/h", "mph"));
    await_imports(&near, &["peer/far/raw/s2"]);
    let skipped =
        eventually("the reason", || await_peer(&near, "far", "up")["skipped"][0].as_str().map(str::to_owned));
    assert!(skipped.starts_with("peer/far/raw/s1: it gives speed@s1 in km/h"), "{skipped}");
}

#[test]
fn a_token_stays_in_the_configuration_and_shows_only_its_streams() {
    let far = town::settle(guarded(&[("north", "viewer", &["requests/north-*"])], ""));
    let section = |name| format!("[peers.{name}]\nurl = {:?}\ntoken = {{ file = {name:?} }}\n", far.url);
    let (config, secrets) = (section("north") + &section("stranger"), ["north", "stranger"].map(secret));
    let files = folder(&[("eventloom.toml", &config), ("north", &secrets[0]), ("stranger", &secrets[1])]);
    let near = Server::start_in(files, &["--config", "eventloom.toml"]);
    let command = |words: &str| {
        let output = run(near.folder.path(), &format!("peers {words} --server {}", near.url));
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    assert_eq!([command("add north --timeout 30s").0, command("add stranger").0], [0, 0]);
    await_imports(&near, &["peer/north/north-slow"]);
    far.post("/api/v1/events", JSON, &slow("north-1", [1]));
    eventually("the match", || (await_peer(&near, "north", "up")["matches"] == 1).then_some(()));
    eventually("the refusal", || command("list").1.contains("it answers 401").then_some(()));
    assert_eq!(notices(&near, "peer_down").len(), 1);

    let graph = near.call(Method::GET, "/store?default").send().unwrap().text().unwrap();
    assert!(graph.contains("peer/north/north-slow"), "{graph}");
    let shown =
        [graph, near.log(), command("list --json").1, near.get("/api/v1/notices").to_string()].concat();
    assert!(secrets.iter().all(|secret| !shown.contains(secret)));
    assert_eq!([command("remove north").0, command("show north").0], [0, 2]);
}

#[test]
fn a_peer_that_is_not_allowed_or_not_well_defined_is_refused_and_never_called() {
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    mock.set_nonblocking(true).unwrap();
    let address = mock.local_addr().unwrap();
    let (url, other) = (format!("http://{address}"), region(0..0, ""));
    let server = town::configured(&format!(
        "[server]\nallow_hosts = [{:?}]\n[peers.set]\nurl = {:?}",
        other.url.trim_start_matches("http://"),
        other.url
    ));
    server.post("/api/v1/services", JSON, r#"{"id": "peer/taken/x", "observes": "v"}"#);
    for (name, body, complaint) in [
        ("far", json!({"url": url}), format!("--allow-host {address}").as_str()),
        ("set", json!({"url": url}), "leave out `url`"),
        ("far", json!({}), "[peers.far]"),
        ("far", json!({"url": format!("http://me:hush@{address}")}), "credentials"),
        ("far", json!({"url": other.url, "token": "hush"}), "unknown field `token`"),
        ("far", json!({"url": other.url, "timeout": "1ms"}), "1s to 5m"),
        ("far", json!({"url": other.url, "import": ["a*b"]}), "may end in *"),
        ("far", json!([]), "one object"),
        ("taken", json!({"url": other.url}), "peer/taken/x"),
    ] {
        let (status, reply) =
            server.send(Method::PUT, &format!("/api/v1/peers/{name}"), JSON, &body.to_string());
        let reply = reply.to_string();
        assert!(status == 400 && reply.contains(complaint) && !reply.contains("hush"), "{body}: {reply}");
    }
    assert_eq!(server.get("/api/v1/peers"), json!({"peers": []}));
    assert!(mock.accept().is_err());
}

#[test]
fn another_engine_posts_its_progress_and_is_still_waited_for_after_a_restart() {
    let mut server = region(1..2, "");
    server.post("/api/v1/services", JSON, r#"{"id": "flink", "pattern": "speed@s2 < 20", "period": "1m"}"#);
    server.post("/api/v1/requests", TEXT, "detect both: all(speed@s1 < 20, speed@s2 < 20) within 1m");
    let time = |second| format!("2026-01-01T00:00:{second:02}Z");
    let progress = |service, second| json!({"service": service, "progress": time(second)}).to_string();
    let found = |second| json!({"service": "flink", "start": time(second), "end": time(second)}).to_string();
    server.post("/api/v1/events", JSON, &found(2));
    let counts = server.post("/api/v1/qos", JSON, &(progress("flink", 3) + &progress("s1", 3)));
    assert_eq!((&counts["accepted"], &counts["set_aside"][0]["cause"]), (&json!(1), &json!("bad progress")));
    server.post("/api/v1/events", JSON, &slow("s1", [10, 50]));
    server.restart();
    server.post("/api/v1/events", JSON, &found(8));
    server.post("/api/v1/qos", JSON, &progress("flink", 10));
    let first = &server.matches("both", 1)[0];
    assert_eq!([&first["start"], &first["end"]], [&time(8), &time(10)]);
}

#[test]
fn matches_that_an_edit_keeps_from_an_importer_are_reported() {
    let (mut near, far) = (region(0..0, ""), region(1..2, "detect slow: speed@s1 < 20"));
    let edit = |limit: u32| {
        let text = format!("detect slow: speed@s1 < {limit}");
        assert_eq!(far.send(Method::PUT, "/api/v1/requests/slow", TEXT, &text).0, 200);
    };
    // What an earlier pattern found before the import is not missed.
    feed(&far, 1..2, 0..20);
    far.matches("slow", 1);
    edit(21);
    connect(&near, "far", &far, json!({"timeout": "30s"}));
    feed(&far, 1..2, 20..40);
    eventually("a match", || (await_peer(&near, "far", "up")["matches"].as_u64() > Some(0)).then_some(()));
    assert!(notices(&near, "gap").is_empty());

    near.kill();
    let before = far.matches("slow", 1).len();
    feed(&far, 1..2, 40..60);
    far.matches("slow", before + 1);
    edit(22);
    near.restart();
    let notice = eventually("a notice", || notices(&near, "gap").pop());
    assert!(notice["detail"].as_str().unwrap().contains("before this server read them"), "{notice}");
}
