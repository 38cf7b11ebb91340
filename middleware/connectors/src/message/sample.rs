//! A sample: what one service measured at one time, under the payload's names. Also maps those to the service's
//! columns.

use eventloom_model::{Name, Reading, Timestamp, Timing, Value, is_iri, local_name};

use crate::number::Notation;
use crate::records::Record;
use crate::router::Route;
use crate::routing::unrouted;
use crate::row::Flaw;
use crate::spelling::{composed, same_ignoring_case, shown};
use crate::time::Conventions;
use crate::tree::Node;
use crate::units::Scaling;
use crate::{Router, Row, events};

/// A sample, or the line and the flaw of what should have been one.
pub(super) type Outcome = Result<Sample, (usize, Flaw)>;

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
    /// The service's column, where the format has more to go by than the name.
    pub column: Option<usize>,
    /// None for an object or an array.
    pub text: Option<String>,
    pub notation: Notation,
    pub scaling: Scaling,
}

/// How a name fits a column, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    OtherCase,
    Property,
    OnlyColumn,
    /// In the end, no field has filled the column.
    None,
}

impl Field {
    pub(super) fn new(name: &str, node: &Node, unit: Option<&str>) -> Self {
        let (text, notation) = node.value().map(|(text, notation)| (text.to_owned(), notation)).unzip();
        let (name, notation) = (composed(name).into_owned(), notation.unwrap_or_default());
        Self { name, column: None, text, notation, scaling: Scaling::of(unit) }
    }

    /// Its name, if it is one that only the service's formulas read.
    pub(super) fn input<'a>(&self, route: &'a Route) -> Option<&'a Name> {
        let is_only = || self.name.is_empty() && route.fields().len() == 1;
        route.formula_fields().find(|name| same_ignoring_case(name, local_name(&self.name)) || is_only())
    }

    /// The service's column for it. Of several that read the same field, the first.
    pub(super) fn column(&self, route: &Route) -> Option<usize> {
        self.columns(route).next().map(|(column, _)| column)
    }

    pub(super) fn is_read_by(&self, route: &Route) -> bool {
        self.column(route).is_some() || self.input(route).is_some()
    }

    /// The columns that it fits best. A property that the service has for several features names none.
    fn columns(&self, route: &Route) -> impl Iterator<Item = (usize, Fit)> {
        let fits = (0..route.columns.len()).map(move |column| (column, self.fit(route, column)));
        let best = fits.clone().map(|(_, fit)| fit).min().unwrap_or(Fit::None);
        let found = fits.filter(move |(_, fit)| *fit == best);
        let is_named = best <= Fit::OtherCase || (best != Fit::None && found.clone().count() == 1);
        // A derived column never takes the place of a formula's input that has its name.
        let is_input = self.input(route).is_some();
        found.filter(move |(column, fit)| {
            is_named && !(is_input && (route.is_derived(*column) || *fit > Fit::OtherCase))
        })
    }

    fn fit(&self, route: &Route, column: usize) -> Fit {
        let (field, property) =
            (&*route.columns[column], route.observed.get(column).map(|one| &*one.property));
        let is_alike = |other: &str| same_ignoring_case(local_name(other), local_name(&self.name));
        let is_other_iri = |other: &str| is_iri(other) && is_iri(&self.name) && other != self.name;
        match self.column {
            Some(chosen) if chosen == column => Fit::Exact,
            Some(_) => Fit::None,
            None if field == self.name => Fit::Exact,
            None if self.name.is_empty() && !route.is_derived(column) => Fit::OnlyColumn,
            None if is_other_iri(field) || property.is_some_and(|one| is_other_iri(one) && is_alike(one)) => {
                Fit::None
            }
            None if is_alike(field) => Fit::OtherCase,
            None if property.is_some_and(is_alike) => Fit::Property,
            None => Fit::None,
        }
    }
}

impl Sample {
    /// Joins it to the last of `samples` if that has the same service and time, and other fields.
    pub(super) fn join(self, samples: &mut Vec<Outcome>) {
        /// No service has more properties.
        const MAX_FIELDS: usize = 1_000;
        let is_same = |a: &Field, b: &Field| a.column.zip(b.column).map_or(a.name == b.name, |(a, b)| a == b);
        let is_new = |old: &Field| !self.fields.iter().any(|new| is_same(new, old));
        // A record that was set aside does not part its neighbours.
        match samples.iter_mut().rev().take(MAX_FIELDS).find_map(|outcome| outcome.as_mut().ok()) {
            Some(last)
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
        let mut filled = vec![(Fit::None, None, false); route.columns.len()];
        for field in &self.fields {
            let mut is_read = false;
            for (column, fit) in field.columns(route) {
                let (best, _, is_tied) = filled[column];
                let at = Some(scalings.len());
                filled[column] = if fit < best {
                    (fit, at, false)
                } else {
                    (best, filled[column].1, is_tied || fit == best)
                };
                is_read = true;
            }
            let input = field.input(route);
            let is_time = || route.time_fields().any(|name| same_ignoring_case(name, &field.name));
            let is_ours = same_ignoring_case(&field.name, "id") || (self.time.is_some() && is_time());
            if is_read || input.is_some() || !is_ours {
                record.push(input.map_or(&*field.name, |name| name), field.text.as_deref(), field.notation);
                scalings.push(&field.scaling);
            }
        }
        if let Some(column) = filled.iter().position(|(.., is_tied)| *is_tied) {
            let reason =
                format!("two fields give `{}`; choose one in a mapping", shown(&route.columns[column]));
            return Err(Flaw::new("repeated field", reason));
        }
        let convert = |at: usize, column: Option<usize>, value: &mut Value| {
            let (scaling, name) = (scalings[at], column.map_or(&*record.names[at], |at| &route.columns[at]));
            match value {
                Value::Number(number) => {
                    let unit = scaling.unit.as_ref().map(|unit| unit.conversion(router, route, name, column));
                    let number = scaling.apply(number.0);
                    *value = Value::number(unit.transpose()?.map_or(number, |unit| unit.apply(number)));
                }
                Value::Text(_) if scaling.changes_numbers() => {
                    return Err(record.flaw(
                        "not a number",
                        at,
                        "cannot be scaled; correct it, or leave it empty",
                    ));
                }
                _ => {}
            }
            Ok(())
        };
        let values = filled.into_iter().map(|(_, at, _)| at).collect();
        let mut reading = events::reading(&record, router, route, values, self.time.or(otherwise), convert)?;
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

/// A time that a standard gives under `key`. One without an offset is in the service's zone.
pub(super) fn time_of(key: &str, text: &str, route: Option<&Route>) -> Result<Timestamp, Flaw> {
    let (zone, order) = route.map(|route| (route.times.zone.clone(), route.times.order)).unwrap_or_default();
    Conventions { zone, order, format: None }.parse(text).map_err(|complaint| {
        Flaw::new("bad time", format!("field `{}`: `{}` {complaint}", shown(key), shown(text)))
    })
}
