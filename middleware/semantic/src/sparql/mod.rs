//! SPARQL within limits. The text is screened before it is parsed, the algebra is inspected before
//! it runs, and the run is metered, all on a thread with a stack that the screened text cannot fill.

pub mod answer;
pub mod dataset;
mod inspect;
pub mod limiter;
mod live;
mod screen;
mod update;

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Name, Timestamp};
use spareval::QueryResults;
use spargebra::algebra::GraphPattern;
use spargebra::{Query, SparqlParser, SparqlSyntaxError};

pub use answer::Answer;
pub use dataset::Dataset;
pub use live::{ComparisonFigure, FigureSource, ServiceFigures, refuse_live};
pub use update::update;

use crate::read::feature_name;
use crate::registry::Snapshot;
use crate::syntax::point;
use crate::terms::BASE;
use crate::walk::Walk;
use dataset::Graphs;
use limiter::Limiter;
use live::Live;

const MAX_QUERY_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    /// It is not SPARQL, or asks for something that is refused.
    #[error(transparent)]
    Invalid(BadInput),
    /// The answer has no form that the `Accept` header allows.
    #[error(transparent)]
    NotAcceptable(BadInput),
    /// It ran into the limit on time, memory or the size of the answer.
    #[error(transparent)]
    TooCostly(BadInput),
}

impl From<QueryError> for BadInput {
    fn from(error: QueryError) -> Self {
        let (QueryError::Invalid(error) | QueryError::NotAcceptable(error) | QueryError::TooCostly(error)) =
            error;
        error
    }
}

impl From<BadInput> for QueryError {
    fn from(error: BadInput) -> Self {
        Self::Invalid(error)
    }
}

impl From<spareval::QueryEvaluationError> for QueryError {
    fn from(error: spareval::QueryEvaluationError) -> Self {
        let cause = crate::secrets::strip(&error.to_string()).into_owned();
        Self::Invalid(BadInput::new(cause, "use only SPARQL 1.1's own functions"))
    }
}

fn parser(snapshot: &Snapshot) -> SparqlParser {
    parser_with(snapshot.prefixes())
}

pub fn parser_with<'a>(prefixes: impl Iterator<Item = (&'a str, &'a str)>) -> SparqlParser {
    let mut parser = SparqlParser::new().with_base_iri(BASE).expect("the base is an IRI");
    let usable = prefixes.filter(|(_, iri)| oxigraph::model::NamedNodeRef::new(iri).is_ok());
    for (prefix, iri) in usable {
        parser = parser.with_prefix(prefix, iri).expect("it was just checked");
    }
    parser
}

/// The parser gives its position only in its message: `error at 2:14: expected ...`.
fn syntax_error(error: &SparqlSyntaxError, text: &str) -> BadInput {
    let message = error.to_string();
    let spot = || {
        let mut parts = message.strip_prefix("error at ")?.splitn(3, ':');
        let (line, column) = (parts.next()?.parse::<usize>().ok()?, parts.next()?.parse::<usize>().ok()?);
        let start: usize = text.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
        let left: usize = text[start..].chars().take(column.checked_sub(1)?).map(char::len_utf8).sum();
        Some((start + left, parts.next()?.trim()))
    };
    let remedy = "correct the text at or just before this spot, and declare any prefix of your own";
    match spot() {
        Some((at, expected)) => {
            let cause = match expected.len() {
                _ if expected.contains("Prefix not found") => "a prefix is not declared".into(),
                ..=120 => format!("not valid SPARQL: {expected}"),
                _ => "not valid SPARQL".into(),
            };
            point(BadInput::new(cause, remedy), text, at..at + 1)
        }
        None => BadInput::new(format!("not valid SPARQL: {message}"), remedy),
    }
}

/// Parses a query, and also returns whether it can see live figures.
fn parse(snapshot: &Snapshot, text: &str) -> Result<(Query, bool), BadInput> {
    parse_with(parser(snapshot), text)
}

pub fn parse_with(parser: SparqlParser, text: &str) -> Result<(Query, bool), BadInput> {
    screen::check(text, MAX_QUERY_BYTES)?;
    let mut query = parser.parse_query(text).map_err(|error| syntax_error(&error, text))?;
    let sees_live = inspect::prepare(pattern_of(&mut query))?;
    let describes = matches!(query, Query::Describe { .. });
    Ok((query, sees_live || describes))
}

pub fn pattern_of(query: &mut Query) -> &mut GraphPattern {
    let (Query::Select { pattern, .. }
    | Query::Construct { pattern, .. }
    | Query::Describe { pattern, .. }
    | Query::Ask { pattern, .. }) = query;
    pattern
}

pub fn query(
    snapshot: &Snapshot,
    text: &str,
    dataset: &Dataset,
    accept: Option<&str>,
    (figures, now): (FigureSource, Timestamp),
) -> Result<Answer, QueryError> {
    let given = dataset.parse()?;
    limiter::run(|limiter| {
        let (mut query, sees_live) = parse(snapshot, text)?;
        let (Query::Select { dataset, .. }
        | Query::Construct { dataset, .. }
        | Query::Describe { dataset, .. }
        | Query::Ask { dataset, .. }) = &mut query;
        let dataset = given.or(dataset.take());
        let live = (sees_live && dataset.is_none()).then(|| Live::new(&snapshot.index, figures, now));
        let graphs = match dataset {
            Some(dataset) => Graphs::chosen(&snapshot.view, limiter, dataset),
            None => Graphs::all(&snapshot.view, limiter, live.as_ref()),
        };
        answer::write(limiter.evaluator().prepare(&query).execute(graphs)?, accept)
    })
}

pub fn select_features(snapshot: &Snapshot, variable: &str, group: &str) -> Result<Vec<Name>, BadInput> {
    let lines = group.split('\n').count();
    let select = |limiter: &Limiter| {
        let (query, _) = parse(snapshot, &format!("SELECT ?{variable} {{\n{group}\n}}"))
            .map_err(|error| BadInput { line: error.line.map(|line| (line - 1).clamp(1, lines)), ..error })?;
        let mut is_bound = false;
        if let Query::Select { pattern: GraphPattern::Project { inner, .. }, .. } = &query {
            inner.on_in_scope_variable(|other| is_bound |= other.as_str() == variable);
        }
        let results =
            limiter.evaluator().prepare(&query).execute(Graphs::for_selection(&snapshot.view, limiter))?;
        let (QueryResults::Solutions(solutions), true) = (results, is_bound) else {
            let cause = format!("the SPARQL pattern does not bind ?{variable}");
            return Err(BadInput::new(cause, format!("use ?{variable} for the features to choose")).into());
        };
        let (walk, mut names) = (Walk::new(&snapshot.view), BTreeSet::new());
        for solution in solutions {
            names.extend(solution?.get(variable).and_then(|term| feature_name(&walk.node(term.clone()))));
            walk.take_marks();
        }
        Ok(names.into_iter().collect())
    };
    Ok(limiter::run(select)?)
}
