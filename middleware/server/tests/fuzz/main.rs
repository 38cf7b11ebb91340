//! Seeded mutations of the repository's examples, through every parser that we wrote.
//!
//! `EVENTLOOM_FUZZ=100` runs a hundred times as many. `EVENTLOOM_SEED` chooses other mutations.

mod corpus;
mod formats;
mod language;
mod mutation;
mod stored;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use mutation::Mutator;

/// An input that takes longer than this, however busy the machine, hangs.
const PATIENCE: Duration = Duration::from_secs(120);
/// That of the binary's threads.
const STACK: usize = 64 << 20;

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|text| text.parse().expect("it is a number"))
}

/// Gives `target` each example, and then mutants. It says whether it took the input, and some must be taken:
/// otherwise only the first lines of a parser are tested.
fn fuzz(examples: Vec<Vec<u8>>, rounds: usize, mut target: impl FnMut(&[u8]) -> bool + Send + 'static) {
    let rounds = rounds * setting("EVENTLOOM_FUZZ").unwrap_or(1);
    let mut mutator = Mutator::new(setting("EVENTLOOM_SEED").unwrap_or(1) as u64);
    let (announce, inputs) = channel();
    let work = move || {
        let mut run = |input: Vec<u8>| {
            announce.send(input.clone()).unwrap();
            target(&input)
        };
        examples.iter().for_each(|example| _ = run(example.clone()));
        (0..rounds).filter(|_| run(mutator.mutant(&examples))).count()
    };
    let worker = std::thread::Builder::new().stack_size(STACK).spawn(work).unwrap();
    let mut last = Vec::new();
    loop {
        match inputs.recv_timeout(PATIENCE) {
            Ok(input) => last = input,
            Err(RecvTimeoutError::Timeout) => panic!("it hangs on b\"{}\"", last.escape_ascii()),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let taken = worker.join().unwrap_or_else(|_| panic!("it fails on b\"{}\"", last.escape_ascii()));
    println!("{taken} of {rounds} mutants were taken");
    assert!(taken > rounds / 100, "only {taken} of {rounds} mutants were taken");
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
