//! How far back in the journal a worker's successor would have to read.

use std::collections::{BTreeMap, VecDeque};

use eventloom_model::{Duration, Timestamp};

use super::entry::{Entry, Mark};

/// Beyond what windows need, a warm-up reads this many readings of the whole cluster, for the sake of late ones.
const FOR_LATENESS: u64 = 500_000;

/// A warm-up reads back at most this many entries for late readings, so that a quiet partition does not keep the whole
/// journal in use.
const ENTRIES_FOR_LATENESS: u64 = 200_000;

/// By the partitions that are read.
pub(super) struct Marks {
    logs: BTreeMap<u16, Log>,
    /// A partition's part of [`FOR_LATENESS`].
    allowance: u64,
}

struct Log {
    mark: Mark,
    /// The parts after it: each one's position, number of readings and latest time.
    parts: VecDeque<(u64, u64, i64)>,
    readings: u64,
    newest: i64,
}

impl Marks {
    pub fn new(marks: &BTreeMap<u16, Mark>, partitions: u16) -> Self {
        let log = |mark: &Mark| Log { mark: *mark, parts: VecDeque::new(), readings: 0, newest: mark.floor };
        let logs = marks.iter().map(|(partition, mark)| (*partition, log(mark))).collect();
        Self { logs, allowance: FOR_LATENESS / u64::from(partitions) }
    }

    /// Returns the number of its readings that are read here.
    pub fn note(&mut self, position: u64, entry: &Entry) -> u64 {
        let mut total = 0;
        for (partition, (count, newest)) in entry.parts().filter_map(|(one, part)| Some((one, part.rows?))) {
            if let Some(log) = self.logs.get_mut(&partition).filter(|log| position > log.mark.after) {
                log.parts.push_back((position, count, newest));
                (log.readings, log.newest, total) =
                    (log.readings + count, log.newest.max(newest), total + count);
            }
        }
        total
    }

    /// The position before the first part that `needs` ask for.
    pub fn needed(&self, through: u64, needs: &BTreeMap<u16, Timestamp>) -> u64 {
        let first = |(partition, need): (&u16, &Timestamp)| {
            self.logs
                .get(partition)?
                .parts
                .iter()
                .find(|(.., newest)| *newest >= need.0)
                .map(|part| part.0 - 1)
        };
        needs.iter().filter_map(first).fold(through, u64::min)
    }

    /// Advances the marks as far as `needs` allow. All entries up to `through` have been noted.
    pub fn advance(
        &mut self,
        through: u64,
        needs: &BTreeMap<u16, Timestamp>,
        lateness: Duration,
    ) -> BTreeMap<u16, Mark> {
        for (partition, log) in &mut self.logs {
            let need = needs.get(partition).map_or(i64::MAX, |need| need.0);
            // A late reading needs its whole window too.
            let oldest = Timestamp(need.min(log.newest)) - lateness;
            while let Some(&(position, count, newest)) = log.parts.front()
                && newest < need
                && (log.readings - count >= self.allowance
                    || position + ENTRIES_FOR_LATENESS < through
                    || Timestamp(newest) < oldest)
            {
                (log.readings, log.mark.floor) = (log.readings - count, log.mark.floor.max(newest));
                log.parts.pop_front();
            }
            log.mark.after = log.parts.front().map_or(through, |(position, ..)| position - 1);
        }
        self.logs.iter().map(|(partition, log)| (*partition, log.mark)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::{Deed, Section, Topic};
    use super::{Duration, Entry, FOR_LATENESS, Mark, Marks, Timestamp};

    /// Parts at positions 1 to 10, whose latest times are 100 to 1,000.
    fn advanced(each: u64, need: i64, lateness: i64) -> Mark {
        let mut marks = Marks::new(&[(0, Mark::START)].into(), 1);
        for position in 1..=10 {
            let part =
                Section { rows: Some((each, position * 100)), ..Section::new(Topic::Readings(0), vec![0]) };
            marks.note(
                position as u64,
                &Entry { time: 0, stalled: false, gateway: None, deed: Deed::Readings, sections: vec![part] },
            );
        }
        marks.advance(10, &[(0, Timestamp(need))].into(), Duration(lateness))[&0]
    }

    #[test]
    fn what_a_window_needs_is_kept_however_much_it_is() {
        assert_eq!(advanced(FOR_LATENESS, 300, 0), Mark { after: 2, floor: 200 });
    }

    #[test]
    fn the_lateness_limit_is_kept_as_far_as_the_allowance_goes() {
        assert_eq!(advanced(1, 1_000, 500), Mark { after: 4, floor: 400 });
        assert_eq!(advanced(1, 700, 300), Mark { after: 3, floor: 300 });
        assert_eq!(advanced(FOR_LATENESS / 2, 1_000, 500), Mark { after: 8, floor: 800 });
    }
}
