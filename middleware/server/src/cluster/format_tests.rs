//! The stored format, spelt out. The released archive has no snapshot, and only some of the deeds and orders.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Order;
use super::entry::{Deed, Entry};
use super::leases::Table;
use super::manifest::SnapshotManifest;
use super::snapshot::Snapshot;
use super::verdicts::Run;
use crate::config::ClusterSection;
use crate::nats_cluster::NatsCluster;

#[track_caller]
fn expect_kept<T: Serialize + DeserializeOwned>(text: &str) {
    let read: T = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), serde_json::from_str::<Value>(text).unwrap());
}

#[test]
fn entries_stay_as_they_are() {
    expect_kept::<Entry>(
        r#"{"time": 1, "stalled": true, "gateway": 8, "deed": "readings", "sections": [
            {"topic": {"readings": 2}, "rows": [3, 4], "size": 5, "chunks": [6]},
            {"topic": "documents", "deflated": true, "size": 7},
            {"topic": "orders", "size": 1}, {"topic": "streams", "size": 1}, {"topic": "given", "size": 1}]}"#,
    );
    expect_kept::<Vec<Deed>>(
        r#"["restored", {"write": {"steward": null}}, {"write": {"steward": 1}}, {"steward": {"token": 2}},
            {"claim": {"leases": [[3, 4]]}}, {"purge": {"before": 11}},
            {"commit": {"claim": 5, "partitions": [3], "through": 6, "clock": 7, "backlog": false,
                        "marks": {"3": {"after": 8, "floor": -9}}, "needed": 10}}]"#,
    );
}

#[test]
fn verdicts_stay_as_they_are() {
    expect_kept::<Entry>(
        r#"{"time": 1, "sections": [{"topic": "verdicts", "size": 2}],
            "deed": {"commit": {"claim": 3, "partitions": [4], "through": 6, "clock": 7, "backlog": false,
                                "judged": {"after": 5, "foreign": [8]}}}}"#,
    );
    for verdict in [r#"{"partial": [0]}"#, r#""deferred""#, r#""faulty""#, r#""duplicate""#, r#""set_aside""#]
    {
        let first = r#"{"position": 1, "partition": 2, "number": 3}"#;
        expect_kept::<Run>(&format!(r#"{{"first": {first}, "count": 4, "verdict": {verdict}}}"#));
    }
}

#[test]
fn orders_stay_as_they_are() {
    expect_kept::<Vec<Order>>(
        r#"[{"update": {"service": "a", "update": {"time": 1, "figures": {"accuracy": 0.5}, "down": false}}},
            {"mode": {"service": "a", "mode": "pinned", "former": "excluded"}},
            {"anew": {"service": "a", "mode": "normal"}},
            {"acknowledge": {"alarm": "ff", "by": "b"}},
            {"link": {"services": ["a"], "up": true}},
            {"refused": {"services": [["a", 2], ["b", null]], "pause": 3}},
            {"overrule": {"request": "r", "escalation": 4}}]"#,
    );
}

#[test]
fn snapshots_and_their_manifest_stay_as_they_are() {
    expect_kept::<Snapshot>(
        r#"{"fences": {"position": 1, "steward": {"token": 2, "claim": 3},
                       "posts": [{"tenure": {"token": 4, "claim": 5}, "through": 6, "clock": 7, "backlog": true,
                                  "marks": {"0": {"after": 8, "floor": 9}}, "needed": 10}],
                       "cleared": {"requests/r": 11}, "purged_before": 17,
                       "anchors": {"running": {"s": "lab"}, "deleted": {"r": ["gate", 11]}}},
            "totals": {"weight": 12, "time": 13, "ends": [{"after": 14, "floor": 15}]},
            "cursors": {"notices": 16}}"#,
    );
    expect_kept::<SnapshotManifest>(
        r#"{"listed": [{"position": 1, "time": 2, "weight": 3, "size": 4, "runs": [[5, 6]]}],
            "spent": 7, "is_restoring": false}"#,
    );
}

#[test]
fn the_lease_table_stays_as_it_is() {
    expect_kept::<Table>(
        r#"{"leases": {"partitions": [{"holder": "a~1", "token": 1}, null], "steward": null},
            "token": 2, "author": "a~1", "news": "words"}"#,
    );
}

#[tokio::test]
async fn the_format_is_stored_and_a_newer_one_is_refused() {
    let nats = NatsCluster::single();
    let cluster = ClusterSection { url: Some(nats.url(0).try_into().unwrap()), ..ClusterSection::default() };
    let (broker, _) = cluster.connect().await.unwrap();
    let (revision, layout) = broker.get("layout").await.unwrap().unwrap();
    assert_eq!(layout, r#"{"format":2,"partitions":32}"#);
    broker.swap("layout", revision, r#"{"format":3,"partitions":32}"#.into()).await.unwrap().unwrap();
    let cause = cluster.connect().await.err().expect("it is refused").cause;
    assert!(cause.contains("format"), "{cause}");
}
