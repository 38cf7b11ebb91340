//! Swaps a cover's members within their classes: first to meet the bounds, then to trade the remaining slack for a
//! lower cost.

use crate::region::{Levels, Member, Weights, overload};
use crate::relaxation::Objective;
use crate::state::State;

/// The maximum number of repair rounds. With several bounds, fixing one can break another.
const REPAIRS: usize = 3;

pub fn tune(state: &State, objective: Objective, members: &mut [usize]) {
    let region = state.region;
    let mut tuning =
        Tuning { state, objective, levels: region.levels(members), load: region.load(members), members };
    for _ in 0..REPAIRS.min(region.rows + 1) {
        if overload(&tuning.load) > 0.0 {
            tuning.repair();
        }
    }
    if overload(&tuning.load) == 0.0 {
        tuning.save();
    }
}

struct Tuning<'a> {
    state: &'a State<'a>,
    objective: Objective,
    levels: Levels,
    load: Weights,
    members: &'a mut [usize],
}

impl Tuning<'_> {
    /// Takes the swaps that relieve the broken bounds most for their cost.
    fn repair(&mut self) {
        let broken = self.load.map(|load| if load > 1.0 { 1.0 } else { 0.0 });
        let swaps = self.swaps(|old, new| {
            let overload: f64 =
                (0..broken.len()).map(|row| broken[row] * (old.weights[row] - new.weights[row])).sum();
            (overload > 0.0).then(|| (self.cost(new) - self.cost(old)) / overload)
        });
        for (_, position, member) in swaps {
            let load = self.load_with(position, member);
            if overload(&load) < overload(&self.load) {
                (self.load, self.members[position]) = (load, member);
            }
            if overload(&self.load) == 0.0 {
                return;
            }
        }
    }

    /// Takes the swaps that save most for their weight, as long as they fit.
    fn save(&mut self) {
        let swaps = self.swaps(|old, new| {
            let saving = self.cost(old) - self.cost(new);
            let mut load = self.load;
            let mut burden = 0.0;
            for (row, load) in
                load.iter_mut().enumerate().take(self.state.region.rows).filter(|_| saving > 0.0)
            {
                *load += new.weights[row] - old.weights[row];
                burden += (new.weights[row] - old.weights[row]).max(0.0);
            }
            (saving > 0.0 && overload(&load) == 0.0).then(|| burden / saving)
        });
        let all = &self.state.region.members;
        for (_, position, member) in swaps {
            let load = self.load_with(position, member);
            if overload(&load) == 0.0 && self.cost(&all[member]) < self.cost(&all[self.members[position]]) {
                (self.load, self.members[position]) = (load, member);
            }
        }
    }

    /// The swaps that have a score, lowest first: the score, the position and the new member.
    fn swaps(&self, score: impl Fn(&Member, &Member) -> Option<f64>) -> Vec<(f64, usize, usize)> {
        let region = self.state.region;
        let mut swaps = Vec::new();
        for (position, &old) in self.members.iter().enumerate() {
            let class = region.members[old].class;
            region.market.budget.add(4 * region.members_of(class).len());
            for new in self.state.live_members(class).filter(|&new| new != old) {
                swaps.extend(
                    score(&region.members[old], &region.members[new]).map(|score| (score, position, new)),
                );
            }
        }
        region.market.budget.add_sort(swaps.len());
        swaps.sort_by(|a, b| a.0.total_cmp(&b.0));
        swaps
    }

    fn cost(&self, member: &Member) -> f64 {
        self.objective.of(member) + member.excess(&self.levels)
    }

    fn load_with(&self, position: usize, member: usize) -> Weights {
        let all = &self.state.region.members;
        let (old, new) = (&all[self.members[position]].weights, &all[member].weights);
        std::array::from_fn(|row| self.load[row] - old[row] + new[row])
    }
}
