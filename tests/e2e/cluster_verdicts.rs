//! What a worker has decided about a reading holds for every worker after it.

use serde_json::{Value, json};

use crate::cluster_storage::{ends, join, settle};
use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually};
use crate::restarts::{post, row};
use crate::town::{JSON, TEXT};

const SETTINGS: &str = "lease = \"1s\"\n[readings]\nlateness = \"1h\"";

fn values(gateway: &Server, service: &str) -> Value {
    let page = gateway.get(&format!("/api/v1/services/{service}/readings"));
    page["readings"].as_array().unwrap().iter().map(|reading| reading["values"].clone()).collect()
}

#[test]
fn a_reading_that_was_too_late_stays_set_aside_and_is_not_shown() {
    let nats = NatsCluster::single();
    let (gateway, mut worker) = (join(&nats, "gateway", SETTINGS), join(&nats, "worker", SETTINGS));
    settle(&gateway, "detect r: seq(x@a > 5, x@b > 5) within 3h");
    // The last is in time for its own sensor, but the request has gone on with the other.
    for row in [row("a", 0, 0), row("b", 7_200, 0), row("a", 1_800, 9)] {
        post(&gateway, &row);
    }
    eventually("the verdict", || gateway.notices("set_aside").pop());
    assert_eq!(values(&gateway, "a"), json!([{"x": 0}]));

    worker.restart();
    for row in [row("b", 7_500, 9), row("a", 7_600, 9), row("b", 7_700, 9)] {
        post(&gateway, &row);
    }
    assert_eq!(ends(&gateway.matches("r", 1)), [7_700]);
    assert_eq!(values(&join(&nats, "gateway", SETTINGS), "a"), json!([{"x": 0}, {"x": 9}]));
}

#[test]
fn a_reading_that_was_accepted_still_counts_under_a_shorter_lateness() {
    let nats = NatsCluster::single();
    let (gateway, mut worker) = (join(&nats, "gateway", SETTINGS), join(&nats, "worker", SETTINGS));
    settle(&gateway, "detect total: sum(x@a over 3h) as total");
    post(&gateway, &row("a", 1_800, 1));
    gateway.matches("total", 1);
    post(&gateway, &row("a", 0, 2));
    gateway.matches("total", 3);

    worker.kill();
    let _successor = join(&nats, "worker", &SETTINGS.replace("1h", "1m"));
    post(&gateway, &row("a", 1_900, 4));
    assert_eq!(gateway.matches("total", 4)[3]["values"]["total"], 7);
}

#[test]
fn values_are_not_judged_again_by_a_range_that_was_declared_later() {
    let nats = NatsCluster::single();
    let (gateway, mut worker) = (join(&nats, "gateway", SETTINGS), join(&nats, "worker", SETTINGS));
    let describe = |min: u32, max: u32| {
        let observes = json!({"x": {"range": [min, max]}, "y": {}});
        gateway.put("/api/v1/services/a", json!({"feature": "a", "observes": observes}));
    };
    let send = |second: u64, x: u32, y: Option<u32>| {
        let row = json!({"service": "a", "time": 1_767_225_600 + second, "x": x, "y": y});
        gateway.post("/api/v1/events", JSON, &row.to_string());
    };
    describe(0, 10);
    gateway.post("/api/v1/requests", TEXT, "detect total: sum(x@a over 3h) as total");
    for (second, x, y) in [(0, 1, None), (1, 100, None), (2, 200, Some(0)), (3, 8, None)] {
        send(second, x, y);
    }
    gateway.matches("total", 2);
    describe(5, 1_000);

    worker.restart();
    send(4, 20, None);
    let totals: Vec<_> =
        gateway.matches("total", 3).iter().map(|one| one["values"]["total"].clone()).collect();
    assert_eq!(totals, [1, 9, 29]);
}

#[test]
fn a_duplicate_stays_one_when_a_warm_up_no_longer_reads_its_original() {
    let (nats, settings) = (NatsCluster::single(), SETTINGS.replace("1h", "10s"));
    let (gateway, mut worker) = (join(&nats, "gateway", &settings), join(&nats, "worker", &settings));
    settle(&gateway, "detect total: sum(x@a over 1m) as total");
    for (id, second, x) in [("one", 0, 1), ("two", 1_000, 2), ("one", 1_001, 100), ("three", 1_002, 4)] {
        post(
            &gateway,
            &json!({"service": "a", "id": id, "time": 1_767_225_600 + second, "x": x}).to_string(),
        );
    }
    gateway.matches("total", 3);
    // Its last commit moves the start of a warm-up past the first reading.
    worker.terminate();
    worker.exit_status();

    worker.restart();
    post(&gateway, &json!({"service": "a", "time": 1_767_226_603, "x": 8}).to_string());
    assert_eq!(gateway.matches("total", 4)[3]["values"]["total"], 14);
}
