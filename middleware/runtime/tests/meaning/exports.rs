//! An exported query, run on the semantic engine, gives the matches of its plan.
//!
//! `tests/peers/export` does the same for Flink SQL, on Flink.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_export::{Export, Target};
use eventloom_language::parse_pattern;
use eventloom_model::{
    BadInput, Duration, Metric, Observed, Offer, Reading, Request, Service, Timestamp, Unit, Validity, Value,
};
use eventloom_planner::{Brief, Catalog, Choices, Options};
use eventloom_runtime::{Match, Pace};
use eventloom_semantic::{node_text, read_queries};

use crate::engines::{mixed_expression, mixed_value};
use crate::generated::{Dice, FEATURES, cases, factor};
use crate::rig::{Rig, case, declaring, described, request, sensors, simple};

/// By this time the last window of a generated case has closed.
const END: i64 = 3_000;

fn export(target: Target, services: &[Service], request: &Request) -> Result<String, BadInput> {
    let mut catalog = Catalog::default();
    catalog.describe(&described(services.to_vec()));
    let choices =
        Choices::new(&catalog, &Arc::new(Brief::new(&catalog, request, None, 0).ok().unwrap()), &[]);
    let plan = choices.plan(&choices.search(&Options::default()).ok().unwrap(), &catalog);
    let service = |id| (id, catalog.entry(id).service.as_deref().unwrap());
    target.write(&[Export {
        request,
        key: None,
        pattern: &plan.brief.pattern,
        circuit: &plan.circuit,
        services: plan.circuit.sources().into_iter().map(service).collect(),
        signal_of: &|observed| catalog.signal_of(observed),
        node: node_text,
    }])
}

/// CQELS names its windows in place, and gives each row when it first appears. This says so in RSP-QL.
fn cqels_in_rsp_ql(text: &str) -> String {
    let (mut windows, mut body) = (String::new(), String::new());
    for (number, line) in text.lines().enumerate() {
        match line.trim_start().strip_prefix("STREAM ") {
            Some(stream) => {
                windows +=
                    &format!("FROM NAMED WINDOW <urn:w:{number}> ON {}\n", stream.trim_end_matches('{'));
                body += &format!("WINDOW <urn:w:{number}> {{\n");
            }
            None => body += &format!("{line}\n"),
        }
    }
    let body = body.replacen("\nSELECT ", "\nREGISTER ISTREAM <urn:q> AS SELECT ", 1);
    body.replacen("match_end WHERE {", &format!("match_end\n{windows}WHERE {{"), 1)
}

/// A match as a row of an exported query, with its times as `xsd:dateTime` spells them.
fn as_row(found: &Match, is_row: bool) -> BTreeMap<String, Value> {
    let known = found.values.iter().filter(|(_, value)| value.is_known());
    let mut row: BTreeMap<_, _> = known.map(|(name, value)| (name.to_string(), value.clone())).collect();
    for (name, time) in
        [("match_start", found.start), ("match_end", found.end)].into_iter().filter(|_| !is_row)
    {
        let text = time.to_string();
        let short = text
            .split_once('.')
            .map(|(whole, part)| format!("{whole}.{}Z", part.trim_end_matches(['0', 'Z'])));
        row.insert(name.into(), Value::text(short.unwrap_or(text)));
    }
    row
}

/// How many matches both gave.
#[track_caller]
fn compare(
    target: Target,
    text: &str,
    services: &[Service],
    request: &Request,
    feed: impl Fn(&mut Rig),
    case: impl Fn() -> String,
) -> usize {
    let text = if target == Target::Cqels { cqels_in_rsp_ql(text) } else { text.into() };
    let queries = read_queries(&text, None).unwrap_or_else(|error| panic!("{}\n{text}\n{error}", case()));
    assert_eq!(queries.len(), 1, "{text}");
    let [expected, found] = [request, &queries[0]].map(|request| {
        // A member is to stay one although it says nothing for long.
        let steady = services.iter().map(|service| Service { period: None, ..service.clone() });
        let mut rig =
            Rig::new(Pace::Replay, &described(steady.chain([simple("clock", "v", "clock")]).collect()));
        rig.submit(request.clone());
        feed(&mut rig);
        rig.send(END, "clock", Reading::at(Timestamp(END), [Value::number(0.0)]));
        rig.node.finish();
        let mut rows: Vec<_> =
            rig.matches().iter().map(|one| as_row(one, request.pattern.query().is_some())).collect();
        rows.sort();
        rows
    });
    let (extra, missing) =
        (found.iter().find(|row| !expected.contains(row)), expected.iter().find(|row| !found.contains(row)));
    assert!(found == expected, "{}\n{text}\nextra   {extra:?}\nmissing {missing:?}", case());
    found.len()
}

/// A period sets the step of the query's windows.
fn periodic(dice: &mut Dice) -> Vec<Service> {
    let period = dice.pick(&[None, Some(Duration(3)), Some(Duration(7)), Some(Duration(20))]);
    sensors().into_iter().map(|service| Service { period, ..service }).collect()
}

/// Tries random patterns until so many have been exported.
fn random_plans(targets: &[Target], depth: i64, wanted: usize, offers: bool) {
    let (mut exported, mut fired) = (0, 0);
    for mut dice in cases(wanted as u64 * 100) {
        let (target, pattern, trace) = (dice.pick(targets), dice.pattern(depth), dice.trace());
        let mut services = periodic(&mut dice);
        let offered = Service::new("theirs", Offer::Matches(dice.relative(&pattern).1));
        services.extend(offers.then(|| declaring(offered, Metric::Price, 0.0)));
        let request = Request::new("r", pattern.clone());
        let Ok(text) = export(target, &services, &request) else { continue };
        let is_too_large =
            read_queries(&text, None).is_err_and(|error| error.to_string().contains("more than"));
        if is_too_large || (offers && !text.contains("service:theirs")) {
            continue;
        }
        let matches = compare(
            target,
            &text,
            &services,
            &request,
            |rig| rig.send_trace(&trace),
            || case(dice.seed, &pattern, &trace),
        );
        (exported, fired) = (exported + 1, fired + usize::from(matches > 0));
        if exported == wanted * factor() as usize {
            return assert!(fired * 2 > exported, "only {fired} of {exported} matched anything");
        }
    }
    panic!("only {exported} patterns were exported");
}

const STEPPED: [Target; 2] = [Target::RspQl, Target::CSparql];

#[test]
fn conditions_in_stepped_windows() {
    random_plans(&STEPPED, 0, 80, false);
}

#[test]
fn operators_in_stepped_windows() {
    random_plans(&STEPPED, 1, 60, false);
}

#[test]
fn nested_operators_in_stepped_windows() {
    random_plans(&STEPPED, 2, 40, false);
}

#[test]
fn complex_members_in_stepped_windows() {
    random_plans(&STEPPED, 2, 20, true);
}

#[test]
fn operators_in_cqels() {
    random_plans(&[Target::Cqels], 1, 40, false);
}

fn each_target(services: &[Service], request: &Request, service: &str, values: &[Value]) -> [usize; 3] {
    let feed = |rig: &mut Rig| {
        let id = rig.node.catalog().find(service).unwrap();
        for (time, value) in (0..).map(Timestamp).zip(values) {
            rig.node.handle_reading(time, id, Reading::at(time, [value.clone()]));
        }
    };
    [Target::RspQl, Target::CSparql, Target::Cqels].map(|target| {
        let text = export(target, services, request).unwrap_or_else(|error| panic!("{error}"));
        compare(target, &text, services, request, feed, || format!("{request}\n{values:?}"))
    })
}

#[test]
fn words_truths_and_overflows() {
    let mut fired = 0;
    for mut dice in cases(60) {
        // The comparison with a word keeps the node from setting words aside.
        let text = format!("any({}, v@a == \"\")", mixed_expression(&mut dice, &["v@a"], 2));
        let Ok(pattern) = parse_pattern(&text) else { continue };
        let values: Vec<_> = (0..20).map(|_| mixed_value(&mut dice)).collect();
        fired +=
            usize::from(each_target(&sensors(), &Request::new("r", pattern), FEATURES[0], &values)[0] > 0);
    }
    assert!(fired > 15, "{fired}");
}

#[test]
fn converted_thresholds_and_faults() {
    let validity = Validity { min: Some(0.0), faults: vec![85.0], ..Validity::default() };
    let observed = Observed { unit: Some(Unit::new("degF")), validity, ..Observed::new("t", "hall") };
    let services = [Service::new("probe", Offer::Readings(vec![observed]))];
    let values = [68.0, 68.000_000_000_01, 68.000_001, 67.9, 85.0, 100.0, -4.0].map(Value::number);
    for (sign, count) in [("<", 1), ("<=", 3), ("==", 2), ("!=", 3), (">=", 4), (">", 2)] {
        let request = request(&format!("detect r: t@hall {sign} 20 °C"));
        assert_eq!(each_target(&services, &request, "probe", &values), [count; 3], "{sign}");
    }
}

#[test]
fn a_users_text_stays_text() {
    let name = "a\"> } # 'b' \\u0022 \\ æ FROM STREAM <x> [NOW]";
    let word = format!("{name}\n\r\t\u{2028}\"\"\" ) || true || (\"");
    let (name_text, word_text) = (Value::text(name), Value::text(&*word));
    let request = request(&format!("detect {word_text}: {name_text}@{name_text} == {word_text}"));
    let values = [word_text.clone(), name_text, Value::text(word.replace("\\u0022", "\"")), word_text];
    assert_eq!(each_target(&[simple(name, name, name)], &request, name, &values), [2; 3]);
    for target in [Target::RspQl, Target::CSparql, Target::Cqels] {
        let text = export(target, &[simple(name, name, name)], &request).unwrap();
        assert!(!text.contains("\\u0022") && !text.contains('\r'), "{text}");
    }
}

#[test]
fn what_a_target_cannot_express_is_refused_by_name() {
    use Target::{CSparql, Cqels, Flink, RspQl};
    let mut services = sensors();
    let stuck = Validity { stuck: Some(Duration(5)), ..Validity::default() };
    for observed in [
        Observed { unit: Some(Unit::new("mph")), ..Observed::new("v", "road") },
        Observed { validity: stuck, ..Observed::new("v", "tank") },
    ] {
        services.push(Service::new(&observed.feature.clone(), Offer::Readings(vec![observed])));
    }
    let all = [RspQl, CSparql, Cqels, Flink];
    for (pattern, named, refusing) in [
        ("median(v@a over 5m) > 1", "median(v@a over 5m)", &all[..]),
        ("sum(v@a per 3)", "sum(v@a per 3)", &all),
        ("sum(v@a since \"2026-01-01T00:00:00Z\")", "since", &all),
        ("v@a clear after 5m", "`clear`", &all),
        ("v@a as match_end", "the label `match_end`", &all),
        ("v@tank > 1", "`stuck`", &all),
        ("v@a > prev(v@a)", "prev(v@a)", &all[..3]),
        ("v@road > 50 km/h as fast", "`", &all[..3]),
        ("all(avg(v@a per 1h), v@b) within 2h", "avg(v@a per 1h)", &all[..3]),
        ("avg(v@a over 5m every 2m)", "over 5m every 2m", &all[2..]),
        ("v@a > 1 for 5s", "`for`", &[Cqels]),
        ("seq(v@a, no v@b, v@c) within 1m", "`no`", &[Cqels]),
        ("atleast(2, v@a, v@b, v@c) within 1m", "atleast(2, ...)", &[Cqels]),
    ] {
        for target in all {
            match export(target, &services, &request(&format!("detect r: {pattern}"))) {
                Ok(_) => assert!(!refusing.contains(&target), "{target:?} takes {pattern}"),
                Err(error) => assert!(refusing.contains(&target) && error.cause.contains(named), "{error}"),
            }
        }
    }
}
