//! Deferred readings on their way to disk and back.
//!
//! A spilled batch is a document. It is deleted in the same batch that logs its readings and their matches,
//! so a crash can neither lose nor repeat it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use eventloom_model::{Reading, ServiceId, Timestamp};
use eventloom_planner::Catalog;
use eventloom_runtime::{Door, Due, Fate, Restart, SpilledBatch};
use eventloom_storage::{Fact, Logged, Storage, pack, unpack};

use super::Shapes;
use super::stored::BACKLOG;
use crate::driver::Core;
use crate::{Driver, Tally};

/// So many deferred readings also stay in memory, so that a short backlog is never read from disk.
const MOST_AT_HAND: usize = 8_192;
/// After so long, taking back waits for the disk to have caught up with the stretch before.
const STRETCH: Duration = Duration::from_millis(20);
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

type Readings = Vec<(ServiceId, Reading)>;
/// Readings, each with where it came from.
type Rows<T> = Vec<(ServiceId, Reading, T)>;

/// By ticket.
#[derive(Default)]
pub(crate) struct AtHand {
    spilled_batches: BTreeMap<u64, Readings>,
    readings: usize,
    /// How many have ever been deferred.
    pub total: u64,
}

fn key(ticket: u64) -> String {
    format!("{ticket:020}")
}

/// The queue's number, a space, and the readings. Those of a service that is gone are left out.
fn read(ticket: u64, text: &str, catalog: &Catalog, shapes: &mut Shapes) -> io::Result<SpilledBatch> {
    let (queue, facts) = text.split_once(' ').unwrap_or_default();
    let queue = queue.parse().map_err(io::Error::other)?;
    let mut spilled_batch = SpilledBatch { ticket, queue, arrival: Timestamp::MIN, readings: Vec::new() };
    unpack(facts, |fact| match fact {
        Fact::Arrival(time) => spilled_batch.arrival = time,
        Fact::Reading(logged) => {
            let id = catalog.find(logged.service).filter(|id| shapes.of(catalog, *id) == logged.shape);
            spilled_batch.readings.extend(id.map(|id| (id, logged.reading.clone())));
        }
        _ => {}
    })?;
    Ok(spilled_batch)
}

pub(super) fn recover(storage: &Storage, restart: &mut Restart, shapes: &mut Shapes) -> io::Result<()> {
    storage.visit_documents(BACKLOG, |key, text| {
        let spilled_batch = read(key.parse().map_err(io::Error::other)?, text, restart.catalog(), shapes)?;
        restart.spilled_batch(&spilled_batch);
        Ok(())
    })
}

impl Core {
    /// Takes or defers routed readings. If it refuses any, it gives the time after which to try again.
    pub(crate) fn admit(
        &mut self,
        now: Timestamp,
        rows: Vec<(ServiceId, Reading, usize)>,
        door: Door,
        tally: &mut Tally,
    ) -> Option<eventloom_model::Duration> {
        let (taken, deferred, pause) = self.pass_gate(now, rows, door);
        self.take_readings(now, taken, |fate, line| tally.count_line(fate, line));
        tally.accepted += deferred;
        tally.prefiltered += self.node.prefilter_counts().in_batch;
        pause
    }

    /// Gives the readings to hand to the node now, the number of those that it has deferred, and the pause.
    pub(crate) fn pass_gate<T>(
        &mut self,
        now: Timestamp,
        rows: Rows<T>,
        door: Door,
    ) -> (Rows<T>, u64, Option<eventloom_model::Duration>) {
        while self.node.is_nearly_drained()
            && let Due::SpilledBatch(ticket) = self.node.poll_spilled_batch(now)
            && self.resume_at_hand(now, ticket)
        {}
        let admission = self.node.admit(now, rows, door);
        let deferred =
            admission.deferred.iter().map(|spilled_batch| spilled_batch.readings.len() as u64).sum();
        admission.deferred.into_iter().for_each(|spilled_batch| self.store_spilled_batch(spilled_batch));
        (admission.taken, deferred, admission.retry_after)
    }

    pub(crate) fn store_spilled_batch(
        &mut self,
        SpilledBatch { ticket, queue, arrival, readings }: SpilledBatch,
    ) {
        let catalog = self.node.catalog();
        let logged = readings.iter().map(|(id, reading)| {
            let (service, shape) = (&*catalog.entry(*id).id, self.shapes.of(catalog, *id));
            let naming = self.shapes.naming(catalog, *id);
            Fact::Reading(Logged { service, shape, naming, accepted: true, reading, places: &[] })
        });
        let text = format!("{queue} {}", pack([Fact::Arrival(arrival)].into_iter().chain(logged)));
        self.put(BACKLOG, &key(ticket), Some(text));
        self.at_hand.total += readings.len() as u64;
        if self.at_hand.readings + readings.len() <= MOST_AT_HAND {
            self.at_hand.readings += readings.len();
            self.at_hand.spilled_batches.insert(ticket, readings);
        }
    }

    /// False if the spilled batch is only on disk.
    fn resume_at_hand(&mut self, now: Timestamp, ticket: u64) -> bool {
        let Some(readings) = self.at_hand.spilled_batches.remove(&ticket) else { return false };
        self.at_hand.readings -= readings.len();
        self.resume(now, ticket, readings);
        true
    }

    fn resume(&mut self, now: Timestamp, ticket: u64, mut readings: Readings) {
        self.node.resume(now, ticket, &mut readings);
        let rows = readings.into_iter().map(|(id, reading)| (id, reading, ())).collect();
        self.take_readings(now, rows, |fate, ()| {
            if let Fate::SetAside(why) = fate {
                metrics::counter!("eventloom_rows_set_aside_total", "kind" => "events", "cause" => why.topic())
                    .increment(1);
            }
        });
        self.put(BACKLOG, &key(ticket), None);
    }
}

impl Driver {
    /// Takes deferred readings back whenever the node asks for them, for ever.
    pub(crate) async fn keep_resuming(self: Arc<Self>) {
        let (mut stretch, mut has_complained) = (None, false);
        loop {
            let pause = tokio::task::block_in_place(|| {
                let pause = self.resume_some().unwrap_or_else(|error| {
                    if !std::mem::replace(&mut has_complained, true) {
                        let detail =
                            format!("deferred readings cannot be read, and stay where they are: {error}");
                        self.announce("storage_failing", "storage", &detail);
                    }
                    LONGEST_SLEEP
                });
                let receipt = pause.is_zero().then(|| self.core().pending.receipt());
                std::mem::replace(&mut stretch, receipt).inspect(|before| _ = before.wait());
                pause
            });
            match pause.is_zero() {
                true => tokio::task::yield_now().await,
                false => _ = tokio::time::timeout(pause, self.backlogged.notified()).await,
            }
        }
    }

    /// Gives the time until there is more to do.
    fn resume_some(self: &Arc<Self>) -> io::Result<Duration> {
        let began = Instant::now();
        while began.elapsed() < STRETCH {
            let due = self.drive(|core, now| match core.node.poll_spilled_batch(now) {
                _ if core.pending.refusal.is_some() => Some(Due::At(Timestamp::MAX)),
                Due::SpilledBatch(ticket) if core.resume_at_hand(now, ticket) => None,
                Due::Slice => {
                    core.node.catch_up(now);
                    None
                }
                due => Some(due),
            });
            match due {
                None | Some(Due::Slice) => {}
                Some(Due::SpilledBatch(ticket)) => self.resume_from_disk(ticket)?,
                Some(Due::At(time)) => {
                    return Ok(
                        Duration::from_millis((time - self.clock.now()).0.max(1) as u64).min(LONGEST_SLEEP)
                    );
                }
            }
            // Whoever waits for the core gets it before the next spilled batch.
            std::thread::yield_now();
        }
        Ok(Duration::ZERO)
    }

    fn resume_from_disk(self: &Arc<Self>, ticket: u64) -> io::Result<()> {
        let mut text = self.storage.document(BACKLOG, &key(ticket))?;
        if text.is_none() {
            // It has only just been deferred.
            if self.commit(|_, _| ()).is_err() || self.storage.health().is_err() {
                return Ok(());
            }
            text = self.storage.document(BACKLOG, &key(ticket))?;
        }
        let text = text.ok_or_else(|| io::Error::other(format!("parcel {ticket} is missing")))?;
        self.drive(|core, now| {
            if core.pending.refusal.is_none() {
                let spilled_batch = read(ticket, &text, core.node.catalog(), &mut core.shapes)?;
                core.resume(now, ticket, spilled_batch.readings);
            }
            Ok(())
        })
    }
}
