//! Alarms, on a server and in a replay.

use reqwest::Method;
use serde_json::{Value, json};

use crate::outputs::{send, server, subscribe};
use crate::program::{Server, eventually, folder, json_lines, run};
use crate::receiver::Receiver;

const FIRE: &str = "detect fire for each $room: heat@$room > 60 as heat clear when heat@$room < 30";

fn alarm(server: &Server, query: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("an alarm", || {
        server.get(&format!("/api/v1/alarms?{query}"))["alarms"].get(0).cloned().filter(&holds)
    })
}

fn transitions_are(server: &Server, request: &str, expected: &[&str]) {
    let kinds = eventually("transitions", || {
        let page = server.get(&format!("/api/v1/requests/{request}/alarms"));
        let kinds: Vec<_> = page["alarms"].as_array()?.iter().map(|entry| entry["type"].clone()).collect();
        (kinds.len() >= expected.len()).then_some(kinds)
    });
    assert_eq!(kinds, expected);
}

#[test]
fn an_alarm_is_raised_once_acknowledged_and_cleared_across_kills() {
    let pager = Receiver::answering(200);
    let mut server = server("", &[&pager]);
    server.post("/api/v1/requests", "text/plain", FIRE);
    subscribe(
        &server,
        "pager",
        &json!({"stream": "alarms/fire", "url": pager.url(), "filter": "type != \"acknowledged\""}),
    );
    send(&server, "lab", 0, 70);
    send(&server, "lab", 100, 80);
    let raised = alarm(&server, "state=raised", |alarm| alarm["count"] == 2);
    assert_eq!(
        (&raised["key"], &raised["values"], &raised["last"]),
        (&json!("lab"), &json!({"heat": 70}), &json!("2026-01-01T00:01:40Z"))
    );
    let path = format!("/api/v1/alarms/{}/acknowledge", raised["id"].as_str().unwrap());
    assert_eq!(
        server.post(&path, "application/json", r#"{"by": "night shift"}"#)["acknowledged"]["by"],
        "night shift"
    );

    server.restart();
    assert_eq!(server.post(&path, "text/plain", "")["acknowledged"]["by"], "night shift");
    send(&server, "lab", 200, 45);
    send(&server, "lab", 300, 90);
    alarm(&server, "state=active&request=fire", |alarm| {
        alarm["count"] == 3 && alarm["state"] == "acknowledged"
    });
    send(&server, "lab", 400, 20);
    server.restart();
    let cleared = alarm(&server, "state=cleared", |_| true);
    assert_eq!((&cleared["id"], &cleared["count"]), (&raised["id"], &json!(3)));
    assert_eq!(cleared["cleared"], json!({"cause": "pattern", "time": "2026-01-01T00:06:40Z"}));
    eventually("the pager", || pager.calls().into_iter().find(|call| call.json()["type"] == "cleared"));
    transitions_are(&server, "fire", &["raised", "acknowledged", "cleared"]);
    assert_eq!(server.get("/api/v1/requests")["requests"].as_array().unwrap().len(), 2);
    assert_eq!(server.send(Method::POST, "/api/v1/alarms/0/acknowledge", "text/plain", "").0, 404);
    assert_eq!(server.send(Method::GET, "/api/v1/alarms?state=open", "text/plain", "").0, 400);
}

#[test]
fn an_alarm_clears_in_silence_even_after_a_kill() {
    let mut server = server("", &[]);
    server.post("/api/v1/requests", "text/plain", "detect fire: heat@lab > 60 clear after 2s");
    send(&server, "lab", 0, 70);
    alarm(&server, "", |_| true);
    server.restart();
    assert_eq!(alarm(&server, "state=cleared", |_| true)["cleared"]["time"], "2026-01-01T00:00:02Z");
    transitions_are(&server, "fire", &["raised", "cleared"]);
}

#[test]
fn deleting_a_request_ends_its_alarms_with_a_notice() {
    let mut server = server("", &[]);
    server.post("/api/v1/requests", "text/plain", FIRE);
    send(&server, "lab", 0, 70);
    let raised = alarm(&server, "", |_| true);
    server.send(Method::DELETE, "/api/v1/requests/fire", "text/plain", "");
    server.restart();
    let notices = server.get("/api/v1/notices?filter=type==\"alarm_removed\"")["notices"].take();
    assert_eq!((notices.as_array().unwrap().len(), &notices[0]["alarm"]), (1, &raised["id"]));
    assert_eq!(server.get("/api/v1/alarms")["total"], 0);
}

#[test]
fn a_request_with_a_clear_clause_comes_back_from_rdf() {
    let server = server("", &[]);
    server.post("/api/v1/requests", "text/plain", FIRE);
    let turtle = server.call(Method::GET, "/api/v1/requests/fire").header("accept", "text/turtle");
    let turtle = turtle.send().unwrap().text().unwrap();
    server.send(Method::DELETE, "/api/v1/requests/fire", "text/plain", "");
    let text = server.post("/api/v1/requests", "text/turtle", &turtle)["text"].take();
    assert!(text.as_str().unwrap().split_whitespace().eq(FIRE.split_whitespace()), "{text}");
}

#[test]
fn a_replay_prints_matches_and_reports_alarms() {
    let folder = folder(&[
        ("lab.json", r#"{"id": "lab", "feature": "lab", "observes": ["heat"]}"#),
        ("fire.loom", FIRE),
        ("heat.csv", "service,time,heat\nlab,10,70\nlab,20,45\nlab,30,80\nlab,40,20\nlab,50,90\n"),
    ]);
    let output =
        run(folder.path(), "run --services lab.json --request fire.loom --events heat.csv --report out.json");
    assert_eq!(json_lines(&output.stdout).len(), 3);
    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("out.json")).unwrap()).unwrap();
    let alarms =
        report["alarms"].as_array().unwrap().iter().map(|alarm| json!([alarm["state"], alarm["count"]]));
    assert_eq!(alarms.collect::<Value>(), json!([["cleared", 2], ["raised", 1]]));
    assert_eq!(report["requests"].as_array().unwrap().len(), 1);
}

#[test]
fn a_limited_token_sees_and_acknowledges_only_its_own_alarms() {
    let mut server = server("", &[]);
    server.post("/api/v1/requests", "text/plain", &format!("{FIRE}\n{}", FIRE.replace("fire", "blaze")));
    send(&server, "lab", 0, 70);
    let [mut own, other] = ["request=fire", "request=blaze"].map(|query| alarm(&server, query, |_| true));
    transitions_are(&server, "blaze", &["raised"]);
    let token =
        "[tokens.brigade]\nrole = \"operator\"\nstreams = [\"alarms/fire\"]\nsecret = { env = \"BRIGADE\" }";
    std::fs::write(server.folder.path().join("config.toml"), token).unwrap();
    server.variables.extend([("BRIGADE".into(), "a-generated-test-token".into())]);
    server.restart();
    server.use_token("a-generated-test-token");
    // The token does not cover the service.
    own["evidence"] = json!([]);
    assert_eq!(server.get("/api/v1/alarms")["alarms"], json!([own]));
    assert_eq!(server.get("/api/v1/streams")["streams"].as_array().unwrap().len(), 1);
    let acknowledge = |alarm: &Value| {
        let path = format!("/api/v1/alarms/{}/acknowledge", alarm["id"].as_str().unwrap());
        server.send(Method::POST, &path, "application/json", r#"{"by": "night shift"}"#)
    };
    assert_eq!(
        (acknowledge(&other).0, &acknowledge(&own).1["acknowledged"]["by"]),
        (404, &json!("night shift (brigade)"))
    );
    for (path, status) in
        [("requests/blaze/alarms", 404), ("services/lab/readings", 404), ("subscriptions", 403)]
    {
        assert_eq!(
            server.send(Method::GET, &format!("/api/v1/{path}"), "text/plain", "").0,
            status,
            "{path}"
        );
    }
}
