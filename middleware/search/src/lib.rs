//! The search for the best cover: which services, used where, fill every slot of a pattern.
//!
//! The planner states a [`Problem`] in numbers alone. Nothing here knows what a pattern is.

mod ascent;
mod best;
mod branch;
mod breed;
mod budget;
mod draft;
mod exact;
mod genetic;
mod grain;
mod guide;
mod layout;
mod narrow;
mod problem;
mod region;
mod relaxation;
mod state;
mod tune;

pub use problem::{Candidate, Method, Options, Outcome, Part, Pick, Problem};

use best::Best;
use budget::StepBudget;
use region::Market;

/// The steps that [`Method::Exact`] may take.
const EXACT_STEPS: u64 = 5_000_000_000;
/// The steps that [`Method::Auto`] gives to the exact search.
const AUTO_STEPS: u64 = 60_000_000;
/// The steps that the genetic search may take. It stops sooner once it makes no progress.
const GENETIC_STEPS: u64 = 40_000_000;
/// Each budget grows by this for each candidate and each slot of each part.
const STEPS_PER_ENTRY: u64 = 500;

/// Finds the best cover that meets the bounds. The same problem and options give the same outcome.
pub fn solve(problem: &Problem, options: &Options) -> Outcome {
    let budget = StepBudget::default();
    let market = Market::new(problem, &budget);
    let mut best = Best::new(&market);
    let allowance = market.size() as u64 * STEPS_PER_ENTRY;
    let total = options.budget.unwrap_or(u64::MAX);

    let mut proven = false;
    if options.method != Method::Genetic {
        budget.stop_at(match options.method {
            Method::Exact => options.budget.unwrap_or(EXACT_STEPS + allowance),
            _ => total.min(AUTO_STEPS + allowance),
        });
        proven = exact::search(&market, &mut best);
    }
    let genetic = match options.method {
        Method::Auto => !proven && budget.steps() < total,
        method => method == Method::Genetic,
    };
    if genetic {
        budget.stop_at(options.budget.unwrap_or(budget.steps() + GENETIC_STEPS + allowance));
        genetic::search(&market, &mut best, options.seed);
    }
    Outcome { picks: best.into_picks(), proven, genetic, steps: budget.steps().min(total) }
}
