//! A generated day around a route: its services, their accuracy, and all that they send.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_language::{parse_pattern, parse_requests};
use eventloom_model::{Descriptions, Metric, Observed, Offer, Reading, Service, ServiceId, Timestamp, Value};
use eventloom_runtime::{Node, Output, Pace, Settings};
use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};

use super::route::{ROADS, Route, STEPS};

/// One sensor and ten stand-ins.
const SENSORS: usize = 11;

pub struct Day {
    pub midnight: Timestamp,
    pub pattern: String,
    pub descriptions: Descriptions,
    /// By service and by step of five minutes.
    pub accuracy: Vec<Vec<f64>>,
    /// Sorted by time.
    pub readings: Vec<(ServiceId, Reading)>,
    /// The matches of the request when nothing ever changes: start and end.
    pub expected: BTreeSet<(Timestamp, Timestamp)>,
}

pub fn service(id: &str, offer: Offer, accuracy: f64, price: f64) -> Service {
    let mut service = Service::new(id, offer);
    (service.declared[Metric::Accuracy], service.declared[Metric::Price]) = (Some(accuracy), Some(price));
    service
}

pub fn sensor(road: usize, number: usize, price: f64) -> Service {
    service(
        &format!("{road}-{number}"),
        Offer::Readings(vec![Observed::new("speed", &road.to_string())]),
        1.0,
        price,
    )
}

/// Perfect most of the time, as the paper found, with dips of about half an hour.
fn accuracy_trace(random: &mut StdRng, dips: f64) -> Vec<f64> {
    let mut level = 1.0;
    let mut next = |step: usize| {
        if step > 0 && random.gen_bool(if level == 1.0 { dips } else { 0.15 }) {
            level = if level == 1.0 { f64::from(random.gen_range(400..990)) / 1e3 } else { 1.0 };
        }
        level
    };
    (0..STEPS).map(&mut next).collect()
}

impl Day {
    pub fn new(route: &Route, complex: usize, seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut services, mut accuracy, mut readings) = (Vec::new(), Vec::new(), Vec::new());
        for road in 0..ROADS {
            // Now and then all of a road's sensors suffer together, so that swapping one is not enough.
            let weather = accuracy_trace(&mut random, 0.003);
            for number in 0..SENSORS {
                let id = ServiceId(services.len() as u32);
                services.push(sensor(road, number, f64::from(random.gen_range(1..20))));
                accuracy.push(
                    accuracy_trace(&mut random, 0.015)
                        .iter()
                        .zip(&weather)
                        .map(|(own, all)| own.min(*all))
                        .collect(),
                );
                readings.extend(
                    route.speeds[road]
                        .iter()
                        .map(|(time, speed)| (id, Reading::at(*time, [Value::number(*speed)]))),
                );
            }
        }
        let mut regions = BTreeMap::new();
        for number in 0..complex {
            let size = random.gen_range(2..=4);
            let roads: BTreeSet<usize> = sample(&mut random, ROADS, size).into_iter().collect();
            let (pattern, matches) = regions.entry(roads).or_insert_with_key(|roads| {
                let text = route.pattern(roads.iter().copied());
                (parse_pattern(&text).expect("a generated pattern is valid"), matches_of(route, &text))
            });
            let id = ServiceId(services.len() as u32);
            let price = f64::from(random.gen_range(5..40));
            services.push(service(&format!("region-{number}"), Offer::Matches(pattern.clone()), 1.0, price));
            accuracy.push(accuracy_trace(&mut random, 0.015));
            readings.extend(
                matches.iter().map(|(start, end)| (id, Reading { start: *start, ..Reading::at(*end, []) })),
            );
        }
        readings.sort_by_key(|(_, reading)| reading.time);
        let (pattern, descriptions) =
            (route.pattern(0..ROADS), Descriptions { services, ..Descriptions::default() });
        Self {
            midnight: route.midnight,
            expected: matches_of(route, &pattern),
            pattern,
            descriptions,
            accuracy,
            readings,
        }
    }
}

/// On one flawless sensor for each road.
fn matches_of(route: &Route, pattern: &str) -> BTreeSet<(Timestamp, Timestamp)> {
    let mut node = Node::new(Settings::new(Pace::Replay), route.midnight);
    let services = (0..ROADS).map(|road| sensor(road, 0, 0.0)).collect();
    node.handle_descriptions(route.midnight, &Descriptions { services, ..Descriptions::default() });
    submit(&mut node, &format!("detect it: {pattern}"));
    let roads = route.speeds.iter().zip((0..).map(ServiceId));
    let mut readings: Vec<_> =
        roads.flat_map(|(road, id)| road.iter().map(move |(time, speed)| (*time, id, *speed))).collect();
    readings.sort_by_key(|(time, ..)| *time);
    for (time, id, speed) in readings {
        node.handle_reading(time, id, Reading::at(time, [Value::number(speed)]));
    }
    node.finish();
    let span = |output| if let Output::Match(found) = output { Some((found.start, found.end)) } else { None };
    std::iter::from_fn(|| node.poll_output()).filter_map(span).collect()
}

pub fn submit(node: &mut Node, text: &str) {
    for request in parse_requests(text).expect("a generated request is valid") {
        node.submit(node.now(), request).expect("a generated request has a plan");
    }
}

pub fn accuracy_update(time: Option<Timestamp>, accuracy: f64) -> eventloom_model::QualityUpdate {
    let mut update = eventloom_model::QualityUpdate { time, ..Default::default() };
    update.figures[Metric::Accuracy] = Some(accuracy);
    update
}
