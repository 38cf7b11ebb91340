use eventloom_search::{Method, Options, Problem, solve};

use crate::generate::{market, priced, small};
use crate::judge::{check, run};

fn assert_honest(problem: &Problem, budgets: impl Iterator<Item = u64>) {
    let best = run(problem, Method::Exact, 0).1;
    for budget in budgets {
        for method in [Method::Auto, Method::Exact, Method::Genetic] {
            let options = Options { method, seed: 1, budget: Some(budget) };
            let outcome = solve(problem, &options);
            assert_eq!(outcome, solve(problem, &options));
            assert!(outcome.steps <= budget);
            let found = check(problem, &outcome);
            if outcome.proven {
                assert_eq!(found.is_some(), best.is_some(), "{options:?}");
                assert!(
                    found.zip(best.as_ref()).is_none_or(|(found, best)| found.costs_as(best)),
                    "{options:?}"
                );
            } else {
                assert!(
                    method == Method::Genetic || outcome.steps == budget,
                    "it gave up early: {options:?}"
                );
            }
        }
    }
}

#[test]
fn what_is_proven_on_any_budget_is_true() {
    for seed in 0..1_500 {
        assert_honest(&small(seed), [0, 300, 1_000, 2_000, 4_000, 10_000].into_iter());
    }
    for seed in 0..6 {
        assert_honest(&market(seed, 14, 150, seed % 2 == 0), (10..20).map(|power| 1 << power));
    }
}

#[test]
fn running_out_is_not_a_proof_that_there_is_no_cover() {
    let outcome = solve(&market(0, 20, 200, true), &Options { budget: Some(100), ..Options::default() });
    assert_eq!((outcome.picks, outcome.proven, outcome.steps), (None, false, 100));
}

#[test]
fn auto_hands_what_it_cannot_prove_to_the_genetic_search() {
    // The fewest sets that cover 80 slots: the relaxation is far below every cover.
    let mut problem = market(0, 80, 1_000, false);
    problem.bounds.clear();
    problem.candidates.iter_mut().for_each(|candidate| candidate.quality = priced(1.0, 1.0));
    let (outcome, found) = run(&problem, Method::Auto, 0);
    assert!(outcome.genetic && !outcome.proven);
    let early = solve(&problem, &Options { method: Method::Exact, seed: 0, budget: Some(10_000_000) });
    assert!(found.unwrap().cost <= check(&problem, &early).unwrap().cost);
}
