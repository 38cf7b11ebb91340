//! The registry as text records, of which a write changes only those that it touches.
//!
//! | Key | Value |
//! |---|---|
//! | `node <iri>`, `node _:label` | Its place in the order of registration or `-`, then its N-Quads |
//! | `graph <iri>` | Nothing: a named graph exists, be it empty |
//! | `prefix name` | The namespace |

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use eventloom_model::BadInput;
use indexmap::IndexSet;
use oxigraph::io::{RdfFormat, RdfParser};
use oxigraph::model::{BlankNode, GraphName, NamedNode, NamedOrBlankNode};

use crate::registry::Snapshot;
use crate::store::Store;
use crate::view::View;

/// A key and its new value, or `None` if it is to be deleted.
pub type Record = (String, Option<String>);

pub fn between(before: &Snapshot, after: &Snapshot) -> Vec<Record> {
    let changes = after.view.changes_since(&before.view);
    let subjects: IndexSet<_> = changes.iter().map(|(quad, _)| &quad.subject).collect();
    let nodes = subjects.into_iter().map(|subject| {
        let mut text = after.index.rank(subject).map_or("-".into(), |rank| rank.to_string());
        let quads = after.view.about(subject);
        quads.iter().for_each(|quad| _ = write!(text, "\n{quad} ."));
        (format!("node {subject}"), (!quads.is_empty()).then_some(text))
    });
    let prefixes = after.prefixes.iter().filter(|(prefix, _)| !before.prefixes.contains_key(*prefix));
    let prefixes = prefixes.map(|(prefix, iri)| (format!("prefix {prefix}"), Some(iri.clone())));
    let graphs = after.view.graphs().symmetric_difference(before.view.graphs());
    let graphs =
        graphs.map(|name| (format!("graph {name}"), after.view.graphs().contains(name).then(String::new)));
    nodes.chain(prefixes).chain(graphs).collect()
}

pub struct Contents {
    pub view: View,
    pub triples: usize,
    /// Each with its rank if it has one, the earliest registered first.
    pub subjects: Vec<(NamedOrBlankNode, Option<u64>)>,
    pub prefixes: BTreeMap<String, String>,
}

fn damaged(key: &str) -> BadInput {
    BadInput::new(format!("the registry's record \"{key}\" is damaged"), "restore a backup")
}

fn named(text: &str) -> NamedNode {
    NamedNode::new_unchecked(text.trim_matches(['<', '>']))
}

/// Puts `new` in place of what these records held.
pub fn replace(view: &mut View, keys: &[String], contents: &Contents) -> Result<(), BadInput> {
    let new = &contents.view;
    for key in keys {
        match key.split_once(' ') {
            Some(("node", name)) => {
                let blank = name.strip_prefix("_:").map(|label| BlankNode::new_unchecked(label).into());
                let old = view.about(&blank.unwrap_or_else(|| named(name).into()));
                old.into_iter().filter(|quad| !new.contains(quad)).for_each(|quad| view.set(quad, false));
            }
            Some(("graph", name)) if new.graphs().contains(&named(name)) => view.create(&named(name).into()),
            Some(("graph", name)) => view.drop_graph(&named(name).into()),
            Some(("prefix", _)) => {}
            _ => return Err(damaged(key)),
        }
    }
    contents
        .subjects
        .iter()
        .flat_map(|(subject, _)| new.about(subject))
        .for_each(|quad| view.set(quad, true));
    Ok(())
}

pub fn read(records: impl IntoIterator<Item = (String, String)>) -> Result<Contents, BadInput> {
    let (mut prefixes, mut graphs, mut nodes) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for (key, value) in records {
        match key.split_once(' ') {
            Some(("prefix", prefix)) => _ = prefixes.insert(prefix.into(), value),
            Some(("graph", name)) => _ = graphs.insert(named(name)),
            Some(("node", _)) => {
                let rank = match value.lines().next() {
                    Some("-") => None,
                    rank => Some(rank.and_then(|rank| rank.parse().ok()).ok_or_else(|| damaged(&key))?),
                };
                nodes.push((rank, key, value));
            }
            _ => return Err(damaged(&key)),
        }
    }
    nodes.sort_unstable();
    let (mut store, mut triples, mut subjects) = (Store::default(), 0, Vec::new());
    for (rank, key, value) in nodes {
        let (_, quads) = value.split_once('\n').ok_or_else(|| damaged(&key))?;
        // Whatever a write let in must come back, even a term that a function built.
        for quad in RdfParser::from_format(RdfFormat::NQuads).lenient().for_slice(quads) {
            let quad = quad.map_err(|_| damaged(&key))?;
            store.insert(&quad);
            triples += 1;
            if let GraphName::NamedNode(name) = quad.graph_name {
                graphs.insert(name);
            }
            if subjects.last().is_none_or(|(last, _)| *last != quad.subject) {
                subjects.push((quad.subject, rank));
            }
        }
    }
    Ok(Contents { view: View::over(store, graphs.into()), triples, subjects, prefixes })
}
