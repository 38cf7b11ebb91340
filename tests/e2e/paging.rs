//! Who is told of an alarm, and when: silences, reminders, refusals, and the installation's own health.

use std::time::Duration;

use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::outputs::{status, subscribe};
use crate::plant::{THAW, acknowledge, alarms, column, delete, furnish, heat, server};
use crate::program::{Server, eventually};
use crate::receiver::{Call, Receiver};
use crate::town::{JSON, TEXT};

fn paged(rooms: usize) -> (Server, Receiver) {
    let receiver = Receiver::answering(200);
    let server = server(rooms, &[&receiver.host], "");
    page(&server, &receiver);
    (server, receiver)
}

fn page(server: &Server, receiver: &Receiver) {
    subscribe(server, "pager", &json!({"stream": "alarms/*", "url": receiver.url(), "concurrency": 1}));
}

/// The type and the key of each, without repeats.
fn told(calls: &[Call]) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    let firsts = calls.iter().filter(|call| seen.insert(&call.headers["webhook-id"])).map(Call::json);
    firsts
        .map(|entry| format!("{} {}", entry["type"].as_str().unwrap(), entry["key"].as_str().unwrap()))
        .collect()
}

fn expect_told(receiver: &Receiver, expected: &[&str]) {
    let so_far = || Some(told(&receiver.answered(200, 1))).filter(|told| told.len() >= expected.len());
    assert_eq!(eventually("deliveries", so_far), expected);
}

fn silence(server: &Server, silence: Value) -> String {
    format!(
        "/api/v1/silences/{}",
        server.post("/api/v1/silences", JSON, &silence.to_string())["id"].as_str().unwrap()
    )
}

#[test]
fn a_silenced_alarm_is_recorded_and_is_delivered_only_if_it_outlasts_the_silence() {
    let (mut server, receiver) = paged(3);
    let silences =
        ["r0", "r1"].map(|key| silence(&server, json!({"request": "thaw", "key": key, "for": "1h"})));
    heat(&server, 0..2, 0, 9);
    assert_eq!(column(&alarms(&server, "", 2), "silenced"), json!([true, true]));
    server.restart();
    heat(&server, [0], 1, -9);
    heat(&server, [2], 1, 9);
    expect_told(&receiver, &["raised r2"]);
    silences.iter().for_each(|path| delete(&server, path));
    expect_told(&receiver, &["raised r2", "raised r1"]);
    heat(&server, [1], 2, -9);
    expect_told(&receiver, &["raised r2", "raised r1", "cleared r1"]);
    assert_eq!(alarms(&server, "key=r0&state=cleared", 1)[0]["silenced"], true);
}

#[test]
fn a_silence_ends_by_itself_with_no_further_reading() {
    let (server, receiver) = paged(1);
    silence(&server, json!({"request": "*", "for": "1s", "comment": "defrosting"}));
    heat(&server, [0], 0, 9);
    expect_told(&receiver, &["raised r0"]);
}

#[test]
fn a_silence_holds_in_a_cluster_after_its_leader_dies() {
    let (nats, receiver) = (NatsCluster::single(), Receiver::answering(200));
    let config = format!("[server]\nallow_hosts = [{:?}]", receiver.host);
    let [mut leader, other, _worker] = [("a", "gateway"), ("b", "gateway"), ("w", "worker")]
        .map(|(name, role)| Server::join(&nats, name, role, &config));
    furnish(&leader, 2);
    page(&leader, &receiver);
    let path = silence(&leader, json!({"request": "thaw", "key": "r0", "for": "1h"}));
    heat(&leader, 0..2, 0, 9);
    expect_told(&receiver, &["raised r1"]);
    alarms(&leader, "", 2);
    leader.kill();
    eventually("the new leader", || {
        (other.send(reqwest::Method::DELETE, &path, JSON, "").0 == 204).then_some(())
    });
    expect_told(&receiver, &["raised r1", "raised r0"]);
}

#[test]
fn an_alarm_is_repeated_until_it_is_acknowledged_so_a_second_subscription_can_escalate() {
    let (first, second) = (Receiver::answering(200), Receiver::answering(200));
    let server = server(1, &[&first.host, &second.host], "");
    server.post("/api/v1/requests", TEXT, &format!("{} remind every 1s", THAW.replace("thaw", "melt")));
    subscribe(&server, "shift", &json!({"stream": "alarms/melt", "url": first.url()}));
    subscribe(
        &server,
        "lead",
        &json!({"stream": "alarms/*", "filter": "reminders >= 2", "url": second.url()}),
    );
    heat(&server, [0], 0, 9);
    let escalated = second.answered(200, 1)[0].json();
    assert_eq!([&escalated["type"], &escalated["reminders"]], [&json!("reminded"), &json!(2)]);
    acknowledge(&server, &alarms(&server, "request=melt", 1));
    eventually("the acknowledgement", || told(&first.calls()).pop().filter(|last| last == "acknowledged r0"));
    std::thread::sleep(Duration::from_millis(2500));
    assert_eq!(told(&first.calls()).last().unwrap(), "acknowledged r0");
}

#[test]
fn an_entry_that_is_refused_for_good_is_kept_and_holds_up_no_other() {
    let (mut server, receiver) = paged(2);
    receiver.answer(422);
    heat(&server, [0], 0, 9);
    status(&server, "pager", |live| live["refused"] == 1);
    receiver.answer(200);
    heat(&server, [1], 0, 9);
    expect_told(&receiver, &["raised r1"]);
    alarms(&server, "health=true&request=health/refused&state=raised", 1);
    server.restart();
    let refused = server.get("/api/v1/subscriptions/pager/refused")["refused"].take();
    assert_eq!(refused[0]["entry"]["key"], "r0");
    assert!(refused[0]["reason"].as_str().unwrap().contains("422"), "{refused}");
    server.post("/api/v1/subscriptions/pager/refused/retry", JSON, "");
    expect_told(&receiver, &["raised r1", "raised r0"]);
    status(&server, "pager", |live| live["refused"] == 0);
    alarms(&server, "health=true&request=health/refused&state=raised", 0);
}

#[test]
fn a_test_message_says_whether_it_has_arrived() {
    let (server, receiver) = paged(1);
    let test = || server.post("/api/v1/subscriptions/pager/test", JSON, "");
    assert_eq!([&test()["ok"], &receiver.calls()[0].json()["test"]], [true, true]);
    receiver.answer(403);
    let failed = test();
    assert!(failed["ok"] == false && failed["detail"].as_str().unwrap().contains("403"), "{failed}");
    alarms(&server, "", 0);
}

#[test]
fn a_dead_sensor_a_blind_request_and_a_failing_delivery_page_somebody() {
    let (admin, broken) = (Receiver::answering(200), Receiver::answering(503));
    let server = server(1, &[&admin.host, &broken.host], "");
    subscribe(&server, "admin", &json!({"stream": "health", "url": admin.url()}));
    page(&server, &broken);
    server.put("/api/v1/services/boiler", json!({"observes": ["flame"], "period": "300ms"}));
    server.post("/api/v1/requests", TEXT, "detect out: flame@boiler == false");
    let speak = || server.post("/api/v1/events", JSON, r#"{"service": "boiler", "flame": true}"#);
    speak();
    heat(&server, [0], 0, 9);
    let has_all = |transition: &str| {
        let entries: Vec<_> =
            admin.calls().iter().map(Call::json).filter(|entry| entry["type"] == transition).collect();
        let has =
            |(kind, key): (&str, &str)| entries.iter().any(|one| one["request"] == kind && one["key"] == key);
        [("health/sensor", "boiler"), ("health/blind", "out"), ("health/delivery", "pager")]
            .into_iter()
            .all(has)
            .then_some(())
    };
    eventually("three alarms", || has_all("raised"));
    broken.answer(200);
    eventually("them to clear", || {
        speak();
        has_all("cleared")
    });
}

#[test]
fn maintenance_ends_at_its_time_also_after_a_restart() {
    let mut server = server(1, &[], "");
    server.put("/api/v1/services/r0/mode", json!({"mode": "maintenance", "for": "3s"}));
    let live = server.get("/api/v1/services/r0")["live"].take();
    assert!(live["mode"] == "maintenance" && live["mode_until"].is_string(), "{live}");
    server.restart();
    eventually("its end", || {
        (server.get("/api/v1/services/r0")["live"]["mode"] != "maintenance").then_some(())
    });
    heat(&server, [0], 0, 9);
    alarms(&server, "", 1);
}

#[test]
fn every_past_alarm_stays_listed_through_edits_and_restarts() {
    let mut server = server(1, &[], "");
    for round in 0..60 {
        heat(&server, [0], 2 * round, 9);
        heat(&server, [0], 2 * round + 1, -9);
    }
    let before = column(&alarms(&server, "state=cleared", 60), "id");
    for text in [THAW.replace("> 5", "> 6"), "detect thaw for each $room: heat@$room > 6".to_owned()] {
        assert_eq!(server.send(reqwest::Method::PUT, "/api/v1/requests/thaw", TEXT, &text).0, 200);
        server.restart();
        assert_eq!(column(&alarms(&server, "state=cleared", 60), "id"), before);
    }
    let some = alarms(&server, "state=cleared&from=2026-01-01T00:00:10Z&to=2026-01-01T00:00:14Z", 2);
    assert_eq!(column(&some, "raised"), json!(["2026-01-01T00:00:12Z", "2026-01-01T00:00:10Z"]));
}

#[test]
fn planned_maintenance_pages_nobody_unless_the_request_stays_blind_after_it() {
    let admin = Receiver::answering(200);
    let server = server(1, &[&admin.host], "");
    subscribe(&server, "admin", &json!({"stream": "health", "severity": "critical", "url": admin.url()}));
    let mode = |arguments: &str| {
        let done = crate::program::run(
            server.folder.path(),
            &format!("services mode r0 {arguments} --server {}", server.url),
        );
        assert!(done.status.success(), "{done:?}");
    };
    mode("maintenance --for 1h");
    assert_eq!(alarms(&server, "health=true&request=health/blind", 1)[0]["silenced"], true);
    assert!(admin.calls().is_empty());
    mode("excluded");
    expect_told(&admin, &["raised thaw/r0"]);
}

#[test]
fn a_rule_that_watches_for_silence_is_not_reported_as_unable_to_match() {
    let server = server(1, &[], "");
    server.put("/api/v1/services/well", json!({"observes": ["level"], "period": "200ms"}));
    server.post("/api/v1/requests", TEXT, "detect dead: silent(level@well) clear detect low: level@well < 0");
    server.post("/api/v1/events", JSON, r#"{"service": "well", "level": 1}"#);
    alarms(&server, "request=dead", 1);
    assert_eq!(column(&alarms(&server, "health=true&request=health/blind", 1), "key"), json!(["low"]));
}

#[test]
fn a_summary_shows_the_constants_of_its_feature() {
    let server = server(1, &[], "");
    server.post("/api/v1/services", JSON, r#"{"id": "r0", "constants": {"aisle": "B4"}}"#);
    server.post(
        "/api/v1/requests",
        TEXT,
        &THAW.replace("thaw", "melt").replace("{{ key }}", "Aisle {{ aisle }}"),
    );
    heat(&server, [0], 0, 9);
    assert_eq!(alarms(&server, "request=melt", 1)[0]["summary"], "Aisle B4 is at 9 °C");
}
