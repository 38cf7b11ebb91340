//! What each request has done so far: the number of its matches, and its latest plan changes.

use std::collections::{BTreeMap, VecDeque};

use eventloom_model::Name;
use serde_json::Value;

/// How many plan changes a request's status shows.
pub(crate) const PLANS_KEPT: usize = 100;

/// By request. Every running request has one.
pub(crate) type Histories = BTreeMap<Name, History>;

#[derive(Default)]
pub(crate) struct History {
    matches: u64,
    plans: VecDeque<Value>,
}

impl History {
    pub fn new(matches: u64, plans: VecDeque<Value>) -> Self {
        Self { matches, plans }
    }

    pub fn matches(&self) -> u64 {
        self.matches
    }

    /// Oldest first.
    pub fn plans(&self) -> impl Iterator<Item = &Value> {
        self.plans.iter()
    }

    /// Counts a match, and gives its number.
    pub fn add_match(&mut self) -> u64 {
        self.matches += 1;
        self.matches
    }

    pub fn add_plan(&mut self, change: Value) {
        self.plans.drain(..self.plans.len().saturating_sub(PLANS_KEPT - 1));
        self.plans.push_back(change);
    }
}
