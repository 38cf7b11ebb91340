//! What a late reading has answered again, and what it does not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use eventloom_model::{Evaluator, Question, Reading, Row, Stage, StageQuery, Value};
use eventloom_runtime::{Fate, NoticeKind, Pace};
use eventloom_semantic::Continuous;

use crate::{Rig, SERVICES, at};

struct Counting(Continuous, AtomicUsize);

impl Evaluator for Counting {
    fn answer(&self, question: Question) -> Result<Arc<[Row]>, String> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.answer(question)
    }

    fn prepare(&self, stage: &Stage) -> StageQuery {
        self.0.prepare(stage)
    }
}

/// Each has its time as its value.
fn on_time(rig: &mut Rig, service: &str, times: impl IntoIterator<Item = i64>) {
    times.into_iter().for_each(|time| rig.read(service, time, &[time as f64]));
}

fn late(rig: &mut Rig, service: &str, time: i64) {
    let reading = Reading::at(at(time), [Value::number(time as f64)]);
    assert_eq!(rig.send(rig.node.now(), service, reading), Fate::Accepted);
}

fn gaps(rig: &Rig) -> Vec<&str> {
    rig.notices.iter().filter(|notice| notice.kind == NoticeKind::Gap).map(|notice| &*notice.detail).collect()
}

#[test]
fn only_the_windows_that_hold_a_late_reading_are_answered_again() {
    let mut rig = Rig::new(Pace::Live, SERVICES);
    let counting = Arc::new(Counting(Continuous::new(rig.registry.clone()), AtomicUsize::new(0)));
    rig.node.set_evaluator(counting.clone());
    rig.graph("urn:t:g", "<urn:t:road> <urn:t:limit> 1 .");
    rig.submit(
        "SELECT (SUM(?v) AS ?sum) ?limit FROM STREAM <b> [RANGE 2s TUMBLING]
         { ?o sosa:hasSimpleResult ?v . <urn:t:road> <urn:t:limit> ?limit } GROUP BY ?limit",
    )
    .unwrap();
    on_time(&mut rig, "b", (0..50).step_by(2));
    assert_eq!(rig.until(51).rows("q").len(), 25);
    rig.graph("urn:t:g", "<urn:t:road> <urn:t:limit> 2 .");
    counting.1.store(0, Ordering::Relaxed);
    [3, 9].into_iter().for_each(|time| late(&mut rig, "b", time));
    on_time(&mut rig, "b", [52]);
    let new = ["2..4 sum=5 limit=2", "8..10 sum=17 limit=2", "52..54 sum=52 limit=2"];
    assert_eq!(rig.until(60).rows("q")[23..], new);
    assert!(counting.1.load(Ordering::Relaxed) < 10 && gaps(&rig).is_empty());
}

#[test]
fn a_late_reading_moves_the_bounds_of_the_windows_that_count() {
    let mut rig = Rig::new(Pace::Live, SERVICES);
    rig.submit("SELECT (SUM(?v) AS ?sum) FROM STREAM <b> [ROWS 2 TUMBLING] { ?o sosa:hasSimpleResult ?v }")
        .unwrap();
    on_time(&mut rig, "b", [1, 3, 7]);
    // This one shifts nothing that has been given out.
    late(rig.until(8), "b", 5);
    on_time(&mut rig, "b", [9, 11]);
    assert!(gaps(rig.until(12)).is_empty());
    late(&mut rig, "b", 2);
    on_time(&mut rig, "b", [13]);
    assert_eq!(rig.until(60).rows("q"), ["1..2 sum=3", "3..5 sum=8", "7..9 sum=16", "11..13 sum=24"]);
    assert!(gaps(&rig).is_empty());
}
