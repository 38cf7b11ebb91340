//! The MQTT client ids configured for a broker. A broker ends a connection when another comes with its id, so no two
//! sources or subscriptions may share one.

use std::fmt;

use eventloom_model::BadInput;

use super::Brokers;
use crate::delivery::SUBSCRIPTIONS;
use crate::inputs::SOURCES;

/// A source or a subscription, by its name.
#[derive(Clone, PartialEq)]
pub(crate) enum BrokerUser {
    Source(String),
    Subscription(String),
}

impl BrokerUser {
    /// Its id at a broker whose `client_id` is `template`.
    pub fn client_id(&self, template: &str) -> String {
        let (Self::Source(name) | Self::Subscription(name)) = self;
        template.replace("{name}", name)
    }
}

impl fmt::Display for BrokerUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(name) => write!(f, "source {name}"),
            Self::Subscription(name) => write!(f, "subscription {name}"),
        }
    }
}

impl Brokers {
    /// The stored sources and subscriptions that have a broker, each with its name. It reads the disk.
    pub(super) fn users(&self) -> Vec<(BrokerUser, String)> {
        let sources = self.driver().kept(SOURCES).into_iter();
        let sources =
            sources.map(|(name, mut stored)| (BrokerUser::Source(name), stored["definition"].take()));
        let subscriptions = self.driver().kept(SUBSCRIPTIONS).into_iter();
        let subscriptions = subscriptions
            .map(|(name, mut stored)| (BrokerUser::Subscription(name), stored["subscription"].take()));
        let with_broker = |(user, definition): (_, serde_json::Value)| {
            Some((user, definition["broker"].as_str()?.to_owned()))
        };
        sources.chain(subscriptions).filter_map(with_broker).collect()
    }

    /// The id that `user` has at the broker of this name, if its settings give one. It is an error if a stored
    /// source or subscription has the same. It reads the disk.
    pub fn client_id(&self, broker: Option<&str>, user: &BrokerUser) -> Result<Option<String>, BadInput> {
        let identity = |broker: &str, user: &BrokerUser| {
            let broker = self.get(broker).ok()?;
            Some((user.client_id(broker.client_id.as_ref()?), broker.host, broker.port))
        };
        let Some(own) = broker.and_then(|broker| identity(broker, user)) else { return Ok(None) };
        let is_rival = |(other, broker): &(BrokerUser, String)| {
            other != user && identity(broker, other).as_ref() == Some(&own)
        };
        let Some((rival, _)) = self.users().into_iter().find(is_rival) else { return Ok(Some(own.0)) };
        Err(BadInput::new(
            format!("the {rival} has the same MQTT client id, {}", own.0),
            "put {name} in the broker's `client_id`, and give each source and subscription a name of its own",
        ))
    }
}
