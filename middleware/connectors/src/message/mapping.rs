//! A vendor's mapping: where its messages keep the service, the time and the values.

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Name, Unit};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Envelope;
use super::topic::TopicTemplate;
use crate::IdTemplate;
use crate::records::complaint;
use crate::router::ARRIVAL;
use crate::spelling::shown;
use crate::time::{self, Zone};
use crate::tree::path::Path;

const MAX_FIELDS: usize = 1_000;

/// A vendor's mapping. With the default, the message itself must name the service, the time and the values.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    topic: Option<TopicTemplate>,
    pub(super) service: Option<IdTemplate>,
    pub(super) records: Option<Path>,
    pub(super) time: Option<TimeRule>,
    /// Whether a reading is dated at its arrival, if it has one.
    pub(super) ignores_clock: bool,
    pub(super) id: Option<Path>,
    /// If there are none, a record's own fields are taken.
    pub(super) fields: Vec<FieldRule>,
    /// For a record's own fields, by name.
    pub(super) units: Vec<(String, IdTemplate)>,
    /// A message that has nothing there is no reading, and is ignored.
    pub(super) only: Option<Path>,
    /// Messages on these topics are ignored too. `*` stands for any text.
    ignore: Vec<String>,
    /// The paths that templates name.
    pub(super) placeholders: BTreeMap<String, Path>,
}

#[derive(Clone, Debug)]
pub(super) struct TimeRule {
    /// One, unless there is a template.
    pub paths: Vec<Path>,
    pub template: Option<IdTemplate>,
    pub format: Option<Name>,
    pub zone: Option<Zone>,
}

#[derive(Clone, Debug)]
pub(super) struct FieldRule {
    pub name: IdTemplate,
    pub path: Path,
    pub unit: Option<IdTemplate>,
    pub scale: f64,
    pub offset: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Written {
    topic: Option<String>,
    service: Option<String>,
    records: Option<String>,
    time: Option<Value>,
    id: Option<String>,
    #[serde(default)]
    fields: serde_json::Map<String, Value>,
    #[serde(default)]
    units: BTreeMap<String, String>,
    only: Option<String>,
    #[serde(default)]
    ignore: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a path or an object")]
struct WrittenTime {
    path: WrittenPaths,
    format: Option<String>,
    zone: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a path, or a list of paths")]
enum WrittenPaths {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a path or an object")]
struct WrittenField {
    path: String,
    unit: Option<String>,
    scale: Option<f64>,
    offset: Option<f64>,
}

fn written<T: DeserializeOwned>(what: &str, value: &Value) -> Result<T, BadInput> {
    let remedy = r#"write a mapping like {"service": "acme-{serial}", "time": "ts", "fields": {"speed": {"path": "data.v", "unit": "mph"}}}"#;
    T::deserialize(value).map_err(|error| BadInput::new(format!("in {what}: {}", complaint(&error)), remedy))
}

/// A text or a list stands for an object with that path.
fn rule<T: DeserializeOwned>(key: &str, value: &Value) -> Result<T, BadInput> {
    let value = if value.is_string() || value.is_array() { &json!({"path": value}) } else { value };
    written(&format!("`{}`", shown(key)), value)
}

impl Mapping {
    pub fn from_json(json: &Value) -> Result<Self, BadInput> {
        let Written { topic, service, records, time, id, fields, units, only, ignore } =
            written("the mapping", json)?;
        if fields.len() > MAX_FIELDS {
            return Err(BadInput::new(format!("the mapping has more than {MAX_FIELDS} fields"), "split it"));
        }
        if !units.is_empty() && !fields.is_empty() {
            return Err(BadInput::new(
                "`units` is for a mapping without `fields`",
                "give each field its `unit`",
            ));
        }
        let unit = |(name, unit): (String, String)| Ok((name.clone(), unit_rule(&name, &unit)?));
        Self {
            units: units.into_iter().map(unit).collect::<Result<_, BadInput>>()?,
            only: only.as_deref().map(Path::parse).transpose()?,
            ignore,
            topic: topic.as_deref().map(TopicTemplate::parse).transpose()?,
            service: service.as_deref().map(IdTemplate::parse).transpose()?,
            records: records.as_deref().map(Path::parse).transpose()?,
            time: time.as_ref().filter(|time| **time != ARRIVAL).map(time_rule).transpose()?,
            ignores_clock: time.as_ref().is_some_and(|time| *time == ARRIVAL),
            id: id.as_deref().map(Path::parse).transpose()?,
            fields: fields.iter().map(|(name, value)| field_rule(name, value)).collect::<Result<_, _>>()?,
            placeholders: BTreeMap::new(),
        }
        .with_placeholders()
    }

    /// The same, except that this template names the service, from fields whose names are not paths.
    pub fn with_service(mut self, template: &str) -> Result<Self, BadInput> {
        let template = IdTemplate::parse(template)?;
        self.service = None;
        self = self.with_placeholders()?;
        self.placeholders.extend(template.fields().map(|name| (name.to_owned(), Path::key(name))));
        Ok(Self { service: Some(template), ..self })
    }

    fn with_placeholders(self) -> Result<Self, BadInput> {
        let of_fields = self.fields.iter().flat_map(|field| field.unit.iter().chain([&field.name]));
        let of_fields = of_fields.chain(self.units.iter().map(|(_, unit)| unit));
        let names = self.service.iter().chain(of_fields).flat_map(IdTemplate::fields);
        let names = names.filter(|name| !self.topic.as_ref().is_some_and(|topic| topic.has(name)));
        let placeholders =
            names.map(|name| Ok((name.to_owned(), Path::parse(name)?))).collect::<Result<_, BadInput>>()?;
        Ok(Self { placeholders, ..self })
    }

    pub fn names_service(&self) -> bool {
        self.service.is_some()
    }

    pub fn needs_topic(&self) -> bool {
        self.topic.is_some()
    }

    pub(super) fn ignores(&self, topic: Option<&str>) -> bool {
        topic.is_some_and(|topic| self.ignore.iter().any(|pattern| super::topic::is_like(topic, pattern)))
    }

    pub(super) fn has_paths(&self) -> bool {
        self.records.is_some() || self.time.is_some() || self.id.is_some() || !self.fields.is_empty()
    }

    /// Whether flat rows can be read without a tree.
    pub(super) fn is_flat(&self) -> bool {
        !self.has_paths()
            && self.units.is_empty()
            && self.only.is_none()
            && self.topic.is_none()
            && self.placeholders.iter().all(|(name, path)| path.is_key(name))
    }

    pub(super) fn variables(&self, topic: Option<&str>) -> Result<Vec<(String, String)>, BadInput> {
        let in_service =
            |name: &str| self.service.as_ref().is_some_and(|id| id.fields().any(|one| one == name));
        self.topic.as_ref().map_or(Ok(Vec::new()), |template| template.variables(topic, in_service))
    }

    /// All that it reads from a record.
    pub(super) fn paths<'a>(&'a self, envelope: &'a Envelope) -> impl Iterator<Item = &'a Path> {
        let placeholders = self.placeholders.iter().filter(|(name, _)| envelope.variable(name).is_none());
        (self.fields.iter().map(|field| &field.path))
            .chain(self.time.iter().flat_map(|time| &time.paths))
            .chain(&self.id)
            .chain(placeholders.map(|(_, path)| path))
    }
}

fn time_rule(value: &Value) -> Result<TimeRule, BadInput> {
    let WrittenTime { path, format, zone: name } = rule("time", value)?;
    format.as_deref().map(time::check_format).transpose()?;
    let zone = name.as_deref().map(Zone::new);
    if let (Some(name), Some(Zone::Unknown)) = (name, &zone) {
        let cause = format!("`{}` is not a known time zone", shown(&name));
        return Err(BadInput::new(
            cause,
            "give an IANA name such as Europe/Copenhagen, or an offset such as +01:00",
        ));
    }
    let text = match path {
        WrittenPaths::One(text) => text,
        WrittenPaths::Several(paths) => IdTemplate::joining(paths.iter().map(String::as_str)),
    };
    let template = Some(IdTemplate::named("time", &text)?).filter(|template| !template.parts.is_empty());
    let paths = match &template {
        Some(template) => template.fields().map(Path::parse).collect::<Result<_, _>>()?,
        None => vec![Path::parse(&text)?],
    };
    Ok(TimeRule { paths, template, format: format.map(Name::from), zone })
}

fn field_rule(name: &str, value: &Value) -> Result<FieldRule, BadInput> {
    let WrittenField { path, unit, scale, offset } = rule(name, value)?;
    if scale == Some(0.0) {
        let cause = format!("in `{}`: a scale of 0 would make every value the same", shown(name));
        return Err(BadInput::new(cause, "leave it out, or give a factor"));
    }
    Ok(FieldRule {
        name: IdTemplate::named("field's name", name)?,
        path: Path::parse(&path)?,
        unit: unit.map(|unit| unit_rule(name, &unit)).transpose()?,
        scale: scale.unwrap_or(1.0),
        offset: offset.unwrap_or(0.0),
    })
}

fn unit_rule(field: &str, unit: &str) -> Result<IdTemplate, BadInput> {
    if !unit.contains('{') && Unit::known(unit).is_none() && !Unit::is_spelling(unit) {
        let cause = format!("in `{}`: the unit `{}` is unknown", shown(field), shown(unit));
        return Err(BadInput::new(cause, "give a UCUM code such as Cel, or use `scale` and `offset`"));
    }
    IdTemplate::named("unit", unit)
}
