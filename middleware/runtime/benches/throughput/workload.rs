//! Readings and requests, and the two ways to run them.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::Arc;

use cpu_time::ProcessTime;
use eventloom_engine::{Engine, Lane, Recalled};
use eventloom_model::{
    Descriptions, Observed, Offer, Reading, Request, Service, ServiceId, Timestamp, Value,
};
use eventloom_planner::{Brief, Catalog, Choices, Options};
use eventloom_runtime::{Node, Output, Pace, Settings};

#[derive(Clone, Copy)]
pub enum Layer {
    /// Pattern matching alone, with each match's evidence.
    Engine,
    /// With the log, the test for duplicates, and the watch on each source's health and quality.
    Node,
}

pub struct Workload {
    descriptions: Descriptions,
    requests: Vec<Request>,
    readings: Vec<(ServiceId, Timestamp, f64)>,
}

impl Workload {
    /// `silent` roads have a service but no readings.
    pub fn new(rows: &[(u32, Timestamp, f64)], silent: &[u32], requests: &str) -> Self {
        let roads: BTreeSet<u32> = rows.iter().map(|row| row.0).chain(silent.iter().copied()).collect();
        let roads: Vec<u32> = roads.into_iter().collect();
        let service = |road: &u32| {
            Service::new(
                &format!("sensor-{road}"),
                Offer::Readings(vec![Observed::new("speed", &road.to_string())]),
            )
        };
        // A catalog numbers its first services in their order.
        let number = |road| ServiceId(roads.partition_point(|other| *other < road) as u32);
        Self {
            descriptions: Descriptions {
                services: roads.iter().map(service).collect(),
                ..Descriptions::default()
            },
            requests: eventloom_language::parse_requests(requests).expect("the requests are valid"),
            readings: rows.iter().map(|(road, time, speed)| (number(*road), *time, *speed)).collect(),
        }
    }

    /// The matches of one round and the mean CPU-seconds of a round, over fresh rounds for about `seconds`.
    pub fn time(&self, layer: Layer, seconds: f64) -> (u64, f64) {
        let round = || match layer {
            Layer::Engine => self.on_engine(),
            Layer::Node => self.on_node(),
        };
        let ((matches, _), mut rounds, mut total) = (round(), 0.0, 0.0);
        while total < seconds {
            let (again, taken) = round();
            assert_eq!(again, matches, "every round finds the same matches");
            (rounds, total) = (rounds + 1.0, total + taken);
        }
        (matches, total / rounds)
    }

    fn on_engine(&self) -> (u64, f64) {
        let (mut catalog, mut engine, mut outlets) = (Catalog::default(), Engine::default(), Vec::new());
        catalog.describe(&self.descriptions);
        for request in &self.requests {
            for (_, feature) in catalog.instances(request) {
                let brief = Arc::new(
                    Brief::new(&catalog, request, feature.as_ref(), 0).expect("its names are known"),
                );
                let choices = Choices::new(&catalog, &brief, &[]);
                let plan =
                    choices.plan(&choices.search(&Options::default()).expect("it has a plan"), &catalog);
                outlets.push(engine.open(
                    &plan.circuit,
                    plan.brief.engine,
                    (outlets.len(), Lane::SHARED),
                    Timestamp::MIN,
                    |_| Recalled::default(),
                ));
            }
        }
        let mut reading = Reading::at(Timestamp::MIN, [Value::Unknown]);
        let (began, mut matches, mut found) = (ProcessTime::now(), 0, Vec::new());
        for instant in self.readings.chunk_by(|a, b| a.1 == b.1) {
            for &(service, time, speed) in instant {
                (reading.start, reading.time, reading.values[0]) = (time, time, Value::number(speed));
                engine.handle_reading(service, &reading);
            }
            while let Some(number) = engine.poll_woken() {
                engine.drain(&outlets[number], instant[0].1, &mut found).expect("the readings are in order");
                assert_eq!(engine.due(&outlets[number]), Timestamp::MAX, "these workloads set no timers");
                matches += black_box(&mut found).drain(..).count() as u64;
            }
        }
        (matches, began.elapsed().as_secs_f64())
    }

    fn on_node(&self) -> (u64, f64) {
        let start = self.readings[0].1;
        let mut node = Node::new(Settings::new(Pace::Replay), start);
        node.handle_descriptions(start, &self.descriptions);
        self.requests.iter().for_each(|request| node.submit(start, request.clone()).expect("it has a plan"));
        let count = |node: &mut Node| {
            std::iter::from_fn(|| node.poll_output())
                .filter(|output| matches!(black_box(output), Output::Match(_)))
                .count()
        };
        let (mut matches, began) = (count(&mut node), ProcessTime::now());
        for instant in self.readings.chunk_by(|a, b| a.1 == b.1) {
            for &(service, time, speed) in instant {
                node.handle_reading(time, service, Reading::at(time, [Value::number(speed)]));
            }
            matches += count(&mut node);
        }
        node.finish();
        matches += count(&mut node);
        (matches as u64, began.elapsed().as_secs_f64())
    }
}
