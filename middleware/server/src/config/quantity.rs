//! Durations and sizes, for `#[serde(deserialize_with)]`. An error is worded "cause; remedy".

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

const SIZE_UNITS: [(&str, u64); 9] = [
    ("b", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];

/// Deserializes a duration in the request language's syntax. It may be zero.
pub fn event_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<eventloom_model::Duration, D::Error> {
    let parsed = String::deserialize(deserializer).ok().map(|text| eventloom_language::parse_duration(&text));
    parsed.and_then(Result::ok).ok_or_else(|| {
        de::Error::custom(r#"this is not a duration; write a number and a unit, such as "30s", "5m" or "1h""#)
    })
}

/// Deserializes a positive duration.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    match event_time(deserializer)?.0 {
        ..=0 => Err(de::Error::custom("the duration must be above zero; write a longer one")),
        millis => Ok(Duration::from_millis(millis as u64)),
    }
}

/// Deserializes a positive size, in bytes.
pub fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let bytes = |text: String| {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (_, factor) = SIZE_UNITS.iter().find(|(name, _)| unit.trim().eq_ignore_ascii_case(name))?;
        number.parse::<u64>().ok()?.checked_mul(*factor).filter(|bytes| *bytes > 0)
    };
    String::deserialize(deserializer).ok().and_then(bytes).ok_or_else(|| {
        de::Error::custom(r#"this is not a size; write a whole number and a unit, such as "64MiB" or "2GB""#)
    })
}
