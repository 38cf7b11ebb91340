//! The genetic search: a seeded loop around genevo's traits.

use std::rc::Rc;

use genevo::algorithm::EvaluatedPopulation;
use genevo::genetic::FitnessFunction;
use genevo::operator::{CrossoverOp, MutationOp, SelectionOp};
use genevo::random::{Prng, Rng, SeedableRng};
use genevo::selection::tournament::TournamentSelector;

use crate::ascent::{Ascent, Effort, first_duals};
use crate::best::Best;
use crate::breed::{Breeder, Nursery};
use crate::draft::{Cover, Draft};
use crate::guide::Guide;
use crate::region::{Market, Region};
use crate::relaxation::{Objective, Relaxation};
use crate::state::State;

const POPULATION: usize = 48;
const CROSSOVER_RATE: f64 = 0.5;
/// A population has converged after this many generations without progress, and one more for each slot.
const PATIENCE: usize = 15;
/// The search ends once this many populations in a row have not lowered the cost.
const RESTARTS: usize = 4;

pub fn search<'a>(market: &'a Market<'a>, best: &mut Best<'a>, seed: u64) {
    let budget = market.budget;
    let mut rng = Prng::seed_from_u64(seed);
    let end = budget.steps() + budget.left();
    let regions = market.write_offs().take_while(|_| !budget.is_spent()).map(|set| Region::new(market, set));
    let regions: Vec<Region> = regions.filter(|region| State::new(region).propagate()).collect();
    for (done, region) in regions.iter().enumerate() {
        let share = end.saturating_sub(budget.steps()) / (regions.len() - done) as u64;
        budget.stop_at(budget.steps() + share);
        if best.admits(region.offset) && !budget.is_spent() {
            search_region(region, best, &mut rng);
        }
    }
}

fn search_region(region: &Region, best: &mut Best, rng: &mut Prng) {
    let mut state = State::new(region);
    if !state.propagate() {
        return;
    }
    // The operators favour the parts and members that the relaxation finds cheap.
    let mut relaxation = Relaxation::default();
    relaxation.load(&state, Objective::Cost);
    let objective = if region.rows > 1 && relaxation.is_flat() {
        Objective::Load(region.rows - 1)
    } else {
        Objective::Cost
    };
    relaxation.load(&state, objective);
    let mut duals = first_duals(region, &relaxation);
    let goal = 1.01 * relaxation.range().1 + 1e-6;
    let bound = Ascent::default().run(region, &mut relaxation, &mut duals, goal, Effort::ROOT);
    if bound >= goal || matches!(objective, Objective::Cost) && !best.admits(bound) {
        return;
    }
    let guide = Guide::new(&state, &duals, objective);
    let mut founders = Vec::from_iter(guide.round(&relaxation, &mut Draft::new(region)));
    founders.iter().for_each(|cover| best.offer(region, cover));
    if state.unsettled().is_empty() {
        return;
    }
    let nursery = Nursery::new(guide);
    founders.extend(best.picks().and_then(|picks| nursery.adopt(picks, rng)));

    let mut fruitless = 0;
    while fruitless < RESTARTS && !region.market.budget.is_spent() {
        let before = best.cost;
        evolve(region, Breeder(&nursery), std::mem::take(&mut founders), best, rng);
        fruitless = if best.cost < before { 0 } else { fruitless + 1 };
    }
}

/// Breeds one population until it converges.
fn evolve(region: &Region, breeder: Breeder, mut newcomers: Vec<Cover>, best: &mut Best, rng: &mut Prng) {
    let (budget, slots) = (region.market.budget, region.market.layout.slots);
    // In a large problem, founding a whole population would leave nothing for breeding.
    let reserve = budget.left() / 2;
    let births = (0..2 * POPULATION).take_while(|_| budget.left() > reserve);
    newcomers.extend(births.filter_map(|_| breeder.0.spawn(rng)).take(POPULATION));

    let selector = TournamentSelector::new(1.0, 2, 2, 1.0, false);
    let mut ranked: Vec<(i64, Cover)> = Vec::new();
    let (mut record, mut stale) = (breeder.lowest_possible_fitness(), 0);
    loop {
        for cover in newcomers.drain(..) {
            if best.admits(region.cost(&cover.members)) {
                best.offer(region, &cover);
            }
            ranked.push((breeder.fitness_of(&cover), cover));
        }
        // Parents compete with their children, so the best always survive. Twins would crowd out all others.
        ranked.sort_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.members.cmp(&b.1.members)));
        ranked.dedup_by(|a, b| a.1.members == b.1.members);
        ranked.truncate(POPULATION);
        budget.add_sort(2 * ranked.len());
        let (Some(&(highest, _)), Some(&(lowest, _))) = (ranked.first(), ranked.last()) else { return };
        (record, stale) = if highest > record { (highest, 0) } else { (record, stale + 1) };
        if stale > PATIENCE + slots || budget.is_spent() {
            return;
        }

        let (fitness, covers): (Vec<i64>, Vec<Cover>) = ranked.iter().cloned().unzip();
        let average = breeder.average(&fitness);
        let population = EvaluatedPopulation::new(Rc::new(covers), fitness, highest, lowest, average);
        for mut parents in selector.select_from(&population, rng) {
            budget.add(250 + parents[0].parts.len());
            if budget.is_spent() {
                break;
            }
            let child = if rng.gen_bool(CROSSOVER_RATE) && parents[0] != parents[1] {
                breeder.crossover(parents, rng).pop()
            } else {
                parents.pop().map(|parent| breeder.mutate(parent, rng))
            };
            newcomers.extend(child);
        }
    }
}
