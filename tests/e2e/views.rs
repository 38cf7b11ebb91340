//! The routes that the dashboard lives on.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually};
use crate::town::{self, JSON, TEXT, ask, each, slow};

const MORE: &str = r#"
{"id": "gate", "feature": "old gate", "class": "Road", "location": [[56.1, 10.2], [56.2, 10.3]],
 "observes": {"speed": {"unit": "km/h"}, "vehicles": {}}}
{"id": "pier", "feature": "pier", "class": "Road", "location": [56, 10], "observes": {"speed": {"unit": "km/h"}}}
{"id": "vendor", "pattern": "all(speed@quay < 5, speed@pier < 5) within 1m", "qos": {"accuracy": 0.999}}
"#;
const ROADS: &str = "detect roads for each $road in Road: speed@$road < 9 as speed clear after 1h";

pub fn larger() -> Server {
    let server = town::open();
    server.post("/api/v1/services", JSON, MORE);
    server.post("/api/v1/requests", TEXT, ROADS);
    server
}

pub fn update(server: &Server, service: &str, field: &str, value: Value) {
    server.post("/api/v1/qos", JSON, &json!({"service": service, field: value}).to_string());
}

pub fn status(server: &Server, path: &str) -> u16 {
    server.send(Method::GET, path, TEXT, "").0
}

pub fn fields(items: &Value, names: &[&str]) -> Value {
    let row = |item: &Value| {
        names.iter().map(|name| item.pointer(&format!("/{name}")).cloned()).collect::<Vec<_>>()
    };
    json!(items.as_array().unwrap().iter().map(row).collect::<Vec<_>>())
}

#[test]
fn the_overview_puts_the_worst_first_and_counts_each_second() {
    let server = larger();
    server.post("/api/v1/events", JSON, &(slow("pier", [1, 2, 3]) + &slow("ghost", [1])));
    server.matches("roads", 3);
    update(&server, "south-1", "status", json!("down"));
    ["north-1", "south-spare"].iter().for_each(|id| update(&server, id, "accuracy", json!(0.5)));
    let total = |overview: &Value, name: &str| -> u64 {
        overview["history"].as_array().unwrap().iter().map(|sample| sample[name].as_u64().unwrap()).sum()
    };
    let overview = eventually("the second to end", || {
        Some(server.get("/api/v1/overview"))
            .filter(|seen| total(seen, "matches") == 3 && total(seen, "readings") > 0)
    });
    assert_eq!(total(&overview, "readings"), 3);
    assert_eq!(overview["requests"], json!({"ok": 1, "degraded": 1, "blind": 1}));
    assert_eq!(
        [&overview["services"]["up"], &overview["services"]["down"], &overview["alarms"]["raised"]],
        [5, 1, 1]
    );
    assert_eq!(
        fields(&overview["attention"], &["kind", "subject", "key", "count"]),
        json!([
            ["blind", "south-flood", null, 1],
            ["degraded", "north-slow", null, 1],
            ["alarm", "roads", "pier", 1],
            ["down", "south-1", null, 1],
            ["unknown_device", "ghost", null, 1]
        ])
    );
    let last = *each(&overview["history"], "time").last().unwrap();
    let later = server.get(&format!("/api/v1/overview?since={last}"));
    assert!(each(&later["history"], "time").iter().all(|time| *time > last));
    assert_eq!(status(&server, "/api/v1/overview?since=yesterday"), 400);
}

#[test]
fn the_directory_is_searched_sorted_and_paged() {
    let server = larger();
    update(&server, "south-1", "status", json!("down"));
    let list = |query: &str| server.get(&format!("/api/v1/directory?{query}"));
    for (query, ids) in [
        ("q=ROAD+speed", &["gate", "pier"][..]),
        ("q=quay", &["north-1", "south-spare", "vendor"]),
        ("status=down,faulty", &["south-1"]),
        ("used=false", &["south-spare", "vendor"]),
        ("sort=status&limit=2", &["south-1", "gate"]),
        ("offset=4", &["south-spare", "vendor"]),
    ] {
        assert_eq!(each(&list(query)["services"], "id"), ids, "{query}");
    }
    let south = list("q=south&status=up&limit=0");
    assert_eq!([&south["total"], &south["counts"]["up"], &south["counts"]["down"]], [1, 1, 1]);
    assert_eq!(
        list("q=vehicles")["services"][0],
        json!({"id": "gate", "kind": "sensor", "feature": "old gate", "properties": ["speed", "vehicles"], "status": "up",
            "mode": "normal", "accuracy": null, "last_reading": null, "users": 1, "location": [[56.1, 10.2], [56.2, 10.3]]})
    );
    assert_eq!(status(&server, "/api/v1/directory?status=dead"), 400);
    let stand_ins = &server.get("/api/v1/services/north-1")["live"]["stand_ins"];
    assert_eq!(*stand_ins, json!([{"id": "south-spare", "status": "up", "accuracy": 0.9}]));
}

#[test]
fn the_latest_entries_of_a_stream_are_found_from_its_end() {
    let server = larger();
    let both = r#"{"service": "gate", "time": "2026-01-01T00:00:07Z", "speed": 50, "vehicles": 2}
                  {"service": "gate", "time": "2026-01-01T00:00:05Z", "vehicles": 9}"#;
    server.post("/api/v1/events", JSON, &(slow("gate", [1, 2, 3]) + both));
    server.matches("roads", 3);
    server.post("/api/v1/events", JSON, &slow("pier", 10..50));
    server.matches("roads", 43);
    let seconds = |query: &str| -> Vec<u32> {
        let page = server.get(&format!("/api/v1/requests/roads/matches?{query}"));
        each(&page["matches"], "end").iter().map(|end| end[17..19].parse().unwrap()).collect()
    };
    assert_eq!(seconds("last=3"), [47, 48, 49]);
    assert_eq!(seconds("last=2&key=old+gate"), [2, 3]);
    assert_eq!(seconds("last=1&filter=key+!%3D+%22pier%22"), [3]);
    assert_eq!(seconds("last=5&after=41"), [48, 49]);
    assert_eq!(
        (seconds("last=100").len(), seconds("last=0").len(), seconds("key=old+gate").len()),
        (43, 0, 3)
    );
    assert_eq!(
        fields(&server.get("/api/v1/services/gate/readings?last=3")["readings"], &["values"]),
        json!([[{"speed": 5}], [{"vehicles": 9}], [{"speed": 50, "vehicles": 2}]])
    );
    assert_eq!(status(&server, "/api/v1/notices?last=1&limit=1"), 400);
    assert_eq!(status(&server, "/api/v1/services/gate/readings?last=1&after=9"), 400);
}

#[test]
fn instances_are_selected_and_paged_with_the_worst_first() {
    let server = larger();
    update(&server, "pier", "status", json!("down"));
    let show = |query: &str| server.get(&format!("/api/v1/requests/roads?{query}"));
    for (query, keys) in [
        ("", &["old gate", "pier"][..]),
        ("limit=1", &["pier"]),
        ("limit=1&offset=1", &["old gate"]),
        ("state=ok", &["old gate"]),
        ("q=IE", &["pier"]),
        ("key=pie", &[]),
    ] {
        assert_eq!(each(&show(query)["instances"], "key"), keys, "{query}");
    }
    let page = show("limit=1");
    assert_eq!(
        (&page["total"], &page["members"], &page["state"]),
        (&json!(2), &json!(["pier"]), &json!("blind"))
    );
    assert_eq!(page["states"], json!({"ok": 1, "degraded": 0, "blind": 1}));
}

#[test]
fn a_history_shows_the_bound_breaking_and_the_plan_that_mends_it() {
    let mut server = larger();
    update(&server, "north-1", "accuracy", json!(0.95));
    update(&server, "north-1", "accuracy", json!(0.5));
    let path = "/api/v1/requests/north-slow/history";
    let history = server.get(path);
    assert_eq!(
        fields(&history["bounds"], &["metric", "limit", "at_least"]),
        json!([["accuracy", 0.8, true]])
    );
    assert_eq!(
        fields(&history["points"], &["plan", "state", "qos/accuracy"]),
        json!([[1, "ok", 0.99], [1, "ok", 0.95], [1, "degraded", 0.5], [2, "ok", 0.9], [2, "ok", 0.9]])
    );
    assert_eq!(
        fields(&history["changes"], &["change/cause", "old/services", "new/services"]),
        json!([["initial", null, ["north-1"]], ["quality", ["north-1"], ["south-spare"]]])
    );
    assert_eq!(
        ["", "?key=quay", "?key=pier"]
            .map(|key| status(&server, &format!("/api/v1/requests/roads/history{key}"))),
        [404, 404, 200]
    );

    let report = |n: u32| format!("south-spare,{},{}\n", 1_700_000_000 + n, 0.9 + f64::from(n % 2) / 100.0);
    server.post(
        "/api/v1/qos",
        "text/csv",
        &format!("service,time,accuracy\n{}", (0..600).map(report).collect::<String>()),
    );
    let before = server.get(path);
    assert_eq!(before["points"].as_array().unwrap().len(), 500);
    server.restart();
    let history = server.get(path);
    assert_eq!((&history["points"][0], &history["changes"]), (&before["points"][0], &before["changes"]));
}

#[test]
fn the_vocabulary_completes_real_names_as_they_must_be_written() {
    let server = larger();
    let terms = |query: &str| {
        fields(&server.get(&format!("/api/v1/vocabulary?{query}"))["terms"], &["text", "count", "unit"])
    };
    assert_eq!(terms("kind=property&q=ve"), json!([["vehicles", 1, null], ["level", 1, null]]));
    assert_eq!(terms("kind=property&q=speed"), json!([["speed", 4, "km/h"]]));
    assert_eq!(
        terms("kind=feature&property=speed"),
        json!([["\"old gate\"", 1, "km/h"], ["pier", 1, "km/h"], ["quay", 2, null]])
    );
    assert_eq!(
        (terms("kind=class"), terms("kind=class&property=level")),
        (json!([["Road", 2, null]]), json!([]))
    );
    assert_eq!(status(&server, "/api/v1/vocabulary?kind=colour"), 400);
}

#[test]
fn the_hierarchy_stacks_equivalents_and_picks_out_the_plans_in_use() {
    let server = larger();
    let whole =
        "detect whole: all(speed@quay < 5, speed@pier < 5, level@southgate > 9) within 1m prefer accuracy 1";
    server.post("/api/v1/requests", TEXT, whole);
    let show = |query: &str| server.get(&format!("/api/v1/hierarchy?{query}"));
    let node = |view: &Value, service: &str| {
        let mut nodes = view["nodes"].as_array().unwrap().iter();
        nodes.find(|node| each(&node["services"], "id").contains(&service)).cloned()
    };
    let view = show("focus=request/whole");
    let [top, vendor, quay] =
        ["request/whole", "vendor", "north-1"].map(|service| node(&view, service).unwrap());
    assert_eq!([&top["hit"], &vendor["hit"], &vendor["in_use"]], [true, false, true]);
    assert_eq!(
        fields(&quay["services"], &["id", "in_use"]),
        json!([["north-1", true], ["south-spare", false]])
    );
    let edges = view["edges"].as_array().unwrap();
    assert!(
        edges.contains(&json!({"whole": top["id"], "part": vendor["id"], "in_use": true, "direct": true}))
    );
    assert!(
        edges.contains(&json!({"whole": vendor["id"], "part": quay["id"], "in_use": false, "direct": true}))
    );
    assert_eq!(node(&view, "request/north-slow"), None);

    for query in
        [format!("focus={}", quay["id"].as_str().unwrap()), "focus=south-spare".into(), "q=QUAY".into()]
    {
        let view = show(&query);
        assert!(
            node(&view, "request/north-slow").is_some() && node(&view, "request/whole").is_some(),
            "{query}"
        );
        assert_eq!(node(&view, "gate"), None, "{query}");
    }
    let (all, few) = (show(""), show("limit=2"));
    assert_eq!(
        (all["total"].as_u64(), &all["truncated"]),
        (Some(all["nodes"].as_array().unwrap().len() as u64), &json!(false))
    );
    assert_eq!(
        (each(&few["nodes"], "id").len(), &few["nodes"][0]["id"], &few["truncated"]),
        (2, &top["id"], &json!(true))
    );
}

#[test]
fn a_limited_token_learns_nothing_of_other_streams_from_any_view() {
    let north = ["services/north-*", "requests/north-*"];
    let maker = ["services/*", "requests/north-*"];
    let server = town::settle(town::guarded(
        &[("north", "operator", &north), ("maker", "operator", &maker), ("viewer", "viewer", &[])],
        "",
    ));
    server.post("/api/v1/events", JSON, &slow("north-1", [1]));
    ["north-1", "south-spare", "south-1"].iter().for_each(|id| update(&server, id, "status", json!("down")));
    for route in [
        "overview",
        "directory",
        "vocabulary?kind=feature",
        "services/north-1",
        "requests/north-slow/history",
        "notices?last=50",
        "requests?brief=true",
    ] {
        let call = format!("GET /api/v1/{route}");
        assert!(ask(&server, "viewer", &call, "").1.contains("south"), "{route} shows nothing to hide");
        let (status, reply) = ask(&server, "north", &call, "");
        assert!(
            !reply.contains("south") && status == if route.starts_with("notices") { 403 } else { 200 },
            "{route}: {reply}"
        );
    }
    let trial = |token, name: &str| {
        ask(&server, token, "POST /api/v1/trials", &format!("detect {name}: speed@quay < 1")).0
    };
    assert_eq!(
        [
            trial("viewer", "north-x"),
            trial("north", "north-x"),
            trial("maker", "south-x"),
            trial("maker", "north-x")
        ],
        [403, 403, 403, 200]
    );
    assert_eq!(ask(&server, "north", "GET /api/v1/hierarchy", "").0, 403);
    assert_eq!(ask(&server, "north", "GET /api/v1/requests/south-flood/history", "").0, 404);
}
