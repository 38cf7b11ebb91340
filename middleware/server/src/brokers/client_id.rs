//! The MQTT client ids that the configuration sets. A broker ends a connection when another comes with its
//! id, so no two sources or subscriptions may share one.

use eventloom_model::BadInput;

use crate::Config;
use crate::delivery::SUBSCRIPTIONS;
use crate::inputs::SOURCES;
use crate::worker::Driver;

/// A source or a subscription, by its name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BrokerUser<'a> {
    Source(&'a str),
    Subscription(&'a str),
}

impl BrokerUser<'_> {
    /// Its id at a broker whose `client_id` is `template`.
    pub fn client_id(self, template: &str) -> String {
        let (Self::Source(name) | Self::Subscription(name)) = self;
        template.replace("{name}", name)
    }
}

/// The id that `user` has at the broker of this name, if the configuration sets one. It is an error if a stored
/// source or subscription has the same. It reads the disk.
pub(crate) fn configured_client_id(
    driver: &Driver,
    config: &Config,
    broker: Option<&str>,
    user: BrokerUser,
) -> Result<Option<String>, BadInput> {
    let identity = |broker: Option<&str>, user: BrokerUser| {
        let broker = config.brokers.get(broker?)?;
        Some((&broker.host, broker.port, user.client_id(broker.client_id.as_ref()?)))
    };
    let Some(own) = identity(broker, user) else { return Ok(None) };
    let (sources, subscriptions) = (driver.kept(SOURCES), driver.kept(SUBSCRIPTIONS));
    let sources = sources.iter().map(|(name, stored)| (BrokerUser::Source(name), &stored["definition"]));
    let subscriptions =
        subscriptions.iter().map(|(name, stored)| (BrokerUser::Subscription(name), &stored["subscription"]));
    let rival = sources.chain(subscriptions).find(|(other, definition)| {
        *other != user && identity(definition["broker"].as_str(), *other).as_ref() == Some(&own)
    });
    let rival = match rival {
        Some((BrokerUser::Source(name), _)) => format!("source {name}"),
        Some((BrokerUser::Subscription(name), _)) => format!("subscription {name}"),
        None => return Ok(Some(own.2)),
    };
    Err(BadInput::new(
        format!("the {rival} has the same MQTT client id, {}", own.2),
        "put {name} in the broker's `client_id`, and give each source and subscription a name of its own",
    ))
}
