//! Branching: the yes-or-no questions that split a node, and which one to ask.

use crate::region::highest;
use crate::relaxation::{Duals, Item, Relaxation};
use crate::state::State;

#[derive(Clone, Copy)]
pub enum Question {
    /// Does the bottleneck metric cost less than this?
    Below {
        metric: usize,
        level: f64,
    },
    Class(usize),
    Part(usize),
    Member(usize),
}

impl Question {
    pub fn answer(self, state: &mut State, yes: bool) {
        let region = state.region;
        match (self, yes) {
            (Self::Below { metric, level }, true) => {
                for position in 0..state.unsettled().len() {
                    let members = region.members_of(state.unsettled()[position]);
                    region.market.budget.add(members.len());
                    members
                        .filter(|&m| region.members[m].levels[metric] >= level)
                        .for_each(|m| state.ban_member(m));
                }
            }
            (Self::Below { metric, level }, false) => state.paid.levels[metric] = level,
            (Self::Class(class), true) => state.open(class),
            (Self::Class(class), false) => state.layout.parts_of(class).for_each(|part| state.ban_part(part)),
            (Self::Part(part), true) => state.take(part),
            (Self::Part(part), false) => state.ban_part(part),
            (Self::Member(member), true) => {
                let class = region.members[member].class;
                state.open(class);
                region
                    .members_of(class)
                    .filter(|&other| other != member)
                    .for_each(|other| state.ban_member(other));
            }
            (Self::Member(member), false) => state.ban_member(member),
        }
    }

    /// Picks the question on which the bound is weakest. The relaxation must have been evaluated at these duals.
    pub fn choose(state: &State, relaxation: &Relaxation, duals: &Duals) -> Option<Self> {
        state.region.market.budget.add(relaxation.size());
        level(state, relaxation)
            .or_else(|| shared_class(relaxation))
            .or_else(|| part(state, relaxation, duals))
            .or_else(|| member(relaxation, duals))
    }

    /// The undecided member of the lowest rank, so that of several tied covers the best comes first.
    pub fn by_rank(state: &State, relaxation: &Relaxation) -> Option<Self> {
        let undecided = relaxation.items.iter().filter(|item| !item.open || item.members.len() > 1);
        let members = undecided.flat_map(|item| &relaxation.members[item.members.clone()]);
        members.min_by_key(|&&member| state.region.members[member].rank).map(|&member| Self::Member(member))
    }
}

/// Halves the distance between the level that is paid for and the one that the relaxation's choice has.
fn level(state: &State, relaxation: &Relaxation) -> Option<Question> {
    let levels = |member: usize| state.region.members[member].levels;
    let chosen = relaxation.items.iter().filter(|item| item.is_chosen());
    let paid = state.paid.levels;
    let used = chosen.fold(paid, |used, item| highest(used, levels(relaxation.members[item.cheapest])));
    if used == paid {
        return None;
    }
    let metric = usize::from(used[1] - paid[1] > used[0] - paid[0]);
    let middle = paid[metric].midpoint(used[metric]);
    let above =
        relaxation.members.iter().map(|&member| levels(member)[metric]).filter(|&level| level > middle);
    Some(Question::Below { metric, level: above.fold(used[metric], f64::min) })
}

/// A class that pays once for several parts. Until it is decided, the bound spreads its cost too thin.
fn shared_class(relaxation: &Relaxation) -> Option<Question> {
    let shared = relaxation.items.iter().filter(|item| !item.open && item.parts.len() > 1);
    lowest(shared.map(|item| (item.price - item.reward, Question::Class(item.class))))
}

/// The most promising part for the slot that has the fewest.
fn part(state: &State, relaxation: &Relaxation, duals: &Duals) -> Option<Question> {
    let slot = relaxation.slots.iter().copied().min_by_key(|&slot| (state.choices(slot), slot))? as u32;
    let parts = relaxation.items.iter().flat_map(|item| item.parts.clone().map(move |part| (item, part)));
    let holders =
        parts.filter(|&(_, part)| relaxation.cells[relaxation.parts[part].1.clone()].contains(&slot));
    lowest(holders.map(|(item, part)| {
        let price = if item.open { 0.0 } else { item.price };
        (price - relaxation.reward(part, duals), Question::Part(relaxation.parts[part].0))
    }))
}

/// The cheapest member of the class in which the choice is closest.
fn member(relaxation: &Relaxation, duals: &Duals) -> Option<Question> {
    let regret = |item: &Item| {
        let others =
            |member| if member == item.cheapest { f64::INFINITY } else { relaxation.price(member, duals) };
        Relaxation::least(item, others) - item.price
    };
    let undecided = relaxation.items.iter().filter(|item| item.members.len() > 1);
    lowest(undecided.map(|item| (regret(item), Question::Member(relaxation.members[item.cheapest]))))
}

fn lowest(scored: impl Iterator<Item = (f64, Question)>) -> Option<Question> {
    scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, question)| question)
}
