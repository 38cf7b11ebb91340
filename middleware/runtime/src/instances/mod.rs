//! What the node keeps for each running instance of a request.

pub(crate) mod agenda;
pub(crate) mod away;
pub(crate) mod clock;
pub(crate) mod compliance;
pub(crate) mod corrections;
pub(crate) mod emitted;
pub(crate) mod epoch;
pub(crate) mod failures;
pub(crate) mod fan_out;
pub(crate) mod offer_pool;
pub(crate) mod sensitivity;
pub(crate) mod spans;
pub(crate) mod table;
pub(crate) mod timeline;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use eventloom_engine::{Lane, Lookback, ShardedOutlet, Silence};
use eventloom_model::{Duration, Feed, Name, Quality, Request, ServiceId, Timestamp, Value, fingerprint};
use eventloom_planner::{Catalog, Plan};

use self::away::Away;
use self::clock::Clock;
use self::compliance::Compliance;
use self::corrections::Corrections;
use self::emitted::{Emitted, Mark};
pub(crate) use self::epoch::Epoch;
use self::failures::Failures;
use self::fan_out::Hop;
use self::offer_pool::Offer;
use self::timeline::Timeline;
use crate::alarms::subject::Basis;
use crate::evaluation::counting::CountShift;
use crate::output::{Cause, Match, State};

/// How many former feeds an instance remembers for each signal.
pub(crate) const FORMER_FEEDS: usize = 8;

/// Older states are forgotten, and their matches get the oldest that is kept.
const MOST_STATES: usize = 256;

pub(crate) struct Instance {
    pub request: Name,
    pub key: Option<Name>,
    pub seniority: u32,
    /// The complex service under which later requests can reuse it.
    pub offered: Offer,
    pub plan: Plan,
    /// Each member's quality when it joined. Sorted.
    pub baseline: Vec<(ServiceId, Quality)>,
    /// The services that it could use. Sorted.
    pub candidates: Vec<ServiceId>,
    /// The candidates' columns that it calculates with (true) or compares with text (false).
    pub columns: Vec<(ServiceId, usize, bool)>,
    /// How many signals it reads, as the table has counted them.
    breadth: usize,
    pub lookback: Lookback,
    /// The hopping window of which one reading can close the most.
    hop: Option<Hop>,
    /// The longest that a candidate can be silent before that is noticed.
    pub silence: Duration,
    /// How much longer memory is to reach, for a takeover from an outvoted member.
    pub excursion: Duration,
    /// How far back a stretch can be evaluated again from memory, and how far at all.
    pub horizon: Duration,
    pub retention: Duration,

    /// The event time at which it was started.
    pub born: Timestamp,
    /// It emits no match that ends up to this instant, unless a late reading affects that.
    pub started: Timestamp,
    /// An earlier instance at its key emitted the matches up to this instant, from readings that it may not have. They
    /// are never corrected.
    pub inherited: Timestamp,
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
    /// Its circuit is to be opened again, for the instants from this time on.
    pub rewind: Option<Timestamp>,
    /// Whether its open circuit has missed an update other than a reading, so that no other may share its operators.
    pub is_outdated: bool,
    /// Whether it has yet to check if its condition already held when it started.
    pub looks_back: bool,
    /// Whether it raises or clears an alarm that `clear when` ends.
    pub breaks_ties: bool,
    /// The feeds that have only filled gaps, and then those that have been replaced, the latest last.
    pub former: Vec<Feed>,
    /// The latest last.
    pub count_shifts: Vec<CountShift>,
    /// The plans that it had before this time are no longer known.
    pub unknown_before: Option<Timestamp>,
    /// Its open circuit lacks readings from before this time.
    pub log_begins: Timestamp,

    pub clock: Clock,
    /// The latest time among the readings that it has been handed, even if that is ahead of the clock.
    pub newest_reading: Timestamp,
    /// Its request's `wait`, and the least for which an instant stays open without that.
    pub stated_wait: Option<Duration>,
    pub least_wait: Duration,
    /// The last closed instant.
    pub watermark: Timestamp,
    /// The last instant whose matches have been emitted. It is later where matches need not wait.
    pub evaluated: Timestamp,
    /// When, by the node's clock, it is next on the agenda.
    pub scheduled: Timestamp,
    pub is_ready: bool,
    /// Whether it is queued until the driver is idle.
    pub is_queued: bool,
    /// Whether its logs keep more for it than their budget allows.
    pub is_pinning: bool,
    /// Whether another node runs it.
    pub is_dormant: bool,
    /// While it is dormant, its watermark on the node that runs it.
    pub followed_watermark: Option<Box<(Timestamp, crate::HeldBy)>>,
    pub emitted: Emitted,
    pub corrections: Corrections,
    pub failures: Failures,
    pub held: Vec<Held>,
    /// How many matches it has emitted, and how many corrections of those.
    pub matches: u64,
    pub revisions: u64,
    /// How many of its matches are withdrawn now.
    pub withdrawn: u64,
    pub alarm_role: Option<AlarmRole>,
    /// Its matches that the alarms have yet to process.
    pub sightings: Vec<Sighting>,

    pub trigger: Option<Trigger>,
    /// Whether to search even though the bounds hold, since an operator has decided something.
    pub look_at_pins: bool,
    /// Whether the next review takes any cheaper plan, even though the bounds hold.
    pub reconsiders: bool,
    /// The ticket of a search that is running elsewhere.
    pub searching: Option<u64>,
    /// Its states over event time, oldest first. Never empty.
    pub states: VecDeque<(Timestamp, State)>,
    pub compliance: Compliance,
    pub timeline: Timeline,
    pub strain: Strain,
}

/// A match that may have to wait, since it depends on silences.
pub(crate) struct Held {
    pub found: Match,
    pub silences: Vec<Silence>,
    /// Whether it replaces an earlier revision.
    pub replaces: bool,
}

/// A reason to look at the plan again.
#[derive(Clone, Copy)]
pub(crate) struct Trigger {
    pub cause: Cause,
    /// The event time from which the change applies.
    pub from: Timestamp,
}

/// ` at KEY` for a notice, or nothing.
pub(crate) fn at_key(key: &Option<Name>) -> String {
    key.as_ref().map(|key| format!(" at {key}")).unwrap_or_default()
}

impl Instance {
    #[inline]
    pub fn breadth(&self) -> usize {
        self.breadth
    }

    /// The quality that a service had when it joined, or has now if it has not joined.
    pub fn baseline_of(&self, catalog: &Catalog, service: ServiceId) -> Quality {
        let place = self.baseline.binary_search_by_key(&service, |(member, _)| *member);
        place.map_or(*catalog.quality(service), |place| self.baseline[place].1)
    }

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
            baseline: Vec::new(),
            candidates: Vec::new(),
            columns: Vec::new(),
            lookback: Lookback::NONE,
            breadth: 0,
            hop: None,
            silence: Duration::ZERO,
            excursion: Duration::ZERO,
            horizon: Duration::ZERO,
            retention: Duration::ZERO,
            started: Timestamp::MIN,
            inherited: Timestamp::MIN,
            epochs: VecDeque::from([epoch]),
            born: Timestamp::MIN,
            edited: Timestamp::MIN,
            active: 0,
            outlet: None,
            lane: Lane::SHARED,
            away: None,
            rewind: None,
            is_outdated: false,
            looks_back: false,
            breaks_ties: false,
            former: Vec::new(),
            count_shifts: Vec::new(),
            unknown_before: None,
            log_begins: Timestamp::MIN,
            clock: Clock::new(),
            newest_reading: Timestamp::MIN,
            stated_wait: None,
            least_wait: Duration::ZERO,
            watermark: Timestamp::MIN,
            evaluated: Timestamp::MIN,
            scheduled: Timestamp::MAX,
            is_ready: false,
            is_queued: false,
            is_pinning: false,
            is_dormant: false,
            followed_watermark: None,
            emitted: Emitted::default(),
            corrections: Corrections::default(),
            failures: Failures::default(),
            held: Vec::new(),
            matches: 0,
            revisions: 0,
            withdrawn: 0,
            alarm_role: None,
            sightings: Vec::new(),
            trigger: None,
            look_at_pins: false,
            reconsiders: false,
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

    /// Remembers a feed that has filled a gap. Returns true if it is new among the former feeds.
    pub fn remember_filler(&mut self, feed: &Feed) -> bool {
        let same = self.former.iter().filter(|other| other.signal == feed.signal);
        let is_new = !self.former.contains(feed) && same.count() < FORMER_FEEDS;
        if is_new {
            self.former.insert(0, feed.clone());
        }
        is_new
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
        while self.states.len() > MOST_STATES
            || self.states.get(1).is_some_and(|(since, _)| *since < self.watermark - self.retention)
        {
            self.states.pop_front();
        }
    }

    /// If it runs on a peer, the instant from which it would be evaluated here again.
    pub fn away_from(&self) -> Option<Timestamp> {
        self.away.as_ref().map(|away| away.unanswered().min(self.evaluated.next()))
    }

    /// The sources of all its epochs, possibly with duplicates.
    pub fn sources(&self) -> impl Iterator<Item = ServiceId> {
        self.epochs.iter().flat_map(|epoch| &epoch.sources).copied()
    }

    /// Whether its next evaluation will do no more than drain its open circuit up to its watermark.
    pub fn only_drains(&self) -> bool {
        let is_steady =
            self.rewind.is_none() && !self.corrections.is_paused() && self.active + 1 == self.epochs.len();
        is_steady && self.outlet.is_some() && self.searching.is_none() && !self.is_dormant
    }

    pub fn is_query(&self) -> bool {
        self.plan.brief.pattern.query().is_some()
    }

    /// A value that changes whenever its epochs do.
    pub fn version(&self) -> (u32, usize) {
        (self.last_epoch().number, self.epochs.len())
    }

    /// A lookback that covers all its epochs.
    pub fn longest_lookback(&self) -> Lookback {
        self.epochs.iter().map(|epoch| epoch.lookback).fold(Lookback::NONE, Lookback::with)
    }

    /// The instant from which its logs must keep what it needs, whatever their budget.
    pub fn pinned_from(&self) -> Option<Timestamp> {
        self.away_from().or(self.corrections.is_paused().then(|| self.evaluated.next()))
    }

    /// Notes that all instants up to this one are closed and evaluated.
    #[inline]
    pub fn close_through(&mut self, time: Timestamp) {
        (self.watermark, self.evaluated) = (self.watermark.max(time), self.evaluated.max(time));
    }

    /// Counts an entry of its stream of matches. `replaces` is whether a revision that was in force came before it.
    #[inline]
    pub fn count(&mut self, mark: Mark, replaces: bool) {
        if mark.revision <= 1 {
            self.matches += 1;
        } else {
            self.revisions += 1;
            self.withdrawn =
                (self.withdrawn + u64::from(mark.is_withdrawn())).saturating_sub((!replaces).into());
        }
    }

    /// Everything from this time on is to be evaluated again.
    pub fn rewind_to(&mut self, time: Timestamp) {
        if time <= self.evaluated {
            let earliest = self.started.next().min(self.emitted.earliest());
            self.corrections.add(time.max(earliest)..=self.evaluated);
        }
        self.reopen_at(time);
    }

    /// The same for the instants that have not been evaluated yet.
    pub fn reopen_at(&mut self, time: Timestamp) {
        self.rewind = Some(self.rewind.map_or(time, |earlier| earlier.min(time)));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AlarmRole {
    Raises,
    /// It runs a `clear when` pattern, so its matches are not emitted.
    Clears,
}

/// A match, as far as alarms need it.
pub(crate) struct Sighting {
    pub end: Timestamp,
    /// The id for an alarm that it raises.
    pub id: u128,
    pub values: Vec<(Name, Value)>,
    pub basis: Basis,
    pub effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Adds,
    Revises,
    Withdraws,
}

impl Sighting {
    /// Summarises a match. `replaces` is whether it replaces an earlier revision.
    pub fn of(found: &Match, replaces: bool) -> Self {
        let effect = match (found.is_withdrawn(), replaces) {
            (true, _) => Effect::Withdraws,
            (_, true) => Effect::Revises,
            _ => Effect::Adds,
        };
        let id = if found.revision == 1 { found.id() } else { successor_id(found.id(), found.revision) };
        let basis = Basis { units: found.units.clone(), evidence: found.evidence.clone() };
        Self { end: found.end, id, values: found.values.clone(), basis, effect }
    }
}

/// An id for an alarm that is raised again, since the first id has already been used in transitions.
pub(crate) fn successor_id(id: u128, revision: u32) -> u128 {
    fingerprint(&[&id.to_le_bytes()[..], &revision.to_le_bytes()].concat())
}

/// The quality that overload control costs one instance, beyond its members' figures.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Strain {
    /// The share of its readings that its own request has shed.
    pub lost: f64,
    pub delay: Duration,
}
