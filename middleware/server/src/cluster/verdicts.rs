//! The workers' verdicts on readings: how a commit stores them, and how a warm-up looks them up.
//!
//! A commit names the stretch of the journal that it has [`Judged`], and lists only the readings in it that were
//! not simply accepted. It comes after those readings, so retention never drops a verdict before its reading.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use eventloom_runtime::Verdict;
use serde::{Deserialize, Serialize};

use super::entry::{Commit, Judged, Section, Topic};

/// With this many runs waiting for a commit, a worker takes no further entry.
const MOST_PENDING_RUNS: usize = 100_000;

/// Where a reading is in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Address {
    pub position: u64,
    pub partition: u16,
    /// Among the readings of its section, from 1.
    pub number: u32,
}

/// Consecutive readings of one section with the same verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub first: Address,
    pub count: u32,
    #[serde(with = "StoredVerdict")]
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Verdict", rename_all = "snake_case")]
enum StoredVerdict {
    Accepted,
    Partial(Vec<usize>),
    Deferred,
    Faulty,
    Duplicate,
    SetAside,
}

impl Run {
    pub fn decode_all(bytes: &[u8]) -> io::Result<Vec<Self>> {
        Ok(serde_json::from_slice(bytes)?)
    }

    /// The address after its last reading.
    fn end(&self) -> Address {
        Address { number: self.first.number.saturating_add(self.count), ..self.first }
    }

    pub fn contains(&self, address: Address) -> bool {
        (self.first..self.end()).contains(&address)
    }
}

/// The verdicts that a worker has reached since its last commit.
pub(super) struct PendingVerdicts {
    /// The position up to which all have been committed.
    after: u64,
    runs: Vec<Run>,
}

impl PendingVerdicts {
    pub fn after(position: u64) -> Self {
        Self { after: position, runs: Vec::new() }
    }

    /// Records verdicts on one entry's readings, in any order. Accepted readings may be left out.
    pub fn record(&mut self, mut verdicts: Vec<(Address, Verdict)>) {
        verdicts.retain(|(_, verdict)| *verdict != Verdict::Accepted);
        verdicts.sort_unstable_by_key(|(address, _)| *address);
        for (address, verdict) in verdicts {
            match self.runs.last_mut() {
                Some(run) if run.end() == address && run.verdict == verdict => run.count += 1,
                _ => self.runs.push(Run { first: address, count: 1, verdict }),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.runs.len() >= MOST_PENDING_RUNS
    }

    /// Empties it into a commit that reaches `through`, of a worker that also reads the `foreign` partitions.
    pub fn take(&mut self, through: u64, foreign: Vec<u16>) -> (Judged, Option<Section>) {
        let Self { after, runs } = std::mem::replace(self, Self::after(through));
        let encode = || serde_json::to_vec(&runs).expect("it is plain data");
        (
            Judged { after, foreign },
            (!runs.is_empty()).then(|| Section::compressed(Topic::Verdicts, encode())),
        )
    }
}

/// The stored verdicts, as they hold for a worker that takes over some partitions.
///
/// Whether a reading is late depends on the instances that read it, so two workers may judge it differently. The
/// verdicts of this worker's predecessors come first, and then those of the holder of the reading's partition.
pub(super) struct VerdictIndex {
    held: BTreeSet<u16>,
    predecessors: Verdicts,
    holders: Verdicts,
}

#[derive(Default)]
struct Verdicts {
    /// By partition, the stretches that have been judged: after each key, up to its value. None overlap.
    stretches: BTreeMap<u16, BTreeMap<u64, u64>>,
    /// For each commit's claim, its runs by their first readings. Those of one claim never overlap.
    runs: BTreeMap<u64, BTreeMap<Address, Run>>,
}

impl VerdictIndex {
    pub fn new(held: BTreeSet<u16>) -> Self {
        Self { held, predecessors: Verdicts::default(), holders: Verdicts::default() }
    }

    /// Adds a valid commit, with its runs.
    pub fn add(&mut self, commit: &Commit, mut runs: Vec<Run>) {
        let Some(Judged { after, foreign }) = &commit.judged else { return };
        let (verdicts, foreign) = if commit.partitions.iter().any(|one| self.held.contains(one)) {
            (&mut self.predecessors, &foreign[..])
        } else {
            runs.retain(|run| commit.partitions.contains(&run.first.partition));
            (&mut self.holders, &[][..])
        };
        for partition in commit.partitions.iter().chain(foreign) {
            verdicts.cover(*partition, *after, commit.through);
        }
        for run in runs {
            verdicts.runs.entry(commit.claim).or_default().insert(run.first, run);
        }
    }

    /// The verdict on a reading. None if no worker has stored one.
    pub fn get(&self, address: Address) -> Option<Verdict> {
        self.predecessors.get(address).or_else(|| self.holders.get(address))
    }
}

impl Verdicts {
    fn cover(&mut self, partition: u16, mut after: u64, mut through: u64) {
        let stretches = self.stretches.entry(partition).or_default();
        while let Some((&start, &end)) = stretches.range(..=through).next_back()
            && end >= after
        {
            stretches.remove(&start);
            (after, through) = (after.min(start), through.max(end));
        }
        stretches.insert(after, through);
    }

    /// Where predecessors disagree, a rejection wins, as it does among the instances of one node.
    fn get(&self, address: Address) -> Option<Verdict> {
        let (_, through) = self.stretches.get(&address.partition)?.range(..address.position).next_back()?;
        if address.position > *through {
            return None;
        }
        let nearest = self.runs.values().filter_map(|runs| runs.range(..=address).next_back());
        let verdicts = nearest.filter(|(_, run)| run.contains(address)).map(|(_, run)| &run.verdict);
        Some(verdicts.max_by_key(|verdict| verdict.is_rejection()).cloned().unwrap_or(Verdict::Accepted))
    }
}

#[cfg(test)]
mod tests {
    use super::{Address, Commit, PendingVerdicts, Run, Verdict, VerdictIndex};

    fn at(position: u64, partition: u16, number: u32) -> Address {
        Address { position, partition, number }
    }

    /// Of a worker that holds one partition and also reads partition 0, for the entries from 11 to 20.
    fn commit(held: u16, verdicts: &[(Address, Verdict)]) -> (Commit, Vec<Run>) {
        let mut pending = PendingVerdicts::after(10);
        pending.record(verdicts.to_vec());
        let (judged, section) = pending.take(20, vec![0]);
        let commit = Commit {
            claim: held.into(),
            partitions: vec![held],
            through: 20,
            judged: Some(judged),
            ..Commit::default()
        };
        (commit, section.map_or(Vec::new(), |section| Run::decode_all(&section.inline).unwrap()))
    }

    fn index(held: &[u16], commits: &[(Commit, Vec<Run>)]) -> VerdictIndex {
        let mut index = VerdictIndex::new(held.iter().copied().collect());
        commits.iter().for_each(|(commit, runs)| index.add(commit, runs.clone()));
        index
    }

    #[test]
    fn every_verdict_comes_back_and_only_within_the_stretch_that_was_judged() {
        let verdicts = [
            Verdict::Duplicate,
            Verdict::Duplicate,
            Verdict::Accepted,
            Verdict::Duplicate,
            Verdict::SetAside,
            Verdict::Partial(vec![1, 70]),
            Verdict::Faulty,
            Verdict::Deferred,
        ];
        let recorded: Vec<_> = (1..9).map(|number| at(11, 0, number)).zip(verdicts).rev().collect();
        let stored = commit(0, &recorded);
        assert_eq!(stored.1.len(), 6);
        let index = index(&[0], &[stored]);
        for (address, verdict) in recorded {
            assert_eq!(index.get(address), Some(verdict));
        }
        let found = [at(10, 0, 1), at(20, 0, 1), at(21, 0, 1), at(11, 1, 1)].map(|one| index.get(one));
        assert_eq!(found, [None, Some(Verdict::Accepted), None, None]);
    }

    #[test]
    fn a_successor_agrees_with_its_own_predecessors_before_any_other_worker() {
        let (late, repeated) = (at(11, 0, 1), at(12, 0, 1));
        let commits = [commit(0, &[(repeated, Verdict::Duplicate)]), commit(1, &[(late, Verdict::SetAside)])];
        let verdicts = |held| [late, repeated].map(|address| index(held, &commits).get(address).unwrap());
        assert_eq!(verdicts(&[0]), [Verdict::Accepted, Verdict::Duplicate]);
        assert_eq!(verdicts(&[1]), [Verdict::SetAside, Verdict::Accepted]);
        assert_eq!(verdicts(&[0, 1]), [Verdict::SetAside, Verdict::Duplicate]);
        assert_eq!(verdicts(&[2]), [Verdict::Accepted, Verdict::Duplicate]);
    }
}
