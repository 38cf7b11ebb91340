//! Which running requests `@stream(NAME)` reads.

use eventloom_model::{
    Aggregate, Condition, Duration, Expr, Feature, Function, Pattern, Request, Signal, Window, offer_id,
};
use eventloom_planner::{Brief, Catalog};

/// The streams that an aggregate over `property@stream(name)` takes, each with the value that it reads.
fn read(name: &str, offers: &[&str], label: &str, property: &str) -> Vec<String> {
    let mut catalog = Catalog::default();
    let offered = Condition::new(Expr::Signal(Signal::new("heat", "lab"))).labelled(label.into());
    for id in offers {
        catalog.offer((*id).into(), &Pattern::Condition(offered.clone()), 0, None);
    }
    let signals =
        vec![Signal { property: property.into(), feature: Feature::Stream(name.into()), unit: None }];
    let sum = Aggregate {
        result: None,
        function: Function::Sum,
        signals,
        window: Window::Sliding(Duration::seconds(60)),
    };
    let request = Request::new("sum", Pattern::Condition(Condition::new(Expr::Aggregate(sum))));
    let brief = Brief::new(&catalog, &request, None, 1).unwrap();
    brief.signals().map(|signal| format!("{} {}", signal.property, signal.feature)).collect()
}

#[test]
fn a_name_stands_for_all_instances_of_its_request() {
    let streams =
        read("hot", &["request/hot/a", "request/hot/b", "request/hot-2", "request/hotter"], "t", "t");
    assert_eq!(streams, [r#"t stream("request/hot/a")"#, r#"t stream("request/hot/b")"#]);
}

#[test]
fn a_request_named_hot_slash_lab_is_no_instance_of_hot() {
    let (instance, namesake) = (offer_id("hot", Some("lab")), offer_id("hot/lab", None));
    assert_eq!(read("hot", &[&instance, &namesake], "t", "t"), [r#"t stream("request/hot/lab")"#]);
    assert_eq!(read("hot/lab", &[&instance, &namesake], "t", "t"), [r#"t stream("request/hot%2Flab")"#]);
    assert_eq!(read("hot/lab", &[&instance], "t", "t"), [r#"t stream("request/hot/lab")"#]);
}

#[test]
fn a_value_is_found_however_its_accents_were_typed() {
    assert_eq!(read("hot", &["request/hot"], "a\u{30a}", "å"), ["a\u{30a} stream(\"request/hot\")"]);
}
