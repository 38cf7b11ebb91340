//! The steps of a reading's intake: validation, de-duplication and logging.

use std::fmt;

use eventloom_model::{Duration, Name, Reading, ServiceId, Timestamp, Value};
use eventloom_planner::{Catalog, Mode};

use super::SourceTable;
use super::delay::Timeliness;
use super::monitor::{Monitor, field};

/// A sensor's clock may be this far ahead of ours.
pub const MOST_AHEAD: Duration = Duration::seconds(300);

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Accepted,
    Duplicate,
    /// Its service has been removed.
    Unrouted,
    SetAside(Box<Rejection>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    NotANumber {
        field: Name,
        value: Value,
    },
    /// The sensor shows that it is broken.
    Fault {
        field: Name,
        why: String,
    },
    Ahead {
        time: Timestamp,
        by: Duration,
    },
    TooLate {
        time: Timestamp,
        limit: Duration,
    },
}

impl Fate {
    /// Whether the reading had text in place of all its numbers.
    pub fn is_word(&self) -> bool {
        matches!(self, Self::SetAside(why) if matches!(**why, Rejection::NotANumber { .. }))
    }
}

impl Rejection {
    /// A label shared by all rejections of one kind, for grouping them.
    pub fn topic(&self) -> &'static str {
        match self {
            Self::NotANumber { .. } => "not a number",
            Self::Fault { .. } => "sensor fault",
            Self::Ahead { .. } => "dated in the future",
            Self::TooLate { .. } => "too late",
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotANumber { field, value } => {
                write!(
                    f,
                    "field `{field}` holds {value}, where a number is needed; correct it or leave it empty"
                )
            }
            Self::Fault { field, why } => write!(f, "field `{field}` is not valid: {why}; check the sensor"),
            Self::Ahead { time, by } => {
                write!(
                    f,
                    "its time {time} is {} s in the future; check the sensor's clock and time zone",
                    by.0 / 1_000
                )
            }
            Self::TooLate { time, limit } => write!(
                f,
                "its time {time} is too far in the past to be evaluated (the limit is {limit}); \
                 check the sensor's clock, or raise `storage.retention` or `readings.lateness`"
            ),
        }
    }
}

/// Refuses a reading that has text wherever it should have a number. It coerces the other values.
#[inline]
pub(crate) fn check_values(
    sources: &mut SourceTable,
    catalog: &Catalog,
    id: ServiceId,
    reading: &mut Reading,
) -> Result<(), Box<Rejection>> {
    let (mut refused, mut usable) = (None, false);
    let checks = sources[id].checks.iter().zip(reading.values.as_mut_slice());
    for (column, (check, value)) in checks.enumerate() {
        check.coerce(value);
        if check.refuses(value) { refused = refused.or(Some(column)) } else { usable |= value.is_known() }
    }
    // If other fields are valid, only this one is faulty. Otherwise one request could cost another its matches.
    if let Some(column) = refused.filter(|_| !usable) {
        let (field, value) = (field(catalog, id, column), reading.values[column].clone());
        return Err(Box::new(Rejection::NotANumber { field, value }));
    }
    Ok(())
}

/// Notes that a reading has come. False if it has come before.
#[inline]
pub(crate) fn first_sight(sources: &mut SourceTable, id: ServiceId, reading: &Reading) -> bool {
    sources[id].log.first_sight(reading)
}

/// Takes a reading as a sign of life, and blanks its values that cannot be true or do not count.
#[inline]
pub(crate) fn screen(
    monitor: &mut Monitor,
    id: ServiceId,
    reading: &mut Reading,
    timeliness: Timeliness,
) -> Option<Box<Rejection>> {
    if monitor.catalog.mode(id) != Mode::Maintenance {
        return monitor.inspect(id, reading, timeliness);
    }
    monitor.sources[id].unobserved.note_reading(reading.time);
    reading.values.clear();
    None
}

/// Adds a reading that counts to its source's log.
#[inline]
pub(crate) fn append(monitor: &mut Monitor, id: ServiceId, reading: Reading) {
    let source = &monitor.sources[id];
    if source.interrupted && reading.time >= source.latest && !source.is_complex() {
        monitor.resume_simple(id, reading.time);
    }
    let source = &mut monitor.sources.sources[id.index()];
    source.log.note_order(reading.time, &mut monitor.sources.arrivals);
    source.log.append(reading, source.latest, &source.retention);
}

/// Compares a reading that has just been logged with its equivalents'. True if the source's measured period has changed.
pub(crate) fn compare(monitor: &mut Monitor, id: ServiceId, time: Timestamp) -> bool {
    if monitor.sources[id].described != monitor.catalog.version() {
        monitor.comparer().choose_peers(id);
    }
    !monitor.sources[id].compared.is_empty() && monitor.comparer().compare(id, time)
}

/// Advances the log for a reading that is not accepted.
pub(crate) fn pass_over(sources: &mut SourceTable, id: ServiceId, time: Timestamp) {
    let source = &mut sources[id];
    source.log.forget(time, source.latest, &source.retention);
}

#[inline]
pub(crate) fn note_accepted(sources: &mut SourceTable, time: Timestamp) {
    sources.latest = sources.latest.max(time);
}
