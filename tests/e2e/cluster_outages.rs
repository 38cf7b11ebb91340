//! What a cluster says and does while some of its own processes are away.

use serde_json::{Value, json};

use crate::cluster_storage::{join, settle};
use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually};
use crate::town::each;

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
