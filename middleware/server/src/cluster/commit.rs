//! Splits a worker's pending output into the sections of a commit.

use std::collections::BTreeMap;
use std::io;

use eventloom_storage::{Batch, Change, Fact, read_facts};

use super::entry::{Section, Topic};
use super::following::is_workers;
use crate::durability::stored::BACKLOG;
use crate::worker::LocalStore;
use crate::worker::Outgoing;

pub(super) fn is_backlog(change: &Change) -> bool {
    matches!(change, Change::Put { table, .. } if table == BACKLOG)
}

/// Builds a commit's sections. Deferred readings are in the log already, so they stay with the worker, in its `scratch`
/// file.
pub(super) fn sections(outgoing: Outgoing, scratch: &dyn LocalStore) -> io::Result<Vec<Section>> {
    let (mut documents, mut appends, mut backlog) = (Vec::new(), Vec::new(), Batch::default());
    let mut has_deleted = false;
    for change in outgoing.changes {
        match &change {
            _ if is_backlog(&change) => backlog.change(change),
            Change::Put { table, .. } if is_workers(table) => documents.push(change),
            Change::Put { .. } => {}
            Change::Append { .. } => appends.push(change),
            // The leader has cleared it already. What was found before that goes with it.
            Change::Clear { stream } => {
                has_deleted = true;
                appends.retain(
                    |earlier| !matches!(earlier, Change::Append { stream: own, .. } if own == stream),
                );
            }
        }
    }
    scratch.commit(&backlog)?;
    scratch.health()?;
    outgoing.receipt.set(Ok(()));
    let given = if has_deleted { surviving(&outgoing.facts)? } else { outgoing.facts };
    let mut sections = vec![
        Section::of_changes(Topic::Documents, &documents),
        Section::of_changes(Topic::Streams, &appends),
        Section::new(Topic::Given, given),
    ];
    sections.retain(|section| section.size > 0);
    Ok(sections)
}

/// The matches that no deletion of their request follows.
fn surviving(facts: &[u8]) -> io::Result<Vec<u8>> {
    let mut by_request: BTreeMap<String, Vec<u8>> = BTreeMap::new();
    read_facts(facts, |fact| match fact {
        Fact::Given(given) => fact.write(by_request.entry(given.request.to_owned()).or_default()),
        Fact::Deleted { request } => _ = by_request.remove(request),
        Fact::Arrival(_) | Fact::Interleaving(_) | Fact::Reading(_) => {}
    })?;
    Ok(by_request.into_values().flatten().collect())
}
