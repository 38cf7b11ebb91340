//! Counts readings by outcome: processed, deferred, shed and so on.

use std::collections::BTreeSet;
use std::iter::Sum;

use eventloom_engine::{Lane, Prefiltered};
use eventloom_model::{Name, Priority, ServiceId, Timestamp};

use super::OverloadState;
use super::backlog::{Backlog, Due};
use super::budget::Budget;
use super::escalation::{Declined, Escalations, identify};
use super::measure::{Escalation, Target};
use super::policy::{Policies, evaluators, streams_of};
use crate::clearing::clearing_name;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::load::LoadMonitor;
use crate::load::figures::Load;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub received: u64,
    /// Passed to the node, at once or from the backlog.
    pub taken: u64,
    pub refused: u64,
    /// A subset of `taken`, as `forwarded` is.
    pub shed: u64,
    pub forwarded: u64,
}

/// Readings since the node started. `received` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    /// Counts a reading each time that it is sent, and includes the backlog found at a restart.
    pub received: u64,
    /// Includes those that proved to be duplicates or invalid.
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

/// A node's load, ledger and escalations, from [`Node::accounts`](crate::Node::accounts).
#[derive(Clone, Copy)]
pub struct Accounts<'a> {
    pub(super) cx: &'a Context,
    pub(super) evaluator: &'a Evaluator,
    pub(super) load: &'a LoadMonitor,
    pub(super) budget: &'a Budget,
    pub(super) backlog: &'a Backlog,
    pub(super) policies: &'a Policies,
    pub(super) escalations: &'a Escalations,
    pub(super) state: &'a OverloadState,
}

impl<'a> Accounts<'a> {
    pub fn load(self) -> Load {
        self.load.total_load()
    }

    /// A stream's load. Its processing time includes the evaluation of the requests that read it.
    pub fn stream_load(self, service: ServiceId) -> Load {
        self.load.stream_load(self.cx, service)
    }

    /// A request's load: the sum over its sources. Its processing time is their intake and its own evaluation.
    pub fn request_load(self, request: &str) -> Option<Load> {
        self.load.request_load(self.cx, request)
    }

    /// How many slides have ended. The figures are renewed with each.
    pub fn load_slides(self) -> u64 {
        self.load.load_slides()
    }

    /// How often the node's processing time has moved by more than the deviation threshold.
    pub fn load_updates(self) -> u64 {
        self.load.load_updates()
    }

    /// The monitor's figures, with no more capacity than is stated.
    pub fn limited(self, load: Load) -> Load {
        self.budget.limited(load)
    }

    pub fn ledger(self) -> Ledger {
        (0..self.policies.counts.len() as u32).map(|id| self.stream_ledger(ServiceId(id))).sum()
    }

    /// A stream's ledger. A reading counts as shed only if no request has evaluated it.
    pub fn stream_ledger(self, id: ServiceId) -> Ledger {
        self.ledger_of(id, 0, 0)
    }

    /// A request's ledger, summed over the streams that it reads now.
    pub fn request_ledger(self, name: &str) -> Ledger {
        self.request_ledger_over(name, &streams_of(self.cx, &Target::Request(name.into())))
    }

    /// Adds the streams of one of a request's instances, and of the `clear when` instance that serves it.
    pub fn gather_streams(self, request: &str, key: &Option<Name>, streams: &mut RequestStreams) {
        let clearing = clearing_name(request);
        for (name, key) in [(request, key), (&clearing, key), (&clearing, &None)] {
            let Some(instance) = self.cx.find_instance(name, key).map(|id| &self.cx.instances[id]) else {
                continue;
            };
            let sources = &instance.last_epoch().sources;
            streams.planned.extend(sources);
            if name == request && !instance.is_dormant {
                streams.read.extend(sources);
            }
        }
    }

    /// [`Self::request_load`] and [`Self::request_ledger`], for a request too large to look at in one go.
    pub fn request_figures(self, request: &str, streams: RequestStreams) -> (Load, Ledger) {
        let (planned, read) = (Vec::from_iter(streams.planned), Vec::from_iter(streams.read));
        (self.load.request_load_over(request, &planned), self.request_ledger_over(request, &read))
    }

    pub(super) fn request_ledger_over(self, name: &str, streams: &[ServiceId]) -> Ledger {
        let Some(running) = self.cx.requests.get(name) else { return Ledger::default() };
        let lane = Lane(running.seniority);
        let of_stream = |id: ServiceId| {
            let alone = self.policies.streams.get(id.index()).map_or(0, |stream| {
                let valves = stream.valves.iter().filter(|valve| valve.lane == lane);
                valves.map(|valve| valve.flow.shed_alone).chain(stream.shed_alone.get(&lane).copied()).sum()
            });
            self.ledger_of(
                id,
                alone,
                self.cx.lags.behind(lane, id).map_or(0, |behind| behind.readings as u64),
            )
        };
        streams.iter().copied().map(of_stream).sum()
    }

    /// The highest priority among the requests that read a stream.
    pub fn stream_priority(self, id: ServiceId) -> Priority {
        match self.cx.assignment {
            Some(_) => self.cx.users_of(id).filter_map(|name| Some(self.cx.request(name)?.priority)).max(),
            None => evaluators(self.cx, id).filter_map(|id| Some(self.cx.request_of(id)?.priority)).max(),
        }
        .unwrap_or_default()
    }

    fn ledger_of(self, id: ServiceId, shed_alone: u64, lacking: u64) -> Ledger {
        let Counts { received, taken, refused, shed, forwarded } =
            self.policies.counts.get(id.index()).copied().unwrap_or_default();
        let (shed, deferred) = (shed + shed_alone, self.cx.awaited.backlog_of(id) + lacking);
        let passed = taken.saturating_sub(shed + forwarded + lacking);
        let prefiltered = self.stream_prefiltered(id).min(passed);
        Ledger { received, processed: passed - prefiltered, prefiltered, deferred, forwarded, shed, refused }
    }

    /// How many accepted readings the pre-filters have kept from the engine for good.
    pub fn prefiltered(self) -> u64 {
        self.prefilter_counts().dropped
    }

    fn stream_prefiltered(self, service: ServiceId) -> u64 {
        self.evaluator.engine().prefiltered_of(service)
    }

    pub fn prefilter_counts(self) -> Prefiltered {
        self.evaluator.engine().prefiltered()
    }

    /// How many operators the engine runs for all requests together.
    pub fn operators(self) -> usize {
        self.evaluator.engine().operators()
    }

    pub fn poll_spilled_batch(self, now: Timestamp) -> Due {
        self.backlog.poll_spilled_batch(self.cx, self.budget, now)
    }

    /// Whether so little is deferred that it is best drained before the next batch. Otherwise a steady sender could
    /// keep its stream in the backlog for ever.
    pub fn is_nearly_drained(self) -> bool {
        self.backlog.is_nearly_drained(self.budget)
    }

    pub fn has_backlog(self) -> bool {
        self.cx.awaited.earliest_deferred().next().is_some()
    }

    /// Whether a critical request reads this stream, as of the last batch.
    pub fn is_critical(self, id: ServiceId) -> bool {
        self.policies.is_critical_stream(id)
    }

    /// The escalations, sorted by target.
    pub fn escalations(self) -> impl Iterator<Item = &'a Escalation> {
        self.escalations.in_force.values().map(|one| &one.escalation)
    }

    pub fn escalation(self, id: u64) -> Result<&'a Escalation, Declined> {
        Ok(self.escalations.find_escalation(id)?.1)
    }

    /// The highest id that an escalation has had.
    pub fn last_escalation(self) -> u64 {
        self.escalations.last_escalation
    }

    /// Why an operator's escalation has less effect than it might seem to. Empty if there is no such reason.
    pub fn caveat(self, escalation: &Escalation) -> String {
        self.policies.caveat(self.cx, self.backlog, escalation)
    }

    /// The target under its full name, if it exists.
    pub fn identify(self, target: &Target) -> Option<Target> {
        identify(self.cx, target)
    }
}

/// The streams of a request, as [`Accounts::gather_streams`] finds them.
#[derive(Default)]
pub struct RequestStreams {
    /// The streams that any of its plans uses.
    planned: BTreeSet<ServiceId>,
    /// The streams read by the instances of its own pattern that run here.
    read: BTreeSet<ServiceId>,
}
