//! How often processing is timed, and how the times are averaged.

use std::collections::VecDeque;
use std::num::NonZeroU32;

use eventloom_model::{Duration, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// One in this many of each stream's readings is timed.
    pub step: NonZeroU32,
    /// A processing time is updated only when its average has moved by more than this share.
    pub deviation: f64,
    /// The average is over the slides of this much time.
    pub scope: Duration,
    /// All figures are renewed this often.
    pub slide: Duration,
    /// Nanoseconds since any fixed moment.
    pub stopwatch: fn() -> u64,
}

impl Sampling {
    pub fn new(stopwatch: fn() -> u64) -> Self {
        let (scope, slide) = (Duration::seconds(5), Duration::seconds(1));
        Self { step: Self::cochran_step(100_000), deviation: 0.1, scope, slide, stopwatch }
    }

    /// The step at which a sample of this many readings has a margin of 5%, with 95% confidence.
    pub fn cochran_step(population: u32) -> NonZeroU32 {
        let (z, proportion, margin) = (1.959_964_f64, 0.5, 0.05_f64);
        let unlimited = z.powi(2) * proportion * (1.0 - proportion) / margin.powi(2);
        let sample = (unlimited / (1.0 + (unlimited - 1.0) / f64::from(population))).ceil();
        NonZeroU32::new((f64::from(population) / sample) as u32).unwrap_or(NonZeroU32::MIN)
    }
}

/// A running processing time, in nanoseconds.
#[derive(Default)]
pub(crate) struct Average {
    /// The end and the mean of each slide in the scope.
    slides: VecDeque<(Timestamp, f64)>,
    /// The published time. It is kept when the samples stop.
    pub published: Option<f64>,
}

impl Average {
    /// Adds a slide's mean. Returns true if the published time changes.
    pub fn add_slide(&mut self, end: Timestamp, mean: f64, sampling: &Sampling) -> bool {
        while self.slides.pop_front_if(|(old, _)| *old <= end - sampling.scope).is_some() {}
        self.slides.push_back((end, mean));
        let average = self.slides.iter().map(|(_, mean)| mean).sum::<f64>() / self.slides.len() as f64;
        let moves = self.published.is_none_or(|known| (average - known).abs() > sampling.deviation * known);
        if moves {
            self.published = Some(average);
        }
        moves
    }
}
