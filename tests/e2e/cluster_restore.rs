//! Moving a single server's backup into a cluster.

use reqwest::Method;
use serde_json::{Value, json};

use crate::cluster_storage::{ends, join, publish, settle};
use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, run};
use crate::receiver::Receiver;
use crate::regions::{connect, region};
use crate::restarts::{post, row};
use crate::town::{JSON, each};

const REQUESTS: &str = "
detect pair: seq(x@a == 1, x@b == 1) within 10m
detect block: sum(x@a per 4) > 0
detect held: x@c == 1
detect fire: x@b == 9 clear when x@b == 0";

fn back_up(server: &Server) {
    assert!(run(server.folder.path(), &format!("backup whole --server {}", server.url)).status.success());
}

/// Whether it has succeeded, and what it has said.
fn command(server: &Server, broker: &NatsCluster, words: &str) -> (bool, String) {
    std::fs::write(server.folder.path().join("c.toml"), "[cluster]\npartitions = 4\nlease = \"1s\"").unwrap();
    let output = run(server.folder.path(), &format!("{words} --cluster {} --config c.toml", broker.urls()));
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

fn refusal(server: &Server, broker: &NatsCluster, words: &str) -> String {
    let (has_succeeded, said) = command(server, broker, words);
    assert!(!has_succeeded, "{said}");
    said
}

#[test]
fn a_cluster_goes_on_from_a_backup_as_its_server_would() {
    let (broker, pager, tap) = (NatsCluster::single(), Receiver::answering(200), Receiver::answering(200));
    let mut single = Server::start(&["--allow-host", &pager.host, "--allow-host", &tap.host]);
    settle(&single, REQUESTS);
    single.put("/api/v1/subscriptions/pager", json!({"stream": "requests/pair", "url": pager.url()}));
    single.put("/api/v1/subscriptions/tap", json!({"stream": "services/b", "url": tap.url()}));
    let hold = json!({"stream": "c", "strategy": "defer", "rate": 0}).to_string();
    let hold = format!("/api/v1/escalations/{}", single.post("/api/v1/escalations", JSON, &hold)["id"]);
    let rows = [
        ("a", 0, 1),
        ("b", 1, 1),
        ("b", 2, 9),
        ("a", 3, 2),
        ("a", 4, 2),
        ("a", 5, 2),
        ("a", 6, 1),
        ("c", 7, 1),
    ];
    post(&single, &rows.map(|(service, time, x)| row(service, time, x)).join("\n"));
    let alarms =
        eventually("an alarm", || Some(single.get("/api/v1/alarms")).filter(|all| all["total"] == 1));
    single.matches("block", 1);
    _ = (pager.answered(200, 1), tap.answered(200, 2));
    let is_sent = |name| single.get(&format!("/api/v1/subscriptions/{name}"))["live"]["backlog"] == 0;
    eventually("the deliveries", || (is_sent("pager") && is_sent("tap")).then_some(()));
    // Stopping it stores the subscriptions' cursors.
    single.terminate();
    single.exit_status();
    single.restart();
    single.put("/api/v1/outputs", json!({"enabled": false}));
    post(&single, &row("b", 8, 3));
    back_up(&single);

    assert!(command(&single, &broker, "restore whole").0);
    assert!(refusal(&single, &broker, "restore whole").contains("already holds data"));
    // As a restore leaves it that is killed before its last step.
    let listed = json!([{"position": 0, "time": 0, "weight": 0, "size": 0, "runs": []}]);
    publish(
        &broker,
        "$KV.eventloom.snapshots",
        &json!({"listed": listed, "spent": 0, "is_restoring": true}).to_string(),
    );
    assert!(refusal(&single, &broker, "serve --listen 127.0.0.1:0").contains("has not finished"));
    assert!(command(&single, &broker, "restore whole").0);

    let settings = format!("[server]\nallow_hosts = [{:?}, {:?}]", pager.host, tap.host);
    let (cluster, _worker) = (join(&broker, "both", &settings), join(&broker, "worker", &settings));
    assert!(refusal(&single, &broker, "restore whole").contains("has processes that are running"));
    assert_eq!(cluster.get("/api/v1/outputs")["enabled"], false);
    assert_eq!(cluster.get("/api/v1/alarms"), alarms);
    let rows = [("a", 9, 2), ("a", 10, 2), ("b", 11, 1), ("a", 12, 2)];
    for server in [&single, &cluster] {
        assert_eq!(server.send(Method::DELETE, &hold, "", "").0, 204);
        post(server, &rows.map(|(service, time, x)| row(service, time, x)).join("\n"));
    }
    for (request, expected) in [("pair", &[1, 11][..]), ("block", &[5, 12]), ("held", &[7]), ("fire", &[2])] {
        let matches = cluster.matches(request, expected.len());
        assert_eq!(ends(&matches), expected, "{request}");
        assert_eq!(each(&json!(matches), "id"), each(&json!(single.matches(request, expected.len())), "id"));
        let counted =
            || cluster.get(&format!("/api/v1/requests/{request}"))["instances"][0]["matches"].clone();
        eventually("the count of matches", || (counted() == expected.len()).then_some(()));
    }
    cluster.put("/api/v1/outputs", json!({"enabled": true}));
    assert_eq!(ends(&pager.answered(200, 2).iter().map(|call| call.json()).collect::<Vec<_>>()), [1, 11]);
    let tapped: Vec<_> = tap.answered(200, 4).iter().map(|call| call.json()).collect();
    assert_eq!(
        each(&json!(tapped), "time"),
        each(&single.get("/api/v1/services/b/readings")["readings"], "time")
    );
}

#[test]
fn peers_stay_behind_and_their_services_are_down() {
    let (near, far) = (region(0..0, ""), region(1..2, "detect slow: speed@s1 < 20"));
    connect(&near, "far", &far, json!({"import": ["slow*"]}));
    let status = |server: &Server| {
        let services = server.get("/api/v1/services");
        let is_imported = |one: &&Value| one["id"] == "peer/far/slow";
        Some(services["services"].as_array()?.iter().find(is_imported)?["live"]["status"].clone())
    };
    eventually("the import", || status(&near).filter(|status| status == "up"));
    back_up(&near);
    let broker = NatsCluster::single();
    let (has_succeeded, said) = command(&near, &broker, "restore whole");
    assert!(has_succeeded && said.contains("a cluster has no peers") && said.contains("down: far"), "{said}");
    let cluster = join(&broker, "both", "");
    assert_eq!((status(&cluster), cluster.notices("peer_down").len()), (Some(json!("down")), 1));
}
