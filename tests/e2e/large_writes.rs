//! Writes to the registry that take many commits and many steps of the node.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::program::{Server, folder};

const SENSORS: usize = 1_500;
const JSON: &str = "application/json";

fn start() -> Server {
    let files = [("config.toml", "[limits]\ncalls_per_second = 1000000\n")];
    Server::start_in(folder(&files), &["--config", "config.toml"])
}

/// Each version observes one property more, or one less, than the one before.
fn sensors(version: usize) -> String {
    let observes = &["x", "y"][..1 + version % 2];
    let sensor = |n| json!({"id": format!("s{n}"), "feature": format!("f{n}"), "observes": observes});
    Value::from_iter((0..SENSORS).map(sensor)).to_string()
}

#[test]
fn no_reading_is_lost_while_its_service_is_reshaped() {
    let (server, is_done) = (start(), AtomicBool::new(false));
    server.post("/api/v1/services", JSON, &sensors(0));
    let ids = ["s0".to_owned(), format!("s{}", SENSORS - 1)];
    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let mut sent = 0;
            while !is_done.load(SeqCst) {
                let rows =
                    ids.iter().map(|id| json!({"service": id, "time": 1_000_000_000 + sent, "x": sent}));
                let counts = server.post("/api/v1/events", JSON, &Value::from_iter(rows).to_string());
                assert_eq!(counts["accepted"], 2, "{counts}");
                sent += 1;
            }
            sent
        });
        for version in 1..=4 {
            server.post("/api/v1/services", JSON, &sensors(version));
        }
        is_done.store(true, SeqCst);
        sender.join().unwrap()
    });
    for id in ids {
        let page = server.get(&format!("/api/v1/services/{id}/readings?limit=10000"));
        let values =
            page["readings"].as_array().unwrap().iter().map(|one| one["values"]["x"].as_f64().unwrap());
        assert!(values.eq((0..sent.min(10_000)).map(f64::from)), "{page}");
    }
}

#[test]
fn a_write_that_is_killed_is_whole_or_absent() {
    let (mut server, client) = (start(), Client::builder().no_proxy().build().unwrap());
    server.post("/api/v1/services", JSON, &sensors(0));
    let log_bytes = |server: &Server| {
        let segments = std::fs::read_dir(server.folder.path().join("eventloom-data/log")).unwrap();
        segments.map(|segment| segment.unwrap().metadata().unwrap().len()).sum::<u64>()
    };
    let (whole_write, mut version) = (log_bytes(&server), 0);
    for eighths in 1..8 {
        let goal = log_bytes(&server) + whole_write * eighths / 8;
        let call = client.post(format!("{}/api/v1/services", server.url)).header("content-type", JSON);
        let is_acknowledged = std::thread::scope(|scope| {
            let writer = scope.spawn(|| call.body(sensors(version + 1)).send().is_ok());
            while log_bytes(&server) < goal && !writer.is_finished() {
                std::thread::sleep(Duration::from_micros(200));
            }
            server.kill();
            writer.join().unwrap()
        });
        server.restart();
        let listed = server.get("/api/v1/directory?limit=20000");
        let services = listed["services"].as_array().unwrap();
        let is_new = |one: &&Value| one["properties"].as_array().unwrap().len() != 1 + version % 2;
        let changed = services.iter().filter(is_new).count();
        assert_eq!(services.len(), SENSORS);
        assert!(changed == SENSORS || (changed == 0 && !is_acknowledged), "{changed} have changed");
        version += changed / SENSORS;
    }
}
