//! What the generated city is made of, and how its services are described.

use std::collections::BTreeMap;

use eventloom_model::Duration;
use eventloom_server::demo::Example;
use serde::Deserialize;
use serde_json::{Value, json};

use super::station::Station;

const CITY: &str = include_str!("../../../datasets/city.json");
const METRES_PER_DEGREE: f64 = 111_195.0;
pub const FAULT_VALUE: f64 = 255.0;
/// A vendor reports a jam when all its roads are slower than this.
pub const JAM_SPEED: f64 = 20.0;

/// The city's parameters. Durations are in periods.
#[derive(Deserialize)]
pub struct Scenario {
    pub about: String,
    pub seed: u64,
    pub period_ms: i64,
    /// How long the city has been running when the demo starts.
    pub past: u64,
    pub jam_every: u64,
    pub jam_lasts: u64,
    pub fault_every: u64,
    pub fault_lasts: u64,
    /// Latitude and longitude. All other places are in metres east and north of it.
    centre: [f64; 2],
    kinds: BTreeMap<String, Kind>,
    pub streets: Vec<Street>,
    /// The busiest ways through the city. Half of all jams and faults are on these.
    pub routes: Vec<Vec<String>>,
    pub sites: Vec<Site>,
    vendors: Vec<Vendor>,
    pub station: Station,
    pub examples: Vec<Example>,
}

#[derive(Deserialize)]
struct Kind {
    accuracy: f64,
    price: f64,
    latency_ms: f64,
}

/// Each stretch between two of its points is a road.
#[derive(Deserialize)]
pub struct Street {
    name: String,
    class: String,
    /// In km/h, when there is no jam.
    speed: f64,
    /// By kind, the best first.
    sensors: Vec<String>,
    points: Vec<[f64; 2]>,
}

/// A place where one value rises and falls.
#[derive(Deserialize)]
pub struct Site {
    name: String,
    class: String,
    at: [f64; 2],
    pub property: String,
    unit: Option<String>,
    pub mean: f64,
    pub swing: f64,
    pub cycle: f64,
    sensors: Vec<String>,
    #[serde(default)]
    pub bursts: bool,
}

#[derive(Deserialize)]
struct Vendor {
    id: String,
    roads: Vec<String>,
    accuracy: f64,
    price: f64,
}

pub struct Road {
    pub name: String,
    pub street: usize,
    pub speed: f64,
    ends: [[f64; 2]; 2],
}

/// By number.
#[derive(Clone, PartialEq)]
pub enum Subject {
    Road(usize),
    Site(usize),
    /// A complex service sends a match whenever all these roads are jammed.
    Jam(Vec<usize>),
}

pub struct Provider {
    pub id: String,
    pub subject: Subject,
    pub accuracy: f64,
    pub description: Value,
}

impl Scenario {
    pub fn built_in() -> Self {
        serde_json::from_str(CITY).expect("the built-in scenario is valid")
    }

    pub fn period(&self) -> Duration {
        Duration(self.period_ms)
    }

    /// A street's first road has its name, and the others are numbered from 2.
    pub fn roads(&self) -> Vec<Road> {
        let mut roads = Vec::new();
        for (street, Street { name, speed, points, .. }) in self.streets.iter().enumerate() {
            roads.extend(points.windows(2).zip(1..).map(|(ends, number)| Road {
                name: if number == 1 { name.clone() } else { format!("{name}-{number}") },
                street,
                speed: *speed,
                ends: [ends[0], ends[1]],
            }));
        }
        roads
    }

    /// Those of one subject are together, the best first.
    pub fn providers(&self, roads: &[Road]) -> Vec<Provider> {
        let mut providers = Vec::new();
        for (number, road) in roads.iter().enumerate() {
            let street = &self.streets[road.street];
            let description = json!({
                "feature": road.name,
                "class": ["RoadSegment", street.class],
                "location": road.ends.map(|end| self.place(end)),
                "observes": {"speed": {"unit": "km/h", "fault_values": [FAULT_VALUE]}, "vehicles": {}},
            });
            let sensor = |kind: &String| self.sensor(&road.name, kind, Subject::Road(number), &description);
            providers.extend(street.sensors.iter().map(sensor));
        }
        for (number, site) in self.sites.iter().enumerate() {
            let mut observed = json!({"fault_values": [FAULT_VALUE]});
            site.unit.iter().for_each(|unit| observed["unit"] = json!(unit));
            let description = json!({
                "feature": site.name,
                "class": site.class,
                "location": self.place(site.at),
                "observes": {&site.property: observed},
            });
            let sensor = |kind: &String| self.sensor(&site.name, kind, Subject::Site(number), &description);
            providers.extend(site.sensors.iter().map(sensor));
        }
        for Vendor { id, roads: names, accuracy, price } in &self.vendors {
            let jammed: Vec<_> = names.iter().map(|road| format!("speed@{road} < {JAM_SPEED}")).collect();
            let pattern = format!("all({}) within 500ms", jammed.join(", "));
            let description =
                json!({"id": id, "pattern": pattern, "qos": {"accuracy": accuracy, "price": price}});
            let subject = Subject::Jam(numbers(roads, names));
            providers.push(Provider { id: id.clone(), subject, accuracy: *accuracy, description });
        }
        providers
    }

    fn sensor(&self, feature: &str, kind: &str, subject: Subject, shared: &Value) -> Provider {
        let (id, Kind { accuracy, price, latency_ms }) = (format!("{feature}-{kind}"), &self.kinds[kind]);
        let mut description = shared.clone();
        (description["id"], description["period"]) = (json!(id), json!(self.period().to_string()));
        description["qos"] = json!({"accuracy": accuracy, "price": price, "latency_ms": latency_ms});
        Provider { id, subject, accuracy: *accuracy, description }
    }

    pub fn place(&self, [east, north]: [f64; 2]) -> [f64; 2] {
        let [latitude, longitude] = self.centre;
        let squeeze = latitude.to_radians().cos();
        [latitude + north / METRES_PER_DEGREE, longitude + east / squeeze / METRES_PER_DEGREE]
            .map(|degrees| (degrees * 1e5).round() / 1e5)
    }
}

pub fn numbers(roads: &[Road], names: &[String]) -> Vec<usize> {
    let number =
        |name: &String| roads.iter().position(|road| road.name == *name).expect("the city has the road");
    names.iter().map(number).collect()
}
