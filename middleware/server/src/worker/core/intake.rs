//! Readings on their way to the node: through the overload gate, into the log or the backlog, and out of the backlog.

use std::collections::BTreeMap;
use std::io;

use eventloom_model::{Reading, ServiceId, Timestamp};
use eventloom_runtime::{Door, Due, Fate, Rejection, SpilledBatch};
use eventloom_storage::{Fact, Logged, pack};

use super::Core;
use crate::Tally;
use crate::durability::backlog::{key, read};
use crate::durability::stored::BACKLOG;

/// This many deferred readings also stay in memory, so that a short backlog is never read from disk.
const MOST_AT_HAND: usize = 8_192;

type Readings = Vec<(ServiceId, Reading)>;

/// Readings, each with where it came from.
type Rows<T> = Vec<(ServiceId, Reading, T)>;

/// By ticket.
#[derive(Default)]
pub(super) struct AtHand {
    spilled_batches: BTreeMap<u64, Readings>,
    readings: usize,
    /// How many have ever been deferred.
    total: u64,
}

impl Core {
    /// How many readings have ever been deferred.
    pub fn deferrals(&self) -> u64 {
        self.at_hand.total
    }

    /// Hands readings to the node, and logs those that leave a trace in it. `count` sees each one's fate.
    pub fn take_readings<T>(
        &mut self,
        now: Timestamp,
        rows: Vec<(ServiceId, Reading, T)>,
        mut count: impl FnMut(&Fate, T),
    ) {
        let mut arrival = Some(Fact::Arrival(now));
        self.node.begin_batch();
        if self.node.assignment().is_some() {
            // They come from the log.
            return rows.into_iter().for_each(|(id, reading, origin)| {
                count(&self.node.handle_reading(now, id, reading), origin)
            });
        }
        for (id, reading, origin) in rows {
            let (fate, places) = self.node.handle_stored_reading(now, id, reading.clone());
            let (accepted, timer) = (fate == Fate::Accepted, self.node.time_reading());
            if accepted || matches!(&fate, Fate::SetAside(why) if matches!(**why, Rejection::Fault { .. })) {
                let (catalog, batch) = (self.node.catalog(), self.pending.batch());
                let (service, shape) = (&catalog.entry(id).id, self.shapes.of(catalog, id));
                arrival.take().into_iter().for_each(|arrival| batch.note(arrival));
                batch.note(Fact::Reading(Logged {
                    service,
                    shape,
                    naming: self.shapes.naming(catalog, id),
                    accepted,
                    reading: &reading,
                    places: &places,
                }));
            }
            count(&fate, origin);
            self.node.handle_timer(timer);
        }
    }

    /// Ingests or defers routed readings. If it refuses any, it returns the time after which to try again.
    pub fn admit(
        &mut self,
        now: Timestamp,
        rows: Vec<(ServiceId, Reading, usize)>,
        door: Door,
        tally: &mut Tally,
    ) -> Option<eventloom_model::Duration> {
        let (taken, deferred, pause) = self.pass_gate(now, rows, door);
        self.take_readings(now, taken, |fate, line| tally.count_line(fate, line));
        tally.accepted += deferred;
        tally.prefiltered += self.node.end_batch();
        pause
    }

    /// Returns the readings to hand to the node now, the number of those that it has deferred, and the pause.
    pub fn pass_gate<T>(
        &mut self,
        now: Timestamp,
        rows: Rows<T>,
        door: Door,
    ) -> (Rows<T>, u64, Option<eventloom_model::Duration>) {
        while self.node.accounts().is_nearly_drained()
            && let Due::SpilledBatch(ticket) = self.node.accounts().poll_spilled_batch(now)
            && self.resume_at_hand(now, ticket)
        {}
        let admission = self.node.at(now).overload().admit(rows, door);
        let deferred =
            admission.deferred.iter().map(|spilled_batch| spilled_batch.readings.len() as u64).sum();
        admission.deferred.into_iter().for_each(|spilled_batch| self.store_spilled_batch(spilled_batch));
        (admission.taken, deferred, admission.retry_after)
    }

    pub fn store_spilled_batch(&mut self, SpilledBatch { ticket, queue, arrival, readings }: SpilledBatch) {
        let catalog = self.node.catalog();
        let logged = readings.iter().map(|(id, reading)| {
            let (service, shape) = (&*catalog.entry(*id).id, self.shapes.of(catalog, *id));
            let naming = self.shapes.naming(catalog, *id);
            Fact::Reading(Logged { service, shape, naming, accepted: true, reading, places: &[] })
        });
        let text = format!("{queue} {}", pack([Fact::Arrival(arrival)].into_iter().chain(logged)));
        self.pending.put(BACKLOG, &key(ticket), Some(text));
        self.at_hand.total += readings.len() as u64;
        if self.at_hand.readings + readings.len() <= MOST_AT_HAND {
            self.at_hand.readings += readings.len();
            self.at_hand.spilled_batches.insert(ticket, readings);
        }
    }

    /// Resumes a spilled batch from memory. False if it is only on disk.
    pub fn resume_at_hand(&mut self, now: Timestamp, ticket: u64) -> bool {
        let Some(readings) = self.at_hand.spilled_batches.remove(&ticket) else { return false };
        self.at_hand.readings -= readings.len();
        self.resume(now, ticket, readings);
        true
    }

    /// Resumes a spilled batch from its stored text.
    pub fn resume_stored(&mut self, now: Timestamp, ticket: u64, text: &str) -> io::Result<()> {
        let spilled_batch = read(ticket, text, self.node.catalog(), &mut self.shapes)?;
        self.resume(now, ticket, spilled_batch.readings);
        Ok(())
    }

    fn resume(&mut self, now: Timestamp, ticket: u64, mut readings: Readings) {
        self.node.at(now).overload().resume(ticket, &mut readings);
        let rows = readings.into_iter().map(|(id, reading)| (id, reading, ())).collect();
        self.take_readings(now, rows, |fate, ()| {
            if let Fate::SetAside(why) = fate {
                metrics::counter!("eventloom_rows_set_aside_total", "kind" => "events", "cause" => why.topic())
                    .increment(1);
            }
        });
        self.pending.put(BACKLOG, &key(ticket), None);
    }
}
