//! Connecting to a broker that the configuration names. Sources and subscriptions share it.

mod client_id;
pub(crate) mod mqtt;
pub(crate) mod nats;

pub(crate) use client_id::{BrokerUser, configured_client_id};

/// How often a quiet connection is tested, in seconds. A broker that hangs is noticed within three of these.
const KEEP_ALIVE: u16 = 5;
