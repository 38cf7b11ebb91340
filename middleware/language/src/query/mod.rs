//! Continuous SPARQL: RSP-QL, and C-SPARQL.
//!
//! Only what those add to SPARQL is read here: the heading, the windows and our own clauses. All that
//! is blanked out, and what is left is plain SPARQL for the semantic engine to judge, with every
//! character still in its place.

mod body;
mod prologue;
mod token;
mod window;

use std::collections::BTreeSet;

use eventloom_model::{
    Condition, Duration, Each, Expr, Name, Pattern, Report, Request, composed, fingerprint, local_name,
    quoted,
};

use crate::cursor::{Cursor, Parsed};
use crate::signal::Scope;
use crate::{hint, limits, name, request};
use body::Body;
use prologue::Prologue;

const FORMS: [&str; 4] = ["select", "construct", "ask", "describe"];
const REPORTS: [(&str, Report); 3] =
    [("rstream", Report::All), ("istream", Report::Inserted), ("dstream", Report::Deleted)];
const HEADING: &str = "write `REGISTER RSTREAM <name> AS` before the query";

/// A query, and what a SPARQL parser needs to point at a fault in the user's own text.
pub struct ParsedQuery {
    pub request: Request,
    /// Its declarations, on one line.
    pub prologue: String,
    /// Plain SPARQL, byte for byte in the place of the text from `offset` on.
    pub body: String,
    pub offset: usize,
}

/// Whether the text begins as SPARQL does. Turtle may begin with `PREFIX` too, but goes on otherwise.
pub fn is_query(text: &str) -> bool {
    let Ok(mut cursor) = Cursor::new(text) else { return false };
    Prologue::default().read(&mut cursor).is_ok()
        && FORMS.iter().chain(&["register"]).any(|word| token::sees(&cursor, word))
}

/// Parses one or more queries. One that has no `REGISTER` is called `unnamed`, or else is named after its fingerprint.
pub fn parse_queries(text: &str, unnamed: Option<&str>) -> Parsed<Vec<ParsedQuery>> {
    let mut cursor = Cursor::new(text)?;
    let (mut prologue, mut found) = (Prologue::default(), Vec::new());
    let (mut names, mut bytes) = (BTreeSet::new(), 0);
    loop {
        let start = cursor.position();
        let parsed = query(&mut cursor, &mut prologue, unnamed)?;
        bytes += parsed.prologue.len() + parsed.body.len();
        if bytes > limits::QUERIES_BYTES {
            let most = limits::QUERIES_BYTES >> 20;
            let cause =
                format!("with the prefixes that each inherits, the queries are longer than {most} MB");
            return Err(cursor.refuse_span(start..start + 1, cause, "send them in parts"));
        }
        if !names.insert(parsed.request.name.clone()) {
            let cause = format!("an earlier query is also named {}", hint::shown(&parsed.request.name));
            return Err(cursor.refuse_span(start..start + 1, cause, "give each query a name of its own"));
        }
        found.push(parsed);
        if cursor.is_done() {
            return Ok(found);
        }
    }
}

#[derive(Default)]
struct Heading {
    name: Option<Name>,
    each: Option<Each>,
    every: Option<Duration>,
    report: Option<Report>,
}

fn query(cursor: &mut Cursor, prologue: &mut Prologue, unnamed: Option<&str>) -> Parsed<ParsedQuery> {
    let (inherited, begins) = (prologue.to_string(), cursor.position());
    prologue.read(cursor)?;
    let heading = heading(cursor, prologue)?;
    prologue.read(cursor)?;
    let offset = cursor.position();
    let variable = heading.each.as_ref().map(|each| each.variable.clone());
    let mut body = Body::new(offset, &heading, Scope { variable, ..Scope::default() });
    body.read(cursor, prologue)?;
    if let Some(variable) = body.scope.variable.as_ref().filter(|_| !body.scope.is_used) {
        let remedy = format!("use it in a stream, as in ON speed@${variable}, or drop FOR EACH");
        return Err(cursor.refuse_span(begins..begins + 1, format!("no stream uses ${variable}"), &remedy));
    }
    let Body { mut query, plain, compact, .. } = body;
    query.sparql = format!("{prologue}{compact}").into();
    let is_named = heading.name.is_some();
    let by_content = || format!("query-{:08x}", fingerprint(cursor.taken(begins).as_bytes()) as u32).into();
    let name = heading.name.or(unnamed.map(Name::from)).unwrap_or_else(by_content);
    let pattern = Pattern::Condition(Condition::new(Expr::Query(Box::new(query))));
    let mut request = Request { each: heading.each, ..Request::new(&name, pattern) };
    request::clauses(cursor, &mut request, begins_another)?;
    let heading = if is_named { String::new() } else { format!("REGISTER QUERY {} AS\n", quoted(&name)) };
    request.written = Some(format!("{heading}{inherited}{}", cursor.taken(begins)).into());
    Ok(ParsedQuery { request, prologue: prologue.to_string(), body: plain, offset })
}

fn begins_another(cursor: &Cursor) -> bool {
    ["register", "prefix", "base"].iter().any(|word| token::sees(cursor, word))
}

fn report(cursor: &mut Cursor) -> Option<Report> {
    REPORTS.into_iter().find(|(word, _)| token::eat(cursor, word)).map(|(_, report)| report)
}

fn heading(cursor: &mut Cursor, prologue: &Prologue) -> Parsed<Heading> {
    if !token::eat(cursor, "register") {
        return Ok(Heading::default());
    }
    let report = report(cursor);
    if report.is_none() && !token::eat(cursor, "query") && !token::eat(cursor, "stream") {
        return Err(cursor.expected("RSTREAM, ISTREAM, DSTREAM or QUERY", HEADING));
    }
    let start = cursor.position();
    let name: Name = match token::is_at_iri(cursor) {
        true => composed(local_name(&prologue.iri(cursor)?).trim_start_matches('#')).into(),
        false if token::sees(cursor, "as") => return Err(cursor.expected("the query's name", HEADING)),
        false => name::name(cursor, "the query's name", HEADING)?,
    };
    if name.is_empty() || name.contains('\0') {
        return Err(cursor.refuse(start, "this name is empty, or holds a NUL character", HEADING));
    }
    let name = name::short(cursor, start, name)?;
    let each = cursor.eat("for").then(|| request::each(cursor)).transpose()?;
    let mut every = None;
    if cursor.eat("computed") {
        cursor.expect("every", "write `COMPUTED EVERY 5m`")?;
        every = Some(window::duration(cursor)?);
    }
    cursor.expect("as", HEADING)?;
    Ok(Heading { name: Some(name), each, every, report })
}
