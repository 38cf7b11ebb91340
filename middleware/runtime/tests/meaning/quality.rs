//! Bounds, preferences, and the explanations of plans and of refusals.

use std::sync::Arc;

use eventloom_language::parse_pattern;
use eventloom_model::{Descriptions, Metric, Name, Observed, Offer, Origin, Service, Unit};
use eventloom_planner::{Brief, Catalog, Choices, Explanation, Options, Reason, Standing};
use eventloom_runtime::Pace;

use crate::rig::{Rig, declaring, described, plan, refusal, request, sensors, simple};

const BOTH: &str = "all(v@a > 1, v@b > 1) within 1m";

/// Each metric with a poor value, a good one, and the fold of the good one with the poor one.
const FIGURES: [(Metric, f64, f64, f64); 8] = [
    (Metric::Accuracy, 0.5, 0.9, 0.45),
    (Metric::Availability, 0.5, 0.9, 0.45),
    (Metric::Completeness, 0.5, 0.9, 0.45),
    (Metric::Security, 2.0, 4.0, 2.0),
    (Metric::Latency, 900.0, 100.0, 900.0),
    (Metric::Price, 0.2, 0.1, 0.3),
    (Metric::Energy, 7.0, 2.0, 9.0),
    (Metric::Bandwidth, 7.0, 2.0, 9.0),
];

fn poor(id: &str, feature: &str) -> Service {
    FIGURES
        .iter()
        .fold(simple(id, "v", feature), |service, (metric, poor, ..)| declaring(service, *metric, *poor))
}

/// At `a`, one service for each metric, which is good at that alone. At `b`, a poor one.
fn specialists() -> Descriptions {
    let good = FIGURES.iter().map(|(metric, _, good, _)| declaring(poor(metric.name(), "a"), *metric, *good));
    described(good.chain([poor("z", "b")]).collect())
}

fn complex(id: &str, text: &str) -> Service {
    Service::new(id, Offer::Matches(parse_pattern(text).unwrap()))
}

fn names(names: &[&str]) -> Vec<Name> {
    names.iter().map(|name| (*name).into()).collect()
}

#[test]
fn every_metric_can_be_preferred() {
    for metric in Metric::ALL.map(Metric::name) {
        assert_eq!(plan(&specialists(), &format!("v@a > 1 prefer {metric} 1")), metric);
    }
    assert_eq!(plan(&specialists(), "v@a > 1 prefer accuracy 1, energy 100"), "energy");
    assert_eq!(plan(&specialists(), "v@a > 1 prefer accuracy 100, energy 1"), "accuracy");
}

#[test]
fn every_metric_is_folded_and_can_be_bounded() {
    for (metric, _, good, fold) in FIGURES {
        let (name, sign) = (metric.name(), if metric.higher_is_better() { ">" } else { "<" });
        let other = if metric == Metric::Price { "energy" } else { "price" };
        assert_eq!(
            plan(&specialists(), &format!("v@a > 1 require {name} {sign}= {good} prefer {other} 1")),
            name
        );
        assert!(plan(&specialists(), &format!("{BOTH} require {name} {sign}= {fold}")).ends_with(" z"));
        let reason = refusal(&specialists(), &format!("{BOTH} require {name} {sign} {fold}"));
        let Reason::OutOfReach { best, limiting, .. } = &reason else { panic!("{reason}") };
        assert!((best - fold).abs() < 1e-9 && limiting.iter().any(|(id, _)| &**id == "z"), "{reason}");
    }
}

#[test]
fn a_member_counts_once_however_many_signals_it_delivers() {
    let station = Service::new("s", Offer::Readings(vec![Observed::new("v", "a"), Observed::new("v", "b")]));
    let city = described(vec![declaring(station, Metric::Price, 3.0)]);
    assert_eq!(plan(&city, "seq(v@a > 1, v@b > 1, v@a < 1) within 1m require price <= 3"), "s");
}

#[test]
fn ties_go_to_fewer_members_and_then_by_id() {
    let mut services = vec![simple("y", "v", "a"), simple("x", "v", "a"), simple("b", "v", "b")];
    assert_eq!(plan(&described(services.clone()), BOTH), "b x");
    services.push(complex("z", BOTH));
    assert_eq!(plan(&described(services), BOTH), "z");
}

#[test]
fn a_refusal_names_the_bounds_that_conflict() {
    let reason = refusal(&specialists(), "v@a > 1 require accuracy >= 0.9, energy <= 7, price <= 0.1");
    let Reason::Conflict { bounds } = &reason else { panic!("{reason}") };
    assert_eq!(
        bounds.iter().map(|bound| bound.metric).collect::<Vec<_>>(),
        [Metric::Accuracy, Metric::Price]
    );
}

#[test]
fn a_refusal_tells_unknown_quality_from_poor_quality() {
    let mut services = sensors();
    services[0].declared[Metric::Accuracy] = Some(0.99);
    let reason = refusal(&described(services), &format!("{BOTH} require accuracy >= 0.5"));
    assert!(
        matches!(&reason, Reason::UnknownQuality { services, .. } if *services == names(&["b"])),
        "{reason}"
    );
}

#[test]
fn a_refusal_offers_near_spellings() {
    let mut city = described(vec![simple("s", "speed", "harbour")]);
    for text in ["sped@harbour > 1", "speed@harbor > 1"] {
        assert!(refusal(&city, text).to_string().contains("Did you mean speed@harbour?"), "{text}");
    }
    city.vocabulary.features.entry("harbour".into()).or_default().classes.insert("Road".into());
    let mut rig = Rig::new(Pace::Live, &city);
    let refused = rig.node.submit(rig.node.now(), request("detect r for each $f in Raod: speed@$f > 1"));
    let expected = Reason::NoFeatures { selection: " in Raod".into(), spellings: vec!["Road".into()] };
    assert_eq!(refused.unwrap_err().reasons, [expected]);
}

#[test]
fn a_refusal_names_a_unit_that_cannot_be_converted() {
    let observed = Observed { unit: Some(Unit::new("km/h")), ..Observed::new("v", "a") };
    let reason = refusal(&described(vec![Service::new("s", Offer::Readings(vec![observed]))]), "v@a > 1 kWh");
    assert!(matches!(&reason, Reason::WrongUnit { offered, .. } if *offered == ["km/h"]), "{reason}");
}

#[test]
fn a_refusal_names_the_complex_services_that_cannot_be_reused() {
    let city = described(vec![
        complex("ab", "seq(v@a > 1, v@b > 1) within 1m"),
        complex("bc", "seq(v@b > 1, v@c > 1) within 1m"),
    ]);
    let weaker = Reason::NotReusable { signal: Some("v@a".into()), services: names(&["ab"]) };
    assert_eq!(refusal(&city, "v@a > 2"), weaker);
    let misfit = Reason::NotReusable { signal: None, services: names(&["ab", "bc"]) };
    assert_eq!(refusal(&city, "seq(v@a > 1, v@b > 1, v@c > 1) within 1m"), misfit);
}

fn reasons(catalog: &Catalog, text: &str, options: &Options) -> Vec<Reason> {
    let brief = Arc::new(Brief::new(catalog, &request(&format!("detect r: {text}")), None, 1).unwrap());
    let choices = Choices::new(catalog, &brief, &[]);
    choices
        .search(options)
        .map_or_else(|shortfall| Reason::all_for(catalog, &choices, &shortfall), |_| Vec::new())
}

#[test]
fn a_refusal_names_the_sources_that_are_down() {
    let mut catalog = Catalog::default();
    catalog.describe(&described(sensors()));
    catalog.set_standing(catalog.find("b").unwrap(), Standing::Down);
    let down = Reason::Down { signal: "v@b".into(), services: names(&["b"]) };
    assert_eq!(reasons(&catalog, BOTH, &Options::default()), [down]);
}

#[test]
fn a_search_out_of_budget_does_not_claim_that_no_plan_exists() {
    // The dearer a service is, the less energy it takes, and only mixes with exactly the mean of both fit.
    let service = |feature: i32, price: i32| {
        let service = simple(&format!("s{feature}-{price}"), "v", &format!("f{feature}"));
        declaring(declaring(service, Metric::Price, price.into()), Metric::Energy, (100 - price).into())
    };
    let mut catalog = Catalog::default();
    catalog.describe(&described(
        (0..8).flat_map(|f| [service(f, 49 - 5 * f), service(f, 51 + 5 * f)]).collect(),
    ));
    let conditions: Vec<_> = (0..8).map(|feature| format!("v@f{feature} > 1")).collect();
    let text = format!("all({}) within 1m require price <= 400, energy <= 400", conditions.join(", "));
    assert_eq!(reasons(&catalog, &text, &Options::default()), []);
    assert_eq!(
        reasons(&catalog, &text, &Options { budget: Some(1), ..Options::default() }),
        [Reason::Undecided]
    );
}

#[test]
fn a_plan_is_explained_with_shares_and_stand_ins() {
    let rated = |service, price, latency| {
        declaring(declaring(service, Metric::Price, price), Metric::Latency, latency)
    };
    let city = described(vec![
        rated(complex("pair", "seq(v@a > 1, v@b > 1) within 1h"), 3.0, 10.0),
        rated(complex("spare-pair", "seq(v@a > 1, v@b > 1) within 1m"), 9.0, 10.0),
        rated(simple("c", "v", "c"), 1.0, 40.0),
        rated(simple("spare-c", "v", "c"), 2.0, 40.0),
        rated(simple("a", "v", "a"), 1.0, 40.0),
    ]);
    let mut rig = Rig::new(Pace::Replay, &city);
    rig.submit(request("detect r: seq(v@a > 1, v@b > 1, v@c > 1) within 1m"));
    let explanation =
        Explanation::new(rig.node.catalog(), rig.node.status().instances("r").next().unwrap().plan);
    let members: Vec<_> = (explanation.members.iter())
        .map(|member| {
            (&*member.id, member.shares[Metric::Price], member.shares[Metric::Latency], &member.stand_ins)
        })
        .collect();
    assert_eq!(
        members,
        [("c", 0.25, 1.0, &names(&["spare-c"])), ("pair", 0.75, 0.0, &names(&["spare-pair"]))]
    );
    let origins = [Metric::Price, Metric::Accuracy].map(|metric| explanation.figures[metric].origin);
    assert_eq!(origins, [Origin::Declared, Origin::Assumed]);
    let tree = "seq(…) within 1m\n├─ seq(v@a > 1, v@b > 1) within 1m  <-  pair\n└─ v@c > 1  <-  c\n";
    assert!(
        explanation.to_string().starts_with(&format!("{tree}\nquality: latency_ms 40, price 4\n")),
        "{explanation}"
    );
}
