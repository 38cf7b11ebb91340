//! The formula of a derived property, and its value.

use std::cmp::Ordering;

use crate::{Binary, Name, Unary, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    /// As it was written.
    pub text: Name,
    /// Distinct.
    pub variables: Vec<Variable>,
    pub term: Term,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variable {
    /// A constant, a property or a field.
    Name(Name),
    /// `field("…")`, which is never a constant or a property.
    Field(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Constant(Value),
    /// An index into [`Formula::variables`].
    Variable(usize),
    Unary(Unary, Box<Term>),
    Binary(Binary, Box<Term>, Box<Term>),
    /// With as many arguments as the function takes.
    Call(Builtin, Vec<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Min,
    Max,
    Round,
    Sqrt,
    Ln,
    Pow,
    If,
}

impl Builtin {
    /// With the fewest and the most arguments that each takes.
    pub const ALL: [(&str, Self, usize, usize); 7] = [
        ("min", Self::Min, 2, usize::MAX),
        ("max", Self::Max, 2, usize::MAX),
        ("round", Self::Round, 1, 1),
        ("sqrt", Self::Sqrt, 1, 1),
        ("ln", Self::Ln, 1, 1),
        ("pow", Self::Pow, 2, 2),
        ("if", Self::If, 3, 3),
    ];
}

impl Formula {
    /// Text where a number is needed becomes the value, so that it is reported as in any other field.
    pub fn value(&self, variables: &[Value]) -> Value {
        self.term.value(variables).unwrap_or_else(|text| text)
    }
}

impl Term {
    /// The error is the text that stood where it could not be used.
    fn value(&self, variables: &[Value]) -> Result<Value, Value> {
        let number = |term: &Self| number(term.value(variables)?);
        let truth = |term: &Self| number(term).map(|number| (!number.is_nan()).then_some(number != 0.0));
        let known = |truth: Option<bool>| truth.map_or(Value::Unknown, Value::Bool);
        Ok(match self {
            Self::Constant(value) => value.clone(),
            Self::Variable(at) => variables[*at].clone(),
            Self::Unary(Unary::Not, operand) => known(truth(operand)?.map(|truth| !truth)),
            Self::Unary(Unary::Negate, operand) => Value::number(0.0 - number(operand)?),
            Self::Unary(Unary::Abs, operand) => Value::number(number(operand)?.abs()),
            Self::Binary(operator, left, right) => match operator {
                Binary::Add => Value::number(number(left)? + number(right)?),
                Binary::Subtract => Value::number(number(left)? - number(right)?),
                Binary::Multiply => Value::number(number(left)? * number(right)?),
                Binary::Divide => Value::number(number(left)? / number(right)?),
                Binary::And | Binary::Or => {
                    let (decisive, left) = (Some(*operator == Binary::Or), truth(left)?);
                    let right = if left == decisive { decisive } else { truth(right)? };
                    known(if right == decisive { decisive } else { left.and(right) })
                }
                _ => known(compare(*operator, left.value(variables)?, right.value(variables)?)?),
            },
            Self::Call(function, arguments) => {
                let first = || number(&arguments[0]);
                // By themselves these would pass over an unknown argument.
                let fold = |join: fn(f64, f64) -> f64| {
                    arguments[1..].iter().try_fold(first()?, |a, next| {
                        number(next).map(|b| if a.is_nan() || b.is_nan() { f64::NAN } else { join(a, b) })
                    })
                };
                match function {
                    Builtin::Min => Value::number(fold(f64::min)?),
                    Builtin::Max => Value::number(fold(f64::max)?),
                    Builtin::Pow => Value::number(fold(f64::powf)?),
                    Builtin::Round => Value::number(first()?.round()),
                    Builtin::Sqrt => Value::number(first()?.sqrt()),
                    Builtin::Ln => Value::number(first()?.ln()),
                    Builtin::If => match truth(&arguments[0])? {
                        Some(holds) => arguments[if holds { 1 } else { 2 }].value(variables)?,
                        None => Value::Unknown,
                    },
                }
            }
        })
    }
}

/// NaN for an unknown value, which arithmetic then carries along.
fn number(value: Value) -> Result<f64, Value> {
    match &value {
        Value::Unknown => Ok(f64::NAN),
        Value::Bool(truth) => Ok(f64::from(*truth)),
        Value::Number(number) => Ok(number.0),
        Value::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or(value),
    }
}

/// A word differs from every number, but is neither less nor greater.
fn compare(comparison: Binary, left: Value, right: Value) -> Result<Option<bool>, Value> {
    let order = match (left, right) {
        (Value::Unknown, _) | (_, Value::Unknown) => None,
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(&b)),
        (a, b) => match (number(a), number(b)) {
            (Ok(a), Ok(b)) => a.partial_cmp(&b),
            _ if matches!(comparison, Binary::Equal | Binary::NotEqual) => Some(Ordering::Less),
            (Err(text), _) | (_, Err(text)) => return Err(text),
        },
    };
    Ok(order.map(|order| comparison.passes(order)))
}
