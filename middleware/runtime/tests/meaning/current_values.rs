//! Conditions on current values, counters and local time give the matches that the definition gives.

use eventloom_language::parse_pattern;
use eventloom_model::{Descriptions, Duration, EngineKind, Metric, Pattern, Request, Service, Timestamp};
use eventloom_runtime::{Pace, Prefilter, Settings};

use crate::definition::values::{HOUR, PERIODIC, SCHEDULES};
use crate::definition::{Row, matches};
use crate::generated::{Dice, TIMES, cases};
use crate::rig::{Rig, assert_same, case, declaring, described, simple};

/// Two send on change, and two regularly.
const FEATURES: [&str; 4] = ["a", "b", "p", "q"];
/// A live node runs so far. Its matches are compared up to a time that no wait reaches back to.
const LIVE_UNTIL: i64 = 4_000;
const COMPARED_UNTIL: i64 = 60;

pub fn services() -> Descriptions {
    let regular = PERIODIC.map(|(name, period, limit)| Service {
        period: Some(Duration(period)),
        silent_after: (limit != 3 * period).then_some(Duration(limit)),
        ..simple(name, "v", name)
    });
    described([simple("a", "v", "a"), simple("b", "v", "b")].into_iter().chain(regular).collect())
}

/// The regular sensors have jitter, lose readings and fall silent. Those that send on change are said to be down
/// now and then, if `has_reports`.
pub fn trace(dice: &mut Dice, has_reports: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for feature in FEATURES {
        let (mut time, mut is_down) = (TIMES.start() + dice.pick(&[1, 1, 2, 5, 14]), false);
        while time <= *TIMES.end() {
            let value = if is_down { f64::NAN } else { dice.number(0..=5) as f64 };
            rows.push(Row { feature, time, value });
            let was_down = is_down;
            is_down = has_reports && !is_down && feature < "p" && dice.chance(0.2);
            let gap = dice.pick(&[0, 1, 2, 2, 2, 3, 3, 3, 3, 4, 5, 6, 7, 9, 10, 11, 14]);
            time += gap.max(i64::from(is_down || was_down));
        }
    }
    rows.sort_by_key(|row| row.time);
    rows
}

fn signal(dice: &mut Dice) -> String {
    format!("v@{}", dice.pick(&FEATURES))
}

fn comparison(dice: &mut Dice, term: String) -> String {
    format!("{term} {} {}", dice.pick(&["<", "<=", ">", ">=", "!="]), dice.number(1..=4))
}

fn aggregate(dice: &mut Dice, own: &str, window: &str, counts: bool) -> String {
    let other = if counts { own.to_owned() } else { signal(dice) };
    let test = comparison(dice, own.to_owned());
    match dice.number(0..=13) {
        0 | 1 => format!("twavg({own} {window})"),
        2 => format!("1000 * integral({own} + {other} {window})"),
        3 => format!("1000 * duration({test} {window})"),
        4 => format!("1000 * duration({test} or {other} > 3 {window})"),
        5 => format!("5 * coverage({own} {window})"),
        6 | 7 => format!("increase({own} {window})"),
        8 => format!("rate({own} {window}) / 1000"),
        9 => format!("first({own} {window})"),
        10 => format!("last({own} {window})"),
        11 => format!("percentile({}, {own} {window})", dice.pick(&[0, 25, 75, 100])),
        12 if !counts => format!("increase({own}, v@{} {window})", if own == "v@a" { "q" } else { "a" }),
        _ => format!("avg({own} {window})"),
    }
}

fn clause(dice: &mut Dice, has_silent: bool) -> String {
    let (own, other) = (signal(dice), signal(dice));
    let term = match dice.number(0..=11) {
        0 | 1 if has_silent => return format!("{}silent({own})", dice.pick(&["", "", "not "])),
        2 => return format!("bit({own}, {})", dice.number(0..=2)),
        3 => format!("{own} - {other} + 2"),
        4 => format!("{own} - prev({own}, {}) + 2", dice.number(1..=2)),
        5 => format!("{}({own}, {other})", dice.pick(&["min", "max", "mod"])),
        6 => format!("if({other} > 2, {own}, floor({own} / 2))"),
        7 | 8 => {
            let (kind, window) =
                std::iter::repeat_with(|| dice.window()).find(|(kind, _)| *kind < 4).unwrap();
            aggregate(dice, &own, &window, kind == 1)
        }
        _ => own,
    };
    comparison(dice, term)
}

fn condition(dice: &mut Dice, has_silent: bool) -> String {
    let (kind, window) = dice.window();
    if kind >= 4 && dice.chance(0.6) {
        let own = signal(dice);
        let [first, second] = [(); 2].map(|()| aggregate(dice, &own, &window, kind == 7));
        let forms = [format!("{first} - {second}"), comparison(dice, first.clone()), first];
        return dice.pick(&forms);
    }
    let clauses: Vec<_> = (0..dice.number(1..=3)).map(|_| clause(dice, has_silent)).collect();
    let hold = if dice.chance(0.5) { format!(" for {}ms", dice.number(1..=9)) } else { String::new() };
    clauses.join(dice.pick(&[" and ", " or "])) + &hold
}

pub fn pattern(dice: &mut Dice, has_silent: bool) -> Pattern {
    let [first, second] = [(); 2].map(|()| condition(dice, has_silent));
    let text = match dice.number(0..=6) {
        0 => format!("all({first} as x, {second} as y) within 12ms"),
        1 => format!("seq({first} as x, {second}) within 15ms"),
        _ => format!("{first} as x"),
    };
    parse_pattern(&text).unwrap_or_else(|error| panic!("seed {}: {text}\n{error}", dice.seed))
}

fn started(pace: Pace, patterns: &[Pattern], wait: Option<Duration>) -> Rig {
    let mut rig = Rig::new(pace, &services());
    if pace == Pace::Replay {
        rig.node.begin(Timestamp(*TIMES.start()));
    }
    for (number, pattern) in patterns.iter().enumerate() {
        rig.submit(Request { wait, ..Request::new(&number.to_string(), pattern.clone()) });
    }
    rig
}

#[test]
fn a_replay_gives_the_matches_of_the_definition() {
    let mut fired = 0;
    for mut dice in cases(6_000) {
        let (pattern, trace) = (pattern(&mut dice, true), trace(&mut dice, true));
        let mut rig = started(Pace::Replay, std::slice::from_ref(&pattern), None);
        let clock = trace.iter().rfind(|row| !row.is_down()).unwrap().time;
        let trace: Vec<_> = trace.into_iter().filter(|row| row.time <= clock).collect();
        for row in &trace {
            rig.run_until(row.time - 1);
            rig.send_row(row.time, row);
        }
        rig.node.finish();
        let expected = matches(&pattern, &trace, clock);
        assert_same(&rig.found("0"), &expected, || case(dice.seed, &pattern, &trace));
        assert!(!rig.has_corrected(), "{}", case(dice.seed, &pattern, &trace));
        fired += usize::from(!expected.is_empty());
    }
    assert!(fired > 3_000, "only {fired} cases match anything");
}

#[test]
fn a_server_gives_them_in_the_end_however_late_its_readings_come() {
    for mut dice in cases(2_000) {
        let most_late = dice.pick(&[0, 0, 2, 8, 40]);
        let (first, trace) = (pattern(&mut dice, true), trace(&mut dice, most_late == 0));
        // The second may share the first's operators, or reuse it.
        let patterns = [first.clone(), if dice.chance(0.5) { first } else { pattern(&mut dice, true) }];
        let mut rig =
            started(Pace::Live, &patterns, dice.pick(&[None, None, Some(Duration(0)), Some(Duration(3))]));
        let mut arrivals: Vec<_> =
            trace.iter().map(|row| (row.time + dice.number(0..=most_late), *row)).collect();
        arrivals.sort_by_key(|(arrival, _)| *arrival);
        for (arrival, row) in &arrivals {
            rig.run_until(*arrival);
            rig.send_row(*arrival, row);
        }
        rig.run_until(LIVE_UNTIL);
        let sent: Vec<_> = arrivals.into_iter().map(|(_, row)| row).collect();
        let mut trace = sent.clone();
        trace.sort_by_key(|row| row.time);
        for (number, pattern) in patterns.iter().enumerate() {
            let mut found = rig.found(&number.to_string());
            found.retain(|event| event.end <= COMPARED_UNTIL);
            assert_same(&found, &matches(pattern, &trace, COMPARED_UNTIL), || {
                case(dice.seed, pattern, &sent)
            });
        }
    }
}

#[test]
fn a_request_that_starts_later_gives_the_matches_from_then_on() {
    let mut accepted = 0;
    'cases: for mut dice in cases(2_000) {
        let (pattern, trace, start) = (pattern(&mut dice, false), trace(&mut dice, true), dice.number(TIMES));
        let mut rig = started(Pace::Live, &[], None);
        let first = trace.partition_point(|row| row.time < start).min(trace.len() - 1);
        for (place, row) in trace.iter().enumerate() {
            // It is refused while one of its sensors is down.
            if place == first && rig.node.submit(rig.node.now(), Request::new("r", pattern.clone())).is_err()
            {
                continue 'cases;
            }
            rig.run_until(row.time);
            rig.send_row(row.time, row);
        }
        rig.run_until(LIVE_UNTIL);
        let (mut found, mut expected) = (rig.found("r"), matches(&pattern, &trace, COMPARED_UNTIL));
        found.retain(|event| event.end <= COMPARED_UNTIL);
        expected.retain(|event| event.end >= start || found.iter().any(|other| other.end == event.end));
        assert_same(&found, &expected, || format!("{} from {start}", case(dice.seed, &pattern, &trace)));
        accepted += 1;
    }
    assert!(accepted > 800, "only {accepted} requests were accepted");
}

#[test]
fn a_stand_in_with_the_same_readings_changes_no_match() {
    let mut takeovers = 0;
    for mut dice in cases(3_000) {
        let (pattern, pace) = (pattern(&mut dice, false), dice.pick(&[Pace::Replay, Pace::Live]));
        let (feature, dies) = (dice.pick(&["a", "p"]), dice.number(-5..=15));
        // Each reading of the stand-in comes in time, and the trace goes on until a death has shown.
        let regular = (TIMES.start() + 1..=45).step_by(3).map(|time| Row {
            feature: "p",
            time,
            value: (time * time % 6) as f64,
        });
        let mut trace: Vec<_> =
            trace(&mut dice, false).into_iter().filter(|row| row.feature != "p").chain(regular).collect();
        trace.sort_by_key(|row| row.time);
        let mut described = services();
        let own = described.services.iter().find(|service| &*service.id == feature).unwrap().clone();
        described.services.push(declaring(Service { id: "twin".into(), ..own }, Metric::Price, 1.0));
        let mut rig = Rig::new(pace, &described);
        rig.submit(Request::new("r", pattern.clone()));
        for now in *TIMES.start()..=45 {
            rig.run_until(now - 1);
            if (now, feature) == (dies, "a") {
                rig.send_row(now, &Row { feature, time: now, value: f64::NAN });
            }
            for row in trace.iter().filter(|row| row.time == now) {
                (row.feature != feature || now < dies).then(|| rig.send_row(now, row));
                (row.feature == feature).then(|| rig.send_row(now, &Row { feature: "twin", ..*row }));
            }
        }
        takeovers += usize::from(rig.members("r").contains(&"twin".into()));
        rig.run_until(LIVE_UNTIL);
        let mut found = rig.found("r");
        found.retain(|event| event.end <= 40);
        assert_same(&found, &matches(&pattern, &trace, 40), || {
            format!("{}\n{feature} dies at {dies}, {pace:?}", case(dice.seed, &pattern, &trace))
        });
    }
    assert!(takeovers > 1_000, "only {takeovers} cases have a takeover");
}

#[test]
fn an_outage_breaks_a_for_on_either_engine_and_with_any_exact_prefilter() {
    for mut dice in cases(300) {
        let [own, other] = [(); 2].map(|()| signal(&mut dice));
        let term =
            dice.pick(&[own.clone(), format!("avg({own} over 3)"), format!("max({own}, {other} over 4ms)")]);
        let pattern = parse_pattern(&format!("{term} > 0 for {}ms", dice.number(1..=9))).unwrap();
        let mut trace = trace(&mut dice, true);
        trace.push(Row { feature: "hourly", time: 50, value: 0.0 });
        for (engine, prefilter) in [
            (EngineKind::Sparql, Prefilter::Exact),
            (EngineKind::Native, Prefilter::Exact),
            (EngineKind::Native, Prefilter::Off),
        ] {
            let mut rig = Rig::with(Settings { prefilter, ..Settings::new(Pace::Replay) }, &services());
            rig.submit(Request { engine, ..Request::new("r", pattern.clone()) });
            for row in &trace {
                rig.run_until(row.time - 1);
                rig.send_row(row.time, row);
            }
            rig.node.finish();
            assert_same(&rig.found("r"), &matches(&pattern, &trace, 50), || {
                format!("{}\n{engine:?}, {prefilter:?}", case(dice.seed, &pattern, &trace))
            });
        }
    }
}

#[test]
fn periods_and_schedules_follow_the_zone_across_changes_of_its_clocks() {
    // Each with a Wednesday noon shortly before its clocks change, and before a month ends.
    let zones = [
        ("Europe/Berlin", "2026-03-25T12:00Z"),
        ("Europe/Berlin", "2026-10-21T12:00Z"),
        ("America/Havana", "2026-10-28T12:00Z"),
        ("America/Santiago", "2026-03-25T12:00Z"),
        ("Asia/Kathmandu", "2026-12-23T12:00Z"),
        ("UTC", "2026-12-23T12:00Z"),
    ];
    for mut dice in cases(120) {
        let ((zone, first), (hours, _)) = (dice.pick(&zones), dice.pick(&SCHEDULES));
        let (period, own) =
            (dice.pick(&["1h", "8h", "1d", "1d", "1w", "1mo"]), dice.pick(&["v@a", "v@hourly"]));
        let condition = dice.pick(&[
            format!("sum({own} per {period})"),
            format!("twavg({own} per {period})"),
            format!("rate({own} per {period})"),
            format!("increase({own} since start of {period})"),
            format!("integral({own} since start of {period})"),
            format!("duration({own} > 1 and during(\"{hours}\") per {period})"),
            format!("{own} > 1 and not during(\"{hours}\")"),
            format!("{own} > 0 and during(\"{hours}\") for 10m"),
        ]);
        let pattern = parse_pattern(&format!("{condition} as x zone \"{zone}\"")).unwrap();
        let (mut time, mut trace) = (first.parse::<jiff::Timestamp>().unwrap().as_millisecond(), Vec::new());
        while trace.len() < 110 {
            time += dice.pick(&[HOUR / 2, HOUR, HOUR, HOUR, 2 * HOUR + 7, 3 * HOUR, 5 * HOUR, 11 * HOUR + 1]);
            trace.push(Row { feature: &own[2..], time, value: dice.number(0..=5) as f64 });
        }
        let mut rig = started(Pace::Replay, std::slice::from_ref(&pattern), None);
        rig.replay(&trace);
        let expected = matches(&pattern, &trace, time);
        assert_same(&rig.found("0"), &expected, || case(dice.seed, &pattern, &trace));
        assert!(!expected.is_empty() || hours == SCHEDULES[3].0, "{pattern}");
    }
}
