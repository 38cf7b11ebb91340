//! The Flink SQL dialect. A value of any kind is a string there, as it is in a CSV file.

use eventloom_model::{Duration, is_combining};

use eventloom_language::translation::expression::Dialect;

/// Flink's own cast also takes `NaN` and `1f`.
const NUMBER: &str = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?";

pub struct Sql;

impl Dialect for Sql {
    const AND: &str = "AND";
    const OR: &str = "OR";
    const DIFFERS: &str = "<>";
    const NO_NUMBER: &str = "CAST(NULL AS DOUBLE)";
    const NO_TRUTH: &str = "CAST(NULL AS BOOLEAN)";

    /// A literal is of a fixed width, and would be padded to that of another.
    fn quote(text: &str) -> String {
        let is_plain = |c: char| c == ' ' || (c.is_ascii_graphic() && !"\\;".contains(c));
        let literal = if text.chars().all(is_plain) {
            format!("'{}'", text.replace('\'', "''"))
        } else {
            format!("U&'{}'", escaped(text, |c| is_plain(c) && c != '\''))
        };
        format!("CAST({literal} AS STRING)")
    }

    fn not(truth: &str) -> String {
        format!("(NOT {truth})")
    }

    fn choose(truth: &str, then: &str, otherwise: &str) -> String {
        format!("CASE WHEN {truth} THEN {then} ELSE {otherwise} END")
    }

    fn divide(dividend: &str, divisor: &str) -> String {
        format!("({dividend} / NULLIF({divisor}, 0E0))")
    }

    fn widen(value: &str) -> String {
        format!("LOWER(CAST({value} AS STRING))")
    }

    /// A very long integer is an id, and stays text.
    fn is_number(value: &str) -> String {
        format!("REGEXP({value}, '^(?![0-9]{{16,}}$){NUMBER}$')")
    }

    fn is_truth(value: &str) -> String {
        format!("{value} IN ('true', 'false')")
    }

    fn is_known(value: &str) -> String {
        format!("CASE WHEN {value} IS NOT NULL THEN true END")
    }

    fn number(value: &str) -> String {
        format!("CASE WHEN {} THEN TRY_CAST({value} AS DOUBLE) END", Self::is_number(value))
    }

    fn as_number(value: &str) -> String {
        format!(
            "CASE WHEN REGEXP({value}, '^{NUMBER}$') THEN TRY_CAST({value} AS DOUBLE) \
             WHEN {value} = 'true' THEN 1E0 WHEN {value} = 'false' THEN 0E0 END"
        )
    }

    fn as_text(value: &str) -> String {
        value.into()
    }

    fn as_lower_text(value: &str) -> String {
        format!("LOWER({value})")
    }
}

/// With each other character as a backslash and four hexadecimal digits.
fn escaped(text: &str, stays: impl Fn(char) -> bool) -> String {
    let spelled = text.chars().map(|c| {
        if stays(c) {
            c.to_string()
        } else {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\{unit:04X}")).collect()
        }
    });
    spelled.collect()
}

/// Labels are words, and stay as they are.
pub fn identifier(name: &str) -> String {
    format!("`{}`", escaped(name, |c| c.is_alphanumeric() || "_-.@".contains(c) || is_combining(c)))
}

pub fn interval(duration: Duration) -> String {
    let (seconds, millis) = (duration.0 / 1_000, duration.0 % 1_000);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3_600 % 24, seconds / 60 % 60);
    let digits = days.to_string().len().max(2);
    format!(
        "INTERVAL '{days} {hours:02}:{minutes:02}:{:02}.{millis:03}' DAY({digits}) TO SECOND(3)",
        seconds % 60
    )
}

/// The rows of this instant, and those up to `length` before it.
pub fn back(length: Duration) -> String {
    format!("ORDER BY rt RANGE BETWEEN {} PRECEDING AND CURRENT ROW", interval(length))
}

/// Numbers from zero up, as one text that sorts as they do.
pub fn sort_key(numbers: &[impl AsRef<str>]) -> String {
    let padded: Vec<_> =
        numbers.iter().map(|n| format!("LPAD(CAST({} AS STRING), 19, '0')", n.as_ref())).collect();
    padded.join(" || ")
}
