//! Detects duplicates among readings that are older than the node remembers.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use eventloom_model::{Reading, ServiceId};
use eventloom_runtime::Node;

use crate::worker::Driver;

/// A hash that is equal for two readings of a service if one is a duplicate of the other.
pub(crate) fn identity(service: &str, reading: &Reading) -> u64 {
    let mut hasher = DefaultHasher::new();
    match reading.id {
        Some(id) => (service, id).hash(&mut hasher),
        None => (service, reading.time, reading.start, &reading.values[..]).hash(&mut hasher),
    }
    hasher.finish()
}

/// Whether only the store can tell if one of these is a duplicate.
#[inline]
pub(super) fn has_forgotten<T>(node: &Node, rows: &[(ServiceId, Reading, T)]) -> bool {
    rows.iter().any(|(id, reading, _)| node.status().has_forgotten(*id, reading.time))
}

/// Removes the rows that a single server has stored, or that come twice. They are sorted by time.
pub(super) fn remove_stored<T>(driver: &Driver, rows: &mut Vec<(ServiceId, Reading, T)>) -> io::Result<()> {
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(()) };
    let (mut names, mut known) = (BTreeMap::new(), HashSet::new());
    driver.scan(rows.iter(), |node, (id, ..)| {
        _ = names.entry(*id).or_insert_with(|| node.catalog().entry(*id).id.clone())
    });
    let services = names.values().map(|name| &**name).collect();
    driver.storage().readings(&services, first.1.time..=last.1.time, &mut |_, logged| {
        known.insert(identity(logged.service, logged.reading));
    })?;
    rows.retain(|(id, reading, _)| known.insert(identity(&names[id], reading)));
    Ok(())
}
