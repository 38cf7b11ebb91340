//! Expressions over numbers, in three-valued logic.

use eventloom_model::{Binary, Builtin, Expr, Unary, Value};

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
        Expr::Call(Builtin::If, parts) => {
            truth(&parts[0], terms).map(|holds| value(&parts[2 - usize::from(holds)], terms))
        }
        Expr::Call(Builtin::Floor, parts) => number(&parts[0]).map(|x| Value::number(x.floor())),
        Expr::Call(function, parts) => {
            number(&parts[0]).zip(number(&parts[1])).map(|(a, b)| match function {
                Builtin::Min => Value::number(a.min(b)),
                Builtin::Max => Value::number(a.max(b)),
                Builtin::Mod => Value::number(a - b * (a / b).floor()),
                Builtin::Bit => Value::Bool((a / 2f64.powf(b)).floor() % 2.0 == 1.0),
                other => panic!("{other:?} is not generated"),
            })
        }
        term => Some(terms(term)),
    };
    known.unwrap_or_default()
}
