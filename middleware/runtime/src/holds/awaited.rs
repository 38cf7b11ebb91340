//! Waiting for readings that are known to be on their way, since this node has deferred or refused them.
//!
//! An instance's clock stops before the earliest of them. So they are not late when they come, and no absence is seen
//! where they belong. Nor does their source count as silent.

use std::collections::BTreeMap;

use eventloom_model::{Duration, ServiceId, Timestamp};

use super::queue::QueueId;

/// This many refused batches are remembered for each stream.
const MOST_REFUSALS: usize = 1_024;

#[derive(Default)]
struct Outstanding {
    deferred: Option<Deferred>,
    /// By the time of its oldest reading, each batch that has been refused or may be waiting at a stalled gateway.
    refused: BTreeMap<Timestamp, Expected>,
}

#[derive(Clone, Copy)]
pub(crate) struct Expected {
    /// By the node's clock.
    pub until: Timestamp,
    /// A stalled gateway's readings come in any number of batches, so none of them ends the wait.
    pub is_stalled: bool,
}

pub(crate) struct Deferred {
    pub queue: QueueId,
    first_ticket: u64,
    readings: u64,
    pub oldest: Timestamp,
    newest: Timestamp,
    /// The most that a reading has been behind one that arrived before it.
    disorder: Duration,
    /// The time of the latest reading taken out of the backlog.
    pub resumed: Timestamp,
}

impl Deferred {
    /// No reading that is still deferred is earlier.
    pub fn earliest(&self) -> Timestamp {
        if self.queue.is_newest_first() { self.oldest } else { self.oldest.max(self.resumed - self.disorder) }
    }
}

#[derive(Default)]
pub(crate) struct Awaited {
    streams: BTreeMap<ServiceId, Outstanding>,
    /// Until when readings are awaited from a stalled gateway.
    stalled_until: Option<Timestamp>,
    /// When the instances' holds became due for a review.
    review: Option<Timestamp>,
}

impl Awaited {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    #[inline]
    pub fn contains(&self, id: ServiceId) -> bool {
        self.streams.contains_key(&id)
    }

    pub fn streams(&self) -> impl Iterator<Item = ServiceId> {
        self.streams.keys().copied()
    }

    /// The streams with a backlog, each with a time that none of it is before.
    pub fn earliest_deferred(&self) -> impl Iterator<Item = (ServiceId, Timestamp)> {
        self.streams.iter().filter_map(|(id, one)| Some((*id, one.deferred.as_ref()?.earliest())))
    }

    pub fn deferred(&self, id: ServiceId) -> Option<&Deferred> {
        self.streams.get(&id)?.deferred.as_ref()
    }

    /// The time of the oldest refused reading that may yet be sent again.
    pub fn oldest_refused(&self, id: ServiceId) -> Option<Timestamp> {
        self.streams.get(&id)?.refused.keys().next().copied()
    }

    pub fn queue_of(&self, id: ServiceId) -> Option<QueueId> {
        self.deferred(id).map(|deferred| deferred.queue)
    }

    /// The time of a stream's newest deferred reading. `Timestamp::MIN` if it has no backlog.
    pub fn newest_deferred(&self, id: ServiceId) -> Timestamp {
        self.deferred(id).map_or(Timestamp::MIN, |deferred| deferred.newest)
    }

    pub fn backlog_of(&self, id: ServiceId) -> u64 {
        self.deferred(id).map_or(0, |deferred| deferred.readings)
    }

    pub fn defer(&mut self, id: ServiceId, queue: QueueId, ticket: u64, time: Timestamp) {
        let deferred = self.streams.entry(id).or_default().deferred.get_or_insert(Deferred {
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
    }

    /// Takes a reading out of the backlog. False if its service has been removed since.
    pub fn resume(&mut self, id: ServiceId, ticket: u64, time: Timestamp) -> bool {
        let Some(stream) = self.streams.get_mut(&id) else { return false };
        let Some(deferred) = stream.deferred.as_mut().filter(|one| one.first_ticket <= ticket) else {
            return false;
        };
        (deferred.readings, deferred.resumed) = (deferred.readings - 1, deferred.resumed.max(time));
        stream.deferred.take_if(|deferred| deferred.readings == 0);
        true
    }

    /// Records that a stream's readings from the time `oldest` on may still arrive.
    pub fn expect(&mut self, now: Timestamp, id: ServiceId, oldest: Timestamp, expected: Expected) {
        let refused = &mut self.streams.entry(id).or_default().refused;
        let last = refused.keys().next_back().filter(|_| refused.len() >= MOST_REFUSALS);
        let known = refused.entry(last.map_or(oldest, |last| oldest.min(*last))).or_insert(expected);
        known.until = known.until.max(expected.until);
        known.is_stalled |= expected.is_stalled;
        if refused.len() > MOST_REFUSALS {
            refused.pop_last();
        }
        self.request_review(now);
    }

    pub fn extend_stall(&mut self, until: Timestamp) {
        self.stalled_until = self.stalled_until.max(Some(until));
    }

    #[inline]
    pub fn is_stalled(&self, now: Timestamp) -> bool {
        Some(now) < self.stalled_until
    }

    /// Takes a reading that may be the oldest of a refused batch.
    #[inline]
    pub fn note_retry(&mut self, now: Timestamp, id: ServiceId, time: Timestamp) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        if stream.refused.get(&time).is_some_and(|expected| !expected.is_stalled) {
            stream.refused.remove(&time);
            self.request_review(now);
        }
    }

    /// Stops waiting for the refused senders that have timed out.
    pub fn expire(&mut self, now: Timestamp) {
        self.streams.retain(|_, stream| {
            stream.refused.retain(|_, expected| expected.until > now);
            stream.deferred.is_some() || !stream.refused.is_empty()
        });
    }

    /// Stops waiting for a stream, and gives the number of its deferred readings.
    pub fn remove(&mut self, id: ServiceId) -> u64 {
        self.streams.remove(&id).and_then(|stream| stream.deferred).map_or(0, |deferred| deferred.readings)
    }

    pub fn request_review(&mut self, now: Timestamp) {
        self.review = Some(now);
    }

    /// When the instances' holds are to be reviewed.
    #[inline]
    pub fn next_review(&self) -> Option<Timestamp> {
        self.review
    }

    pub fn schedule_review(&mut self, time: Option<Timestamp>) {
        self.review = time;
    }
}
