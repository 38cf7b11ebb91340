//! Which services can stand in for which signals.

use eventloom_model::{
    Descriptions, FeatureFacts, Observed, Offer, Place, Point, Reading, Service, Timestamp, Unit, Value,
};
use eventloom_planner::Reason;
use eventloom_runtime::Pace;

use crate::rig::{Rig, described, plan, refusal, request, simple};

fn locate(city: &mut Descriptions, feature: &str, class: &str, start: (f64, f64), end: Option<(f64, f64)>) {
    let point = |(latitude, longitude)| Point::new(latitude, longitude);
    let place = Some(Place { start: point(start), end: end.map(point) });
    city.vocabulary.features.insert(feature.into(), FeatureFacts { classes: [class.into()].into(), place });
}

/// A quay that runs north with a mast beside it, a street that crosses it, and a road 11 km away.
fn city() -> Descriptions {
    let features = ["north", "south", "cross", "far", "mast"];
    let mut city =
        described(features.map(|feature| simple(&format!("{feature}-1"), "speed", feature)).into());
    locate(&mut city, "north", "Road", (56.0, 10.0), Some((56.01, 10.0)));
    locate(&mut city, "south", "Road", (56.01, 10.0), Some((56.0, 10.0)));
    locate(&mut city, "cross", "Street", (56.005, 9.99), Some((56.005, 10.01)));
    locate(&mut city, "far", "Road", (56.1, 10.0), Some((56.11, 10.0)));
    locate(&mut city, "mast", "Mast", (56.0, 10.0001), None);
    city.vocabulary.subclasses.insert(("Street".into(), "Road".into()));
    city
}

fn measuring(id: &str, property: &str, feature: &str, unit: &str) -> Service {
    let observed = Observed { unit: Some(Unit::new(unit)), ..Observed::new(property, feature) };
    Service::new(id, Offer::Readings(vec![observed]))
}

#[test]
fn a_subclass_or_an_equivalent_serves_but_a_superclass_does_not() {
    let mut city = described(vec![simple("s", "AirTemperature", "hall"), simple("t", "Noise", "hall")]);
    let pairs = [("AirTemperature", "Temperature"), ("Temperature", "Weather"), ("PeakNoise", "Noise")];
    city.vocabulary.subclasses.extend(pairs.map(|(narrow, wide)| (narrow.into(), wide.into())));
    city.vocabulary.equivalent.insert(("Warmth".into(), "Temperature".into()));
    for property in ["AirTemperature", "Temperature", "Weather", "Warmth"] {
        assert_eq!(plan(&city, &format!("{property}@hall > 1")), "s");
    }
    assert_eq!(refusal(&city, "PeakNoise@hall > 1").kind(), "unobserved");
}

#[test]
fn features_are_the_same_by_declaration_or_by_coordinates_and_direction() {
    let mut city = city();
    city.vocabulary.same.insert(("quay".into(), "north".into()));
    locate(&mut city, "twin", "Road", (56.0 + 9e-10, 10.0), Some((56.01, 10.0)));
    locate(&mut city, "back", "Road", (56.11, 10.0), Some((56.1, 10.0)));
    for feature in ["quay", "twin", "(56, 10) to (56.01, 10)"] {
        assert_eq!(plan(&city, &format!("speed@{feature} > 1")), "north-1");
    }
    assert_eq!(plan(&city, "speed@(56.01, 10) to (56, 10) > 1"), "south-1");
    assert_eq!(refusal(&city, "speed@back > 1").kind(), "unobserved");
}

#[test]
fn merely_near_is_not_the_same_unless_the_request_says_so() {
    let Reason::Unobserved { places, .. } = refusal(&city(), "speed@(56, 10.00011) > 1") else { panic!() };
    assert!(&*places[0].0 == "mast" && (0.5..0.7).contains(&places[0].1), "{places:?}");
    assert_eq!(plan(&city(), "speed@nearest((56, 10.00011), 1 m) > 1"), "mast-1");
    assert_eq!(refusal(&city(), "speed@nearest((56, 10.00011), 0.5 m) > 1").kind(), "unobserved");
    assert_eq!(plan(&city(), "speed@nearest((56.1001, 10) to (56.11, 10), 20 m) > 1"), "far-1");
    assert_eq!(
        refusal(&city(), "speed@nearest((56.11, 10) to (56.1001, 10), 20 m) > 1").kind(),
        "unobserved"
    );
}

#[test]
fn a_service_name_means_its_feature_unless_a_feature_has_that_name() {
    let mut city = city();
    assert_eq!(plan(&city, "speed@far-1 > 1"), "far-1");
    city.services.extend([simple("other", "speed", "far-1"), simple("counter", "vehicles", "cross")]);
    assert_eq!(plan(&city, "speed@far-1 > 1"), "other");
    assert_eq!(plan(&city, "speed@counter > 1"), "cross-1");
}

#[test]
fn a_local_name_must_have_one_meaning() {
    let (east, west) = ("https://example.org/east/gate", "https://example.org/west/gate");
    let mut city = described(vec![simple("e", "https://example.org/terms#speed", east)]);
    assert_eq!(plan(&city, "speed@gate > 1"), "e");
    city.services.push(simple("w", "speed", west));
    let ambiguous = Reason::Ambiguous { name: "gate".into(), meanings: vec![east.into(), west.into()] };
    assert_eq!(refusal(&city, "speed@gate > 1"), ambiguous);
    assert_eq!(plan(&city, &format!("speed@<{west}> > 1")), "w");
}

/// The values of the label `x`, when the service `s` sends these readings.
fn labelled(city: &Descriptions, text: &str, readings: &[f64]) -> Vec<f64> {
    let mut rig = Rig::new(Pace::Replay, city);
    rig.submit(request(&format!("detect r: {text}")));
    for (value, time) in readings.iter().zip(0..) {
        rig.send(time, "s", Reading::at(Timestamp(time), [Value::number(*value)]));
    }
    rig.node.finish();
    rig.found("r").iter().map(|event| event.labels["x"].as_number().unwrap()).collect()
}

#[test]
fn readings_are_converted_to_the_unit_of_the_threshold() {
    let hall = described(vec![measuring("s", "t", "hall", "degF")]);
    assert_eq!(labelled(&hall, "t@hall > 20 °C as x", &[67.0, 68.0, 77.0]), [25.0]);
    assert_eq!(labelled(&hall, "t@hall == 20 °C as x", &[67.0, 68.0, 77.0]), [20.0]);
    assert_eq!(labelled(&hall, "t@hall >= 20 °C and t@hall < 77 degF as x", &[67.0, 68.0, 77.0]), [20.0]);
    assert_eq!(labelled(&hall, "t@hall > 68 as x", &[67.0, 68.0, 77.0]), [77.0]);
    let road = described(vec![measuring("s", "speed", "quay", "m/s")]);
    assert_eq!(labelled(&road, "avg(speed@quay over 2) >= 36 km/h as x", &[4.0, 15.0, 5.0]), [36.0]);
}

#[test]
fn a_stand_in_is_converted_to_the_unit_of_the_first_service() {
    let mut hall =
        described(vec![measuring("first", "t", "hall", "Cel"), measuring("s", "t", "hall", "degF")]);
    hall.services[1].declared[eventloom_model::Metric::Accuracy] = Some(0.9);
    assert_eq!(labelled(&hall, "t@hall >= 20 as x", &[50.0, 68.0]), [20.0]);
}

#[test]
fn for_each_selects_by_class_distance_route_and_query() {
    let keys = |selection: &str| {
        let mut rig = Rig::new(Pace::Replay, &city());
        let request = request(&format!("detect r for each $f {selection}: speed@$f > 1"));
        for (variable, pattern) in request.sparql_selections() {
            rig.node.handle_selection(variable, pattern, vec!["far".into(), "mast".into(), "nowhere".into()]);
        }
        rig.submit(request);
        rig.node.status().instances("r").map(|instance| instance.key.unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(keys(""), "cross far mast north south");
    assert_eq!(keys("in Road"), "cross far north south");
    assert_eq!(keys("in Street"), "cross");
    assert_eq!(keys("within 100 m of (56.005, 10)"), "cross north south");
    assert_eq!(keys("within 50 m of (56, 10), (56.01, 10)"), "mast north");
    assert_eq!(keys("within 50 m of (56.01, 10), (56, 10)"), "mast south");
    assert_eq!(keys("within 50 m of (56, 10), (56.01, 10) either way"), "mast north south");
    assert_eq!(keys("in Road matching { ?f ?p ?o }"), "far");
}

#[test]
fn for_each_takes_in_features_that_are_registered_later() {
    let (mut city, mut rig) = (city(), Rig::new(Pace::Live, &city()));
    rig.submit(request("detect r for each $f: all(speed@$f < 9, vehicles@$f > 9) within 1m"));
    assert_eq!(rig.node.status().instances("r").count(), 0);
    city.services.push(simple("counter", "vehicles", "far"));
    rig.node.handle_descriptions(Timestamp(0), &city);
    assert_eq!(rig.members("r"), ["counter", "far-1"]);
}

#[test]
fn an_aggregate_pools_the_selected_features() {
    let text = "avg(speed@[each in Road within 50 m of (56, 10), (56.01, 10)] over 10m) < 20";
    assert_eq!(plan(&city(), text), "north-1");
    assert_eq!(plan(&city(), &text.replace(")]", ") either way]")), "north-1 south-1");
}

#[test]
fn a_route_against_the_only_road_is_refused_with_a_hint() {
    let route = "within 50 m of (56.11, 10), (56.1, 10)";
    for text in [format!(": avg(speed@[each {route}] over 10m)"), format!(" for each $f {route}: speed@$f")] {
        let mut node = Rig::new(Pace::Live, &city()).node;
        let refused = node.submit(node.now(), request(&format!("detect r{text}"))).unwrap_err();
        let expected = Reason::WrongWay { selection: format!(" {route}"), features: vec!["far".into()] };
        assert_eq!(refused.reasons, [expected]);
        assert!(refused.to_string().contains("`either way`"), "{refused}");
    }
}
