//! Failure, healing, and what an operator can decide.

use eventloom_model::Status;
use eventloom_planner::Mode;
use eventloom_runtime::{Cause, NoticeKind, State};

use crate::rig::{Rig, accuracy, at, periodic, reading, seconds, sensor};

const BOUNDED: &str = "detect r: v@a > 0 require accuracy >= 90%";

fn published(rig: &Rig) -> Vec<(i64, State)> {
    rig.states.iter().map(|change| (seconds(change.time), change.state)).collect()
}

#[test]
fn degraded_and_blind_are_published_and_heal_by_themselves() {
    let mut rig = Rig::live(&[periodic("a1", 0.99)], BOUNDED);
    rig.send(0, "a1", 1.0);
    rig.go(5).update("a1", accuracy(0.5, None));
    rig.send(10, "a1", 1.0);
    rig.go(15).update("a1", accuracy(0.95, None));
    rig.send(20, "a1", 1.0);
    rig.send(100, "a1", 1.0);
    rig.until(100);
    assert_eq!(
        published(&rig),
        [(5, State::Degraded), (15, State::Ok), (50, State::Blind), (100, State::Ok)]
    );
    assert_eq!(rig.states[0].detail, "accuracy >= 90% is not met: the plan has 50%");
    assert_eq!(rig.states[2].detail, "no working service is available in place of a1");
    let states: Vec<_> = rig.matches.iter().map(|one| one.state).collect();
    assert_eq!(states, [State::Ok, State::Degraded, State::Ok, State::Ok]);
}

#[test]
fn a_new_or_recovered_service_is_tried_for_a_request_that_is_not_ok() {
    let mut rig = Rig::live(&[sensor("a1", 0.99), sensor("a2", 0.95)], BOUNDED);
    rig.announce("a2", Status::Down);
    rig.go(1).update("a1", accuracy(0.5, None));
    rig.go(2).announce("a2", Status::Up);
    rig.go(3).update("a2", accuracy(0.5, None));
    rig.go(4).register(&sensor("a3", 0.92));
    let changes: Vec<_> = rig.plans[1..].iter().map(|plan| (plan.cause, &*plan.members[0])).collect();
    assert_eq!(changes, [(Cause::Recovery, "a2"), (Cause::Registration, "a3")]);
    assert_eq!(published(&rig), [(1, State::Degraded), (2, State::Ok), (3, State::Degraded), (4, State::Ok)]);
}

#[test]
fn a_silent_stretch_is_filled_in_and_no_absence_is_concluded_from_it() {
    let services = [periodic("a1", 0.99), periodic("a2", 0.9)];
    let mut rig = Rig::live(&services, "detect r: v@a > 0\ndetect calm: v@a == 0 for 15s");
    rig.send(0, "a1", 0.0);
    rig.send(0, "a2", 0.0);
    (1..5).for_each(|step| _ = rig.send(step * 10, "a2", 1.0));
    assert_eq!((rig.until(40).ends("r"), rig.ends("calm")), (vec![10, 20, 30, 40], vec![]));
    assert_eq!(rig.matches.iter().map(|one| one.recovered).collect::<Vec<_>>(), [true, true, false, false]);
    assert_eq!((rig.plans[2].cause, rig.plans[2].takeover), (Cause::Silence, Some(at(0).next())));
}

#[test]
fn a_source_must_be_steady_before_a_plan_returns_to_it() {
    let services = [periodic("a1", 0.99), periodic("a2", 0.9)];
    let mut rig = Rig::live(&services, "detect r: v@a > 0 prefer accuracy 1 improve by 10%");
    for second in (0..=600).step_by(10) {
        // Two readings in every minute, and at last all.
        if second % 60 < 20 || second >= 540 {
            rig.send(second, "a1", 1.0);
        }
        rig.send(second, "a2", 1.0);
    }
    let changes: Vec<_> = rig.plans[1..].iter().map(|plan| (seconds(plan.time), &*plan.members[0])).collect();
    assert_eq!(changes, [(40, "a2"), (560, "a1")]);
    assert_eq!(rig.until(600).ends("r"), (0..=600).step_by(10).collect::<Vec<_>>());
}

#[test]
fn a_source_that_lags_far_behind_is_reported_once() {
    let mut rig = Rig::live(&[periodic("a1", 0.99), periodic("a2", 0.9)], "detect r: v@a > 0");
    rig.send(0, "a1", 1.0);
    for second in (0..200).step_by(10) {
        rig.send(second, "a2", 1.0);
        if second > 40 {
            rig.go(second + 5).post("a1", reading(second - 40, 1.0));
        }
    }
    assert_eq!(
        (rig.noticed(NoticeKind::Down), rig.noticed(NoticeKind::Up)),
        (vec![("a1", 30)], vec![("a1", 75)])
    );
    assert_eq!(rig.noticed(NoticeKind::Clock), [("a1", 75)]);
}

#[test]
fn a_degraded_request_does_not_trade_similar_sensors() {
    let mut rig = Rig::live(&[sensor("a1", 0.99), sensor("a2", 0.6)], BOUNDED);
    for second in 1..20 {
        rig.go(second).update("a1", accuracy(if second % 2 == 0 { 0.59 } else { 0.61 }, None));
    }
    assert_eq!(rig.until(20).plans.len(), 1);
    rig.update("a2", accuracy(0.8, None));
    assert_eq!((rig.until(21).members("r"), rig.state("r")), ("a2".into(), State::Degraded));
}

#[test]
fn a_pin_holds_against_the_bounds_but_not_against_death() {
    let mut rig = Rig::live(&[sensor("a1", 0.99), sensor("a2", 0.5)], BOUNDED);
    rig.set_mode("a2", Mode::Pinned);
    assert_eq!(
        (rig.members("r"), rig.state("r"), rig.plans[1].cause),
        ("a2".into(), State::Degraded, Cause::Operator)
    );
    rig.go(1).announce("a2", Status::Down);
    assert_eq!(rig.until(1).members("r"), "a1");
    rig.go(2).announce("a2", Status::Up);
    assert_eq!(rig.until(100).members("r"), "a2");
    rig.set_mode("a2", Mode::Normal);
    assert_eq!((rig.members("r"), rig.state("r")), ("a1".into(), State::Ok));
}

#[test]
fn an_excluded_source_is_still_watched_and_one_in_maintenance_is_not() {
    for (mode, reports) in [(Mode::Excluded, vec![("a1", 40)]), (Mode::Maintenance, vec![])] {
        let mut rig = Rig::live(&[periodic("a1", 0.99), sensor("a2", 0.95)], BOUNDED);
        rig.set_mode("a1", mode);
        rig.send(10, "a1", 1.0);
        rig.send(11, "a2", 1.0);
        assert_eq!((rig.until(100).members("r"), rig.ends("r")), ("a2".into(), vec![11]));
        assert_eq!(rig.noticed(NoticeKind::Down), reports);
        rig.set_mode("a2", mode);
        assert_eq!(rig.state("r"), State::Blind);
        rig.set_mode("a1", Mode::Normal);
        rig.send(110, "a1", 1.0);
        assert_eq!((rig.until(110).state("r"), rig.ends("r")), (State::Ok, vec![11, 110]));
    }
}

#[test]
fn for_each_follows_the_features_as_they_come_and_go() {
    let mut rig = Rig::live(&[sensor("a1", 1.0)], "detect r for each $f: v@$f > 0");
    rig.go(5).register(&sensor("b1", 1.0));
    rig.send(6, "b1", 1.0);
    rig.send(7, "a1", 1.0);
    rig.go(8).remove("a1");
    assert_eq!(rig.matches.iter().map(|one| one.key.as_deref()).collect::<Vec<_>>(), [Some("b"), Some("a")]);
    assert_eq!(
        (rig.node.status().instances("r").count(), rig.noticed(NoticeKind::NoInstance)),
        (1, vec![("r", 8)])
    );
}
