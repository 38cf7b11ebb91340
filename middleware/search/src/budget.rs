//! Counts work in steps, so that a budget gives the same result on every machine.

use std::cell::Cell;

/// A limit on search steps. Loops check it between passes over the problem, so a search stops within one pass of it.
#[derive(Default)]
pub struct StepBudget {
    steps: Cell<u64>,
    limit: Cell<u64>,
}

impl StepBudget {
    #[inline]
    pub fn add(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps as u64);
    }

    pub fn add_sort(&self, length: usize) {
        self.add(2 * length * length.max(1).ilog2() as usize);
    }

    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    pub fn stop_at(&self, limit: u64) {
        self.limit.set(limit);
    }

    pub fn left(&self) -> u64 {
        self.limit.get().saturating_sub(self.steps.get())
    }

    pub fn is_spent(&self) -> bool {
        self.left() == 0
    }
}
