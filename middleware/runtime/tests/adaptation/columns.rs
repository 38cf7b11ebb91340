//! Services with several properties, values that are no numbers, and clocks that run fast.

use eventloom_model::{Reading, Value};
use eventloom_runtime::{Fate, NoticeKind, State};

use crate::rig::{Rig, at, complex, periodic, reading, sensor};

fn station() -> String {
    r#"{"id": "station", "feature": "f", "period": "10s", "observes": ["h", "v"], "qos": {"accuracy": 0.99}}"#
        .into()
}

fn row(second: i64, v: Value) -> Reading {
    Reading::at(at(second), [Value::number(60.0), v])
}

#[test]
fn a_property_that_stops_while_its_service_goes_on_is_taken_over_and_invents_no_absence() {
    let requests = "detect high: v@f > 20 detect dry: seq(h@f > 50, no v@f > 20 for 15s)";
    let mut rig = Rig::live(&[station(), periodic("f-twin", 0.9)], requests);
    for second in (0..100).step_by(10) {
        rig.go(second)
            .post("station", row(second, if second < 20 { Value::number(30.0) } else { Value::Unknown }));
        rig.post("f-twin", reading(second, 30.0));
    }
    rig.until(91);
    assert_eq!(rig.ends("high"), (0..100).step_by(10).collect::<Vec<_>>());
    assert_eq!(rig.ends("dry"), [0; 0]);
    assert_eq!(
        (rig.members("high").as_str(), rig.noticed(NoticeKind::Fault)),
        ("f-twin", vec![("station", 40)])
    );
}

#[test]
fn with_no_stand_in_only_a_regular_property_is_missed() {
    for (sent, state) in [(2, State::Ok), (12, State::Blind)] {
        let mut rig = Rig::live(&[station()], "detect high: v@f > 20");
        for turn in 0..20 {
            rig.go(10 * turn).post(
                "station",
                row(10 * turn, if turn < sent { Value::number(30.0) } else { Value::Unknown }),
            );
        }
        assert_eq!(rig.state("high"), state);
    }
}

#[test]
fn a_word_in_one_field_costs_no_match_on_another() {
    let mut rig = Rig::live(&[station()], "detect humid: h@f > 50 detect high: v@f > 20");
    assert_eq!(rig.go(1).post("station", row(1, Value::text("n/a"))), Fate::Accepted);
    rig.until(2);
    assert_eq!((rig.ends("humid"), rig.ends("high")), (vec![1], vec![]));
    assert_eq!(rig.noticed(NoticeKind::Fault), [("station", 1)]);
}

#[test]
fn a_word_is_not_greater_than_a_number_and_long_ids_stay_apart() {
    let requests =
        r#"detect high: v@f > 20 detect other: v@f != 20 detect id: v@f == "12345678901234567890""#;
    let mut rig = Rig::live(&[sensor("f", 1.0)], requests);
    for (second, text) in [(1, "open"), (2, "12345678901234567891"), (3, "12345678901234567890")] {
        rig.go(second).post("f", Reading::at(at(second), [Value::text(text)]));
    }
    rig.until(4);
    assert_eq!((rig.ends("high"), rig.ends("other"), rig.ends("id")), (vec![2, 3], vec![1, 2, 3], vec![3]));
}

#[test]
fn a_clock_that_runs_fast_concludes_no_absence_before_its_time() {
    let mut rig =
        Rig::live(&[sensor("g", 1.0), sensor("h", 1.0)], "detect dry: seq(v@g > 0, no v@h > 0 for 10s)");
    rig.post("g", reading(240, 0.0));
    rig.send(1, "g", 1.0);
    rig.send(5, "h", 1.0);
    rig.send(20, "g", 1.0);
    assert_eq!(rig.until(29).ends("dry"), [0; 0]);
    assert_eq!(rig.until(31).ends("dry"), [30]);
}

#[test]
fn a_where_compares_its_labels_in_one_unit() {
    let probe =
        |id: &str, unit: &str| format!(r#"{{"id": "{id}", "observes": {{"v": {{"unit": "{unit}"}}}}}}"#);
    let request = "detect colder: all(v@f as a, v@g as b) within 0s where a < b";
    let mut rig = Rig::live(&[probe("f", "Cel"), probe("g", "degF")], request);
    for (second, fahrenheit) in [(1, 68.0), (2, 70.0)] {
        rig.send(second, "f", 20.0);
        rig.post("g", reading(second, fahrenheit));
    }
    assert_eq!(rig.until(3).ends("colder"), [2]);
}

#[test]
fn for_each_takes_a_feature_that_only_a_complex_service_has() {
    let rig = Rig::live(&[complex("alert", "v@f > 5", 0.9)], "detect high for each $x: v@$x > 5");
    assert_eq!(rig.members("high"), "alert");
}
