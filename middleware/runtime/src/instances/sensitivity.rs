//! How a missing or a late reading can affect an instance's matches.

use eventloom_engine::Test;
use eventloom_model::{
    Binary, Circuit, Condition, Duration, Expr, Extent, Function, Member, Query, Report, Role, Window,
};

use super::Instance;

/// The words by which a SPARQL query can tell that something is missing.
const SEES_ABSENCE: [&str; 11] = [
    "OPTIONAL",
    "MINUS",
    "EXISTS",
    "COUNT",
    "SUM",
    "MIN",
    "MAX",
    "SAMPLE",
    "GROUP_CONCAT",
    "LIMIT",
    "OFFSET",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    None,
    Passing,
    /// Those that fail while a `for` is running.
    Breaking,
    All,
}

/// Visits each leaf of an instance's circuits, with whether every event of that leaf is needed.
pub(crate) fn visit(instance: &Instance, visitor: &mut impl FnMut(&Circuit, bool)) {
    fn walk(circuit: &Circuit, is_strict: bool, visitor: &mut impl FnMut(&Circuit, bool)) {
        match circuit {
            Circuit::Member(Member { inner: Some(inner), .. }) => walk(inner, is_strict, visitor),
            Circuit::Operation(operation) => {
                let mut before = Role::Present;
                for operand in &operation.operands {
                    // With fewer readings a step could start earlier, and so shorten the stretch of a `no`.
                    let ends_absence = before != Role::Present && operand.pattern.span() > Duration::ZERO;
                    walk(
                        &operand.pattern,
                        is_strict || ends_absence || operand.role != Role::Present,
                        visitor,
                    );
                    before = operand.role;
                }
            }
            Circuit::Condition(condition, feeds) => {
                let is_picky = keep(condition, is_strict) != Keep::None;
                feeds
                    .iter()
                    .filter_map(|feed| feed.through.as_deref())
                    .for_each(|inner| walk(inner, is_picky, visitor));
                visitor(circuit, is_strict);
            }
            leaf => visitor(leaf, is_strict),
        }
    }
    // An alarm clears on the absence of matches.
    let epochs = instance.epochs.range(instance.active..);
    epochs.for_each(|epoch| walk(&epoch.circuit, instance.alarm_role.is_some(), visitor));
}

pub(crate) fn keep(condition: &Condition, is_strict: bool) -> Keep {
    match (Test::is_possible(&condition.expr), condition.hold.is_some(), is_strict) {
        (true, false, false) => Keep::None,
        (true, false, true) => Keep::Passing,
        (true, true, false) => Keep::Breaking,
        (false, false, false) if condition.query().is_some_and(only_adds_rows) => Keep::None,
        (false, false, false) if is_estimated(&condition.expr) || only_grows(condition) => Keep::None,
        _ => Keep::All,
    }
}

/// Whether a sample gives a fair estimate of all the expression's terms.
fn is_estimated(expr: &Expr) -> bool {
    let mut is_fair = !expr.reads_current_values();
    expr.visit(&mut |term| {
        is_fair &= match term {
            Expr::Aggregate(one) => {
                matches!(one.function, Function::Avg | Function::Median)
                    && !matches!(one.window, Window::Blocks(_))
            }
            term => matches!(
                term,
                Expr::Signal(_) | Expr::Constant(_) | Expr::Unary(..) | Expr::Binary(..) | Expr::Call(..)
            ),
        }
    });
    is_fair
}

/// Whether more readings can only make it true, as they do `count(x over 1m) > 3`.
fn only_grows(condition: &Condition) -> bool {
    let Expr::Binary(sign, left, right) = &condition.expr else { return false };
    let (Expr::Aggregate(aggregate), Expr::Constant(_)) = (&**left, &**right) else { return false };
    let is_one_way = match sign {
        Binary::Greater | Binary::GreaterOrEqual => {
            matches!(aggregate.function, Function::Count | Function::Max)
        }
        Binary::Less | Binary::LessOrEqual => aggregate.function == Function::Min,
        _ => false,
    };
    is_one_way
        && condition.label.is_none()
        && !matches!(aggregate.window, Window::Last(_) | Window::Blocks(_))
}

/// Whether more readings can only add to a query's rows, or refine an average. A word in a string counts too.
fn only_adds_rows(query: &Query) -> bool {
    let mut words = query.sparql.split(|c: char| !c.is_alphanumeric() && !"_?$:/".contains(c));
    query.report == Report::All
        && query.windows.iter().all(|window| !matches!(window.extent, Extent::Rows { .. }))
        && !words.any(|word| SEES_ABSENCE.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)))
}

/// Whether a reading that comes later can only add to its matches.
pub(crate) fn is_monotone(instance: &Instance) -> bool {
    let mut holds = true;
    visit(instance, &mut |leaf, is_strict| {
        holds &= !is_strict && !matches!(leaf, Circuit::Condition(condition, _) if !is_plain(condition));
    });
    holds
}

/// Whether an instance evaluates each reading independently.
pub(crate) fn is_order_free(instance: &Instance) -> bool {
    let is_single = |circuit: &Circuit| matches!(circuit, Circuit::Condition(one, feeds) if is_plain(one) && feeds.iter().all(|feed| feed.through.is_none()));
    instance.alarm_role.is_none()
        && instance.epochs.range(instance.active..).all(|epoch| is_single(&epoch.circuit))
}

/// Whether it has a window or a step that must have seen every reading.
pub(crate) fn needs_whole_past(instance: &Instance) -> bool {
    let mut needs = false;
    visit(instance, &mut |_, is_strict| needs |= is_strict);
    needs
}

pub(super) fn is_plain(condition: &Condition) -> bool {
    condition.hold.is_none() && Test::is_possible(&condition.expr)
}
