//! The cost of an event at 1, 10 and 100 times the window's length, and the number of unrelated requests.

use eventloom_model::Timestamp;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::workload::{Layer, Workload};

const ROADS: u32 = 20;
const READINGS_EACH: i64 = 50_000;
const FACTORS: [u32; 3] = [1, 10, 100];

/// The second condition of each is rare, so that a longer window does not mean more output.
const PATTERNS: [(&str, &str); 6] = [
    ("`seq`", "seq(speed@$r > 50, speed@$r < 1) within WINDOW"),
    ("`all`", "all(speed@$r > 50, speed@$r < 1) within WINDOW"),
    ("`avg`", "avg(speed@$r over WINDOW) < 1"),
    ("`max`", "max(speed@$r over WINDOW) < 1"),
    ("`stddev`", "stddev(speed@$r over WINDOW) > 99"),
    ("`median`", "median(speed@$r over WINDOW) < 1"),
];

pub fn report() {
    let mut random = StdRng::seed_from_u64(1);
    let instants =
        (0..READINGS_EACH).flat_map(|second| (0..ROADS).map(move |road| (road, Timestamp(second * 1_000))));
    let rows: Vec<_> =
        instants.map(|(road, time)| (road, time, f64::from(random.gen_range(0..1_000)) / 10.0)).collect();
    let row = |title: &str, workload: &dyn Fn(u32) -> Workload| {
        let costs = FACTORS.map(|factor| {
            format!("{:.0}", workload(factor).time(Layer::Node, 0.5).1 * 1e9 / rows.len() as f64)
        });
        println!("| {title} | {} |", costs.join(" | "));
    };
    println!("CPU nanoseconds an event in the whole node, on {} generated readings.\n", rows.len());
    println!("| What grows | x1 | x10 | x100 |\n|---|---|---|---|");
    for (name, pattern) in PATTERNS {
        row(&format!("The window of {name}, from 30 readings"), &|factor| {
            let pattern = pattern.replace("WINDOW", &format!("{}s", 30 * factor));
            Workload::new(&rows, &[], &format!("detect it for each $r: {pattern}"))
        });
    }
    row("Requests on other roads, from 20", &|factor| {
        let silent: Vec<u32> = (ROADS..ROADS * (1 + factor)).collect();
        let request = |road| format!("detect r{road}: seq(speed@{road} > 50, speed@{road} < 1) within 30s\n");
        Workload::new(&rows, &silent, &(0..ROADS * (1 + factor)).map(request).collect::<String>())
    });
}
