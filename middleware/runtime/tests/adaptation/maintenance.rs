//! The silence of a service in maintenance proves nothing.

use eventloom_planner::Mode;

use crate::rig::{Rig, reading, sensor};

const SILENT: &str = "detect r: seq(v@a, no v@a for 30s)";

/// `a1` is in maintenance from one second to another.
fn maintain(rig: &mut Rig, from: i64, to: i64) {
    rig.go(from).set_mode("a1", Mode::Maintenance);
    rig.go(to).set_mode("a1", Mode::Normal);
}

#[test]
fn no_absence_spans_any_part_of_a_maintenance() {
    let patterns = ["seq(v@a, no v@a for 30s)", "v@a > 0 for 30s", "count(v@a per 30s) < 2"];
    for (pattern, (from, to)) in patterns.iter().flat_map(|one| [(5, 10), (5, 100)].map(|times| (one, times)))
    {
        let mut rig = Rig::live(&[sensor("a1", 0.9)], &format!("detect r: {pattern}"));
        rig.send(0, "a1", 1.0);
        maintain(&mut rig, from, to);
        [110, 119].into_iter().for_each(|second| _ = rig.send(second, "a1", 0.0));
        rig.send(120, "a1", 1.0);
        assert_eq!(rig.until(200).ends("r"), [150], "{pattern}, from {from} to {to}");
    }
}

#[test]
fn an_earlier_absence_and_a_window_of_readings_still_match() {
    let services = [sensor("a1", 0.9), sensor("b1", 0.9)];
    let mut rig =
        Rig::live(&services, "detect r: seq(v@a, no v@a, v@b) within 10m\ndetect s: sum(v@a per 1m) > 0");
    rig.send(0, "a1", 1.0);
    rig.send(10, "b1", 1.0);
    rig.send(15, "a1", 1.0);
    maintain(&mut rig, 20, 30);
    rig.send(40, "b1", 1.0);
    assert_eq!((rig.until(100).ends("r"), rig.ends("s")), (vec![10], vec![60]));
}

#[test]
fn maintenance_goes_by_the_times_of_recorded_readings() {
    let mut rig = Rig::live(&[sensor("a1", 0.9)], SILENT);
    rig.go(100_000).post("a1", reading(0, 1.0));
    maintain(&mut rig, 100_001, 100_050);
    rig.post("a1", reading(60, 1.0));
    assert_eq!(rig.until(100_200).ends("r"), [90]);
}

#[test]
fn the_silence_of_a_stand_in_still_counts() {
    let mut rig = Rig::live(&[sensor("a1", 0.9), sensor("a2", 0.8)], SILENT);
    ["a1", "a2"].into_iter().for_each(|service| _ = rig.send(0, service, 1.0));
    maintain(&mut rig, 5, 100);
    assert_eq!(rig.until(200).ends("r"), [30]);
}

#[test]
fn a_stand_in_that_was_in_maintenance_too_has_observed_nothing() {
    let mut rig = Rig::live(&[sensor("a1", 0.9), sensor("a2", 0.8)], SILENT);
    ["a1", "a2"].into_iter().for_each(|service| _ = rig.send(0, service, 1.0));
    rig.go(4).set_mode("a2", Mode::Maintenance);
    maintain(&mut rig, 5, 10);
    rig.go(11).set_mode("a2", Mode::Normal);
    assert_eq!(rig.until(200).ends("r"), [0; 0]);
}

#[test]
fn a_sensor_that_replaces_one_in_maintenance_has_not_been_silent() {
    for registered in [10, 100] {
        let mut rig = Rig::live(&[sensor("a1", 0.9)], SILENT);
        rig.send(0, "a1", 1.0);
        rig.go(5).set_mode("a1", Mode::Maintenance);
        rig.go(registered).register(&sensor("a2", 0.9));
        rig.send(120, "a2", 1.0);
        assert_eq!(rig.until(200).ends("r"), [150], "registered at {registered}");
    }
}
