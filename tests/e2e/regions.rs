//! Generated traffic on five streets, for the tests in which servers work together.

use std::net::TcpListener;
use std::ops::Range;

use serde_json::{Value, json};

use crate::program::{Server, eventually, folder, json_lines, run};
use crate::town::{JSON, TEXT};

pub const ALL: Range<u32> = 1..6;

pub fn sensors(streets: Range<u32>) -> String {
    let sensor = |street| {
        json!({"id": format!("s{street}"), "period": "10m", "observes": {"speed": {"unit": "km/h"}},
            "qos": {"accuracy": 0.99}})
    };
    streets.map(|street| sensor(street).to_string() + "\n").collect()
}

/// A step is 15 s, and each street reports at its own second in it.
pub fn readings(streets: Range<u32>, steps: Range<u32>) -> String {
    let reading = |step: u32, street: u32| {
        let noise =
            (step * 5 + street).wrapping_mul(2_654_435_761).rotate_left(13).wrapping_mul(2_246_822_519);
        let (time, speed) = (1_767_225_600 + step * 15 + street, f64::from((noise >> 16) % 500) / 10.0);
        json!({"service": format!("s{street}"), "time": time, "speed": speed}).to_string() + "\n"
    };
    steps.flat_map(|step| streets.clone().map(move |street| reading(step, street))).collect()
}

/// It may call any server on loopback.
pub fn region(streets: Range<u32>, requests: &str) -> Server {
    let server = Server::start(&["--allow-host", "127.0.0.1"]);
    if !streets.is_empty() {
        server.post("/api/v1/services", JSON, &sensors(streets));
    }
    if !requests.is_empty() {
        server.post("/api/v1/requests", TEXT, requests);
    }
    server
}

pub fn feed(server: &Server, streets: Range<u32>, steps: Range<u32>) {
    let counts = server.post("/api/v1/events", JSON, &readings(streets, steps));
    assert_eq!(counts["read"], counts["accepted"], "{counts}");
}

/// `more` are further fields of the peer. Gives its status once it is up.
pub fn connect(server: &Server, name: &str, peer: &Server, mut more: Value) -> Value {
    more["url"] = peer.url.as_str().into();
    server.put(&format!("/api/v1/peers/{name}"), more);
    await_peer(server, name, "up")
}

pub fn await_peer(server: &Server, name: &str, status: &str) -> Value {
    eventually(&format!("{name} to be {status}"), || {
        Some(server.get(&format!("/api/v1/peers/{name}"))["live"].take())
            .filter(|live| live["status"] == status)
    })
}

pub fn await_members(server: &Server, request: &str, members: &[&str]) {
    eventually(&format!("{request} to run on {members:?}"), || {
        (server.get(&format!("/api/v1/requests/{request}"))["members"] == json!(members)).then_some(())
    });
}

/// Keeps its port, so that those who go on calling it reach no other program.
pub fn kill(server: &mut Server) -> Option<TcpListener> {
    server.kill();
    TcpListener::bind(server.url.trim_start_matches("http://")).ok()
}

pub fn signal(server: &Server, name: &str) {
    server.signal(name);
}

pub fn notices(server: &Server, kind: &str) -> Vec<Value> {
    server.notices(kind)
}

fn essence(mut matches: Vec<Value>) -> Vec<Value> {
    matches.sort_by_key(|found| (found["end"].to_string(), found["key"].to_string()));
    let fields = |found: &Value| json!(["id", "key", "start", "end", "values"].map(|field| &found[field]));
    matches.iter().map(fields).collect()
}

/// Waits until the request has the matches that `run` finds in so many steps, and fails if it has others.
pub fn assert_as_run(server: &Server, name: &str, request: &str, steps: u32) -> Vec<Value> {
    let (services, events) = (sensors(ALL), readings(ALL, 0..steps));
    let files = folder(&[("s.jsonl", &services), ("r.loom", request), ("e.jsonl", &events)]);
    let expected =
        json_lines(&run(files.path(), "run --services s.jsonl --request r.loom --events e.jsonl").stdout);
    assert!(expected.len() >= 10, "{} matches prove little", expected.len());
    let found = server.matches(name, expected.len());
    assert_eq!(essence(found.clone()), essence(expected));
    found
}
