//! A cluster's journal: its retention, its damage, and the readings that are served from it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, folder};
use crate::receiver::Receiver;
use crate::restarts::{post, row};
use crate::town::{JSON, TEXT, each};

const SMALL: &str =
    "[storage]\nlog_size = \"150KiB\"\nhistory_size = \"150KiB\"\n[readings]\nlateness = \"10s\"";

/// `settings` are for its configuration, and begin within `[cluster]`.
pub fn join(broker: &NatsCluster, role: &str, settings: &str) -> Server {
    let config = format!("[cluster]\nurl = {:?}\npartitions = 4\n{settings}", broker.urls());
    Server::start_in(folder(&[("eventloom.toml", &config)]), &["--config", "eventloom.toml", "--role", role])
}

/// Returns once the broker has stored it.
pub fn publish(broker: &NatsCluster, subject: &str, text: &str) {
    let mut link = TcpStream::connect(("127.0.0.1", broker.port(0))).unwrap();
    write!(link, "CONNECT {{}}\r\nSUB ack 1\r\nPUB {subject} ack {}\r\n{text}\r\n", text.len()).unwrap();
    assert!(BufReader::new(link).lines().any(|line| line.unwrap().contains("\"seq\"")));
}

/// With the sensors `a`, `b` and `c` of the property `x`.
pub fn settle(server: &Server, requests: &str) {
    let services = ["a", "b", "c"].map(|id| json!({"id": id, "feature": id, "observes": ["x"]}));
    server.post("/api/v1/services", JSON, &json!(services).to_string());
    server.post("/api/v1/requests", TEXT, requests);
}

/// In batches that are too large to travel in their entries.
fn flood(server: &Server, service: &str, times: Range<u64>) {
    for batch in times.collect::<Vec<_>>().chunks(250) {
        post(server, &batch.iter().map(|time| row(service, *time, time % 500) + "\n").collect::<String>());
    }
}

fn await_purge(server: &Server, service: &str) {
    let path = format!("/api/v1/services/{service}/readings?limit=1");
    eventually("a purge", || (server.get(&path)["missed"] == 1).then_some(()));
}

/// In the seconds that [`row`] takes.
pub fn ends(matches: &[Value]) -> Vec<u64> {
    let second = |one: &Value| {
        let text = one["end"].as_str().unwrap();
        let number = |at: usize| text[at..at + 2].parse::<u64>().unwrap();
        (((number(8) - 9) * 24 + number(11)) * 60 + number(14)) * 60 + number(17) - 6_400
    };
    matches.iter().map(second).collect()
}

fn stored_bytes(server: &Server) -> Option<f64> {
    let text = server.call(Method::GET, "/metrics").send().ok()?.text().ok()?;
    text.lines().find_map(|line| line.strip_prefix("eventloom_storage_log_bytes ")?.parse().ok())
}

#[test]
fn those_who_join_after_a_purge_take_over_with_exact_matches() {
    let broker = NatsCluster::single();
    let mut first = join(&broker, "both", SMALL);
    settle(&first, "detect r: seq(x@a == 499, x@a == 0) within 5s");
    // Slowly enough for the worker to say what it no longer needs.
    for thousand in 0..16 {
        flood(&first, "a", thousand * 1_000..(thousand + 1) * 1_000);
        std::thread::sleep(Duration::from_millis(500));
    }
    await_purge(&first, "a");
    let before = first.matches("r", 31);

    let gateway = join(&broker, "gateway", SMALL);
    let page = gateway.get("/api/v1/requests/r/matches");
    let missed = page["missed"].as_u64().unwrap() as usize;
    assert!(missed > 0 && page["matches"] == json!(before[missed..]) && page["next"] == "31", "{page}");
    first.kill();
    let _worker = join(&broker, "worker", SMALL);
    // The first of these ends a sequence that only the dead worker had seen begin.
    flood(&gateway, "a", 16_000..16_750);
    let all = [&before[..missed], &gateway.matches("r", 33 - missed)].concat();
    assert_eq!(ends(&all), (1..=33).map(|number| number * 500).collect::<Vec<_>>());
    assert_eq!(gateway.notices("gap"), [] as [Value; 0]);

    // The parts go only after their margin, and a start after that needs none of them.
    let began = Instant::now();
    while stored_bytes(&gateway).is_none_or(|bytes| bytes > 300.0 * 1_024.0) {
        assert!(began.elapsed() < Duration::from_secs(180), "{:?} bytes are stored", stored_bytes(&gateway));
        std::thread::sleep(Duration::from_millis(200));
    }
    let last = join(&broker, "gateway", SMALL);
    assert_eq!(last.get("/api/v1/requests/r/matches?after=31")["matches"], json!(all[31..]));
}

#[test]
fn a_window_that_has_lost_readings_says_so_and_invents_nothing() {
    for is_evaluated in [true, false] {
        let broker = NatsCluster::single();
        let (gateway, mut worker) = (join(&broker, "gateway", SMALL), join(&broker, "worker", SMALL));
        settle(&gateway, "detect lone: sum(x@b over 10h) == 5\ndetect clock: x@a == 0");
        post(&gateway, &[row("b", 0, 0), row("a", 0, 0), row("a", 50_000, 0)].join("\n"));
        gateway.matches("clock", 2);
        if !is_evaluated {
            worker.kill();
        }
        post(&gateway, &row("b", 50_001, 7));
        flood(&gateway, "c", 30_000..50_000);
        await_purge(&gateway, "b");
        eventually("a retention notice", || gateway.notices("retention").pop());

        worker.restart();
        let is_told = |notice: &Value| notice["subject"] == "lone";
        eventually("a gap notice", || gateway.notices("gap").into_iter().find(is_told));
        // Without the reading that is lost, the first of these would seem to match.
        post(&gateway, &row("b", 50_100, 5));
        post(&gateway, &row("b", 100_000, 5));
        assert_eq!(ends(&gateway.matches("lone", 1)), [100_000], "evaluated: {is_evaluated}");
    }
}

#[test]
fn age_drops_only_what_no_window_needs() {
    let (broker, settings) = (NatsCluster::single(), "[storage]\nretention = \"1s\"");
    let mut server = join(&broker, "both", settings);
    settle(&server, "detect r: seq(x@a > 0, x@b > 0) within 10m");
    post(&server, &row("c", 0, 1));
    let mut time = 0;
    let mut is_purged = |server: &Server, service: &str| {
        time += 1;
        post(server, &json!({"service": "c", "time": 1_000_000_000, "x": time}).to_string());
        std::thread::sleep(Duration::from_millis(200));
        server.get(&format!("/api/v1/services/{service}/readings?limit=1"))["missed"] == 1
    };
    eventually("a purge", || is_purged(&server, "c").then_some(()));
    post(&server, &row("a", 1, 1));
    (0..40).for_each(|_| _ = is_purged(&server, "a"));
    server.restart();
    post(&server, &row("b", 2, 1));
    assert_eq!(ends(&server.matches("r", 1)), [2]);
}

#[test]
fn an_entry_of_an_unknown_kind_is_named_once_and_not_passed_over() {
    let broker = NatsCluster::single();
    let server = join(&broker, "both", "");
    publish(&broker, "_EVENTLOOM.eventloom.journal", "{\"time\":0,\"deed\":\"omen\",\"sections\":[]}\n");
    let count = |words: &str| server.log().matches(words).count();
    eventually("both roles to stop", || (count("is restarting after an error") >= 2).then_some(()));
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!(count("of the journal is damaged, or is from a newer version"), 2, "{}", server.log());
    assert_eq!(server.send(Method::GET, "/healthz", "", "").0, 503);
}

#[test]
fn every_gateway_serves_readings_under_the_same_cursors() {
    let (broker, receiver) = (NatsCluster::single(), Receiver::answering(200));
    let settings = format!("[server]\nallow_hosts = [{:?}]", receiver.host);
    let (one, other) = (join(&broker, "both", &settings), join(&broker, "gateway", &settings));
    settle(&one, "detect r: x@a > 1000");
    let subscription = json!({"stream": "services/b", "url": receiver.url()}).to_string();
    assert_eq!(other.send(Method::PUT, "/api/v1/subscriptions/tap", JSON, &subscription).0, 201);
    let live = other.call(Method::GET, "/api/v1/services/b/readings").header("accept", "text/event-stream");
    let live = BufReader::new(live.send().unwrap()).lines().map(Result::unwrap);

    flood(&one, "a", 0..600);
    flood(&other, "a", 590..600);
    post(&one, &row("b", 5, 42));
    let pushed = live.filter_map(|line| line.strip_prefix("data: ").map(str::to_owned)).next().unwrap();
    let sent = other.get("/api/v1/services/b/readings")["readings"].clone();
    assert_eq!(json!([serde_json::from_str::<Value>(&pushed).unwrap()]), sent);
    assert_eq!(receiver.answered(200, 1)[0].json()["time"], sent[0]["time"]);

    let whole = one.get("/api/v1/services/a/readings?limit=1000");
    let (times, mut after) = (each(&whole["readings"], "time"), String::new());
    assert_eq!(times.len(), 600);
    for (expected, server) in times.chunks(200).zip([&other, &one, &other]) {
        let page = server.get(&format!("/api/v1/services/a/readings?limit=200&after={after}"));
        assert_eq!(each(&page["readings"], "time"), expected);
        after = page["next"].as_str().unwrap().to_owned();
    }
    let latest = other.get("/api/v1/services/a/readings?last=15");
    assert_eq!((each(&latest["readings"], "time"), &latest["next"]), (times[585..].to_vec(), &whole["next"]));
    let tried = other.post("/api/v1/trials?replay=1h", TEXT, "detect high: x@a > 496");
    let replay = &tried["requests"][0]["replay"];
    assert_eq!((&replay["count"], &replay["complete"]), (&json!(3), &json!(true)), "{replay}");
}

#[test]
fn a_batch_that_is_stored_in_parts_gives_every_window_once() {
    let broker = NatsCluster::single();
    let server = join(&broker, "both", "");
    settle(&server, "detect r: avg(x@a over 1d every 1m)");
    post(&server, &String::from_iter((0..=30).map(|day| row("a", day * 86_400, 1) + "\n")));
    let count = || server.get("/api/v1/requests?brief=true")["requests"][0]["matches"].as_u64();
    assert_eq!(eventually("all windows", || count().filter(|count| *count >= 30 * 1_440)), 30 * 1_440);
}
