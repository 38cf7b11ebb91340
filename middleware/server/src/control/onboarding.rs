//! Importing services from a table, and reporting what that changes.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_connectors::{import_services, service_to_json};
use eventloom_model::{Descriptions, Name};
use eventloom_semantic::Registry;
use serde_json::{Map, Value, json};

use crate::Denied;
use crate::control::Control;

/// Imports every row or none. A dry run makes the same write to a copy of the descriptions.
pub(crate) fn import(control: &Control, csv: &[u8], template: &str, dry_run: bool) -> Result<Value, Denied> {
    let (incoming, mut warnings) = import_services(csv, template)?;
    let mut report = Value::Null;
    let mut put = |registry: &Registry| {
        let before = registry.descriptions();
        let written = registry.put(&incoming)?;
        report = compare(&incoming, &before, &registry.descriptions());
        Ok(written)
    };
    let written = if dry_run {
        let copy = Registry::new();
        copy.put(&control.registry().descriptions())?;
        put(&copy)?
    } else {
        control.write(put)?
    };
    warnings.extend(written.warnings);
    (report["dry_run"], report["warnings"]) = (dry_run.into(), warnings.into());
    Ok(report)
}

fn forms(descriptions: &Descriptions) -> BTreeMap<&Name, Value> {
    let services = descriptions.services.iter();
    services.map(|service| (&service.id, service_to_json(service, &descriptions.vocabulary))).collect()
}

/// A service that is not in the table changes too, if it shares a feature with one that is.
fn compare(incoming: &Descriptions, before: &Descriptions, after: &Descriptions) -> Value {
    let amended = before.amended(incoming).unwrap_or_default();
    let imported: BTreeSet<_> = incoming.services.iter().chain(&amended).map(|service| &service.id).collect();
    let (old, new) = (forms(before), forms(after));
    let (mut added, mut changed, mut unchanged) = (Vec::new(), Vec::new(), Vec::new());
    for id in after.services.iter().map(|service| &service.id) {
        match old.get(id) {
            None => added.push(id),
            Some(old) if *old != new[id] => {
                changed.push(json!({"id": id, "changes": differences(old, &new[id])}))
            }
            Some(_) => unchanged.extend(imported.get(id)),
        }
    }
    let example = incoming.services.first().or(amended.first()).and_then(|first| new.get(&first.id));
    let unchanged: Vec<&&Name> = unchanged;
    json!({"added": added, "changed": changed, "unchanged": unchanged, "example": example})
}

fn differences(old: &Value, new: &Value) -> Map<String, Value> {
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    keys.filter(|key| old[*key] != new[*key])
        .map(|key| (key.clone(), json!({"from": old[key], "to": new[key]})))
        .collect()
}
