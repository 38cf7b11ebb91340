#[test]
fn every_example_in_the_manual_parses() {
    let manual = include_str!("../../../../docs/language.md");
    let examples: Vec<_> =
        manual.split("```loom").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        eventloom_language::parse_requests(example).unwrap_or_else(|error| panic!("{error}"));
    }
}
