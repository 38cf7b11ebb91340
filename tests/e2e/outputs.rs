//! Streams and subscriptions, against real brokers and a real HTTP receiver.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::Broker;
use crate::program::{Server, eventually, folder};
use crate::receiver::{Call, Receiver};
use crate::town::JSON;

const KEY: &[u8] = b"a generated key of thirty-two by";
const HOT: &str = "detect hot for each $room: heat@$room > 30 as heat";

/// With the services `hall` and `lab`, and the request `hot`. Webhooks may go to these receivers.
pub fn server(config: &str, receivers: &[&Receiver]) -> Server {
    let hosts: Vec<_> = receivers.iter().map(|receiver| &receiver.host).collect();
    let config = format!(
        "[server]\nallow_hosts = {hosts:?}\n[signing.pager]\nsecret = {{ file = \"pager.key\" }}\n{config}"
    );
    let key = format!("whsec_{}\n", STANDARD.encode(KEY));
    let server = Server::start_in(
        folder(&[("config.toml", &config), ("pager.key", &key)]),
        &["--config", "config.toml"],
    );
    let services = ["hall", "lab"].map(|id| json!({"id": id, "feature": id, "observes": ["heat"]}));
    server.post("/api/v1/services", JSON, &json!(services).to_string());
    server.post("/api/v1/requests", "text/plain", HOT);
    server
}

pub fn reading(service: &str, second: u32, heat: u32) -> String {
    json!({"service": service, "time": 1_767_225_600 + second, "heat": heat}).to_string()
}

pub fn send(server: &Server, service: &str, second: u32, heat: u32) {
    assert_eq!(server.post("/api/v1/events", JSON, &reading(service, second, heat))["accepted"], 1);
}

pub fn put(server: &Server, name: &str, subscription: &Value) -> (u16, Value) {
    server.send(Method::PUT, &format!("/api/v1/subscriptions/{name}"), JSON, &subscription.to_string())
}

pub fn subscribe(server: &Server, name: &str, subscription: &Value) {
    let (status, reply) = put(server, name, subscription);
    assert!(status < 300, "{reply}");
}

pub fn status(server: &Server, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually("a status", || {
        Some(server.get(&format!("/api/v1/subscriptions/{name}"))["live"].take()).filter(&holds)
    })
}

pub fn notices(server: &Server, kind: &str, count: usize) -> Vec<Value> {
    eventually(kind, || {
        let page = server.get(&format!("/api/v1/notices?filter=type==\"{kind}\""));
        page["notices"].as_array().filter(|notices| notices.len() >= count).cloned()
    })
}

/// The heat of each match, at its first delivery.
pub fn heats(calls: &[Call]) -> Vec<Value> {
    let mut seen = std::collections::BTreeSet::new();
    let firsts = calls.iter().filter(|call| seen.insert(&call.headers["webhook-id"]));
    firsts.map(|call| call.json()["values"]["heat"].clone()).collect()
}

#[test]
fn every_stream_of_the_catalog_can_be_read_and_filtered() {
    let server = server("", &[]);
    server.post("/api/v1/requests", "text/plain", r#"detect "very hot/a+b": heat@lab > 40 clear after 1h"#);
    [("hall", 1, 35), ("lab", 2, 20), ("lab", 3, 45)]
        .into_iter()
        .for_each(|(id, at, heat)| send(&server, id, at, heat));
    let matches = server.matches("hot", 2);
    server.post("/api/v1/qos", JSON, r#"{"service": "hall", "status": "down"}"#);
    let catalog = server.get("/api/v1/streams");
    let mut names = Vec::new();
    for stream in catalog["streams"].as_array().unwrap() {
        let [name, path, kind] = ["name", "path", "kind"].map(|field| stream[field].as_str().unwrap());
        let event =
            eventually(name, || server.get(&format!("{path}?format=cloudevents"))[kind].get(0).cloned());
        assert_eq!((&event["specversion"], &event["source"]), (&json!("1.0"), &json!(path)));
        assert!(["id", "type", "time"].iter().all(|field| event[field].is_string()), "{event}");
        names.push(name);
    }
    let expected = "services/hall, services/lab, requests/hot, requests/very hot/a+b, alarms/very hot/a+b, alarms/*, health, notices";
    assert_eq!(names.join(", "), expected);

    let page = server.get("/api/v1/services/lab/readings?filter=values.heat<30");
    assert_eq!(page["readings"].as_array().unwrap().len(), 1);
    let feed =
        server.call(Method::GET, "/api/v1/requests/hot/matches?filter=key==\"lab\" and values.heat>40");
    let feed = BufReader::new(feed.header("accept", "text/event-stream").send().unwrap());
    let first = feed
        .lines()
        .map(Result::unwrap)
        .find_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data:")?).ok());
    assert_eq!(first.as_ref(), matches.iter().find(|one| one["key"] == "lab"));
    let (status, problem) =
        server.send(Method::GET, "/api/v1/requests/hot/matches?filter=key==lab", JSON, "");
    assert_eq!((status, problem["remedy"].as_str().unwrap().contains("values.heat")), (400, true));
}

#[test]
fn a_webhook_is_signed_filtered_and_wrapped() {
    let receiver = Receiver::answering(200);
    let server = server("", &[&receiver]);
    send(&server, "lab", 0, 31);
    server.matches("hot", 1);
    let subscription = json!({
        "stream": "requests/hot", "url": receiver.url(), "signing": "pager", "format": "cloudevents", "filter": "key == \"lab\""
    });
    assert_eq!(put(&server, "pager", &subscription).0, 201);
    send(&server, "hall", 1, 32);
    send(&server, "lab", 2, 33);
    let call = receiver.answered(200, 1).remove(0);
    let (event, header) = (call.json(), |name: &str| call.headers[name].as_str());
    assert_eq!((&event["type"], &event["data"]["values"]["heat"]), (&json!("eventloom.match"), &json!(33)));
    assert_eq!(
        (header("webhook-id"), header("content-type")),
        (event["data"]["id"].as_str().unwrap(), "application/cloudevents+json")
    );
    let signed = format!("{}.{}.{}", header("webhook-id"), header("webhook-timestamp"), call.body);
    let signature = STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes(), &signature).unwrap();
    status(&server, "pager", |status| status["backlog"] == 0 && status["status"] == "ok");

    assert_eq!(put(&server, "pager?after=0", &subscription).0, 200);
    assert_eq!(receiver.answered(200, 3)[1].json()["data"]["values"]["heat"], 31);
    assert_eq!(server.send(Method::DELETE, "/api/v1/subscriptions/pager", JSON, "").0, 204);
    assert_eq!(server.get("/api/v1/subscriptions")["subscriptions"], json!([]));
}

#[test]
fn what_is_shown_of_a_subscription_can_be_put_back() {
    let receiver = Receiver::answering(200);
    let server = server("", &[&receiver]);
    let (_, mut shown) = put(&server, "pager", &json!({"stream": "requests/hot", "url": receiver.url()}));
    shown["format"] = "cloudevents".into();
    let (status, reply) = put(&server, "pager", &shown);
    assert_eq!((status, &reply["format"]), (200, &shown["format"]), "{reply}");
}

#[test]
fn a_misspelt_parameter_is_refused() {
    let server = server("", &[]);
    for path in ["requests/hot/matches?fitler=recovered", "requests/hot?limt=1", "requests?breif=true"] {
        let (status, problem) = server.send(Method::GET, &format!("/api/v1/{path}"), JSON, "");
        assert!(status == 400 && problem["detail"].as_str().unwrap().contains("unknown field"), "{problem}");
    }
}

#[test]
fn a_bad_subscription_is_refused_with_its_reason() {
    let (allowed, other, broker) = (Receiver::answering(200), Receiver::answering(200), Broker::mosquitto());
    let server = server(&broker.config("city"), &[&allowed]);
    for (mut subscription, reason) in [
        (json!({"url": other.url()}), "not allowed"),
        (json!({"url": format!("http://user:word@{}/", allowed.host)}), "credentials"),
        (json!({"url": allowed.url(), "signing": "other"}), "[signing.other]"),
        (json!({"url": allowed.url(), "signing": {"file": "pager.key"}}), "expected a string"),
        (json!({"url": allowed.url(), "secret": "word"}), "unknown field"),
        (json!({"url": allowed.url(), "filter": "values.haet > 3"}), "no field"),
        (json!({"url": allowed.url(), "filter": "key =="}), "expected a field"),
        (json!({"url": allowed.url(), "stream": "requests/cold"}), "no stream"),
        (json!({"url": allowed.url(), "stream": "alarms/hot"}), "no stream"),
        (json!({"broker": "town", "topic": "a"}), r#"no broker "town""#),
        (json!({"broker": "city", "topic": "a/#"}), "`topic`"),
        (json!({"broker": "city", "topic": "a", "jetstream": true}), "for NATS"),
        (json!({}), "one destination"),
    ] {
        subscription.as_object_mut().unwrap().entry("stream").or_insert("requests/hot".into());
        let (status, problem) = put(&server, "bad", &subscription);
        assert!(status == 400 && problem["detail"].as_str().unwrap().contains(reason), "{problem}");
    }
}

#[test]
fn a_redirect_is_a_failure_and_notices_of_failure_do_not_feed_on_themselves() {
    let receiver = Receiver::answering(307);
    let server = server("", &[&receiver]);
    let of_subscriptions = "type == \"subscription_failing\"";
    subscribe(
        &server,
        "watchdog",
        &json!({"stream": "notices", "url": receiver.url(), "filter": of_subscriptions}),
    );
    subscribe(&server, "moved", &json!({"stream": "requests/hot", "url": receiver.url()}));
    send(&server, "lab", 0, 31);
    let watchdog = status(&server, "watchdog", |status| status["failures"].as_u64() > Some(5));
    assert!(watchdog["last_error"]["detail"].as_str().unwrap().contains("307"));
    let told = notices(&server, "subscription_failing", 1);
    assert_eq!((told.len(), &told[0]["subject"]), (1, &json!("moved")));
    assert!(receiver.calls().iter().all(|call| call.path == "/hook"));
}

#[test]
fn a_subscription_waits_for_a_deleted_request_to_return() {
    let receiver = Receiver::answering(200);
    let server = server("", &[&receiver]);
    subscribe(&server, "pager", &json!({"stream": "requests/hot", "url": receiver.url()}));
    (0..3).for_each(|second| send(&server, "lab", second, 31 + second));
    status(&server, "pager", |_| receiver.calls().len() == 3);
    server.send(Method::DELETE, "/api/v1/requests/hot", JSON, "");
    status(&server, "pager", |status| status["status"] == "no_stream");
    notices(&server, "subscription_idle", 1);
    server.post("/api/v1/requests", "text/plain", HOT);
    send(&server, "lab", 600, 34);
    assert_eq!(heats(&receiver.answered(200, 4)), [31, 32, 33, 34]);
}

#[test]
fn mqtt_gets_in_order_what_came_while_its_broker_was_away() {
    let mut broker = Broker::mosquitto();
    let mut server = server(&broker.config("city"), &[]);
    let mut listener = broker.client().subscribe("out/#");
    subscribe(&server, "raw", &json!({"stream": "services/lab", "broker": "city", "topic": "out/lab"}));
    send(&server, "lab", 0, 0);
    let (topic, first) = listener.receive();
    assert!(topic == "out/lab" && serde_json::from_str::<Value>(&first).unwrap()["id"].is_string());
    status(&server, "raw", |status| status["backlog"] == 0);
    broker.stop();
    (1..=40).for_each(|second| send(&server, "lab", second, second));
    status(&server, "raw", |status| status["status"] == "failing" && status["backlog"] == 40);
    // So that the listener is there before the first delivery.
    server.kill();
    broker.start();
    let mut listener = broker.client().subscribe("out/#");
    server.restart();
    let payloads = std::iter::repeat_with(|| listener.receive().1).filter(|payload| *payload != first);
    let heats =
        payloads.map(|payload| serde_json::from_str::<Value>(&payload).unwrap()["values"]["heat"].clone());
    assert_eq!(heats.take(40).collect::<Vec<_>>(), (1..=40).collect::<Vec<_>>());
}

#[test]
fn core_nats_is_held_back_until_something_listens() {
    let broker = Broker::nats();
    let server = server(&broker.config("bus"), &[]);
    subscribe(&server, "bus", &json!({"stream": "requests/hot", "broker": "bus", "topic": "city.hot"}));
    (0..5).for_each(|second| send(&server, "lab", second, 31 + second));
    let matches = server.matches("hot", 5);
    let failing = status(&server, "bus", |status| status["status"] == "failing");
    assert_eq!(failing["last_error"]["detail"], "nothing listens on city.hot");
    let mut listener = broker.client().subscribe("city.>");
    for expected in matches {
        assert_eq!(serde_json::from_str::<Value>(&listener.receive().1).unwrap(), expected);
    }
    status(&server, "bus", |status| status["backlog"] == 0);
}

#[test]
fn jetstream_acknowledges_each_match_and_stores_a_repeat_once() {
    let broker = Broker::nats();
    let server = server(&broker.config("bus"), &[]);
    let ask = |subject: &str, question: &str| {
        serde_json::from_str::<Value>(&broker.client().request(subject, question)).unwrap()
    };
    let subscription =
        json!({"stream": "requests/hot", "broker": "bus", "topic": "city.hot", "jetstream": true});
    subscribe(&server, "bus", &subscription);
    (0..5).for_each(|second| send(&server, "lab", second, 31 + second));
    server.matches("hot", 5);
    status(&server, "bus", |status| status["status"] == "failing");
    assert!(
        ask("$JS.API.STREAM.CREATE.CITY", r#"{"name": "CITY", "subjects": ["city.>"]}"#)["error"].is_null()
    );
    status(&server, "bus", |status| status["backlog"] == 0);
    subscribe(&server, "bus?after=0", &subscription);
    status(&server, "bus", |status| status["backlog"] == 0);
    assert_eq!(ask("$JS.API.STREAM.INFO.CITY", "")["state"]["messages"], 5);
}

#[test]
fn jetstream_keeps_the_messages_of_every_subscription_and_every_server() {
    let broker = Broker::nats();
    broker.client().request("$JS.API.STREAM.CREATE.CITY", r#"{"name": "CITY", "subjects": ["city.>"]}"#);
    let stored = || {
        let info = broker.client().request("$JS.API.STREAM.INFO.CITY", "");
        serde_json::from_str::<Value>(&info).unwrap()["state"]["messages"].take()
    };
    let replay = |server: &Server, name: &str, topic: &str| {
        let subscription =
            json!({"stream": "requests/hot", "broker": "bus", "topic": topic, "jetstream": true});
        subscribe(server, &format!("{name}?after=0"), &subscription);
        status(server, name, |status| status["backlog"] == 0);
        stored()
    };
    let [mut east, west] = [(); 2].map(|()| server(&broker.config("bus"), &[]));
    for server in [&east, &west] {
        (0..5).for_each(|second| send(server, "lab", second, 31));
        server.matches("hot", 5);
    }
    assert_eq!(replay(&east, "archive", "city.all"), 5);
    assert_eq!(replay(&east, "pager", "city.all"), 10);
    assert_eq!(replay(&west, "archive", "city.all"), 15);
    assert_eq!(replay(&east, "archive", "city.other"), 20);
    east.restart();
    assert_eq!(replay(&east, "archive", "city.other"), 20);
    east.send(Method::DELETE, "/api/v1/subscriptions/archive", JSON, "");
    assert_eq!(replay(&east, "archive", "city.other"), 25);
}

#[test]
fn a_webhook_is_left_alone_for_as_long_as_it_asks() {
    let dated = ["date: Sun, 06 Nov 1994 08:49:37 GMT", "retry-after: Sun, 06 Nov 1994 08:49:39 GMT"];
    let receivers = [(429, &["retry-after: 2"][..]), (503, &dated), (429, &["retry-after: 3600"])].map(
        |(status, headers)| {
            let receiver = Receiver::answering(200);
            receiver.reply("/hook", status, headers, "");
            (receiver, status)
        },
    );
    let server = server("", &receivers.each_ref().map(|(receiver, _)| receiver));
    for (number, (receiver, _)) in receivers.iter().enumerate() {
        subscribe(&server, &format!("s{number}"), &json!({"stream": "services/lab", "url": receiver.url()}));
    }
    send(&server, "lab", 0, 31);
    for (receiver, status) in &receivers[..2] {
        let calls = receiver.answered(*status, 2);
        assert!(calls[1].time - calls[0].time >= Duration::from_secs(2));
    }
    // Five failures would take hours, so a long wait is announced at once.
    let notice = &notices(&server, "subscription_failing", 1)[0];
    assert!(notice["subject"] == "s2" && notice["detail"].as_str().unwrap().contains("3600 s"), "{notice}");
    assert_eq!(receivers[2].0.calls().len(), 1);
}

#[test]
fn a_live_feed_that_breaks_before_its_first_entry_skips_none() {
    let server = server("", &[]);
    send(&server, "lab", 0, 31);
    server.matches("hot", 1);
    let paths =
        ["services/lab/readings?after=now", "requests/hot/matches?after=now", "requests/hot/matches?last=1"];
    let paths = paths.map(|path| format!("/api/v1/{path}"));
    let first_ids = paths.each_ref().map(|path| {
        let feed = server.call(Method::GET, path).header("accept", "text/event-stream").send().unwrap();
        let mut opening =
            BufReader::new(feed).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        opening.find_map(|line| Some(line.strip_prefix("id: ")?.to_owned())).expect("it opens with an id")
    });
    (1..=3).for_each(|second| send(&server, "lab", second, 31 + second));
    server.matches("hot", 4);
    for ((path, id), heat) in paths.iter().zip(first_ids).zip([32, 32, 31]) {
        assert_eq!(
            crate::routes::live(&server, path, &id).next().unwrap().1["values"]["heat"],
            heat,
            "{path}"
        );
    }
}
