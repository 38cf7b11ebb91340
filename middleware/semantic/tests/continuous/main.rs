//! Continuous queries, run by a node as its drivers run them. All data are generated.

mod late;
mod lifting;
mod oracle;
mod recovery;
mod streams;
mod text;

use std::sync::Arc;

use eventloom_connectors::{Format, read_services};
use eventloom_language::{is_query, parse_requests};
use eventloom_model::{Duration, Reading, Timestamp, Value};
use eventloom_runtime::{Fate, Match, Node, Notice, Output, Pace, PlanChange, Settings};
use eventloom_semantic::{Continuous, Registry, Syntax, read_queries};

/// Tests count seconds from 2026-01-01T00:00:00Z.
const ORIGIN: Timestamp = Timestamp(1_767_225_600_000);

const SERVICES: &str = r#"{"id": "a", "feature": "ring", "class": "Road", "observes": ["cars", "speed"]}
    {"id": "b", "feature": "quay", "class": "Road", "observes": ["speed"]}"#;

fn at(seconds: i64) -> Timestamp {
    ORIGIN + Duration::seconds(seconds)
}

fn seconds(time: Timestamp) -> i64 {
    (time - ORIGIN).0 / 1_000
}

/// As in `0..10 n=2 top=5`.
fn shown(found: &Match) -> String {
    let values: String = found.values.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    format!("{}..{}{}", seconds(found.start), seconds(found.end), values.replace('"', ""))
}

struct Rig {
    node: Node,
    registry: Arc<Registry>,
    matches: Vec<Match>,
    notices: Vec<Notice>,
    plans: Vec<PlanChange>,
}

impl Rig {
    fn new(pace: Pace, services: &str) -> Self {
        let (registry, mut node) = (Arc::new(Registry::new()), Node::new(Settings::new(pace), at(0)));
        node.set_evaluator(Arc::new(Continuous::new(registry.clone())));
        let (matches, notices, plans) = Default::default();
        let mut rig = Self { node, registry, matches, notices, plans };
        rig.register(services);
        rig
    }

    fn running(requests: &str) -> Self {
        let mut rig = Self::new(Pace::Replay, SERVICES);
        rig.submit(requests).unwrap();
        rig
    }

    /// JSON, or Turtle.
    fn register(&mut self, services: &str) {
        if services.starts_with('{') {
            self.registry.put(&read_services(services.as_bytes(), Some(Format::Json)).unwrap().0)
        } else {
            self.registry.load(services.as_bytes(), Syntax::Turtle)
        }
        .unwrap();
        self.node.handle_descriptions(self.node.now(), &self.registry.descriptions());
    }

    fn graph(&self, name: &str, turtle: &str) {
        self.registry.replace_graph(Some(name), &[(turtle.as_bytes(), Syntax::Turtle)]).unwrap();
    }

    fn submit(&mut self, text: &str) -> Result<(), String> {
        let requests = if is_query(text) { read_queries(text, Some("q")) } else { parse_requests(text) };
        let requests = requests.unwrap_or_else(|error| panic!("{error}"));
        requests
            .into_iter()
            .try_for_each(|one| self.node.submit(self.node.now(), one))
            .map_err(|why| why.to_string())
    }

    fn send(&mut self, now: Timestamp, service: &str, reading: Reading) -> Fate {
        let id = self.node.catalog().find(service).unwrap();
        self.node.handle_reading(now, id, reading)
    }

    /// A reading that comes on time.
    fn read(&mut self, service: &str, time: i64, values: &[f64]) {
        let reading = Reading::at(at(time), values.iter().copied().map(Value::number));
        assert_eq!(self.send(at(time), service, reading), Fate::Accepted);
    }

    fn until(&mut self, time: i64) -> &mut Self {
        self.node.handle_time(at(time));
        while let Some(output) = self.node.poll_output() {
            match output {
                Output::Match(found) => {
                    if found.revision > 1 {
                        self.matches.retain(|earlier| earlier.id() != found.id());
                    }
                    self.matches.extend(Some(found).filter(|found| !found.is_withdrawn()));
                }
                Output::Notice(notice) => self.notices.push(*notice),
                Output::Plan(change) => self.plans.push(*change),
                _ => {}
            }
        }
        self
    }

    fn rows(&self, request: &str) -> Vec<String> {
        self.matches.iter().filter(|found| *found.request == *request).map(shown).collect()
    }

    /// Sorted. None comes twice.
    #[track_caller]
    fn ids(&self) -> Vec<u128> {
        let mut ids: Vec<_> = self.matches.iter().map(Match::id).collect();
        ids.sort_unstable();
        assert!(ids.windows(2).all(|pair| pair[0] != pair[1]), "an id came twice");
        ids
    }
}
