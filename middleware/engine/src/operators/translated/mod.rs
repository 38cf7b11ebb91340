//! The operators of `engine sparql`. They keep windows, ask a stage's query about them, and make
//! events of its rows. What passes a test, and which events make a match, is for the query to say.

mod joining;
mod testing;
mod waiting;

use std::collections::VecDeque;

use eventloom_model::{Entry, Evaluator, Stage, StageQuery, Timestamp, Value};

pub(crate) use self::joining::Joining;
pub(crate) use self::testing::Testing;
pub(crate) use self::waiting::Waiting;
use crate::event::{Arrival, Event, Trace};

pub(crate) struct Translated {
    pub work: Work,
    /// The instants for which a query gave no answer, and why.
    pub failures: Failures,
}

pub(crate) enum Work {
    Testing(Box<Testing>),
    Joining(Joining),
    Waiting(Waiting),
}

type Failures = Vec<(Timestamp, String)>;

/// A stage's query, with its windows.
struct Windows {
    query: StageQuery,
    entries: Vec<VecDeque<Entry>>,
    /// Beside each entry that is an event of a match to be.
    traces: Vec<VecDeque<Option<Trace>>>,
    taken: u64,
}

impl Translated {
    pub fn timer(&self) -> Timestamp {
        match &self.work {
            Work::Testing(testing) => testing.timer(),
            Work::Joining(_) => Timestamp::MAX,
            Work::Waiting(waiting) => waiting.timer(),
        }
    }

    pub fn takes_readings(&self) -> bool {
        matches!(self.work, Work::Testing(_))
    }

    pub fn step(&mut self, now: Timestamp, arrivals: &mut Vec<Arrival>, out: &mut Vec<Event>) {
        let failures = &mut self.failures;
        match &mut self.work {
            Work::Testing(testing) => testing.step(now, arrivals, out, failures),
            Work::Joining(joining) => out.extend(joining.step(now, arrivals, failures)),
            Work::Waiting(waiting) => {
                // A `no` of the very instant at which a sequence ends does not follow it.
                for Arrival { port, event } in arrivals.drain(..).rev() {
                    waiting.take(now, (port == 0).then_some(event));
                }
                out.extend(waiting.fire(now, failures));
            }
        }
    }
}

impl Windows {
    fn new(evaluator: Option<&dyn Evaluator>, stage: &Stage, count: usize) -> Self {
        let query = match evaluator {
            Some(evaluator) => evaluator.prepare(stage),
            None => Box::new(|_, _: &[VecDeque<Entry>]| Err("this node has no semantic engine".to_owned())),
        };
        Self { query, entries: vec![VecDeque::new(); count], traces: vec![VecDeque::new(); count], taken: 0 }
    }

    fn push(&mut self, window: usize, start: Timestamp, end: Timestamp, value: Value, trace: Option<Trace>) {
        self.taken += 1;
        self.entries[window].push_back(Entry { number: self.taken, start, end, value });
        self.traces[window].push_back(trace);
    }

    fn drop_before(&mut self, window: usize, time: Timestamp) {
        let old = self.entries[window].partition_point(|entry| entry.end < time);
        self.keep_last(window, self.entries[window].len() - old);
    }

    fn keep_last(&mut self, window: usize, count: usize) {
        let old = self.entries[window].len().saturating_sub(count);
        self.entries[window].drain(..old);
        self.traces[window].drain(..old);
    }

    fn ask(&self, now: Timestamp, failures: &mut Failures) -> Vec<Vec<Value>> {
        (self.query)(now, &self.entries).unwrap_or_else(|why| {
            failures.push((now, why));
            Vec::new()
        })
    }

    /// The event whose number a row gives, with its window.
    fn event(&self, number: &Value) -> Option<(usize, Event)> {
        let number = number.as_number()? as u64;
        self.entries.iter().enumerate().find_map(|(window, entries)| {
            let at = entries.binary_search_by_key(&number, |entry| entry.number).ok()?;
            let trace = self.traces[window][at].clone()?;
            Some((window, Event { start: entries[at].start, end: entries[at].end, trace }))
        })
    }
}
