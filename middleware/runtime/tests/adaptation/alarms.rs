//! Alarms: one for each run of matches, whatever the sensors and the network do.

use eventloom_model::Status;
use eventloom_runtime::{Alarm, Ending, NoticeKind, Pace, Settings, Silence, Transition};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::rig::{Rig, at, periodic, reading, seconds, sensor};

const AFTER: &str = "detect r: v@a > 0 clear after 15s";
const WHEN: &str = "detect r: v@a > 0 clear when v@b > 0";

/// Raised, last, count and cleared.
type Summary = (i64, i64, u64, Option<i64>);

fn alarms(rig: &Rig) -> Vec<Summary> {
    let summary = |alarm: &Alarm| {
        (
            seconds(alarm.raised),
            seconds(alarm.last),
            alarm.count,
            alarm.cleared.map(|(time, _)| seconds(time)),
        )
    };
    let mut all: Vec<_> = rig.node.alarms().map(summary).collect();
    all.sort_unstable();
    all
}

/// When each such transition came out.
fn told(rig: &Rig, transition: Transition) -> Vec<i64> {
    let changes = rig.alarms.iter().filter(|(_, change)| change.transition == transition);
    changes.map(|(time, _)| seconds(*time)).collect()
}

fn pair() -> [String; 2] {
    [sensor("a1", 1.0), sensor("b1", 1.0)]
}

#[test]
fn a_run_of_matches_is_one_alarm_that_clears_in_silence() {
    for pace in [Pace::Live, Pace::Replay] {
        let mut rig = Rig::with(Settings::new(pace), &pair(), AFTER);
        [0, 10, 25, 50].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
        assert_eq!(alarms(rig.until(100)), [(0, 25, 3, Some(40)), (50, 50, 1, Some(65))]);
        // With so few readings, a server assumes a delay of a second.
        let cleared = if pace == Pace::Live { [41, 66] } else { [40, 65] };
        assert_eq!([Transition::Raised, Transition::Cleared].map(|one| told(&rig, one)), [[0, 50], cleared]);
        assert_eq!(rig.alarms[0].1.alarm.id, rig.matches[0].id());
    }
}

#[test]
fn a_dead_sensor_does_not_clear_an_alarm_even_before_its_death_shows() {
    for pace in [Pace::Live, Pace::Replay] {
        let mut rig = Rig::with(Settings::new(pace), &[periodic("a1", 1.0)], AFTER);
        rig.send(0, "a1", 1.0);
        assert_eq!(alarms(rig.until(500)), [(0, 0, 1, None)]);
        [510, 520, 530].into_iter().for_each(|second| _ = rig.send(second, "a1", 0.0));
        assert_eq!(alarms(rig.until(530)), [(0, 0, 1, Some(525))]);
    }
}

#[test]
fn a_missed_reading_puts_the_clearing_off() {
    for (value, expected) in [(1.0, (0, 20, 2, None)), (0.0, (0, 0, 1, Some(20)))] {
        let mut rig = Rig::live(&[periodic("a1", 1.0)], AFTER);
        rig.send(0, "a1", 1.0);
        rig.send(20, "a1", value);
        assert_eq!(alarms(rig.until(21)), [expected]);
    }
}

#[test]
fn the_quiet_time_starts_again_when_a_source_says_that_it_is_back() {
    let mut rig = Rig::live(&pair(), AFTER);
    rig.send(0, "a1", 1.0);
    rig.go(5).announce("a1", Status::Down);
    rig.go(100).announce("a1", Status::Up);
    assert_eq!(alarms(rig.until(110)), [(0, 0, 1, None)]);
    assert_eq!(told(rig.until(200), Transition::Cleared).len(), 1);
}

#[test]
fn a_lost_link_does_not_clear_an_alarm() {
    let mut rig = Rig::live(&pair(), AFTER);
    let behind = [rig.id("a1")];
    rig.send(0, "a1", 1.0);
    rig.go(5).node.handle_link_lost(at(5), &behind);
    rig.go(20).node.handle_link_restored(at(20), &behind);
    assert_eq!(told(rig.until(100), Transition::Cleared), [35]);
}

#[test]
fn after_an_outage_an_alarm_waits_for_the_backlog() {
    for (backlog, expected) in [(None, (0, 0, 1, Some(15))), (Some(14), (0, 14, 2, Some(29)))] {
        let mut rig = Rig::live(&pair(), AFTER);
        rig.send(0, "a1", 1.0);
        rig.until(10).now = at(40);
        rig.node.handle_outage(at(40));
        assert_eq!(alarms(rig.until(60)), [(0, 0, 1, None)]);
        backlog.map(|second| rig.post("a1", reading(second, 1.0)));
        assert_eq!(alarms(rig.until(100)), [expected]);
    }
}

#[test]
fn an_alarm_lasts_through_a_failover() {
    let mut rig = Rig::live(&[periodic("a1", 0.99), periodic("a2", 0.9)], AFTER);
    rig.send(0, "a1", 1.0);
    (0..10).for_each(|step| _ = rig.send(step * 10, "a2", f64::from(step <= 5)));
    assert_eq!(alarms(rig.until(90)), [(0, 50, 6, Some(65))]);
}

#[test]
fn a_late_match_joins_its_run_or_is_an_alarm_of_its_own() {
    let mut rig = Rig::live(&pair(), AFTER);
    rig.send(100, "a1", 1.0);
    rig.send(200, "a1", 1.0);
    for second in [105, 190, 20] {
        rig.go(201).post("a1", reading(second, 1.0));
    }
    assert_eq!(
        alarms(rig.until(202)),
        [(20, 20, 1, Some(35)), (100, 105, 2, Some(120)), (190, 200, 2, None)]
    );
}

#[test]
fn a_late_clearing_match_splits_the_run() {
    let mut rig = Rig::live(&pair(), WHEN);
    [10, 20, 40, 50].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    for second in [5, 30, 50] {
        rig.go(60).post("b1", reading(second, 1.0));
    }
    assert_eq!(alarms(rig.until(61)), [(10, 20, 2, Some(30)), (40, 50, 2, Some(50))]);
}

/// At one instant, the clearing reading comes last.
fn of_definition(request: &str, raises: &[i64], clears: &[i64]) -> Vec<Summary> {
    let mut expected: Vec<Summary> = Vec::new();
    for &time in raises {
        let clear = clears.iter().copied().find(|clear| *clear >= time);
        let end = if request == AFTER { Some(time + 15) } else { clear };
        match expected.last_mut().filter(|last| last.3.is_none_or(|end| end >= time)) {
            Some(last) => *last = (last.0, time, last.2 + 1, end),
            None => expected.push((time, time, 1, end)),
        }
    }
    expected
}

#[test]
fn a_backlog_gives_the_alarms_of_the_definition() {
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut draw =
            |odds| (0..60).map(|step| step * 5).filter(|_| random.gen_bool(odds)).collect::<Vec<i64>>();
        let (mut raises, mut clears) = (draw(0.3), draw(0.15));
        // Alarms that have been raised apart are not joined, so each clause has a break in the backlog.
        raises.retain(|time| !(150..170).contains(time));
        clears.insert(clears.partition_point(|time| *time < 161), 161);
        let held = random.gen_range(0..150)..random.gen_range(170..300);
        for request in [AFTER, WHEN] {
            let mut rig = Rig::live(&pair(), request);
            let mut send = |now, second| {
                rig.until(now);
                for (service, times) in [("a1", &raises), ("b1", &clears)] {
                    times.contains(&second).then(|| rig.post(service, reading(second, 1.0)));
                }
            };
            (0..300).filter(|second| !held.contains(second)).for_each(|second| send(second, second));
            held.clone().for_each(|second| send(400, second));
            let expected = of_definition(request, &raises, &clears);
            assert_eq!(alarms(rig.until(500)), expected, "seed {seed}: {request}");
            assert_eq!(told(&rig, Transition::Raised).len(), expected.len());
        }
    }
}

#[test]
fn withdrawals_split_an_alarm_and_move_its_clearing() {
    let mut rig = Rig::live(&pair(), "detect r: avg(v@a over 2s) > 0 clear after 15s");
    [10, 20, 30, 40].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.until(100);
    [19, 39].into_iter().for_each(|second| _ = rig.post("a1", reading(second, -9.0)));
    assert_eq!(alarms(rig.until(200)), [(10, 10, 1, Some(25)), (30, 30, 1, Some(45))]);
}

#[test]
fn a_long_alarm_is_still_split_at_a_wide_gap() {
    let mut rig = Rig::live(&pair(), WHEN);
    (0..3_000).filter(|second| !(10..20).contains(second)).for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.post("b1", reading(15, 1.0));
    assert_eq!(alarms(rig.until(3_010)), [(0, 9, 10, Some(15)), (20, 2_999, 2_980, None)]);
}

#[test]
fn recorded_data_give_the_alarms_of_the_definition_however_they_arrive() {
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut draw =
            |odds| (0..40).map(|step| step * 5).filter(|_| random.gen_bool(odds)).collect::<Vec<i64>>();
        let (raises, clears) = (draw(0.3), draw(0.2));
        for request in [AFTER, WHEN] {
            let expected = of_definition(request, &raises, &clears);
            for as_one_batch in [false, true] {
                let mut rig = Rig::live(&pair(), request);
                for second in 0..200 {
                    rig.go(if as_one_batch { 200 } else { second });
                    for (service, times) in [("a1", &raises), ("b1", &clears)] {
                        times.contains(&second).then(|| rig.post(service, reading(second, 1.0)));
                    }
                }
                assert_eq!(alarms(rig.until(300)), expected, "seed {seed}: {request}");
            }
        }
    }
}

#[test]
fn the_clearing_pattern_is_bound_planned_and_adapted_but_not_shown() {
    let services = [sensor("a1", 0.99), sensor("a2", 0.9), sensor("b1", 1.0)];
    let mut rig = Rig::live(&services, "detect r for each $f: v@$f > 5 clear when v@$f < 2");
    rig.submit("detect same: v@a < 2");
    rig.send(1, "a1", 9.0);
    rig.send(2, "b1", 9.0);
    rig.go(3).announce("a1", Status::Down);
    rig.send(4, "a2", 3.0);
    rig.send(5, "a2", 1.0);
    assert_eq!(alarms(rig.until(6)), [(1, 1, 1, Some(5)), (2, 2, 1, None)]);
    assert_eq!((rig.node.requests().count(), rig.matches.len(), rig.members("same")), (2, 3, "a2".into()));
    assert!(rig.plans.iter().all(|plan| ["r", "same"].contains(&&*plan.request)));
    assert_eq!(rig.noticed(NoticeKind::Clearing), [], "the request's own plan change tells of it");
    rig.submit("detect other: v@b > 0 clear when v@a > 5");
    rig.go(7).announce("a2", Status::Down);
    assert_eq!(rig.until(8).noticed(NoticeKind::Clearing), [("other", 7)]);
    assert!(!rig.try_submit("detect lost: v@a > 0 clear when v@nowhere > 0"));
}

#[test]
fn one_clearing_pattern_can_serve_all_features() {
    let mut rig = Rig::live(&pair(), "detect r for each $f: v@$f > 5 clear when v@b == 0");
    rig.send(1, "a1", 9.0);
    rig.send(2, "b1", 9.0);
    rig.send(3, "b1", 0.0);
    assert_eq!(alarms(rig.until(4)), [(1, 1, 1, Some(3)), (2, 2, 1, Some(3))]);
}

#[test]
fn an_edit_keeps_an_alarm_and_a_deletion_ends_it() {
    let ending =
        |rig: &Rig| rig.alarms.iter().rev().find_map(|(_, change)| change.alarm.cleared).map(|end| end.1);
    let mut rig = Rig::live(&pair(), WHEN);
    rig.send(0, "a1", 1.0);
    rig.go(5).submit(AFTER);
    rig.send(6, "b1", 1.0);
    assert_eq!((alarms(rig.until(20)), ending(&rig)), (vec![(0, 0, 1, Some(15))], Some(Ending::Quiet)));
    rig.send(30, "a1", 1.0);
    rig.go(31).submit("detect r: v@a > 0");
    assert_eq!((alarms(&rig), told(&rig, Transition::Cleared)), (vec![], vec![16, 31]));
    rig.submit(WHEN);
    rig.send(40, "a1", 1.0);
    rig.go(41).delete("r");
    assert_eq!((ending(&rig), rig.node.accounts().operators()), (Some(Ending::Removed), 0));
}

#[test]
fn a_restored_alarm_keeps_its_acknowledgement_and_is_not_raised_again() {
    let mut before = Rig::live(&pair(), AFTER);
    before.send(0, "a1", 1.0);
    let id = before.until(1).matches[0].id();
    before.node.acknowledge(at(1), id, "first".into());
    let alarm = before.node.acknowledge(at(2), id, "second".into()).unwrap();
    assert_eq!(alarm.acknowledged, Some(("first".into(), at(1))));

    let mut rig = Rig::live(&pair(), AFTER);
    rig.node.restore_alarm(alarm);
    rig.send(5, "a1", 1.0);
    assert_eq!((alarms(rig.until(30)), told(&rig, Transition::Raised)), (vec![(0, 5, 2, Some(20))], vec![]));
}

#[test]
fn a_late_match_from_before_the_kept_alarms_raises_one_unless_an_older_one_has_covered_it() {
    for request in [AFTER, WHEN] {
        let mut rig = Rig::live(&pair(), request);
        for second in (0..3_000).step_by(100) {
            rig.send(second, "a1", 1.0);
            rig.send(second + 15, "b1", 1.0);
        }
        rig.go(3_000);
        [105, 250, 255].into_iter().for_each(|second| _ = rig.post("a1", reading(second, 1.0)));
        rig.post("b1", reading(270, 1.0));
        let late = rig.until(3_100).alarms.iter().filter(|(time, _)| seconds(*time) >= 3_000);
        let raised = late.filter(|(_, change)| change.transition == Transition::Raised);
        assert_eq!(
            Vec::from_iter(raised.map(|(_, change)| seconds(change.alarm.raised))),
            [250],
            "{request}"
        );
    }
}

#[test]
fn backfill_pages_nobody_for_an_alarm_that_began_and_ended_during_a_silence() {
    let mut rig = Rig::live(&pair(), AFTER);
    let silence = Silence { request: None, key: None, from: at(0), until: at(200), created: at(100) };
    rig.node.set_silence("s".into(), Some(silence));
    rig.send(500, "a1", 0.0);
    [50, 120, 190, 300].into_iter().for_each(|second| _ = rig.go(501).post("a1", reading(second, 1.0)));
    let raised = rig.until(600).alarms.iter().filter(|(_, change)| change.transition == Transition::Raised);
    let raised: Vec<_> =
        raised.map(|(_, change)| (seconds(change.alarm.raised), change.alarm.is_silenced)).collect();
    assert_eq!(raised, [(50, false), (120, true), (190, false), (300, false)]);
}

#[test]
fn the_count_of_matches_leaves_out_the_withdrawn_ones() {
    let mut rig = Rig::live(&pair(), "detect r: sum(v@a over 5s) > 0");
    let count = |rig: &Rig| rig.node.status().instance("r", &None).unwrap().matches;
    [10, 20].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.go(100).post("a1", reading(18, -5.0));
    assert_eq!(count(rig.until(110)), 1);
    rig.post("a1", reading(19, 5.0));
    assert_eq!(count(rig.until(120)), 2);
}

#[test]
fn a_clearing_that_a_late_reading_moves_raises_no_second_alarm() {
    let mut rig = Rig::live(&pair(), "detect r: duration(v@a > 0 over 10m) > 2m clear");
    rig.send(0, "a1", 1.0);
    rig.send(700, "a1", 0.0);
    rig.send(1_500, "a1", 0.0);
    rig.go(1_510).post("a1", reading(450, 0.0));
    assert_eq!(
        (alarms(rig.until(1_600)), told(&rig, Transition::Raised).len()),
        (vec![(130, 700, 3, Some(930))], 1)
    );
}

#[test]
fn a_restored_alarm_is_raised_again_if_only_an_earlier_clearing_match_is_left() {
    let request = "detect r: v@a > 0 clear when sum(v@b over 2s) > 0";
    let mut rig = Rig::live(&pair(), request);
    [10, 20].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.send(30, "b1", 1.0);
    let alarm = rig.until(40).node.alarms().next().unwrap().clone();

    let mut rig = Rig::live(&pair(), request);
    rig.send(30, "b1", 1.0);
    rig.until(40).node.restore_alarm(alarm);
    [(15, 1.0), (29, -5.0)]
        .into_iter()
        .for_each(|(second, value)| _ = rig.post("b1", reading(second, value)));
    assert!(rig.until(60).node.alarms().any(|alarm| alarm.cleared.is_none()), "{:?}", alarms(&rig));
}
