//! Every class's parts in one numbering, and which of them hold each slot.

use std::ops::Range;

use crate::{Part, Problem};

pub struct Layout<'a> {
    pub slots: usize,
    pub parts: Vec<Placed<'a>>,
    /// The sum of the parts' sizes.
    pub cells: usize,
    class_starts: Vec<usize>,
    /// For each class, how many slots it could fill at most.
    spans: Vec<usize>,
    holder_starts: Vec<usize>,
    holders: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub class: usize,
    pub slots: &'a [u32],
    pub overlaps: bool,
}

impl<'a> Layout<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let mut parts = Vec::with_capacity(problem.classes.len());
        let mut class_starts = Vec::with_capacity(problem.classes.len() + 1);
        let mut spans = Vec::with_capacity(problem.classes.len());
        for (class, own) in problem.classes.iter().enumerate() {
            class_starts.push(parts.len());
            parts.extend(own.iter().map(|Part { slots, overlaps }| Placed {
                class,
                slots,
                overlaps: *overlaps,
            }));
            spans.push(own.iter().map(|part| part.slots.len()).sum::<usize>().min(problem.slots));
        }
        class_starts.push(parts.len());

        // A counting sort: each entry is first the end of its slot's run, and is counted down to its start.
        let mut holder_starts = vec![0; problem.slots + 1];
        for &slot in parts.iter().flat_map(|part| part.slots) {
            holder_starts[slot as usize] += 1;
        }
        let mut cells = 0;
        for start in &mut holder_starts {
            cells += *start;
            *start = cells;
        }
        let mut holders = vec![0; cells];
        for (index, part) in parts.iter().enumerate().rev() {
            for &slot in part.slots {
                holder_starts[slot as usize] -= 1;
                holders[holder_starts[slot as usize]] = index as u32;
            }
        }
        Self { slots: problem.slots, parts, cells, class_starts, spans, holder_starts, holders }
    }

    pub fn classes(&self) -> usize {
        self.spans.len()
    }

    pub fn parts_of(&self, class: usize) -> Range<usize> {
        self.class_starts[class]..self.class_starts[class + 1]
    }

    pub fn span(&self, class: usize) -> usize {
        self.spans[class]
    }

    pub fn holders(&self, slot: usize) -> impl ExactSizeIterator<Item = usize> + Clone + '_ {
        self.holders[self.holder_starts[slot]..self.holder_starts[slot + 1]].iter().map(|&part| part as usize)
    }
}

impl<'a> Placed<'a> {
    pub fn slots(self) -> impl Iterator<Item = usize> + 'a {
        self.slots.iter().map(|&slot| slot as usize)
    }
}
