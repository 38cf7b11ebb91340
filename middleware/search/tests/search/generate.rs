//! Seeded problems.

use eventloom_model::{Bound, Metric, Metrics, Quality, Utility};
use eventloom_search::{Candidate, Part, Problem};
use genevo::random::{Prng, Rng, SeedableRng, SliceRandom};

pub fn empty(slots: usize, weighed: &[Metric]) -> Problem {
    let rates = Metrics::from_fn(|metric| if weighed.contains(&metric) { 1.0 } else { 0.0 });
    Problem {
        slots,
        classes: Vec::new(),
        candidates: Vec::new(),
        bounds: Vec::new(),
        utility: Utility { rates },
    }
}

pub fn part(slots: impl IntoIterator<Item = usize>, overlaps: bool) -> Part {
    let mut slots: Vec<u32> = slots.into_iter().map(|slot| slot as u32).collect();
    slots.sort_unstable();
    Part { slots, overlaps }
}

pub fn add_class(problem: &mut Problem, parts: Vec<Part>, qualities: impl IntoIterator<Item = Quality>) {
    let class = problem.classes.len();
    problem.classes.push(parts);
    for quality in qualities {
        let rank = problem.candidates.len() as u32;
        problem.candidates.push(Candidate { class, quality, penalty: 0.0, current: false, rank });
    }
}

pub fn priced(accuracy: f64, price: f64) -> Quality {
    Metrics([accuracy, 0.0, 0.0, 1.0, 0.0, price, 0.0, 0.0])
}

pub fn bound(metric: Metric, limit: f64) -> Bound {
    Bound::new(metric, limit, false)
}

/// A few slots and candidates, with all that a problem can have. Coarse values make for many ties,
/// and for folds that land exactly on a limit.
pub fn small(seed: u64) -> Problem {
    let rng = &mut Prng::seed_from_u64(seed);
    let slots = rng.gen_range(1..=6);
    let mut problem = empty(slots, &[]);
    let (weighed, coarse) = ([0.0, 0.15, 0.4, 1.0][rng.gen_range(0..4)], rng.gen_bool(0.6));
    problem.utility.rates = Metrics::from_fn(|_| {
        if rng.gen_bool(weighed) { [1.0, 0.1, 1.0 / 3.0, 7.0][rng.gen_range(0..4)] } else { 0.0 }
    });
    let unknown = Metrics::from_fn(|_| [0.0, 0.0, 0.0, 0.2, 0.7, 1.0][rng.gen_range(0..6)]);
    let overlapping = [0.0, 0.5, 1.0][rng.gen_range(0..3)];
    let singles = if rng.gen_bool(0.7) { slots } else { 0 };
    for class in 0..singles + rng.gen_range(0..=6) {
        let mut parts = Vec::from_iter((class < singles).then(|| part([class], rng.gen_bool(overlapping))));
        let more = if rng.gen_bool(0.25) { rng.gen_range(1..=3) } else { 0 };
        for _ in 0..more + usize::from(parts.is_empty()) {
            let size = rng.gen_range(1..=slots.min(3));
            parts.push(part(rand::seq::index::sample(rng, slots, size), rng.gen_bool(overlapping)));
        }
        let count = [0, 1, 1, 1, 1, 2, 2, 2, 3, 3][rng.gen_range(0..10)];
        let quality = |_| {
            Metrics::from_fn(|m| if rng.gen_bool(unknown[m]) { m.assumed() } else { value(m, coarse, rng) })
        };
        add_class(&mut problem, parts, (0..count).map(quality).collect::<Vec<_>>());
    }
    let mut ranks: Vec<u32> = (0..problem.candidates.len() as u32).collect();
    ranks.shuffle(rng);
    let (current, penalised) = ([0.0, 0.3][rng.gen_range(0..2)], [0.0, 0.0, 0.3][rng.gen_range(0..3)]);
    for (candidate, rank) in problem.candidates.iter_mut().zip(ranks) {
        candidate.rank = rank;
        candidate.current = rng.gen_bool(current);
        candidate.penalty = if rng.gen_bool(penalised) { [1e3, 1e6][rng.gen_range(0..2)] } else { 0.0 };
    }
    for _ in 0..rng.gen_range(0..=3) {
        let metric = Metric::ALL[rng.gen_range(0..8)];
        let some = problem.candidates.choose_multiple(rng, slots).map(|candidate| &candidate.quality);
        problem.bounds.push(Bound::new(metric, Quality::fold(some)[metric], rng.gen_bool(0.3)));
    }
    problem
}

fn value(metric: Metric, coarse: bool, rng: &mut Prng) -> f64 {
    match (metric, coarse) {
        (Metric::Security, _) => f64::from(rng.gen_range(1..=5)),
        _ if metric.is_probability() && rng.gen_bool(0.04) => 1e-9,
        (_, true) if metric.is_probability() => [0.72, 0.8, 0.9, 1.0][rng.gen_range(0..4)],
        (_, false) if metric.is_probability() => rng.gen_range(0.5..1.0),
        (Metric::Energy, true) => f64::from(rng.gen_range(0..4)) * 0.1,
        (_, true) => f64::from(rng.gen_range(0..4)),
        (_, false) => rng.gen_range(0.0..10.0),
    }
}

/// Eleven sensors for each signal, and complex services over subsets or, `in_order`, over runs. The
/// more accurate cost more, so the cheapest plan within the bounds is hard to find.
pub fn market(seed: u64, slots: usize, complex: usize, in_order: bool) -> Problem {
    let rng = &mut Prng::seed_from_u64(seed);
    let mut problem = empty(slots, &[Metric::Price]);
    let quality = |size: usize, rng: &mut Prng| {
        let grade: f64 = rng.r#gen();
        let price = (size as f64 * (12.0 + 88.0 * grade) * rng.gen_range(0.55..1.4)).round();
        let mut quality = priced((0.9 + 0.1 * grade).powi(size as i32), price);
        quality[Metric::Latency] = f64::from(rng.gen_range(0..300));
        quality[Metric::Security] = f64::from(rng.gen_range(1..=5));
        quality
    };
    for slot in 0..slots {
        add_class(&mut problem, vec![part([slot], !in_order)], (0..11).map(|_| quality(1, rng)));
    }
    for _ in 0..complex {
        let size = rng.gen_range(2..=slots.min(6));
        let start = rng.gen_range(0..=slots - size);
        let own = if in_order {
            part(start..start + size, false)
        } else {
            part(rand::seq::index::sample(rng, slots, size), true)
        };
        add_class(&mut problem, vec![own], [quality(size, rng)]);
    }
    let accuracy = bound(Metric::Accuracy, 0.968_f64.powi(slots as i32));
    problem.bounds = vec![accuracy, bound(Metric::Latency, 280.0), bound(Metric::Security, 2.0)];
    problem
}
