//! Patterns: operators, their operands, and their windows.

use std::ops::Range;

use eventloom_model::{Operand, Operation, Operator, Pattern, Role};

use crate::cursor::{Cursor, Parsed};
use crate::signal::Scope;
use crate::translation::operation_obstacle;
use crate::{condition, expression, hint, limits, quantity};

pub const OPERATORS: [&str; 5] = ["all", "any", "seq", "atleast", "repeat"];

/// What the operators further out need to know of a part.
#[derive(Default)]
struct Tally {
    /// With repeats written out.
    conditions: usize,
    /// What writing them out adds to the text.
    repeated_bytes: usize,
    /// An operator that joins events and still has no window.
    unbounded: Option<Range<usize>>,
}

pub fn pattern(cursor: &mut Cursor, scope: &mut Scope) -> Parsed<Pattern> {
    let mut tally = Tally::default();
    let pattern = part(cursor, scope, &mut tally)?;
    match tally.unbounded {
        // A misspelt `within` is better reported as that.
        Some(span) if hint::near(cursor.word(), ["within"]).is_none() => Err(cursor.refuse_span(
            span,
            "this operator joins events, so it must be inside a `within`",
            "say how far apart they may be: put `within 5m` after its closing bracket. \
             For states that must hold at the same time, write `a and b for 2m` instead",
        )),
        Some(_) => Err(cursor.expected("`within`", "put `within 5m` after the closing bracket")),
        None => Ok(pattern),
    }
}

fn part(cursor: &mut Cursor, scope: &mut Scope, tally: &mut Tally) -> Parsed<Pattern> {
    if cursor.sees("no") {
        let remedy = "write seq(a, no b, c) or seq(a, no b for 5m); `not` negates a test, and `silent(x) for 5m` finds a silent sensor";
        return Err(cursor.refuse_next("`no` can only follow a step of a `seq`", remedy));
    }
    if OPERATORS.iter().any(|operator| cursor.sees(operator)) {
        return cursor.nested(|cursor| operation(cursor, scope, tally)).map(Pattern::Operation);
    }
    tally.conditions += 1;
    condition::condition(cursor, scope).map(Pattern::Condition)
}

fn operation(cursor: &mut Cursor, scope: &mut Scope, outer: &mut Tally) -> Parsed<Operation<Pattern>> {
    let start = cursor.position();
    let keyword = start..start + cursor.word().len();
    let operator = head(cursor)?;
    let mut tally = Tally::default();
    let mut operands = vec![Operand::present(part(cursor, scope, &mut tally)?)];
    while cursor.eat(",") {
        operands.push(if operator == Operator::Seq && cursor.sees("no") {
            tally.conditions += 1;
            absence(cursor, scope, operands.last().map(|last| last.role))?
        } else {
            Operand::present(part(cursor, scope, &mut tally)?)
        });
    }
    if !cursor.eat(")") {
        return Err(cursor.expected("`,` or `)`", "put commas between the operands, and `)` after the last"));
    }
    let mut operation = Operation { operator, operands, within: None, filter: None };
    check_size(cursor, start, &operation, &mut tally)?;
    clauses(cursor, &mut operation)?;
    scope.note(keyword.clone(), operation_obstacle(&operation));
    if matches!(operator, Operator::Seq | Operator::Repeat(_)) && tally.conditions > limits::TRANSLATED_STEPS
    {
        let what = format!("a sequence of more than {} conditions", limits::TRANSLATED_STEPS);
        scope.note(keyword.clone(), Some((what, "each step is a query of its own")));
    }
    outer.conditions += tally.conditions;
    outer.repeated_bytes += tally.repeated_bytes;
    if operation.within.is_none() && outer.unbounded.is_none() {
        outer.unbounded = operation.joins().then_some(keyword).or(tally.unbounded);
    }
    Ok(operation)
}

/// All that comes before the first operand.
fn head(cursor: &mut Cursor) -> Parsed<Operator> {
    let keyword = cursor.take(cursor.word().len()).to_ascii_lowercase();
    cursor.expect("(", "put the operands in brackets, as in all(a, b)")?;
    let counted = match keyword.as_str() {
        "all" => return Ok(Operator::All),
        "any" => return Ok(Operator::Any),
        "seq" => return Ok(Operator::Seq),
        "repeat" => Operator::Repeat(quantity::count(cursor, limits::REPEAT, "the count of `repeat`")?),
        _ => Operator::AtLeast(quantity::count(cursor, limits::CONDITIONS as u32, "the count of `atleast`")?),
    };
    cursor.expect(",", &format!("write {keyword}(2, ...)"))?;
    Ok(counted)
}

/// `no c` or `no c for D`, after an operand with the role `before`.
fn absence(cursor: &mut Cursor, scope: &mut Scope, before: Option<Role>) -> Parsed<Operand<Pattern>> {
    let start = cursor.position();
    cursor.take("no".len());
    let pattern = Pattern::Condition(condition::bare(cursor, scope)?);
    let length = cursor.eat("for").then(|| quantity::positive_duration(cursor)).transpose()?;
    let (cause, remedy) = match length {
        _ if cursor.sees("as") => ("a `no` step has no value to label", "remove the label"),
        None if cursor.sees(")") => ("a `no` at the end needs a duration", "say how long: no ... for 5m"),
        Some(_) if cursor.sees(",") => (
            "`no ... for` can only end a `seq`",
            "drop `for`: between two steps, `no` lasts from the one to the other",
        ),
        Some(_) if before != Some(Role::Present) => (
            "`no ... for` must come straight after a step",
            "end with one `no`; if both read one signal, join their tests with `or`",
        ),
        _ => return Ok(Operand { role: length.map_or(Role::Absent, Role::AbsentFor), pattern }),
    };
    Err(cursor.refuse(start, cause, remedy))
}

/// Checks a pattern's size limits. Also expands a `repeat` in the tally.
fn check_size(
    cursor: &Cursor,
    start: usize,
    operation: &Operation<Pattern>,
    tally: &mut Tally,
) -> Parsed<()> {
    let (operands, bytes) = (operation.operands.len(), cursor.since(start).len());
    match operation.operator {
        Operator::AtLeast(count) if count as usize > operands => {
            let cause = format!("`atleast` asks for {count} operands and has {operands}");
            return Err(cursor.refuse(start, cause, "lower the count, or use repeat(...) for one pattern"));
        }
        Operator::Repeat(_) if operands > 1 => {
            return Err(cursor.refuse(start, "`repeat` takes one pattern", "write repeat(2, seq(a, b))"));
        }
        Operator::Repeat(count) => {
            tally.conditions *= count as usize;
            tally.repeated_bytes = (bytes + tally.repeated_bytes).saturating_mul(count as usize) - bytes;
        }
        _ => {}
    }
    let excess = if tally.conditions > limits::CONDITIONS {
        format!("has more than {} conditions", limits::CONDITIONS)
    } else if bytes.saturating_add(tally.repeated_bytes) > limits::TEXT_BYTES {
        format!("is longer than {} MB", limits::TEXT_BYTES >> 20)
    } else {
        return Ok(());
    };
    let remedy = "split it, or count with an aggregate: count(door@hall over 1h) > 5000";
    Err(cursor.refuse(start, format!("with its repeats written out, this pattern {excess}"), remedy))
}

fn clauses(cursor: &mut Cursor, operation: &mut Operation<Pattern>) -> Parsed<()> {
    if cursor.eat("within") {
        operation.within = Some(quantity::duration(cursor)?);
    }
    if cursor.eat("where") {
        let labels = operation.present().filter_map(|operand| operand.as_condition()?.label.as_ref());
        let labels: Vec<&str> = labels.map(|label| &*label.name).collect();
        operation.filter = Some(expression::over_labels(cursor, &labels)?);
        if cursor.sees("within") {
            return Err(cursor.refuse_next("`within` comes before `where`", "move it to the closing bracket"));
        }
    }
    Ok(())
}
