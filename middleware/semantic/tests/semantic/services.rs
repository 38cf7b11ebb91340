use eventloom_model::{Duration, Metric, Offer, Place, Point, Unit, local_name};

use super::*;

fn signals(service: &Service) -> Vec<String> {
    let observed = service.observed().iter();
    observed.map(|one| format!("{}@{}", local_name(&one.property), local_name(&one.feature))).collect()
}

fn place(registry: &Registry, feature: &str) -> String {
    registry.descriptions().vocabulary.features[feature].place.unwrap().to_string()
}

#[test]
fn our_vocabulary_is_forgiving_to_type() {
    let registry = loaded(
        ":a el:observes 'speed', 'count'; el:feature [ el:name 'ring'; el:class 'Road'; geo:lat 1; geo:long 2.5 ];
            el:period 'PT5M'^^xsd:duration; el:accuracy '99%'; el:latency '2s'; el:reference true .",
    );
    let service = &services(&registry)[0];
    assert_eq!(signals(service), ["count@ring", "speed@ring"]);
    assert_eq!((service.period, service.reference), (Some(Duration::seconds(300)), true));
    assert_eq!(service.declared[Metric::Accuracy], Some(0.99));
    assert_eq!(service.declared[Metric::Latency], Some(2_000.0));
    let ring = &registry.descriptions().vocabulary.features["ring"];
    assert_eq!(ring.place, Some(Place { start: Point::new(1.0, 2.5), end: None }));
    assert!(ring.classes.contains("Road"));
}

#[test]
fn both_dialects_of_aceis() {
    let registry = Registry::new();
    let written = load(
        &registry,
        ":one a ces:PrimitiveEventService, old:Sensor; old:observes :p1; owls:presents [
           ces:hasReliability [ par:sParameter [ emvo:hasQuantityValue '0.8'^^xsd:double ] ];
           ces:hasLatency [ par:sParameter [ emvo:hasQuantityValue '70'^^xsd:int ] ];
           ces:hasFrequency [ par:sParameter [ emvo:hasQuantityValue 0.5 ] ] ] .
         :p1 a a:AvgSpeed; old:isPropertyOf :f1 .
         :f1 a:hasStartLatitude 1; a:hasStartLongitude 2; a:hasEndLatitude 3; a:hasEndLongitude 4 .
         :two a ces:PrimitiveEventService; ces:hasPhysicalEventSource :device .
         :device a old:Sensor; old:observes :p2 . :p2 a b:AverageSpeed; old:isPropertyOf :f2 .
         :f2 sao:beginsAtLocation [ geo:lat '1'; geo:long '2' ]; sao:endsAtLocation [ geo:lat '3'; geo:long '4' ] .
         :spot a old:FeatureOfInterest;
           a:hasStartLatitude 5; a:hasStartLongitude 6; a:hasEndLatitude 5; a:hasEndLongitude 6 .",
    );
    assert_eq!(written.unwrap().warnings, [""; 0]);
    let [one, two] = &services(&registry)[..] else { panic!("the device is no service") };
    assert_eq!([signals(one), signals(two)], [["AvgSpeed@f1"], ["AverageSpeed@f2"]]);
    assert_eq!(one.declared.0, [None, None, Some(0.8), None, Some(70.0), None, None, Some(0.5)]);
    assert_eq!(one.period, None);
    assert_eq!([place(&registry, "urn:t:f1"), place(&registry, "urn:t:f2")], ["(1, 2) to (3, 4)"; 2]);
    assert_eq!(place(&registry, "urn:t:spot"), "(5, 6)");
    let pair = (one.observed()[0].property.clone(), two.observed()[0].property.clone());
    assert!(registry.descriptions().vocabulary.equivalent.contains(&pair));
}

#[test]
fn sosa_finds_the_feature_in_every_usual_way() {
    let registry = loaded(
        ":a a sosa:Sensor; sosa:observes :heat1 . :heat1 a :Heat; ssn:isPropertyOf :hall; qudt:unit unit:DEG_C .
         :b a :Thermometer; sosa:observes :heat2; sosa:isHostedBy :pole . :attic ssn:hasProperty :heat2 .
         :c sosa:observes :damp . [] sosa:madeBySensor :c; sosa:observedProperty :damp; sosa:hasFeatureOfInterest :cellar .
         :d a sosa:Sensor . :damp a sosa:ObservableProperty; sosa:isObservedBy :d; ssn:isPropertyOf :cellar, :shed .
         :shed sosa:hosts :d; gsp:hasGeometry [ gsp:asWKT 'Point(10.5 56.25)'^^gsp:wktLiteral ] .",
    );
    let all = services(&registry);
    let found: Vec<_> = all.iter().flat_map(signals).collect();
    assert_eq!(found, ["Heat@hall", "heat2@attic", "damp@cellar", "damp@shed"]);
    assert_eq!(all[0].observed()[0].unit, Some(Unit::new("°C")));
    assert_eq!(place(&registry, "urn:t:shed"), "(56.25, 10.5)");
}

#[test]
fn system_capabilities_count_only_where_they_are_clear() {
    let registry = Registry::new();
    let turtle = format!(
        ":a {SPEED}; sys:hasSystemCapability [ sys:hasSystemProperty
           [ a sys:Latency; schema:value 2; schema:unitCode unit:SEC ],
           [ a sys:Frequency; schema:value 4; schema:unitCode unit:SEC ],
           [ a sys:Accuracy; schema:value 2; schema:unitCode unit:PERCENT ] ] ."
    );
    assert_mentions(load(&registry, &turtle).unwrap().warnings.concat(), &["ssn-system:Accuracy"]);
    let service = &services(&registry)[0];
    assert_eq!(service.declared.0, [None, None, None, None, Some(2_000.0), None, None, Some(0.25)]);
    assert_eq!(service.period, None);
}

#[test]
fn declared_relations_reach_the_vocabulary() {
    let registry =
        loaded(":x owl:sameAs :y . :Pace owl:equivalentClass :Speed . :Lane rdfs:subClassOf :Road .");
    let vocabulary = &registry.descriptions().vocabulary;
    assert!(vocabulary.same.contains(&("urn:t:x".into(), "urn:t:y".into())));
    assert!(vocabulary.equivalent.contains(&("urn:t:Pace".into(), "urn:t:Speed".into())));
    assert!(vocabulary.subclasses.contains(&("urn:t:Lane".into(), "urn:t:Road".into())));
}

#[test]
fn a_complex_service_waits_for_its_leaves() {
    let registry = Registry::new();
    let complex = ":both a ces:ComplexEventService; owls:presents [ ces:hasPattern
        [ a ces:And; rdf:_1 [ ces:hasService :a ]; rdf:_2 :b ] ] .";
    assert_mentions(
        load(&registry, complex).unwrap().warnings.concat(),
        &["urn:t:both", "cannot be used as a service"],
    );
    assert!(services(&registry).is_empty());
    load(&registry, &format!(":a {SPEED} . :b el:observes 'count'; el:feature 'bridge' .")).unwrap();
    let Offer::Matches(pattern) = &services(&registry)[0].offer else { panic!("it is complex") };
    assert_eq!(pattern.to_string(), "all(speed@ring, count@bridge) within 30s");
    let written = registry.remove("b").unwrap().unwrap();
    assert_eq!(written.removed, ["urn:t:both".into(), "urn:t:b".into()]);
    assert_mentions(written.warnings.concat(), &["urn:t:both", "cannot be used as a service"]);
    assert_eq!(ids(&registry), ["urn:t:a"]);
}

#[test]
fn an_unknown_or_misplaced_term_is_named_once() {
    let registry = Registry::new();
    let service = |id| format!(":{id} {SPEED}; el:acuracy 1; :colour 'red'; el:max 3 .");
    let warnings = load(&registry, &(service("a") + &service("b"))).unwrap().warnings;
    assert_eq!(warnings.len(), 3);
    assert_mentions(warnings.concat(), &["el:acuracy", "mean el:accuracy", "<urn:t:colour>", "el:max"]);
    assert!(load(&registry, &service("c")).unwrap().warnings.is_empty());
}

#[test]
fn a_broken_description_gives_service_line_and_cause() {
    for (rest, line, cause) in [
        ("el:observes 'p'; el:feature 'f';\n el:accuracy 1.5", 4, "accuracy cannot be \"1.5\""),
        ("el:observes 'p'; el:feature 'f';\n el:period 300", 4, "el:period cannot be \"300\""),
        ("el:observes 'p'; el:feature 'f';\n el:zone 'Mars/Base'", 4, "el:zone"),
        ("el:observes 'p'; el:feature 'f'; el:price 1, 2", 3, "two values"),
        ("el:observes 'p'; el:feature [ geo:lat 91; geo:long 0 ]", 3, "geo:lat"),
        ("el:observes [ el:property 'p'; el:feature 'f'; el:min 2; el:max 1 ]", 3, "above"),
        ("el:observes 'p'", 3, "which feature"),
        ("el:pattern 'all(a@x, b@y)'", 3, "el:pattern is not valid"),
        ("a el:Service", 3, "observes nothing"),
    ] {
        let registry = Registry::new();
        let error = load(&registry, &format!(":fine {SPEED} .\n:bad {rest} .")).unwrap_err();
        assert_mentions(&error.cause, &["service <urn:t:bad>", cause]);
        assert_eq!((error.line, error.remedy.is_empty()), (Some(line), false), "{error}");
        assert!(dump(&registry).is_empty());
    }
}

#[test]
fn a_syntax_error_gives_its_line_in_every_syntax() {
    let xml = "<rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'>\n\n<no:x/>\n</rdf:RDF>";
    for (syntax, bytes, words) in [
        (Syntax::Turtle, &b"\n\n<a> <b> nope:c ."[..], &["line 3, column", "nope:c"][..]),
        (Syntax::Turtle, b"\n\n<a> <b> '\xF8' .", &["line 3", "UTF-8"]),
        (Syntax::NTriples, b"\n\n<urn:a> <urn:b> c .", &["line 3"]),
        (Syntax::RdfXml, xml.as_bytes(), &["line 3"]),
        (Syntax::JsonLd, b"{\n\n\"a\" 1}", &["line 3"]),
    ] {
        assert_mentions(Registry::new().load(bytes, syntax).unwrap_err(), words);
    }
}

#[test]
fn byte_order_marks_and_relative_iris_are_read() {
    let text = format!("\u{feff}{HEAD}<sø> {SPEED} .");
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &wide] {
        let written = Registry::new().load(bytes, Syntax::from_extension("N3").unwrap()).unwrap();
        assert_eq!(local_name(&written.services[0]), "sø");
    }
}

#[test]
fn an_empty_document_gets_a_warning() {
    assert_mentions(load(&Registry::new(), "").unwrap().warnings.concat(), &["no triples"]);
}

#[test]
fn names_have_composed_accents_and_the_triples_stay_as_they_were() {
    let turtle = ":gård el:timeField 'målt'; el:observes [ el:property 'nivå'; el:feature :å ] . :å a :Blå .
        [] el:id 'på'; el:observes :mål; el:feature [ el:name 'små'; el:class 'Grå' ] .";
    let registry = loaded(&turtle.replace('å', "a\u{30a}"));
    assert_eq!(registry.descriptions(), loaded(turtle).descriptions());
    assert!(!dump(&registry).concat().contains('å'));
    assert_eq!(put(&registry, r#"{"id": "på", "observes": "v"}"#).services, ["på".into()]);
    assert!(registry.remove("ga\u{30a}rd").unwrap().is_some());
    assert_eq!(ids(&registry), ["på"]);
}
