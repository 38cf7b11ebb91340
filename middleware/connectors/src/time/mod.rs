//! Times as people and devices write them.

mod clock;
mod column;
mod count;
mod evidence;
mod written;
mod zone;

use eventloom_model::{BadInput, DateOrder, Name, Timestamp};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use crate::spelling::shown;
use crate::typography;
use written::{general, small};

pub(crate) use column::TimeColumn;
pub(crate) use evidence::Evidence;
pub(crate) use zone::{StatedZone, Zone, stated_zone};

/// The error is a cause and its remedy, worded to follow the value.
type Parsed<T> = Result<T, &'static str>;

const OUT_OF_RANGE: &str = "is outside the years 0001 to 9999; \
    for a count in another unit than seconds or milliseconds, set the service's `time_format` to `us` or `ns`";
const DATE_OR_SECONDS: &str = "may be a date or Unix seconds; \
    for a date set the service's `date_order` to `ymd`, and for seconds add `.0`";
const OTHER_FORMAT: &str =
    "does not fit the time format of the mapping or the service; correct the time or the format";

/// The format of a spreadsheet's count of days.
const SPREADSHEET: &str = "spreadsheet";
const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// How a service or a mapping says that its times are written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conventions {
    pub zone: Option<Zone>,
    pub order: Option<DateOrder>,
    /// A pattern of `strptime`; `s`, `ms`, `us` or `ns` for a count since 1970; or [`SPREADSHEET`].
    pub format: Option<Name>,
}

/// A time as it is written, before a zone is applied.
#[derive(Clone, Copy)]
enum Stamp {
    /// In milliseconds since 1970.
    Instant(i64),
    Local(DateTime),
}

/// What the clock showed, and the offset if one was written.
type Written = (DateTime, Option<i32>);

impl Conventions {
    /// Parses a time. Digits beyond the millisecond are dropped.
    pub(crate) fn parse(&self, text: &str) -> Parsed<Timestamp> {
        self.stamp(text)?.in_zone(self.zone())
    }

    #[inline]
    fn zone(&self) -> &Zone {
        static UTC: Zone = Zone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }

    fn stamp(&self, text: &str) -> Parsed<Stamp> {
        self.stamp_in_order(text, None)
    }

    /// `order` is that of a heading, which counts before the service's.
    #[inline]
    fn stamp_in_order(&self, text: &str, order: Option<DateOrder>) -> Parsed<Stamp> {
        match (quick(text), &self.format) {
            (Some(written), None) => Ok(written.into()),
            (None, None) => unformatted(text, order.or(self.order)),
            // Our own times are always understood, since `replay` sends them.
            (own, Some(format)) => formatted(text, format)
                .or_else(|complaint| own.filter(|own| own.1.is_some()).map(Stamp::from).ok_or(complaint)),
        }
    }
}

impl Stamp {
    /// A time of day such as `7:05 PM` or `0705` on a date.
    fn on(date: Date, clock: &str) -> Parsed<Self> {
        if clock.is_empty() {
            return Err("has no time of day; fill it in");
        }
        if let Some(time) = time_of_day_cell(clock) {
            return Ok(Self::Local(date.to_datetime(time)));
        }
        // Loggers write 07:05 as the number 705.
        let padding =
            if clock.len() == 3 && clock.bytes().all(|byte| byte.is_ascii_digit()) { "0" } else { "" };
        unformatted(&format!("{date} {padding}{clock}"), None)
    }

    /// For a time on the twelve-hour clock whose `AM` or `PM` stands apart.
    fn in_half_of_day(self, half: &str) -> Self {
        let Self::Local(local) = self else { return self };
        let hour = match half.chars().next() {
            Some('a' | 'A') => local.hour() % 12,
            Some('p' | 'P') => local.hour() % 12 + 12,
            _ => return self,
        };
        local.with().hour(hour).build().map_or(self, Self::Local)
    }

    #[inline]
    fn is_midnight(self) -> bool {
        matches!(self, Self::Local(local) if local.time() == Time::midnight())
    }

    /// Whether it lies on the day from which Unix or a spreadsheet counts, as a time of day alone does.
    #[inline]
    fn is_on_day_zero(self) -> bool {
        match self {
            Self::Instant(milliseconds) => (0..1_000).contains(&milliseconds),
            Self::Local(local) => (1899..=1904).contains(&local.year()),
        }
    }

    #[inline]
    fn in_zone(self, zone: &Zone) -> Parsed<Timestamp> {
        let milliseconds = match self {
            Self::Instant(milliseconds) => milliseconds,
            Self::Local(local) => since_1970(local, zone.offset_at(local)?),
        };
        if YEARS_1_TO_9999.contains(&milliseconds) { Ok(Timestamp(milliseconds)) } else { Err(OUT_OF_RANGE) }
    }
}

impl From<Written> for Stamp {
    #[inline]
    fn from((local, offset): Written) -> Self {
        offset.map_or(Self::Local(local), |offset| Self::Instant(since_1970(local, offset)))
    }
}

#[inline]
fn since_1970(local: DateTime, offset: i32) -> i64 {
    local.duration_since(EPOCH).as_millis() as i64 - i64::from(offset) * 1_000
}

/// A time of day as a spreadsheet saves it without its format: as a share of a day, or on its day zero.
fn time_of_day_cell(text: &str) -> Option<Time> {
    let stamp = match count::number(&text.replace(',', ".")) {
        // `0.30` is as likely to be half past midnight.
        Some(0.0..1.0) if count::decimals(text) != 2 => {
            Stamp::Local(count::days(&text.replace(',', "."))?.ok()?)
        }
        Some(_) => return None,
        None => general(text, None).ok()?.into(),
    };
    if let (Stamp::Local(local), true) = (stamp, stamp.is_on_day_zero()) { Some(local.time()) } else { None }
}

fn unformatted(text: &str, order: Option<DateOrder>) -> Parsed<Stamp> {
    match (compact(text), count::guessed(text)) {
        (Some(_), _) if text.len() == 8 && order != Some(DateOrder::YearFirst) => Err(DATE_OR_SECONDS),
        (Some(written), _) => Ok(written.into()),
        (None, Some(milliseconds)) => milliseconds.map(Stamp::Instant),
        (None, None) if text.is_ascii() => general(text, order).map(Stamp::from),
        (None, None) => {
            general(&text.chars().map(typography::plain).collect::<String>(), order).map(Stamp::from)
        }
    }
}

fn formatted(text: &str, format: &str) -> Parsed<Stamp> {
    if format == SPREADSHEET {
        return count::days(text).ok_or(OTHER_FORMAT)?.map(Stamp::Local);
    }
    if let Some(nanoseconds) = count::unit(format) {
        return count::in_unit(text, nanoseconds).ok_or(OTHER_FORMAT)?.map(Stamp::Instant);
    }
    let parts = jiff::fmt::strtime::parse(format, text).map_err(|_| OTHER_FORMAT)?;
    match parts.to_timestamp() {
        Ok(time) => Ok(Stamp::Instant(time.as_millisecond())),
        Err(_) => parts.to_datetime().map(Stamp::Local).map_err(|_| OTHER_FORMAT),
    }
}

/// A format must be able to read back a time that is written in it, to the day at least.
pub(crate) fn check_format(format: &str) -> Result<(), BadInput> {
    let sample = DateTime::constant(2026, 11, 23, 15, 4, 5, 0).to_zoned_datetime(TimeZone::UTC);
    let written = sample.and_then(|sample| jiff::fmt::strtime::format(format, &sample));
    let is_count = format == SPREADSHEET || count::unit(format).is_some();
    if is_count || written.is_ok_and(|text| formatted(&text, format).is_ok()) {
        return Ok(());
    }
    Err(BadInput::new(
        format!("the time format `{}` does not give a date", shown(format)),
        "write it like %d/%m/%Y %H:%M:%S; or s, ms, us or ns for a count since 1970; or spreadsheet",
    ))
}

/// The order in a heading's note such as `dd/mm/yyyy`.
pub(crate) fn stated_order(note: &str) -> Option<DateOrder> {
    let letters: String = note.chars().filter(char::is_ascii_alphabetic).take(8).collect();
    let orders = [
        ("ddmmyy", DateOrder::DayFirst),
        ("mmddyy", DateOrder::MonthFirst),
        ("yymmdd", DateOrder::YearFirst),
    ];
    orders.into_iter().find(|(form, _)| letters.to_ascii_lowercase().contains(form)).map(|(_, order)| order)
}

/// Whether it is a date with a four-digit year, in any order, and perhaps with a time.
pub(crate) fn has_date(text: &str) -> bool {
    let has_year = || text.split(|c: char| !c.is_ascii_digit()).any(|part| part.len() == 4 && part >= "1970");
    let is_in = |order| general(text, Some(order)).is_ok();
    text.len() >= "1/1/2026".len()
        && has_year()
        && (is_in(DateOrder::DayFirst) || is_in(DateOrder::MonthFirst))
}

fn is_time_of_day(text: &str) -> bool {
    let has_minutes = |rest: &str| rest.get(..2).is_some_and(|minutes| small(minutes).is_ok());
    // A device's address such as 00:1A:2B:3C:4D:5E has more colons.
    text.split_once(':').is_some_and(|(hour, rest)| small(hour).is_ok() && has_minutes(rest))
        && text.matches(':').count() <= 3
}

/// `yyyy-mm-ddThh:mm:ss`, perhaps with milliseconds and `Z`.
#[inline]
fn quick(text: &str) -> Option<Written> {
    let (head, tail) = text.as_bytes().split_first_chunk::<19>()?;
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = head else {
        return None;
    };
    let digit = |byte: u8| byte.is_ascii_digit().then(|| (byte - b'0') as i8);
    let pair = |at: usize| Some(digit(head[at])? * 10 + digit(head[at + 1])?);
    let (fraction, offset) = tail.strip_suffix(b"Z").map_or((tail, None), |rest| (rest, Some(0)));
    let milliseconds = match *fraction {
        [] => 0,
        [b'.', a, b, c] => i32::from(digit(a)? * 10 + digit(b)?) * 10 + i32::from(digit(c)?),
        _ => return None,
    };
    let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
    let local =
        DateTime::new(year, pair(5)?, pair(8)?, pair(11)?, pair(14)?, pair(17)?, milliseconds * 1_000_000);
    Some((local.ok()?, offset))
}

/// `yyyymmdd`, perhaps with `hhmm` or `hhmmss`. As Unix time the longer two would lie in 1976 and after 2600.
fn compact(text: &str) -> Option<Written> {
    let fits = matches!(text.len(), 8 | 12 | 14) && text.starts_with("20");
    (fits && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| general(&format!("{} {}", &text[..8], &text[8..]), None).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_path_agrees_with_the_general_one_and_with_jiff() {
        let nowhere = Conventions { zone: Some(Zone::Unknown), ..Conventions::default() };
        for step in 0..20_000 {
            let milliseconds = YEARS_1_TO_9999.start + step * 15_776_543_217;
            let milliseconds = milliseconds - if step % 2 == 0 { milliseconds.rem_euclid(1_000) } else { 0 };
            let text = Timestamp(milliseconds).to_string();
            assert_eq!(nowhere.parse(&text), Ok(Timestamp(milliseconds)), "{text}");
            for text in [text.clone(), text.replace('T', " ").replace('Z', "")] {
                assert_eq!(quick(&text).ok_or(""), general(&text, None), "{text}");
                let mut damaged = text.into_bytes();
                damaged[step as usize % 19] = b"0369:-x"[step as usize % 7];
                let damaged = String::from_utf8(damaged).unwrap();
                assert!(
                    quick(&damaged).is_none_or(|found| Ok(found) == general(&damaged, None)),
                    "{damaged}"
                );
            }
        }
    }
}
