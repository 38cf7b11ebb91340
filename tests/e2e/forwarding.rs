//! The `forward` strategy on two real servers: instances go to a peer and return, and the matches stay those of `run`.

use std::ops::Range;

use reqwest::Method;
use serde_json::{Value, json};

use crate::overload::ledger;
use crate::program::{Server, eventually, folder};
use crate::regions::{ALL, assert_as_run, connect, feed, kill, notices, readings, region, sensors, signal};
use crate::town::{self, JSON, TEXT};

/// A mean, blocks by count, a sequence with a `where`, and an absence between steps: each needs its past.
const REQUEST: &str = "detect odd for each $street: any(
    avg(speed@$street over 5m) < 22 as mean,
    sum(speed@$street per 7) > 200 as block,
    seq(speed@$street > 20 mph as before, speed@$street < 10 as after) within 2m where before - after > 15,
    seq(speed@$street < 8, no speed@$street > 40, speed@$street < 8) within 3m)";

/// The owner has had its first readings, and its escalation has this route.
fn forwarding(peer: &Server, timeout: &str, share: f64) -> (Server, String) {
    let owner = region(ALL, REQUEST);
    connect(&owner, "spare", peer, json!({"import": [], "forward": true, "timeout": timeout}));
    feed(&owner, ALL, 0..31);
    let order = json!({"request": "odd", "strategy": "forward", "share": share});
    let escalation = owner.post("/api/v1/escalations", JSON, &order.to_string());
    (owner, format!("/api/v1/escalations/{}", escalation["id"]))
}

fn await_forwarded(owner: &Server, count: Value) {
    eventually(&format!("{count} instances to be away"), || {
        (owner.get("/api/v1/peers/spare")["live"]["forwarded"] == count).then_some(())
    });
}

fn await_guests(peer: &Server, count: usize) {
    eventually(&format!("{count} guests"), || {
        let metrics = peer.call(Method::GET, "/metrics").send().unwrap().text().unwrap();
        metrics.lines().any(|line| line == format!("eventloom_guests {count}")).then_some(())
    });
}

fn feed_slowly(owner: &Server, steps: Range<u32>) {
    steps.step_by(10).for_each(|step| feed(owner, ALL, step..step + 10));
}

fn check(owner: &Server, steps: u32) -> Vec<Value> {
    assert_as_run(owner, "odd", REQUEST, steps)
}

#[test]
fn instances_go_out_warm_and_return_when_the_escalation_stops() {
    let peer = region(0..0, "");
    let (owner, escalation) = forwarding(&peer, "30s", 1.0);
    await_forwarded(&owner, json!(5));
    await_guests(&peer, 5);
    feed_slowly(&owner, 31..101);
    let found = check(&owner, 101);
    let last = &found[found.len() - 1];
    assert_eq!((&last["request"], &last["evidence"][0]["service"]), (&json!("odd"), &last["key"]));
    eventually("each reading to be counted as forwarded", || {
        (owner.get("/api/v1/load")["total"]["events"]["forwarded"] == 350).then_some(())
    });

    feed(&owner, ALL, 101..131);
    assert_eq!(owner.send(Method::DELETE, &escalation, TEXT, "").0, 204);
    feed_slowly(&owner, 131..201);
    check(&owner, 201);
    await_guests(&peer, 0);
    assert_eq!(
        (notices(&owner, "forwarding"), peer.get("/api/v1/requests")),
        (vec![], json!({"requests": []}))
    );
}

#[test]
fn the_controller_forwards_by_itself_and_every_reading_is_accounted_for() {
    let (peer, files) = (region(0..0, ""), folder(&[("own.toml", "[overload]\ncapacity = 20")]));
    let owner = Server::start_in(files, &["--config", "own.toml", "--allow-host", "127.0.0.1"]);
    owner.post("/api/v1/services", JSON, &sensors(ALL));
    owner.post("/api/v1/requests", TEXT, &format!("{REQUEST} overload forward"));
    connect(&owner, "spare", &peer, json!({"import": [], "forward": true, "timeout": "30s"}));
    let mut sent = 0;
    for step in (0..201).step_by(3) {
        eventually("the readings to be taken", || {
            sent += 15;
            (owner.send(Method::POST, "/api/v1/events", JSON, &readings(ALL, step..step + 3)).0 == 200)
                .then_some(())
        });
    }
    check(&owner, 201);
    let [_, _, _, forwarded, shed, _] = ledger(&owner, sent);
    assert!(forwarded > 0 && shed == 0, "{forwarded} forwarded and {shed} shed");
}

#[test]
fn a_peer_that_dies_with_readings_unanswered_costs_no_match_and_is_used_again() {
    let mut peer = region(0..0, "");
    let (owner, _) = forwarding(&peer, "30s", 1.0);
    await_forwarded(&owner, json!(5));
    feed_slowly(&owner, 31..61);
    signal(&peer, "STOP");
    feed_slowly(&owner, 61..101);
    let _port = kill(&mut peer);
    check(&owner, 101);
    assert!(
        notices(&owner, "forwarding")[0]["detail"]
            .as_str()
            .unwrap()
            .starts_with("the 5 instances forwarded to this peer run locally again")
    );

    peer.restart();
    connect(&owner, "spare", &peer, json!({"import": [], "forward": true, "timeout": "30s"}));
    await_forwarded(&owner, json!(5));
    feed_slowly(&owner, 101..201);
    check(&owner, 201);
}

#[test]
fn a_peer_that_hangs_is_given_up_and_drops_the_guests_that_it_had() {
    let peer = region(0..0, "");
    let (owner, _) = forwarding(&peer, "2s", 0.5);
    await_forwarded(&owner, json!(3));
    signal(&peer, "STOP");
    feed_slowly(&owner, 31..101);
    await_forwarded(&owner, Value::Null);
    check(&owner, 101);
    signal(&peer, "CONT");
    await_forwarded(&owner, json!(3));
    feed_slowly(&owner, 101..201);
    check(&owner, 201);
    drop(owner);
    await_guests(&peer, 0);
}

#[test]
fn an_owner_that_is_killed_gives_what_its_peer_owed_and_forwards_again() {
    let peer = region(0..0, "");
    let (mut owner, _) = forwarding(&peer, "30s", 1.0);
    await_forwarded(&owner, json!(5));
    feed_slowly(&owner, 31..61);
    signal(&peer, "STOP");
    feed_slowly(&owner, 61..101);
    owner.restart();
    signal(&peer, "CONT");
    await_forwarded(&owner, json!(5));
    feed_slowly(&owner, 101..201);
    check(&owner, 201);
}

#[test]
fn what_a_peer_has_no_room_for_stays_here_and_says_so() {
    let peer = town::configured("[limits]\nguests = 2");
    let (owner, _) = forwarding(&peer, "30s", 1.0);
    await_forwarded(&owner, json!(2));
    feed_slowly(&owner, 31..201);
    check(&owner, 201);
    let told = notices(&owner, "forwarding");
    assert!(told.len() == 1 && told[0]["detail"].as_str().unwrap().contains("[limits]"), "{told:?}");
}

#[test]
fn nothing_is_forwarded_to_a_peer_that_is_only_imported_from() {
    let (owner, peer) = (region(ALL, REQUEST), region(0..0, ""));
    connect(&owner, "spare", &peer, json!({}));
    let (status, reply) =
        owner.send(Method::POST, "/api/v1/escalations", JSON, r#"{"request": "odd", "strategy": "forward"}"#);
    assert!(status == 400 && reply["remedy"].as_str().unwrap().contains("--forward"), "{reply}");
}
