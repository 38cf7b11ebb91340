//! How much a signal varies, and so how far apart two readings of it may be.

/// A running mean follows about this many of the latest values.
const MEMORY: u32 = 10_000;
/// The default tolerance, in standard deviations. A sensor that explains 95% of the variance is within it at 97% of
/// its readings, and one that reads a constant or noise at under 40%.
const DEVIATIONS: f64 = 0.5;
/// The tolerance for a constant signal, as a share of its level.
pub(super) const OF_LEVEL: f64 = 0.05;
/// That floor falls to nothing as the standard deviation nears this share of the level.
const FLAT: f64 = 0.005;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean {
    pub count: u32,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    pub mean: Mean,
    pub variance: f64,
}

impl Mean {
    pub(super) fn add(&mut self, value: f64) {
        let count = (self.count + 1).min(MEMORY);
        let mean = self.value + (value - self.value) / f64::from(count);
        if mean.is_finite() {
            *self = Self { count, value: mean };
        }
    }
}

impl Spread {
    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut spread = Self::default();
        values.for_each(|value| spread.add(value));
        spread
    }

    pub(super) fn add(&mut self, value: f64) {
        let before = value - self.mean.value;
        // One outlier must not widen the tolerance for days.
        let most = if self.mean.count < 20 {
            f64::MAX
        } else {
            6.0 * self.deviation() + self.mean.value.abs() + 1.0
        };
        let before = before.clamp(-most, most);
        let mut mean = self.mean;
        mean.add(mean.value + before);
        let after = self.mean.value + before - mean.value;
        let variance = self.variance + (before * after - self.variance) / f64::from(mean.count.max(1));
        if variance.is_finite() {
            *self = Self { mean, variance };
        }
    }

    pub(super) fn deviation(&self) -> f64 {
        self.variance.max(0.0).sqrt()
    }

    pub(super) fn level(&self) -> f64 {
        self.mean.value.abs()
    }

    /// Whether the signal has hardly changed.
    pub(super) fn is_flat(&self) -> bool {
        self.deviation() <= FLAT * self.level()
    }

    /// The tolerance between two sensors that may both err.
    pub(super) fn mutual_tolerance(&self) -> f64 {
        2.0 * DEVIATIONS * self.deviation()
    }

    /// The default tolerance, for a property that states none.
    pub(crate) fn tolerance(&self) -> f64 {
        let floor = OF_LEVEL * (self.level() - self.deviation() / FLAT);
        (DEVIATIONS * self.deviation()).max(floor)
    }
}
