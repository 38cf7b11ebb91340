//! Detects messages that a broker has dropped, from the gaps that they leave in a steady series of readings.

use std::collections::HashMap;

use eventloom_model::{Duration, ServiceId, Timestamp};

/// This many intervals in a row, none more than twice another, make a service with no declared period steady.
const STEADY_INTERVALS: u32 = 8;
/// How many of a service's stored readings it takes to see that.
pub(super) const HISTORY: usize = STEADY_INTERVALS as usize + 1;

/// Holds one small entry for each service that the source has delivered for.
#[derive(Default)]
pub(super) struct HoleDetector {
    series: HashMap<ServiceId, Series>,
    /// Counts the moments at which the broker may have dropped messages.
    interruptions: u64,
}

/// What is known of a service from elsewhere.
pub(super) struct Known {
    pub period: Option<Duration>,
    /// The times of its latest stored readings, in order.
    pub history: Vec<Timestamp>,
}

struct Series {
    last: Timestamp,
    /// The count of interruptions when that reading came.
    interruptions: u64,
    /// How many intervals of like length have come in a row, and the shortest and the longest of them.
    run: (u32, Duration, Duration),
}

impl Series {
    fn extend(&mut self, time: Timestamp) {
        let ((count, shortest, longest), interval) = (self.run, time - self.last);
        if interval > Duration::ZERO {
            let run = (count.saturating_add(1), shortest.min(interval), longest.max(interval));
            (self.last, self.run) = (time, if run.2 <= run.1 * 2 { run } else { (1, interval, interval) });
        }
    }
}

impl HoleDetector {
    /// Records a moment at which the broker may have dropped messages. Only a gap across one is reported. Any other gap
    /// is the sensor's own.
    pub fn handle_interruption(&mut self) {
        self.interruptions += 1;
    }

    /// Records a reading's time. Returns the previous reading's time, if readings are missing between the two.
    pub fn handle_reading(
        &mut self,
        id: ServiceId,
        time: Timestamp,
        known: impl Fn() -> Known,
    ) -> Option<Timestamp> {
        let series = self.series.entry(id).or_insert_with(|| {
            let history = known().history;
            let last = history.first().copied().unwrap_or(time);
            let mut series = Series { last, interruptions: 0, run: Default::default() };
            history.into_iter().for_each(|time| series.extend(time));
            series
        });
        let (previous, interval) = (series.last, time - series.last);
        if interval < Duration::ZERO {
            return None;
        }
        let was_interrupted =
            std::mem::replace(&mut series.interruptions, self.interruptions) < self.interruptions;
        if interval == Duration::ZERO {
            return None;
        }
        let (count, _, longest) = series.run;
        series.extend(time);
        let is_hole = || match known().period {
            Some(period) => interval * 2 > period * 3,
            None => count >= STEADY_INTERVALS && interval >= longest * 2,
        };
        (was_interrupted && is_hole()).then_some(previous)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The holes among readings at these times. A negative time stands for an interruption.
    fn holes(period: Option<i64>, history: &[i64], times: &[i64]) -> Vec<(i64, i64)> {
        let known = || Known {
            period: period.map(Duration),
            history: history.iter().copied().map(Timestamp).collect(),
        };
        let (mut detector, mut found) = (HoleDetector::default(), Vec::new());
        for &time in times {
            if time < 0 {
                detector.handle_interruption();
            } else if let Some(from) = detector.handle_reading(ServiceId(0), Timestamp(time), known) {
                found.push((from.0, time));
            }
        }
        found
    }

    #[test]
    fn a_missed_period_counts_only_across_an_interruption() {
        assert_eq!(holes(Some(10), &[], &[0, 50, -1, 61, 100, -1, 61, 120]), [(100, 120)]);
        assert_eq!(holes(Some(10), &[5], &[-1, 40, 50]), [(5, 40)]);
    }

    #[test]
    fn with_no_period_the_series_must_have_been_steady() {
        assert_eq!(holes(None, &[], &[0, 10, 21, 30, 40, 50, 60, 70, 80, -1, 120]), [(80, 120)]);
        assert_eq!(holes(None, &[], &[0, 10, 11, 30, 40, 50, 60, 70, 80, -1, 120]), []);
    }

    #[test]
    fn a_rate_that_was_steady_before_a_restart_counts() {
        assert_eq!(holes(None, &[0, 10, 21, 30, 40, 50, 60, 70, 80], &[-1, 120]), [(80, 120)]);
        assert_eq!(holes(None, &[0, 10, 21, 30, 40, 50, 60, 70, 80], &[-1, 90]), []);
    }
}
