//! The fastest pre-filter: most conditions only compare a number with a limit.

use eventloom_model::{Binary, Condition, Expr, Feed, Value};

use crate::event::{Word, Words};
use crate::lane::Lane;

/// One of the operators that take a service's readings.
pub(crate) struct Entrance {
    pub vertex: u32,
    pub lane: Lane,
    pub threshold: Option<Threshold>,
}

/// A condition that holds exactly for the numbers in a range, and needs no operator to say so.
#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    least: f64,
    most: f64,
    pub column: u32,
    pub signal: Word,
    pub label: Option<Word>,
}

impl Threshold {
    pub fn of(condition: &Condition, feed: &Feed, signal: Word, words: &mut Words) -> Option<Self> {
        let (least, most) = range(&condition.expr)?;
        let plain = condition.hold.is_none()
            && feed.conversion.is_none()
            && condition.label.as_ref().is_none_or(|label| matches!(label.term, Expr::Signal(_)));
        let label = condition.label.as_ref().map(|label| words.word(&label.name));
        plain.then_some(Self { least, most, column: feed.column as u32, signal, label })
    }

    #[inline]
    pub fn holds(&self, number: f64) -> bool {
        // One branch that cannot be predicted, and not two.
        (self.least <= number) & (number <= self.most)
    }
}

fn range(expr: &Expr) -> Option<(f64, f64)> {
    let Expr::Binary(operator, left, right) = expr else {
        return matches!(expr, Expr::Signal(_)).then_some((f64::MIN, f64::MAX));
    };
    match (operator, &**left, &**right) {
        (Binary::And, ..) => range(left).zip(range(right)).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1))),
        (_, Expr::Signal(_), Expr::Constant(Value::Number(limit))) => match operator {
            Binary::Less => Some((f64::MIN, limit.0.next_down())),
            Binary::LessOrEqual => Some((f64::MIN, limit.0)),
            Binary::Greater => Some((limit.0.next_up(), f64::MAX)),
            Binary::GreaterOrEqual => Some((limit.0, f64::MAX)),
            Binary::Equal => Some((limit.0, limit.0)),
            _ => None,
        },
        _ => None,
    }
}
