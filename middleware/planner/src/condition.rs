//! The final steps for a condition once its signals are resolved: unit alignment and validation.

use std::collections::BTreeMap;

use eventloom_model::{Condition, Expr, Feature, Signal, Unit};

use crate::refusal::Reason;

/// Makes signals that are compared with each other use the first one's unit, if they measure the same quantity.
pub(crate) fn align_units(condition: &mut Condition) {
    if condition.query().is_some() || condition.signals().len() < 2 {
        return;
    }
    let mut aligned = BTreeMap::new();
    find_units(&mut condition.expr, &mut aligned);
    condition.expr.visit_mut(&mut |node| {
        if node.derives_a_unit() {
            node.operands_mut().into_iter().for_each(|operand| find_units(operand, &mut aligned));
        }
    });
    condition.visit_terms_mut(&mut |term| {
        let signals = if keeps_its_units(term) { &mut [] } else { term.own_signals_mut() };
        for signal in signals {
            signal.unit = aligned.get(signal).or(signal.unit.as_ref()).cloned();
        }
    });
}

fn keeps_its_units(term: &Expr) -> bool {
    term.derives_a_unit() || matches!(term, Expr::Aggregate(one) if one.function.is_paired())
}

fn find_units(expr: &mut Expr, aligned: &mut BTreeMap<Signal, Unit>) {
    for group in expr.clauses_by_signal() {
        let (mut units, mut signals): (Vec<&Unit>, Vec<&Signal>) = Default::default();
        for term in group.iter().flat_map(|clause| clause.terms()).filter(|term| !keeps_its_units(term)) {
            term.visit(&mut |node| signals.extend(node.own_signals()));
        }
        for (signal, own) in signals.into_iter().filter_map(|signal| Some((signal, signal.unit.as_ref()?))) {
            match units.iter().find(|first| own.conversion_to(first).is_some()) {
                Some(first) => _ = aligned.entry(signal.clone()).or_insert_with(|| Unit::clone(first)),
                None => units.push(own),
            }
        }
    }
}

/// Refuses what the parser could not, as it cannot tell a constant or a stream of matches from a sensor's signal.
pub(crate) fn check(condition: &Condition) -> Result<(), Reason> {
    let signals = condition.signals();
    let is_bare = |term: &&Expr| matches!(term, Expr::Signal(_));
    let has_matches = signals.iter().any(|signal| matches!(signal.feature, Feature::Matches { .. }));
    let why = if signals.is_empty() && condition.query().is_none() {
        "reads only constants. Compare one with a signal."
    } else if condition.closing_window().is_some() && condition.expr.terms().iter().any(is_bare) {
        "mixes a plain signal with a window that gives a value only when it closes. Make every term an \
         aggregate over that window, such as last(…)."
    } else if has_matches && condition.expr.reads_current_values() {
        "needs the current value of a stream of matches, which has none. Read it with last(… over 1h)."
    } else {
        return Ok(());
    };
    Err(Reason::Condition { condition: condition.expr.to_string(), why })
}
