//! Generated sensors, requests and readings, and what `run` makes of them.
//!
//! No request reads two sites, and a batch holds whole instants of one site. So neither the pace of
//! the senders nor their pauses can change the result.

use std::fmt::Write;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::program::{folder, json_lines, run};

pub const SITES: usize = 2;
pub const EVENTS_HEADER: &str = "service,time,x\n";
pub const QUALITY_HEADER: &str = "service,time,accuracy\n";
/// The request whose matches also go to a webhook.
pub const PUSHED: &str = "braking0";
/// The requests with a `clear` clause.
pub const ALARMING: [&str; 4] = ["alarm0", "alarm1", "latch0", "latch1"];

const ROOMS: usize = 4;
const INSTANTS_IN_A_BATCH: u64 = 3;
/// Far longer than any outage, so that no clock runs on into the next instant.
const STEP_SECONDS: u64 = 120;
/// The gate's two sensors take turns at being the accurate one, for so many batches.
const TURN: u64 = 15;

/// Each instance matches often, so that a test can wait for all of them. `#` is the site.
const REQUESTS: [&str; 18] = [
    "plain#: x@a# > 90 as x",
    "sequence#: seq(x@a# > 70 as first, x@b# < 30 as second) within 20m where first - second > 70",
    "both#: all(x@b# > 85 as b, x@c# > 85 as c) within 10m",
    "reusing#: seq(all(x@b# > 85 as b, x@c# > 85 as c) within 10m, x@a# < 20) within 40m",
    "reading#: sum(x@stream(plain#) over 2h) as total",
    "absence#: seq(x@a# > 75, no x@c# > 60 for 6m)",
    "held#: x@b# > 55 for 6m",
    "hourly#: max(x@c# per 1h) as peak",
    "pooled#: sum(x@[each in Room#] over 20m) > 2000 as total",
    "gate#: seq(x@gate# > 75 as before, x@gate# < 25 as after) within 6m require accuracy >= 90%",
    "alarm#: x@c# > 90 as x clear after 1319s",
    "latch#: x@a# > 90 as x clear when x@b# < 10",
    "braking# for each $room in Room#: seq(x@$room > 80 as fast, x@$room < 20 as slow) within 6m",
    "draught# for each $room in Room#: all(x@$room > 85 as inside, x@a# < 15 as outside) within 4m",
    // These windows reach back beyond the lateness limit.
    "timed# for each $room in Room#: sum(x@$room over 3h) > 0 and x@$room > 92 as total",
    "counted# for each $room in Room#: sum(x@$room over 70) > 0 and x@$room < 7 as total",
    "blocks# for each $room in Room#: sum(x@$room per 37) as total",
    "quiet# for each $room in Room#: seq(x@$room > 85, no x@b# > 70 for 4m)",
];

fn sensors(site: usize) -> impl Iterator<Item = Value> {
    let plain = ["a", "b", "c"].map(|name| json!({"id": format!("{name}{site}")}));
    let room = move |room| json!({"id": format!("room{site}-{room}"), "class": format!("Room{site}")});
    let gate = [("radar", 0.99), ("loop", 0.95)].map(|(name, accuracy)| {
        json!({"id": format!("{name}{site}"), "feature": format!("gate{site}"), "qos": {"accuracy": accuracy}})
    });
    plain.into_iter().chain((0..ROOMS).map(room)).chain(gate)
}

pub fn services() -> String {
    let describe = |mut sensor: Value| {
        sensor["observes"] = json!(["x"]);
        format!("{sensor}\n")
    };
    (0..SITES).flat_map(sensors).map(describe).collect()
}

pub fn requests() -> String {
    let of_site =
        |site: usize| REQUESTS.map(|text| format!("detect {}\n", text.replace('#', &site.to_string())));
    (0..SITES).flat_map(of_site).collect()
}

/// Each request's name, its site and the number of its instances.
pub fn names() -> impl Iterator<Item = (String, usize, usize)> {
    let name = |site, text: &str| format!("{}{site}", text.split_once('#').unwrap().0);
    let instances = |text: &str| if text.contains("for each") { ROOMS } else { 1 };
    (0..SITES).flat_map(move |site| REQUESTS.map(|text| (name(site, text), site, instances(text))))
}

/// Of a batch's first instant, in Unix seconds.
pub fn time_of(batch: u64) -> u64 {
    1_000_000_080 + batch * INSTANTS_IN_A_BATCH * STEP_SECONDS
}

/// The same whenever it is asked for.
pub fn readings(site: usize, batch: u64) -> String {
    let (mut random, mut rows) = (StdRng::seed_from_u64(batch * 10 + site as u64), String::new());
    for time in (0..INSTANTS_IN_A_BATCH).map(|instant| time_of(batch) + instant * STEP_SECONDS) {
        for sensor in sensors(site) {
            if random.gen_bool(0.9) {
                writeln!(rows, "{},{time},{}", sensor["id"].as_str().unwrap(), random.gen_range(0..100))
                    .unwrap();
            }
        }
    }
    rows
}

/// The updates to send before a batch.
pub fn quality(site: usize, batch: u64) -> Option<String> {
    let (radar, standby) = if batch / TURN % 2 == 1 { (0.6, 0.95) } else { (0.99, 0.6) };
    let time = time_of(batch) - 1;
    (batch > 0 && batch.is_multiple_of(TURN))
        .then(|| format!("radar{site},{time},{radar}\nloop{site},{time},{standby}\n"))
}

/// The matches and the report of `run`, on so many batches of each site.
pub fn replay(batches: u64) -> (Vec<Value>, Value) {
    let sent = || (0..SITES).flat_map(|site| (0..batches).map(move |batch| (site, batch)));
    let events: String = sent().map(|(site, batch)| readings(site, batch)).collect();
    let updates: String = sent().filter_map(|(site, batch)| quality(site, batch)).collect();
    let folder = folder(&[
        ("services.json", &services()),
        ("requests.loom", &requests()),
        ("events.csv", &format!("{EVENTS_HEADER}{events}")),
        ("qos.csv", &format!("{QUALITY_HEADER}{updates}")),
    ]);
    let output = run(
        folder.path(),
        "run --services services.json --request requests.loom --events events.csv --qos qos.csv --report report.json",
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = std::fs::read(folder.path().join("report.json")).unwrap();
    (json_lines(&output.stdout), serde_json::from_slice(&report).unwrap())
}
