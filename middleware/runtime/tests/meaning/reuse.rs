//! Examples of each rule of the canonical form and of reuse. `A` to `E` stand for conditions.

use eventloom_language::parse_pattern;
use eventloom_model::{Metric, Offer, Pattern, Request, Service, Timestamp};
use eventloom_runtime::Pace;

use crate::definition::{Row, matches};
use crate::generated::cases;
use crate::rig::{Rig, assert_same, case, declaring, described, sensors};

fn pattern(text: &str) -> Pattern {
    let conditions =
        [("A", "v@a > 1"), ("B", "v@b > 1"), ("C", "v@c > 1"), ("D", "v@a < 2"), ("E", "v@b < 1")];
    let text = conditions.iter().fold(text.to_owned(), |text, (short, long)| text.replace(short, long));
    parse_pattern(&text).unwrap_or_else(|error| panic!("{error}"))
}

fn is_one_form(a: &str, b: &str) -> bool {
    pattern(a).canonical() == pattern(b).canonical()
}

#[test]
fn spellings_of_one_pattern_have_one_form() {
    for (a, b) in [
        ("20 > v@a", "v@a < 20"),
        ("not v@a >= 20", "v@a < 20"),
        ("all(B, all(C, A), B) within 9ms", "all(A, B, C) within 9ms"),
        ("any(B, any(A, B))", "any(A, B)"),
        ("seq(A, seq(B, C) within 20ms) within 9ms", "seq(seq(A, B), C) within 9ms"),
        ("seq(A, A, A, B) within 9ms", "seq(repeat(3, A), B) within 9ms"),
    ] {
        assert!(is_one_form(a, b), "{a} and {b}");
    }
}

#[test]
fn what_would_change_matches_or_labels_is_not_merged() {
    for (a, b) in [
        ("seq(A, no E, seq(B, C)) within 9ms", "seq(A, no E, B, C) within 9ms"),
        ("seq(A, no E, repeat(2, B)) within 9ms", "seq(A, no E, B, B) within 9ms"),
        ("atleast(2, A, atleast(2, B, C)) within 9ms", "atleast(2, A, B, C) within 9ms"),
        ("atleast(2, A, A, B) within 9ms", "atleast(2, A, B) within 9ms"),
        ("all(A, all(B, C) within 3ms) within 9ms", "all(A, B, C) within 9ms"),
        ("all(A, all(B as x, C) where x > 2) within 9ms", "all(A, B as x, C) within 9ms"),
        ("seq(seq(A, no E for 1ms), B) within 9ms", "seq(A, no E, B) within 9ms"),
        ("all(A, A as x, B) within 9ms", "all(A, B) within 9ms"),
        ("any(any(A as x), B as x) where x > 2", "any(A as x, B as x) where x > 2"),
        ("prev(v@a) < v@a as x", "v@a > prev(v@a) as x"),
    ] {
        assert!(!is_one_form(a, b), "{a} and {b}");
    }
}

#[test]
fn grouping_right_after_a_no_matters() {
    let readings = [("a", 2.0), ("b", 2.0), ("b", 0.0), ("b", 2.0), ("c", 2.0)];
    let trace: Vec<_> =
        readings.iter().zip(0..).map(|(&(feature, value), time)| Row { feature, time, value }).collect();
    for (text, count) in [("seq(A, no E, B, C) within 9ms", 1), ("seq(A, no E, seq(B, C)) within 9ms", 0)] {
        let mut rig = Rig::new(Pace::Replay, &described(sensors()));
        rig.submit(Request::new("r", pattern(text)));
        rig.replay(&trace);
        assert_eq!(rig.found("r").len(), count, "{text}");
    }
}

/// The members of the plan, where sensors are dear and the offers, named by number, are nearly free.
/// The plan must give the pattern's matches.
fn members(wanted: &str, offers: &[&str]) -> String {
    let (wanted, mut services, mut members) = (pattern(wanted), sensors(), Vec::new());
    for (number, offer) in offers.iter().enumerate() {
        let service = Service::new(&number.to_string(), Offer::Matches(pattern(offer)));
        services.push(declaring(service, Metric::Price, 0.1));
    }
    for mut dice in cases(10) {
        let (mut rig, trace) = (Rig::new(Pace::Replay, &described(services.clone())), dice.trace());
        rig.submit(Request::new("r", wanted.clone()));
        rig.replay(&trace);
        let expected = matches(&wanted, &trace, trace.last().unwrap().time);
        assert_same(&rig.found("r"), &expected, || case(dice.seed, &wanted, &trace));
        members = rig.members("r");
    }
    members.join(" ")
}

#[test]
fn an_equivalent_sub_pattern_serves_directly() {
    assert_eq!(members("all(A, B) within 9ms", &["all(B, 1 < v@a) within 9ms"]), "0");
    assert_eq!(members("seq(atleast(2, A, B, D), C) within 9ms", &["atleast(2, D, B, A) within 9ms"]), "0 c");
    assert_eq!(members("seq(A, no E, C) within 9ms", &["E"]), "0 a c");
}

#[test]
fn subsets_of_all_and_any_serve_and_may_overlap() {
    assert_eq!(members("all(A, B, C) within 9ms", &["all(A, C) within 9ms"]), "0 b");
    assert_eq!(members("all(A, B, C) within 9ms", &["all(A, B) within 9ms", "all(B, C) within 9ms"]), "0 1");
    assert_eq!(members("any(A, B, C)", &["any(A, B)", "any(B, C)"]), "0 1");
    assert_eq!(members("atleast(2, A, B, C) within 9ms", &["atleast(2, A, B) within 9ms"]), "a b c");
}

#[test]
fn a_contiguous_run_serves_unless_it_follows_a_no() {
    assert_eq!(members("seq(A, B, C) within 9ms", &["seq(B, C) within 9ms"]), "0 a");
    assert_eq!(members("seq(A, B, C) within 9ms", &["seq(A, C) within 9ms"]), "a b c");
    assert_eq!(members("seq(A, no E, B, C) within 9ms", &["seq(A, no E, B) within 9ms"]), "0 c");
    assert_eq!(members("seq(A, no D, B, C) within 9ms", &["seq(B, C) within 9ms"]), "a b c");
    assert_eq!(members("seq(A, B, no v@c > 4 for 1ms) within 9ms", &["seq(A, B) within 9ms"]), "0 c");
    assert_eq!(members("seq(A, B, no v@c > 4 for 1ms) within 9ms", &["seq(B, no v@c > 4 for 1ms)"]), "0 a");
}

#[test]
fn a_repeat_serves_if_its_count_divides_ours() {
    assert_eq!(members("repeat(4, A) within 15ms", &["repeat(2, A) within 15ms"]), "0");
    assert_eq!(members("repeat(4, A) within 15ms", &["repeat(3, A) within 15ms"]), "a");
}

#[test]
fn the_window_must_be_at_least_ours() {
    assert_eq!(members("seq(A, B) within 4ms", &["seq(A, B) within 9ms"]), "0");
    assert_eq!(members("seq(A, B) within 4ms", &["seq(A, B) within 3ms"]), "a b");
    assert_eq!(members("all(seq(A, B) within 3ms, C) within 9ms", &["seq(A, B) within 3ms"]), "0 c");
    let labelled = |window| format!("seq(A as x, seq(all(A, B), C as y)) within {window}ms");
    assert_eq!(members(&labelled(6), &[&labelled(9)]), "0");
}

#[test]
fn a_weaker_condition_does_not_serve() {
    assert_eq!(members("seq(A, B) within 9ms", &["seq(v@a > 0, B) within 9ms"]), "a b");
}

#[test]
fn labels_must_be_delivered_under_any_name() {
    assert_eq!(members("seq(A as x, B) within 9ms", &["seq(A, B as x) within 9ms"]), "a b");
    assert_eq!(members("seq(A as x, B) within 9ms", &["seq(A as y, B as x) within 9ms"]), "0");
    assert_eq!(members("seq(A, B) within 9ms", &["seq(A as y, B) within 9ms"]), "0");
}

#[test]
fn a_condition_that_a_where_reads_stays_with_its_operator() {
    let wanted = "seq(A as x, B, C) within 9ms where x > 3";
    assert_eq!(members(wanted, &["seq(A as x, B) within 9ms", "A as x"]), "a b c");
    assert_eq!(members(wanted, &["seq(B, C) within 9ms"]), "0 a");
    assert_eq!(members(wanted, &["seq(A as x, B, C) within 9ms where 3 < x"]), "0");
}

#[test]
fn no_request_comes_to_depend_on_itself() {
    let mut rig = Rig::new(Pace::Live, &described(sensors()));
    let request = |name| Request::new(name, pattern("all(A, B) within 9ms"));
    for name in ["elder", "younger", "elder"] {
        rig.submit(request(name));
    }
    assert_eq!([rig.members("elder").join(" "), rig.members("younger").join(" ")], ["a b", "request/elder"]);
    rig.node.delete(Timestamp(0), "elder");
    assert_eq!(rig.members("younger"), ["a", "b"]);
}
