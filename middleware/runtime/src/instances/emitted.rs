//! The matches that an instance has emitted lately, each in its current revision.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use eventloom_model::{Name, Timestamp, Value};
use siphasher::sip::SipHasher13;

use super::spans::Span;

/// What is kept of a match, to tell whether a later evaluation finds the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub end: Timestamp,
    /// Distinguishes a query's row from the others of its instant. Zero for a pattern's match.
    pub row: u64,
    /// The revision, from 1. Zero if it is not known, and then the match is never corrected.
    pub revision: u32,
    /// A hash of its start and its values. Zero if it has been withdrawn.
    pub digest: u32,
}

impl Mark {
    pub fn is_withdrawn(&self) -> bool {
        self.revision != 0 && self.digest == 0
    }

    /// Whether a match with this digest, or with zero a withdrawal, would be a correction of it.
    pub(crate) fn differs_from(&self, digest: u32) -> bool {
        self.revision != 0 && self.digest != digest
    }
}

/// Hashes a match's start and values, never to zero. Plans differ in the order of their labels, and in whether they
/// include the unknown ones.
pub(crate) fn digest(start: Timestamp, values: &[(Name, Value)]) -> u32 {
    fn hash(item: impl Hash) -> u64 {
        let mut hasher = SipHasher13::new();
        item.hash(&mut hasher);
        hasher.finish()
    }
    let known = values.iter().filter(|(_, value)| value.is_known());
    (known.map(hash).fold(hash(start.0), u64::wrapping_add) as u32).max(1)
}

pub(crate) struct Emitted {
    /// When sorted, they are ordered by end and row, with no duplicates. Otherwise a match's last mark counts.
    marks: VecDeque<Mark>,
    is_sorted: bool,
    /// Up to this instant, only the store knows what was emitted.
    forgotten: Timestamp,
}

impl Default for Emitted {
    fn default() -> Self {
        Self { marks: VecDeque::new(), is_sorted: true, forgotten: Timestamp::MIN }
    }
}

impl Emitted {
    #[inline]
    pub fn record(&mut self, mark: Mark) {
        self.is_sorted &= self.marks.back().is_none_or(|last| (last.end, last.row) < (mark.end, mark.row));
        self.marks.push_back(mark);
    }

    #[inline]
    fn sorted(&mut self) -> &VecDeque<Mark> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            let mut marks = Vec::from(std::mem::take(&mut self.marks));
            marks.sort_by_key(|mark| (mark.end, mark.row));
            marks.dedup_by(|later, earlier| {
                let is_same = (later.end, later.row) == (earlier.end, earlier.row);
                *earlier = if is_same { *later } else { *earlier };
                is_same
            });
            self.marks = marks.into();
        }
        &self.marks
    }

    /// The marks within a span, sorted.
    pub fn within(&mut self, span: Span) -> impl Iterator<Item = Mark> {
        let marks = self.sorted();
        let later = marks.range(marks.partition_point(|mark| mark.end < *span.start())..);
        later.take_while(move |mark| mark.end <= *span.end()).copied()
    }

    /// Whether it is sure that no match has ever ended at an instant.
    pub fn has_none_at(&mut self, end: Timestamp) -> bool {
        end > self.forgotten && self.within(end..=end).next().is_none()
    }

    /// The earliest instant at which a match may have been emitted.
    pub fn earliest(&mut self) -> Timestamp {
        let first = self.sorted().front().map_or(Timestamp::MAX, |mark| mark.end);
        if self.forgotten == Timestamp::MIN { first } else { Timestamp::MIN }
    }

    pub fn latest(&mut self) -> Timestamp {
        self.sorted().back().map_or(Timestamp::MIN, |mark| mark.end)
    }

    #[inline]
    pub fn forgotten(&self) -> Timestamp {
        self.forgotten
    }

    pub fn forget_through(&mut self, time: Timestamp) {
        self.forgotten = self.forgotten.max(time);
    }

    /// Forgets those that end before `oldest`, and all but the `most` latest, but none from `needed` on.
    #[inline]
    pub fn trim(&mut self, oldest: Timestamp, most: usize, needed: Timestamp) {
        let is_spare = |marks: &VecDeque<Mark>| {
            marks
                .front()
                .is_some_and(|first| first.end < needed && (first.end < oldest || marks.len() > most))
        };
        if !is_spare(&self.marks) {
            return;
        }
        self.sorted();
        while is_spare(&self.marks)
            && let Some(mark) = self.marks.pop_front()
        {
            self.forgotten = self.forgotten.max(mark.end);
        }
    }
}
