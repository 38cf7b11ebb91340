//! Trying a request without starting it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::Server;
use crate::town::{self, JSON, TEXT, each, slow};
use crate::views::{fields, larger, update};

#[test]
fn a_trial_tells_what_submitting_would_and_changes_nothing() {
    let server = larger();
    let trial = |query: &str, text: &str| server.post(&format!("/api/v1/trials{query}"), TEXT, text);
    server.post("/api/v1/events", JSON, &(slow("north-1", [1, 2, 30, 40]) + &slow("south-spare", [35])));
    server.matches("north-slow", 4);
    let state = || ["requests", "notices", "alarms"].map(|route| server.get(&format!("/api/v1/{route}")));
    let before = state();

    let error = &trial("", "detect x:\n  speed@quay < 1 require acuracy >= 90%")["error"];
    assert_eq!([&error["line"], &error["column"], &error["length"]], [2, 26, 7]);
    let impossible = "detect x: speed@quay < 1 require accuracy >= 100%";
    let refused = &trial("?replay=1h", impossible)["requests"][0];
    assert_eq!((&refused["feasible"], &refused["replay"]), (&json!(false), &Value::Null));
    assert_eq!(
        refused["reasons"],
        server.send(Method::POST, "/api/v1/requests", TEXT, impossible).1["reasons"]
    );

    let pair = "detect north-slow: seq(speed@quay < 9, speed@quay < 9) within 10s prefer accuracy 1";
    let tried = &trial("?replay=1h", pair)["requests"][0];
    assert_eq!((&tried["exists"], &tried["instances"][0]["members"]), (&json!(true), &json!(["north-1"])));
    assert_eq!(each(&tried["replay"]["matches"], "end"), ["2026-01-01T00:00:02Z", "2026-01-01T00:00:40Z"]);
    let recent = trial("?replay=20s", pair);
    let wanted = json!([[3, 1, "2026-01-01T00:00:30Z", true]]);
    assert_eq!(
        fields(&recent["requests"], &["replay/readings", "replay/count", "replay/from", "replay/complete"]),
        wanted
    );
    assert_eq!(server.send(Method::POST, "/api/v1/trials?replay=long", TEXT, pair).0, 400);
    assert_eq!(state(), before);
}

#[test]
fn a_query_and_a_request_that_reads_it_are_tried_like_any_other() {
    let server = town::open();
    server.post("/api/v1/events", JSON, &slow("north-1", [1, 2, 11, 21, 22, 23, 31]));
    let query = "REGISTER RSTREAM <tally> AS SELECT (COUNT(*) AS ?readings) FROM <urn:town:absent>
        FROM NAMED WINDOW <w> ON speed@quay [RANGE PT10S STEP PT10S]
        WHERE { WINDOW <w> { ?reading sosa:hasSimpleResult ?speed } } require accuracy >= 80%";
    let trial = |text: &str| server.post("/api/v1/trials?replay=1h", TEXT, text);
    let tried = trial(query);
    assert!(tried["warnings"][0].as_str().unwrap().contains("urn:town:absent"), "{tried}");
    assert_eq!(
        fields(&tried["requests"][0]["replay"]["matches"], &["values/readings"]),
        json!([[2], [1], [3]])
    );
    assert_eq!(trial(&query.replace("WHERE", "WERE"))["error"]["line"], 3);

    server.post("/api/v1/requests", TEXT, query);
    let reader = trial("detect busy: readings@stream(tally) > 1 as readings");
    assert_eq!(
        fields(&reader["requests"][0]["replay"]["matches"], &["request", "values/readings"]),
        json!([["busy", 2], ["busy", 3]])
    );
    update(&server, "north-1", "accuracy", json!(0.5));
    let changes = &server.get("/api/v1/requests/tally/history")["changes"];
    assert_eq!(fields(changes, &["new/services"]), json!([[["north-1"]], [["south-spare"]]]));
}

#[test]
fn a_trial_finds_the_one_feasible_instance_among_many() {
    let server = Server::start(&[]);
    let rows: String =
        (10..40).map(|n| format!("s{n},f{n},v,{}\n", if n == 39 { 0.99 } else { 0.5 })).collect();
    server.post("/api/v1/services", "text/csv", &format!("id,feature,observes,accuracy\n{rows}"));
    let tried = server.post("/api/v1/trials", TEXT, "detect x for each $f: v@$f > 1 require accuracy >= 90%");
    assert_eq!(
        fields(&tried["requests"], &["feasible", "total", "instances/0/key"]),
        json!([[true, 30, "f39"]])
    );
    server.post("/api/v1/requests", TEXT, "detect x for each $f: v@$f > 1");
    let members = |query: &str| {
        server.get(&format!("/api/v1/requests{query}"))["requests"][0]["members"].as_array().unwrap().len()
    };
    assert_eq!((members(""), members("?brief=true")), (30, 10));
}
