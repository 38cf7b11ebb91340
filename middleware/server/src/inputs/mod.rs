//! The stored mappings, and the sources that we connect to.

mod continuity;
mod definition;
mod holes;

mod loss;
mod mqtt;
mod nats;

mod pagination;
mod polling;

mod received;

mod source;
mod supervision;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use eventloom_connectors::Mapping;
use eventloom_model::BadInput;
use serde_json::Value;
use tokio::sync::Notify;

use crate::brokers::{BrokerUser, configured_client_id};
use crate::cluster::Gateway;
use crate::definitions::check_name;
use crate::delivery::OutputSwitch;
use crate::ingest::Ingest;
use crate::ingest::{BINDINGS, SET_ASIDE};
use crate::worker::Driver;
use crate::{Config, Denied, lock};
use continuity::CONTINUITY;
use source::Source;

pub(crate) use definition::Definition;

pub(crate) use supervision::Supervisor;

const MAPPINGS: &str = "mappings";
pub(crate) const SOURCES: &str = "input_sources";
/// The services that each source has delivered for.
const DELIVERED: &str = "input_services";

pub(crate) struct Inputs {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
    ingest: Arc<Ingest>,
    switch: Arc<OutputSwitch>,
    mappings: Mutex<BTreeMap<String, (Value, Arc<Mapping>)>>,
    sources: Mutex<BTreeMap<String, Arc<Source>>>,
    /// Held while a mapping or a source is checked and stored.
    editing: Mutex<()>,
    edited: Notify,
    /// By a broker's or a source's name, the sources that are down for its sake.
    outages: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl Inputs {
    pub fn load(
        driver: Arc<Driver>,
        gateway: Option<Arc<Gateway>>,
        ingest: Arc<Ingest>,
        switch: Arc<OutputSwitch>,
    ) -> Arc<Self> {
        let mapping = |(name, json): (String, Value)| match Mapping::from_json(&json) {
            Ok(mapping) => Some((name, (json, Arc::new(mapping)))),
            Err(error) => {
                driver.announce(
                    "mapping",
                    &name,
                    &format!("it is stored, but cannot be used: {}", error.cause),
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
            driver,
            gateway,
            ingest,
            switch,
        })
    }

    /// Takes a document that another gateway has stored or, with None, deleted.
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
        } else if table == SET_ASIDE {
            self.ingest.set_aside().follow(json());
        }
    }

    pub fn mappings(&self) -> BTreeMap<String, Value> {
        lock(&self.mappings).iter().map(|(name, (json, _))| (name.clone(), json.clone())).collect()
    }

    pub fn mapping(&self, name: &str) -> Result<Arc<Mapping>, BadInput> {
        let found = lock(&self.mappings).get(name).map(|(_, mapping)| mapping.clone());
        found.ok_or_else(|| {
            BadInput::new(
                format!("there is no mapping \"{name}\""),
                "store it with PUT /api/v1/mappings/NAME",
            )
        })
    }

    /// True if it is new. Sources use it from their next message on.
    pub fn put_mapping(&self, name: &str, json: Value) -> Result<bool, Denied> {
        let mapping = Mapping::from_json(&json)?;
        let _editing = lock(&self.editing);
        check_name(name, &lock(&self.mappings))?;
        self.users_of(name).iter().try_for_each(|source| source.definition.check_mapping(&mapping))?;
        self.driver.keep(MAPPINGS, name, Some(&json))?;
        Ok(lock(&self.mappings).insert(name.to_owned(), (json, Arc::new(mapping))).is_none())
    }

    /// False if there is none. The inner error names a source that uses it.
    pub fn delete_mapping(&self, name: &str) -> Result<Result<bool, String>, Denied> {
        let _editing = lock(&self.editing);
        if let Some(user) = self.users_of(name).first() {
            return Ok(Err(user.name.clone()));
        }
        self.driver.keep(MAPPINGS, name, None)?;
        Ok(Ok(lock(&self.mappings).remove(name).is_some()))
    }

    fn users_of(&self, mapping: &str) -> Vec<Arc<Source>> {
        let sources = lock(&self.sources);
        sources
            .values()
            .filter(|source| source.definition.mapping.as_deref() == Some(mapping))
            .cloned()
            .collect()
    }

    /// Each with its status.
    pub fn sources(&self) -> BTreeMap<String, Value> {
        let sources = lock(&self.sources).clone();
        sources.into_iter().map(|(name, source)| (name, source.to_json())).collect()
    }

    /// Their gauge, as text: the recorder would keep a deleted source's series for ever.
    pub fn survey_sources(&self) -> String {
        const NAME: &str = "eventloom_source_up";
        let sources = lock(&self.sources).clone();
        let lines = sources.iter().filter_map(|(name, source)| {
            Some(format!("{NAME}{{source=\"{name}\"}} {}\n", u8::from(source.is_up()?)))
        });
        format!("# HELP {NAME} 1 while the source works\n# TYPE {NAME} gauge\n{}", lines.collect::<String>())
    }

    /// True if it is new. One that is stored just as given keeps its connection.
    pub fn put_source(&self, name: &str, definition: Definition, config: &Config) -> Result<bool, Denied> {
        let _editing = lock(&self.editing);
        check_name(name, &lock(&self.sources))?;
        definition.link(config)?;
        configured_client_id(&self.driver, config, definition.broker.as_deref(), BrokerUser::Source(name))?;
        if let Some(mapping) = &definition.mapping {
            definition.check_mapping(&*self.mapping(mapping)?)?;
        }
        let earlier = lock(&self.sources).get(name).cloned();
        if earlier.as_ref().is_none_or(|earlier| earlier.definition != definition) {
            let source = Source::new(name, definition, earlier.as_deref());
            self.driver.keep(SOURCES, name, Some(&source.to_stored()))?;
            lock(&self.sources).insert(name.to_owned(), Arc::new(source));
            self.edited.notify_one();
        }
        Ok(earlier.is_none())
    }

    /// False if there is none.
    pub fn delete_source(&self, name: &str) -> Result<bool, Denied> {
        let _editing = lock(&self.editing);
        self.driver
            .commit(|core, _| [SOURCES, DELIVERED, CONTINUITY].map(|table| core.keep(table, name, None)))?;
        let existed = lock(&self.sources).remove(name).is_some();
        self.edited.notify_one();
        Ok(existed)
    }
}
