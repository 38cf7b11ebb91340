//! The simulator: it runs the production code of a single server or of a cluster under faults, on one thread and in
//! virtual time, and compares the results with those of a single server with no faults.
//!
//! A `case` says what happens. The `world` has a `machine` for each process, and the `clients` make `calls` on those. A
//! `reader` follows the streams, and the `checks` judge what it has seen. Only the disk, the broker, the clock and HTTP
//! are replaced. `lateness` and `sensor_faults` have cases of their own, which each run a `script`.
//!
//! `EVENTLOOM_SEEDS=N` or `A..B` names the seeds to run. `EVENTLOOM_SEED=N` runs one, and prints its notices.

mod calls;
mod case;
mod checks;
mod clients;
mod lateness;
mod machine;
mod memory_store;
mod reader;
mod regressions;
mod script;
mod sensor_faults;
mod single;
mod world;

use std::cell::Cell;
use std::fmt::Debug;
use std::ops::Range;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseError, TestRng, TestRunner};

pub(crate) use calls::{Calls, accept, wait_for};
use case::{Case, PERIOD, START};
pub(crate) use case::{TICK, Tick};
use checks::{LAST_COMPARED, Outcome};
use clients::{Operator, Sender};
pub(crate) use machine::{Machine, random, read_clock};
pub(crate) use memory_store::MemoryStore;
use reader::Reader;
use single::SingleServer;
pub(crate) use world::Deployment;
use world::World;

use crate::cluster::SimulatedCluster;

const USUAL_SEEDS: Range<u64> = 0..300;
/// By then every instant that is compared has closed, if there has been no fault.
const EARLIEST_END: Tick = LAST_COMPARED + 2 * PERIOD;
/// What has not come by then is lost. It is longer than a server waits for anything.
const LATEST_END: Tick = 1_000;
const READ_EVERY: Tick = 10;
/// A failed case is shrunk in at most this many runs.
const MOST_SHRINKS: u32 = 100;
/// After this many failed seeds, the rest are not run.
const MOST_FAILURES: usize = 20;

/// Runs a case until it `is_over`, or for as long as any may last.
fn run(case: &Case, is_over: impl Fn(&Outcome) -> bool) -> Outcome {
    machine::reset();
    let mut world = World::new(case, deployment(case));
    let mut senders = [Sender::new("a", 0, 0), Sender::new("b", 2, 1)];
    let mut outcome = Outcome { operator: Operator::new(case), reader: Reader::default() };
    for now in 0..=LATEST_END {
        world.disturb(now);
        outcome.operator.run(case, now, &world);
        assert!(now != START || outcome.operator.is_done(), "the deployment has not started in time");
        for sender in &mut senders {
            sender.run(case, now, &world);
        }
        world.run(now);
        if now % READ_EVERY == 0 {
            for driver in world.drivers() {
                outcome.reader.read(case, driver.storage());
            }
            // Looking costs more as the streams grow.
            let is_due = now < 2 * EARLIEST_END || now % (10 * READ_EVERY) == 0;
            if now >= EARLIEST_END && is_due && is_over(&outcome) {
                break;
            }
        }
    }
    outcome
}

/// Returns the outcome with the faults, and what is wrong with it.
fn simulate(case: &Case) -> (Outcome, Result<(), String>) {
    let faultless = run(&Case { roles: &[], faults: Vec::new(), ..case.clone() }, |_| true);
    let outcome = run(case, |outcome| outcome.check_complete(case, &faultless).is_ok());
    let verdict = outcome.check_sound(case).and_then(|()| outcome.check_complete(case, &faultless));
    (outcome, verdict)
}

fn judge(case: &Case) -> (Reader, usize, Result<(), String>) {
    let (outcome, verdict) = simulate(case);
    let matches = outcome.count_matches(case);
    (outcome.reader, matches, verdict)
}

fn deployment(case: &Case) -> Box<dyn Deployment> {
    match case.roles {
        [] => Box::new(SingleServer::default()),
        roles => Box::new(SimulatedCluster::new(roles, case.has_short_retention)),
    }
}

fn seeds() -> Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    match (std::env::var("EVENTLOOM_SEED"), std::env::var("EVENTLOOM_SEEDS")) {
        (Ok(seed), _) => number(&seed)..number(&seed) + 1,
        (_, Ok(seeds)) => {
            seeds.split_once("..").map_or_else(|| 0..number(&seeds), |(from, to)| number(from)..number(to))
        }
        _ => USUAL_SEEDS,
    }
}

fn runner(seed: u64) -> TestRunner {
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
    let usual = Config::default();
    let max_shrink_iters = usual.max_shrink_iters.min(MOST_SHRINKS);
    TestRunner::new_with_rng(Config { failure_persistence: None, max_shrink_iters, ..usual }, rng)
}

/// Runs one case for each seed. It shrinks each that fails, and gives up after a few.
/// `simulate` gives the streams, the number of matches that it has compared, and what is wrong.
fn run_seeds<C: Debug>(
    cases: impl Strategy<Value = C>,
    simulate: impl Fn(&C) -> (Reader, usize, Result<(), String>),
) {
    let (seeds, matches) = (seeds(), Cell::new(0));
    let fail = |seed| {
        let mut runner = runner(seed);
        let tree = cases.new_tree(&mut runner).expect("no case is rejected");
        let tested = runner.run_one(tree, |case| {
            let (reader, compared, verdict) = simulate(&case);
            matches.set(matches.get() + compared);
            if seeds.end - seeds.start == 1 {
                println!("{case:?}\n{reader}");
            }
            verdict.map_err(TestCaseError::fail)
        });
        tested.err().map(|error| match error {
            proptest::test_runner::TestError::Fail(why, case) => {
                format!("EVENTLOOM_SEED={seed}: {why}\n  {case:?}")
            }
            aborted => format!("EVENTLOOM_SEED={seed}: {aborted}"),
        })
    };
    let failures = seeds.clone().filter_map(fail).inspect(|failure| println!("{failure}"));
    assert_eq!(failures.take(MOST_FAILURES).count(), 0, "seeds have failed");
    assert!(seeds.end - seeds.start < 10 || matches.get() > 0, "there was nothing to compare");
    println!("the seeds {seeds:?} have passed, with {} matches", matches.get());
}

#[test]
fn a_single_server_gives_the_same_matches_under_faults() {
    run_seeds(Case::of_single_server(), judge);
}

#[test]
fn a_cluster_gives_the_same_matches_under_faults() {
    run_seeds(Case::of_cluster(), judge);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..20 {
        let case = Case::of_cluster().new_tree(&mut runner(seed)).expect("no case is rejected").current();
        let streams = || run(&case, |_| true).reader.to_string();
        assert_eq!(streams(), streams(), "seed {seed}");
    }
}
