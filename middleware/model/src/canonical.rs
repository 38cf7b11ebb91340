//! The canonical form: one spelling for patterns that have the same matches and labels.
//!
//! Every operator gets the window that really binds it, `repeat` is written out, nested operators
//! of one kind are flattened, and operands are sorted where their order decides nothing.

use crate::{Binary, Condition, Duration, Expr, Operand, Operation, Operator, Pattern, Role, Unary, Value};

impl Pattern {
    pub fn canonical(&self) -> Self {
        self.canonical_within(Duration::MAX)
    }

    /// The canonical form of this pattern as it behaves under an outer window.
    pub fn canonical_within(&self, window: Duration) -> Self {
        match self {
            Self::Condition(condition) => Self::Condition(condition.canonical()),
            Self::Operation(operation) => canonical_operation(operation, window),
        }
    }
}

fn canonical_operation(source: &Operation<Pattern>, outer: Duration) -> Pattern {
    let window = source.within.map_or(outer, |own| own.min(outer));
    let (operator, copies) = match source.operator {
        Operator::Repeat(count) => (Operator::Seq, count as usize),
        other => (other, 1),
    };
    let filter = source.filter.as_ref().map(Expr::canonical);
    let mut result = Operation { operator, operands: Vec::new(), within: Some(window), filter };
    let operands: Vec<_> = (source.operands.iter())
        .map(|operand| Operand {
            role: operand.role,
            pattern: canonical_operand(source, &operand.pattern, window),
        })
        .collect();
    for operand in std::iter::repeat_n(operands, copies).flatten() {
        match operand.pattern {
            Pattern::Operation(inner) if result.absorbs(&inner) => result.operands.extend(inner.operands),
            _ => result.operands.push(operand),
        }
    }
    // Labels are settled from the last operand backwards, so with labels the order matters.
    if operator != Operator::Seq && !result.present().any(Pattern::has_labels) {
        result.operands.sort();
        if matches!(operator, Operator::All | Operator::Any) {
            result.operands.dedup();
        }
    }
    if window >= result.free_span(Pattern::span) {
        result.within = None;
    }
    if result.operands.len() == 1 && result.within.is_none() && result.filter.is_none() {
        return result.operands.remove(0).pattern;
    }
    Pattern::Operation(result)
}

/// A `where` reads only direct operands, so a nested label of the same name must stay nested.
fn canonical_operand(parent: &Operation<Pattern>, operand: &Pattern, window: Duration) -> Pattern {
    let canonical = operand.canonical_within(window);
    let is_read = parent.reads(&canonical);
    if is_read && operand.as_condition().is_none() {
        return Pattern::Operation(Operation::new(Operator::Any, [canonical], None));
    }
    canonical
}

impl Operation<Pattern> {
    /// Whether the operands of `inner` can be appended to ours in its place.
    fn absorbs(&self, inner: &Self) -> bool {
        let labelled = |operation: &Self| operation.present().any(Pattern::has_labels);
        // A later event of a condition never starts earlier. That of an operator can, and then
        // grouping changes which event gives a label.
        let plain = inner.present().all(|pattern| pattern.as_condition().is_some());
        let regroups = match self.operator {
            Operator::Any => true,
            Operator::All => plain || !labelled(inner),
            Operator::Seq => {
                self.operands.last().is_none_or(|last| last.role == Role::Present)
                    && (plain || self.operands.is_empty() || !(labelled(self) || labelled(inner)))
            }
            Operator::AtLeast(_) | Operator::Repeat(_) => false,
        };
        inner.operator == self.operator
            && regroups
            && inner.filter.is_none()
            && inner.trailing().is_none()
            && inner.within.is_none_or(|own| Some(own) == self.within)
            && (self.filter.is_none() || !labelled(inner))
    }
}

impl Condition {
    fn canonical(&self) -> Self {
        let label =
            self.label.as_ref().map(|l| crate::Label { name: l.name.clone(), term: l.term.canonical() });
        Self { expr: self.expr.canonical(), hold: self.hold, label }
    }
}

impl Expr {
    /// Only rewrites that are exact in floating point and in three-valued logic.
    pub(crate) fn canonical(&self) -> Self {
        match self {
            Self::Unary(operator, operand) => match (operator, operand.canonical()) {
                (Unary::Negate, Self::Constant(Value::Number(number))) => Self::number(-number.0),
                (Unary::Not, Self::Unary(Unary::Not, inner)) if inner.is_test() => *inner,
                (Unary::Not, Self::Binary(test, left, right)) if opposite(test).is_some() => {
                    Self::Binary(opposite(test).unwrap_or(test), left, right)
                }
                (_, operand) => Self::Unary(*operator, Box::new(operand)),
            },
            Self::Binary(operator @ (Binary::And | Binary::Or), left, right) => {
                let mut terms = Vec::new();
                left.canonical().split(*operator, &mut terms);
                right.canonical().split(*operator, &mut terms);
                terms.sort();
                terms.into_iter().reduce(|a, b| Self::binary(*operator, a, b)).expect("two terms or more")
            }
            Self::Binary(operator, left, right) => {
                let (left, right) = (left.canonical(), right.canonical());
                match mirror(*operator) {
                    Some(mirrored) if (&right, mirrored) < (&left, *operator) => {
                        Self::binary(mirrored, right, left)
                    }
                    _ => Self::binary(*operator, left, right),
                }
            }
            Self::Aggregate(aggregate) => {
                let mut aggregate = aggregate.clone();
                aggregate.signals.sort();
                if !aggregate.function.is_paired() {
                    aggregate.signals.dedup();
                }
                Self::Aggregate(aggregate)
            }
            other => {
                let mut other = other.clone();
                other.operands_mut().into_iter().for_each(|operand| *operand = operand.canonical());
                other
            }
        }
    }

    fn split(self, by: Binary, terms: &mut Vec<Self>) {
        match self {
            Self::Binary(operator, left, right) if operator == by => {
                left.split(by, terms);
                right.split(by, terms);
            }
            term => terms.push(term),
        }
    }
}

/// The operator that gives the same value with its operands exchanged.
fn mirror(operator: Binary) -> Option<Binary> {
    match operator {
        Binary::Less => Some(Binary::Greater),
        Binary::Greater => Some(Binary::Less),
        Binary::LessOrEqual => Some(Binary::GreaterOrEqual),
        Binary::GreaterOrEqual => Some(Binary::LessOrEqual),
        Binary::Subtract | Binary::Divide => None,
        symmetric => Some(symmetric),
    }
}

fn opposite(comparison: Binary) -> Option<Binary> {
    match comparison {
        Binary::Less => Some(Binary::GreaterOrEqual),
        Binary::GreaterOrEqual => Some(Binary::Less),
        Binary::Greater => Some(Binary::LessOrEqual),
        Binary::LessOrEqual => Some(Binary::Greater),
        Binary::Equal => Some(Binary::NotEqual),
        Binary::NotEqual => Some(Binary::Equal),
        _ => None,
    }
}
