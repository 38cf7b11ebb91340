//! What a window can be on, and how the two engines read each other.

use eventloom_model::{Reading, Value};
use eventloom_runtime::Pace;

use crate::oracle::sorted;
use crate::{Rig, SERVICES, at};

const MEANS: &str = "REGISTER RSTREAM <means> AS SELECT ?road (AVG(?v) AS ?mean)
    FROM STREAM speed@[each in Road] [RANGE 10s TUMBLING] { ?o el:feature ?road; sosa:hasSimpleResult ?v } GROUP BY ?road";

fn drive(rig: &mut Rig) -> &mut Rig {
    for (time, ring, quay) in [(1, 50.0, 10.0), (2, 60.0, 20.0), (11, 5.0, 40.0), (21, 70.0, 70.0)] {
        rig.read("a", time, &[1.0, ring]);
        rig.read("b", time, &[quay]);
    }
    rig.until(60)
}

#[test]
fn a_pattern_reads_the_rows_of_a_query() {
    let mut rig = Rig::running(MEANS);
    let patterns = "detect twice: repeat(2, mean@stream(means) < 20 as low) within 10s
        detect spread: max(mean@stream(means) per 10s) - min(mean@stream(means) per 10s) > 30 as top";
    rig.submit(patterns).unwrap();
    assert_eq!(drive(&mut rig).rows("twice"), ["10..20 low=5"]);
    assert_eq!(rig.rows("spread"), ["10..20 top=55", "20..30 top=40"]);
    assert_eq!(rig.node.status().instances("twice").next().unwrap().members, ["request/means".into()]);
    assert_eq!(rig.node.status().followers("means"), ["spread".into(), "twice".into()]);
}

const SLOW: &str = "SELECT ?by ?v FROM STREAM <slow> [RANGE 20s TUMBLING] { ?m a el:Match; sosa:madeBySensor ?by; el:value:v ?v }";

#[test]
fn a_query_reads_the_matches_of_every_instance_and_follows_an_edit() {
    let mut rig = Rig::running("detect slow for each $road: speed@$road < 15 as v");
    rig.submit(SLOW).unwrap();
    let by = "by=urn:eventloom:request:slow";
    assert_eq!(
        sorted(drive(&mut rig).rows("q")),
        [format!("0..20 {by}/quay v=10"), format!("0..20 {by}/ring v=5")]
    );
    rig.matches.clear();
    rig.submit("detect slow: speed@quay < 50 as v").unwrap();
    rig.read("b", 61, &[30.0]);
    assert_eq!(rig.until(80).rows("q"), [format!("60..80 {by} v=30")]);
}

#[test]
fn a_late_reading_reaches_a_query_through_the_request_that_it_reads() {
    let mut rig = Rig::new(Pace::Live, SERVICES);
    rig.submit("detect slow: seq(speed@quay > 30, speed@quay < 15 as v) within 15s").unwrap();
    rig.submit(SLOW).unwrap();
    [(22, 10.0), (45, 20.0)].into_iter().for_each(|(time, speed)| rig.read("b", time, &[speed]));
    rig.send(at(46), "b", Reading::at(at(8), [Value::number(40.0)]));
    assert_eq!(rig.until(47).rows("q"), ["20..40 by=urn:eventloom:request:slow v=10"]);
}

#[test]
fn a_query_reads_another_engines_intervals() {
    let mut rig = Rig::new(Pace::Replay, r#"{"id": "slow", "pattern": "speed@pier < 15 for 3s as v"}"#);
    rig.submit(&SLOW.replace("sosa:madeBySensor", "el:start")).unwrap();
    rig.send(at(5), "slow", Reading { start: at(2), ..Reading::at(at(5), [Value::number(9.0)]) });
    assert_eq!(rig.until(20).rows("q"), ["0..20 by=2026-01-01T00:00:02Z v=9"]);
}

#[test]
fn for_each_gives_each_feature_its_own_windows() {
    let mut rig = Rig::running(
        "REGISTER RSTREAM <q> FOR EACH $road IN Road AS SELECT (MIN(?v) AS ?least)
         FROM NAMED WINDOW <w> ON speed@$road [ROWS 4] { WINDOW <w> { ?o sosa:hasSimpleResult ?v } }",
    );
    assert_eq!(drive(&mut rig).rows("q"), ["1..21 least=10", "1..21 least=5"]);
    assert_eq!(Vec::from_iter(rig.matches.iter().filter_map(|found| found.key.as_deref())), ["quay", "ring"]);
}

#[test]
fn a_service_is_fixed_where_a_signal_is_planned() {
    let services = r#"{"id": "rough", "feature": "ring", "observes": ["speed"], "qos": {"accuracy": 0.5}}
        {"id": "fine", "feature": "ring", "observes": ["speed"], "qos": {"accuracy": 0.99}}"#;
    let members = |stream: &str, clause: &str| {
        let mut rig = Rig::new(Pace::Replay, services);
        rig.submit(&format!("ASK FROM STREAM {stream} [NOW] {{ ?s ?p ?o }} {clause}"))?;
        Ok::<_, String>(rig.node.status().instances("q").next().unwrap().members.join(" "))
    };
    assert_eq!(members("speed@ring", "require accuracy >= 90%").unwrap(), "fine");
    assert_eq!(members("<urn:eventloom:service:rough>", "").unwrap(), "rough");
    assert!(members("<rough>", "require accuracy >= 90%").unwrap_err().contains("out of reach"));
    assert!(members("<rouhg>", "").unwrap_err().contains("Did you mean rough?"));
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let mut rig = Rig::running(MEANS);
    rig.submit("detect later: mean@stream(means) > 1 as v").unwrap();
    for (request, said) in [
        ("detect x: maen@stream(means) > 1", "has no value named maen. It has mean, road."),
        ("detect x: prev(mean@stream(means)) > 1", "cannot be used in a window of N readings"),
        ("detect x: depth@stream(a) > 1", "does not observe depth. It has cars, speed."),
        ("REGISTER QUERY means AS ASK FROM STREAM <later> [NOW] { ?s ?p ?o }", "was not started before"),
        ("detect later: v@stream(later) > 1 as v", "was not started before"),
    ] {
        let refusal = rig.submit(request).unwrap_err();
        assert!(refusal.contains(said), "{request}: {refusal}");
    }
}
