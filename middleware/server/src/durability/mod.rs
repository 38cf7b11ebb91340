//! Keeping the node's life in the data folder, and taking it up again from there.
//!
//! All that is done under one hold of the core joins one batch (`keeping`, `checkpoints`). One thread
//! stores the batches, outside that hold (`committing`). `recovery` reads it all back.

mod backlog;
mod checkpoints;
mod committing;
mod documents;
mod escalations;
mod keeping;
mod latest;
mod layouts;
mod readings;
mod recovery;
pub(crate) mod stored;
mod timelines;

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use backlog::AtHand;
pub(crate) use checkpoints::Checkpoints;
pub(crate) use committing::{Committer, Outgoing, Pending};
pub(crate) use documents::Documents;
pub(crate) use escalations::StoredEscalation;
use eventloom_storage::Retention;
pub use keeping::{Unstored, restore};
pub(crate) use layouts::{Layout, Layouts, Listed, layout_documents};
pub(crate) use readings::Shapes;
pub(crate) use recovery::{Recovered, Recovery, recover};
use serde::Deserialize;
pub(crate) use stored::{LAYOUTS, REGISTRY, REQUESTS, plans_stream, request_text};
pub(crate) use timelines::restore_timelines;

use crate::config::quantity;

/// The section `[storage]`.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StorageSection {
    pub data: PathBuf,
    #[serde(deserialize_with = "quantity::duration")]
    pub retention: Duration,
    #[serde(deserialize_with = "quantity::size")]
    pub log_size: u64,
    #[serde(deserialize_with = "quantity::size")]
    pub history_size: u64,
}

impl Default for StorageSection {
    fn default() -> Self {
        let week = Duration::from_secs(7 * 86_400);
        Self { data: "eventloom-data".into(), retention: week, log_size: 1 << 30, history_size: 1 << 30 }
    }
}

impl StorageSection {
    pub(crate) fn limits(&self) -> Retention {
        Retention { age: self.retention, log_bytes: self.log_size, stream_bytes: self.history_size }
    }
}
