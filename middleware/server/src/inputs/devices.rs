//! Registering a source's new devices as they appear, from its template.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use eventloom_connectors::{Format, read_services};
use eventloom_model::{BadInput, Descriptions};
use serde_json::Value;

use super::Definition;
use super::source::Source;
use crate::control::Control;
use crate::worker::Driver;
use crate::{Denied, lock};

/// The name of the source that has registered each, by its id.
const DEVICES: &str = "registered_devices";
const PLACEHOLDER: &str = "{id}";
const USUAL_LIMIT: usize = 1_000;
const HIGHEST_LIMIT: usize = 1_000_000;

/// Registers the devices that sources discover. Its methods block.
pub(crate) struct Devices {
    driver: Arc<Driver>,
    control: Arc<Control>,
}

/// The devices that one source has registered. It is reset when the source is edited.
#[derive(Default)]
pub(super) struct Fleet(Mutex<FleetState>);

#[derive(Default)]
struct FleetState {
    /// None until it is needed.
    registered: Option<HashSet<String>>,
    /// The registry's version at which there was no room.
    full_at: Option<u64>,
    has_complained: bool,
}

fn filled(template: &Value, id: &str) -> Value {
    match template {
        Value::String(text) => text.replace(PLACEHOLDER, id).into(),
        Value::Array(items) => items.iter().map(|item| filled(item, id)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, value)| (key.clone(), filled(value, id))).collect()
        }
        other => other.clone(),
    }
}

/// Fills in a template for a device, and returns the description with its warnings.
fn describe(template: &Value, id: &str) -> Result<(Descriptions, Vec<String>), BadInput> {
    let mut description = filled(template, id);
    description["id"] = id.into();
    read_services(description.to_string().as_bytes(), Some(Format::Json))
}

/// Refuses a template that would describe no device.
pub(super) fn check_template(definition: &Definition) -> Result<(), BadInput> {
    let remedy = r#"write a service's description without its id, such as {"observes": ["temperature"], "period": "10m"}"#;
    let cause = match (&definition.template, definition.limit) {
        (None, None) => return Ok(()),
        (None, Some(_)) => {
            return Err(BadInput::new("`limit` is for a source with a `template`", "drop it, or add one"));
        }
        (_, Some(limit)) if !(1..=HIGHEST_LIMIT).contains(&limit) => {
            return Err(BadInput::new(
                format!("`limit` is {limit}"),
                format!("give a number from 1 to {HIGHEST_LIMIT}"),
            ));
        }
        (Some(template), _) if !template.is_object() => "the value is not an object".to_owned(),
        (Some(template), _) if template.get("id").is_some_and(|id| id != PLACEHOLDER) => {
            "`id` is not allowed, because the mapping's `service` gives the id".to_owned()
        }
        (Some(template), _) => match describe(template, "device")
            .map(|(_, warnings)| warnings.into_iter().next())
        {
            Ok(None) => return Ok(()),
            Ok(Some(warning)) => warning,
            Err(error) => return Err(BadInput::new(format!("in `template`: {}", error.cause), error.remedy)),
        },
    };
    Err(BadInput::new(format!("in `template`: {cause}"), remedy))
}

impl Devices {
    pub(super) fn new(driver: Arc<Driver>, control: Arc<Control>) -> Self {
        Self { driver, control }
    }

    /// The ids of the services registered by the sources that `is_meant` selects.
    pub fn registered_by(&self, is_meant: impl Fn(&str) -> bool) -> HashSet<String> {
        let all = self.driver.kept(DEVICES).into_iter();
        all.filter(|(_, source)| source.as_str().is_some_and(&is_meant)).map(|(id, _)| id).collect()
    }

    /// Calls `post` to submit a source's rows. When allowed to, `post` returns early with the unknown ids among them,
    /// and is called again once those are registered.
    pub(super) fn registering<T>(
        &self,
        source: &Source,
        post: impl Fn(bool) -> Result<T, BTreeSet<String>>,
    ) -> Result<T, Denied> {
        let mut may_register = source.definition.template.is_some();
        loop {
            match post(std::mem::take(&mut may_register)) {
                Ok(outcome) => return Ok(outcome),
                Err(ids) => self.register(source, &ids)?,
            }
        }
    }

    /// Registers as many of these ids as the source has room for.
    fn register(
        &self,
        Source { name: source, definition, fleet, .. }: &Source,
        ids: &BTreeSet<String>,
    ) -> Result<(), Denied> {
        let (Some(template), limit) = (&definition.template, definition.limit.unwrap_or(USUAL_LIMIT)) else {
            return Ok(());
        };
        let (mut fleet, version) = (lock(&fleet.0), self.driver.core().node().catalog().version());
        if fleet.full_at == Some(version) {
            return Ok(());
        }
        let registered = fleet.registered.get_or_insert_with(|| self.registered_by(|own| own == source));
        if registered.len() + ids.len() > limit {
            // Those that have been removed since make room.
            let mut present = HashSet::new();
            self.driver
                .scan(registered.drain(), |node, id| present.extend(node.catalog().find(&id).map(|_| id)));
            *registered = present;
        }
        let room = limit.saturating_sub(registered.len());
        let (mut new, mut complaint) = (Descriptions::default(), None);
        for id in ids {
            match describe(template, id) {
                _ if new.services.len() == room => {
                    complaint = Some(format!(
                        "the source has registered its `limit` of {limit} devices, so rows from {id} and \
                         other new devices are set aside"
                    ));
                    break;
                }
                Ok((one, _)) => new.extend(one),
                Err(error) => complaint = Some(format!("its template cannot describe {id}: {}", error.cause)),
            }
        }
        match self.store(source, &new) {
            Ok(()) => registered.extend(new.services.iter().map(|service| service.id.to_string())),
            Err(Denied::Unstored(error)) => return Err(error.into()),
            Err(refusal) => complaint = Some(format!("its new devices cannot be registered: {refusal}")),
        }
        fleet.full_at = (room == 0).then_some(version);
        if let Some(complaint) = complaint.filter(|_| !std::mem::replace(&mut fleet.has_complained, true)) {
            self.driver.announce("device_refused", &format!("sources/{source}"), &complaint);
        }
        Ok(())
    }

    fn store(&self, source: &str, new: &Descriptions) -> Result<(), Denied> {
        let Some(first) = new.services.first() else { return Ok(()) };
        // Stored first, so that a crash leaves no device uncounted.
        let name = Value::from(source).to_string();
        self.driver
            .put(DEVICES, new.services.iter().map(|service| (service.id.to_string(), Some(name.clone()))))?;
        self.control.write(|registry| {
            // Another writer may have described one meanwhile, and its description is kept.
            let mut new = new.clone();
            new.services.retain(|service| self.driver.core().node().catalog().find(&service.id).is_none());
            registry.put(&new)
        })?;
        let others = if new.services.len() > 1 {
            format!(" and {} more", new.services.len() - 1)
        } else {
            String::new()
        };
        self.driver.announce(
            "device_registered",
            &format!("sources/{source}"),
            &format!("the source has registered {}{others}", first.id),
        );
        Ok(())
    }
}
