//! One property of a service can fall silent while its others go on.

use eventloom_model::{Reading, ServiceId, Timestamp};

use crate::health::SILENT_PERIODS;
use crate::node::Node;

/// A property that came in this many readings in a row is expected in every one.
const REGULAR: u8 = 10;

impl Node {
    /// Some properties are only sent now and then. So one that has been missing for three periods has
    /// failed only if it used to be regular, or if a stand-in has sent it meanwhile.
    #[inline]
    pub(crate) fn watch_columns(&mut self, id: ServiceId, reading: &Reading) {
        let Some(period) = self.sources[id.index()].health.period else { return };
        for (column, value) in reading.values.iter().enumerate() {
            let source = &mut self.sources[id.index()];
            let Some(check) = source.checks.get_mut(column) else { return };
            if value.is_known() {
                check.streak =
                    if check.missing.take().is_some() { 1 } else { check.streak.saturating_add(1) };
                continue;
            }
            let since = *check.missing.get_or_insert(reading.time);
            if check.faulty || reading.time - since < period * (SILENT_PERIODS - 1) {
                continue;
            }
            if check.streak >= REGULAR || self.is_column_overtaken(id, column) {
                self.set_faulty(
                    id,
                    column,
                    Some(&format!("it has been missing since {since}")),
                    reading.time,
                );
            }
        }
    }

    /// Whether a property that a stand-in has sent was due from this service by then, and is missing.
    pub(crate) fn misses_a_column(&self, id: ServiceId, through: Timestamp) -> bool {
        self.sources[id.index()].checks.iter().enumerate().any(|(column, check)| {
            !check.faulty
                && check.missing.is_some_and(|since| since <= through)
                && self.is_column_overtaken(id, column)
        })
    }

    fn is_column_overtaken(&self, id: ServiceId, column: usize) -> bool {
        let last =
            |service: ServiceId, column: usize| self.sources[service.index()].log.columns[column].last();
        let since = self.sources[id.index()].checks[column].missing;
        self.catalog.equivalents(id, column).iter().any(|other| last(other.service, other.column) >= since)
    }
}
