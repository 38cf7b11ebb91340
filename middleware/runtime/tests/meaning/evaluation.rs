//! The node gives the matches that the definition gives.

use eventloom_language::parse_pattern;
use eventloom_model::{Duration, Operation, Operator, Pattern, Reading, Request, Timestamp, Value};
use eventloom_runtime::Pace;

use crate::definition::{Row, matches};
use crate::generated::{Dice, FEATURES, TIMES, cases};
use crate::rig::{Rig, assert_same, case, described, sensors, simple};

/// By this time every timer of a generated case has fired.
pub const LATER: i64 = 10_000;

fn replays(mut dice: Dice, depth: i64) -> bool {
    let (pattern, trace) = (dice.pattern(depth), dice.trace());
    let mut rig = Rig::new(Pace::Replay, &described(sensors()));
    rig.submit(Request::new("r", pattern.clone()));
    rig.replay(&trace);
    let expected = matches(&pattern, &trace, trace.last().unwrap().time);
    assert_same(&rig.found("r"), &expected, || case(dice.seed, &pattern, &trace));
    !expected.is_empty()
}

fn assert_mostly(fired: impl Iterator<Item = bool>) {
    let fired: Vec<bool> = fired.collect();
    assert!(fired.iter().filter(|fired| **fired).count() * 2 > fired.len(), "too few cases match anything");
}

#[test]
fn conditions_in_replay() {
    assert_mostly(cases(4_000).map(|dice| replays(dice, 0)));
}

#[test]
fn operators_in_replay() {
    assert_mostly(cases(4_000).map(|dice| replays(dice, 1)));
}

#[test]
fn nested_operators_in_replay() {
    assert_mostly(cases(4_000).map(|dice| replays(dice, 3)));
}

/// A pattern among its relatives, which share its operators and can serve it.
pub fn family(dice: &mut Dice, size: usize) -> Vec<Pattern> {
    let whole = dice.pattern(2);
    (0..size).map(|_| if dice.chance(0.25) { whole.clone() } else { dice.relative(&whole).1 }).collect()
}

fn live_request(number: usize, pattern: &Pattern, wait: i64) -> Request {
    Request { wait: Some(Duration(wait)), ..Request::new(&number.to_string(), pattern.clone()) }
}

fn requests_come_and_go(pace: Pace) {
    let (mut requests, mut reusing, before) = (0, 0, TIMES.start() - 1);
    for mut dice in cases(600) {
        let (patterns, trace) = (family(&mut dice, 8), dice.trace());
        let life = |_| {
            let from = if dice.chance(0.5) { before } else { dice.number(TIMES) };
            (from, if dice.chance(0.6) { LATER } else { from + dice.number(1..=20) })
        };
        let lives: Vec<(i64, i64)> = patterns.iter().map(life).collect();
        let mut rig = Rig::new(pace, &described(sensors()));
        for now in before..=TIMES.end() + 20 {
            trace.iter().filter(|row| row.time == now).for_each(|row| rig.send_row(now, row));
            rig.node.handle_time(Timestamp(now));
            for (number, (from, until)) in lives.iter().enumerate() {
                let name = number.to_string();
                if *from == now {
                    rig.submit(live_request(number, &patterns[number], 1));
                    requests += 1;
                    reusing += usize::from(rig.members(&name).iter().any(|id| id.starts_with("request/")));
                } else if *until == now {
                    assert!(rig.node.delete(Timestamp(now), &name));
                }
            }
        }
        rig.node.handle_time(Timestamp(LATER));
        for (number, (pattern, &(from, until))) in patterns.iter().zip(&lives).enumerate() {
            let (found, mut expected) = (rig.found(&number.to_string()), matches(pattern, &trace, until));
            // Around its start and its end a request may leave matches out, but may not invent any.
            let open = |end: i64| end <= from || (pace == Pace::Live && end >= until - 1);
            expected.retain(|event| !open(event.end) || found.iter().any(|other| other.end == event.end));
            assert_same(&found, &expected, || {
                let all: String =
                    patterns.iter().zip(&lives).map(|(p, life)| format!("\n{life:?} {p}")).collect();
                format!("{}\nrequest {number} of{all}", case(dice.seed, pattern, &trace))
            });
            rig.node.delete(Timestamp(LATER), &number.to_string());
        }
        assert_eq!(
            rig.node.accounts().operators(),
            0,
            "seed {}: operators outlive their requests",
            dice.seed
        );
    }
    assert!(reusing * 5 > requests, "only {reusing} of {requests} requests reuse another");
}

#[test]
fn requests_come_and_go_in_replay() {
    requests_come_and_go(Pace::Replay);
}

#[test]
fn requests_come_and_go_live() {
    requests_come_and_go(Pace::Live);
}

/// The readings in the order of their arrival, and the trace that they make.
pub fn disordered(dice: &mut Dice, services_keep_order: bool) -> (Vec<Row>, Vec<Row>) {
    let (mut arrivals, most) = (dice.trace(), dice.pick(&[2, 8, 40]));
    let lags = FEATURES.map(|_| dice.number(0..=most));
    arrivals.sort_by_cached_key(|row| {
        if services_keep_order {
            row.time + lags[FEATURES.iter().position(|feature| *feature == row.feature).unwrap()]
        } else {
            row.time + dice.number(0..=most)
        }
    });
    let mut trace = arrivals.clone();
    trace.sort_by_key(|row| row.time);
    (arrivals, trace)
}

#[test]
fn disorder_before_instants_close_changes_nothing() {
    for mut dice in cases(1_000) {
        let (mut patterns, services_keep_order) = (family(&mut dice, 3), dice.chance(0.5));
        let (arrivals, trace) = disordered(&mut dice, services_keep_order);
        // An instant closes once every member has passed it. One that never speaks keeps it open for `wait`.
        for pattern in patterns.iter_mut().filter(|_| !services_keep_order) {
            let operands = [pattern.clone(), parse_pattern("v@idle").unwrap()];
            *pattern = Pattern::Operation(Operation::new(Operator::Any, operands, None));
        }
        let mut rig =
            Rig::new(Pace::Live, &described([sensors(), vec![simple("idle", "v", "idle")]].concat()));
        patterns.iter().enumerate().for_each(|(number, p)| rig.submit(live_request(number, p, 1_000)));
        for (row, now) in arrivals.iter().zip(100..) {
            rig.send_row(now, row);
        }
        rig.node.handle_time(Timestamp(LATER));
        for (number, pattern) in patterns.iter().enumerate() {
            let expected = matches(pattern, &trace, LATER);
            assert_same(&rig.found(&number.to_string()), &expected, || case(dice.seed, pattern, &arrivals));
        }
    }
}

#[test]
fn late_readings_give_the_matches_of_the_definition_in_the_end() {
    for mut dice in cases(800) {
        let (patterns, (arrivals, trace)) = (family(&mut dice, 3), disordered(&mut dice, false));
        let mut rig = Rig::new(Pace::Live, &described(sensors()));
        for (number, pattern) in patterns.iter().enumerate() {
            rig.submit(live_request(number, pattern, dice.pick(&[0, 0, 3, 20])));
        }
        let mut now = 100;
        for row in &arrivals {
            now += dice.pick(&[0, 0, 1, 1, 5]);
            rig.send_row(now, row);
        }
        rig.node.handle_time(Timestamp(LATER));
        for (number, pattern) in patterns.iter().enumerate() {
            let (found, expected) = (rig.found(&number.to_string()), matches(pattern, &trace, LATER));
            assert_same(&found, &expected, || case(dice.seed, pattern, &arrivals));
        }
    }
}

#[test]
fn a_sub_pattern_of_many_requests_is_computed_once() {
    let mut rig = Rig::new(Pace::Replay, &described(sensors()));
    for limit in 0..50 {
        let text = format!("all(seq(v@a > 1, avg(v@b over 5s) > 2), v@c > {limit}) within 1m");
        rig.submit(Request::new(&limit.to_string(), parse_pattern(&text).unwrap()));
    }
    // The `seq` with its two conditions, and for each request its own condition and its `all`.
    assert_eq!(rig.node.accounts().operators(), 3 + 50 * 2);
}

#[test]
fn aggregates_do_not_drift() {
    let mut dice = cases(1).next().unwrap();
    let mut rig = Rig::new(Pace::Replay, &described(sensors()));
    let text = "all(sum(v@a over 4) as total, avg(v@a over 4ms) as mean, variance(v@a over 4) == 0 as spread) \
                within 0s";
    rig.submit(Request::new("r", parse_pattern(text).unwrap()));
    let wild = (0..100_000).map(|_| dice.number(1..=999_999) as f64 * 10f64.powi(dice.number(-9..=9) as i32));
    for (value, time) in wild.chain([0.1; 4]).zip(0..) {
        rig.send(time, "a", Reading::at(Timestamp(time), [Value::number(value)]));
    }
    rig.node.finish();
    let found = rig.found("r");
    assert_eq!(found.len(), 1);
    let value = |label: &str| found[0].labels[label].as_number().unwrap();
    assert_eq!([value("total"), value("mean"), value("spread")], [0.4, 0.1, 0.0]);
}
