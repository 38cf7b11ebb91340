//! Expressions over signals.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::{Condition, Duration, Name, Number, Pattern, Place, Query, Selection, Timestamp, Unit, Value};

/// A property of a feature of interest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal {
    pub property: Name,
    pub feature: Feature,
    /// The unit that readings are converted to. A threshold's unit sets it; else the catalog does.
    pub unit: Option<Unit>,
}

/// How a request points at a feature. The catalog resolves every form to `Named`, and a stream to `Fixed` or `Matches`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Feature {
    Named(Name),
    /// The variable of `for each`, without its `$`.
    Variable(Name),
    /// The feature at this place or, with a distance, the nearest one within it.
    At {
        place: Box<Place>,
        metres: Option<Number>,
    },
    /// All the selected features. Only as the signal of an aggregate.
    Among(Box<Selection>),
    /// What the service or the request of this name delivers, with no stand-in.
    Stream(Name),
    /// One column of one simple service.
    Fixed {
        service: Name,
        feature: Name,
        column: usize,
    },
    /// The matches of a complex service or a running request. The signal's property names one of their values.
    Matches {
        service: Name,
        pattern: Arc<Pattern>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Function {
    Avg,
    Min,
    Max,
    Sum,
    Count,
    Stddev,
    Variance,
    Median,
    /// Of exactly two signals.
    Covariance,
    /// Of exactly two signals.
    Correlation,
}

/// Which readings an aggregate covers. Lengths and counts are never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Window {
    /// `over D`: `(t - D, t]`.
    Sliding(Duration),
    /// `over N`: the last N readings.
    Last(u32),
    /// `since "TIME"`.
    Since(Timestamp),
    /// `since start of D`.
    SinceStartOf(Duration),
    /// `over D every S`: `[kS, kS + D)`. `per D` has a step of D.
    Hopping { length: Duration, step: Duration },
    /// `per N`: blocks of N readings.
    Blocks(u32),
    /// `from "TIME" to "TIME"`: `[from, to)`.
    Fixed { from: Timestamp, to: Timestamp },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Aggregate {
    pub function: Function,
    /// Covariance and correlation pair their two signals. The others pool the readings of all.
    pub signals: Vec<Signal>,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unary {
    Not,
    Negate,
    Abs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Binary {
    Or,
    And,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Constants come last in the order, so the canonical form puts them on the right.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Expr {
    Signal(Signal),
    /// The reading that many before the current one; at least 1.
    Prev(Signal, u32),
    Aggregate(Aggregate),
    Label(Name),
    /// Always the whole of a request's pattern.
    Query(Box<Query>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    Constant(Value),
}

impl Signal {
    pub fn new(property: &str, feature: &str) -> Self {
        Self { property: property.into(), feature: Feature::Named(feature.into()), unit: None }
    }
}

impl Feature {
    /// The feature that a resolved signal is observed at.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Named(feature) | Self::Fixed { feature, .. } => Some(feature),
            _ => None,
        }
    }
}

impl Function {
    pub const ALL: [(&str, Self); 10] = [
        ("avg", Self::Avg),
        ("min", Self::Min),
        ("max", Self::Max),
        ("sum", Self::Sum),
        ("count", Self::Count),
        ("stddev", Self::Stddev),
        ("variance", Self::Variance),
        ("median", Self::Median),
        ("cov", Self::Covariance),
        ("corr", Self::Correlation),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, function)| *function == self).map_or("", |entry| entry.0)
    }

    pub fn is_paired(self) -> bool {
        matches!(self, Self::Covariance | Self::Correlation)
    }
}

impl Window {
    /// Whether it yields once, when it closes, and not at every reading. All the terms of a
    /// condition that has such a window are aggregates over that same window.
    pub fn closes(self) -> bool {
        matches!(self, Self::Hopping { .. } | Self::Blocks(_) | Self::Fixed { .. })
    }

    /// The start and end of the first window that a reading at `now` can be in. A block's end is not known yet.
    #[inline]
    pub fn first_to_close(self, now: Timestamp) -> (Timestamp, Timestamp) {
        match self {
            Self::Hopping { length, step } => {
                let start = (now - length).floor(step) + step;
                (start, start + length)
            }
            Self::Fixed { from, to } => (from, to),
            _ => (now, Timestamp::MAX),
        }
    }
}

impl Binary {
    pub fn is_test(self) -> bool {
        !matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide)
    }

    /// Whether this comparison holds between two values in this order.
    #[inline]
    pub fn passes(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::Equal => order.is_eq(),
            _ => order.is_ne(),
        }
    }
}

impl Expr {
    pub fn number(number: f64) -> Self {
        Self::Constant(Value::number(number))
    }

    pub fn binary(operator: Binary, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new(left), Box::new(right))
    }

    /// Whether its value is a truth, as opposed to something that is true wherever it has a value.
    pub fn is_test(&self) -> bool {
        match self {
            Self::Unary(operator, _) => *operator == Unary::Not,
            Self::Binary(operator, ..) => operator.is_test(),
            Self::Constant(value) => matches!(value, Value::Bool(_)),
            _ => false,
        }
    }

    /// Visits every node, in the order of the text.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        match self {
            Self::Unary(_, operand) => operand.visit(visitor),
            Self::Binary(_, left, right) => {
                left.visit(visitor);
                right.visit(visitor);
            }
            _ => {}
        }
    }

    /// Visits every node that has no operands, in the order of the text.
    pub fn visit_terms_mut(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        match self {
            Self::Unary(_, operand) => operand.visit_terms_mut(visitor),
            Self::Binary(_, left, right) => {
                left.visit_terms_mut(visitor);
                right.visit_terms_mut(visitor);
            }
            term => visitor(term),
        }
    }

    /// Its distinct signals, `prev`s and aggregates, in the order of the text.
    pub fn terms(&self) -> Vec<&Self> {
        let mut found = Vec::new();
        self.visit(&mut |node| {
            if !node.own_signals().is_empty() && !found.contains(&node) {
                found.push(node);
            }
        });
        found
    }

    /// The signals that this node itself reads.
    pub fn own_signals(&self) -> &[Signal] {
        match self {
            Self::Signal(signal) | Self::Prev(signal, _) => std::slice::from_ref(signal),
            Self::Aggregate(aggregate) => &aggregate.signals,
            Self::Query(query) => &query.signals,
            _ => &[],
        }
    }

    pub fn own_signals_mut(&mut self) -> &mut [Signal] {
        match self {
            Self::Signal(signal) | Self::Prev(signal, _) => std::slice::from_mut(signal),
            Self::Aggregate(aggregate) => &mut aggregate.signals,
            Self::Query(query) => &mut query.signals,
            _ => &mut [],
        }
    }

    /// Whether any of its nodes passes.
    pub fn has(&self, passes: impl Fn(&Self) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |node| found |= passes(node));
        found
    }

    /// Whether this `where` reads the label of a condition.
    pub fn reads(&self, condition: &Condition) -> bool {
        let Some(label) = &condition.label else { return false };
        self.has(|node| matches!(node, Self::Label(name) if *name == label.name))
    }
}
