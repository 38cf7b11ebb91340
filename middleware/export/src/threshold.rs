//! Unit conversions for SPARQL, which has no logarithm to round a converted reading as we do.
//!
//! A conversion never puts a greater reading below a lesser one. So a test of the converted reading
//! against a number is a test of the reading itself against another.

use eventloom_model::{Binary, Condition, Conversion, Expr, Feed, Unary, Value};

use crate::plan::{Written, refuse};

/// The condition, for readings in their service's own unit.
pub fn unconverted(condition: &Condition, feeds: &[Feed]) -> Written<Condition> {
    let Some(feed) = feeds.iter().find(|feed| !feed.conversion.is_none()) else {
        return Ok(condition.clone());
    };
    match moved(&condition.expr, feed.conversion).filter(|_| condition.label.is_none()) {
        Some(expr) => Ok(Condition { expr, ..condition.clone() }),
        None => refuse(
            format!("the unit conversion in `{condition}`"),
            "it cannot round a converted reading as Eventloom does, so it can only compare one with a number",
        ),
    }
}

fn moved(expr: &Expr, conversion: Conversion) -> Option<Expr> {
    let (operator, left, right) = match expr {
        Expr::Signal(_) => return Some(expr.clone()),
        Expr::Unary(Unary::Not, operand) => {
            return Some(Expr::Unary(Unary::Not, moved(operand, conversion)?.into()));
        }
        Expr::Binary(operator, left, right) => (*operator, &**left, &**right),
        _ => return None,
    };
    if matches!(operator, Binary::And | Binary::Or) {
        return Some(Expr::binary(operator, moved(left, conversion)?, moved(right, conversion)?));
    }
    let (Expr::Signal(_), Expr::Constant(Value::Number(limit))) = (left, right) else { return None };
    let (reaches, exceeds) =
        (least(|x| conversion.apply(x) >= limit.0)?, least(|x| conversion.apply(x) > limit.0)?);
    let below = |limit| Expr::binary(Binary::Less, left.clone(), Expr::number(limit));
    let from = |limit| Expr::binary(Binary::GreaterOrEqual, left.clone(), Expr::number(limit));
    Some(match operator {
        Binary::Less => below(reaches),
        Binary::LessOrEqual => below(exceeds),
        Binary::Greater => from(exceeds),
        Binary::GreaterOrEqual => from(reaches),
        Binary::Equal => Expr::binary(Binary::And, from(reaches), below(exceeds)),
        Binary::NotEqual => Expr::binary(Binary::Or, below(reaches), from(exceeds)),
        _ => return None,
    })
}

/// The least number that passes, by bisection.
fn least(passes: impl Fn(f64) -> bool) -> Option<f64> {
    let (mut low, mut high) = (-1e200f64, 1e200f64);
    if passes(low) || !passes(high) {
        return None;
    }
    loop {
        let middle = low.midpoint(high);
        if middle <= low || middle >= high {
            return Some(high);
        }
        *(if passes(middle) { &mut high } else { &mut low }) = middle;
    }
}
