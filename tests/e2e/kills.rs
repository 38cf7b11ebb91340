//! The server is killed at random moments under load, and must end with the matches of `run`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::program::{Server, eventually, folder, json_lines, run};

const KILLS: u64 = 40;
const SENDERS: usize = 2;
const INSTANTS_IN_A_BATCH: u64 = 5;
/// Far longer than a restart, so that no clock runs on into the next instant.
const STEP_SECONDS: u64 = 60;
const HEADER: &str = "service,time,x\n";

/// Small enough for kills to fall into compactions.
const CONFIG: &str = "[storage]\nlog_size = \"256KiB\"\n[limits]\ncalls_per_second = 1000000\n";

const PATTERNS: [(&str, &str); 9] = [
    ("plain", "x@a# > 96"),
    ("sequence", "seq(x@a# > 80 as first, x@b# < 20 as second) within 10m where first - second > 75"),
    ("both", "all(x@b# > 90, x@c# > 90) within 5m"),
    ("reusing", "seq(all(x@b# > 90, x@c# > 90) within 5m, x@a# < 10) within 20m"),
    ("absence", "seq(x@a# > 85, no x@c# > 60 for 3m)"),
    ("held", "x@b# > 55 for 3m"),
    ("sliding", "avg(x@c# over 30m) > 58"),
    ("blocks", "sum(x@a# per 7) > 400"),
    ("hourly", "max(x@b# per 1h) > 0"),
];

/// Generated, and the same whenever it is asked for.
fn batch(sender: usize, number: u64) -> String {
    let (mut random, mut rows) = (StdRng::seed_from_u64(number * 10 + sender as u64), String::new());
    for instant in (0..INSTANTS_IN_A_BATCH).map(|at| number * INSTANTS_IN_A_BATCH + at) {
        for sensor in ["a", "b", "c"] {
            let time = 1_000_000_020 + instant * STEP_SECONDS;
            if random.gen_bool(0.9) {
                writeln!(rows, "{sensor}{sender},{time},{}", random.gen_range(0..100)).unwrap();
            }
        }
    }
    rows
}

/// Repeats the batch that was not acknowledged, and goes on until `end` or a failure.
fn send(client: &Client, url: &str, sender: usize, next: &mut u64, end: u64) {
    while *next < end {
        let call = client.post(format!("{url}/api/v1/events")).header("content-type", "text/csv");
        let reply = call.body(format!("{HEADER}{}", batch(sender, *next))).send();
        let Ok(counts) = reply.and_then(|reply| reply.json::<Value>()) else { return };
        assert_eq!(counts["invalid"], 0, "{counts}");
        assert!(counts["accepted"] == 0 || counts["duplicate"] == 0, "a batch was stored in part: {counts}");
        *next += 1;
    }
}

/// Reads on from where it stopped, as a subscriber would.
fn read_on(server: &Server, request: &str, seen: &mut Vec<Value>) {
    let page = server.get(&format!("/api/v1/requests/{request}/matches?after={}&limit=10000", seen.len()));
    seen.extend(page["matches"].as_array().unwrap().iter().cloned());
    assert_eq!((&page["next"], &page["missed"]), (&json!(seen.len().to_string()), &json!(0)));
}

fn essence(matches: &[Value]) -> Vec<String> {
    let form = |one: &Value| format!("{} {} {} {}", one["end"], one["start"], one["values"], one["id"]);
    let mut forms: Vec<_> = matches.iter().map(form).collect();
    forms.sort();
    forms
}

#[test]
fn kills_at_random_moments_lose_and_double_no_match() {
    let (mut services, mut requests, mut seen) = (String::new(), String::new(), BTreeMap::new());
    for sender in 0..SENDERS {
        for id in ["a", "b", "c"].map(|sensor| format!("{sensor}{sender}")) {
            writeln!(services, "{}", json!({"id": id, "feature": id, "observes": ["x"]})).unwrap();
        }
        for (name, pattern) in PATTERNS {
            writeln!(requests, "detect {name}{sender}: {}", pattern.replace('#', &sender.to_string()))
                .unwrap();
            seen.insert(format!("{name}{sender}"), Vec::new());
        }
    }
    let files = [("services.json", &*services), ("requests.txt", &*requests), ("config.toml", CONFIG)];
    let mut server = Server::start_in(folder(&files), &["--config", "config.toml"]);
    server.post("/api/v1/services", "application/json", &services);
    server.post("/api/v1/requests", "text/plain", &requests);

    let client = Client::builder().no_proxy().build().unwrap();
    let (mut random, mut next) = (StdRng::seed_from_u64(6), [0; SENDERS]);
    for _ in 0..KILLS {
        let (url, client, end) = (server.url.clone(), &client, next.iter().min().unwrap() + 60);
        std::thread::scope(|scope| {
            for (sender, next) in next.iter_mut().enumerate() {
                let url = &url;
                scope.spawn(move || send(client, url, sender, next, end));
            }
            let (request, seen) = seen.iter_mut().nth(random.gen_range(0..PATTERNS.len() * SENDERS)).unwrap();
            std::thread::sleep(Duration::from_micros(random.gen_range(0..300_000)));
            read_on(&server, request, seen);
            server.kill();
        });
        server.restart();
    }
    let (end, mut events) = (next.iter().max().unwrap() + 100, HEADER.to_owned());
    for number in 0..end {
        for (sender, next) in next.iter_mut().enumerate() {
            send(&client, &server.url, sender, next, number + 1);
            events += &batch(sender, number);
        }
    }
    assert_eq!(next, [end; SENDERS]);
    server.restart();

    std::fs::write(server.folder.path().join("events.csv"), events).unwrap();
    let replay =
        run(server.folder.path(), "run --services services.json --request requests.txt --events events.csv");
    let replayed = json_lines(&replay.stdout);
    for (request, seen) in &mut seen {
        let wanted: Vec<_> = replayed.iter().filter(|one| one["request"] == **request).cloned().collect();
        assert!(!wanted.is_empty(), "{request} never matches");
        eventually(&format!("the matches of {request}"), || {
            read_on(&server, request, seen);
            (seen.len() >= wanted.len()).then_some(())
        });
        assert_eq!(essence(seen), essence(&wanted), "{request}");
        assert_eq!(server.matches(request, 0), *seen, "the cursors of {request} have moved");
        let status = server.get(&format!("/api/v1/requests/{request}"));
        assert_eq!(status["instances"][0]["matches"], wanted.len(), "{request}");
    }
}
