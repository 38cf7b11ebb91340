//! A node with generated services, and ways to feed it and to compare what it finds.

use std::num::NonZeroU64;
use std::sync::Arc;

use eventloom_language::parse_requests;
use eventloom_model::{
    Descriptions, Evaluator, Metric, Name, Observed, Offer, Pattern, QualityUpdate, Reading, Request,
    Service, Status, Timestamp, Value,
};
use eventloom_planner::Reason;
use eventloom_runtime::{Fate, Match, Node, Output, Pace, Settings};
use eventloom_semantic::{Continuous, Registry};

use crate::definition::{self, Event, Row};
use crate::generated::{FEATURES, TIMES};

pub struct Rig {
    pub node: Node,
    sent: u64,
    matches: Vec<Match>,
    has_corrected: bool,
    /// The services that have been said to be down.
    down: Vec<&'static str>,
}

pub fn simple(id: &str, property: &str, feature: &str) -> Service {
    Service::new(id, Offer::Readings(vec![Observed::new(property, feature)]))
}

pub fn declaring(mut service: Service, metric: Metric, value: f64) -> Service {
    service.declared[metric] = Some(value);
    service
}

/// One service of `v` for each feature, named like it.
pub fn sensors() -> Vec<Service> {
    FEATURES.iter().map(|feature| declaring(simple(feature, "v", feature), Metric::Price, 10.0)).collect()
}

pub fn described(services: Vec<Service>) -> Descriptions {
    Descriptions { services, ..Descriptions::default() }
}

pub fn semantic_engine() -> Arc<dyn Evaluator> {
    Arc::new(Continuous::new(Arc::new(Registry::new())))
}

impl Rig {
    pub fn new(pace: Pace, descriptions: &Descriptions) -> Self {
        Self::with(Settings::new(pace), descriptions)
    }

    pub fn with(settings: Settings, descriptions: &Descriptions) -> Self {
        let now = Timestamp(TIMES.start() - 1);
        let mut node = Node::new(settings, now);
        node.set_evaluator(semantic_engine());
        node.handle_descriptions(now, descriptions);
        node.begin(now);
        Self { node, sent: 0, matches: Vec::new(), has_corrected: false, down: Vec::new() }
    }

    pub fn submit(&mut self, request: Request) {
        let text = request.to_string();
        self.node.submit(self.node.now(), request).unwrap_or_else(|refusal| panic!("{text}\n{refusal}"));
    }

    pub fn send(&mut self, now: i64, service: &str, reading: Reading) {
        self.sent += 1;
        let (id, reading) =
            (self.node.catalog().find(service), Reading { id: NonZeroU64::new(self.sent), ..reading });
        assert_eq!(self.node.handle_reading(Timestamp(now), id.unwrap(), reading), Fate::Accepted);
    }

    pub fn send_row(&mut self, now: i64, row: &Row) {
        if row.is_down() != self.down.contains(&row.feature) {
            self.down.retain(|other| *other != row.feature);
            self.down.extend(row.is_down().then_some(row.feature));
            let status = Some(if row.is_down() { Status::Down } else { Status::Up });
            let update =
                QualityUpdate { time: Some(Timestamp(row.time)), status, ..QualityUpdate::default() };
            self.node.handle_update(Timestamp(now), self.node.catalog().find(row.feature).unwrap(), update);
        }
        if !row.is_down() {
            self.send(now, row.feature, Reading::at(Timestamp(row.time), [Value::number(row.value)]));
        }
    }

    /// Fires the node's timers as a driver would, up to and including a time.
    pub fn run_until(&mut self, time: i64) {
        let mut now = self.node.now();
        while now <= Timestamp(time) {
            self.node.handle_time(now);
            assert!(self.node.poll_timeout() > now, "a server would spin at {now}");
            now = self.node.poll_timeout();
        }
    }

    /// Whether any match has been revised or withdrawn.
    pub fn has_corrected(&mut self) -> bool {
        self.matches();
        self.has_corrected
    }

    /// Replays a trace to its end.
    pub fn replay(&mut self, trace: &[Row]) {
        self.send_trace(trace);
        self.node.finish();
    }

    /// The complex services deliver what the definition says that they match.
    pub fn send_trace(&mut self, trace: &[Row]) {
        let clock = trace.last().unwrap().time;
        let plain =
            |row: &Row| (row.feature.into(), Reading::at(Timestamp(row.time), [Value::number(row.value)]));
        let mut readings: Vec<(Name, Reading)> = trace.iter().map(plain).collect();
        for (_, service) in self.node.catalog().services() {
            let Offer::Matches(pattern) = &service.offer else { continue };
            for Event { start, end, labels } in definition::matches(pattern, trace, clock) {
                let values =
                    service.columns().into_iter().map(|c| labels.get(&c).cloned().unwrap_or_default());
                let reading = Reading { start: Timestamp(start), ..Reading::at(Timestamp(end), values) };
                readings.push((service.id.clone(), reading));
            }
        }
        readings.sort_by_key(|(_, reading)| reading.time);
        readings.into_iter().for_each(|(service, reading)| self.send(reading.time.0, &service, reading));
    }

    /// All matches that stand, in the order in which they were given out.
    pub fn matches(&mut self) -> &[Match] {
        while let Some(output) = self.node.poll_output() {
            if let Output::Match(found) = output {
                self.has_corrected |= found.revision > 1;
                fold(&mut self.matches, found);
            }
        }
        &self.matches
    }

    /// A request's matches so far, in the order of their ends.
    pub fn found(&mut self, request: &str) -> Vec<Event> {
        let events = self.matches().iter().filter(|found| &*found.request == request).map(|found| {
            let labels = found.values.iter().filter(|(_, value)| value.is_known()).cloned().collect();
            Event { start: found.start.0, end: found.end.0, labels }
        });
        let mut found: Vec<Event> = events.collect();
        found.sort_by_key(|event| event.end);
        found
    }

    pub fn members(&self, request: &str) -> Vec<String> {
        self.node
            .status()
            .instances(request)
            .flat_map(|instance| instance.members)
            .map(|id| id.to_string())
            .collect()
    }
}

/// Adds a match, or has a correction replace or withdraw it.
pub fn fold(matches: &mut Vec<Match>, found: Match) {
    if found.revision > 1 {
        matches.retain(|earlier| earlier.id() != found.id());
    }
    if !found.is_withdrawn() {
        matches.push(found);
    }
}

/// A match's request, end, start and values.
pub type Fact = (Name, Timestamp, Timestamp, Vec<(Name, Value)>);

/// What must not depend on when matches were found, sorted.
pub fn facts(matches: &[Match]) -> Vec<Fact> {
    let mut facts: Vec<_> =
        matches.iter().map(|one| (one.request.clone(), one.end, one.start, one.values.clone())).collect();
    facts.sort();
    facts
}

/// A case in words, with each reading as `feature[time]=value`.
pub fn case(seed: u64, pattern: &Pattern, trace: &[Row]) -> String {
    let rows: Vec<_> =
        trace.iter().map(|row| format!("{}[{}]={}", row.feature, row.time, row.value)).collect();
    format!(
        "seed {seed}\npattern   {pattern}\ncanonical {}\nreadings  {}",
        pattern.canonical(),
        rows.join(" ")
    )
}

/// Shows the first match that differs.
#[track_caller]
pub fn assert_same(found: &[Event], expected: &[Event], case: impl Fn() -> String) {
    let show = |event: Option<&Event>| {
        event.map_or("nothing more".into(), |event| {
            let labels: String =
                event.labels.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            format!("[{}, {}]{labels}", event.start, event.end)
        })
    };
    if let Some(at) = (0..found.len().max(expected.len())).find(|at| found.get(*at) != expected.get(*at)) {
        panic!("{}\nfound     {}\nexpected  {}", case(), show(found.get(at)), show(expected.get(at)));
    }
}

pub fn request(text: &str) -> Request {
    parse_requests(text).unwrap_or_else(|error| panic!("{error}")).remove(0)
}

/// The members of the plan for a pattern and its clauses.
pub fn plan(descriptions: &Descriptions, text: &str) -> String {
    let mut rig = Rig::new(Pace::Replay, descriptions);
    rig.submit(request(&format!("detect r: {text}")));
    rig.members("r").join(" ")
}

/// The one reason why a pattern and its clauses get no plan.
pub fn refusal(descriptions: &Descriptions, text: &str) -> Reason {
    let mut node = Rig::new(Pace::Replay, descriptions).node;
    let mut refusal = node.submit(node.now(), request(&format!("detect r: {text}"))).expect_err(text);
    assert_eq!(refusal.reasons.len(), 1, "{refusal}");
    refusal.reasons.remove(0)
}
