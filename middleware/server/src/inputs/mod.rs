//! Every way in for readings: stored mappings, the sources that we connect to, and what is set aside.

mod bindings;
mod continuity;
mod definition;
mod holes;
mod intake;
mod loss;
mod mqtt;
mod nats;
mod onboarding;
mod pagination;
mod polling;
mod posting;
mod received;
mod set_aside;
mod source;
mod supervision;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use eventloom_connectors::Mapping;
use eventloom_model::BadInput;
use serde_json::Value;
use tokio::sync::Notify;

use crate::brokers::{BrokerUser, configured_client_id};
use crate::definitions::check_name;
use crate::{Config, Denied, Driver, lock};
pub(crate) use bindings::BINDINGS;
use bindings::StoredBindings;
use continuity::CONTINUITY;
pub(crate) use definition::Definition;
pub(crate) use posting::Posting;
pub(crate) use set_aside::{Entry, SET_ASIDE};
use source::Source;
pub(crate) use supervision::Supervisor;

const MAPPINGS: &str = "mappings";
pub(crate) const SOURCES: &str = "input_sources";
/// The services that each source has delivered for.
const DELIVERED: &str = "input_services";

pub(crate) struct Inputs {
    pub bindings: StoredBindings,
    mappings: Mutex<BTreeMap<String, (Value, Arc<Mapping>)>>,
    sources: Mutex<BTreeMap<String, Arc<Source>>>,
    /// Held while a mapping or a source is checked and stored.
    editing: Mutex<()>,
    edited: Notify,
    /// By a broker's or a source's name, the sources that are down for its sake.
    outages: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// The number of the latest entry that was set aside.
    set_aside: Mutex<u64>,
}

impl Driver {
    /// The first call reads the disk, so the core must not be held.
    pub(crate) fn inputs(&self) -> &Inputs {
        self.inputs.get_or_init(|| {
            let mapping = |(name, json): (String, Value)| match Mapping::from_json(&json) {
                Ok(mapping) => Some((name, (json, Arc::new(mapping)))),
                Err(error) => {
                    self.announce(
                        "mapping",
                        &name,
                        &format!("it is stored, but cannot be used: {}", error.cause),
                    );
                    None
                }
            };
            let (delivered, records) = (self.kept(DELIVERED), self.kept(CONTINUITY));
            let source = |(name, json): (String, Value)| match Source::restore(
                &name,
                &json,
                delivered.get(&name),
                records.get(&name),
            ) {
                Ok(source) => Some((name, Arc::new(source))),
                Err(error) => {
                    self.announce("source_down", &name, &format!("its stored form cannot be read: {error}"));
                    None
                }
            };
            Inputs {
                bindings: StoredBindings::load(self),
                mappings: Mutex::new(self.kept(MAPPINGS).into_iter().filter_map(mapping).collect()),
                sources: Mutex::new(self.kept(SOURCES).into_iter().filter_map(source).collect()),
                editing: Mutex::default(),
                edited: Notify::new(),
                outages: Mutex::default(),
                set_aside: Mutex::new(self.set_aside_entries().first().map_or(0, |entry| entry.number)),
            }
        })
    }

    /// Takes a document that another gateway has stored or, with None, deleted.
    pub(crate) fn follow_input(&self, table: &str, key: &str, text: Option<&str>) {
        let json = || serde_json::from_str::<Value>(text?).ok();
        if table == MAPPINGS {
            let mut mappings = lock(&self.inputs().mappings);
            match json().and_then(|json| Some((Arc::new(Mapping::from_json(&json).ok()?), json))) {
                Some((mapping, json)) => mappings.insert(key.to_owned(), (json, mapping)),
                None => mappings.remove(key),
            };
        } else if table == BINDINGS {
            self.inputs().bindings.follow(key, json());
        } else if table == SET_ASIDE {
            let mut latest = lock(&self.inputs().set_aside);
            *latest = json().and_then(|entry| entry["number"].as_u64()).unwrap_or(0).max(*latest);
        }
    }

    pub(crate) fn mappings(&self) -> BTreeMap<String, Value> {
        lock(&self.inputs().mappings).iter().map(|(name, (json, _))| (name.clone(), json.clone())).collect()
    }

    pub(crate) fn mapping(&self, name: &str) -> Result<Arc<Mapping>, BadInput> {
        let found = lock(&self.inputs().mappings).get(name).map(|(_, mapping)| mapping.clone());
        found.ok_or_else(|| {
            BadInput::new(
                format!("there is no mapping \"{name}\""),
                "store it with PUT /api/v1/mappings/NAME",
            )
        })
    }

    /// True if it is new. Sources use it from their next message on.
    pub(crate) fn put_mapping(self: &Arc<Self>, name: &str, json: Value) -> Result<bool, Denied> {
        let (inputs, mapping) = (self.inputs(), Mapping::from_json(&json)?);
        let _editing = lock(&inputs.editing);
        check_name(name, &lock(&inputs.mappings))?;
        self.users_of(name).iter().try_for_each(|source| source.definition.check_mapping(&mapping))?;
        self.keep(MAPPINGS, name, Some(&json))?;
        Ok(lock(&inputs.mappings).insert(name.to_owned(), (json, Arc::new(mapping))).is_none())
    }

    /// False if there is none. The inner error names a source that uses it.
    pub(crate) fn delete_mapping(self: &Arc<Self>, name: &str) -> Result<Result<bool, String>, Denied> {
        let _editing = lock(&self.inputs().editing);
        if let Some(user) = self.users_of(name).first() {
            return Ok(Err(user.name.clone()));
        }
        self.keep(MAPPINGS, name, None)?;
        Ok(Ok(lock(&self.inputs().mappings).remove(name).is_some()))
    }

    fn users_of(&self, mapping: &str) -> Vec<Arc<Source>> {
        let sources = lock(&self.inputs().sources);
        sources
            .values()
            .filter(|source| source.definition.mapping.as_deref() == Some(mapping))
            .cloned()
            .collect()
    }

    /// Each with its status.
    pub(crate) fn sources(&self) -> BTreeMap<String, Value> {
        let sources = lock(&self.inputs().sources).clone();
        sources.into_iter().map(|(name, source)| (name, source.to_json())).collect()
    }

    /// Their gauge, as text: the recorder would keep a deleted source's series for ever.
    pub(crate) fn survey_sources(&self) -> String {
        const NAME: &str = "eventloom_source_up";
        let sources = self.inputs.get().map(|inputs| lock(&inputs.sources).clone()).unwrap_or_default();
        let lines = sources.iter().filter_map(|(name, source)| {
            Some(format!("{NAME}{{source=\"{name}\"}} {}\n", u8::from(source.is_up()?)))
        });
        format!("# HELP {NAME} 1 while the source works\n# TYPE {NAME} gauge\n{}", lines.collect::<String>())
    }

    /// True if it is new. One that is stored just as given keeps its connection.
    pub(crate) fn put_source(
        self: &Arc<Self>,
        name: &str,
        definition: Definition,
        config: &Config,
    ) -> Result<bool, Denied> {
        let inputs = self.inputs();
        let _editing = lock(&inputs.editing);
        check_name(name, &lock(&inputs.sources))?;
        definition.link(config)?;
        configured_client_id(self, config, definition.broker.as_deref(), BrokerUser::Source(name))?;
        if let Some(mapping) = &definition.mapping {
            definition.check_mapping(&*self.mapping(mapping)?)?;
        }
        let earlier = lock(&inputs.sources).get(name).cloned();
        if earlier.as_ref().is_none_or(|earlier| earlier.definition != definition) {
            let source = Source::new(name, definition, earlier.as_deref());
            self.keep(SOURCES, name, Some(&source.to_stored()))?;
            lock(&inputs.sources).insert(name.to_owned(), Arc::new(source));
            inputs.edited.notify_one();
        }
        Ok(earlier.is_none())
    }

    /// False if there is none.
    pub(crate) fn delete_source(self: &Arc<Self>, name: &str) -> Result<bool, Denied> {
        let inputs = self.inputs();
        let _editing = lock(&inputs.editing);
        self.commit(|core, _| [SOURCES, DELIVERED, CONTINUITY].map(|table| core.keep(table, name, None)))?;
        let existed = lock(&inputs.sources).remove(name).is_some();
        inputs.edited.notify_one();
        Ok(existed)
    }
}
