//! A letter and its accent may be typed as one character or as two.

use eventloom_language::{parse_filter, parse_formula, parse_pattern, parse_queries, parse_requests};
use eventloom_model::Variable;

fn decomposed(text: &str) -> String {
    text.replace('å', "a\u{30a}").replace('ガ', "カ\u{3099}").replace('한', "\u{1112}\u{1161}\u{11ab}")
}

#[test]
fn both_spellings_give_one_request() {
    for text in [
        r#"detect på: all(måling@gård == "blå" as små, "två ord"@<urn:å> as ガス) within 1m where små != ガス"#,
        "detect 한 for each $r in Gård: mål@$r clear when mål@stream(på)",
    ] {
        let request = parse_requests(&decomposed(text)).unwrap()[0].unwritten();
        assert_eq!(request, parse_requests(text).unwrap()[0].unwritten());
        assert!(!request.to_string().contains('\u{30a}'));
    }
    let mixed = parse_pattern("all(v@a as a\u{30a}, v@b as é) within 1m where å > e\u{301}");
    assert_eq!(mixed.unwrap().to_string(), "all(v@a as å, v@b as é) within 1m where å > é");
    let twice = parse_requests("detect å: v@a detect a\u{30a}: v@b").unwrap_err();
    assert!(twice.cause.contains("earlier request"), "{twice}");
}

#[test]
fn filters_formulas_and_the_streams_of_queries_are_composed_too() {
    let filter = r#"values.mål > 1 and key == "gård""#;
    assert_eq!(parse_filter(&decomposed(filter)).unwrap(), parse_filter(filter).unwrap());
    let formula = parse_formula(&decomposed(r#"mål + field("två ord")"#)).unwrap();
    assert_eq!(formula.variables, [Variable::Name("mål".into()), Variable::Field("två ord".into())]);
    for (heading, stream) in [("", "<på>"), ("REGISTER QUERY <urn:å> AS", "mål@<urn:gård>")] {
        let read = |text: &str, name: &str| {
            let request = parse_queries(text, Some(name)).unwrap().remove(0).request;
            (request.name, request.pattern)
        };
        let text = format!("{heading} SELECT * FROM STREAM {stream} [NOW] {{ ?s ?p ?o }}");
        assert_eq!(read(&decomposed(&text), "a\u{30a}"), read(&text, "å"));
    }
}

#[test]
fn a_variable_is_spelled_as_in_its_sparql() {
    let requests = parse_requests(&decomposed("detect d for each $å matching {?å a ?c}: v@$å")).unwrap();
    assert_eq!(requests[0].sparql_selections(), [(decomposed("å").into(), decomposed("?å a ?c").into())]);
}

#[test]
fn a_label_that_composing_takes_apart_is_read_back() {
    let pattern = parse_pattern("v@a as \u{958}").unwrap();
    assert_eq!(pattern.labels(), ["\u{915}\u{93c}".into()]);
    assert_eq!(parse_pattern(&pattern.to_string()), Ok(pattern));
}
