//! The rules of a problem, written out with no regard for speed.

use std::collections::BTreeSet;

use eventloom_model::Quality;
use eventloom_search::{Method, Options, Outcome, Part, Pick, Problem, solve};

#[derive(Clone, Debug)]
pub struct Score {
    pub cost: f64,
    /// Changes, members and sorted ranks.
    pub ties: (usize, usize, Vec<u32>),
}

impl Score {
    pub fn costs_as(&self, other: &Self) -> bool {
        (self.cost - other.cost).abs() <= 1e-12 * other.cost + 1e-15
    }
}

pub fn run(problem: &Problem, method: Method, seed: u64) -> (Outcome, Option<Score>) {
    let outcome = solve(problem, &Options { method, seed, budget: None });
    let score = check(problem, &outcome);
    (outcome, score)
}

/// Asserts that the picks, if any, are a minimal cover within the bounds.
pub fn check(problem: &Problem, outcome: &Outcome) -> Option<Score> {
    let picks = outcome.picks.as_ref()?;
    let mut fillers: Vec<Vec<&Part>> = vec![Vec::new(); problem.slots];
    for part in picks.iter().map(|pick| part_of(problem, pick)) {
        part.slots.iter().for_each(|&slot| fillers[slot as usize].push(part));
    }
    for parts in &fillers {
        assert!(!parts.is_empty(), "a slot is empty");
        assert!(parts.len() == 1 || parts.iter().all(|part| part.overlaps), "parts clash: {parts:?}");
    }
    for pick in picks {
        assert!(
            part_of(problem, pick).slots.iter().any(|&slot| fillers[slot as usize].len() == 1),
            "{pick:?} is spare"
        );
    }
    Some(score(problem, picks).expect("the cover breaks a bound"))
}

/// The best of all covers. It tries every candidate for every part, even two of one class.
pub fn enumerate(problem: &Problem) -> Option<Score> {
    let mut best = None;
    extend(problem, &mut Vec::new(), &mut best);
    best
}

fn extend(problem: &Problem, picks: &mut Vec<Pick>, best: &mut Option<Score>) {
    let is_filled = |slot: &u32| picks.iter().any(|pick| part_of(problem, pick).slots.contains(slot));
    let Some(slot) = (0..problem.slots as u32).find(|slot| !is_filled(slot)) else {
        let is_better = |new: &Score| {
            best.as_ref()
                .is_none_or(|old| if new.costs_as(old) { new.ties < old.ties } else { new.cost < old.cost })
        };
        if let Some(new) = score(problem, picks).filter(is_better) {
            *best = Some(new);
        }
        return;
    };
    for (candidate, own) in problem.candidates.iter().enumerate() {
        for (part, new) in
            problem.classes[own.class].iter().enumerate().filter(|(_, new)| new.slots.contains(&slot))
        {
            let clashes = |old: &Part| {
                !(old.overlaps && new.overlaps) && old.slots.iter().any(|s| new.slots.contains(s))
            };
            if !picks.iter().any(|pick| clashes(part_of(problem, pick))) {
                picks.push(Pick { candidate, part });
                extend(problem, picks, best);
                picks.pop();
            }
        }
    }
}

fn part_of<'a>(problem: &'a Problem, pick: &Pick) -> &'a Part {
    &problem.classes[problem.candidates[pick.candidate].class][pick.part]
}

fn score(problem: &Problem, picks: &[Pick]) -> Option<Score> {
    let distinct: BTreeSet<usize> = picks.iter().map(|pick| pick.candidate).collect();
    let members = || distinct.iter().map(|&index| &problem.candidates[index]);
    let quality = Quality::fold(members().map(|member| &member.quality));
    let mut ranks: Vec<u32> = members().map(|member| member.rank).collect();
    ranks.sort_unstable();
    quality.meets(&problem.bounds).then(|| Score {
        cost: problem.utility.cost(&quality) + members().map(|member| member.penalty).sum::<f64>(),
        ties: (members().filter(|member| !member.current).count(), ranks.len(), ranks),
    })
}
