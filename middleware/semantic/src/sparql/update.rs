//! SPARQL updates, applied to a draft.

use eventloom_model::BadInput;
use oxigraph::model::{BlankNode, GraphName, Quad};
use rustc_hash::FxHashMap;
use spareval::DeleteInsertQuad;
use spargebra::GraphUpdateOperation as Operation;
use spargebra::algebra::{GraphPattern, GraphTarget, QueryDataset};
use spargebra::term::{self, GraphNamePattern, NamedNodePattern, TriplePattern, Variable};

use super::dataset::{Dataset, Graphs};
use super::limiter::{self, Limiter};
use super::{QueryError, inspect, parser, screen, syntax_error};
use crate::registry::Snapshot;
use crate::secrets;
use crate::syntax::admit;
use crate::terms::relabelled;
use crate::view::View;

const MAX_UPDATE_BYTES: usize = 16 << 20;

/// A quad, and whether it is inserted.
type Edit = (Quad, bool);

struct Run<'a> {
    draft: &'a mut View,
    limiter: &'a Limiter,
    base: Option<&'a str>,
    /// From the protocol's parameters.
    using: Option<QueryDataset>,
    needs_sources: bool,
    warnings: Vec<String>,
}

/// Applies a SPARQL update to a draft, and returns its warnings.
pub fn update(
    snapshot: &Snapshot,
    draft: &mut View,
    text: &str,
    using: &Dataset,
) -> Result<Vec<String>, BadInput> {
    let needs_sources = screen::check(text, MAX_UPDATE_BYTES)?.needs_sources;
    let using = using.parse()?;
    Ok(limiter::run(|limiter| {
        let update = parser(snapshot).parse_update(text).map_err(|error| syntax_error(&error, text))?;
        let base = update.base_iri.as_deref();
        let mut run = Run { draft, limiter, base, using, needs_sources, warnings: Vec::new() };
        update.operations.into_iter().try_for_each(|operation| run.apply(operation))?;
        Ok(run.warnings)
    })?)
}

fn graph(name: term::GraphName) -> GraphName {
    match name {
        term::GraphName::NamedNode(name) => name.into(),
        term::GraphName::DefaultGraph => GraphName::DefaultGraph,
    }
}

/// The parser writes `ADD`, and the middle of `COPY` and `MOVE`, as an `INSERT`. This finds their
/// source and target again.
fn transfer(operation: &Operation) -> Option<(GraphName, GraphName)> {
    let Operation::DeleteInsert { delete, insert, using: None, pattern } = operation else { return None };
    let ([], [template]) = (&delete[..], &insert[..]) else { return None };
    let (from, pattern) = match &**pattern {
        GraphPattern::Graph { name: NamedNodePattern::NamedNode(name), inner } => {
            (name.clone().into(), &**inner)
        }
        pattern => (GraphName::DefaultGraph, pattern),
    };
    let to = match &template.graph_name {
        GraphNamePattern::NamedNode(name) => name.clone().into(),
        GraphNamePattern::DefaultGraph => GraphName::DefaultGraph,
        GraphNamePattern::Variable(_) => return None,
    };
    let [s, p, o] = ["s", "p", "o"].map(Variable::new_unchecked);
    let all = TriplePattern { subject: s.into(), predicate: p.into(), object: o.into() };
    let copies = (&template.subject, &template.predicate, &template.object)
        == (&all.subject, &all.predicate, &all.object);
    (copies && *pattern == GraphPattern::Bgp { patterns: vec![all] }).then_some((from, to))
}

fn no_such(graph: &GraphName) -> QueryError {
    let cause = format!("there is no graph {}", secrets::strip(&graph.to_string()));
    BadInput::new(cause, "check its name, or add SILENT").into()
}

impl Run<'_> {
    fn apply(&mut self, operation: Operation) -> Result<(), QueryError> {
        self.limiter.check();
        if let Some((from, to)) = transfer(&operation).filter(|_| self.needs_sources) {
            // Otherwise a misspelt source would empty the target of a COPY.
            if !self.draft.has_graph(&from) {
                return Err(no_such(&from));
            }
            self.draft.create(&to);
            let copies = self.draft.within(&from).map(|quad| Quad { graph_name: to.clone(), ..quad });
            let edits = copies.map(|quad| (self.limiter.keep_quad(quad), true)).collect();
            self.edit(edits);
            return Ok(());
        }
        match operation {
            Operation::Load { .. } => {
                let remedy = "fetch the document yourself, and post it";
                return Err(
                    BadInput::new("LOAD is refused: an update never opens a connection", remedy).into()
                );
            }
            Operation::InsertData { data } => self.edit(insertions(data)),
            Operation::DeleteData { data } => {
                let quads = data
                    .into_iter()
                    .map(|q| Quad::new(q.subject, q.predicate, q.object, graph(q.graph_name)));
                self.edit(quads.map(|quad| (quad, false)).collect());
            }
            Operation::DeleteInsert { delete, insert, using, mut pattern } => {
                inspect::prepare(&mut pattern)?;
                let graphs = self.graphs(using)?;
                let (evaluator, base) =
                    (self.limiter.evaluator(), self.base.and_then(|base| base.parse().ok()));
                let prepared = evaluator.prepare_delete_insert(delete, insert, base, None, &pattern);
                let edits = prepared.execute(graphs)?.map(|edit| match edit? {
                    DeleteInsertQuad::Delete(quad) => Ok((self.limiter.keep_quad(quad), false)),
                    DeleteInsertQuad::Insert(quad) if quad.graph_name.is_blank_node() => {
                        Err(BadInput::new("a blank node cannot name a graph", "use an IRI").into())
                    }
                    DeleteInsertQuad::Insert(quad) => Ok((self.limiter.keep_quad(quad), true)),
                });
                let edits = edits.collect::<Result<_, QueryError>>()?;
                self.edit(edits);
            }
            Operation::Clear { graph, silent } => self.each(graph, silent, View::clear)?,
            Operation::Drop { graph, silent } => self.each(graph, silent, View::drop_graph)?,
            Operation::Create { graph, silent } => {
                let graph = secrets::strip_graph(graph.into());
                if self.draft.has_graph(&graph) && !silent {
                    let cause = format!("the graph {graph} exists already");
                    return Err(BadInput::new(cause, "DROP it first, or add SILENT").into());
                }
                self.draft.create(&graph);
            }
        }
        Ok(())
    }

    fn graphs(&self, using: Option<QueryDataset>) -> Result<Graphs<'_>, BadInput> {
        if using.is_some() && self.using.is_some() {
            let cause =
                "the update has USING or WITH, and the call has using-graph-uri or using-named-graph-uri";
            return Err(BadInput::new(cause, "name the graphs in one place"));
        }
        Ok(match using.or_else(|| self.using.clone()) {
            Some(using) => Graphs::chosen(self.draft, self.limiter, using),
            None => Graphs::apart(self.draft, self.limiter),
        })
    }

    fn each(
        &mut self,
        target: GraphTarget,
        silent: bool,
        act: fn(&mut View, &GraphName),
    ) -> Result<(), QueryError> {
        let named = || self.draft.graphs().iter().cloned().map(GraphName::from);
        let graphs: Vec<_> = match target {
            GraphTarget::NamedNode(name) => vec![name.into()],
            GraphTarget::DefaultGraph => vec![GraphName::DefaultGraph],
            GraphTarget::NamedGraphs => named().collect(),
            GraphTarget::AllGraphs => named().chain([GraphName::DefaultGraph]).collect(),
        };
        for graph in graphs {
            self.limiter.step();
            if !silent && !self.draft.has_graph(&graph) {
                return Err(no_such(&graph));
            }
            act(self.draft, &graph);
        }
        Ok(())
    }

    fn edit(&mut self, mut edits: Vec<Edit>) {
        // Within one operation, all deletions come before all insertions.
        edits.sort_by_key(|(_, inserted)| *inserted);
        for (quad, inserted) in edits {
            self.limiter.step();
            self.draft.set(admit(quad, &mut self.warnings), inserted);
        }
    }
}

fn insertions(data: Vec<term::Quad>) -> Vec<Edit> {
    // A label means a new node in each update.
    let mut labels = FxHashMap::<BlankNode, BlankNode>::default();
    let insert = |quad: term::Quad| {
        let quad = Quad::new(quad.subject, quad.predicate, quad.object, graph(quad.graph_name));
        (relabelled(quad, |node| labels.entry(node.clone()).or_default().clone()), true)
    };
    data.into_iter().map(insert).collect()
}
