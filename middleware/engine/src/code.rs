//! Expressions, compiled so that their terms are numbered, in SQL's three-valued logic.

use std::cmp::Ordering;
use std::sync::Arc;

use eventloom_model::{Binary, Expr, Unary, Value};

pub(crate) enum Code {
    Term(usize),
    Constant(Value),
    Unary(Unary, Box<Code>),
    Binary(Binary, Box<Code>, Box<Code>),
    /// A term against a number: most conditions are just this.
    Threshold(usize, Binary, f64),
}

/// A value that borrows its text, and so needs no dropping.
#[derive(Clone, Copy)]
#[repr(u64)]
pub(crate) enum Scalar<'a> {
    Unknown,
    Bool(bool),
    Number(f64),
    Text(&'a Arc<String>),
}

impl<'a> Scalar<'a> {
    #[inline]
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::Unknown => Self::Unknown,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(value) => Self::Number(value.0),
            Value::Text(value) => Self::Text(value),
        }
    }

    #[inline]
    pub fn number(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::Unknown }
    }

    fn truth(truth: Option<bool>) -> Self {
        truth.map_or(Self::Unknown, Self::Bool)
    }

    pub fn to_value(self) -> Value {
        match self {
            Self::Unknown => Value::Unknown,
            Self::Bool(value) => Value::Bool(value),
            Self::Number(value) => Value::number(value),
            Self::Text(value) => Value::Text(value.clone()),
        }
    }

    /// A word differs from every number, but is neither less nor greater.
    fn test(self, comparison: Binary, other: Self) -> Option<bool> {
        let is_known = !matches!((self, other), (Self::Unknown, _) | (_, Self::Unknown));
        match (self.compare(other), comparison) {
            (Some(order), _) => Some(comparison.passes(order)),
            (None, Binary::Equal | Binary::NotEqual) if is_known => Some(comparison == Binary::NotEqual),
            (None, _) => None,
        }
    }

    /// A reading of `7` was a number once it was read, so text that spells a number compares as one.
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(&b),
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(&b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Number(a), Self::Text(b)) => {
                a.partial_cmp(&b.parse().ok().filter(|b: &f64| b.is_finite())?)
            }
            (Self::Bool(a), Self::Text(b)) => Some(a.to_string().cmp(&b.to_lowercase())),
            (Self::Bool(a), Self::Number(b)) => f64::from(a).partial_cmp(&b),
            (Self::Unknown, _) | (_, Self::Unknown) => None,
            _ => other.compare(self).map(Ordering::reverse),
        }
    }
}

/// Whether an expression is true, with these values for its labels. For use away from the event path.
pub fn holds(expr: &Expr, value_of: impl Fn(&str) -> Value) -> bool {
    let mut values = Vec::new();
    let code = Code::compile(expr, &mut |term| {
        values.push(if let Expr::Label(name) = term { value_of(name) } else { Value::Unknown });
        values.len() - 1
    });
    code.holds(&|term| Scalar::of(&values[term]))
}

impl Code {
    /// `number` gives each signal, `prev`, aggregate and label its number.
    pub fn compile(expr: &Expr, number: &mut impl FnMut(&Expr) -> usize) -> Self {
        match expr {
            Expr::Constant(value) => Self::Constant(value.clone()),
            Expr::Unary(operator, operand) => {
                Self::Unary(*operator, Box::new(Self::compile(operand, number)))
            }
            Expr::Binary(operator, left, right) => {
                let compares = operator.is_test() && !matches!(operator, Binary::And | Binary::Or);
                match (Self::compile(left, number), Self::compile(right, number)) {
                    (Self::Term(term), Self::Constant(Value::Number(limit))) if compares => {
                        Self::Threshold(term, *operator, limit.0)
                    }
                    (left, right) => Self::Binary(*operator, Box::new(left), Box::new(right)),
                }
            }
            term => Self::Term(number(term)),
        }
    }

    #[inline]
    pub fn holds<'a>(&'a self, terms: &impl Fn(usize) -> Scalar<'a>) -> bool {
        match self {
            Self::Threshold(term, comparison, limit) => threshold(terms(*term), *comparison, *limit),
            _ => self.truth(terms),
        }
        .unwrap_or(false)
    }

    /// What is not a test is true wherever it has a value.
    pub fn truth<'a>(&'a self, terms: &impl Fn(usize) -> Scalar<'a>) -> Option<bool> {
        match self.value(terms) {
            Scalar::Unknown => None,
            Scalar::Bool(truth) if !matches!(self, Self::Term(_)) => Some(truth),
            _ => Some(true),
        }
    }

    pub fn value<'a>(&'a self, terms: &impl Fn(usize) -> Scalar<'a>) -> Scalar<'a> {
        match self {
            Self::Term(term) => terms(*term),
            Self::Constant(value) => Scalar::of(value),
            Self::Threshold(term, comparison, limit) => {
                Scalar::truth(threshold(terms(*term), *comparison, *limit))
            }
            Self::Unary(Unary::Not, operand) => Scalar::truth(operand.truth(terms).map(|truth| !truth)),
            Self::Unary(operator, operand) => match operand.value(terms) {
                Scalar::Number(x) => Scalar::Number(if *operator == Unary::Abs { x.abs() } else { -x }),
                _ => Scalar::Unknown,
            },
            Self::Binary(operator @ (Binary::And | Binary::Or), left, right) => {
                let decisive = Some(*operator == Binary::Or);
                let (left, right) = (left.truth(terms), right.truth(terms));
                Scalar::truth(if left == decisive || right == decisive { decisive } else { left.and(right) })
            }
            Self::Binary(operator, left, right) => match (operator, left.value(terms), right.value(terms)) {
                (Binary::Add, Scalar::Number(a), Scalar::Number(b)) => Scalar::number(a + b),
                (Binary::Subtract, Scalar::Number(a), Scalar::Number(b)) => Scalar::number(a - b),
                (Binary::Multiply, Scalar::Number(a), Scalar::Number(b)) => Scalar::number(a * b),
                (Binary::Divide, Scalar::Number(a), Scalar::Number(b)) => Scalar::number(a / b),
                (_, a, b) if operator.is_test() => Scalar::truth(a.test(*operator, b)),
                _ => Scalar::Unknown,
            },
        }
    }
}

#[inline]
fn threshold(value: Scalar<'_>, comparison: Binary, limit: f64) -> Option<bool> {
    match value {
        Scalar::Number(number) => number.partial_cmp(&limit).map(|order| comparison.passes(order)),
        other => other.test(comparison, Scalar::Number(limit)),
    }
}

/// An expression that one value alone decides, judged just as a condition would.
pub struct Test(Code);

impl Test {
    pub fn is_possible(expr: &Expr) -> bool {
        !expr
            .has(|term| matches!(term, Expr::Prev(..) | Expr::Aggregate(_) | Expr::Label(_) | Expr::Query(_)))
    }

    pub fn of(expr: &Expr) -> Option<Self> {
        Self::is_possible(expr).then(|| Self(Code::compile(expr, &mut |_| 0)))
    }

    #[inline]
    pub fn holds(&self, value: &Value) -> bool {
        self.0.holds(&|_| Scalar::of(value))
    }
}
