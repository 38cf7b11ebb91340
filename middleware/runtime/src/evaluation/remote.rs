//! The owner's side of an instance that a peer runs: sends readings, receives matches and takes the instance back.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_engine::Detection;
use eventloom_model::{Feed, Name, Reading, ServiceId, Timestamp, Value};

use super::Evaluator;
use super::emission::accept_live;
use super::readers::pin;
use super::recall::converted_value;
use super::watermark::watermark;
use crate::context::Context;
use crate::instances::away::{Away, Opening};

/// The most values in the warm-ups of one dispatch, and in the readings that wait for all hosts together.
pub(crate) const MOST_VALUES: usize = 500_000;

pub struct Shipment {
    /// Identifies one stay: a period in which one instance runs on a peer.
    pub ticket: u64,
    /// Set in the first shipment of a stay.
    pub opening: Option<Opening>,
    /// In the order of their arrival, each with its signal, and converted to that signal's unit.
    pub readings: Vec<(u32, Timestamp, Value)>,
    /// The last instant that has closed.
    pub through: Timestamp,
}

pub struct Answer {
    /// Their evidence and their silences have a signal's number in place of a service's.
    pub detections: Vec<Detection>,
    /// With no more readings, it has nothing to emit before this instant.
    pub due: Timestamp,
}

/// The instances that run on peers.
#[derive(Default)]
pub(crate) struct Stays {
    /// By ticket.
    away: BTreeMap<u64, usize>,
    tickets: u64,
    /// How many values wait for all hosts together.
    unsent: usize,
}

impl Evaluator {
    #[inline]
    pub fn has_stays(&self) -> bool {
        !self.stays.away.is_empty()
    }

    /// Closes an instance's circuit here, for a host to run it.
    pub fn begin_stay(
        &mut self,
        cx: &mut Context,
        id: usize,
        host: &Name,
        feeds: Vec<Feed>,
        opening: Opening,
    ) {
        self.stays.tickets += 1;
        let instance = &mut cx.instances[id];
        let circuit = instance.last_epoch().circuit.clone();
        instance.away = Some(Box::new(Away::new(self.stays.tickets, host.clone(), circuit, feeds, opening)));
        if let Some(outlet) = instance.outlet.take() {
            self.engine.close(outlet);
        }
        self.stays.away.insert(self.stays.tickets, id);
        cx.usage.reroute(cx.instances[id].sources());
    }

    /// Queues a logged reading for the hosts. Returns the instances that were taken back because their hosts do not
    /// keep up.
    #[inline(never)]
    pub fn forward_reading(&mut self, cx: &mut Context, service: ServiceId, reading: &Reading) -> Vec<usize> {
        let mut overrun = Vec::new();
        for position in 0..cx.usage.readers(service).len() {
            let id = cx.usage.readers(service)[position];
            let Some(away) = &mut cx.instances[id].away else { continue };
            for (feed, signal) in away.feeds.iter().zip(0..).filter(|(feed, _)| feed.service == service) {
                if let Some(value) = reading.values.get(feed.column).filter(|value| value.is_known()) {
                    away.unsent.push((signal, reading.time, converted_value(feed, value)));
                    away.unsent_from = away.unsent_from.min(reading.time);
                    self.stays.unsent += 1;
                }
            }
            if self.stays.unsent > MOST_VALUES {
                self.take_back(cx, id);
                overrun.push(id);
            }
        }
        overrun
    }

    /// An instance's next shipment. None if the host has nothing to do.
    pub fn shipment(&mut self, cx: &mut Context, id: usize) -> Option<Shipment> {
        let (through, instance) = (watermark(cx, id), &mut cx.instances[id]);
        let away = instance.away.as_mut().filter(|_| instance.searching.is_none())?;
        if away.unsent.is_empty() && through < away.due {
            instance.close_through(through);
            if instance.alarm_role.is_some() || !instance.held.is_empty() {
                cx.make_ready(id);
            }
            return None;
        }
        away.asked = Some((through, std::mem::replace(&mut away.unsent_from, Timestamp::MAX)));
        let readings = std::mem::take(&mut away.unsent);
        self.stays.unsent -= readings.len();
        Some(Shipment { ticket: away.ticket, opening: away.opening.take(), readings, through })
    }

    /// Applies a host's answer, unless the stay has ended. An error holds the instance, which is back here, and the
    /// reason.
    pub fn take_answer(
        &mut self,
        cx: &mut Context,
        ticket: u64,
        answer: Result<Answer, String>,
    ) -> Result<(), (usize, String)> {
        let Some(id) = self.stays.away.get(&ticket).copied().filter(|id| self.stays_away(cx, *id)) else {
            return Ok(());
        };
        let instance = &mut cx.instances[id];
        let Some(away) = &mut instance.away else { return Ok(()) };
        let Some((through, _)) = away.asked else { return Ok(()) };
        let read = answer.and_then(|Answer { detections, due }| {
            let sound =
                |one: Detection| away.read(one).filter(|one| one.start <= one.end && one.end <= through);
            let detections: Option<Vec<_>> = detections.into_iter().map(sound).collect();
            Ok((detections.ok_or("its peer's answer is not valid")?, due))
        });
        let (detections, due) = match read {
            Ok(read) => read,
            Err(why) => {
                self.take_back(cx, id);
                return Err((id, why));
            }
        };
        (away.asked, away.due) = (None, due);
        // The readings that have come since it was asked are late for its answer.
        instance.corrections.add(away.unsent_from.max(instance.evaluated.next())..=through);
        let on_time = instance.watermark.next().min(instance.clock.owed);
        for detection in detections {
            if !cx.instances[id].corrections.covers(detection.end) {
                accept_live(cx, id, detection, on_time);
            }
        }
        let instance = &mut cx.instances[id];
        instance.close_through(through);
        cx.make_ready(id);
        Ok(())
    }

    /// Whether an instance stays on its peer. It is taken back if its plan has changed, or a past range must be
    /// re-evaluated.
    pub fn stays_away(&mut self, cx: &mut Context, id: usize) -> bool {
        let instance = &cx.instances[id];
        let stays = instance.rewind.is_none()
            && instance.active + 1 == instance.epochs.len()
            && instance
                .away
                .as_ref()
                .is_some_and(|away| Arc::ptr_eq(&away.circuit, &instance.last_epoch().circuit));
        if !stays {
            self.take_back(cx, id);
        }
        stays
    }

    /// Takes an instance back from its peer. Its circuit is opened before its clock moves on, so however long the host
    /// took, nothing is out of reach.
    pub fn take_back(&mut self, cx: &mut Context, id: usize) {
        let Some(from) = self.end_stay(cx, id) else { return };
        cx.instances[id].reopen_at(from);
        self.open(cx, id);
        cx.make_ready(id);
    }

    /// Ends an instance's stay on a peer, if any, and returns the first instant that is yet to be evaluated.
    pub fn end_stay(&mut self, cx: &mut Context, id: usize) -> Option<Timestamp> {
        let (from, away) = (cx.instances[id].away_from()?, cx.instances[id].away.take()?);
        self.stays.away.remove(&away.ticket);
        cx.usage.reroute(cx.instances[id].sources());
        self.stays.unsent -= away.unsent.len();
        pin(cx, away.feeds.iter().map(|feed| feed.service).collect());
        Some(from)
    }

    pub fn guests_of(&self, cx: &Context, host: &str) -> Vec<usize> {
        let is_there = |id: &usize| cx.instances[*id].away.as_ref().is_some_and(|away| &*away.host == host);
        self.stays.away.values().copied().filter(is_there).collect()
    }
}

/// Pins the logs to what these instances would need to return, whatever the budget.
pub(crate) fn pin_logs(cx: &mut Context, instances: &[usize]) {
    pin(cx, instances.iter().flat_map(|id| &cx.instances[*id].last_epoch().sources).copied().collect());
}
