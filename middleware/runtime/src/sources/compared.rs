//! The comparison state of a column that has equivalents.

use std::collections::VecDeque;
use std::ops::Range;

use eventloom_model::{Conversion, Duration, Name, ServiceId, Timestamp};

use crate::comparison::reference::Pairs;
use crate::comparison::vote::Vote;

/// This many of the latest filled gaps, rules and outvotes are kept.
const MOST_KEPT: usize = 32;

/// The part that is stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    /// Measured, for a service that declares none.
    pub period: Option<Duration>,
    pub vote: Vote,
    /// The last of its readings that has been voted on, and the last time that has been paired with the reference.
    pub voted: Option<Timestamp>,
    pub paired: Option<Timestamp>,
    pub disagrees_with: Option<Name>,
    /// The reference that the pairs are with.
    pub reference: Option<Name>,
    pub pairs: Pairs,
    /// How many readings its stand-ins have supplied in its place.
    pub filled: u64,
    /// Oldest first.
    pub fills: VecDeque<Fill>,
    /// Oldest first.
    pub fill_rules: VecDeque<FillRule>,
}

/// How the gaps that begin at a time or later are filled. It is kept, as periods and accuracies change.
#[derive(Clone, Debug, PartialEq)]
pub struct FillRule {
    pub from: Timestamp,
    pub period: Option<Duration>,
    /// The first choice first.
    pub stand_ins: Vec<Name>,
}

/// The readings that one stand-in has supplied for one gap.
#[derive(Clone, Debug, PartialEq)]
pub struct Fill {
    pub first: Timestamp,
    pub last: Timestamp,
    pub service: Name,
    pub readings: u32,
}

/// A stretch of event time in which a column's readings do not count.
#[derive(Clone, Debug, PartialEq)]
pub struct Outvote {
    /// From when it began to diverge. It ends at `Timestamp::MAX` until the column is reinstated.
    pub times: Range<Timestamp>,
    /// The time of its latest reading when that was decided. The matches emitted up to then are kept.
    pub decided: Timestamp,
    pub by: Vec<Name>,
    /// How much more it read than they did, in its own unit. None for text.
    pub difference: Option<f64>,
}

#[derive(Clone, Default)]
pub(crate) struct Compared {
    pub kept: Comparison,
    /// The equivalents that it is compared with, references first.
    pub peers: Vec<Peer>,
    pub tolerance: Option<f64>,
    pub calibrates: bool,
}

/// An equivalent column.
#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub service: ServiceId,
    pub column: usize,
    /// Converts to the unit of the column that it is a peer of.
    pub conversion: Conversion,
    pub is_reference: bool,
}

impl Comparison {
    /// Records a fill, merging it into the last one if it follows that by less than `near`.
    pub(crate) fn add_fill(&mut self, fill: Fill, near: Duration) {
        self.filled += u64::from(fill.readings);
        match self.fills.back_mut() {
            Some(last)
                if last.service == fill.service && (last.last..last.last + near).contains(&fill.first) =>
            {
                (last.last, last.readings) = (fill.last, last.readings + fill.readings)
            }
            _ => keep_latest(&mut self.fills, fill),
        }
    }

    /// Adds a fill rule. Returns false if that rule is already in force.
    pub(crate) fn add_fill_rule(&mut self, rule: FillRule) -> bool {
        let is_same = |last: &FillRule| (last.period, &last.stand_ins) == (rule.period, &rule.stand_ins);
        let is_new = !self.fill_rules.back().is_some_and(is_same);
        if is_new {
            keep_latest(&mut self.fill_rules, rule);
        }
        is_new
    }
}

pub(super) fn keep_latest<T>(kept: &mut VecDeque<T>, latest: T) {
    kept.push_back(latest);
    kept.drain(..kept.len().saturating_sub(MOST_KEPT));
}
