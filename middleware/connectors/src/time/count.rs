//! Times that are numbers: counts since 1970, and the days of a spreadsheet.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::{OUT_OF_RANGE, Parsed};

const ROUNDED: &str = "was rounded by a spreadsheet; format the column as a whole number and save it again";
pub(super) const DAYS_OR_SECONDS: &str = "may be a spreadsheet's count of days or Unix seconds; \
    set the service's `time_format` to `spreadsheet` or `s`, or format the column as a date";

/// A larger number is in milliseconds.
const MAX_SECONDS: f64 = 1e11;
/// As a spreadsheet's days these lie from 1982 to 2064, and as seconds on the first day of 1970.
pub(super) const LIKELY_DAYS: std::ops::Range<f64> = 30_000.0..60_000.0;
/// Units of a count since 1970, in nanoseconds.
const UNITS: [(&str, i128); 4] = [("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];
const DAY_ZERO: DateTime = DateTime::constant(1899, 12, 30, 0, 0, 0, 0);

pub(super) fn number(text: &str) -> Option<f64> {
    let number = text.parse::<f64>().ok().or_else(|| {
        let (whole, fraction) = text.split_once(',')?;
        // 1,234 may be thousands, but 1767225600,234 may not.
        (whole.len() > 3 || fraction.contains('E')).then(|| format!("{whole}.{fraction}").parse().ok())?
    });
    number.filter(|number| number.is_finite())
}

pub(super) fn decimals(text: &str) -> usize {
    text.rsplit_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len())
}

/// The milliseconds of a number whose size tells its unit. None if it is no number.
pub(super) fn guessed(text: &str) -> Option<Parsed<i64>> {
    let number = number(text)?;
    Some(if text.len() <= "1.76723E+12".len() && text.as_bytes().windows(2).any(|pair| pair == b"E+") {
        Err(ROUNDED)
    } else if LIKELY_DAYS.contains(&number) {
        Err(DAYS_OR_SECONDS)
    } else if number.abs() > MAX_SECONDS {
        Ok(number.floor() as i64)
    } else {
        // Rounding to microseconds first undoes the error of the binary fraction.
        Ok((number.floor() * 1e3 + (((number - number.floor()) * 1e6).round() / 1e3).floor()) as i64)
    })
}

/// The size in nanoseconds of `s`, `ms`, `us` or `ns`.
pub(super) fn unit(format: &str) -> Option<i128> {
    UNITS.iter().find(|(name, _)| *name == format).map(|(_, nanoseconds)| *nanoseconds)
}

/// The milliseconds of a count in a given unit. None if it is no number.
pub(super) fn in_unit(text: &str, nanoseconds: i128) -> Option<Parsed<i64>> {
    let whole = text.parse::<i64>().ok().map(|count| i128::from(count) * nanoseconds / 1_000_000);
    let count = whole.or_else(|| Some((number(text)? * nanoseconds as f64 / 1e6).round() as i128))?;
    Some(i64::try_from(count).map_err(|_| OUT_OF_RANGE))
}

/// The local time of a spreadsheet's count of days. None if it is no number.
pub(super) fn days(text: &str) -> Option<Parsed<DateTime>> {
    let seconds = number(text)? * 86_400.0;
    // With fewer decimals, the count cannot tell one millisecond from the next.
    let milliseconds = if decimals(text) < 8 { seconds.round() * 1e3 } else { (seconds * 1e3).round() };
    Some(DAY_ZERO.checked_add(SignedDuration::from_millis(milliseconds as i64)).map_err(|_| OUT_OF_RANGE))
}
