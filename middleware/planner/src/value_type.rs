//! The type and the unit of a value in a stream, as far as a pattern or a description tells them.

use std::collections::BTreeSet;

use eventloom_model::{Condition, Expr, Function, Signal, Unit, Value};

const NUMBER: &str = "a number";

/// Each set is empty if nothing is known. It has several members if a stream's instances or conditions differ.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueType {
    types: BTreeSet<&'static str>,
    units: BTreeSet<String>,
}

impl ValueType {
    pub fn in_unit(unit: Option<&Unit>) -> Self {
        unit.map_or_else(Self::default, |unit| Self::number([unit.to_string()]))
    }

    fn number(units: impl IntoIterator<Item = String>) -> Self {
        Self { types: [NUMBER].into(), units: units.into_iter().collect() }
    }

    /// That of a condition's label, from those of its signals.
    pub fn of_label(condition: &Condition, of_signal: &impl Fn(&Signal) -> Self) -> Self {
        let mut found = Self::default();
        for term in condition.label.iter().flat_map(|label| label.term.terms()) {
            found.merge(&Self::of_term(term, of_signal));
        }
        let tests = |is_of_type: fn(&Value) -> bool| {
            condition.expr.has(|node| matches!(node, Expr::Constant(value) if is_of_type(value)))
        };
        let read = condition.label.as_ref().map(|label| label.term.signals()).unwrap_or_default();
        if condition.typed_signals().iter().any(|(signal, is_number)| *is_number && read.contains(signal)) {
            found.types = [NUMBER].into();
        } else if found.types.is_empty() {
            found.types.extend(tests(|value| matches!(value, Value::Text(_))).then_some("text"));
            found.types.extend(tests(|value| matches!(value, Value::Bool(_))).then_some("a Boolean"));
        }
        found
    }

    fn of_term(term: &Expr, of_signal: &impl Fn(&Signal) -> Self) -> Self {
        if term.derives_a_unit() || matches!(term, Expr::Weighted(_)) {
            return Self::in_unit(term.unit().as_ref());
        }
        let mut read = Self::default();
        term.own_signals().iter().for_each(|signal| read.merge(&of_signal(signal)));
        let Expr::Aggregate(aggregate) = term else { return read };
        match aggregate.function {
            Function::Count => Self::number(["a count".into()]),
            Function::Correlation => Self::number(["a correlation".into()]),
            Function::Variance | Function::Covariance => {
                Self::number(read.units.iter().map(|unit| format!("({unit})²")))
            }
            Function::First | Function::Last => read,
            _ => Self::number(read.units),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.types.extend(&other.types);
        self.units.extend(other.units.iter().cloned());
    }

    /// Such as "from km/h to m/s". None if what reads this type can read the `new` one too.
    pub fn change_to(&self, new: &Self) -> Option<String> {
        change(&self.types, &new.types).or_else(|| change(&self.units, &new.units))
    }
}

fn change<T: Ord + AsRef<str>>(old: &BTreeSet<T>, new: &BTreeSet<T>) -> Option<String> {
    let listed = |set: &BTreeSet<T>| set.iter().map(T::as_ref).collect::<Vec<_>>().join(" or ");
    (!old.is_empty() && !new.is_subset(old)).then(|| format!("from {} to {}", listed(old), listed(new)))
}
