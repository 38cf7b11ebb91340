//! The instances that have something to do.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use eventloom_model::Timestamp;

#[derive(Default)]
pub(crate) struct Agenda {
    /// Those that may have instants to close.
    pub ready: Vec<usize>,
    /// Those that will have, by the time of the node's clock.
    pub timers: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// Those with a trigger, by seniority, so that a reused one is reviewed before its users.
    pub triggered: BTreeSet<(u32, usize)>,
    /// Those whose alarms may have changed.
    pub dirty: Vec<usize>,
    /// Those whose watermarks wait for readings that are on their way.
    pub held: BTreeSet<usize>,
}
