//! Times as people and devices write them.

mod written;

use eventloom_model::{DateOrder, Timestamp};
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::typography;
use written::{Cursor, general, small};

/// Where a time without an offset was taken.
#[derive(Clone, Debug)]
pub(crate) enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(TimeZone),
    /// The service names a zone that does not exist here.
    Unknown,
}

/// A cause and its remedy, worded to follow the value.
type Parsed<T> = Result<T, &'static str>;

const TWICE: &str = "occurs twice in the service's zone, as the clocks go back; \
    add an offset such as +01:00, or set the service's `zone` to the offset that its clock keeps";
const NEVER: &str = "never occurs in the service's zone, as the clocks go forward; \
    add an offset such as +01:00, or set the service's `zone` to the offset that its clock keeps";
const NO_ZONE: &str = "has no offset, and the service's zone is unknown; \
    set its `zone` to a name such as Europe/Copenhagen";
const OUT_OF_RANGE: &str = "is outside the years 0001 to 9999; a number must be Unix seconds or milliseconds";
const ROUNDED: &str = "was rounded by a spreadsheet; format the column as a whole number and save it again";
const DATE_OR_SECONDS: &str = "may be a date or Unix seconds; \
    for a date set the service's `date_order` to `ymd`, and for seconds add `.0`";
const DAY_NUMBER: &str = "looks like a spreadsheet's count of days; \
    format the column as a date and save it again, or give seconds three decimals";

const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;
/// A larger number is in milliseconds.
const MAX_SECONDS: f64 = 1e11;
/// Units of a count since 1970, in nanoseconds.
const COUNTS: [(&str, i128); 4] = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);

    /// From an IANA name or an offset.
    pub(crate) fn new(name: &str) -> Self {
        let mut cursor = Cursor(name);
        match cursor.offset() {
            Some(seconds) if cursor.0.is_empty() => Self::Fixed(seconds),
            _ => {
                TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map_or(Self::Unknown, Self::Named)
            }
        }
    }

    #[inline]
    fn offset_at(&self, local: DateTime) -> Parsed<i32> {
        match self {
            Self::Fixed(seconds) => Ok(*seconds),
            Self::Named(zone) => match zone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => Ok(offset.seconds()),
                AmbiguousOffset::Fold { .. } => Err(TWICE),
                AmbiguousOffset::Gap { .. } => Err(NEVER),
            },
            Self::Unknown => Err(NO_ZONE),
        }
    }
}

/// Digits beyond the millisecond are dropped.
#[inline]
pub(crate) fn parse(text: &str, zone: &Zone, order: Option<DateOrder>) -> Parsed<Timestamp> {
    let milliseconds = match quick(text) {
        Some(written) => instant(written, zone)?,
        None => match (compact(text), epoch(text)) {
            (Some(_), _) if text.len() == 8 && order != Some(DateOrder::YearFirst) => {
                return Err(DATE_OR_SECONDS);
            }
            (Some(written), _) => instant(written, zone)?,
            (None, Some(milliseconds)) => milliseconds?,
            (None, None) if text.is_ascii() => instant(general(text, order)?, zone)?,
            (None, None) => {
                instant(general(&text.chars().map(typography::plain).collect::<String>(), order)?, zone)?
            }
        },
    };
    if YEARS_1_TO_9999.contains(&milliseconds) { Ok(Timestamp(milliseconds)) } else { Err(OUT_OF_RANGE) }
}

/// By a pattern of `strptime`, or `s`, `ms`, `us` or `ns` for a count since 1970.
pub(crate) fn parse_as(text: &str, format: &str, zone: &Zone) -> Parsed<Timestamp> {
    const UNLIKE: &str = "does not fit the mapping's time format; correct the one or the other";
    let milliseconds = if let Some((_, nanoseconds)) = COUNTS.iter().find(|(unit, _)| *unit == format) {
        let whole = text.parse::<i64>().ok().map(|count| i128::from(count) * nanoseconds / 1_000_000);
        let fractional = || text.parse::<f64>().ok().filter(|count| count.is_finite());
        let count = whole.or_else(|| Some((fractional()? * *nanoseconds as f64 / 1e6).round() as i128));
        i64::try_from(count.ok_or(UNLIKE)?).map_err(|_| OUT_OF_RANGE)?
    } else {
        let parts = jiff::fmt::strtime::parse(format, text).map_err(|_| UNLIKE)?;
        match parts.to_timestamp() {
            Ok(time) => time.as_millisecond(),
            Err(_) => instant((parts.to_datetime().map_err(|_| UNLIKE)?, None), zone)?,
        }
    };
    if YEARS_1_TO_9999.contains(&milliseconds) { Ok(Timestamp(milliseconds)) } else { Err(OUT_OF_RANGE) }
}

/// Whether [`parse_as`] can read back a time that is written in this format, to the day at least.
pub(crate) fn is_format(format: &str) -> bool {
    let sample = DateTime::constant(2026, 11, 23, 15, 4, 5, 0).to_zoned_datetime(TimeZone::UTC);
    let written = sample.and_then(|sample| jiff::fmt::strtime::format(format, &sample));
    COUNTS.iter().any(|(unit, _)| *unit == format)
        || written.is_ok_and(|text| parse_as(&text, format, &Zone::UTC).is_ok())
}

pub(crate) fn is_time_of_day(text: &str) -> bool {
    text.split_once(':').is_some_and(|(hour, _)| small(hour).is_ok())
}

/// What the clock showed, and the offset if one was written.
type Written = (DateTime, Option<i32>);

#[inline]
fn instant((local, offset): Written, zone: &Zone) -> Parsed<i64> {
    let offset = offset.map_or_else(|| zone.offset_at(local), Ok)?;
    Ok(local.duration_since(EPOCH).as_millis() as i64 - i64::from(offset) * 1_000)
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

/// Whether it is a time from 2015 to 2039 as a spreadsheet keeps it: in days, to five decimals or to the second.
fn is_day_number(text: &str, number: f64) -> bool {
    let decimals = || text.rsplit_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len());
    let is_on_a_second = || {
        let seconds = number.fract() * 86_400.0;
        (seconds - seconds.round()).abs() < 1e-4 + 43_200.0 / 10f64.powi(decimals().min(20) as i32)
    };
    (42_005.0..51_136.0).contains(&number) && (decimals() == 5 || (decimals() > 6 && is_on_a_second()))
}

fn epoch(text: &str) -> Option<Parsed<i64>> {
    let number = text.parse::<f64>().ok().or_else(|| {
        let (whole, fraction) = text.split_once(',')?;
        // 1,234 may be thousands, but 1767225600,234 may not.
        (whole.len() > 3 || fraction.contains('E')).then(|| format!("{whole}.{fraction}").parse().ok())?
    });
    let number = number.filter(|number| number.is_finite())?;
    if text.len() <= "1.76723E+12".len() && text.contains("E+") {
        return Some(Err(ROUNDED));
    }
    if is_day_number(text, number) {
        return Some(Err(DAY_NUMBER));
    }
    let milliseconds = if number.abs() > MAX_SECONDS {
        number.floor()
    } else {
        // Rounding to microseconds first undoes the error of the binary fraction.
        number.floor() * 1e3 + (((number - number.floor()) * 1e6).round() / 1e3).floor()
    };
    Some(Ok(milliseconds as i64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_path_agrees_with_the_general_one_and_with_jiff() {
        for step in 0..20_000 {
            let milliseconds = YEARS_1_TO_9999.start + step * 15_776_543_217;
            let milliseconds = milliseconds - if step % 2 == 0 { milliseconds.rem_euclid(1_000) } else { 0 };
            let text = Timestamp(milliseconds).to_string();
            assert_eq!(parse(&text, &Zone::Unknown, None), Ok(Timestamp(milliseconds)), "{text}");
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
