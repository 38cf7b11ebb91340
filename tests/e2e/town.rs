//! A tiny town for the tests of routes, tokens and client commands.

use reqwest::Method;
use serde_json::Value;

use crate::program::{Server, folder};

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain";

/// `south-spare` can stand in for `north-1`.
pub const SERVICES: &str = r#"
{"id": "north-1", "feature": "quay", "observes": ["speed"], "qos": {"accuracy": 0.99}}
{"id": "south-spare", "feature": "quay", "observes": ["speed"], "qos": {"accuracy": 0.9}}
{"id": "south-1", "feature": "southgate", "observes": ["level"], "qos": {"accuracy": 0.95}}
"#;

pub const REQUESTS: &str = "
detect north-slow: speed@quay < 20 require accuracy >= 80%
detect south-flood: level@southgate > 2
";

/// Slow readings, at these seconds of one minute.
pub fn slow(service: &str, seconds: impl IntoIterator<Item = u32>) -> String {
    let row = |second| {
        format!("{{\"service\":\"{service}\",\"time\":\"2026-01-01T00:00:{second:02}Z\",\"speed\":5}}\n")
    };
    seconds.into_iter().map(row).collect()
}

/// A server with no tokens, and with the town's services and requests.
pub fn open() -> Server {
    settle(Server::start(&[]))
}

pub fn settle(server: Server) -> Server {
    server.post("/api/v1/services", JSON, SERVICES);
    server.post("/api/v1/requests", TEXT, REQUESTS);
    server
}

pub fn configured(config: &str) -> Server {
    Server::start_in(folder(&[("eventloom.toml", config)]), &["--config", "eventloom.toml"])
}

pub fn secret(token: &str) -> String {
    format!("generated-test-secret-of-{token}")
}

/// Each token has a name, a role and, unless that is empty, a list of streams. Its secret is in a file
/// of its name. The server's own calls use one more, `root`.
pub fn guarded(tokens: &[(&str, &str, &[&str])], more: &str) -> Server {
    let (folder, mut config) = (folder(&[]), format!("{more}\n"));
    for (name, role, streams) in tokens.iter().chain(&[("root", "admin", &[][..])]) {
        std::fs::write(folder.path().join(name), secret(name) + "\n").unwrap();
        config += &format!("[tokens.{name}]\nrole = {role:?}\nsecret = {{ file = {name:?} }}\n");
        if !streams.is_empty() {
            config += &format!("streams = {streams:?}\n");
        }
    }
    std::fs::write(folder.path().join("eventloom.toml"), config).unwrap();
    let mut server = Server::start_in(folder, &["--config", "eventloom.toml"]);
    server.use_token(&secret("root"));
    server
}

/// `call` is a method and a path. The server works out what the body is.
pub fn ask(server: &Server, token: &str, call: &str, body: &str) -> (u16, String) {
    let (method, path) = call.split_once(' ').unwrap();
    let call = server.call(method.parse::<Method>().unwrap(), path).bearer_auth(secret(token));
    let response = call.body(body.to_owned()).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

/// One field of each item.
pub fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
