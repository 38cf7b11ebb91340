//! Requests that would match nothing, or not everywhere, with no sign of it.

use serde_json::json;

use crate::program::{Server, folder, json_lines, run};
use crate::town::{JSON, TEXT};

#[test]
fn on_and_off_compare_with_true_and_false() {
    let rows = ["ON", "off", "Yes", "open"]
        .iter()
        .zip(0..)
        .map(|(word, at)| format!("p,2026-01-01T00:00:0{at}Z,{word}\n"));
    let home = folder(&[
        ("s.json", r#"{"id": "p", "observes": ["running"]}"#),
        ("r.loom", "detect runs: running@p == true as word\ndetect rests: running@p == false as word"),
        ("e.csv", &format!("service,time,running\n{}", String::from_iter(rows))),
    ]);
    let matches =
        json_lines(&run(home.path(), "run --services s.json --request r.loom --events e.csv").stdout);
    let found = Vec::from_iter(matches.iter().map(|one| json!([one["request"], one["values"]["word"]])));
    assert_eq!(found, [json!(["runs", "ON"]), json!(["rests", "off"]), json!(["runs", "Yes"])]);
}

#[test]
fn a_feature_that_lacks_a_constant_is_named_whenever_it_comes() {
    let services = json!([{"id": "a", "observes": ["heat"], "constants": {"limit": 5}}, {"id": "b", "observes": ["heat"]},
        {"id": "road", "observes": ["speed"]}]).to_string();
    let request = "detect warm for each $f: heat@$f > limit@$f";
    let told = |name| format!("nothing is detected at {name}, because the constant `limit` is missing");
    let server = Server::start(&[]);
    server.post("/api/v1/services", JSON, &services);
    assert!(server.post("/api/v1/requests", TEXT, request)["warnings"].to_string().contains(&told("b")));
    server.put("/api/v1/services/c", json!({"observes": ["heat"]}));
    server.put("/api/v1/services/d", json!({"observes": ["heat"], "constants": {"limit": 5}}));
    let notices = server.notices("no_instance");
    assert!(notices.len() == 1 && notices[0].to_string().contains(&told("c")), "{notices:?}");

    let home = folder(&[
        ("s.json", &services),
        ("r.loom", request),
        ("e.csv", "service,time,heat\nb,2026-01-01T00:00:00Z,9"),
    ]);
    let output = run(home.path(), "run --services s.json --request r.loom --events e.csv");
    assert!(String::from_utf8_lossy(&output.stderr).contains(&told("b")), "{output:?}");
}

#[test]
fn a_count_that_waits_for_an_empty_window_is_pointed_to_silent() {
    let server = Server::start(&[]);
    server.put("/api/v1/services/d", json!({"observes": ["door"]}));
    let tests = [
        ("count", "== 0", true),
        ("count", "< 3", true),
        ("coverage", "< 90%", true),
        ("count", "> 3", false),
        ("count", "== 2", false),
    ];
    for (number, (function, test, is_told)) in tests.into_iter().enumerate() {
        let reply = server.post(
            "/api/v1/requests",
            TEXT,
            &format!("detect r{number}: {function}(door@d per 1h) {test}"),
        );
        assert_eq!(reply["warnings"].to_string().contains("silent("), is_told, "{test}: {reply}");
    }
}

#[test]
fn a_property_that_stops_coming_just_after_a_restart_is_noticed() {
    let mut server = Server::start(&[]);
    server.put("/api/v1/services/a", json!({"observes": ["heat", "battery"], "period": "1m"}));
    let began = crate::program::now() - 3_000_000;
    let rows = |minutes: std::ops::Range<u64>, heat: &str| {
        let rows = minutes.map(|minute| format!("a,{},{heat},3\n", began + minute * 60_000));
        format!("service,time,heat,battery\n{}", String::from_iter(rows))
    };
    server.post("/api/v1/events", "text/csv", &rows(0..12, "5"));
    server.terminate();
    server.exit_status();
    server.restart();
    server.post("/api/v1/events", "text/csv", &rows(12..18, ""));
    assert!(
        server.notices("fault")[0]["detail"]
            .as_str()
            .unwrap()
            .starts_with("`heat` is not valid: it has been missing")
    );
}
