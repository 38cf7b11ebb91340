//! Where each reading went.

use std::iter::Sum;

use eventloom_engine::Lane;
use eventloom_model::{Priority, ServiceId};

use super::measure::Target;
use crate::node::Node;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub received: u64,
    /// Handed in, at once or from the backlog.
    pub taken: u64,
    pub refused: u64,
    /// Of those taken, like `forwarded`.
    pub shed: u64,
    pub forwarded: u64,
}

/// Readings since the node started. `received` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    /// Each time that it is sent, and with the backlog that a restart found.
    pub received: u64,
    /// With those that proved to be duplicates or invalid.
    pub processed: u64,
    pub prefiltered: u64,
    /// Still in the backlog.
    pub deferred: u64,
    pub forwarded: u64,
    pub shed: u64,
    pub refused: u64,
}

impl Sum for Ledger {
    fn sum<I: Iterator<Item = Self>>(ledgers: I) -> Self {
        ledgers.fold(Self::default(), |a, b| Self {
            received: a.received + b.received,
            processed: a.processed + b.processed,
            prefiltered: a.prefiltered + b.prefiltered,
            deferred: a.deferred + b.deferred,
            forwarded: a.forwarded + b.forwarded,
            shed: a.shed + b.shed,
            refused: a.refused + b.refused,
        })
    }
}

impl Node {
    pub fn ledger(&self) -> Ledger {
        (0..self.overload.counts.len() as u32).map(|id| self.stream_ledger(ServiceId(id))).sum()
    }

    /// A reading counts as shed only if no request has evaluated it.
    pub fn stream_ledger(&self, id: ServiceId) -> Ledger {
        self.ledger_of(id, 0, 0)
    }

    /// Over the streams that it reads now.
    pub fn request_ledger(&self, name: &str) -> Ledger {
        self.request_ledger_over(name, &self.streams_of(&Target::Request(name.into())))
    }

    pub(crate) fn request_ledger_over(&self, name: &str, streams: &[ServiceId]) -> Ledger {
        let Some(running) = self.requests.get(name) else { return Ledger::default() };
        let lane = Lane(running.seniority);
        let of_stream = |id: ServiceId| {
            let alone = self.overload.streams.get(id.index()).map_or(0, |stream| {
                let valves = stream.valves.iter().filter(|valve| valve.lane == lane);
                valves.map(|valve| valve.flow.shed_alone).chain(stream.shed_alone.get(&lane).copied()).sum()
            });
            self.ledger_of(
                id,
                alone,
                self.overload.behind(lane, id).map_or(0, |behind| behind.readings as u64),
            )
        };
        streams.iter().copied().map(of_stream).sum()
    }

    /// The highest among the requests that read it.
    pub fn stream_priority(&self, id: ServiceId) -> Priority {
        match self.assignment {
            Some(_) => self.users(id).filter_map(|name| Some(self.request(name)?.priority)).max(),
            None => self.evaluators(id).filter_map(|id| Some(self.request_of(id)?.priority)).max(),
        }
        .unwrap_or_default()
    }

    fn ledger_of(&self, id: ServiceId, shed_alone: u64, lacking: u64) -> Ledger {
        let Counts { received, taken, refused, shed, forwarded } =
            self.overload.counts.get(id.index()).copied().unwrap_or_default();
        let (shed, deferred) = (shed + shed_alone, self.overload.backlog_of(id) + lacking);
        let passed = taken.saturating_sub(shed + forwarded + lacking);
        let prefiltered = self.stream_prefiltered(id).min(passed);
        Ledger { received, processed: passed - prefiltered, prefiltered, deferred, forwarded, shed, refused }
    }
}
