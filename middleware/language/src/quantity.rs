//! Numbers, counts, durations, distances, times and units.

use eventloom_model::{Duration, Number, Period, PeriodLength, Timestamp, Unit};

use crate::cursor::{Cursor, Parsed, is_word_character, leading};
use crate::{hint, limits, name};

pub const DURATION_FORM: &str = "write a number and one of ms, s, m, h, d and w, as in 90m, 1.5h or 1h30m";

fn digits(text: &str) -> usize {
    leading(text, |c| c.is_ascii_digit()).len()
}

/// The length of the unsigned number that `text` starts with, or 0.
fn number_length(text: &str) -> usize {
    let mut length = digits(text);
    for marks in [&["."][..], &["e", "E", "e-", "E-", "e+", "E+"]] {
        let part = marks.iter().find_map(|mark| {
            let count = digits(text[length..].strip_prefix(mark)?);
            (count > 0).then_some(mark.len() + count)
        });
        length += part.unwrap_or(0);
        if length == 0 {
            break;
        }
    }
    length
}

pub fn is_at_number(cursor: &Cursor) -> bool {
    number_length(cursor.rest()) > 0
}

/// A finite number, which may be negative.
pub fn number(cursor: &mut Cursor, remedy: &str) -> Parsed<f64> {
    let start = cursor.position();
    let sign = if cursor.eat("-") { -1.0 } else { 1.0 };
    if !is_at_number(cursor) {
        return Err(cursor.expected("a number", remedy));
    }
    let number = cursor.take(number_length(cursor.rest())).parse::<f64>();
    // Else the 90 of `90,5%` would be refused for its size.
    let decimals = cursor.rest().strip_prefix(',').filter(|rest| cursor.is_adjacent() && digits(rest) > 0);
    if decimals.is_some_and(|rest| rest[digits(rest)..].trim_start().starts_with('%')) {
        return Err(cursor.refuse_next("this is a decimal comma", hint::NUMBER_FORM));
    }
    match number {
        Ok(number) if number.is_finite() => Ok(sign * number),
        _ => Err(cursor.refuse(start, "this number is too large", "numbers go up to 1e308")),
    }
}

/// Moves the decimal point, so that 99.9% is the same float as 0.999.
pub fn shifted(number: f64, places: i32) -> f64 {
    format!("{number}e{places}").parse().unwrap_or(number)
}

/// A whole number from 1 to `most`.
pub fn count(cursor: &mut Cursor, most: u32, what: &str) -> Parsed<u32> {
    let (start, remedy) = (cursor.position(), format!("write a whole number from 1 to {most}"));
    let number = number(cursor, &remedy)?;
    if number.fract() != 0.0 || !(1.0..=f64::from(most)).contains(&number) {
        return Err(cursor.refuse(start, format!("{what} must be a whole number from 1 to {most}"), &remedy));
    }
    Ok(number as u32)
}

const WEEK: i64 = 7 * 86_400_000;
const MONTHS: &str = "mo month months";
/// The spellings of each, and its milliseconds.
const TIME_UNITS: [(&str, i64); 6] = [
    ("ms msec millisecond milliseconds", 1),
    ("s sec secs second seconds", 1_000),
    ("m min mins minute minutes", 60_000),
    ("h hr hrs hour hours", 3_600_000),
    ("d day days", 86_400_000),
    ("w wk week weeks", WEEK),
];

fn is_among(word: &str, spellings: &str) -> bool {
    spellings.split(' ').any(|spelling| word.eq_ignore_ascii_case(spelling))
}

/// The milliseconds in the unit of time that `word` names. `M` could mean months.
fn time_unit(word: &str) -> Option<i64> {
    TIME_UNITS
        .into_iter()
        .find(|(spellings, _)| is_among(word, spellings) && word != "M")
        .map(|(_, size)| size)
}

/// Takes a unit of time, and gives its milliseconds.
pub fn eat_time_unit(cursor: &mut Cursor) -> Option<i64> {
    let word = leading(cursor.rest(), char::is_alphabetic);
    let size = time_unit(word)?;
    cursor.take(word.len());
    Some(size)
}

/// The letters after the next number.
fn word_after_number<'a>(cursor: &Cursor<'a>) -> &'a str {
    leading(cursor.rest()[number_length(cursor.rest())..].trim_start(), char::is_alphabetic)
}

/// Whether a number with a unit of time comes next.
pub fn is_at_time(cursor: &Cursor) -> bool {
    is_at_number(cursor) && time_unit(word_after_number(cursor)).is_some()
}

/// Whether a word follows the next number, so that it is a duration and no count.
pub fn is_at_duration(cursor: &Cursor) -> bool {
    let word = word_after_number(cursor);
    !word.is_empty() && !word.eq_ignore_ascii_case("every")
}

/// Parses a duration, which may be zero.
pub fn duration(cursor: &mut Cursor) -> Parsed<Duration> {
    let start = cursor.position();
    if !is_at_number(cursor) {
        return Err(cursor.expected("a duration", DURATION_FORM));
    }
    let (mut duration, mut last_size) = (Duration::ZERO, i64::MAX);
    while last_size == i64::MAX || (is_at_number(cursor) && cursor.is_on_same_line()) {
        let amount: f64 = cursor.take(number_length(cursor.rest())).parse().unwrap_or(f64::MAX);
        if is_among(cursor.word(), MONTHS) {
            let remedy = "write days, as in 30d; only `per` and `since start of` take months";
            return Err(cursor.refuse_next("months differ in length", remedy));
        }
        let Some(size) = eat_time_unit(cursor) else {
            return Err(cursor.expected("a unit of time", DURATION_FORM));
        };
        if size >= std::mem::replace(&mut last_size, size) {
            return Err(cursor.refuse(
                start,
                "the parts of a duration go from the longest unit down",
                DURATION_FORM,
            ));
        }
        let millis = amount * size as f64;
        if (millis - millis.round()).abs() > 1e-4 {
            return Err(cursor.refuse(start, "this is not a whole number of milliseconds", DURATION_FORM));
        }
        duration = duration + Duration(millis.round() as i64);
    }
    if duration > limits::DURATION {
        return Err(cursor.refuse(start, format!("this is longer than {}", limits::DURATION), "shorten it"));
    }
    Ok(duration)
}

pub fn positive_duration(cursor: &mut Cursor) -> Parsed<Duration> {
    let start = cursor.position();
    match duration(cursor)? {
        Duration::ZERO => Err(cursor.refuse(start, "this duration cannot be zero", "write 1ms or more")),
        duration => Ok(duration),
    }
}

/// The length of `per` or `since start of`, in UTC.
pub fn period(cursor: &mut Cursor) -> Parsed<Period> {
    const MOST_MONTHS: u32 = 120;
    let word = word_after_number(cursor);
    if is_at_number(cursor) && is_among(word, MONTHS) {
        let months = count(cursor, MOST_MONTHS, "the number of months")?;
        cursor.take(word.len());
        return Ok(Period::utc(PeriodLength::Months(months)));
    }
    let length = positive_duration(cursor)?;
    let is_weeks = time_unit(word) == Some(WEEK) && length.0 % WEEK == 0;
    Ok(Period::utc(if is_weeks {
        PeriodLength::Weeks((length.0 / WEEK) as u32)
    } else {
        PeriodLength::Time(length)
    }))
}

/// Parses a distance, in metres.
pub fn distance(cursor: &mut Cursor) -> Parsed<Number> {
    const FORM: &str = "write a distance such as 50 m or 1.5 km";
    let start = cursor.position();
    let amount = number(cursor, FORM)?;
    let metres = if cursor.eat("km") {
        shifted(amount, 3)
    } else if cursor.eat("m") {
        amount
    } else {
        return Err(cursor.expected("`m` or `km`", FORM));
    };
    if metres < 0.0 || !metres.is_finite() {
        return Err(cursor.refuse(start, "this distance is negative or too large", FORM));
    }
    Ok(metres.into())
}

/// RFC 3339 in quotes.
pub fn time(cursor: &mut Cursor) -> Parsed<Timestamp> {
    const FORM: &str = "write a date, a time and an offset in quotes, as in \"2014-08-01T06:00:00Z\"";
    let start = cursor.position();
    if !name::is_at_quote(cursor) {
        return Err(cursor.expected("a time", FORM));
    }
    match name::quoted(cursor)?.parse::<jiff::Timestamp>() {
        Ok(time) if time.subsec_nanosecond() % 1_000_000 == 0 => Ok(Timestamp(time.as_millisecond())),
        Ok(_) => Err(cursor.refuse(start, "this time is finer than a millisecond", "keep three decimals")),
        Err(_) => Err(cursor.refuse(start, "this is not a time with an offset from UTC", FORM)),
    }
}

/// Takes the longest spelling of a unit that comes next on this line.
pub fn unit(cursor: &mut Cursor) -> Parsed<Option<Unit>> {
    let rest = cursor.rest();
    // Most numbers have none, and the table of spellings is long.
    let may_start = |c: char| c.is_ascii_alphabetic() || !c.is_ascii() || c == '%' || c == '[';
    let is_joined = cursor.sees("and") || cursor.sees("or");
    if !cursor.is_on_same_line() || is_joined || !rest.trim_start_matches('/').starts_with(may_start) {
        return Ok(None);
    }
    // In `60 /min(...)` and `60 /min@x`, the slash divides.
    let ends_word = |after: &str| !after.starts_with(|c| is_word_character(c) || c == '(' || c == '@');
    let spellings = Unit::spellings().filter(|spelling| rest.strip_prefix(spelling).is_some_and(ends_word));
    let Some(spelling) = spellings.max_by_key(|spelling| spelling.len()) else {
        cursor.note(hint::ANY_UNIT);
        return Ok(None);
    };
    // `km/hr` is a misspelt unit, and not kilometres divided by something.
    if let Some(after) = rest[spelling.len()..].strip_prefix('/') {
        let divisor = leading(after, is_word_character);
        if divisor.starts_with(char::is_alphabetic) && ends_word(&after[divisor.len()..]) {
            let (start, whole) = (cursor.position(), cursor.take(spelling.len() + 1 + divisor.len()));
            let remedy = hint::near(whole, Unit::spellings());
            let remedy = remedy.as_deref().unwrap_or("leave it out to compare in the signal's own unit");
            return Err(cursor.refuse(start, format!("the unit {} is unknown", hint::shown(whole)), remedy));
        }
    }
    Ok(Unit::known(cursor.take(spelling.len())))
}
