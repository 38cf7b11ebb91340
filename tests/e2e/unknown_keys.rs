//! Management calls refuse the keys that they do not know.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::Server;
use crate::town::{self, JSON};

const UNKNOWN: &str = "no_such_key";

/// For each object in a schema whose keys are fixed, a value that holds an unknown key there.
fn spoiled(document: &Value, schema: &Value) -> Vec<Value> {
    if let Some(path) = schema["$ref"].as_str() {
        return spoiled(document, document.pointer(&path[1..]).unwrap());
    }
    let parts = ["oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let mut found: Vec<_> = parts.flat_map(|part| spoiled(document, part)).collect();
    found.extend(schema.get("properties").map(|_| json!({UNKNOWN: 1})));
    let named = schema["properties"].as_object().into_iter().flatten().map(|(key, one)| (key.as_str(), one));
    for (key, member) in named.chain(schema.get("additionalProperties").map(|one| ("any", one))) {
        found.extend(spoiled(document, member).into_iter().map(|inner| json!({key: inner})));
    }
    let items = schema.get("items").into_iter().flat_map(|items| spoiled(document, items));
    found.extend(items.map(|inner| json!([inner])));
    found
}

#[test]
fn every_management_route_refuses_an_unknown_key_wherever_it_stands() {
    let (server, mut nested) = (Server::start(&[]), 0);
    let document = server.get("/openapi.json");
    let routes = document["paths"].as_object().unwrap().iter();
    let managing =
        routes.filter(|(route, _)| route.starts_with("/api/v1/") && !route.starts_with("/api/v1/events"));
    for (route, methods) in managing {
        for (method, operation) in methods.as_object().unwrap() {
            let expect_refusal = |query: &str, body: &str| {
                let path = route.replace("{id}", "1").replace("{name}", "a") + query;
                let (status, problem) =
                    server.send(method.to_uppercase().parse().unwrap(), &path, JSON, body);
                let is_named = problem["detail"].as_str().is_some_and(|detail| detail.contains(UNKNOWN));
                assert!(status == 400 && is_named, "{method} {path} {body} gave {status}: {problem}");
            };
            expect_refusal(&format!("?{UNKNOWN}=1"), "");
            let takes_descriptions = ["/api/v1/services", "/api/v1/services/{id}"].contains(&route.as_str());
            let bodies = match &operation["requestBody"]["content"] {
                Value::Null if method != "get" => vec![json!({UNKNOWN: 1})],
                _ if takes_descriptions => Vec::new(),
                content => spoiled(&document, &content[JSON]["schema"]),
            };
            for body in bodies {
                nested += usize::from(body.get(UNKNOWN).is_none());
                expect_refusal("", &body.to_string());
            }
        }
    }
    assert!(nested >= 5, "only {nested} nested objects were tried");
}

#[test]
fn the_refusal_gives_the_place_and_the_nearest_spelling_and_nothing_changes() {
    let server = town::open();
    for (path, body, detail, guess) in [
        (
            "services/north-1/mode",
            r#"{"mode": "excluded", "Mode": "normal"}"#,
            "`Mode` in the body",
            "`mode`?",
        ),
        ("services/north-1/mode?mode=pinned", r#"{"mode": "excluded"}"#, "`mode` in the query", "remove it"),
        ("mappings/m", "\u{feff}{“time”: {“path”: “t”, “zoen”: “UTC”}}", "`zoen` in `time` of", "`zone`?"),
        ("subscriptions/s?aftr=0", "{}", "`aftr` in the query", "`after`?"),
    ] {
        let (status, problem) = server.send(Method::PUT, &format!("/api/v1/{path}"), "text/plain", body);
        let says = |field: &str, words| problem[field].as_str().unwrap().contains(words);
        assert!(status == 400 && says("detail", detail) && says("remedy", guess), "{problem}");
    }
    assert_eq!(server.get("/api/v1/services/north-1")["live"]["mode"], "normal");
    let described = server.post("/api/v1/services", JSON, r#"{"id": "a", "observes": "v", "perod": "1s"}"#);
    assert!(described["warnings"][0].as_str().unwrap().contains("perod"), "{described}");
}

#[test]
fn what_get_shows_is_accepted_by_put() {
    let server = town::settle(Server::start(&["--allow-host", "127.0.0.1"]));
    let (other, url) = (Server::start(&[]), format!("{}/healthz", server.url));
    server.put("/api/v1/mappings/a", json!({"service": "{id}", "fields": {"name": {"path": "live"}}}));
    server.put("/api/v1/sources/a", json!({"url": url, "every": "1h"}));
    server.put("/api/v1/subscriptions/a", json!({"stream": "requests/south-flood", "url": url}));
    server.put("/api/v1/peers/a", json!({"url": other.url}));
    server.post("/api/v1/escalations", JSON, r#"{"request": "north-slow", "strategy": "defer", "rate": 5}"#);
    for one in ["services/north-1", "mappings/a", "sources/a", "subscriptions/a", "peers/a", "escalations/1"]
    {
        let (path, list) = (format!("/api/v1/{one}"), one.split('/').next().unwrap());
        let settings = || {
            let mut shown = server.get(&path);
            shown.as_object_mut().unwrap().retain(|key, _| key != "live" && key != "since");
            shown
        };
        let before = settings();
        server.put(&path, server.get(&path));
        server.put(&path, server.get(&format!("/api/v1/{list}"))[list][0].take());
        assert_eq!(settings(), before);
    }
    server.put("/api/v1/outputs", server.get("/api/v1/outputs"));
}
