//! Estimates a service's quality from its readings, for services that publish no figures.

use std::collections::VecDeque;

use eventloom_model::{Duration, Lifetime, Metric, Metrics};

/// Figures are published each time this many periods, or readings with no period, have passed.
const BLOCK: i64 = 20;
/// A figure covers this many blocks.
const BLOCKS: usize = 5;

#[derive(Default)]
pub(crate) struct QualityEstimator {
    current: Block,
    past: VecDeque<Block>,
    /// Whether the next gap is caused by a link, and not by the source.
    pub excused: bool,
}

/// What has been counted of a service's readings over some twenty periods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Block {
    periods: i64,
    /// The periods that lay in a silence long enough to count as failure.
    lost: i64,
    readings: i64,
    valid: i64,
    span: i64,
    timed: i64,
    delay: i64,
}

impl Block {
    /// The counts, in an order that is part of the stored format.
    pub fn counts(self) -> [i64; 7] {
        [self.periods, self.lost, self.readings, self.valid, self.span, self.timed, self.delay]
    }

    pub fn from_counts([periods, lost, readings, valid, span, timed, delay]: [i64; 7]) -> Self {
        Self { periods, lost, readings, valid, span, timed, delay }
    }
}

impl QualityEstimator {
    /// The finished blocks that the next figures will cover, the latest first. The unfinished one is not
    /// stored, or every reading would change its source's checkpoint.
    pub fn blocks(&self) -> Vec<Block> {
        self.past.iter().take(BLOCKS - 1).copied().collect()
    }

    /// Whether it has yet to give any figures.
    pub fn is_new(&self) -> bool {
        self.past.is_empty()
    }

    pub fn restore(&mut self, blocks: Vec<Block>) {
        self.past = blocks.into();
    }

    /// Counts a reading that came `gap` after the one before, and `delay` after its own time. Only a service with a
    /// period has a `lifetime` here. True when that completes a block.
    #[inline]
    pub fn count(
        &mut self,
        gap: Duration,
        lifetime: Option<Lifetime>,
        valid: bool,
        delay: Option<Duration>,
    ) -> bool {
        if std::mem::take(&mut self.excused) {
            return false;
        }
        let block = &mut self.current;
        match lifetime {
            Some(Lifetime { period, limit }) if gap + gap >= period * 3 => {
                let periods = ((gap.0 as f64 / period.0 as f64).round() as i64).min(BLOCK * BLOCKS as i64);
                block.periods += periods;
                block.lost += if gap > limit { periods - 1 } else { 0 };
            }
            _ => block.periods += 1,
        }
        block.readings += 1;
        block.valid += i64::from(valid);
        block.span = block.span.saturating_add(gap.0);
        if let Some(delay) = delay {
            block.timed += 1;
            block.delay += delay.0;
        }
        block.periods >= BLOCK
    }

    /// Ends the block, and gives the figures over the last few.
    pub fn figures(&mut self, has_period: bool) -> Metrics<Option<f64>> {
        self.past.truncate(BLOCKS - 1);
        self.past.push_front(std::mem::take(&mut self.current));
        let sum = |field: fn(&Block) -> i64| self.past.iter().map(|block| field(block) as f64).sum::<f64>();
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
        let mut figures = Metrics::default();
        if has_period {
            figures[Metric::Availability] = ratio(sum(|b| b.periods - b.lost), sum(|b| b.periods));
        } else {
            figures[Metric::Bandwidth] = ratio(1e3 * sum(|b| b.readings), sum(|b| b.span));
        }
        // With no period we cannot know what is missing, but what is invalid is certainly lost.
        if has_period || sum(|b| b.readings - b.valid) > 0.0 {
            figures[Metric::Completeness] = ratio(sum(|b| b.valid), sum(|b| b.periods));
        }
        figures[Metric::Latency] = ratio(sum(|b| b.delay), sum(|b| b.timed));
        figures
    }
}
