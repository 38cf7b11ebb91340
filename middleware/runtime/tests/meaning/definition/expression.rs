//! Expressions over numbers, in three-valued logic.

use eventloom_model::{Binary, Expr, Unary, Value};

type Terms<'a> = &'a dyn Fn(&Expr) -> Value;

pub fn holds(expr: &Expr, terms: Terms) -> bool {
    truth(expr, terms) == Some(true)
}

fn truth(expr: &Expr, terms: Terms) -> Option<bool> {
    match value(expr, terms) {
        Value::Unknown => None,
        Value::Bool(truth) => Some(truth),
        _ => Some(true),
    }
}

pub fn value(expr: &Expr, terms: Terms) -> Value {
    let number = |operand| value(operand, terms).as_number();
    let known = match expr {
        Expr::Constant(value) => Some(value.clone()),
        Expr::Unary(Unary::Not, operand) => truth(operand, terms).map(|truth| Value::Bool(!truth)),
        Expr::Unary(Unary::Abs, operand) => number(operand).map(|x| Value::number(x.abs())),
        Expr::Unary(Unary::Negate, operand) => number(operand).map(|x| Value::number(-x)),
        Expr::Binary(Binary::And, a, b) => match (truth(a, terms), truth(b, terms)) {
            (Some(false), _) | (_, Some(false)) => Some(Value::Bool(false)),
            (a, b) => a.and(b).map(Value::Bool),
        },
        Expr::Binary(Binary::Or, a, b) => match (truth(a, terms), truth(b, terms)) {
            (Some(true), _) | (_, Some(true)) => Some(Value::Bool(true)),
            (a, b) => a.and(b).map(Value::Bool),
        },
        Expr::Binary(operator, a, b) => number(a).zip(number(b)).map(|(a, b)| match operator {
            Binary::Add => Value::number(a + b),
            Binary::Subtract => Value::number(a - b),
            Binary::Multiply => Value::number(a * b),
            Binary::Divide => Value::number(a / b),
            Binary::Less => Value::Bool(a < b),
            Binary::LessOrEqual => Value::Bool(a <= b),
            Binary::Greater => Value::Bool(a > b),
            Binary::GreaterOrEqual => Value::Bool(a >= b),
            Binary::Equal => Value::Bool(a == b),
            _ => Value::Bool(a != b),
        }),
        term => Some(terms(term)),
    };
    known.unwrap_or_default()
}
