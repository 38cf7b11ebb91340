//! The units that rows state: in a column's heading, in a row of units, or in a field beside the value.

use std::cell::RefCell;

use eventloom_model::{Conversion, Unit, Value};

use crate::Router;
use crate::derived::Workings;
use crate::records::Record;
use crate::router::Route;
use crate::row::Flaw;
use crate::units::{Certainty, Stated};

/// Endings of the name of a field that holds a unit.
const UNIT_FIELDS: [&str; 6] =
    ["unit", "units", "uom", "unitcode", "unit_of_measurement", "unitofmeasurement"];

/// For one service, in one layout.
#[derive(Default)]
pub(crate) struct RowUnits(Vec<Entry>);

struct Entry {
    /// The value's position, and the column that it fills.
    value: (usize, Option<usize>),
    origin: Origin,
}

enum Origin {
    Heading(Conversion),
    Field {
        at: usize,
        owner: Owner,
        /// The last spelling and its conversion, since looking one up costs more than the rest of a row.
        last: RefCell<(String, Conversion)>,
    },
}

/// How sure it is that a field gives the unit of a value.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    /// It is named after the value.
    Named,
    /// It is named `unit`, and the row has no other value, or has one such field after each.
    Only,
    /// It may be the unit of a field that the service does not read.
    Possible,
}

/// The name of the field whose unit this one holds: `temp` for `temp_unit`, and empty for `unit`.
fn owner(name: &str) -> Option<&str> {
    let stem = |ending: &&str| {
        let (stem, rest) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
        rest.eq_ignore_ascii_case(ending).then(|| stem.trim_end_matches(['_', ' ', '-', '.']))
    };
    UNIT_FIELDS.iter().find_map(stem)
}

fn conversion(
    stated: &Stated,
    record: &Record,
    router: &Router,
    route: &Route,
    (at, column): (usize, Option<usize>),
) -> Result<Conversion, Flaw> {
    let input = || route.formula_fields().find(|name| record.position(name).is_ok_and(|one| one == Some(at)));
    let field = column.map(|column| &route.columns[column]).or_else(input);
    stated.conversion(router, route, field.map_or(&*record.names[at], |field| field), column)
}

impl RowUnits {
    /// Whether rows of this layout can state a unit. The first to do so binds it, so their order then counts.
    pub(crate) fn may_be_stated(record: &Record) -> bool {
        record.names.iter().any(|name| owner(name).is_some())
            || record.headings.iter().any(|heading| heading.unit.is_some())
    }

    /// `values` has the position of each column's field, and `is_taken` tells all that have a role.
    pub(crate) fn locate(
        record: &Record,
        router: &Router,
        route: &Route,
        values: &[Option<usize>],
        workings: &Workings,
        is_taken: &dyn Fn(usize) -> bool,
    ) -> Result<Self, Flaw> {
        let all = || 0..record.names.len();
        let fields =
            all().filter_map(|at| Some((at, owner(&record.names[at])?))).filter(|(at, _)| !is_taken(*at));
        let fields: Vec<_> = fields.collect();
        if route.complex
            || (fields.is_empty() && record.headings.iter().all(|heading| heading.unit.is_none()))
        {
            return Ok(Self::default());
        }
        let columns = values.iter().enumerate().filter_map(|(column, at)| Some(((*at)?, Some(column))));
        let read: Vec<_> =
            columns.chain(all().filter(|at| workings.reads(*at)).map(|at| (at, None))).collect();
        let mut entries = Vec::new();
        for &value in &read {
            let name = &record.names[value.0];
            let own = fields
                .iter()
                .find(|(_, owner)| owner.eq_ignore_ascii_case(name))
                .map(|(at, _)| (*at, Owner::Named));
            let shared =
                fields.iter().find(|(_, owner)| owner.is_empty() && read.len() == 1).map(|(unit, _)| {
                    let is_only =
                        name.eq_ignore_ascii_case("value") || all().all(|at| at == *unit || is_taken(at));
                    (*unit, if is_only { Owner::Only } else { Owner::Possible })
                });
            let is_next = |(unit, owner): &&(usize, &str)| owner.is_empty() && *unit == value.0 + 1;
            let repeats = fields.iter().filter(|(_, owner)| owner.is_empty()).count() > 1;
            let next = fields.iter().find(is_next).filter(|_| repeats).map(|(unit, _)| (*unit, Owner::Only));
            let shared = if repeats { next } else { shared };
            let heading = record.headings.get(value.0).and_then(|heading| heading.unit.as_ref());
            let origin = match (heading, own.or(shared)) {
                (Some(stated), _) => Origin::Heading(conversion(stated, record, router, route, value)?),
                (None, Some((at, owner))) => {
                    Origin::Field { at, owner, last: RefCell::new((String::new(), Conversion::NONE)) }
                }
                (None, None) => continue,
            };
            if !matches!(origin, Origin::Heading(conversion) if conversion.is_none()) {
                entries.push(Entry { value, origin });
            }
        }
        Ok(Self(entries))
    }

    /// Puts the value of the field at `at` into the service's unit.
    #[inline]
    pub(crate) fn convert(
        &self,
        record: &Record,
        router: &Router,
        route: &Route,
        at: usize,
        column: Option<usize>,
        value: &mut Value,
    ) -> Result<(), Flaw> {
        let Some(entry) = self.0.iter().find(|entry| entry.value == (at, column)) else { return Ok(()) };
        if let Some(number) = value.as_number() {
            *value = Value::number(entry.conversion(record, router, route)?.apply(number));
        }
        Ok(())
    }
}

impl Entry {
    fn conversion(&self, record: &Record, router: &Router, route: &Route) -> Result<Conversion, Flaw> {
        let (at, owner, last) = match &self.origin {
            Origin::Heading(conversion) => return Ok(*conversion),
            Origin::Field { at, owner, last } => (*at, *owner, last),
        };
        let spelling = if record.is_nested(at) { "" } else { record.text(at)? };
        let mut last = last.borrow_mut();
        if last.0 != spelling {
            // A field `unit` may also name a flat or a machine.
            let stated = match owner {
                Owner::Named => Some(Stated::certain(spelling)).filter(|_| !spelling.is_empty()),
                _ if !Unit::is_spelling(spelling) => None,
                Owner::Only => Some(Stated::noted(spelling)),
                Owner::Possible => Some(Stated { certainty: Certainty::Possible, ..Stated::noted(spelling) }),
            };
            let found = stated.map(|stated| conversion(&stated, record, router, route, self.value));
            *last = (spelling.to_owned(), found.transpose()?.unwrap_or(Conversion::NONE));
        }
        Ok(last.1)
    }
}
