//! Current values and local time on a real server: through retention, a kill and a cluster.

use serde_json::{Value, json};

use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, folder};

const SERVICES: &str = r#"{"id": "switch", "feature": "pump", "observes": ["running"]}
    {"id": "meter", "feature": "pump", "observes": {"flow": {"unit": "L/min"}}, "constants": {"least": 5}}"#;
const DRY: &str = "# The pump must not run dry.\ndetect dry:\n  running@pump == true and flow@pump < least@pump for 2 min as on # Seal!";

fn post(server: &Server, service: &str, rows: impl IntoIterator<Item = (u64, Value)>) {
    let field = if service == "switch" { "running" } else { "flow" };
    let row = |(second, value)| {
        format!("{}\n", json!({"service": service, "time": 1_700_000_000 + second, field: value}))
    };
    server.post("/api/v1/events", "application/json", &rows.into_iter().map(row).collect::<String>());
}

#[test]
fn a_current_value_outlives_retention_and_a_kill() {
    let config = folder(&[("c.toml", "[storage]\nlog_size = \"4KiB\"")]);
    let mut server = Server::start_in(config, &["--config", "c.toml"]);
    server.post("/api/v1/services", "application/json", SERVICES);
    server.post("/api/v1/requests", "text/plain", DRY);
    post(&server, "switch", [(0, json!(true))]);
    for batch in 0..30 {
        let noise = |second: u64| 9 + (second.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 12);
        post(
            &server,
            "meter",
            (batch * 50..batch * 50 + 50).map(|second| (10 * second, json!(noise(second)))),
        );
    }
    eventually("the switch's reading to be dropped", || {
        (server.get("/api/v1/services/switch/readings")["readings"] == json!([])).then_some(())
    });
    server.restart();
    post(&server, "meter", [(15_000, json!(1)), (15_200, json!(9))]);

    let found = &server.matches("dry", 1)[0];
    assert_eq!((&found["start"], &found["values"]), (&json!("2023-11-15T02:23:20Z"), &json!({"on": true})));
    let evidence: Vec<_> =
        found["evidence"].as_array().unwrap().iter().map(|one| (&one["time"], &one["unit"])).collect();
    assert_eq!(
        evidence,
        [(&json!("2023-11-14T22:13:20Z"), &Value::Null), (&found["start"], &json!("L/min"))]
    );
    assert_eq!(server.get("/api/v1/requests/dry")["text"], DRY);
    assert_eq!(server.notices("gap"), Vec::<Value>::new());
}

#[test]
fn the_same_request_in_other_words_is_no_conflict_and_only_an_edit_rewords_it() {
    let server = Server::start(&[]);
    server.post("/api/v1/services", "application/json", SERVICES);
    let (first, second) =
        ("detect low: flow@pump < 5 for 2 min", "# Ask the shift lead.\ndetect low: flow@pump < 5 for 120s");
    server.post("/api/v1/requests", "text/plain", first);
    post(&server, "meter", [(0, json!(1))]);
    assert_eq!(server.post("/api/v1/requests", "text/plain", second)["text"], first);
    assert_eq!(server.post("/api/v1/requests?replace=true", "text/plain", second)["text"], second);
    post(&server, "meter", [(200, json!(9))]);
    assert_eq!(server.matches("low", 1)[0]["start"], "2023-11-14T22:13:20Z");
}

#[test]
fn a_successor_in_a_cluster_knows_the_current_values_and_the_local_day() {
    let broker = NatsCluster::single();
    let (gateway, mut worker) =
        (Server::join(&broker, "g", "gateway", ""), Server::join(&broker, "w1", "worker", ""));
    let daily = "detect daily: duration(running@pump == true per 1d) as seconds zone \"Asia/Tokyo\"";
    gateway.post("/api/v1/services", "application/json", SERVICES);
    gateway.post("/api/v1/requests", "text/plain", &format!("{DRY}\n{daily}"));
    post(&gateway, "switch", [(0, json!(true))]);
    post(&gateway, "meter", [(10, json!(1)), (200, json!(9))]);
    gateway.matches("dry", 1);

    worker.kill();
    let _successor = Server::join(&broker, "w2", "worker", "");
    post(&gateway, "meter", [(50_000, json!(1)), (50_200, json!(9))]);
    post(&gateway, "switch", [(70_000, json!(false))]);
    assert_eq!(gateway.matches("dry", 2)[1]["start"], "2023-11-15T12:06:40Z");
    let day = &gateway.matches("daily", 1)[0];
    assert_eq!((&day["end"], &day["values"]), (&json!("2023-11-15T15:00:00Z"), &json!({"seconds": 60_400})));
    assert_eq!(day["units"], json!({"seconds": "s"}));
}
