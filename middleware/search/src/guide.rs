//! Builds covers greedily, with a relaxation's duals as the guide to what is cheap.

use crate::draft::{Cover, Draft};
use crate::region::{Levels, Weights, highest};
use crate::relaxation::{Duals, Objective, Relaxation};
use crate::state::State;
use crate::tune::tune;

/// A fill gives up after it has had to push parts out this often, and once more for each slot.
const EVICTIONS: usize = 8;

#[derive(Clone, Copy)]
pub struct Guide<'a> {
    /// What it has banned stays out.
    pub state: &'a State<'a>,
    pub objective: Objective,
    pub rewards: &'a [f64],
    pub charges: Weights,
    /// A member pays for being above these.
    pub levels: Levels,
}

impl<'a> Guide<'a> {
    pub fn new(state: &'a State<'a>, duals: &'a Duals, objective: Objective) -> Self {
        Self { state, objective, rewards: &duals.rewards, charges: duals.charges, levels: state.paid.levels }
    }

    /// Charges more for every bound, by this many times what a cover costs. The duals alone give no
    /// reason to spare a bound where all costs are equal.
    pub fn cautious(mut self, factor: f64) -> Self {
        let cost =
            self.rewards.iter().fold(self.state.paid.cost - self.state.region.offset, |sum, r| sum + r.abs());
        self.charges = self.charges.map(|charge| charge + factor * cost.max(1e-3));
        self
    }

    #[inline]
    fn price(&self, member: usize) -> f64 {
        let region = self.state.region;
        let member = &region.members[member];
        let charges = member.weights.iter().zip(&self.charges).take(region.rows);
        charges.fold(self.objective.of(member) + member.excess(&self.levels), |sum, (w, charge)| {
            sum + w * charge
        })
    }

    /// The class's cheapest live member, and its price.
    #[inline]
    pub fn cheapest(&self, class: usize) -> Option<(usize, f64)> {
        self.state.region.market.budget.add(3 * self.state.region.members_of(class).len());
        let priced = self.state.live_members(class).map(|member| (member, self.price(member)));
        priced.reduce(|best, next| if next.1 < best.1 { next } else { best })
    }

    /// What the part would cost for each empty slot that it fills, less the rewards, and how many those are.
    pub fn score(&self, draft: &Draft, part: usize) -> Option<(f64, usize)> {
        let layout = self.state.layout;
        let placed = layout.parts[part];
        let price = if self.state.is_open(placed.class) || draft.member_of(placed.class).is_some() {
            0.0
        } else {
            // A class with several parts may well fill the others too.
            self.cheapest(placed.class)?.1 * placed.slots.len() as f64 / layout.span(placed.class) as f64
        };
        self.state.region.market.budget.add(4 + 2 * placed.slots.len());
        let empty = placed.slots().filter(|&slot| draft.is_empty(slot));
        let (reward, count) =
            empty.fold((0.0, 0), |(sum, count), slot| (sum + self.rewards[slot], count + 1));
        Some(((price - reward) / count.max(1) as f64, count))
    }

    /// Fills each hole with the best of its `options`, by a score that `noise` is added to. If none
    /// fits, one is forced in. False if that leads nowhere.
    pub fn fill<I: Iterator<Item = usize>>(
        &self,
        draft: &mut Draft,
        options: impl Fn(usize) -> I,
        mut noise: impl FnMut() -> f64,
    ) -> bool {
        let (layout, budget) = (self.state.layout, self.state.region.market.budget);
        let mut evictions = 0;
        while let Some(slot) = draft.hole() {
            let mut best: Option<(f64, usize, usize)> = None;
            for part in options(slot).filter(|&part| !self.state.is_banned(part) && draft.fits(part)) {
                let Some((score, count)) = self.score(draft, part) else { continue };
                let score = score + noise();
                if best.is_none_or(|(least, most, _)| score < least || score == least && count > most) {
                    best = Some((score, count, part));
                }
            }
            budget.add(options(slot).size_hint().1.unwrap_or(0));
            let part = best.map(|(_, _, part)| part).or_else(|| {
                evictions += 1;
                let allowed = || layout.holders(slot).filter(|&part| !self.state.is_banned(part));
                budget.add(layout.holders(slot).len());
                // Taking turns keeps two parts from pushing each other out for ever.
                allowed().nth((evictions + noise().to_bits() as usize % 1024) % allowed().count().max(1))
            });
            let Some(part) = part.filter(|_| evictions <= EVICTIONS + layout.slots && !budget.is_spent())
            else {
                return false;
            };
            let class = layout.parts[part].class;
            let Some(member) = draft.member_of(class).or_else(|| Some(self.cheapest(class)?.0)) else {
                return false;
            };
            if best.is_some() {
                draft.add(part, member);
            } else {
                draft.force(part, member, |_| false);
            }
        }
        true
    }

    /// A cover close to what the relaxation chose when it was last evaluated.
    pub fn round(mut self, relaxation: &Relaxation, draft: &mut Draft) -> Option<Cover> {
        let (region, layout) = (self.state.region, self.state.layout);
        draft.restart(self.state);
        let mut chosen = Vec::new();
        for item in relaxation.items.iter().filter(|item| item.is_chosen()) {
            let member = relaxation.members[item.cheapest];
            self.levels = highest(self.levels, region.members[member].levels);
            if item.open {
                draft.set_member(member);
            } else if item.parts.len() == 1 {
                chosen.push((item.share(), relaxation.parts[item.parts.start].0, member));
            }
        }
        chosen.sort_by(|a, b| a.0.total_cmp(&b.0));
        region.market.budget.add_sort(chosen.len());
        for (_, part, member) in chosen {
            if layout.parts[part].slots().all(|slot| draft.is_empty(slot) || self.state.is_filled(slot))
                && draft.fits(part)
            {
                draft.add(part, member);
            }
        }
        self.fill(draft, |slot| layout.holders(slot), || 0.0).then(|| self.finish(draft))
    }

    /// A cover that spares the bounds, almost whatever that costs.
    pub fn lightest(self, draft: &mut Draft) -> Option<Cover> {
        draft.restart(self.state);
        let filled = self.cautious(100.0).fill(draft, |slot| self.state.layout.holders(slot), || 0.0);
        filled.then(|| self.finish(draft))
    }

    /// The draft's cover, with its members tuned to the bounds.
    pub fn finish(&self, draft: &mut Draft) -> Cover {
        let mut cover = draft.finish();
        tune(self.state, self.objective, &mut cover.members);
        cover
    }
}
