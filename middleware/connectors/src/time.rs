//! Times as people and devices write them.

use eventloom_model::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};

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

const NOT_A_TIME: &str = "is not a time; write it like 2026-01-31T07:05:00Z, or as Unix seconds";
const NO_SUCH_TIME: &str = "is not on the calendar or the clock; check the day, the month and the hour";
const DAY_OR_MONTH: &str = "may have the day or the month first; write yyyy-mm-dd or dd.mm.yyyy";
const SHORT_YEAR: &str = "has no four-digit year; write yyyy-mm-dd or dd.mm.yyyy";
const TWICE: &str = "occurs twice in the service's zone, as the clocks go back; add an offset such as +01:00";
const NEVER: &str = "never occurs in the service's zone, as the clocks go forward; \
    add an offset such as +01:00, or correct the service's `zone`";
const NO_ZONE: &str = "has no offset, and the service's zone is unknown; \
    set its `zone` to a name such as Europe/Copenhagen";
const BAD_OFFSET: &str = "does not end in a known offset; write Z or an offset such as +01:00, \
    or leave it out and set the service's `zone`";
const OUT_OF_RANGE: &str = "is outside the years 0001 to 9999; a number must be Unix seconds or milliseconds";
const ROUNDED: &str = "was rounded by a spreadsheet; format the column as a whole number and save it again";

const YEARS_1_TO_9999: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;
/// A larger number is in milliseconds.
const MAX_SECONDS: f64 = 1e11;
/// Units of a count since 1970, in nanoseconds.
const COUNTS: [(&str, i128); 4] = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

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
pub(crate) fn parse(text: &str, zone: &Zone) -> Parsed<Timestamp> {
    let milliseconds = match quick(text) {
        Some(written) => instant(written, zone)?,
        None => match epoch(text) {
            Some(milliseconds) => milliseconds?,
            None => instant(general(text)?, zone)?,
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
    let milliseconds = if number.abs() > MAX_SECONDS {
        number.floor()
    } else {
        // Rounding to microseconds first undoes the error of the binary fraction.
        number.floor() * 1e3 + (((number - number.floor()) * 1e6).round() / 1e3).floor()
    };
    Some(Ok(milliseconds as i64))
}

fn general(text: &str) -> Parsed<Written> {
    let mut cursor = Cursor(text);
    let date = cursor.date()?;
    cursor.skip(&[' ', ',', '\u{A0}', 'T', 't', '_']);
    cursor.eat("at ");
    if cursor.0.is_empty() {
        return Ok((date.to_datetime(Time::midnight()), None));
    }
    let local = cursor.clock(date)?;
    if cursor.0.is_empty() {
        return Ok((local, None));
    }
    let offset = cursor.offset().ok_or(BAD_OFFSET)?;
    // A zone's name after an offset adds nothing.
    let rest = cursor.0.trim_start();
    let bracketed = rest.starts_with(['[', '(']) && rest.ends_with([']', ')']);
    let abbreviation = rest.bytes().all(|byte| byte.is_ascii_uppercase()) && !matches!(rest.len(), 1 | 2);
    if bracketed || abbreviation { Ok((local, Some(offset))) } else { Err(BAD_OFFSET) }
}

/// The place, from 1, of the name that starts with `word`.
fn place_among(names: &str, word: &str) -> Option<i8> {
    let fits =
        |name: &str| word.len() >= 3 && name.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word));
    names.split(' ').position(fits).map(|at| at as i8 + 1)
}

/// One or two digits.
fn small(digits: &str) -> Parsed<i8> {
    digits.parse().ok().filter(|_| digits.len() <= 2).ok_or(NOT_A_TIME)
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take(&mut self, most: usize, test: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.bytes().take(most).take_while(test).count());
        self.0 = rest;
        taken
    }

    fn digits(&mut self, most: usize) -> &'a str {
        self.take(most, u8::is_ascii_digit)
    }

    fn skip(&mut self, marks: &[char]) {
        self.0 = self.0.trim_start_matches(marks);
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    /// A number or a word of a date.
    fn part(&mut self) -> &'a str {
        self.skip(&[' ', ',', '.', '/', '-']);
        match self.digits(usize::MAX) {
            "" => self.take(usize::MAX, u8::is_ascii_alphabetic),
            digits => {
                let _ordinal = ["st", "nd", "rd", "th"].iter().any(|suffix| self.eat(suffix));
                digits
            }
        }
    }

    fn date(&mut self) -> Parsed<Date> {
        if !self.0.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err(NOT_A_TIME);
        }
        let mut first = self.part();
        if place_among(WEEKDAYS, first).is_some() {
            first = self.part();
        }
        let dotted = self.0.starts_with('.');
        let [first, second, third] = match first.len() {
            8 if first.as_bytes()[0].is_ascii_digit() => [&first[..4], &first[4..6], &first[6..]],
            _ => [first, self.part(), self.part()],
        };
        let month = |part| small(part).or_else(|_| place_among(MONTHS, part).ok_or(NOT_A_TIME));
        let (year, month, day) = match (small(first), small(second)) {
            _ if first.len() == 4 && month(first).is_err() => (first, month(second)?, small(third)?),
            (Err(_), day) => (third, month(first)?, day?),
            (Ok(day), Err(_)) => (third, month(second)?, day),
            (Ok(a), Ok(b)) if dotted || a > 12 || a == b => (third, b, a),
            (Ok(a), Ok(b)) if b > 12 => (third, a, b),
            _ if third.len() == 4 => return Err(DAY_OR_MONTH),
            _ => return Err(small(third).map_or(NOT_A_TIME, |_| SHORT_YEAR)),
        };
        match year.parse::<u32>() {
            Ok(number) if year.len() == 4 => Date::new(number as i16, month, day).map_err(|_| NO_SUCH_TIME),
            Ok(_) => Err(SHORT_YEAR),
            Err(_) => Err(NOT_A_TIME),
        }
    }

    fn clock(&mut self, date: Date) -> Parsed<DateTime> {
        let mut hour = small(self.digits(2))?;
        let mark = [":", "."].into_iter().find(|mark| self.eat(mark)).unwrap_or_default();
        let pair = |digits: &str| if digits.len() == 2 { small(digits) } else { Err(NOT_A_TIME) };
        let minute = pair(self.digits(2))?;
        let (mut second, mut milliseconds) = (0, 0);
        if self.eat(mark) && self.0.starts_with(|c: char| c.is_ascii_digit()) {
            second = pair(self.digits(2))?;
            if self.eat(".") || self.eat(",") {
                let digits = self.digits(usize::MAX).bytes().chain([b'0'; 3]).take(3);
                milliseconds = digits.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
            }
        }
        self.skip(&[' ', '\u{A0}', '\u{202F}']);
        if let Some(half) = ["am", "a.m.", "pm", "p.m."].into_iter().find(|half| self.eat(half)) {
            if !(1..=12).contains(&hour) {
                return Err(NO_SUCH_TIME);
            }
            hour = hour % 12 + if half.starts_with('p') { 12 } else { 0 };
            self.skip(&[' ']);
        }
        let local = match (hour, minute, second, milliseconds) {
            (24, 0, 0, 0) => date.tomorrow().map(|next| next.to_datetime(Time::midnight())),
            // Unix time has no leap second.
            _ => Time::new(hour, minute, second - i8::from(second == 60), milliseconds * 1_000_000)
                .map(|time| date.to_datetime(time)),
        };
        local.map_err(|_| NO_SUCH_TIME)
    }

    /// In seconds east of UTC.
    fn offset(&mut self) -> Option<i32> {
        let utc = self.eat("Z") || self.eat("UTC") || self.eat("GMT");
        if utc {
            self.skip(&[' ']);
        }
        let Some(sign) = ["+", "-", "−"].into_iter().find(|sign| self.eat(sign)) else {
            return utc.then_some(0);
        };
        let hours = self.digits(2);
        let colon = self.eat(":");
        let minutes = match self.digits(2) {
            "" if !colon => 0,
            digits => small(digits).ok().filter(|minutes| digits.len() == 2 && *minutes < 60)?,
        };
        let hours = small(hours).ok().filter(|hours| *hours < 24)?;
        Some((i32::from(hours) * 60 + i32::from(minutes)) * if sign == "+" { 60 } else { -60 })
    }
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
            assert_eq!(parse(&text, &Zone::Unknown), Ok(Timestamp(milliseconds)), "{text}");
            for text in [text.clone(), text.replace('T', " ").replace('Z', "")] {
                assert_eq!(quick(&text).ok_or(""), general(&text), "{text}");
                let mut damaged = text.into_bytes();
                damaged[step as usize % 19] = b"0369:-x"[step as usize % 7];
                let damaged = String::from_utf8(damaged).unwrap();
                assert!(quick(&damaged).is_none_or(|found| Ok(found) == general(&damaged)), "{damaged}");
            }
        }
    }
}
