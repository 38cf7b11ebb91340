use eventloom_model::Metric;

use super::*;

const DEVICE: &str = ":s a ces:PrimitiveEventService; ces:hasPhysicalEventSource :device; owls:presents :profile .
    :profile ces:hasPrice [ par:sParameter [ emvo:hasQuantityValue 7 ] ] .
    :device a old:Sensor; old:observes :p . :p a :Heat; old:isPropertyOf :hall . :hall geo:lat 1; geo:long 2 .";

#[test]
fn loading_twice_changes_nothing() {
    let registry = loaded(DEVICE);
    let (triples, descriptions) = (dump(&registry), registry.descriptions());
    assert_eq!(load(&registry, DEVICE).unwrap(), Written::default());
    assert_eq!(dump(&registry), triples);
    assert!(std::sync::Arc::ptr_eq(&descriptions, &registry.descriptions()));
}

#[test]
fn a_service_described_again_is_replaced_in_its_place() {
    let registry = loaded(&format!("{DEVICE} :z {SPEED} . :b {SPEED} ."));
    let edited = DEVICE.replace("hasPrice", "hasLatency").replace(":Heat", ":Damp").replace("lat 1", "lat 3");
    assert_eq!(load(&registry, &edited).unwrap().services, ["urn:t:s".into()]);
    assert_eq!(ids(&registry), ["urn:t:s", "urn:t:z", "urn:t:b"]);
    let afresh = loaded(&format!("{edited} :z {SPEED} . :b {SPEED} ."));
    assert_eq!(registry.descriptions(), afresh.descriptions());
    assert_eq!(dump(&registry).len(), dump(&afresh).len());
}

#[test]
fn removal_takes_the_parts_along_but_not_those_that_are_shared() {
    let by_update = |registry: &Registry| {
        assert_eq!(registry.update("DELETE WHERE { :s ?p ?o }").unwrap().removed, ["urn:t:s".into()]);
    };
    for remove in
        [&by_update as &dyn Fn(&Registry), &|registry| assert!(registry.remove("urn:t:s").unwrap().is_some())]
    {
        let registry = loaded(&format!("{DEVICE} :t {SPEED}; owls:presents :profile ."));
        remove(&registry);
        assert_eq!(ids(&registry), ["urn:t:t"]);
        assert_eq!(services(&registry)[0].declared[Metric::Price], Some(7.0));
        assert!(registry.remove("s").unwrap().is_none() && registry.remove("t").unwrap().is_some());
        assert_eq!(dump(&registry).len(), 4, "the property and the feature stay");
    }
}

#[test]
fn an_update_is_refused_whole_if_it_ends_broken() {
    let registry = loaded(&format!(":a {SPEED}; el:accuracy 0.9 ."));
    let before = dump(&registry);
    let error =
        registry.update(&format!("INSERT DATA {{ :b {SPEED} }}; INSERT DATA {{ :a el:accuracy 0.5 }}"));
    assert_mentions(error.unwrap_err(), &["urn:t:a", "two values"]);
    assert_mentions(registry.update("DELETE WHERE { ?o el:feature ?f }").unwrap_err(), &["which feature"]);
    let twin = format!("INSERT DATA {{ :b {SPEED}; el:id 'urn:t:a' }}");
    assert_mentions(registry.update(&twin).unwrap_err(), &["both have the id"]);
    assert_eq!(dump(&registry), before);

    registry.update("INSERT DATA { :a el:accuracy 0.5 }; DELETE DATA { :a el:accuracy 0.90 }").unwrap();
    let halve = "DELETE { ?s el:accuracy ?a } INSERT { ?s el:accuracy ?b } WHERE { ?s el:accuracy ?a BIND(?a / 2 AS ?b) }";
    assert_eq!(registry.update(halve).unwrap().services, ["urn:t:a".into()]);
    assert_eq!(services(&registry)[0].declared[Metric::Accuracy], Some(0.25));
}

#[test]
fn a_blank_label_is_new_in_each_update() {
    let registry = Registry::new();
    for id in ["a", "b"] {
        let insert =
            format!("INSERT DATA {{ <urn:{id}> el:observes _:o . _:o el:property '{id}'; el:feature 'f' }}");
        registry.update(&insert).unwrap();
    }
    assert_eq!(ids(&registry), ["urn:a", "urn:b"]);
}

#[test]
fn a_change_to_a_shared_node_reaches_its_services() {
    let registry = loaded(":a sosa:observes :heat; sosa:isHostedBy :pole .");
    let written = registry.update("INSERT DATA { :hall ssn:hasProperty :heat }").unwrap();
    assert_eq!(written.services, ["urn:t:a".into()]);
    assert_eq!(&*services(&registry)[0].observed()[0].feature, "urn:t:hall");
}

#[test]
fn a_description_loads_again() {
    let registry = loaded(DEVICE);
    let copy = Registry::new();
    copy.load(registry.describe("s").unwrap().as_bytes(), Syntax::Turtle).unwrap();
    assert_eq!(copy.descriptions(), registry.descriptions());
    assert_eq!(registry.describe("device"), None);
}

#[test]
fn readers_never_see_half_a_write() {
    let registry = loaded(&format!(":a {SPEED}; el:price 0 . :b {SPEED}; el:price 0 ."));
    let raise =
        "DELETE { ?s el:price ?p } INSERT { ?s el:price ?q } WHERE { ?s el:price ?p BIND(?p + 1 AS ?q) }";
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..50).for_each(|_| drop(registry.update(raise).unwrap())));
        }
        for _ in 0..100 {
            let difference = ask(&registry, "SELECT (?p - ?q AS ?d) { :a el:price ?p . :b el:price ?q }");
            assert_eq!(difference.unwrap(), ["d", "0"]);
        }
    });
    assert_eq!(services(&registry)[1].declared[Metric::Price], Some(100.0));
}

#[test]
fn services_that_come_one_by_one_are_those_that_come_at_once() {
    let service = |n: usize| format!(":s{n} sosa:observes :heat; sosa:isHostedBy :pole{} .", n % 7);
    let (one_by_one, at_once) = (Registry::new(), loaded(&(0..600).map(service).collect::<String>()));
    for n in 0..600 {
        assert_eq!(load(&one_by_one, &service(n)).unwrap().services, [format!("urn:t:s{n}").into()]);
    }
    for registry in [&one_by_one, &at_once] {
        assert_eq!(registry.remove("s3").unwrap().unwrap().removed, ["urn:t:s3".into()]);
        let renamed = registry.update("INSERT DATA { :pole3 el:name 'mast' }").unwrap().services;
        assert!(
            renamed.iter().map(ToString::to_string).eq((10..600).step_by(7).map(|n| format!("urn:t:s{n}")))
        );
    }
    assert_eq!(one_by_one.descriptions(), at_once.descriptions());
}
