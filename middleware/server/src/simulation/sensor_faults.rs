//! One of three equivalent sensors drifts, shifts, sticks, spikes, loses packets, sends words or dies, beside crashes and
//! takeovers. In the end the matches must be those of a replay with ideal sensors.

use eventloom_model::{Duration, Timestamp, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::case::{Case, START, TICK, Tick, time_of};
use super::reader::Reader;
use super::run_seeds;
use super::script::{Difference, Found, Row, Script, pattern, requests};

/// By feature. The first is the most accurate.
const SENSORS: [[&str; 3]; 2] = [["a1", "a2", "a3"], ["b1", "b2", "b3"]];
const READINGS: usize = 90;
/// The time between two readings.
const STEP: Tick = 2;
/// From this reading on, no match can rest on a sensor that has departed from the others.
const SETTLED: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Drift,
    Offset,
    Stuck,
    Spikes,
    Loss,
    Words,
    Death,
}

#[derive(Clone, Debug)]
struct FaultCase {
    /// Its roles and its faults.
    world: Case,
    /// Whether the readings are minutes apart, and all lie in the past.
    is_slow: bool,
    has_period: bool,
    combines: bool,
    patterns: Vec<String>,
    /// By feature and number, each reading's value, and whether it is one that a spike or a loss strikes.
    readings: Vec<Vec<(u8, bool)>>,
    fault: Fault,
    /// Which sensor of feature `a` has it, and from which reading on.
    sensor: usize,
    since: usize,
}

impl FaultCase {
    fn on(worlds: impl Strategy<Value = Case>) -> impl Strategy<Value = Self> {
        use Fault::{Death, Drift, Loss, Offset, Spikes, Stuck, Words};
        let fault = (
            select(&[Drift, Offset, Stuck, Spikes, Loss, Loss, Words, Death][..]),
            select(&[0, 0, 1][..]),
            12..30_usize,
        );
        let readings = vec(vec((0..10_u8, proptest::bool::weighted(0.15)), READINGS), SENSORS.len());
        // A gap in a counter or in blocks is not filled, and a takeover counts a rise from the stand-in's own past.
        let is_filled =
            |text: &String| !["per 4)", "increase", "rate"].iter().any(|word| text.contains(word));
        let patterns = vec(pattern().prop_filter("a pattern whose gaps are filled", is_filled), 1..=2);
        (worlds, any::<[bool; 3]>(), patterns, readings, fault).prop_map(
            |(world, [is_slow, has_period, combines], patterns, readings, (fault, sensor, since))| Self {
                world: Case { roles: world.roles, faults: world.faults, ..Case::default() },
                is_slow,
                has_period,
                // One member's spikes are matches, as it may be the only one to see an event.
                combines: combines || fault == Spikes,
                patterns,
                readings,
                fault,
                sensor,
                since,
            },
        )
    }

    fn step(&self) -> Duration {
        if self.is_slow { Duration::seconds(60) } else { Duration((TICK * STEP).as_millis() as i64) }
    }

    fn time(&self, number: usize) -> Timestamp {
        time_of(START) + self.step() * (number as i64 - if self.is_slow { READINGS as i64 + 1 } else { 0 })
    }

    /// None if it is not sent.
    fn faulty_value(&self, number: usize) -> Option<Value> {
        let ((value, is_struck), age) = (self.readings[0][number], (number - self.since) as f64);
        let (value, is_struck) = (f64::from(value), is_struck && number < SETTLED);
        Some(Value::number(match self.fault {
            Fault::Drift => value + (age + 1.0) / 2.0,
            Fault::Offset => value - 3.0,
            Fault::Stuck => f64::from(self.readings[0][self.since].0),
            Fault::Spikes if is_struck => value + 50.0,
            Fault::Loss if is_struck => return None,
            Fault::Spikes | Fault::Loss => value,
            Fault::Words if age < 3.0 => return Some(Value::text("unavailable")),
            Fault::Words | Fault::Death => return None,
        }))
    }

    /// With only one sensor for each feature, and no fault, if it `is_ideal`.
    fn script(&self, is_ideal: bool) -> Script {
        let period = if self.has_period { format!(r#""period": "{}","#, self.step()) } else { String::new() };
        let (mut services, mut rows) = (String::new(), Vec::<Row>::new());
        for (feature, (sensors, readings)) in SENSORS.iter().zip(&self.readings).enumerate() {
            for (place, id) in sensors.iter().enumerate().take(if is_ideal { 1 } else { 3 }) {
                services += &format!(
                    r#"{{"id": "{id}", "feature": "{}", {period} "observes": {{"v": {{"tolerance": 0.4, "range": [-9, 99]}}}},
                        "qos": {{"accuracy": "{}%"}}}}"#,
                    &id[..1],
                    99 - place
                );
                for (number, (value, _)) in readings.iter().enumerate() {
                    let is_faulty = !is_ideal && (feature, place) == (0, self.sensor) && number >= self.since;
                    let value = if is_faulty {
                        self.faulty_value(number)
                    } else {
                        Some(Value::number(f64::from(*value)))
                    };
                    rows.extend(
                        value.map(|value| (START + number as Tick * STEP, *id, self.time(number), value)),
                    );
                }
            }
        }
        let clauses = if self.combines && !is_ideal { "combine median" } else { "prefer accuracy 1" };
        Script { services, requests: requests(&self.patterns, self.step(), clauses), rows, resends: false }
    }

    /// Removes the allowed differences: matches that a member produced before it was outvoted remain, with its values.
    fn excuse(&self, Difference { lost, invented }: &mut Difference) {
        if matches!(self.fault, Fault::Drift | Fault::Offset | Fault::Stuck) && !self.combines {
            let stands = |one: &Found| (self.time(self.since)..self.time(SETTLED)).contains(&one.1);
            lost.retain(|one| {
                !invented.iter().any(|other| stands(other) && (&one.0, one.1) == (&other.0, other.1))
            });
            invented.retain(|one| !stands(one));
        }
    }
}

fn simulate(case: &FaultCase) -> (Reader, usize, Result<(), String>) {
    case.script(false).simulate(&case.world, &case.script(true), |difference| case.excuse(difference))
}

#[test]
fn a_faulty_sensor_on_a_single_server_costs_no_match() {
    run_seeds(FaultCase::on(Case::of_single_server()), simulate);
}

#[test]
fn a_faulty_sensor_in_a_cluster_costs_no_match() {
    run_seeds(FaultCase::on(Case::of_cluster()), simulate);
}
