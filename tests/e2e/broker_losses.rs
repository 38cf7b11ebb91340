//! What a broker queues, repeats or loses, and what the server says about it.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::Broker;
use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, folder};
use crate::sources::until;
use crate::town::{JSON, TEXT};

const UNTIMED: &str = r#"{"service": "gate", "count": 1}"#;
const NONE: [&str; 0] = [];

fn timed(second: usize) -> String {
    json!({"service": "gate", "time": 1_767_225_600 + second, "count": 1}).to_string()
}

/// With the source `in`. `keys` are added to the broker's section.
fn server(broker: &Broker, keys: &str) -> Server {
    let config = format!("{}{keys}", broker.config("b"));
    let server = Server::start_in(folder(&[("c.toml", &config)]), &["--config", "c.toml"]);
    describe(&server);
    server
}

fn describe(server: &Server) {
    server.post("/api/v1/services", JSON, r#"{"id": "gate", "observes": ["count"]}"#);
    let requests = "detect each: count@gate > 0\ndetect total: sum(count@gate over 1h) as sum";
    server.post("/api/v1/requests", TEXT, requests);
    server.put("/api/v1/sources/in", json!({"broker": "b", "topic": "in"}));
    until(server, "in", "status", "up");
}

fn details(server: &Server, kind: &str) -> Vec<String> {
    server.notices(kind).iter().map(|notice| notice["detail"].as_str().unwrap().to_owned()).collect()
}

fn await_loss(server: &Server, words: &str) -> String {
    eventually(words, || details(server, "source_loss").into_iter().find(|detail| detail.contains(words)))
}

fn readings(server: &Server) -> Vec<Value> {
    server.get("/api/v1/services/gate/readings?limit=10000")["readings"].as_array().unwrap().clone()
}

/// The match of `total` that has this sum.
fn total(server: &Server, sum: usize) -> Value {
    eventually("a sum", || server.matches("total", 0).into_iter().find(|one| one["values"]["sum"] == sum))
}

/// Has the server refuse a message, which pauses its source until the path that this gives is deleted.
fn pause(server: &Server, broker: &Broker, message: &str) -> String {
    let escalation = server.post("/api/v1/escalations", JSON, r#"{"stream": "gate", "strategy": "refuse"}"#);
    broker.client().publish("in", message);
    eventually("a refusal", || (server.get("/api/v1/load")["total"]["events"]["refused"] != 0).then_some(()));
    format!("/api/v1/escalations/{}", escalation["id"])
}

#[test]
fn equal_readings_with_no_time_and_no_id_all_count() {
    let broker = Broker::nats();
    let mut server = server(&broker, "");
    let twice = |row: &str| format!("[{row}, {row}]");
    for (body, media_type, accepted) in [
        (twice(UNTIMED), JSON, 2),
        ("service,count\ngate,1\ngate,1".to_owned(), "text/csv", 2),
        (twice(r#"{"n": "gate:count", "v": 1}"#), "application/senml+json", 2),
        (twice(r#"{"service": "gate", "id": "a", "count": 1}"#), JSON, 1),
    ] {
        assert_eq!(server.post("/api/v1/events", media_type, &body)["accepted"], accepted, "{body}");
    }
    broker.client().publish("in", &twice(UNTIMED));
    until(&server, "in", "accepted", 2);
    server.restart();
    server.post("/api/v1/events", JSON, UNTIMED);
    assert_eq!(total(&server, 10)["uncertain_time"], Value::Null);
    await_loss(&server, "core NATS queues nothing");
}

fn queued_readings_have_uncertain_times(version: &str) {
    let broker = Broker::mosquitto_with("");
    let mut server = server(&broker, version);
    server.kill();
    let mut client = broker.client();
    (0..70).for_each(|_| client.publish("in", UNTIMED));
    server.restart();
    assert_eq!(total(&server, 70)["uncertain_time"], true);
    assert!(readings(&server).iter().all(|reading| reading["uncertain_time"] == true));
    assert!(server.matches("each", 1).iter().all(|found| found["uncertain_time"] == true));
    let gaps = server.notices("gap");
    assert!(gaps.len() == 1 && gaps[0]["subject"] == "sources/in", "{gaps:?}");

    for sum in [71, 72] {
        until(&server, "in", "status", "up");
        client.publish("in", UNTIMED);
        // The sum rests on the queued readings, and the threshold only on the new one.
        let summed = total(&server, sum);
        assert_eq!(summed["uncertain_time"], true);
        let single = eventually("a match", || {
            server.matches("each", 0).pop().filter(|one| one["end"] == summed["end"])
        });
        assert_eq!(single["uncertain_time"], Value::Null);
        server.terminate();
        server.exit_status();
        server.restart();
    }
    assert_eq!((readings(&server).len(), server.notices("gap").len()), (72, 1));
    assert_eq!(details(&server, "source_loss"), NONE);
}

#[test]
fn readings_that_an_mqtt_3_broker_has_queued_all_count_and_have_uncertain_times() {
    queued_readings_have_uncertain_times("");
}

#[test]
fn readings_that_an_mqtt_5_broker_has_queued_all_count_and_have_uncertain_times() {
    queued_readings_have_uncertain_times("version = 5");
}

#[test]
fn a_cluster_counts_queued_readings_and_marks_their_matches() {
    let (nats, broker) = (NatsCluster::single(), Broker::mosquitto());
    let mut server = Server::join(&nats, "a", "both", &broker.config("b"));
    describe(&server);
    server.terminate();
    server.exit_status();
    (0..40).for_each(|_| broker.client().publish("in", UNTIMED));
    server.restart();
    assert_eq!(total(&server, 40)["uncertain_time"], true);
    assert_eq!(readings(&server).len(), 40);
    assert!(details(&server, "gap").iter().any(|detail| detail.contains("without timestamps")));
}

#[test]
fn a_graceful_stop_under_load_doubles_no_reading() {
    const COUNT: usize = 3_000;
    let broker = Broker::mosquitto();
    let mut server = server(&broker, "");
    server.kill();
    let mut client = broker.client();
    (0..COUNT - 1).for_each(|_| client.publish("in", UNTIMED));
    client.publish("in", r#"{"service": "gate", "count": 0}"#);
    for _ in 0..3 {
        server.restart();
        until(&server, "in", "status", "up");
        server.terminate();
        server.exit_status();
    }
    server.restart();
    let all = eventually("the last", || {
        Some(readings(&server)).filter(|all| all.iter().any(|one| one["values"]["count"] == 0))
    });
    assert_eq!(all.len(), COUNT);
}

#[test]
fn a_message_that_is_stored_after_its_connection_has_ended_counts_once() {
    let broker = Broker::mosquitto();
    let server = server(&broker, "client_id = 'plant'");
    let escalation = pause(&server, &broker, UNTIMED);
    (0..4).for_each(|_| broker.client().publish("in", UNTIMED));
    broker.client_as("plant").receive();
    broker.client().publish("in", r#"{"service": "gate", "count": 100}"#);
    server.send(Method::DELETE, &escalation, JSON, "");
    total(&server, 105);
    assert_eq!((readings(&server).len(), server.notices("source_down").len()), (6, 1));
}

#[test]
fn only_the_windows_that_hold_a_queued_reading_are_uncertain_also_at_a_peer() {
    let broker = Broker::mosquitto();
    let mut owner = server(&broker, "");
    owner.post("/api/v1/requests", TEXT, "detect blocks: sum(count@gate per 2) as sum");
    owner.kill();
    (0..3).for_each(|_| broker.client().publish("in", UNTIMED));
    owner.restart();
    total(&owner, 3);
    for sum in 4..=6 {
        owner.post("/api/v1/events", JSON, UNTIMED);
        total(&owner, sum);
        // The next must have an instant of its own.
        std::thread::sleep(Duration::from_millis(2));
    }
    let marks =
        |matches: Vec<Value>| Value::from_iter(matches.iter().map(|one| one["uncertain_time"].clone()));
    assert_eq!(marks(owner.matches("blocks", 3)), json!([true, true, null]));

    let importer = Server::start(&["--allow-host", "127.0.0.1"]);
    crate::regions::connect(&importer, "east", &owner, json!({}));
    let imported = eventually("the peer's matches", || {
        let page = importer.get("/api/v1/services/peer%2Feast%2Fblocks/readings");
        page["readings"].as_array().filter(|readings| readings.len() == 3).cloned()
    });
    assert_eq!(marks(imported), json!([true, true, null]));
}

#[test]
fn a_lost_session_is_announced_and_a_first_or_a_kept_one_is_not() {
    let mut broker = Broker::mosquitto();
    let mut server = server(&broker, "");
    server.restart();
    until(&server, "in", "status", "up");
    assert_eq!(details(&server, "source_loss"), NONE);
    server.kill();
    broker.start();
    server.restart();
    await_loss(&server, "has lost the source's session");
    until(&server, "in", "status", "up");
    broker.start();
    eventually("a second notice", || (server.notices("source_loss").len() == 2).then_some(()));
}

#[test]
fn qos_0_is_announced_whether_the_broker_or_a_publisher_chooses_it() {
    let limited = Broker::mosquitto_with("max_qos 0");
    let granted = server(&limited, "");
    assert_eq!(until(&granted, "in", "status", "up")["detail"], await_loss(&granted, "grants only QoS 0"));

    let broker = Broker::mosquitto();
    let mut server = server(&broker, "");
    broker.client().publish_at_qos_0("in", (0..1).map(timed));
    until(&server, "in", "accepted", 1);
    assert_eq!(details(&server, "source_loss"), NONE);
    server.restart();
    await_loss(&server, "publish at QoS 1");
}

#[test]
fn a_queue_that_has_overflowed_is_announced_and_one_that_has_not_is_not() {
    let broker = Broker::mosquitto_with("");
    let (mut server, mut client) = (server(&broker, ""), broker.client());
    server.kill();
    (0..900).for_each(|second| client.publish("in", &timed(second)));
    server.restart();
    until(&server, "in", "accepted", 900);
    assert_eq!((details(&server, "source_loss"), details(&server, "gap")), Default::default());
    server.kill();
    (900..2_100).for_each(|second| client.publish("in", &timed(second)));
    server.restart();
    await_loss(&server, "queue may have overflowed");
}

#[test]
fn a_smaller_queue_gives_itself_away_by_the_hole_in_the_readings() {
    let broker = Broker::mosquitto_with("max_queued_messages 30");
    let (mut server, mut client) = (server(&broker, ""), broker.client());
    server.kill();
    (0..120).for_each(|second| client.publish("in", &timed(second)));
    server.restart();
    eventually("the queue", || (readings(&server).len() >= 30).then_some(()));
    client.publish("in", &timed(120));
    assert!(await_loss(&server, "gate has no readings between").contains("and 2026-01-01T00:02:00Z"));
}

#[test]
fn back_pressure_keeps_the_connection_and_announces_an_overflow() {
    let broker = Broker::mosquitto_with("");
    let (server, mut client) = (server(&broker, ""), broker.client());
    let escalation = pause(&server, &broker, &timed(0));
    client.publish_at_qos_0("in", (1..=900).map(timed));
    (901..2_500).for_each(|second| client.publish("in", &timed(second)));
    // The broker drops a client that has sent no ping for 7.5 s.
    std::thread::sleep(Duration::from_secs(10));
    server.send(Method::DELETE, &escalation, JSON, "");
    await_loss(&server, "queue may have overflowed");
    eventually("all that the broker has kept", || (readings(&server).len() >= 1_900).then_some(()));
    assert_eq!(details(&server, "source_down"), NONE);
}

#[test]
fn qos_0_messages_beyond_the_buffer_are_dropped_with_a_notice() {
    let broker = Broker::mosquitto();
    let (server, mut client) = (server(&broker, ""), broker.client());
    pause(&server, &broker, &timed(0));
    client.publish_at_qos_0("in", (0..40).map(|_| " ".repeat(1 << 20)));
    await_loss(&server, "faster than they are stored");
    assert_eq!(details(&server, "source_down"), NONE);
}
