use eventloom_model::Metric;
use eventloom_search::{Method, Options, Problem, solve};

use crate::generate::{empty, market, small};
use crate::judge::{check, run};

/// By what share the genetic search's cost is above the proven optimum.
fn gap(problem: &Problem, seed: u64) -> f64 {
    let (exact, best) = run(problem, Method::Exact, 0);
    let (outcome, found) = run(problem, Method::Genetic, seed);
    assert!(exact.proven && outcome.genetic && !outcome.proven);
    found.expect("it found no cover").cost / best.unwrap().cost - 1.0
}

#[test]
fn comes_within_two_percent_at_ten_signals() {
    for seed in 0..20 {
        let gap = gap(&market(seed / 4, 10, 100, false), seed);
        assert!((0.0..=0.02).contains(&gap), "seed {seed}: {gap}");
    }
}

#[test]
fn comes_within_four_percent_at_fifty_signals() {
    for seed in 0..3 {
        let gap = gap(&market(seed, 50, 1_000, seed == 0), seed);
        assert!((0.0..=0.04).contains(&gap), "seed {seed}: {gap}");
    }
}

#[test]
fn finds_a_cover_when_hardly_any_meets_the_bounds() {
    for seed in 0..6 {
        let mut problem = market(seed, 14, 150, seed % 2 == 0);
        let most_accurate = Problem { utility: empty(0, &[Metric::Accuracy]).utility, ..problem.clone() };
        problem.bounds[0].limit = (-1.02 * run(&most_accurate, Method::Exact, 0).1.unwrap().cost).exp();
        assert!(gap(&problem, seed) <= 0.02, "seed {seed}");
    }
}

#[test]
fn gives_valid_and_nearly_always_optimal_covers_for_every_kind_of_problem() {
    let (mut feasible, mut optimal) = (0, 0);
    for seed in 0..1_500 {
        let problem = small(seed);
        let outcome = solve(&problem, &Options { method: Method::Genetic, seed, budget: Some(300_000) });
        assert!(!outcome.proven);
        let (found, best) = (check(&problem, &outcome), run(&problem, Method::Exact, 0).1);
        assert_eq!(found.is_some(), best.is_some(), "seed {seed}");
        feasible += usize::from(best.is_some());
        optimal += usize::from(found.zip(best).is_some_and(|(found, best)| found.costs_as(&best)));
    }
    assert!(optimal * 100 >= feasible * 99, "{optimal} of {feasible}");
}

#[test]
fn a_seed_repeats_its_result_and_another_seed_takes_another_path() {
    let problem = market(1, 14, 150, false);
    let outcome = |seed| run(&problem, Method::Genetic, seed).0;
    assert_eq!(outcome(7), outcome(7));
    assert_ne!(outcome(7).steps, outcome(8).steps);
}
