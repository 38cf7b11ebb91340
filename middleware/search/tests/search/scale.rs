use eventloom_model::Metric;
use eventloom_search::{Method, Problem};

use crate::generate::{add_class, bound, empty, market, part, priced};
use crate::judge::{Score, run};

/// Asserts a proof within so many steps for each slot.
fn proven(problem: &Problem, steps_per_slot: u64) -> Score {
    let (outcome, found) = run(problem, Method::Auto, 0);
    assert!(outcome.proven);
    assert!(outcome.steps <= steps_per_slot * problem.slots as u64, "{} steps", outcome.steps);
    found.unwrap()
}

#[test]
fn independent_slots_each_take_their_cheapest() {
    let mut problem = market(0, 10_000, 0, false);
    problem.bounds.clear();
    let prices = problem.candidates.chunks(11).map(|class| class.iter().map(|c| c.quality[Metric::Price]));
    let cheapest: f64 = prices.map(|prices| prices.fold(f64::INFINITY, f64::min)).sum();
    assert_eq!(proven(&problem, 500).cost, cheapest);
}

#[test]
fn independent_slots_under_a_binding_bound_match_dynamic_programming() {
    let problem = market(0, 449, 0, false);
    // For each total price, the highest accuracy.
    let mut reach = vec![1.0];
    for class in problem.candidates.chunks(11) {
        let mut next = vec![0.0_f64; reach.len() + 140];
        for quality in class.iter().map(|c| c.quality).filter(|quality| quality.meets(&problem.bounds)) {
            for (after, before) in next[quality[Metric::Price] as usize..].iter_mut().zip(&reach) {
                *after = after.max(before * quality[Metric::Accuracy]);
            }
        }
        reach = next;
    }
    let cheapest = reach.iter().position(|&accuracy| problem.bounds[0].holds(accuracy)).unwrap();
    assert_eq!(proven(&problem, 20_000).cost, cheapest as f64);
}

#[test]
fn identical_slots_under_a_binding_bound_need_no_enumeration() {
    let mut problem = empty(449, &[Metric::Price]);
    for slot in 0..449 {
        add_class(&mut problem, vec![part([slot], true)], [priced(0.99, 1.0), priced(0.999, 5.0)]);
    }
    problem.bounds = vec![bound(Metric::Accuracy, 0.99_f64.powi(200) * 0.999_f64.powi(249) * 0.996)];
    assert_eq!(proven(&problem, 20_000).cost, 200.0 + 5.0 * 249.0);
}

#[test]
fn a_candidate_that_fills_every_slot_of_a_repeat_pays_once() {
    let mut problem = empty(1_000, &[Metric::Price]);
    for (length, price) in [(1, 5.0), (2, 6.0), (5, 4.0), (10, 9.0)] {
        let runs = (0..=1_000 - length).map(|start| part(start..start + length, false));
        add_class(&mut problem, runs.collect(), [priced(0.9, price), priced(0.99, price + 2.0)]);
    }
    assert_eq!(proven(&problem, 20_000).cost, 4.0);
    assert_eq!(run(&problem, Method::Genetic, 0).1.unwrap().cost, 4.0);
    problem.utility = empty(0, &[]).utility;
    assert_eq!(proven(&problem, 20_000).ties, (1, 1, vec![0]));
}

#[test]
fn services_with_no_figures_are_proven_and_the_running_plan_stays() {
    let mut problem = market(0, 50, 1_000, false);
    problem.bounds.clear();
    problem.utility = empty(0, &Metric::ALL).utility;
    problem.candidates.iter_mut().for_each(|candidate| candidate.quality = priced(0.0, 0.0));
    assert!(proven(&problem, 40_000).ties.1 <= 12);
    (0..50).for_each(|slot| problem.candidates[11 * slot + 3].current = true);
    assert_eq!(proven(&problem, 40_000).ties.0, 0);
}

#[test]
fn a_bound_is_met_when_every_cover_costs_the_same() {
    let mut problem = market(0, 2_000, 2_000, true);
    problem.utility = empty(0, &[]).utility;
    proven(&problem, 10_000);
}

#[test]
fn a_bound_far_out_of_reach_is_refuted_at_once() {
    let mut problem = market(0, 449, 1_000, false);
    problem.bounds[0].limit = 0.9;
    let (outcome, found) = run(&problem, Method::Auto, 0);
    assert!(outcome.proven && found.is_none() && outcome.steps < 1_000_000, "{outcome:?}");
}
