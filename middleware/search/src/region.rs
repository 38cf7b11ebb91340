//! Turns qualities into sums: a cost and some weights for each viable candidate.
//!
//! A plan loses at most `TOTAL_LOSS` on a probability, which is no sum. So there is a [`Region`] for each choice of
//! probabilities to write off at that flat loss. No region understates a cover's cost and one states it exactly, so the
//! best over all regions is the optimum.

use std::ops::Range;

use eventloom_model::{Bound, Metric, Metrics, Utility};

use crate::Problem;
use crate::best::tolerance;
use crate::budget::StepBudget;
use crate::layout::Layout;

/// How many metrics add up, once probabilities are logarithms.
pub const ROWS: usize = 6;
/// For each bound that can bind, a share of what it allows: a cover meets it up to a sum of 1.
pub type Weights = [f64; ROWS];
/// What each bottleneck metric costs. A cover pays its members' highest.
pub type Levels = [f64; 2];

const BOTTLENECKS: [Metric; 2] = [Metric::Security, Metric::Latency];
const PROBABILITIES: [Metric; 3] = [Metric::Accuracy, Metric::Availability, Metric::Completeness];
const SUMS: [Metric; 3] = [Metric::Price, Metric::Energy, Metric::Bandwidth];
/// A candidate is compared with this many cheaper ones, which keeps a huge class from taking quadratic time.
const RIVALS: usize = 32;

/// The data that all regions of a problem share.
pub struct Market<'a> {
    pub problem: &'a Problem,
    pub layout: Layout<'a>,
    pub budget: &'a StepBudget,
    /// For each candidate. A probability's loss is not capped here.
    pub losses: Vec<Metrics<f64>>,
    /// The candidates that meet the bounds alone, by class.
    eligible: Vec<usize>,
    /// The bounds that can bind, and the sum of losses that each allows.
    rooms: Vec<(Metric, f64)>,
    /// As bit sets: the probabilities that some cover may lose in full, and those that all covers do.
    may_lose: u8,
    must_lose: u8,
}

pub struct Region<'a> {
    pub market: &'a Market<'a>,
    /// What the written-off probabilities cost.
    pub offset: f64,
    /// How many of the [`Weights`] are in use.
    pub rows: usize,
    /// By class, then cheapest first. A best cover has at most one of each class.
    pub members: Vec<Member>,
    starts: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub candidate: usize,
    pub class: usize,
    pub cost: f64,
    pub weights: Weights,
    pub levels: Levels,
    pub is_change: bool,
    pub rank: u32,
}

impl<'a> Market<'a> {
    pub fn new(problem: &'a Problem, budget: &'a StepBudget) -> Self {
        let layout = Layout::new(problem);
        let rates = &problem.utility.rates;
        let mut rooms = Metrics([f64::INFINITY; 8]);
        for bound in problem.bounds.iter().filter(|bound| !bound.metric.is_bottleneck()) {
            rooms[bound.metric] = rooms[bound.metric].min(room(bound));
        }
        let mut losses = vec![Metrics::default(); problem.candidates.len()];
        let mut eligible = Vec::with_capacity(losses.len());
        for (index, candidate) in problem.candidates.iter().enumerate() {
            if layout.span(candidate.class) > 0 && candidate.quality.meets(&problem.bounds) {
                eligible.push(index);
            }
        }
        eligible.sort_by_key(|&index| problem.candidates[index].class);

        let (mut binding, mut may_lose, mut must_lose) = (Vec::new(), 0, 0);
        for metric in Metric::ALL.into_iter().filter(|&m| rates[m] > 0.0 || rooms[m].is_finite()) {
            let (mut most, mut least) = (0.0, f64::INFINITY);
            for class in
                eligible.chunk_by(|&a, &b| problem.candidates[a].class == problem.candidates[b].class)
            {
                let mut worst = 0.0_f64;
                for &index in class {
                    let loss = uncapped_loss(metric, problem.candidates[index].quality[metric]);
                    losses[index][metric] = loss;
                    (worst, least) = (worst.max(loss), least.min(loss));
                }
                most += worst;
            }
            budget.add(3 * eligible.len());
            if rooms[metric].is_finite() && most > 0.0 && most * (1.0 + 1e-9) + 1e-9 > rooms[metric] {
                binding.push((metric, rooms[metric]));
            }
            if metric.is_probability() && rates[metric] > 0.0 && most >= Utility::TOTAL_LOSS {
                may_lose |= bit(metric);
                must_lose |= if least >= Utility::TOTAL_LOSS { bit(metric) } else { 0 };
            }
        }
        budget.add(4 * (losses.len() + layout.cells));
        Self { problem, layout, budget, losses, eligible, rooms: binding, may_lose, must_lose }
    }

    pub fn size(&self) -> usize {
        self.losses.len() + self.layout.cells
    }

    /// The sets of probabilities to write off, one for each region, each after its subsets.
    pub fn write_offs(&self) -> impl Iterator<Item = u8> + '_ {
        (0..8).filter(|set| set & !self.may_lose == 0 && set & self.must_lose == self.must_lose)
    }

    pub fn offset(&self, written_off: u8) -> f64 {
        let lost = PROBABILITIES.into_iter().filter(|&metric| written_off & bit(metric) != 0);
        lost.fold(0.0, |sum, metric| sum + self.problem.utility.rates[metric] * Utility::TOTAL_LOSS)
    }

    /// None if it alone would lose a probability that is not written off.
    fn member(&self, index: usize, written_off: u8) -> Option<Member> {
        let (candidate, losses) = (&self.problem.candidates[index], &self.losses[index]);
        let rates = &self.problem.utility.rates;
        let mut cost =
            SUMS.iter().fold(candidate.penalty, |sum, &metric| sum + rates[metric] * losses[metric]);
        for metric in PROBABILITIES.into_iter().filter(|&m| rates[m] > 0.0 && written_off & bit(m) == 0) {
            if losses[metric] >= Utility::TOTAL_LOSS {
                return None;
            }
            cost += rates[metric] * losses[metric];
        }
        let mut weights = [0.0; ROWS];
        for (weight, &(metric, room)) in weights.iter_mut().zip(&self.rooms) {
            *weight = losses[metric] / room;
        }
        Some(Member {
            candidate: index,
            class: candidate.class,
            cost,
            weights,
            levels: BOTTLENECKS.map(|metric| rates[metric] * losses[metric]),
            is_change: !candidate.current,
            rank: candidate.rank,
        })
    }
}

impl<'a> Region<'a> {
    pub fn new(market: &'a Market<'a>, written_off: u8) -> Self {
        let class_of = |index: usize| market.problem.candidates[index].class;
        let mut members: Vec<Member> = Vec::with_capacity(market.eligible.len());
        let mut starts = Vec::with_capacity(market.layout.classes() + 1);
        let (mut rivals, mut order) = (Vec::new(), Vec::new());
        for class in market.eligible.chunk_by(|&a, &b| class_of(a) == class_of(b)) {
            let start = members.len();
            starts.resize(class_of(class[0]) + 1, start);
            rivals.clear();
            rivals.extend(class.iter().filter_map(|&index| market.member(index, written_off)));
            // The cheapest beats most of the others, which then need no sorting.
            let Some(cheapest) = rivals.iter().min_by(|a, b| a.order(b)) else { continue };
            order.clear();
            order.extend((0..rivals.len()).filter(|&index| !cheapest.beats(&rivals[index])));
            order.sort_unstable_by(|&a, &b| rivals[a].order(&rivals[b]));
            for member in order.iter().map(|&index| &rivals[index]) {
                if !members[start..].iter().rev().take(RIVALS).any(|kept| kept.beats(member)) {
                    members.push(*member);
                }
            }
            market.budget.add_sort(order.len());
            market.budget.add(10 * class.len() + order.len() * RIVALS.min(members.len() - start));
        }
        starts.resize(market.layout.classes() + 1, members.len());
        Self { market, offset: market.offset(written_off), rows: market.rooms.len(), members, starts }
    }

    pub fn members_of(&self, class: usize) -> Range<usize> {
        self.starts[class]..self.starts[class + 1]
    }

    pub fn load(&self, members: &[usize]) -> Weights {
        let mut load = [0.0; ROWS];
        for &member in members {
            add(&mut load, &self.members[member].weights);
        }
        load
    }

    pub fn levels(&self, members: &[usize]) -> Levels {
        members.iter().fold([0.0; 2], |levels, &member| highest(levels, self.members[member].levels))
    }

    pub fn cost(&self, members: &[usize]) -> f64 {
        let fixed = self.offset + self.levels(members).iter().sum::<f64>();
        members.iter().fold(fixed, |sum, &member| sum + self.members[member].cost)
    }
}

impl Member {
    /// What it adds to the bottleneck costs of a cover that is at these levels.
    #[inline]
    pub fn excess(&self, levels: &Levels) -> f64 {
        (self.levels[0] - levels[0]).max(0.0) + (self.levels[1] - levels[1]).max(0.0)
    }

    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.cost.total_cmp(&other.cost).then_with(|| self.tie().cmp(&other.tie()))
    }

    fn tie(&self) -> (bool, u32, usize) {
        (self.is_change, self.rank, self.candidate)
    }

    /// Whether every cover with the other is improved by taking this one in its place.
    fn beats(&self, other: &Self) -> bool {
        let cost = self.cost + self.excess(&other.levels);
        (cost < other.cost - tolerance(other.cost) || cost <= other.cost && self.tie() < other.tie())
            && self.weights.iter().zip(&other.weights).all(|(own, others)| own <= others)
    }
}

#[inline]
pub fn add(load: &mut Weights, weights: &Weights) {
    load.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
}

#[inline]
pub fn highest(a: Levels, b: Levels) -> Levels {
    [a[0].max(b[0]), a[1].max(b[1])]
}

/// By how much a load breaks the bounds, in all.
#[inline]
pub fn overload(load: &Weights) -> f64 {
    load.iter().map(|sum| (sum - 1.0).max(0.0)).sum()
}

fn bit(probability: Metric) -> u8 {
    1 << probability as u8
}

fn uncapped_loss(metric: Metric, value: f64) -> f64 {
    if metric.is_probability() { 0.0 - value.ln() } else { Utility::loss(metric, value) }
}

/// The sum of losses that a bound allows. It errs on the generous side, since covers are finally checked on their exact
/// quality.
fn room(bound: &Bound) -> f64 {
    let margin = Bound::TOLERANCE * if bound.strict { -0.5 } else { 1.5 };
    if !bound.metric.is_probability() {
        bound.limit * (1.0 + margin)
    } else if bound.limit > 0.0 {
        -bound.limit.ln() * (1.0 + 1e-14) + margin
    } else if bound.strict && bound.limit == 0.0 {
        -0.0_f64.next_up().ln()
    } else {
        f64::INFINITY
    }
}
