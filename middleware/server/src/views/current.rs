//! The matches of a stretch of event time, each in its current revision.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use eventloom_model::Timestamp;
use eventloom_runtime::MOST_AHEAD;
use eventloom_storage::{Selection, Storage};
use serde::Deserialize;

use crate::{Page, Stream};

#[derive(Deserialize)]
struct Entry<'a> {
    id: &'a str,
    end: &'a str,
    #[serde(default)]
    withdrawn: bool,
}

/// Those among the first `limit` entries after a cursor that end within `ends`, and that no later entry corrects.
pub(crate) fn current_matches(
    storage: &Storage,
    stream: &Stream,
    ends: Range<Timestamp>,
    (after, limit): (u64, usize),
) -> io::Result<Page> {
    let (name, mut found, mut cursors) =
        (stream.to_string(), BTreeMap::<u64, Arc<str>>::new(), HashMap::new());
    let last = storage.last(&name);
    let (mut next, mut taken) = (after.min(last), 0);
    // An entry is filed under the time at which it was given out.
    let times = ends.start - MOST_AHEAD..=Timestamp::MAX;
    let selection = Selection { cursors: after.saturating_add(1)..=last, times, ..Selection::ALL };
    storage.select_entries(&name, &selection, |cursor, _, text| {
        if taken == limit && !text.contains(r#""revision":"#) {
            return true;
        }
        let Ok(Entry { id, end, withdrawn }) = serde_json::from_str(text) else { return true };
        if let Some(earlier) = cursors.remove(id) {
            found.remove(&earlier);
        }
        let is_within =
            end.parse().is_ok_and(|end: jiff::Timestamp| ends.contains(&Timestamp(end.as_millisecond())));
        if taken < limit && is_within && !withdrawn {
            (next, taken) = (cursor, taken + 1);
            cursors.insert(id.to_owned(), cursor);
            found.insert(cursor, text.into());
        }
        true
    })?;
    Ok(Page {
        entries: found.into_iter().collect(),
        next: if taken < limit { last } else { next },
        missed: 0,
    })
}
