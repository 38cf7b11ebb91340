//! The kinds of write: documents, descriptions, removals, SPARQL updates and whole graphs.

use std::collections::BTreeMap;

use eventloom_model::{BadInput, Descriptions, Name};
use oxigraph::model::{GraphName, Quad};
use rustc_hash::FxHashSet;

use super::{Registry, Written};
use crate::sparql::{self, Dataset};
use crate::syntax::{Document, Syntax};
use crate::view::View;
use crate::{Reader, replace, terms, write};

impl Registry {
    /// Adds a document, with its graphs. A service that it describes again is replaced, in whichever
    /// graph it was, and keeps its place in the order.
    pub fn load(&self, bytes: &[u8], syntax: Syntax) -> Result<Written, BadInput> {
        let mut document = Document::parse(bytes, syntax)?;
        replace::drop_requests(&mut document);
        self.write(&document.text, &document.prefixes, |before, draft| {
            replace::merge(draft, &before.index, &document.triples);
            Ok(document.warnings.clone())
        })
    }

    /// Like [`Self::load`], for descriptions that did not come as RDF.
    pub fn put(&self, descriptions: &Descriptions) -> Result<Written, BadInput> {
        let document = Document::of(write::triples(descriptions));
        self.write("", &[], |before, draft| {
            let mut amended = Vec::new();
            if !descriptions.amendments.is_empty() {
                let named = descriptions.amendments.iter().flat_map(|(name, _)| before.index.called(name));
                let by_id: BTreeMap<_, _> = named.map(|service| (&service.id, service)).collect();
                let services = by_id.into_values().cloned().collect();
                for service in (Descriptions { services, ..Descriptions::default() }).amended(descriptions)? {
                    let node = before.index.node(&service.id).expect("a service that is offered has a node");
                    write::constants(node.clone(), &service, &mut amended);
                }
            }
            replace::merge(draft, &before.index, &Document::of(amended).triples);
            replace::merge(draft, &before.index, &document.triples);
            Ok(document.warnings.clone())
        })
    }

    /// Removes the service with this id or unique local name, if there is one. Its features stay.
    /// A complex service that needs it is no longer offered, and is named among the removed.
    pub fn remove(&self, id: &str) -> Result<Option<Written>, BadInput> {
        let mut found = false;
        let written = self.write("", &[], |before, draft| {
            if let Some(node) = before.index.resolve(id).and_then(|id| before.index.node(id)) {
                replace::remove(draft, &before.index, node);
                found = true;
            }
            Ok(Vec::new())
        })?;
        Ok(found.then_some(written))
    }

    /// Drops the classes, the places and the other names of these features, so that a document can give them anew.
    pub fn forget_features(&self, features: &[Name]) -> Result<Written, BadInput> {
        self.write("", &[], |_, draft| {
            features.iter().for_each(|feature| replace::forget_feature(draft, feature));
            Ok(Vec::new())
        })
    }

    /// Restores the registry to its state when this reader was made.
    pub fn revert(&self, earlier: &Reader) -> Result<Written, BadInput> {
        self.write("", &[], |_, draft| {
            let all = |view: &View| FxHashSet::from_iter(view.quads(None, None, None, None));
            let (then, now) = (all(&earlier.0.view), all(draft));
            now.difference(&then).for_each(|quad| draft.set(quad.clone(), false));
            earlier
                .0
                .view
                .quads(None, None, None, None)
                .filter(|quad| !now.contains(quad))
                .for_each(|quad| draft.set(quad, true));
            Ok(Vec::new())
        })
    }

    /// Runs a SPARQL update, unless it would leave a broken description.
    pub fn update(&self, sparql: &str) -> Result<Written, BadInput> {
        self.update_using(sparql, &Dataset::default())
    }

    /// Like [`Self::update`], as if each `WHERE` had `USING` clauses for these graphs.
    pub fn update_using(&self, sparql: &str, using: &Dataset) -> Result<Written, BadInput> {
        let mut may_have_missed = false;
        let mut written = self.write(sparql, &[], |before, draft| {
            let warnings = sparql::update(before, draft, sparql, using)?;
            replace::tidy(draft, &before.view, &before.index);
            may_have_missed = !draft.graphs().is_empty()
                && draft.graphs() == before.view.graphs()
                && draft.changes_since(&before.view).is_empty();
            Ok(warnings)
        })?;
        let hint = "nothing changed; an update reaches a named graph only through GRAPH, WITH or USING";
        written.warnings.extend(may_have_missed.then(|| hint.into()));
        Ok(written)
    }

    /// Adds documents to one graph, or with `None` to the unnamed one, triple by triple.
    pub fn add_to_graph(
        &self,
        name: Option<&str>,
        documents: &[(&[u8], Syntax)],
    ) -> Result<Written, BadInput> {
        self.fill(name, documents, |_, _| ())
    }

    /// Like [`Self::add_to_graph`], in place of all that the graph held.
    pub fn replace_graph(
        &self,
        name: Option<&str>,
        documents: &[(&[u8], Syntax)],
    ) -> Result<Written, BadInput> {
        self.fill(name, documents, View::clear)
    }

    fn fill(
        &self,
        name: Option<&str>,
        documents: &[(&[u8], Syntax)],
        prepare: fn(&mut View, &GraphName),
    ) -> Result<Written, BadInput> {
        let graph = terms::graph(name)?;
        let documents = documents.iter().map(|(bytes, syntax)| Document::parse(bytes, *syntax));
        let mut documents = documents.collect::<Result<Vec<_>, _>>()?;
        documents.iter_mut().for_each(replace::drop_requests);
        let mut named = documents.iter().flat_map(|document| document.triples.graphs());
        if let Some(other) = named.find(|other| GraphName::from((*other).clone()) != graph) {
            let cause = format!("the document holds another graph, {other}");
            return Err(BadInput::new(
                cause,
                "send one graph at a time, or POST it all to /store as TriG or N-Quads",
            ));
        }
        let prefixes: Vec<_> = documents.iter().flat_map(|document| document.prefixes.clone()).collect();
        let text = if let [only] = &documents[..] { &only.text } else { "" };
        self.write(text, &prefixes, |_, draft| {
            prepare(draft, &graph);
            draft.create(&graph);
            for quad in documents.iter().flat_map(|document| document.triples.added()) {
                draft.set(Quad { graph_name: graph.clone(), ..quad.clone() }, true);
            }
            Ok(documents.iter().flat_map(|document| document.warnings.clone()).collect())
        })
    }

    /// Removes a graph, if it is there. With `None`, empties the unnamed one.
    pub fn drop_graph(&self, name: Option<&str>) -> Result<Written, BadInput> {
        let graph = terms::graph(name)?;
        self.write("", &[], |_, draft| {
            draft.drop_graph(&graph);
            Ok(Vec::new())
        })
    }
}
