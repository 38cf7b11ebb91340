//! What shedding drops, and what it must not.

use eventloom_model::{Duration, Metric};
use eventloom_runtime::{Cause, Measure, NoticeKind, Shedding, State};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{PATTERNS, Row, Server, request, stream, trace};
use crate::rig::sensor;

const RULES: [Shedding; 5] = [
    Shedding::Interval { length: Duration(500), most: 2 },
    Shedding::Count { after: 1 },
    Shedding::Probability(0.5),
    Shedding::Probability(1.0),
    Shedding::Semantic(0.7),
];

fn both() -> [String; 2] {
    [sensor("a", 0.9), sensor("b", 0.9)]
}

fn steady(service: &'static str, every: i64, count: i64) -> Vec<Row> {
    (0..count).map(|n| (service, n * every, 1.0)).collect()
}

#[test]
fn each_rule_sheds_what_it_says() {
    let kept = |rule| {
        let mut server = Server::new(0, &both(), "detect r: v@a > 0");
        server.escalate(stream("a"), Measure::Shed(rule));
        server.play(&steady("a", 100, 1_000)).go(101_000);
        assert_eq!(server.ledger().shed, 1_000 - server.ends("r").len() as u64);
        server.ends("r")
    };
    assert_eq!(
        kept(Shedding::Interval { length: Duration(1_000), most: 2 })[..5],
        [0, 100, 1_000, 1_100, 2_000]
    );
    assert_eq!(kept(Shedding::Count { after: 2 })[..5], [0, 100, 300, 400, 600]);
    assert!((650..750).contains(&kept(Shedding::Probability(0.3)).len()));
}

#[test]
fn shedding_invents_no_match_and_harms_no_other_request() {
    let mut lost = 0;
    for (seed, pattern) in (0..).zip(PATTERNS.iter().cycle().take(3 * PATTERNS.len())) {
        // The twin shares every operator, and may even reuse the request.
        let (requests, rows) = (format!("detect r: {pattern}\ndetect twin: {pattern}"), trace(seed));
        let mut exact = Server::new(0, &both(), &requests);
        exact.play(&rows).go(30_000);
        assert!(!exact.ends("r").is_empty(), "{pattern}");
        for (rule, targets) in
            RULES.iter().flat_map(|r| [(r, vec![request("r")]), (r, vec![stream("a"), stream("b")])])
        {
            let (mut server, is_alone) = (Server::new(0, &both(), &requests), targets.len() == 1);
            server.play(&rows[..50]);
            let ids: Vec<_> =
                targets.into_iter().map(|one| server.escalate(one, Measure::Shed(*rule))).collect();
            server.play(&rows[50..300]);
            ids.into_iter()
                .for_each(|id| server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap());
            server.play(&rows[300..]).go(30_000);
            let (found, all) = (server.end_set("r"), exact.end_set("r"));
            assert!(found.is_subset(&all), "{pattern} under {rule:?} invents {:?}", &found - &all);
            assert_eq!(found.len(), server.ends("r").len(), "{pattern} under {rule:?}");
            assert!(
                all.range(rows[300].1 + 2_500..).all(|end| found.contains(end)),
                "{pattern} after {rule:?}"
            );
            assert!(!is_alone || server.ends("twin") == exact.ends("twin"), "{pattern} under {rule:?}");
            lost += all.len() - found.len();
        }
    }
    assert!(lost > 5_000, "only {lost} matches were shed");
}

#[test]
fn a_request_that_comes_later_does_not_inherit_a_sampled_window() {
    let mut server = Server::new(0, &both(), "detect r: avg(v@a over 10s) > 5");
    server.escalate(stream("a"), Measure::Shed(Shedding::Count { after: 1 }));
    // The sample holds the zeros, and the whole has an average of 10.
    server.play(&(0..20).map(|n| ("a", n * 100, (n % 2 * 20) as f64)).collect::<Vec<_>>());
    server.rig.submit("detect calm: seq(v@b > 0, no avg(v@a over 10s) > 5 for 1s)");
    server.play(&[("b", 2_000, 1.0), ("a", 2_500, 0.0)]).go(5_000);
    assert_eq!(server.ends("calm"), [0; 0]);
}

#[test]
fn shedding_does_not_clear_an_alarm_or_silence_a_source() {
    let services = [sensor("a", 0.9).replacen('{', r#"{"period": "100ms", "#, 1)];
    let mut server = Server::new(0, &services, "detect r: v@a > 5 clear after 1s");
    server.escalate(stream("a"), Measure::Shed(Shedding::Probability(1.0)));
    server.play(&(0..100).map(|n| ("a", n * 100, if n % 5 == 0 { 9.0 } else { 0.0 })).collect::<Vec<_>>());
    assert_eq!(server.ledger().shed, 80);
    assert_eq!(server.rig.node.alarms().map(|alarm| alarm.cleared).collect::<Vec<_>>(), [None]);
    assert_eq!(server.rig.noticed(NoticeKind::Down), []);
}

#[test]
fn shedding_a_stream_lowers_its_completeness_and_moves_a_request_to_a_stand_in() {
    let service =
        |id, accuracy| sensor(id, accuracy).replace(r#""qos": {"#, r#""qos": {"completeness": 1, "#);
    let mut server = Server::new(
        0,
        &[service("a1", 0.99), service("a2", 0.9)],
        "detect r: v@a > 0 require completeness >= 90%",
    );
    let id = server.escalate(stream("a1"), Measure::Shed(Shedding::Count { after: 1 }));
    server.play(&steady("a1", 10, 200));
    let completeness =
        |server: &Server| server.rig.node.catalog().quality(server.rig.id("a1"))[Metric::Completeness];
    assert!((completeness(&server) - 0.5).abs() < 0.03, "{}", completeness(&server));
    assert_eq!((server.rig.members("r").as_str(), server.rig.plans[1].cause), ("a2", Cause::Quality));
    server.rig.node.at(server.rig.now).overload().stop_escalation(id).unwrap();
    assert_eq!(completeness(server.go(3_000)), 1.0);
}

#[test]
fn shedding_for_a_request_lowers_only_its_own_completeness() {
    let service = sensor("a", 0.9).replace(r#""qos": {"#, r#""qos": {"completeness": 1, "#);
    let bound = "v@a > 0 require completeness >= 90%";
    let mut server = Server::new(0, &[service], &format!("detect r: {bound}\ndetect other: {bound}"));
    let id = server.escalate(request("r"), Measure::Shed(Shedding::Count { after: 3 }));
    server.play(&steady("a", 10, 400)).go(4_500);
    let shown =
        |name| server.rig.node.status().instances(name).next().unwrap().figures[Metric::Completeness].value;
    assert_eq!((shown("r"), shown("other")), (0.75, 1.0));
    assert_eq!((server.rig.state("r"), server.rig.state("other")), (State::Degraded, State::Ok));
    let shed = |name| server.rig.node.accounts().request_ledger(name).shed;
    assert_eq!((shed("r"), shed("other"), server.ledger().shed), (100, 0, 0));
    server.rig.node.at(server.rig.now).overload().pause_escalation(id, true).unwrap();
    assert_eq!(server.go(5_000).rig.state("r"), State::Ok);
}

#[test]
fn shedding_leaves_no_gap_that_would_pass_for_an_outage() {
    let service = sensor("a", 0.9).replacen('{', r#"{"period": "10ms", "#, 1);
    let mut server = Server::new(0, &[service], "detect r: v@a > 0 for 500ms");
    server.escalate(request("r"), Measure::Shed(Shedding::Probability(1.0)));
    server.play(&steady("a", 10, 400)).go(5_000);
    assert_eq!((server.ledger().shed, server.ends("r").len()), (200, 175));
}

#[test]
fn semantic_shedding_learns_which_values_match() {
    // Every reading passes both conditions. Only the `where` tells them apart.
    let requests = "detect r: seq(v@a > 0 as x, v@a > 0 as y) within 200ms where y - x > 80";
    let mut random = StdRng::seed_from_u64(1);
    let mut value = || match random.gen_range(0..100) {
        0..3 => 5.0,
        3..6 => 95.0,
        _ => random.gen_range(40.0..60.0),
    };
    let rows: Vec<Row> = (0..10_000).map(|n| ("a", n * 5, value())).collect();
    let run = |rule: Option<Shedding>| {
        let mut server = Server::new(0, &both(), requests);
        rule.map(|rule| server.escalate(request("r"), Measure::Shed(rule)));
        server.play(&rows).go(51_000);
        (server.ends("r").len() as f64, server.ledger().shed)
    };
    let (all, semantic, blind) =
        (run(None), run(Some(Shedding::Semantic(0.7))), run(Some(Shedding::Probability(0.7))));
    assert!([semantic.1, blind.1].iter().all(|shed| (6_700..7_300).contains(shed)), "{semantic:?} {blind:?}");
    assert!(semantic.0 / all.0 > 0.97 && blind.0 / all.0 < 0.3, "{all:?} {semantic:?} {blind:?}");
}
