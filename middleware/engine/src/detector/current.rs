//! The current values of a condition's signals, and of its schedules.

use std::collections::VecDeque;

use eventloom_model::{Scalar, Schedule, Timestamp, Value};

use crate::event::{Trace, Witness};
use crate::presence::{Change, Known};

pub(super) struct CurrentValues {
    ports: Vec<Port>,
    known: Known,
    /// Each with whether it holds. None until the first instant.
    schedules: Vec<(Schedule, Option<bool>)>,
    next_edge: Timestamp,
    /// No earlier instant matters, so time need not be followed from an older reading up to here.
    pub begins: Timestamp,
}

#[derive(Default)]
struct Port {
    latest: Option<Witness>,
    /// The readings before that, newest first, and how many `prev` needs.
    earlier: VecDeque<Value>,
    depth: usize,
    is_silent: Option<bool>,
    /// Whether any term has its value.
    is_read: bool,
    is_periodic: bool,
}

impl CurrentValues {
    pub fn new(ports: usize, begins: Timestamp) -> Self {
        Self {
            ports: (0..ports).map(|_| Port::default()).collect(),
            known: Known::new(ports),
            schedules: Vec::new(),
            next_edge: Timestamp::MAX,
            begins,
        }
    }

    /// Notes that a term reads a signal's value, or the reading that many before it.
    pub fn want(&mut self, port: usize, back: usize) {
        let port = &mut self.ports[port];
        (port.is_read, port.depth) = (port.is_read || back == 0, port.depth.max(back));
    }

    /// Adds a schedule, and returns its index.
    pub fn add_schedule(&mut self, schedule: &Schedule) -> usize {
        self.schedules.push((schedule.clone(), None));
        self.schedules.len() - 1
    }

    /// When a schedule may next change.
    #[inline]
    pub fn timer(&self) -> Timestamp {
        self.next_edge
    }

    pub fn take(&mut self, port: usize, witness: &Witness) {
        self.known.set(port, true);
        let port = &mut self.ports[port];
        port.is_silent = Some(false);
        if let Some(before) = port.latest.replace(witness.clone()).filter(|_| port.depth > 0) {
            port.earlier.truncate(port.depth - 1);
            port.earlier.push_front(before.value);
        }
    }

    /// Applies a change to a signal. True if any term changes as a result.
    pub fn change(&mut self, port: usize, change: &Change) -> bool {
        match change {
            Change::Lapse(_) => self.known.set(port, false) && self.ports[port].is_read,
            Change::Silent(is_silent, _) => {
                std::mem::replace(&mut self.ports[port].is_silent, *is_silent) != *is_silent
            }
            Change::Periodic(is_periodic) => {
                self.ports[port].is_periodic = *is_periodic;
                false
            }
            Change::Baseline(_) => false,
        }
    }

    /// Moves the schedules on. True if any has changed.
    pub fn move_to(&mut self, now: Timestamp) -> bool {
        if now < self.next_edge && self.schedules.first().is_none_or(|(_, holds)| holds.is_some()) {
            return false;
        }
        let edges = self.schedules.iter().map(|(schedule, _)| schedule.next_edge(now));
        self.next_edge = edges.min().unwrap_or(Timestamp::MAX).max(self.begins.previous());
        self.schedules.iter_mut().fold(false, |has_changed, (schedule, holds)| {
            let before = holds.replace(schedule.holds(now));
            has_changed | (before.is_some() && before != *holds)
        })
    }

    #[inline]
    pub fn value(&self, port: usize, back: usize) -> Scalar<'_> {
        let own = &self.ports[port];
        match back.checked_sub(1) {
            None => own.latest.as_ref().filter(|_| self.known.has(port)).map(|witness| &witness.value),
            Some(place) => own.earlier.get(place),
        }
        .map_or(Scalar::Unknown, Scalar::of)
    }

    /// Whether every value that is read comes from a periodic service that is sending.
    pub fn are_periodic(&self) -> bool {
        self.ports
            .iter()
            .enumerate()
            .all(|(number, port)| !port.is_read || (port.is_periodic && self.known.has(number)))
    }

    pub fn is_silent(&self, port: usize) -> Option<bool> {
        self.ports[port].is_silent
    }

    pub fn is_during(&self, schedule: usize) -> Option<bool> {
        self.schedules[schedule].1
    }

    /// The latest reading of each signal.
    pub fn evidence(&self) -> Trace {
        Trace::Joined(self.ports.iter().filter_map(|port| port.latest.clone()).map(Trace::Reading).collect())
    }
}
