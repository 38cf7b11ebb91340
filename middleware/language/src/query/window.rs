//! What a window is on, and how far it reaches.

use eventloom_model::{Duration, EVERYTHING, Extent, Feature, Name, Signal, composed};

use super::prologue::Prologue;
use super::token;
use crate::cursor::{Cursor, Parsed, leading};
use crate::signal::{self, Scope};
use crate::{limits, name};

const FORM: &str = "write [RANGE 5m STEP 1m], [RANGE PT5M TUMBLING], [RANGE 5m], [NOW] or [ROWS 50 STEP 1]";
const DURATION_FORM: &str = "write it as in 500ms, 10s, 5m, 2h, 1d or PT1M30S";
const COUNTS: [&str; 7] = ["rows", "count", "items", "item", "elements", "tuples", "triples"];
const UNITS: [(&[&str], i64); 5] = [
    (&["ms", "msec", "millisecond", "milliseconds"], 1),
    (&["s", "sec", "second", "seconds"], 1_000),
    (&["m", "min", "minute", "minutes"], 60_000),
    (&["h", "hour", "hours"], 3_600_000),
    (&["d", "day", "days"], 86_400_000),
];

/// A signal, or a service or request by its name.
pub fn stream(cursor: &mut Cursor, prologue: &Prologue, scope: &mut Scope) -> Parsed<Signal> {
    let mut ahead = cursor.clone();
    let name = if token::is_at_iri(cursor) {
        name_by_iri(&mut ahead, prologue)?
    } else {
        name::name(&mut ahead, "a stream", "name a service as <id>, or a signal as speed@ring")?
    };
    *cursor = ahead;
    if cursor.is_adjacent() && cursor.eat("@") {
        let feature = if token::is_at_iri(cursor) {
            Feature::Named(name_by_iri(cursor, prologue)?)
        } else {
            signal::feature(cursor, scope)?
        };
        return Ok(Signal { property: name, feature, unit: None });
    }
    Ok(Signal { property: EVERYTHING.into(), feature: Feature::Stream(name), unit: None })
}

fn name_by_iri(cursor: &mut Cursor, prologue: &Prologue) -> Parsed<Name> {
    let (start, iri) = (cursor.position(), prologue.iri(cursor)?);
    name::short(cursor, start, composed(&iri).into())
}

/// `every` is C-SPARQL's `COMPUTED EVERY`, which can only say again what a step says.
pub fn extent(cursor: &mut Cursor, every: Option<Duration>) -> Parsed<Extent> {
    let start = cursor.position();
    cursor.expect("[", FORM)?;
    let has_step = |cursor: &mut Cursor| cursor.eat("step") || cursor.eat("slide");
    let extent = if cursor.eat("now") {
        Extent::Sliding(Duration(1))
    } else {
        let has_range = cursor.eat("range");
        if COUNTS.into_iter().any(|word| cursor.eat(word)) {
            let size = count(cursor)?;
            let step = if has_step(cursor) { count(cursor)? } else { 1 };
            Extent::Rows { size, step: if cursor.eat("tumbling") { size } else { step } }
        } else if has_range {
            let range = duration(cursor)?;
            let step = has_step(cursor).then(|| duration(cursor)).transpose()?;
            match step.or_else(|| cursor.eat("tumbling").then_some(range)).or(every) {
                Some(step) => Extent::Hopping { range, step },
                None => Extent::Sliding(range),
            }
        } else {
            return Err(cursor.expected("RANGE, ROWS or NOW", FORM));
        }
    };
    cursor.expect("]", FORM)?;
    match (extent, every) {
        (Extent::Hopping { range, step }, _) if range > step * limits::OVERLAP => {
            let cause = format!("a reading would be in more than {} windows", limits::OVERLAP);
            Err(cursor.refuse(start, cause, "lengthen the step, or shorten the range"))
        }
        (Extent::Hopping { step, .. }, Some(every)) if step == every => Ok(extent),
        (_, Some(every)) => {
            let cause = format!("this window does not close every {every}, as COMPUTED EVERY says");
            Err(cursor.refuse(start, cause, "drop COMPUTED EVERY: a query is computed when a window closes"))
        }
        (_, None) => Ok(extent),
    }
}

fn count(cursor: &mut Cursor) -> Parsed<u32> {
    let count = cursor.word().parse().ok().filter(|count| (1..=limits::ROWS).contains(count));
    let count = count.ok_or_else(|| cursor.expected(&format!("a count from 1 to {}", limits::ROWS), FORM))?;
    cursor.take(cursor.word().len());
    Ok(count)
}

/// Parses a duration in the request language's syntax or in ISO 8601.
pub fn duration(cursor: &mut Cursor) -> Parsed<Duration> {
    let start = cursor.position();
    let millis = if cursor.rest().starts_with(['P', 'p']) {
        iso(&cursor.take(cursor.bare_name().len()).to_ascii_lowercase())
    } else {
        let amount = leading(cursor.rest(), |c| c.is_ascii_digit() || c == '.');
        if amount.is_empty() {
            return Err(cursor.expected("a duration", DURATION_FORM));
        }
        cursor.take(amount.len());
        let Some(size) = unit(&cursor.word().to_ascii_lowercase()) else {
            return Err(
                cursor.expected("a unit of time", "write one, as in 10s; or count readings: [ROWS 10]")
            );
        };
        cursor.take(cursor.word().len());
        scaled(amount, size)
    };
    match millis.map(Duration).filter(|length| (Duration(1)..=limits::DURATION).contains(length)) {
        Some(length) => Ok(length),
        None => {
            let cause =
                format!("this is not a whole number of milliseconds from 1ms to {}", limits::DURATION);
            Err(cursor.refuse(start, cause, DURATION_FORM))
        }
    }
}

fn unit(word: &str) -> Option<i64> {
    UNITS.into_iter().find(|(words, _)| words.contains(&word)).map(|(_, size)| size)
}

fn scaled(amount: &str, size: i64) -> Option<i64> {
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let scale = 10i64.checked_pow(fraction.len().try_into().ok()?)?;
    let product = format!("{whole}{fraction}").parse::<i64>().ok()?.checked_mul(size)?;
    (product >= 0 && product % scale == 0).then_some(product / scale)
}

/// Parses an ISO 8601 duration. Months and years are refused, since their length varies.
fn iso(text: &str) -> Option<i64> {
    let (days, time) = text[1..].split_once('t').unwrap_or((&text[1..], ""));
    let mut total = if days.is_empty() { 0 } else { scaled(days.strip_suffix('d')?, unit("d")?)? };
    for part in time.split_inclusive(char::is_alphabetic) {
        let amount = part.strip_suffix(['h', 'm', 's'])?;
        total = total.checked_add(scaled(amount, unit(&part[amount.len()..])?)?)?;
    }
    Some(total)
}
