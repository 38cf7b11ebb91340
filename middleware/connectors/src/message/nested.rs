//! Samples from JSON, XML or CSV of any shape, as a mapping directs.

use std::cell::RefCell;

use eventloom_model::Timestamp;
use rustc_hash::FxHashMap;

use super::mapping::{FieldRule, TimeRule};
use super::sample::{Field, Sample, bad_time};
use super::{Envelope, Outcome, Reader};
use crate::IdTemplate;
use crate::number::Notation;
use crate::row::Flaw;
use crate::spelling::{listed, same_ignoring_case, shown};
use crate::time::{self, Zone};
use crate::tree::path::{Path, Place};
use crate::tree::{Content, Node, TEXT};

/// A record with more fields than this must have them named in a mapping.
const MAX_OWN_FIELDS: usize = 1_000;

/// A payload that is one value, such as `21.5` or `open`.
pub(super) fn bare(text: &str) -> Node {
    let text = serde_json::from_str(text).unwrap_or_else(|_| text.to_owned());
    Node { key: String::new(), line: 1, content: Content::Text(text, Notation::Plain) }
}

pub(super) fn samples(root: &Node, is_xml: bool, reader: &Reader, envelope: &Envelope) -> Vec<Outcome> {
    let (whole, shared) = (Place::new(root), &Shared::default());
    let is_named = |node: &Node| node.members().iter().any(|member| is(member, "service"));
    let lists = match &reader.mapping.records {
        Some(path) => path.select(&whole),
        None if is_xml && !is_named(root) && root.members().iter().any(is_named) => {
            root.members().iter().filter(|member| !member.key.starts_with('@')).map(Place::new).collect()
        }
        // An array of plain values is one record.
        None if root.items().first().is_some_and(|first| first.value().is_some()) => {
            return vec![Record { place: whole, reader, envelope, shared }.outcome()];
        }
        None => vec![whole],
    };
    if let Some(path) = reader.mapping.records.as_ref().filter(|_| lists.is_empty()) {
        let reason = format!(
            "there is nothing at `{}` among [{}]; correct the mapping's `records`",
            shown(&path.text),
            keys(root)
        );
        return vec![Err((root.line, Flaw::new("no records", reason)))];
    }
    lists
        .iter()
        .flat_map(Place::items)
        .map(|place| Record { place, reader, envelope, shared }.outcome())
        .collect()
}

fn is(node: &Node, name: &str) -> bool {
    same_ignoring_case(node.key.trim_start_matches('@'), name)
}

fn keys(node: &Node) -> String {
    listed(node.members().iter().map(|member| &member.key))
}

/// What each path found from a node above the records, so that it is not searched again for each of them.
type Shared<'a> = RefCell<FxHashMap<(*const Path, *const Node), (usize, Option<&'a Node>)>>;

struct Record<'a, 's> {
    shared: &'s Shared<'a>,
    place: Place<'a>,
    reader: &'a Reader<'a>,
    envelope: &'a Envelope,
}

impl<'a> Record<'a, '_> {
    fn outcome(&self) -> Outcome {
        self.sample().map_err(|flaw| (self.place.node.line, flaw))
    }

    fn sample(&self) -> Result<Sample, Flaw> {
        let (mapping, node) = (self.reader.mapping, self.place.node);
        let own = |name| node.members().iter().find(|member| is(member, name))?.value().map(|(text, _)| text);
        let own = |name| own(name).filter(|text| !text.is_empty());
        let service = match &mapping.service {
            Some(template) => self.fill(template, "no service")?,
            None => {
                own("service").or(self.envelope.service.as_deref()).map(str::to_owned).ok_or_else(|| {
                    let reason = format!(
                        "there is no field `service` among [{}]; add one, or use a mapping",
                        keys(node)
                    );
                    Flaw::new("no service", reason)
                })?
            }
        };
        let mut fields = Vec::new();
        for rule in &mapping.fields {
            fields.extend(self.field(rule)?);
        }
        if mapping.fields.is_empty() {
            fields = self.own_fields()?;
        } else if fields.is_empty() {
            let paths = listed(mapping.fields.iter().map(|rule| &rule.path.text));
            let reason =
                format!("there is nothing at {paths} among [{}]; correct the mapping's `fields`", keys(node));
            return Err(Flaw::new("no mapped field", reason));
        } else if mapping.time.is_none() {
            let times = self.reader.router.route(&service).into_iter().flat_map(|route| route.time_fields());
            let time = times.filter_map(|name| node.members().iter().find(|member| is(member, name))).next();
            fields.extend(time.map(|time| Field::new(time.key.trim_start_matches('@'), time, None)));
        }
        let time = mapping.time.as_ref().map(|rule| self.time(rule, &service)).transpose()?;
        let id = mapping.id.as_ref().map(|path| self.text(path)).transpose()?.flatten().map(str::to_owned);
        Ok(Sample { line: node.line, service, time, id, fields, ..Sample::default() })
    }

    fn own_fields(&self) -> Result<Vec<Field>, Flaw> {
        let node = self.place.node;
        if node.members().len() > MAX_OWN_FIELDS {
            let reason = format!(
                "the record has more than {MAX_OWN_FIELDS} fields; name those that count in a mapping"
            );
            return Err(Flaw::new("too many fields", reason));
        }
        let field = |name, node: &Node| Field::new(name, node, node.text_of("@unit"));
        let named = node.members().iter().filter(|member| member.key != TEXT);
        let mut fields: Vec<_> =
            named.map(|member| field(member.key.trim_start_matches('@'), member)).collect();
        fields.extend(node.value().filter(|(text, _)| !text.is_empty()).map(|_| field("", node)));
        Ok(fields)
    }

    fn field(&self, rule: &FieldRule) -> Result<Option<Field>, Flaw> {
        let Some(node) = self.find(&rule.path)? else { return Ok(None) };
        let unit = rule.unit.as_ref().map(|unit| self.fill(unit, "wrong unit")).transpose()?;
        let mut field = Field::new(
            &self.fill(&rule.name, "no mapped field")?,
            node,
            unit.as_deref().or(node.text_of("@unit")),
        );
        (field.scaling.scale, field.scaling.offset) = (rule.scale, rule.offset);
        Ok(Some(field))
    }

    /// A mapping that names a time expects one: the arrival would hide a wrong path.
    fn time(&self, rule: &TimeRule, service: &str) -> Result<Timestamp, Flaw> {
        let text = self.text(&rule.path)?.ok_or_else(|| self.missing("no time", &rule.path.text))?;
        let route = self.reader.router.route(service).ok();
        let (of_service, order) = (route.map(|route| &route.zone), route.and_then(|route| route.date_order));
        let utc = Zone::UTC;
        let zone = rule.zone.as_ref().or(of_service).unwrap_or(&utc);
        let time = rule
            .format
            .as_ref()
            .map_or_else(|| time::parse(text, zone, order), |format| time::parse_as(text, format, zone));
        time.map_err(|complaint| bad_time(&rule.path.text, text, complaint))
    }

    fn fill(&self, template: &IdTemplate, topic: &'static str) -> Result<String, Flaw> {
        template.fill(|name| {
            let found = match (self.envelope.variable(name), self.reader.mapping.placeholders.get(name)) {
                (None, Some(path)) => self.text(path)?,
                (variable, _) => variable,
            };
            found.ok_or_else(|| self.missing(topic, name))
        })
    }

    fn missing(&self, topic: &'static str, path: &str) -> Flaw {
        let reason = format!(
            "there is nothing at `{}` among [{}]; correct the message or the mapping",
            shown(path),
            keys(self.place.node)
        );
        Flaw::new(topic, reason)
    }

    fn find(&self, path: &Path) -> Result<Option<&'a Node>, Flaw> {
        let search = || {
            let found = path.select(&self.place);
            (found.len(), found.first().map(|first| first.node))
        };
        let found = match path.anchor(&self.place) {
            Some(anchor) => *self.shared.borrow_mut().entry((path, anchor)).or_insert_with(search),
            None => search(),
        };
        match found {
            (0 | 1, only) => Ok(only),
            (several, _) => {
                let reason = format!(
                    "`{}` finds {} values; choose one with [0] or [key=value], or use `records`",
                    shown(&path.text),
                    several
                );
                Err(Flaw::new("repeated field", reason))
            }
        }
    }

    fn text(&self, path: &Path) -> Result<Option<&'a str>, Flaw> {
        let Some(node) = self.find(path)? else { return Ok(None) };
        let (text, _) = node.value().ok_or_else(|| {
            Flaw::new(
                "nested value",
                format!("`{}` is an object or an array; give the path of a single value", shown(&path.text)),
            )
        })?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}
