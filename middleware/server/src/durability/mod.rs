//! The stored forms of the node's state, and the `recovery` that reads them back.

pub(crate) mod alarms;
pub(crate) mod backlog;
mod documents;
pub(crate) mod escalations;
mod layouts;
mod recovery;
mod shapes;
pub(crate) mod silences;
pub(crate) mod stored;
pub(crate) mod timelines;

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::quantity;
use eventloom_model::BadInput;
use eventloom_storage::{Change, Retention};
use serde::Deserialize;

use stored::{OUTPUTS_OFF, SERVER};

pub(crate) use documents::Documents;
pub(crate) use escalations::StoredEscalation;

pub(crate) use layouts::{Layout, Layouts, Listed, layout_documents};
pub(crate) use recovery::{BACK_SINCE, Recovered, Recovery, recover};
pub(crate) use shapes::{Shapes, shape};
pub(crate) use stored::{LAYOUTS, REGISTRY, REQUESTS, plans_stream, request_text};
pub(crate) use timelines::restore_timelines;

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
        // A week at 1,000 readings a second, at up to 14 bytes each.
        Self { data: "eventloom-data".into(), retention: week, log_size: 8 << 30, history_size: 1 << 30 }
    }
}

impl StorageSection {
    pub(crate) fn limits(&self) -> Retention {
        Retention { age: self.retention, log_bytes: self.log_size, stream_bytes: self.history_size }
    }
}

/// Makes a new data folder from a backup. Its outputs are off, since the original may still be running.
pub fn restore(backup: impl BufRead, folder: &Path) -> Result<(), BadInput> {
    let off = Change::Put { table: SERVER.into(), key: OUTPUTS_OFF.into(), text: Some(String::new()) };
    eventloom_storage::restore(backup, folder, &[off])
}
