//! Pruning by cost granularity: integer prices, or equal costs of any kind, leave gaps between the costs that a cover
//! can have.

use crate::best::tolerance;
use crate::relaxation::Relaxation;

/// A grain finer than this share of the largest value prunes too little to be worth finding.
const FINEST: f64 = 1e-6;

/// The threshold for a node's bound, at or above which none of its covers can beat `best`.
pub fn bar(relaxation: &Relaxation, best: f64) -> f64 {
    let plain = best - tolerance(best);
    // An open class pays for its first member at least, so only the differences count.
    let origins = relaxation
        .items
        .iter()
        .map(|item| (item, if item.open { relaxation.value(item.members.start) } else { 0.0 }));
    let origin = origins.clone().fold(relaxation.base, |sum, (_, origin)| sum + origin);
    let values = origins.flat_map(|(item, origin)| {
        item.members.clone().map(move |member| ((relaxation.value(member) - origin).abs(), origin))
    });
    match grain(values) {
        None => plain,
        Some(0.0) if origin < plain => plain,
        Some(0.0) => f64::NEG_INFINITY,
        Some(grain) => {
            let next_below = origin + grain * (((plain - origin) / grain).ceil() - 1.0);
            plain.min(next_below + 1e-6 * grain + tolerance(best))
        }
    }
}

/// The greatest common divisor of some differences, each given with what was subtracted to make it.
fn grain(values: impl Iterator<Item = (f64, f64)> + Clone) -> Option<f64> {
    let (mut grain, mut largest) = (0.0, 0.0_f64);
    for (value, _) in values.clone().filter(|&(value, _)| value > 0.0) {
        largest = largest.max(value);
        let (mut a, mut b) = (value, grain);
        while b > 1e-3 * FINEST * largest {
            (a, b) = (b, remainder(a, b));
        }
        if a < FINEST * largest {
            return None;
        }
        // Euclid's steps magnify rounding errors, which this takes out again.
        grain = largest / nearest(largest / a);
    }
    let mut values = values;
    (grain == 0.0 || values.all(|(value, origin)| remainder(value, grain) <= 1e-14 * (value + origin)))
        .then_some(grain)
}

fn remainder(value: f64, divisor: f64) -> f64 {
    (value - nearest(value / divisor) * divisor).abs()
}

/// For a ratio that is not negative. `f64::round` is a slow call on most targets.
fn nearest(ratio: f64) -> f64 {
    (ratio + 0.5) as i64 as f64
}
