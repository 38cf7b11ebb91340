//! Readings that are delayed, out of order and held back in backlogs, beside crashes and takeovers. In the end the
//! matches must be those of a replay.
//!
//! A slow case has a reading every few minutes for many hours, so that most of it is corrected from the store.

use eventloom_model::{Duration, Value};
use proptest::collection::vec;
use proptest::prelude::*;

use super::case::{Case, START, TICK, Tick, time_of};
use super::reader::Reader;
use super::run_seeds;
use super::script::{Row, Script, pattern, requests};

const SENSORS: [&str; 2] = ["a", "b"];
/// The number of readings of each sensor.
const READINGS: u32 = 48;

#[derive(Clone, Debug)]
struct LateCase {
    /// Its roles and its faults.
    world: Case,
    /// Between two readings: a tick, or else many minutes, and then they all lie in the past.
    is_slow: bool,
    has_period: bool,
    /// `#` stands for the time between two readings.
    patterns: Vec<String>,
    /// By sensor and number, each reading's value, and by how many ticks it is delayed.
    readings: Vec<Vec<(u8, Tick)>>,
    /// A sensor, the numbers of the readings that it holds back, and by how many ticks each follows the one before.
    /// If that is negative, the newest comes first.
    backlogs: Vec<(usize, u32, u32, i32)>,
    /// Whether every reading is sent once more at the end.
    resends: bool,
}

impl LateCase {
    fn on(worlds: impl Strategy<Value = Case>) -> impl Strategy<Value = Self> {
        let delay = prop_oneof![12 => Just(0), 4 => 0..4 as Tick, 1 => 0..60 as Tick];
        let readings = vec(vec((0..10_u8, delay), READINGS as usize), SENSORS.len());
        let backlogs = vec((0..SENSORS.len(), 0..READINGS, 1..READINGS / 2, -2..3), 0..=2);
        let choices = (any::<bool>(), any::<bool>(), proptest::bool::weighted(0.2));
        (worlds, choices, vec(pattern(), 1..=3), readings, backlogs).prop_map(
            |(world, (is_slow, has_period, resends), patterns, readings, backlogs)| Self {
                world: Case { roles: world.roles, faults: world.faults, ..Case::default() },
                is_slow,
                has_period,
                patterns,
                readings,
                backlogs,
                resends,
            },
        )
    }

    fn step(&self) -> Duration {
        if self.is_slow { Duration::seconds(1_200) } else { Duration(TICK.as_millis() as i64) }
    }

    fn services(&self) -> String {
        let period = if self.has_period {
            format!(r#""period": "{}","#, self.step().max(Duration(400)))
        } else {
            String::new()
        };
        SENSORS.map(|id| format!(r#"{{"id": "{id}", {period} "observes": ["v"]}}"#)).join("\n")
    }

    fn rows(&self) -> Vec<Row> {
        let began = time_of(START)
            - if self.is_slow { self.step() * i64::from(READINGS + 1) } else { Duration::ZERO };
        let mut rows = Vec::new();
        for (sensor, readings) in self.readings.iter().enumerate() {
            for (number, (value, delay)) in (0..).zip(readings) {
                let mut arrival = START + number + delay;
                for &(_, first, count, pace) in self.backlogs.iter().filter(|one| one.0 == sensor) {
                    if (first..first + count).contains(&number) {
                        let before = if pace < 0 { first + count - number } else { number - first };
                        arrival = START + first + count + before * pace.unsigned_abs();
                    }
                }
                let time = began + self.step() * i64::from(number) + Duration(sensor as i64 * 30);
                rows.push((arrival, SENSORS[sensor], time, Value::number(f64::from(*value))));
            }
        }
        rows
    }
}

fn simulate(case: &LateCase) -> (Reader, usize, Result<(), String>) {
    let requests = requests(&case.patterns, case.step(), "");
    let script = Script { services: case.services(), requests, rows: case.rows(), resends: case.resends };
    script.simulate(&case.world, &script, |_| ())
}

#[test]
fn late_readings_on_a_single_server_end_in_the_matches_of_a_replay() {
    run_seeds(LateCase::on(Case::of_single_server()), simulate);
}

#[test]
fn late_readings_in_a_cluster_end_in_the_matches_of_a_replay() {
    run_seeds(LateCase::on(Case::of_cluster()), simulate);
}
