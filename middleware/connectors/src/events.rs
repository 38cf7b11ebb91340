//! Converts rows to readings.

use std::io::Read;
use std::num::NonZeroU64;

use eventloom_model::{BadInput, Reading, Timestamp, Timing, Value, Values, fingerprint};

use crate::derived::Workings;
use crate::number::{self, Notation};
use crate::records::{Fit, NESTED_PREFIX, Record, has};
use crate::router::Route;
use crate::routing::{self, Meaning};
use crate::row::Flaw;
use crate::row_units::RowUnits;
use crate::spelling::{composed, listed, nearest, shown};
use crate::time::TimeColumn;
use crate::window::Window;
use crate::{Format, IdTemplate, Router, Row};

/// The maximum length of one value, in bytes. Logs count their values and not their bytes, and matches copy them.
const MAX_TEXT: usize = 64 << 10;

/// Hands every row to `sink`, in bounded memory. Only an input that cannot be used at all is an error.
///
/// The field `service` stands in where the template's fields do not exist. `arrival` is the time of rows
/// that give none; without it they are invalid.
pub fn read_events(
    input: impl Read,
    format: Option<Format>,
    router: &Router,
    template: Option<&IdTemplate>,
    arrival: Option<Timestamp>,
    sink: impl FnMut(Row<Reading>),
) -> Result<(), BadInput> {
    let input = Window::open(input, |head| Ok(Format::charset(format, head)))?;
    read_rows(input, format, router, template, arrival, sink)
}

/// As [`read_events`], for text.
pub(crate) fn read_rows(
    input: Window,
    format: Option<Format>,
    router: &Router,
    template: Option<&IdTemplate>,
    arrival: Option<Timestamp>,
    sink: impl FnMut(Row<Reading>),
) -> Result<(), BadInput> {
    let plain = IdTemplate::plain();
    let templates: Vec<_> = template.into_iter().chain([&plain]).collect();
    routing::read(input, format, router, &templates, &Events { router, arrival }, sink)
}

#[inline]
pub(crate) fn id(text: &str) -> NonZeroU64 {
    NonZeroU64::new(fingerprint(composed(text).as_bytes()) as u64).unwrap_or(NonZeroU64::MIN)
}

/// One record, whose service is known. `values` has the position of each column's field. `convert` is given
/// the position and the value of each field that is read, and the column that it fills, if any. Formulas
/// are worked out from what it leaves.
pub(crate) fn reading(
    record: &Record,
    router: &Router,
    route: &Route,
    values: Vec<Option<usize>>,
    arrival: Option<Timestamp>,
    convert: impl Fn(usize, Option<usize>, &mut Value) -> Result<(), Flaw>,
) -> Result<Reading, Flaw> {
    let events = Events { router, arrival };
    events.reading(record, route, &events.positions(record, route, values, &[])?, convert)
}

struct Events<'a> {
    router: &'a Router,
    arrival: Option<Timestamp>,
}

struct Positions {
    time: Option<TimeColumn>,
    start: Option<(usize, TimeColumn)>,
    end: Option<TimeColumn>,
    id: Option<usize>,
    /// Of a complex service's correction: `revision` and `withdrawn`.
    correction: [Option<usize>; 2],
    /// The fields that name the service.
    naming: Vec<usize>,
    values: Vec<Option<usize>>,
    workings: Workings,
    units: RowUnits,
}

const NAME_THE_TIME: &str =
    "put the time in a field `time`, or name its field under `time` in the service's description";

impl Meaning for Events<'_> {
    type Item = Reading;
    type Positions = Positions;

    fn fit(&self, header: &[String]) -> Fit {
        if self.router.time_fields().chain(["end"]).any(|field| has(header, field)) {
            Fit::Sure
        } else if header.len() > 1 && header.iter().any(|name| TimeColumn::is_usual_heading(name)) {
            Fit::Likely
        } else if self.arrival.is_some() {
            Fit::Possible
        } else {
            Fit::Unfit(BadInput::new(
                format!("there is no time column among [{}]", listed(header)),
                NAME_THE_TIME,
            ))
        }
    }

    fn locate(&self, record: &Record, route: &Route, naming: &[usize]) -> Result<Positions, Flaw> {
        let column = |name: &str| {
            // In our own matches a label may share its name with a field such as `state`.
            let nested = route.complex.then(|| format!("{NESTED_PREFIX}{name}"));
            record.first_of(nested.as_deref().into_iter().chain([name]))
        };
        let values = route.columns.iter().map(|name| column(name)).collect::<Result<_, _>>()?;
        self.positions(record, route, values, naming)
    }

    #[inline]
    fn item(&self, record: &Record, route: &Route, positions: &Positions) -> Result<Reading, Flaw> {
        self.reading(record, route, positions, |_, _, _| Ok(()))
    }
}

impl Events<'_> {
    fn positions(
        &self,
        record: &Record,
        route: &Route,
        mut values: Vec<Option<usize>>,
        naming: &[usize],
    ) -> Result<Positions, Flaw> {
        let time = TimeColumn::find(record, route, &|at| naming.contains(&at) || values.contains(&Some(at)))?;
        let has_a_role = |at: usize| naming.contains(&at) || time.as_ref().is_some_and(|time| time.holds(at));
        let workings = Workings::locate(record, route, &mut values, has_a_role)?;
        if !route.complex && values.iter().all(Option::is_none) && workings.is_empty() {
            return Err(no_mapped_field(record, route));
        }
        let is_taken = |at: usize| has_a_role(at) || values.contains(&Some(at)) || workings.reads(at);
        if time.is_none() && !route.complex {
            TimeColumn::require_none(record, &is_taken)?;
        }
        let bound = |name| {
            let at = if route.complex { record.position(name)? } else { None };
            Ok::<_, Flaw>(at.map(|at| (at, TimeColumn::at(record, at))))
        };
        let id = record.position("id")?.filter(|at| !is_taken(*at));
        let units = RowUnits::locate(record, self.router, route, &values, &workings, &is_taken)?;
        let (start, end) = (bound("start")?, bound("end")?.map(|(_, end)| end));
        let own = |name| {
            Ok::<_, Flaw>(if route.complex {
                record.position(name)?.filter(|at| !is_taken(*at))
            } else {
                None
            })
        };
        let correction = [own("revision")?, own("withdrawn")?];
        Ok(Positions { time, start, end, id, correction, naming: naming.to_vec(), values, workings, units })
    }

    #[inline]
    fn reading(
        &self,
        record: &Record,
        route: &Route,
        positions: &Positions,
        convert: impl Fn(usize, Option<usize>, &mut Value) -> Result<(), Flaw>,
    ) -> Result<Reading, Flaw> {
        let Positions { naming, workings, units, .. } = positions;
        let is_value =
            |at| positions.values.contains(&Some(at)) || naming.contains(&at) || workings.reads(at);
        let mut stated = match &positions.end {
            Some(end) => end.read(record, &route.times, &|_| true)?,
            None => None,
        };
        let ignores_clock = self.arrival.is_some() && route.ignores_clock;
        if let (None, Some(column), false) = (stated, &positions.time, ignores_clock) {
            stated = column.read(record, &route.times, &is_value)?;
        }
        let timing = if stated.is_some() { Timing::Stated } else { Timing::Arrival };
        let time = stated.or(self.arrival).ok_or_else(|| no_time(route))?;
        let mut start = time;
        if let Some((at, column)) = &positions.start {
            start = column.read(record, &route.times, &|_| true)?.unwrap_or(time);
            if start > time {
                let complaint = format!("is after the end, {time}; swap or correct them");
                return Err(record.flaw("bad time", *at, &complaint));
            }
        }
        let id = record.filled(positions.id).map(|at| record.text(at)).transpose()?.map(id);
        let mut values = Values::from_elem(Value::Unknown, positions.values.len());
        for (column, (value, at)) in values.iter_mut().zip(&positions.values).enumerate() {
            if let Some(at) = *at {
                read_value(record, at, route, value)?;
                convert(at, Some(column), value)?;
                units.convert(record, self.router, route, at, Some(column), value)?;
            }
        }
        if !workings.is_empty() {
            workings.derive(route, &mut values, |at| {
                let mut value = Value::Unknown;
                read_value(record, at, route, &mut value)?;
                convert(at, None, &mut value)?;
                units.convert(record, self.router, route, at, None, &mut value).map(|()| value)
            })?;
        }
        let mut reading = Reading { start, time, timing, id, values };
        if let Some(at) = record.filled(positions.correction[0]) {
            let (mut revision, mut withdrawn) = Default::default();
            read_value(record, at, route, &mut revision)?;
            positions.correction[1].map(|at| read_value(record, at, route, &mut withdrawn)).transpose()?;
            reading.revise(
                revision.as_number().map_or(1, |number| number as u32),
                withdrawn == Value::Bool(true),
            );
        }
        Ok(reading)
    }
}

/// Writes in place: moving a value out of a `Result` stalls the processor on every field.
#[inline]
fn read_value(record: &Record, at: usize, route: &Route, value: &mut Value) -> Result<(), Flaw> {
    const EXACT_DIGITS: usize = 15;
    let (text, notation) = (record.text(at)?, record.notation_by(at, route.decimal_mark));
    if text.is_empty() {
        return Ok(());
    }
    if text.len() > MAX_TEXT {
        return Err(record.flaw("row too long", at, "is longer than 64 KiB; send a reference to it instead"));
    }
    // As a number it would be rounded, and two long ids could become one.
    if text.len() > EXACT_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit()) {
        *value = Value::text(text);
        return Ok(());
    }
    match number::parse(text, notation).map_err(|complaint| record.flaw("ambiguous number", at, complaint))? {
        Some(number) => *value = Value::Number(number.into()),
        None if text.eq_ignore_ascii_case("true") => *value = Value::Bool(true),
        None if text.eq_ignore_ascii_case("false") => *value = Value::Bool(false),
        // CSV has no other way to write null.
        None if notation != Notation::Plain && text.eq_ignore_ascii_case("null") => {}
        None => *value = Value::text(composed(text)),
    }
    Ok(())
}

fn no_time(route: &Route) -> Flaw {
    let field = if route.complex { "end" } else { route.own_time_field().unwrap_or("time") };
    Flaw::new("no time", format!("field `{}` is missing or empty; {NAME_THE_TIME}", shown(field)))
}

fn no_mapped_field(record: &Record, route: &Route) -> Flaw {
    let present = || record.names.iter().map(String::as_str);
    let near = route.fields().into_iter().find_map(|column| nearest(column, present()));
    let reason = format!(
        "service `{}` expects {}, but the row has only {}{}; rename the field, or map it under `observes`",
        shown(&route.name),
        listed(route.fields()),
        listed(present()),
        near.map(|name| format!(" (the nearest is `{}`)", shown(name))).unwrap_or_default(),
    );
    Flaw::new("no mapped field", reason)
}
