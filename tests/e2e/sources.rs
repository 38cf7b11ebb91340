//! Sources that the server connects to: MQTT, NATS and polled addresses.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::{Broker, Client};
use crate::program::{Server, eventually, folder};
use crate::town::JSON;

/// With the detectors `s0`, `s1` and so on, the mapping `by-topic`, and a request `fire` on the first.
fn server(broker: &Broker, detectors: usize, period: Option<&str>, topic: &str) -> Server {
    let server =
        Server::start_in(folder(&[("city.toml", &broker.config("city"))]), &["--config", "city.toml"]);
    server.put("/api/v1/mappings/by-topic", json!({"topic": topic, "service": "{id}"}));
    describe(&server, detectors, period);
    server.post("/api/v1/requests", "text/plain", "detect fire: smoke@s0 == true");
    server
}

fn describe(server: &Server, detectors: usize, period: Option<&str>) {
    let services: Value = (0..detectors)
        .map(|n| json!({"id": format!("s{n}"), "observes": "smoke", "period": period}))
        .collect();
    server.post("/api/v1/services", JSON, &services.to_string());
}

fn subscribe(server: &Server, name: &str, filter: &str) {
    server.put(
        &format!("/api/v1/sources/{name}"),
        json!({"broker": "city", "topic": filter, "mapping": "by-topic"}),
    );
    until(server, name, "status", "up");
}

/// Waits until a source's status has this value, and gives the whole of it.
pub fn until(server: &Server, source: &str, key: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    let live = || server.get(&format!("/api/v1/sources/{source}"))["live"].take();
    eventually(&format!("{key} {value} of {source}"), || Some(live()).filter(|live| live[key] == value))
}

/// The subjects of the notices of one type.
fn notices(server: &Server, kind: &str) -> Vec<Value> {
    server.notices(kind).iter().map(|notice| notice["subject"].clone()).collect()
}

fn state(server: &Server) -> Value {
    server.get("/api/v1/requests/fire")["state"].take()
}

/// The broker dies for longer than the sensors may be silent. All of them but the last then resume.
fn outage_is_one_incident(mut broker: Broker, separator: &str, wildcard: &str) {
    const DETECTORS: usize = 20;
    let topic = |last: &str| ["city", last].join(separator);
    let speak = |client: &mut Client, count| {
        (0..count).for_each(|n| client.publish(&topic(&format!("s{n}")), r#"{"smoke": false}"#))
    };
    let server = server(&broker, DETECTORS, None, &topic("{id}"));
    subscribe(&server, "all", &topic(wildcard));
    subscribe(&server, "other", "elsewhere");
    speak(&mut broker.client(), DETECTORS);
    until(&server, "all", "accepted", DETECTORS);
    describe(&server, DETECTORS, Some("2s"));

    broker.stop();
    eventually("the request to go blind", || (state(&server) == "blind").then_some(()));
    assert_eq!(notices(&server, "source_down"), ["brokers/city"]);
    broker.start();
    until(&server, "all", "status", "up");
    until(&server, "other", "status", "up");
    let mut client = broker.client();
    eventually("the dead detector to be reported", || {
        speak(&mut client, DETECTORS - 1);
        notices(&server, "down").pop()
    });
    client.publish(&topic("s0"), r#"{"smoke": true}"#);

    assert_eq!(server.matches("fire", 1).len(), 1);
    assert_eq!(state(&server), "ok");
    assert_eq!(notices(&server, "down"), ["s19"]);
    assert_eq!(notices(&server, "up"), [""; 0]);
    assert_eq!([notices(&server, "source_down"), notices(&server, "source_up")], [["brokers/city"]; 2]);
}

#[test]
fn an_mqtt_broker_that_restarts_without_its_sessions_is_one_incident() {
    outage_is_one_incident(Broker::mosquitto(), "/", "+");
}

#[test]
fn a_nats_server_that_restarts_is_one_incident() {
    outage_is_one_incident(Broker::nats(), ".", "*");
}

#[test]
fn an_oversized_or_unreadable_message_costs_only_itself() {
    let broker = Broker::mosquitto();
    let server = server(&broker, 1, None, "city/{id}");
    subscribe(&server, "all", "city/#");
    let mut client = broker.client();
    client.publish("city/s0", r#"{"time": 1767225600, "smoke": true}"#);
    client.publish("city/s0", &format!(r#"{{"photo": "{}"}}"#, "x".repeat(3 << 20)));
    client.publish("city/s0", r#"{"smoke": tr"#);
    client.publish("city/s0", r#"{"time": 1767225601, "smoke": true}"#);

    let live = until(&server, "all", "messages", 4);
    assert_eq!([&live["accepted"], &live["invalid"], &live["duplicate"]], [2, 2, 0]);
    assert_eq!(server.matches("fire", 2).len(), 2);
    assert_eq!(notices(&server, "source_down"), [""; 0]);
    let listed = &server.get("/api/v1/set-aside?origin=sources/all")["set_aside"];
    assert_eq!([&listed[0]["cause"], &listed[0]["excerpt"]], ["unreadable message", r#"{"smoke": tr"#]);
    assert_eq!([&listed[1]["cause"], &listed[1]["topic"]], ["message too large", "city/s0"]);
}

#[test]
fn a_retained_message_with_no_time_is_no_reading_and_no_sign_of_life() {
    let broker = Broker::mosquitto();
    broker.client().publish_retained("city/s0", r#"{"smoke": true}"#);
    broker.client().publish_retained("city/s1", r#"{"smoke": true, "time": 1767225600}"#);
    let mut server = server(&broker, 2, Some("200ms"), "city/{id}");
    subscribe(&server, "all", "city/+");
    for connection in 1..=3 {
        let live = until(&server, "all", "messages", 2);
        assert_eq!([&live["accepted"], &live["invalid"]], [i32::from(connection == 1), 1]);
        eventually("silence", || {
            (server.get("/api/v1/services/s0")["live"]["status"] == "down").then_some(())
        });
        assert_eq!(server.get("/api/v1/services/s0")["live"]["last_reading"], Value::Null);
        assert!(server.matches("fire", 0).is_empty());
        if connection < 3 {
            server.restart();
        }
    }
    assert_eq!(server.get("/api/v1/set-aside?cause=no time")["set_aside"].as_array().unwrap().len(), 3);
}

#[test]
fn no_mqtt_message_is_lost_or_doubled_when_the_server_is_killed() {
    const ROUNDS: usize = 4;
    const EACH: usize = 150;
    let broker = Broker::mosquitto();
    let mut server = server(&broker, 1, None, "city/{id}");
    subscribe(&server, "all", "city/+");
    let (mut client, mut seconds) = (broker.client(), 1_767_225_600..);
    let mut publish = |count| {
        seconds
            .by_ref()
            .take(count)
            .for_each(|time| client.publish("city/s0", &json!({"time": time, "smoke": true}).to_string()))
    };
    for _ in 0..ROUNDS {
        publish(EACH - 10);
        server.kill();
        publish(10);
        server.restart();
    }
    let matches = server.matches("fire", ROUNDS * EACH);
    let ends: std::collections::BTreeSet<_> = matches.iter().map(|found| found["end"].as_str()).collect();
    assert_eq!((matches.len(), ends.len()), (ROUNDS * EACH, ROUNDS * EACH));
    assert_eq!(notices(&server, "source_down"), [""; 0]);
}

#[test]
fn sources_are_checked_and_can_be_deleted() {
    let broker = Broker::nats();
    let server = server(&broker, 1, None, "city.{id}");
    for (source, told) in [
        (json!({"broker": "town", "topic": "a"}), "no broker"),
        (json!({"broker": "city", "topic": "a..b"}), "`topic`"),
        (json!({"broker": "city", "topic": "a", "mapping": "other"}), "no mapping"),
        (json!({"broker": "city"}), "either"),
        (json!({"url": format!("http://127.0.0.1:{}/", broker.port), "every": "1s"}), "not allowed"),
    ] {
        let (status, problem) = server.send(Method::PUT, "/api/v1/sources/a", JSON, &source.to_string());
        assert!(status == 400 && problem["detail"].as_str().unwrap().contains(told), "{problem}");
    }
    subscribe(&server, "all", "city.>");
    broker.client().publish("city.s0", r#"[{"n": "smoke", "vb": true}]"#);
    server.matches("fire", 1);
    let delete = |path| server.send(Method::DELETE, &format!("/api/v1/{path}"), JSON, "").0;
    assert_eq!(
        ["mappings/by-topic", "sources/all", "sources/all", "mappings/by-topic"].map(delete),
        [409, 204, 404, 204]
    );
    assert_eq!(server.get("/api/v1/sources"), json!({"sources": []}));
}

/// Answers every call with what `reply` then holds: a status with any headers, and a body.
fn feed(reply: Arc<Mutex<(String, &'static str)>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let (head, body) = reply.lock().unwrap().clone();
            _ = write!(
                stream,
                "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    address
}

#[test]
fn polling_reads_each_reading_once_and_follows_no_redirect() {
    let document = r#"<all><one service="s0" time="1767225600" smoke="true"/></all>"#;
    let good = || ("200 OK\r\ncontent-type: text/xml".to_owned(), document);
    let reply = Arc::new(Mutex::new(good()));
    let address = feed(reply.clone());
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let server = Server::start(&["--allow-host", &address]);
    describe(&server, 1, None);
    server.put("/api/v1/sources/feed", json!({"url": format!("http://{address}/now"), "every": "100ms"}));
    until(&server, "feed", "status", "up");

    *reply.lock().unwrap() =
        (format!("302 Found\r\nlocation: http://{}/", elsewhere.local_addr().unwrap()), "");
    assert!(
        until(&server, "feed", "status", "down")["detail"]
            .as_str()
            .unwrap()
            .contains("redirects are not followed")
    );
    *reply.lock().unwrap() = good();
    let live = until(&server, "feed", "status", "up");
    assert!(live["accepted"] == 1 && live["duplicate"].as_u64() > Some(0), "{live}");
    assert!(elsewhere.accept().is_err());
    assert_eq!([notices(&server, "source_down"), notices(&server, "source_up")], [["sources/feed"]; 2]);
}

#[test]
fn what_is_shown_of_a_source_can_be_put_back() {
    let broker = Broker::mosquitto();
    let server = server(&broker, 1, None, "city/{id}");
    subscribe(&server, "all", "city/+");
    let mut shown = server.get("/api/v1/sources/all");
    shown["topic"] = "town/+".into();
    server.put("/api/v1/sources/all", shown);
    assert_eq!(server.get("/api/v1/sources/all")["topic"], "town/+");
}

#[test]
fn the_metrics_tell_of_a_failed_source_until_it_is_deleted() {
    let mut broker = Broker::mosquitto();
    let server = server(&broker, 1, None, "city/{id}");
    let metrics = || server.call(Method::GET, "/metrics").send().unwrap().text().unwrap();
    subscribe(&server, "all", "city/+");
    assert!(metrics().contains(r#"eventloom_source_up{source="all"} 1"#));
    broker.stop();
    until(&server, "all", "status", "down");
    assert!(metrics().contains(r#"eventloom_source_up{source="all"} 0"#));
    assert!(metrics().contains(r#"eventloom_notices_total{type="source_down"} 1"#));
    server.send(Method::DELETE, "/api/v1/sources/all", JSON, "");
    assert!(!metrics().contains("eventloom_source_up{"));
}
