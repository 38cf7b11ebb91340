//! Compares a sensor with a reference to find its accuracy, whether it tracks the signal, and its calibration.

use std::cmp::Ordering;
use std::collections::VecDeque;

use eventloom_model::{Duration, Timestamp};
use itertools::Itertools;

use super::calibration::Fits;
use super::regression::{Line, correlation};
use super::spread::Spread;

/// The number of pairs that an accuracy is measured over.
const RECENT: usize = 100;
/// A fit rests on at most this many pairs, spread evenly over this time.
const MOST_SAMPLED: usize = 400;
const SAMPLED_TIME: Duration = Duration::seconds(14 * 86_400);
/// The sample is assessed again once it has this many new pairs.
const ASSESS_EVERY: u32 = 6;
/// The correlation from which a sensor follows its reference, and the one below which it is useless.
const FOLLOWS: f64 = 0.6;
const USELESS: f64 = 0.5;
/// Few sensors fall as their signal rises, and daily cycles make unrelated ones seem to.
const FOLLOWS_INVERSELY: f64 = -0.85;
const USELESS_INVERSELY: f64 = -0.75;
/// In standard errors: chance gives such a correlation once in a thousand samples.
const SIGNIFICANT: f64 = 3.3;
const FEWEST_FOR_USELESS: usize = 48;
/// A fit that fails at most of this many pairs in a row is outdated.
const SHIFT: usize = 24;

/// A sensor's value, as it was sent, and its reference's at the same time, in the sensor's unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub time: Timestamp,
    pub raw: f64,
    pub reference: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// There are too few pairs, or the signal has hardly changed.
    Undecided,
    Follows,
    Useless,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assessment {
    pub finding: Finding,
    /// The time of the latest pair.
    pub time: Timestamp,
    pub pairs: usize,
    pub correlation: f64,
    /// The standard deviation of the sensor's errors, after any calibration, excluding outliers.
    pub error: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pairs {
    /// Oldest first.
    pub recent: VecDeque<Pair>,
    /// One of every `2 ^ thinning` pairs, oldest first.
    pub sample: Vec<Pair>,
    pub thinning: u32,
    /// How many pairs have been added. It wraps.
    pub count: u32,
    /// Of the reference's values.
    pub spread: Spread,
    pub assessment: Option<Assessment>,
}

impl Pairs {
    /// Adds a pair. Returns true if it is time to [assess](Self::assess).
    pub(crate) fn add(&mut self, pair: Pair, fits: &Fits, stated: Option<f64>) -> bool {
        self.spread.add(pair.reference);
        self.recent.push_back(pair);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        self.count = self.count.wrapping_add(1);
        let is_sampled = self.count.trailing_zeros() >= self.thinning;
        if is_sampled {
            self.sample_pair(pair);
        }
        if self.count.is_multiple_of(SHIFT as u32 / 4) && self.has_shifted(fits, stated) {
            (self.sample, self.thinning) = (self.recent.iter().tail(SHIFT).copied().collect(), 0);
            return true;
        }
        is_sampled && (self.count >> self.thinning).is_multiple_of(ASSESS_EVERY)
    }

    fn sample_pair(&mut self, pair: Pair) {
        self.sample.push(pair);
        let outdated = self.sample.partition_point(|old| pair.time - old.time > SAMPLED_TIME);
        self.sample.drain(..outdated.min(self.sample.len().saturating_sub(RECENT)));
        if self.sample.len() > MOST_SAMPLED {
            self.sample = self.sample.iter().step_by(2).copied().collect();
            self.thinning = (self.thinning + 1).min(u32::BITS - 1);
        }
    }

    /// Whether the latest pairs lie on another line than the fit, as after a sensor has been moved or replaced.
    fn has_shifted(&self, fits: &Fits, stated: Option<f64>) -> bool {
        let wrong = self.sides(fits, stated).rev().take(SHIFT).filter(|(_, side)| side.is_ne()).count();
        if fits.current().is_none() || 4 * wrong < 3 * SHIFT {
            return false;
        }
        let points = points(self.recent.iter().tail(SHIFT));
        let spread = Spread::of(points.iter().map(|(_, reference)| *reference));
        let is_close = |line: Line| 2.0 * line.error(&points) <= self.tolerance(stated);
        2.0 * spread.deviation() >= self.spread.deviation() && Line::fit(&points).is_some_and(is_close)
    }

    /// Judges the sample. With `from`, it calibrates the values from that time on.
    pub(crate) fn assess(&mut self, fits: &mut Fits, from: Option<Timestamp>) {
        let Some(last) = self.sample.last() else { return };
        let (points, before) = (points(self.sample.iter()), self.finding());
        let correlation = correlation(&points);
        let is_strong = !(FOLLOWS_INVERSELY..FOLLOWS).contains(&correlation);
        let is_weak = (USELESS_INVERSELY..USELESS).contains(&correlation);
        let line = Line::fit(&points).filter(|line| line.slope * correlation > 0.0);
        let is_significant = correlation.abs() * (points.len() as f64 - 1.0).sqrt() >= SIGNIFICANT;
        let finding = match before {
            _ if is_strong && is_significant => Finding::Follows,
            _ if is_weak && points.len() >= FEWEST_FOR_USELESS && !self.spread.is_flat() => Finding::Useless,
            _ => before,
        };
        match (from, finding, line) {
            (Some(from), Finding::Useless, _) => fits.end(from),
            (Some(from), Finding::Follows, Some(line))
                if is_strong && differs(line, fits.line(), &points) =>
            {
                fits.adopt(from, line)
            }
            _ => {}
        }
        let error = fits.line().error(&points).min(f64::MAX);
        self.assessment =
            Some(Assessment { finding, time: last.time, pairs: points.len(), correlation, error });
    }

    pub(crate) fn finding(&self) -> Finding {
        self.assessment.map_or(Finding::Undecided, |assessment| assessment.finding)
    }

    pub(crate) fn tolerance(&self, stated: Option<f64>) -> f64 {
        stated.unwrap_or_else(|| self.spread.tolerance())
    }

    /// For each recent pair, whether the sensor reads too low or too high by its present calibration.
    pub(crate) fn sides(
        &self,
        fits: &Fits,
        stated: Option<f64>,
    ) -> impl DoubleEndedIterator<Item = (Timestamp, Ordering)> {
        let (line, tolerance) = (fits.line(), self.tolerance(stated));
        self.recent.iter().map(move |pair| {
            let error = line.at(pair.raw) - pair.reference;
            (pair.time, if error.abs() <= tolerance { Ordering::Equal } else { error.total_cmp(&0.0) })
        })
    }
}

fn points<'a>(pairs: impl Iterator<Item = &'a Pair>) -> Vec<(f64, f64)> {
    pairs.map(|pair| (pair.raw, pair.reference)).collect()
}

/// Whether a new line is worth a new fit: somewhere it differs from the old by more than a tenth of its own error.
fn differs(new: Line, old: Line, points: &[(f64, f64)]) -> bool {
    let least = new.error(points) / 10.0;
    points
        .iter()
        .any(|(x, y)| (new.at(*x) - old.at(*x)).abs() > least + 1e-5 * y.abs().max(new.intercept.abs()))
}
