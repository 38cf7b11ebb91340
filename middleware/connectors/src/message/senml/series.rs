//! Maps a SenML record to one of a service's properties, using both its name and its unit.

use eventloom_model::Unit;

use crate::bindings::Aspect;
use crate::message::naming::Naming;
use crate::message::sample::Field;
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::shown;
use crate::units::Scaling;

const SEPARATORS: [char; 2] = [':', '/'];
/// What may end a base name.
const BASE_ENDINGS: [char; 5] = [':', '/', '.', '-', '_'];
const BATTERY: &[&str] = &["batt", "charge", "soc", "energy", "akku"];
const HUMIDITY: &[&str] = &["humid", "hum", "rh", "moist"];
/// The units that say what is measured, and words by which a property of that kind is known.
const TELLING_UNITS: [(&str, &[&str]); 5] =
    [("%RH", HUMIDITY), ("%EL", BATTERY), ("EL", BATTERY), ("lat", &["lat"]), ("lon", &["lon", "lng"])];
/// A sum is in the record's unit times seconds. Each pair is a rate, and that rate times seconds.
const INTEGRALS: [(&str, &str); 10] = [
    ("W", "J"),
    ("VA", "VAs"),
    ("var", "vars"),
    ("A", "A.s"),
    ("W/m2", "J/m2"),
    ("m3/s", "m3"),
    ("kg/s", "kg"),
    ("m/s", "m"),
    ("bit/s", "bit"),
    ("Hz", "count"),
];

/// A record's base name and its own.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    pub base: &'a str,
    pub own: &'a str,
}

/// Where a record belongs.
pub(super) struct Series {
    pub service: String,
    /// Empty if the record names only the service.
    field: String,
    /// The record's whole name, if that is not what names the service.
    unplaced: Option<String>,
    has_own_name: bool,
}

impl Series {
    /// Of the ways to cut the name into a service and a field, the first that gives a service.
    pub(super) fn of(names: Names, naming: Naming) -> Result<Self, Flaw> {
        let whole = [names.base, names.own].concat();
        if naming.ignores_id() {
            return Ok(Self::within(naming.renamed("", None)?, names, naming));
        }
        let at_base =
            (!names.base.is_empty()).then(|| (names.base.trim_end_matches(BASE_ENDINGS), names.own));
        let (is_known, mut first) = (|cut: &Self| naming.router.find(&cut.service).is_some(), None);
        for (device, field) in at_base.into_iter().chain(whole.rsplit_once(SEPARATORS)).chain([(&*whole, "")])
        {
            let (service, has_own_name) = (naming.renamed(device, None)?, !names.own.is_empty());
            let cut = Self { service, field: field.to_owned(), unplaced: None, has_own_name };
            if is_known(&cut) {
                return Ok(cut);
            }
            first.get_or_insert(cut);
        }
        let within = naming.envelope.service.clone().map(|service| Self::within(service, names, naming));
        Ok(within.filter(is_known).or(first).expect("the whole name is one cut"))
    }

    /// For a service that a topic or an envelope gives. The field is the longest part of the name that it reads.
    fn within(service: String, names: Names, naming: Naming) -> Self {
        let whole = [names.base, names.own].concat();
        let is_read = |name: &&str| {
            let field = Field { name: (*name).to_owned(), ..Field::default() };
            !name.is_empty() && naming.router.route(&service).is_ok_and(|route| field.is_read_by(route))
        };
        let last = whole.rsplit(SEPARATORS).next().unwrap_or_default();
        let is_device = whole.ends_with(BASE_ENDINGS)
            || [&*whole, last].iter().any(|name| *name == service || naming.envelope.has_value(name))
            || (whole.starts_with("urn:dev:") && whole.split(SEPARATORS).count() == 4)
            || (whole.starts_with("urn:") && whole.split(SEPARATORS).count() == 3);
        let unread = if is_device { "" } else { &*whole };
        let field = [&*whole, names.own, last].into_iter().find(is_read).unwrap_or(unread).to_owned();
        let prefixed = whole.strip_prefix(&*service).and_then(|rest| rest.strip_prefix(BASE_ENDINGS));
        let unplaced = Some(prefixed.unwrap_or(&whole).to_owned()).filter(|name| !name.is_empty());
        Self { service, field, unplaced, has_own_name: !names.own.is_empty() }
    }

    /// Gives a value its name and its column. The error is for one that would join another series.
    pub(super) fn place_value(&self, mut field: Field, naming: Naming) -> Result<Field, Flaw> {
        field.name.clone_from(&self.field);
        let Ok(route) = naming.router.route(&self.service) else { return Ok(field) };
        let unit = field.scaling.unit.as_ref().map_or("", |unit| &*unit.spelling);
        let words = TELLING_UNITS.iter().find(|(telling, _)| *telling == unit).map(|(_, words)| *words);
        if field.name.is_empty() && field.column(route).is_none() {
            field.column = only_column(route, |column| match words {
                Some(words) => is_about(route, column, words),
                None => converts(route, column, unit),
            });
        }
        if let Some((column, words)) = field.column(route).zip(words) {
            let other_kind = if words == HUMIDITY { BATTERY } else { HUMIDITY };
            let is_vouched_for = words == HUMIDITY || (self.has_own_name && !self.field.is_empty());
            if !is_about(route, column, words) && (!is_vouched_for || is_about(route, column, other_kind)) {
                let reason = format!(
                    "a value in `{unit}` does not belong to the property `{}`; give the record a name of its own",
                    shown(&route.columns[column])
                );
                return Err(Flaw::new("wrong series", reason));
            }
        }
        self.require_one_name(&field, route, naming).map(|()| field)
    }

    /// Gives a sum the field `NAME_sum`, or else a column that measures the record's unit times seconds.
    /// None if the service has neither.
    pub(super) fn place_sum(&self, mut field: Field, naming: Naming) -> Result<Option<Field>, Flaw> {
        let unit = field.scaling.unit.take().map(|unit| unit.spelling);
        let integral = unit.as_deref().and_then(|unit| {
            INTEGRALS.iter().find_map(|(rate, sum)| Some((Unit::new(rate).conversion_from(unit)?, *sum)))
        });
        field.scaling = match (integral, &unit) {
            (Some((to_rate, sum)), _) => {
                Scaling { scale: to_rate.factor_and_offset().0, ..Scaling::of(Some(sum)) }
            }
            (None, unit) => Scaling::of(unit.as_ref().map(|unit| format!("{unit}.s")).as_deref()),
        };
        field.name = if self.field.is_empty() { "sum".to_owned() } else { format!("{}_sum", self.field) };
        let Ok(route) = naming.router.route(&self.service) else { return Ok(Some(field)) };
        if !field.is_read_by(route) {
            let named = Field { name: self.field.clone(), ..Field::default() }.column(route);
            let is_named = |column| self.field.is_empty() || named == Some(column);
            let fits =
                |column| is_named(column) && integral.is_some_and(|(_, sum)| converts(route, column, sum));
            field.column = only_column(route, fits);
        }
        self.require_one_name(&field, route, naming)?;
        Ok(field.is_read_by(route).then_some(field))
    }

    pub(super) fn is_in_column(&self, field: &Field, column: Option<usize>, naming: Naming) -> bool {
        naming.router.route(&self.service).is_ok_and(|route| field.column(route) == column)
    }

    /// The flaw of a sum that has no place, and comes without a value.
    pub(super) fn unread_sum(&self) -> Flaw {
        let field =
            if self.field.is_empty() { "sum".to_owned() } else { format!("{}_sum", shown(&self.field)) };
        let reason = format!(
            "the record has only a sum, which is in its unit times seconds; \
             to read it, give service `{}` a property with the field `{field}`",
            shown(&self.service)
        );
        Flaw::new("no mapped field", reason)
    }

    /// Where the name does not choose the service, two names may end alike. Only the first is read.
    fn require_one_name(&self, field: &Field, route: &Route, naming: Naming) -> Result<(), Flaw> {
        let target = field.column(route).map(|column| &route.columns[column]).or_else(|| field.input(route));
        let (Some(name), Some(target)) = (&self.unplaced, target) else { return Ok(()) };
        naming.router.bindings().bind(&route.name, Aspect::Series(target), name).map_err(|first| {
            let reason = format!(
                "`{}` and `{}` are two series, and both would be `{}`; give each property the full name as \
                 its `field`",
                shown(&first),
                shown(name),
                shown(target)
            );
            Flaw::new("wrong series", reason)
        })
    }
}

fn only_column(route: &Route, fits: impl Fn(usize) -> bool) -> Option<usize> {
    let mut found = (0..route.observed.len()).filter(|column| !route.is_derived(*column) && fits(*column));
    found.next().filter(|_| found.next().is_none())
}

fn converts(route: &Route, column: usize, unit: &str) -> bool {
    route.observed[column].unit.as_ref().is_some_and(|own| own.conversion_from(unit).is_some())
}

/// Whether the column's field or property has one of these words in its name.
fn is_about(route: &Route, column: usize, words: &[&str]) -> bool {
    let property = route.observed.get(column).map(|one| eventloom_model::local_name(&one.property));
    let mut names = property.into_iter().chain([&*route.columns[column]]).map(str::to_lowercase);
    // `lat` is also inside `relative`.
    let has = |name: &str, word: &&str| match word.len() {
        0..=3 => name.split(|c: char| !c.is_alphabetic()).any(|part| part.starts_with(word)),
        _ => name.contains(word),
    };
    names.any(|name| words.iter().any(|word| has(&name, word)))
}
