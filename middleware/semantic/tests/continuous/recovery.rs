//! No row is lost or doubled when windows are evaluated again.

use eventloom_model::{Duration, Reading, Value};
use eventloom_runtime::{Fate, NoticeKind, Pace};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::oracle::{Case, END, sorted};
use crate::{Rig, SERVICES, at};

/// Readings come up to `most` seconds late. Those of one service and instant stay in their order.
fn delayed(case: &Case, rng: &mut StdRng, most: i64) -> Rig {
    let delays: Vec<i64> =
        (0..2 * END).map(|_| if rng.gen_bool(0.3) { rng.gen_range(0..=most) } else { 0 }).collect();
    let comes = |(service, time, _): &crate::oracle::Sent| {
        time + delays[(*time * 2) as usize + usize::from(*service == "a")]
    };
    let (mut rig, mut sent) = (case.start(Pace::Live), case.sent.clone());
    sent.sort_by_key(comes);
    for one in &sent {
        let reading = Reading::at(at(one.1), one.2.iter().copied().map(Value::number));
        assert_eq!(rig.send(at(comes(one)), one.0, reading), Fate::Accepted);
    }
    rig.until(20 * END);
    rig
}

#[test]
fn late_readings_give_the_rows_of_a_replay_in_the_end() {
    let mut recovered = 0;
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let case = Case::new(rng);
        let mut replay = case.start(Pace::Replay);
        case.sent.iter().for_each(|(service, time, values)| replay.read(service, *time, values));
        let live = delayed(&case, rng, 9);
        assert_eq!(live.ids(), replay.until(20 * END).ids(), "seed {seed}: {case:?}");
        recovered += live.matches.iter().filter(|found| found.recovered).count();
    }
    assert!(recovered > 1_000, "only {recovered} rows were recovered");
}

const TWINS: &str = r#"{"id": "first", "feature": "ring", "observes": ["speed"], "period": "2s", "qos": {"accuracy": 0.99}}
    {"id": "twin", "feature": "ring", "observes": ["speed"], "period": "2s", "qos": {"accuracy": 0.95}}
    {"id": "other", "feature": "quay", "observes": ["speed"]}"#;

#[test]
fn a_takeover_loses_no_row_and_answers_no_window_twice() {
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let report = ["RSTREAM", "ISTREAM", "DSTREAM"][seed as usize % 3];
        let window = ["RANGE 7s STEP 1s", "RANGE 4s TUMBLING", "RANGE 5s", "ROWS 3", "ROWS 2 STEP 3"]
            .choose(rng)
            .unwrap();
        // With the sensor's name in the rows, those of the two plans differ.
        let shown = if rng.gen_bool(0.5) { "?o" } else { "" };
        let query = format!(
            "REGISTER {report} <q> AS SELECT ?v {shown} FROM STREAM speed@ring [{window}] FROM STREAM <other> [{window}]
             {{ ?o sosa:hasSimpleResult ?v }} prefer accuracy 1"
        );
        let values: Vec<f64> = (0..30).map(|_| f64::from(rng.gen_range(0..3))).collect();
        let (dies, pace) = (rng.gen_range(8..20), *[Pace::Live, Pace::Replay].choose(rng).unwrap());
        let run = |dies: i64| {
            let mut rig = Rig::new(pace, TWINS);
            rig.submit(&query).unwrap();
            for (number, value) in (0..).zip(&values) {
                rig.read("other", 2 * number, &[9.0]);
                // It has had fewer readings, so its own blocks would lie elsewhere.
                (number > 0).then(|| rig.read("twin", 2 * number, &[*value]));
                (number < dies).then(|| rig.read("first", 2 * number, &[*value]));
            }
            rig.until(59).ids();
            let rows = rig.rows("q").iter().map(|row| row.split(" o=").next().unwrap().to_owned()).collect();
            (sorted(rows), rig.plans.len())
        };
        let (undisturbed, disturbed) = (run(i64::MAX), run(dies));
        assert_eq!((undisturbed.0, undisturbed.1 + 1), disturbed, "seed {seed}: {query}");
    }
}

#[test]
fn the_rows_that_are_deleted_are_those_that_were_inserted_whatever_the_stand_in_has_read() {
    for (window, pace) in
        ["RANGE 7s STEP 1s", "RANGE 9s"].into_iter().flat_map(|one| [(one, Pace::Live), (one, Pace::Replay)])
    {
        let mut rig = Rig::new(pace, TWINS);
        for (report, name) in [("ISTREAM", "in"), ("DSTREAM", "out")] {
            let body = "{ ?o sosa:hasSimpleResult ?v } prefer accuracy 1";
            rig.submit(&format!(
                "REGISTER {report} <{name}> AS SELECT ?v FROM STREAM speed@ring [{window}] {body}"
            ))
            .unwrap();
        }
        for number in 0..30 {
            rig.read("twin", 2 * number, &[100.0 + number as f64]);
            (number < 10).then(|| rig.read("first", 2 * number, &[number as f64]));
        }
        rig.until(100);
        let values = |name| {
            sorted(rig.rows(name).iter().map(|row| row.split("v=").nth(1).unwrap().to_owned()).collect())
        };
        let expected = sorted((0..10).chain(110..130).map(|value| value.to_string()).collect());
        assert_eq!((values("in"), values("out")), (expected.clone(), expected), "{window} {pace:?}");
    }
}

const COUNT: &str = "SELECT (COUNT(*) AS ?n) FROM STREAM <b> [RANGE 10s TUMBLING] { ?o a sosa:Observation }";

#[test]
fn a_new_query_starts_warm_and_leaves_closed_windows_alone() {
    let mut rig = Rig::new(Pace::Live, SERVICES);
    [1, 11, 12].into_iter().for_each(|time| rig.read("b", time, &[1.0]));
    rig.until(13).submit(COUNT).unwrap();
    rig.send(at(14), "b", Reading::at(at(2), [Value::number(1.0)]));
    assert_eq!(rig.until(30).rows("q"), ["10..20 n=2"]);
}

#[test]
fn copies_share_one_operator_and_each_gets_its_rows() {
    let mut rig = Rig::running(COUNT);
    let operators = rig.node.accounts().operators();
    rig.submit(&format!(
        "REGISTER QUERY copy AS # the same, laid out otherwise\n{}",
        COUNT.replace(' ', "\n ")
    ))
    .unwrap();
    rig.read("b", 1, &[1.0]);
    assert_eq!(rig.node.accounts().operators(), operators);
    assert_eq!([rig.until(10).rows("q"), rig.rows("copy")], [["0..10 n=1"]; 2]);
    assert_eq!(rig.ids().len(), 2);
}

#[test]
fn a_window_that_explodes_is_reported_and_the_next_is_answered() {
    let product: String = (0..7).map(|n| format!("?o{n} sosa:hasSimpleResult ?v{n} . ")).collect();
    for (projection, cause) in
        [("?v0", "more than 100000 rows"), ("(COUNT(*) AS ?v0)", "the SPARQL was stopped")]
    {
        let mut rig = Rig::running(&format!(
            "SELECT {projection} FROM STREAM <b> [RANGE 20s TUMBLING] {{ {product} }}"
        ));
        (0..21).for_each(|time| rig.read("b", time, &[1.0]));
        assert_eq!(rig.until(40).rows("q"), ["20..40 v0=1"]);
        let [notice] = &rig.notices[..] else { panic!("{:?}", rig.notices) };
        assert!(notice.kind == NoticeKind::Gap && notice.detail.contains(cause), "{notice:?}");
        assert!(
            rig.node.status().instances("q").all(|status| status.detail.contains("00:00:20Z got no answer"))
        );
    }
}

#[test]
fn a_window_of_too_many_values_is_reported_and_the_next_is_answered() {
    let mut rig =
        Rig::running("SELECT ?v FROM STREAM <b> [RANGE 300s TUMBLING] { ?o sosa:hasSimpleResult ?v }");
    for time in (0..=200_000).map(|number| at(0) + Duration(number)) {
        assert_eq!(rig.send(time, "b", Reading::at(time, [Value::number(1.0)])), Fate::Accepted);
    }
    rig.read("b", 300, &[2.0]);
    assert_eq!(rig.until(600).rows("q"), ["300..600 v=2"]);
    let [notice] = &rig.notices[..] else { panic!("{:?}", rig.notices) };
    assert!(
        notice.kind == NoticeKind::Gap && notice.detail.contains("more than 200000 values"),
        "{notice:?}"
    );
}
