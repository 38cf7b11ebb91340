//! Drives a node as a server would, on a virtual clock, and keeps all that it says.

use std::collections::VecDeque;

use eventloom_connectors::{Format, read_services};
use eventloom_language::parse_requests;
use eventloom_model::{
    Delta, Descriptions, Duration, Metric, Patch, QualityUpdate, Reading, Service, ServiceChange, ServiceId,
    Status, Timestamp, Value, Vocabulary,
};
use eventloom_planner::Mode;
use eventloom_runtime::{
    AlarmChange, Fate, Match, Node, Notice, NoticeKind, Output, Pace, PlanChange, Search, Settings, State,
    StateChange,
};

/// Tests count seconds from 2026-01-01T00:00:00Z.
const ORIGIN: Timestamp = Timestamp(1_767_225_600_000);

pub fn at(seconds: i64) -> Timestamp {
    ORIGIN + Duration::seconds(seconds)
}

pub fn seconds(time: Timestamp) -> i64 {
    (time - ORIGIN).0.div_euclid(1_000)
}

pub struct Rig {
    pub node: Node,
    pace: Pace,
    pub now: Timestamp,
    pub descriptions: Descriptions,
    /// How long a search takes that the node hands out.
    pub search_time: Duration,
    pub searches: VecDeque<(Timestamp, Box<Search>)>,
    pub searched: usize,
    /// Those that stand, each in its current revision.
    pub matches: Vec<Match>,
    /// Matches and corrections, as they came.
    pub entries: Vec<Match>,
    /// When each match came out.
    pub delivered: Vec<Timestamp>,
    pub plans: Vec<PlanChange>,
    pub states: Vec<StateChange>,
    pub notices: Vec<Notice>,
    /// With the time at which each came out.
    pub alarms: Vec<(Timestamp, AlarmChange)>,
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        Self {
            node: Node::new(settings, ORIGIN),
            pace: settings.pace,
            now: ORIGIN,
            descriptions: Descriptions::default(),
            search_time: Duration::ZERO,
            searches: VecDeque::new(),
            searched: 0,
            matches: Vec::new(),
            entries: Vec::new(),
            delivered: Vec::new(),
            plans: Vec::new(),
            states: Vec::new(),
            notices: Vec::new(),
            alarms: Vec::new(),
        }
    }

    pub fn with(settings: Settings, services: &[String], requests: &str) -> Self {
        let mut rig = Self::new(settings);
        rig.register(&services.join("\n"));
        rig.submit(requests);
        rig
    }

    pub fn live(services: &[String], requests: &str) -> Self {
        Self::with(Settings::new(Pace::Live), services, requests)
    }

    /// Ends the present instant, and fires the timers before `time`.
    pub fn advance(&mut self, time: Timestamp) {
        let mut next = self.now;
        while next < time {
            self.now = next;
            while let Some((_, search)) = self.searches.pop_front_if(|(done, _)| *done <= next) {
                self.searched += 1;
                self.node.handle_search(next, search.run());
            }
            self.node.handle_time(next);
            self.collect();
            assert!(self.node.poll_timeout() > next, "a server would spin at {next}");
            next = self.node.poll_timeout().min(self.searches.front().map_or(Timestamp::MAX, |s| s.0));
        }
        self.now = self.now.max(time);
    }

    /// Runs through the whole of this second's first instant.
    pub fn until(&mut self, second: i64) -> &mut Self {
        self.advance(at(second) + Duration(10));
        self
    }

    /// What is handed in next comes at exactly this second.
    pub fn go(&mut self, second: i64) -> &mut Self {
        self.advance(at(second));
        self
    }

    pub fn finish(&mut self) {
        assert_eq!(self.pace, Pace::Replay);
        self.node.finish();
        self.collect();
    }

    fn collect(&mut self) {
        self.alarms.extend(std::iter::from_fn(|| Some((self.now, self.node.poll_alarm()?))));
        while let Some(output) = self.node.poll_output() {
            match output {
                Output::Match(found) => self.take_match(found),
                Output::Plan(change) => self.plans.push(*change),
                Output::State(change) => self.states.push(*change),
                Output::Notice(notice) => self.notices.push(*notice),
                Output::Search(search) => self.searches.push_back((self.now + self.search_time, search)),
            }
        }
    }

    fn take_match(&mut self, found: Match) {
        self.entries.push(found.clone());
        let earlier =
            (found.revision > 1).then(|| self.matches.iter().rposition(|one| one.id() == found.id()));
        match earlier.flatten() {
            Some(place) if found.is_withdrawn() => {
                _ = (self.matches.remove(place), self.delivered.remove(place))
            }
            Some(place) => self.matches[place] = found,
            None => {
                assert!(!found.is_withdrawn(), "it withdraws what does not stand: {found:?}");
                self.matches.push(found);
                self.delivered.push(self.now);
            }
        }
    }

    /// Runs until no match waits for a delay, and no correction for more of a backlog.
    pub fn rest(&mut self) -> &mut Self {
        self.advance(self.now + Duration(1_010));
        self
    }

    /// Has all matches come out, at either pace.
    pub fn conclude(&mut self) {
        match self.pace {
            Pace::Replay => self.finish(),
            _ => _ = self.rest(),
        }
    }

    pub fn id(&self, service: &str) -> ServiceId {
        self.node.catalog().find(service).expect(service)
    }

    pub fn register(&mut self, json: &str) {
        let read = read_services(json.as_bytes(), Some(Format::Json)).expect(json);
        assert!(read.1.is_empty(), "{:?}", read.1);
        let is_complex = |service: &Service| service.observed().is_empty();
        let mut all = self.descriptions.services.iter().chain(&read.0.services);
        let is_plain = read.0.vocabulary == Vocabulary::default() && !all.any(is_complex);
        self.descriptions.extend(read.0.clone());
        let added = read.0.services.into_iter().map(|service| ServiceChange::Added(service.into()));
        self.change(is_plain.then(|| added.collect()));
    }

    pub fn remove(&mut self, service: &str) {
        let is_plain = self.descriptions.services.iter().all(|known| !known.observed().is_empty());
        self.descriptions.services.retain(|known| &*known.id != service);
        self.change(is_plain.then(|| vec![ServiceChange::Removed(service.into())]));
    }

    /// Hands the node a patch or, without one, all descriptions.
    fn change(&mut self, services: Option<Vec<ServiceChange>>) {
        let delta = match services {
            Some(services) => Delta::Partial(Patch { services, ..Patch::default() }),
            None => Delta::Whole(self.descriptions.clone().into()),
        };
        self.node.handle_delta(self.now, &delta);
        self.collect();
    }

    pub fn try_submit(&mut self, requests: &str) -> bool {
        let requests = parse_requests(requests).expect(requests);
        let accepted = requests.into_iter().all(|request| self.node.submit(self.now, request).is_ok());
        self.collect();
        accepted
    }

    pub fn submit(&mut self, requests: &str) {
        assert!(self.try_submit(requests), "refused: {requests}");
    }

    pub fn delete(&mut self, request: &str) {
        assert!(self.node.delete(self.now, request));
        self.collect();
    }

    pub fn post(&mut self, service: &str, reading: Reading) -> Fate {
        let fate = self.node.handle_reading(self.now, self.id(service), reading);
        self.collect();
        fate
    }

    /// A reading that arrives at its own time.
    pub fn send(&mut self, second: i64, service: &str, value: f64) -> Fate {
        self.go(second).post(service, reading(second, value))
    }

    pub fn update(&mut self, service: &str, update: QualityUpdate) {
        self.node.handle_update(self.now, self.id(service), update);
        self.collect();
    }

    pub fn announce(&mut self, service: &str, status: Status) {
        self.update(service, QualityUpdate { status: Some(status), ..QualityUpdate::default() });
    }

    pub fn set_mode(&mut self, service: &str, mode: Mode) {
        self.node.handle_mode(self.now, self.id(service), mode);
        self.collect();
    }

    pub fn members(&self, request: &str) -> String {
        self.node.status().instances(request).next().expect(request).members.join(" ")
    }

    pub fn state(&self, request: &str) -> State {
        self.node.status().instances(request).next().expect(request).state
    }

    /// In the order of delivery.
    pub fn ends(&self, request: &str) -> Vec<i64> {
        self.matches.iter().filter(|m| &*m.request == request).map(|m| seconds(m.end)).collect()
    }

    pub fn noticed(&self, kind: NoticeKind) -> Vec<(&str, i64)> {
        let of_kind = self.notices.iter().filter(|notice| notice.kind == kind);
        of_kind.map(|notice| (&*notice.subject, seconds(notice.time))).collect()
    }
}

pub fn reading(second: i64, value: f64) -> Reading {
    Reading::at(at(second), [Value::number(value)])
}

pub fn accuracy(value: f64, time: Option<Timestamp>) -> QualityUpdate {
    let mut update = QualityUpdate { time, ..QualityUpdate::default() };
    update.figures[Metric::Accuracy] = Some(value);
    update
}

/// A service of the property `v`. Its feature is the first letter of its id.
pub fn sensor(id: &str, accuracy: f64) -> String {
    format!(
        r#"{{"id": "{id}", "feature": "{}", "observes": "v", "qos": {{"accuracy": {accuracy}}}}}"#,
        &id[..1]
    )
}

/// A sensor with a period of 10 s.
pub fn periodic(id: &str, accuracy: f64) -> String {
    sensor(id, accuracy).replacen('{', r#"{"period": "10s", "#, 1)
}

pub fn complex(id: &str, pattern: &str, accuracy: f64) -> String {
    format!(r#"{{"id": "{id}", "pattern": "{pattern}", "qos": {{"accuracy": {accuracy}}}}}"#)
}
