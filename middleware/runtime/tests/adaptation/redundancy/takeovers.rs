//! Stand-ins that read a little earlier or later than the member, or less often.

use eventloom_runtime::Transition;

use super::{HIGH, equivalents, matched, noise, play, rigs};
use crate::rig::{Rig, seconds};

/// The stand-ins read `phase` seconds after the member.
fn play_in_phase(rig: &mut Rig, phase: i64, value: impl Fn(&str, i64) -> Option<f64>) {
    let mut rows: Vec<_> =
        (1..60).flat_map(|tick| [(0, "a1", tick), (phase, "a2", tick), (phase, "a3", tick)]).collect();
    rows.sort_by_key(|(phase, _, tick)| 10 * tick + phase);
    for (phase, sensor, tick) in rows {
        if let Some(value) = value(sensor, tick) {
            rig.send(10 * tick + phase, sensor, value);
        }
    }
    rig.conclude();
}

#[test]
fn a_stand_in_does_not_repeat_the_last_match_of_a_member_that_dies() {
    for (pattern, count) in [("v@a > 50", 3), ("v@a > 50 for 20s", 1), ("repeat(2, v@a > 50) within 1m", 2)] {
        for phase in [-4, -1, 0, 1, 4] {
            for mut rig in rigs(&equivalents(3), &format!("detect r: {pattern} prefer accuracy 1")) {
                let value = |tick| if (18..=20).contains(&tick) { 90.0 } else { 10.0 };
                play_in_phase(&mut rig, phase, |sensor, tick| {
                    (sensor != "a1" || tick <= 20).then(|| value(tick))
                });
                assert_eq!(
                    (rig.ends("r").len(), &*rig.members("r")),
                    (count, "a2"),
                    "{pattern}, phase {phase}"
                );
            }
        }
    }
}

#[test]
fn a_match_that_only_the_stand_in_has_is_given_however_soon_it_comes() {
    for mut rig in rigs(&equivalents(3), HIGH) {
        let value = |sensor: &str, tick| if sensor != "a1" && tick == 20 { 90.0 } else { 10.0 };
        play_in_phase(&mut rig, 1, |sensor, tick| {
            (sensor != "a1" || tick <= 20).then(|| value(sensor, tick))
        });
        assert_eq!(rig.ends("r"), [201]);
    }
}

#[test]
fn a_member_that_sticks_makes_one_alarm_and_not_one_for_each_reading() {
    for (stuck, others) in [(10.0, 90.0), (90.0, 10.0)] {
        for phase in [-1, 0, 1] {
            for mut rig in rigs(&equivalents(3), &format!("{HIGH} clear")) {
                let value = |sensor: &str| if sensor == "a1" { stuck } else { others };
                play_in_phase(&mut rig, phase, |sensor, tick| {
                    Some(noise(tick, 1) + if tick < 20 { 10.0 } else { value(sensor) })
                });
                let raised = rig.alarms.iter().filter(|(_, change)| change.transition == Transition::Raised);
                assert_eq!(
                    (raised.count(), &*rig.members("r")),
                    (1, "a2"),
                    "stuck at {stuck}, phase {phase}"
                );
                assert_eq!(rig.node.alarms().next().unwrap().cleared.is_some(), stuck > others);
            }
        }
    }
}

#[test]
fn a_slower_stand_in_serves_only_until_the_member_is_back() {
    let mut services = equivalents(2);
    services[1] = services[1].replace("10s", "10m");
    for mut rig in rigs(&services, HIGH) {
        let value = |sensor: &str, tick| match sensor {
            "a1" => (!(70..900).contains(&tick)).then_some(if tick % 50 == 0 { 90.0 } else { 10.0 }),
            _ => (tick % 60 == 0).then_some(10.0),
        };
        play(&mut rig, 0..1_100, &["a1", "a2"], value);
        assert_eq!(matched(&mut rig), [0, 50, 900, 950, 1_000, 1_050]);
        let changes: Vec<_> =
            rig.plans[1..].iter().map(|plan| (&*plan.members[0], seconds(plan.takeover.unwrap()))).collect();
        assert_eq!(changes, [("a2", 690), ("a1", 9_000)]);
    }
}
