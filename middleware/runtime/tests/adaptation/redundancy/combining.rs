//! Signals that are the median of several sensors.

use eventloom_model::Value;
use eventloom_runtime::{Provenance, State};

use super::{equivalents, high, matched, play, rigs, truth};
use crate::rig::{Rig, periodic};

const THREE: [&str; 3] = ["a1", "a2", "a3"];

#[test]
fn a_median_hides_each_members_wrong_readings() {
    for mut rig in rigs(&equivalents(3), "detect r: v@a > 50 combine median") {
        let is_wrong = |sensor: &str, tick: i64| tick % 5 == 0 && sensor == THREE[tick as usize % 3];
        let value =
            |sensor: &str, tick| Some(if is_wrong(sensor, tick) { 100.0 - truth(tick) } else { truth(tick) });
        play(&mut rig, 0..200, &THREE, value);
        assert_eq!(matched(&mut rig), high(0..200));
        let members = Provenance::Combined(THREE.iter().map(|sensor| rig.id(sensor)).collect());
        assert_eq!(rig.matches[0].evidence[0].provenance.as_deref(), Some(&members));
    }
}

#[test]
fn a_combined_signal_has_one_reading_for_each_of_its_leading_members() {
    for mut rig in rigs(&equivalents(3), "detect r: sum(v@a over 1h) as total combine median") {
        for tick in 0..30 {
            for (phase, sensor, value) in [(0, "a2", 1.0), (3, "a3", 1.02), (6, "a1", 0.99)] {
                rig.send(10 * tick + phase, sensor, value);
            }
        }
        assert_eq!(matched(&mut rig).len(), 30);
        assert_eq!(rig.matches[29].values[0].1, Value::number(30.0));
    }
}

#[test]
fn a_median_goes_on_without_any_one_member_and_takes_it_back() {
    for dead in THREE {
        for mut rig in rigs(&equivalents(3), "detect r: v@a > 50 combine median") {
            let value =
                |sensor: &str, tick| (sensor != dead || !(40..80).contains(&tick)).then(|| truth(tick));
            play(&mut rig, 0..70, &THREE, value);
            assert!(!rig.members("r").contains(dead) && rig.members("r").len() == 5, "{}", rig.members("r"));
            play(&mut rig, 70..400, &THREE, value);
            assert_eq!((matched(&mut rig), &*rig.members("r")), (high(0..400), "a1 a2 a3"), "{dead}");
        }
    }
}

#[test]
fn combine_auto_takes_as_many_as_the_bound_needs_and_replaces_one_that_dies() {
    let ids = ["a1", "a2", "a3", "a4", "a5", "a6"];
    let priced = |id: &str| {
        periodic(id, 0.9).replace(r#""accuracy""#, &format!(r#""price": {}, "accuracy""#, &id[1..]))
    };
    for (bound, members, after) in
        [(90, "a1", "a2"), (95, "a1 a2 a3", "a2 a3 a4"), (99, "a1 a2 a3 a4 a5", "a2 a3 a4 a5 a6")]
    {
        let request = format!("detect r: v@a > 50 require accuracy >= {bound}% prefer price 1 combine auto");
        let mut rig = Rig::live(&ids.map(priced), &request);
        assert_eq!(rig.members("r"), members);
        play(&mut rig, 0..100, &ids, |sensor, tick| (sensor != "a1" || tick < 50).then(|| truth(tick)));
        assert_eq!((matched(&mut rig), &*rig.members("r"), rig.state("r")), (high(0..100), after, State::Ok));
    }
}
