//! The deferred readings. The driver keeps them on disk in spilled batches, and the node keeps only their order.

use std::collections::{BTreeMap, VecDeque};

use eventloom_model::{Duration, Priority, Reading, ServiceId, Timestamp, Value};

use super::budget::Budget;
use super::lagging::next_slice;
use super::policy::{Order, Policies};
use crate::context::Context;
use crate::holds::queue::{QueueId, RateLimiter};
use crate::load::LoadMonitor;

/// The most spilled batches. The node keeps 32 bytes for each.
const MOST_SPILLED_BATCHES: usize = 1_000_000;
/// About what a reading takes on disk, without its values.
const READING_BYTES: usize = 48;

/// A new queue waits for its turn no longer than this.
const FIRST_FAST: Duration = Duration(500);

/// Deferred readings that are stored and resumed together.
#[derive(Clone, Debug, PartialEq)]
pub struct SpilledBatch {
    /// Tickets increase in order of arrival.
    pub ticket: u64,
    /// The queue's id, which must be stored with the batch.
    pub queue: u64,
    pub arrival: Timestamp,
    pub readings: Vec<(ServiceId, Reading)>,
}

/// What the driver is to do about the backlog. Sooner actions sort first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Due {
    /// Fetch the spilled batch with this ticket for [`Overload::resume`](crate::Overload::resume).
    SpilledBatch(u64),
    /// Call [`Overload::catch_up`](crate::Overload::catch_up).
    Slice,
    /// Ask again then, or after the next batch or escalation.
    At(Timestamp),
}

#[derive(Default)]
pub(super) struct Backlog {
    pub queues: BTreeMap<QueueId, Queue>,
    /// By the id of an operator's escalation, how many readings a second it resumes.
    pub rates: BTreeMap<u64, u32>,
    last_ticket: u64,
    turns: u64,
    spilled_batches: usize,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Never empty.
    slips: VecDeque<Slip>,
    pub readings: usize,
    /// The highest priority among its streams.
    pub priority: Priority,
    /// Whether its rate is ignored.
    pub is_overdue: bool,
    pace: RateLimiter,
    /// When it last had a turn, by a count. Queues of one priority take turns.
    turn: u64,
    /// From when it goes ahead of higher priorities, so that it never starves.
    starves: Timestamp,
}

struct Slip {
    ticket: u64,
    arrival: Timestamp,
    readings: usize,
    bytes: u64,
}

impl Queue {
    pub fn age(&self, now: Timestamp) -> Duration {
        now - self.slips[0].arrival
    }
}

impl Backlog {
    pub fn queue(&self, id: QueueId) -> Option<&Queue> {
        self.queues.get(&id)
    }

    pub fn has_room(&self, size: u64) -> bool {
        self.bytes < size && self.spilled_batches < MOST_SPILLED_BATCHES
    }

    /// The queue's rate limit, for comparisons. No limit counts as the highest.
    pub fn speed(&self, id: QueueId) -> u32 {
        self.rates.get(&id.escalation()).copied().unwrap_or(u32::MAX)
    }

    fn rate(&self, id: QueueId) -> Option<u32> {
        self.rates
            .get(&id.escalation())
            .copied()
            .filter(|_| !self.queue(id).is_some_and(|one| one.is_overdue))
    }

    /// How many queues take turns with this one, itself among them.
    pub fn rivals(&self, queue: &Queue) -> usize {
        self.queues
            .iter()
            .filter(|(id, one)| one.priority == queue.priority && !id.is_an_operators())
            .count()
            .max(1)
    }

    /// Removes a spilled batch and returns its queue, which may then wait for `fast` before it counts as starving.
    fn remove(&mut self, ticket: u64, now: Timestamp, fast: Duration) -> Option<QueueId> {
        let place = |queue: &Queue| queue.slips.binary_search_by_key(&ticket, |slip| slip.ticket).ok();
        let (id, place) = self.queues.iter().find_map(|(id, queue)| Some((*id, place(queue)?)))?;
        let (rate, queue) = (self.rate(id), self.queues.get_mut(&id)?);
        let slip = queue.slips.remove(place)?;
        self.turns += 1;
        (queue.readings, queue.turn, queue.starves) =
            (queue.readings - slip.readings, self.turns, now + fast);
        (self.spilled_batches, self.bytes) = (self.spilled_batches - 1, self.bytes - slip.bytes);
        queue.pace.spend(now, slip.readings, rate);
        if queue.slips.is_empty() {
            self.queues.remove(&id);
        }
        Some(id)
    }
}

fn bytes(reading: &Reading) -> usize {
    let of_value = |value: &Value| 12 + if let Value::Text(text) = value { text.len() * 4 / 3 } else { 0 };
    READING_BYTES + reading.values.iter().map(of_value).sum::<usize>()
}

impl Backlog {
    pub fn poll_spilled_batch(&self, cx: &Context, budget: &Budget, now: Timestamp) -> Due {
        let queues = &self.queues;
        let turn = |(id, queue): (&QueueId, &Queue)| {
            let paced = queue.pace.next(now, self.rate(*id));
            let free = |priority| now + budget.wait_for_spilled_batch(now, priority);
            let when = paced.max(free(queue.priority).min(free(Priority::High).max(queue.starves)));
            let rank = if queue.starves <= now { queue.priority.max(Priority::High) } else { queue.priority };
            let slip = &queue.slips[if id.is_newest_first() { queue.slips.len() - 1 } else { 0 }];
            (when, std::cmp::Reverse(rank), queue.turn, slip.ticket)
        };
        let spilled_batch = queues
            .iter()
            .map(turn)
            .min()
            .map(|(when, rank, _, ticket)| (when, rank, Due::SpilledBatch(ticket)));
        let slice =
            next_slice(cx, budget, now).map(|(when, rank, _)| (when, std::cmp::Reverse(rank), Due::Slice));
        match spilled_batch.into_iter().chain(slice).min_by_key(|(when, rank, _)| (*when, *rank)) {
            Some((when, _, due)) if when <= now => due,
            next => Due::At(next.map_or(Timestamp::MAX, |(when, ..)| when)),
        }
    }

    /// Whether so little is deferred that it is best drained before the next batch. Otherwise a steady sender could
    /// keep its stream in the backlog for ever.
    pub fn is_nearly_drained(&self, budget: &Budget) -> bool {
        let readings = self.queues.values().map(|queue| queue.readings).sum::<usize>();
        self.spilled_batches > 0 && readings <= 2 * budget.spilled_batch_size()
    }

    pub fn defer(
        &mut self,
        cx: &mut Context,
        load: &mut LoadMonitor,
        budget: &Budget,
        policies: &Policies,
        queue: QueueId,
        readings: Vec<(ServiceId, Reading)>,
    ) -> Vec<SpilledBatch> {
        let size = budget.spilled_batch_size().min(RateLimiter::size(self.rate(queue)));
        let (mut readings, mut spilled_batches) = (readings.into_iter(), Vec::new());
        while readings.len() > 0 {
            let (ticket, readings) = (self.last_ticket + 1, readings.by_ref().take(size).collect());
            spilled_batches.push(SpilledBatch { ticket, queue: queue.0, arrival: cx.now, readings });
            self.file(cx, load, policies, &spilled_batches[spilled_batches.len() - 1]);
        }
        spilled_batches
    }

    pub fn file(
        &mut self,
        cx: &mut Context,
        load: &mut LoadMonitor,
        policies: &Policies,
        spilled_batch: &SpilledBatch,
    ) {
        let (id, &SpilledBatch { ticket, arrival, .. }) = (QueueId(spilled_batch.queue), spilled_batch);
        let mut priority = Priority::Low;
        for (service, reading) in &spilled_batch.readings {
            note_deferred(cx, load, *service, id, ticket, reading.time);
            priority = priority.max(policies.streams[service.index()].policy.priority);
        }
        let readings = spilled_batch.readings.len();
        let bytes = spilled_batch.readings.iter().map(|(_, reading)| bytes(reading) as u64).sum();
        let backlog = &mut *self;
        (backlog.last_ticket, backlog.spilled_batches, backlog.bytes) =
            (ticket, backlog.spilled_batches + 1, backlog.bytes + bytes);
        let rate = backlog.rate(id);
        let queue = backlog.queues.entry(id).or_insert_with(|| {
            // Else a queue that runs empty between batches would have no rate at all.
            let mut queue = Queue {
                priority,
                starves: cx.now + FIRST_FAST,
                pace: RateLimiter(cx.now.0 as f64),
                ..Queue::default()
            };
            queue.pace.spend(cx.now, readings, rate);
            queue
        });
        queue.slips.push_back(Slip { ticket, arrival, readings, bytes });
        (queue.readings, queue.priority) = (queue.readings + readings, queue.priority.max(priority));
        cx.awaited.request_review(cx.now);
    }

    /// Takes a spilled batch out, and leaves those of its readings whose services are still there. False if it was not in.
    pub fn take_out(
        &mut self,
        cx: &mut Context,
        load: &mut LoadMonitor,
        ticket: u64,
        readings: &mut Vec<(ServiceId, Reading)>,
        fast: Duration,
    ) -> bool {
        if self.remove(ticket, cx.now, fast).is_none() {
            readings.clear();
            return false;
        }
        readings.retain(|(id, reading)| cx.awaited.resume(*id, ticket, reading.time));
        for (id, _) in readings {
            load.handle_backlog(*id, cx.awaited.backlog_of(*id));
        }
        true
    }

    /// Lifts the rate limits of overdue queues. A held instance keeps its other streams' events in memory, so it is
    /// held no longer than the lateness limit. A queue also loses its limit once one of its streams has a reader that
    /// needs it sooner.
    pub fn hurry_overdue_queues(&mut self, cx: &Context, policies: &Policies) {
        self.queues.values_mut().for_each(|queue| queue.is_overdue = false);
        for id in cx.awaited.streams() {
            let Some(deferred) = cx.awaited.deferred(id) else { continue };
            let mut clocks = cx.usage.readers(id).iter().map(|id| &cx.instances[*id].clock);
            let is_held_too_long = clocks
                .any(|clock| clock.newest - clock.watermark_cap.max(deferred.resumed) > cx.settings.cached());
            let is_wanted_sooner = match policies.streams[id.index()].policy.order {
                None => deferred.queue.is_an_operators(),
                Some(Order::Defer(own)) => self.speed(own) > self.speed(deferred.queue),
                Some(Order::Refuse) => false,
            };
            if (is_held_too_long || is_wanted_sooner)
                && let Some(queue) = self.queues.get_mut(&deferred.queue)
            {
                queue.is_overdue = true;
            }
        }
    }
}

pub(super) fn note_deferred(
    cx: &mut Context,
    load: &mut LoadMonitor,
    id: ServiceId,
    queue: QueueId,
    ticket: u64,
    time: Timestamp,
) {
    cx.awaited.defer(id, queue, ticket, time);
    load.handle_backlog(id, cx.awaited.backlog_of(id));
    cx.monitor(|monitor| monitor.hear_deferred(id, time));
}
