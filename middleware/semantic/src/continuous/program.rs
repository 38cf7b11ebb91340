//! One query, made ready for one state of the registry.

use std::cell::RefCell;

use eventloom_model::{BadInput, NOW, Name, Row, Timestamp};
use oxigraph::model::NamedNode;
use spareval::QueryResults;
use spargebra::algebra::QueryDataset;
use spargebra::term::TriplePattern;
use spargebra::{Query, SparqlParser};

use super::dialect::Dialect;
use super::hoist::Hoister;
use super::lift::date_time;
use super::nodes::{Atom, Nodes};
use super::rows::{Builder, row};
use super::scene::{Lookups, Scene};
use crate::QueryError;
use crate::sparql::dataset::Graphs;
use crate::sparql::limiter::{Limiter, too_costly};
use crate::sparql::{parse_with, parser_with, pattern_of};
use crate::terms::PREFIXES;
use crate::view::View;

/// The maximum number of rows in the answer for one window.
const MOST_ROWS: usize = 100_000;
/// One generation of remembered look-ups, in quads.
const LOOKUPS: usize = 50_000;

pub struct Program {
    /// A `SELECT` or an `ASK`.
    query: Query,
    template: Option<Vec<TriplePattern>>,
    dataset: Option<QueryDataset>,
    /// By window.
    pub graphs: Vec<Option<Atom>>,
    pub dialect: Dialect,
    tables: Vec<Nodes>,
    lookups: RefCell<Lookups>,
}

/// Only our own prefixes need no declaration: one that a loaded document brings could change a running query.
fn parser() -> SparqlParser {
    parser_with(PREFIXES.into_iter())
}

pub fn parse(text: &str) -> Result<Query, BadInput> {
    Ok(parse_with(parser(), text)?.0)
}

impl Program {
    pub fn new(continuous: &eventloom_model::Query) -> Result<Self, BadInput> {
        let mut parsed = parse(&continuous.sparql)?;
        let (dialect, dataset, base_iri) =
            (Dialect::of(&parsed.to_string()), parsed.dataset().cloned(), parsed.base_iri().cloned());
        let resolved = |name: &Name| {
            let iri = base_iri.as_ref().and_then(|base| base.resolve(name).ok());
            let refusal = || BadInput::new(format!("the window <{name}> has no valid IRI"), "name it <w>");
            iri.map(|iri| Atom::iri(iri.into_inner())).ok_or_else(refusal)
        };
        let graphs = continuous.windows.iter().map(|window| window.graph.as_ref().map(resolved).transpose());
        let (graphs, pattern) = (graphs.collect::<Result<_, _>>()?, std::mem::take(pattern_of(&mut parsed)));
        let (query, template) = match parsed {
            Query::Ask { .. } => (Query::Ask { dataset: None, pattern, base_iri }, None),
            Query::Construct { template, .. } => {
                (Query::Select { dataset: None, pattern, base_iri }, Some(template))
            }
            _ => (Query::Select { dataset: None, pattern, base_iri }, None),
        };
        Ok(Self {
            query,
            template,
            dataset,
            graphs,
            dialect,
            tables: Vec::new(),
            lookups: RefCell::default(),
        })
    }

    /// Finds the faults that show only in a run, such as a function that does not exist.
    pub fn try_out(&self, limiter: &Limiter) -> Result<(), QueryError> {
        self.run(&View::new(), limiter, &[], Timestamp::default()).map(drop)
    }

    /// Evaluates the query's static part once. If the limiter stops that, the program is left unchanged.
    pub fn hoist(&mut self, view: &View, limiter: &Limiter) {
        let (graphs, lookups) =
            (Graphs::with_unnamed(view, limiter, self.dataset.as_ref()), RefCell::default());
        let scene = Scene { limiter, graphs: &graphs, lookups: &lookups, tables: &[], windows: &[] };
        let (is_mixed, mut query) = (self.graphs.contains(&None), self.query.clone());
        let mut hoister = Hoister { scene, is_mixed, frame: &self.query, tables: Vec::new() };
        hoister.hoist(pattern_of(&mut query));
        (self.tables, self.query) = (hoister.tables, query);
    }

    /// How many rows its tables hold.
    pub fn weight(&self) -> usize {
        self.tables.iter().map(Nodes::len).sum()
    }

    pub fn run(
        &self,
        view: &View,
        limiter: &Limiter,
        windows: &[(Option<Atom>, Nodes)],
        now: Timestamp,
    ) -> Result<Vec<Row>, QueryError> {
        self.lookups.borrow_mut().age(LOOKUPS);
        let graphs = Graphs::with_unnamed(view, limiter, self.dataset.as_ref());
        let scene = Scene { limiter, graphs: &graphs, lookups: &self.lookups, tables: &self.tables, windows };
        let now = date_time(now);
        let evaluator = limiter
            .evaluator()
            .with_custom_function(NamedNode::new_unchecked(NOW), move |_| Some(now.clone()));
        let solutions = match evaluator.prepare(&self.query).execute(scene)? {
            QueryResults::Solutions(solutions) => solutions,
            QueryResults::Boolean(true) => return Ok(vec![row(limiter, std::iter::empty())]),
            _ => return Ok(Vec::new()),
        };
        let names: Vec<Name> =
            solutions.variables().iter().map(|variable| variable.as_str().into()).collect();
        let (mut rows, mut builder) = (Vec::new(), self.template.as_deref().map(Builder::new));
        for solution in solutions {
            let solution = solution?;
            match &mut builder {
                Some(builder) => builder.build(limiter, &solution, &mut rows),
                None => {
                    let bound = names
                        .iter()
                        .zip(solution.values())
                        .filter_map(|(name, term)| Some((name, term.as_ref()?)));
                    rows.push(row(limiter, bound));
                }
            }
            if rows.len() > MOST_ROWS {
                return Err(too_costly(format!("it has more than {MOST_ROWS} rows")));
            }
        }
        Ok(rows)
    }
}
