//! Kinds of silent fault that users of similar products report.

use eventloom_model::{Reading, Status, Timestamp, Value};
use eventloom_runtime::{Fate, NoticeKind, Rejection, State};

use crate::rig::{Rig, at, periodic, reading, sensor};

fn pair(request: &str) -> Rig {
    Rig::live(&[sensor("a1", 1.0), sensor("b1", 1.0)], request)
}

fn rejection(fate: Fate) -> Rejection {
    let Fate::SetAside(rejection) = fate else { panic!("{fate:?}") };
    *rejection
}

#[test]
fn an_absence_fires_on_time_when_no_input_follows() {
    let mut rig = pair("detect dry: seq(v@a == 1, no v@b > 0 for 30s) within 30s");
    rig.send(0, "a1", 1.0);
    rig.until(1_000);
    assert_eq!(rig.ends("dry"), [30]);
    assert_eq!(rig.delivered, [at(31)]);
}

#[test]
fn a_quiet_signal_does_not_hold_back_a_busy_one() {
    let mut rig = pair("detect either: any(v@a > 0, v@b > 0)");
    rig.send(0, "b1", 0.0);
    (1..50).for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.until(49);
    assert_eq!(rig.delivered, (1..50).map(at).collect::<Vec<_>>());
}

#[test]
fn a_held_condition_starts_again_after_a_contradiction() {
    let mut rig = pair(r#"detect ajar: v@a == "open" for 300s"#);
    for (second, word) in [(0, "open"), (100, "closed"), (200, "open")] {
        rig.go(second).post("a1", Reading::at(at(second), [Value::text(word)]));
    }
    assert_eq!(rig.until(2_000).ends("ajar"), [500]);
}

#[test]
fn of_many_sources_only_the_stopped_and_the_mute_are_reported() {
    let services: Vec<_> =
        (0..500).map(|n| format!(r#"{{"id": "s{n}", "observes": "v", "period": "20s"}}"#)).collect();
    let mut rig = Rig::live(&services, "detect high for each $s: v@$s > 5");
    rig.send(10, "s1", 0.0);
    for second in (10..300).step_by(20) {
        (2..500).for_each(|n| _ = rig.send(second, &format!("s{n}"), 0.0));
    }
    assert_eq!(rig.noticed(NoticeKind::Down), [("s0", 60), ("s1", 70)]);
    assert_eq!(rig.notices.len(), 2);
}

#[test]
fn a_reading_on_the_silence_limit_leaves_its_source_alive() {
    for timer_first in [false, true] {
        let mut rig = Rig::live(&[periodic("a1", 1.0)], "detect r: v@a > 0");
        rig.send(0, "a1", 1.0);
        if timer_first {
            rig.go(30).node.handle_time(at(30));
        }
        rig.send(30, "a1", 1.0);
        rig.until(35);
        assert_eq!(rig.noticed(NoticeKind::Down).len(), usize::from(timer_first));
        assert_eq!(rig.noticed(NoticeKind::Up), rig.noticed(NoticeKind::Down));
        assert_eq!((rig.state("r"), rig.ends("r")), (State::Ok, vec![0, 30]));
    }
}

#[test]
fn a_wild_clock_costs_only_its_own_reading() {
    let mut rig = pair("detect r: any(v@a > 0, v@b > 0)");
    rig.send(1, "a1", 1.0);
    let ahead = rig.go(2).post("b1", reading(86_400, 1.0));
    let ancient = rig.post("b1", Reading::at(Timestamp(5_000), [Value::number(1.0)]));
    assert!(matches!(rejection(ahead), Rejection::Ahead { .. }));
    assert!(matches!(rejection(ancient), Rejection::TooLate { .. }));
    rig.send(3, "a1", 1.0);
    rig.send(4, "b1", 1.0);
    assert_eq!(rig.until(5).ends("r"), [1, 3, 4]);
    assert!(rig.matches.iter().all(|one| !one.recovered));
}

#[test]
fn a_sequence_that_arrives_backwards_and_again_matches_once() {
    let mut rig = pair("detect r: seq(v@a > 0, v@b > 0) within 1m");
    rig.send(2, "b1", 1.0);
    assert_eq!(rig.go(4).post("a1", reading(1, 1.0)), Fate::Accepted);
    assert_eq!(rig.go(5).post("a1", reading(1, 1.0)), Fate::Duplicate);
    assert_eq!(rig.until(100).ends("r"), [2]);
    assert!(rig.matches[0].recovered);
}

#[test]
fn an_edit_keeps_the_half_match_and_a_deletion_ends_all() {
    let mut rig = pair("detect r: seq(v@a > 0, v@b > 30) within 1m");
    rig.send(1, "a1", 1.0);
    rig.go(2).submit("detect r: seq(v@a > 0, v@b > 40) within 1m");
    rig.send(3, "b1", 35.0);
    rig.send(4, "b1", 45.0);
    rig.go(6).delete("r");
    rig.send(7, "b1", 50.0);
    assert_eq!(rig.until(100).ends("r"), [4]);
    assert_eq!((rig.matches[0].start, rig.node.accounts().operators()), (at(1), 0));
}

#[test]
fn a_twin_completes_the_match_and_a_stray_message_does_not_switch_back() {
    let services = [periodic("a1", 0.99), periodic("a2", 0.9)];
    let mut rig =
        Rig::live(&services, "detect r: repeat(3, v@a > 5) within 1m prefer accuracy 1 improve by 1%");
    for second in (0..200).step_by(10) {
        let value = if second <= 20 { 9.0 } else { 0.0 };
        if second <= 10 || second == 100 {
            rig.send(second, "a1", value);
        }
        rig.send(second, "a2", value);
    }
    assert_eq!(rig.ends("r"), [20]);
    assert_eq!((rig.plans.len(), rig.members("r")), (2, "a2".into()));
}

#[test]
fn a_standby_that_first_speaks_after_the_death_completes_the_match() {
    let services = [periodic("a1", 0.99), r#"{"id": "a2", "feature": "a", "observes": "v"}"#.into()];
    let mut rig = Rig::live(&services, "detect r: repeat(3, v@a > 5) within 1m");
    rig.send(0, "a1", 9.0);
    rig.send(10, "a1", 9.0);
    rig.send(20, "a2", 9.0);
    assert_eq!(rig.until(100).ends("r"), [20]);
    assert_eq!((rig.matches[0].start, rig.members("r")), (at(0), "a2".into()));
}

#[test]
fn a_request_that_starts_on_a_standby_that_has_never_spoken_gives_its_matches_and_no_older() {
    let mut rig = Rig::live(&[sensor("a1", 0.99), sensor("a2", 0.9)], "detect other: v@a < 0");
    rig.send(0, "a1", 9.0);
    rig.go(5).announce("a1", Status::Down);
    rig.go(6).submit("detect r: v@a > 5");
    rig.send(10, "a2", 9.0);
    assert_eq!((rig.until(20).ends("r"), rig.members("r")), (vec![10], "a2".into()));
}

#[test]
fn a_fault_value_is_no_heat_and_the_twin_counts_in_its_own_unit() {
    let probe = r#"{"id": "a1", "feature": "a", "observes": {"v": {"unit": "Cel", "fault_values": [85]}}, "qos": {"accuracy": 0.99}}"#;
    let twin = r#"{"id": "a2", "feature": "a", "observes": {"v": {"unit": "°F"}}, "qos": {"accuracy": 0.9}}"#;
    let mut rig =
        Rig::live(&[probe.into(), twin.into()], "detect heat: v@a > 60\ndetect mild: v@a < 60 as degrees");
    assert!(matches!(rejection(rig.send(10, "a1", 85.0)), Rejection::Fault { .. }));
    rig.send(10, "a2", 70.0);
    rig.until(20);
    assert_eq!((rig.ends("heat"), rig.ends("mild")), (vec![], vec![10]));
    assert_eq!(rig.noticed(NoticeKind::Fault), [("a1", 10)]);
    assert!((rig.matches[0].values[0].1.as_number().unwrap() - 21.11).abs() < 0.01);
}

#[test]
fn a_twin_that_disagrees_does_not_hide_an_event() {
    let mut rig =
        Rig::live(&[periodic("a1", 0.99), periodic("a2", 0.9)], "detect r: v@a > 95 require accuracy >= 80%");
    for step in 0..100 {
        rig.send(step * 10, "a1", step as f64);
        rig.send(step * 10, "a2", 0.0);
    }
    assert_eq!(rig.until(990).ends("r"), [960, 970, 980, 990]);
    assert_eq!(rig.node.status().service(rig.id("a1")).agreement, Some(0.01));
    assert_eq!((rig.plans.len(), rig.node.status().condition(rig.id("a1"))), (1, "up"));
}
