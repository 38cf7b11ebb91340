//! Ensures that only one worker at a time runs a request of a given name.
//!
//! Checkpoints and alarms are keyed by that name. A worker that is behind still runs a deleted request, and would take
//! those of a new one elsewhere for its own. So the new one runs where the old one did.

use std::collections::BTreeMap;

use eventloom_model::Name;
use eventloom_storage::Change;
use serde::{Deserialize, Serialize};

use crate::durability::stored::{REQUESTS, StoredRequest, parse};

/// By request.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Anchors {
    running: BTreeMap<String, Name>,
    /// With the position of the deletion.
    deleted: BTreeMap<String, (Name, u64)>,
}

impl Anchors {
    /// All workers have come to the position `through`.
    pub fn note(&mut self, position: u64, documents: &[Change], through: u64) {
        self.deleted.retain(|_, (_, deleted)| *deleted > through);
        for change in documents {
            match change {
                Change::Put { table, key, text: Some(text) } if table == REQUESTS => {
                    let anchor = parse::<StoredRequest>(key, text).ok().and_then(|stored| stored.anchor);
                    self.running.extend(anchor.map(|anchor| (key.clone(), anchor)));
                    self.deleted.remove(key);
                }
                Change::Put { table, key, text: None } if table == REQUESTS => {
                    let former = self.running.remove_entry(key);
                    self.deleted.extend(former.map(|(name, anchor)| (name, (anchor, position))));
                }
                _ => {}
            }
        }
    }

    /// The anchor of a deleted request which some worker may still be running.
    pub fn inherited(&self, request: &str, through: u64) -> Option<Name> {
        self.deleted.get(request).filter(|(_, deleted)| *deleted > through).map(|(anchor, _)| anchor.clone())
    }
}
