//! A gateway's index of the entries still in the journal: their size, their parts, and which have readings of which
//! partition.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Mark};
use super::verdicts::Run;

/// About what the broker stores for a message, and an entry for a section, beside their contents.
const OVERHEAD: u64 = 100;
/// This many runs of rejected readings are remembered, in equal shares for the partitions. The oldest go first.
const MOST_REJECTED_RUNS: usize = 1 << 19;

/// Totals over all entries up to some position. Every process computes the same.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Totals {
    /// In bytes, with their parts.
    pub weight: u64,
    /// The latest entry's.
    pub time: i64,
    /// By partition: the position of its last readings, and the latest of all their times.
    pub ends: Vec<Mark>,
}

pub(super) struct Ledger {
    pub totals: Totals,
    lanes: Vec<Lane>,
    /// Positions, each with the lowest chunk that it or any later entry names.
    chunks: VecDeque<(u64, u64)>,
}

/// The entries with readings of one partition.
#[derive(Default)]
pub(super) struct Lane {
    pub positions: VecDeque<u64>,
    /// The last of those that are gone.
    pub purged: u64,
    /// Whether a reader has asked since the last one came.
    pub is_watched: bool,
    /// The readings that the partition's holder has rejected, in the journal's order.
    rejected: VecDeque<Run>,
}

impl Lane {
    /// The runs of rejected readings in one entry, in their order.
    pub fn rejected(&self, position: u64) -> Vec<Run> {
        let start = self.rejected.partition_point(|run| run.first.position < position);
        self.rejected.range(start..).take_while(|run| run.first.position == position).cloned().collect()
    }
}

impl Totals {
    pub fn new(partitions: u16) -> Self {
        Self { weight: 0, time: 0, ends: vec![Mark::START; partitions.into()] }
    }

    pub fn add(&mut self, position: u64, entry: &Entry) {
        let weights =
            entry.sections.iter().map(|one| one.size as u64 + OVERHEAD * (1 + one.chunks.len() as u64));
        (self.weight, self.time) = (self.weight + 2 * OVERHEAD + weights.sum::<u64>(), entry.time);
        for (partition, part) in entry.parts() {
            if let (Some(end), Some((_, newest))) = (self.ends.get_mut(usize::from(partition)), part.rows) {
                (end.after, end.floor) = (position, end.floor.max(newest));
            }
        }
    }
}

impl Ledger {
    pub fn after(totals: Totals) -> Self {
        let lanes = totals.ends.iter().map(|end| Lane { purged: end.after, ..Lane::default() }).collect();
        Self { totals, lanes, chunks: VecDeque::new() }
    }

    /// Records the next entry, void or not. True if a reader may be waiting for its readings.
    pub fn note(&mut self, position: u64, entry: &Entry) -> bool {
        self.totals.add(position, entry);
        if let Some(lowest) = entry.lowest_chunk() {
            while self.chunks.pop_back_if(|(_, chunk)| *chunk >= lowest).is_some() {}
            self.chunks.push_back((position, lowest));
        }
        let mut is_awaited = false;
        for (partition, _) in entry.parts() {
            let Some(lane) = self.lanes.get_mut(usize::from(partition)) else { continue };
            lane.positions.push_back(position);
            is_awaited |= std::mem::take(&mut lane.is_watched);
        }
        is_awaited
    }

    /// Records the verdicts of a valid commit, by the holder of these partitions.
    pub fn note_verdicts(&mut self, held: &[u16], mut runs: Vec<Run>) {
        runs.retain(|run| run.verdict.is_rejection() && held.contains(&run.first.partition));
        let most = MOST_REJECTED_RUNS / self.lanes.len();
        for run in runs {
            let rejected = &mut self.lane(run.first.partition).rejected;
            rejected.drain(..rejected.len().saturating_sub(most - 1));
            rejected.push_back(run);
        }
    }

    pub fn lane(&mut self, partition: u16) -> &mut Lane {
        &mut self.lanes[usize::from(partition)]
    }

    /// The lowest chunk that the entries after a position refer to.
    pub fn lowest_chunk(&self, after: u64) -> Option<u64> {
        self.chunks.get(self.chunks.partition_point(|(position, _)| *position <= after)).map(|one| one.1)
    }

    /// Forgets the entries up to this position, which have been purged.
    pub fn forget(&mut self, through: u64) {
        while self.chunks.pop_front_if(|(position, _)| *position <= through).is_some() {}
        for lane in &mut self.lanes {
            while lane.rejected.pop_front_if(|run| run.first.position <= through).is_some() {}
            while let Some(position) = lane.positions.pop_front_if(|position| *position <= through) {
                lane.purged = position;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::{Deed, Section, Topic};
    use super::{Entry, Ledger, Totals};

    #[test]
    fn a_part_that_was_stored_long_before_its_entry_is_still_named() {
        let mut ledger = Ledger::after(Totals::new(1));
        for (position, chunk) in [(1, 2), (2, 3), (3, 1), (4, 4)] {
            let part = Section { chunks: vec![chunk], ..Section::new(Topic::Readings(0), Vec::new()) };
            ledger.note(
                position,
                &Entry { time: 0, stalled: false, gateway: None, deed: Deed::Readings, sections: vec![part] },
            );
        }
        assert_eq!([2, 3, 4].map(|after| ledger.lowest_chunk(after)), [Some(1), Some(4), None]);
    }
}
