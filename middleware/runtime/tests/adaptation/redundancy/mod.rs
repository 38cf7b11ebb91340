//! Equivalent sensors that fill each other's gaps, outvote each other, are combined and are calibrated.
//!
//! All readings are generated. A tick is 10 seconds, and the sensors of the feature `a` measure the same.

mod calibration;
mod combining;
mod filling;
mod on_change;
mod takeovers;
mod voting;

use std::ops::Range;

use eventloom_model::{Reading, Value};
use eventloom_runtime::{NoticeKind, Pace, PropertyReport, Settings};

use crate::rig::{Rig, at, periodic, seconds};

const HIGH: &str = "detect r: v@a > 50 prefer accuracy 1";

/// The sensors `a1`, `a2` and so on, each less accurate than the one before.
fn equivalents(count: u32) -> Vec<String> {
    (1..=count).map(|number| periodic(&format!("a{number}"), 1.0 - f64::from(number) / 100.0)).collect()
}

/// A live node and a replay.
fn rigs(services: &[String], requests: &str) -> [Rig; 2] {
    [Pace::Live, Pace::Replay].map(|pace| Rig::with(Settings::new(pace), services, requests))
}

/// From 0 to 1, and the same for the same arguments.
fn noise(tick: i64, salt: u64) -> f64 {
    let mixed = (tick as u64 + 1 + 1_000_003 * salt).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 54) as f64 / 1_024.0
}

/// Near 10 or near 90.
fn truth(tick: i64) -> f64 {
    noise(tick, 1) + if noise(tick, 2) < 0.5 { 10.0 } else { 90.0 }
}

/// The ticks at which the truth is above 50.
fn high(ticks: Range<i64>) -> Vec<i64> {
    ticks.filter(|tick| truth(*tick) > 50.0).collect()
}

/// At each tick, each sensor sends its value, if it has one.
fn play(rig: &mut Rig, ticks: Range<i64>, sensors: &[&str], value: impl Fn(&str, i64) -> Option<f64>) {
    for tick in ticks {
        for sensor in sensors {
            if let Some(value) = value(sensor, tick) {
                rig.send(10 * tick, sensor, value);
            }
        }
    }
}

fn say(rig: &mut Rig, tick: i64, sensor: &str, word: &str) {
    rig.go(10 * tick).post(sensor, Reading::at(at(10 * tick), [Value::text(word)]));
}

/// The ticks of the matches that stand, once all have come out.
fn matched(rig: &mut Rig) -> Vec<i64> {
    rig.conclude();
    let mut ticks: Vec<_> = rig.matches.iter().map(|found| seconds(found.end) / 10).collect();
    ticks.sort_unstable();
    ticks
}

fn details(rig: &Rig, kind: NoticeKind) -> Vec<String> {
    let of_kind = rig.notices.iter().filter(|notice| notice.kind == kind);
    of_kind.map(|notice| format!("{} {}", notice.subject, notice.detail)).collect()
}

fn report(rig: &Rig, sensor: &str) -> PropertyReport {
    rig.node.status().comparisons(rig.id(sensor)).remove(0)
}
