//! A sensor that departs from its equivalents.

use eventloom_runtime::{NoticeKind, State};

use super::{HIGH, details, equivalents, high, matched, noise, play, report, rigs, say, truth};
use crate::rig::{Rig, periodic, reading, seconds};

const THREE: [&str; 3] = ["a1", "a2", "a3"];

/// `a1` reads about 10 at these ticks.
fn stuck(is_stuck: impl Fn(i64) -> bool) -> impl Fn(&str, i64) -> Option<f64> {
    move |sensor, tick| {
        Some(if sensor == "a1" && is_stuck(tick) { 10.0 + noise(tick, 4) } else { truth(tick) })
    }
}

#[test]
fn a_stuck_member_is_replaced_from_where_it_parted() {
    for order in [THREE, ["a3", "a2", "a1"]] {
        for mut rig in rigs(&equivalents(3), HIGH) {
            play(&mut rig, 0..150, &order, stuck(|tick| tick >= 50));
            assert_eq!((matched(&mut rig), &*rig.members("r")), (high(0..150), "a2"));
            let outvote = &report(&rig, "a1").adjustments.outvotes[0];
            assert_eq!(seconds(outvote.times.start), 10 * high(50..150)[0] - 5);
            assert!(outvote.difference.is_some_and(|by| (-81.0..-79.0).contains(&by)), "{outvote:?}");
            let told = details(&rig, NoticeKind::Fault);
            assert!(told.len() == 1 && told[0].starts_with("a1 `v` is outvoted by a2 and a3"), "{told:?}");
        }
    }
}

#[test]
fn sensors_that_send_in_batches_are_judged_by_their_readings_times() {
    for size in [30, 600] {
        let mut rig = Rig::live(&equivalents(3), HIGH);
        rig.go(7_000);
        for (batch, sensor) in (0..600 / size).flat_map(|batch| THREE.map(|sensor| (batch, sensor))) {
            for tick in size * batch..size * (batch + 1) {
                rig.post(sensor, reading(10 * tick, stuck(|tick| tick >= 300)(sensor, tick).unwrap()));
            }
        }
        assert_eq!(matched(&mut rig), high(0..600), "batches of {size}");
        assert_eq!(
            THREE.map(|sensor| report(&rig, sensor).comparison.vote.is_outvoted),
            [true, false, false]
        );
    }
}

#[test]
fn stand_ins_that_were_down_outvote_a_member_with_their_backlogs() {
    let (mut rig, value) = (Rig::live(&equivalents(3), HIGH), stuck(|tick| tick >= 50));
    play(&mut rig, 0..40, &THREE, &value);
    play(&mut rig, 40..100, &["a1"], &value);
    for sensor in ["a2", "a3"] {
        (40..100).for_each(|tick| _ = rig.post(sensor, reading(10 * tick, truth(tick))));
    }
    play(&mut rig, 100..150, &THREE, &value);
    assert_eq!(matched(&mut rig), high(0..150));
}

#[test]
fn a_takeover_goes_back_over_a_wrong_reading_that_came_too_late_for_the_vote() {
    let (mut rig, first) = (Rig::live(&equivalents(3), HIGH), high(50..150)[0]);
    let value = stuck(|tick| tick >= 50);
    play(&mut rig, 0..first + 3, &THREE, |sensor, tick| {
        value(sensor, tick).filter(|_| (sensor, tick) != ("a1", first))
    });
    rig.post("a1", reading(10 * first, 10.0));
    play(&mut rig, first + 3..150, &THREE, value);
    assert_eq!(matched(&mut rig), high(0..150));
}

#[test]
fn the_matches_that_a_member_gave_before_it_was_outvoted_stand_and_are_not_doubled() {
    let mut rig = Rig::live(&equivalents(3), HIGH);
    let value = |sensor: &str, tick| Some(if sensor == "a1" && tick >= 50 { 200.0 } else { truth(tick) });
    play(&mut rig, 0..100, &THREE, value);
    let decided = seconds(report(&rig, "a1").adjustments.outvotes[0].decided) / 10;
    assert!((59..=60).contains(&decided), "{decided}");
    let before_it = matched(&mut rig).into_iter().filter(|tick| *tick != decided);
    assert!(before_it.eq([high(0..50), (50..decided).collect(), high(decided + 1..100)].concat()));
    assert!(rig.entries.iter().all(|entry| !entry.is_withdrawn()));
}

#[test]
fn a_short_excursion_matches_and_is_no_fault() {
    for mut rig in rigs(&equivalents(3), HIGH) {
        let is_seen = |sensor: &str, tick| sensor == "a1" && tick >= 40 && tick % 40 < 5;
        play(&mut rig, 0..200, &THREE, |sensor, tick| Some(if is_seen(sensor, tick) { 90.0 } else { 10.0 }));
        assert_eq!((matched(&mut rig).len(), rig.plans.len()), (20, 1));
    }
}

#[test]
fn healthy_sensors_with_noise_and_slightly_other_gains_are_not_outvoted() {
    for amplitude in [0.0, 0.5, 30.0] {
        let mut rig = Rig::live(&equivalents(3), HIGH);
        play(&mut rig, 0..2_000, &THREE, |sensor, tick| {
            let number = u64::from(sensor.as_bytes()[1] - b'0');
            let signal = 20.0 + amplitude * (tick as f64 / 100.0).sin();
            Some(signal * (1.0 + number as f64 / 200.0) + noise(tick, number) * number as f64 / 3.0)
        });
        assert_eq!(details(&rig, NoticeKind::Fault), [""; 0], "amplitude {amplitude}");
        assert_eq!(details(&rig, NoticeKind::Disagreement), [""; 0], "amplitude {amplitude}");
    }
}

#[test]
fn a_noisy_sensor_may_depart_for_some_hours_of_each_day_but_not_for_good() {
    const DAY: i64 = 8_640;
    for (hours, outvotes) in [(4, 0), (24, 1)] {
        let mut rig = Rig::live(&equivalents(3), HIGH);
        play(&mut rig, 0..4 * DAY, &THREE, |sensor, tick| {
            let is_apart = sensor == "a1" && tick >= DAY && tick % DAY < hours * 360;
            let error = 18.0 * noise(tick, sensor.as_bytes()[1].into()) + if is_apart { 25.0 } else { 0.0 };
            Some(truth(tick) + error)
        });
        assert_eq!(details(&rig, NoticeKind::Fault).len(), outvotes, "{hours} hours");
    }
}

#[test]
fn an_outvoted_sensor_returns_once_it_agrees_and_each_time_it_takes_longer() {
    let mut rig = Rig::live(&equivalents(3), HIGH);
    play(&mut rig, 0..600, &THREE, stuck(|tick| (50..100).contains(&tick) || (300..350).contains(&tick)));
    let back = rig.noticed(NoticeKind::Up);
    let waits = [back[0].1 / 10 - 100, back[1].1 / 10 - 350];
    assert!(back.len() == 2 && (30..=40).contains(&waits[0]) && (70..=80).contains(&waits[1]), "{back:?}");
    assert_eq!(matched(&mut rig), high(0..600));
}

#[test]
fn a_sensor_that_is_wrong_on_and_off_stays_out() {
    let mut rig = Rig::live(&equivalents(3), HIGH);
    play(&mut rig, 0..1_000, &THREE, stuck(|tick| tick >= 50 && (tick - 50) % 60 < 35));
    assert_eq!((rig.noticed(NoticeKind::Fault).len(), rig.noticed(NoticeKind::Up).len()), (1, 0));
    assert_eq!(matched(&mut rig), high(0..1_000));
}

#[test]
fn a_reference_outranks_a_majority() {
    let reference = periodic("a4", 0.5).replacen('{', r#"{"reference": true, "#, 1);
    let mut rig = Rig::live(&[equivalents(3), vec![reference]].concat(), "detect r: v@a > 50");
    let is_wrong = |sensor: &str, tick| matches!(sensor, "a2" | "a3") && tick >= 50;
    let value = |sensor: &str, tick| Some(truth(tick) + if is_wrong(sensor, tick) { 60.0 } else { 0.0 });
    play(&mut rig, 0..100, &["a1", "a2", "a3", "a4"], value);
    assert_eq!(THREE.map(|sensor| report(&rig, sensor).comparison.vote.is_outvoted), [false, true, true]);
}

#[test]
fn two_that_disagree_are_told_of_once_and_both_stay() {
    for mut rig in rigs(&equivalents(2), HIGH) {
        play(&mut rig, 0..300, &["a1", "a2"], stuck(|tick| tick >= 50));
        rig.conclude();
        assert_eq!((details(&rig, NoticeKind::Disagreement).len(), rig.plans.len()), (1, 1));
        assert_eq!(details(&rig, NoticeKind::Fault), [""; 0]);
        assert_eq!(report(&rig, "a1").comparison.disagrees_with.as_deref(), Some("a2"));
    }
}

#[test]
fn a_request_that_names_an_outvoted_service_goes_on_reading_it() {
    let mut rig = Rig::live(&equivalents(3), "detect r: v@stream(a1) < 50");
    play(&mut rig, 0..150, &THREE, stuck(|_| true));
    assert!(report(&rig, "a1").comparison.vote.is_outvoted);
    assert_eq!((matched(&mut rig).len(), rig.state("r")), (150, State::Ok));
}

#[test]
fn a_request_that_keeps_an_outvoted_member_is_degraded_and_says_why() {
    let mut rig = Rig::live(&equivalents(3), &format!("{HIGH} adapt never"));
    play(&mut rig, 0..100, &THREE, stuck(|tick| tick >= 50));
    let last = rig.states.last().unwrap();
    assert_eq!(
        (last.state, &*last.detail),
        (State::Degraded, "it still reads outvoted values, as nothing may serve in place of a1")
    );
}

#[test]
fn an_outvoted_sensor_is_back_when_its_equivalents_are_removed() {
    let mut rig = Rig::live(&equivalents(3), HIGH);
    play(&mut rig, 0..100, &THREE, stuck(|tick| tick >= 50));
    ["a2", "a3"].into_iter().for_each(|sensor| rig.remove(sensor));
    play(&mut rig, 100..110, &["a1"], stuck(|_| false));
    assert_eq!((&*rig.members("r"), rig.state("r")), ("a1", State::Ok));
}

#[test]
fn words_are_outvoted_as_numbers_are() {
    let mut rig = Rig::live(&equivalents(3), r#"detect r: v@a == "open" prefer accuracy 1"#);
    for tick in 0..150 {
        for sensor in THREE {
            let is_open = stuck(|tick| tick >= 50)(sensor, tick) > Some(50.0);
            say(&mut rig, tick, sensor, if is_open { "open" } else { "shut" });
        }
    }
    assert_eq!(matched(&mut rig), high(0..150));
}
