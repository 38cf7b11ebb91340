//! SenML in JSON (RFC 8428).

mod series;

use eventloom_model::{Timestamp, Timing};

use super::MAX_NAME;
use super::naming::Naming;
use super::sample::{Field, Outcome, Sample};
use crate::row::Flaw;
use crate::spelling::shown;
use crate::tree::Node;
use crate::units::tidy;
use series::{Names, Series};

/// A time below this many seconds counts from now.
const RELATIVE: f64 = (1 << 28) as f64;
/// The end of the year 9999.
const LAST_SECOND: f64 = 253_402_300_799.0;

/// Each base field as it was last given. An invalid one invalidates every record that uses it.
#[derive(Default)]
struct Bases<'a>([Option<&'a Node>; 6]);

const BASES: [&str; 6] = ["bn", "bt", "bu", "bv", "bs", "bver"];

impl<'a> Bases<'a> {
    fn get(&self, key: &str) -> Option<&'a Node> {
        self.0[BASES.iter().position(|base| *base == key)?]
    }

    fn text(&self, key: &str) -> Option<&'a str> {
        Some(self.get(key)?.value()?.0).filter(|text| !text.is_empty())
    }

    fn number(&self, key: &str) -> Result<f64, Flaw> {
        number(self.get(key))
    }
}

pub(super) fn samples(pack: &Node, naming: Naming) -> Vec<Outcome> {
    let (mut bases, mut samples) = (Bases::default(), Vec::new());
    for record in pack.items() {
        for (key, base) in BASES.iter().zip(&mut bases.0) {
            *base = record.member(key).or(*base);
        }
        let members = record.members();
        if !members.is_empty() && members.iter().all(|member| BASES.contains(&member.key.as_str())) {
            continue;
        }
        match sample(record, &bases, naming) {
            Ok(sample) => sample.join(&mut samples),
            Err(flaw) => samples.push(Err((record.line, flaw))),
        }
    }
    samples
}

fn broken(reason: String) -> Flaw {
    Flaw::new("broken SenML", reason)
}

/// Zero if it is missing.
fn number(node: Option<&Node>) -> Result<f64, Flaw> {
    let Some(node @ Node { key, .. }) = node else { return Ok(0.0) };
    let text = node.value().map_or("…", |(text, _)| text);
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    number.ok_or_else(|| broken(format!("field `{key}`: `{}` is not a number; correct it", shown(text))))
}

fn sample(record: &Node, bases: &Bases, naming: Naming) -> Result<Sample, Flaw> {
    if let Some(member) = record.members().iter().find(|member| member.key.ends_with('_')) {
        return Err(broken(format!(
            "field `{}` is marked as must-understand, and is not supported; leave it out",
            shown(&member.key)
        )));
    }
    if BASES.iter().any(|key| bases.text(key).is_some_and(|text| text.len() > MAX_NAME)) {
        return Err(broken(format!("a base field is longer than {MAX_NAME} bytes; shorten it")));
    }
    // Version 26 only adds the secondary units of RFC 8798.
    if let version @ 11.0.. = bases.number("bver")?
        && version != 26.0
    {
        return Err(broken(format!("version {version} is unknown; send version 10")));
    }
    let names =
        Names { base: bases.text("bn").unwrap_or_default(), own: record.text_of("n").unwrap_or_default() };
    let series = Series::of(names, naming)?;
    let field = |key: &str| {
        let Some(value) = record.member(key) else { return Ok(None) };
        let mut field = Field::new("", value, record.text_of("u").or(bases.text("bu")));
        if let "v" | "s" = key {
            let (own, base) = (number(Some(value))?, bases.number(&format!("b{key}"))?);
            field.text = Some(if base == 0.0 { own } else { tidy(own, base) }.to_string());
        }
        Ok::<_, Flaw>(Some(field))
    };
    let value = ["v", "vb", "vs", "vd"].into_iter().find_map(|key| field(key).transpose()).transpose()?;
    let fields = match (value, field("s")?) {
        (None, None) => {
            return Err(broken("the record has no value; give it `v`, `vb`, `vs` or `s`".to_owned()));
        }
        (None, Some(sum)) => vec![series.place_sum(sum, naming)?.ok_or_else(|| series.unread_sum())?],
        (Some(value), None) => vec![series.place_value(value, naming)?],
        (Some(value), Some(sum)) => {
            match (series.place_value(value, naming)?, series.place_sum(sum, naming)?) {
                // The service reads the sum in the value's place.
                (value, Some(sum))
                    if sum.column.is_some() && series.is_in_column(&value, sum.column, naming) =>
                {
                    vec![sum]
                }
                (value, sum) => [value].into_iter().chain(sum).collect(),
            }
        }
    };
    let (seconds, envelope) = (bases.number("bt")? + number(record.member("t"))?, naming.envelope);
    let timing = if seconds < RELATIVE && !envelope.states_time { Timing::Arrival } else { Timing::Stated };
    let time = Some(time(seconds, envelope.time)?);
    Ok(Sample { line: record.line, service: series.service, time, timing, fields, ..Sample::default() })
}

fn time(seconds: f64, now: Option<Timestamp>) -> Result<Timestamp, Flaw> {
    let milliseconds = (seconds * 1e3).round() as i64;
    match now {
        _ if !(-RELATIVE..=LAST_SECOND).contains(&seconds) => Err(Flaw::new(
            "bad time",
            format!("the time {seconds} is out of range; give `bt` and `t` in seconds"),
        )),
        _ if seconds >= RELATIVE => Ok(Timestamp(milliseconds)),
        Some(now) => Ok(Timestamp(now.0 + milliseconds)),
        None => Err(Flaw::new(
            "no time",
            "the time is relative, and it is unknown when the message was sent; give `bt`",
        )),
    }
}
