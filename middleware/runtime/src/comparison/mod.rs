//! Statistics for comparing a sensor with its equivalents: tolerances, votes, calibration and regular periods.
//!
//! Nothing here knows of services or logs. `sources::comparer` feeds it, and acts on what it finds.

pub(crate) mod calibration;
pub(crate) mod period;
pub(crate) mod reference;
pub(crate) mod regression;
pub(crate) mod spread;
pub(crate) mod vote;

/// Rounds to this many significant digits.
pub(crate) fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

/// The median of at least one value. Sorts the values.
fn median(values: &mut [f64]) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
