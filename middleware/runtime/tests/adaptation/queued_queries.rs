//! The instances of a continuous query that wait for the driver to have time, or for its jobs.

use std::sync::Arc;

use eventloom_runtime::{Pace, QueryJob, Settings};
use eventloom_semantic::{Continuous, Registry, read_queries};

use crate::rig::{Rig, reading};

const QUERY: &str = "REGISTER RSTREAM <q> FOR EACH $s IN S AS SELECT ?v
    FROM NAMED WINDOW <w> ON v@$s [RANGE PT10S STEP PT10S] WHERE { WINDOW <w> { ?o sosa:hasSimpleResult ?v } }";

fn in_turns() -> Rig {
    rig(Settings { inline_queries: 4, ..Settings::new(Pace::Live) })
}

/// With the jobs that the node has handed out.
fn with_jobs() -> (Rig, Vec<QueryJob>) {
    let mut rig = rig(Settings { query_jobs: true, ..Settings::new(Pace::Live) });
    let jobs = Vec::from_iter(std::iter::from_fn(|| rig.node.poll_query_job()));
    assert_eq!((jobs.len(), rig.ends("plain").len(), rig.ends("q").len()), (10, 10, 0));
    (rig, jobs)
}

/// Runs these jobs, and all that follow from them.
fn answer(rig: &mut Rig, mut jobs: Vec<QueryJob>) {
    while let Some(job) = jobs.pop().or_else(|| rig.node.poll_query_job()) {
        rig.node.handle_answers(rig.now, job.run());
        rig.node.handle_time(rig.now);
    }
    rig.until(2);
}

/// Ten instances, each with a window that has just closed.
fn rig(settings: Settings) -> Rig {
    let services =
        Vec::from_iter((0..10).map(|n| format!(r#"{{"id": "s{n}", "class": "S", "observes": "v"}}"#)));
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
    let mut rig = in_turns();
    assert_eq!((rig.ends("plain").len(), rig.ends("q").len()), (10, 0));
    while rig.node.has_queued() {
        rig.node.run_queued();
    }
    assert_eq!(rig.until(2).ends("q"), [-9_990; 10]);
}

#[test]
fn a_query_that_falls_too_far_behind_is_answered_at_once() {
    let mut rig = in_turns();
    post_to_all(&mut rig, -5_000, 0.0);
    assert_eq!(rig.until(2).ends("q"), [[-9_990, -9_980]; 10].concat());
    assert!(rig.matches.iter().all(|found| !found.recovered));
}

#[test]
fn jobs_give_each_window_once_though_readings_go_on() {
    let (mut rig, jobs) = with_jobs();
    post_to_all(&mut rig, -9_975, 3.0);
    rig.until(2);
    assert!(rig.node.poll_query_job().is_none());
    assert_eq!((rig.ends("plain").len(), rig.ends("q").len()), (20, 0));
    answer(&mut rig, jobs);
    rig.until(3);
    assert_eq!(rig.ends("q"), [[-9_990; 10], [-9_980; 10]].concat());
    assert!(rig.matches.iter().all(|found| !found.recovered));
}

#[test]
fn a_reading_that_comes_while_its_window_is_with_a_job_is_in_the_rows() {
    let (mut rig, jobs) = with_jobs();
    rig.post("s0", reading(-9_995, 0.5));
    answer(&mut rig, jobs);
    assert_eq!(rig.rest().ends("q"), [-9_990; 11]);
}

#[test]
fn the_answers_of_a_request_that_has_gone_reach_no_other() {
    let (mut rig, jobs) = with_jobs();
    assert!(rig.node.delete(rig.now, "q"));
    rig.submit("detect other for each $s in S: v@$s > 5");
    answer(&mut rig, jobs);
    assert_eq!((rig.ends("other").len(), rig.ends("q").len()), (0, 0));
}
