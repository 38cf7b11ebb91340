//! The times that callers give.

use eventloom_model::{BadInput, Timestamp};

use crate::views::Period;

/// Unix times in milliseconds have had at least this many digits since 1973. Times in seconds never will.
const MILLISECOND_DIGITS: usize = 12;

/// RFC 3339, a date for its midnight in UTC, Unix milliseconds, or `now`.
fn instant(text: &str, now: Timestamp) -> Option<Timestamp> {
    // An unescaped `+` of a query string arrives as a space.
    let with_plus =
        || text.rsplit_once(' ').and_then(|(time, offset)| Timestamp::parse(&format!("{time}+{offset}")));
    let millis = || text.parse().ok().filter(|_| text.len() >= MILLISECOND_DIGITS).map(Timestamp);
    let written =
        Timestamp::parse(text).or_else(with_plus).or_else(|| Timestamp::parse(&format!("{text}T00:00:00Z")));
    written.or_else(millis).or(text.eq_ignore_ascii_case("now").then_some(now))
}

fn not_a_time(name: &str, text: &str) -> BadInput {
    let cause =
        format!("`{name}` is \"{}\", which is not a time with an offset from UTC", text.escape_debug());
    BadInput::new(cause, "write it like 2026-06-01T08:00:00Z or 2026-06-01T10:00:00+02:00")
}

/// Parses the parameters `from` and `to`, where a duration means that long ago. None if neither is given.
pub(super) fn period(
    from: Option<&str>,
    to: Option<&str>,
    now: Timestamp,
) -> Result<Option<Period>, BadInput> {
    let time = |name, text: Option<&str>, otherwise| {
        let Some(text) = text.map(str::trim) else { return Ok(otherwise) };
        let ago = || eventloom_language::parse_duration(text).ok().map(|ago| now - ago);
        instant(text, now).or_else(ago).ok_or_else(|| not_a_time(name, text))
    };
    let period = time("from", from, Timestamp::MIN)?..time("to", to, Timestamp::MAX)?;
    if period.start > period.end {
        return Err(BadInput::new(format!("`from` is {}, which is after `to`", period.start), "swap them"));
    }
    Ok(from.or(to).map(|_| period))
}

pub(super) fn time(name: &str, text: &str, now: Timestamp) -> Result<Timestamp, BadInput> {
    instant(text.trim(), now).ok_or_else(|| not_a_time(name, text))
}

/// The end time, from the fields `for` and `until`, of something that begins at `start`. None if neither is given.
pub(super) fn end(
    length: Option<&str>,
    until: Option<&str>,
    start: Timestamp,
) -> Result<Option<Timestamp>, BadInput> {
    let end = match (length, until) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err(BadInput::new("both `for` and `until` are given", "leave one out")),
        (Some(length), _) => eventloom_language::parse_duration(length)
            .map(|length| start + length)
            .map_err(|_| BadInput::new("`for` is not a duration", "write it like 30m or 2h"))?,
        (_, Some(until)) => time("until", until, start)?,
    };
    if end <= start {
        return Err(BadInput::new(
            format!("`until` is {end}, which is not after {start}"),
            "give a later time",
        ));
    }
    Ok(Some(end))
}
