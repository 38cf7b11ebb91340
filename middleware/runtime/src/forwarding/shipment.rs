//! What passes between an instance's owner and its host. Signals go by their numbers, in sorted order.

use eventloom_engine::Detection;
use eventloom_model::{Pattern, Signal, Timestamp, Value};

/// What a host is to be sent now.
pub struct Dispatch {
    pub shipments: Vec<Shipment>,
    /// Of all the instances that it has, with a shipment or not. It may drop any other.
    pub tickets: Vec<u64>,
}

pub struct Shipment {
    /// Names one stay of one instance.
    pub ticket: u64,
    /// In the first of a stay.
    pub opening: Option<Opening>,
    /// In the order of their arrival, each with its signal, and converted to that signal's unit.
    pub readings: Vec<(u32, Timestamp, Value)>,
    /// The last instant that has closed.
    pub through: Timestamp,
}

pub struct Opening {
    /// Over numbered signals, so that the host need know nothing of our services, names or units.
    pub pattern: Pattern,
    /// The first instant that the host answers for.
    pub from: Timestamp,
    /// By signal.
    pub pasts: Vec<Past>,
}

#[derive(Clone)]
pub struct Past {
    /// How many values came before these, by which `per N` counts its blocks, and the time of the last.
    pub dropped: (u64, Timestamp),
    pub values: Vec<(Timestamp, Value)>,
}

pub struct Answer {
    /// Their evidence and their silences have a signal's number in place of a service's.
    pub detections: Vec<Detection>,
    /// From this instant on it has evaluated again, because of a late reading. Else `Timestamp::MAX`.
    pub redone: Timestamp,
    /// With no more readings, it has nothing to give before this instant.
    pub due: Timestamp,
}

/// These sort by their numbers, so a pattern keeps its canonical order.
pub(super) fn numbered(number: usize) -> Signal {
    Signal::new("v", &format!("s{number:06}"))
}
