//! Assigns partitions to a cluster's workers.
//!
//! A move makes both workers warm up again, so each one needs a [`Reason`]. Every process feeds its [`Placer`] the
//! reports that it receives, whether or not it acts on the answer, so any of them can take over.

mod board;
mod groups;
mod record;
#[cfg(test)]
mod tests;

use std::time::Duration;

use board::Board;
use record::Record;

/// The highest utilisation that a move may give a worker, unless the move is forced.
const ROOM: f64 = 0.7;
/// The utilisation from which a worker is overloaded.
const OVERLOADED: f64 = 0.85;

#[derive(Clone, Debug)]
pub struct Worker {
    /// Unique among all processes, past and present.
    pub id: String,
    pub standing: Standing,
    /// The share of its time that it spends working.
    pub busy: f64,
    pub lag: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Ready,
    /// The worker may be dead. It keeps its partitions and gets no more, and moves that are not urgent wait.
    Doubtful,
    Leaving,
}

/// A partition, as last reported. Workers and partitions are identified by index.
#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// The worker that holds it. None if that worker has died.
    pub holder: Option<usize>,
    /// Whether its holder has warmed it up.
    pub is_running: bool,
    pub instances: usize,
    pub busy: f64,
    /// The other partitions that its instances read.
    pub reads: Vec<u16>,
    pub wish: Option<Wish>,
}

/// An operator's placement request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    On(usize),
    /// All partitions with this wish are shared evenly among the workers.
    Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub partition: usize,
    pub to: usize,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Orphaned,
    Leaving,
    Wished,
    Joined,
    Overloaded,
    /// To be with the partitions that it reads, or that read it.
    Gathered,
    /// An idle cluster's instances were shared unevenly.
    Evened,
}

#[derive(Default)]
pub struct Placer {
    record: Record,
}

impl Placer {
    /// Chooses the next moves. Call it about once a second, with a monotonic time. It does not assume that the moves
    /// are made.
    pub fn place(&mut self, now: Duration, workers: &[Worker], partitions: &[Partition]) -> Vec<Move> {
        self.record.observe(now, workers, partitions);
        let mut board = Board::new(workers, partitions, &self.record.loads(workers, partitions));
        let newcomers = board.empty_handed();
        board.adopt_orphans();
        let is_doubtful = |worker: usize| workers[worker].standing == Standing::Doubtful;
        if !board.has_moves() && partitions.iter().filter_map(|partition| partition.holder).any(is_doubtful) {
            return Vec::new();
        }
        if self.record.have_wishes_settled() {
            board.grant_wishes();
        }
        board.welcome(&newcomers);
        if !board.has_moves() {
            self.relieve(&mut board, workers);
        }
        if !board.has_moves() && self.record.may_tidy() {
            board.tidy();
        }
        board.moves()
    }

    fn relieve(&self, board: &mut Board, workers: &[Worker]) {
        let those = |test: fn(&Record, &str) -> bool| -> Vec<usize> {
            (0..workers.len()).filter(|&worker| test(&self.record, &workers[worker].id)).collect()
        };
        let helpers = those(Record::is_at_ease);
        for worker in those(Record::is_overloaded) {
            board
                .relieve(worker, &helpers, |partition, to| !self.record.has_fled(partition, &workers[to].id));
        }
    }
}
