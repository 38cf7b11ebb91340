//! A lost link, such as a broker, is not charged to the sensors behind it.

use eventloom_runtime::{NoticeKind, State};

use crate::rig::Rig;

/// `a` has a period of 10 s and `b` has none. Their link is lost at 5.
fn cut_off() -> Rig {
    let services = [r#"{"id": "a", "observes": "v", "period": "10s"}"#, r#"{"id": "b", "observes": "v"}"#];
    let mut rig = Rig::live(&services.map(str::to_owned), "detect on-a: v@a > 5\ndetect on-b: v@b > 5");
    rig.send(0, "a", 0.0);
    rig.send(0, "b", 0.0);
    let behind = [rig.id("a"), rig.id("b")];
    let now = rig.go(5).now;
    rig.node.handle_link_lost(now, &behind);
    rig
}

fn restore(rig: &mut Rig, second: i64) {
    let behind = [rig.id("a"), rig.id("b")];
    let now = rig.go(second).now;
    rig.node.handle_link_restored(now, &behind);
}

fn states(rig: &mut Rig, second: i64) -> [State; 2] {
    rig.until(second);
    [rig.state("on-a"), rig.state("on-b")]
}

#[test]
fn requests_go_blind_and_only_a_sensor_that_stays_away_is_reported() {
    let mut rig = cut_off();
    assert_eq!(states(&mut rig, 29), [State::Ok, State::Ok]);
    assert_eq!(states(&mut rig, 30), [State::Blind, State::Ok]);
    assert_eq!(states(&mut rig, 35), [State::Blind, State::Blind]);
    restore(&mut rig, 500);
    assert_eq!(states(&mut rig, 501), [State::Ok, State::Ok]);
    assert_eq!(states(&mut rig, 1_000), [State::Blind, State::Ok]);
    assert_eq!(rig.noticed(NoticeKind::Down), [("a", 530)]);
    assert_eq!(rig.noticed(NoticeKind::Up), []);
}

#[test]
fn a_sensor_that_has_another_way_answers_for_itself() {
    let mut rig = cut_off();
    rig.send(10, "a", 0.0);
    rig.send(10, "b", 0.0);
    assert_eq!(states(&mut rig, 100), [State::Blind, State::Ok]);
    assert_eq!(rig.noticed(NoticeKind::Down), [("a", 40)]);
}

#[test]
fn a_short_loss_changes_nothing() {
    let mut rig = cut_off();
    restore(&mut rig, 25);
    (40..200).step_by(10).for_each(|second| _ = rig.send(second, "a", 0.0));
    assert!(rig.states.iter().all(|change| change.state == State::Ok));
    assert_eq!(rig.notices, []);
}
