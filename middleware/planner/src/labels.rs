//! Whether a complex service delivers the labels that we need, and under which names.

use eventloom_model::{Duration, MemberLabel, Name, Operator, Pattern};

use crate::outline::repeats_labels;

/// How the offered labels map to the needed ones. The two patterns must have the same matches under a window of `span`.
pub(crate) fn delivered(needed: &Pattern, offered: &Pattern, span: Duration) -> Option<Vec<MemberLabel>> {
    let mut pairs = Vec::new();
    if !pair(needed, &offered.canonical_within(span), &mut pairs) {
        return None;
    }
    // A name that several conditions bear has one value, so it must be borne by the same ones on both sides.
    let bearers = |pattern: &Pattern, name: &Name| {
        pattern
            .conditions()
            .iter()
            .filter(|c| c.label.as_ref().is_some_and(|label| label.name == *name))
            .count()
    };
    pairs.sort();
    let columns = offered.labels();
    (pairs.chunk_by(|a, b| a == b))
        .map(|same| {
            let (ours, theirs) = same[0].clone();
            let column = columns.binary_search(&theirs).ok()?;
            (bearers(needed, &ours) == same.len() && bearers(offered, &theirs) == same.len())
                .then_some(MemberLabel { ours, theirs, column })
        })
        .collect()
}

fn pair(needed: &Pattern, offered: &Pattern, pairs: &mut Vec<(Name, Name)>) -> bool {
    let fits = |ours: &Pattern, theirs: &Pattern, pairs: &mut Vec<_>| {
        let before = pairs.len();
        let fits = ours.shape() == theirs.shape() && pair(ours, theirs, pairs);
        pairs.truncate(if fits { usize::MAX } else { before });
        fits
    };
    match (needed, offered) {
        _ if !needed.has_labels() => true,
        (Pattern::Condition(ours), Pattern::Condition(theirs)) => {
            let both = ours.label.as_ref().zip(theirs.label.as_ref()).filter(|(a, b)| a.term == b.term);
            pairs.extend(both.map(|(a, b)| (a.name.clone(), b.name.clone())));
            both.is_some()
        }
        (Pattern::Operation(ours), Pattern::Operation(theirs))
            if ours.operands.len() == theirs.operands.len() =>
        {
            let mut theirs: Vec<&Pattern> = theirs.operands.iter().map(|operand| &operand.pattern).collect();
            // Elsewhere the order of the operands decides ties.
            if ours.operator != Operator::All || ours.filter.is_some() || repeats_labels(needed) {
                return ours.operands.iter().zip(theirs).all(|(a, b)| fits(&a.pattern, b, pairs));
            }
            ours.present().filter(|operand| operand.has_labels()).all(|operand| {
                let position = theirs.iter().position(|candidate| fits(operand, candidate, pairs));
                position.map(|position| theirs.remove(position)).is_some()
            })
        }
        _ => false,
    }
}
