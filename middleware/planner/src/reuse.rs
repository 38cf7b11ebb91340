//! Where one pattern's matches can serve another's. Reuse must never change the matches or their labels.

use eventloom_model::{Duration, Operation, Operator, Pattern, Role};
use eventloom_search::Part;
use smallvec::SmallVec;

use crate::outline::{Node, Outline};

type Positions = SmallVec<[u32; 8]>;

/// A part of a pattern that another pattern's matches can stand for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Placement {
    pub node: usize,
    /// Which of the node's operands, sorted. Empty for the whole node.
    pub operands: Positions,
    /// Longer matches must be dropped.
    pub span: Duration,
    pub overlaps: bool,
}

/// Every place in `target` that the offered pattern can serve, labels aside.
pub(crate) fn placements(offered: &Pattern, outline: &Outline, target: &Outline) -> Vec<Placement> {
    let (root, mut found) = (outline.root(), Vec::new());
    for (index, node) in target.nodes.iter().enumerate().filter(|(_, node)| node.operator == root.operator) {
        if node.shape == root.shape {
            found.extend((!node.tied).then(|| Placement::whole(index, node)));
        } else if root.operator.is_none() {
            continue;
        } else if outline.is_flat() && !root.filtered {
            place_operands(outline, target, index, node.span, &mut found);
        } else {
            // The offer's inner windows may be wider than ours too, so see it as it is under our window.
            let mut spans = vec![node.span];
            if node.operator == Some(Operator::Any) {
                spans.extend(node.operands.iter().map(|operand| target.nodes[*operand].span.min(node.span)));
                spans.sort();
                spans.dedup();
            }
            for span in spans {
                let narrowed = Outline::new(&offered.canonical_within(span));
                if narrowed.root().shape == node.shape {
                    found.push(Placement::whole(index, node));
                } else if narrowed.root().operator == node.operator && !narrowed.root().filtered {
                    place_operands(&narrowed, target, index, span, &mut found);
                }
            }
        }
    }
    found.dedup_by(|a, b| (a.node, &a.operands) == (b.node, &b.operands));
    found
}

/// The offer has the node's operator and no `where`.
fn place_operands(
    offer: &Outline,
    target: &Outline,
    index: usize,
    span: Duration,
    found: &mut Vec<Placement>,
) {
    let (root, node) = (offer.root(), &target.nodes[index]);
    if root.within.is_some_and(|theirs| node.within.is_none_or(|ours| theirs < ours.min(span))) {
        return;
    }
    let ours = |position: u32| &target.nodes[node.operands[position as usize]];
    let fits = |theirs: usize, position: u32| {
        let (theirs, ours) = (&offer.nodes[theirs], ours(position));
        theirs.shape == ours.shape && theirs.role == ours.role && !ours.tied
    };
    let (size, count) = (root.operands.len() as u32, node.operands.len() as u32);
    let mut keep = |operands: Positions| {
        if size == count && !node.filtered {
            found.push(Placement { span, ..Placement::whole(index, node) });
        } else if let Some(overlaps) = regrouping(node, &operands, ours) {
            found.push(Placement { node: index, operands, span, overlaps });
        }
    };
    if node.operator == Some(Operator::Seq) {
        for first in 0..(count + 1).saturating_sub(size) {
            let after_no = first > 0 && ours(first - 1).role != Role::Present;
            if !after_no
                && root.operands.iter().zip(first..).all(|(theirs, position)| fits(*theirs, position))
            {
                keep((first..first + size).collect());
            }
        }
        return;
    }
    let mut operands = Positions::new();
    for theirs in &root.operands {
        match (0..count).find(|position| fits(*theirs, *position) && !operands.contains(position)) {
            Some(position) => operands.push(position),
            None => return,
        }
    }
    operands.sort_unstable();
    keep(operands);
}

/// Whether these operands can be computed apart without changing which event gives a label and, if
/// so, whether other groups may overlap them.
fn regrouping<'a>(node: &Node, group: &[u32], operand: impl Fn(u32) -> &'a Node) -> Option<bool> {
    let (first, last) = (group[0], group[group.len() - 1]);
    // A condition's later event never starts earlier, so "the latest" means the same inside and outside.
    let plain = group.iter().all(|position| operand(*position).operator.is_none());
    let labelled = |mut positions: std::ops::RangeInclusive<u32>| positions.any(|p| operand(p).labelled);
    match node.operator? {
        Operator::Seq => (plain || first == 0 || !labelled(0..=last)).then_some(false),
        Operator::All if group.iter().all(|position| !operand(*position).labelled) => Some(true),
        Operator::All => (plain && !node.repeats_labels).then_some(true),
        // Of operands that fire together the last one gives the labels, so they must keep their order.
        Operator::Any if !labelled(first..=last) => Some(true),
        Operator::Any => (!node.filtered && (last - first) as usize + 1 == group.len()).then_some(false),
        Operator::AtLeast(_) | Operator::Repeat(_) => None,
    }
}

impl Placement {
    fn whole(index: usize, node: &Node) -> Self {
        Self { node: index, operands: Positions::new(), span: node.span, overlaps: false }
    }

    fn nodes<'a>(&'a self, outline: &'a Outline) -> impl Iterator<Item = &'a Node> {
        let node = &outline.nodes[self.node];
        let operands = self.operands.iter().map(|position| &outline.nodes[node.operands[*position as usize]]);
        self.operands.is_empty().then_some(node).into_iter().chain(operands)
    }

    pub fn part(&self, outline: &Outline) -> Part {
        Part {
            slots: self.nodes(outline).flat_map(|node| node.slots.clone()).collect(),
            overlaps: self.overlaps,
        }
    }

    pub fn needs_labels(&self, outline: &Outline) -> bool {
        self.nodes(outline).any(|node| node.labelled)
    }

    /// The part as a pattern of its own.
    pub fn pattern(&self, pattern: &Pattern, outline: &Outline) -> Pattern {
        match outline.pattern_at(pattern, self.node) {
            Pattern::Operation(whole) if !self.operands.is_empty() => Pattern::Operation(Operation {
                operator: whole.operator,
                operands: self
                    .operands
                    .iter()
                    .map(|position| whole.operands[*position as usize].clone())
                    .collect(),
                within: whole.within,
                filter: None,
            }),
            whole => whole.clone(),
        }
    }
}
