//! The expressions of requests. A condition's terms are signals, and those of `where` are labels.

use eventloom_model::{
    BadInput, Binary, Builtin, Expr, Function, Name, Unary, Value, Weighted, Weighting, composed,
};

use crate::cursor::{Cursor, Parsed};
use crate::precedence::Grammar;
use crate::signal::{self, Scope};
use crate::units::Quantities;
use crate::{aggregate, hint, local_time, name, pattern, quantity};

/// The functions that are neither aggregates nor functions of values.
const OTHER_FUNCTIONS: [&str; 3] = ["prev", "silent", "during"];

enum Terms<'a> {
    Signals(&'a mut Scope),
    Labels(&'a [&'a str]),
    /// Of a JSON document. Each is read as a label.
    Fields,
}

struct Expression<'a> {
    terms: Terms<'a>,
    quantities: Quantities,
    operators: usize,
    /// Whether the last term was a `duration(…)`, so that a number may be written as a duration.
    follows_duration: bool,
}

/// Parses an expression over signals, with its numbers and signals in their units.
pub fn over_signals(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Expr> {
    let mut parser = Expression::new(Terms::Signals(scope));
    let mut expr = parser.binary(cursor, 0)?;
    parser.quantities.settle(cursor, &mut expr)?;
    Ok(expr)
}

pub fn over_labels(cursor: &mut Cursor, labels: &[&str]) -> Parsed<Expr> {
    Expression::new(Terms::Labels(labels)).binary(cursor, 0)
}

pub fn over_fields(cursor: &mut Cursor) -> Parsed<Expr> {
    Expression::new(Terms::Fields).binary(cursor, 0)
}

impl Grammar for Expression<'_> {
    type Tree = Expr;
    const TOO_LONG: &'static str = "split it into conditions under any(...) or all(...)";

    fn operators(&mut self) -> &mut usize {
        &mut self.operators
    }

    fn apply(operator: Unary, operand: Expr) -> Expr {
        Expr::Unary(operator, Box::new(operand))
    }

    fn join(operator: Binary, left: Expr, right: Expr) -> Expr {
        Expr::binary(operator, left, right)
    }

    fn call(function: Builtin, arguments: Vec<Expr>) -> Expr {
        Expr::Call(function, arguments)
    }

    fn word(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        self.follows_duration = false;
        for (keyword, truth) in [("true", true), ("false", false)] {
            if cursor.eat(keyword) {
                return Ok(Expr::Constant(Value::Bool(truth)));
            }
        }
        if name::is_at_quote(cursor) {
            let mut ahead = cursor.clone();
            let text = name::quoted(&mut ahead)?;
            if !ahead.sees("@") {
                *cursor = ahead;
                return Ok(Expr::Constant(Value::text(text)));
            }
        }
        let is_signal = cursor.is_at_property() || name::is_at_quote(cursor) || cursor.sees("<");
        if let Some(call) = self.function(cursor)? {
            return Ok(call);
        }
        match &mut self.terms {
            Terms::Signals(scope) if is_signal => signal::signal(cursor, scope).map(Expr::Signal),
            Terms::Signals(scope) if cursor.called().is_some() => over_readings(cursor, scope),
            Terms::Signals(_) => Err(no_signal(cursor)),
            Terms::Labels(_) if is_signal || cursor.called().is_some() => Err(cursor.refuse_next(
                "`where` reads labels, and not signals or functions of them",
                "label a condition with `as`, and use the label here",
            )),
            Terms::Labels(labels) => label(cursor, labels).map(Expr::Label),
            Terms::Fields if is_signal || cursor.called().is_some() || cursor.word().is_empty() => {
                Err(cursor.expected(
                    "a field or a value",
                    r#"write a test such as key == "north" and values.speed < 20"#,
                ))
            }
            Terms::Fields => Ok(Expr::Label(name::take(cursor, cursor.bare_name().len()))),
        }
    }

    fn number(&mut self, cursor: &mut Cursor, start: usize, sign: f64) -> Parsed<Expr> {
        if self.follows_duration && sign > 0.0 && quantity::is_at_time(cursor) {
            return Ok(Expr::number(quantity::duration(cursor)?.0 as f64 / 1e3));
        }
        let number = sign * quantity::number(cursor, "write a number such as 12.5")?;
        let Some(unit) = quantity::unit(cursor)? else { return Ok(Expr::number(number)) };
        match self.terms {
            Terms::Signals(_) => Ok(self.quantities.add(number, unit, cursor.since(start))),
            Terms::Labels(_) => {
                let remedy = "leave it out: a label has the unit of its condition";
                Err(cursor.refuse(start, "a number in `where` takes no unit", remedy))
            }
            Terms::Fields => Err(cursor.refuse(start, "a number in a filter takes no unit", "leave it out")),
        }
    }
}

impl<'a> Expression<'a> {
    fn new(terms: Terms<'a>) -> Self {
        Self { terms, quantities: Quantities::default(), operators: 0, follows_duration: false }
    }

    /// Takes a call of a function of expressions, if one comes next.
    fn function(&mut self, cursor: &mut Cursor) -> Parsed<Option<Expr>> {
        match &self.terms {
            _ if cursor.called().is_none() => Ok(None),
            Terms::Fields => Ok(None),
            Terms::Labels(_) => self.builtin(cursor),
            Terms::Signals(scope) if aggregate::is_next(cursor, scope) => Ok(None),
            Terms::Signals(_) => match Weighting::ALL.into_iter().find(|(name, _)| cursor.sees(name)) {
                Some((_, function)) => cursor.nested(|cursor| self.weighted(cursor, function)).map(Some),
                None => self.builtin(cursor),
            },
        }
    }

    fn weighted(&mut self, cursor: &mut Cursor, function: Weighting) -> Parsed<Expr> {
        let start = cursor.position();
        cursor.take(cursor.word().len());
        cursor.take(1);
        self.count_operator(cursor, start)?;
        let (operand, window) = (self.binary(cursor, 0)?, aggregate::window(cursor)?);
        cursor.expect(")", "close the bracket")?;
        let weighted = Weighted { function, operand, window, result: None };
        aggregate::check_weighted(&weighted)
            .map_err(|(cause, remedy)| cursor.refuse(start, cause, remedy))?;
        self.follows_duration = function == Weighting::Duration;
        Ok(Expr::Weighted(Box::new(weighted)))
    }
}

/// An aggregate, or one of the [`OTHER_FUNCTIONS`].
fn over_readings(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Expr> {
    let function = Function::ALL.into_iter().find(|(name, _)| cursor.sees(name));
    let other = OTHER_FUNCTIONS.into_iter().find(|name| cursor.sees(name));
    if function.is_none() && other.is_none() {
        return Err(no_function(cursor));
    }
    cursor.take(cursor.word().len());
    cursor.take(1);
    let term = match (function, other) {
        (Some((_, function)), _) => Expr::Aggregate(aggregate::aggregate(cursor, scope, function)?),
        (_, Some("silent")) => Expr::Silent(signal::signal(cursor, scope)?),
        (_, Some("during")) => Expr::During(local_time::schedule(cursor)?),
        _ => {
            let signal = signal::signal(cursor, scope)?;
            let back = cursor.eat(",").then(|| aggregate::readings(cursor));
            Expr::Prev(signal, back.unwrap_or(Ok(1))?)
        }
    };
    let is_timed_silence = other == Some("silent") && cursor.sees(",");
    cursor.expect(
        ")",
        if is_timed_silence { "write the time after it: silent(x) for 10m" } else { "close the bracket" },
    )?;
    Ok(term)
}

fn no_function(cursor: &Cursor) -> BadInput {
    let word = cursor.word();
    if pattern::OPERATORS.iter().any(|operator| cursor.sees(operator)) {
        let remedy = "only a condition is allowed here; join patterns with all(...), any(...) or seq(...)";
        return cursor.refuse_next(format!("`{word}` is an operator over events, and has no value"), remedy);
    }
    let (aggregates, weighted) = (Function::ALL.map(|(name, _)| name), Weighting::ALL.map(|(name, _)| name));
    let of_values = Builtin::ALL.map(|(name, ..)| name).into_iter().filter(|name| !aggregates.contains(name));
    let mut known = [&pattern::OPERATORS[..], &aggregates, &weighted, &OTHER_FUNCTIONS, &["abs"]].concat();
    known.extend(of_values);
    let cause = format!("{} is not an operator or a function", hint::shown(word));
    cursor.refuse_next(cause, &hint::near_or_all(word, &known))
}

fn no_signal(cursor: &Cursor) -> BadInput {
    if cursor.word().is_empty() {
        return cursor.expected("a signal or a value", "write a condition such as speed@ring < 20");
    }
    cursor.expected(
        "a signal or a value",
        "write a signal as property@feature with no spaces, and text in quotes; labels belong in `where`",
    )
}

fn label(cursor: &mut Cursor, labels: &[&str]) -> Parsed<Name> {
    let word = cursor.word();
    if word.is_empty() {
        return Err(cursor.expected("a label or a value", "write a test such as `where before - after > 40`"));
    }
    if !labels.contains(&&*composed(word)) {
        let cause = format!("{} is not a label on one of this operator's own conditions", hint::shown(word));
        let remedy = hint::near(word, labels.iter().copied());
        let otherwise = "put `as LABEL` after a condition that is a direct operand of this operator";
        return Err(cursor.refuse_next(cause, remedy.as_deref().unwrap_or(otherwise)));
    }
    Ok(name::take(cursor, word.len()))
}
