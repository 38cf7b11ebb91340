//! The query between its heading and its clauses.

use std::collections::BTreeSet;
use std::ops::Range;

use eventloom_model::{Duration, NOW, Name, Query, Report, StreamWindow, VALUE_PREFIX};

use super::prologue::Prologue;
use super::{FORMS, Heading, begins_another, report, token, window};
use crate::cursor::{Cursor, Parsed};
use crate::signal::Scope;
use crate::{limits, request};

/// Their values would differ whenever a window is evaluated again.
const UNREPEATABLE: [&str; 4] = ["rand", "uuid", "struuid", "bnode"];

pub(super) struct Body {
    offset: usize,
    every: Option<Duration>,
    has_report: bool,
    pub scope: Scope,
    pub query: Query,
    /// With blanks for all that is not SPARQL.
    pub plain: String,
    /// With one blank for each run of them.
    pub compact: String,
    /// Where each named window was declared, while no `WINDOW` or `GRAPH` has used it.
    unused: Vec<(Name, Range<usize>)>,
}

impl Body {
    pub fn new(offset: usize, heading: &Heading, scope: Scope) -> Self {
        let (sparql, signals, windows, variables, values_read, graphs) = Default::default();
        let report = heading.report.unwrap_or(Report::All);
        let query = Query { sparql, signals, windows, report, variables, values_read, graphs };
        let (plain, compact, unused) = Default::default();
        let (every, has_report) = (heading.every, heading.report.is_some());
        Self { offset, every, has_report, scope, query, plain, compact, unused }
    }

    /// Passes a token on to the plain SPARQL, in the place `at`.
    fn keep(&mut self, at: usize, token: &str) {
        let gap = at - self.offset - self.plain.len();
        self.plain.extend(std::iter::repeat_n(' ', gap));
        self.plain.push_str(token);
        self.compact.push_str(if gap > 0 { " " } else { "" });
        if token.eq_ignore_ascii_case("now") {
            self.compact.push_str(&format!("<{NOW}>"))
        } else {
            self.compact.push_str(token)
        }
    }

    fn pass(&mut self, cursor: &mut Cursor) {
        let at = cursor.position();
        self.keep(at, token::take(cursor));
    }

    /// Notes the value of a match that the next token names, if it names one.
    fn note_value(&mut self, cursor: &Cursor, prologue: &Prologue) {
        if token::is_at_iri(cursor)
            && let Ok(iri) = prologue.iri(&mut cursor.clone())
            && let Some(value) = iri.strip_prefix(VALUE_PREFIX).filter(|value| !value.is_empty())
        {
            self.query.values_read.insert(value.into());
        }
    }

    pub fn read(&mut self, cursor: &mut Cursor, prologue: &Prologue) -> Parsed<()> {
        let form = self.form(cursor)?;
        let (mut depth, mut brackets, mut after_as) = (0usize, 0usize, false);
        let (mut is_projecting, mut has_group) = (form == "select", false);
        let (mut projected, mut mentioned) = (BTreeSet::new(), BTreeSet::new());
        let mut is_template = form == "construct" && token::next(cursor) == "{";
        while !cursor.is_done() {
            let (next, is_outside) = (token::next(cursor), depth == 0 && brackets == 0);
            let is = |word: &str| next.eq_ignore_ascii_case(word);
            if is_outside && has_group && (request::is_clause(next) || begins_another(cursor)) {
                break;
            }
            is_projecting &= !(is_outside && (is("from") || is("where") || is("{")));
            is_template &= !(is_outside && has_group);
            if depth > 0 && !is_template {
                self.note_value(cursor, prologue);
            }
            match next {
                _ if is_outside && is("from") => self.dataset(cursor, prologue)?,
                _ if depth > 0 && (is("window") || is("graph")) => {
                    self.graph(cursor, prologue, is("window"))?
                }
                _ if depth > 0 && is("stream") => {
                    let remedy = "declare it with FROM NAMED WINDOW <w> ON <stream> [RANGE …], and write WINDOW <w> here";
                    return Err(cursor.refuse_next("a STREAM block is CQELS, which is not supported", remedy));
                }
                _ if UNREPEATABLE.iter().any(|word| is(word)) => {
                    let cause =
                        format!("{next} would give different rows each time a window is evaluated again");
                    return Err(
                        cursor.refuse_next(cause, "compute the value from the data, as with MD5(STR(?o))")
                    );
                }
                _ => self.pass(cursor),
            }
            match next {
                "{" => (depth, has_group) = (depth + 1, true),
                "}" => depth = depth.saturating_sub(1),
                "(" if depth == 0 => brackets += 1,
                ")" if depth == 0 => brackets = brackets.saturating_sub(1),
                _ => {}
            }
            if let Some(variable) = next.strip_prefix(['?', '$']).filter(|name| !name.is_empty()) {
                mentioned.insert(variable);
                projected.extend((is_projecting && (is_outside || after_as)).then_some(variable));
            }
            after_as = is("as");
        }
        self.query.variables = match form {
            "construct" => ["object", "predicate", "subject"].map(Name::from).into(),
            "select" if projected.is_empty() => mentioned.into_iter().map(Name::from).collect(),
            _ => projected.into_iter().map(Name::from).collect(),
        };
        self.conclude(cursor)
    }

    fn form(&mut self, cursor: &mut Cursor) -> Parsed<&'static str> {
        let Some(form) = FORMS[..3].iter().find(|form| token::sees(cursor, form)) else {
            let remedy = "a continuous query is a SELECT, an ASK or a CONSTRUCT, with a window on a stream";
            return Err(cursor.expected("SELECT, ASK or CONSTRUCT", remedy));
        };
        self.pass(cursor);
        let start = cursor.position();
        match report(cursor) {
            Some(report) if self.has_report && report != self.query.report => {
                return Err(cursor.refuse(
                    start,
                    "this stream operator differs from the one after REGISTER",
                    "keep one of the two",
                ));
            }
            report => self.query.report = report.unwrap_or(self.query.report),
        }
        Ok(form)
    }

    fn conclude(&self, cursor: &Cursor) -> Parsed<()> {
        if self.query.windows.is_empty() {
            let remedy =
                "add FROM NAMED WINDOW <w> ON <stream> [RANGE 5m STEP 1m], or ask it once at /sparql";
            return Err(cursor.refuse_span(
                self.offset..self.offset + 1,
                "this query reads no stream",
                remedy,
            ));
        }
        let Some((name, span)) = self.unused.first() else { return Ok(()) };
        let remedy = format!("put the patterns on its readings inside WINDOW <{name}> {{ … }}");
        Err(cursor.refuse_span(span.clone(), "the query does not use this window", &remedy))
    }

    /// A `FROM` clause. A window's is taken out.
    fn dataset(&mut self, cursor: &mut Cursor, prologue: &Prologue) -> Parsed<()> {
        let mut ahead = cursor.clone();
        token::take(&mut ahead);
        let is_named = token::eat(&mut ahead, "named");
        let is_window = token::eat(&mut ahead, "window");
        if !is_window && !token::eat(&mut ahead, "stream") {
            self.query.graphs.push(prologue.iri(&mut ahead)?);
            while cursor.position() < ahead.position() {
                self.pass(cursor);
            }
            return Ok(());
        }
        *cursor = ahead;
        let start = cursor.position();
        let mut graph = is_window.then(|| prologue.iri(cursor)).transpose()?;
        if is_window {
            cursor.expect("on", "write FROM NAMED WINDOW <w> ON <stream> [RANGE 5m STEP 1m]")?;
            token::eat(cursor, "stream");
        } else if is_named {
            graph = Some(prologue.iri(&mut cursor.clone())?);
        }
        let span = start..start + token::next(&cursor.at(start)).len();
        if graph.is_some() && self.query.windows.iter().any(|window| window.graph == graph) {
            return Err(cursor.refuse_span(
                span,
                "an earlier window has this name",
                "give each window its own name",
            ));
        }
        if self.query.windows.len() == limits::WINDOWS {
            let cause = format!("a query has at most {} windows", limits::WINDOWS);
            return Err(cursor.refuse_span(
                span,
                cause,
                "read many features in one window: speed@[each in Road]",
            ));
        }
        self.unused.extend(graph.clone().map(|name| (name, span)));
        let signals = vec![self.query.signals.len()];
        self.query.signals.push(window::stream(cursor, prologue, &mut self.scope)?);
        let extent = window::extent(cursor, self.every)?;
        self.query.windows.push(StreamWindow { graph, signals, extent });
        Ok(())
    }

    /// Keeps the variable of a `WINDOW` from ranging over the loaded graphs.
    fn confine(&mut self, cursor: &Cursor, variable: &str) -> Parsed<()> {
        let names = self.query.windows.iter().filter_map(|window| window.graph.as_ref());
        let names: String = names.map(|name| format!("<{name}> ")).collect();
        if names.is_empty() {
            let remedy = "declare one with FROM NAMED WINDOW <w> ON <stream> [RANGE 5m STEP 1m]";
            return Err(cursor.refuse_next("no window has a name", remedy));
        }
        self.compact.push_str(&format!(" VALUES {variable} {{ {names}}} "));
        Ok(())
    }

    /// `WINDOW` becomes `GRAPH`.
    fn graph(&mut self, cursor: &mut Cursor, prologue: &Prologue, is_window: bool) -> Parsed<()> {
        let at = cursor.position();
        token::take(cursor);
        let is_variable = cursor.rest().starts_with(['?', '$']);
        if is_window && is_variable {
            self.confine(cursor, token::next(cursor))?;
        }
        self.keep(at, "GRAPH");
        if is_variable {
            self.unused.clear();
            return Ok(());
        }
        let mut ahead = cursor.clone();
        let name = Some(prologue.iri(&mut ahead)?);
        self.unused.retain(|(unused, _)| Some(unused) != name.as_ref());
        if is_window && self.query.windows.iter().all(|window| window.graph != name) {
            let remedy = "declare it with FROM NAMED WINDOW <w> ON <stream> [RANGE 5m STEP 1m]";
            return Err(ahead.refuse(cursor.position(), "no window has this name", remedy));
        }
        Ok(())
    }
}
