//! The live node under load, on the wall clock, driven as the server drives it.

use std::time::Instant;

use eventloom_language::parse_pattern;
use eventloom_model::{Descriptions, Offer, Reading, Service, ServiceId, Value};
use eventloom_runtime::{Node, Output, Pace, Search, Settings};
use eventloom_server::{INLINE_STEPS, stopwatch, wall_clock};
use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};

use super::day::{accuracy_update, sensor, service, submit};
use super::{milliseconds, percentile};

const REQUESTS: usize = 1_000;
const UPDATES_A_DAY: u64 = 5_000;

fn live_node(services: Vec<Service>) -> Node {
    let mut node = Node::new(
        Settings { stopwatch, inline_steps: Some(INLINE_STEPS), ..Settings::new(Pace::Live) },
        wall_clock(),
    );
    node.handle_descriptions(wall_clock(), &Descriptions { services, ..Descriptions::default() });
    node
}

fn all_slow(roads: impl IntoIterator<Item = usize>) -> String {
    let conditions: Vec<_> = roads.into_iter().map(|road| format!("speed@{road} < 30")).collect();
    format!("all({}) within 5m", conditions.join(", "))
}

/// Appends each adaptation's duration to `micros`, and returns the searches that the node has requested.
fn collect(node: &mut Node, micros: &mut Vec<u64>) -> Vec<Search> {
    node.handle_time(wall_clock());
    let sort = |output| {
        match output {
            Output::Search(search) => return Some(*search),
            Output::Plan(change) => micros.extend(change.step.map(|_| change.micros)),
            _ => {}
        }
        None
    };
    std::iter::from_fn(|| node.poll_output()).filter_map(sort).collect()
}

fn send_reading(node: &mut Node, id: ServiceId, speed: f64) {
    let now = wall_clock();
    node.handle_reading(now, id, Reading::at(now, [Value::number(speed)]));
}

/// Each update comes alone, with a reading. One in ten is a dip.
pub fn many_requests(days: u64) -> String {
    let (roads, sensors, mut random) = (1_000, 11, StdRng::seed_from_u64(1));
    let ids = (0..roads).flat_map(|road| (0..sensors).map(move |number| (road, number)));
    let mut node = live_node(
        ids.map(|(road, number)| sensor(road, number, f64::from(random.gen_range(1..20)))).collect(),
    );
    for number in 0..REQUESTS {
        submit(
            &mut node,
            &format!(
                "detect r{number}: {} require accuracy >= 90%",
                all_slow(sample(&mut random, roads, 10))
            ),
        );
    }
    let (updates, began, mut micros) = (days * UPDATES_A_DAY, Instant::now(), Vec::new());
    for _ in 0..updates {
        let id = ServiceId(random.gen_range(0..(roads * sensors) as u32));
        let accuracy =
            if random.gen_bool(0.1) { random.gen_range(0.4..0.99) } else { random.gen_range(0.995..1.0) };
        send_reading(&mut node, id, random.gen_range(0.0..80.0));
        node.handle_update(wall_clock(), id, accuracy_update(None, accuracy));
        collect(&mut node, &mut micros)
            .into_iter()
            .for_each(|search| node.handle_search(wall_clock(), Box::new(search).run()));
    }
    format!(
        "With {REQUESTS} live requests of 10 roads each, over {} sensors: {:.0} updates a second. \
         They caused {} adaptations (median {}, 99th percentile {}).",
        roads * sensors,
        updates as f64 / began.elapsed().as_secs_f64(),
        micros.len(),
        milliseconds(percentile(&micros, 0.5)),
        milliseconds(percentile(&micros, 0.99)),
    )
}

/// Overlapping services of one price are the hardest case for the search.
pub fn long_search() -> String {
    let (roads, mut random) = (50, StdRng::seed_from_u64(1));
    let mut services: Vec<Service> = (0..=roads).map(|road| sensor(road, 0, 1.0)).collect();
    services.extend((0..1_000).map(|number| {
        let pattern =
            parse_pattern(&all_slow(sample(&mut random, roads, 4))).expect("a generated pattern is valid");
        service(&format!("region-{number}"), Offer::Matches(pattern), 1.0, 1.0)
    }));
    let (mut node, bystander) = (live_node(services), ServiceId(roads as u32));
    submit(
        &mut node,
        &format!("detect hard: {} require accuracy >= 90% prefer price 1 adapt global", all_slow(0..roads)),
    );
    submit(&mut node, &format!("detect other: speed@{roads} < 30"));
    let member = node.status().instances("hard").next().expect("it is running").plan.members[0];
    let (began, mut adapted) = (stopwatch(), Vec::new());
    node.handle_update(wall_clock(), member, accuracy_update(None, 0.5));
    let searches = collect(&mut node, &mut adapted);
    let mut calls = vec![stopwatch() - began];
    for search in searches {
        let searching = std::thread::spawn(|| Box::new(search).run());
        while !searching.is_finished() {
            let called = stopwatch();
            send_reading(&mut node, bystander, random.gen_range(0.0..80.0));
            collect(&mut node, &mut adapted);
            calls.push(stopwatch() - called);
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        let (searched, called) = (searching.join().expect("a search does not panic"), stopwatch());
        node.handle_search(wall_clock(), searched);
        collect(&mut node, &mut adapted);
        calls.push(stopwatch() - called);
    }
    format!(
        "While one hard adaptation took {}, another request processed {} readings, and the node was blocked \
         for at most {} at a time.",
        milliseconds(percentile(&adapted, 1.0)),
        calls.len().saturating_sub(2),
        milliseconds(percentile(&calls, 1.0)),
    )
}
