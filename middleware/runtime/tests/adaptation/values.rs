//! Current values, constants, counters and `silent`, as services come, go and are edited.

use eventloom_model::{Duration, Status, Value};
use eventloom_planner::Mode;
use eventloom_runtime::{Pace, Settings, State, Transition};

use crate::rig::{Rig, at, periodic, seconds, sensor};

/// A sensor of `v` with further keys.
fn with(keys: &str, id: &str) -> String {
    sensor(id, 1.0).replacen('{', &format!("{{{keys}, "), 1)
}

/// The end and the first value of each match.
fn values(rig: &Rig) -> Vec<(i64, f64)> {
    rig.matches.iter().map(|one| (seconds(one.end), one.values[0].1.as_number().unwrap())).collect()
}

fn transitions(rig: &Rig) -> Vec<(Transition, i64)> {
    let told = rig.alarms.iter().filter(|(_, change)| change.transition != Transition::Counted);
    told.map(|(time, change)| (change.transition, seconds(*time))).collect()
}

#[test]
fn each_feature_has_its_own_limit_and_follows_an_edit_of_it() {
    let freezer = |id, limit| with(&format!(r#""constants": {{"limit": {limit}}}"#), id);
    let services = [freezer("a1", 5), freezer("b1", -15), sensor("c1", 1.0)];
    let mut rig = Rig::live(&services, "detect r for each $f: v@$f - limit@$f > 0 as excess");
    let send_all =
        |rig: &mut Rig, second| ["a1", "b1", "c1"].into_iter().for_each(|id| _ = rig.send(second, id, 0.0));
    send_all(&mut rig, 10);
    rig.go(15).register(&[freezer("a1", -1), freezer("b1", 0), freezer("c1", -7)].join("\n"));
    send_all(&mut rig, 20);
    // A late reading is held against the limit of its time.
    rig.send(5, "b1", -3.0);
    assert_eq!(values(rig.rest()), [(10, 15.0), (20, 1.0), (20, 7.0), (5, 12.0)]);
}

#[test]
fn a_constant_can_bound_a_daily_total_but_a_reading_cannot() {
    let mut rig = Rig::live(
        &[with(r#""constants": {"quota": 2}"#, "a1"), sensor("b1", 1.0)],
        "detect r: sum(v@a per 1m) > quota@a",
    );
    [1, 2, 3, 61, 121].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    assert_eq!(rig.until(130).ends("r"), [60]);
    assert!(
        !rig.try_submit("detect mixed: sum(v@a per 1m) > v@b")
            && !rig.try_submit("detect fixed: quota@a > 1")
    );
}

#[test]
fn a_constant_is_not_read_in_another_unit_than_its_service_reports() {
    let freezer = with(r#""constants": {"limit": -18}"#, "a1").replace(r#""v""#, r#"{"v": {"unit": "°C"}}"#);
    let mut rig = Rig::live(&[freezer], "detect r: v@a > limit@a + 2 °C");
    assert!(!rig.try_submit("detect other: v@a > limit@a + 2 °F"));
    assert!(!rig.try_submit("detect apart: v@a > limit@a and v@a < 50 °F"));
}

#[test]
fn a_constant_is_compared_in_its_own_services_unit_whatever_the_stand_ins_report() {
    let freezer = |id, unit, constants| {
        let observes = format!(r#"{{"v": {{"unit": "{unit}"}}}}"#);
        with(&format!(r#""constants": {{{constants}}}"#), id).replace(r#""v""#, &observes)
    };
    let own = freezer("a1", "°C", r#""limit": -18"#);
    for spare in ["", r#""limit": 0"#].map(|constants| freezer("a2", "°F", constants)) {
        for services in [[own.clone(), spare.clone()], [spare.clone(), own.clone()]] {
            let mut rig = Rig::live(&services, "detect r for each $f: v@$f > limit@$f");
            for (second, celsius) in [(1, -22.0), (2, -10.0)] {
                rig.send(second, "a1", celsius);
                rig.send(second, "a2", celsius * 1.8 + 32.0);
            }
            assert_eq!(rig.until(10).ends("r"), [2], "{services:?}");
        }
    }
}

#[test]
fn a_constant_that_is_text_cannot_be_a_limit() {
    let mut rig = Rig::live(&[with(r#""constants": {"limit": "-18 C"}"#, "a1")], "detect r: v@a == limit@a");
    assert!(!rig.try_submit("detect warm: v@a > limit@a"));
}

#[test]
fn the_last_value_before_an_outage_counts_for_exactly_one_period() {
    let requests =
        "detect r: duration(v@a > 0 per 1m) as seconds\ndetect s: duration(silent(v@a) per 2m) as seconds";
    let mut rig = Rig::live(&[periodic("a1", 1.0)], requests);
    [30, 40, 50].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    assert_eq!(values(rig.until(200)), [(60, 30.0), (120, 40.0)]);
}

#[test]
fn two_services_of_one_signal_are_each_read_by_themselves() {
    let mut rig =
        Rig::live(&[sensor("a1", 0.99), sensor("a2", 0.9)], "detect r: v@a1 - v@a2 > 2 as difference");
    for (second, service, value) in [(1, "a1", 10.0), (2, "a2", 9.0), (3, "a2", 6.0)] {
        rig.send(second, service, value);
    }
    assert_eq!((values(rig.until(10)), rig.members("r")), (vec![(3, 4.0)], "a1 a2".into()));
}

#[test]
fn signals_that_are_compared_are_read_in_one_unit_which_the_match_names() {
    let in_unit = |id, unit| sensor(id, 1.0).replace(r#""v""#, &format!(r#"{{"v": {{"unit": "{unit}"}}}}"#));
    let services = [in_unit("a1", "°C"), in_unit("b1", "°F"), in_unit("c1", "W"), in_unit("d1", "m3")];
    let requests = "detect apart: v@c > 1 kW and v@a - v@b > 15 as difference
        detect energy: integral(v@c per 1h) > 1 kWh as energy
        detect flow: rate(v@d per 1h) > 1 L/min as flow";
    let mut rig = Rig::with(Settings::new(Pace::Replay), &services, requests);
    for (second, service, value) in
        [(0, "a1", 40.0), (0, "b1", 68.0), (0, "c1", 2_000.0), (0, "d1", 1.0), (60, "d1", 1.6)]
    {
        rig.send(second, service, value);
    }
    assert_eq!(values(rig.until(3_600)), [(0, 20.0), (3_600, 2.0), (3_600, 10.0)]);
    let units: Vec<_> = rig.matches.iter().map(|one| one.units.as_ref().unwrap()[0].1.code()).collect();
    assert_eq!(units, ["Cel", "kW.h", "L/min"]);
    let evidence =
        rig.matches[0].evidence.iter().map(|one| (one.value.clone(), one.unit.as_ref().unwrap().code()));
    assert!(evidence.eq([(40.0, "Cel"), (20.0, "Cel"), (2.0, "kW")].map(|(value, unit)| (Value::number(value), unit))));
}

#[test]
fn text_beside_numbers_stays_text() {
    let services = [sensor("a1", 1.0), sensor("b1", 1.0), sensor("c1", 1.0)];
    let mut rig =
        Rig::live(&services, "detect r: v@a != v@b and v@c > 1\ndetect s: last(v@a per 1m) as state");
    for (service, word) in [("a1", "open"), ("b1", "shut")] {
        rig.go(1).post(service, eventloom_model::Reading::at(crate::rig::at(1), [Value::text(word)]));
    }
    rig.send(2, "c1", 2.0);
    assert_eq!((rig.until(70).ends("r"), &rig.matches[1].values[0].1), (vec![2], &Value::text("open")));
}

#[test]
fn a_counter_is_counted_once_while_a_stand_in_with_another_level_takes_over_and_gives_back() {
    let services = [periodic("a1", 0.99), periodic("a2", 0.9)];
    for pace in [Pace::Live, Pace::Replay] {
        let request = "detect r: increase(v@a per 5m) as used require accuracy >= 95%";
        let mut rig = Rig::with(Settings::new(pace), &services, request);
        for second in (0..=910).step_by(10) {
            (!(370..460).contains(&second)).then(|| rig.send(second, "a1", 100.0 + second as f64));
            rig.send(second, "a2", 50_000.0 + second as f64);
        }
        assert_eq!(values(rig.until(915)), [(300, 290.0), (600, 300.0), (900, 300.0)], "{pace:?}");
        assert_eq!(Vec::from_iter(rig.plans.iter().map(|plan| plan.members.join(""))), ["a1", "a2", "a1"]);
    }
}

#[test]
fn a_fault_ends_the_value_of_a_sensor_that_sends_on_change() {
    let checked = sensor("a1", 1.0).replace(r#""v""#, r#"{"v": {"fault_values": [-999]}}"#);
    let mut rig = Rig::live(&[checked], "detect r: v@a > 0 for 1m");
    for (second, value) in [(0, 1.0), (50, -999.0), (100, 1.0)] {
        rig.send(second, "a1", value);
    }
    assert_eq!(rig.until(300).ends("r"), [160]);
}

#[test]
fn a_longer_silence_limit_bridges_a_longer_gap_from_the_edit_on() {
    let mut rig = Rig::live(&[periodic("a1", 1.0)], "detect r: v@a > 0 for 50s");
    [0, 60].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.go(61).register(&with(r#""period": "10s", "silent_after": "1m""#, "a1"));
    rig.send(120, "a1", 1.0);
    assert_eq!(rig.until(400).ends("r"), [110]);
    assert_eq!(rig.noticed(eventloom_runtime::NoticeKind::Down), [("a1", 30), ("a1", 180)]);
}

#[test]
fn a_sensor_that_never_spoke_or_has_stopped_is_silent_unless_a_stand_in_speaks() {
    let services = ["a1", "b1", "c1", "c2", "d1"].map(|id| periodic(id, if id == "c2" { 0.9 } else { 0.99 }));
    for pace in [Pace::Live, Pace::Replay] {
        let mut rig = Rig::with(Settings::new(pace), &services, "detect r for each $f: silent(v@$f) clear");
        for second in (0..=200).step_by(10) {
            let is_back = second >= 150;
            let speaks = [("b1", second <= 50 || is_back), ("c1", second <= 50), ("c2", true), ("d1", true)];
            speaks.into_iter().filter(|one| one.1).for_each(|(id, _)| _ = rig.send(second, id, 1.0));
        }
        let found: Vec<_> = rig
            .until(201)
            .matches
            .iter()
            .map(|one| (one.key.as_deref().unwrap(), seconds(one.end)))
            .collect();
        assert_eq!(found, [("a", 30), ("b", 80)], "{pace:?}");
        let states: Vec<_> = rig.node.alarms().map(|alarm| alarm.state()).collect();
        assert_eq!(states, ["raised", "cleared"], "{pace:?}");
    }
}

#[test]
fn silence_is_unknown_during_maintenance_and_counts_anew_after_it() {
    let mut rig = Rig::live(&[periodic("a1", 1.0)], "detect r: silent(v@a)");
    [0, 10].into_iter().for_each(|second| _ = rig.send(second, "a1", 1.0));
    rig.go(15).set_mode("a1", Mode::Maintenance);
    rig.go(200).set_mode("a1", Mode::Normal);
    assert_eq!(rig.until(400).ends("r"), [230]);
}

#[test]
fn a_request_for_silence_starts_and_raises_although_its_sensor_is_down_already() {
    let mut rig =
        Rig::live(&[periodic("a1", 1.0), periodic("b1", 1.0), sensor("c1", 1.0)], "detect other: v@c > 0");
    rig.send(0, "a1", 1.0);
    rig.send(0, "c1", 0.0);
    rig.go(50).announce("c1", Status::Down);
    rig.go(100).submit("detect r for each $f: silent(v@$f) clear");
    let active =
        |rig: &Rig| Vec::from_iter(rig.node.alarms().map(|alarm| alarm.key.as_deref().unwrap().to_owned()));
    assert_eq!(active(rig.until(102)), ["a", "c"]);
    assert_eq!(active(rig.until(135)), ["a", "b", "c"]);
}

#[test]
fn an_alarm_that_is_started_while_its_condition_holds_raises_at_once_and_clears_when_that_ends() {
    for (condition, raised) in [
        ("v@a > 0", Some(1_000)),
        ("v@a > 0 and v@b > 0 for 5m", Some(1_000)),
        ("v@a > 0 for 16m", Some(1_061)),
        ("v@a > 0 and v@b < 1", None),
        // Its sensor has been silent since.
        ("v@a > 0 and v@c > 0", None),
    ] {
        let mut rig = Rig::new(Settings::new(Pace::Live));
        rig.register(
            &[sensor("a1", 1.0), sensor("b1", 1.0), periodic("c1", 1.0), periodic("c2", 1.0)].join("\n"),
        );
        for (second, service, value) in
            [(90, "b1", 0.0), (100, "a1", 1.0), (100, "c1", 1.0), (200, "b1", 1.0)]
        {
            rig.send(second, service, value);
        }
        rig.go(1_000).announce("c2", Status::Up);
        rig.submit(&format!("detect r: {condition} clear"));
        rig.send(2_000, "a1", 0.0);
        let told = transitions(rig.until(2_010));
        assert_eq!(told.first().copied(), raised.map(|second| (Transition::Raised, second)), "{condition}");
        assert!(rig.node.alarms().all(|alarm| alarm.cleared.is_some_and(|(time, _)| seconds(time) == 2_000)));
    }
}

#[test]
fn of_a_raising_and_a_clearing_reading_of_one_instant_the_later_decides() {
    let cases = [
        ("v@a > 5 clear", [("a1", 9.0), ("a1", 1.0)], "cleared"),
        ("v@a > 5 clear", [("a1", 1.0), ("a1", 9.0)], "raised"),
        ("v@a > 5 clear when v@b > 5", [("a1", 9.0), ("b1", 9.0)], "cleared"),
        ("v@a > 5 clear when v@b > 5", [("b1", 9.0), ("a1", 9.0)], "raised"),
        ("v@a > 5 clear when v@a > 7", [("b1", 9.0), ("a1", 9.0)], "raised"),
    ];
    for (pace, (request, readings, state)) in
        cases.into_iter().flat_map(|case| [(Pace::Live, case), (Pace::Replay, case)])
    {
        let services = [sensor("a1", 1.0), sensor("b1", 1.0)];
        let mut rig = Rig::with(Settings::new(pace), &services, &format!("detect r: {request}"));
        readings.into_iter().for_each(|(service, value)| _ = rig.send(10, service, value));
        assert_eq!(
            Vec::from_iter(rig.until(20).node.alarms().map(|alarm| alarm.state())),
            [state],
            "{request} {readings:?}"
        );
    }
}

#[test]
fn a_time_weighted_aggregate_fires_when_it_crosses_its_threshold_between_readings() {
    let requests = "detect open: duration(v@a > 0 over 1h) > 10m clear
        detect today: integral(v@a since start of 1d) > 1000
        detect thin: coverage(v@b over 10m) < 50%";
    for pace in [Pace::Live, Pace::Replay] {
        let mut rig = Rig::with(Settings::new(pace), &[sensor("a1", 1.0), periodic("b1", 1.0)], requests);
        rig.send(0, "a1", 1.0);
        (0..=900).step_by(10).for_each(|second| _ = rig.send(second, "b1", 1.0));
        rig.send(1_800, "a1", 0.0);
        rig.until(9_000);
        let [open, today] = ["open", "today"].map(|request| rig.ends(request));
        // The first whole minute after each crossing, and the reading at which it is still true.
        let minute = |second: i64| seconds(at(second).floor(Duration::seconds(60))) + 60;
        assert_eq!([open, today], [[minute(600), 1_800], [minute(1_000), 1_800]], "{pace:?}");
        assert_eq!(rig.ends("thin").last(), Some(&1_220), "{pace:?}");
        let cleared = rig.node.alarms().next().unwrap().cleared.unwrap().0;
        assert_eq!(seconds(cleared), minute(4_799), "{pace:?}");
    }
}

#[test]
fn a_silent_sensor_blinds_only_the_requests_that_need_its_values() {
    let requests = "detect dead: silent(v@a) clear after 1m\ndetect both: silent(v@a) and v@b > 0 clear";
    let mut rig = Rig::live(&[periodic("a1", 1.0), periodic("b1", 1.0)], requests);
    let states = |rig: &Rig| ["dead", "both"].map(|request| rig.state(request));
    rig.send(0, "a1", 1.0);
    (0..=300).step_by(10).for_each(|second| _ = rig.send(second, "b1", 0.0));
    assert_eq!(states(&rig), [State::Ok, State::Ok]);
    assert_eq!(states(rig.until(600)), [State::Ok, State::Blind]);
    assert_eq!(Vec::from_iter(rig.node.alarms().map(|alarm| alarm.state())), ["raised"]);
    rig.set_mode("a1", Mode::Maintenance);
    assert_eq!(states(rig.until(601)), [State::Blind, State::Blind]);
}

#[test]
fn a_request_for_silence_takes_a_stand_in_that_returns() {
    let mut rig = Rig::live(&[periodic("a1", 0.99), periodic("a2", 0.9)], "detect r: silent(v@a) clear");
    rig.send(0, "a1", 1.0);
    rig.send(0, "a2", 1.0);
    let other = if rig.until(200).members("r") == "a1" { "a2" } else { "a1" };
    (200..=250).step_by(10).for_each(|second| _ = rig.send(second, other, 1.0));
    assert_eq!((&*rig.members("r"), rig.node.alarms().next().unwrap().state()), (other, "cleared"));
}
