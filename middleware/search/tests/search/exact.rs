use eventloom_search::Method;

use crate::generate::small;
use crate::judge::{enumerate, run};

#[test]
fn equals_exhaustive_enumeration_in_cost_and_ties() {
    let (mut feasible, mut infeasible) = (0, 0);
    for seed in 0..20_000 {
        let problem = small(seed);
        let (outcome, found) = run(&problem, Method::Exact, 0);
        assert!(outcome.proven && !outcome.genetic, "seed {seed}");
        match (found, enumerate(&problem)) {
            (None, None) => infeasible += 1,
            (Some(found), Some(best)) if found.costs_as(&best) && found.ties == best.ties => feasible += 1,
            (found, best) => panic!("seed {seed}: found {found:?}, but the best is {best:?}"),
        }
    }
    assert!(feasible > 8_000 && infeasible > 2_000, "{feasible} feasible, {infeasible} not");
}
