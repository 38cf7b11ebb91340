//! The work budget of a `where` for one instant. Its search is polynomial in the window's size, and blocks the node.

use eventloom_model::Timestamp;

/// The maximum number of tries at one instant. A try is one choice of an event for an operand.
const MOST_TRIES: usize = 1_000_000;
/// The minimum budget after repeated failures, and the amount that each successful instant restores.
const FEWEST_TRIES: usize = 2_000;
/// A try costs one more for every this many operands and labels that it examines.
const TERMS_PER_TRY: usize = 32;

pub(crate) struct Effort {
    allowance: usize,
    cost: usize,
    /// The instants that got no answer.
    pub failures: Vec<Timestamp>,
}

/// Counts down during one search.
pub(crate) struct Tries(usize);

impl Effort {
    pub const EXCUSE: &str = "a `where` has too many rows of events to try; narrow its window, \
        or test fewer labels at once";

    pub fn new(terms: usize) -> Self {
        Self { allowance: MOST_TRIES, cost: 1 + terms / TERMS_PER_TRY, failures: Vec::new() }
    }

    /// Grants the budget for one search. Scanning the `held` events is free, so a search of two operands always
    /// finishes.
    pub fn grant(&self, held: usize) -> Tries {
        Tries(self.allowance / self.cost + 4 * held)
    }

    /// Returns whether the search finished. Each unfinished one halves the budget, so a hopeless search soon costs
    /// little.
    pub fn settle(&mut self, now: Timestamp, tries: Tries) -> bool {
        if tries.0 == 0 {
            self.allowance = (self.allowance / 2).max(FEWEST_TRIES);
            self.failures.push(now);
        } else {
            self.allowance = (self.allowance + FEWEST_TRIES).min(MOST_TRIES);
        }
        tries.0 > 0
    }
}

impl Tries {
    /// Uses one try. False once they have run out.
    #[inline]
    pub fn spend(&mut self) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 > 0
    }

    pub fn are_spent(&self) -> bool {
        self.0 == 0
    }
}
