//! Readings that are delayed, out of order and held back in backlogs, beside crashes and takeovers. In the end the
//! matches must be those of a replay.
//!
//! A slow case has a reading every few minutes for many hours, so that most of it is corrected from the store.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use eventloom_connectors::{Format, read_services};
use eventloom_language::parse_requests;
use eventloom_model::{Duration, Reading, Timestamp, Value};
use eventloom_runtime::{FinalMatches, Node, Output, Pace, Settings};
use eventloom_semantic::{Continuous, Registry};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::sync::oneshot::error::TryRecvError;

use super::calls::{Call, Reply};
use super::case::{Case, START, TICK, Tick, time_of};
use super::reader::{Match, Reader};
use super::world::World;
use super::{LATEST_END, READ_EVERY, deployment, machine, run_seeds};
use crate::wire;

const SENSORS: [&str; 2] = ["a", "b"];
/// Of each sensor.
const READINGS: u32 = 48;
/// A client that has had no reply for so long tries again.
const PATIENCE: Tick = 8;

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

fn condition() -> impl Strategy<Value = String> {
    let forms = [
        "v@$ > 5",
        "v@$ < 4",
        "v@$ > 2 for 3#",
        "avg(v@$ over 4#) > 4",
        "sum(v@a, v@b per 3#) > 20",
        "count(v@$ over 4# every 2#) > 2",
        "max(v@$ over 3) > 7",
        "sum(v@$ per 4) > 15",
        "v@$ - prev(v@$, 2) > 1",
        "sum(v@$ since start of 8#) > 12",
        "v@a > 3 and v@b < 7 for 2#",
        "v@a - v@b > 2",
        "twavg(v@$ per 4#) > 4",
        "duration(v@a > v@b over 5#) > 0",
        "increase(v@$ per 3#) > 8",
        "rate(v@$ per 3) > 0",
        "percentile(75, v@$ over 4#) > 5",
    ];
    (select(forms.to_vec()), select(&SENSORS[..])).prop_map(|(form, sensor)| form.replace('$', sensor))
}

fn pattern() -> impl Strategy<Value = String> {
    let forms = [
        "{0} as x",
        "{0} as x",
        "seq({0} as x, {1} as y) within 9#",
        "all({0} as x, {1} as y) within 9#",
        "any({0} as x, {1} as y)",
        "seq({0} as x, no v@b > 7 for 2#) within 12#",
        "seq({0} as x, no v@a > 7, {1} as y) within 12#",
    ];
    let fill =
        |(form, first, second): (&str, String, String)| form.replace("{0}", &first).replace("{1}", &second);
    (select(forms.to_vec()), condition(), condition()).prop_map(fill)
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

    fn requests(&self) -> String {
        let in_steps = |text: String, steps: i64| {
            text.replace(&format!(" {steps}#"), &format!(" {}", self.step() * steps))
        };
        let numbered = self.patterns.iter().enumerate();
        (1..=12).fold(
            numbered.map(|(number, pattern)| format!("detect r{number}: {pattern}\n")).collect(),
            in_steps,
        )
    }

    /// Each reading's tick of arrival, its sensor, its time and its value.
    fn rows(&self) -> Vec<(Tick, &'static str, Timestamp, u8)> {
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
                rows.push((arrival, SENSORS[sensor], time, *value));
            }
        }
        rows
    }
}

/// A match: its request, its end, its start and its values.
type Found = (String, String, String, String);

fn found(request: &str, one: Match) -> Found {
    (request.into(), one.end, one.start, one.values.to_string())
}

/// What `run` gives, and the last instant that it closes.
fn replay(case: &LateCase) -> (BTreeSet<Found>, Timestamp) {
    let mut rows = case.rows();
    rows.sort_by_key(|(_, _, time, _)| *time);
    let mut node = Node::new(Settings::new(Pace::Replay), rows[0].2);
    node.set_evaluator(Arc::new(Continuous::new(Arc::new(Registry::new()))));
    node.handle_descriptions(
        node.now(),
        &read_services(case.services().as_bytes(), Some(Format::Json)).unwrap().0,
    );
    for request in parse_requests(&case.requests()).unwrap() {
        node.submit(node.now(), request).unwrap();
    }
    for (_, sensor, time, value) in rows {
        let id = node.catalog().find(sensor).unwrap();
        node.handle_reading(time, id, Reading::at(time, [Value::number(value.into())]));
    }
    node.finish();
    let (mut outputs, mut matches) = (FinalMatches::default(), BTreeSet::new());
    outputs.take_from(&mut node);
    while let Some(output) = outputs.pop(Timestamp::MAX) {
        if let Output::Match(one) = output {
            let mut line = Vec::new();
            wire::write_match(&one, node.catalog(), &mut line);
            matches.insert(found(&one.request, serde_json::from_slice(&line).unwrap()));
        }
    }
    (matches, node.now())
}

/// Makes each call until it is acknowledged, many at a time.
#[derive(Default)]
struct Client {
    open: Vec<(Call, Tick, Reply)>,
    attempts: usize,
}

impl Client {
    fn call(&mut self, call: Call, now: Tick, world: &World) {
        self.attempts += 1;
        self.open.push((call.clone(), now, world.call(self.attempts, call)));
    }

    fn retry(&mut self, now: Tick, world: &World) {
        for (call, made, mut reply) in std::mem::take(&mut self.open) {
            match reply.try_recv() {
                Ok(taken) => {
                    let rows = if let Call::Readings(rows) = &call { rows.lines().count() } else { 0 };
                    assert_eq!(taken.accepted + taken.duplicates, rows as u64, "a reading was refused");
                }
                Err(TryRecvError::Empty) if now < made + PATIENCE => self.open.push((call, made, reply)),
                Err(_) => self.call(call, now, world),
            }
        }
    }
}

fn simulate(case: &LateCase) -> (Reader, usize, Result<(), String>) {
    machine::reset();
    let ((expected, through), rows) = (replay(case), case.rows());
    let mut world = World::new(&case.world, deployment(&case.world));
    let mut setup = VecDeque::from([Call::Register(case.services()), Call::Submit(case.requests())]);
    let last = rows.iter().map(|row| row.0).max().unwrap_or(0) + 20;
    let (mut client, mut reader, mut verdict) = (Client::default(), Reader::default(), Ok(()));
    for now in 0..=LATEST_END {
        world.disturb(now);
        client.retry(now, &world);
        if let Some(call) = setup.pop_front_if(|_| client.open.is_empty()) {
            client.call(call, now, &world);
        }
        assert!(now != START || setup.is_empty(), "the deployment has not started in time");
        let due = rows.iter().filter(|row| row.0 == now || (case.resends && now == last));
        let text: String = due
            .map(|(_, id, time, v)| format!("{{\"service\": \"{id}\", \"time\": \"{time}\", \"v\": {v}}}\n"))
            .collect();
        if !text.is_empty() {
            client.call(Call::Readings(text), now, &world);
        }
        world.run(now);
        if now > last + 20 && now % READ_EVERY == 0 && client.open.is_empty() {
            world.drivers().for_each(|driver| reader.read(&case.world, driver.storage()));
            verdict = compare(case, &reader, &expected, through);
            if verdict.is_ok() {
                break;
            }
        }
    }
    let unsent = if client.open.is_empty() { Ok(()) } else { Err("a call has never succeeded".into()) };
    (reader, expected.len(), unsent.and(verdict))
}

fn compare(
    case: &LateCase,
    reader: &Reader,
    expected: &BTreeSet<Found>,
    through: Timestamp,
) -> Result<(), String> {
    let mut standing = BTreeSet::new();
    for request in (0..case.patterns.len()).map(|number| format!("r{number}")) {
        standing.extend(reader.standing(&request)?.into_values().map(|one| found(&request, one)));
    }
    // A server's clock runs on after the last reading, and a replay's does not.
    let is_closed =
        |one: &&Found| one.1.parse::<jiff::Timestamp>().is_ok_and(|end| end.as_millisecond() <= through.0);
    let lost: Vec<_> = expected.difference(&standing).collect();
    let invented: Vec<_> = standing.difference(expected).filter(is_closed).collect();
    if lost.is_empty() && invented.is_empty() {
        Ok(())
    } else {
        Err(format!("lost {lost:?}, invented {invented:?}"))
    }
}

#[test]
fn late_readings_on_a_single_server_end_in_the_matches_of_a_replay() {
    run_seeds(LateCase::on(Case::of_single_server()), simulate);
}

#[test]
fn late_readings_in_a_cluster_end_in_the_matches_of_a_replay() {
    run_seeds(LateCase::on(Case::of_cluster()), simulate);
}
