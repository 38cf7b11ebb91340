//! Connecting to a broker. Sources and subscriptions share it.

mod client_id;
mod directory;
pub(crate) mod mqtt;
pub(crate) mod nats;

pub(crate) use client_id::BrokerUser;
pub(crate) use directory::{BrokerDefinition, BrokerStatus, Brokers};

use crate::config::{Broker, Protocol};

/// How often a quiet connection is tested, in seconds. A broker that hangs is noticed within three intervals.
const KEEP_ALIVE: u16 = 5;

/// Tests a broker by connecting and logging in. The error is a message for the user.
pub(crate) async fn try_out(broker: &Broker) -> Result<(), String> {
    let attempt = async {
        match broker.protocol {
            Protocol::Nats => nats::connect(broker, Default::default()).await.map(drop),
            Protocol::Mqtt => {
                let (_client, mut events) = mqtt::open(broker, &mqtt::random_id(), mqtt::Session::Clean)?;
                // The first is the broker's answer to the login.
                events.next().await.map(drop)
            }
        }
    };
    crate::outbound::patiently(attempt).await
}
