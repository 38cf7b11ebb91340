//! When an instance's clearing pattern has matched.

use std::collections::VecDeque;

use eventloom_model::Timestamp;

use super::watch::REMEMBERED;
use crate::instances::spans::Span;

/// The ends of the latest matches. They are not stored, so older ones must be found again when they are needed.
#[derive(Default)]
pub(super) struct Clears {
    /// Sorted.
    ends: VecDeque<Timestamp>,
    /// Up to this instant, some may be missing.
    unknown_through: Option<Timestamp>,
}

impl Clears {
    pub fn ends(&self) -> &VecDeque<Timestamp> {
        &self.ends
    }

    pub fn add(&mut self, end: Timestamp) {
        if let Err(place) = self.ends.binary_search(&end) {
            self.ends.insert(place, end);
        }
    }

    pub fn remove(&mut self, end: Timestamp) {
        _ = self.ends.binary_search(&end).map(|place| self.ends.remove(place));
    }

    pub fn forget_through(&mut self, time: Timestamp) {
        self.unknown_through = self.unknown_through.max(Some(time));
    }

    pub fn trim(&mut self) {
        let dropped = self.ends.drain(..self.ends.len().saturating_sub(REMEMBERED)).next_back();
        self.unknown_through = self.unknown_through.max(dropped);
    }

    /// The part of a span in which some may be missing.
    pub fn unknown(&self, span: Span) -> Option<Span> {
        Some(*span.start()..=self.unknown_through?.min(*span.end())).filter(|part| !part.is_empty())
    }
}
