//! Quality that the node measures where nobody publishes any.

use eventloom_model::{Duration, Metric, Origin, Reading, Value};
use eventloom_runtime::{Cause, Fate, NoticeKind};

use crate::rig::{Rig, at, periodic, reading, sensor};

fn figure(rig: &Rig, service: &str, metric: Metric) -> (f64, Origin) {
    let figure = rig.node.catalog().entry(rig.id(service)).figures[metric];
    ((figure.value * 100.0).round() / 100.0, figure.origin)
}

#[test]
fn a_measurement_in_the_middle_of_a_late_instant_leaves_no_reading_out_of_its_match() {
    let mut rig = Rig::live(&[sensor("f-one", 0.9)], "detect total: sum(v@f over 1h) as total");
    rig.send(0, "f-one", 0.0);
    rig.until(10);
    for number in 1..=50 {
        rig.post("f-one", Reading { id: std::num::NonZeroU64::new(number), ..reading(1, 1.0) });
    }
    rig.until(12);
    let totals: Vec<_> = rig.matches.iter().map(|found| found.values[0].1.clone()).collect();
    assert_eq!(totals, [0.0, 50.0].map(Value::number));
}

#[test]
fn skipped_readings_cost_completeness_and_outages_availability_too() {
    let mut rig = Rig::live(&["a1", "a2", "a3"].map(|id| periodic(id, 1.0)), "detect r: v@a > 0");
    assert_eq!(figure(&rig, "a1", Metric::Availability), (0.0, Origin::Assumed));
    for step in 0..=200 {
        for (service, sends) in [("a1", true), ("a2", step % 4 != 1), ("a3", !(5..10).contains(&(step % 20)))]
        {
            if sends {
                rig.send(step * 10, service, 0.0);
            }
        }
    }
    for (service, availability, completeness) in [("a1", 1.0, 1.0), ("a2", 1.0, 0.75), ("a3", 0.75, 0.75)] {
        assert_eq!(figure(&rig, service, Metric::Availability), (availability, Origin::Measured));
        assert_eq!(figure(&rig, service, Metric::Completeness), (completeness, Origin::Measured));
    }
}

#[test]
fn a_silence_within_its_services_own_limit_costs_no_availability() {
    let patient = periodic("a1", 1.0).replacen('{', r#"{"silent_after": "2m", "#, 1);
    let mut rig = Rig::live(&[patient], "detect r: v@a > 0");
    (0..=200)
        .filter(|step| !(5..10).contains(&(step % 20)))
        .for_each(|step| _ = rig.send(step * 10, "a1", 0.0));
    assert_eq!(figure(&rig, "a1", Metric::Availability), (1.0, Origin::Measured));
}

#[test]
fn a_measured_latency_breaks_a_bound() {
    let mut rig =
        Rig::live(&[periodic("a1", 0.99), periodic("a2", 0.9)], "detect r: v@a > 0 require latency <= 2s");
    for second in (0..300).step_by(10) {
        rig.send(second, "a2", 1.0);
        rig.go(second + 3).post("a1", reading(second, 1.0));
    }
    assert_eq!(figure(&rig, "a1", Metric::Latency), (3_000.0, Origin::Measured));
    assert_eq!((rig.members("r"), rig.plans[1].cause), ("a2".into(), Cause::Quality));
    assert_eq!(rig.ends("r"), (0..300).step_by(10).collect::<Vec<_>>());
}

#[test]
fn a_value_out_of_range_a_fault_value_and_a_stuck_one_hand_over_to_the_twin() {
    let probe = r#"{"id": "a1", "feature": "a", "qos": {"accuracy": 0.99},
        "observes": {"v": {"range": [0, 100], "fault_values": [85], "stuck": "20s"}}}"#;
    for (third, why) in [(101.0, "range"), (85.0, "fault value"), (1.0, "stuck")] {
        let mut rig = Rig::live(&[probe.into(), sensor("a2", 0.9)], "detect r: v@a > 0");
        for (second, value) in [(0, 1.0), (10, 1.0), (20, third)] {
            rig.send(second, "a2", 2.0);
            assert_eq!(rig.send(second, "a1", value) == Fate::Accepted, second < 20);
        }
        assert_eq!((rig.until(20).ends("r"), rig.plans[1].cause), (vec![0, 10, 20], Cause::Fault));
        assert!(rig.notices[0].detail.contains(why), "{:?}", rig.notices);
        assert_eq!(rig.node.status().condition(rig.id("a1")), "faulty");
        rig.send(30, "a1", 3.0);
        assert_eq!(rig.noticed(NoticeKind::Up), [("a1", 30)]);
        assert_eq!(rig.node.status().condition(rig.id("a1")), "recovering");
    }
}

#[test]
fn accuracy_is_measured_only_against_a_reference() {
    for (reference, accuracy, member) in
        [(false, (0.99, Origin::Declared), "a1"), (true, (0.5, Origin::Measured), "a2")]
    {
        let twin = periodic("a2", 0.95).replacen('{', &format!(r#"{{"reference": {reference}, "#), 1);
        let mut rig = Rig::live(&[periodic("a1", 0.99), twin], "detect r: v@a > 50 require accuracy >= 90%");
        for step in 0..=140 {
            rig.send(step * 10, "a2", 10.0);
            rig.send(step * 10, "a1", if step % 2 == 0 { 10.2 } else { 20.0 });
        }
        assert_eq!((figure(&rig, "a1", Metric::Accuracy), rig.members("r")), (accuracy, member.into()));
        assert_eq!(rig.node.status().service(rig.id("a1")).agreement, Some(0.5));
    }
}

#[test]
fn an_instant_stays_open_for_the_declared_latency_or_for_the_wait() {
    let slow = r#"{"id": "b1", "feature": "b", "observes": "v", "qos": {"latency_ms": 1500}}"#;
    for (clause, delivered, recovered) in [("", 11_502, true), ("wait 5s", 15_000, false)] {
        let request = format!("detect r: count(v@a, v@b over 1s) > 0 {clause}");
        let mut rig = Rig::live(&[sensor("a1", 1.0), slow.into()], &request);
        rig.send(10, "a1", 1.0);
        rig.go(13).post("b1", reading(9, 1.0));
        rig.until(20);
        let place = |end| rig.matches.iter().position(|one| one.end == at(end)).unwrap();
        assert_eq!(rig.delivered[place(10)], at(0) + Duration(delivered));
        assert_eq!(rig.matches[place(9)].recovered, recovered);
    }
}
