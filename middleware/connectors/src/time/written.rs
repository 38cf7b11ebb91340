//! A date and a time of day, in numbers or with English names.

use eventloom_model::DateOrder;
use jiff::civil::{Date, DateTime, Time};

use super::{Parsed, Written};

const NO_SUCH_TIME: &str = "is not a valid date or time of day; check the day, the month and the hour";
const DAY_OR_MONTH: &str =
    "may have the day or the month first; set the service's `date_order` to `dmy` or `mdy`";
const OTHER_ORDER: &str =
    "is not a valid date in the service's `date_order`; correct the date or `date_order`";
const SHORT_YEAR: &str = "has no four-digit year; set the service's `date_order` to `dmy`, `mdy` or `ymd`";
const NOT_A_TIME: &str = "is not a time; write it like 2026-01-31T07:05:00Z or as Unix seconds, \
    or describe it by the service's `time` and `time_format`";
const BAD_OFFSET: &str = "does not end in a known offset; write Z or an offset such as +01:00, \
    or leave it out and set the service's `zone`";
const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

pub(super) fn general(text: &str, order: Option<DateOrder>) -> Parsed<Written> {
    let mut cursor = Cursor(text);
    let date = cursor.date(order)?;
    cursor.skip(&[' ', ',', 'T', 't', '_']);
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
pub(super) fn small(digits: &str) -> Parsed<i8> {
    digits.parse().ok().filter(|_| digits.len() <= 2).ok_or(NOT_A_TIME)
}

/// The text that is still to be read.
pub(super) struct Cursor<'a>(pub &'a str);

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

    fn date(&mut self, order: Option<DateOrder>) -> Parsed<Date> {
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
        let is_year_first = order == Some(DateOrder::YearFirst) && third.len() <= 2;
        let is_stated = small(first).and(small(second)).is_ok() && order.is_some();
        let (year, month, day) = match (small(first), small(second)) {
            _ if first.len() == 4 && month(first).is_err() => (first, month(second)?, small(third)?),
            (Ok(_), _) if is_year_first => (first, month(second)?, small(third)?),
            (Err(_), day) => (third, month(first)?, day?),
            (Ok(day), Err(_)) => (third, month(second)?, day),
            (Ok(a), Ok(b)) if order == Some(DateOrder::DayFirst) => (third, b, a),
            (Ok(a), Ok(b)) if order == Some(DateOrder::MonthFirst) => (third, a, b),
            (Ok(a), Ok(b)) if dotted || a > 12 || a == b => (third, b, a),
            (Ok(a), Ok(b)) if b > 12 => (third, a, b),
            _ if third.len() == 4 => return Err(DAY_OR_MONTH),
            _ => return Err(small(third).map_or(NOT_A_TIME, |_| SHORT_YEAR)),
        };
        let year = match (year.parse::<i16>(), year.len()) {
            (Ok(year), 4) => year,
            // As POSIX reads them.
            (Ok(year), 2) if order.is_some() => year + if year < 69 { 2000 } else { 1900 },
            (Ok(_), 2) => return Err(SHORT_YEAR),
            _ => return Err(NOT_A_TIME),
        };
        Date::new(year, month, day).map_err(|_| if is_stated { OTHER_ORDER } else { NO_SUCH_TIME })
    }

    fn clock(&mut self, date: Date) -> Parsed<DateTime> {
        let mut hour = small(self.digits(2))?;
        let mark = [":", ".", "h"].into_iter().find(|mark| self.eat(mark)).unwrap_or_default();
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
        self.skip(&[' ']);
        if let Some(half) = ["am", "a.m.", "pm", "p.m.", "a", "p"]
            .into_iter()
            .find(|half| (half.len() > 1 || self.0.len() == 1) && self.eat(half))
        {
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
    pub(super) fn offset(&mut self) -> Option<i32> {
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
