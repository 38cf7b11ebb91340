//! Patterns: conditions, and operators over them.

use std::collections::BTreeSet;

use crate::{
    Binary, Builtin, Duration, Expr, Function, Name, Query, Signal, Unit, Value, Weighting, Window, Zone,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pattern {
    Condition(Condition),
    Operation(Operation<Pattern>),
}

/// `expr [for D] [as label]`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Condition {
    pub expr: Expr,
    pub hold: Option<Duration>,
    pub label: Option<Label>,
}

/// A name, bound to the term that gives its value before any rewriting can move that term.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    pub name: Name,
    pub term: Expr,
}

/// An operator over patterns, or over the circuits that run them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation<P> {
    pub operator: Operator,
    pub operands: Vec<Operand<P>>,
    pub within: Option<Duration>,
    /// The `where` clause.
    pub filter: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    All,
    Any,
    AtLeast(u32),
    Seq,
    /// Has one operand. The canonical form writes it out as a `Seq`.
    Repeat(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operand<P> {
    pub role: Role,
    pub pattern: P,
}

/// Only a `Seq` has absent operands. They are conditions with no `for` and no label, and never first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Present,
    /// `no c`, somewhere between two steps.
    Absent,
    /// `no c for D`, last, and straight after a step.
    AbsentFor(Duration),
}

impl Condition {
    pub fn new(expr: Expr) -> Self {
        Self { expr, hold: None, label: None }
    }

    /// Labels the expression's value. For a test, it labels the first side of a comparison that combines several
    /// signals, or else the first term.
    pub fn labelled(self, name: Name) -> Self {
        let comparisons = self.expr.clauses().into_iter();
        let comparisons =
            comparisons.filter(|one| matches!(one, Expr::Binary(operator, ..) if operator.compares()));
        let combined = comparisons
            .flat_map(Expr::operands)
            .find(|side| side.terms().len() > 1 && side.signals().len() > 1);
        let first = combined.or_else(|| self.expr.terms().first().copied());
        let term = first.filter(|_| self.expr.is_test()).unwrap_or(&self.expr).clone();
        Self { label: Some(Label { name, term }), ..self }
    }

    /// Its distinct signals, sorted.
    pub fn signals(&self) -> Vec<&Signal> {
        self.expr.signals()
    }

    /// Whether the condition is affected when a signal's value expires.
    pub fn sees_lapses(&self) -> bool {
        self.hold.is_some() || self.expr.reads_current_values()
    }

    /// How often it is tested between readings. None unless it has a time-weighted aggregate that changes with time.
    pub fn test_interval(&self) -> Option<Duration> {
        let mut intervals = Vec::new();
        self.expr.visit(&mut |node| {
            if let Expr::Weighted(weighted) = node {
                intervals.extend(weighted.window.test_interval());
            }
        });
        intervals.into_iter().min()
    }

    /// The window at whose close it fires, if it does not fire at readings.
    pub fn closing_window(&self) -> Option<Window> {
        let mut found = None;
        self.expr.visit(&mut |node| found = node.window().filter(|window| window.closes()).or(found));
        found
    }

    pub fn query(&self) -> Option<&Query> {
        if let Expr::Query(query) = &self.expr { Some(query) } else { None }
    }

    /// The maximum duration of one of its events.
    pub fn span(&self) -> Duration {
        if let Some(query) = self.query() {
            return query.span();
        }
        match self.closing_window() {
            Some(window) => window.longest().unwrap_or(Duration::MAX),
            None => self.hold.unwrap_or_default(),
        }
    }

    /// The signals that it calculates with (true) or compares with text (false). A reading of the first kind that is
    /// no number must be a mistake.
    pub fn typed_signals(&self) -> Vec<(&Signal, bool)> {
        let (mut found, mut rest) = (Vec::new(), vec![(&self.expr, None)]);
        while let Some((node, outer)) = rest.pop() {
            let is_word = |expr: &&Expr| matches!(expr, Expr::Constant(Value::Text(_)));
            let is_number = |expr: &&Expr| matches!(expr, Expr::Constant(Value::Number(_)));
            let (operands, numbers) = (node.operands(), Some(true));
            let inner = match node {
                _ if node.is_connective() => None,
                Expr::Binary(operator, ..) if operator.compares() && operands.iter().any(is_word) => {
                    Some(false)
                }
                Expr::Binary(Binary::Equal | Binary::NotEqual, ..) => {
                    numbers.filter(|_| operands.iter().any(is_number))
                }
                Expr::Signal(_) | Expr::Prev(..) | Expr::Call(Builtin::If, _) => outer,
                Expr::Aggregate(one) if one.function.picks() => outer,
                Expr::Aggregate(one) => numbers.filter(|_| one.function != Function::Count),
                Expr::Weighted(one) => {
                    numbers.filter(|_| matches!(one.function, Weighting::Integral | Weighting::Average))
                }
                Expr::Silent(_) | Expr::Query(_) => None,
                _ => numbers,
            };
            found.extend(node.own_signals().iter().filter_map(|signal| Some((signal, inner?))));
            rest.extend(operands.into_iter().map(|operand| (operand, inner)));
        }
        found
    }

    /// Visits every node of the expression, and of the label's copy.
    pub fn visit_mut(&mut self, visitor: &mut impl FnMut(&mut Expr)) {
        self.expr.visit_mut(visitor);
        if let Some(label) = &mut self.label {
            label.term.visit_mut(visitor);
        }
    }

    /// Visits the terms of the expression, and of the label's copy.
    pub fn visit_terms_mut(&mut self, visitor: &mut impl FnMut(&mut Expr)) {
        self.expr.visit_terms_mut(visitor);
        if let Some(label) = &mut self.label {
            label.term.visit_terms_mut(visitor);
        }
    }
}

impl<P> Operand<P> {
    pub fn present(pattern: P) -> Self {
        Self { role: Role::Present, pattern }
    }
}

impl<P> Operation<P> {
    pub fn new(operator: Operator, operands: impl IntoIterator<Item = P>, within: Option<Duration>) -> Self {
        Self {
            operator,
            operands: operands.into_iter().map(Operand::present).collect(),
            within,
            filter: None,
        }
    }

    pub fn present(&self) -> impl Iterator<Item = &P> {
        self.operands.iter().filter(|operand| operand.role == Role::Present).map(|operand| &operand.pattern)
    }

    /// How many events a match has, `repeat` aside.
    pub fn needed(&self) -> usize {
        match self.operator {
            Operator::Any => 1,
            Operator::AtLeast(count) => count as usize,
            Operator::All | Operator::Seq | Operator::Repeat(_) => self.present().count(),
        }
    }

    /// How long a trailing `no` must last.
    pub fn trailing(&self) -> Option<Duration> {
        match self.operands.last()?.role {
            Role::AbsentFor(duration) => Some(duration),
            _ => None,
        }
    }

    /// Whether a match holds two or more events, so that only a window bounds its length.
    pub fn joins(&self) -> bool {
        match self.operator {
            Operator::Any => false,
            Operator::All | Operator::Seq => self.present().nth(1).is_some(),
            Operator::AtLeast(count) | Operator::Repeat(count) => count > 1,
        }
    }

    /// The maximum duration of a match, given that of each operand.
    pub(crate) fn span(&self, span: impl Fn(&P) -> Duration) -> Duration {
        self.free_span(span).min(self.within.unwrap_or(Duration::MAX))
    }

    /// The longest that a match could be without this operator's own window.
    pub(crate) fn free_span(&self, span: impl Fn(&P) -> Duration) -> Duration {
        if self.joins() {
            return Duration::MAX;
        }
        self.present().map(span).max().unwrap_or_default() + self.trailing().unwrap_or_default()
    }
}

impl Operation<Pattern> {
    /// Whether its `where` reads the label of this operand.
    pub fn reads(&self, operand: &Pattern) -> bool {
        self.filter.as_ref().zip(operand.as_condition()).is_some_and(|(filter, own)| filter.reads(own))
    }
}

impl Pattern {
    /// The maximum duration of one of its matches.
    pub fn span(&self) -> Duration {
        match self {
            Self::Condition(condition) => condition.span(),
            Self::Operation(operation) => operation.span(Self::span),
        }
    }

    pub fn as_condition(&self) -> Option<&Condition> {
        match self {
            Self::Condition(condition) => Some(condition),
            Self::Operation(_) => None,
        }
    }

    /// The continuous query that it is, if it is one.
    pub fn query(&self) -> Option<&Query> {
        self.as_condition()?.query()
    }

    /// The signals of each condition in turn.
    pub fn signals(&self) -> impl Iterator<Item = &Signal> {
        self.conditions().into_iter().flat_map(Condition::signals)
    }

    /// Every condition, absent ones too, in the order of the text.
    pub fn conditions(&self) -> Vec<&Condition> {
        let (mut found, mut rest) = (Vec::new(), vec![self]);
        while let Some(pattern) = rest.pop() {
            match pattern {
                Self::Condition(condition) => found.push(condition),
                Self::Operation(operation) => {
                    rest.extend(operation.operands.iter().rev().map(|o| &o.pattern))
                }
            }
        }
        found
    }

    pub fn visit_conditions_mut(&mut self, visitor: &mut impl FnMut(&mut Condition)) {
        match self {
            Self::Condition(condition) => visitor(condition),
            Self::Operation(operation) => {
                operation
                    .operands
                    .iter_mut()
                    .for_each(|operand| operand.pattern.visit_conditions_mut(visitor));
            }
        }
    }

    /// The zone that its windows and schedules follow, unless that is UTC. A request has one for all of them.
    pub fn zone(&self) -> Option<Zone> {
        let mut found = Zone::utc();
        for condition in self.conditions() {
            condition.expr.visit(&mut |node| match (node, node.window()) {
                (Expr::During(schedule), _) => found = schedule.zone,
                (_, Some(Window::Calendar(period) | Window::SinceStartOf(period))) => found = period.zone,
                _ => {}
            });
        }
        (!found.is_utc()).then_some(found)
    }

    /// Whether any of its conditions has a `silent`.
    pub fn watches_silence(&self) -> bool {
        self.conditions().iter().any(|condition| condition.expr.has(|node| matches!(node, Expr::Silent(_))))
    }

    /// Its distinct labels, sorted.
    pub fn labels(&self) -> Vec<Name> {
        let mut names: Vec<Name> =
            self.conditions().iter().filter_map(|c| Some(c.label.as_ref()?.name.clone())).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Its labels that have one unit wherever they stand, sorted.
    pub fn label_units(&self) -> Vec<(Name, Unit)> {
        let labels = self.conditions().into_iter().filter_map(|condition| condition.label.as_ref());
        let units: BTreeSet<_> = labels.map(|label| (label.name.clone(), label.term.unit())).collect();
        let units = Vec::from_iter(units);
        let only = |alike: &[(Name, Option<Unit>)]| match alike {
            [(name, Some(unit))] => Some((name.clone(), unit.clone())),
            _ => None,
        };
        units.chunk_by(|a, b| a.0 == b.0).filter_map(only).collect()
    }

    /// The names of the values that its matches can have: its labels, or a query's variables. Sorted.
    pub fn values(&self) -> Vec<Name> {
        self.query().map_or_else(|| self.labels(), |query| query.variables.clone())
    }

    pub fn has_labels(&self) -> bool {
        match self {
            Self::Condition(condition) => condition.label.is_some(),
            Self::Operation(operation) => operation.present().any(Self::has_labels),
        }
    }
}
