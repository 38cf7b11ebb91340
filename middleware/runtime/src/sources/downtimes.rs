//! The times at which a service reported itself down or up, or showed a fault. An interruption ends the current value
//! of a service that sends on change, however long ago its last reading was.

use std::collections::VecDeque;

use eventloom_model::Timestamp;

/// Older ones are forgotten.
const MOST_REPORTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatusReport {
    /// In event time.
    pub time: Timestamp,
    /// None for the whole service.
    pub column: Option<u32>,
    pub is_down: bool,
}

/// Sorted by time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Downtimes(pub VecDeque<StatusReport>);

impl Downtimes {
    pub(super) fn add(&mut self, report: StatusReport) {
        self.0.insert(self.0.partition_point(|other| other.time <= report.time), report);
        self.0.drain(..self.0.len().saturating_sub(MOST_REPORTS));
    }

    pub(crate) fn of_column(&self, column: usize) -> impl Iterator<Item = &StatusReport> {
        self.0.iter().filter(move |report| report.column.is_none_or(|own| own as usize == column))
    }
}
