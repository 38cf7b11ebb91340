//! How `prefer` weighs the metrics into one number.

use crate::{Metric, Metrics, Quality};

/// A weighted sum of losses, one for each metric. A loss adds up over the members of a plan, except
/// for the two bottleneck metrics, where the worst member sets it. The exact search relies on that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Utility {
    /// What one unit of each metric's loss costs. Never negative.
    pub rates: Metrics<f64>,
}

impl Utility {
    /// The loss of a probability of zero, and so the most that a plan can lose on one probability.
    pub const TOTAL_LOSS: f64 = 40.0;

    /// The loss for a metric's value: 0 at the metric's best.
    #[inline]
    pub fn loss(metric: Metric, value: f64) -> f64 {
        match metric {
            Metric::Security => 5.0 - value,
            _ if !metric.is_probability() => value,
            _ if value <= 0.0 => Self::TOTAL_LOSS,
            _ => (-value.ln()).clamp(0.0, Self::TOTAL_LOSS),
        }
    }

    /// The weighted sum of the losses. Lower is better.
    #[inline]
    pub fn cost(&self, quality: &Quality) -> f64 {
        let weighed = self.rates.iter().filter(|(_, rate)| **rate > 0.0);
        weighed.map(|(metric, rate)| rate * Self::loss(metric, quality[metric])).sum()
    }

    /// The utility of a quality, from 0 to 1. Higher is better.
    pub fn of(&self, quality: &Quality) -> f64 {
        1.0 / (1.0 + self.cost(quality))
    }
}
