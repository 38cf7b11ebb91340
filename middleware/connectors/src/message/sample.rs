//! What one service measured at one time, as a payload names it, and its fitting to that service.

use eventloom_model::{Name, Observed, Reading, Timestamp, Timing, Value, local_name};

use super::units::Scaling;
use crate::number::Notation;
use crate::records::Record;
use crate::router::Route;
use crate::routing::unrouted;
use crate::row::Flaw;
use crate::spelling::{composed, same_ignoring_case, shown};
use crate::time::{self, Zone};
use crate::tree::Node;
use crate::{Router, Row, events};

#[derive(Default)]
pub(super) struct Sample {
    pub line: usize,
    pub service: String,
    /// Without it, the time is among the fields or is the envelope's.
    pub time: Option<Timestamp>,
    /// Says whether `time` is the sender's own, or counts from the arrival.
    pub timing: Timing,
    pub id: Option<String>,
    pub fields: Vec<Field>,
    /// If set, the reading keeps only the values that formulas give (true), or only the others (false).
    pub derived: Option<bool>,
}

#[derive(Clone, Default)]
pub(super) struct Field {
    /// A field or a property of the service. Empty for its only one.
    pub name: String,
    /// Tells apart the service's columns of one property.
    pub feature: Option<String>,
    /// None for an object or an array.
    pub text: Option<String>,
    pub notation: Notation,
    pub scaling: Scaling,
}

impl Field {
    pub(super) fn new(name: &str, node: &Node, unit: Option<&str>) -> Self {
        let (text, notation) = node.value().map(|(text, notation)| (text.to_owned(), notation)).unzip();
        let (name, notation) = (composed(name).into_owned(), notation.unwrap_or_default());
        Self { name, feature: None, text, notation, scaling: Scaling::of(unit) }
    }

    /// Its name, if it is one that only the service's formulas read.
    pub(super) fn input<'a>(&self, route: &'a Route) -> Option<&'a Name> {
        let is_only = || self.name.is_empty() && route.fields().len() == 1;
        route.formula_fields().find(|name| same_ignoring_case(name, local_name(&self.name)) || is_only())
    }

    /// The service's column for it.
    pub(super) fn column(&self, route: &Route) -> Option<usize> {
        if self.input(route).is_some() {
            return None;
        }
        let only = |fits: &dyn Fn(usize) -> bool| {
            let mut found = (0..route.columns.len()).filter(|at| fits(*at));
            found.next().filter(|_| found.next().is_none())
        };
        let same = |a: &str, b: &str| same_ignoring_case(local_name(a), local_name(b));
        let observes = |one: &Observed| same(&one.property, &self.name);
        let at_feature =
            |one: &Observed| self.feature.as_ref().is_some_and(|feature| same(&one.feature, feature));
        (route.columns.iter().position(|column| **column == self.name))
            .or_else(|| only(&|at| self.name.is_empty() && !route.is_derived(at)))
            .or_else(|| only(&|at| same(&route.columns[at], &self.name)))
            .or_else(|| only(&|at| route.observed.get(at).is_some_and(observes)))
            .or_else(|| {
                only(&|at| route.observed.get(at).is_some_and(|one| observes(one) && at_feature(one)))
            })
    }
}

impl Sample {
    /// Joins it to the last of `samples` if that has the same service and time, and other fields.
    pub(super) fn join(self, samples: &mut Vec<super::Outcome>) {
        /// No service has more properties.
        const MAX_FIELDS: usize = 1_000;
        let is_new = |old: &Field| {
            self.fields.iter().all(|new| (&new.name, &new.feature) != (&old.name, &old.feature))
        };
        match samples.last_mut() {
            Some(Ok(last))
                if (&last.service, last.time) == (&self.service, self.time)
                    && last.fields.len() < MAX_FIELDS
                    && last.fields.iter().all(is_new) =>
            {
                last.fields.extend(self.fields)
            }
            _ => samples.push(Ok(self)),
        }
    }

    pub(super) fn into_row(self, router: &Router, otherwise: Option<Timestamp>) -> Row<Reading> {
        let line = self.line;
        match router.route(&self.service) {
            Err(complaint) => unrouted(&self.service, complaint, line),
            Ok(route) => match self.reading(router, route, otherwise) {
                Ok(item) => Row::Routed { service: route.service, item, line },
                Err(flaw) => flaw.on_line(line),
            },
        }
    }

    fn reading(&self, router: &Router, route: &Route, otherwise: Option<Timestamp>) -> Result<Reading, Flaw> {
        let (mut record, mut scalings) = (Record::default(), Vec::new());
        // A field that is named exactly wins over one that is only named like the property.
        let is_exact = |at: usize| self.fields.iter().any(|field| *route.columns[at] == field.name);
        for field in &self.fields {
            let column = field.column(route).filter(|at| *route.columns[*at] == field.name || !is_exact(*at));
            let is_time = || route.time_fields().any(|name| same_ignoring_case(name, &field.name));
            let name = match column.map(|at| &route.columns[at]).or_else(|| field.input(route)) {
                Some(name) => name,
                None if same_ignoring_case(&field.name, "id") || (self.time.is_some() && is_time()) => {
                    continue;
                }
                None => &*field.name,
            };
            record.push(name, field.text.as_deref(), field.notation);
            scalings.push(&field.scaling);
        }
        let convert = |at: usize, column: Option<usize>, value: &mut Value| {
            let target = column.and_then(|column| route.observed.get(column)?.unit.as_ref());
            let flaw =
                |topic, why: String| Flaw::new(topic, format!("field `{}`: {why}", shown(&record.names[at])));
            match value {
                Value::Number(number) => {
                    let number =
                        scalings[at].apply(number.0, target).map_err(|why| flaw("wrong unit", why))?;
                    *value = Value::number(number);
                }
                Value::Text(text) if scalings[at].changes_numbers() => {
                    let why = format!("`{}` cannot be scaled; correct it, or leave it empty", shown(text));
                    return Err(flaw("not a number", why));
                }
                _ => {}
            }
            Ok(())
        };
        let mut reading = events::reading(&record, router, route, self.time.or(otherwise), convert)?;
        if self.time.is_some() {
            reading.timing = self.timing;
        }
        reading.id = self.id.as_deref().map(events::id);
        for (column, value) in reading.values.iter_mut().enumerate() {
            if self.derived.is_some_and(|derived| derived != route.is_derived(column)) {
                *value = Value::Unknown;
            }
        }
        Ok(reading)
    }
}

/// A time that a format gives under `key`. One without an offset is in the service's zone.
pub(super) fn time_of(key: &str, text: &str, service: &str, router: &Router) -> Result<Timestamp, Flaw> {
    let (zone, order) =
        router.route(service).map_or((Zone::UTC, None), |route| (route.zone.clone(), route.date_order));
    time::parse(text, &zone, order).map_err(|complaint| bad_time(key, text, complaint))
}

pub(super) fn bad_time(key: &str, text: &str, complaint: &str) -> Flaw {
    Flaw::new("bad time", format!("field `{}`: `{}` {complaint}", shown(key), shown(text)))
}
