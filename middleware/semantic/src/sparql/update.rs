//! SPARQL updates, applied to a draft.

use eventloom_model::BadInput;
use oxigraph::model::{BlankNode, NamedOrBlankNode, Term, Triple};
use rustc_hash::FxHashMap;
use spareval::DeleteInsertQuad;
use spargebra::GraphUpdateOperation as Operation;
use spargebra::algebra::GraphTarget;
use spargebra::term::GraphName;

use super::live::is_live_term;
use super::meter::{self, Meter, Metered};
use super::{QueryError, inspect, parser, screen, syntax_error};
use crate::registry::Snapshot;
use crate::syntax::admit;
use crate::view::View;

const MAX_UPDATE_BYTES: usize = 16 << 20;

/// A triple, and whether it is inserted.
type Edit = (Triple, bool);

fn one_graph() -> QueryError {
    BadInput::new("the registry has no named graphs", "leave out GRAPH, WITH and USING").into()
}

/// Returns its warnings.
pub fn update(snapshot: &Snapshot, draft: &mut View, text: &str) -> Result<Vec<String>, BadInput> {
    screen::check(text, MAX_UPDATE_BYTES)?;
    Ok(meter::run(|meter| {
        let update = parser(snapshot).parse_update(text).map_err(|error| syntax_error(&error, text))?;
        let mut warnings = Vec::new();
        for operation in update.operations {
            let mut edits = edits(operation, update.base_iri.as_deref(), draft, meter)?;
            // Within one operation, all deletions come before all insertions.
            edits.sort_by_key(|(_, inserted)| *inserted);
            for (triple, inserted) in edits {
                meter.step();
                draft.set(admit(triple, &mut warnings), inserted);
            }
        }
        Ok(warnings)
    })?)
}

fn edits(
    operation: Operation,
    base: Option<&str>,
    draft: &View,
    meter: &Meter,
) -> Result<Vec<Edit>, QueryError> {
    match operation {
        Operation::Load { .. } => {
            let remedy = "fetch the document yourself, and post it";
            Err(BadInput::new("LOAD is refused: an update never opens a connection", remedy).into())
        }
        Operation::InsertData { data } => {
            // A label means a new node in each update.
            let mut labels = FxHashMap::<BlankNode, BlankNode>::default();
            let mut fresh = |node| labels.entry(node).or_default().clone();
            let insert = |quad: spargebra::term::Quad| {
                let subject = match quad.subject {
                    NamedOrBlankNode::BlankNode(node) => fresh(node).into(),
                    named => named,
                };
                let object = match quad.object {
                    Term::BlankNode(node) => fresh(node).into(),
                    other => other,
                };
                let is_default = quad.graph_name == GraphName::DefaultGraph;
                edit(Triple::new(subject, quad.predicate, object), is_default, true)
            };
            data.into_iter().map(insert).collect()
        }
        Operation::DeleteData { data } => (data.into_iter())
            .map(|quad| {
                let is_default = quad.graph_name == GraphName::DefaultGraph;
                edit(Triple::new(quad.subject, quad.predicate, quad.object), is_default, false)
            })
            .collect(),
        Operation::DeleteInsert { delete, insert, using: None, mut pattern } => {
            inspect::prepare(&mut pattern)?;
            let (evaluator, base) = (meter.evaluator(), base.and_then(|base| base.parse().ok()));
            let prepared = evaluator.prepare_delete_insert(delete, insert, base, None, &pattern);
            let quads = prepared.execute(Metered { view: draft, meter })?.map(|quad| {
                let (quad, inserted) = match quad? {
                    DeleteInsertQuad::Delete(quad) => (quad, false),
                    DeleteInsertQuad::Insert(quad) => (quad, true),
                };
                meter.keep(&quad.subject.clone().into());
                meter.keep(&quad.predicate.clone().into());
                meter.keep(&quad.object);
                let is_default = quad.graph_name.is_default_graph();
                edit(quad.into(), is_default, inserted)
            });
            quads.collect()
        }
        Operation::Clear { graph, silent } | Operation::Drop { graph, silent } => match graph {
            GraphTarget::DefaultGraph | GraphTarget::AllGraphs => {
                Ok(draft.matching(None, None, None).map(|triple| (triple, false)).collect())
            }
            GraphTarget::NamedNode(_) if !silent => Err(one_graph()),
            GraphTarget::NamedNode(_) | GraphTarget::NamedGraphs => Ok(Vec::new()),
        },
        Operation::Create { silent: true, .. } => Ok(Vec::new()),
        Operation::Create { .. } | Operation::DeleteInsert { .. } => Err(one_graph()),
    }
}

fn edit(triple: Triple, in_default_graph: bool, inserted: bool) -> Result<Edit, QueryError> {
    if !in_default_graph {
        return Err(one_graph());
    }
    if inserted && triple.predicate.as_str().starts_with(crate::terms::EL) && is_live_term(&triple.predicate)
    {
        let cause = format!("{} is a live figure, which the registry does not hold", triple.predicate);
        return Err(BadInput::new(cause, "send a quality update").into());
    }
    Ok((triple, inserted))
}
