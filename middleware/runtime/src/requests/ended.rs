//! What instances that have ended gave out, so that one that begins again at the same key doubles none of it.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, Name, Timestamp};

/// By request and key, the ends of the matches that a late reading could give again.
#[derive(Default)]
pub(crate) struct Ended(BTreeMap<Name, BTreeMap<Option<Name>, BTreeSet<Timestamp>>>);

impl Ended {
    pub fn note(&mut self, request: &str, key: &Option<Name>, end: Timestamp, horizon: Duration) {
        let ends = self.0.entry(request.into()).or_default().entry(key.clone()).or_default();
        ends.insert(end);
        while ends.first().is_some_and(|first| *first < end - horizon) {
            ends.pop_first();
        }
    }

    /// The earliest first.
    pub fn take(&mut self, request: &str, key: &Option<Name>) -> BTreeSet<Timestamp> {
        self.0.get_mut(request).and_then(|keys| keys.remove(key)).unwrap_or_default()
    }

    pub fn forget(&mut self, request: &str) {
        self.0.remove(request);
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        self.0.values_mut().for_each(|keys| keys.retain(|_, ends| ends.last() >= Some(&time)));
    }
}
