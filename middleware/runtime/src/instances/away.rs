//! What is kept of an instance while a peer runs its circuit.

use std::sync::Arc;

use eventloom_engine::Detection;
use eventloom_model::{Circuit, Feed, Lifetime, Name, Pattern, Timestamp, Value};

use crate::sources::log::Past;

pub(crate) struct Away {
    pub ticket: u64,
    pub host: Name,
    pub circuit: Arc<Circuit>,
    /// By signal.
    pub feeds: Vec<Feed>,
    pub opening: Option<Opening>,
    pub unsent: Vec<(u32, Timestamp, Value)>,
    /// The earliest time among the unsent readings.
    pub unsent_from: Timestamp,
    /// Of the shipment that is under way: its last instant, and the earliest time among its readings.
    pub asked: Option<(Timestamp, Timestamp)>,
    pub due: Timestamp,
}

impl Away {
    pub fn new(ticket: u64, host: Name, circuit: Arc<Circuit>, feeds: Vec<Feed>, opening: Opening) -> Self {
        let (opening, unsent, unsent_from) = (Some(opening), Vec::new(), Timestamp::MAX);
        Self { ticket, host, circuit, feeds, opening, unsent, unsent_from, asked: None, due: Timestamp::MIN }
    }

    /// The time of the earliest reading that the host has not answered for.
    pub fn unanswered(&self) -> Timestamp {
        self.asked.map_or(self.unsent_from, |(_, from)| from.min(self.unsent_from))
    }

    /// Maps a host's signal numbers back to our services and signals. None if a number is unknown.
    pub fn read(&self, mut detection: Detection) -> Option<Detection> {
        for evidence in &mut detection.evidence {
            let Feed { signal, service, .. } = self.feeds.get(evidence.service.index())?;
            evidence.signal = eventloom_engine::evidence_name(signal).into();
            (evidence.service, evidence.unit) = (*service, signal.unit.clone());
        }
        detection.evidence.sort_by(|a, b| (a.time, &a.signal).cmp(&(b.time, &b.signal)));
        for silence in &mut detection.silences {
            silence.service = self.feeds.get(silence.service.index())?.service;
        }
        Some(detection)
    }
}

pub struct Opening {
    /// Over numbered signals, so that the host need know nothing of our services, names or units.
    pub pattern: Pattern,
    /// The first instant that the host answers for.
    pub from: Timestamp,
    /// By signal.
    pub pasts: Vec<(Past, Option<Lifetime>)>,
}
