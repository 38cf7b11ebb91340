//! The `zone` clause, and the hours of `during`.

use std::ops::Range;

use eventloom_model::{Duration, Expr, Pattern, Period, PeriodLength, Schedule, Timestamp, Window, Zone};
use jiff::fmt::temporal::DateTimeParser;

use crate::cursor::{Cursor, Parsed, leading};
use crate::{hint, name};

const ZONE_FORM: &str = "write an IANA name in quotes, as in zone \"Europe/Berlin\"";
const HOURS_FORM: &str = "write days, hours or both, as in during(\"mon-fri 08:00-18:00, sat 09:00-13:00\")";
const DAY: Duration = Duration::seconds(86_400);

/// A `zone` clause, with its place in the text.
pub struct ZoneClause(Zone, Range<usize>);

impl ZoneClause {
    /// Parses the clause. The cursor is after the keyword, which begins at `start`.
    pub fn parse(cursor: &mut Cursor, start: usize) -> Parsed<Self> {
        if !name::is_at_quote(cursor) {
            return Err(cursor.expected("a time zone", ZONE_FORM));
        }
        let (quote, name) = (cursor.position(), name::quoted(cursor)?);
        let Some(zone) = DateTimeParser::new().parse_time_zone(name.trim()).ok().and_then(Zone::new) else {
            let known: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
            let is_city = |known: &&String| {
                known.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(&name))
            };
            let remedy = known.iter().find(is_city).map(|known| format!("did you mean `{known}`?"));
            let remedy = remedy.or_else(|| hint::near(&name, known.iter().map(String::as_str)));
            let cause = format!("{} is not in this system's time zone database", hint::shown(&name));
            return Err(cursor.refuse(quote, cause, remedy.as_deref().unwrap_or(ZONE_FORM)));
        };
        Ok(Self(zone, cursor.since(start)))
    }

    /// Applies the zone to a pattern's periods and schedules.
    pub fn apply(&self, cursor: &Cursor, pattern: &mut Pattern) -> Parsed<()> {
        let (zone, mut misfit) = (self.0, None);
        pattern.visit_conditions_mut(&mut |condition| {
            condition.visit_mut(&mut |node| {
                if let Expr::During(schedule) = node {
                    schedule.zone = zone;
                }
                let Some(window) = node.window_mut() else { return };
                match *window {
                    Window::SinceStartOf(period) => *window = Window::SinceStartOf(Period { zone, ..period }),
                    Window::Calendar(period) => *window = Window::per(Period { zone, ..period }),
                    Window::Hopping { length, step } if length == step => {
                        *window = Window::per(Period { zone, length: PeriodLength::Time(length) });
                    }
                    Window::Hopping { step, .. } if !keeps_step(zone, step) => misfit = Some(*window),
                    _ => {}
                }
            });
        });
        misfit.map_or(Ok(()), |window| {
            let cause = format!("`{window}` steps by UTC, and its steps are not those of {zone}");
            Err(cursor.refuse_span(self.1.clone(), cause, "use `per`, or a shorter step such as `every 15m`"))
        })
    }
}

/// Whether a zone's clocks show a multiple of the step whenever UTC does, in either half of the year.
fn keeps_step(zone: Zone, step: Duration) -> bool {
    const JANUARY_AND_JULY: [Timestamp; 2] = [Timestamp(1_767_225_600_000), Timestamp(1_782_864_000_000)];
    JANUARY_AND_JULY.iter().all(|time| zone.offset(*time).0 % step.0 == 0)
}

/// What stands between the brackets of `during`.
pub fn schedule(cursor: &mut Cursor) -> Parsed<Schedule> {
    let start = cursor.position();
    if !name::is_at_quote(cursor) {
        return Err(cursor.expected("days and hours in quotes", HOURS_FORM));
    }
    let text = name::quoted(cursor)?.to_lowercase().replace(['–', '−'], "-");
    let parts: Vec<_> = text.split(',').collect();
    let is_one_day = |part: &str| day(leading(part, |c| !c.is_whitespace() && !c.is_ascii_digit())).is_some();
    let has_hours = |part: &str| part.contains(|c: char| c.is_ascii_digit());
    let is_list = |pair: &[&str]| day(pair[0].trim()).is_some() && is_one_day(pair[1]) && has_hours(pair[1]);
    if parts.windows(2).any(is_list) {
        let remedy = "give each day its hours, as in \"mon 08:00-12:00, wed 08:00-12:00\"";
        return Err(cursor.refuse(
            start,
            "it is not clear whether these hours apply to the day before the comma",
            remedy,
        ));
    }
    let spans: Result<Vec<_>, _> = parts.into_iter().map(span).collect();
    let spans = spans.map_err(|cause| cursor.refuse(start, cause, HOURS_FORM))?;
    Ok(Schedule::new(
        spans.into_iter().flat_map(|(days, times)| days.map(move |day| (day % 7, times.clone()))),
    ))
}

/// Its days, which may count on into the next week, and its times, which may end on the next day.
fn span(text: &str) -> Result<(Range<usize>, Range<Duration>), String> {
    let (days, hours) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
    let (days, hours) = (days.trim(), hours.trim());
    let named = |name: &str| {
        day(name.trim()).ok_or_else(|| format!("{} is not a day of the week", hint::shown(name.trim())))
    };
    let days = match days.split_once('-').unwrap_or((days, days)) {
        ("", "") if hours.is_empty() => return Err("a span has neither days nor hours".into()),
        ("", "") => 0..7,
        (first, last) => {
            let (first, last) = (named(first)?, named(last)?);
            first..if last < first { last + 8 } else { last + 1 }
        }
    };
    if hours.is_empty() {
        return Ok((days, Duration::ZERO..DAY));
    }
    match hours.split_once('-').and_then(|(start, end)| clock(start).zip(clock(end))) {
        Some((start, end)) if start == end => {
            Err(format!("{} starts and ends at the same time", hint::shown(hours)))
        }
        Some((start, end)) => Ok((days, start..if end < start { end + DAY } else { end })),
        None => Err(format!("{} is not a start and an end on a 24-hour clock", hint::shown(hours))),
    }
}

fn day(name: &str) -> Option<usize> {
    Schedule::DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(name))
}

/// Parses a time of day: `8`, `08:30` or `08:30:15`, up to `24:00`.
fn clock(text: &str) -> Option<Duration> {
    let fields: Vec<u8> =
        text.trim().split([':', '.']).map(|field| field.parse().ok()).collect::<Option<_>>()?;
    let seconds = fields.iter().zip([3_600, 60, 1]).map(|(field, size)| i64::from(*field) * size).sum();
    let is_valid = fields.len() <= 3 && fields.iter().all(|field| *field < 60);
    Some(Duration::seconds(seconds)).filter(|time| is_valid && *time <= DAY)
}
