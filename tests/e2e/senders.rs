//! What real senders add to their calls, and what a service's first readings settle.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Method;
use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, folder, json_lines, run};
use crate::town::JSON;

const PROBE: &str = r#"{"id": "probe", "observes": "t"}"#;

pub fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn values(server: &Server) -> Value {
    let page = server.get("/api/v1/services/probe/readings");
    page["readings"].as_array().unwrap().iter().map(|reading| reading["values"]["t"].clone()).collect()
}

#[test]
fn a_senders_own_parameters_are_ignored_and_a_misspelt_one_of_ours_is_not() {
    let server = Server::start(&[]);
    server.post("/api/v1/services", JSON, PROBE);
    server.put("/api/v1/mappings/m", json!({"service": "{device.name}", "fields": {"t": "object.t"}}));
    let uplink = |t: u8| json!({"device": {"name": "probe"}, "object": {"t": t}}).to_string();
    server.post("/api/v1/events?mapping=m&event=up", JSON, &uplink(1));
    server.post(
        "/api/v1/events?subscriptionId=urn:ngsi-ld:Subscription:1",
        JSON,
        r#"{"id": "probe", "type": "P", "t": 2}"#,
    );
    server.post("/api/v1/events?service_id=probe", "application/x-www-form-urlencoded", "key=x&t=3");
    server.post("/api/v1/events?mapping=m&service_id=probe", JSON, r#"{"object": {"t": 4}}"#);
    for query in ["maping=m", "serviceId=probe", "mapping=m&mapping=n"] {
        let (status, problem) =
            server.send(Method::POST, &format!("/api/v1/events?{query}"), JSON, &uplink(9));
        assert_eq!(status, 400, "{query}: {problem}");
    }
    assert_eq!(values(&server), json!([1, 2, 3, 4]));
}

#[test]
fn a_gzip_body_is_unpacked_up_to_the_limit() {
    let server =
        Server::start_in(folder(&[("c.toml", "[limits]\nbody = \"1MiB\"")]), &["--config", "c.toml"]);
    let post = |route: &str, coding: &str, body: Vec<u8>| {
        let call = server.call(Method::POST, &format!("/api/v1/{route}")).header("content-encoding", coding);
        call.body(body).send().unwrap().status().as_u16()
    };
    let row = gzip("service,t\nprobe,1");
    assert_eq!(post("services", "gzip", gzip(PROBE)), 201);
    assert_eq!(post("events", "gzip", row.clone()), 200);
    assert_eq!(post("events", "identity", gzip("service,t\nprobe,2")), 200);
    assert_eq!(post("events", "gzip", row[..row.len() - 4].to_vec()), 400);
    assert_eq!(post("events", "br", row), 415);
    assert_eq!(post("events", "gzip", gzip(&" ".repeat(2 << 20))), 413);
    assert_eq!(values(&server), json!([1, 2]));
}

fn entity(kind: &str, second: u8, value: u8, unit: &str) -> String {
    let t = json!({"type": "Property", "value": value, "unitCode": unit, "observedAt": format!("2026-01-01T00:00:0{second}Z")});
    json!({"id": format!("urn:ngsi-ld:{kind}:probe"), "type": kind, "t": t}).to_string()
}

#[test]
fn the_first_iri_and_unit_hold_until_the_service_is_deleted() {
    let mut server = Server::start(&[]);
    server.post("/api/v1/services", JSON, PROBE);
    server.post("/api/v1/events/preview", JSON, &entity("Oven", 0, 220, "KEL"));
    server.post("/api/v1/events", JSON, &entity("Freezer", 1, 5, "CEL"));
    server.restart();
    assert_eq!(server.post("/api/v1/events", JSON, &entity("Oven", 2, 220, "CEL"))["unrouted"], 1);
    server.post("/api/v1/events", JSON, &entity("Freezer", 3, 68, "FAH"));
    assert_eq!(values(&server), json!([5, 20]));

    assert!(server.call(Method::DELETE, "/api/v1/services/probe").send().unwrap().status().is_success());
    server.restart();
    server.post("/api/v1/services", JSON, PROBE);
    server.post("/api/v1/events", JSON, &entity("Oven", 4, 68, "FAH"));
    assert_eq!(values(&server).as_array().unwrap().last().unwrap(), 68);
}

#[test]
fn what_one_gateway_has_learned_holds_on_the_others() {
    let nats = NatsCluster::single();
    let [first, second] = ["a", "b"].map(|name| Server::join(&nats, name, "gateway", ""));
    first.post("/api/v1/services", JSON, PROBE);
    eventually("the service", || {
        (second.post("/api/v1/events", JSON, &entity("Freezer", 1, 5, "CEL"))["accepted"] == 1).then_some(())
    });
    eventually("the binding", || {
        let preview = first.post("/api/v1/events/preview", JSON, &entity("Freezer", 2, 68, "FAH"));
        (preview["readings"][0]["values"]["t"] == 20).then_some(())
    });
}

#[test]
fn run_replay_and_publish_take_a_mapping() {
    let mapping = r#"{"time": ["[0]", "[1]"], "fields": {"t": {"path": "[2]", "unit": "Deg F"}}}"#;
    let files = [
        (
            "s.json",
            r#"{"id": "probe", "time": ["Day", "Clock"], "time_format": "%d.%m.%Y %H:%M", "observes": {"t": {"unit": "Cel"}}}"#,
        ),
        ("r.loom", "detect r: t@probe > 0 as t"),
        ("logger.json", mapping),
        (
            "own.json",
            r#"{"service": "probe", "time": {"path": "at", "format": "s"}, "fields": {"t": "data.t"}}"#,
        ),
        (
            "later.jsonl",
            "{\"at\": 1769843160, \"data\": {\"t\": 21}}\n{\"at\": 1769843220, \"data\": {\"t\": 22}}\n",
        ),
        ("last.csv", "31.01.2026;07:08;212"),
    ];
    let server = Server::start_in(folder(&files), &[]);
    let path = server.folder.path();
    std::fs::write(path.join("first.csv.gz"), gzip("31.01.2026;07:05;68")).unwrap();
    let inputs = "--mapping logger.json probe=first.csv.gz own.json=later.jsonl";
    let output = run(
        path,
        &format!("run --services s.json --request r.loom {}", inputs.replace("probe=", "--events probe=")),
    );
    let found: Vec<_> = json_lines(&output.stdout).iter().map(|one| one["values"]["t"].clone()).collect();
    assert_eq!(found, [20, 21, 22], "{}", String::from_utf8_lossy(&output.stderr));

    server.post("/api/v1/services", JSON, files[0].1);
    server.put("/api/v1/mappings/logger", serde_json::from_str(mapping).unwrap());
    for command in
        [&*format!("replay --speed max {inputs}"), "publish --mapping logger --service-id probe last.csv"]
    {
        let output = run(path, &format!("{command} --server {}", server.url));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert_eq!(values(&server), json!([20, 21, 22, 100]));
}
