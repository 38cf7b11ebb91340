//! The last value of each signal that retention has dropped.
//!
//! It is still the current value of a sensor that sends on change, and its time tells which windows are complete.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use eventloom_history::{Item, Stored, Stretch};
use eventloom_model::{Timestamp, Value};
use redb::ReadableTable;
use serde::{Deserialize, Serialize};

use crate::database::Database;

/// Its keys are `SHAPE:SERVICE`, and its documents have an entry for each column.
const TABLE: &str = "last dropped";
/// The key of the positions whose readings the table has seen, as a JSON range.
const COVERED: &str = "";

/// The latest, by event time, of the dropped values of one column.
#[derive(Clone, Debug, PartialEq)]
pub struct LastDropped {
    pub arrival: Timestamp,
    pub time: Timestamp,
    pub value: Value,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    arrival: i64,
    time: i64,
    value: Option<Scalar>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Scalar {
    Bool(bool),
    Number(f64),
    Text(String),
}

type Columns = Vec<Option<Entry>>;

impl Entry {
    fn new(arrival: Timestamp, time: Timestamp, value: Option<&Value>) -> Self {
        let value = value.and_then(|value| match value {
            Value::Unknown => None,
            Value::Bool(truth) => Some(Scalar::Bool(*truth)),
            Value::Number(number) => Some(Scalar::Number(number.0)),
            Value::Text(text) => Some(Scalar::Text(text.to_string())),
        });
        Self { arrival: arrival.0, time: time.0, value }
    }

    fn read(self) -> LastDropped {
        let value = self.value.map_or(Value::Unknown, |value| match value {
            Scalar::Bool(truth) => Value::Bool(truth),
            Scalar::Number(number) => Value::number(number),
            Scalar::Text(text) => Value::text(text),
        });
        LastDropped { arrival: Timestamp(self.arrival), time: Timestamp(self.time), value }
    }
}

fn keep_later(columns: &mut Columns, column: usize, entry: Entry) {
    columns.resize(columns.len().max(column + 1), None);
    if columns[column].as_ref().is_none_or(|known| known.time <= entry.time) {
        columns[column] = Some(entry);
    }
}

fn covered(database: &Database) -> io::Result<Range<u64>> {
    let text = database.read(|state| state.document(TABLE, COVERED))?;
    Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or(0..0))
}

/// Records the last values of the oldest stretch, before it is dropped.
pub(crate) fn record(database: &Database, oldest: &Stretch) -> io::Result<()> {
    let mut found: BTreeMap<String, Columns> = BTreeMap::new();
    oldest.replay(0, |item| {
        if let Item::Reading(Stored { arrival, logged, .. }) = item {
            let columns = found.entry(format!("{}:{}", logged.shape, logged.service)).or_default();
            for (column, _) in logged.places.iter().enumerate().filter(|(_, place)| **place > 0) {
                let entry = Entry::new(arrival, logged.reading.time, logged.reading.values.get(column));
                keep_later(columns, column, entry);
            }
        }
        true
    })?;
    let (known, cursors) = (covered(database)?, oldest.cursors());
    // A stretch that was dropped without a record may have had later values than those in the table.
    let has_missed = known.end < cursors.start;
    let covered = if has_missed { cursors } else { known.start..cursors.end };
    database.write(true, |tables| {
        if has_missed {
            tables.documents.retain(|(table, _), _| table != TABLE)?;
        }
        for (key, later) in found {
            let stored = tables.documents.get((TABLE, &*key))?.map(|text| serde_json::from_str(text.value()));
            let mut columns: Columns = stored.transpose().map_err(io::Error::from)?.unwrap_or_default();
            for (column, entry) in later.into_iter().enumerate().filter_map(|(at, one)| Some((at, one?))) {
                keep_later(&mut columns, column, entry);
            }
            tables.documents.insert((TABLE, &*key), &*serde_json::json!(columns).to_string())?;
        }
        tables.documents.insert((TABLE, COVERED), &*serde_json::json!(covered).to_string())?;
        Ok(())
    })
}

/// By column. None if it is not known, as readings were dropped without a record. `kept` is the first position
/// that is still stored.
pub(crate) fn read(
    database: &Database,
    (service, shape): (&str, u32),
    kept: u64,
) -> io::Result<Option<Vec<Option<LastDropped>>>> {
    let covered = covered(database)?;
    let text = database.read(|state| state.document(TABLE, &format!("{shape}:{service}")))?;
    if covered.end < kept || (covered.start > 0 && text.is_none()) {
        return Ok(None);
    }
    let columns: Columns = text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default();
    Ok(Some(columns.into_iter().map(|entry| entry.map(Entry::read)).collect()))
}

/// Forgets the values of the services that are gone.
pub(crate) fn forget(database: &Database, is_gone: impl Fn(&str) -> bool) -> io::Result<()> {
    let mut keys = Vec::new();
    database.read(|state| {
        state.documents(TABLE, |key, _| {
            keys.push(key.to_owned());
            Ok(())
        })
    })?;
    keys.retain(|key| key.split_once(':').is_some_and(|(_, service)| is_gone(service)));
    database.write(false, |tables| {
        for key in &keys {
            tables.documents.remove((TABLE, &**key))?;
        }
        Ok(())
    })
}
