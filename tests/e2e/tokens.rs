//! Roles, and tokens that are limited to some streams.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually};
use crate::routes::live;
use crate::town::{self, JSON, TEXT, ask, each, guarded, secret, slow};

const NORTH: &[&str] = &["services/north-*", "requests/north-*", "alarms/north-*", "notices"];

fn parsed((status, text): (u16, String)) -> Value {
    assert!(status < 300, "{text}");
    serde_json::from_str(&text).unwrap()
}

/// Every documented route, with `name` for each of its parameters.
fn routes(server: &Server, name: &str) -> Vec<(String, Value)> {
    let document = server.get("/openapi.json");
    let mut found = Vec::new();
    for (route, methods) in document["paths"].as_object().unwrap() {
        let path: Vec<_> =
            route.split('/').map(|part| if part.starts_with('{') { name } else { part }).collect();
        for (method, operation) in methods.as_object().unwrap() {
            found.push((format!("{} {}", method.to_uppercase(), path.join("/")), operation.clone()));
        }
    }
    found
}

#[test]
fn only_what_holds_no_data_answers_without_a_known_token() {
    let server = guarded(&[], "");
    let is_open = |call: &String| ask(&server, "stranger", call, "").0 != 401;
    let open: Vec<_> = routes(&server, "x").into_iter().map(|(call, _)| call).filter(is_open).collect();
    assert_eq!(open, ["GET /", "GET /assets/x", "GET /healthz", "GET /openapi.json"]);
    let root = secret("root");
    for (value, status) in [
        (String::new(), 401),
        (format!("Basic {root}"), 401),
        (format!("Bearer {root}x"), 401),
        (format!("Bearer {}", &root[..root.len() - 1]), 401),
        (format!("bearer {root}"), 200),
    ] {
        let call = server.call(Method::GET, "/api/v1/services").header("host", "events.example");
        let response = call.header("authorization", &value).send().unwrap();
        assert_eq!(response.status(), status, "{value}");
        assert_eq!(response.headers().contains_key("www-authenticate"), status == 401);
    }
}

#[test]
fn each_role_does_its_own_work_and_no_more() {
    let roles = ["viewer", "ingest", "operator", "admin"];
    let server = town::settle(guarded(&roles.map(|role| (role, role, &[][..])), ""));
    for (call, body, allowed) in [
        ("GET /api/v1/services", "", "viewer operator admin"),
        ("GET /api/v1/requests/north-slow/matches", "", "viewer operator admin"),
        ("GET /metrics", "", "viewer operator admin"),
        ("GET /sparql?query=ASK%7B%7D", "", "viewer operator admin"),
        ("POST /api/v1/events", &slow("north-1", [1]), "ingest operator admin"),
        ("POST /api/v1/qos", r#"{"service": "north-1", "price": 1}"#, "ingest operator admin"),
        ("POST /api/v1/services", town::SERVICES, "operator admin"),
        ("POST /api/v1/requests", town::REQUESTS, "operator admin"),
        ("PUT /api/v1/services/north-1/mode", r#"{"mode": "normal"}"#, "operator admin"),
    ] {
        for role in roles {
            let (status, reply) = ask(&server, role, call, body);
            assert!(
                if allowed.contains(role) { status < 300 } else { status == 403 },
                "{role} {call}: {reply}"
            );
        }
    }
    let update = |role| {
        let call = server.call(Method::POST, "/sparql").header("content-type", "application/sparql-update");
        call.bearer_auth(secret(role))
            .body("INSERT DATA { <urn:a> <urn:b> <urn:c> }")
            .send()
            .unwrap()
            .status()
    };
    assert_eq!(roles.map(|role| update(role) == 403), [true, true, true, false]);
}

#[test]
fn a_limited_token_posts_only_to_its_own_services() {
    let server = town::settle(guarded(&[("north", "ingest", NORTH)], ""));
    for (call, row) in [
        ("POST /api/v1/events", r#"{"service": "ID", "speed": 5}"#),
        ("POST /api/v1/events?service_id=ID", r#"{"speed": 6}"#),
        ("POST /api/v1/qos", r#"{"service": "ID", "status": "down"}"#),
    ] {
        let post = |id| ask(&server, "north", &call.replace("ID", id), &row.replace("ID", id));
        assert_eq!(parsed(post("north-1"))["accepted"], 1);
        assert_eq!(parsed(post("south-spare"))["unrouted"], 1);
        assert_eq!(post("south-spare").1.replace("south-spare", "ghost"), post("ghost").1);
    }
    let spare = &server.get("/api/v1/services/south-spare")["live"];
    assert_eq!((&spare["status"], &spare["last_reading"]), (&json!("up"), &Value::Null));
}

#[test]
fn no_route_tells_a_limited_token_of_other_streams() {
    let mut server = town::settle(guarded(&[("north", "admin", NORTH)], ""));
    server.post("/api/v1/requests", TEXT, "detect south-alarm: speed@quay < 90 clear after 1h");
    server.post("/api/v1/requests", TEXT, "detect north-alarm: speed@quay < 50 clear when speed@quay > 60");
    let tells_nothing = |server: &Server| {
        for name in ["north-1", "north-slow", "north-alarm"] {
            for (call, _) in routes(server, name).iter().filter(|(call, _)| call.starts_with("GET")) {
                let (_, reply) = ask(server, "north", call, "");
                assert!(!reply.contains("south"), "{call}: {reply}");
            }
        }
    };
    tells_nothing(&server);
    // The other token's service becomes a member, gives a match, and dies.
    server.post("/api/v1/qos", JSON, r#"{"service": "north-1", "status": "down"}"#);
    server.post("/api/v1/events", JSON, &slow("south-spare", [1]));
    assert_eq!(each(&server.matches("north-slow", 1)[0]["evidence"], "service"), ["south-spare"]);
    server.post("/api/v1/qos", JSON, r#"{"service": "south-spare", "status": "down"}"#);
    assert!(server.get("/api/v1/requests/north-slow")["detail"].as_str().unwrap().contains("south-spare"));
    tells_nothing(&server);

    server.use_token(&secret("north"));
    assert_eq!(each(&server.get("/api/v1/services")["services"], "id"), ["north-1"]);
    assert_eq!(each(&server.get("/api/v1/requests")["requests"], "name"), ["north-alarm", "north-slow"]);
    assert_eq!(each(&server.get("/api/v1/alarms")["alarms"], "request"), ["north-alarm"]);
    assert_eq!(
        live(&server, "/api/v1/requests/north-slow/matches", "").next().unwrap().1["evidence"],
        json!([])
    );
    let heard = live(&server, "/api/v1/notices", "").map(|(_, notice)| notice);
    let heard: Vec<_> = heard.take_while(|notice| notice["state"] != "blind").collect();
    assert!(heard.iter().any(|notice| notice["subject"] == "north-1"));
    assert!(!json!(heard).to_string().contains("south"));
}

#[test]
fn to_a_limited_token_another_stream_is_like_one_that_does_not_exist() {
    let server = town::settle(guarded(&[("north", "admin", NORTH), ("deaf", "viewer", &["requests/*"])], ""));
    for name in ["south-1", "south-flood"] {
        for (call, _) in routes(&server, name).iter().filter(|(call, _)| call.contains(name)) {
            let (status, reply) = ask(&server, "north", call, r#"{"mode": "excluded"}"#);
            let ghost = ask(&server, "north", &call.replace("south", "ghost"), r#"{"mode": "excluded"}"#);
            assert!(status >= 400, "{call}");
            assert_eq!((status, reply.replace("south", "ghost")), ghost, "{call}");
        }
    }
    for (call, operation) in routes(&server, "north-1") {
        if operation["x-limited-tokens"] == false {
            assert_eq!(ask(&server, "north", &call, "").0, 403, "{call}");
        }
    }
    assert_eq!(server.get("/api/v1/requests/south-flood")["members"], json!(["south-1"]));
    assert_eq!(ask(&server, "north", "GET /metrics", "").0, 403);
    assert_eq!(ask(&server, "deaf", "GET /api/v1/notices", "").0, 403);
}

#[test]
fn only_a_token_that_covers_every_service_makes_requests() {
    let wide: &[&str] = &["services/*", "requests/north-*"];
    let server = town::settle(guarded(&[("north", "operator", NORTH), ("wide", "operator", wide)], ""));
    let submit = |token, text| ask(&server, token, "POST /api/v1/requests", text);
    for text in ["detect north-spy: level@southgate > 0", "detect north-spy: level@sothgate > 0"] {
        let (status, reply) = submit("north", text);
        assert!(status == 403 && !reply.contains("south"), "{reply}");
    }
    assert_eq!(submit("wide", "detect south-flood: level@southgate > 0").0, 403);
    let (status, reply) =
        submit("wide", "detect north-both: all(level@southgate > 2, speed@quay < 5) within 1m");
    assert!(status == 201 && !reply.contains("south-flood"), "{reply}");
    let (status, reply) = submit("wide", "detect north-exact: level@southgate > 2 require accuracy >= 99.9%");
    assert!(status == 422 && !reply.contains("south-flood"), "{reply}");
}

#[test]
fn no_secret_reaches_a_log_or_a_reply() {
    let server = town::settle(guarded(&[("eye", "viewer", &[])], "[log]\nlevel = \"debug\""));
    let mut said = String::new();
    for (call, _) in routes(&server, "north-1").iter().filter(|(call, _)| call.starts_with("GET")) {
        for token in ["root", "stranger"] {
            said += &ask(&server, token, call, "").1;
        }
    }
    said += &ask(&server, "root", "GET /sparql?query=SELECT*%7B?s?p?o%7D", "").1;
    ask(&server, "stranger", &format!("GET /nowhere?access_token={}", secret("root")), "");
    ask(&server, "eye", "DELETE /api/v1/services/north-1", "");
    let log = eventually("the refusal", || {
        Some(server.log()).filter(|log| log.contains(r#"status=403 token="eye""#))
    });
    assert!(!(said + &log).contains(&secret("")));
}
