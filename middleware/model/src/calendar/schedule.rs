//! The hours of `during`.

use std::fmt;
use std::ops::Range;

use super::{DAY, MONDAY, WEEK, Zone};
use crate::{Duration, Timestamp};

/// Some hours of every week, by a zone's wall clock.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Schedule {
    /// Omits the zone, which a pattern states once.
    edges: Box<[Duration]>,
    pub zone: Zone,
}

impl Schedule {
    pub const DAYS: [&str; 7] =
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

    /// Each span has the number of its day, from 0 for Monday, and its times. It may end on the next day.
    pub fn new(spans: impl IntoIterator<Item = (usize, Range<Duration>)>) -> Self {
        let mut parts = Vec::new();
        for (day, times) in spans {
            let (start, end) = (DAY * day as i64 + times.start, DAY * day as i64 + times.end);
            parts.extend([(start, end.min(WEEK)), (Duration::ZERO, Duration(end.0 - WEEK.0))]);
        }
        parts.sort();
        let mut edges = Vec::new();
        for (start, end) in parts.into_iter().filter(|(start, end)| start < end) {
            match edges.last_mut() {
                Some(last) if start <= *last => *last = end.max(*last),
                _ => edges.extend([start, end]),
            }
        }
        Self { edges: edges.into(), zone: Zone::utc() }
    }

    pub fn holds(&self, time: Timestamp) -> bool {
        self.edges_passed(self.zone.local(time)).1 % 2 == 1
    }

    /// The first instant after this one at which [`Self::holds`] may change.
    pub fn next_edge(&self, time: Timestamp) -> Timestamp {
        let next = |local| {
            let (monday, passed) = self.edges_passed(local);
            monday + self.edges.get(passed).copied().unwrap_or(WEEK)
        };
        self.zone.next_mark(time, next, |_| true)
    }

    /// The start of a local time's week, and how many edges that week has had.
    fn edges_passed(&self, local: Timestamp) -> (Timestamp, usize) {
        let monday = (local - Duration(MONDAY.0)).floor(WEEK) + Duration(MONDAY.0);
        (monday, self.edges.partition_point(|edge| monday + *edge <= local))
    }

    /// Its hours on one day, as they are written.
    fn hours(&self, day: usize) -> Vec<String> {
        let clock = |time: i64| {
            let (hours, minutes, seconds) = (time / 3_600_000, time / 60_000 % 60, time / 1_000 % 60);
            format!(
                "{hours:02}:{minutes:02}{}",
                if seconds == 0 { String::new() } else { format!(":{seconds:02}") }
            )
        };
        let within = |edge: Duration| (edge.0 - DAY.0 * day as i64).clamp(0, DAY.0);
        let spans = self.edges.chunks(2).map(|span| (within(span[0]), within(span[1])));
        spans
            .filter(|(start, end)| start < end)
            .map(|(start, end)| format!("{}-{}", clock(start), clock(end)))
            .collect()
    }
}

/// Omits the zone, which a pattern states once.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days: Vec<_> =
            Self::DAYS.iter().enumerate().map(|(day, name)| (&name[..3], self.hours(day))).collect();
        let mut spans = Vec::new();
        for alike in days.chunk_by(|a, b| a.1 == b.1) {
            let names = match alike {
                [(only, _)] => format!("{only} "),
                [(first, _), .., (last, _)] if alike.len() < days.len() => format!("{first}-{last} "),
                _ => String::new(),
            };
            spans.extend(alike[0].1.iter().map(|hours| format!("{names}{hours}")));
        }
        f.write_str(&spans.join(", "))
    }
}
