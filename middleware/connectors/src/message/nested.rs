//! The records of JSON or XML of any shape, as a mapping reads them.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::extraction::{self, Found, Source};
use super::naming::Naming;
use super::sample::{Field, Outcome};
use crate::number::Notation;
use crate::records::Record;
use crate::router::Route;
use crate::row::Flaw;
use crate::spelling::{listed, same_ignoring_case, shown};
use crate::tree::path::{Path, Place};
use crate::tree::{Node, TEXT};
use crate::units::Stated;

/// The attributes in which XML gives an element's unit.
const UNIT_ATTRIBUTES: [&str; 3] = ["@unit", "@units", "@uom"];
/// A time that is at least this long, in bytes, is not just a date or just a time of day.
const WHOLE_TIME: usize = "2026-01-31T07:05:00".len();

pub(super) fn samples<'a>(root: &'a Node, is_xml: bool, naming: Naming) -> Vec<Outcome> {
    let (whole, shared) = (Place::new(root), &Shared::default());
    if naming.mapping.only.as_ref().is_some_and(|path| path.select(&whole).is_empty()) {
        return Vec::new();
    }
    let outcome = |place: Place<'a>| {
        let line = place.node.line;
        extraction::sample(&Branch { shared, place }, naming).map_err(|flaw| (line, flaw))
    };
    let is_named = |node: &Node| node.members().iter().any(|member| is(member, "service"));
    let lists = match &naming.mapping.records {
        Some(path) => path.select(&whole),
        None if is_xml && !is_named(root) && root.members().iter().any(is_named) => {
            root.members().iter().filter(|member| !member.key.starts_with('@')).map(Place::new).collect()
        }
        // An array of plain values is one record.
        None if root.items().first().is_some_and(|first| first.value().is_some()) => {
            return vec![outcome(whole)];
        }
        None => vec![whole],
    };
    if let Some(path) = naming.mapping.records.as_ref().filter(|_| lists.is_empty()) {
        let (path, keys) = (shown(&path.text), listed(root.members().iter().map(|member| &member.key)));
        let reason = format!("there is nothing at `{path}` among [{keys}]; correct the mapping's `records`");
        return vec![Err((root.line, Flaw::new("no records", reason)))];
    }
    lists.iter().flat_map(Place::items).map(outcome).collect()
}

fn name(node: &Node) -> &str {
    node.key.trim_start_matches('@')
}

fn is(node: &Node, wanted: &str) -> bool {
    same_ignoring_case(name(node), wanted)
}

fn found(node: &Node) -> Found<'_> {
    let (text, notation) = node.value().unzip();
    let unit = UNIT_ATTRIBUTES.iter().find_map(|key| node.text_of(key)).map(Stated::certain);
    Found { text, notation: notation.unwrap_or_default(), unit }
}

/// What each path found from a node above the records, so that it is not searched again for each of them.
type Shared<'a> = RefCell<FxHashMap<(*const Path, *const Node), (usize, Option<&'a Node>)>>;

/// One record, and the way to it.
struct Branch<'a, 's> {
    shared: &'s Shared<'a>,
    place: Place<'a>,
}

impl<'a> Branch<'a, '_> {
    fn node(&self, path: &Path) -> Result<Option<&'a Node>, Flaw> {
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
                let path = shown(&path.text);
                let reason = format!(
                    "`{path}` finds {several} values; choose one with [0] or [key=value], or use `records`"
                );
                Err(Flaw::new("repeated field", reason))
            }
        }
    }
}

impl Source for Branch<'_, '_> {
    const HAS_HEADINGS: bool = false;

    fn line(&self) -> usize {
        self.place.node.line
    }

    fn keys(&self) -> Vec<&str> {
        self.place.node.members().iter().map(|member| &*member.key).collect()
    }

    fn find(&self, path: &Path) -> Result<Option<Found<'_>>, Flaw> {
        Ok(self.node(path)?.map(|node| {
            if path.gives_key() {
                Found { text: Some(&node.key), notation: Notation::Plain, unit: None }
            } else {
                found(node)
            }
        }))
    }

    fn service(&self) -> Option<&str> {
        let member = self.place.node.members().iter().find(|member| is(member, "service"))?;
        Some(member.value()?.0).filter(|text| !text.is_empty())
    }

    fn fields(&self, _: Option<&Route>) -> Result<Vec<Field>, Flaw> {
        let node = self.place.node;
        let named = node.members().iter().filter(|member| member.key != TEXT);
        let own = node.value().filter(|(text, _)| !text.is_empty()).map(|_| found(node).into_field(""));
        // The record's own unit has been given to its own value.
        let named = named.filter(|member| own.is_none() || !UNIT_ATTRIBUTES.contains(&&*member.key));
        let mut fields: Vec<_> = named.map(|member| found(member).into_field(name(member))).collect();
        fields.extend(own);
        Ok(fields)
    }

    fn flat<T>(
        &self,
        paths: &[Path],
        read: impl FnOnce(&Record, Vec<usize>) -> Result<T, Flaw>,
    ) -> Result<T, Flaw> {
        let mut record = Record::default();
        for path in paths {
            record.push(&path.text, self.find(path)?.and_then(|found| found.text), Notation::Plain);
        }
        let is_whole =
            |text: &str| text.len() >= WHOLE_TIME || text.parse().is_ok_and(|count: f64| count > 1e8);
        let members = self.place.node.members();
        let place = match paths {
            [] => None,
            [path] if !is_whole(record.cell(0)) && !path.gives_key() => {
                let node = self.node(path)?;
                members.iter().position(|member| node.is_some_and(|node| std::ptr::eq(member, node)))
            }
            _ => None,
        };
        if paths.is_empty() || place.is_some() {
            record = Record::default();
            for member in members {
                record.push(name(member), member.value().map(|(text, _)| text), Notation::Plain);
            }
        }
        read(&record, place.map_or_else(|| (0..paths.len()).collect(), |at| vec![at]))
    }
}
