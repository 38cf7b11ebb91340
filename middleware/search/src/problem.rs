//! The search's input and output.

use eventloom_model::{Bound, Quality, Utility};

/// A cover is a set of [`Pick`]s that fills every slot. Its quality is the fold over its *distinct*
/// candidates, and its cost is the utility's cost of that quality plus those candidates' penalties.
///
/// Among covers of equal cost the best has the fewest candidates that are not `current`, then the
/// fewest candidates, then the lowest sorted list of ranks.
#[derive(Clone, Debug)]
pub struct Problem {
    pub slots: usize,
    /// For each class of interchangeable candidates, the parts that any one of them can fill.
    pub classes: Vec<Vec<Part>>,
    pub candidates: Vec<Candidate>,
    pub bounds: Vec<Bound>,
    pub utility: Utility,
}

/// Some slots that one use of a candidate fills.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part {
    /// Sorted, and never empty.
    pub slots: Vec<u32>,
    /// Two picked parts may share a slot only if both overlap, as subsets of an `all` do.
    pub overlaps: bool,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub class: usize,
    pub quality: Quality,
    /// Zero, except to make a candidate the last resort.
    pub penalty: f64,
    /// Whether the running plan has it.
    pub current: bool,
    /// Its place when all are sorted by id.
    pub rank: u32,
}

/// One use of a candidate. It may be used for several of its class's parts, and counts once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pick {
    pub candidate: usize,
    pub part: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Exact within the budget, else genetic.
    #[default]
    Auto,
    Exact,
    Genetic,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub method: Method,
    pub seed: u64,
    /// Give up after this many steps in all, in place of the method's own budget. A step is about
    /// one look at one candidate.
    pub budget: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The best cover found that meets the bounds. Each pick fills a slot that no other does.
    pub picks: Option<Vec<Pick>>,
    /// That no cover costs less or, with no picks, that none meets the bounds.
    pub proven: bool,
    /// Whether the genetic search ran.
    pub genetic: bool,
    pub steps: u64,
}
