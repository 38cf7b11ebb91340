//! The stretches of a service's log in which the readings' true times are unknown.

use std::ops::RangeInclusive;

use eventloom_model::Timestamp;

/// Beyond this many, the two oldest stretches are merged. That can mark a match too many, but none too few.
const MOST_STRETCHES: usize = 32;

/// In the order in which they began.
#[derive(Default)]
pub(crate) struct UncertainTimes(Vec<RangeInclusive<Timestamp>>);

impl UncertainTimes {
    /// Notes a reading with an uncertain `time`. `previous` is the time of the newest reading before it.
    pub fn note(&mut self, time: Timestamp, previous: Timestamp) {
        match self.0.last_mut() {
            Some(last) if *last.end() == previous && previous <= time => *last = *last.start()..=time,
            _ => self.0.push(time..=time),
        }
        if self.0.len() > MOST_STRETCHES {
            let oldest = self.0.remove(0);
            self.0[0] = *oldest.start().min(self.0[0].start())..=*oldest.end().max(self.0[0].end());
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn overlaps(&self, from: Timestamp, through: Timestamp) -> bool {
        self.0.iter().any(|stretch| *stretch.start() <= through && from <= *stretch.end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_with_a_known_time_ends_a_stretch_and_no_stretch_is_forgotten() {
        let mut times = UncertainTimes::default();
        for start in (0..1_000).step_by(10) {
            times.note(Timestamp(start), Timestamp(start - 1));
            times.note(Timestamp(start + 2), Timestamp(start));
        }
        let is_uncertain = |time| times.overlaps(Timestamp(time), Timestamp(time));
        assert_eq!(
            [-1, 0, 989, 990, 991, 992, 993].map(is_uncertain),
            [false, true, false, true, true, true, false]
        );
        assert_eq!(times.0.len(), MOST_STRETCHES);
    }
}
