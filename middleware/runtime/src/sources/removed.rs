//! The log of a removed service, for as long as some instance's windows or former plans depend on it.
//!
//! After a restart, nothing would tell what its stored readings meant or which of them counted. But its log never
//! changes again, so that is stored once, as it is.

use std::collections::VecDeque;
use std::ops::Range;

use eventloom_model::{Name, Observed, ServiceId, Timestamp};
use eventloom_planner::Catalog;

use super::SourceTable;
use super::check::Adjustments;
use super::compared::Comparison;
use super::log::{Past, Series};
use super::source::Source;

#[derive(Clone)]
pub struct RemovedLog {
    /// Distinguishes it from the other services that have had its name.
    pub mark: u64,
    pub service: Name,
    /// Of what it observed, only the property, the feature and the unit matter.
    pub columns: Vec<(Observed, Past)>,
    pub absences: VecDeque<Range<Timestamp>>,
    /// As in its checkpoint. It tells how its gaps are filled, and when it was outvoted.
    pub compared: Vec<(Adjustments, Comparison)>,
}

/// The removed log with a mark from a checkpoint just taken, and the number that its service had.
pub(crate) fn removed_log(sources: &SourceTable, catalog: &Catalog, mark: u64) -> (ServiceId, RemovedLog) {
    let id = sources.removed[&mark];
    let (entry, source) = (catalog.entry(id), &sources[id]);
    let observed = entry.service.iter().flat_map(|service| service.observed()).cloned();
    let pasts = (source.log.columns.iter())
        .map(|series| Past { dropped: series.dropped, values: series.entries.iter().cloned().collect() });
    let (columns, absences) = (observed.zip(pasts).collect(), source.absences.clone());
    (id, RemovedLog { mark, service: entry.id.clone(), columns, absences, compared: source.comparisons() })
}

/// Adds the source of a service that was removed before a restart. Its log stays empty until [`refill_removed`].
pub(crate) fn restore_removed(sources: &mut SourceTable, id: ServiceId, source: Source, log: &RemovedLog) {
    sources.insert(id, Source { absences: log.absences.clone(), mark: Some(log.mark), ..source });
    sources.removed.insert(log.mark, id);
}

pub(crate) fn refill_removed(source: &mut Source, log: RemovedLog) {
    source.log.columns =
        log.columns.into_iter().map(|(_, past)| Series::of(past.dropped, past.values)).collect();
    source.latest = source.log.last();
    source.restore_comparisons(log.compared);
}
