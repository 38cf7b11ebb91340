use eventloom_semantic::read_requests;

use super::*;

const LEAVES: &str = ":x a ces:PrimitiveEventService; old:observes :xs, :xc .
    :xs el:property 'speed'; old:isPropertyOf :road . :xc el:property 'count'; old:isPropertyOf :road .
    :road el:name 'road' . :y a ces:PrimitiveEventService; ces:hasPhysicalEventSource :device .
    :device old:observes [ a :Heat; old:isPropertyOf [ old:hasLocation [ geo:lat '1.5'; geo:long '2' ] ] ] .";

fn request(pattern: &str, rest: &str) -> String {
    format!(
        ":jam a ces:EventRequest; owls:presents :profile . :profile ces:hasPattern {pattern} . {rest} {LEAVES}"
    )
}

/// On one line, and with its warnings.
fn read(pattern: &str, rest: &str) -> Result<(String, Vec<String>), BadInput> {
    let turtle = format!("{HEAD}{}", request(pattern, rest));
    let (requests, warnings) = read_requests(turtle.as_bytes(), Syntax::Turtle)?;
    Ok((requests[0].to_string().replace("\n ", "").replace("<urn:t:Heat>@(1.5, 2)", "Y"), warnings))
}

#[test]
fn patterns() {
    let selected = "ces:hasSelection [ ces:hasNodeId 'n'; ces:selectedProperty :xs ]";
    let node = "[ a ces:ServiceNode; ces:hasNodeId 'n'^^xsd:string; ces:hasService :x ]";
    let filter =
        "ces:hasFilter [ ces:onEvent :x; ces:onPayload :xs; ces:hasExpression [ emvo:lessThan 20 ] ]";
    for (pattern, text) in [
        (":y".into(), "Y"),
        ("[ a ces:And; rdf:_1 :x; rdf:_2 :y ]".into(), "all(count@road, speed@road, Y) within 30s"),
        (format!("[ a ces:Or; rdf:_1 {node}; rdf:_2 :y; {selected} ]"), "any(speed@road, Y)"),
        (format!("[ a ces:Or; rdf:_1 {node}; rdf:_2 :y; {selected}; {filter} ]"), "any(speed@road < 20, Y)"),
        (
            "[ a ces:Sequence, rdf:Bag; rdf:_10 :x; rdf:_2 :y; ces:hasWindow 'PT1H'^^xsd:duration ]".into(),
            "seq(Y, all(count@road, speed@road)) within 1h",
        ),
        (
            format!(
                "[ a ces:Or; rdf:_1 :y; {selected}; rdf:_2 [ a ces:Repetition; ces:hasCardinality 3; rdf:_1 {node};
                   ces:hasWindow [ emvo:hasQuantityValue 2; emvo:hasQuantityUnitOfMeasurement unit:MIN ] ] ]"
            ),
            "any(Y, repeat(3, speed@road) within 2m)",
        ),
    ] {
        assert_eq!(read(&pattern, "").unwrap(), (format!("detect jam: {text}"), vec![]));
    }
}

#[test]
fn bounds_and_weights_stand_on_the_request_or_its_profile() {
    let rest = ":jam ces:hasConstraint [ ces:onParameter qoi:Correctness; ces:hasExpression [ emvo:greaterThan 0.9 ] ];
          ces:hasPreference [ ces:correctnessWeight 1; ces:networkConsumptionWeight 0.5 ] .
        :profile ces:hasConstraint [ ces:onProperty ces:Latency;
          ces:hasExpression [ emvo:lessThan 2; emvo:hasQuantityUnitOfMeasurement unit:SEC ] ] .";
    let text = "detect jam: Y require accuracy >= 0.9, latency <= 2000ms prefer accuracy 1, bandwidth 0.5";
    assert_eq!(read(":y", rest).unwrap(), (text.into(), vec![]));
}

#[test]
fn what_is_not_understood_is_named() {
    let rest = ":jam ces:hasConstraint [ ces:onProperty :Mood; ces:hasExpression [ emvo:lessThan 1 ] ] .";
    let filter = "ces:hasFilter [ ces:onPayload :xs; ces:hasExpression [ :resembles 3 ] ]";
    let (_, warnings) = read(&format!("[ a ces:Or; rdf:_1 :x; rdf:_2 :y; {filter} ]"), rest).unwrap();
    assert_mentions(warnings.concat(), &["urn:t:Mood", "not enforced", "urn:t:resembles", "not applied"]);
}

#[test]
fn broken_requests_are_refused() {
    let chain = |length: usize, also: &str| -> String {
        let link = |n: usize| {
            format!(":n{n} a ces:And; rdf:_1 :n{0} {1} .", n + 1, also.replace('N', &(n + 1).to_string()))
        };
        (0..length).map(link).collect::<String>() + &format!(":n{length} ces:hasService :y .")
    };
    let backwards =
        ":jam ces:hasConstraint [ ces:onProperty ces:Price; ces:hasExpression [ emvo:greaterThan 1 ] ] .";
    for (pattern, rest, cause) in [
        (":n0", ":n0 a ces:And; rdf:_1 :y; rdf:_2 :n0 .".into(), "contains itself"),
        ("[ ces:hasService :jam ]", String::new(), "contains itself"),
        (":n0", chain(5_000, ""), "deeper than"),
        (":n0", chain(30, "; rdf:_2 :nN"), "more than"),
        ("[ a ces:And; rdf:_1 :typo ]", String::new(), "urn:t:typo"),
        ("[ a ces:And ]", String::new(), "no operands"),
        ("[ a ces:Xor; rdf:_1 :y ]", String::new(), "no operator"),
        ("[ a ces:Repetition; rdf:_1 :y ]", String::new(), "ces:hasCardinality"),
        ("[ a ces:And; rdf:_1 :y; ces:hasWindow 'soon' ]", String::new(), "soon"),
        (":y", backwards.into(), "price"),
    ] {
        assert_mentions(read(pattern, &rest).unwrap_err(), &["request <urn:t:jam>", cause]);
    }
    assert_mentions(read_requests(b"", Syntax::Turtle).unwrap_err(), &["no request"]);
}

#[test]
fn placeholders_are_never_registered() {
    let registry = Registry::new();
    let turtle =
        request("[ a ces:And; rdf:_1 [ ces:hasService :x ]; rdf:_2 :y ]", &format!(":real {SPEED} ."));
    assert_mentions(load(&registry, &turtle).unwrap().warnings.concat(), &["urn:t:jam", "is a request"]);
    assert_mentions(registry.update(&format!("INSERT DATA {{ {turtle} }}")).unwrap_err(), &["as a request"]);
    assert_eq!(ids(&registry), ["urn:t:real"]);
}
