//! Expressions, by precedence climbing. A condition's terms are signals, and those of `where` are labels.

use std::ops::Range;

use eventloom_model::{BadInput, Binary, Expr, Function, Name, Unary, Unit, Value};

use crate::cursor::{Cursor, Parsed};
use crate::signal::{self, Scope};
use crate::{aggregate, hint, limits, name, pattern, quantity};

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const NEGATION: u8 = 7;

/// With their precedence. A sign comes before any shorter one that it starts with.
const BINARY: [(&str, Binary, u8); 12] = [
    ("or", Binary::Or, 1),
    ("and", Binary::And, 2),
    ("<=", Binary::LessOrEqual, COMPARISON),
    (">=", Binary::GreaterOrEqual, COMPARISON),
    ("<", Binary::Less, COMPARISON),
    (">", Binary::Greater, COMPARISON),
    ("==", Binary::Equal, COMPARISON),
    ("!=", Binary::NotEqual, COMPARISON),
    ("+", Binary::Add, 5),
    ("-", Binary::Subtract, 5),
    ("*", Binary::Multiply, 6),
    ("/", Binary::Divide, 6),
];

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

impl Expression<'_> {
    /// Takes operators with a precedence of `at_least` or more.
    fn binary(&mut self, cursor: &mut Cursor, at_least: u8) -> Parsed<Expr> {
        let mut left = self.unary(cursor, at_least)?;
        let mut last_level = 0;
        loop {
            let start = cursor.position();
            if cursor.sees("<>") || cursor.sees("->") {
                return Err(cursor.expected("an operator", "write `!=`"));
            }
            let next = BINARY.into_iter().find(|(sign, _, level)| *level >= at_least && cursor.eat(sign));
            let Some((_, operator, level)) = next else { return Ok(left) };
            if level == COMPARISON && last_level == COMPARISON {
                let remedy = "join them with `and`, as in 10 < speed@ring and speed@ring < 20";
                return Err(cursor.refuse(start, "comparisons cannot be chained", remedy));
            }
            self.count_operator(cursor, start)?;
            left = Expr::binary(operator, left, self.binary(cursor, level + 1)?);
            last_level = level;
        }
    }

    fn count_operator(&mut self, cursor: &Cursor, start: usize) -> Parsed<()> {
        self.operators += 1;
        if self.operators > limits::OPERATORS {
            let cause = format!("this expression has more than {} operators", limits::OPERATORS);
            return Err(cursor.refuse(start, cause, "split it into conditions under any(...) or all(...)"));
        }
        Ok(())
    }

    fn unary(&mut self, cursor: &mut Cursor, at_least: u8) -> Parsed<Expr> {
        let start = cursor.position();
        let (operator, level) = if at_least <= NOT && cursor.eat("not") {
            (Unary::Not, NOT)
        } else if cursor.eat("-") {
            (Unary::Negate, NEGATION)
        } else {
            return self.term(cursor);
        };
        if operator == Unary::Negate && quantity::is_at_number(cursor) {
            return self.number(cursor, start, -1.0);
        }
        self.count_operator(cursor, start)?;
        // `not (a)` is one level, as `not a` is, so that printing a pattern does not deepen it.
        let operand = if cursor.sees("(") {
            self.binary(cursor, level)?
        } else {
            cursor.nested(|cursor| self.binary(cursor, level))?
        };
        Ok(Expr::Unary(operator, Box::new(operand)))
    }

    fn term(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        if cursor.sees("(") {
            return self.bracketed(cursor);
        }
        let start = cursor.position();
        if cursor.called().is_some() && cursor.eat("abs") {
            self.count_operator(cursor, start)?;
            return Ok(Expr::Unary(Unary::Abs, Box::new(self.bracketed(cursor)?)));
        }
        self.leaf(cursor)
    }

    fn bracketed(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        cursor.nested(|cursor| {
            cursor.take(1);
            let inner = self.binary(cursor, 0)?;
            cursor.expect(")", "close the bracket")?;
            Ok(inner)
        })
    }

    fn leaf(&mut self, cursor: &mut Cursor) -> Parsed<Expr> {
        let start = cursor.position();
        if quantity::is_at_number(cursor) {
            return self.number(cursor, start, 1.0);
        }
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
        if cursor.sees("not") {
            return Err(cursor.refuse_next("`not` needs brackets here", "write (not ...)"));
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
            Terms::Fields => Ok(Expr::Label(cursor.take(cursor.bare_name().len()).into())),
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
        let back = cursor.eat(",").then(|| quantity::count(cursor, limits::COUNT, "a number of readings"));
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
    if !labels.contains(&word) {
        let cause = format!("{} labels none of this operator's own conditions", hint::shown(word));
        let remedy = hint::near(word, labels.iter().copied());
        let otherwise = "put `as LABEL` after a condition that is a direct operand of this operator";
        return Err(cursor.refuse_next(cause, remedy.as_deref().unwrap_or(otherwise)));
    }
    Ok(cursor.take(word.len()).into())
}
