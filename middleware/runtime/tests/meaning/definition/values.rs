//! What a signal's value is at any instant, and what a wall clock shows. Each is worked out afresh from a whole trace.

use eventloom_model::{Feature, Period, PeriodLength, Schedule, Signal};
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::Row;
use crate::generated::TIMES;

pub const HOUR: i64 = 3_600_000;
/// The features whose services send regularly, each with its period and its silence limit. All others send on change.
pub const PERIODIC: [(&str, i64, i64); 3] = [("p", 3, 9), ("q", 2, 5), ("hourly", HOUR, 3 * HOUR)];
/// Clocks change, and generated schedules begin and end, only at multiples of this.
const QUARTER: i64 = HOUR / 4;

/// Whether a schedule holds on a day at a minute.
type Holds = fn(Weekday, i32) -> bool;

pub const SCHEDULES: [(&str, Holds); 4] = [
    ("mon-fri 08:00-18:00", |day, minute| day.to_monday_zero_offset() < 5 && (480..1_080).contains(&minute)),
    ("00:00-07:00, 20:00-24:00", |_, minute| !(420..1_200).contains(&minute)),
    ("sat-sun 00:00-24:00", |day, _| day.to_monday_zero_offset() >= 5),
    ("sun 02:30-02:45", |day, minute| day == Weekday::Sunday && (150..165).contains(&minute)),
];

pub fn is_of(row: &Row, signal: &Signal) -> bool {
    matches!(&signal.feature, Feature::Named(name) if **name == *row.feature)
}

pub fn lifetime(signal: &Signal) -> Option<(i64, i64)> {
    let own = PERIODIC.iter().find(|(feature, ..)| signal.feature == Feature::Named((*feature).into()));
    own.map(|(_, period, limit)| (*period, *limit))
}

pub fn value(signal: &Signal, trace: &[Row], time: i64) -> Option<f64> {
    let mut own = trace.iter().filter(|row| is_of(row, signal));
    let last = own.clone().rfind(|row| row.time <= time).filter(|row| !row.is_down())?;
    let lasts = lifetime(signal).is_none_or(|(period, limit)| {
        time <= last.time + period || own.any(|next| next.time > time && next.time <= last.time + limit)
    });
    lasts.then_some(last.value)
}

/// None before the node has begun.
pub fn is_silent(signal: &Signal, trace: &[Row], time: i64) -> Option<bool> {
    let last = trace.iter().rfind(|row| is_of(row, signal) && row.time <= time);
    (time >= *TIMES.start()).then(|| match (last, lifetime(signal)) {
        (_, Some((_, limit))) => time > last.map_or(*TIMES.start(), |row| row.time) + limit,
        (last, None) => last.is_none_or(Row::is_down),
    })
}

/// Every instant up to `until` at which any of that may change for these signals, or a schedule may.
pub fn turning_points(signals: &[&Signal], trace: &[Row], until: i64) -> Vec<i64> {
    let mut times = vec![*TIMES.start()];
    for signal in signals {
        let (period, limit) = lifetime(signal).unwrap_or((-1, -1));
        let own = trace.iter().filter(|row| is_of(row, signal)).map(|row| row.time).chain([*TIMES.start()]);
        times.extend(own.flat_map(|time| [time, time + period + 1, time + limit + 1]));
    }
    times.extend((trace[0].time.div_euclid(QUARTER)..=until / QUARTER).map(|quarter| quarter * QUARTER));
    times.retain(|time| *time <= until);
    times.sort_unstable();
    times.dedup();
    times
}

fn local(zone: &str, time: i64) -> ZonedDateTime {
    Timestamp::from_millisecond(time).unwrap().to_zoned_datetime(TimeZone::get(zone).unwrap())
}

pub fn is_during(schedule: &Schedule, time: i64) -> bool {
    let (_, holds) =
        SCHEDULES.iter().find(|(text, _)| *text == schedule.to_string()).expect("a known schedule");
    let now = local(schedule.zone.name(), time);
    holds(now.weekday(), i32::from(now.hour()) * 60 + i32::from(now.minute()))
}

/// The start and end of the period that holds an instant.
pub fn period_of(period: Period, time: i64) -> (i64, i64) {
    let name = |time| {
        let now = local(period.zone.name(), time);
        match period.length {
            PeriodLength::Time(length) if length.0 == HOUR => format!("{}", now.strftime("%F %H %z")),
            PeriodLength::Time(length) => {
                format!("{} {}", now.date(), i64::from(now.hour()) * HOUR / length.0)
            }
            PeriodLength::Weeks(_) => format!("{}", now.strftime("%G %V")),
            PeriodLength::Months(_) => format!("{}", now.strftime("%Y %m")),
        }
    };
    if let Some(length) = period.as_duration() {
        return (time - time.rem_euclid(length.0), time - time.rem_euclid(length.0) + length.0);
    }
    let (quarter, own) = (time - time.rem_euclid(QUARTER), name(time));
    let edge =
        |step: i64| (1..).map(|count| quarter + count * step).find(|other| name(*other) != own).unwrap();
    (edge(-QUARTER) + QUARTER, edge(QUARTER))
}
