//! InfluxDB's line protocol. Each line is a record of its measurement, its tags and its fields.

use eventloom_model::{BadInput, Timestamp};
use influxdb_line_protocol::{FieldValue, ParsedLine, parse_lines, split_lines};

use super::kind::Kind;
use super::payload::Payload;
use super::{Envelope, Sink};
use crate::Format;
use crate::number::Notation;
use crate::row::Flaw;
use crate::tree::{Content, Node};

/// Its media type. The parameter `precision` gives the unit of its times, by default `ns`.
pub const LINE_PROTOCOL: &str = "application/x-influxdb-line-protocol";

const PRECISIONS: [(&str, i128); 4] = [("ns", 1), ("us", 1_000), ("ms", 1_000_000), ("s", 1_000_000_000)];
/// In milliseconds. A time in these years, 1973 to 2200, is of the precision that it is said to have.
const PLAUSIBLE: std::ops::Range<i128> = 100_000_000_000..7_258_000_000_000;

/// Gives the nanoseconds in one step of it.
pub fn check_precision(name: &str) -> Result<i128, BadInput> {
    let found = PRECISIONS.into_iter().find(|(own, _)| *own == name.trim());
    found
        .map(|(_, size)| size)
        .ok_or_else(|| BadInput::new("`precision` is not ns, us, ms or s", "write one of those units"))
}

/// Reads each line as a record. An unreadable line does not affect the others.
pub(super) fn read(text: &str, media_type: &str, payload: Payload, sink: Sink) -> Result<(), BadInput> {
    let precision = media_type.split(';').find_map(|parameter| parameter.trim().strip_prefix("precision="));
    let (step, mut next) = (check_precision(precision.unwrap_or("ns"))?, 1);
    for written in split_lines(text) {
        // A text in quotes may run over several.
        let line = next;
        next += written.matches('\n').count() + 1;
        let Some(parsed) = parse_lines(written.trim_end_matches('\r')).next() else { continue };
        let parsed = parsed
            .map_err(|error| Flaw::new(BROKEN, format!("{error}; write `measurement,tag=a field=1.5 TIME`")));
        match parsed.and_then(|parsed| Ok((time(&parsed, step)?, record(&parsed, line)))) {
            Ok((time, record)) => {
                let outer = payload.envelope();
                let envelope = Envelope {
                    time: time.or(outer.time),
                    states_time: time.is_some() || outer.states_time,
                    ..outer.clone()
                };
                payload.within(&envelope).trees(&[record], Kind::Rows(Format::Json), sink);
            }
            Err(flaw) => sink(flaw.on_line(line)),
        }
    }
    Ok(())
}

/// The cause under which a line with bad syntax is set aside.
const BROKEN: &str = "broken line protocol";

fn time(line: &ParsedLine, step: i128) -> Result<Option<Timestamp>, Flaw> {
    let Some(count) = line.timestamp else { return Ok(None) };
    match (i128::from(count) * step).div_euclid(1_000_000) {
        millis if PLAUSIBLE.contains(&millis) => Ok(Some(Timestamp(millis as i64))),
        _ => Err(Flaw::new(
            "bad time",
            format!("`{count}` is not a valid time at this precision; give `precision` as ns, us, ms or s"),
        )),
    }
}

fn record(parsed: &ParsedLine, line: usize) -> Node {
    let member = |key: &str, text: String| Node {
        key: key.to_owned(),
        line,
        content: Content::Text(text, Notation::Plain),
    };
    let tags = parsed
        .series
        .tag_set
        .iter()
        .flatten()
        .map(|(key, value)| member(key.as_str(), value.as_str().to_owned()));
    let fields = parsed.field_set.iter().map(|(key, value)| {
        let text = match value {
            FieldValue::I64(number) => number.to_string(),
            FieldValue::U64(number) => number.to_string(),
            FieldValue::F64(number) => number.to_string(),
            FieldValue::String(text) => text.as_str().to_owned(),
            FieldValue::Boolean(truth) => truth.to_string(),
        };
        member(key.as_str(), text)
    });
    let measurement = member("_measurement", parsed.series.measurement.as_str().to_owned());
    Node {
        key: String::new(),
        line,
        content: Content::Map([measurement].into_iter().chain(tags).chain(fields).collect()),
    }
}
