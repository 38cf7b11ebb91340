//! Overload control.
//!
//! Each batch meets the `gate`, which takes, defers or refuses it, by the `budget` of work and by each
//! stream's `policy`. What is deferred waits on disk in the `backlog`, and the instances that need it are
//! `holding` their clocks meanwhile. `shedding` keeps readings from the engine, as far as their `guard`
//! allows. On a stream that others need, a request sheds or is `lagging` in `lanes` of its own.
//!
//! All of it follows from the `escalation`s in force, which an operator or the `controller` has started.
//! The `ledger` says where each reading went. A cluster's worker cannot refuse, and says what is `pressing`.

mod backlog;
mod budget;
mod controller;
mod controllers;
mod escalation;
mod forwarding;
mod gate;
mod guard;
mod holding;
mod inheriting;
mod lagging;
mod lanes;
mod ledger;
mod measure;
mod policy;
mod pressing;
mod replanning;
mod shedding;
mod strain;
mod worth;

use std::collections::{BTreeMap, BTreeSet};

pub use backlog::{Due, SpilledBatch};
pub use escalation::Declined;
use eventloom_engine::Lane;
use eventloom_model::{Duration, Name, Reading, ServiceId, Timestamp};
pub use gate::{Admission, Door};
pub use ledger::Ledger;
pub use measure::{Escalation, Measure, Shedding, Target};
pub(crate) use strain::Strain;

use crate::node::{Node, Settings};

/// While anything is being relieved, it is looked at this often.
const TICK: Duration = Duration(250);

pub(crate) struct OverloadControl {
    /// When it next needs attention.
    pub wakes: Timestamp,
    /// Whether any reading may have to be kept from the engine.
    pub is_selective: bool,
    /// Whether the readings that are being handed in come from the backlog.
    pub is_resuming: bool,
    /// Whether plans or escalations have changed since the policies were made.
    pub is_stale: bool,
    next_tick: Timestamp,
    budget: budget::Budget,
    escalations: BTreeMap<escalation::Key, escalation::InForce>,
    last_escalation: u64,
    /// The operators' escalations that have changed since they were stored.
    unstored: BTreeSet<u64>,
    reluctance: BTreeMap<Name, controller::Reluctance>,
    /// By service number, like `counts`. Those are apart because every reading touches them.
    streams: Vec<policy::Stream>,
    counts: Vec<ledger::Counts>,
    /// How many streams some instance evaluates.
    read_streams: usize,
    shedders: Vec<shedding::Shedder>,
    backlog: backlog::Backlog,
    /// Another worker's, until they are in the backlog.
    inherited: Vec<(ServiceId, Reading)>,
    lags: BTreeMap<Lane, lagging::Lag>,
    /// The streams with readings that are known to be on their way.
    owing: BTreeMap<ServiceId, holding::Owed>,
    /// The instances that wait for those.
    held: BTreeSet<usize>,
    strained: BTreeSet<usize>,
    /// The streams whose stored readings would rather have been refused, and until when at least.
    pressed: BTreeMap<ServiceId, Timestamp>,
    /// Until when readings are awaited from a stalled gateway.
    stalled_until: Timestamp,
    /// Whether any stream's completeness is lowered.
    has_losses: bool,
}

impl OverloadControl {
    pub fn new(settings: &Settings) -> Self {
        Self {
            wakes: Timestamp::MAX,
            is_selective: false,
            is_resuming: false,
            is_stale: true,
            next_tick: Timestamp::MIN,
            budget: budget::Budget::new(settings.capacity),
            escalations: BTreeMap::new(),
            last_escalation: 0,
            unstored: BTreeSet::new(),
            reluctance: BTreeMap::new(),
            streams: Vec::new(),
            counts: Vec::new(),
            read_streams: 0,
            shedders: Vec::new(),
            backlog: backlog::Backlog::default(),
            inherited: Vec::new(),
            lags: BTreeMap::new(),
            owing: BTreeMap::new(),
            held: BTreeSet::new(),
            strained: BTreeSet::new(),
            pressed: BTreeMap::new(),
            stalled_until: Timestamp::MIN,
            has_losses: false,
        }
    }

    fn is_at_rest(&self) -> bool {
        self.escalations.is_empty()
            && self.owing.is_empty()
            && self.lags.is_empty()
            && self.strained.is_empty()
            && !self.has_losses
    }
}

impl Node {
    /// Call it when services or requests have come or gone.
    pub(crate) fn review_overload(&mut self) {
        let overload = &mut self.overload;
        overload.is_stale = true;
        overload.budget.serve(self.requests.values().map(|running| &*running.request));
        overload.reluctance.retain(|name, _| self.requests.contains_key(name));
        self.end_orphaned_escalations();
        self.write_off_removed_streams();
    }

    /// The same, when all that has changed is that this request has begun.
    pub(crate) fn extend_overload_control(&mut self, request: &eventloom_model::Request) {
        self.overload.is_stale = true;
        self.overload.budget.serve_too(std::iter::once(request));
    }

    /// The timer's work. All the readings of this moment have been handed in.
    pub(crate) fn control_overload(&mut self) {
        // They are evaluated under the holds that were made for them.
        self.settle(false);
        self.overload.is_resuming = false;
        self.forget_refusals();
        if self.overload.next_tick <= self.now {
            self.overload.next_tick = self.now + TICK;
            self.review_policies();
            self.control();
            self.review_policies();
            self.hurry_overdue_queues();
            self.review_strain();
        }
        self.review_holds();
        self.overload.wakes =
            if self.overload.is_at_rest() { Timestamp::MAX } else { self.overload.next_tick };
    }

    fn make_room_for_streams(&mut self) {
        if self.overload.counts.len() < self.sources.len() {
            self.overload.counts.resize_with(self.sources.len(), Default::default);
            self.overload.streams.resize_with(self.sources.len(), Default::default);
        }
    }
}
