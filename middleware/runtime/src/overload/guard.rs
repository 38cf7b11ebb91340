//! Which readings must not be shed, because leaving them out could make a match that is not there.
//!
//! Most patterns only lose matches when they lose readings. A `no`, a `for` and most aggregates can gain some.

use eventloom_engine::Test;
use eventloom_model::{
    Binary, Circuit, Condition, Conversion, Duration, Expr, Extent, Function, Member, Query, Report, Role,
    ServiceId, Value, Window,
};

use crate::instance::Instance;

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

/// What some instances do with one stream.
#[derive(Default)]
pub(super) struct Guard {
    uses: Vec<Use>,
    /// Whether they use its readings in a way that no test foresees: in a window, or as a complex service's matches.
    pub is_opaque: bool,
    /// Whether it is a complex service of which every match is needed.
    keeps_matches: bool,
}

struct Use {
    expr: Expr,
    column: usize,
    conversion: Conversion,
    /// None if it depends on other readings.
    test: Option<Test>,
    keep: Keep,
    /// Whether a `for` may be running.
    is_armed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Keep {
    None,
    Passing,
    /// Those that fail while a `for` is running.
    Breaking,
    All,
}

impl Guard {
    pub fn add(&mut self, instance: &Instance, stream: ServiceId) {
        visit(instance, &mut |leaf, is_strict| match leaf {
            Circuit::Condition(condition, feeds) => {
                for feed in feeds.iter().filter(|feed| feed.service == stream && feed.through.is_none()) {
                    let (expr, column, conversion) = (&condition.expr, feed.column, feed.conversion);
                    let (test, keep) = (Test::of(expr), keep(condition, is_strict));
                    self.is_opaque |= test.is_none();
                    if !self.uses.iter().any(|one| (&one.expr, one.column, one.keep) == (expr, column, keep))
                    {
                        self.uses.push(Use {
                            expr: expr.clone(),
                            column,
                            conversion,
                            test,
                            keep,
                            is_armed: true,
                        });
                    }
                }
            }
            Circuit::Member(member) if member.service == stream => {
                (self.is_opaque, self.keeps_matches) = (true, self.keeps_matches || is_strict);
            }
            _ => {}
        });
    }

    pub fn keeps_all(&self) -> bool {
        self.keeps_matches || self.uses.iter().any(|one| one.keep == Keep::All)
    }

    /// The column by whose values readings are told apart.
    pub fn column(&self) -> Option<usize> {
        self.uses.first().map(|one| one.column).filter(|_| !self.is_opaque)
    }

    /// The tests that these values pass, one bit each.
    pub fn passed(&self, values: &[Value]) -> u64 {
        let passing = self.uses.iter().enumerate().filter(|(_, one)| one.passes(values) == Some(true));
        passing.fold(0, |bits, (place, _)| bits | 1 << (place % 64))
    }

    /// Call it for every reading. One that is not the stream's newest may fall inside any `for`.
    #[inline]
    pub fn needs(&mut self, values: &[Value], is_newest: bool) -> bool {
        let mut is_needed = self.keeps_matches;
        for one in self.uses.iter_mut().filter(|one| one.keep != Keep::None) {
            let Some(passes) = one.passes(values) else { continue };
            is_needed |= match one.keep {
                Keep::Passing => passes,
                Keep::Breaking => !passes && (one.is_armed || !is_newest),
                _ => true,
            };
            one.is_armed = passes || (one.is_armed && !is_newest);
        }
        is_needed
    }
}

impl Use {
    /// None if the reading has no value for it.
    #[inline]
    fn passes(&self, values: &[Value]) -> Option<bool> {
        let value = values.get(self.column).filter(|value| value.is_known())?;
        let converted = value.as_number().map(|number| Value::number(self.conversion.apply(number)));
        Some(self.test.as_ref().is_some_and(|test| test.holds(converted.as_ref().unwrap_or(value))))
    }
}

/// Shows each leaf of its circuits, and whether every event of that leaf is needed.
fn visit(instance: &Instance, visitor: &mut impl FnMut(&Circuit, bool)) {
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
    instance.epochs.iter().for_each(|epoch| walk(&epoch.circuit, instance.duty.is_some(), visitor));
}

fn keep(condition: &Condition, is_strict: bool) -> Keep {
    match (Test::is_possible(&condition.expr), condition.hold.is_some(), is_strict) {
        (true, false, false) => Keep::None,
        (true, false, true) => Keep::Passing,
        (true, true, false) => Keep::Breaking,
        (false, false, false) if condition.query().is_some_and(only_adds_rows) => Keep::None,
        (false, false, false) if is_estimated(&condition.expr) || only_grows(condition) => Keep::None,
        _ => Keep::All,
    }
}

/// Whether all its terms are what a sample gives a fair estimate of.
fn is_estimated(expr: &Expr) -> bool {
    let mut is_fair = true;
    expr.visit(&mut |term| {
        is_fair &= match term {
            Expr::Aggregate(one) => {
                matches!(one.function, Function::Avg | Function::Median)
                    && !matches!(one.window, Window::Blocks(_))
            }
            term => matches!(term, Expr::Signal(_) | Expr::Constant(_) | Expr::Unary(..) | Expr::Binary(..)),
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
pub(super) fn is_monotone(instance: &Instance) -> bool {
    let mut holds = true;
    visit(instance, &mut |leaf, is_strict| {
        holds &= !is_strict && !matches!(leaf, Circuit::Condition(condition, _) if !is_plain(condition));
    });
    holds
}

/// Whether it judges each reading alone.
pub(super) fn is_order_free(instance: &Instance) -> bool {
    let is_single = |circuit: &Circuit| matches!(circuit, Circuit::Condition(one, feeds) if is_plain(one) && feeds.iter().all(|feed| feed.through.is_none()));
    instance.duty.is_none() && instance.epochs.iter().all(|epoch| is_single(&epoch.circuit))
}

/// Whether it has a window or a step that must have seen every reading.
pub(super) fn needs_whole_past(instance: &Instance) -> bool {
    let mut needs = false;
    visit(instance, &mut |_, is_strict| needs |= is_strict);
    needs
}

fn is_plain(condition: &Condition) -> bool {
    condition.hold.is_none() && Test::is_possible(&condition.expr)
}
