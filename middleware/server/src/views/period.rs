//! The stored entries of a stream whose times lie in a period.

use std::collections::HashMap;
use std::io;

use eventloom_model::Timestamp;
use eventloom_runtime::MOST_AHEAD;
use eventloom_storage::{Selection, Storage};
use serde::Deserialize;

use super::Period;
use crate::Stream;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head<'a> {
    id: &'a str,
    #[serde(alias = "end")]
    time: &'a str,
    withdrawn: bool,
}

/// Selects the entries that may be from `time` or later. Entries are indexed by the time at which they were added, and
/// an entry's own time is never much later.
pub(super) fn added_since(time: Timestamp) -> Selection {
    Selection { times: time - MOST_AHEAD..=Timestamp::MAX, ..Selection::ALL }
}

/// Calls `visit` for the period's entries after a cursor, while it returns true. A match is passed in its current
/// revision, unless it is withdrawn. Returns the stream's last cursor.
pub(super) fn visit_entries(
    storage: &Storage,
    stream: &Stream,
    period: &Period,
    after: u64,
    mut visit: impl FnMut(u64, &str) -> bool,
) -> io::Result<u64> {
    let name = stream.to_string();
    let last = storage.last(&name);
    let selection = Selection { cursors: after.saturating_add(1)..=last, ..added_since(period.start) };
    let mut revised = HashMap::<String, u64>::new();
    if matches!(stream, Stream::Matches(_)) {
        storage.select_entries(&name, &selection, |cursor, _, text| {
            let head =
                text.contains(r#""revision":"#).then(|| serde_json::from_str::<Head>(text).ok()).flatten();
            revised.extend(head.map(|head| (head.id.to_owned(), cursor)));
            true
        })?;
    }
    storage.select_entries(&name, &selection, |cursor, _, text| {
        let Head { id, time, withdrawn } = serde_json::from_str(text).unwrap_or_default();
        let is_current = !withdrawn && revised.get(id).is_none_or(|latest| *latest <= cursor);
        !(is_current && Timestamp::parse(time).is_some_and(|time| period.contains(&time)))
            || visit(cursor, text)
    })?;
    Ok(last)
}
