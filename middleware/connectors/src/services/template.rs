//! Services from any table: a description with `{COLUMN}` in its texts is filled in for each row.

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Descriptions};
use eventloom_text::Charset;

use super::Collection;
use crate::IdTemplate;
use crate::number::Notation;
use crate::records::{self, Fit, Record, has};
use crate::spelling::{listed, nearest, shown};
use crate::tree::{Content, Node, json};

/// The maximum size of a template, in bytes. Every row gets a copy.
const MAX_TEMPLATE: usize = 16 << 10;
const MAX_SERVICES: usize = 100_000;

/// As [`read_services`](super::read_services), for CSV with any columns. A template that is an array
/// gives several services for each row.
pub fn import_services(csv: &[u8], template: &str) -> Result<(Descriptions, Vec<String>), BadInput> {
    let (templates, columns) = parse(template).map_err(|bad| bad.in_file("the template"))?;
    let fit = |header: &[String]| match columns.iter().find(|column| !has(header, column)) {
        None => Fit::Sure,
        Some(missing) => {
            let cause = format!("there is no column `{}` among [{}]", shown(missing), listed(header));
            let near = nearest(missing, header.iter().map(String::as_str));
            let remedy = near
                .map_or("correct the template".to_owned(), |near| format!("did you mean `{}`?", shown(near)));
            Fit::Unfit(BadInput::new(cause, remedy))
        }
    };
    let mut collection = Collection::default();
    let (mut is_full, mut rows) = (false, 0);
    let add = |record: &Record| {
        is_full = collection.services.len() + collection.amendments.len() >= MAX_SERVICES;
        rows += 1;
        let mut wanted = templates.iter().filter(|_| !is_full);
        wanted.try_for_each(|template| collection.add(&fill(template, record)?))
    };
    records::read_all(&Charset::DETECTED.decode(csv)?, fit, add)?;
    if is_full {
        return Err(BadInput::new(
            format!("there are more than {MAX_SERVICES} services"),
            "import them in parts",
        ));
    }
    let described = collection.services.len() + collection.amendments.len();
    if described < rows {
        let warning = format!(
            "{rows} rows give only {described} services, since rows share an id; check the id's column"
        );
        collection.notes.warn(1, warning);
    }
    Ok(collection.finish())
}

fn parse(text: &str) -> Result<(Vec<Node>, BTreeSet<String>), BadInput> {
    if text.len() > MAX_TEMPLATE {
        return Err(BadInput::new(format!("it is longer than {MAX_TEMPLATE} bytes"), "split it"));
    }
    let (mut templates, mut columns) = (Vec::new(), BTreeSet::new());
    let remedy = r#"write a JSON description with each placeholder in quotes, as in {"id": "loop-{ID}", "observes": "speed"}"#;
    json::items(text.trim_start_matches('\u{FEFF}'), &mut |node| {
        note_columns(&node, &mut columns)?;
        templates.push(node);
        Ok(())
    })
    .map_err(|bad| BadInput { remedy: remedy.to_owned(), ..bad })?;
    if columns.is_empty() {
        Err(BadInput::new("it names no column", remedy))
    } else {
        Ok((templates, columns))
    }
}

fn placeholders(text: &str) -> Result<Option<IdTemplate>, BadInput> {
    text.contains(['{', '}']).then(|| IdTemplate::named("text", text)).transpose()
}

fn note_columns(node: &Node, columns: &mut BTreeSet<String>) -> Result<(), BadInput> {
    let mut note = |text| {
        let template = placeholders(text).map_err(|bad| bad.on_line(node.line))?;
        columns.extend(template.iter().flat_map(IdTemplate::fields).map(str::to_owned));
        Ok(())
    };
    match &node.content {
        Content::Null => Ok(()),
        Content::Text(text, _) => note(text),
        Content::List(nodes) => nodes.iter().try_for_each(|node| note_columns(node, columns)),
        Content::Map(nodes) => {
            nodes.iter().try_for_each(|node| note(&node.key))?;
            nodes.iter().try_for_each(|node| note_columns(node, columns))
        }
    }
}

fn fill(template: &Node, record: &Record) -> Result<Node, BadInput> {
    let content = match &template.content {
        Content::Null => Content::Null,
        Content::Text(text, _) => match placeholders(text)?.as_ref().and_then(IdTemplate::lone_field) {
            Some(column) => match cell(record, column)? {
                ("", _) => Content::Null,
                (text, notation) => Content::Text(text.to_owned(), notation),
            },
            None => Content::Text(filled(text, record)?, Notation::Plain),
        },
        Content::List(nodes) => {
            let nodes = nodes.iter().map(|node| fill(node, record)).collect::<Result<Vec<_>, _>>()?;
            unless_empty(nodes, Content::List)
        }
        Content::Map(nodes) => {
            let member = |node: &Node| Ok(Node { key: filled(&node.key, record)?, ..fill(node, record)? });
            let nodes = nodes.iter().map(member).collect::<Result<Vec<_>, BadInput>>()?;
            // A property whose details are all empty is still observed.
            if template.key.eq_ignore_ascii_case("location") {
                unless_empty(nodes, Content::Map)
            } else {
                Content::Map(nodes)
            }
        }
    };
    Ok(Node { key: template.key.clone(), line: record.line, content })
}

fn unless_empty(nodes: Vec<Node>, content: fn(Vec<Node>) -> Content) -> Content {
    if nodes.iter().all(|node| matches!(node.content, Content::Null)) {
        Content::Null
    } else {
        content(nodes)
    }
}

fn filled(text: &str, record: &Record) -> Result<String, BadInput> {
    let Some(template) = placeholders(text)? else { return Ok(text.to_owned()) };
    template.fill(|column| match cell(record, column)?.0 {
        "" => Err(BadInput::new(
            format!("column `{}` is empty, and `{}` needs it", shown(column), shown(text)),
            "fill it in, or remove the row",
        )),
        cell => Ok(cell),
    })
}

fn cell<'a>(record: &'a Record, column: &str) -> Result<(&'a str, Notation), BadInput> {
    match record.position(column)? {
        Some(at) => Ok((record.text(at)?, record.notation(at))),
        None => Ok(("", Notation::Plain)),
    }
}
