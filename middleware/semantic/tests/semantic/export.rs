use eventloom_language::{parse_pattern, parse_requests};
use eventloom_model::{
    Bound, Circuit, Conversion, Duration, Feed, Member, Metrics, Offer, Operation, Operator, Request,
    ServiceId,
};
use eventloom_semantic::{read_requests, write_plan, write_request};

use super::*;

/// RDF has a bound as a plain number, and so the request has no text as it was written.
fn without_spelling(request: &Request) -> Request {
    let bounds = request.bounds.iter().map(|bound| Bound::new(bound.metric, bound.limit, bound.strict));
    Request { bounds: bounds.collect(), ..request.unwritten() }
}

fn read_back(turtle: &str) -> Vec<Request> {
    let (requests, warnings) = read_requests(turtle.as_bytes(), Syntax::Turtle).unwrap();
    assert_eq!(warnings, [""; 0]);
    requests.iter().map(without_spelling).collect()
}

#[test]
fn a_written_request_reads_back_equal() {
    let text = r#"
        detect "hal ø" for each $road in Road:
          seq(speed@$road > 50 as a, no door@gate == "open", speed@$road < 20 as b) within 1500ms where a - b > 40
          require price < 3, accuracy >= 90.5%, latency <= 2s prefer price 2, energy 0.1 adapt local
        detect other: atleast(2, <urn:t:p>@(1, 2) to (3, 4.5), avg(b@x over 5m) > 1, repeat(2, c@y)) within 1h
        detect local: any(on@x == 1 and not during("mon-fri 08:00-18:00"), integral(p@x per 1mo) > 9 kWh, silent(p@x))
          zone "Europe/Berlin"
        detect used: increase(c@x per 1w) > limit@x clear"#;
    for request in parse_requests(text).unwrap() {
        let turtle = write_request(&request);
        assert_eq!(read_back(&turtle), [without_spelling(&request)]);
        assert!(Registry::new().load(turtle.as_bytes(), Syntax::Turtle).unwrap().services.is_empty());
    }
}

#[test]
fn the_ces_structure_alone_says_what_ces_can() {
    let text = "detect plain: seq(a@x, any(<urn:t:b>@<urn:t:y>, c@(1, 2)), repeat(2, d@z)) within 90s
        require accuracy >= 0.5 prefer latency 3";
    let request = parse_requests(text).unwrap().remove(0);
    let turtle = write_request(&request);
    let without: Vec<_> = turtle.lines().filter(|line| !line.contains("el:request")).collect();
    assert_eq!(read_back(&without.join("\n")), [without_spelling(&request)]);
}

#[test]
fn a_written_plan_loads_as_a_complex_service_beside_its_members() {
    let registry =
        loaded(&format!(":a {SPEED}; el:price 1 . [] el:id 'hal ø'; el:pattern 'rain@roof > 1' ."));
    let before = registry.descriptions();
    let text = "detect wet for each $r: all(speed@$r < 20, rain@roof > 1) within 1m require price <= 9";
    let request = parse_requests(text).unwrap().remove(0);
    let pattern = parse_pattern("all(speed@ring < 20, rain@roof > 1) within 1m").unwrap();
    let slow = pattern.conditions()[0].clone();
    let signal = slow.signals()[0].clone();
    let feed = Feed::new(signal, ServiceId(0), 0, Conversion::NONE);
    let covers = "rain@roof > 1".into();
    let member = Member {
        service: ServiceId(1),
        covers,
        span: Duration::ZERO,
        labels: vec![],
        inner: None,
        engine: Default::default(),
    };
    let parts = [Circuit::Condition(slow, vec![feed]), Circuit::Member(member)];
    let circuit = Circuit::Operation(Operation::new(Operator::All, parts, Some(Duration::seconds(60))));
    let quality = Metrics([0.1 + 0.2, 1.0, 0.0, 3.0, 250.0, 1.0, 1e-20, 1.0 / 300.0]);
    let name_of = |id: ServiceId| before.services[id.index()].id.clone();
    let turtle = write_plan(&request, Some("ring"), &pattern, &circuit, name_of, &quality);

    let written = registry.load(turtle.as_bytes(), Syntax::Turtle).unwrap();
    assert_eq!((written.services.len(), written.warnings.len()), (1, 0));
    let plan = services(&registry).remove(2);
    assert_eq!((&plan.offer, plan.declared.0), (&Offer::Matches(pattern), quality.0.map(Some)));
    assert_eq!(read_back(&turtle), [without_spelling(&request)]);
    assert_eq!(ask(&registry, "ASK { [] ces:hasService :a }").unwrap(), ["true"]);
    assert!(registry.remove(&plan.id).unwrap().is_some());
    assert_eq!(registry.descriptions(), before);

    let empty = Registry::new();
    assert_eq!(empty.load(turtle.as_bytes(), Syntax::Turtle).unwrap().services, [plan.id]);
}
