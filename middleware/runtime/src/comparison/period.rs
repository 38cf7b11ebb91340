//! The period of a sensor that declares none.

use eventloom_model::{Duration, Timestamp};
use itertools::Itertools;
use smallvec::SmallVec;

/// The most and the fewest readings that a period is measured over.
pub(crate) const READINGS: usize = 20;
pub(crate) const FEWEST_GAPS: usize = 5;

/// The time between these readings, the latest first, if they come regularly. Some may have been lost. A period
/// that has been measured before stays for as long as a third of the gaps keep to it.
pub(crate) fn renewed_period(
    before: Option<Duration>,
    times: impl Iterator<Item = Timestamp>,
) -> Option<Duration> {
    let gaps = times.take(READINGS).dedup().tuple_windows().map(|(later, earlier)| later - earlier);
    let mut gaps: SmallVec<[Duration; READINGS]> = gaps.collect();
    let near = |gaps: &[Duration], period: Duration, multiple: i64| {
        gaps.iter().filter(|gap| gap.0.abs_diff((period * multiple).0) <= period.0 as u64 / 5).count()
    };
    if gaps.len() < FEWEST_GAPS || before.is_some_and(|period| 3 * near(&gaps, period, 1) >= gaps.len()) {
        return before;
    }
    gaps.sort_unstable();
    // Lost readings lengthen gaps, and never shorten one.
    let period = gaps[gaps.len() / 3];
    let multiples: usize = (1..=4).map(|multiple| near(&gaps, period, multiple)).sum();
    (2 * near(&gaps, period, 1) > gaps.len() && 10 * multiples >= 9 * gaps.len()).then_some(period)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(times: &[i64]) -> Option<i64> {
        renewed_period(None, times.iter().rev().map(|time| Timestamp(*time))).map(|period| period.0)
    }

    #[test]
    fn jitter_and_lost_readings_leave_a_period() {
        assert_eq!(period(&[0, 1000, 2030, 2990, 5000, 6000, 7000, 10_000, 11_000]), Some(1000));
    }

    #[test]
    fn few_or_irregular_readings_have_none() {
        assert_eq!(period(&[0, 1000, 2000, 3000]), None);
        assert_eq!(period(&[0, 1000, 1300, 5000, 5100, 9000, 9700, 14_000, 14_050]), None);
    }
}
