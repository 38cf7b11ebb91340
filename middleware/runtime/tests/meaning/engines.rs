//! `engine sparql` gives what the native engine gives: the same matches, with the same values and evidence.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use eventloom_language::{parse_pattern, parse_requests};
use eventloom_model::{
    Duration, EngineKind, Evaluator, Metric, Pattern, QualityUpdate, Question, Reading, Request, Service,
    Stage, StageQuery, Status, Timestamp, Value,
};
use eventloom_runtime::{Match, Output, Pace, Prefilter, Settings};

use crate::definition::{Row, matches};
use crate::evaluation::{LATER, disordered, family};
use crate::generated::{Dice, FEATURES, cases};
use crate::rig::{Rig, assert_same, case, declaring, described, request, semantic_engine, sensors, simple};

/// The request as a user would write it, unless the language refuses to translate it.
pub fn on(engine: EngineKind, name: &str, pattern: &Pattern, clauses: &str) -> Option<Request> {
    let text = format!("detect {name}: {pattern} {clauses} engine {}", engine.name());
    let parsed = parse_requests(&text)
        .inspect_err(|error| assert!(error.cause.contains("cannot translate"), "{error}"));
    Some(Request { pattern: pattern.clone(), ..parsed.ok()?.remove(0) })
}

/// Puts each engine through one script, on a node of its own. Gives the node of `engine sparql`.
#[track_caller]
fn both(
    pace: Pace,
    services: &[Service],
    request: &Request,
    script: impl Fn(&mut Rig),
    case: impl Fn() -> String,
) -> Rig {
    let [mut native, mut sparql] = EngineKind::ALL.map(|engine| {
        // With no pre-filter, it is the queries that must refuse a reading.
        let settings = Settings { prefilter: Prefilter::Off, ..Settings::new(pace) };
        let mut rig = Rig::with(settings, &described(services.to_vec()));
        rig.submit(Request { engine, ..request.clone() });
        script(&mut rig);
        rig
    });
    let [expected, found] = [&mut native, &mut sparql].map(|rig| {
        let mut all: Vec<Match> = rig.matches().to_vec();
        all.sort_by_key(|one| one.end);
        // Whether a late match is marked depends on when its instance last had work, and that differs.
        all.into_iter()
            .map(|one| format!("{:?}", Match { recovered: false, revision: 1, ..one }))
            .collect::<Vec<_>>()
    });
    if let Some(at) = (0..found.len().max(expected.len())).find(|at| found.get(*at) != expected.get(*at)) {
        panic!("{}\nsparql {:?}\nnative {:?}", case(), found.get(at), expected.get(at));
    }
    sparql
}

fn agree_in_replay(count: u64, depth: i64) {
    let (mut tried, mut fired) = (0, 0);
    for mut dice in cases(count) {
        let (pattern, trace) = (dice.pattern(depth), dice.trace());
        let Some(request) = on(EngineKind::Sparql, "r", &pattern, "") else { continue };
        let case = || case(dice.seed, &pattern, &trace);
        let found = both(Pace::Replay, &sensors(), &request, |rig| rig.replay(&trace), case).found("r");
        assert_same(&found, &matches(&pattern, &trace, trace.last().unwrap().time), case);
        (tried, fired) = (tried + 1, fired + u64::from(!found.is_empty()));
    }
    assert!(
        tried * 3 > count * 2 && fired * 2 > tried,
        "of {count}, {tried} were translated and {fired} matched"
    );
}

#[test]
fn conditions_agree() {
    agree_in_replay(400, 0);
}

#[test]
fn operators_agree() {
    agree_in_replay(300, 1);
}

#[test]
fn nested_operators_agree() {
    agree_in_replay(200, 3);
}

#[test]
fn late_readings_and_takeovers_change_both_alike() {
    let twins = FEATURES
        .map(|feature| declaring(simple(&format!("twin-{feature}"), "v", feature), Metric::Price, 20.0));
    let services = [sensors(), twins.to_vec()].concat();
    let (mut taken_over, mut recovered) = (0, 0);
    for mut dice in cases(150) {
        let (pattern, keep_order) = (dice.pattern(2), dice.chance(0.5));
        let Some(request) = on(EngineKind::Sparql, "r", &pattern, "") else { continue };
        let request = Request { wait: Some(Duration(dice.pick(&[0, 3, 20]))), ..request };
        let (arrivals, _) = disordered(&mut dice, keep_order);
        let deaths = [(); 2].map(|()| (dice.number(5..=30) as usize, dice.pick(&FEATURES)));
        let script = |rig: &mut Rig| {
            for ((at, row), now) in arrivals.iter().enumerate().zip(100..) {
                for (_, feature) in deaths.iter().filter(|(when, _)| *when == at) {
                    let down = QualityUpdate { status: Some(Status::Down), ..QualityUpdate::default() };
                    rig.node.handle_update(Timestamp(now), rig.node.catalog().find(feature).unwrap(), down);
                }
                if !deaths.iter().any(|(when, feature)| *when <= at && *feature == row.feature) {
                    rig.send_row(now, row);
                }
                let other = Reading::at(Timestamp(row.time), [Value::number(5.0 - row.value)]);
                rig.send(now, &format!("twin-{}", row.feature), other);
            }
            rig.node.handle_time(Timestamp(LATER));
        };
        let case = || format!("{}\ndeaths    {deaths:?}", case(dice.seed, &pattern, &arrivals));
        let mut rig = both(Pace::Live, &services, &request, script, case);
        taken_over += usize::from(rig.matches().iter().any(|one| one.plan > 1));
        recovered += usize::from(rig.matches().iter().any(|one| one.recovered));
    }
    assert!(
        taken_over > 30 && recovered > 15,
        "{taken_over} were taken over, and {recovered} recovered a match"
    );
}

#[test]
fn each_engines_requests_are_members_of_the_others_plans() {
    let mut crossings = [0, 0];
    for mut dice in cases(120) {
        let (patterns, trace) = (family(&mut dice, 6), dice.trace());
        let (mut rig, mut engines) = (Rig::new(Pace::Replay, &described(sensors())), Vec::new());
        for (number, pattern) in patterns.iter().enumerate() {
            let (name, wanted) = (number.to_string(), dice.pick(&EngineKind::ALL));
            let request = on(wanted, &name, pattern, "").unwrap_or(Request::new(&name, pattern.clone()));
            engines.push(request.engine);
            rig.submit(request);
            for member in
                rig.members(&name).iter().filter_map(|id| id.strip_prefix("request/")?.parse::<usize>().ok())
            {
                crossings[engines[number] as usize] += usize::from(engines[member] != engines[number]);
            }
        }
        rig.replay(&trace);
        for (number, pattern) in patterns.iter().enumerate() {
            let expected = matches(pattern, &trace, trace.last().unwrap().time);
            assert_same(&rig.found(&number.to_string()), &expected, || case(dice.seed, pattern, &trace));
        }
    }
    assert!(crossings.iter().all(|count| *count > 20), "{crossings:?}");
}

/// Readings and constants of every kind, with texts that look like the others.
pub fn mixed_value(dice: &mut Dice) -> Value {
    let words =
        ["open", "Open", "TRUE", "ON", "no", "2", "inf", "12345678901234567", "a\"b\\u0022 # ' --\n}"];
    match dice.number(0..=5) {
        0 => Value::Bool(dice.chance(0.5)),
        1 | 2 => Value::text(dice.pick(&words)),
        _ => Value::number(dice.pick(&[0.0, 1.0, 2.0, -0.5, 0.1, 1e300])),
    }
}

pub fn mixed_expression(dice: &mut Dice, terms: &[&str], depth: i64) -> String {
    if depth == 0 {
        return if dice.chance(0.6) { dice.pick(terms).to_owned() } else { mixed_value(dice).to_string() };
    }
    let [a, b] = [(); 2].map(|()| {
        let depth = dice.number(0..=depth - 1);
        mixed_expression(dice, terms, depth)
    });
    match dice.pick(&["==", "==", "!=", "!=", "<", ">=", "and", "or", "not", "+", "*", "/", "-", "abs"]) {
        word @ ("not" | "abs") => format!("({word}({a}))"),
        sign => format!("({a} {sign} {b})"),
    }
}

#[test]
fn words_truths_and_overflows_agree() {
    let mut fired = 0;
    for mut dice in cases(500) {
        // The comparison with a word keeps the node from setting words aside.
        let text = if dice.chance(0.5) {
            format!("any({} as x, v@a == \"\")", mixed_expression(&mut dice, &["v@a", "prev(v@a)"], 2))
        } else {
            format!(
                "seq(v@a as x, v@a as y) within 3ms where {}",
                mixed_expression(&mut dice, &["x", "y"], 2)
            )
        };
        let Ok(pattern) = parse_pattern(&text) else { continue };
        let values: Vec<Value> = (0..20).map(|_| mixed_value(&mut dice)).collect();
        let script = |rig: &mut Rig| {
            (0..)
                .zip(&values)
                .for_each(|(time, v)| rig.send(time, "a", Reading::at(Timestamp(time), [v.clone()])));
            rig.node.finish();
        };
        let request = on(EngineKind::Sparql, "r", &pattern, "").unwrap();
        fired += usize::from(
            !both(Pace::Replay, &sensors(), &request, script, || format!("{text}\n{values:?}"))
                .matches()
                .is_empty(),
        );
    }
    assert!(fired > 150, "{fired}");
}

#[test]
fn sums_are_rounded_alike() {
    let request = request("detect r: all(sum(v@a over 5) as sum, stddev(v@a over 7ms) as spread) within 0s");
    let mut dice = cases(1).next().unwrap();
    let row = |time| Row {
        feature: "a",
        time,
        value: dice.number(1..=999) as f64 * 10f64.powi(dice.number(-9..=9) as i32),
    };
    let trace: Vec<Row> = (0..50).map(row).collect();
    assert_eq!(
        both(Pace::Replay, &sensors(), &request, |rig| rig.replay(&trace), String::new).matches().len(),
        46
    );
}

/// Counts the stages that the semantic engine is asked about.
struct Counting(Arc<AtomicUsize>);

impl Evaluator for Counting {
    fn answer(&self, question: Question) -> Result<Arc<[eventloom_model::Row]>, String> {
        semantic_engine().answer(question)
    }

    fn prepare(&self, stage: &Stage) -> StageQuery {
        let (query, count) = (semantic_engine().prepare(stage), self.0.clone());
        Box::new(move |now, windows| {
            count.fetch_add(1, Ordering::Relaxed);
            query(now, windows)
        })
    }
}

#[test]
fn the_clause_decides_who_evaluates_and_an_edit_moves_a_running_request() {
    let (mut rig, asked) = (Rig::new(Pace::Replay, &described(sensors())), Arc::new(AtomicUsize::new(0)));
    rig.node.set_evaluator(Arc::new(Counting(asked.clone())));
    let mut is_asked = Vec::new();
    for (round, engine) in (0..).zip(["native", "sparql", "native"]) {
        rig.submit(request(&format!("detect inner: seq(v@a > 0, v@b > 0) within 5ms engine {engine}")));
        if round == 0 {
            rig.submit(request("detect outer: any(seq(v@a > 0, v@b > 0) within 5ms, v@c)"));
        }
        rig.node.handle_time(Timestamp(round * 10));
        let before = asked.load(Ordering::Relaxed);
        for time in round * 10 + 1..=round * 10 + 10 {
            ["a", "b"].into_iter().for_each(|feature| rig.send_row(time, &Row { feature, time, value: 1.0 }));
        }
        is_asked.push(asked.load(Ordering::Relaxed) - before >= 10);
    }
    rig.node.finish();
    assert_eq!(is_asked, [false, true, false]);
    assert_eq!(rig.members("outer"), ["c", "request/inner"]);
    assert_eq!((rig.found("inner").len(), rig.found("outer").len()), (29, 29));
}

#[test]
fn a_where_with_too_many_rows_says_that_matches_are_missing() {
    let mut rig = Rig::new(Pace::Replay, &described(sensors()));
    rig.submit(request("detect r: seq(v@a as x, v@b as y, v@c) within 1m where x < y engine sparql"));
    for (time, feature) in (0..).zip([["a"; 1_001], ["b"; 1_001]].as_flattened().iter().chain(&["c"])) {
        rig.send_row(time, &Row { feature, time, value: 1.0 });
    }
    rig.node.finish();
    let tells = |output| matches!(output, Output::Notice(notice) if notice.detail.contains("a million rows"));
    assert!(std::iter::from_fn(|| rig.node.poll_output()).any(tells));
}
