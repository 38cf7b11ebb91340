//! The exact search: depth-first branch and bound in each region.

use crate::ascent::{Ascent, Effort, first_duals};
use crate::best::{Best, tolerance};
use crate::branch::Question;
use crate::draft::Draft;
use crate::guide::Guide;
use crate::region::{Market, Region, Weights, overload};
use crate::relaxation::{Duals, Objective, Relaxation};
use crate::state::{Mark, State};
use crate::{grain, narrow};

/// The steps that may go to nodes that can only tie with the best cost, and how many more for each
/// entry of the problem. They do not bear on the proof, and there can be vastly many.
const TIE_STEPS: u64 = 400_000;
const TIE_STEPS_PER_ENTRY: u64 = 100;
/// A node with more empty slots does not keep its rewards for later, so that memory stays linear.
const MOST_KEPT_REWARDS: usize = 256;
/// The tree gets this many steps for each that goes to guessing covers.
const STEPS_PER_GUESS: u64 = 5;

/// Runs the exact search. Returns whether it finished, which proves `best` optimal.
pub fn search<'a>(market: &'a Market<'a>, best: &mut Best<'a>) -> bool {
    for written_off in market.write_offs() {
        if market.budget.is_spent() {
            return false;
        }
        if best.admits(market.offset(written_off)) {
            Tree::new(&Region::new(market, written_off), best).search();
        }
    }
    !market.budget.is_spent()
}

struct Tree<'t, 'a> {
    state: State<'t>,
    best: &'t mut Best<'a>,
    relaxation: Relaxation,
    ascent: Ascent,
    draft: Draft<'t>,
    /// For each kind of objective.
    duals: [Duals; 3],
    per_slot: Vec<f64>,
    /// Whether no cover below this node costs less than the best.
    tied: bool,
    /// The steps left for ties, and the best cost that they were granted at.
    tie_steps: (u64, f64),
    next_guess: u64,
}

/// A node whose question is yet to be answered with no.
struct Fork {
    mark: Mark,
    question: Question,
    tied: bool,
    rewards: Vec<(usize, f64)>,
    charges: Weights,
}

/// The outcome of examining a node.
enum Verdict {
    Pruned,
    Narrowed,
    Split(Question),
}

impl<'t, 'a> Tree<'t, 'a> {
    fn new(region: &'t Region<'t>, best: &'t mut Best<'a>) -> Self {
        Self {
            state: State::new(region),
            best,
            relaxation: Relaxation::default(),
            ascent: Ascent::default(),
            draft: Draft::new(region),
            duals: Default::default(),
            per_slot: vec![0.0; region.market.layout.slots],
            tied: false,
            tie_steps: (0, f64::INFINITY),
            next_guess: 0,
        }
    }

    fn search(&mut self) {
        let budget = self.state.region.market.budget;
        let mut forks: Vec<Fork> = Vec::new();
        let mut effort = Effort::ROOT;
        while !budget.is_spent() {
            let before = budget.steps();
            let question = self.visit(std::mem::replace(&mut effort, Effort::NODE));
            if self.tied {
                self.tie_steps.0 = self.tie_steps.0.saturating_sub(budget.steps() - before);
            }
            if let Some(question) = question {
                let Duals { rewards, charges } = &self.duals[0];
                let slots = Some(&self.relaxation.slots).filter(|slots| slots.len() <= MOST_KEPT_REWARDS);
                let rewards = slots.into_iter().flatten().map(|&slot| (slot, rewards[slot])).collect();
                forks.push(Fork {
                    mark: self.state.mark(),
                    question,
                    tied: self.tied,
                    rewards,
                    charges: *charges,
                });
                question.answer(&mut self.state, true);
            } else if let Some(fork) = forks.pop() {
                self.state.undo(&fork.mark);
                self.tied = fork.tied;
                fork.rewards.iter().for_each(|&(slot, reward)| self.duals[0].rewards[slot] = reward);
                self.duals[0].charges = fork.charges;
                fork.question.answer(&mut self.state, false);
            } else {
                return;
            }
        }
    }

    /// Narrows the node until it is pruned, or solved, or has to be split.
    fn visit(&mut self, effort: Effort) -> Option<Question> {
        let budget = self.state.region.market.budget;
        let mut ascended_at = usize::MAX;
        while !budget.is_spent() && (!self.tied || self.wants_ties()) && self.state.propagate() {
            let paid = &self.state.paid;
            if overload(&paid.load) > 0.0 || !self.best.admits(paid.cost + paid.levels.iter().sum::<f64>()) {
                break;
            }
            if self.state.unsettled().is_empty() {
                self.draft.restart(&self.state);
                self.best.offer(self.state.region, &self.draft.finish());
                break;
            }
            self.relaxation.load(&self.state, Objective::Cost);
            // New duals are worth their passes only once the node has shrunk.
            let shrunk = self.relaxation.size() < ascended_at / 4 * 3;
            if shrunk {
                ascended_at = self.relaxation.size();
            }
            match self.examine(if shrunk { Some(effort) } else { None }) {
                Verdict::Pruned => break,
                Verdict::Narrowed => {}
                Verdict::Split(question) => return Some(question),
            }
        }
        None
    }

    /// Bounds and narrows the node. With no effort, it only picks the branching question.
    fn examine(&mut self, effort: Option<Effort>) -> Verdict {
        let decisions = self.state.decisions();
        if effort.is_some() && !narrow::by_bounds(&mut self.state, &self.relaxation, &mut self.per_slot) {
            return Verdict::Pruned;
        }
        if self.state.decisions() > decisions && !self.state.propagate() {
            return Verdict::Pruned;
        }
        if self.state.decisions() > decisions {
            if self.state.unsettled().is_empty() {
                return Verdict::Narrowed;
            }
            self.relaxation.load(&self.state, Objective::Cost);
        }
        let decisions = self.state.decisions();
        let rise = narrow::by_levels(&mut self.state, &self.relaxation, &mut self.per_slot);
        self.relaxation.rebase(&self.state, Objective::Cost);

        let (least, most) = self.relaxation.range();
        let (most, levels_are_final) = (most + rise, rise == 0.0);
        self.prepare(Objective::Cost);
        let (mut bar, mut cutoff) = self.thresholds(levels_are_final, most);
        let is_flat = least >= bar && most < cutoff || self.relaxation.is_flat();
        let pursued = effort.filter(|_| !is_flat && least < cutoff).unwrap_or(Effort::NONE);
        let bound =
            self.ascent.run(self.state.region, &mut self.relaxation, &mut self.duals[0], cutoff, pursued);
        if bound.max(least) < bar {
            let before = self.best.cost;
            self.guess(Objective::Cost, effort == Some(Effort::ROOT));
            if self.best.cost < before {
                (bar, cutoff) = self.thresholds(levels_are_final, most);
            }
        }
        if bound.max(least) >= cutoff {
            return Verdict::Pruned;
        }
        self.tied |= bound.max(least) >= bar;
        if effort.is_some() {
            narrow::by_reduced_cost(
                &mut self.state,
                &self.relaxation,
                &self.duals[0],
                Objective::Cost,
                cutoff - bound,
            );
        }
        if self.state.decisions() > decisions {
            Verdict::Narrowed
        } else if self.tied {
            self.examine_ties()
        } else if self.relaxation.rows > 0 && (self.best.picks().is_none() || self.relaxation.is_flat()) {
            self.examine_load()
        } else {
            self.split(Objective::Cost)
        }
    }

    /// The bounds from which on a node has no cheaper cover, and no cover of any interest.
    fn thresholds(&mut self, levels_are_final: bool, most: f64) -> (f64, f64) {
        let best = self.best.cost;
        if best.is_infinite() {
            // A bound above the dearest cover shows that there is none.
            return (f64::INFINITY, 1.01 * most + 1e-6);
        }
        self.state.region.market.budget.add(self.relaxation.size());
        let bar = if levels_are_final { grain::bar(&self.relaxation, best) } else { best - tolerance(best) };
        (bar, if self.wants_ties() { best + tolerance(best) + f64::MIN_POSITIVE } else { bar })
    }

    fn wants_ties(&mut self) -> bool {
        let market = self.state.region.market;
        if self.best.cost + tolerance(self.best.cost) < self.tie_steps.1 {
            let steps = TIE_STEPS + TIE_STEPS_PER_ENTRY * market.size() as u64;
            self.tie_steps = (steps.min(market.budget.left() / 3), self.best.cost);
        }
        self.tie_steps.0 > 0
    }

    /// Where the cost is no guide, the same bound and narrowing again on whether the bounds can be met.
    fn examine_load(&mut self) -> Verdict {
        let objective = Objective::Load(self.relaxation.rows - 1);
        let cutoff = 1.0 + 1e-13;
        self.relaxation.load(&self.state, objective);
        let is_first = self.prepare(objective);
        let effort = if is_first { Effort::ROOT } else { Effort::NODE };
        let bound =
            self.ascent.run(self.state.region, &mut self.relaxation, &mut self.duals[2], cutoff, effort);
        if bound >= cutoff {
            return Verdict::Pruned;
        }
        let (decisions, before) = (self.state.decisions(), self.best.cost);
        self.guess(objective, is_first);
        narrow::by_reduced_cost(&mut self.state, &self.relaxation, &self.duals[2], objective, cutoff - bound);
        if self.state.decisions() > decisions || self.best.cost < before {
            Verdict::Narrowed
        } else {
            self.split(objective)
        }
    }

    /// The same bound and narrowing again, on the changes and the number of members; then the ranks.
    fn examine_ties(&mut self) -> Verdict {
        let change = self.state.layout.classes().min(self.state.layout.slots) as f64 + 1.0;
        let objective = Objective::Ties(change);
        let worth = |best: &Best| best.ranks.len() as f64 + change * best.changes as f64;
        self.relaxation.load(&self.state, objective);
        let is_first = self.prepare(objective);
        // Leave some steps for the nodes below.
        let passes = self.tie_steps.0 as usize / (16 * self.relaxation.size());
        let effort = if is_first { Effort::ROOT } else { Effort::NODE }.at_most(passes);
        let goal = worth(self.best) + 0.01;
        let bound =
            self.ascent.run(self.state.region, &mut self.relaxation, &mut self.duals[1], goal, effort);
        let at_least = bound.max(self.relaxation.range().0);
        if at_least < goal {
            self.guess(objective, is_first);
        }
        let cutoff = worth(self.best) + 0.01;
        let ranks_decide = at_least >= grain::bar(&self.relaxation, worth(self.best));
        if at_least >= cutoff || ranks_decide && self.lowest_ranks() >= self.best.ranks {
            return Verdict::Pruned;
        }
        let decisions = self.state.decisions();
        narrow::by_reduced_cost(&mut self.state, &self.relaxation, &self.duals[1], objective, cutoff - bound);
        if self.state.decisions() > decisions {
            return Verdict::Narrowed;
        }
        match Question::by_rank(&self.state, &self.relaxation).filter(|_| ranks_decide) {
            Some(question) => Verdict::Split(question),
            None => self.split(objective),
        }
    }

    /// No cover below this node that has as many members as the best has a lower sorted list of ranks.
    fn lowest_ranks(&self) -> Vec<u32> {
        let state = &self.state;
        let lowest = |class| state.live_members(class).map(|member| state.region.members[member].rank).min();
        let mut ranks: Vec<u32> =
            (0..state.layout.classes()).filter(|&c| state.is_open(c)).filter_map(lowest).collect();
        let mut others: Vec<u32> =
            state.unsettled().iter().copied().filter(|&c| !state.is_open(c)).filter_map(lowest).collect();
        others.sort_unstable();
        ranks.extend(others.iter().take(self.best.ranks.len().saturating_sub(ranks.len())));
        ranks.sort_unstable();
        state.region.market.budget.add(state.layout.classes());
        state.region.market.budget.add_sort(ranks.len() + others.len());
        ranks
    }

    fn split(&self, objective: Objective) -> Verdict {
        Question::choose(&self.state, &self.relaxation, &self.duals[index(objective)])
            .map_or(Verdict::Pruned, Verdict::Split)
    }

    /// The first time, finds duals to start from and a cover to aim at, and returns true.
    fn prepare(&mut self, objective: Objective) -> bool {
        let is_first = self.duals[index(objective)].rewards.is_empty();
        if is_first {
            self.duals[index(objective)] = first_duals(self.state.region, &self.relaxation);
            self.relaxation.evaluate(&self.duals[index(objective)]);
            self.guess(objective, true);
        }
        is_first
    }

    /// Rounds the relaxation's choice to a cover, if it is time to or `now`.
    fn guess(&mut self, objective: Objective, now: bool) {
        let budget = self.state.region.market.budget;
        let before = budget.steps();
        if (now || before >= self.next_guess) && !budget.is_spent() {
            let guide = Guide::new(&self.state, &self.duals[index(objective)], objective);
            if let Some(cover) = guide.round(&self.relaxation, &mut self.draft) {
                self.best.offer(self.state.region, &cover);
            }
            if self.best.picks().is_none()
                && self.relaxation.rows > 0
                && let Some(cover) = guide.lightest(&mut self.draft)
            {
                self.best.offer(self.state.region, &cover);
            }
            self.next_guess = budget.steps() + STEPS_PER_GUESS * (budget.steps() - before);
        }
    }
}

fn index(objective: Objective) -> usize {
    match objective {
        Objective::Cost => 0,
        Objective::Ties(_) => 1,
        Objective::Load(_) => 2,
    }
}
