//! What the node keeps for each running instance of a request.

pub(crate) mod agenda;
pub(crate) mod answers;
pub(crate) mod away;
pub(crate) mod clock;
pub(crate) mod compliance;
pub(crate) mod fan_out;
pub(crate) mod late;
pub(crate) mod offer_pool;
pub(crate) mod sensitivity;
pub(crate) mod table;
pub(crate) mod timeline;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use eventloom_engine::{Lane, Lookback, ShardedOutlet, Silence};
use eventloom_model::{Circuit, Duration, Feed, Name, Quality, Request, ServiceId, Timestamp, Value};
use eventloom_planner::{Brief, Plan};

use self::answers::Answers;
use self::away::Away;
use self::clock::Clock;
use self::compliance::Compliance;
use self::fan_out::Hop;
use self::late::Late;
use self::offer_pool::Offer;
use self::timeline::Timeline;
use crate::output::{Cause, Match, State};

pub(crate) struct Instance {
    pub request: Name,
    pub key: Option<Name>,
    pub seniority: u32,
    /// What it is offered to later requests as.
    pub offered: Offer,
    pub plan: Plan,
    /// Each member's quality when it joined.
    pub baseline: BTreeMap<ServiceId, Quality>,
    /// The services that it could use. Sorted.
    pub candidates: Vec<ServiceId>,
    /// The candidates' columns that it calculates with (true) or compares with text (false).
    pub columns: Vec<(ServiceId, usize, bool)>,
    /// How many signals it counts for in the quota.
    breadth: usize,
    pub lookback: Lookback,
    /// The hopping window of which one reading can close the most.
    hop: Option<Hop>,
    /// The longest that a candidate can be silent before that is noticed.
    pub silence: Duration,
    /// How far back a stretch can be evaluated again.
    pub horizon: Duration,

    /// The event time at which it started.
    pub born: Timestamp,
    /// The event time from which its present pattern counts.
    pub edited: Timestamp,
    /// Its plans over event time, oldest first. Never empty.
    pub epochs: VecDeque<Epoch>,
    /// The epoch whose circuit is open. Later ones have not begun.
    pub active: usize,
    pub outlet: Option<ShardedOutlet>,
    pub lane: Lane,
    /// In place of the outlet, while a peer runs its circuit.
    pub away: Option<Box<Away>>,
    /// Evaluate again from this time before going on.
    pub rewind: Option<Timestamp>,
    /// The feeds that have been replaced, the latest last.
    pub former: Vec<Feed>,
    /// A restart has not put back the plans that it had before this time.
    pub unknown_before: Option<Timestamp>,
    /// A restart has not put back all the readings from before this time.
    pub log_begins: Timestamp,

    pub clock: Clock,
    /// The last closed instant.
    pub watermark: Timestamp,
    /// When, by the node's clock, it is next on the agenda.
    pub scheduled: Timestamp,
    pub is_ready: bool,
    /// Whether it waits for the driver to have time.
    pub is_queued: bool,
    /// Whether another node runs it.
    pub is_dormant: bool,
    /// The ends of the matches given out within the horizon, sorted.
    pub emitted: VecDeque<Timestamp>,
    /// The same for the rows of a query.
    pub answers: Answers,
    pub late: Late,
    /// Matches that rest on the silence of a source that may be dead.
    pub held: Vec<(Match, Vec<Silence>)>,
    /// Whether one of those is so old that a restart might not find it again.
    pub is_held_back: bool,
    pub matches: u64,
    pub alarm_role: Option<AlarmRole>,
    /// Its matches that the alarms have yet to hear of.
    pub sightings: Vec<Sighting>,

    pub trigger: Option<Trigger>,
    /// Whether to search even though the bounds hold, since an operator has decided something.
    pub look_at_pins: bool,
    /// The ticket of a search that is running elsewhere.
    pub searching: Option<u64>,
    /// Its states over event time, oldest first. Never empty.
    pub states: VecDeque<(Timestamp, State)>,
    pub compliance: Compliance,
    pub timeline: Timeline,
    pub strain: Strain,
}

/// One plan, and the time from which its matches count.
#[derive(Clone)]
pub(crate) struct Epoch {
    pub from: Timestamp,
    pub number: u32,
    /// As it was written when the brief was made.
    pub request: Arc<Request>,
    pub brief: Arc<Brief>,
    pub lookback: Lookback,
    pub circuit: Arc<Circuit>,
    pub sources: Vec<ServiceId>,
}

/// A reason to look at the plan again.
#[derive(Clone, Copy)]
pub(crate) struct Trigger {
    pub cause: Cause,
    /// The event time from which the news holds.
    pub from: Timestamp,
}

/// ` at KEY` for a notice, or nothing.
pub(crate) fn at_key(key: &Option<Name>) -> String {
    key.as_ref().map(|key| format!(" at {key}")).unwrap_or_default()
}

impl Epoch {
    pub fn new(from: Timestamp, number: u32, request: Arc<Request>, plan: &Plan) -> Self {
        let (brief, circuit) = (plan.brief.clone(), plan.circuit.clone());
        Self {
            from,
            number,
            request,
            lookback: Lookback::of(&brief.pattern),
            brief,
            sources: circuit.sources(),
            circuit,
        }
    }

    #[inline]
    pub fn reads(&self, service: ServiceId) -> bool {
        self.sources.binary_search(&service).is_ok()
    }
}

impl Instance {
    pub fn new(
        request: &Arc<Request>,
        key: Option<Name>,
        seniority: u32,
        offered: Offer,
        plan: Plan,
        now: Timestamp,
    ) -> Self {
        let epoch = Epoch::new(Timestamp::MIN, 1, request.clone(), &plan);
        Self {
            request: request.name.clone(),
            key,
            seniority,
            offered,
            plan,
            baseline: BTreeMap::new(),
            candidates: Vec::new(),
            columns: Vec::new(),
            lookback: Lookback::NONE,
            breadth: 0,
            hop: None,
            silence: Duration::ZERO,
            horizon: Duration::ZERO,
            epochs: VecDeque::from([epoch]),
            born: Timestamp::MIN,
            edited: Timestamp::MIN,
            active: 0,
            outlet: None,
            lane: Lane::SHARED,
            away: None,
            rewind: None,
            former: Vec::new(),
            unknown_before: None,
            log_begins: Timestamp::MIN,
            clock: Clock::new(),
            watermark: Timestamp::MIN,
            scheduled: Timestamp::MAX,
            is_ready: false,
            is_queued: false,
            is_dormant: false,
            emitted: VecDeque::new(),
            answers: Answers::default(),
            late: Late::new(),
            held: Vec::new(),
            is_held_back: false,
            matches: 0,
            alarm_role: None,
            sightings: Vec::new(),
            trigger: None,
            look_at_pins: false,
            searching: None,
            strain: Strain::default(),
            states: VecDeque::from([(Timestamp::MIN, State::Ok)]),
            compliance: Compliance::new(now),
            timeline: Timeline::default(),
        }
    }

    pub fn begin(&mut self, now: Timestamp) {
        self.compliance = Compliance::new(now).change(now, self.state() == State::Ok);
    }

    pub fn last_epoch(&self) -> &Epoch {
        self.epochs.back().expect("an instance has a plan")
    }

    /// The times at which an epoch's matches end.
    pub fn stretch(&self, index: usize) -> Range<Timestamp> {
        self.epochs[index].from..self.epochs.get(index + 1).map_or(Timestamp::MAX, |next| next.from)
    }

    /// The epoch that is in force at a time, or else the oldest.
    pub fn epoch_at(&self, time: Timestamp) -> usize {
        self.epochs.partition_point(|epoch| epoch.from <= time).saturating_sub(1)
    }

    /// Whether its open circuit or a coming one takes a service's readings.
    #[inline]
    pub fn evaluates(&self, service: ServiceId) -> bool {
        self.epochs.range(self.active..).any(|epoch| epoch.reads(service))
    }

    /// Since when, without a break, this has been true of its epochs.
    pub fn since(&self, holds: impl Fn(&Epoch) -> bool) -> Timestamp {
        self.epochs
            .iter()
            .rev()
            .take_while(|epoch| holds(epoch))
            .last()
            .map_or(Timestamp::MAX, |epoch| epoch.from)
    }

    pub fn state(&self) -> State {
        self.states.back().map_or(State::Ok, |(_, state)| *state)
    }

    #[inline]
    pub fn state_at(&self, time: Timestamp) -> State {
        self.states.iter().rev().find(|(from, _)| *from <= time).unwrap_or(&self.states[0]).1
    }

    /// `from` is event time, and `now` the node's clock.
    pub fn set_state(&mut self, state: State, from: Timestamp, now: Timestamp) {
        self.compliance = self.compliance.change(now, state == State::Ok);
        while self.states.pop_back_if(|(since, _)| *since >= from).is_some() {}
        if self.states.back().is_none_or(|(_, last)| *last != state) {
            self.states.push_back((from, state));
        }
        while self.states.get(1).is_some_and(|(since, _)| *since < self.watermark - self.horizon) {
            self.states.pop_front();
        }
    }

    /// If it is away, the instant from which it would be evaluated here again.
    pub fn away_from(&self) -> Option<Timestamp> {
        self.away.as_ref().map(|away| away.unanswered().min(self.watermark.next()))
    }

    /// Those of all its epochs. Some may come twice.
    pub fn sources(&self) -> impl Iterator<Item = ServiceId> {
        self.epochs.iter().flat_map(|epoch| &epoch.sources).copied()
    }

    /// Whether its next evaluation will do no more than drain its open circuit up to its watermark.
    pub fn only_drains(&self) -> bool {
        let is_steady =
            self.rewind.is_none() && !self.late.is_pending() && self.active + 1 == self.epochs.len();
        is_steady && self.outlet.is_some() && self.searching.is_none() && !self.is_dormant
    }

    pub fn is_query(&self) -> bool {
        self.plan.brief.pattern.query().is_some()
    }

    /// Notes a match by its end, its row and the plan that found it. False if it has been given out before.
    #[inline]
    pub fn first_match(&mut self, end: Timestamp, row: u64, plan: u32) -> bool {
        if row != 0 {
            return self.answers.is_first(end, row, plan, self.watermark - self.horizon);
        }
        if self.emitted.back().is_some_and(|last| *last >= end) {
            return self
                .emitted
                .binary_search(&end)
                .map_err(|place| self.emitted.insert(place, end))
                .is_err();
        }
        let oldest = (self.watermark - self.horizon).min(self.clock.owed);
        while self.emitted.pop_front_if(|old| *old < oldest).is_some() {}
        self.emitted.push_back(end);
        true
    }

    /// A live instance with nothing to do is not evaluated, though its instants close all the same.
    #[inline]
    pub fn catch_up(&mut self, now: Timestamp) {
        let is_here = self.away.is_none() && self.searching.is_none() && !self.is_queued;
        if !self.is_ready && self.scheduled > now && is_here && self.rewind.is_none() {
            self.watermark = self.watermark.max(self.clock.watermark(now));
        }
    }

    /// Everything from this time on is to be evaluated again.
    pub fn rewind_to(&mut self, time: Timestamp) {
        self.late.through = self.late.through.min(time.previous());
        self.reopen_at(time);
    }

    /// The same, except for a query's answered windows that no late reading bears on.
    pub fn reopen_at(&mut self, time: Timestamp) {
        self.rewind = Some(self.rewind.map_or(time, |earlier| earlier.min(time)));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AlarmRole {
    Raises,
    /// It runs a `clear when` pattern, so its matches are not given out.
    Clears,
}

/// A match, as far as alarms need it.
pub(crate) struct Sighting {
    pub end: Timestamp,
    pub id: u128,
    pub values: Vec<(Name, Value)>,
}

/// What one instance bears beyond its members' figures.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Strain {
    /// The share of its readings that its own request has shed.
    pub lost: f64,
    pub delay: Duration,
}
