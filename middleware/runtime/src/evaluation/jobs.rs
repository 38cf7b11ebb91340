//! Jobs that correct or load an instance's history off the event path.

use std::ops::RangeInclusive;

use eventloom_model::{Name, Timestamp};

use super::correction::{Corrected, Correction};
use crate::instances::emitted::Mark;
use crate::sources::excerpt::{Excerpt, LogLoad};

/// A correction or a backfill to run off the event path. A driver stores all that the node has done so far, hands the
/// job what it wants from the store, and runs it. The result goes to
/// [`Node::handle_history`](crate::Node::handle_history).
pub struct HistoryJob {
    pub(super) ticket: Ticket,
    pub(super) excerpt: Excerpt,
    /// None if the logs are only to be filled.
    pub(super) correction: Option<Correction>,
    pub(super) marks: Option<MarkLoad>,
    /// About how many readings it will hold.
    pub(super) size: usize,
}

/// Takes the stored marks of one instance's matches, oldest first.
pub struct MarkLoad {
    pub request: Name,
    pub key: Option<Name>,
    /// Those that end at other times are ignored.
    pub ends: RangeInclusive<Timestamp>,
    pub(super) marks: Vec<Mark>,
}

#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub instance: usize,
    pub number: u64,
}

pub struct HistoryAnswer {
    pub(super) ticket: Ticket,
    pub(super) outcome: Outcome,
}

pub(super) enum Outcome {
    Loaded(Excerpt),
    Corrected(Corrected, Vec<Mark>),
    Failed(String),
}

impl MarkLoad {
    pub fn add(&mut self, mark: Mark) {
        self.marks.extend(Some(mark).filter(|mark| self.ends.contains(&mark.end)));
    }

    /// Discards the marks loaded so far, which belong to an earlier request of this name.
    pub fn clear(&mut self) {
        self.marks.clear();
    }
}

impl HistoryJob {
    /// The data that the job needs from the store.
    pub fn loads(&mut self) -> (impl Iterator<Item = &mut LogLoad>, Option<&mut MarkLoad>) {
        (self.excerpt.loads(), self.marks.as_mut())
    }

    pub fn has_loads(&self) -> bool {
        self.excerpt.has_loads() || self.marks.is_some()
    }

    /// About how many readings it will hold.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The answer to give if it cannot be run. The node then tries again later.
    pub fn failure(&self, why: &str) -> HistoryAnswer {
        HistoryAnswer { ticket: self.ticket, outcome: Outcome::Failed(why.into()) }
    }

    pub fn run(mut self) -> HistoryAnswer {
        self.excerpt.finish();
        let marks = self.marks.map(|load| load.marks).unwrap_or_default();
        let outcome = match self.correction {
            Some(correction) => Outcome::Corrected(correction.run(&self.excerpt), marks),
            None => Outcome::Loaded(self.excerpt),
        };
        HistoryAnswer { ticket: self.ticket, outcome }
    }
}
