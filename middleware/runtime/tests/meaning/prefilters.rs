//! `exact` gives what `off` gives, at the same moments. `sampled` may miss matches, but invents none.

use std::num::NonZeroU64;

use eventloom_model::{
    Duration, EngineKind, Metric, Pattern, QualityUpdate, Reading, Request, Role, Status, Timestamp, Value,
};
use eventloom_runtime::{Fate, Node, Output, Pace, Prefilter, Settings};

use crate::definition::{Row, matches};
use crate::engines::on;
use crate::generated::{Dice, FEATURES, cases};
use crate::rig::{declaring, described, facts, fold, request, semantic_engine, sensors, simple};

const LATER: i64 = 10_000;

pub enum Step {
    /// From the feature's own sensor, or from its stand-in.
    Reading(String, Row),
    Submit(Box<Request>),
    Delete(String),
    Status(String, Status),
}

fn node(pace: Pace, prefilter: Prefilter) -> Node {
    node_with(Settings { prefilter, ..Settings::new(pace) })
}

pub fn node_with(settings: Settings) -> Node {
    let spare = |feature| declaring(simple(&format!("spare-{feature}"), "v", feature), Metric::Price, 20.0);
    let mut node = Node::new(settings, Timestamp(0));
    node.set_evaluator(semantic_engine());
    node.handle_descriptions(Timestamp(0), &described([sensors(), FEATURES.map(spare).to_vec()].concat()));
    node
}

fn send(node: &mut Node, now: i64, service: &str, (time, value): (i64, f64), id: u64) {
    let reading = Reading { id: NonZeroU64::new(id), ..Reading::at(Timestamp(time), [Value::number(value)]) };
    let service = node.catalog().find(service).unwrap();
    assert_eq!(node.handle_reading(Timestamp(now), service, reading), Fate::Accepted);
}

/// Values that stay for a while, so that some runs last and some just fail to.
fn runs(dice: &mut Dice) -> Vec<Row> {
    let mut rows = Vec::new();
    for feature in FEATURES {
        let (mut time, mut value, change) = (1, 0.0, dice.pick(&[0.15, 0.3, 0.6]));
        while time < 60 {
            value = if dice.chance(change) { dice.number(0..=5) as f64 } else { value };
            rows.push(Row { feature, time, value });
            time += dice.pick(&[0, 1, 1, 1, 1, 1, 2, 3, 9]);
        }
    }
    rows.sort_by_key(|row| row.time);
    rows
}

/// Most of its conditions must hold for a time.
fn pattern(dice: &mut Dice) -> Pattern {
    fn lengthen(pattern: &mut Pattern, dice: &mut Dice) {
        match pattern {
            Pattern::Condition(condition) if condition.closing_window().is_none() && dice.chance(0.6) => {
                condition.hold = Some(Duration(dice.number(1..=6)));
            }
            Pattern::Condition(_) => {}
            Pattern::Operation(operation) => {
                let present = operation.operands.iter_mut().filter(|o| o.role == Role::Present);
                present.for_each(|operand| lengthen(&mut operand.pattern, dice));
            }
        }
    }
    let depth = dice.number(0..=2);
    let mut pattern = dice.pattern(depth);
    lengthen(&mut pattern, dice);
    pattern
}

/// Requests that share operators, come and go, and raise alarms. Sensors die, and readings come late.
pub fn script(dice: &mut Dice, pace: Pace, engine: EngineKind) -> Vec<(i64, Step)> {
    let (whole, mut steps) = (pattern(dice), Vec::new());
    for number in 0..4 {
        let pattern = if dice.chance(0.4) { whole.clone() } else { dice.relative(&whole).1 };
        let clear = dice.pick(&["", "", "clear after 4ms", "clear when v@c < 2 for 2ms"]);
        let text = format!("detect r{number}: v@a wait {}ms {clear}", dice.pick(&[0, 1, 5]));
        let from = if dice.chance(0.7) { 0 } else { dice.number(1..=40) };
        let engine = on(engine, "r", &pattern, "").map_or(EngineKind::Native, |request| request.engine);
        steps.push((from, Step::Submit(Box::new(Request { pattern, engine, ..request(&text) }))));
        if dice.chance(0.2) {
            steps.push((from + dice.number(1..=30), Step::Delete(format!("r{number}"))));
        }
    }
    for feature in FEATURES {
        if dice.chance(0.3) {
            let dies = dice.number(1..=50);
            steps.push((dies, Step::Status(feature.into(), Status::Down)));
            steps.push((dies + dice.number(1..=30), Step::Status(feature.into(), Status::Up)));
        }
    }
    let late = if pace == Pace::Live { dice.pick(&[0.0, 0.05, 0.3]) } else { 0.0 };
    for prefix in ["", "spare-"] {
        for row in runs(dice) {
            let delay = if dice.chance(late) { dice.number(1..=12) } else { 0 };
            steps.push((row.time + delay, Step::Reading(format!("{prefix}{}", row.feature), row)));
        }
    }
    steps.sort_by_key(|(now, _)| *now);
    steps
}

/// Every match and change of an alarm, with the moment at which it was given out; and the matches that stand.
pub fn play(node: &mut Node, script: &[(i64, Step)]) -> (Vec<String>, Vec<eventloom_runtime::Match>) {
    let mut standing = Vec::new();
    let (mut told, mut steps) = (Vec::new(), script.iter().zip(1..).peekable());
    for now in (0..100).chain([LATER]) {
        while let Some(((_, step), number)) = steps.next_if(|((when, _), _)| *when <= now) {
            match step {
                Step::Reading(service, row) => send(node, now, service, (row.time, row.value), number),
                Step::Submit(request) => _ = node.submit(Timestamp(now), Request::clone(request)),
                Step::Delete(name) => _ = node.delete(Timestamp(now), name),
                Step::Status(service, status) => {
                    let update = QualityUpdate { status: Some(*status), ..QualityUpdate::default() };
                    node.handle_update(Timestamp(now), node.catalog().find(service).unwrap(), update);
                }
            }
        }
        node.handle_time(Timestamp(now));
        while let Some(output) = node.poll_output() {
            if let Output::Match(found) = output {
                told.push(format!("at {now}: {found:?}"));
                fold(&mut standing, found);
            }
        }
        told.extend(std::iter::from_fn(|| node.poll_alarm()).map(|change| format!("at {now}: {change:?}")));
    }
    (told, standing)
}

fn exact_equals_off(pace: Pace, engine: EngineKind, count: u64) {
    let (mut fired, mut dropped, mut readings) = (0, 0, 0);
    for mut dice in cases(count) {
        let script = script(&mut dice, pace, engine);
        let (mut off, mut exact) = (node(pace, Prefilter::Off), node(pace, Prefilter::Exact));
        let [expected, found] = [&mut off, &mut exact].map(|node| {
            let (told, standing) = play(node, &script);
            // Whether a reading is late for an instance depends on when that last had work.
            let is_timed = engine == EngineKind::Native || pace == Pace::Replay;
            if is_timed { told } else { facts(&standing).iter().map(|fact| format!("{fact:?}")).collect() }
        });
        let differs = (0..expected.len().max(found.len())).find(|at| expected.get(*at) != found.get(*at));
        if let Some(at) = differs {
            let requests: Vec<_> = exact.requests().map(|request| request.to_string()).collect();
            let (seed, off, exact) = (dice.seed, expected.get(at), found.get(at));
            panic!("seed {seed}\n{}\noff   {off:?}\nexact {exact:?}", requests.join("\n"));
        }
        assert_eq!(
            (off.accounts().prefiltered(), exact.accounts().prefilter_counts().stacked),
            (0, 0),
            "seed {}",
            dice.seed
        );
        fired += u64::from(!found.is_empty());
        (dropped, readings) = (dropped + exact.accounts().prefiltered(), readings + script.len() as u64);
    }
    assert!(fired * 2 > count, "only {fired} cases match anything");
    // Half of the readings are those of the stand-ins.
    assert!(dropped * 10 > readings * 6, "only {dropped} of {readings} readings were pre-filtered");
}

#[test]
fn exact_equals_off_in_replay() {
    exact_equals_off(Pace::Replay, EngineKind::Native, 300);
}

#[test]
fn exact_equals_off_live() {
    exact_equals_off(Pace::Live, EngineKind::Native, 400);
}

#[test]
fn exact_equals_off_in_replay_on_the_semantic_engine() {
    exact_equals_off(Pace::Replay, EngineKind::Sparql, 40);
}

#[test]
fn exact_equals_off_live_on_the_semantic_engine() {
    exact_equals_off(Pace::Live, EngineKind::Sparql, 40);
}

fn ends(node: &mut Node) -> Vec<i64> {
    let outputs = std::iter::from_fn(|| node.poll_output());
    outputs
        .filter_map(|output| if let Output::Match(found) = output { Some(found.end.0) } else { None })
        .collect()
}

#[test]
fn sampled_invents_nothing() {
    let (mut found, mut all) = (0, 0);
    for mut dice in cases(1_000) {
        let (pattern, trace, mut node) =
            (pattern(&mut dice), runs(&mut dice), node(Pace::Replay, Prefilter::Sampled));
        node.submit(Timestamp(0), Request::new("r", pattern.clone())).unwrap();
        trace
            .iter()
            .zip(1..)
            .for_each(|(row, id)| send(&mut node, row.time, row.feature, (row.time, row.value), id));
        node.handle_time(Timestamp(LATER));
        let expected: Vec<i64> = matches(&pattern, &trace, LATER).iter().map(|event| event.end).collect();
        let ends = ends(&mut node);
        assert!(ends.iter().all(|end| expected.contains(end)), "seed {}: {pattern}", dice.seed);
        (found, all) = (found + ends.len(), all + expected.len());
    }
    assert!(found < all && found * 10 > all * 8, "{found} of {all} matches were found");
}

/// One reading a millisecond from `a`, from 1 on.
fn replay(prefilter: Prefilter, requests: &[&str], values: &str) -> Node {
    let mut node = node(Pace::Replay, prefilter);
    for (number, pattern) in requests.iter().enumerate() {
        node.submit(Timestamp(0), request(&format!("detect r{number}: {pattern}"))).unwrap();
    }
    for (digit, time) in values.bytes().zip(1..) {
        send(&mut node, time, "a", (time, f64::from(digit - b'0')), 0);
    }
    node.finish();
    node
}

#[test]
fn a_reading_counts_once_and_only_if_no_operator_takes_it() {
    let counts = |requests: &[&str], values| {
        let counts = replay(Prefilter::Exact, requests, values).accounts().prefilter_counts();
        (counts.dropped, counts.stacked)
    };
    assert_eq!(counts(&["v@b > 1"], "0550"), (4, 0));
    assert_eq!(counts(&["v@a > 1", "abs(v@a) == 1"], "05510"), (2, 0));
    assert_eq!(counts(&["v@a > 1", "avg(v@a over 2) > 9"], "0550"), (0, 0));
    // A run that is too short, one that lasts with the reading that ends it, and one that is undecided.
    assert_eq!(counts(&["v@a > 1 for 3ms"], "0555005555000055"), (9, 2));
    assert_eq!(counts(&["v@a > 1 for 3ms", "v@a > 2 for 4ms"], "0555005555000055"), (9, 2));
    assert_eq!(counts(&["v@a > 1 for 3ms", "v@a == 6"], "05650"), (4, 0));
}

#[test]
fn a_batch_counts_only_its_own_readings() {
    let mut node = node(Pace::Live, Prefilter::Exact);
    node.submit(Timestamp(0), request("detect r: v@a > 1 for 1s")).unwrap();
    let mut batch = |readings: &[(i64, f64)]| {
        node.begin_batch();
        readings.iter().for_each(|reading| send(&mut node, reading.0, "a", *reading, 0));
        (node.accounts().prefilter_counts().in_batch, node.accounts().prefiltered())
    };
    assert_eq!(batch(&[(1, 0.0), (2, 5.0)]), (1, 1));
    assert_eq!(batch(&[(3, 5.0), (4, 0.0)]), (2, 4));
}

#[test]
fn sampled_misses_what_starts_between_two_samples_and_counts_it() {
    // The samples are at 1, 4, 7 and so on, and the run lasts from 2 to 12.
    let (pattern, values) = (["v@a > 1 for 6ms"], "05555555555500");
    assert_eq!(ends(&mut replay(Prefilter::Exact, &pattern, values)), [8, 9, 10, 11, 12]);
    let mut node = replay(Prefilter::Sampled, &pattern, values);
    assert_eq!(ends(&mut node), [10, 11, 12]);
    let counts = node.accounts().prefilter_counts();
    assert_eq!((counts.intervals_found, counts.intervals_missed), (3, 2));
}
