//! Late readings, backlogs and bad clocks, as users see them with default settings.

use std::ops::Range;

use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::outputs::{self, subscribe};
use crate::program::{Server, eventually, folder, json_lines, now, run};
use crate::receiver::Receiver;
use crate::regions::{await_members, connect, region};
use crate::restarts::{post, row};
use crate::town::{JSON, TEXT, each};

const SERVICES: &str =
    r#"[{"id": "a", "feature": "a", "observes": "x"}, {"id": "b", "feature": "b", "observes": "x"}]"#;
/// The time of `row`'s second 0 is 01:46:40, so this second is 02:00:00.
const TWO: u64 = 800;

fn prepare(server: Server, requests: &str) -> Server {
    server.post("/api/v1/services", JSON, SERVICES);
    server.post("/api/v1/requests", TEXT, requests);
    server
}

/// A reading of 1 in each of these minutes after 02:00.
fn minutes(minutes: Range<u64>) -> String {
    minutes.map(|minute| row("a", TWO + 60 * minute + 30, 1)).collect::<Vec<_>>().join("\n")
}

/// Waits until the current revisions of a request's matches have these values of `y`.
fn await_current(server: &Server, request: &str, expected: &[u64]) {
    let path = format!("/api/v1/requests/{request}/matches?from=2001-01-01T00:00:00Z&limit=1000");
    eventually(&format!("{request} to give {expected:?}"), || {
        let mut matches = server.get(&path)["matches"].as_array().unwrap().clone();
        matches.sort_by_key(|one| one["end"].to_string());
        (json!(matches.iter().map(|one| &one["values"]["y"]).collect::<Vec<_>>()) == json!(expected))
            .then_some(())
    });
}

fn expect_backlog_from_the_store(server: &mut Server, mut restart: impl FnMut(&mut Server)) {
    post(server, &[minutes(0..90), minutes(450..601)].join("\n"));
    await_current(server, "hourly", &[60, 30, 30, 60, 60]);
    restart(server);
    assert_eq!(post(server, &minutes(90..450))["accepted"], 360);
    await_current(server, "hourly", &[60; 10]);

    let entries = server.matches("hourly", 12);
    assert_eq!(entries.iter().filter(|one| one["revision"] == 2).count(), 2);
    post(server, &minutes(0..601));
    server.post("/api/v1/requests", TEXT, "detect total: sum(x@a over 1d) as y");
    post(server, &minutes(601..602));
    await_current(server, "total", &[602]);
    assert_eq!(json!(server.notices("gap")), json!([]));
    assert_eq!(json!(server.matches("hourly", 0)[entries.len()..]), json!([]));
}

const HOURLY: &str = "detect hourly: sum(x@a per 1h) > 0 as y";

#[test]
fn a_backlog_of_six_hours_and_a_new_window_are_evaluated_from_disk() {
    expect_backlog_from_the_store(&mut prepare(Server::start(&[]), HOURLY), Server::restart);
}

#[test]
fn a_backlog_of_six_hours_and_a_new_window_are_evaluated_from_a_clusters_journal() {
    let (nats, config) = (NatsCluster::single(), "[cluster]\nlease = \"3s\"");
    let gateway = Server::join(&nats, "front", "gateway", config);
    let mut worker = Server::join(&nats, "worker", "worker", config);
    expect_backlog_from_the_store(&mut prepare(gateway, HOURLY), |_| worker.restart());
}

const HIGH: &str = "detect high: avg(x@a per 1m) > 10 as y";

/// The minute from 02:00 has a mean of 30 at first. `lower` then brings it down.
fn raise(server: &Server) {
    post(server, &[row("a", TWO + 10, 30), row("a", TWO + 70, 0)].join("\n"));
    await_current(server, "high", &[30]);
}

/// The first call makes the mean 15, and the second 10.
fn lower(server: &Server, call: u64) {
    post(server, &row("a", TWO + 20 + call, 0));
}

#[test]
fn an_alarm_clears_when_its_match_is_withdrawn_and_returns_with_it() {
    let server = prepare(Server::start(&[]), &format!("{HIGH} clear when x@b > 0"));
    let alarm = |active: bool| {
        eventually("the alarm", || {
            let alarms = server.get("/api/v1/alarms?request=high")["alarms"].take();
            alarms.as_array()?.last().cloned().filter(|alarm| alarm["cleared"].is_null() == active)
        })
    };
    raise(&server);
    alarm(true);
    (0..2).for_each(|call| lower(&server, call));
    assert_eq!(alarm(false)["cleared"]["cause"], "withdrawn");
    post(&server, &row("a", TWO + 30, 50));
    await_current(&server, "high", &[20]);
    alarm(true);
}

#[test]
fn each_revision_is_delivered_and_one_that_fails_the_filter_is_a_withdrawal() {
    let (all, filtered) = (Receiver::answering(200), Receiver::answering(200));
    let server = prepare(outputs::server("", &[&all, &filtered]), HIGH);
    subscribe(&server, "all", &json!({"stream": "requests/high", "url": all.url()}));
    subscribe(
        &server,
        "some",
        &json!({"stream": "requests/high", "url": filtered.url(), "filter": "values.y > 20"}),
    );
    raise(&server);
    lower(&server, 0);
    await_current(&server, "high", &[15]);
    lower(&server, 1);

    let delivered = |receiver: &Receiver, count| -> Vec<Value> {
        let calls = receiver.answered(200, count);
        let ids: std::collections::BTreeSet<_> =
            calls.iter().map(|call| &call.headers["webhook-id"]).collect();
        assert_eq!(ids.len(), calls.len());
        let brief = |one: Value| json!([one["revision"], one["withdrawn"], one["values"]["y"]]);
        calls.iter().take(count).map(|call| brief(call.json())).collect()
    };
    assert_eq!(json!(delivered(&all, 3)), json!([[null, null, 30], [2, null, 15], [3, true, null]]));
    assert_eq!(json!(delivered(&filtered, 2)), json!([[null, null, 30], [2, true, null]]));
    let request = server.get("/api/v1/requests/high");
    assert_eq!(request["corrections"], 2);
    assert!(server.metrics().contains("eventloom_corrections_total{kind=\"withdrawal\"} 1\n"));
}

#[test]
fn a_request_that_reuses_a_peers_follows_its_corrections() {
    let (far, near) = (prepare(Server::start(&[]), HIGH), region(0..0, ""));
    connect(&near, "far", &far, json!({"timeout": "30s"}));
    eventually("the import", || near.get("/api/v1/services")["services"].get(0).cloned());
    near.post("/api/v1/requests", TEXT, HIGH);
    await_members(&near, "high", &["peer/far/high"]);
    raise(&far);
    await_current(&near, "high", &[30]);
    lower(&far, 0);
    await_current(&near, "high", &[15]);
    lower(&far, 1);
    await_current(&near, "high", &[]);
}

#[test]
fn a_time_range_gives_only_the_matches_that_end_in_it() {
    let server = prepare(Server::start(&[]), "detect any: x@a as y");
    post(&server, &[3, 1, 2, 0].map(|second| row("a", TWO + second, second)).join("\n"));
    server.matches("any", 4);
    let page = server.get("/api/v1/requests/any/matches?from=2001-09-09T02:00:01Z&to=2001-09-09T02:00:03Z");
    assert_eq!(each(&page["matches"], "end"), ["2001-09-09T02:00:01Z", "2001-09-09T02:00:02Z"]);
}

#[test]
fn a_clock_that_is_off_is_measured_and_reported_and_can_be_ignored() {
    let server = prepare(Server::start(&[]), "detect both: all(x@a, x@b) within 1h");
    server.put("/api/v1/services/c", json!({"feature": "c", "observes": "x", "time": "arrival"}));
    let notice = eventually("a notice", || {
        let rows = [("a", now() - 90_000), ("b", now()), ("c", 1_000)];
        post(
            &server,
            &json!(rows.map(|(id, time)| json!({"service": id, "time": time, "x": 1}))).to_string(),
        );
        server.notices("clock").pop()
    });
    assert!(notice["subject"] == "a" && notice["detail"].as_str().unwrap().contains("s behind"), "{notice}");
    let live = server.get("/api/v1/services/a")["live"].take();
    let [offset, delay] = ["clock_offset_ms", "delay_ms"].map(|key| live[key].as_i64().unwrap());
    assert!((90_000..100_000).contains(&offset.abs()) && delay >= offset, "{live}");
    eventually("the watermark", || {
        (server.get("/api/v1/requests/both")["watermark"]["service"] == "a").then_some(())
    });
    assert!(server.metrics().contains("eventloom_largest_clock_offset_seconds 9"));
    let time = server.get("/api/v1/services/c/readings?last=1")["readings"][0]["time"].take();
    let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
    assert!(now().abs_diff(time.as_millisecond() as u64) < 60_000, "{time}");
}

#[test]
fn a_gateway_shows_the_delays_and_watermarks_of_its_workers() {
    let nats = NatsCluster::single();
    let gateway = Server::join(&nats, "front", "gateway", "");
    let _worker = Server::join(&nats, "worker", "worker", "");
    let server = prepare(gateway, "detect mean: avg(x@a over 1m) > 5");
    eventually("the figures", || {
        post(&server, &json!({"service": "a", "time": now() - 30_000, "x": 1}).to_string());
        let offset = server.get("/api/v1/services/a")["live"]["clock_offset_ms"].as_i64()?;
        assert!((30_000..40_000).contains(&offset), "{offset}");
        let watermark = server.get("/api/v1/requests/mean")["watermark"].take();
        (watermark["held_by"] == "delay" && watermark["service"] == "a").then_some(())
    });
}

#[test]
fn a_run_in_the_order_of_arrival_shows_the_corrections() {
    let rows = [(10, 30), (70, 0), (80, 0), (20, 0), (90, 0)]
        .map(|(second, x)| row("a", TWO + second, x))
        .join("\n");
    let files = folder(&[("services.json", SERVICES), ("high.loom", HIGH), ("events.jsonl", &rows)]);
    let matches = |flag: &str| {
        let output = run(
            files.path(),
            &format!("run --services services.json --request high.loom --events events.jsonl{flag}"),
        );
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let found = json_lines(&output.stdout);
        json!(found.iter().map(|one| json!([one["revision"], one["values"]["y"]])).collect::<Vec<_>>())
    };
    assert_eq!(matches(""), json!([[null, 15]]));
    assert_eq!(matches(" --arrival-order"), json!([[null, 30], [2, 15]]));
}

#[test]
fn backfill_after_a_restart_gives_alarms_of_its_own_that_clear_when_they_did() {
    let mut server = Server::start(&[]);
    server.put("/api/v1/services/a", json!({"observes": ["x"], "silent_after": "1h"}));
    server.post("/api/v1/requests", TEXT, "detect r: x@a > 50 clear");
    let start = crate::program::now() / 3_600_000 * 3_600_000 - 86_400_000;
    let post = |server: &Server, minutes: Vec<u64>| {
        let row =
            |minute| format!("a,{},{}\n", start + 60_000 * minute, if minute % 20 < 5 { 80 } else { 20 });
        server.post(
            "/api/v1/events",
            "text/csv",
            &format!("service,time,x\n{}", String::from_iter(minutes.into_iter().map(row))),
        );
    };
    // Two are from before the alarms that the server keeps in memory, and one from among them.
    let (held, sent) = (0..600).partition(|minute| [3, 4, 25].contains(&(minute / 20)) && minute % 20 < 5);
    post(&server, sent);
    crate::plant::alarms(&server, "state=cleared", 27);
    server.terminate();
    server.exit_status();
    server.restart();
    post(&server, held);
    // This one lies within an alarm that is only in the archive.
    server.post("/api/v1/events", "text/csv", &format!("service,time,x\na,{},80", start + 90_000));
    server.matches("r", 151);
    for alarm in crate::plant::alarms(&server, "state=cleared", 30) {
        let millis =
            |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let length = millis(&alarm["cleared"]["time"]) - millis(&alarm["raised"]);
        assert_eq!((alarm["count"].as_u64(), length), (Some(5), 300_000), "{alarm}");
    }
}
