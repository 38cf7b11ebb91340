//! The periods of `per` and `since start of`, by a zone's wall clock.

use std::fmt;

use jiff::civil::Date;
use jiff::tz::Offset;

use super::{DAY, MONDAY, WEEK, Zone};
use crate::{Duration, Timestamp};

/// No change of the clocks in use is longer.
const LONGEST_SHIFT: Duration = Duration::seconds(2 * 3_600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    pub length: PeriodLength,
    pub zone: Zone,
}

/// The length of a calendar period. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PeriodLength {
    /// Counted from midnight on 1 January 1970.
    Time(Duration),
    /// From Monday.
    Weeks(u32),
    /// Counted so that three make the quarters of a year.
    Months(u32),
}

impl Period {
    pub fn utc(length: PeriodLength) -> Self {
        Self { length, zone: Zone::utc() }
    }

    /// Its length, if its periods are the multiples of that since the epoch.
    #[inline]
    pub fn as_duration(self) -> Option<Duration> {
        match self.length {
            PeriodLength::Time(length) if self.zone.is_utc() => Some(length),
            _ => None,
        }
    }

    pub fn longest(self) -> Duration {
        let usual = match self.length {
            PeriodLength::Time(length) => length,
            PeriodLength::Weeks(count) => WEEK * count.into(),
            PeriodLength::Months(count) => DAY * 31 * count.into(),
        };
        if self.zone.is_utc() { usual } else { usual + LONGEST_SHIFT.min(usual) }
    }

    /// The start of the period that contains `time`.
    pub fn start(self, mut time: Timestamp) -> Timestamp {
        loop {
            let start = self.length.around(self.zone.local(time)).0 - self.zone.offset(time);
            match self.zone.last_change(time) {
                change if change < start || change == Timestamp::MIN => return start,
                change if self.begins_at(change) => return change,
                change => time = change.previous(),
            }
        }
    }

    /// The end of the period that contains `time`, which is the start of the next.
    pub fn end(self, time: Timestamp) -> Timestamp {
        self.zone.next_mark(time, |local| self.length.around(local).1, |change| self.begins_at(change))
    }

    /// Whether a period begins at a change of the clocks. An hour that comes twice is two periods, but a day is
    /// one even if its midnight comes twice.
    fn begins_at(self, change: Timestamp) -> bool {
        let (before, after) = (self.zone.local(change.previous()), self.zone.local(change));
        let (start, end) = self.length.around(after);
        start != self.length.around(before).0 || (start == after && end <= before.next())
    }
}

impl PeriodLength {
    /// The local start and end of the period that holds a local time.
    fn around(self, local: Timestamp) -> (Timestamp, Timestamp) {
        let (origin, length) = match self {
            Self::Time(length) => (Duration::ZERO, length),
            Self::Weeks(count) => (Duration(MONDAY.0), WEEK * count.into()),
            Self::Months(count) => {
                return months_around(local, count as i32).unwrap_or((Timestamp::MIN, Timestamp::MAX));
            }
        };
        let start = (local - origin).floor(length) + origin;
        (start, start + length)
    }
}

/// The local start and end of the block of `count` months around a local time. None beyond the calendar's range.
fn months_around(local: Timestamp, count: i32) -> Option<(Timestamp, Timestamp)> {
    let date = Offset::UTC.to_datetime(jiff::Timestamp::from_millisecond(local.0).ok()?);
    let first = (i32::from(date.year()) * 12 + i32::from(date.month()) - 1).div_euclid(count) * count;
    let midnight = |month: i32| {
        let date =
            Date::new(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as i8 + 1, 1).ok()?;
        Some(Timestamp(Offset::UTC.to_timestamp(date.into()).ok()?.as_millisecond()))
    };
    midnight(first).zip(midnight(first + count))
}

/// Without its zone, which a pattern states once.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.length {
            PeriodLength::Time(length) => length.fmt(f),
            PeriodLength::Weeks(count) => write!(f, "{count}w"),
            PeriodLength::Months(count) => write!(f, "{count}mo"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Period, PeriodLength, Timestamp, Zone};

    const HOUR: PeriodLength = PeriodLength::Time(Duration::seconds(3_600));
    const DAY: PeriodLength = PeriodLength::Time(super::DAY);

    #[test]
    fn periods_follow_the_wall_clock_through_its_changes() {
        for (zone, length, start, end) in [
            ("Europe/Berlin", DAY, "2026-03-29T00:00+01:00", "2026-03-30T00:00+02:00"),
            ("Europe/Berlin", DAY, "2026-10-25T00:00+02:00", "2026-10-26T00:00+01:00"),
            ("Europe/Berlin", HOUR, "2026-03-29T01:00+01:00", "2026-03-29T03:00+02:00"),
            ("Europe/Berlin", HOUR, "2026-10-25T02:00+02:00", "2026-10-25T02:00+01:00"),
            ("Europe/Berlin", HOUR, "2026-10-25T02:00+01:00", "2026-10-25T03:00+01:00"),
            ("Europe/Berlin", PeriodLength::Weeks(1), "2026-03-23T00:00+01:00", "2026-03-30T00:00+02:00"),
            ("Europe/Berlin", PeriodLength::Months(3), "2026-01-01T00:00+01:00", "2026-04-01T00:00+02:00"),
            ("Asia/Kolkata", HOUR, "2026-06-01T09:00+05:30", "2026-06-01T10:00+05:30"),
            // There, one midnight is skipped and another comes twice.
            ("America/Havana", DAY, "2026-03-08T01:00-04:00", "2026-03-09T00:00-04:00"),
            ("America/Havana", DAY, "2026-11-01T00:00-04:00", "2026-11-02T00:00-05:00"),
            ("America/Santiago", DAY, "2026-04-04T00:00-03:00", "2026-04-05T00:00-04:00"),
            ("UTC", PeriodLength::Months(1), "1969-12-01T00:00Z", "1970-01-01T00:00Z"),
        ] {
            let period = Period { length, zone: Zone::new(jiff::tz::TimeZone::get(zone).unwrap()).unwrap() };
            let [start, end] =
                [start, end].map(|text| Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_millisecond()));
            for time in (start.0..end.0).step_by(1_800_000).map(Timestamp).chain([end.previous()]) {
                assert_eq!((period.start(time), period.end(time)), (start, end), "{zone} {period} at {time}");
            }
        }
    }
}
