//! A member that loses readings, stops or sends words, beside stand-ins that do not.

use eventloom_model::{Duration, Value};
use eventloom_runtime::{NoticeKind, State};

use super::{HIGH, details, equivalents, high, matched, noise, play, report, rigs, say, truth};
use crate::rig::{Rig, accuracy, reading, seconds, sensor};

/// Never two in a row, so that nobody is given up as silent.
fn is_lost(tick: i64) -> bool {
    (5..95).contains(&tick) && tick % 2 == 1 && noise(tick, 3) < 0.5
}

fn lossy(sensor: &str, tick: i64) -> Option<f64> {
    (sensor != "a1" || !is_lost(tick)).then(|| truth(tick))
}

#[test]
fn lost_readings_are_filled_with_no_change_of_plan() {
    for mut rig in rigs(&equivalents(2), HIGH) {
        play(&mut rig, 0..100, &["a1", "a2"], lossy);
        assert_eq!((matched(&mut rig), rig.plans.len()), (high(0..100), 1));
        for found in &rig.matches {
            let sender = if is_lost(seconds(found.end) / 10) { "a2" } else { "a1" };
            assert_eq!(found.evidence[0].service, rig.id(sender));
        }
        let comparison = report(&rig, "a1").comparison;
        assert_eq!(comparison.filled, (0..100).filter(|tick| is_lost(*tick)).count() as u64);
        assert!(
            comparison.fills.iter().all(|fill| &*fill.service == "a2" && is_lost(seconds(fill.first) / 10))
        );
    }
}

#[test]
fn a_stand_in_of_another_phase_adds_one_reading_for_each_that_is_lost() {
    for phase in [1, 4, 6, 9] {
        for mut rig in rigs(&equivalents(2), "detect r: count(v@a over 1h) as n prefer accuracy 1") {
            for tick in 0..100 {
                if !is_lost(tick) {
                    rig.send(10 * tick, "a1", 1.0);
                }
                rig.send(10 * tick + phase, "a2", 1.0);
            }
            assert_eq!(matched(&mut rig).len(), 100, "phase {phase}");
            assert_eq!(rig.matches.last().unwrap().values[0].1, Value::number(100.0), "phase {phase}");
        }
    }
}

#[test]
fn what_the_best_stand_in_has_lost_too_comes_from_the_next() {
    for mut rig in rigs(&equivalents(3), HIGH) {
        let value = |sensor: &str, tick| (sensor == "a3" || !is_lost(tick)).then(|| truth(tick));
        play(&mut rig, 0..100, &["a1", "a2", "a3"], value);
        assert_eq!(matched(&mut rig), high(0..100));
    }
}

#[test]
fn a_stand_ins_backlog_fills_a_gap_that_has_passed() {
    let mut rig = Rig::live(&equivalents(2), HIGH);
    play(&mut rig, 0..100, &["a1"], lossy);
    assert!(matched(&mut rig).len() < high(0..100).len());
    (0..100).for_each(|tick| _ = rig.post("a2", reading(10 * tick, truth(tick))));
    assert_eq!(matched(&mut rig), high(0..100));
    assert_eq!(report(&rig, "a1").comparison.filled, (0..100).filter(|tick| is_lost(*tick)).count() as u64);
}

#[test]
fn a_stand_ins_backlog_fills_a_gap_that_is_longer_than_the_silence_limit() {
    let mut rig = Rig::live(&[sensor("a1", 0.99), sensor("a2", 0.9)], HIGH);
    play(&mut rig, 0..100, &["a1"], |_, tick| (!(20..80).contains(&tick)).then(|| truth(tick)));
    (0..100).for_each(|tick| _ = rig.post("a2", reading(10 * tick, truth(tick))));
    assert_eq!(matched(&mut rig), high(0..100));
}

#[test]
fn a_fill_stays_as_it_is_when_its_stand_in_worsens_or_is_removed() {
    let mut rig = Rig::live(&equivalents(3), "detect r: sum(v@a over 1h) as total prefer accuracy 1");
    let value = |sensor: &str, tick| {
        (sensor != "a1" || tick % 10 != 7).then_some(if sensor == "a2" { 101.0 } else { 100.0 })
    };
    play(&mut rig, 0..10, &["a1", "a2", "a3"], value);
    rig.update("a2", accuracy(0.5, None));
    play(&mut rig, 10..20, &["a1", "a2", "a3"], value);
    rig.remove("a2");
    play(&mut rig, 20..30, &["a1", "a3"], value);
    assert_eq!(matched(&mut rig).len(), 30);
    let totals = rig.matches.iter().map(|found| found.values[0].1.as_number().unwrap());
    assert!(totals.eq((0..30).map(|tick| f64::from(100 * (tick + 1) + i32::from(tick >= 7)))));
}

#[test]
fn a_members_late_reading_replaces_its_fill() {
    let mut rig = Rig::live(&equivalents(2), HIGH);
    let value = |sensor: &str, tick| match (sensor, tick) {
        ("a1", 7) => None,
        (_, 7) => Some(90.0),
        _ => Some(10.0),
    };
    play(&mut rig, 0..12, &["a1", "a2"], value);
    assert_eq!(matched(&mut rig), [7]);
    rig.post("a1", reading(70, 10.0));
    assert_eq!(matched(&mut rig), [0; 0]);
}

#[test]
fn a_request_that_never_adapts_or_names_its_service_takes_no_fills() {
    for request in ["detect r: v@a > 50 prefer accuracy 1 adapt never", "detect r: v@stream(a1) > 50"] {
        for mut rig in rigs(&equivalents(2), request) {
            play(&mut rig, 0..100, &["a1", "a2"], lossy);
            let own: Vec<_> = high(0..100).into_iter().filter(|tick| !is_lost(*tick)).collect();
            assert_eq!(matched(&mut rig), own, "{request}");
        }
    }
}

#[test]
fn a_regular_sensor_with_no_declared_period_is_replaced_from_its_last_reading() {
    for mut rig in rigs(&[sensor("a1", 0.99), sensor("a2", 0.9)], HIGH) {
        play(&mut rig, 0..100, &["a1", "a2"], |sensor, tick| {
            (sensor == "a2" || tick < 40).then(|| truth(tick))
        });
        assert_eq!((matched(&mut rig), &*rig.members("r")), (high(0..100), "a2"));
        assert_eq!(report(&rig, "a1").comparison.period, Some(Duration::seconds(10)));
    }
}

#[test]
fn a_stand_in_with_no_declared_period_that_has_stopped_earlier_is_passed_over() {
    for mut rig in rigs(&[sensor("a1", 0.99), sensor("a2", 0.95), sensor("a3", 0.9)], HIGH) {
        let last = |sensor: &str| [60, 30, 100][usize::from(sensor.as_bytes()[1] - b'1')];
        play(&mut rig, 0..100, &["a1", "a2", "a3"], |sensor, tick| {
            (tick < last(sensor)).then(|| truth(tick))
        });
        assert_eq!((matched(&mut rig), &*rig.members("r")), (high(0..100), "a3"));
    }
}

#[test]
fn sensors_with_no_declared_period_that_pause_together_have_not_failed() {
    for mut rig in rigs(&[sensor("a1", 0.99), sensor("a2", 0.9)], HIGH) {
        play(&mut rig, 0..100, &["a2", "a1"], |_, tick| (!(30..70).contains(&tick)).then(|| truth(tick)));
        rig.conclude();
        assert_eq!((rig.plans.len(), rig.noticed(NoticeKind::Down)), (1, vec![]));
    }
}

#[test]
fn a_word_for_a_number_is_a_fault_until_numbers_come_again() {
    for word in ["unavailable", "nan", "ERR"] {
        for mut rig in rigs(&[sensor("a1", 0.99), sensor("a2", 0.9)], HIGH) {
            play(&mut rig, 0..3, &["a1", "a2"], |_, tick| Some(truth(tick)));
            say(&mut rig, 3, "a1", word);
            play(&mut rig, 3..30, &["a2"], |_, tick| Some(truth(tick)));
            assert_eq!((&*rig.members("r"), rig.state("r")), ("a2", State::Ok), "{word}");
            assert_eq!(rig.node.status().condition(rig.id("a1")), "faulty");
            play(&mut rig, 30..60, &["a1", "a2"], |_, tick| Some(truth(tick)));
            assert_ne!(rig.node.status().condition(rig.id("a1")), "faulty");
            assert_eq!(matched(&mut rig), high(0..60), "{word}");
        }
    }
}

#[test]
fn a_declared_word_is_a_fault_among_other_words() {
    let door = |id| {
        sensor(id, if id == "a1" { 0.99 } else { 0.9 })
            .replace(r#""v""#, r#"{"v": {"fault_values": ["jammed"]}}"#)
    };
    for mut rig in rigs(&["a1", "a2"].map(door), r#"detect r: v@a == "open" prefer accuracy 1"#) {
        for (tick, first, second) in [(0, "shut", "shut"), (1, "jammed", "open"), (2, "jammed", "shut")] {
            say(&mut rig, tick, "a1", first);
            say(&mut rig, tick, "a2", second);
        }
        assert_eq!(matched(&mut rig), [1]);
        assert!(details(&rig, NoticeKind::Fault)[0].contains("declared fault value"));
    }
}

#[test]
fn a_request_that_can_still_match_without_a_dead_operand_is_degraded_and_not_blind() {
    let services = ["a1", "b1", "c1"].map(|id| crate::rig::periodic(id, 0.9));
    for (pattern, state) in [
        ("any(v@a > 5, v@b > 5, v@c > 5)", State::Degraded),
        ("atleast(2, v@a > 5, v@b > 5, v@c > 5) within 1m", State::Degraded),
        ("avg(v@[each] over 1m) > 5", State::Degraded),
        ("atleast(3, v@a > 5, v@b > 5, v@c > 5) within 1m", State::Blind),
        ("all(v@a > 5, v@c > 5) within 1m", State::Blind),
        ("v@a + v@c > 5", State::Blind),
    ] {
        let mut rig = Rig::live(&services, &format!("detect r: {pattern}"));
        play(&mut rig, 0..20, &["a1", "b1", "c1"], |sensor, tick| {
            (sensor != "c1" || tick < 5).then_some(1.0)
        });
        assert_eq!(rig.state("r"), state, "{pattern}");
        assert_eq!(rig.states.last().unwrap().detail, "no working service is available in place of c1");
    }
}
