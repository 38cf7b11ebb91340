//! An edit of a service, or its maintenance, hides none of its readings.

use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, folder, run};
use crate::restarts::{post, row};

/// Each one's values, with its units if it states any. It reads by pages of two, and from the end.
fn listed(server: &Server) -> Value {
    let path = "/api/v1/services/a/readings";
    let (mut all, mut after) = (Vec::new(), "0".to_owned());
    loop {
        let page = server.get(&format!("{path}?limit=2&after={after}"));
        all.extend(page["readings"].as_array().unwrap().clone());
        if page["next"] == after {
            break;
        }
        after = page["next"].as_str().unwrap().to_owned();
    }
    assert_eq!(server.get(&format!("{path}?last=100"))["readings"], json!(all));
    let shown =
        |one: &Value| one.get("units").map_or(one["values"].clone(), |units| json!([one["values"], units]));
    all.iter().map(shown).collect()
}

/// Sends a reading after each kind of edit, and gives what must then be listed.
fn edit_in_every_way(server: &Server) -> Value {
    let heat = |unit, field| json!({"property": "heat", "unit": unit, "field": field});
    let steps = [
        ("hall", json!([heat("Cel", "t")]), json!({"t": 1})),
        ("yard", json!([heat("Cel", "t")]), json!({"t": 2})),
        ("roof", json!([heat("Cel", "t"), "wind"]), json!({"t": 3, "wind": 4})),
        ("roof", json!(["wind"]), json!({"wind": 5})),
        ("roof", json!(["gust"]), json!({"gust": 6})),
        ("roof", json!([heat("K", "kelvin")]), json!({"kelvin": 7})),
        ("roof", json!([heat("K", "t")]), json!({"t": 8})),
    ];
    for (second, (feature, observes, mut row)) in steps.into_iter().enumerate() {
        server.put("/api/v1/services/a", json!({"feature": feature, "observes": observes}));
        (row["service"], row["time"]) = (json!("a"), json!(1_000_000_000 + second));
        assert_eq!(post(server, &row.to_string())["accepted"], 1);
    }
    let units = json!({"t": "Cel"});
    json!([[{"t": 1}, units], [{"t": 2}, units], [{"t": 3, "wind": 4}, units], {"wind": 5}, {"gust": 6}, {"kelvin": 7}, {"t": 8}])
}

#[test]
fn readings_outlast_edits_a_restart_and_a_move_into_a_cluster() {
    let mut server = Server::start(&[]);
    let expected = edit_in_every_way(&server);
    assert_eq!(listed(&server), expected);
    server.restart();
    assert_eq!(listed(&server), expected);

    let (nats, copy) = (NatsCluster::single(), folder(&[]));
    assert!(run(copy.path(), &format!("backup whole --server {}", server.url)).status.success());
    assert!(run(copy.path(), &format!("restore whole --cluster {}", nats.urls())).status.success());
    assert_eq!(listed(&Server::join(&nats, "front", "gateway", "")), expected);
}

#[test]
fn readings_outlast_edits_on_every_gateway() {
    let nats = NatsCluster::single();
    let first = Server::join(&nats, "first", "gateway", "");
    let _worker = Server::join(&nats, "worker", "worker", "");
    let expected = edit_in_every_way(&first);
    let second = Server::join(&nats, "second", "gateway", "");
    assert_eq!([listed(&second), listed(&first)], [expected.clone(), expected]);
}

/// `restart` ends and starts the process that evaluates, in the middle of the maintenance and after it.
fn expect_maintenance(server: &mut Server, mut restart: impl FnMut(&mut Server)) {
    server.put("/api/v1/services/a", json!({"feature": "a", "observes": "x"}));
    let requests = "detect silent: seq(x@a, no x@a for 1m) clear when x@a\ndetect any: x@a";
    server.post("/api/v1/requests", "text/plain", requests);
    let set_mode = |server: &Server, mode| server.put("/api/v1/services/a/mode", json!({"mode": mode}));
    post(server, &row("a", 0, 0));
    set_mode(server, "maintenance");
    post(server, &row("a", 100, 1));
    restart(server);
    post(server, &row("a", 200, 2));
    set_mode(server, "normal");
    restart(server);
    post(server, &[row("a", 300, 3), row("a", 400, 4)].join("\n"));
    assert_eq!(listed(server), json!([{"x": 0}, {"x": 1}, {"x": 2}, {"x": 3}, {"x": 4}]));
    assert_eq!(server.matches("any", 3).len(), 3);
    // Only the silence after the reading at 300 s was the sensor's own.
    let silent = server.matches("silent", 1);
    assert_eq!((silent.len(), &silent[0]["end"]), (1, &json!("2001-09-09T01:52:40Z")));
}

#[test]
fn maintenance_keeps_readings_and_matches_no_absence_across_restarts() {
    expect_maintenance(&mut Server::start(&[]), Server::restart);
}

#[test]
fn maintenance_keeps_readings_and_matches_no_absence_across_takeovers() {
    let (nats, config) = (NatsCluster::single(), "[cluster]\nlease = \"3s\"");
    let mut gateway = Server::join(&nats, "front", "gateway", config);
    let mut worker = Server::join(&nats, "worker", "worker", config);
    expect_maintenance(&mut gateway, |_| worker.restart());
}
