//! Services, requests and matches over HTTP, and the form of every refusal.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::Server;
use crate::town::{self, JSON, TEXT, each, slow};

const MATCHES: &str = "/api/v1/requests/north-slow/matches";

/// A live feed's events: the cursor and the document of each.
pub fn live(server: &Server, path: &str, resume: &str) -> impl Iterator<Item = (String, Value)> + use<> {
    let call =
        server.call(Method::GET, path).header("accept", "text/event-stream").header("last-event-id", resume);
    let mut lines =
        BufReader::new(call.send().unwrap().error_for_status().unwrap()).lines().map(Result::unwrap);
    std::iter::from_fn(move || {
        loop {
            let id = lines.find_map(|line| Some(line.strip_prefix("id: ")?.to_owned()))?;
            if let Some(data) = lines.next()?.strip_prefix("data: ") {
                return Some((id, serde_json::from_str(data).unwrap()));
            }
        }
    })
}

#[test]
fn a_service_is_added_shown_replaced_and_removed() {
    let server = town::open();
    let (path, odd) = ("/api/v1/services/a%2Fb", r#"{"observes": ["noise"], "period": "1h"}"#);
    assert_eq!(server.send(Method::PUT, path, JSON, odd).0, 201);
    let mut shown = server.get(path);
    assert_eq!((&shown["id"], &shown["live"]["status"]), (&json!("a/b"), &json!("up")));
    shown["period"] = "2h".into();
    assert_eq!(server.send(Method::PUT, path, JSON, &shown.to_string()).0, 200);
    assert_eq!(server.get(path)["period"], "2h");
    assert_eq!(server.send(Method::PUT, path, JSON, r#"{"id": "other", "observes": "noise"}"#).0, 400);
    let turtle = server.call(Method::GET, path).header("accept", "text/turtle").send().unwrap();
    assert!(turtle.headers()["content-type"].to_str().unwrap().starts_with("text/turtle"));
    assert_eq!(server.send(Method::DELETE, path, JSON, "").0, 204);
    assert_eq!(
        each(&server.get("/api/v1/services")["services"], "id"),
        ["north-1", "south-spare", "south-1"]
    );
}

#[test]
fn a_request_is_edited_and_removed_and_a_refused_file_starts_nothing() {
    let (server, path) = (town::open(), "/api/v1/requests/north-slow");
    assert_eq!(server.send(Method::POST, "/api/v1/requests", TEXT, town::REQUESTS).0, 200);
    let (status, edited) = server.send(Method::PUT, path, TEXT, "detect north-slow: speed@quay < 9");
    assert_eq!((status, &edited["state"], &edited["members"]), (200, &json!("ok"), &json!(["north-1"])));
    assert!(server.get(path)["text"].as_str().unwrap().contains("< 9"));
    let half = "detect fine: speed@quay > 90\ndetect unheard: noise@quay > 90";
    assert_eq!(server.send(Method::POST, "/api/v1/requests", TEXT, half).0, 422);
    assert_eq!(server.send(Method::DELETE, path, TEXT, "").0, 204);
    assert_eq!(each(&server.get("/api/v1/requests")["requests"], "name"), ["south-flood"]);
}

#[test]
fn every_refusal_is_a_problem_document_with_a_remedy() {
    let server = town::settle(town::configured("[limits]\nbody = \"1KiB\""));
    let large = " ".repeat(4 << 20);
    for (method, path, body, status, said) in [
        (Method::GET, "/nowhere", "", 404, "no such route"),
        (Method::GET, "/api/v1/services/ghost", "", 404, "ghost"),
        (Method::DELETE, "/api/v1/services/ghost", "", 404, "ghost"),
        (Method::DELETE, "/api/v1/requests/ghost", "", 404, "ghost"),
        (Method::GET, "/api/v1/requests/ghost/matches", "", 404, "ghost"),
        (Method::GET, "/api/v1/requests/north-slow/matches?after=soon", "", 400, "cursor"),
        (Method::GET, "/api/v1/requests/north-slow/matches?limit=many", "", 400, "limit"),
        (Method::PATCH, "/api/v1/services", "", 405, "method"),
        (Method::PUT, "/api/v1/services/north-1/mode", r#"{"mode": "off"}"#, 400, "mode"),
        (Method::POST, "/api/v1/requests", "detect x:\n speed@quay <", 400, "line 2"),
        (Method::POST, "/api/v1/requests", "detect north-slow: speed@quay < 1", 409, "north-slow"),
        (Method::POST, "/api/v1/events", &large, 413, "1024 bytes"),
        (Method::POST, "/api/v1/requests", "detect x: sped@quay < 1", 422, "speed@quay"),
    ] {
        let response = server.call(method, path).body(body.to_owned()).send().unwrap();
        assert_eq!(response.status(), status, "{path}");
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        assert_eq!(response.headers().contains_key("allow"), status == 405);
        assert_eq!(response.headers().contains_key("connection"), status == 413);
        let problem: Value = response.json().unwrap();
        assert!(problem["detail"].as_str().unwrap().contains(said), "{problem}");
        assert!(problem["status"] == status && problem["remedy"] != "", "{problem}");
    }
    let unannounced = reqwest::blocking::Body::new(std::io::Cursor::new([b' '; 1_025]));
    assert_eq!(server.call(Method::POST, "/api/v1/events").body(unannounced).send().unwrap().status(), 413);
}

#[test]
fn pages_give_each_match_once_and_in_order() {
    let server = town::open();
    server.post("/api/v1/events", JSON, &slow("north-1", 1..=7));
    let all = server.matches("north-slow", 7);
    let (mut paged, mut cursor) = (Vec::new(), "0".to_owned());
    for size in [3, 3, 1, 0] {
        let page = server.get(&format!("{MATCHES}?after={cursor}&limit=3"));
        assert_eq!(page["matches"].as_array().unwrap().len(), size);
        paged.extend(page["matches"].as_array().unwrap().clone());
        cursor = page["next"].as_str().unwrap().to_owned();
    }
    assert_eq!(paged, all);
    assert!(each(&json!(all), "end").is_sorted());
    assert_eq!(
        server.get(&format!("{MATCHES}?after=now")),
        json!({"matches": [], "next": cursor, "missed": 0})
    );
}

#[test]
fn a_live_feed_resumes_by_its_last_id_and_ends_with_its_request() {
    let server = town::open();
    let mut feed = live(&server, MATCHES, "");
    server.post("/api/v1/events", JSON, &slow("north-1", 1..=3));
    let (cursor, _) = feed.nth(1).unwrap();
    let mut resumed = live(&server, &format!("{MATCHES}?after=0"), &cursor);
    server.post("/api/v1/events", JSON, &slow("north-1", [4]));
    let ends: Vec<_> = resumed.by_ref().take(2).map(|(_, found)| found["end"].clone()).collect();
    assert_eq!(ends, ["2026-01-01T00:00:03Z", "2026-01-01T00:00:04Z"]);
    server.send(Method::DELETE, "/api/v1/requests/north-slow", TEXT, "");
    assert_eq!(resumed.next(), None);
}

#[test]
fn a_mode_moves_a_request_to_a_stand_in() {
    let server = town::open();
    let (status, reply) =
        server.send(Method::PUT, "/api/v1/services/north-1/mode", JSON, r#"{"mode": "excluded"}"#);
    assert_eq!((status, &reply["live"]["mode"]), (200, &json!("excluded")));
    let request = server.get("/api/v1/requests/north-slow");
    assert_eq!(request["members"], json!(["south-spare"]));
    assert_eq!(each(&request["plans"], "cause"), ["initial", "operator"]);
}

#[test]
fn with_no_token_a_foreign_host_or_origin_is_refused() {
    let server = Server::start(&[]);
    for (header, value, status) in [
        ("host", "localhost:7878", 200),
        ("host", "[::1]", 200),
        ("origin", &server.url, 200),
        ("host", "site.example", 403),
        ("host", "localhost.site.example", 403),
        ("origin", "http://site.example", 403),
        ("origin", "null", 403),
    ] {
        let response = server.call(Method::GET, "/api/v1/services").header(header, value).send().unwrap();
        assert_eq!(response.status(), status, "{header}: {value}");
    }
}
