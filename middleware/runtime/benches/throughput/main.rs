//! Events per CPU-second, with the readings already in memory.
//!
//! `throughput READINGS REQUESTS [engine|node]` times one workload and prints a JSON line. READINGS has
//! lines of `road,epoch_ms,speed`, sorted by time. With no arguments it shows, on generated readings,
//! how the cost of an event depends on a window's length and on unrelated requests.

mod scaling;
mod workload;

use std::error::Error;

use eventloom_model::Timestamp;
use workload::{Layer, Workload};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [readings, requests, layer @ ..] = &arguments[..] else {
        scaling::report();
        return Ok(());
    };
    let mut rows = Vec::new();
    for line in std::fs::read_to_string(readings)?.lines() {
        let [road, time, speed] = line.split(',').collect::<Vec<_>>()[..] else {
            return Err(format!("not road,epoch_ms,speed: {line}").into());
        };
        rows.push((road.parse()?, Timestamp(time.parse()?), speed.parse()?));
    }
    let workload = Workload::new(&rows, &[], &std::fs::read_to_string(requests)?);
    let (matches, seconds) = workload.time(if layer == ["node"] { Layer::Node } else { Layer::Engine }, 2.0);
    println!(r#"{{"events": {}, "matches": {matches}, "cpu_seconds": {seconds}}}"#, rows.len());
    Ok(())
}
