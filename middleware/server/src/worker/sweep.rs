//! The periodic pass over all checkpoints, a slice at a time.

use std::collections::BTreeMap;

use eventloom_model::{Name, ServiceId, Timestamp};
use eventloom_runtime::Node;
use eventloom_storage::Change;

use super::checkpoints::Address;
use crate::durability::stored::{ALIVE, SERVER};
use crate::worker::{Checkpoints, Histories};

/// Finds the checkpoints that have changed or gone, and the readings that a restart from them would need.
/// The node may change between two slices: whatever is new has been stored when it came.
#[derive(Default)]
pub(super) struct Sweep {
    next: Next,
    /// By service, the time from which its readings are needed.
    needs: BTreeMap<Name, Timestamp>,
}

/// Needs are taken twice. Those from before cover the checkpoints, and those from after cover new requests.
#[derive(Default)]
enum Next {
    #[default]
    Begin,
    NeedBefore(ServiceId),
    Source(ServiceId),
    InstanceAfter(Option<(Name, Option<Name>)>),
    StoredAfter(Address),
    NeedAfter(ServiceId),
    Done,
}

impl Sweep {
    pub fn is_done(&self) -> bool {
        matches!(self.next, Next::Done)
    }

    pub fn into_needs(self) -> BTreeMap<Name, Timestamp> {
        self.needs
    }

    /// Looks at one more service, instance or stored checkpoint, and gives what is to be stored for it.
    pub fn advance(
        &mut self,
        checkpoints: &mut Checkpoints,
        node: &mut Node,
        histories: &Histories,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        self.next = match std::mem::take(&mut self.next) {
            Next::Begin => {
                checkpoints.begin_sweep();
                let text = Some(node.now().0.to_string());
                changes.push(Change::Put { table: SERVER.into(), key: ALIVE.into(), text });
                Next::NeedBefore(ServiceId(0))
            }
            Next::NeedBefore(from) => {
                self.note_need(node, from).map_or(Next::Source(ServiceId(0)), Next::NeedBefore)
            }
            Next::Source(from) => match node.catalog().services_from(from).next() {
                Some((id, _)) => {
                    changes.extend(checkpoints.source_change(node, id));
                    Next::Source(ServiceId(id.0 + 1))
                }
                None => Next::InstanceAfter(None),
            },
            Next::InstanceAfter(last) => match node.status().instance_after(last.as_ref()) {
                Some((request, key)) => {
                    if node.holds(&request, &key)
                        && let Some(instance) = node.checkpointer().instance_checkpoint(&request, &key)
                    {
                        changes = checkpoints.instance_changes(node, histories, instance);
                    }
                    Next::InstanceAfter(Some((request, key)))
                }
                None => Next::StoredAfter(Address::default()),
            },
            Next::StoredAfter(last) => match checkpoints.address_after(&last) {
                Some(address) => {
                    changes.extend(checkpoints.delete_if_unused(&address));
                    Next::StoredAfter(address)
                }
                None => Next::NeedAfter(ServiceId(0)),
            },
            Next::NeedAfter(from) => self.note_need(node, from).map_or(Next::Done, Next::NeedAfter),
            Next::Done => Next::Done,
        };
        changes
    }

    /// Records the need of the first service from this one on. Returns the one after it, or None if there was none.
    fn note_need(&mut self, node: &mut Node, from: ServiceId) -> Option<ServiceId> {
        let (id, name) =
            node.catalog().services_from(from).next().map(|(id, service)| (id, service.id.clone()))?;
        if let Some(since) = node.checkpointer().needs_of(id) {
            let known = self.needs.entry(name).or_insert(since);
            *known = since.min(*known);
        }
        Some(ServiceId(id.0 + 1))
    }
}
