//! What a condition's expression reads.

use std::collections::VecDeque;

use eventloom_model::{Code, Condition, Expr, Scalar, Signal, Timestamp, Value, Weighting};
use smallvec::SmallVec;

use super::Step;
use super::aggregate::Aggregated;
use super::current::CurrentValues;
use crate::presence::Change;
use crate::window::{TimeWeighted, Windowed};

#[derive(Default)]
pub(super) struct Terms {
    list: SmallVec<[Term; 1]>,
    /// For one signal that is judged at its readings: those before the present one, newest first, and how many
    /// `prev` needs.
    earlier: VecDeque<Value>,
    depth: usize,
    has_aggregates: bool,
    /// For a condition that reads current values.
    pub current: Option<Box<CurrentValues>>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "every reading touches an aggregate, and a box would cost a cache miss"
)]
enum Term {
    /// The reading that is being judged, or the one that many before it.
    Reading(usize),
    Aggregate(Aggregated),
    Current {
        port: usize,
        back: usize,
    },
    Silent(usize),
    During(usize),
    /// With its operand, and the signal whose readings a window may count.
    Weighted(Box<(Code, TimeWeighted)>, usize),
}

/// Numbers the terms of one condition.
pub(super) struct TermsBuilder<'a> {
    terms: Terms,
    signals: Vec<&'a Signal>,
    numbered: Vec<Expr>,
}

impl<'a> TermsBuilder<'a> {
    /// `begins` is the first instant that matters.
    pub fn new(condition: &'a Condition, begins: Timestamp) -> Self {
        let signals = condition.signals();
        let current =
            condition.expr.reads_current_values().then(|| CurrentValues::new(signals.len(), begins).into());
        Self { terms: Terms { current, ..Terms::default() }, signals, numbered: Vec::new() }
    }

    pub fn compile(&mut self, expr: &Expr) -> Code {
        Code::compile(expr, &mut |term| {
            self.numbered.iter().position(|known| known == term).unwrap_or_else(|| {
                let made = self.make(term);
                self.terms.list.push(made);
                self.numbered.push(term.clone());
                self.numbered.len() - 1
            })
        })
    }

    fn make(&mut self, term: &Expr) -> Term {
        let port = term.signals().first().and_then(|signal| self.signals.binary_search(signal).ok());
        let (port, back) =
            (port.unwrap_or(0), if let Expr::Prev(_, back) = term { *back as usize } else { 0 });
        match (term, &mut self.terms.current) {
            (Expr::Aggregate(aggregate), _) => {
                self.terms.has_aggregates = true;
                Term::Aggregate(Aggregated::new(aggregate, &self.signals))
            }
            (Expr::Weighted(weighted), _) => {
                Term::Weighted((self.compile(&weighted.operand), TimeWeighted::new(weighted)).into(), port)
            }
            (Expr::Silent(_), _) => Term::Silent(port),
            (Expr::During(schedule), Some(current)) => Term::During(current.add_schedule(schedule)),
            (_, Some(current)) => {
                current.want(port, back);
                Term::Current { port, back }
            }
            (_, None) => {
                self.terms.depth = self.terms.depth.max(back);
                Term::Reading(back)
            }
        }
    }

    pub fn finish(self) -> Terms {
        self.terms
    }
}

impl Terms {
    /// Whether they are all the reading that is being judged.
    #[inline]
    pub fn are_stateless(&self) -> bool {
        self.depth == 0 && !self.has_aggregates && self.current.is_none()
    }

    /// The window of the only term, if each number that is read is a sample of that.
    #[inline]
    pub fn only_window(&mut self) -> Option<&mut Windowed> {
        if let [Term::Aggregate(only)] = &mut self.list[..] { only.of_numbers() } else { None }
    }

    #[inline]
    pub fn value<'a>(&'a self, term: usize, reading: &'a Value) -> Scalar<'a> {
        match (&self.list[term], self.current.as_deref()) {
            (Term::Reading(0), _) => Scalar::of(reading),
            (Term::Reading(back), _) => self.earlier.get(back - 1).map_or(Scalar::Unknown, Scalar::of),
            (Term::Aggregate(aggregate), _) => aggregate.value(),
            (Term::Weighted(weighted, _), _) => Scalar::number(weighted.1.value()),
            (Term::Current { port, back }, Some(current)) => current.value(*port, *back),
            (Term::Silent(port), Some(current)) => Scalar::truth(current.is_silent(*port)),
            (Term::During(schedule), Some(current)) => Scalar::truth(current.is_during(*schedule)),
            (_, None) => Scalar::Unknown,
        }
    }

    #[inline]
    pub fn aggregates(&mut self) -> impl Iterator<Item = &mut Aggregated> {
        self.list.iter_mut().filter_map(|term| if let Term::Aggregate(one) = term { Some(one) } else { None })
    }

    #[inline]
    pub fn weighted(&mut self) -> impl Iterator<Item = &mut TimeWeighted> {
        self.list
            .iter_mut()
            .filter_map(|term| if let Term::Weighted(one, _) = term { Some(&mut one.1) } else { None })
    }

    /// Gives the aggregates the readings of an instant, which may lie outside the window that closes next.
    #[inline]
    pub fn add(&mut self, now: Timestamp, step: Step<'_>, inside: bool) {
        if self.has_aggregates {
            self.aggregates().for_each(|aggregate| aggregate.take(now, step, inside));
        }
        for term in self.list.iter_mut().filter(|_| self.current.is_some()) {
            if let Term::Weighted(weighted, own) = term {
                step.iter().filter(|(port, _)| port == own).for_each(|_| weighted.1.note_reading(now));
            }
        }
    }

    /// Takes a reading that has been judged, for `prev`.
    #[inline]
    pub fn remember(&mut self, reading: &Value) {
        if self.depth > 0 {
            self.earlier.truncate(self.depth - 1);
            self.earlier.push_front(reading.clone());
        }
    }

    /// Applies a change to a signal. True if any term changes as a result.
    pub fn change(&mut self, port: usize, change: &Change) -> bool {
        if let Change::Baseline(baseline) = change {
            self.aggregates().for_each(|aggregate| aggregate.rebase(port, baseline));
        }
        self.current.as_mut().is_some_and(|current| current.change(port, change))
    }

    /// The time before which no term changes by the clock alone. `Timestamp::MAX` while periodic readings come, as each
    /// of those triggers a test.
    pub fn steady_until(&self, now: Timestamp) -> Timestamp {
        if self.current.as_ref().is_none_or(|current| current.are_periodic()) {
            return Timestamp::MAX;
        }
        let until = |term: &Term| match term {
            Term::Weighted(weighted, _) => weighted.1.steady_until(),
            Term::Aggregate(aggregate) => aggregate.steady_until(now),
            _ => Timestamp::MAX,
        };
        self.list.iter().map(until).min().unwrap_or(Timestamp::MAX)
    }

    /// Re-evaluates the operands of the time-weighted aggregates.
    pub fn renew_operands(&mut self) {
        for place in 0..self.list.len() {
            let Term::Weighted(weighted, _) = &self.list[place] else { continue };
            let ((operand, state), terms) = (&**weighted, &|term| self.value(term, &Value::Unknown));
            let value = match state.function() {
                Weighting::Integral | Weighting::Average => operand.number(terms),
                Weighting::Duration | Weighting::Coverage => operand.truth(terms).map_or(f64::NAN, f64::from),
            };
            if let Term::Weighted(weighted, _) = &mut self.list[place] {
                weighted.1.set(value);
            }
        }
    }
}
