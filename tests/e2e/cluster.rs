//! A cluster's API: any gateway answers any call, as one server would.

use std::sync::Barrier;

use reqwest::Method;
use serde_json::{Value, json};

use crate::brokers::Broker;
use crate::nats_cluster::NatsCluster;
use crate::program::{Server, eventually, folder, now};
use crate::receiver::Receiver;
use crate::town::{JSON, TEXT};

/// The leader, another gateway, and two workers.
fn cluster(nats: &NatsCluster, config: &str) -> [Server; 4] {
    let leader = Server::join(nats, "a", "gateway", config);
    eventually("a steward", || leader.log().contains("becomes the leader").then_some(()));
    let [b, c, d] = [("b", "gateway"), ("c", "worker"), ("d", "worker")]
        .map(|(name, role)| Server::join(nats, name, role, config));
    [leader, b, c, d]
}

fn until(server: &Server, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    eventually(&format!("{value} at {path}{pointer}"), || {
        let reply: Value = server.call(Method::GET, path).send().ok()?.json().ok()?;
        (reply.pointer(pointer) == Some(&value)).then_some(reply)
    })
}

fn heat(server: &Server, service: &str, second: u64, heat: u32) -> Value {
    let row = json!({"service": service, "time": 1_767_225_600 + second, "heat": heat});
    server.post("/api/v1/events", JSON, &row.to_string())
}

fn describe(server: &Server) {
    let service = |id, feature, accuracy| json!({"id": id, "feature": feature, "observes": "heat", "qos": {"accuracy": accuracy}});
    let services =
        json!([service("probe", "lab", 0.99), service("spare", "lab", 0.95), service("hall", "hall", 0.99)]);
    server.post("/api/v1/services", JSON, &services.to_string());
}

#[test]
fn what_one_gateway_has_acknowledged_the_next_call_sees_at_another() {
    let nats = NatsCluster::single();
    let [a, b, worker, _other] = cluster(&nats, "");
    describe(&b);
    let request = "detect hot for each $room: heat@$room > 30 require accuracy >= 90% clear after 1h";
    assert_eq!(a.post("/api/v1/requests", TEXT, request)["members"], json!(["hall", "probe"]));
    a.put("/api/v1/mappings/celsius", json!({"service": "{sensor}"}));
    let row = r#"{"sensor": "probe", "time": 1767225600, "heat": 31}"#;
    assert_eq!(b.post("/api/v1/events?mapping=celsius", JSON, row)["accepted"], 1);
    assert_eq!(b.matches("hot", 1), a.matches("hot", 1));

    b.post("/api/v1/qos", JSON, r#"{"service": "probe", "accuracy": 0.5}"#);
    let adapted = until(&a, "/api/v1/requests/hot", "/members", json!(["hall", "spare"]));
    assert_eq!([&adapted["plans"][2]["cause"], &adapted["plans"][2]["step"]], ["quality", "local"]);
    assert_eq!(b.get("/api/v1/requests/hot")["plans"], adapted["plans"]);
    b.put("/api/v1/services/spare/mode", json!({"mode": "excluded"}));
    until(&b, "/api/v1/requests/hot", "/state", "degraded");

    let alarm = until(&b, "/api/v1/alarms", "/total", 1)["alarms"][0]["id"].take();
    b.post(
        &format!("/api/v1/alarms/{}/acknowledge", alarm.as_str().unwrap()),
        JSON,
        r#"{"by": "night shift"}"#,
    );
    until(&b, "/api/v1/alarms", "/alarms/0/acknowledged/by", "night shift");
    assert_eq!(a.get("/api/v1/requests/hot/alarms"), b.get("/api/v1/requests/hot/alarms"));

    // A new request of the same name has neither the old one's matches nor its cursors.
    assert_eq!(b.send(Method::DELETE, "/api/v1/requests/hot", TEXT, "").0, 204);
    assert_eq!(a.send(Method::GET, "/api/v1/requests/hot", TEXT, "").0, 404);
    b.post("/api/v1/requests", TEXT, "detect hot: heat@hall > 40");
    heat(&a, "hall", 1, 41);
    let page = until(&b, "/api/v1/requests/hot/matches", "/next", "1");
    assert_eq!(page["matches"][0]["evidence"][0]["value"], 41);

    let (status, refusal) = worker.send(Method::GET, "/api/v1/requests", TEXT, "");
    assert_eq!((status, &refusal["remedy"]), (404, &json!("call one of the cluster's gateways")));
    assert_eq!(worker.get("/api/v1/cluster")["nodes"].as_array().unwrap().len(), 4);
}

#[test]
fn of_two_conflicting_requests_at_two_gateways_one_wins() {
    let nats = NatsCluster::single();
    let [a, b, _c, _d] = cluster(&nats, "");
    describe(&a);
    for round in 0..5 {
        let start = Barrier::new(2);
        let submit = |gateway: &Server, limit: u32| {
            start.wait();
            gateway
                .send(Method::POST, "/api/v1/requests", TEXT, &format!("detect r{round}: heat@lab > {limit}"))
                .0
        };
        let statuses = std::thread::scope(|scope| {
            [scope.spawn(|| submit(&a, 10)), scope.spawn(|| submit(&b, 20))].map(|call| call.join().unwrap())
        });
        assert!(statuses == [201, 409] || statuses == [409, 201], "{statuses:?}");
        let winner = if statuses[0] == 201 { "> 10" } else { "> 20" };
        for gateway in [&a, &b] {
            let text = gateway.get(&format!("/api/v1/requests/r{round}"))["text"].take();
            assert!(text.as_str().unwrap().contains(winner), "{text}");
        }
    }
}

#[test]
fn a_leader_that_was_frozen_cannot_undo_its_successors_change() {
    let nats = NatsCluster::single();
    let [a, b, _c, _d] = cluster(&nats, "");
    describe(&a);
    a.signal("STOP");
    let stale = std::thread::scope(|scope| {
        let stale =
            scope.spawn(|| a.send(Method::POST, "/api/v1/requests", TEXT, "detect hot: heat@lab > 10").0);
        eventually("a new steward", || b.log().contains("gateway b becomes the leader").then_some(()));
        eventually("its change", || {
            (b.send(Method::POST, "/api/v1/requests", TEXT, "detect hot: heat@lab > 20").0 < 300)
                .then_some(())
        });
        a.signal("CONT");
        stale.join().unwrap()
    });
    assert!([409, 503].contains(&stale), "{stale}");
    until(&a, "/api/v1/requests/hot", "/text", "detect hot: heat@lab > 20");
    [(0, 15), (1, 25)].into_iter().for_each(|(second, value)| _ = heat(&a, "probe", second, value));
    assert_eq!(b.matches("hot", 1)[0]["evidence"][0]["value"], 25);
}

#[test]
fn a_change_that_is_larger_than_a_message_reaches_the_leader_and_comes_back() {
    let nats = NatsCluster::with(1, "max_payload: 65536");
    let [a, b, _c, _d] = cluster(&nats, "");
    let id = |number: u32| format!("{}-{number}", "long".repeat(50));
    let services: Value = (0..400).map(|number| json!({"id": id(number), "observes": "heat"})).collect();
    assert_eq!(
        b.post("/api/v1/services", JSON, &services.to_string())["services"].as_array().unwrap().len(),
        400
    );
    assert_eq!(a.get("/api/v1/services")["services"], b.get("/api/v1/services")["services"]);
}

#[test]
fn a_relayed_call_keeps_its_callers_limits() {
    let secrets = folder(&[("root", &"root".repeat(8)), ("north", &"north".repeat(8))]);
    let token = |name: &str, rest| {
        format!("[tokens.{name}]\nsecret = {{ file = {:?} }}\n{rest}\n", secrets.path().join(name))
    };
    let config = token("root", "role = \"admin\"")
        + &token("north", "role = \"operator\"\nstreams = [\"services/*\", \"requests/north-*\"]");
    let nats = NatsCluster::single();
    let [mut a, mut b, worker, _d] = cluster(&nats, &config);
    a.use_token(&"root".repeat(8));
    describe(&a);
    let submit = |gateway: &Server, name| {
        gateway.send(Method::POST, "/api/v1/requests", TEXT, &format!("detect {name}: heat@lab > 1")).0
    };
    assert_eq!(submit(&b, "north-1"), 401);
    b.use_token(&"north".repeat(8));
    assert_eq!([submit(&b, "south-1"), submit(&b, "north-1")], [403, 201]);
    assert_eq!(["/metrics", "/healthz"].map(|path| worker.send(Method::GET, path, TEXT, "").0), [401, 200]);
}

#[test]
fn a_source_and_a_subscription_run_once_and_move_with_the_leader() {
    let (nats, bus, receiver) = (NatsCluster::single(), Broker::nats(), Receiver::answering(200));
    let config = format!("[server]\nallow_hosts = [\"{}\"]\n{}", receiver.host, bus.config("city"));
    let [mut a, b, _c, _d] = cluster(&nats, &config);
    describe(&b);
    b.post("/api/v1/requests", TEXT, "detect hot: heat@hall > 30");
    b.put("/api/v1/subscriptions/pager", json!({"stream": "requests/hot", "url": receiver.url()}));
    b.put("/api/v1/sources/all", json!({"broker": "city", "topic": "city.heat"}));
    // With no time of its own, each copy that a process took would be a reading.
    let publish = |value: u32| {
        until(&b, "/api/v1/sources/all", "/live/status", "up");
        bus.client().publish("city.heat", &json!({"service": "hall", "heat": value}).to_string());
    };
    publish(31);
    receiver.answered(200, 1);
    a.terminate();
    assert!(a.exit_status().success());
    publish(32);
    let values =
        |matches: Vec<Value>| Value::from_iter(matches.iter().map(|one| one["evidence"][0]["value"].clone()));
    // The new leader repeats a delivery whose cursor the old one had not yet stored.
    let delivered = eventually("both deliveries", || {
        let mut entries: Vec<_> = receiver.answered(200, 2).iter().map(|call| call.json()).collect();
        entries.dedup_by_key(|entry| entry["id"].clone());
        (entries.len() > 1).then_some(entries)
    });
    assert_eq!(values(delivered), json!([31, 32]));
    assert_eq!(values(b.matches("hot", 2)), json!([31, 32]));
}

#[test]
fn a_lost_link_blinds_a_request_at_every_gateway_and_is_one_incident() {
    let (nats, mut bus) = (NatsCluster::single(), Broker::nats());
    let [a, b, _c, _d] = cluster(&nats, &bus.config("city"));
    a.post("/api/v1/services", JSON, r#"{"id": "hall", "observes": "heat", "period": "2s"}"#);
    a.post("/api/v1/requests", TEXT, "detect hot: heat@hall > 30");
    a.put("/api/v1/sources/all", json!({"broker": "city", "topic": "city.heat"}));
    until(&a, "/api/v1/sources/all", "/live/status", "up");
    bus.client().publish("city.heat", r#"{"service": "hall", "heat": 31}"#);
    b.matches("hot", 1);
    let before = b.get("/api/v1/notices?after=now")["next"].take();
    bus.stop();
    until(&b, "/api/v1/requests/hot", "/state", "blind");
    let notices = b.get(&format!("/api/v1/notices?after={}", before.as_str().unwrap()))["notices"].take();
    let count = |kind| notices.as_array().unwrap().iter().filter(|notice| notice["type"] == kind).count();
    assert_eq!([count("source_down"), count("down")], [1, 0], "{notices}");
}

#[test]
fn a_broker_that_is_away_proves_no_absence_and_kills_no_sensor() {
    let mut nats = NatsCluster::single();
    let server = Server::join(&nats, "a", "both", "");
    server.post("/api/v1/services", JSON, r#"{"id": "pump", "observes": ["start", "flow"], "period": "2s"}"#);
    server.post(
        "/api/v1/requests",
        TEXT,
        "detect dry: seq(start@pump == true, no flow@pump > 0 for 5s) within 1m",
    );
    let row = |time: u64, field: &str, value: Value| {
        json!({"service": "pump", "time": time, field: value}).to_string()
    };
    let started = now();
    server.post("/api/v1/events", JSON, &row(started, "start", true.into()));
    let before = server.get("/api/v1/notices?after=now")["next"].take();
    nats.kill(0);
    std::thread::sleep(std::time::Duration::from_secs(7));
    nats.restart(0);
    let post = |row: String| {
        eventually("the broker", || {
            (server.send(Method::POST, "/api/v1/events", JSON, &row).0 == 200).then_some(())
        })
    };
    post(row(started + 1_000, "flow", 1.into()));
    let notices =
        server.get(&format!("/api/v1/notices?after={}", before.as_str().unwrap()))["notices"].take();
    assert!(notices.as_array().unwrap().iter().all(|notice| notice["type"] != "down"), "{notices}");

    // A true absence still fires in silence.
    let again = now();
    post(row(again, "start", true.into()));
    let matches = server.matches("dry", 1);
    assert_eq!(matches[0]["start"], eventloom_model::Timestamp(again as i64).to_string(), "{matches:?}");
}

#[test]
fn a_reading_that_only_a_worker_finds_fault_with_is_told_of() {
    let nats = NatsCluster::single();
    let server = Server::join(&nats, "a", "both", "");
    describe(&server);
    server.post("/api/v1/requests", TEXT, "detect hot: all(heat@lab > 30, heat@hall > 30) within 1m");
    assert_eq!(
        server.post("/api/v1/events", JSON, r#"{"service": "probe", "time": 1767225600, "heat": "warm"}"#)["invalid"],
        1
    );
    heat(&server, "hall", 1_000_000, 31);
    assert_eq!(heat(&server, "probe", 0, 31)["accepted"], 1);
    let notice = eventually("a notice", || server.notices("set_aside").into_iter().next());
    assert!(notice["detail"].as_str().unwrap().contains("(too late); the first was from probe"), "{notice}");
}

#[test]
fn all_is_there_after_every_process_has_been_replaced() {
    let nats = NatsCluster::single();
    let mut server = Server::join(&nats, "a", "both", "");
    describe(&server);
    server.post("/api/v1/requests", TEXT, "detect rise: seq(heat@hall < 10, heat@hall > 30) within 1m");
    [(0, 5), (1, 31), (100, 5)]
        .into_iter()
        .for_each(|(second, value)| _ = heat(&server, "hall", second, value));
    let first = server.matches("rise", 1);
    server.restart();
    heat(&server, "hall", 1, 31);
    heat(&server, "hall", 101, 32);
    let matches = server.matches("rise", 2);
    assert_eq!(
        (&matches[..1], &matches[1]["start"], matches.len()),
        (&first[..], &json!("2026-01-01T00:01:40Z"), 2)
    );
    assert_eq!(
        std::fs::read_dir(server.folder.path()).unwrap().count(),
        1,
        "it keeps nothing beside its settings"
    );
}

#[test]
fn a_process_stops_and_says_why_when_the_broker_has_lost_what_it_acknowledged() {
    let mut nats = NatsCluster::single();
    let mut server = Server::join(&nats, "a", "both", "");
    describe(&server);
    server.post("/api/v1/requests", TEXT, "detect hot: heat@hall > 30");
    let (store, earlier) = (nats.store(0), nats.store(0).with_extension("earlier"));
    nats.kill(0);
    assert!(std::process::Command::new("cp").arg("-R").args([&store, &earlier]).status().unwrap().success());
    nats.restart(0);
    heat(&server, "hall", 0, 31);
    server.matches("hot", 1);

    nats.kill(0);
    std::fs::remove_dir_all(&store).and_then(|()| std::fs::rename(earlier, store)).unwrap();
    nats.restart(0);
    assert_eq!(server.exit_status().code(), Some(1));
    eventually("the reason", || server.log().contains("the broker has lost entry").then_some(()));
    server.restart();
    heat(&server, "hall", 1, 32);
    assert_eq!(server.matches("hot", 1)[0]["evidence"][0]["value"], 32);
}
