//! The server's clients: a sender for each feature, and an operator. Each repeats what was not acknowledged.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use eventloom_model::{Duration, Timestamp};
use tokio::sync::oneshot::error::TryRecvError;

use super::calls::{Call, Reply, Taken};
use super::case::{Act, Case, Flaw, PERIOD, SENSORS, START, Tick, request_text, sensor_text, time_of};
use super::world::World;

/// A client that has had no reply for this long turns to the next gateway.
const PATIENCE: Tick = 8;

pub(super) struct Sender {
    feature: &'static str,
    /// Within a period, when it reads.
    phase: Tick,
    gateway: usize,
    /// Rows, each with the tick of its reading.
    unacknowledged: Vec<(Tick, String)>,
    /// Each with when it was made, and the number of its rows.
    calls: Vec<(Tick, u64, Reply)>,
}

pub(super) struct Operator {
    gateway: usize,
    /// Each with the request that it changes.
    queue: VecDeque<(Call, Option<&'static str>)>,
    call: Option<(Tick, Reply)>,
    /// By request, from when its first change was due until its last was acknowledged.
    pub changes: BTreeMap<&'static str, Range<Tick>>,
    /// Whether a reading that cannot be evaluated has been acknowledged as accepted.
    pub has_accepted_invalid: bool,
}

fn row(sensor: &str, time: Timestamp, value: &str) -> String {
    format!("{{\"service\": \"{sensor}\", \"time\": \"{time}\", \"v\": {value}}}\n")
}

impl Sender {
    pub fn new(feature: &'static str, phase: Tick, gateway: usize) -> Self {
        Self { feature, phase, gateway, unacknowledged: Vec::new(), calls: Vec::new() }
    }

    /// Each call holds all that is unacknowledged, so a sensor's readings are first stored in the order of their times.
    pub fn run(&mut self, case: &Case, now: Tick, world: &World) {
        let mut has_failed = false;
        self.calls.retain_mut(|(made, rows, reply)| match reply.try_recv() {
            Ok(Taken { accepted, duplicates }) => {
                assert_eq!(accepted + duplicates, *rows, "valid readings were refused at tick {made}");
                self.unacknowledged.retain(|(read, _)| read > made);
                false
            }
            Err(TryRecvError::Empty) if now < *made + PATIENCE => true,
            Err(_) => {
                has_failed = true;
                false
            }
        });
        if has_failed {
            self.gateway += 1;
            self.calls.clear();
        }
        let is_due = now >= START && now % PERIOD == self.phase;
        if is_due {
            let value = case.value(self.feature, now).to_string();
            let is_alive = |name| case.death.is_none_or(|(dead, since)| dead != name || now < since);
            let sensors =
                SENSORS.into_iter().filter(|name| name.starts_with(self.feature) && is_alive(*name));
            self.unacknowledged.extend(sensors.map(|name| (now, row(name, time_of(now), &value))));
        }
        if (is_due || has_failed) && !self.unacknowledged.is_empty() {
            let call = Call::Readings(self.unacknowledged.iter().map(|(_, row)| &**row).collect());
            self.calls.push((now, self.unacknowledged.len() as u64, world.call(self.gateway, call)));
        }
    }
}

impl Operator {
    /// It begins by registering the sensors and making the requests.
    pub fn new(case: &Case) -> Self {
        let sensors = SENSORS.map(|name| sensor_text(name, if name.ends_with('1') { 99 } else { 95 }));
        let requests: Vec<_> = case.requests.iter().map(|name| request_text(name, false)).collect();
        let queue = [(Call::Register(sensors.join("\n")), None), (Call::Submit(requests.join("\n")), None)];
        Self {
            gateway: 0,
            queue: queue.into(),
            call: None,
            changes: BTreeMap::new(),
            has_accepted_invalid: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty()
    }

    /// It makes one call at a time.
    pub fn run(&mut self, case: &Case, now: Tick, world: &World) {
        for (_, act) in case.acts.iter().filter(|(due, _)| *due == now) {
            self.plan(case, now, *act);
        }
        if let Some((made, reply)) = &mut self.call {
            match reply.try_recv() {
                Ok(taken) => self.acknowledge(now, taken),
                Err(TryRecvError::Empty) if now < *made + PATIENCE => return,
                Err(_) => self.gateway += 1,
            }
        }
        self.call = self.queue.front().map(|(call, _)| (now, world.call(self.gateway, call.clone())));
    }

    fn acknowledge(&mut self, now: Tick, taken: Taken) {
        let (call, request) = self.queue.pop_front().expect("it was called for");
        self.has_accepted_invalid |= matches!(call, Call::Readings(_)) && taken.accepted > 0;
        if let Some(change) = request.and_then(|request| self.changes.get_mut(request)) {
            change.end = now;
        }
    }

    fn plan(&mut self, case: &Case, now: Tick, act: Act) {
        let call = match act {
            Act::Edit(place) | Act::Replace(place) => {
                let name = case.request(place);
                self.changes.entry(name).or_insert(now..now);
                if matches!(act, Act::Replace(_)) {
                    self.queue.push_back((Call::Delete(name), Some(name)));
                }
                return self.queue.push_back((Call::Submit(request_text(name, true)), Some(name)));
            }
            Act::Report(sensor, accuracy) => {
                Call::Update(format!(r#"{{"service": "{sensor}", "accuracy": "{accuracy}%"}}"#))
            }
            Act::Describe(sensor, accuracy) => Call::Register(sensor_text(sensor, accuracy)),
            Act::Invalid(sensor, flaw) => {
                // No regular reading is at any of these times.
                let (shift, value) = match flaw {
                    Flaw::NotANumber => (Duration(-1), r#""high""#),
                    Flaw::OutOfRange => (Duration(-1), "1000"),
                    Flaw::TooLate => (Duration::seconds(-30 * 86_400), "9"),
                    Flaw::Ahead => (Duration::seconds(86_400), "9"),
                };
                Call::Readings(row(sensor, time_of(now) + shift, value))
            }
        };
        self.queue.push_back((call, None));
    }
}
