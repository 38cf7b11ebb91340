//! Figure 2 of the ACEIS paper on three servers: region A is congested when its parts B and C are.

use std::ops::Range;

use reqwest::Method;
use serde_json::json;

use crate::program::{Server, eventually};
use crate::regions::{ALL, assert_as_run, await_members, await_peer, connect, feed, kill, region};
use crate::town::{TEXT, each};

const A: &str = "detect a: all(speed@s1 < 20 as first, speed@s2 < 20, speed@s3 < 20, speed@s4 < 20,
    speed@s5 < 20 as last) within 1m";
const B: &str = "detect b: all(speed@s1 < 20 as first, speed@s2 < 20) within 1m";
const C: &str = "detect c: all(speed@s3 < 20, speed@s4 < 20, speed@s5 < 20 as last) within 2m";
const IN_B: Range<u32> = 1..3;
const IN_C: Range<u32> = 3..6;
const REUSING: [&str; 2] = ["peer/east/b", "peer/west/c"];
const AROUND_C: [&str; 4] = ["peer/east/b", "s3", "s4", "s5"];

/// `own` are the streets whose readings A gets too.
fn figure_2(own: Range<u32>, timeout_of_c: &str) -> [Server; 3] {
    let [a, b, c] = [region(own, ""), region(IN_B, B), region(IN_C, C)];
    connect(&a, "east", &b, json!({"timeout": "30s"}));
    connect(&a, "west", &c, json!({"timeout": timeout_of_c}));
    a.post("/api/v1/requests", TEXT, A);
    [a, b, c]
}

#[test]
fn region_a_reuses_b_and_c_and_loses_nothing_when_c_is_killed() {
    let [a, b, mut c] = figure_2(ALL, "30s");
    await_members(&a, "a", &REUSING);
    // Each has its readings at another time. Only their progress keeps A from closing too early.
    for step in (0..80).step_by(20) {
        feed(&b, IN_B, step..step + 20);
        feed(&a, ALL, step..step + 20);
        (step..step + 20).step_by(2).for_each(|step| feed(&c, IN_C, step..step + 2));
    }
    a.matches("a", 10);
    feed(&a, ALL, 80..140);
    feed(&b, IN_B, 80..140);
    feed(&c, IN_C, 80..100);
    let _port = kill(&mut c);
    await_members(&a, "a", &AROUND_C);
    feed(&a, ALL, 140..200);
    feed(&b, IN_B, 140..200);

    let found = assert_as_run(&a, "a", A, 200);
    assert_eq!(each(&found[0]["evidence"], "service").iter().filter(|id| REUSING.contains(id)).count(), 2);
    assert_eq!((&found[0]["plan"], &found[found.len() - 1]["plan"]), (&json!(1), &json!(2)));
    assert_eq!(each(&json!(a.notices("peer_down")), "subject"), ["peers/west"]);
    let attention = &a.get("/api/v1/overview")["attention"];
    let mut concerns = each(attention, "kind").into_iter().zip(each(attention, "subject"));
    assert!(concerns.any(|concern| concern == ("peer", "west")), "{attention}");
    assert_eq!([a.notices("down"), a.notices("gap")], [[], []].map(Vec::<serde_json::Value>::from));
}

#[test]
fn a_peer_that_hangs_is_composed_around_and_is_a_candidate_again_when_it_wakes() {
    let [a, b, c] = figure_2(ALL, "3s");
    for (server, streets) in [(&a, ALL), (&b, IN_B), (&c, IN_C)] {
        feed(server, streets, 0..60);
    }
    c.signal("STOP");
    feed(&a, ALL, 60..120);
    feed(&b, IN_B, 60..120);
    assert_eq!(await_peer(&a, "west", "down")["detail"], "it has sent nothing for 3s");
    await_members(&a, "a", &AROUND_C);

    // It never gets the readings that it missed, with which some of A's next matches begin.
    c.signal("CONT");
    await_peer(&a, "west", "up");
    a.post("/api/v1/qos", TEXT, r#"{"service": "s4", "accuracy": 0.1}"#);
    let strict = format!("{A} require accuracy >= 90%");
    assert_eq!(a.send(Method::PUT, "/api/v1/requests/a", TEXT, &strict).0, 200);
    await_members(&a, "a", &REUSING);
    for (server, streets) in [(&a, ALL), (&b, IN_B), (&c, IN_C)] {
        feed(server, streets, 120..200);
    }
    assert_as_run(&a, "a", A, 200);
    assert_eq!(a.notices("peer_up").len(), a.notices("peer_down").len());
}

#[test]
fn with_no_sensors_of_its_own_a_goes_on_by_cursor_after_either_side_is_killed() {
    let [mut a, b, mut c] = figure_2(0..0, "30s");
    feed(&b, IN_B, 0..50);
    feed(&c, IN_C, 0..50);
    a.matches("a", 5);
    a.kill();
    feed(&b, IN_B, 50..120);
    feed(&c, IN_C, 50..120);
    a.restart();
    assert_as_run(&a, "a", A, 120);

    let _port = kill(&mut c);
    eventually("A to be blind", || (a.get("/api/v1/requests/a")["state"] == "blind").then_some(()));
    c.restart();
    feed(&c, IN_C, 120..200);
    connect(&a, "west", &c, json!({"timeout": "30s"}));
    feed(&b, IN_B, 120..200);
    assert_as_run(&a, "a", A, 200);
    assert_eq!(a.get("/api/v1/requests/a")["state"], "ok");

    let taken = a.get("/api/v1/services/peer%2Fwest%2Fc/readings?limit=10000");
    assert_eq!(each(&taken["readings"], "time"), each(&json!(c.matches("c", 0)), "end"));
    assert!(a.notices("gap").is_empty());
}

#[test]
fn two_servers_that_import_each_other_never_feed_a_request_with_itself() {
    let [one, other] = [region(IN_B, B), region(IN_B, "")];
    connect(&other, "one", &one, json!({"timeout": "30s"}));
    connect(&one, "other", &other, json!({"timeout": "30s"}));
    other.post("/api/v1/requests", TEXT, B);
    await_members(&other, "b", &["peer/one/b"]);
    eventually("the offer", || (await_peer(&one, "other", "up")["services"] == 1).then_some(()));
    for server in [&one, &other] {
        feed(server, IN_B, 0..100);
    }

    // The other's offer is alive and fits, but rests on this very request.
    one.post("/api/v1/qos", TEXT, r#"{"service": "s1", "status": "down"}"#);
    await_members(&other, "b", &["s1", "s2"]);
    let request = one.get("/api/v1/requests/b");
    assert_eq!((&request["state"], &request["members"]), (&json!("blind"), &json!(["s1", "s2"])));
    feed(&other, IN_B, 100..200);
    assert_as_run(&other, "b", B, 200);
}
