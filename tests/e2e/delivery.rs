//! Delivery through crashes, outages and retention.

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::Broker;
use crate::outputs::{heats, notices, reading, send, server, status, subscribe};
use crate::program::eventually;
use crate::receiver::{Receiver, SILENCE};
use crate::town::JSON;

#[test]
fn fault_10_a_crash_in_the_middle_of_a_delivery_repeats_its_id_and_adds_no_match() {
    let (broker, pager) = (Broker::mosquitto(), Receiver::answering(SILENCE));
    let mut server = server(&broker.config("city"), &[&pager]);
    subscribe(&server, "pager", &json!({"stream": "requests/hot", "url": pager.url()}));
    server.send(Method::PUT, "/api/v1/sources/city", JSON, r#"{"broker": "city", "topic": "in/#"}"#);
    eventually("the source", || (server.get("/api/v1/sources/city")["live"]["status"] == "up").then_some(()));
    broker.client().publish("in/lab", &reading("lab", 0, 31));
    let first = pager.answered(SILENCE, 1).remove(0);
    server.kill();
    // The server may have acknowledged the reading already, so the repeat is made certain.
    broker.client().publish("in/lab", &reading("lab", 0, 31));
    broker.client().publish("in/lab", &reading("lab", 600, 32));
    pager.answer(200);
    server.restart();
    let calls = pager.answered(200, 2);
    assert_eq!(
        (&calls[0].headers["webhook-id"], &calls[0].body),
        (&first.headers["webhook-id"], &first.body)
    );
    assert_eq!(heats(&calls), [31, 32]);
    assert_eq!(server.matches("hot", 2), [calls[0].json(), calls[1].json()]);
}

#[test]
fn fault_19_a_webhook_that_fails_across_a_restart_gets_all_in_order_and_delays_no_other() {
    let [failing, stuck, healthy] = [503, SILENCE, 200].map(Receiver::answering);
    let mut server = server("", &[&failing, &stuck, &healthy]);
    for (name, receiver) in [("failing", &failing), ("stuck", &stuck), ("healthy", &healthy)] {
        subscribe(&server, name, &json!({"stream": "requests/hot", "url": receiver.url()}));
    }
    let expected: Vec<u32> = (31..51).collect();
    (31..41).for_each(|heat| send(&server, "lab", heat, heat));
    assert_eq!(heats(&healthy.answered(200, 10)), expected[..10]);
    assert_eq!(status(&server, "failing", |status| status["status"] == "failing")["backlog"], 10);
    server.restart();
    (41..51).for_each(|heat| send(&server, "lab", 600 + heat, heat));
    eventually("the healthy webhook", || (heats(&healthy.calls()) == expected).then_some(()));
    eventually("a notice", || {
        notices(&server, "subscription_failing", 1).into_iter().find(|one| one["subject"] == "failing")
    });
    assert_eq!(heats(&failing.calls()), [31]);
    failing.answer(200);
    assert_eq!(heats(&failing.answered(200, 20)), expected);
    assert_eq!(status(&server, "failing", |status| status["backlog"] == 0)["status"], "ok");
    assert_eq!(notices(&server, "subscription_recovered", 1)[0]["subject"], "failing");
}

#[test]
fn nothing_is_sent_while_outputs_are_off() {
    let pager = Receiver::answering(200);
    let mut server = server("", &[&pager]);
    subscribe(&server, "pager", &json!({"stream": "requests/hot", "url": pager.url()}));
    server.send(Method::PUT, "/api/v1/outputs", JSON, r#"{"enabled": false}"#);
    send(&server, "lab", 0, 31);
    server.matches("hot", 1);
    server.restart();
    assert_eq!(status(&server, "pager", |status| status["backlog"] == 1)["status"], "paused");
    assert!(pager.calls().is_empty());
    server.send(Method::PUT, "/api/v1/outputs", JSON, r#"{"enabled": true}"#);
    assert_eq!(heats(&pager.answered(200, 1)), [31]);
}

#[test]
fn a_graceful_stop_repeats_nothing() {
    let pager = Receiver::answering(200);
    let mut server = server("", &[&pager]);
    subscribe(&server, "pager", &json!({"stream": "requests/hot", "url": pager.url()}));
    send(&server, "lab", 0, 31);
    status(&server, "pager", |status| status["cursor"] == "1");
    server.terminate();
    assert!(server.exit_status().success());
    server.restart();
    send(&server, "lab", 600, 32);
    assert_eq!(heats(&pager.answered(200, 2)), [31, 32]);
}

#[test]
fn a_subscriber_that_falls_behind_retention_is_reported_once_and_gets_the_rest() {
    let pager = Receiver::answering(200);
    let server = server("[storage]\nhistory_size = \"8KiB\"\n", &[&pager]);
    subscribe(&server, "pager", &json!({"stream": "requests/hot", "url": pager.url()}));
    server.send(Method::PUT, "/api/v1/outputs", JSON, r#"{"enabled": false}"#);
    let rows: Vec<_> = (31..531).map(|heat| reading("lab", heat, heat)).collect();
    server.post("/api/v1/events", JSON, &rows.join("\n"));
    let is_trimmed = |page: &Value| page["next"] == "500" && page["missed"] != 0;
    eventually("a trimmed history", || Some(server.get("/api/v1/requests/hot/matches")).filter(is_trimmed));
    server.send(Method::PUT, "/api/v1/outputs", JSON, r#"{"enabled": true}"#);
    let missed = status(&server, "pager", |status| status["backlog"] == 0)["missed"].as_u64().unwrap();
    assert_eq!(heats(&pager.calls()), (31 + missed..531).collect::<Vec<_>>());
    assert_eq!(notices(&server, "subscription_behind", 1).len(), 1);
}
