//! What the controller chooses, and when it lets go.

use std::ops::Range;

use eventloom_model::{Duration, Metric};
use eventloom_runtime::{Cause, Measure, NoticeKind, Pace, Settings, Shedding, State};

use super::{Row, Server};
use crate::rig::sensor;

const CAPACITY: u32 = 1_000;

fn sensors(ids: &[&str]) -> Vec<String> {
    ids.iter().map(|id| sensor(id, 0.9).replace(r#""qos": {"#, r#""qos": {"completeness": 1, "#)).collect()
}

/// The 100 ms before `millis`, at so many readings a second. One value in twenty is over 94.
fn batch(service: &'static str, millis: i64, rate: i64) -> Vec<Row> {
    let numbers = (millis - 100) * rate / 1_000..millis * rate / 1_000;
    numbers.map(|n| (service, n * 1_000 / rate + 1, (n * 37 % 100) as f64 + n as f64 * 1e-7)).collect()
}

/// Each stream has a sender of its own, which gives up a batch that is refused. Gives how many each was.
fn flood(server: &mut Server, seconds: Range<i64>, rates: &[(&'static str, i64)]) -> Vec<usize> {
    let mut refusals = vec![0; rates.len()];
    for millis in (seconds.start * 10 + 1..=seconds.end * 10).map(|tenth| tenth * 100) {
        for (&(service, rate), refused) in rates.iter().zip(&mut refusals) {
            *refused += usize::from(server.go(millis).post(&batch(service, millis, rate)).is_some());
        }
    }
    refusals
}

/// Field fault 18.
#[test]
fn a_critical_request_keeps_all_its_matches_beside_a_flood_of_three_times_capacity() {
    let requests = "
        detect vital: seq(v@a > 80, no v@a < 5 for 60ms) wait 100ms priority critical require latency <= 500ms
        detect patient: seq(v@b > 94, v@b < 10) within 1s wait 100ms overload defer
        detect lossy: v@c > 94 priority low overload shed
        detect plain: v@d > 94";
    let rates = [("b", 1_000), ("c", 1_000), ("d", 900), ("a", 100)];
    let settings = Settings { log_budget: 4_000, ..Settings::new(Pace::Live) };
    let services = sensors(&["a", "b", "c", "d"]);
    let mut exact = Server::with(settings, &services, requests);
    let mut server =
        Server::with(Settings { capacity: CAPACITY.try_into().ok(), ..settings }, &services, requests);
    flood(&mut exact, 0..30, &rates);
    let refusals = flood(&mut server, 0..30, &rates);

    let ledger = server.ledger();
    assert_eq!((ledger.received, refusals[0], refusals[3]), (90_000, 0, 0));
    assert!(ledger.deferred > 10_000 && ledger.refused > 10_000 && ledger.shed > 10_000, "{ledger:?}");
    assert!(ledger.processed + ledger.prefiltered <= 33_000, "{ledger:?}");
    assert!(server.rig.node.status().logged() < 5_000, "{}", server.rig.node.status().logged());
    assert_eq!((server.measures("vital"), server.measures("plain")), (vec![], vec![Measure::Refuse]));

    exact.go(120_000);
    server.go(120_000);
    assert!(exact.ends("vital").len() > 100);
    assert_eq!(server.ends("vital"), exact.ends("vital"));
    assert_eq!(server.slowest("vital"), exact.slowest("vital"));
    assert_eq!(server.ends("patient"), exact.ends("patient"));
    assert!(server.end_set("lossy").is_subset(&exact.end_set("lossy")));
    assert_eq!((server.ledger().deferred, server.rig.node.accounts().escalations().count()), (0, 0));
    assert_eq!(server.rig.noticed(NoticeKind::Gap), []);
}

#[test]
fn by_default_nothing_is_shed_and_a_sender_that_tries_again_loses_nothing() {
    let requests = "detect r: seq(v@a > 94, no v@a < 1 for 40ms)";
    let (mut exact, mut server) =
        (Server::new(0, &sensors(&["a"]), requests), Server::new(CAPACITY, &sensors(&["a"]), requests));
    let (mut now, mut refusals) = (0, 0);
    for millis in (1..=100).map(|tenth| tenth * 100) {
        exact.post(&batch("a", millis, 1_000));
        now += 33;
        while let Some(pause) = server.go(now).post(&batch("a", millis, 1_000)) {
            (now, refusals) = (now + pause.0, refusals + 1);
        }
    }
    assert!(refusals > 3 && now < 10_000, "{refusals} refusals until {now}");
    assert_eq!(server.go(30_000).ends("r"), exact.go(30_000).ends("r"));
    assert_eq!(server.ledger().shed, 0);
}

#[test]
fn it_defers_first_then_sheds_within_the_latency_bound_and_lets_go_once() {
    let requests = "detect r: v@a > 94 require latency <= 2s overload shed";
    let (mut exact, mut server) =
        (Server::new(0, &sensors(&["a"]), requests), Server::new(CAPACITY, &sensors(&["a"]), requests));
    for server in [&mut exact, &mut server] {
        assert_eq!(flood(server, 0..30, &[("a", 3_000)]), [0]);
    }
    let [Measure::Shed(Shedding::Semantic(share))] = server.measures("r")[..] else {
        panic!("{:?}", server.news("r"))
    };
    assert!((0.66..0.8).contains(&share), "{share}");
    for server in [&mut exact, &mut server] {
        flood(server, 30..60, &[("a", 300)]);
    }
    assert_eq!(server.end_set("r"), exact.end_set("r"));
    assert!(server.slowest("r") < Duration::seconds(2));
    let steps = ["deferral begins", "least likely to match begins", "deferral begins", "which ends deferral"];
    assert!(
        server.news("r").len() == 4 && server.news("r").iter().zip(steps).all(|(a, b)| a.ends_with(b)),
        "{:?}",
        server.news("r")
    );
}

#[test]
fn it_sheds_no_more_than_the_completeness_bound_allows() {
    let mut server = Server::new(
        CAPACITY,
        &sensors(&["a"]),
        "detect r: v@a > 94 require completeness >= 60% overload shed random",
    );
    assert!(flood(&mut server, 0..30, &[("a", 3_000)])[0] > 50, "the rest is back-pressure");
    let completeness =
        server.rig.node.status().instances("r").next().unwrap().figures[Metric::Completeness].value;
    assert!((0.6..0.66).contains(&completeness), "{completeness}");
    assert!(server.rig.states.iter().all(|change| change.state == State::Ok));
}

#[test]
fn the_lowest_priority_and_the_stream_that_floods_give_way_first() {
    let requests = "detect high: v@a > 94 priority high\ndetect low: v@b > 94 priority low\ndetect flood: v@c > 94\ndetect quiet: v@d > 94";
    let mut server = Server::new(CAPACITY, &sensors(&["a", "b", "c", "d"]), requests);
    let refusals = flood(&mut server, 0..20, &[("b", 900), ("a", 600), ("d", 20)]);
    assert!(refusals[0] > 50 && refusals[1..] == [0, 0], "{refusals:?}");
    let refusals = flood(&mut server, 20..40, &[("c", 2_000), ("a", 600), ("d", 20)]);
    assert!(refusals[0] > 100 && refusals[1..] == [0, 0], "{refusals:?}");
    assert!(server.news("high").is_empty() && server.news("quiet").is_empty());
}

#[test]
fn a_batch_with_a_critical_reading_is_never_refused() {
    let requests = "detect vital: v@a > 0 priority critical\ndetect r: v@b > 94 overload refuse";
    let mut server = Server::new(CAPACITY, &sensors(&["a", "b"]), requests);
    for millis in (1..=100).map(|tenth| tenth * 100) {
        assert_eq!(
            server.go(millis).post(&[batch("b", millis, 3_000), vec![("a", millis, 1.0)]].concat()),
            None
        );
    }
    assert_eq!((server.go(10_010).ends("vital").len(), server.slowest("vital")), (100, Duration::ZERO));
}

#[test]
fn a_plan_with_less_bandwidth_comes_first_and_stays_while_the_flood_lasts() {
    let service = |id, accuracy, bandwidth| {
        sensor(id, accuracy).replace(r#""qos": {"#, &format!(r#""qos": {{"bandwidth": {bandwidth}, "#))
    };
    let services = [service("a1", 0.99, 1_000), service("a2", 0.92, 10), service("a3", 0.5, 1)];
    let mut server = Server::new(
        CAPACITY,
        &services,
        "detect r: v@a > 94 require accuracy >= 90% prefer accuracy 1 overload shed",
    );
    assert_eq!(flood(&mut server, 0..60, &[("a1", 3_000), ("a2", 10)]), [0, 0]);
    assert_eq!((server.rig.members("r").as_str(), server.measures("r")), ("a2", vec![Measure::Replan]));
    flood(&mut server, 60..80, &[("a1", 100), ("a2", 10)]);
    assert_eq!((server.rig.members("r").as_str(), server.measures("r")), ("a1", vec![]));
    assert_eq!(
        server.rig.plans.iter().map(|plan| plan.cause).collect::<Vec<_>>(),
        [Cause::Initial, Cause::Overload, Cause::Overload]
    );
    assert_eq!(server.ledger().shed, 0);
}

#[test]
fn a_load_that_comes_and_goes_does_not_make_it_swing() {
    let mut server = Server::new(CAPACITY, &sensors(&["a"]), "detect r: v@a > 94 overload defer");
    for start in (0..300).step_by(15) {
        flood(&mut server, start..start + 2, &[("a", 2_500)]);
        flood(&mut server, start + 2..start + 15, &[("a", 100)]);
    }
    assert!(server.news("r").len() <= 5, "twenty bursts gave {:?}", server.news("r"));
}

#[test]
fn an_operator_overrules_the_controller() {
    let mut server = Server::new(CAPACITY, &sensors(&["a"]), "detect r: v@a > 94 overload shed");
    flood(&mut server, 0..5, &[("a", 3_000)]);
    let (id, shed) = (server.rig.node.accounts().escalations().next().unwrap().id, server.ledger().shed);
    server.rig.node.at(server.rig.now).overload().pause_escalation(id, true).unwrap();
    assert!(flood(&mut server, 5..10, &[("a", 3_000)])[0] > 20);
    assert!(shed > 0 && server.ledger().shed == shed);
    assert!(server.rig.node.accounts().escalations().all(|one| one.is_paused && !one.is_automatic));
}

#[test]
fn lower_requests_give_way_on_a_stream_that_a_critical_one_reads() {
    let requests = "detect vital: v@a > 94 priority critical
        detect patient: seq(v@a > 94, v@a < 10) within 1s overload defer
        detect lossy: v@a > 94 overload shed random";
    let (mut exact, mut server) =
        (Server::new(0, &sensors(&["a"]), requests), Server::new(400, &sensors(&["a"]), requests));
    flood(&mut exact, 0..20, &[("a", 1_000)]);
    assert_eq!(flood(&mut server, 0..20, &[("a", 1_000)]), [0]);
    let ledger = |name| server.rig.node.accounts().request_ledger(name);
    assert!(ledger("patient").deferred > 5_000 && ledger("lossy").shed > 0, "{:?}", ledger("lossy"));
    for name in ["vital", "patient"] {
        assert_eq!(server.go(120_000).ends(name), exact.go(120_000).ends(name));
    }
    assert_eq!(
        (server.slowest("vital"), server.rig.node.accounts().escalations().count()),
        (exact.slowest("vital"), 0)
    );
}
