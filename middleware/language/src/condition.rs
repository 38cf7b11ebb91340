//! Conditions, and the rules on what one may read.

use eventloom_model::{Condition, Expr, Function, Unary, Window};

use crate::cursor::{Cursor, Parsed};
use crate::expression::{self, Units};
use crate::signal::Scope;
use crate::translation::condition_obstacle;
use crate::{limits, name, quantity};

/// `expr [for D] [as label]`
pub fn condition(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Condition> {
    let mut condition = bare(cursor, scope)?;
    let start = cursor.position();
    if cursor.eat("for") {
        condition.hold = Some(quantity::positive_duration(cursor)?);
        if let Some(window) = condition.closing_window() {
            let cause = format!("`for` cannot follow `{window}`, which yields only when it closes");
            return Err(cursor.refuse(
                start,
                cause,
                "use a sliding window such as `over 5m`, or repeat(...)",
            ));
        }
    }
    if !cursor.eat("as") {
        return Ok(condition);
    }
    let (start, label) = (cursor.position(), name::label(cursor)?);
    scope.labels.insert(label.clone());
    if scope.labels.len() > limits::LABELS {
        let cause = format!("the pattern has more than {} labels", limits::LABELS);
        return Err(cursor.refuse(start, cause, "label only what you need; the evidence has every reading"));
    }
    Ok(condition.labelled(label))
}

/// With no `for` and no label.
pub fn bare(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Condition> {
    let start = cursor.position();
    let (expr, units) = expression::over_signals(cursor, scope)?;
    let mut condition = Condition::new(expr);
    check_terms(&condition).map_err(|(cause, remedy)| cursor.refuse(start, cause, remedy))?;
    check_units(cursor, &condition.expr, &units)?;
    scope.note(cursor.since(start), condition_obstacle(&condition));
    if let Some((unit, _)) = units.first {
        condition.visit_terms_mut(&mut |term| {
            term.own_signals_mut().iter_mut().for_each(|signal| signal.unit = Some(unit.clone()));
        });
    }
    Ok(condition)
}

fn has_function(expr: &Expr, passes: impl Fn(Function) -> bool) -> bool {
    expr.has(|node| matches!(node, Expr::Aggregate(aggregate) if passes(aggregate.function)))
}

/// Fails with a cause and a remedy.
fn check_terms(condition: &Condition) -> Result<(), (&'static str, &'static str)> {
    let signals = condition.signals().len();
    let reads_directly = condition.expr.has(|node| matches!(node, Expr::Signal(_) | Expr::Prev(..)));
    if signals == 0 {
        return Err(("this condition reads no signal", "write a condition such as speed@ring < 20.5"));
    }
    if signals > 1 && reads_directly {
        return Err((
            "this condition reads more than one signal",
            "give each its own condition, as in all(speed@a as a, speed@b as b) within 5m where a > b",
        ));
    }
    let Some(window) = condition.closing_window() else { return Ok(()) };
    let differs = |node: &Expr| matches!(node, Expr::Aggregate(aggregate) if aggregate.window != window);
    if reads_directly || condition.expr.has(differs) {
        return Err((
            "a window with `per`, `every` or `from` yields when it closes, so it cannot be mixed with other terms",
            "make every term an aggregate over that same window, or join two conditions with all(...)",
        ));
    }
    if signals > 1 && matches!(window, Window::Blocks(_)) {
        return Err(("`per N` counts the readings of one signal", "use a window of time, such as `per 10m`"));
    }
    Ok(())
}

fn check_units(cursor: &Cursor, expr: &Expr, units: &Units) -> Parsed<()> {
    let Some((unit, first)) = &units.first else { return Ok(()) };
    if has_function(expr, Function::is_paired) {
        let remedy = "leave it out: each signal keeps its own unit";
        return Err(cursor.refuse_span(
            first.clone(),
            "a condition with `cov` or `corr` takes no unit",
            remedy,
        ));
    }
    // A rise of 9 °F is one of 5 °C, and a level of 9 °F is -12.8 °C. A variance is in squared units.
    let calculates = expr.has(|node| match node {
        Expr::Binary(operator, ..) => !operator.is_test(),
        Expr::Unary(operator, _) => *operator != Unary::Not,
        _ => false,
    });
    let may_be_difference =
        calculates || has_function(expr, |f| matches!(f, Function::Stddev | Function::Sum));
    let is_squared = has_function(expr, |function| function == Function::Variance);
    let doubtful = units.shifted.clone().filter(|_| may_be_difference);
    match doubtful.or(units.converted.clone().filter(|_| is_squared)) {
        Some(span) => Err(cursor.refuse_span(
            span,
            format!(
                "this may be a level, a difference or a square, and each converts to {unit} in its own way"
            ),
            "use one unit throughout the condition",
        )),
        None => Ok(()),
    }
}
