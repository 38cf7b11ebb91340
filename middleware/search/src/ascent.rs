//! Raises a relaxation's bound by subgradient steps on its duals.

use crate::region::{ROWS, Region};
use crate::relaxation::{Duals, Relaxation};

/// How much of the last direction a step keeps, against zigzags.
const MOMENTUM: f64 = 0.6;

/// The limits on one subgradient ascent.
#[derive(Clone, Copy, PartialEq)]
pub struct Effort {
    passes: usize,
    /// The stride halves after this many passes without a better bound.
    patience: usize,
    /// Stop once the stride is this small a share of the way to the goal.
    precision: f64,
}

impl Effort {
    pub const ROOT: Self = Self { passes: 120, patience: 5, precision: 0.01 };
    pub const NODE: Self = Self { passes: 16, patience: 3, precision: 0.2 };
    pub const NONE: Self = Self { passes: 0, patience: 0, precision: 0.0 };

    pub fn at_most(self, passes: usize) -> Self {
        Self { passes: self.passes.min(passes), ..self }
    }
}

/// Buffers that last from one node to the next.
#[derive(Default)]
pub struct Ascent {
    direction: Vec<f64>,
    best_rewards: Vec<f64>,
}

impl Ascent {
    /// Moves the duals towards a bound of `goal`. Leaves the relaxation evaluated at the best that it
    /// found, and returns that bound.
    pub fn run(
        &mut self,
        region: &Region,
        relaxation: &mut Relaxation,
        duals: &mut Duals,
        goal: f64,
        effort: Effort,
    ) -> f64 {
        let budget = region.market.budget;
        for &slot in relaxation.slots.iter().filter(|&&slot| relaxation.is_shared(slot)) {
            duals.rewards[slot] = duals.rewards[slot].max(0.0);
        }
        budget.add(relaxation.size());
        let mut bound = relaxation.evaluate(duals);
        let (mut best, mut best_charges) = (bound, duals.charges);
        self.keep(relaxation, duals);
        self.direction.clear();
        self.direction.resize(relaxation.slots.len(), 0.0);
        let mut charging = [0.0; ROWS];

        // A last resort's penalty can put the goal far above anything that the duals should reach.
        let own = bound - relaxation.base;
        let mut stride = if own > 0.0 { (2.0 * (goal - bound)).min(own) } else { goal - bound };
        // With no empty slots only the charges move, and one or two of those need little patience.
        let patience = if relaxation.slots.is_empty() && relaxation.rows == 1 { 1 } else { effort.patience };
        let mut failures = 0;
        for _ in 0..effort.passes {
            if best >= goal || budget.is_spent() {
                break;
            }
            if !self.step(region, relaxation, duals, &mut charging, best + stride - bound) {
                break;
            }
            budget.add(relaxation.size());
            bound = relaxation.evaluate(duals);
            if bound > best {
                if bound - best > 0.5 * stride {
                    stride = (2.0 * stride).min(2.0 * (goal - bound));
                }
                (best, best_charges, failures) = (bound, duals.charges, 0);
                self.keep(relaxation, duals);
            } else {
                failures += 1;
                if failures >= patience {
                    (stride, failures) = (0.5 * stride, 0);
                    if stride < effort.precision * (goal - best).min(0.05 * (best - relaxation.base).abs()) {
                        break;
                    }
                }
            }
        }
        if bound != best {
            relaxation
                .slots
                .iter()
                .zip(&self.best_rewards)
                .for_each(|(&slot, &kept)| duals.rewards[slot] = kept);
            duals.charges = best_charges;
            budget.add(relaxation.size());
            relaxation.evaluate(duals);
        }
        best
    }

    fn keep(&mut self, relaxation: &Relaxation, duals: &Duals) {
        self.best_rewards.clear();
        self.best_rewards.extend(relaxation.slots.iter().map(|&slot| duals.rewards[slot]));
    }

    /// One step that would raise the bound by `rise` if it were linear. False at the top.
    fn step(
        &mut self,
        region: &Region,
        relaxation: &Relaxation,
        duals: &mut Duals,
        charging: &mut [f64; ROWS],
        rise: f64,
    ) -> bool {
        let momentum = if relaxation.slots.is_empty() && relaxation.rows == 1 { 0.0 } else { MOMENTUM };
        let (mut norm, mut steepness, mut shortfall) = (0.0, 0.0, 0.0);
        for (&slot, direction) in relaxation.slots.iter().zip(&mut self.direction) {
            let mut slope = relaxation.shortfalls[slot];
            shortfall += slope;
            if slope < 0.0 && duals.rewards[slot] <= 0.0 && relaxation.is_shared(slot) {
                slope = 0.0;
            }
            *direction = slope + momentum * *direction;
            norm += *direction * *direction;
            steepness += slope * slope;
        }
        // A higher charge makes every part dearer, so it carries the rewards up by an average slot's
        // weight. Without that, the two would have to creep along a narrow ridge in turns.
        let slots = region.market.layout.slots as f64;
        let damping = 1.0 / (0.5 * relaxation.slots.len().max(2) as f64);
        for (row, direction) in charging.iter_mut().enumerate().take(relaxation.rows) {
            let mut slope = relaxation.overloads[row] * slots + shortfall;
            if slope < 0.0 && duals.charges[row] <= 0.0 {
                slope = 0.0;
            }
            *direction = slope + momentum * *direction;
            norm += damping * *direction * *direction;
            steepness += damping * slope * slope;
        }
        let length = rise / norm.max(steepness);
        if steepness < 1e-18 || !length.is_finite() {
            return false;
        }
        let mut lift = 0.0;
        for (charge, direction) in duals.charges.iter_mut().zip(charging).take(relaxation.rows) {
            let raised = (*charge + length * damping * *direction * slots).max(0.0);
            lift += (raised - *charge) / slots;
            *charge = raised;
        }
        for (&slot, direction) in relaxation.slots.iter().zip(&self.direction) {
            let reward = duals.rewards[slot] + length * direction + lift;
            duals.rewards[slot] = if relaxation.is_shared(slot) { reward.max(0.0) } else { reward };
        }
        true
    }
}

/// Duals to start from: each slot's least share of a value, and no charges.
pub fn first_duals(region: &Region, relaxation: &Relaxation) -> Duals {
    let mut rewards = vec![0.0; region.market.layout.slots];
    relaxation.spread(&mut rewards, |member| relaxation.value(member));
    region.market.budget.add(relaxation.size());
    Duals { rewards, charges: [0.0; ROWS] }
}
