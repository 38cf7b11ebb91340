//! A generated cold store, whose rooms raise alarms.

use reqwest::Method;
use serde_json::{Value, json};

use crate::program::{Server, eventually, folder};
use crate::town::{JSON, TEXT};

pub const THAW: &str = r#"detect thaw for each $room: heat@$room > 5 as heat clear when heat@$room < 0
    severity critical summary "{{ key }} is at {{ heat }} {{ units.heat }}""#;

/// With the rooms `r0`, `r1` and so on, and the request `thaw`. The secret `key` has 32 characters.
pub fn server(rooms: usize, hosts: &[&str], config: &str) -> Server {
    let config = format!(
        "[server]\nallow_hosts = {hosts:?}\npublic_url = \"https://plant.example\"\n[secrets.key]\nsecret = {{ file = \"key\" }}\n{config}"
    );
    let files =
        folder(&[("config.toml", &config), ("key", &format!("{KEY}\n")), ("password", "generated password")]);
    let server = Server::start_in(files, &["--config", "config.toml"]);
    furnish(&server, rooms);
    server
}

pub const KEY: &str = "0123456789abcdef0123456789abcdef";

pub fn furnish(server: &Server, rooms: usize) {
    let room =
        |n| json!({"id": format!("r{n}"), "feature": format!("r{n}"), "observes": {"heat": {"unit": "Cel"}}});
    server.post("/api/v1/services", JSON, &Value::from_iter((0..rooms).map(room)).to_string());
    server.post("/api/v1/requests", TEXT, THAW);
}

/// One reading for each of these rooms, at this second of 2026.
pub fn heat(server: &Server, rooms: impl IntoIterator<Item = usize>, second: u32, heat: i32) {
    let reading = |n| json!({"service": format!("r{n}"), "time": 1_767_225_600 + second, "heat": heat});
    server.post("/api/v1/events", JSON, &Value::from_iter(rooms.into_iter().map(reading)).to_string());
}

/// Waits until the list with this query has exactly so many alarms.
pub fn alarms(server: &Server, query: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} alarms with {query}"), || {
        server.get(&format!("/api/v1/alarms?{query}"))["alarms"]
            .as_array()
            .filter(|all| all.len() == count)
            .cloned()
    })
}

pub fn acknowledge(server: &Server, alarms: &[Value]) {
    let ids = Value::from_iter(alarms.iter().map(|alarm| alarm["id"].clone()));
    server.post("/api/v1/alarms/acknowledge", JSON, &json!({"ids": ids, "by": "night shift"}).to_string());
}

pub fn delete(server: &Server, path: &str) {
    assert_eq!(server.send(Method::DELETE, path, JSON, "").0, 204, "{path}");
}

/// The field of each.
pub fn column(entries: &[Value], field: &str) -> Value {
    entries.iter().map(|entry| entry[field].clone()).collect()
}
