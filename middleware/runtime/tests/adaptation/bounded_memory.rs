//! What must not grow with the requests that have been, or with the output of one batch.

use eventloom_language::parse_requests;
use eventloom_model::{Duration, Reading, ServiceId, Value};
use eventloom_runtime::{Output, Pace, PartitionAssignment, Restart, Settings};

use crate::rig::{Rig, at, reading, seconds, sensor};

const DAY: i64 = 86_400;

fn fleet(size: usize, requests: &str) -> Rig {
    let service = |n| format!(r#"{{"id": "s{n}", "class": "S", "observes": "v"}}"#);
    Rig::live(&Vec::from_iter((0..size).map(service)), requests)
}

#[test]
fn deleted_requests_give_their_service_numbers_back() {
    let mut rig = fleet(50, "detect kept: v@s0 > 1");
    for second in 0..40 {
        rig.go(second).submit("detect r for each $s in S: v@$s > 1\ndetect again for each $s in S: v@$s > 1");
        rig.send(second, "s1", 2.0);
        rig.until(second).delete("r");
        rig.delete("again");
    }
    rig.register(&sensor("z", 0.9));
    assert!(rig.id("z") < ServiceId(300), "{:?}", rig.id("z"));
    assert_eq!((rig.ends("r"), rig.ends("again")), (Vec::from_iter(0..40), Vec::from_iter(0..40)));
}

#[test]
fn a_deleted_request_keeps_its_name_in_the_plans_that_once_reused_it() {
    let mut rig =
        fleet(100, "detect first: all(v@s0, v@s1) within 1m\ndetect second: all(v@s0, v@s1) within 1m");
    let reused = rig.members("second");
    rig.delete("first");
    for second in 0..5 {
        rig.go(second).submit("detect r for each $s in S: v@$s > 5");
        rig.until(second).delete("r");
    }
    let mut named = Vec::new();
    let first = rig.node.status().timeline("second", &None).unwrap().turns.pop_front().unwrap();
    first
        .new
        .circuit()
        .unwrap()
        .visit_services(&mut |id| named.push(rig.node.catalog().entry(id).id.to_string()));
    assert!(
        reused.contains("first") && named.iter().any(|name| name.contains("first")),
        "{reused}: {named:?}"
    );
}

#[test]
fn freeing_numbers_does_not_outdate_a_draft() {
    let mut rig = fleet(100, "detect r for each $s in S: v@$s > 1");
    rig.delete("r");
    let mut draft = rig.node.draft(parse_requests("detect next: v@s0 > 1").unwrap().remove(0));
    draft.search(&Default::default());
    assert!(rig.until(1).node.install(at(2), draft).is_ok());
    rig.register(&sensor("z", 0.9));
    assert_eq!(rig.id("z"), ServiceId(200));
}

/// The lengths of the parts of a batch of the services with these numbers, each at its second.
fn parts(rig: &mut Rig, rows: impl IntoIterator<Item = (usize, i64)>) -> Vec<usize> {
    let row = |(n, second)| (rig.id(&format!("s{n}")), reading(second, 1.0), ());
    let (mut rows, mut lengths) = (Vec::from_iter(rows.into_iter().map(row)), Vec::new());
    while !rows.is_empty() {
        lengths.push(rig.node.first_part(&rows));
        for (id, reading, ()) in rows.drain(..lengths[lengths.len() - 1]) {
            rig.node.handle_reading(rig.now, id, reading);
        }
    }
    lengths
}

#[test]
fn a_batch_is_cut_by_the_windows_that_it_closes() {
    let mut rig = fleet(30, "detect r for each $s in S: avg(v@$s over 1d every 1m)");
    assert_eq!(parts(&mut rig, (0..30).map(|n| (n, -3 * DAY))), [30]);
    assert_eq!(parts(&mut rig, (0..30).map(|n| (n, -2 * DAY))), [14, 14, 2]);
    assert_eq!(parts(&mut rig, (1..5_000).map(|second| (0, second - 2 * DAY))), [4_999]);
}

#[test]
fn a_gateway_cuts_a_batch_by_the_windows_within_it() {
    let mut rig = fleet(1, "detect r: v@s0");
    let gateway = Some(PartitionAssignment::new(4, [].into()));
    let restart =
        Restart::new(Settings::new(Pace::Live), gateway, rig.now, [], Vec::new(), &rig.descriptions);
    rig.node = restart.finish(rig.now, None);
    rig.submit("detect r: avg(v@s0 over 1d every 1m)");
    let rows = Vec::from_iter((-30..0).map(|day| (rig.id("s0"), reading(day * DAY, 1.0), ())));
    assert_eq!(rig.node.first_part(&rows), 15);
}

#[test]
fn the_readings_of_one_instant_that_a_request_reads_stay_together() {
    let requests =
        "detect r for each $s in S: avg(v@$s over 1d every 1m)\ndetect pair: all(v@s3, v@s20) within 1m";
    let mut rig = fleet(30, requests);
    parts(&mut rig, (0..30).map(|n| (n, -3 * DAY)));
    assert_eq!(parts(&mut rig, (0..30).map(|n| (n, -2 * DAY))), [21, 9]);
}

#[test]
fn evidence_keeps_both_ends_of_each_signal_and_counts_the_rest() {
    let mut rig = fleet(2, "detect r: seq(repeat(100, v@s0 > 0), v@s1 > 0) within 1h");
    (0..100).for_each(|second| _ = rig.send(second, "s0", second as f64 + 1.0));
    rig.send(100, "s1", 1.0);
    let found = &rig.until(101).matches[0];
    let seconds: Vec<_> = found.evidence.iter().map(|one| seconds(one.time)).collect();
    assert_eq!((seconds, found.evidence_omitted), (Vec::from_iter((0..16).chain(84..=100)), 68));
}

#[test]
fn a_wide_pattern_is_evaluated_while_a_large_batch_goes_in() {
    let mut rig = fleet(1, "detect r: repeat(1000, v@s0 > 0) within 1h");
    let id = rig.id("s0");
    for step in 0..1_600 {
        rig.node.handle_reading(rig.now, id, Reading::at(at(-60) + Duration(step), [Value::number(1.0)]));
    }
    let early =
        std::iter::from_fn(|| rig.node.poll_output()).filter(|one| matches!(one, Output::Match(_))).count();
    assert!(early > 300, "{early}");
    assert_eq!(early + rig.until(1).matches.len(), 601);
}
