//! SenML in JSON (RFC 8428).

use eventloom_model::{Timestamp, Timing};

use super::sample::{Field, Sample};
use super::units::tidy;
use super::{Envelope, MAX_NAME, Outcome, Reader};
use crate::row::Flaw;
use crate::spelling::shown;
use crate::tree::Node;

/// A time below this many seconds counts from now.
const RELATIVE: f64 = (1 << 28) as f64;
/// The end of the year 9999.
const LAST_SECOND: f64 = 253_402_300_799.0;
const SEPARATORS: [char; 2] = [':', '/'];

/// Each base field as it was last given. One that is broken spoils all that rely on it.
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

pub(super) fn samples(pack: &Node, reader: &Reader, envelope: &Envelope) -> Vec<Outcome> {
    let (mut bases, mut samples) = (Bases::default(), Vec::new());
    for record in pack.items() {
        for (key, base) in BASES.iter().zip(&mut bases.0) {
            *base = record.member(key).or(*base);
        }
        let members = record.members();
        if !members.is_empty() && members.iter().all(|member| BASES.contains(&member.key.as_str())) {
            continue;
        }
        match sample(record, &bases, reader, envelope) {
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

fn sample(record: &Node, bases: &Bases, reader: &Reader, envelope: &Envelope) -> Result<Sample, Flaw> {
    if let Some(member) = record.members().iter().find(|member| member.key.ends_with('_')) {
        return Err(broken(format!(
            "field `{}` must be understood, and is unknown; leave it out",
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
    let (key, value) =
        (["v", "vb", "vs", "s", "vd"].into_iter().find_map(|key| Some((key, record.member(key)?))))
            .ok_or_else(|| broken("the record has no value; give it `v`, `vb`, `vs` or `s`".to_owned()))?;
    let (service, name) = names(
        bases.text("bn").unwrap_or_default(),
        record.text_of("n").unwrap_or_default(),
        reader,
        envelope,
    )?;
    let mut field = Field::new(&name, value, record.text_of("u").or(bases.text("bu")));
    if let "v" | "s" = key {
        let (own, base) = (number(Some(value))?, bases.number(&format!("b{key}"))?);
        field.text = Some(if base == 0.0 { own } else { tidy(own, base) }.to_string());
    }
    let seconds = bases.number("bt")? + number(record.member("t"))?;
    let timing = if seconds < RELATIVE && !envelope.states_time { Timing::Arrival } else { Timing::Stated };
    let time = time(seconds, envelope.time)?;
    Ok(Sample {
        line: record.line,
        service,
        time: Some(time),
        timing,
        fields: vec![field],
        ..Sample::default()
    })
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

/// The service and the field: of the ways to cut the name in two, the first that gives a service.
fn names(base: &str, name: &str, reader: &Reader, envelope: &Envelope) -> Result<(String, String), Flaw> {
    let whole = [base, name].concat();
    let at_base = (!base.is_empty()).then(|| (base.trim_end_matches([':', '/', '.', '-', '_']), name));
    let mut cuts = Vec::new();
    for (device, field) in at_base.into_iter().chain(whole.rsplit_once(SEPARATORS)).chain([(&*whole, "")]) {
        let service = reader.renamed(device, envelope)?;
        // Where the service comes from elsewhere, the whole name is the field's.
        cuts.push((
            service.clone(),
            if field.is_empty() && service != device { name } else { field }.to_owned(),
        ));
    }
    cuts.extend(envelope.service.clone().map(|service| (service, name.to_owned())));
    let known = cuts.iter().position(|(service, _)| reader.router.find(service).is_some());
    Ok(cuts.swap_remove(known.unwrap_or(0)))
}
