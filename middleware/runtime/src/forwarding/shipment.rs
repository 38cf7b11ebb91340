//! The messages between an instance's owner and its host. Signals are identified by number, in sorted order.

use eventloom_model::Signal;

use crate::evaluation::remote::Shipment;

/// What a host is to be sent now.
pub struct Dispatch {
    pub shipments: Vec<Shipment>,
    /// The tickets of all the host's instances, with a shipment or not. The host may drop any other.
    pub tickets: Vec<u64>,
}

/// A placeholder signal. These sort by their numbers, so a pattern keeps its canonical order.
pub(super) fn numbered(number: usize) -> Signal {
    Signal::new("v", &format!("s{number:06}"))
}
