//! Rules out, at one node, the members and parts that no good cover can have.

use crate::region::highest;
use crate::relaxation::{Duals, Objective, Relaxation};
use crate::state::State;

/// Bans the members that would break a bound even if all else were at its lightest. False if
/// every cover breaks one. `shares` is a buffer with an entry for each slot.
pub fn by_bounds(state: &mut State, relaxation: &Relaxation, shares: &mut [f64]) -> bool {
    for row in 0..relaxation.rows {
        state.region.market.budget.add(2 * relaxation.size());
        let weight = |member| relaxation.weight(member, row);
        let slack = relaxation.room[row] - relaxation.spread(shares, weight) + 1e-15;
        if slack < 0.0 {
            return false;
        }
        for item in relaxation.items.iter().filter(|item| item.members.clone().any(|m| weight(m) > slack)) {
            let counted = if item.open {
                Relaxation::least(item, weight)
            } else {
                relaxation.cells_of(item).iter().map(|&slot| shares[slot as usize]).sum()
            };
            for member in item.members.clone().filter(|&member| weight(member) - counted > slack) {
                state.ban_member(relaxation.members[member]);
            }
        }
    }
    true
}

/// Raises the bottleneck levels to what every cover must reach. Returns how much they may yet rise.
pub fn by_levels(state: &mut State, relaxation: &Relaxation, floors: &mut [f64]) -> f64 {
    let members = &state.region.members;
    let top = relaxation.members.iter().fold([0.0; 2], |top, &member| highest(top, members[member].levels));
    for (metric, level) in state.paid.levels.iter_mut().enumerate().filter(|(m, level)| top[*m] > **level) {
        state.region.market.budget.add(relaxation.size());
        relaxation.slots.iter().for_each(|&slot| floors[slot] = f64::INFINITY);
        for item in &relaxation.items {
            let least = Relaxation::least(item, |member| members[relaxation.members[member]].levels[metric]);
            if item.open {
                *level = level.max(least);
            }
            relaxation
                .cells_of(item)
                .iter()
                .for_each(|&s| floors[s as usize] = floors[s as usize].min(least));
        }
        *level = relaxation.slots.iter().fold(*level, |level, &slot| level.max(floors[slot]));
    }
    top.iter().zip(state.paid.levels).map(|(top, level)| (top - level).max(0.0)).sum()
}

/// Bans whatever would raise the bound by `gap` or more, and opens what cannot be left out. The
/// relaxation must have been evaluated at these duals.
pub fn by_reduced_cost(
    state: &mut State,
    relaxation: &Relaxation,
    duals: &Duals,
    objective: Objective,
    gap: f64,
) {
    state.region.market.budget.add(relaxation.size());
    for item in &relaxation.items {
        let allowed = gap + item.share() + item.reward;
        for index in item.members.clone() {
            let member = relaxation.members[index];
            let excess = match objective {
                Objective::Cost => state.region.members[member].excess(&state.paid.levels),
                Objective::Ties(_) | Objective::Load(_) => 0.0,
            };
            // As a difference, so that the chosen member comes to exactly 0, however small the gap.
            if (relaxation.price(index, duals) - item.reward) - item.share() + excess >= gap {
                state.ban_member(member);
            }
        }
        for part in item.parts.clone() {
            let reward = relaxation.reward(part, duals);
            if reward < 0.0 && item.price - reward > allowed * (1.0 + 1e-14) {
                state.ban_part(relaxation.parts[part].0);
            }
        }
        if -item.share() >= gap {
            state.open(item.class);
        }
    }
}
