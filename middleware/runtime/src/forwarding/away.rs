//! An instance while a peer runs its circuit: its readings go out, its matches come in, and it returns.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_engine::{Detection, Silence};
use eventloom_model::{Circuit, Feature, Feed, Name, Reading, ServiceId, Timestamp, Value, local_name};

use super::MOST_VALUES;
use super::shipment::{Answer, Opening, Shipment};
use crate::instance::Instance;
use crate::node::Node;
use crate::warm_up::converted_value;

pub(crate) struct Away {
    pub(super) ticket: u64,
    pub(super) host: Name,
    circuit: Arc<Circuit>,
    /// By signal.
    feeds: Vec<Feed>,
    opening: Option<Opening>,
    unsent: Vec<(u32, Timestamp, Value)>,
    /// The earliest time among those.
    unsent_from: Timestamp,
    /// Of the shipment that is under way: its last instant, and the earliest time among its readings.
    asked: Option<(Timestamp, Timestamp)>,
    due: Timestamp,
}

impl Away {
    pub(super) fn new(
        ticket: u64,
        host: Name,
        circuit: Arc<Circuit>,
        feeds: Vec<Feed>,
        opening: Opening,
    ) -> Self {
        let (opening, unsent, unsent_from) = (Some(opening), Vec::new(), Timestamp::MAX);
        Self { ticket, host, circuit, feeds, opening, unsent, unsent_from, asked: None, due: Timestamp::MIN }
    }

    /// The time of the earliest reading that the host has not answered for.
    fn unanswered(&self) -> Timestamp {
        self.asked.map_or(self.unsent_from, |(_, from)| from.min(self.unsent_from))
    }

    /// Whether a reading that we have, and the host had not, may lie within a silence.
    pub fn may_break(&self, silence: Silence) -> bool {
        self.unanswered() <= silence.through
    }

    /// Puts our services and signals in place of their numbers. None if it names one that there is not.
    fn read(&self, mut detection: Detection) -> Option<Detection> {
        for evidence in &mut detection.evidence {
            let Feed { signal, service, .. } = self.feeds.get(evidence.service.index())?;
            let Feature::Named(feature) = &signal.feature else { return None };
            evidence.signal = format!("{}@{}", local_name(&signal.property), local_name(feature)).into();
            evidence.service = *service;
        }
        detection.evidence.sort_by(|a, b| (a.time, &a.signal).cmp(&(b.time, &b.signal)));
        for silence in &mut detection.silences {
            silence.service = self.feeds.get(silence.service.index())?.service;
        }
        Some(detection)
    }
}

impl Instance {
    /// If it is away, the instant from which it would be evaluated here again.
    pub fn away_from(&self) -> Option<Timestamp> {
        self.away.as_ref().map(|away| away.unanswered().min(self.watermark.next()))
    }
}

impl Node {
    /// For one that has been logged.
    #[inline(never)]
    pub(crate) fn forward_reading(&mut self, service: ServiceId, reading: &Reading) {
        for position in 0..self.sources[service.index()].readers.len() {
            let id = self.sources[service.index()].readers[position];
            let Some(away) = &mut self.instances[id].away else { continue };
            for (feed, signal) in away.feeds.iter().zip(0..).filter(|(feed, _)| feed.service == service) {
                if let Some(value) = reading.values.get(feed.column).filter(|value| value.is_known()) {
                    away.unsent.push((signal, reading.time, converted_value(feed, value)));
                    away.unsent_from = away.unsent_from.min(reading.time);
                    self.forwarding.unsent += 1;
                }
            }
            if self.forwarding.unsent > MOST_VALUES {
                self.take_back(id);
                self.hinder(&self.instances[id].request.clone(), "its peer does not keep up");
            }
        }
    }

    /// None if the host has nothing to do.
    pub(super) fn shipment(&mut self, id: usize) -> Option<Shipment> {
        let (through, instance) = (self.watermark(id), &mut self.instances[id]);
        let away = instance.away.as_mut().filter(|_| instance.searching.is_none())?;
        if away.unsent.is_empty() && through < away.due {
            instance.watermark = through;
            if instance.duty.is_some() || !instance.held.is_empty() {
                self.make_ready(id);
            }
            return None;
        }
        away.asked = Some((through, std::mem::replace(&mut away.unsent_from, Timestamp::MAX)));
        let readings = std::mem::take(&mut away.unsent);
        self.forwarding.unsent -= readings.len();
        Some(Shipment { ticket: away.ticket, opening: away.opening.take(), readings, through })
    }

    /// The error says why the host does not run it, worded to follow "as". An answer for a stay that has ended is ignored.
    pub fn handle_answer(&mut self, now: Timestamp, ticket: u64, answer: Result<Answer, String>) {
        self.move_to(now);
        let Some(id) = self.forwarding.away.get(&ticket).copied().filter(|id| self.stays_away(*id)) else {
            return;
        };
        let instance = &mut self.instances[id];
        let Some(away) = &mut instance.away else { return };
        let Some((through, _)) = away.asked else { return };
        let read = answer.and_then(|Answer { detections, redone, due }| {
            let sound =
                |one: Detection| away.read(one).filter(|one| one.start <= one.end && one.end <= through);
            let detections: Option<Vec<_>> = detections.into_iter().map(sound).collect();
            Ok((detections.ok_or("its peer's answer makes no sense")?, redone, due))
        });
        let (detections, redone, due) = match read {
            Ok(read) => read,
            Err(why) => {
                self.take_back(id);
                return self.hinder(&self.instances[id].request.clone(), &why);
            }
        };
        (away.asked, away.due) = (None, due);
        let on_time = std::mem::replace(&mut instance.watermark, through).next().min(instance.clock.owed);
        instance.held.retain(|(held, _)| held.end < redone);
        detections.into_iter().for_each(|detection| self.accept(id, detection, on_time, true));
        self.make_ready(id);
    }

    /// Takes it back if its plan has changed, or if an earlier stretch must be evaluated again.
    pub(crate) fn stays_away(&mut self, id: usize) -> bool {
        let instance = &self.instances[id];
        let stays = instance.rewind.is_none()
            && instance.active + 1 == instance.epochs.len()
            && instance
                .away
                .as_ref()
                .is_some_and(|away| Arc::ptr_eq(&away.circuit, &instance.last_epoch().circuit));
        if !stays {
            self.take_back(id);
        }
        stays
    }

    /// Its circuit is opened before its clock moves on, so however long the host took, nothing is out of reach.
    pub(super) fn take_back(&mut self, id: usize) {
        let Some(from) = self.end_stay(id) else { return };
        self.instances[id].rewind_to(from);
        self.drain(id, self.instances[id].watermark.next(), true);
        self.make_ready(id);
    }

    /// Gives the instant from which it is owed an evaluation, if it was away.
    pub(crate) fn end_stay(&mut self, id: usize) -> Option<Timestamp> {
        let (from, away) = (self.instances[id].away_from()?, self.instances[id].away.take()?);
        self.forwarding.away.remove(&away.ticket);
        self.overload.is_stale = true;
        self.forwarding.unsent -= away.unsent.len();
        self.pin(away.feeds.iter().map(|feed| feed.service).collect());
        Some(from)
    }

    /// Has the logs keep what these instances would need to return, whatever the budget.
    pub(super) fn pin_logs(&mut self, instances: &[usize]) {
        self.pin(
            instances.iter().flat_map(|id| &self.instances[*id].last_epoch().sources).copied().collect(),
        );
    }

    fn pin(&mut self, services: BTreeSet<ServiceId>) {
        for service in services {
            let source = &mut self.sources[service.index()];
            let readers = source.readers.iter().map(|reader| &self.instances[*reader]);
            let needs = readers.filter_map(|reader| Some(reader.lookback.since(reader.away_from()?)));
            source.retention.pinned = needs.min().unwrap_or(Timestamp::MAX);
        }
    }
}
