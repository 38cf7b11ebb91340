//! Waiting for readings that are known to be on their way, since we have deferred or refused them.
//!
//! An instance's clock stops before the earliest. So they are not late when they come, and no absence
//! is seen where they belong. Nor is their source silent.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_model::{Duration, ServiceId, Timestamp};
use eventloom_planner::Standing;

use super::OverloadControl;
use super::backlog::QueueId;
use super::guard::{is_monotone, is_order_free};
use super::policy::Order;
use crate::node::Node;
use crate::output::{Cause, NoticeKind};

/// A refused sender is waited for this much longer than it was asked to pause.
const GRACE: Duration = Duration::seconds(4);
/// So many refused batches are remembered for each stream.
const MOST_REFUSALS: usize = 1_024;

#[derive(Default)]
pub(super) struct Owed {
    deferred: Option<Deferred>,
    /// By the time of each refused batch's oldest reading, until when it is waited for.
    refused: BTreeMap<Timestamp, Timestamp>,
}

struct Deferred {
    queue: QueueId,
    first_ticket: u64,
    readings: u64,
    oldest: Timestamp,
    newest: Timestamp,
    /// How far any has been behind one that came before it.
    disorder: Duration,
    /// The latest that has been taken back.
    resumed: Timestamp,
}

impl Deferred {
    /// No reading that is still deferred is earlier.
    fn earliest(&self) -> Timestamp {
        if self.queue.is_newest_first() { self.oldest } else { self.oldest.max(self.resumed - self.disorder) }
    }
}

impl OverloadControl {
    #[inline]
    pub fn is_owed(&self, id: ServiceId) -> bool {
        self.owing.contains_key(&id)
    }

    /// The streams with a backlog, each with a time that none of it is before.
    pub fn earliest_deferred(&self) -> impl Iterator<Item = (ServiceId, Timestamp)> {
        self.owing.iter().filter_map(|(id, owed)| Some((*id, owed.deferred.as_ref()?.earliest())))
    }

    fn deferred(&self, id: ServiceId) -> Option<&Deferred> {
        self.owing.get(&id)?.deferred.as_ref()
    }

    pub(super) fn queue_of(&self, id: ServiceId) -> Option<QueueId> {
        self.deferred(id).map(|deferred| deferred.queue)
    }

    /// `Timestamp::MIN` if it has no backlog.
    pub fn newest_deferred(&self, id: ServiceId) -> Timestamp {
        self.deferred(id).map_or(Timestamp::MIN, |deferred| deferred.newest)
    }

    pub(super) fn backlog_of(&self, id: ServiceId) -> u64 {
        self.deferred(id).map_or(0, |deferred| deferred.readings)
    }
}

impl Node {
    /// The link by which these services' readings come is not being read, for so long.
    pub fn handle_pause(&mut self, now: Timestamp, services: &[ServiceId], pause: Duration) {
        self.handle_refusal(now, &services.iter().map(|id| (*id, None)).collect::<Vec<_>>(), pause);
    }

    /// The first event time after the acknowledged readings that an instance's plans have yet to get
    /// from the sources that count. `Timestamp::MIN` if there are none.
    pub(crate) fn after_backlog(&self, id: usize, counts: impl Fn(ServiceId) -> bool) -> Timestamp {
        let (instance, mut after) = (&self.instances[id], Timestamp::MIN);
        if self.overload.owing.is_empty() && self.overload.lags.is_empty() {
            return after;
        }
        for (index, epoch) in instance.epochs.iter().enumerate() {
            let times = instance.stretch(index);
            for &service in epoch.sources.iter().filter(|service| counts(**service)) {
                let lag = self.overload.behind(instance.lane, service);
                let logged = lag.map_or(Timestamp::MIN, |_| self.sources[service.index()].log.last());
                let newest = self.overload.newest_deferred(service).max(logged);
                if newest != Timestamp::MIN && newest >= times.start {
                    after = after.max(newest.next().min(times.end));
                }
            }
        }
        after
    }

    pub(super) fn note_deferred(&mut self, id: ServiceId, queue: QueueId, ticket: u64, time: Timestamp) {
        let deferred = self.overload.owing.entry(id).or_default().deferred.get_or_insert(Deferred {
            queue,
            first_ticket: ticket,
            readings: 0,
            oldest: time,
            newest: time,
            disorder: Duration::ZERO,
            resumed: Timestamp::MIN,
        });
        deferred.readings += 1;
        deferred.disorder = deferred.disorder.max(deferred.newest - time);
        (deferred.oldest, deferred.newest) = (deferred.oldest.min(time), deferred.newest.max(time));
        self.handle_backlog(id, self.overload.backlog_of(id));
        let source = &mut self.sources[id.index()];
        // Its delay is ours, and so is not measured.
        (source.excused, source.health.heard) = (source.excused.max(time), self.now);
        if source.health.silent && time > source.latest {
            source.health.silent = false;
            source.health.distrust();
            self.restand(id, Cause::Recovery, Some(time));
        }
    }

    /// False if its service has been removed since.
    pub(super) fn note_resumed(&mut self, id: ServiceId, ticket: u64, time: Timestamp) -> bool {
        let Some(owed) = self.overload.owing.get_mut(&id) else { return false };
        let Some(deferred) = owed.deferred.as_mut().filter(|one| one.first_ticket <= ticket) else {
            return false;
        };
        (deferred.readings, deferred.resumed) = (deferred.readings - 1, deferred.resumed.max(time));
        owed.deferred.take_if(|deferred| deferred.readings == 0);
        self.handle_backlog(id, self.overload.backlog_of(id));
        true
    }

    pub(super) fn note_refusal(&mut self, id: ServiceId, oldest: Timestamp, pause: Duration) {
        self.await_readings(id, oldest, self.now + pause + GRACE);
    }

    /// [`Self::await_readings`], for those that may be waiting at a stalled gateway.
    pub(crate) fn await_stalled(&mut self, id: ServiceId, oldest: Timestamp, until: Timestamp) {
        self.overload.stalled_until = self.overload.stalled_until.max(until);
        self.await_readings(id, oldest, until);
    }

    /// The earliest instant that a stall may keep open, if there is one. Recorded data can run far ahead through
    /// another gateway, and a worker that takes over evaluates only as far back as a late reading can reach.
    #[inline]
    fn stall_floor(&self, newest: Timestamp) -> Timestamp {
        if self.now < self.overload.stalled_until {
            newest - Duration(self.settings.lateness.0 / 2)
        } else {
            Timestamp::MIN
        }
    }

    /// Has the holds reviewed if a stall keeps this instance too far behind.
    #[inline]
    pub(crate) fn limit_stall(&mut self, id: usize) {
        let clock = &self.instances[id].clock;
        if clock.watermark_cap < self.stall_floor(clock.newest).previous() {
            self.overload.wakes = self.now;
        }
    }

    /// A stream's readings from the time `oldest` on may yet come, `until` a time of the node's clock.
    fn await_readings(&mut self, id: ServiceId, oldest: Timestamp, until: Timestamp) {
        let oldest = oldest.max(self.sources[id.index()].latest - self.settings.lateness);
        let refused = &mut self.overload.owing.entry(id).or_default().refused;
        let last = refused.keys().next_back().filter(|_| refused.len() >= MOST_REFUSALS);
        refused.insert(last.map_or(oldest, |last| oldest.min(*last)), until);
        if refused.len() > MOST_REFUSALS {
            refused.pop_last();
        }
        self.overload.wakes = self.now;
    }

    #[inline]
    pub(super) fn note_retry(&mut self, id: ServiceId, time: Timestamp) {
        if self.overload.owing.get_mut(&id).is_some_and(|owed| owed.refused.remove(&time).is_some()) {
            self.overload.wakes = self.now;
        }
    }

    pub(super) fn forget_refusals(&mut self) {
        self.overload.owing.retain(|_, owed| {
            owed.refused.retain(|_, until| *until > self.now);
            owed.deferred.is_some() || !owed.refused.is_empty()
        });
    }

    pub(super) fn write_off_removed_streams(&mut self) {
        let removed =
            self.overload.owing.extract_if(.., |id, _| self.catalog.standing(*id) == Standing::Removed);
        for (id, deferred) in removed.filter_map(|(id, owed)| Some((id, owed.deferred?))).collect::<Vec<_>>()
        {
            let counts = &mut self.overload.counts[id.index()];
            (counts.taken, counts.shed) = (counts.taken + deferred.readings, counts.shed + deferred.readings);
            self.handle_backlog(id, 0);
            let detail =
                format!("it was removed with {} deferred readings, which go with it", deferred.readings);
            self.notify(NoticeKind::Escalation, self.catalog.entry(id).id.clone(), detail);
        }
    }

    pub(super) fn hold_readers(&mut self, streams: impl Iterator<Item = ServiceId>) {
        let readers: BTreeSet<usize> =
            streams.flat_map(|id| &self.sources[id.index()].readers).copied().collect();
        readers.into_iter().for_each(|id| self.hold(id));
    }

    /// Only ever holds it further back. It is let go once the readings of this moment are in.
    pub(crate) fn hold(&mut self, id: usize) {
        if !self.overload.owing.is_empty() || !self.overload.lags.is_empty() {
            let ((watermark_cap, owed), clock) = (self.holds_on(id), &mut self.instances[id].clock);
            (clock.watermark_cap, clock.owed) =
                (clock.watermark_cap.min(watermark_cap), clock.owed.min(owed));
            self.overload.held.insert(id);
        }
    }

    pub(super) fn review_holds(&mut self) {
        for id in std::mem::take(&mut self.overload.held) {
            if self.instances.get_mut(id).is_none() {
                continue;
            }
            let ((watermark_cap, owed), clock) = (self.holds_on(id), &mut self.instances[id].clock);
            clock.owed = owed;
            if std::mem::replace(&mut clock.watermark_cap, watermark_cap) < watermark_cap {
                self.make_ready(id);
            }
            self.overload.held.extend((watermark_cap.min(owed) != Timestamp::MAX).then_some(id));
        }
    }

    /// Its clock's `watermark_cap` and `owed`.
    fn holds_on(&self, id: usize) -> (Timestamp, Timestamp) {
        let instance = &self.instances[id];
        let (mut earliest, mut owed) = (Timestamp::MAX, Timestamp::MAX);
        let sources = instance.epochs.range(instance.active..).flat_map(|epoch| &epoch.sources);
        let fed = sources.clone().map(|service| self.overload.fed(instance.lane, *service)).min();
        earliest = earliest.min(fed.unwrap_or(Timestamp::MAX).next());
        for stream in sources.filter_map(|service| self.overload.owing.get(service)) {
            match &stream.deferred {
                Some(one) if one.queue.is_newest_first() && is_order_free(instance) => {
                    owed = owed.min(one.oldest)
                }
                Some(one) => earliest = earliest.min(one.earliest()),
                None => {}
            }
            // A refused sender may never try again, so nothing waits for it that could do without.
            let refused = stream.refused.keys().next().filter(|_| !is_monotone(instance));
            earliest = earliest.min(
                refused.map_or(Timestamp::MAX, |oldest| self.stall_floor(instance.clock.newest).max(*oldest)),
            );
        }
        (if earliest == Timestamp::MAX { earliest } else { earliest.previous() }, owed)
    }

    /// A held instance keeps its other streams' events in memory, so it is held no longer than a late reading is.
    /// Nor does a queue keep its rate once one of its streams has a reader that wants it sooner.
    pub(super) fn hurry_overdue_queues(&mut self) {
        let overload = &mut self.overload;
        overload.backlog.queues.values_mut().for_each(|queue| queue.is_overdue = false);
        for (id, owed) in &overload.owing {
            let Some(deferred) = &owed.deferred else { continue };
            let mut clocks = self.sources[id.index()].readers.iter().map(|id| &self.instances[*id].clock);
            let is_held_too_long = clocks.any(|clock| {
                clock.newest - clock.watermark_cap.max(deferred.resumed) > self.settings.lateness
            });
            let is_wanted_sooner = match overload.streams[id.index()].policy.order {
                None => deferred.queue.is_an_operators(),
                Some(Order::Defer(own)) => {
                    overload.backlog.speed(own) > overload.backlog.speed(deferred.queue)
                }
                Some(Order::Refuse) => false,
            };
            if (is_held_too_long || is_wanted_sooner)
                && let Some(queue) = overload.backlog.queues.get_mut(&deferred.queue)
            {
                queue.is_overdue = true;
            }
        }
    }
}
