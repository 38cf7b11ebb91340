//! Expressions over signals.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::{
    Builtin, Condition, Conversion, Function, Name, Number, Pattern, Place, Query, Schedule, Selection, Unit,
    Value, Weighting, Window,
};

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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Aggregate {
    pub function: Function,
    /// Covariance and correlation pair their two signals. The others pool the readings of all.
    pub signals: Vec<Signal>,
    pub window: Window,
    /// For a rate: the unit of its value, and the conversion to that from its signals' unit a second.
    pub result: Option<Box<(Unit, Conversion)>>,
}

/// A time-weighted aggregate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Weighted {
    pub function: Weighting,
    /// It reads current values, and has no window of its own.
    pub operand: Expr,
    pub window: Window,
    /// For an integral: the unit of its value, and the conversion to that from its operand's unit times seconds.
    pub result: Option<Box<(Unit, Conversion)>>,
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
    Weighted(Box<Weighted>),
    /// Whether the signal has no live service.
    Silent(Signal),
    During(Schedule),
    Label(Name),
    /// Always the whole of a request's pattern.
    Query(Box<Query>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    Call(Builtin, Vec<Expr>),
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

impl Binary {
    pub fn is_test(self) -> bool {
        !matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide)
    }

    pub fn compares(self) -> bool {
        self.is_test() && !matches!(self, Self::And | Self::Or)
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

    /// Whether it yields a boolean, as opposed to a value that counts as true whenever it is known.
    pub fn is_test(&self) -> bool {
        match self {
            Self::Unary(operator, _) => *operator == Unary::Not,
            Self::Binary(operator, ..) => operator.is_test(),
            Self::Constant(value) => matches!(value, Value::Bool(_)),
            Self::Call(Builtin::If, arguments) => arguments[1..].iter().all(Self::is_test),
            Self::Call(Builtin::Bit, _) | Self::Silent(_) | Self::During(_) => true,
            _ => false,
        }
    }

    /// The expressions directly below it, in the order of the text.
    pub fn operands(&self) -> SmallVec<[&Self; 2]> {
        match self {
            Self::Unary(_, operand) => smallvec![&**operand],
            Self::Binary(_, left, right) => smallvec![&**left, &**right],
            Self::Call(_, arguments) => arguments.iter().collect(),
            Self::Weighted(weighted) => smallvec![&weighted.operand],
            _ => SmallVec::new(),
        }
    }

    pub fn operands_mut(&mut self) -> SmallVec<[&mut Self; 2]> {
        match self {
            Self::Unary(_, operand) => smallvec![&mut **operand],
            Self::Binary(_, left, right) => smallvec![&mut **left, &mut **right],
            Self::Call(_, arguments) => arguments.iter_mut().collect(),
            Self::Weighted(weighted) => smallvec![&mut weighted.operand],
            _ => SmallVec::new(),
        }
    }

    /// Visits every node, in the order of the text.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        self.operands().into_iter().for_each(|operand| operand.visit(visitor));
    }

    /// Visits every node, each after its operands.
    pub fn visit_mut(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        self.operands_mut().into_iter().for_each(|operand| operand.visit_mut(visitor));
        visitor(self);
    }

    /// Visits every node that has no operands, in the order of the text.
    pub fn visit_terms_mut(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        self.visit_mut(&mut |node| {
            if node.operands().is_empty() {
                visitor(node);
            }
        });
    }

    /// Its distinct signals, `prev`s, aggregates and `silent`s, in the order of the text.
    pub fn terms(&self) -> Vec<&Self> {
        let (mut found, mut rest) = (Vec::new(), vec![self]);
        while let Some(node) = rest.pop() {
            if node.own_signals().is_empty() && node.window().is_none() {
                rest.extend(node.operands().into_iter().rev());
            } else if !found.contains(&node) {
                found.push(node);
            }
        }
        found
    }

    /// The parts that `and`, `or` and `not` join, in the order of the text.
    pub fn clauses(&self) -> Vec<&Self> {
        if self.is_connective() {
            self.operands().into_iter().flat_map(Self::clauses).collect()
        } else {
            vec![self]
        }
    }

    fn clauses_mut(&mut self) -> Vec<&mut Self> {
        if self.is_connective() {
            self.operands_mut().into_iter().flat_map(Self::clauses_mut).collect()
        } else {
            vec![self]
        }
    }

    /// Its clauses, in groups that share a signal and so must share a unit. Each is in the order of the text.
    pub fn clauses_by_signal(&mut self) -> Vec<Vec<&mut Self>> {
        let clauses = self.clauses_mut();
        // By clause, the first of its group.
        let (mut firsts, mut readers): (Vec<_>, BTreeMap<&Signal, usize>) =
            ((0..clauses.len()).collect(), BTreeMap::new());
        for (place, clause) in clauses.iter().enumerate() {
            for signal in
                clause.terms().into_iter().filter(|term| !term.derives_a_unit()).flat_map(Self::signals)
            {
                let (a, b) = (firsts[*readers.entry(signal).or_insert(place)], firsts[place]);
                firsts.iter_mut().filter(|first| **first == a.max(b)).for_each(|first| *first = a.min(b));
            }
        }
        let mut groups: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        firsts
            .into_iter()
            .zip(clauses)
            .for_each(|(first, clause)| groups.entry(first).or_default().push(clause));
        groups.into_values().collect()
    }

    pub fn is_connective(&self) -> bool {
        matches!(self, Self::Binary(Binary::And | Binary::Or, ..) | Self::Unary(Unary::Not, _))
    }

    /// Its distinct signals, sorted.
    pub fn signals(&self) -> Vec<&Signal> {
        let mut signals = Vec::new();
        self.visit(&mut |node| signals.extend(node.own_signals()));
        signals.sort();
        signals.dedup();
        signals
    }

    /// This node's window, if it is an aggregate of either kind.
    pub fn window(&self) -> Option<Window> {
        match self {
            Self::Aggregate(aggregate) => Some(aggregate.window),
            Self::Weighted(weighted) => Some(weighted.window),
            _ => None,
        }
    }

    pub fn window_mut(&mut self) -> Option<&mut Window> {
        match self {
            Self::Aggregate(aggregate) => Some(&mut aggregate.window),
            Self::Weighted(weighted) => Some(&mut weighted.window),
            _ => None,
        }
    }

    /// Whether this term's value is in another unit than the signals that it reads.
    pub fn derives_a_unit(&self) -> bool {
        match self {
            Self::Aggregate(aggregate) => aggregate.function == Function::Rate,
            Self::Weighted(weighted) => weighted.function != Weighting::Average,
            _ => matches!(self, Self::Silent(_)),
        }
    }

    /// The unit of its value, as far as that follows from the units of its signals.
    pub fn unit(&self) -> Option<Unit> {
        let first = |operands: &[&Self]| operands.iter().find_map(|operand| operand.unit());
        let read = self.own_signals().first().and_then(|signal| signal.unit.clone());
        match self {
            _ if self.is_test() => None,
            _ if self.result().is_some() => self.result().map(|(unit, _)| unit.clone()),
            Self::Aggregate(one) => match one.function {
                Function::Count | Function::Variance | Function::Covariance | Function::Correlation => None,
                Function::Rate => read.map(|unit| Unit::new(&format!("{unit}/s"))),
                _ => read,
            },
            Self::Weighted(one) => match one.function {
                Weighting::Average => one.operand.unit(),
                Weighting::Integral => one.operand.unit().map(|unit| Unit::new(&format!("{unit}.s"))),
                Weighting::Duration => Some(Unit::new("s")),
                Weighting::Coverage => None,
            },
            Self::Call(Builtin::If, _) => first(&self.operands()[1..]),
            Self::Binary(Binary::Multiply | Binary::Divide, ..)
            | Self::Call(Builtin::Sqrt | Builtin::Ln | Builtin::Pow, _) => None,
            _ => read.or_else(|| first(&self.operands())),
        }
    }

    /// The result unit and conversion of a rate or an integral in a stated unit.
    pub fn result(&self) -> Option<&(Unit, Conversion)> {
        match self {
            Self::Aggregate(aggregate) => aggregate.result.as_deref(),
            Self::Weighted(weighted) => weighted.result.as_deref(),
            _ => None,
        }
    }

    /// Whether it reads what its signals' values are between their readings. It is then tested once for each instant
    /// at which any of its terms changes, and otherwise at readings only.
    pub fn reads_current_values(&self) -> bool {
        self.has(|node| matches!(node, Self::Weighted(_) | Self::Silent(_) | Self::During(_)))
            || (self.has(|node| matches!(node, Self::Signal(_) | Self::Prev(..))) && self.signals().len() > 1)
    }

    /// The signals that this node itself reads.
    pub fn own_signals(&self) -> &[Signal] {
        match self {
            Self::Signal(signal) | Self::Prev(signal, _) | Self::Silent(signal) => {
                std::slice::from_ref(signal)
            }
            Self::Aggregate(aggregate) => &aggregate.signals,
            Self::Query(query) => &query.signals,
            _ => &[],
        }
    }

    pub fn own_signals_mut(&mut self) -> &mut [Signal] {
        match self {
            Self::Signal(signal) | Self::Prev(signal, _) | Self::Silent(signal) => {
                std::slice::from_mut(signal)
            }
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
