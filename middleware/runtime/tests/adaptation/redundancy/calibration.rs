//! Sensors beside a reference: their accuracy, and their calibration.

use eventloom_model::{Metric, Origin, Reading, Value};
use eventloom_runtime::{Finding, NoticeKind, Provenance, State};

use super::{details, matched, noise, play, report, rigs};
use crate::rig::{Rig, at, seconds};

/// Ticks between two of the reference's readings.
const SLOWER: i64 = 6;
const REFERENCE: &str = r#"{"id": "ref", "feature": "a", "period": "1m", "observes": "v", "reference": true, "qos": {"price": 100}}"#;
const CHEAPEST: &str = "detect r: v@a > 70 prefer price 1";

fn cheap(id: &str, calibrate: bool) -> String {
    format!(
        r#"{{"id": "{id}", "feature": "a", "period": "10s", "observes": {{"v": {{"calibrate": {calibrate}}}}},
            "qos": {{"price": {}}}}}"#,
        &id[1..]
    )
}

fn signal(tick: i64) -> f64 {
    50.0 + 30.0 * (tick as f64 / 20.0).sin()
}

/// The reference sends the mean of each minute, and the others what `sensor` makes of their id and the tick.
fn beside_reference(sensor: impl Fn(&str, i64) -> f64) -> impl Fn(&str, i64) -> Option<f64> {
    let mean = |tick: i64| (tick + 1 - SLOWER..=tick).map(signal).sum::<f64>() / SLOWER as f64;
    move |id, tick| {
        if id == "ref" { (tick % SLOWER == 0).then(|| mean(tick)) } else { Some(sensor(id, tick)) }
    }
}

fn miscalibrated(_: &str, tick: i64) -> f64 {
    signal(tick) / 2.0 - 10.0
}

fn accuracy(rig: &Rig, sensor: &str) -> f64 {
    let figure = rig.node.catalog().entry(rig.id(sensor)).figures[Metric::Accuracy];
    assert_eq!(figure.origin, Origin::Measured);
    figure.value
}

#[test]
fn a_calibration_is_learnt_despite_wild_readings_and_is_kept_without_the_reference() {
    for mut rig in rigs(&[cheap("a1", true), REFERENCE.into()], CHEAPEST) {
        let wild = |id: &str, tick| if tick % 97 == 50 { 5_000.0 } else { miscalibrated(id, tick) };
        play(&mut rig, 0..600, &["a1", "ref"], beside_reference(wild));
        rig.remove("ref");
        play(&mut rig, 600..900, &["a1"], beside_reference(miscalibrated));
        let later = matched(&mut rig).into_iter().filter(|tick| *tick >= 600);
        assert!(later.eq((600..900).filter(|tick| signal(*tick) > 70.0)));

        let fit = *report(&rig, "a1").adjustments.fits.current().unwrap();
        assert!((fit.gain - 2.0).abs() < 1e-3 && (fit.offset - 20.0).abs() < 0.05, "{fit:?}");
        assert_eq!(details(&rig, NoticeKind::Calibration).len(), 1);
        let evidence = &rig.matches.last().unwrap().evidence[0];
        let Some(Provenance::Calibrated(raw)) = evidence.provenance.as_deref() else {
            panic!("{evidence:?}")
        };
        assert!((raw * fit.gain + fit.offset - evidence.value.as_number().unwrap()).abs() < 1e-6);
    }
}

#[test]
fn a_sensor_that_has_been_replaced_is_calibrated_anew() {
    let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], CHEAPEST);
    let replaced = |id: &str, tick| if tick < 3_000 { miscalibrated(id, tick) } else { signal(tick) * 4.0 };
    play(&mut rig, 0..3_400, &["a1", "ref"], beside_reference(replaced));
    let fit = *report(&rig, "a1").adjustments.fits.current().unwrap();
    assert!((fit.gain - 0.25).abs() < 1e-3 && fit.offset.abs() < 0.05, "{fit:?}");
}

#[test]
fn a_sensor_that_does_not_follow_its_reference_is_useless_and_is_not_calibrated() {
    for spread in [0.0, 40.0] {
        let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], CHEAPEST);
        play(&mut rig, 0..900, &["a1", "ref"], beside_reference(|_, tick| 30.0 + spread * noise(tick, 5)));
        let report = report(&rig, "a1");
        assert_eq!(
            (report.comparison.pairs.assessment.unwrap().finding, report.adjustments.fits.current()),
            (Finding::Useless, None)
        );
        assert_eq!(details(&rig, NoticeKind::Useless).len(), 1);
        assert_eq!(rig.node.status().condition(rig.id("a1")), "faulty");
        assert!(accuracy(&rig, "a1") < 0.5, "{}", accuracy(&rig, "a1"));
    }
}

#[test]
fn a_signal_that_never_changes_shows_nobody_to_be_useless() {
    let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], CHEAPEST);
    let value = |id: &str, tick| {
        (id == "a1" || tick % SLOWER == 0).then(|| 20.0 + noise(tick, id.len() as u64) / 10.0)
    };
    play(&mut rig, 0..900, &["a1", "ref"], value);
    assert_eq!(
        (report(&rig, "a1").comparison.pairs.assessment.unwrap().finding, accuracy(&rig, "a1")),
        (Finding::Undecided, 1.0)
    );
}

#[test]
fn a_request_whose_accuracy_will_be_measured_starts_degraded_and_heals() {
    let request = "detect r: v@a > 70 require accuracy >= 90%, price <= 5";
    let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], request);
    assert_eq!((&*rig.members("r"), rig.state("r")), ("a1", State::Degraded));
    play(&mut rig, 0..600, &["a1", "ref"], beside_reference(miscalibrated));
    assert_eq!((rig.state("r"), accuracy(&rig, "a1")), (State::Ok, 1.0));

    rig.remove("ref");
    rig.register(&cheap("a2", false).replace(r#""a""#, r#""b""#));
    assert!(!rig.try_submit("detect s: v@b > 70 require accuracy >= 90%"));
}

#[test]
fn sensors_that_share_an_error_are_not_credited_as_independent_ones() {
    let declared = |id| cheap(id, false).replace(r#""price""#, r#""accuracy": 0.8, "price""#);
    let services = [declared("a1"), declared("a2"), declared("a3"), REFERENCE.into()];
    // Each is wrong in one minute of five: all in the same minute, or each in its own.
    for (stagger, state) in [(0, State::Degraded), (1, State::Ok)] {
        let mut rig =
            Rig::live(&services, "detect r: v@a > 70 require accuracy >= 88%, price <= 10 combine auto");
        assert_eq!((&*rig.members("r"), rig.state("r")), ("a1 a2 a3", State::Ok));
        let sensor = |id: &str, tick: i64| {
            let minute = (tick + SLOWER - 1) / SLOWER + stagger * i64::from(id.as_bytes()[1]);
            signal(tick) + if minute % 5 == 0 { 12.0 } else { 0.0 }
        };
        play(&mut rig, 0..1_200, &["a1", "a2", "a3", "ref"], beside_reference(sensor));
        assert_eq!(rig.state("r"), state, "{:#?}", rig.states);
    }
}

#[test]
fn a_bound_goes_by_the_accuracy_of_the_property_that_the_request_reads() {
    let both = |service: &str| service.replace(r#""observes": "v""#, r#""observes": ["v", "w"]"#);
    let sensor = r#"{"id": "a1", "feature": "a", "period": "10s", "observes": "v", "qos": {"price": 1}}"#;
    let requests = "detect good: v@a > 70 require accuracy >= 90%, price <= 5
        detect bad: w@a > 70 require accuracy >= 50%, price <= 5";
    let mut rig = Rig::live(&[both(sensor), both(REFERENCE)], requests);
    for tick in 0..600 {
        for id in ["a1", "ref"] {
            let Some(value) = beside_reference(|_, tick| signal(tick))(id, tick) else { continue };
            let other = if id == "ref" { value } else { 200.0 * noise(tick, 6) };
            rig.go(10 * tick).post(id, Reading::at(at(10 * tick), [value, other].map(Value::number)));
        }
    }
    assert_eq!([rig.state("good"), rig.state("bad")], [State::Ok, State::Degraded]);
    assert_eq!(report(&rig, "a1").accuracy, Some(1.0));
}

#[test]
fn a_slower_reference_is_no_member_of_a_median() {
    let services = [cheap("a1", false), cheap("a2", false), REFERENCE.into()];
    assert_eq!(Rig::live(&services, "detect r: v@a > 70 combine median").members("r"), "a1 a2");
}

/// Raw, it reads above 70 for most of the time.
fn exaggerated(_: &str, tick: i64) -> f64 {
    2.0 * signal(tick) + 5.0
}

fn assert_all_true(rig: &mut Rig) {
    let found = matched(rig);
    assert_eq!(Vec::from_iter(found.iter().filter(|tick| signal(**tick) < 69.0)), [&0; 0]);
    assert!(found.into_iter().filter(|tick| *tick >= 200).eq((200..400).filter(|tick| signal(*tick) > 70.0)));
}

#[test]
fn the_reference_serves_until_the_first_fit() {
    for mut rig in rigs(&[cheap("a1", true), REFERENCE.into()], CHEAPEST) {
        play(&mut rig, 0..60, &["a1", "ref"], beside_reference(exaggerated));
        assert_eq!((&*rig.members("r"), rig.state("r")), ("ref", State::Ok));
        play(&mut rig, 60..400, &["a1", "ref"], beside_reference(exaggerated));
        assert_all_true(&mut rig);
        assert_eq!((&*rig.members("r"), rig.plans.len()), ("a1", 2));
        assert!(rig.entries.iter().all(|entry| signal(seconds(entry.end) / 10) > 60.0));
    }
}

#[test]
fn no_window_mixes_raw_and_calibrated_values() {
    let request = "detect r: max(v@a over 30m) > 81 prefer price 1";
    for mut rig in rigs(&[cheap("a1", true), REFERENCE.into()], request) {
        play(&mut rig, 3..11, &["a1"], beside_reference(exaggerated));
        play(&mut rig, 11..400, &["a1", "ref"], beside_reference(exaggerated));
        assert_eq!((matched(&mut rig), &*rig.members("r")), (vec![], "a1"));
    }
}

#[test]
fn a_spike_that_a_slower_reference_has_missed_is_found_at_the_first_fit() {
    for mut rig in rigs(&[cheap("a1", true), REFERENCE.into()], "detect r: v@a > 100 prefer price 1") {
        let spiky = |id: &str, tick| exaggerated(id, tick) + if tick == 20 { 100.0 } else { 0.0 };
        play(&mut rig, 0..400, &["a1", "ref"], beside_reference(spiky));
        assert_eq!(matched(&mut rig), [20]);
    }
}

#[test]
fn raw_values_that_a_bound_has_forced_are_degraded_and_then_corrected() {
    for mut rig in rigs(&[cheap("a1", true), REFERENCE.into()], "detect r: v@a > 70 require price <= 5") {
        play(&mut rig, 0..60, &["a1", "ref"], beside_reference(exaggerated));
        assert_eq!((&*rig.members("r"), rig.state("r")), ("a1", State::Degraded));
        assert!(
            rig.states[0].detail.ends_with("calibrated, as no reference may serve in place of a1"),
            "{:?}",
            rig.states
        );
        play(&mut rig, 60..400, &["a1", "ref"], beside_reference(exaggerated));
        assert_all_true(&mut rig);
        assert_eq!((rig.state("r"), rig.plans.len()), (State::Ok, 1));
    }
}

#[test]
fn a_reference_that_comes_later_takes_over_and_one_that_leaves_degrades_nothing() {
    let mut rig = Rig::live(&[cheap("a1", true)], CHEAPEST);
    play(&mut rig, 0..10, &["a1"], beside_reference(exaggerated));
    rig.register(REFERENCE);
    play(&mut rig, 10..30, &["a1", "ref"], beside_reference(exaggerated));
    assert_eq!((&*rig.members("r"), rig.state("r")), ("ref", State::Ok));
    play(&mut rig, 30..60, &["a1"], beside_reference(exaggerated));
    assert_eq!((&*rig.members("r"), rig.state("r")), ("a1", State::Degraded));
    rig.remove("ref");
    assert_eq!(rig.until(601).state("r"), State::Ok);
}

#[test]
fn a_sensor_that_agrees_on_a_flat_signal_serves_without_a_fit_and_a_useless_one_never_does() {
    let flat = |id: &str, tick| {
        (id == "a1" || tick % SLOWER == 0).then(|| 20.0 + noise(tick, id.len() as u64) / 10.0)
    };
    let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], CHEAPEST);
    play(&mut rig, 0..200, &["a1", "ref"], flat);
    assert_eq!((&*rig.members("r"), rig.state("r")), ("a1", State::Ok));

    let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], CHEAPEST);
    play(&mut rig, 0..900, &["a1", "ref"], beside_reference(|_, tick| 200.0 * noise(tick, 5)));
    assert_eq!((&*rig.members("r"), rig.plans.len()), ("ref", 1));
}

#[test]
fn a_reference_that_never_sends_costs_no_match() {
    for reference in [REFERENCE.to_owned(), REFERENCE.replace(r#""period": "1m","#, "")] {
        for mut rig in rigs(&[cheap("a1", true), reference.clone()], "detect r: v@a > 70 prefer security 1") {
            play(&mut rig, 0..400, &["a1"], beside_reference(|_, tick| signal(tick)));
            assert_eq!((&*rig.members("r"), rig.state("r")), ("a1", State::Ok), "{reference}");
            assert!(matched(&mut rig).into_iter().eq((0..400).filter(|tick| signal(*tick) > 70.0)));
        }
    }
}

#[test]
fn a_sensor_that_only_just_agrees_on_a_flat_signal_makes_no_plan_flap() {
    let mut rig = Rig::live(&[cheap("a1", true), REFERENCE.into()], CHEAPEST);
    let error = |tick: i64| if noise((tick + SLOWER - 1) / SLOWER, 9) < 0.1 { 5.0 } else { 0.0 };
    let value = |id: &str, tick| {
        if id == "a1" { Some(20.0 + error(tick)) } else { (tick % SLOWER == 0).then_some(20.0) }
    };
    play(&mut rig, 0..12_000, &["a1", "ref"], value);
    assert_eq!((&*rig.members("r"), rig.plans.len()), ("a1", 2));
}

#[test]
fn the_preferred_sensor_serves_even_if_another_is_calibrated_first() {
    for mut rig in rigs(&[cheap("a1", true), cheap("a2", true), REFERENCE.into()], CHEAPEST) {
        let value = beside_reference(exaggerated);
        play(&mut rig, 0..400, &["a1", "a2", "ref"], |id, tick| {
            value(id, tick).filter(|_| id != "a1" || tick >= 30)
        });
        assert_eq!(Vec::from_iter(rig.plans.iter().map(|plan| plan.members.join(" "))), ["ref", "a2", "a1"]);
    }
}
