//! The running state of one aggregate function. Samples leave in the order in which they came.

use std::collections::{BTreeSet, VecDeque};

use eventloom_model::{Function, Number};

use super::exact_sum::ExactSum;

/// Past this, products of sums could overflow. A sum is unknown while it holds such a number.
pub(super) const LARGEST: f64 = 1e140;

/// A reading. Only covariance and correlation use the second value.
pub(crate) type Pair = (f64, f64);

pub(crate) struct Summary {
    pub function: Function,
    added: u64,
    removed: u64,
    too_large: u64,
    state: State,
}

enum State {
    Count,
    Sum(ExactSum),
    /// The samples that may yet be the extreme, with their ordinals. The first one is it now.
    Extreme(VecDeque<(u64, f64)>),
    Ranks(Ranks),
    Moments(Box<Moments>),
}

/// The samples on either side of a quantile.
struct Ranks {
    /// From 0 to 100.
    percentile: f64,
    /// Its greatest is the sample at the quantile, or the one before that.
    lower: BTreeSet<(Number, u64)>,
    upper: BTreeSet<(Number, u64)>,
}

#[derive(Default)]
struct Moments {
    x: ExactSum,
    y: ExactSum,
    xx: ExactSum,
    xy: ExactSum,
    yy: ExactSum,
}

impl Summary {
    pub fn new(function: Function) -> Self {
        let state = match function {
            Function::Count => State::Count,
            Function::Sum | Function::Avg => State::Sum(ExactSum::default()),
            Function::Min | Function::Max => State::Extreme(VecDeque::new()),
            Function::Median => State::Ranks(Ranks::new(50.0)),
            Function::Percentile(percentile) => State::Ranks(Ranks::new(percentile.0)),
            _ => State::Moments(Box::default()),
        };
        Self { function, added: 0, removed: 0, too_large: 0, state }
    }

    pub fn count(&self) -> u64 {
        self.added - self.removed
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.function);
    }

    /// Adds a sample. One that `stays` is never removed on its own, so less needs to be kept.
    #[inline]
    pub fn add(&mut self, sample: Pair, stays: bool) {
        let (ordinal, x) = (self.added, sample.0);
        self.added += 1;
        match &mut self.state {
            State::Extreme(rivals) => {
                let beats = |rival: f64| if self.function == Function::Min { x <= rival } else { x >= rival };
                while rivals.pop_back_if(|rival| beats(rival.1)).is_some() {}
                if !stays || rivals.is_empty() {
                    rivals.push_back((ordinal, x));
                }
            }
            State::Ranks(ranks) => ranks.add((x.into(), ordinal)),
            _ => self.accumulate(sample, 1.0),
        }
    }

    #[inline]
    pub fn remove_oldest(&mut self, sample: Pair) {
        let ordinal = self.removed;
        self.removed += 1;
        match &mut self.state {
            State::Extreme(rivals) => drop(rivals.pop_front_if(|rival| rival.0 == ordinal)),
            State::Ranks(ranks) => ranks.remove(&(sample.0.into(), ordinal)),
            _ => self.accumulate(sample, -1.0),
        }
    }

    #[inline]
    fn accumulate(&mut self, (x, y): Pair, sign: f64) {
        match &mut self.state {
            State::Sum(_) | State::Moments(_) if x.abs().max(y.abs()) > LARGEST => {
                self.too_large = self.too_large.wrapping_add_signed(sign as i64);
            }
            State::Sum(sum) => sum.add(sign * x),
            State::Moments(moments) => {
                moments.x.add(sign * x);
                moments.xx.add_product(sign * x, x);
                if self.function.is_paired() {
                    moments.y.add(sign * y);
                    moments.xy.add_product(sign * x, y);
                    moments.yy.add_product(sign * y, y);
                }
            }
            _ => {}
        }
    }

    /// The aggregate's value. NaN if unknown.
    #[inline]
    pub fn value(&self) -> f64 {
        let count = self.count() as f64;
        match &self.state {
            State::Count => count,
            _ if count == 0.0 || self.too_large > 0 => f64::NAN,
            State::Sum(sum) if self.function == Function::Sum => sum.value(),
            State::Sum(sum) => sum.value() / count,
            State::Extreme(rivals) => rivals[0].1,
            State::Ranks(ranks) => ranks.value(),
            State::Moments(moments) => moments.value(self.function, count),
        }
    }
}

impl Moments {
    fn value(&self, function: Function, count: f64) -> f64 {
        let covariance = |products, a, b| ExactSum::spread(count, products, a, b) / (count * count);
        let deviation = |squares, sum| covariance(squares, sum, sum).max(0.0).sqrt();
        match function {
            Function::Variance => covariance(&self.xx, &self.x, &self.x).max(0.0),
            Function::Stddev => deviation(&self.xx, &self.x),
            Function::Covariance => covariance(&self.xy, &self.x, &self.y),
            _ => {
                let scale = deviation(&self.xx, &self.x) * deviation(&self.yy, &self.y);
                (covariance(&self.xy, &self.x, &self.y) / scale).clamp(-1.0, 1.0)
            }
        }
    }
}

impl Ranks {
    fn new(percentile: f64) -> Self {
        Self { percentile, lower: BTreeSet::new(), upper: BTreeSet::new() }
    }

    /// The quantile's place among the sorted samples, from 0.
    fn place(&self) -> f64 {
        (self.lower.len() + self.upper.len()).saturating_sub(1) as f64 * self.percentile / 100.0
    }

    fn add(&mut self, entry: (Number, u64)) {
        let is_lower = self.lower.last().is_none_or(|last| entry < *last);
        if is_lower { &mut self.lower } else { &mut self.upper }.insert(entry);
        self.balance();
    }

    fn remove(&mut self, entry: &(Number, u64)) {
        if !self.lower.remove(entry) {
            self.upper.remove(entry);
        }
        self.balance();
    }

    /// One sample more or less moves the place by one at most.
    fn balance(&mut self) {
        let wanted = self.place() as usize + 1;
        if self.lower.len() > wanted {
            self.upper.extend(self.lower.pop_last());
        } else if self.lower.len() < wanted {
            self.lower.extend(self.upper.pop_first());
        }
    }

    fn value(&self) -> f64 {
        let [below, above] =
            [self.lower.last(), self.upper.first()].map(|one| one.map_or(f64::NAN, |one| one.0.0));
        match self.place().fract() {
            0.0 => below,
            0.5 => below.midpoint(above),
            share => below + share * (above - below),
        }
    }
}
