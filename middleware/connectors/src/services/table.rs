//! Services in CSV: turns the rows of each id into the tree that JSON would give.

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Metric};

use super::Notes;
use super::description::OF_SERVICE;
use super::node::{Content, Node};
use crate::number::{Mark, Notation};
use crate::records::{self, Fit, Record};
use crate::spelling::{listed, shown};

/// Columns that hold for the row's properties and go into the tree as they are.
const SINGLE: [&str; 7] = ["feature", "field", "formula", "unit", "stuck", "tolerance", "calibrate"];
const LISTS: [&str; 5] = ["class", "same_as", "subclass_of", "equivalent_to", "fault_values"];
const OTHERS: [&str; 7] = ["observes", "min", "max", "lat", "lon", "end_lat", "end_lon"];
const ALIASES: [(&str, &str); 7] = [
    ("service", "id"),
    ("service_id", "id"),
    ("property", "observes"),
    ("latitude", "lat"),
    ("longitude", "lon"),
    ("lng", "lon"),
    ("time_field", "time"),
];

/// The maximum number of items in one cell. Every property of a row gets a copy of its other cells.
const MAX_ITEMS: usize = 100;

/// The cells of one row that are not empty.
type Cells = BTreeMap<&'static str, Node>;

fn columns() -> impl Iterator<Item = &'static str> {
    OF_SERVICE.into_iter().chain(SINGLE).chain(LISTS).chain(OTHERS).chain(Metric::ALL.map(Metric::field))
}

fn column(heading: &str) -> Option<&'static str> {
    let heading = heading.to_ascii_lowercase().replace([' ', '\u{A0}', '-'], "_");
    let heading = heading.trim_start_matches("qos.");
    let alias = ALIASES.into_iter().find(|(alias, _)| *alias == heading);
    alias.map(|(_, name)| name).or_else(|| columns().find(|name| *name == heading))
}

fn fit(header: &[String]) -> Fit {
    let has = |name| header.iter().any(|heading| column(heading) == Some(name));
    let missing = match (has("id"), has("observes") || has("pattern") || has("constants")) {
        (true, true) => return Fit::Sure,
        (false, _) => "`id`",
        (true, false) => "`observes` or `pattern`",
    };
    let cause = format!("no header found: there is no column {missing} among [{}]", listed(header));
    Fit::Unfit(BadInput::new(cause, "start with a row such as id,feature,observes"))
}

pub(super) fn read(text: &str, notes: &mut Notes) -> Result<Vec<Node>, BadInput> {
    let mut services: Vec<Vec<Cells>> = Vec::new();
    let mut places = BTreeMap::new();
    let (mut layout, mut headings) = (0, Vec::new());
    let add = |record: &Record| {
        if layout != record.layout {
            (layout, headings) = (record.layout, known_headings(record, notes)?);
        }
        let row = cells(record, &headings);
        let mut lists = LISTS.iter().chain(&["observes"]).filter_map(|name| row.get(name));
        if let Some(long) = lists.find(|cell| list(cell).items().len() > MAX_ITEMS) {
            return Err(
                long.bad(&format!("lists more than {MAX_ITEMS} items"), "spread them over rows, or use JSON")
            );
        }
        let id =
            row.get("id").ok_or_else(|| BadInput::new("the row has no `id`", "fill it in on every row"))?;
        let at = *places.entry(id.name()?).or_insert(services.len());
        services.resize_with(services.len().max(at + 1), Vec::new);
        services[at].push(row);
        Ok(())
    };
    records::read_all(text, fit, add)?;
    services.iter().map(|rows| service(rows)).collect()
}

fn known_headings(record: &Record, notes: &mut Notes) -> Result<Vec<(usize, &'static str)>, BadInput> {
    let all: Vec<_> = columns().collect();
    let mut known: Vec<(usize, &str)> = Vec::new();
    for (at, heading) in record.names.iter().enumerate().filter(|(_, heading)| !heading.is_empty()) {
        let Some(name) = column(heading) else {
            notes.unknown(record.header_line, "column", heading, &all);
            continue;
        };
        if let Some((first, _)) = known.iter().find(|(_, other)| *other == name) {
            let cause = format!("the columns `{}` and `{heading}` both give `{name}`", record.names[*first]);
            return Err(BadInput::new(cause, "rename or remove one").on_line(record.header_line));
        }
        known.push((at, name));
    }
    Ok(known)
}

fn cells(record: &Record, headings: &[(usize, &'static str)]) -> Cells {
    let cell = |&(at, name): &(usize, &'static str)| {
        let text = record.text(at).ok().filter(|text| !text.is_empty())?;
        // Degrees never reach a thousand.
        let degrees = name.ends_with("lat") || name.ends_with("lon");
        let notation = if degrees {
            Notation::Local { comma: Mark::Decimal, point: Mark::Decimal }
        } else {
            record.notation(at)
        };
        Some((
            name,
            Node {
                key: name.to_owned(),
                line: record.line,
                content: Content::Text(text.to_owned(), notation),
            },
        ))
    };
    headings.iter().filter_map(cell).collect()
}

/// `rows` is never empty, and each has an id.
fn service(rows: &[Cells]) -> Result<Node, BadInput> {
    let line = rows[0]["id"].line;
    let agreed = |names: &[&str]| -> Result<Vec<Node>, BadInput> {
        names.iter().filter_map(|name| agreed(rows, name).transpose()).collect()
    };
    let mut entries = agreed(&OF_SERVICE)?;
    let qos = agreed(&Metric::ALL.map(Metric::field))?;
    entries.extend((!qos.is_empty()).then(|| Node {
        key: "qos".to_owned(),
        line,
        content: Content::Map(qos),
    }));
    entries.extend(rows[0].get("feature").cloned());
    let mut observes = Vec::new();
    for row in rows {
        let details = details(row);
        let Some(properties) = row.get("observes").map(list) else {
            match details.iter().find(|detail| detail.key != "feature") {
                Some(detail) => {
                    return Err(detail.bad("belongs to no property", "name one under `observes` in this row"));
                }
                None => continue,
            }
        };
        if let Some(field) = row.get("field").or(row.get("formula")).filter(|_| properties.items().len() > 1)
        {
            return Err(field.bad("is given for several properties", "give each property a row of its own"));
        }
        for property in properties.items() {
            let name = Node { key: "property".to_owned(), ..property.clone() };
            let content = Content::Map(details.iter().cloned().chain([name]).collect());
            observes.push(Node { key: "observes".to_owned(), line: property.line, content });
        }
    }
    if !observes.is_empty() {
        entries.push(Node { key: "observes".to_owned(), line, content: Content::List(observes) });
    }
    Ok(Node { key: String::new(), line, content: Content::Map(entries) })
}

/// The value that all rows with something in this column have.
fn agreed(rows: &[Cells], name: &str) -> Result<Option<Node>, BadInput> {
    let mut given = rows.iter().filter_map(|row| row.get(name));
    let Some(first) = given.next() else { return Ok(None) };
    match given.find(|other| other.scalar() != first.scalar()) {
        None => Ok(Some(first.clone())),
        Some(other) => {
            let id = shown(rows[0]["id"].scalar()?.0);
            let cause = format!("service `{id}` has another `{name}` on line {}", first.line);
            Err(BadInput::new(cause, "make its rows agree, or give each service its own id")
                .on_line(other.line))
        }
    }
}

/// The entries that describe a row's properties.
fn details(row: &Cells) -> Vec<Node> {
    let line = row["id"].line;
    let node = |key: &str, content| Node { key: key.to_owned(), line, content };
    let pair = |key, names: [&str; 2]| {
        let cell = |name| row.get(name).cloned().unwrap_or_else(|| node(name, Content::Null));
        names
            .iter()
            .any(|name| row.contains_key(name))
            .then(|| node(key, Content::List(names.map(cell).into())))
    };
    let location = match (pair("location", ["lat", "lon"]), pair("location", ["end_lat", "end_lon"])) {
        (start, None) => start,
        (start, end) => Some(node("location", Content::List(start.into_iter().chain(end).collect()))),
    };
    let single = SINGLE.iter().filter_map(|name| row.get(name).cloned());
    let lists = LISTS.iter().filter_map(|name| row.get(name).map(list));
    single.chain(lists).chain(pair("range", ["min", "max"])).chain(location).collect()
}

fn list(cell: &Node) -> Node {
    let Content::Text(text, notation) = &cell.content else { return cell.clone() };
    // Between numbers, only a comma with a space after it separates.
    let text = text.replace(if cell.key == "fault_values" { ", " } else { "," }, "|");
    let item = |part: &str| Node {
        key: cell.key.clone(),
        line: cell.line,
        content: Content::Text(part.to_owned(), *notation),
    };
    let items = text.split(['|', ';']).filter(|part| !part.trim().is_empty()).map(item).collect();
    Node { content: Content::List(items), ..cell.clone() }
}
