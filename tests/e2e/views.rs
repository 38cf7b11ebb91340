//! The routes that the dashboard lives on.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually, run};
use crate::town::{self, JSON, TEXT, ask, each, slow};

const MORE: &str = r#"
{"id": "gate", "feature": "old gate", "class": "Road", "location": [[56.1, 10.2], [56.2, 10.3]],
 "observes": {"speed": {"unit": "km/h"}, "vehicles": {}}}
{"id": "pier", "feature": "pier", "class": "Road", "location": [56, 10], "observes": {"speed": {"unit": "km/h"}}}
{"id": "vendor", "pattern": "all(speed@quay < 5, speed@pier < 5) within 1m", "qos": {"accuracy": 0.999}}
"#;
const ROADS: &str = "detect roads for each $road in Road: speed@$road < 9 as speed clear after 1h";

fn larger() -> Server {
    let server = town::open();
    server.post("/api/v1/services", JSON, MORE);
    server.post("/api/v1/requests", TEXT, ROADS);
    server
}

fn update(server: &Server, service: &str, field: &str, value: Value) {
    server.post("/api/v1/qos", JSON, &json!({"service": service, field: value}).to_string());
}

fn status(server: &Server, path: &str) -> u16 {
    server.send(Method::GET, path, TEXT, "").0
}

fn fields(items: &Value, names: &[&str]) -> Value {
    let row = |item: &Value| {
        names.iter().map(|name| item.pointer(&format!("/{name}")).cloned()).collect::<Vec<_>>()
    };
    json!(items.as_array().unwrap().iter().map(row).collect::<Vec<_>>())
}

#[test]
fn a_browser_gets_the_dashboard_without_a_token_compressed_and_guarded() {
    let server = town::guarded(&[], "");
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let get = |path: &str| client.get(format!("{}/{path}", server.url)).header("accept", "text/html");
    let page = get("").send().unwrap();
    let headers = page.headers().clone();
    assert_eq!(
        [&headers["content-type"], &headers["cache-control"]],
        ["text/html; charset=utf-8", "no-cache"]
    );
    assert!(
        headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'; script-src 'self';")
    );
    assert_eq!(page.text().unwrap(), include_str!("../../web/dist/index.html"));
    assert_eq!(get("").header("if-none-match", &headers["etag"]).send().unwrap().status(), 304);
    let packed = get("").header("accept-encoding", "br, gzip").send().unwrap();
    assert_eq!(packed.headers()["content-encoding"], "gzip");
    assert!(packed.bytes().unwrap().starts_with(&[0x1f, 0x8b]));
    assert!(
        !get("")
            .header("accept-encoding", "gzip;q=0")
            .send()
            .unwrap()
            .headers()
            .contains_key("content-encoding")
    );
    for file in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web/dist/assets")).into_iter().flatten()
    {
        let (file, kind) =
            (file.unwrap(), |reply: &reqwest::blocking::Response| reply.headers()["content-type"].clone());
        let name = file.file_name().into_string().unwrap();
        let reply = get(&format!("assets/{name}")).send().unwrap();
        assert_ne!(kind(&reply), "application/octet-stream", "{name}");
        assert_eq!(reply.headers()["cache-control"] == "no-cache", name.ends_with(".txt"), "{name}");
        assert_eq!(reply.bytes().unwrap(), std::fs::read(file.path()).unwrap(), "{name}");
    }
    assert_eq!(get("assets/missing.js").send().unwrap().status(), 404);
}

#[test]
fn the_index_says_who_is_calling() {
    let server = town::guarded(&[("north", "viewer", &["services/north-*"])], "");
    let caller =
        |token| serde_json::from_str::<Value>(&ask(&server, token, "GET /", "").1).unwrap()["caller"].take();
    assert_eq!(caller("north"), json!({"name": "north", "role": "viewer", "limited": true}));
    assert_eq!(caller("stranger"), Value::Null);
    assert_eq!((&server.get("/")["demo"], status(&server, "/api/v1/demo")), (&json!(false), 404));
    let printed: Value = serde_json::from_slice(&run(server.folder.path(), "openapi").stdout).unwrap();
    let mut paths = printed["paths"].as_object().unwrap().clone();
    assert!(paths.remove("/api/v1/demo").is_some());
    assert_eq!(Value::from(paths), server.get("/openapi.json")["paths"]);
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
            ["down", "south-1", null, 1]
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
    assert_eq!(server.get(path)["points"].as_array().unwrap().len(), 500);
    server.restart();
    let history = server.get(path);
    assert_eq!((&history["points"][0]["plan"], &history["changes"]), (&json!(2), &json!([])));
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
