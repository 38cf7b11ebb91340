//! The instances of a continuous query that wait for the driver to have time.

use std::sync::Arc;

use eventloom_runtime::{Pace, Settings};
use eventloom_semantic::{Continuous, Registry, read_queries};

use crate::rig::{Rig, reading};

const QUERY: &str = "REGISTER RSTREAM <q> FOR EACH $s IN S AS SELECT ?v
    FROM NAMED WINDOW <w> ON v@$s [RANGE PT10S STEP PT10S] WHERE { WINDOW <w> { ?o sosa:hasSimpleResult ?v } }";

/// Ten instances, each with a window that has just closed.
fn rig() -> Rig {
    let services =
        Vec::from_iter((0..10).map(|n| format!(r#"{{"id": "s{n}", "class": "S", "observes": "v"}}"#)));
    let settings = Settings { inline_queries: 4, ..Settings::new(Pace::Live) };
    let mut rig = Rig::with(settings, &services, "detect plain for each $s in S: v@$s > 1");
    rig.node.set_evaluator(Arc::new(Continuous::new(Arc::new(Registry::default()))));
    rig.node.submit(rig.now, read_queries(QUERY, None).unwrap().remove(0)).unwrap();
    for (second, value) in [(-9_999, 1.0), (-9_985, 2.0)] {
        post_to_all(&mut rig, second, value);
    }
    rig.until(1);
    rig
}

fn post_to_all(rig: &mut Rig, second: i64, value: f64) {
    (0..10).for_each(|n| _ = rig.post(&format!("s{n}"), reading(second, value)));
}

#[test]
fn queries_wait_for_their_turn_and_patterns_do_not() {
    let mut rig = rig();
    assert_eq!((rig.ends("plain").len(), rig.ends("q").len()), (10, 0));
    while rig.node.has_queued() {
        rig.node.run_queued();
    }
    assert_eq!(rig.until(2).ends("q"), [-9_990; 10]);
}

#[test]
fn a_query_that_falls_too_far_behind_is_answered_at_once() {
    let mut rig = rig();
    post_to_all(&mut rig, -5_000, 0.0);
    assert_eq!(rig.until(2).ends("q"), [[-9_990, -9_980]; 10].concat());
    assert!(rig.matches.iter().all(|found| !found.recovered));
}
