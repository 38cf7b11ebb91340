//! A canonical pattern laid out for comparing: its nodes in preorder, and its slots.
//!
//! A *slot* is one signal of one condition. A plan must fill every slot.

use std::ops::Range;

use eventloom_model::{Duration, Operator, Pattern, Role, Shape};

pub(crate) struct Outline {
    pub nodes: Vec<Node>,
}

pub(crate) struct Node {
    pub shape: Shape,
    pub role: Role,
    pub span: Duration,
    pub slots: Range<u32>,
    /// None for a condition.
    pub operator: Option<Operator>,
    pub within: Option<Duration>,
    pub operands: Vec<usize>,
    pub filtered: bool,
    /// Whether its operator's `where` reads it.
    pub tied: bool,
    pub labelled: bool,
    pub repeats_labels: bool,
}

impl Outline {
    pub fn new(pattern: &Pattern) -> Self {
        let mut outline = Self { nodes: Vec::new() };
        outline.add(pattern, Role::Present, false, 0);
        outline.nodes.shrink_to_fit();
        outline
    }

    pub fn root(&self) -> &Node {
        &self.nodes[0]
    }

    /// The distinct shapes of its conditions, sorted.
    pub fn atoms(&self) -> Vec<Shape> {
        let mut atoms: Vec<_> = self.nodes.iter().filter(|n| n.operator.is_none()).map(|n| n.shape).collect();
        atoms.sort();
        atoms.dedup();
        atoms
    }

    /// Whether it has no operators below the root.
    pub fn is_flat(&self) -> bool {
        self.root().operands.len() + 1 == self.nodes.len()
    }

    fn add(&mut self, pattern: &Pattern, role: Role, tied: bool, first_slot: u32) -> usize {
        let (index, labelled) = (self.nodes.len(), pattern.has_labels());
        self.nodes.push(Node {
            shape: pattern.shape(),
            role,
            span: pattern.span(),
            slots: first_slot..first_slot,
            operator: None,
            within: None,
            operands: Vec::new(),
            filtered: false,
            tied,
            labelled,
            repeats_labels: labelled && repeats_labels(pattern),
        });
        match pattern {
            Pattern::Condition(condition) => self.nodes[index].slots.end += condition.signals().len() as u32,
            Pattern::Operation(operation) => {
                for operand in &operation.operands {
                    let tied = operation.reads(&operand.pattern);
                    let added = self.add(&operand.pattern, operand.role, tied, self.nodes[index].slots.end);
                    self.nodes[index].slots.end = self.nodes[added].slots.end;
                    self.nodes[index].operands.push(added);
                }
                let node = &mut self.nodes[index];
                (node.operator, node.within) = (Some(operation.operator), operation.within);
                node.filtered = operation.filter.is_some();
            }
        }
        index
    }

    /// The part of `pattern` that a node stands for.
    pub fn pattern_at<'a>(&self, mut pattern: &'a Pattern, node: usize) -> &'a Pattern {
        let mut at = 0;
        while let Pattern::Operation(operation) = pattern
            && at != node
        {
            let position = self.nodes[at].operands.partition_point(|operand| *operand <= node) - 1;
            (pattern, at) = (&operation.operands[position].pattern, self.nodes[at].operands[position]);
        }
        pattern
    }
}

pub(crate) fn repeats_labels(pattern: &Pattern) -> bool {
    pattern.conditions().iter().filter(|condition| condition.label.is_some()).count() > pattern.labels().len()
}
