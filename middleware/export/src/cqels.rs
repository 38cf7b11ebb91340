//! CQELS: one flat pattern over windows, with filters and groups. It has no subqueries and no negation,
//! and gives each row once, when it first appears.

use eventloom_model::{Circuit, Duration, Expr, Operator, Role};

use crate::plan::{Export, Written, named, refuse};
use crate::rsp::observation;
use crate::threshold::unconverted;
use eventloom_language::translation::expression::truth;
use eventloom_language::translation::sparql::{PREFIXES, Sparql, block, duration, extreme, union};

const NO_SUBQUERIES: &str = "it has no subqueries";
const NO_NEGATION: &str = "it has no negation, and acts only when a reading comes";

pub fn write(plan: &Export) -> Written {
    let (operands, joined) = match plan.circuit {
        Circuit::Operation(operation) => {
            if operation.operands.iter().any(|operand| operand.role != Role::Present) {
                return refuse(format!("the `no` in {}", named(operation)), NO_NEGATION);
            }
            if operation.filter.is_some()
                || (operation.joins() && operation.needed() < operation.operands.len())
            {
                return refuse(named(operation), NO_SUBQUERIES);
            }
            (operation.present().collect(), Some(operation).filter(|operation| operation.joins()))
        }
        leaf => (vec![leaf], None),
    };
    let Some(operation) = joined else {
        let branches =
            operands.iter().zip(1..).map(|(operand, n)| passing(plan, operand, n, "NOW", "?match_end"));
        let lines = [union(branches.collect::<Written<_>>()?)];
        let head = "SELECT DISTINCT (?match_end AS ?match_start) ?match_end WHERE";
        return Ok(format!("{PREFIXES}\n{}", block(head, &lines, "")));
    };
    // Wide enough whether or not a window includes its older bound.
    let window = operation.within.unwrap_or_default();
    let range = format!("RANGE {}ms", (window + Duration(1)).0);
    let mut times: Vec<_> = (1..=operands.len()).map(|number| format!("?time{number}")).collect();
    let ordered = operation.operator == Operator::Seq;
    if ordered {
        times[operands.len() - 1] = "?match_end".into();
    }
    let mut lines = Vec::new();
    for (number, operand) in operands.iter().enumerate() {
        lines.extend(passing(plan, operand, number + 1, &range, &times[number])?);
    }
    let (start, end) = if ordered {
        lines.extend(times.windows(2).map(|pair| format!("FILTER({} < {})", pair[0], pair[1])));
        (times[0].clone(), times[times.len() - 1].clone())
    } else {
        (extreme(&times, "<="), extreme(&times, ">="))
    };
    lines.push(format!("FILTER({end} - {} <= {start})", duration(window)));
    let head = format!("SELECT (MAX({start}) AS ?match_start) ?match_end WHERE");
    let group = if ordered { end } else { format!("({end} AS ?match_end)") };
    Ok(format!("{PREFIXES}\n{}", block(&head, &lines, &format!("GROUP BY {group}"))))
}

/// The readings that pass a condition.
fn passing(
    plan: &Export,
    circuit: &Circuit,
    number: usize,
    window: &str,
    time: &str,
) -> Written<Vec<String>> {
    let (condition, feeds) = match circuit {
        Circuit::Condition(condition, feeds) => (condition, feeds),
        Circuit::Operation(operation) => {
            return refuse(format!("the nested {}", named(operation)), NO_SUBQUERIES);
        }
        Circuit::Member(member) => {
            let name = &plan.services[&member.service].id;
            return refuse(format!("the complex member \"{name}\""), NO_SUBQUERIES);
        }
    };
    if let Some(term) = condition.expr.terms().into_iter().find(|term| !matches!(term, Expr::Signal(_))) {
        return refuse(format!("`{term}`"), NO_SUBQUERIES);
    }
    if condition.hold.is_some() {
        return refuse(format!("the `for` in `{condition}`"), NO_NEGATION);
    }
    if let Some(label) = &condition.label {
        let why = "it has no subqueries, to choose the reading that gives the value";
        return refuse(format!("the label `{}`", label.name), why);
    }
    let (feed, raw) = (&feeds[0], format!("?value{number}"));
    let (reading, stream) =
        (plan.reading::<Sparql>(feed, &raw), (plan.node)("service", &plan.services[&feed.service].id));
    let test = truth::<Sparql>(&unconverted(condition, feeds)?.expr, &|_| reading.clone());
    Ok(vec![
        block(
            &format!("STREAM {stream} [{window}]"),
            &[observation(plan, feed, number, time, &raw, None)?],
            "",
        ),
        format!("FILTER({} && {test})", plan.is_valid::<Sparql>(feed, &reading)),
    ])
}
