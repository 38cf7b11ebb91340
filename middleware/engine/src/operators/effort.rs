//! What a `where` may spend on one instant. Its search can take a power of the window's size, and holds up the node.

use eventloom_model::Timestamp;

/// Choices of an event for an operand, at one instant.
const MOST_TRIES: usize = 1_000_000;
/// What is left after a run of failures, and what each instant with an answer earns back.
const FEWEST_TRIES: usize = 2_000;
/// A try counts once more for each so many operands and labels that it looks at.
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

    /// Going through the events that are `held` is free, so two operands always get their answer.
    pub fn grant(&self, held: usize) -> Tries {
        Tries(self.allowance / self.cost + 4 * held)
    }

    /// Whether the search was finished. Each that was not halves the allowance, so a hopeless one soon costs little.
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
    /// False once they have run out.
    #[inline]
    pub fn spend(&mut self) -> bool {
        self.0 = self.0.saturating_sub(1);
        self.0 > 0
    }

    pub fn are_spent(&self) -> bool {
        self.0 == 0
    }
}
