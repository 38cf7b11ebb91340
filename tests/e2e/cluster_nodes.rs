//! What a cluster says of its nodes: in the API, the metrics, the overview and the client command.

use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::openapi::check;
use crate::program::{Server, eventually, run};

/// Its standard output, with single spaces, and its standard error.
fn list(server: &Server) -> (String, String) {
    let output = run(server.folder.path(), &format!("cluster --server {}", server.url));
    let words: Vec<_> =
        str::from_utf8(&output.stdout).unwrap().split(' ').filter(|word| !word.is_empty()).collect();
    (words.join(" "), String::from_utf8(output.stderr).unwrap())
}

fn await_concerns(server: &Server, wanted: &[(&str, &str)]) {
    eventually(&format!("the concerns {wanted:?}"), || {
        let overview = server.get("/api/v1/overview");
        let pair =
            |concern: &Value| ["kind", "subject"].map(|field| concern[field].as_str().unwrap().to_owned());
        let concerns = overview["attention"].as_array().unwrap().iter().map(pair);
        concerns.eq(wanted.iter().map(|(kind, subject)| [*kind, *subject])).then_some(())
    });
}

#[test]
fn a_workers_work_and_its_death_are_told_everywhere() {
    let mut nats = NatsCluster::single();
    let (front, mut back) =
        (Server::join(&nats, "front", "gateway", ""), Server::join(&nats, "back", "worker", ""));
    await_concerns(&front, &[]);
    assert_eq!(front.get("/")["cluster"], true);
    let document = front.get("/openapi.json");
    for server in [&front, &back] {
        check(&document, &document["components"]["schemas"]["Cluster"], &server.get("/api/v1/cluster"))
            .unwrap();
        assert!(server.metrics().contains("eventloom_cluster_node_partitions{node=\"back\"} 32\n"));
        let (table, warnings) = list(server);
        assert!(
            table.contains("\nback worker up 32 0 ") && table.contains("\nfront gateway up yes "),
            "{table}"
        );
        assert_eq!(warnings, "");
    }

    back.kill();
    await_concerns(&front, &[("unassigned", "eventloom"), ("silent", "back")]);
    assert!(front.metrics().contains("eventloom_cluster_node_up{node=\"back\"} 0\n"));
    assert!(front.metrics().contains("eventloom_cluster_unassigned_partitions 32\n"));
    assert_eq!(list(&front).1, "warning: no worker runs 32 of the 32 partitions\n");

    nats.kill(0);
    await_concerns(&front, &[("broker", "eventloom")]);
    assert!(list(&front).1.contains("front has lost its connection to the broker"));
}

#[test]
fn an_operator_forwards_a_request_to_a_named_worker() {
    let nats = NatsCluster::single();
    let (a, _b) = (Server::join(&nats, "a", "both", ""), Server::join(&nats, "b", "worker", ""));
    let lane = |number| json!({"id": format!("lane-{number}"), "class": "Lane", "feature": format!("lane-{number}"), "observes": "speed"});
    a.post("/api/v1/services", "application/json", &Value::from_iter((0..20).map(lane)).to_string());
    a.post("/api/v1/requests", "text/plain", "detect crawl for each $lane in Lane: speed@$lane < 5");
    let instances =
        || [0, 1].map(|node| a.get("/api/v1/cluster")["nodes"][node]["instances"].as_u64().unwrap_or(0));
    eventually("both to run some", || matches!(instances(), [1..20, 1..20]).then_some(()));
    let order = r#"{"request": "crawl", "strategy": "forward", "peer": "b", "share": 1}"#;
    eventually("the order to be taken", || {
        (a.send(Method::POST, "/api/v1/escalations", "application/json", order).0 == 201).then_some(())
    });
    eventually("b to run them all", || (instances() == [0, 20]).then_some(()));
}

#[test]
fn two_live_processes_of_one_name_are_warned_of() {
    let nats = NatsCluster::single();
    let twins = [Server::join(&nats, "twin", "worker", ""), Server::join(&nats, "twin", "worker", "")];
    eventually("the warning", || twins[0].log().contains("two live processes are named twin").then_some(()));
    assert_eq!(twins[0].metrics().matches("eventloom_cluster_node_up{").count(), 1);
}

#[test]
fn a_single_server_says_that_it_is_no_cluster() {
    let server = Server::start(&[]);
    assert_eq!(server.get("/")["cluster"], false);
    assert!(list(&server).1.contains("this is a single server"));
}
