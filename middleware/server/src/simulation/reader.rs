//! A reader of all streams. It asks every gateway, and checks each answer against earlier ones.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::case::{ALARM, Act, Case};
use crate::Stream;
use crate::durability::stored::ALARMS;
use crate::worker::LocalStore;

#[derive(Default)]
pub(super) struct Reader {
    /// By stream and cursor.
    streams: BTreeMap<String, BTreeMap<u64, Arc<str>>>,
    /// The alarms' documents, as the last gateway had them.
    alarms: Vec<(String, String)>,
}

#[derive(Deserialize)]
pub(super) struct Match {
    pub id: String,
    #[serde(default)]
    pub revision: u32,
    #[serde(default)]
    pub withdrawn: bool,
    pub key: Option<String>,
    pub start: String,
    pub end: String,
    pub values: Value,
}

impl Reader {
    /// Reads all that a gateway has. It panics if a cursor has changed its meaning.
    pub fn read(&mut self, case: &Case, store: &dyn LocalStore) {
        for (stream, last) in store.lasts() {
            let is_replaced = |(_, act): &(_, Act)| matches!(act, Act::Replace(place) if stream.split_once('/').is_some_and(|(_, name)| name == case.request(*place)));
            let is_replaced = case.acts.iter().any(is_replaced);
            let known = self.streams.entry(stream.clone()).or_default();
            if is_replaced {
                // Its cursors begin anew with its new request.
                known.clear();
            }
            for (cursor, text) in store.entries(&stream, 0, last, usize::MAX).expect("memory can be read") {
                let first = known.entry(cursor).or_insert_with(|| text.clone());
                assert_eq!(*first, text, "cursor {cursor} of {stream} has changed its meaning");
            }
        }
        // A gateway that is behind has alarms that count fewer matches than have been read.
        let matches = Stream::Matches(ALARM.into()).to_string();
        if self.streams.get(&matches).and_then(|known| known.keys().last()) <= Some(&store.last(&matches)) {
            self.alarms = store.documents(ALARMS).expect("memory can be read");
        }
    }

    pub fn entries<T: for<'a> Deserialize<'a>>(&self, stream: &Stream) -> Vec<T> {
        let entries = self.streams.get(&stream.to_string()).into_iter().flat_map(BTreeMap::values);
        entries.map(|text| serde_json::from_str(text).expect("an entry is JSON")).collect()
    }

    /// A request's matches that have not been withdrawn, by id. An entry that is not the next revision is an error.
    pub fn standing(&self, request: &str) -> Result<BTreeMap<String, Match>, String> {
        let (stream, mut latest) = (Stream::Matches(request.into()), BTreeMap::<String, Match>::new());
        for one in self.entries::<Match>(&stream) {
            let before = latest.get(&one.id).map_or(0, |earlier| earlier.revision.max(1));
            let revision = one.revision.max(1);
            if revision <= before || (revision != before + 1 && self.missed(&stream) == 0) {
                return Err(format!(
                    "{request} has revision {revision} after {before} of its match at {}",
                    one.end
                ));
            }
            latest.insert(one.id.clone(), one);
        }
        latest.retain(|_, one| !one.withdrawn);
        Ok(latest)
    }

    /// How many entries retention had dropped before they were read. A real reader is told of those.
    pub fn missed(&self, stream: &Stream) -> usize {
        let known = self.streams.get(&stream.to_string());
        known.and_then(|known| Some(*known.keys().last()? as usize - known.len())).unwrap_or(0)
    }

    /// Each with its id.
    pub fn alarms(&self) -> impl Iterator<Item = (&str, Value)> {
        self.alarms.iter().map(|(id, text)| (&**id, serde_json::from_str(text).expect("an alarm is JSON")))
    }
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (stream, entries) in &self.streams {
            for (cursor, text) in entries {
                writeln!(f, "{stream} {cursor}: {text}")?;
            }
        }
        Ok(())
    }
}
