//! Time that the server itself loses.

use eventloom_model::{Duration, Reading, Value};
use eventloom_runtime::{LONGEST_GAP, NoticeKind};

use crate::rig::{Rig, at, periodic, reading, seconds, sensor};

fn rig() -> Rig {
    let pattern = "detect r: seq(v@a > 0, no v@b > 0 for 25s)";
    let mut rig = Rig::live(&[periodic("a1", 0.9), periodic("b1", 0.9)], pattern);
    rig.send(0, "b1", 1.0);
    rig.send(1, "a1", 1.0);
    rig
}

/// The process stands still for so many seconds, and then runs for one.
fn stall(rig: &mut Rig, length: i64) {
    rig.node.handle_time(rig.now);
    rig.now = rig.now + Duration::seconds(length) + LONGEST_GAP;
    rig.node.handle_wakeup(rig.now);
    rig.advance(rig.now + LONGEST_GAP);
}

#[test]
fn readings_that_waited_out_a_stall_are_no_silence_in_whichever_order_they_come() {
    let mut rig = rig();
    stall(rig.go(2), 60);
    for service in ["a1", "b1"] {
        (1..=6).for_each(|step| _ = rig.post(service, reading(step * 10, 1.0)));
        rig.advance(rig.now + LONGEST_GAP);
    }
    rig.until(70);
    assert_eq!((rig.ends("r"), rig.noticed(NoticeKind::Down)), (vec![], vec![]));
}

#[test]
fn stalls_put_off_a_true_silence_by_their_length_and_never_hide_it() {
    let mut rig = rig();
    rig.go(2);
    while rig.now < at(100) {
        stall(&mut rig, 1);
    }
    assert_eq!(rig.ends("r"), [26]);
    assert!((60..=70).contains(&seconds(rig.delivered[0])), "{}", seconds(rig.delivered[0]));
    let down = rig.noticed(NoticeKind::Down);
    assert!(matches!(down[..], [("b1", 56..=62), ("a1", 58..=64)]), "{down:?}");
}

#[test]
fn a_backlog_that_is_read_out_of_order_invents_no_absence_and_no_low_count() {
    let requests = "detect r: seq(v@a > 0, no v@a > 0 for 15s)\ndetect few: count(v@a per 20s) < 2";
    let mut rig = Rig::live(&[periodic("a1", 0.9)], requests);
    rig.send(0, "a1", 1.0);
    stall(rig.go(2), 60);
    for second in [10, 50, 20, 60, 30, 40] {
        rig.post("a1", reading(second, 1.0));
        rig.advance(rig.now + Duration(50));
    }
    assert_eq!((rig.until(70).ends("r"), rig.ends("few")), (vec![], vec![]));
    assert_eq!(rig.until(100).ends("r"), [75]);
}

#[test]
fn a_stalled_gateway_holds_recorded_data_back_no_further_than_a_takeover_can_reach() {
    let mut rig = Rig::live(&[sensor("a1", 0.9)], "detect r: sum(v@a per 10m)");
    rig.post("a1", reading(-36_000, 1.0));
    let id = rig.until(0).id("a1");
    rig.node.handle_stall(rig.now, &[id], at(60));
    for step in 1..=30 {
        rig.post("a1", reading(step * 600 - 36_000, 1.0));
        rig.advance(rig.now + Duration(1));
        let stored = rig.node.checkpointer().instance_checkpoint("r", &None).unwrap();
        let lag = at(step * 600 - 36_000) - stored.committed_watermark;
        assert!(lag <= Duration::seconds(1_801), "{lag} at {step}");
    }
    assert_eq!(rig.ends("r").len(), 26);
}

#[test]
fn the_first_of_a_stalled_gateways_readings_does_not_end_the_wait_for_the_others() {
    let request = "detect r: seq(v@a > 0, no v@b > 0 for 5s)";
    for first in 0..4 {
        let mut rig = Rig::live(&[sensor("a1", 0.99), sensor("b1", 0.99)], request);
        rig.send(0, "b1", 1.0);
        let id = rig.id("b1");
        rig.node.handle_stall(rig.now, &[id], at(60));
        rig.send(10, "a1", 1.0);
        rig.until(20);
        // One of these times is the very first that is awaited.
        rig.post("b1", Reading::at(at(0) + Duration(first), [Value::number(2.0)]));
        rig.until(21).post("b1", reading(12, 1.0));
        assert_eq!(rig.until(70).ends("r"), [0; 0], "{first}");
    }
}
