//! What passes between an instance's owner and its host. Signals go by their numbers, in sorted order.

use eventloom_model::Signal;

use crate::evaluation::remote::Shipment;

/// What a host is to be sent now.
pub struct Dispatch {
    pub shipments: Vec<Shipment>,
    /// Of all the instances that it has, with a shipment or not. It may drop any other.
    pub tickets: Vec<u64>,
}

/// These sort by their numbers, so a pattern keeps its canonical order.
pub(super) fn numbered(number: usize) -> Signal {
    Signal::new("v", &format!("s{number:06}"))
}
