//! The stored form of silences, and handing them to the node.

use std::io;

use eventloom_model::{Name, Timestamp};
use eventloom_runtime::{Node, Silence};
use serde::{Deserialize, Serialize};

use super::Documents;
use super::stored::{self, SILENCES};

/// A silence, stored under its id. Times are milliseconds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredSilence {
    /// None for all requests.
    pub request: Option<Name>,
    pub key: Option<Name>,
    pub created: i64,
    /// None if it holds at once, whatever the clock of a cluster's worker says.
    pub from: Option<i64>,
    pub until: i64,
    pub comment: String,
    pub by: String,
}

impl StoredSilence {
    pub fn silence(&self) -> Silence {
        let (from, until) = (self.from.map_or(Timestamp::MIN, Timestamp), Timestamp(self.until));
        Silence {
            request: self.request.clone(),
            key: self.key.clone(),
            from,
            until,
            created: Timestamp(self.created),
        }
    }
}

/// Applies a document that was stored or, with None, deleted.
pub(crate) fn follow(node: &mut Node, (id, text): (&str, Option<&str>)) -> io::Result<()> {
    let stored = text.map(|text| stored::parse::<StoredSilence>(id, text)).transpose()?;
    node.set_silence(id.into(), stored.as_ref().map(StoredSilence::silence));
    Ok(())
}

pub(super) fn recover(documents: &Documents, node: &mut Node) -> io::Result<()> {
    documents.table(SILENCES).try_for_each(|(id, text)| follow(node, (id, Some(text))))
}
