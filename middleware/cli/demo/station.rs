//! An air station with three cheap ozone sensors whose quality is neither declared nor reported. A reference sensor is
//! co-located for a while, and later the cheapest sensor drifts.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use eventloom_server::demo::{Affliction, Fault};
use rand::Rng;
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::json;

use super::city::Moment;
use super::scenario::Scenario;

/// The station's parameters. Durations are in periods.
#[derive(Deserialize)]
pub struct Station {
    name: String,
    at: [f64; 2],
    mean: f64,
    swing: f64,
    cycle: f64,
    /// The reference is taken away then.
    reference_until: u64,
    /// The first sensor's drift per period, then when it starts, how long it lasts, and how often it recurs.
    drift: f64,
    drift_from: u64,
    drift_lasts: u64,
    drift_every: u64,
    /// The cheapest first. Each reads `gain * truth + offset`.
    sensors: Vec<Sensor>,
    /// What the user has done to its services, by number.
    #[serde(skip)]
    struck: BTreeMap<usize, Fault>,
}

#[derive(Deserialize)]
struct Sensor {
    gain: f64,
    offset: f64,
}

impl Station {
    /// The reference comes after the sensors.
    fn id(&self, number: usize) -> String {
        let name = &self.name;
        if number < self.sensors.len() {
            format!("{name}-ozone-{}", number + 1)
        } else {
            format!("{name}-reference")
        }
    }

    pub fn count(&self) -> usize {
        self.sensors.len() + 1
    }

    /// As JSON Lines.
    pub fn services(&self, scenario: &Scenario) -> String {
        let describe = |number| {
            let is_reference = number == self.sensors.len();
            let description = json!({
                "id": self.id(number),
                "feature": self.name,
                "location": scenario.place(self.at),
                "period": scenario.period().to_string(),
                "reference": is_reference,
                "observes": {"ozone": {"unit": "ug/m3", "calibrate": !is_reference}},
                "qos": {"price": if is_reference { 100 } else { number + 1 }},
            });
            format!("{description}\n")
        };
        (0..self.count()).map(describe).collect()
    }

    /// Injects or clears a service's fault, and returns a description. None if the station has no such service.
    pub fn strike(&mut self, service: &str, fault: Option<Fault>) -> Option<String> {
        let number = (0..self.count()).find(|number| self.id(*number) == service)?;
        self.struck.remove(&number);
        self.struck.extend(fault.map(|fault| (number, fault)));
        let what = match fault {
            Some(Fault::Dead) => "stops sending, with no warning",
            Some(_) => "reads too high, and nobody reports it",
            None => "is repaired",
        };
        Some(format!("{service} {what}"))
    }

    pub fn afflictions(&self) -> impl Iterator<Item = Affliction> {
        self.struck.iter().map(|(number, fault)| Affliction {
            service: self.id(*number),
            fault: *fault,
            until: None,
        })
    }

    pub fn step(&self, tick: u64, time: &str, random: &mut StdRng, moment: &mut Moment) {
        let truth = self.mean + self.swing * (TAU * tick as f64 / self.cycle).sin();
        let age = tick.checked_sub(self.drift_from).map(|since| since % self.drift_every);
        let drift = age.filter(|age| *age < self.drift_lasts).map_or(0.0, |age| self.drift * age as f64);
        let sensed = self.sensors.iter().enumerate().map(|(number, Sensor { gain, offset })| {
            gain * (truth + random.gen_range(-1.5..1.5) + if number == 0 { drift } else { 0.0 }) + offset
        });
        for (number, value) in sensed.chain((tick < self.reference_until).then_some(truth)).enumerate() {
            let value = match self.struck.get(&number) {
                Some(Fault::Dead) => continue,
                Some(_) => value + self.swing,
                None => value,
            };
            let row =
                json!({"service": self.id(number), "time": time, "ozone": (value * 10.0).round() / 10.0});
            moment.readings += &format!("{row}\n");
        }
        moment.story.extend(match age {
            _ if tick == self.reference_until => {
                Some(format!("{} is taken away", self.id(self.sensors.len())))
            }
            Some(0) => Some(format!("{} begins to drift, and nobody reports it", self.id(0))),
            Some(age) if age == self.drift_lasts => Some(format!("{} is cleaned", self.id(0))),
            _ => None,
        });
    }
}
