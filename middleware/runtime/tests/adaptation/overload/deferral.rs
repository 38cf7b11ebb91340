//! Deferral and refusal change when a match is found, and nothing else.

use eventloom_model::Duration;
use eventloom_runtime::{Measure, NoticeKind, Pace, Settings, State};

use super::{PATTERNS, Row, Server, request, stream, trace};
use crate::rig::sensor;

fn defer(newest_first: bool, rate: u32) -> Measure {
    Measure::Defer { newest_first, rate: Some(rate) }
}

fn every(period: &str, id: &str, accuracy: f64) -> String {
    sensor(id, accuracy).replacen('{', &format!(r#"{{"period": "{period}", "#), 1)
}

#[test]
fn deferral_gives_the_same_matches_and_none_is_late() {
    let services = [sensor("a", 0.9), sensor("b", 0.9)];
    for (seed, pattern) in (0..).zip(PATTERNS) {
        let (requests, rows) = (format!("detect r: {pattern}"), trace(seed));
        let mut exact = Server::new(0, &services, &requests);
        exact.play(&rows).go(30_000);
        for (target, newest_first, rate) in [
            (request("r"), false, 5),
            (request("r"), true, 0),
            (stream("a"), false, 0),
            (stream("a"), true, 4),
        ] {
            let mut server = Server::new(0, &services, &requests);
            let id = server.play(&rows[..50]).escalate(target, defer(newest_first, rate));
            assert!(server.play(&rows[50..300]).ledger().deferred > 30, "{pattern}");
            server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
            server.play(&rows[300..]).go(30_000);
            let sorted = |server: &Server| {
                let mut matches = server.rig.matches.clone();
                matches.sort_by_key(|found| found.end);
                matches
            };
            assert_eq!(sorted(&server), sorted(&exact), "{pattern}, {newest_first}, {rate}");
            assert!(newest_first || server.ends("r").is_sorted(), "{pattern}");
            assert_eq!(server.ledger().deferred, 0);
        }
    }
}

#[test]
fn the_newest_come_first_even_from_beyond_the_lateness_limit() {
    let settings = Settings { lateness: Duration::seconds(1), ..Settings::new(Pace::Live) };
    let mut server = Server::with(settings, &[sensor("a", 0.9)], "detect r: v@a > 0");
    let id = server.escalate(request("r"), defer(true, 0));
    let rows: Vec<Row> = (0..60).map(|n| ("a", n * 1_000, 1.0)).collect();
    server.play(&rows).go(60_000);
    server.rig.node.at(server.rig.now).overload().replace_escalation(id, defer(true, 10)).unwrap();
    assert!((29..=31).contains(&server.go(63_000).ends("r").len()), "{:?}", server.ends("r"));
    // The very newest waits for its instant to close.
    let ends = server.go(70_000).ends("r");
    assert!(ends.len() == 60 && ends[1..].is_sorted_by(|a, b| a > b), "{ends:?}");
    assert!(server.rig.matches.iter().all(|found| !found.recovered));
}

#[test]
fn a_deferred_source_is_not_silent_and_its_delay_is_not_its_fault() {
    let services = [every("100ms", "a1", 0.99), every("100ms", "a2", 0.9)];
    let mut server = Server::new(0, &services, "detect r: v@a > 0 require latency <= 1s");
    let rows: Vec<Row> = (0..200).flat_map(|n| [("a1", n * 100, 1.0), ("a2", n * 100, 1.0)]).collect();
    let id = server.play(&rows[..20]).escalate(stream("a1"), defer(false, 0));
    assert_eq!(server.play(&rows[20..300]).rig.state("r"), State::Degraded);
    server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
    server.play(&rows[300..]).go(20_000);
    assert_eq!((server.rig.noticed(NoticeKind::Down), server.rig.plans.len()), (vec![], 1));
    assert_eq!((server.ends("r").len(), server.rig.state("r")), (200, State::Ok));
    assert_eq!(server.go(21_000).rig.noticed(NoticeKind::Down).len(), 2, "a real silence is still seen");
}

#[test]
fn a_refused_reading_is_waited_for_but_not_for_ever() {
    let services = [sensor("a", 0.9), sensor("b", 0.9)];
    for retries in [true, false] {
        let mut server = Server::new(0, &services, "detect r: seq(v@a > 0, no v@b > 0 for 500ms)");
        let id = server.escalate(stream("b"), Measure::Refuse);
        server.play(&[("a", 0, 1.0)]);
        assert_eq!(server.go(200).post(&[("b", 200, 1.0)]), Some(Duration::seconds(1)));
        server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
        if retries {
            assert_eq!(server.go(1_200).post(&[("b", 200, 1.0)]), None);
        }
        assert_eq!(server.go(10_000).ends("r").len(), usize::from(!retries));
    }
}

#[test]
fn a_full_backlog_refuses_and_a_deletion_ends_its_escalation() {
    let settings = Settings { backlog_size: 6_000, ..Settings::new(Pace::Live) };
    let mut server = Server::with(settings, &[sensor("a", 0.9)], "detect r: v@a > 0");
    server.escalate(request("r"), defer(false, 0));
    (0..150).for_each(|n| _ = server.go(n).post(&[("a", n, 1.0)]));
    assert_eq!((server.ledger().deferred, server.ledger().refused), (100, 50));
    server.rig.delete("r");
    assert_eq!(
        (server.go(1_000).ledger().deferred, server.rig.node.accounts().escalations().count()),
        (0, 0)
    );
}

#[test]
fn an_instance_is_held_no_longer_than_the_lateness_limit() {
    let settings = Settings { lateness: Duration::seconds(5), ..Settings::new(Pace::Live) };
    let services = [sensor("a", 0.9), sensor("b", 0.9)];
    let mut server = Server::with(settings, &services, "detect r: all(v@a > 0, v@b > 0) within 1s");
    server.escalate(stream("a"), defer(false, 0));
    server.play(&[("a", 0, 1.0)]).play(&(1..40).map(|n| ("b", n * 100, 1.0)).collect::<Vec<_>>());
    assert_eq!(server.ends("r").len(), 0);
    server.play(&(40..60).map(|n| ("b", n * 100, 1.0)).collect::<Vec<_>>());
    assert_eq!(server.ends("r").len(), 10);
}

#[test]
fn a_request_that_is_deferred_does_not_delay_another_on_its_streams() {
    let services = [sensor("a", 0.9), sensor("b", 0.9)];
    for (seed, pattern) in (0..).zip(PATTERNS) {
        let (requests, rows) = (format!("detect r: {pattern}\ndetect twin: {pattern}"), trace(seed));
        let mut exact = Server::new(0, &services, &requests);
        exact.play(&rows).go(30_000);
        for rate in [0, 5] {
            let mut server = Server::new(0, &services, &requests);
            let id = server.play(&rows[..50]).escalate(request("r"), defer(false, rate));
            assert!(
                server.play(&rows[50..300]).rig.node.accounts().request_ledger("r").deferred > 30,
                "{pattern}"
            );
            assert!(server.ends("r").len() < server.ends("twin").len(), "{pattern}");
            server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
            server.play(&rows[300..]).go(30_000);
            assert_eq!(server.ends("r"), exact.ends("r"), "{pattern}, {rate}");
            assert_eq!(
                (server.ends("twin"), server.slowest("twin")),
                (exact.ends("twin"), exact.slowest("twin"))
            );
            assert!(server.rig.matches.iter().all(|found| !found.recovered), "{pattern}");
            assert_eq!(
                server.rig.node.accounts().operators(),
                exact.rig.node.accounts().operators(),
                "{pattern} is shared again"
            );
        }
    }
}

#[test]
fn a_request_lags_no_further_than_the_log_reaches() {
    let settings = Settings { log_budget: 400, ..Settings::new(Pace::Live) };
    let mut server = Server::with(settings, &[sensor("a", 0.9)], "detect r: v@a > 0\ndetect other: v@a > 0");
    let id = server.escalate(request("r"), defer(false, 0));
    server.play(&(0..2_000).map(|n| ("a", n * 10, 1.0)).collect::<Vec<_>>());
    assert!((150..=200).contains(&server.rig.node.accounts().request_ledger("r").deferred));
    server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
    assert_eq!(server.go(21_000).ends("r").len(), 2_000);
}
