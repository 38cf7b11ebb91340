//! The expressions of requests. A condition's terms are signals, and those of `where` are labels.

use std::ops::Range;

use eventloom_model::{BadInput, Binary, Expr, Function, Name, Unary, Unit, Value, composed};

use crate::cursor::{Cursor, Parsed};
use crate::precedence::Grammar;
use crate::signal::{self, Scope};
use crate::{aggregate, hint, name, pattern, quantity};

/// The units written in an expression. Its numbers have been converted to the first.
#[derive(Default)]
pub struct Units {
    pub first: Option<(Unit, Range<usize>)>,
    /// The last number that was converted.
    pub converted: Option<Range<usize>>,
    /// The last one that came from a scale with another zero.
    pub shifted: Option<Range<usize>>,
}

enum Terms<'a> {
    Signals(&'a mut Scope),
    Labels(&'a [&'a str]),
    /// Of a JSON document. Each is read as a label.
    Fields,
}

struct Expression<'a> {
    terms: Terms<'a>,
    units: Units,
    operators: usize,
}

pub fn over_signals(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<(Expr, Units)> {
    let mut parser = Expression { terms: Terms::Signals(scope), units: Units::default(), operators: 0 };
    Ok((parser.binary(cursor, 0)?, parser.units))
}

pub fn over_labels(cursor: &mut Cursor, labels: &[&str]) -> Parsed<Expr> {
    Expression { terms: Terms::Labels(labels), units: Units::default(), operators: 0 }.binary(cursor, 0)
}

pub fn over_fields(cursor: &mut Cursor) -> Parsed<Expr> {
    Expression { terms: Terms::Fields, units: Units::default(), operators: 0 }.binary(cursor, 0)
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

    fn word(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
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
        match &mut self.terms {
            Terms::Signals(scope) if is_signal => signal::signal(cursor, scope).map(Expr::Signal),
            Terms::Signals(scope) if cursor.called().is_some() => call(cursor, scope),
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
        let number = sign * quantity::number(cursor, "write a number such as 12.5")?;
        let Some(unit) = quantity::unit(cursor)? else { return Ok(Expr::number(number)) };
        if matches!(self.terms, Terms::Labels(_)) {
            let remedy = "leave it out: a label has the unit of its condition";
            return Err(cursor.refuse(start, "a number in `where` takes no unit", remedy));
        }
        if matches!(self.terms, Terms::Fields) {
            return Err(cursor.refuse(start, "a number in a filter takes no unit", "leave it out"));
        }
        let (first, _) = self.units.first.get_or_insert_with(|| (unit.clone(), cursor.since(start)));
        let Some(conversion) = unit.conversion_to(first) else {
            let cause = format!("{unit} cannot be converted to {first}, the first unit of this condition");
            return Err(cursor.refuse(start, cause, "use one unit throughout the condition"));
        };
        let converted = conversion.apply(number);
        if !converted.is_finite() {
            return Err(cursor.refuse(
                start,
                format!("this is too large in {first}"),
                "numbers go up to 1e308",
            ));
        }
        if !conversion.is_none() {
            self.units.converted = Some(cursor.since(start));
        }
        if conversion.apply(0.0) != 0.0 {
            self.units.shifted = Some(cursor.since(start));
        }
        Ok(Expr::number(converted))
    }
}

/// `prev` or an aggregate.
fn call(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Expr> {
    let function = Function::ALL.into_iter().find(|(name, _)| cursor.sees(name));
    if function.is_none() && !cursor.sees("prev") {
        return Err(no_function(cursor));
    }
    cursor.take(cursor.word().len());
    cursor.take(1);
    let term = if let Some((_, function)) = function {
        Expr::Aggregate(aggregate::aggregate(cursor, scope, function)?)
    } else {
        let signal = signal::signal(cursor, scope)?;
        let back = cursor.eat(",").then(|| aggregate::readings(cursor));
        Expr::Prev(signal, back.unwrap_or(Ok(1))?)
    };
    cursor.expect(")", "close the bracket")?;
    Ok(term)
}

fn no_function(cursor: &Cursor) -> BadInput {
    let word = cursor.word();
    if pattern::OPERATORS.iter().any(|operator| cursor.sees(operator)) {
        let remedy = "only a condition can stand here; join patterns with all(...), any(...) or seq(...)";
        return cursor.refuse_next(format!("`{word}` is an operator over events, and has no value"), remedy);
    }
    let functions = Function::ALL.map(|(name, _)| name);
    let known = [&pattern::OPERATORS[..], &functions, &["abs", "prev"]].concat();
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
        let cause = format!("{} labels none of this operator's own conditions", hint::shown(word));
        let remedy = hint::near(word, labels.iter().copied());
        let otherwise = "put `as LABEL` after a condition that is a direct operand of this operator";
        return Err(cursor.refuse_next(cause, remedy.as_deref().unwrap_or(otherwise)));
    }
    Ok(name::take(cursor, word.len()))
}
