//! The clause `engine`.

use eventloom_language::parse_requests;
use eventloom_model::EngineKind;

#[test]
fn the_clause_is_kept_when_a_request_is_written_out() {
    for (clause, engine) in [
        ("", EngineKind::Native),
        ("engine native", EngineKind::Native),
        ("ENGINE Sparql", EngineKind::Sparql),
    ] {
        let requests = parse_requests(&format!("detect r: v@a > 1 for 5s {clause}")).unwrap();
        assert_eq!(requests[0].engine, engine);
        assert_eq!(parse_requests(&requests[0].to_string()).unwrap(), requests);
    }
}

#[test]
fn what_cannot_be_translated_is_pointed_at() {
    let deep = format!("v@a{}", " + 1".repeat(40));
    for (pattern, marked, why) in [
        ("any(v@a, corr(v@a, v@b over 5m) > 0)", "corr(v@a, v@b over 5m) > 0", "not a pair"),
        ("seq(v@a, no sum(v@b since \"2026-01-01T00:00:00Z\") > 1 for 1s)", "sum(v@b since", "without end"),
        ("any(v@b, repeat(7, v@a as x) within 1m where x > 1)", "repeat", "more than 6 events"),
        (&deep, "v@a + 1", "too deep"),
    ] {
        assert!(parse_requests(&format!("detect r: {pattern}")).is_ok(), "{pattern}");
        let error = parse_requests(&format!("detect r:\n{pattern}\nengine sparql")).unwrap_err();
        let column = error.spot.as_ref().map(|spot| spot.column - 1);
        assert!(
            error.cause.contains(why) && error.line == Some(2) && column == pattern.find(marked),
            "{error}"
        );
    }
}
