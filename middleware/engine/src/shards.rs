//! Several operator graphs behind one interface, so that costly work runs on several cores.
//!
//! Each circuit lies within one shard, and a reading goes to every shard that takes its service. No result depends
//! on where a circuit lies, or on whether the shards run side by side. They do that only where a sample of the
//! work shows that it pays for waking the threads.

use std::sync::Arc;

use eventloom_model::{Circuit, EngineKind, Evaluator, Name, Reading, ServiceId, Timestamp};
use rayon::prelude::*;

use crate::prefilter::Ledger;
use crate::{
    Detection, Engine, Failure, Lane, Outlet, Prefetch, Prefetched, Prefilter, Prefiltered, Recalled,
    Spoiled, Wanted,
};

/// The maximum number of shards. A set of shards is a bit mask of one byte.
pub const MOST_SHARDS: usize = u8::BITS as usize;
/// In nanoseconds: the least work that is worth waking other threads for, and the least for one reading or
/// outlet that is worth putting it aside for them.
const LEAST_WORK: f64 = 100_000.0;
const LEAST_EACH: f64 = 300.0;
/// One in this many readings and drains is timed. A prime, so that it does not keep sampling the same sensor.
const SAMPLE_EVERY: u32 = 31;

pub struct ShardedEngine {
    shards: Vec<Engine>,
    /// By service, the shards that may take its readings, and the one for the circuits that it anchors.
    routes: Vec<Route>,
    next_home: u8,
    /// The readings that the shards have yet to get, each with the set that takes it.
    pending: Vec<(ServiceId, Reading, u8)>,
    /// Counts the readings that go to several shards, none of which can tell whether all have dropped them.
    shared: Ledger,
    /// Nanoseconds since any fixed moment.
    stopwatch: fn() -> u64,
    reading_cost: Cost,
    drain_cost: Cost,
    /// Whether the outlets that are being drained have been prepared, which makes their drains no sample.
    is_prepared: bool,
    flush_nanos: u64,
}

#[derive(Clone, Copy, Default)]
struct Route {
    shards: u8,
    home: Option<u8>,
}

/// An open circuit.
#[derive(Debug, PartialEq, Eq)]
pub struct ShardedOutlet {
    shard: usize,
    outlet: Outlet,
}

/// A running mean of the nanoseconds that one piece of work takes.
#[derive(Default)]
struct Cost {
    mean: f64,
    skipped: u32,
}

impl Cost {
    #[inline]
    fn is_sample_due(&mut self) -> bool {
        self.skipped = (self.skipped + 1) % SAMPLE_EVERY;
        self.skipped == 0
    }

    fn add(&mut self, nanos: u64, pieces: usize) {
        let weight = (pieces as f64 / 16.0).min(0.5);
        self.mean += (nanos as f64 / pieces.max(1) as f64 - self.mean) * weight;
    }

    #[inline]
    fn is_worth_sharing(&self, pieces: usize) -> bool {
        self.mean >= LEAST_EACH && self.mean * pieces as f64 >= LEAST_WORK
    }
}

impl ShardedEngine {
    /// Creates an engine with between one and [`MOST_SHARDS`] shards.
    pub fn new(prefilter: Prefilter, shards: usize, stopwatch: fn() -> u64) -> Self {
        Self {
            shards: (0..shards.clamp(1, MOST_SHARDS)).map(|_| Engine::new(prefilter)).collect(),
            routes: Vec::new(),
            next_home: 0,
            pending: Vec::new(),
            shared: Ledger::default(),
            stopwatch,
            reading_cost: Cost::default(),
            drain_cost: Cost::default(),
            is_prepared: false,
            flush_nanos: 0,
        }
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    pub fn set_evaluator(&mut self, evaluator: &Arc<dyn Evaluator>) {
        self.shards.iter_mut().for_each(|shard| shard.set_evaluator(evaluator.clone()));
    }

    /// Sets the id under which queries see a service. Call it for each service before any other use of its number.
    pub fn name_service(&mut self, service: ServiceId, id: &Name) {
        self.routes.resize(self.routes.len().max(service.index() + 1), Route::default());
        self.shards.iter_mut().for_each(|shard| shard.name_service(service, id.clone()));
    }

    /// Forgets every circuit. Their outlets must not be used again.
    pub fn clear(&mut self) {
        self.pending.clear();
        self.shards.iter_mut().for_each(Engine::clear);
    }

    /// As [`Engine::open`]. Circuits with the same `anchor` lie in one shard, and so can share operators.
    pub fn open(
        &mut self,
        (circuit, anchor): (&Circuit, ServiceId),
        kind: EngineKind,
        (number, lane): (usize, Lane),
        from: Timestamp,
        mut recall: impl FnMut(Wanted<'_>) -> Recalled,
    ) -> ShardedOutlet {
        self.flush();
        let shard = usize::from(*self.routes[anchor.index()].home.get_or_insert_with(|| {
            self.next_home = (self.next_home + 1) % self.shards.len() as u8;
            self.next_home
        }));
        let outlet = self.shards[shard].open(circuit, kind, (number, lane), from, |wanted| {
            self.routes[wanted.service().index()].shards |= 1 << shard;
            recall(wanted)
        });
        ShardedOutlet { shard, outlet }
    }

    pub fn close(&mut self, outlet: ShardedOutlet) {
        self.flush();
        self.shards[outlet.shard].close(outlet.outlet);
    }

    /// Handles a reading. Costly ones are buffered until [`Self::flush`].
    #[inline]
    pub fn handle_reading(&mut self, service: ServiceId, reading: &Reading) {
        if let [only] = &mut self.shards[..] {
            return only.handle_reading(service, reading);
        }
        let shards = self.route(service);
        if shards != 0 && self.reading_cost.mean >= LEAST_EACH {
            return self.pending.push((service, reading.clone(), shards));
        }
        let began = self.reading_cost.is_sample_due().then(self.stopwatch);
        if shards.is_power_of_two() {
            self.shards[shards.trailing_zeros() as usize].handle_reading(service, reading);
        } else {
            let takers = self.shards.iter_mut().enumerate().filter(|(number, _)| shards >> number & 1 == 1);
            let is_kept =
                takers.fold(false, |is_kept, (_, shard)| shard.share_reading(service, reading) | is_kept);
            self.shared.end_reading(service, is_kept);
        }
        if let Some(began) = began {
            self.reading_cost.add((self.stopwatch)().saturating_sub(began), 1);
        }
    }

    /// The shards that take a service's readings.
    #[inline]
    fn route(&mut self, service: ServiceId) -> u8 {
        let shards = &mut self.routes[service.index()].shards;
        if shards.count_ones() > 1 {
            for (number, shard) in self.shards.iter().enumerate() {
                *shards &= !(u8::from(!shard.takes(service)) << number);
            }
        }
        *shards
    }

    /// Delivers the buffered readings to the shards, which do not see them until then.
    #[inline]
    pub fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.hand_over();
        }
    }

    fn hand_over(&mut self) {
        let (pending, stopwatch) = (&self.pending, self.stopwatch);
        let began = stopwatch();
        // Gives the time that it took, and the places of the shared readings that it has kept.
        let feed = |(number, shard): (usize, &mut Engine)| {
            let (began, mut kept) = (stopwatch(), Vec::new());
            for (place, (service, reading, shards)) in pending.iter().enumerate() {
                if *shards == 1 << number {
                    shard.handle_reading(*service, reading);
                } else if shards >> number & 1 == 1 && shard.share_reading(*service, reading) {
                    kept.push(place);
                }
            }
            (stopwatch().saturating_sub(began), kept)
        };
        let fed: Vec<(u64, Vec<usize>)> = if self.reading_cost.is_worth_sharing(pending.len()) {
            self.shards.par_iter_mut().enumerate().map(feed).collect()
        } else {
            self.shards.iter_mut().enumerate().map(feed).collect()
        };
        self.reading_cost.add(fed.iter().map(|(nanos, _)| nanos).sum(), pending.len());
        for (place, (service, _, shards)) in self.pending.drain(..).enumerate() {
            if !shards.is_power_of_two() {
                self.shared
                    .end_reading(service, fed.iter().any(|(_, kept)| kept.binary_search(&place).is_ok()));
            }
        }
        self.flush_nanos += stopwatch().saturating_sub(began);
    }

    /// The time that flushes have taken since the last call.
    #[inline]
    pub fn take_flush_nanos(&mut self) -> u64 {
        std::mem::take(&mut self.flush_nanos)
    }

    /// Whether this many outlets should be [prepared](Self::prepare) before they are drained.
    #[inline]
    pub fn wants_preparing(&mut self, outlets: usize) -> bool {
        self.is_prepared = false;
        outlets > 1 && self.shards.len() > 1 && self.drain_cost.is_worth_sharing(outlets)
    }

    /// Does the work of draining these outlets up to these instants, on all shards at once, and leaves their matches
    /// for [`Self::drain`]. Gives each one's share of the time that this has taken.
    pub fn prepare(&mut self, outlets: &[(&ShardedOutlet, Timestamp)]) -> Vec<u64> {
        self.flush();
        let stopwatch = self.stopwatch;
        let began = stopwatch();
        let advance = |(number, shard): (usize, &mut Engine)| {
            let own = outlets.iter().enumerate().filter(|(_, (outlet, _))| outlet.shard == number);
            let mut last = stopwatch();
            let timed = own.map(|(place, (outlet, until))| {
                shard.prepare(&outlet.outlet, *until);
                let before = std::mem::replace(&mut last, stopwatch());
                (place, last.saturating_sub(before))
            });
            timed.collect::<Vec<_>>()
        };
        let timed: Vec<(usize, u64)> =
            self.shards.par_iter_mut().enumerate().flat_map_iter(advance).collect();
        let (work, wall) =
            (timed.iter().map(|(_, nanos)| nanos).sum::<u64>(), stopwatch().saturating_sub(began));
        self.drain_cost.add(work, outlets.len());
        self.is_prepared = true;
        let mut shares = vec![0; outlets.len()];
        for (place, nanos) in timed {
            shares[place] = (nanos as f64 * wall as f64 / work.max(1) as f64) as u64;
        }
        shares
    }

    /// None if the outlet is no query's, or draining it up to `until` would ask nothing.
    pub fn prefetch(&mut self, outlet: &ShardedOutlet, until: Timestamp) -> Option<Prefetch> {
        self.flush();
        Prefetch::of(&mut self.shards[outlet.shard], &outlet.outlet, until)
    }

    /// Hands prefetched answers to an outlet, which must run the query that they were computed for.
    pub fn deliver(&mut self, outlet: &ShardedOutlet, answers: Prefetched) {
        answers.deliver(&mut self.shards[outlet.shard], &outlet.outlet);
    }

    /// As [`Engine::drain`].
    #[inline]
    pub fn drain(
        &mut self,
        outlet: &ShardedOutlet,
        until: Timestamp,
        into: &mut Vec<Detection>,
    ) -> Result<(), Spoiled> {
        self.flush();
        let shard = outlet.shard;
        if self.shards.len() > 1 && !self.is_prepared && self.drain_cost.is_sample_due() {
            let began = (self.stopwatch)();
            self.shards[shard].prepare(&outlet.outlet, until);
            self.drain_cost.add((self.stopwatch)().saturating_sub(began), 1);
        }
        self.shards[shard].drain(&outlet.outlet, until, into)
    }

    /// As [`Engine::due`].
    #[inline]
    pub fn due(&self, outlet: &ShardedOutlet) -> Timestamp {
        // A reading that has been put aside could make any of its instants due.
        let pending = self.pending.iter().map(|(_, reading, _)| reading.time);
        pending.fold(self.shards[outlet.shard].due(&outlet.outlet), Timestamp::min)
    }

    #[inline]
    pub fn poll_woken(&mut self) -> Option<usize> {
        self.shards.iter_mut().find_map(Engine::poll_woken)
    }

    #[inline]
    pub fn poll_failure(&mut self) -> Option<Failure> {
        self.shards.iter_mut().find_map(Engine::poll_failure)
    }

    /// Stops delivering readings to a lane until the lanes are opened.
    pub fn close_lane(&mut self, lane: Lane) {
        self.flush();
        self.shards.iter_mut().for_each(|shard| shard.close_lane(lane));
    }

    pub fn open_lanes(&mut self) {
        self.flush();
        self.shards.iter_mut().for_each(Engine::open_lanes);
    }

    pub fn is_closed(&self, lane: Lane) -> bool {
        self.shards[0].is_closed(lane)
    }

    /// Delivers a reading to one lane that was closed when the reading arrived.
    pub fn handle_reading_in(&mut self, lane: Lane, service: ServiceId, reading: &Reading) {
        self.flush();
        self.shards.iter_mut().for_each(|shard| shard.handle_reading_in(lane, service, reading));
    }

    /// As [`Engine::move_to_lane`].
    pub fn move_to_lane(&mut self, outlet: &ShardedOutlet, lane: Lane) -> bool {
        self.flush();
        self.shards[outlet.shard].move_to_lane(&outlet.outlet, lane)
    }

    /// As [`Engine::stop_sharing`].
    pub fn stop_sharing(&mut self, outlet: &ShardedOutlet) {
        self.shards[outlet.shard].stop_sharing(&outlet.outlet);
    }

    /// How many operators there are, outlets aside.
    pub fn operators(&self) -> usize {
        self.shards.iter().map(Engine::operators).sum()
    }

    /// Starts the count of [`Prefiltered::in_batch`] anew.
    pub fn begin_batch(&mut self) {
        self.flush();
        self.shared.begin_batch();
        self.shards.iter_mut().for_each(Engine::begin_batch);
    }

    /// A reading that goes to several shards counts as dropped only if each drops it at once.
    pub fn prefiltered(&self) -> Prefiltered {
        let shared = (self.shards[0].prefilter != Prefilter::Off).then(|| self.shared.counts());
        self.shards.iter().map(Engine::prefiltered).chain(shared).sum()
    }

    /// The service's part of [`Prefiltered::dropped`].
    pub fn prefiltered_of(&self, service: ServiceId) -> u64 {
        let shared = (self.shards[0].prefilter != Prefilter::Off).then(|| self.shared.dropped_of(service));
        self.shards.iter().map(|shard| shard.prefiltered_of(service)).chain(shared).sum()
    }
}
