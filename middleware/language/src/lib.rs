//! The request language: text to model, with errors that point at the spot.
//!
//! The parser is a recursive descent with no separate lexer, because what a character means depends
//! on its place: `<` opens an IRI or compares, and `5m` is a duration or a length.
//! Patterns come out as they were written, and not in canonical form.

mod aggregate;
mod condition;
mod cursor;
mod expression;
mod formula;
mod hint;
mod limits;
mod local_time;
mod name;
mod overload;
mod pattern;
mod precedence;
mod quantity;
mod query;
mod request;
mod signal;
mod sparql;
mod template;
pub mod translation;
mod units;

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Duration, Expr, Feature, Formula, Pattern, Request};

use cursor::Cursor;
pub use hint::{near, shown};
pub use query::{ParsedQuery, is_query, parse_queries};
pub use template::{Escape, Template, rounded};
pub use translation::stage_query;

/// Parses one or more requests with distinct names. If they are continuous queries, their SPARQL is not checked.
pub fn parse_requests(text: &str) -> Result<Vec<Request>, BadInput> {
    if is_query(text) {
        return Ok(parse_queries(text, None)?.into_iter().map(|parsed| parsed.request).collect());
    }
    let mut cursor = Cursor::new(text)?;
    let (mut requests, mut names) = (Vec::new(), BTreeSet::new());
    let mut begins = 0;
    loop {
        let (request, ends) = (request::request(&mut cursor, &mut names)?, cursor.end_of_comment());
        requests.push(Request { written: Some(cursor.text(begins..ends).trim().into()), ..request });
        begins = ends;
        if cursor.is_done() {
            return Ok(requests);
        }
    }
}

/// Parses the pattern of a complex service, which has no `$variables`.
pub fn parse_pattern(text: &str) -> Result<Pattern, BadInput> {
    let mut cursor = Cursor::new(text)?;
    let (mut pattern, start) =
        (pattern::pattern(&mut cursor, &mut signal::Scope::default())?, cursor.position());
    if cursor.eat("zone") {
        local_time::ZoneClause::parse(&mut cursor, start)?.apply(&cursor, &mut pattern)?;
    }
    cursor
        .finish("a service's pattern is one condition or one operator, with no clause after it but `zone`")?;
    if pattern.signals().any(|signal| matches!(signal.feature, Feature::Stream(_))) {
        return Err(BadInput::new(
            "a service's pattern cannot read `stream(…)`",
            "write it over the signals of features",
        ));
    }
    Ok(pattern)
}

/// Parses a test on the fields of a JSON document. Each field, such as `values.speed`, comes as a label.
pub fn parse_filter(text: &str) -> Result<Expr, BadInput> {
    let mut cursor = Cursor::new(text)?;
    let filter = expression::over_fields(&mut cursor)?;
    cursor.finish("a filter is one test; join tests with `and` or `or`")?;
    Ok(filter)
}

/// Parses the formula of a derived property.
pub fn parse_formula(text: &str) -> Result<Formula, BadInput> {
    if text.len() > limits::FORMULA_BYTES {
        let cause = format!("the formula is longer than {} bytes", limits::FORMULA_BYTES);
        return Err(BadInput::new(cause, "shorten it"));
    }
    let mut cursor = Cursor::new(text)?;
    let formula = formula::formula(&mut cursor, text)?;
    cursor.finish(
        r#"numbers take no unit here, and a name with spaces or signs is written field("Avg speed")"#,
    )?;
    Ok(formula)
}

/// Parses a duration above zero, such as `5m`.
pub fn parse_duration(text: &str) -> Result<Duration, BadInput> {
    let mut cursor = Cursor::new(text)?;
    let duration = quantity::positive_duration(&mut cursor)?;
    cursor.finish(quantity::DURATION_FORM)?;
    Ok(duration)
}
