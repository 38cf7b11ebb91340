//! A generated city: roads that jam, and sensors that fail. The same seed tells the same story.

use eventloom_model::{Duration, Timestamp};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde::Deserialize;
use serde_json::json;

const SCENARIO: &str = include_str!("../../../datasets/city.json");

#[derive(Deserialize)]
struct Scenario {
    about: String,
    seed: u64,
    period_ms: i64,
    /// Each is driven along in this order, so that a jam spreads from one road to the next.
    roads: Vec<String>,
    /// Every road has one sensor of each kind, the best first.
    sensors: Vec<SensorKind>,
    /// These three count periods.
    jam_every: u64,
    fault_every: u64,
    fault_lasts: u64,
}

#[derive(Deserialize)]
struct SensorKind {
    kind: String,
    accuracy: f64,
    price: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Drifts,
    Dies,
    /// It sends the value by which it says that it is broken.
    Breaks,
}

const FAULT_VALUE: f64 = 255.0;
const JAM_LASTS: u64 = 2;

pub struct City {
    scenario: Scenario,
    random: StdRng,
    tick: u64,
    /// By road: when its latest jam starts.
    jams: Vec<Option<u64>>,
    /// By road and kind of sensor: its fault, and when that ends.
    faults: Vec<Vec<Option<(Fault, u64)>>>,
}

/// One period's worth, as JSON Lines.
#[derive(Default)]
pub struct Moment {
    pub readings: String,
    pub updates: String,
    /// What really happened, which the server is not told.
    pub story: Vec<String>,
}

impl City {
    pub fn new() -> Self {
        let scenario: Scenario = serde_json::from_str(SCENARIO).expect("the built-in scenario is valid");
        let (roads, kinds) = (scenario.roads.len(), scenario.sensors.len());
        let random = StdRng::seed_from_u64(scenario.seed);
        Self { scenario, random, tick: 0, jams: vec![None; roads], faults: vec![vec![None; kinds]; roads] }
    }

    pub fn introduction(&self) -> String {
        let Scenario { about, roads, sensors, seed, .. } = &self.scenario;
        format!("{about} It has {} roads with {} sensors each (seed {seed}).", roads.len(), sensors.len())
    }

    pub fn period(&self) -> Duration {
        Duration(self.scenario.period_ms)
    }

    fn id(&self, road: usize, kind: usize) -> String {
        format!("{}-{}", self.scenario.roads[road], self.scenario.sensors[kind].kind)
    }

    /// As JSON Lines.
    pub fn services(&self) -> String {
        let mut lines = String::new();
        for (road, name) in self.scenario.roads.iter().enumerate() {
            for (kind, sensor) in self.scenario.sensors.iter().enumerate() {
                let description = json!({
                    "id": self.id(road, kind),
                    "feature": name,
                    "class": "RoadSegment",
                    "period": self.period().to_string(),
                    "observes": {"speed": {"unit": "km/h", "fault_values": [FAULT_VALUE]}},
                    "qos": {"accuracy": sensor.accuracy, "price": sensor.price},
                });
                lines += &format!("{description}\n");
            }
        }
        lines
    }

    pub fn step(&mut self, now: Timestamp) -> Moment {
        let (mut moment, time) = (Moment::default(), now.to_string());
        self.tick += 1;
        if self.tick % self.scenario.jam_every == 2 {
            let first = self.random.gen_range(0..self.jams.len());
            self.jams[first..]
                .iter_mut()
                .take(2)
                .zip(self.tick..)
                .for_each(|(jam, start)| *jam = Some(start));
        }
        self.mend(&time, &mut moment);
        if self.tick.is_multiple_of(self.scenario.fault_every) {
            self.fail(&time, &mut moment);
        }
        for road in 0..self.jams.len() {
            let jammed = self.jams[road].is_some_and(|start| (start..start + JAM_LASTS).contains(&self.tick));
            let speed = f64::from(self.random.gen_range(if jammed { 6..16 } else { 48..62 }));
            for (kind, fault) in self.faults[road].iter().enumerate() {
                let speed = match fault.map(|(fault, _)| fault) {
                    None => speed,
                    Some(Fault::Drifts) => speed + 25.0,
                    Some(Fault::Breaks) => FAULT_VALUE,
                    Some(Fault::Dies) => continue,
                };
                moment.readings +=
                    &format!("{}\n", json!({"service": self.id(road, kind), "time": time, "speed": speed}));
            }
        }
        moment
    }

    /// Strikes the best working sensor of a road, with each kind of fault in turn.
    fn fail(&mut self, time: &str, moment: &mut Moment) {
        let road = self.random.gen_range(0..self.faults.len());
        let Some(kind) = self.faults[road].iter().position(Option::is_none) else { return };
        let turn = (self.tick / self.scenario.fault_every - 1) as usize;
        let (fault, what) = [
            (Fault::Drifts, "drifts, and reports an accuracy of 60%"),
            (Fault::Dies, "dies without a word"),
            (Fault::Breaks, "breaks, and sends its fault value"),
        ][turn % 3];
        self.faults[road][kind] = Some((fault, self.tick + self.scenario.fault_lasts));
        moment.story.push(format!("{} {what}", self.id(road, kind)));
        if fault == Fault::Drifts {
            moment.updates +=
                &format!("{}\n", json!({"service": self.id(road, kind), "time": time, "accuracy": 0.6}));
        }
    }

    fn mend(&mut self, time: &str, moment: &mut Moment) {
        for road in 0..self.faults.len() {
            for (kind, sensor) in self.scenario.sensors.iter().enumerate() {
                if self.faults[road][kind].take_if(|(_, until)| *until <= self.tick).is_some() {
                    let id = self.id(road, kind);
                    moment.updates +=
                        &format!("{}\n", json!({"service": id, "time": time, "accuracy": sensor.accuracy}));
                    moment.story.push(format!("{id} is repaired"));
                }
            }
        }
    }
}
