//! What a cluster says and does while some of its own processes are away.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster_storage::{join, settle};
use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, now};
use crate::town::{JSON, TEXT, each};

const SHORT_LEASE: &str = "lease = \"1s\"";

fn await_state(gateway: &Server, state: &str) -> Value {
    eventually(state, || Some(gateway.get("/api/v1/requests/r")).filter(|request| request["state"] == state))
}

#[test]
fn a_request_that_no_worker_runs_is_blind_wherever_its_state_is_shown() {
    let nats = NatsCluster::single();
    let (gateway, mut worker) = (join(&nats, "gateway", SHORT_LEASE), join(&nats, "worker", SHORT_LEASE));
    settle(&gateway, "detect r: x@a > 5");
    await_state(&gateway, "ok");
    eventually("a report", || (gateway.get("/api/v1/cluster")["unassigned"] == json!([])).then_some(()));
    worker.kill();
    await_state(&gateway, "blind");

    for gateway in [&gateway, &join(&nats, "gateway", SHORT_LEASE)] {
        let request = gateway.get("/api/v1/requests/r?state=blind");
        assert_eq!(request["detail"], "no worker is running it, so its matches wait");
        assert_eq!(each(&request["instances"], "state"), ["blind"]);
        assert_eq!(each(&gateway.get("/api/v1/requests")["requests"], "state"), ["blind"]);
        assert_eq!(gateway.get("/api/v1/overview")["requests"], json!({"ok": 0, "degraded": 0, "blind": 1}));
        assert!(gateway.metrics().contains("eventloom_requests{state=\"blind\"} 1"));
    }
    worker.restart();
    assert_eq!(await_state(&gateway, "ok")["plan"], 1);
    eventually("both notices", || {
        each(&json!(gateway.notices("state")), "state").ends_with(&["blind", "ok"]).then_some(())
    });
}

/// Stamps a reading of the service five times a second until `stop`, and posts them in that order.
fn keep_sending(gateway: &Server, service: &str, stop: &AtomicBool) {
    let (stamps, queue) = mpsc::channel();
    scope(|scope| {
        scope.spawn(move || {
            while !stop.load(SeqCst) && stamps.send(now()).is_ok() {
                sleep(Duration::from_millis(200));
            }
        });
        for time in queue {
            let row = json!({"service": service, "time": time, "v": 5}).to_string();
            // It has no driver for a moment as it loses the leadership.
            eventually("the gateway", || {
                (gateway.send(reqwest::Method::POST, "/api/v1/events", JSON, &row).0 == 200).then_some(())
            });
        }
    });
}

/// Freezes the gateway that `flow` sends to, while `command` sends to another, or to the same.
fn freeze_under_punctual_sensors(frozen: &Server, other: &Server) {
    let services = ["command", "flow"].map(|id| json!({"id": id, "observes": ["v"], "period": "700ms"}));
    let stop = AtomicBool::new(false);
    other.post("/api/v1/services", JSON, &json!(services).to_string());
    other.post("/api/v1/requests", TEXT, "detect r: seq(v@command > 0, no v@flow > 2 for 1500ms)");
    let stopped = scope(|scope| {
        scope.spawn(|| keep_sending(frozen, "flow", &stop));
        scope.spawn(|| keep_sending(other, "command", &stop));
        sleep(Duration::from_secs(1));
        frozen.signal("STOP");
        // For longer than a lease and the patience after a takeover together.
        sleep(Duration::from_secs(7));
        frozen.signal("CONT");
        sleep(Duration::from_secs(3));
        stop.store(true, SeqCst);
        eventloom_model::Timestamp(now() as i64)
    });
    // Now they are silent indeed, and that is the first that is heard of it.
    other.post("/api/v1/events", JSON, &json!({"service": "command", "time": now(), "v": 5}).to_string());
    let down = eventually("both sensors", || Some(other.notices("down")).filter(|down| down.len() >= 2));
    let absences = other.matches("r", 1);
    for time in each(&json!(down), "time").into_iter().chain(each(&json!(absences), "end")) {
        assert!(
            time.trim_end_matches('Z') > stopped.to_string().trim_end_matches('Z'),
            "{down:?} {absences:?}"
        );
    }
}

#[test]
fn a_frozen_gateway_proves_no_absence_and_kills_no_sensor() {
    let nats = NatsCluster::single();
    let (gateway, _worker) = (join(&nats, "gateway", ""), join(&nats, "worker", ""));
    freeze_under_punctual_sensors(&gateway, &gateway);
}

#[test]
fn a_node_that_freezes_while_another_goes_on_proves_no_absence_and_kills_no_sensor() {
    let nats = NatsCluster::single();
    let (other, frozen) = (join(&nats, "both", ""), join(&nats, "both", ""));
    freeze_under_punctual_sensors(&frozen, &other);
}
