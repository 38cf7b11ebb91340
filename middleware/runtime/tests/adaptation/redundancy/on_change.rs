//! Equivalents that send only on change, so that one that sticks falls silent.

use eventloom_model::{Reading, Value};
use eventloom_runtime::NoticeKind;

use super::{details, noise, rigs};
use crate::rig::{Rig, at, sensor};

const THREE: [&str; 3] = ["a1", "a2", "a3"];

fn doors() -> [String; 3] {
    [sensor("a1", 0.99), sensor("a2", 0.98), sensor("a3", 0.97)]
}

/// The second of a change, at irregular intervals of about a minute. The door opens at the odd ones.
fn change(number: i64) -> i64 {
    60 * number + (50.0 * noise(number, 7)) as i64
}

fn openings(count: i64) -> Vec<i64> {
    (1..count).step_by(2).map(change).collect()
}

/// The ends of the matches, each as the second of the opening that it reports.
fn opened(rig: &mut Rig) -> Vec<i64> {
    rig.conclude();
    let opening = |end: i64| (0..).map(change).take_while(|second| *second <= end).last().unwrap();
    let mut found: Vec<_> = rig.ends("r").into_iter().map(opening).collect();
    found.sort_unstable();
    found
}

#[test]
fn a_door_contact_that_sticks_is_outvoted_and_no_opening_is_lost() {
    let words = [Value::text("shut"), Value::text("open")];
    for (test, values) in [("== \"open\"", words), ("> 0", [0.0, 1.0].map(Value::number))] {
        for mut rig in rigs(&doors(), &format!("detect r: v@a {test} prefer accuracy 1")) {
            for (number, (lag, id)) in
                (0..90).flat_map(|number| (0..).zip(THREE).map(move |one| (number, one)))
            {
                let (second, value) = (change(number) + lag, values[number as usize % 2].clone());
                if id != "a1" || number <= 20 {
                    rig.go(second).post(id, Reading::at(at(second), [value]));
                }
            }
            assert_eq!((opened(&mut rig), &*rig.members("r")), (openings(90), "a2"), "{test}");
            let told = details(&rig, NoticeKind::Fault);
            assert!(told.len() == 1 && told[0].starts_with("a1 `v` is outvoted by a2 and a3"), "{told:?}");
        }
    }
}

#[test]
fn a_wide_deadband_is_no_fault_but_missing_a_larger_change_is() {
    let level = |tick: i64| 20.0 + (tick as f64 / 300.0).sin() + noise(tick, 8) / 50.0;
    for (sticks_at, faults) in [(i64::MAX, 0), (1_200, 1)] {
        for mut rig in rigs(&doors(), "detect r: v@a > 30 prefer accuracy 1") {
            let mut sent = f64::MIN;
            for tick in 0..6_000 {
                if (level(tick) - sent).abs() >= 0.7 && tick < sticks_at {
                    sent = level(tick);
                    rig.send(10 * tick, "a1", sent);
                }
                ["a2", "a3"].into_iter().for_each(|id| _ = rig.send(10 * tick, id, level(tick) + 0.1));
            }
            assert_eq!(details(&rig, NoticeKind::Fault).len(), faults, "{:?}", rig.notices);
        }
    }
}

#[test]
fn a_sensor_whose_upload_comes_last_is_not_outvoted() {
    let mut rig = Rig::live(&doors(), "detect r: v@a > 0 prefer accuracy 1");
    rig.go(20_000);
    for (batch, id) in
        [0..90, 90..180].into_iter().flat_map(|batch| ["a3", "a2", "a1"].map(|id| (batch.clone(), id)))
    {
        for number in batch {
            rig.post(id, Reading::at(at(change(number)), [Value::number((number % 2) as f64)]));
        }
    }
    assert_eq!((opened(&mut rig), details(&rig, NoticeKind::Fault)), (openings(180), vec![]));
}

#[test]
fn a_level_sensor_that_sticks_at_its_first_reading_is_outvoted() {
    for mut rig in rigs(&doors(), "detect r: v@a > 70 prefer accuracy 1") {
        rig.send(0, "a1", 50.0);
        for (number, id) in (0..120).flat_map(|number| ["a2", "a3"].map(|id| (number, id))) {
            rig.send(change(number), id, 50.0 + number as f64);
        }
        assert_eq!(opened(&mut rig), Vec::from_iter((21..120).map(change)));
    }
}

#[test]
fn a_contact_that_dates_each_change_a_little_apart_is_not_outvoted() {
    for offset in [-45, 45] {
        for mut rig in rigs(&doors(), "detect r: v@a > 0 prefer accuracy 1") {
            let changes =
                (1..80).flat_map(|number| [(15 * change(number), 1.0), (15 * change(number) + 30, 0.0)]);
            let lags = [("a1", offset), ("a2", 0), ("a3", 1)];
            let mut readings: Vec<_> =
                changes.flat_map(|(second, value)| lags.map(|(id, lag)| (second + lag, id, value))).collect();
            readings.sort_by_key(|(second, ..)| *second);
            readings.into_iter().for_each(|(second, id, value)| _ = rig.send(second, id, value));
            rig.conclude();
            assert_eq!((rig.ends("r").len(), details(&rig, NoticeKind::Fault)), (79, vec![]), "{offset}");
        }
    }
}

#[test]
fn an_hourly_sensor_whose_period_is_not_yet_measured_is_not_outvoted() {
    for mut rig in rigs(&doors(), "detect r: v@a > 70 prefer accuracy 1") {
        for minute in 0..600 {
            let senders = THREE.into_iter().filter(|id| *id != "a1" || minute % 60 == 0);
            senders.for_each(|id| _ = rig.send(60 * minute, id, 50.0 + 30.0 * (minute as f64 / 40.0).sin()));
        }
        assert_eq!((&*rig.members("r"), details(&rig, NoticeKind::Fault)), ("a1", vec![]));
    }
}
