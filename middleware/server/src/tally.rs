//! Accounting for every row: none is dropped without a count and a reason.

use std::collections::BTreeMap;

use eventloom_connectors::{SetAside, SetAsideKind};
use eventloom_runtime::Fate;
use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub accepted: u64,
    pub duplicate: u64,
    pub invalid: u64,
    pub unrouted: u64,
    /// The accepted readings that a pre-filter has kept from the engine.
    pub prefiltered: u64,
    /// By topic: how many rows were set aside, and where the first few were and why.
    topics: BTreeMap<&'static str, (u64, Vec<String>)>,
    /// The first rows that were set aside and whose lines are known.
    listed: Vec<SetAside>,
    /// The lines of the readings that the node has set aside.
    rejected: Vec<usize>,
}

/// How many rows of one topic are kept as examples.
const EXAMPLES: usize = 3;
const LISTED: usize = 100;

impl Tally {
    /// Counts a row's outcome. `place` names the row, and is only called for the first few of a topic.
    #[inline]
    pub fn count(&mut self, fate: &Fate, place: impl FnOnce() -> String) {
        match fate {
            Fate::Accepted => self.accepted += 1,
            Fate::Duplicate => self.duplicate += 1,
            Fate::Unrouted => {
                self.unrouted += 1;
                self.note("unknown service", || format!("{}: its service has been removed", place()));
            }
            Fate::SetAside(rejection) => {
                self.invalid += 1;
                self.note(rejection.topic(), || format!("{}: {rejection}", place()));
            }
        }
    }

    #[inline]
    pub fn count_line(&mut self, fate: &Fate, line: usize) {
        self.count(fate, || format!("line {line}"));
        if let Fate::SetAside(rejection) = fate {
            self.rejected.push(line);
            let row = || SetAside::invalid(line, rejection.topic(), rejection.to_string());
            self.listed.extend((self.listed.len() < LISTED).then(row));
        }
    }

    /// Counts a row that was set aside. `origin` is the prefix of its line number.
    pub fn set_aside(&mut self, row: &SetAside, origin: &str) {
        match row.kind {
            SetAsideKind::Invalid => self.invalid += 1,
            SetAsideKind::Unrouted => self.unrouted += 1,
        }
        self.note(row.topic, || format!("{origin}line {}: {}", row.line, row.reason));
        self.listed.extend((self.listed.len() < LISTED).then(|| row.clone()));
    }

    pub(crate) fn listed(&self) -> &[SetAside] {
        &self.listed
    }

    pub(crate) fn rejected_lines(&self) -> &[usize] {
        &self.rejected
    }

    /// Adds another's counts, and its examples while there is room.
    pub(crate) fn add(&mut self, other: Self) {
        (self.accepted, self.duplicate) = (self.accepted + other.accepted, self.duplicate + other.duplicate);
        (self.invalid, self.unrouted) = (self.invalid + other.invalid, self.unrouted + other.unrouted);
        for (topic, (count, examples)) in other.topics {
            let own = self.topics.entry(topic).or_default();
            own.0 += count;
            own.1.extend(examples.into_iter().take(EXAMPLES - own.1.len()));
        }
    }

    fn note(&mut self, topic: &'static str, example: impl FnOnce() -> String) {
        let (count, examples) = self.topics.entry(topic).or_default();
        *count += 1;
        if examples.len() < EXAMPLES {
            examples.push(example());
        }
    }

    pub fn read(&self) -> u64 {
        self.accepted + self.duplicate + self.invalid + self.unrouted
    }

    /// Each topic with its count and its first few rows.
    pub fn topics(&self) -> impl Iterator<Item = (&'static str, u64, &[String])> {
        self.topics.iter().map(|(topic, (count, examples))| (*topic, *count, examples.as_slice()))
    }

    pub fn to_json(&self) -> Value {
        let topics = self
            .topics()
            .map(|(topic, count, rows)| json!({"cause": topic, "count": count, "examples": rows}));
        json!({
            "read": self.read(),
            "accepted": self.accepted,
            "duplicate": self.duplicate,
            "invalid": self.invalid,
            "unrouted": self.unrouted,
            "prefiltered": self.prefiltered,
            "set_aside": topics.collect::<Vec<_>>(),
        })
    }
}
