use eventloom_model::{Bound, Metric, Utility};
use eventloom_search::{Method, Problem};

use crate::generate::{add_class, bound, empty, market, part, priced, small};
use crate::judge::{enumerate, run};

/// Returns whether there is a cover.
fn assert_equals_enumeration(problem: &Problem, seed: u64) -> bool {
    let (outcome, found) = run(problem, Method::Exact, 0);
    assert!(outcome.proven && !outcome.genetic, "seed {seed}");
    match (found, enumerate(problem)) {
        (None, None) => false,
        (Some(found), Some(best)) if found.costs_as(&best) && found.ties == best.ties => true,
        (found, best) => panic!("seed {seed}: found {found:?}, but the best is {best:?}"),
    }
}

#[test]
fn equals_exhaustive_enumeration_in_cost_and_ties() {
    let feasible = (0..10_000).filter(|&seed| assert_equals_enumeration(&small(seed), seed)).count();
    assert!((4_000..9_000).contains(&feasible), "{feasible} problems have a cover");
}

#[test]
fn equals_exhaustive_enumeration_under_a_binding_bound() {
    for seed in 0..40 {
        assert_equals_enumeration(&market(seed, 4, 12, seed % 2 == 0), seed);
    }
}

#[test]
fn proves_twenty_signals_in_few_steps() {
    for (slots, complex, in_order) in [(10, 100, false), (14, 150, false), (20, 200, true), (20, 300, false)]
    {
        for seed in 0..20 {
            let (outcome, found) = run(&market(seed, slots, complex, in_order), Method::Auto, 0);
            assert!(outcome.proven && !outcome.genetic && found.is_some(), "{slots} slots, seed {seed}");
            assert!(outcome.steps < 3_000_000, "{slots} slots, seed {seed}: {} steps", outcome.steps);
        }
    }
}

#[test]
fn settles_bounds_that_conflict_by_a_hair_even_if_the_cost_is_no_guide() {
    for seed in 0..12 {
        let mut problem = market(seed, 20, 200, seed % 2 == 0);
        let cheapest = run(&problem, Method::Exact, 0).1.unwrap().cost;
        problem.utility = empty(0, &[Metric::Latency]).utility;
        for strict in [false, true] {
            problem.bounds.truncate(3);
            problem.bounds.push(Bound { strict, ..bound(Metric::Price, cheapest) });
            let (outcome, found) = run(&problem, Method::Auto, 0);
            assert!(outcome.proven && found.is_some() != strict, "seed {seed}");
        }
    }
}

#[test]
fn a_sum_within_rounding_of_the_limit_counts_as_the_limit() {
    let mut problem = empty(2, &[]);
    add_class(&mut problem, vec![part([0], false)], [priced(1.0, 0.1)]);
    add_class(&mut problem, vec![part([1], false)], [priced(1.0, 0.2)]);
    for strict in [false, true] {
        problem.bounds = vec![Bound { strict, ..bound(Metric::Price, 0.3) }];
        let (outcome, found) = run(&problem, Method::Auto, 0);
        assert!(outcome.proven);
        assert_eq!(found.is_some(), !strict);
    }
}

#[test]
fn once_a_probability_is_lost_the_other_members_need_not_pay_for_it() {
    let mut problem = empty(2, &[Metric::Accuracy, Metric::Price]);
    add_class(&mut problem, vec![part([0], false)], [priced(0.0, 0.0)]);
    add_class(&mut problem, vec![part([1], false)], [priced(1.0, 1.0), priced(0.0, 0.0)]);
    assert_eq!(run(&problem, Method::Auto, 0).1.unwrap().cost, Utility::TOTAL_LOSS);
}

#[test]
fn no_slots_need_no_picks() {
    for method in [Method::Auto, Method::Exact, Method::Genetic] {
        assert_eq!(run(&empty(0, &Metric::ALL), method, 0).0.picks, Some(Vec::new()));
    }
}
