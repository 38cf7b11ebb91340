//! Delivery through crashes, outages and retention.

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::Broker;
use crate::outputs::{heats, notices, put, reading, send, server, status, subscribe};
use crate::program::{Server, eventually};
use crate::receiver::{Call, Receiver, SILENCE};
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
    assert_eq!(concern(&server, "retention")["subject"], "history_size");
}

fn concern(server: &Server, kind: &str) -> Value {
    let attention = || server.get("/api/v1/overview")["attention"].as_array().cloned();
    eventually(kind, || attention()?.into_iter().find(|concern| concern["kind"] == kind))
}

#[test]
fn the_overview_says_when_the_size_of_the_log_shortens_retention() {
    let server = server("[storage]\nlog_size = \"8KiB\"\n", &[]);
    assert_eq!(server.get("/api/v1/overview")["attention"], json!([]));
    for batch in 0..40 {
        let rows =
            (batch * 500..).take(500).map(|second| reading("lab", second * 7, second * second % 10_007 % 29));
        server.post("/api/v1/events", JSON, &rows.collect::<Vec<_>>().join("\n"));
    }
    assert_eq!(concern(&server, "retention")["subject"], "log_size");
}

/// A server whose request `each` has a match with the heat `1000 * key + round` for each of 20 keys in each round.
fn with_matches(pager: &Receiver, rounds: u32) -> Server {
    let server = server("", &[pager]);
    let room = |key| json!({"id": format!("r{key}"), "feature": format!("r{key}"), "class": "Room", "observes": ["heat"]});
    server.post("/api/v1/services", JSON, &Value::from_iter((1..=20).map(room)).to_string());
    server.post("/api/v1/requests", "text/plain", "detect each for each $r in Room: heat@$r > 30 as heat");
    let round = |round| (1..=20).map(move |key| reading(&format!("r{key}"), round, 1_000 * key + round));
    server.post("/api/v1/events", JSON, &(0..rounds).flat_map(round).collect::<Vec<_>>().join("\n"));
    server.matches("each", 20 * rounds as usize);
    server
}

fn assert_once_and_in_order_by_key(heats: impl IntoIterator<Item = Value>, rounds: u64) {
    let mut heats: Vec<_> = heats.into_iter().map(|heat| heat.as_u64().unwrap()).collect();
    heats.sort_by_key(|heat| heat / 1_000);
    let expected: Vec<_> =
        (1..=20).flat_map(|key| (0..rounds).map(move |round| 1_000 * key + round)).collect();
    assert_eq!(heats, expected);
}

#[test]
fn other_keys_pass_an_entry_that_is_refused_and_none_of_them_is_sent_again() {
    let pager = Receiver::answering(200);
    let server = with_matches(&pager, 5);
    pager.delay(50);
    pager.refuse(Some(r#""heat":7002"#));
    subscribe(&server, "pager?after=0", &json!({"stream": "requests/each", "url": pager.url()}));
    pager.answered(500, 2);
    let refused = pager.calls().into_iter().position(|call| call.answer == 500).unwrap();
    assert!(pager.calls()[refused..].iter().any(|call| call.answer == 200), "no calls have overlapped");
    status(&server, "pager", |status| status["status"] == "failing");
    pager.refuse(None);
    status(&server, "pager", |status| status["backlog"] == 0);
    assert_once_and_in_order_by_key(
        pager.answered(200, 100).iter().map(|call| call.json()["values"]["heat"].take()),
        5,
    );
}

#[test]
fn a_batch_is_an_array_and_a_concurrency_of_one_keeps_the_streams_order() {
    let [batched, serial] = [200, 200].map(Receiver::answering);
    let server = with_matches(&batched, 5);
    let mut hook =
        json!({"stream": "requests/each", "url": batched.url(), "format": "cloudevents", "batch": 30});
    subscribe(&server, "pager?after=0", &hook);
    status(&server, "pager", |status| status["backlog"] == 0);
    let calls = batched.calls();
    assert_eq!(calls[0].headers["content-type"], "application/cloudevents-batch+json");
    assert_eq!(calls.iter().map(|call| call.json().as_array().unwrap().len()).max(), Some(30));
    let events = calls.iter().flat_map(|call| call.json().as_array().unwrap().clone());
    assert_once_and_in_order_by_key(events.map(|event| event["data"]["values"]["heat"].clone()), 5);
    hook["batch"] = 1_001.into();
    let (code, problem) = put(&server, "pager", &hook);
    assert!(code == 400 && problem.to_string().contains("from 1 to 1000"), "{problem}");

    let server = with_matches(&serial, 5);
    subscribe(
        &server,
        "pager?after=0",
        &json!({"stream": "requests/each", "url": serial.url(), "concurrency": 1}),
    );
    assert_eq!(Vec::from_iter(serial.answered(200, 100).iter().map(Call::json)), server.matches("each", 100));
}

#[test]
fn a_receiver_that_is_too_slow_is_reported_until_it_has_caught_up() {
    let pager = Receiver::answering(200);
    let server = with_matches(&pager, 5);
    pager.delay(1_000);
    subscribe(
        &server,
        "pager?after=0",
        &json!({"stream": "requests/each", "url": pager.url(), "concurrency": 1}),
    );
    status(&server, "pager", |status| status["status"] == "lagging");
    assert_eq!(concern(&server, "subscription")["subject"], "pager");
    pager.delay(0);
    assert_eq!(notices(&server, "subscription_caught_up", 1)[0]["subject"], "pager");
    assert_eq!(status(&server, "pager", |status| status["backlog"] == 0)["status"], "ok");
    assert_eq!(notices(&server, "subscription_lagging", 1).len(), 1);
}

#[test]
fn other_keys_pass_a_busy_one_and_are_not_repeated_after_an_edit_or_a_stop() {
    let pager = Receiver::answering(200);
    let mut server = with_matches(&pager, 1);
    let hook = json!({"stream": "requests/each", "url": pager.url()});
    subscribe(&server, "pager", &hook);
    pager.delay(100);
    let busy: Vec<_> = (1..3_000).map(|round| reading("r1", round, 100)).collect();
    server.post("/api/v1/events", JSON, &busy.join("\n"));
    pager.answered(200, 1);
    (2..=20).for_each(|key| send(&server, &format!("r{key}"), 3_000, 200 + key));
    let quiet = || pager.calls().iter().filter(|call| call.json()["key"] != "r1").count();
    eventually("the other keys", || (quiet() == 19).then_some(()));
    // Their answers come before that of the busy key's next call.
    pager.answered(200, pager.calls().len() + 3);
    subscribe(&server, "pager", &hook);
    server.terminate();
    assert!(server.exit_status().success());
    pager.delay(0);
    server.restart();
    status(&server, "pager", |status| status["backlog"] == 0);
    assert_eq!((quiet(), heats(&pager.calls()).len()), (19, 2_999 + 19));
}
