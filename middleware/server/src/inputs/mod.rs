//! The stored mappings, and the sources that we connect to.

mod continuity;
mod definition;
mod devices;
mod holes;
mod loss;
mod mqtt;
mod nats;
mod pagination;
mod polling;
mod received;
mod retry;
mod source;
mod supervision;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex};

use eventloom_connectors::{BUILT_IN_MAPPINGS, Mapping};
use eventloom_model::BadInput;
use serde_json::Value;
use tokio::sync::Notify;

use crate::brokers::{BrokerUser, Brokers};
use crate::cluster::Gateway;
use crate::control::Control;
use crate::definitions::check_name;
use crate::delivery::OutputSwitch;
use crate::ingest::{BINDINGS, Ingest, KEPT_MESSAGES, SET_ASIDE};
use crate::worker::Driver;
use crate::{Config, Denied, lock};
use continuity::CONTINUITY;
use devices::Devices;
use source::Source;

pub(crate) use definition::Definition;
pub(crate) use retry::retry;
pub(crate) use supervision::Supervisor;

const MAPPINGS: &str = "mappings";
pub(crate) const SOURCES: &str = "input_sources";
/// The services that each source has delivered for.
const DELIVERED: &str = "input_services";

/// Each with its JSON.
type Mappings = BTreeMap<String, (Value, Arc<Mapping>)>;

static BUILT_IN: LazyLock<Mappings> = LazyLock::new(|| {
    let read = |(name, text): (&str, &str)| {
        let json = serde_json::from_str(text).expect("a built-in mapping is JSON");
        let mapping = Mapping::from_json(&json).expect("a built-in mapping is sound");
        (name.to_owned(), (json, Arc::new(mapping)))
    };
    BUILT_IN_MAPPINGS.into_iter().map(read).collect()
});

pub(crate) fn built_in_mappings() -> impl Iterator<Item = (String, Value)> {
    BUILT_IN.iter().map(|(name, (json, _))| (name.clone(), json.clone()))
}

pub(crate) fn built_in_mapping(name: &str) -> Result<Arc<Mapping>, BadInput> {
    BUILT_IN.get(name).map(|(_, mapping)| mapping.clone()).ok_or_else(|| {
        let built_in = Vec::from_iter(BUILT_IN.keys().cloned()).join(", ");
        BadInput::new(
            format!("there is no mapping \"{name}\""),
            format!("store it with PUT /api/v1/mappings/NAME, or use one of {built_in}"),
        )
    })
}

pub(crate) struct Inputs {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
    ingest: Arc<Ingest>,
    switch: Arc<OutputSwitch>,
    brokers: Arc<Brokers>,
    devices: Devices,
    /// Held while rows that were set aside are tried again.
    retrying: Mutex<()>,
    mappings: Mutex<Mappings>,
    sources: Mutex<BTreeMap<String, Arc<Source>>>,
    /// Held while a mapping or a source is checked and stored.
    editing: Mutex<()>,
    edited: Notify,
    /// By a broker's or a source's name, the sources that are down because of it.
    outages: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl Inputs {
    pub fn load(
        driver: Arc<Driver>,
        gateway: Option<Arc<Gateway>>,
        ingest: Arc<Ingest>,
        switch: Arc<OutputSwitch>,
        (brokers, control): (Arc<Brokers>, Arc<Control>),
    ) -> Arc<Self> {
        let mapping = |(name, json): (String, Value)| match Mapping::from_json(&json) {
            Ok(mapping) => Some((name, (json, Arc::new(mapping)))),
            Err(error) => {
                driver.announce(
                    "mapping",
                    &name,
                    &format!("the stored mapping cannot be used: {}", error.cause),
                );
                None
            }
        };
        let (delivered, records) = (driver.kept(DELIVERED), driver.kept(CONTINUITY));
        let source = |(name, json): (String, Value)| match Source::restore(
            &name,
            &json,
            delivered.get(&name),
            records.get(&name),
        ) {
            Ok(source) => Some((name, Arc::new(source))),
            Err(error) => {
                driver.announce("source_down", &name, &format!("its stored form cannot be read: {error}"));
                None
            }
        };
        Arc::new(Self {
            mappings: Mutex::new(driver.kept(MAPPINGS).into_iter().filter_map(mapping).collect()),
            sources: Mutex::new(driver.kept(SOURCES).into_iter().filter_map(source).collect()),
            editing: Mutex::default(),
            edited: Notify::new(),
            outages: Mutex::default(),
            retrying: Mutex::default(),
            devices: Devices::new(driver.clone(), control),
            brokers,
            driver,
            gateway,
            ingest,
            switch,
        })
    }

    /// Applies a document that another gateway has stored or, with None, deleted.
    pub fn follow(&self, table: &str, key: &str, text: Option<&str>) {
        let json = || serde_json::from_str::<Value>(text?).ok();
        if table == MAPPINGS {
            let mut mappings = lock(&self.mappings);
            match json().and_then(|json| Some((Arc::new(Mapping::from_json(&json).ok()?), json))) {
                Some((mapping, json)) => mappings.insert(key.to_owned(), (json, mapping)),
                None => mappings.remove(key),
            };
        } else if table == BINDINGS {
            self.ingest.routing().bindings().follow(key, json());
        } else if table == SET_ASIDE || table == KEPT_MESSAGES {
            self.ingest.set_aside().follow(table, key, text);
        }
    }

    pub fn mappings(&self) -> BTreeMap<String, Value> {
        lock(&self.mappings).iter().map(|(name, (json, _))| (name.clone(), json.clone())).collect()
    }

    pub fn mapping(&self, name: &str) -> Result<Arc<Mapping>, BadInput> {
        let found = lock(&self.mappings).get(name).map(|(_, mapping)| mapping.clone());
        found.map_or_else(|| built_in_mapping(name), Ok)
    }

    /// Adds or replaces a mapping. True if it is new. Sources use it from their next message on.
    pub fn put_mapping(&self, name: &str, json: Value) -> Result<bool, Denied> {
        let mapping = Mapping::from_json(&json)?;
        let _editing = lock(&self.editing);
        check_name(name, &lock(&self.mappings))?;
        self.users_of(name).iter().try_for_each(|source| source.definition.check_mapping(&mapping))?;
        self.driver.keep(MAPPINGS, name, Some(&json))?;
        Ok(lock(&self.mappings).insert(name.to_owned(), (json, Arc::new(mapping))).is_none())
    }

    /// Deletes a mapping. False if there is none.
    pub fn delete_mapping(&self, name: &str) -> Result<bool, Denied> {
        let _editing = lock(&self.editing);
        if let Some(user) = self.users_of(name).first().filter(|_| !BUILT_IN.contains_key(name)) {
            return Err(Denied::InUse(format!("source \"{}\"", user.name)));
        }
        self.driver.keep(MAPPINGS, name, None)?;
        Ok(lock(&self.mappings).remove(name).is_some())
    }

    fn users_of(&self, mapping: &str) -> Vec<Arc<Source>> {
        let sources = lock(&self.sources);
        sources
            .values()
            .filter(|source| source.definition.mapping.as_deref() == Some(mapping))
            .cloned()
            .collect()
    }

    /// The sources, each with its status.
    pub fn sources(&self) -> BTreeMap<String, Value> {
        let sources = lock(&self.sources).clone();
        sources.into_iter().map(|(name, source)| (name, source.to_json())).collect()
    }

    pub fn definitions(&self) -> BTreeMap<String, Definition> {
        lock(&self.sources).iter().map(|(name, source)| (name.clone(), source.definition.clone())).collect()
    }

    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    /// Reconnects the sources of a broker, after its settings have changed.
    pub fn reconnect(&self, broker: &str) {
        let _editing = lock(&self.editing);
        for source in lock(&self.sources)
            .values_mut()
            .filter(|source| source.definition.broker.as_deref() == Some(broker))
        {
            *source = Arc::new(Source::new(&source.name, source.definition.clone(), Some(source)));
        }
        self.edited.notify_one();
    }

    /// Refuses a source that could not work with its mapping. It reads the disk.
    pub fn check_source(
        &self,
        name: &str,
        definition: &Definition,
        mapping: Option<&Mapping>,
        config: &Config,
    ) -> Result<(), BadInput> {
        check_name(name, &lock(&self.sources))?;
        definition.link(config, &self.brokers)?;
        devices::check_template(definition)?;
        self.brokers.client_id(definition.broker.as_deref(), &BrokerUser::Source(name.to_owned()))?;
        mapping.map_or(Ok(()), |mapping| definition.check_mapping(mapping))
    }

    /// The sources' gauge, as text: the recorder would keep a deleted source's series for ever.
    pub fn survey_sources(&self) -> String {
        const NAME: &str = "eventloom_source_up";
        let sources = lock(&self.sources).clone();
        let lines = sources.iter().filter_map(|(name, source)| {
            Some(format!("{NAME}{{source=\"{name}\"}} {}\n", u8::from(source.is_up()?)))
        });
        format!("# HELP {NAME} 1 while the source works\n# TYPE {NAME} gauge\n{}", lines.collect::<String>())
    }

    /// Adds or replaces a source. True if it is new. An unchanged source keeps its connection.
    pub fn put_source(&self, name: &str, definition: Definition, config: &Config) -> Result<bool, Denied> {
        let _editing = lock(&self.editing);
        let mapping = definition.mapping.as_deref().map(|name| self.mapping(name)).transpose()?;
        self.check_source(name, &definition, mapping.as_deref(), config)?;
        let earlier = lock(&self.sources).get(name).cloned();
        if earlier.as_ref().is_none_or(|earlier| earlier.definition != definition) {
            let source = Source::new(name, definition, earlier.as_deref());
            self.driver.keep(SOURCES, name, Some(&source.to_stored()))?;
            lock(&self.sources).insert(name.to_owned(), Arc::new(source));
            self.edited.notify_one();
        }
        Ok(earlier.is_none())
    }

    /// Deletes a source. False if there is none.
    pub fn delete_source(&self, name: &str) -> Result<bool, Denied> {
        let _editing = lock(&self.editing);
        self.driver
            .commit(|core, _| [SOURCES, DELIVERED, CONTINUITY].map(|table| core.keep(table, name, None)))?;
        let existed = lock(&self.sources).remove(name).is_some();
        self.edited.notify_one();
        Ok(existed)
    }
}
