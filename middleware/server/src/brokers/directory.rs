//! The brokers by name: those of the configuration, and those that an admin has added.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use eventloom_model::BadInput;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::config::{AllowedHosts, Broker, Protocol};
use crate::definitions::check_name;
use crate::worker::Driver;
use crate::{Config, Denied, lock};

const BROKERS: &str = "brokers";

/// A broker as an admin adds it. Files, such as certificates, can be named only in the configuration.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
#[schema(as = Broker)]
pub(crate) struct BrokerDefinition {
    /// Such as `mqtt://HOST:1883` or `nats://HOST:4222`, on an allowed host.
    pub url: String,
    pub username: Option<String>,
    /// The password, which is never returned. An edit that omits it keeps it if `url` and `username` are unchanged. An
    /// empty string removes it.
    pub password: Option<String>,
    pub client_id: Option<String>,
    /// For MQTT: `3.1.1` or `5`.
    pub version: Option<String>,
    pub queue_size: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct BrokerStatus {
    name: String,
    url: String,
    /// `mqtt` or `nats`
    protocol: &'static str,
    username: Option<String>,
    has_password: bool,
    client_id: Option<String>,
    version: Option<String>,
    queue_size: Option<u32>,
    /// Whether the broker is defined in the configuration, and so cannot be changed through the API.
    configured: bool,
}

pub(crate) struct Brokers {
    driver: Arc<Driver>,
    configured: BTreeMap<String, Broker>,
    allowed: AllowedHosts,
    added: Mutex<BTreeMap<String, BrokerDefinition>>,
}

impl Brokers {
    pub fn load(driver: Arc<Driver>, config: &Config) -> Arc<Self> {
        let read = |(name, json)| Some((name, serde_json::from_value(json).ok()?));
        let added = Mutex::new(driver.kept(BROKERS).into_iter().filter_map(read).collect());
        let (configured, allowed) = (config.brokers.clone(), config.server.allow_hosts.clone());
        Arc::new(Self { driver, configured, allowed, added })
    }

    pub(super) fn driver(&self) -> &Driver {
        &self.driver
    }

    /// Looks up a broker. The host of an added broker is checked each time, since the configuration may have changed.
    pub fn get(&self, name: &str) -> Result<Broker, BadInput> {
        if let Some(broker) = self.configured.get(name) {
            return Ok(broker.clone());
        }
        let definition = lock(&self.added).get(name).cloned().ok_or_else(|| {
            let remedy = format!("add it with PUT /api/v1/brokers/{name}, or as a [brokers.{name}] section of the configuration");
            BadInput::new(format!("there is no broker \"{name}\""), remedy)
        })?;
        self.checked(&definition)
    }

    fn checked(&self, definition: &BrokerDefinition) -> Result<Broker, BadInput> {
        let mut settings = json!(definition);
        settings["password"].take();
        let broker =
            Broker::of_settings(settings, definition.password.clone()).map_err(BadInput::of_sentence)?;
        let allowed = self.allowed.check_host(&broker.host, Some(broker.port));
        allowed.map_err(|why| BadInput::of_sentence(format!("the broker cannot be used: {why}")))?;
        Ok(broker)
    }

    pub fn list(&self) -> BTreeMap<String, BrokerStatus> {
        let protocol = |is_nats| if is_nats { "nats" } else { "mqtt" };
        let added = lock(&self.added).clone().into_iter().map(|(name, one)| BrokerStatus {
            name,
            protocol: protocol(one.url.starts_with("nats") || one.url.starts_with("tls")),
            url: one.url,
            username: one.username,
            has_password: one.password.is_some(),
            client_id: one.client_id,
            version: one.version,
            queue_size: one.queue_size,
            configured: false,
        });
        let configured = self.configured.iter().map(|(name, one)| BrokerStatus {
            name: name.clone(),
            url: one.url.clone(),
            protocol: protocol(one.protocol == Protocol::Nats),
            username: None,
            has_password: one.password.is_some(),
            client_id: one.client_id.clone(),
            version: None,
            queue_size: None,
            configured: true,
        });
        added.chain(configured).map(|status| (status.name.clone(), status)).collect()
    }

    /// Adds or replaces a broker. True if it is new.
    pub fn put(&self, name: &str, mut definition: BrokerDefinition) -> Result<bool, Denied> {
        self.require_added(name)?;
        let mut added = lock(&self.added);
        check_name(name, &added)?;
        // Otherwise an edit could send the password to another host.
        let same = added
            .get(name)
            .filter(|old| (&old.url, &old.username) == (&definition.url, &definition.username));
        let kept = same.and_then(|old| old.password.clone());
        definition.password = definition.password.or(kept).filter(|password| !password.is_empty());
        self.checked(&definition)?;
        self.driver.keep(BROKERS, name, Some(&json!(definition)))?;
        Ok(added.insert(name.to_owned(), definition).is_none())
    }

    /// Deletes a broker. False if there is none.
    pub fn delete(&self, name: &str) -> Result<bool, Denied> {
        self.require_added(name)?;
        if let Some((user, _)) = self.users().into_iter().find(|(_, broker)| broker == name) {
            return Err(Denied::InUse(user.to_string()));
        }
        let mut added = lock(&self.added);
        self.driver.keep(BROKERS, name, None)?;
        Ok(added.remove(name).is_some())
    }

    fn require_added(&self, name: &str) -> Result<(), BadInput> {
        if self.configured.contains_key(name) {
            let cause = format!("the broker \"{name}\" is in the configuration");
            return Err(BadInput::new(
                cause,
                "change it there and restart the server, or choose another name",
            ));
        }
        Ok(())
    }
}
