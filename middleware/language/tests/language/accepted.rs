use eventloom_language::{parse_duration, parse_pattern, parse_requests};
use eventloom_model::{
    Binary, Bound, Condition, Duration, Expr, Metric, Notation, Pattern, Signal, Strategy, Unit,
};

fn condition(text: &str) -> Condition {
    parse_pattern(text).unwrap_or_else(|error| panic!("{error}")).as_condition().unwrap().clone()
}

#[test]
fn spellings_that_mean_the_same() {
    for (written, plain) in [
        ("v@x – 1 > −2.5 or v@x == «a»", "v@x - 1 > -2.5 or v@x == \"a\""),
        ("v@x<20", "v@x < 20"),
        ("v@x<-.5e1", "v@x < -5"),
        ("1<<urn:a#b>@<urn:c#d> # comment", "1 < <urn:a#b>@<urn:c#d>"),
        ("\"v\"@\"x\" == “a # b”", "v@x == \"a # b\""),
        ("pm2.5@a-1 -1 > 0", "\"pm2.5\"@a-1 - 1 > 0"),
        ("\u{feff}SEQ (v@a,\r\n\tNo v@b\u{a0}> 1 FOR 5 s)", "seq(v@a, no v@b > 1 for 5s)"),
        (
            "seq(count@x, no@street, NO in@door, all@x) Within 60s",
            "seq(count@x, no@street, no in@door, all@x) within 1m",
        ),
        ("v@x>1 or v@x<2 and not v@x+1*2==3", "v@x > 1 or v@x < 2 and not (v@x + 1 * 2 == 3)"),
        ("((v@x - 1) - 2) / (3 / 4)", "(v@x - 1 - 2) / (3 / 4)"),
        ("60 /min(v@x over 3) > 1", "60 / min(v@x over 3) > 1"),
        ("60 /min@x > 1", "60 / min@x > 1"),
        ("v@x > 10m/s and v@x < 72 kph", "v@x > 10 m/s and v@x < 20 m/s"),
        ("t@x > 15 °C and t@x < 68 degF or t@x < -40°F", "t@x > 15 Cel and t@x < 20 Cel or t@x < -40 Cel"),
        ("sum(v@x over 1h every 60m)", "sum(v@x per 1h)"),
        ("sum(v@x since \"2020-01-01T01:00:00+01:00\")", "sum(v@x since \"2020-01-01T00:00:00Z\")"),
        ("v@NEAREST((1,2)to(3,-4),1.1km)", "v@nearest((1, 2) to (3, -4), 1100 m)"),
        (
            "avg(v@[each within 5 m of (1,2),(3,4) EITHER Way] over 5m)",
            "avg(v@[each within 5 m of (1, 2), (3, 4) either way] over 5m)",
        ),
        (
            "avg(v@[each within 5 m of (1, 2) either way] over 5m)",
            "avg(v@[each within 5 m of (1, 2)] over 5m)",
        ),
        ("all(seq(v@a, v@b), v@c for 1h) within 0ms", "all(seq(v@a, v@b), v@c for 1h) within 0s"),
    ] {
        assert_eq!(parse_pattern(written).unwrap_or_else(|error| panic!("{error}")).to_string(), plain);
    }
}

#[test]
fn a_unit_reaches_every_signal_and_the_label() {
    let signal = Expr::Signal(Signal { unit: Some(Unit::new("km/h")), ..Signal::new("speed", "ring") });
    let expected =
        Condition::new(Expr::binary(Binary::Less, Expr::number(-5.0), signal)).labelled("s".into());
    assert_eq!(condition("-5 kph < speed@ring as s"), expected);
}

#[test]
fn every_spelling_of_a_unit_is_read_whole() {
    for spelling in Unit::spellings() {
        let condition = condition(&format!("v@x > 5 {spelling} for 5m as v"));
        assert_eq!(condition.signals()[0].unit, Unit::known(spelling), "{spelling}");
        assert_eq!(condition.hold, Some(Duration::seconds(300)));
    }
}

#[test]
fn clauses_come_in_any_order() {
    let text = "detect a: v@x wait 0s ADAPT Never improve by 12.5% prefer price 2, latency_ms 0.5
        require accuracy > 99.9%, latency <= 1.1s require latency_ms < 250
        detect b: v@y > 1";
    let [first, second] = &parse_requests(text).unwrap()[..] else { panic!("two requests") };
    let bound = |metric, limit, strict, notation| Bound { metric, limit, strict, notation };
    assert_eq!(
        first.bounds,
        [
            bound(Metric::Accuracy, 0.999, true, Notation::Percent),
            bound(Metric::Latency, 1100.0, false, Notation::Time(1_000)),
            bound(Metric::Latency, 250.0, true, Notation::Time(1))
        ]
    );
    assert_eq!((first.weights[Metric::Price], first.weights[Metric::Latency]), (2.0, 0.5));
    assert_eq!(
        (first.strategy, first.margin, first.wait),
        (Strategy::Never, Some(0.125), Some(Duration::ZERO))
    );
    assert_eq!(
        second.unwritten(),
        eventloom_model::Request::new("b", Pattern::Condition(condition("v@y > 1")))
    );
}

#[test]
fn sparql_is_kept_as_written() {
    let sparql = r#" ?r <urn:a#b> "}\"", '''it's }''' . # it's }
        { ?r ex:a\#b ?n FILTER(?n<3 || ?n > 9) } "#;
    let requests = parse_requests(&format!("detect a for each $r matching {{{sparql}}}: v@$r")).unwrap();
    assert_eq!(requests[0].sparql_selections(), [("r".into(), sparql.into())]);
}

#[test]
fn a_duration_stands_alone() {
    assert_eq!(parse_duration(" 5m "), Ok(Duration::seconds(300)));
    for text in ["", "5", "0s", "-5m", "0.5ms", "1mo", "1M", "30m1h", "1h 30", "99999999999999999999d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}
