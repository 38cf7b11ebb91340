//! The dataset of one evaluation: the windows, the tables of the static part, and the loaded graphs.

use std::cell::RefCell;
use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use oxigraph::model::{NamedNode, Term};
use spareval::{ExpressionTerm, InternalQuad, QueryableDataset};

use super::nodes::{Atom, LIFTED, Nodes};
use super::recent::Recent;
use crate::sparql::dataset::Graphs;
use crate::sparql::limiter::{COPY_BYTES, Limiter, size};
use crate::terms::canonical;

/// How the predicates begin under which a table's columns are found.
const TABLE: &str = "urn:eventloom:table:";

/// The name under which the windows of the default graph are found without the loaded graphs.
pub const WINDOWS: &str = "urn:eventloom:windows";

type Quad = ([Atom; 3], Option<Atom>);
/// What the loaded graphs have given for each pattern. The graph is as the evaluator asks for it.
pub type Lookups = Recent<([Option<Atom>; 3], Option<Option<Atom>>), Rc<[Quad]>>;

#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub limiter: &'a Limiter,
    pub graphs: &'a Graphs<'a>,
    pub lookups: &'a RefCell<Lookups>,
    pub tables: &'a [Nodes],
    /// Each with its graph's name. The one with none is part of the default graph.
    pub windows: &'a [(Option<Atom>, Nodes)],
}

pub fn column(table: usize, column: usize) -> NamedNode {
    NamedNode::new_unchecked(format!("{TABLE}{table}:{column}"))
}

impl<'a> Scene<'a> {
    fn hold(&self, atom: Atom) -> Counted<'a> {
        let bytes = COPY_BYTES + if atom.is_shared() { 0 } else { size(atom.term()) };
        self.limiter.charge(bytes);
        Counted { atom, bytes, limiter: self.limiter }
    }

    /// For a term that outlives the evaluation.
    pub fn keep(&self, term: Term) -> Atom {
        self.limiter.charge(2 * COPY_BYTES + size(&term));
        Atom::new(term)
    }

    fn table(&self, predicate: Option<&Atom>) -> Option<&'a Nodes> {
        self.tables.get(predicate?.after(TABLE)?.split_once(':')?.0.parse::<usize>().ok()?)
    }

    /// Sorted, as the store's own order depends on how it was filled.
    fn loaded(&self, wanted: [Option<&Atom>; 3], graph: Option<Option<&Atom>>) -> Rc<[Quad]> {
        let key = (wanted.map(|atom| atom.cloned()), graph.map(|name| name.cloned()));
        let known = self.lookups.borrow_mut().get(&key);
        known.unwrap_or_else(|| {
            let found = self
                .graphs
                .find(wanted.map(|atom| atom.map(Atom::term)), graph.map(|name| name.map(Atom::term)));
            let quad = |(triple, graph): (oxigraph::model::Triple, Option<Term>)| {
                // Never given back, as the lookups keep it.
                self.limiter.charge(4 * COPY_BYTES + size(&triple.object));
                let terms = [triple.subject.into(), triple.predicate.into(), triple.object];
                let mut given = wanted.into_iter();
                let atoms = terms
                    .map(|term: Term| given.next().flatten().cloned().unwrap_or_else(|| Atom::new(term)));
                (atoms, graph.map(Atom::new))
            };
            let mut quads: Vec<Quad> = found.into_iter().flatten().map(quad).collect();
            quads.sort_by_key(|(atoms, graph)| {
                (atoms.each_ref().map(Atom::rank), graph.as_ref().map(Atom::rank))
            });
            let quads: Rc<[Quad]> = quads.into();
            self.limiter.charge(4 * COPY_BYTES);
            self.lookups.borrow_mut().put(key, quads.clone(), 1 + quads.len());
            quads
        })
    }
}

impl<'a> QueryableDataset<'a> for Scene<'a> {
    type InternalTerm = Counted<'a>;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Counted<'a>>,
        predicate: Option<&Counted<'a>>,
        object: Option<&Counted<'a>>,
        graph_name: Option<Option<&Counted<'a>>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Counted<'a>>, Infallible>> + use<'a> {
        let wanted = [subject, predicate, object].map(|held| held.map(|held| &held.atom));
        let graph = graph_name.map(|name| name.map(|held| &held.atom));
        let mut found = Vec::new();
        let mut keep = |atoms: [&Atom; 3], graph: Option<&Atom>| {
            let [subject, predicate, object] = atoms.map(|atom| self.hold(atom.clone()));
            found.push(Ok(InternalQuad {
                subject,
                predicate,
                object,
                graph_name: graph.map(|g| self.hold(g.clone())),
            }));
        };
        let step = || self.limiter.step();
        step();
        if let Some(table) = self.table(wanted[1]) {
            table.find(wanted, step, |atoms| keep(atoms, None));
            return found.into_iter();
        }
        if let Some(name) = graph.flatten().filter(|name| name.after(WINDOWS) == Some("")) {
            let merged = self.windows.iter().filter(|(own, _)| own.is_none());
            merged.for_each(|(_, nodes)| nodes.find(wanted, step, |atoms| keep(atoms, Some(name))));
            return found.into_iter();
        }
        let mut is_window = false;
        for (name, nodes) in self.windows {
            if graph.map_or(name.is_some(), |graph| graph == name.as_ref()) {
                is_window = graph.is_some() && name.is_some();
                nodes.find(wanted, step, |atoms| keep(atoms, name.as_ref()));
            }
        }
        if !is_window && wanted.iter().flatten().all(|atom| atom.after(LIFTED).is_none()) {
            self.loaded(wanted, graph)
                .iter()
                .for_each(|(atoms, graph)| keep(atoms.each_ref(), graph.as_ref()));
        }
        found.into_iter()
    }

    fn internal_named_graphs(&self) -> impl Iterator<Item = Result<Counted<'a>, Infallible>> + use<'a> {
        let windows = self.windows.iter().filter_map(|(name, _)| name.clone());
        let names = windows.chain(self.graphs.reachable().iter().cloned().map(Atom::new));
        names.map(|name| Ok(self.hold(name))).collect::<Vec<_>>().into_iter()
    }

    fn contains_internal_graph_name(&self, name: &Counted<'a>) -> Result<bool, Infallible> {
        Ok(self.internal_named_graphs().flatten().any(|other| other == *name))
    }

    fn internalize_term(&self, term: Term) -> Result<Counted<'a>, Infallible> {
        Ok(self.hold(Atom::new(canonical(term))))
    }

    fn externalize_term(&self, held: Counted<'a>) -> Result<Term, Infallible> {
        Ok(held.atom.term().clone())
    }

    fn internalize_expression_term(&self, term: ExpressionTerm) -> Result<Counted<'a>, Infallible> {
        Ok(self.hold(Atom::new(term)))
    }

    fn externalize_expression_term(&self, held: Counted<'a>) -> Result<ExpressionTerm, Infallible> {
        Ok(held.atom.value())
    }
}

/// An atom that the evaluator holds. Every operation on it counts against the limits.
pub struct Counted<'a> {
    atom: Atom,
    bytes: usize,
    limiter: &'a Limiter,
}

impl Clone for Counted<'_> {
    fn clone(&self) -> Self {
        self.limiter.charge(self.bytes);
        Self { atom: self.atom.clone(), ..*self }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.limiter.release(self.bytes);
    }
}

impl PartialEq for Counted<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.limiter.step();
        self.atom == other.atom
    }
}

impl Eq for Counted<'_> {}

impl Hash for Counted<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.limiter.step();
        self.atom.hash(state);
    }
}
