//! Applies a mapping to one record, which may be a node of a tree or a row of CSV.

use eventloom_model::Timestamp;

use super::mapping::{FieldRule, TimeRule};
use super::naming::Naming;
use super::sample::{Field, Sample};
use crate::IdTemplate;
use crate::number::Notation;
use crate::records::Record;
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::{composed, listed, same_ignoring_case, shown};
use crate::time::{Conventions, TimeColumn};
use crate::tree::path::Path;
use crate::units::{Scaling, Stated};

/// A record with more fields than this must have them named in a mapping.
const MAX_OWN_FIELDS: usize = 1_000;

/// What a path has found.
pub(super) struct Found<'a> {
    /// None for an object or an array.
    pub text: Option<&'a str>,
    pub notation: Notation,
    pub unit: Option<Stated>,
}

pub(super) trait Source {
    /// Whether it is a row of CSV.
    const HAS_HEADINGS: bool;

    fn line(&self) -> usize;
    /// The names of its fields.
    fn keys(&self) -> Vec<&str>;
    fn find(&self, path: &Path) -> Result<Option<Found<'_>>, Flaw>;
    /// The text of its field `service`.
    fn service(&self) -> Option<&str>;
    /// All its fields, for a mapping that names none.
    fn fields(&self, route: Option<&Route>) -> Result<Vec<Field>, Flaw>;
    /// Shows `read` a flat record that has what the paths find, and their positions in it. With no paths, it
    /// has the source's own fields.
    fn flat<T>(
        &self,
        paths: &[Path],
        read: impl FnOnce(&Record, Vec<usize>) -> Result<T, Flaw>,
    ) -> Result<T, Flaw>;
}

pub(super) fn sample(source: &impl Source, naming: Naming) -> Result<Sample, Flaw> {
    Extraction { source, naming }.sample()
}

impl Found<'_> {
    pub(super) fn into_field(self, name: &str) -> Field {
        let (name, scaling) =
            (composed(name).into_owned(), Scaling { unit: self.unit, ..Scaling::default() });
        Field { name, column: None, text: self.text.map(str::to_owned), notation: self.notation, scaling }
    }
}

struct Extraction<'a, S> {
    source: &'a S,
    naming: Naming<'a>,
}

impl<S: Source> Extraction<'_, S> {
    fn sample(&self) -> Result<Sample, Flaw> {
        let Naming { router, mapping, envelope } = self.naming;
        let service = match &mapping.service {
            Some(template) => self.fill(template, "no service")?,
            None => {
                self.source.service().or(envelope.service.as_deref()).map(str::to_owned).ok_or_else(|| {
                    let keys = listed(self.source.keys());
                    Flaw::new(
                        "no service",
                        format!("there is no field `service` among [{keys}]; add one, or use a mapping"),
                    )
                })?
            }
        };
        let route = router.route(&service).ok();
        let fields = if mapping.fields.is_empty() { self.own_fields(route)? } else { self.mapped_fields()? };
        let time = match (&mapping.time, route) {
            (Some(rule), _) => Some(self.mapped_time(rule, route)?),
            (None, Some(route)) => self.own_time(route)?,
            (None, None) => None,
        };
        let id = mapping.id.as_ref().map(|path| self.text(path)).transpose()?.flatten().map(str::to_owned);
        Ok(Sample { line: self.source.line(), service, time, id, fields, ..Sample::default() })
    }

    fn own_fields(&self, route: Option<&Route>) -> Result<Vec<Field>, Flaw> {
        if self.source.keys().len() > MAX_OWN_FIELDS {
            let reason = format!(
                "the record has more than {MAX_OWN_FIELDS} fields; name the ones you need in a mapping"
            );
            return Err(Flaw::new("too many fields", reason));
        }
        let mut fields = self.source.fields(route)?;
        for (name, unit) in &self.naming.mapping.units {
            // A message that does not say its unit is in the service's.
            if let Some(field) = fields.iter_mut().find(|field| same_ignoring_case(&field.name, name))
                && let Ok(unit) = self.fill(unit, "wrong unit")
            {
                field.scaling.unit = Some(Stated::certain(&unit));
            }
        }
        Ok(fields)
    }

    fn mapped_fields(&self) -> Result<Vec<Field>, Flaw> {
        let rules = &self.naming.mapping.fields;
        let fields: Vec<_> =
            rules.iter().filter_map(|rule| self.field(rule).transpose()).collect::<Result<_, _>>()?;
        if fields.is_empty() {
            let (paths, keys) =
                (listed(rules.iter().map(|rule| &rule.path.text)), listed(self.source.keys()));
            let reason =
                format!("there is nothing at {paths} among [{keys}]; correct the mapping's `fields`");
            return Err(Flaw::new("no mapped field", reason));
        }
        Ok(fields)
    }

    fn field(&self, rule: &FieldRule) -> Result<Option<Field>, Flaw> {
        let Some(found) = self.source.find(&rule.path)? else { return Ok(None) };
        let mut field = found.into_field(&self.fill(&rule.name, "no mapped field")?);
        (field.scaling.scale, field.scaling.offset) = (rule.scale, rule.offset);
        if let Some(unit) = &rule.unit {
            field.scaling.unit = Some(Stated::certain(&self.fill(unit, "wrong unit")?));
        } else if field.scaling.changes_numbers() && S::HAS_HEADINGS {
            // A heading gives the unit of the number before it is scaled.
            field.scaling.unit = None;
        }
        Ok(Some(field))
    }

    /// Whether a field of this name holds a value, and so is no part of the time.
    fn is_value(&self, name: &str, route: Option<&Route>) -> bool {
        let mapped = self.naming.mapping.fields.iter().map(|rule| &*rule.path.text);
        let own = route.into_iter().flat_map(|route| route.columns.iter().map(|column| &**column));
        mapped.chain(own).any(|other| same_ignoring_case(other, name))
    }

    /// A mapping that names a time expects one: the arrival would hide a wrong path.
    fn mapped_time(&self, rule: &TimeRule, route: Option<&Route>) -> Result<Timestamp, Flaw> {
        for path in &rule.paths {
            self.text(path)?.ok_or_else(|| self.missing("no time", &path.text))?;
        }
        let of_service = route.map(|route| route.times.clone()).unwrap_or_default();
        let conventions = Conventions {
            zone: rule.zone.clone().or(of_service.zone),
            format: rule.format.clone().or(of_service.format),
            ..of_service
        };
        let time = self.source.flat(&rule.paths, |record, fields| {
            let is_value = |at: usize| self.is_value(&record.names[at], route);
            TimeColumn::new(record, fields, rule.template.clone()).read(record, &conventions, &is_value)
        });
        time?.ok_or_else(|| self.missing("no time", &rule.paths[0].text))
    }

    fn own_time(&self, route: &Route) -> Result<Option<Timestamp>, Flaw> {
        if !S::HAS_HEADINGS && self.naming.mapping.fields.is_empty() {
            // The sample has all the fields, and is read as a flat row would be.
            return Ok(None);
        }
        self.source.flat(&[], |record, _| {
            let is_value = |at: usize| self.is_value(&record.names[at], Some(route));
            match TimeColumn::find(record, route, &is_value)? {
                Some(column) => column.read(record, &route.times, &is_value),
                None if route.complex => Ok(None),
                None => TimeColumn::require_none(record, &is_value).map(|()| None),
            }
        })
    }

    fn fill(&self, template: &IdTemplate, topic: &'static str) -> Result<String, Flaw> {
        template.fill(|name| {
            let found =
                match (self.naming.envelope.variable(name), self.naming.mapping.placeholders.get(name)) {
                    (None, Some(path)) => self.text(path)?,
                    (variable, _) => variable,
                };
            found.ok_or_else(|| self.missing(topic, name))
        })
    }

    fn missing(&self, topic: &'static str, path: &str) -> Flaw {
        let (path, keys) = (shown(path), listed(self.source.keys()));
        Flaw::new(
            topic,
            format!("there is nothing at `{path}` among [{keys}]; correct the message or the mapping"),
        )
    }

    fn text(&self, path: &Path) -> Result<Option<&str>, Flaw> {
        let Some(found) = self.source.find(path)? else { return Ok(None) };
        let text = found.text.ok_or_else(|| {
            let path = shown(&path.text);
            Flaw::new(
                "nested value",
                format!("`{path}` is an object or an array; give the path of a single value"),
            )
        })?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}
