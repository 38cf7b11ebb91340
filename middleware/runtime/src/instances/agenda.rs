//! The instances that have pending work.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use eventloom_model::Timestamp;

#[derive(Default)]
pub(crate) struct Agenda {
    /// The instances that may have instants to close.
    pub ready: Vec<usize>,
    /// The instances that will have some, by the node's time at which they are due.
    pub timers: BinaryHeap<Reverse<(Timestamp, usize)>>,
    /// The instances with a trigger, by seniority, so that a reused one is reviewed before its users.
    pub triggered: BTreeSet<(u32, usize)>,
    /// The instances whose alarms may have changed.
    pub dirty: Vec<usize>,
    /// The instances whose watermarks wait for readings that are on their way.
    pub held: BTreeSet<usize>,
}
