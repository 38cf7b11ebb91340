//! Runs a fixed list of readings through a deployment, and compares the final matches with those of a replay.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use eventloom_connectors::{Format, read_services};
use eventloom_language::parse_requests;
use eventloom_model::{Duration, Reading, Timestamp, Value};
use eventloom_runtime::{FinalMatches, Node, Output, Pace, Settings};
use eventloom_semantic::{Continuous, Registry};
use proptest::prelude::*;
use proptest::sample::select;
use tokio::sync::oneshot::error::TryRecvError;

use super::calls::{Call, Reply};
use super::case::{Case, START, Tick};
use super::reader::{Match, Reader};
use super::world::World;
use super::{LATEST_END, READ_EVERY, deployment, machine};
use crate::wire;

/// A client that has had no reply for this long tries again.
const PATIENCE: Tick = 8;

/// A reading's tick of arrival, its sensor, its time and its value.
pub(super) type Row = (Tick, &'static str, Timestamp, Value);

/// A match: its request, its end, its start and its values.
pub(super) type Found = (String, Timestamp, String, String);

pub(super) struct Script {
    pub services: String,
    /// They are named `r0`, `r1` and so on.
    pub requests: Vec<String>,
    pub rows: Vec<Row>,
    /// Whether every reading is sent once more at the end.
    pub resends: bool,
}

/// Over the features `a` and `b`. `#` stands for the time between two readings.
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
    (select(forms.to_vec()), select(&["a", "b"][..])).prop_map(|(form, sensor)| form.replace('$', sensor))
}

pub(super) fn pattern() -> impl Strategy<Value = String> {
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

/// The requests for these patterns, with this time between two readings.
pub(super) fn requests(patterns: &[String], step: Duration, clauses: &str) -> Vec<String> {
    let in_steps =
        |text: String, steps: i64| text.replace(&format!(" {steps}#"), &format!(" {}", step * steps));
    let request =
        |(number, pattern)| (1..=12).fold(format!("detect r{number}: {pattern} {clauses}\n"), in_steps);
    patterns.iter().enumerate().map(request).collect()
}

fn found(request: &str, one: Match) -> Found {
    let end = one.end.parse::<jiff::Timestamp>().expect("a match ends at a time");
    (request.into(), Timestamp(end.as_millisecond()), one.start, one.values.to_string())
}

/// What a deployment has got wrong.
#[derive(Debug)]
pub(super) struct Difference {
    pub lost: Vec<Found>,
    pub invented: Vec<Found>,
}

impl Script {
    /// What `run` gives, and the last instant that it closes.
    fn replay(&self) -> (BTreeSet<Found>, Timestamp) {
        let mut rows = self.rows.clone();
        rows.sort_by_key(|(_, _, time, _)| *time);
        let mut node = Node::new(Settings::new(Pace::Replay), rows[0].2);
        node.set_evaluator(Arc::new(Continuous::new(Arc::new(Registry::new()))));
        node.handle_descriptions(
            node.now(),
            &read_services(self.services.as_bytes(), Some(Format::Json)).unwrap().0,
        );
        for request in parse_requests(&self.requests.concat()).unwrap() {
            node.submit(node.now(), request).unwrap();
        }
        for (_, sensor, time, value) in rows {
            let id = node.catalog().find(sensor).unwrap();
            node.handle_reading(time, id, Reading::at(time, [value]));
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

    /// `ideal` gives the matches that are expected, and `excuse` takes out the differences that are allowed.
    pub fn simulate(
        &self,
        case: &Case,
        ideal: &Self,
        excuse: impl Fn(&mut Difference),
    ) -> (Reader, usize, Result<(), String>) {
        machine::reset();
        let ((expected, through), rows) = (ideal.replay(), &self.rows);
        let mut world = World::new(case, deployment(case));
        let mut setup =
            VecDeque::from([Call::Register(self.services.clone()), Call::Submit(self.requests.concat())]);
        let last = rows.iter().map(|row| row.0).max().unwrap_or(0) + 20;
        let (mut client, mut reader, mut verdict) = (Client::default(), Reader::default(), Ok(()));
        for now in 0..=LATEST_END {
            world.disturb(now);
            client.retry(now, &world);
            if let Some(call) = setup.pop_front_if(|_| client.open.is_empty()) {
                client.call(call, now, &world);
            }
            assert!(now != START || setup.is_empty(), "the deployment has not started in time");
            let due = rows.iter().filter(|row| row.0 == now || (self.resends && now == last));
            let text: String = due
                .map(|(_, id, time, v)| {
                    format!("{{\"service\": \"{id}\", \"time\": \"{time}\", \"v\": {v}}}\n")
                })
                .collect();
            if !text.is_empty() {
                client.call(Call::Readings(text), now, &world);
            }
            world.run(now);
            if now > last + 20 && now % READ_EVERY == 0 && client.open.is_empty() {
                world.drivers().for_each(|driver| reader.read(case, driver.storage()));
                verdict = self.compare(&reader, &expected, through).and_then(|mut difference| {
                    excuse(&mut difference);
                    let is_right = difference.lost.is_empty() && difference.invented.is_empty();
                    if is_right { Ok(()) } else { Err(format!("{difference:?}")) }
                });
                if verdict.is_ok() {
                    break;
                }
            }
        }
        let unsent = if client.open.is_empty() { Ok(()) } else { Err("a call has never succeeded".into()) };
        (reader, expected.len(), unsent.and(verdict))
    }

    fn compare(
        &self,
        reader: &Reader,
        expected: &BTreeSet<Found>,
        through: Timestamp,
    ) -> Result<Difference, String> {
        let mut standing = BTreeSet::new();
        for request in (0..self.requests.len()).map(|number| format!("r{number}")) {
            standing.extend(reader.standing(&request)?.into_values().map(|one| found(&request, one)));
        }
        // A server's clock runs on after the last reading, and a replay's does not.
        let invented = standing.difference(expected).filter(|one| one.1 <= through).cloned().collect();
        Ok(Difference { lost: expected.difference(&standing).cloned().collect(), invented })
    }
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
                    let rows = if let Call::Readings(rows) = &call {
                        rows.lines().filter(|row| !row.ends_with("\"}")).count()
                    } else {
                        0
                    };
                    assert_eq!(taken.accepted + taken.duplicates, rows as u64, "a reading was refused");
                }
                Err(TryRecvError::Empty) if now < made + PATIENCE => self.open.push((call, made, reply)),
                Err(_) => self.call(call, now, world),
            }
        }
    }
}
