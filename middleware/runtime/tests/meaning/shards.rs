//! Several shards, working side by side, give what one gives.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use eventloom_model::EngineKind;
use eventloom_runtime::{Pace, Sampling, Settings};

use crate::generated::cases;
use crate::prefilters::{node_with, play, script};

static READ_ELSEWHERE: AtomicU64 = AtomicU64::new(0);

/// Makes all work seem costly, and counts how often the pool's threads, which have no names, read it.
fn stopwatch() -> u64 {
    static NANOS: AtomicU64 = AtomicU64::new(0);
    READ_ELSEWHERE.fetch_add(std::thread::current().name().is_none().into(), Relaxed);
    NANOS.fetch_add(1_000_000, Relaxed)
}

#[test]
fn three_shards_give_what_one_gives() {
    let mut fired = 0;
    for pace in [Pace::Live, Pace::Replay] {
        for (number, mut dice) in cases(400).enumerate() {
            let script = script(&mut dice, pace, EngineKind::Native);
            let sharded =
                Settings { shards: 3, sampling: Some(Sampling::new(stopwatch)), ..Settings::new(pace) };
            let [mut one, mut three] = [Settings::new(pace), sharded].map(node_with);
            let [expected, found] = [&mut one, &mut three].map(|node| {
                // An alarm waits to clear while its pattern may have a match to give, and how soon that is ruled out
                // depends on which operators are shared. So only the matches are compared with their moments.
                let told =
                    play(node, &script).0.into_iter().filter(|line| !line.contains("transition: Counted"));
                let timeless =
                    |line: String| line.find("AlarmChange").map_or(line.clone(), |at| line[at..].into());
                let mut told: Vec<String> = told.map(timeless).collect();
                told.sort();
                told
            });
            let difference = expected.iter().zip(&found).find(|(expected, found)| expected != found);
            assert_eq!((difference, found.len()), (None, expected.len()), "{pace:?}, case {number}");
            fired += found.len();
        }
    }
    assert!(fired > 10_000 && READ_ELSEWHERE.load(Relaxed) > 10_000, "{fired} {READ_ELSEWHERE:?}");
}
