//! Conditions, and the rules on what one may read.

use eventloom_model::{Binary, Builtin, Condition, Expr, Value, Weighting, Window};

use crate::cursor::{Cursor, Parsed};
use crate::signal::Scope;
use crate::translation::condition_obstacle;
use crate::{expression, limits, name, quantity};

/// `expr [for D] [as label]`
pub fn condition(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Condition> {
    let mut condition = bare(cursor, scope)?;
    let start = cursor.position();
    if cursor.eat("for") {
        condition.hold = Some(quantity::positive_duration(cursor)?);
        if let Some(window) = condition.closing_window() {
            let cause = format!("`for` cannot follow `{window}`, which gives a value only when it closes");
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

/// Parses a condition with no `for` and no label.
pub fn bare(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Condition> {
    let start = cursor.position();
    let condition = Condition::new(expression::over_signals(cursor, scope)?);
    check_terms(&condition).map_err(|(cause, remedy)| cursor.refuse(start, cause, remedy))?;
    if let Some(part) = untested(&condition.expr) {
        let cause = format!("`{part}` is not a test, and would count as true even where it is 0 or false");
        return Err(cursor.refuse(
            start,
            cause,
            &format!("compare it, as in `{part} == true` or `{part} > 0`"),
        ));
    }
    scope.note(cursor.since(start), condition_obstacle(&condition));
    Ok(condition)
}

/// A value that stands where its author must have meant a test.
fn untested(expr: &Expr) -> Option<&Expr> {
    let (mut found, has_current_values) = (None, expr.reads_current_values());
    expr.visit(&mut |node| {
        let tests = match node {
            Expr::Call(Builtin::If, arguments) => arguments[0].clauses(),
            _ if node.is_connective() && has_current_values => node.operands().to_vec(),
            _ => Vec::new(),
        };
        found = found.or(tests.into_iter().find(|test| !test.is_test()));
    });
    found
}

/// Validates a condition's terms. Fails with a cause and a remedy.
fn check_terms(condition: &Condition) -> Result<(), (&'static str, &'static str)> {
    if condition.signals().is_empty() {
        return Err(("this condition reads no signal", "write a condition such as speed@ring < 20.5"));
    }
    check_comparisons(&condition.expr)?;
    let Some(window) = condition.closing_window() else { return Ok(()) };
    let terms = condition.expr.terms();
    let aggregated: Vec<_> =
        terms.iter().filter(|term| term.window().is_some()).flat_map(|term| term.signals()).collect();
    let is_bare = |term: &&Expr| matches!(term, Expr::Signal(signal) if aggregated.contains(&signal));
    if has_other_terms(&condition.expr, window) || terms.iter().any(is_bare) {
        return Err((
            "a window with `per`, `every` or `from` gives a value only when it closes, so it cannot be \
             mixed with other terms",
            "make every term an aggregate over that same window, or join two conditions with all(...)",
        ));
    }
    if aggregated.iter().any(|signal| *signal != aggregated[0]) && matches!(window, Window::Blocks(_)) {
        return Err(("`per N` counts the readings of one signal", "use a window of time, such as `per 10m`"));
    }
    Ok(())
}

/// Refuses comparisons whose outcome the readings cannot change.
fn check_comparisons(expr: &Expr) -> Result<(), (&'static str, &'static str)> {
    let orders = |passes: fn(&Expr, &Expr) -> bool| {
        expr.has(|node| match node {
            Expr::Binary(Binary::Equal | Binary::NotEqual, ..) => false,
            Expr::Binary(operator, a, b) => {
                operator.is_test() && !node.is_connective() && (passes(a, b) || passes(b, a))
            }
            _ => false,
        })
    };
    if orders(|term, _| matches!(term, Expr::Silent(_))) {
        return Err(("`silent` is true or false, and not a time", "write silent(x) for 10m"));
    }
    if orders(|term, limit| {
        matches!(term, Expr::Weighted(one) if one.function == Weighting::Coverage)
            && matches!(limit, Expr::Constant(Value::Number(limit)) if limit.0 > 1.0)
    }) {
        return Err(("`coverage` is a share from 0 to 1", "write 90% or 0.9"));
    }
    Ok(())
}

/// Whether it has any term but aggregates over this window. A bare signal may be a service's constant, which is for
/// the planner to tell.
fn has_other_terms(expr: &Expr, window: Window) -> bool {
    match expr {
        Expr::Prev(..) | Expr::Silent(_) | Expr::During(_) => true,
        _ => expr.window().map_or_else(
            || expr.operands().into_iter().any(|operand| has_other_terms(operand, window)),
            |own| own != window,
        ),
    }
}
