//! Which plan follows which, and what is recorded about it.

use eventloom_model::{Duration, Status};
use eventloom_planner::Step;
use eventloom_runtime::{Cause, Pace, Settings, State};

use crate::rig::{Rig, accuracy, at, complex, sensor};

const PAIR: &str = "all(v@a > 0, v@b > 0) within 1m";
const TRIPLE: &str = "all(v@a > 0, v@b > 0, v@c > 0) within 1m";

/// A request on three signals that starts on a1, b1 and c1, unless `more` are better.
fn triple(strategy: &str, more: &[String]) -> Rig {
    let services = [&[sensor("a1", 0.99), sensor("b1", 0.99), sensor("c1", 0.99)], more].concat();
    let request = format!("detect r: {TRIPLE} require accuracy >= 90% adapt {strategy}");
    Rig::with(Settings::new(Pace::Replay), &services, &request)
}

fn degrade(rig: &mut Rig, second: i64, service: &str, value: f64) {
    rig.go(second).update(service, accuracy(value, None));
    rig.until(second);
}

/// The last change's cause and step, and `critical: before -> members`.
fn last(rig: &Rig) -> (Cause, Option<Step>, String) {
    let change = rig.plans.last().unwrap();
    let [critical, before, members] =
        [&change.critical, &change.before, &change.members].map(|ids| ids.join(" "));
    (change.cause, change.step, format!("{critical}: {before} -> {members}"))
}

#[test]
fn the_first_step_takes_the_best_equivalent() {
    for strategy in ["incremental", "local"] {
        let mut rig = triple(strategy, &[sensor("a2", 0.95), sensor("a3", 0.97)]);
        degrade(&mut rig, 10, "a1", 0.5);
        assert_eq!(last(&rig), (Cause::Quality, Some(Step::Local), "a1: a1 b1 c1 -> a3 b1 c1".into()));
        assert_eq!((rig.plans[1].number, rig.plans[1].takeover), (2, Some(at(10))));
    }
}

#[test]
fn the_second_step_composes_the_critical_node_from_its_parts() {
    let mut rig = triple("incremental", &[complex("x", PAIR, 0.999)]);
    degrade(&mut rig, 10, "x", 0.5);
    assert_eq!(last(&rig), (Cause::Quality, Some(Step::Recompose), "x: c1 x -> a1 b1 c1".into()));
}

#[test]
fn the_third_step_replaces_a_node_above() {
    let mut rig = triple("incremental", &[complex("x", PAIR, 0.93), complex("y", TRIPLE, 0.95)]);
    degrade(&mut rig, 10, "a1", 0.5);
    assert_eq!(last(&rig), (Cause::Quality, Some(Step::Parent), "a1: a1 b1 c1 -> c1 x".into()));
}

#[test]
fn the_last_step_makes_up_for_the_loss_elsewhere() {
    for (strategy, members) in [("incremental", "a1 b2 c1"), ("global", "a1 b2 c1"), ("local", "a1 b1 c1")] {
        let mut rig = triple(strategy, &[]);
        rig.register(&sensor("b2", 1.0));
        degrade(&mut rig, 10, "a1", 0.91);
        assert_eq!(rig.members("r"), members);
        assert_eq!(last(&rig).1, (strategy != "local").then_some(Step::Global));
        assert_eq!(rig.state("r"), if strategy == "local" { State::Degraded } else { State::Ok });
    }
}

#[test]
fn global_takes_the_best_plan_and_never_only_reports() {
    let more = [sensor("a2", 0.93), complex("y", TRIPLE, 0.95)];
    let (mut global, mut never) = (triple("global", &more), triple("never", &more));
    degrade(&mut global, 10, "a1", 0.5);
    assert_eq!(last(&global), (Cause::Quality, Some(Step::Global), "a1: a1 b1 c1 -> y".into()));
    degrade(&mut never, 10, "a1", 0.5);
    assert_eq!((never.plans.len(), never.state("r")), (1, State::Degraded));
    never.announce("a1", Status::Down);
    assert_eq!((never.until(11).plans.len(), never.state("r")), (1, State::Blind));
}

#[test]
fn the_updates_of_one_instant_apply_together() {
    let mut rig = triple("incremental", &[sensor("a2", 0.98), sensor("a3", 0.96), sensor("b2", 0.98)]);
    for (service, value) in [("a1", 0.7), ("a2", 0.7), ("b1", 0.5)] {
        rig.go(10).update(service, accuracy(value, Some(at(10))));
    }
    assert_eq!(rig.until(10).plans.len(), 2);
    assert_eq!(last(&rig).2, "b1 a1: a1 b1 c1 -> a3 b2 c1");
}

#[test]
fn a_postdated_update_waits_and_a_stale_one_is_ignored() {
    let mut rig = triple("incremental", &[sensor("a2", 0.98)]);
    rig.go(10).update("a1", accuracy(0.5, Some(at(50))));
    assert_eq!(rig.until(49).members("r"), "a1 b1 c1");
    assert_eq!(rig.until(50).members("r"), "a2 b1 c1");
    rig.go(60).update("a2", accuracy(0.97, Some(at(60))));
    rig.go(61).update("a2", accuracy(0.1, Some(at(55))));
    assert_eq!((rig.until(70).plans.len(), rig.state("r")), (2, State::Ok));
}

#[test]
fn a_plan_within_its_bounds_moves_only_for_its_margin() {
    for (clause, after) in [("", "a1"), ("improve by 50%", "a3")] {
        let mut rig =
            Rig::live(&[sensor("a1", 0.9)], &format!("detect r: v@a > 0 prefer accuracy 1 {clause}"));
        rig.register(&sensor("a2", 0.93));
        assert_eq!(rig.until(1).members("r"), "a1");
        rig.register(&sensor("a3", 0.97));
        assert_eq!(rig.until(2).members("r"), after);
    }
}

#[test]
fn news_that_comes_during_a_search_is_acted_on_after_it() {
    let services = [sensor("a1", 0.99), sensor("a2", 0.98), sensor("a3", 0.97), sensor("b1", 0.99)];
    let settings = Settings { inline_steps: Some(1), ..Settings::new(Pace::Live) };
    let mut rig =
        Rig::with(settings, &services, "detect r: v@a > 0 require accuracy >= 90%\ndetect other: v@b > 0");
    rig.search_time = Duration::seconds(5);
    degrade(&mut rig, 10, "a1", 0.5);
    degrade(&mut rig, 11, "a2", 0.5);
    ["a1", "a2", "a3", "b1"].into_iter().for_each(|service| _ = rig.send(12, service, 1.0));
    assert_eq!((rig.until(12).ends("other"), rig.searches.len()), (vec![12], 1));
    assert_eq!((rig.until(30).members("r"), rig.ends("r")), ("a3".into(), vec![12]));
}

#[test]
fn after_a_search_has_failed_the_plan_in_force_goes_on_and_is_called_degraded() {
    let settings = Settings { inline_steps: Some(1), ..Settings::new(Pace::Live) };
    let services = [sensor("a1", 0.99), sensor("a2", 0.98), sensor("a3", 0.97)];
    let mut rig = Rig::with(settings, &services, "detect r: v@a > 0 require accuracy >= 90%");
    rig.search_time = Duration::seconds(5);
    degrade(&mut rig, 10, "a1", 0.5);
    rig.send(12, "a1", 1.0);
    let (_, search) = rig.until(12).searches.pop_front().unwrap();
    rig.node.handle_search(rig.now, search.end(None));
    assert_eq!((rig.until(13).ends("r"), rig.state("r")), (vec![12], State::Degraded));
}

/// `outer` reuses `inner`, which does not ask much of its own sources.
fn nested() -> Rig {
    let services = ["a1", "b1", "c1"].map(|id| sensor(id, 0.99));
    let requests = format!(
        "detect inner: {PAIR} require accuracy >= 60%\ndetect outer: {TRIPLE} require accuracy >= 90%"
    );
    let mut rig = Rig::live(&services, &requests);
    rig.register(&sensor("a2", 0.98));
    assert_eq!(rig.members("outer"), "c1 request/inner");
    rig
}

#[test]
fn an_update_passes_up_through_a_reused_request() {
    let mut rig = nested();
    degrade(&mut rig, 10, "a1", 0.8);
    assert_eq!(rig.members("inner"), "a1 b1");
    let change = "request/inner: c1 request/inner -> a2 b1 c1".into();
    assert_eq!(last(&rig), (Cause::Reuse, Some(Step::Recompose), change));
}

#[test]
fn a_reused_request_can_change_be_edited_or_go_in_the_middle_of_a_match() {
    type Upset = fn(&mut Rig);
    let upsets: [(Upset, &str); 3] = [
        (|rig| rig.announce("a1", Status::Down), "c1 request/inner"),
        (|rig| rig.submit("detect inner: v@a > 100"), "a1 b1 c1"),
        (|rig| rig.delete("inner"), "a1 b1 c1"),
    ];
    for (upset, members) in upsets {
        let mut rig = nested();
        ["a1", "a2", "b1"].into_iter().for_each(|service| _ = rig.send(1, service, 1.0));
        upset(rig.go(2));
        rig.send(3, "c1", 1.0);
        assert_eq!((rig.until(4).ends("outer"), rig.members("outer")), (vec![3], members.into()));
        assert_eq!(rig.matches.last().map(|one| (one.start, one.plan)), Some((at(1), 2)));
    }
}
