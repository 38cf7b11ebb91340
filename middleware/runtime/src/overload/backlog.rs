//! The deferred readings. The driver keeps them on disk in spilled batches, and the node keeps only their order.

use std::collections::{BTreeMap, VecDeque};

use eventloom_model::{Duration, Priority, Reading, ServiceId, Timestamp, Value};

use super::budget::LEAST_SHARE;
use crate::node::Node;
use crate::restart::Restart;

/// The node keeps 32 bytes for each.
const MOST_SPILLED_BATCHES: usize = 1_000_000;
/// About what a reading takes on disk, without its values.
const READING_BYTES: usize = 48;

/// A new queue waits for its turn no longer than this.
const FIRST_FAST: Duration = Duration(500);

/// Readings that are stored, and taken back, together.
#[derive(Clone, Debug, PartialEq)]
pub struct SpilledBatch {
    /// They rise in the order of arrival.
    pub ticket: u64,
    /// To be stored with it.
    pub queue: u64,
    pub arrival: Timestamp,
    pub readings: Vec<(ServiceId, Reading)>,
}

/// What the driver is to do about the backlog. Sooner is less.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Due {
    /// Fetch the spilled batch with this ticket for [`Node::resume`].
    SpilledBatch(u64),
    /// Call [`Node::catch_up`].
    Slice,
    /// Ask again then, or after the next batch or escalation.
    At(Timestamp),
}

/// From the lowest bit up: newest first, two bits of priority, five of patience, and the id of an
/// operator's escalation. Streams that cannot wait long are so never behind those that can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId(u64);

#[derive(Default)]
pub(super) struct Backlog {
    pub queues: BTreeMap<QueueId, Queue>,
    /// By the id of an operator's escalation, how many readings a second it takes back.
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
    /// The highest of its streams'.
    pub priority: Priority,
    /// Whether its rate is ignored.
    pub is_overdue: bool,
    pace: Pace,
    /// When it last had a turn, by a count. Queues of one priority take turns.
    turn: u64,
    /// From when it goes ahead of higher priorities, so that it is never left with nothing.
    starves: Timestamp,
}

/// When a rate next lets readings go, in milliseconds.
#[derive(Default)]
pub(super) struct Pace(f64);

struct Slip {
    ticket: u64,
    arrival: Timestamp,
    readings: usize,
    bytes: u64,
}

impl QueueId {
    pub fn shared(priority: Priority, patience: Duration, newest_first: bool) -> Self {
        let magnitude = u64::from(patience.0.max(1).ilog2().min(31));
        Self(magnitude << 3 | (priority as u64) << 1 | u64::from(newest_first))
    }

    pub fn of(escalation: u64, newest_first: bool) -> Self {
        Self(escalation << 8 | u64::from(newest_first))
    }

    fn escalation(self) -> u64 {
        self.0 >> 8
    }

    pub fn is_an_operators(self) -> bool {
        self.escalation() != 0
    }

    pub fn is_newest_first(self) -> bool {
        self.0 & 1 == 1
    }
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

    /// The rate that was ordered, for comparing. With none, it is the highest.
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

    /// Gives its queue, which may go without for so long after it.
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

impl Pace {
    /// How many readings to let go at once.
    pub fn size(rate: Option<u32>) -> usize {
        rate.filter(|rate| *rate > 0).map_or(usize::MAX, |rate| rate.div_ceil(10) as usize)
    }

    pub fn last(&self) -> Timestamp {
        Timestamp(self.0.ceil() as i64)
    }

    pub fn next(&self, now: Timestamp, rate: Option<u32>) -> Timestamp {
        rate.map_or(now, |rate| if rate == 0 { Timestamp::MAX } else { self.last() })
    }

    pub fn spend(&mut self, now: Timestamp, readings: usize, rate: Option<u32>) {
        let pause = rate.filter(|rate| *rate > 0).map_or(0.0, |rate| readings as f64 * 1e3 / f64::from(rate));
        // A driver that is a little late does not lower the rate.
        self.0 = self.0.max(now.0 as f64 - pause) + pause;
    }
}

fn bytes(reading: &Reading) -> usize {
    let of_value = |value: &Value| 12 + if let Value::Text(text) = value { text.len() * 4 / 3 } else { 0 };
    READING_BYTES + reading.values.iter().map(of_value).sum::<usize>()
}

impl Node {
    pub fn poll_spilled_batch(&self, now: Timestamp) -> Due {
        let Backlog { queues, .. } = &self.overload.backlog;
        let turn = |(id, queue): (&QueueId, &Queue)| {
            let paced = queue.pace.next(now, self.overload.backlog.rate(*id));
            let free = |priority| now + self.overload.budget.wait_for_spilled_batch(now, priority);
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
            self.overload.next_slice(now).map(|(when, rank, _)| (when, std::cmp::Reverse(rank), Due::Slice));
        match spilled_batch.into_iter().chain(slice).min_by_key(|(when, rank, _)| (*when, *rank)) {
            Some((when, _, due)) if when <= now => due,
            next => Due::At(next.map_or(Timestamp::MAX, |(when, ..)| when)),
        }
    }

    /// Whether so little is deferred that it is best taken back before the next batch. Otherwise a
    /// steady sender could keep its stream in the backlog for ever.
    pub fn is_nearly_drained(&self) -> bool {
        let readings = self.overload.backlog.queues.values().map(|queue| queue.readings).sum::<usize>();
        self.overload.backlog.spilled_batches > 0 && readings <= 2 * self.overload.budget.spilled_batch_size()
    }

    /// Takes a spilled batch out of the backlog. Hand in what is left of `readings` next. They are never late.
    pub fn resume(&mut self, now: Timestamp, ticket: u64, readings: &mut Vec<(ServiceId, Reading)>) {
        self.move_to(now);
        self.review_policies();
        let kept: f64 = readings.iter().map(|(id, _)| self.overload.streams[id.index()].policy.kept).sum();
        let fast = self.overload.budget.time_for(self.overload.budget.work_of(kept) / LEAST_SHARE);
        if self.overload.backlog.remove(ticket, now, fast).is_none() {
            return readings.clear();
        }
        readings.retain(|(id, reading)| self.note_resumed(*id, ticket, reading.time));
        self.count_taken(readings.iter().map(|(id, _)| *id));
        (self.overload.is_resuming, self.overload.wakes) = (true, self.now);
    }

    pub(super) fn defer(&mut self, queue: QueueId, readings: Vec<(ServiceId, Reading)>) -> Vec<SpilledBatch> {
        let size =
            self.overload.budget.spilled_batch_size().min(Pace::size(self.overload.backlog.rate(queue)));
        let (mut readings, mut spilled_batches) = (readings.into_iter(), Vec::new());
        while readings.len() > 0 {
            let (ticket, readings) =
                (self.overload.backlog.last_ticket + 1, readings.by_ref().take(size).collect());
            spilled_batches.push(SpilledBatch { ticket, queue: queue.0, arrival: self.now, readings });
            self.file(&spilled_batches[spilled_batches.len() - 1]);
        }
        spilled_batches
    }

    fn file(&mut self, spilled_batch: &SpilledBatch) {
        let (id, &SpilledBatch { ticket, arrival, .. }) = (QueueId(spilled_batch.queue), spilled_batch);
        let mut priority = Priority::Low;
        for (service, reading) in &spilled_batch.readings {
            self.note_deferred(*service, id, ticket, reading.time);
            priority = priority.max(self.overload.streams[service.index()].policy.priority);
        }
        let readings = spilled_batch.readings.len();
        let bytes = spilled_batch.readings.iter().map(|(_, reading)| bytes(reading) as u64).sum();
        let backlog = &mut self.overload.backlog;
        (backlog.last_ticket, backlog.spilled_batches, backlog.bytes) =
            (ticket, backlog.spilled_batches + 1, backlog.bytes + bytes);
        let rate = backlog.rate(id);
        let queue = backlog.queues.entry(id).or_insert_with(|| {
            // Else a queue that runs empty between batches would have no rate at all.
            let mut queue = Queue {
                priority,
                starves: self.now + FIRST_FAST,
                pace: Pace(self.now.0 as f64),
                ..Queue::default()
            };
            queue.pace.spend(self.now, readings, rate);
            queue
        });
        queue.slips.push_back(Slip { ticket, arrival, readings, bytes });
        (queue.readings, queue.priority) = (queue.readings + readings, queue.priority.max(priority));
        self.overload.wakes = self.now;
    }
}

impl Restart {
    /// In the order of their tickets.
    pub fn spilled_batch(&mut self, spilled_batch: &SpilledBatch) {
        self.node.make_room_for_streams();
        spilled_batch.readings.iter().for_each(|(id, _)| self.node.overload.counts[id.index()].received += 1);
        self.node.file(spilled_batch);
    }
}
