//! A lower bound for one node: the Lagrangian relaxation of what is left to decide.
//!
//! Each empty slot offers a reward to whatever fills it, and each bound charges for its weight. Every
//! class then decides alone whether it is worth taking. Any rewards and charges give a true bound.

use std::ops::Range;

use crate::region::{Member, ROWS, Weights};
use crate::state::State;

/// What a search minimises.
#[derive(Clone, Copy)]
pub enum Objective {
    Cost,
    /// The number of members, plus this much for each that is a change.
    Ties(f64),
    /// The load on one bound. Its least, within the other bounds, shows whether they can all be met.
    Load(usize),
}

#[derive(Clone, Default)]
pub struct Duals {
    /// For each slot. Empty until first used.
    pub rewards: Vec<f64>,
    pub charges: Weights,
}

/// The undecided classes, packed for many quick passes.
#[derive(Default)]
pub struct Relaxation {
    pub items: Vec<Item>,
    pub members: Vec<usize>,
    /// For each of `members`, its value under the objective and then its weights.
    terms: Vec<f64>,
    pub rows: usize,
    /// Each live part, and where its empty slots are in `cells`.
    pub parts: Vec<(usize, Range<usize>)>,
    pub cells: Vec<u32>,
    /// The empty slots.
    pub slots: Vec<usize>,
    /// For each slot, one more than the number of live parts that may share it, or 0 if it is not listed.
    sharers: Vec<u32>,
    /// The value of what is decided.
    pub base: f64,
    pub room: Weights,
    /// From the last evaluation: how far each slot is from being filled once, and each bound from being met.
    pub shortfalls: Vec<f64>,
    pub overloads: Weights,
}

pub struct Item {
    pub class: usize,
    pub open: bool,
    pub members: Range<usize>,
    pub parts: Range<usize>,
    /// From the last evaluation: the cheapest member with its charges, and the parts' rewards.
    pub cheapest: usize,
    pub price: f64,
    pub reward: f64,
}

impl Objective {
    #[inline]
    pub fn of(self, member: &Member) -> f64 {
        match self {
            Self::Cost => member.cost,
            Self::Load(row) => member.weights[row],
            Self::Ties(change) => 1.0 + if member.is_change { change } else { 0.0 },
        }
    }
}

impl Item {
    pub fn is_chosen(&self) -> bool {
        self.open || self.price < self.reward
    }

    /// What it adds to the bound.
    pub fn share(&self) -> f64 {
        if self.is_chosen() { self.price - self.reward } else { 0.0 }
    }
}

impl Relaxation {
    /// Loads the undecided classes from a state, which must have been propagated.
    pub fn load(&mut self, state: &State, objective: Objective) {
        let (region, layout) = (state.region, state.layout);
        self.sharers.resize(layout.slots, 0);
        self.shortfalls.resize(layout.slots, 0.0);
        self.slots.drain(..).for_each(|slot| self.sharers[slot] = 0);
        self.items.clear();
        self.members.clear();
        self.terms.clear();
        self.parts.clear();
        self.cells.clear();
        self.rows = region.rows;
        for &class in state.unsettled() {
            let (members, parts) = (self.members.len(), self.parts.len());
            for member in state.live_members(class) {
                self.members.push(member);
                self.terms.push(objective.of(&region.members[member]));
                self.terms.extend(region.members[member].weights[..region.rows].iter().copied());
            }
            for part in layout.parts_of(class).filter(|&part| state.is_live(part)) {
                let start = self.cells.len();
                for slot in layout.parts[part].slots().filter(|&slot| !state.is_filled(slot)) {
                    if self.sharers[slot] == 0 {
                        self.sharers[slot] = 1;
                        self.slots.push(slot);
                    }
                    self.sharers[slot] += u32::from(layout.parts[part].overlaps);
                    self.cells.push(slot as u32);
                }
                self.parts.push((part, start..self.cells.len()));
            }
            region.market.budget.add(region.members_of(class).len() + layout.parts_of(class).len());
            self.items.push(Item {
                class,
                open: state.is_open(class),
                members: members..self.members.len(),
                parts: parts..self.parts.len(),
                cheapest: members,
                price: 0.0,
                reward: 0.0,
            });
        }
        region.market.budget.add(2 * self.size());
        self.room = state.paid.load.map(|load| 1.0 - load);
        if let Objective::Load(row) = objective {
            // More than any cover needs, since an objective is not also charged for.
            self.room[row] = 2.0 * layout.classes() as f64;
        }
        self.rebase(state, objective);
    }

    pub fn rebase(&mut self, state: &State, objective: Objective) {
        let paid = &state.paid;
        self.base = match objective {
            Objective::Cost => paid.cost + paid.levels.iter().sum::<f64>(),
            Objective::Load(row) => paid.load[row],
            Objective::Ties(change) => paid.members as f64 + change * paid.changes as f64,
        };
    }

    /// The steps that one pass takes.
    pub fn size(&self) -> usize {
        10 + self.terms.len() + self.cells.len() + 2 * (self.items.len() + self.slots.len())
    }

    /// Whether it may be filled twice, in which case its reward must not be negative.
    pub fn is_shared(&self, slot: usize) -> bool {
        self.sharers[slot] > 2
    }

    pub fn value(&self, member: usize) -> f64 {
        self.terms[member * (self.rows + 1)]
    }

    pub fn weight(&self, member: usize, row: usize) -> f64 {
        self.terms[member * (self.rows + 1) + 1 + row]
    }

    #[inline]
    pub fn price(&self, member: usize, duals: &Duals) -> f64 {
        let terms = &self.terms[member * (self.rows + 1)..][..self.rows + 1];
        match *terms {
            [value, weight] => value + weight * duals.charges[0],
            _ => terms[1..].iter().zip(&duals.charges).fold(terms[0], |sum, (w, charge)| sum + w * charge),
        }
    }

    #[inline]
    pub fn reward(&self, part: usize, duals: &Duals) -> f64 {
        self.cells[self.parts[part].1.clone()]
            .iter()
            .fold(0.0, |sum, &slot| sum + duals.rewards[slot as usize])
    }

    /// The empty slots of all its parts, with repeats.
    pub fn cells_of(&self, item: &Item) -> &[u32] {
        match &self.parts[item.parts.clone()] {
            [] => &[],
            [(_, only)] => &self.cells[only.clone()],
            [(_, first), .., (_, last)] => &self.cells[first.start..last.end],
        }
    }

    /// The least of `measure` over an item's members.
    pub fn least(item: &Item, measure: impl Fn(usize) -> f64) -> f64 {
        item.members.clone().map(measure).fold(f64::INFINITY, f64::min)
    }

    /// Gives each empty slot the least that it can add to a sum of `measure`, if each class that is
    /// not open spreads its own evenly. Returns the least sum, with the open classes.
    pub fn spread(&self, shares: &mut [f64], measure: impl Fn(usize) -> f64) -> f64 {
        self.slots.iter().for_each(|&slot| shares[slot] = f64::INFINITY);
        let mut sum = 0.0;
        for item in &self.items {
            let (least, cells) = (Self::least(item, &measure), self.cells_of(item));
            let share = if item.open { 0.0 } else { least / cells.len().min(self.slots.len()) as f64 };
            sum += if item.open { least } else { 0.0 };
            cells.iter().for_each(|&slot| shares[slot as usize] = shares[slot as usize].min(share));
        }
        self.slots.iter().fold(sum, |sum, &slot| sum + shares[slot])
    }

    /// The least and the most that a cover can be worth, whatever the slots and the bounds.
    pub fn range(&self) -> (f64, f64) {
        self.items.iter().fold((self.base, self.base), |(least, most), item| {
            let own = if item.open { Self::least(item, |member| self.value(member)) } else { 0.0 };
            (least + own, most - Self::least(item, |member| -self.value(member)))
        })
    }

    /// Whether the objective is the same for all covers, so that its duals say nothing of the bounds.
    pub fn is_flat(&self) -> bool {
        let (least, most) = self.range();
        most <= least
    }

    /// The bound that these duals give, less what rounding may have added.
    pub fn evaluate(&mut self, duals: &Duals) -> f64 {
        let (mut bound, mut magnitude) = (0.0, 0.0);
        for &slot in &self.slots {
            self.shortfalls[slot] = 1.0;
            bound += duals.rewards[slot];
            magnitude += duals.rewards[slot].abs();
        }
        let mut overloads = [0.0; ROWS];
        for (row, overload) in overloads.iter_mut().enumerate().take(self.rows) {
            *overload = -self.room[row];
            bound -= duals.charges[row] * self.room[row];
            magnitude += duals.charges[row];
        }
        let (mut items, mut shortfalls) =
            (std::mem::take(&mut self.items), std::mem::take(&mut self.shortfalls));
        for item in &mut items {
            item.price = f64::INFINITY;
            for member in item.members.clone() {
                let price = self.price(member, duals);
                if price < item.price {
                    (item.cheapest, item.price) = (member, price);
                }
            }
            item.reward = item.parts.clone().fold(0.0, |sum, part| sum + self.reward(part, duals).max(0.0));
            if item.is_chosen() {
                bound += item.price - item.reward;
                for (row, overload) in overloads.iter_mut().enumerate().take(self.rows) {
                    *overload += self.weight(item.cheapest, row);
                }
                for part in item.parts.clone().filter(|&part| self.reward(part, duals) > 0.0) {
                    self.cells[self.parts[part].1.clone()]
                        .iter()
                        .for_each(|&slot| shortfalls[slot as usize] -= 1.0);
                }
            }
        }
        (self.items, self.shortfalls, self.overloads) = (items, shortfalls, overloads);
        self.base + bound - 2e-14 * magnitude
    }
}
