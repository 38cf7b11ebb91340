//! A partial cover: parts can be added and removed, and it tracks which slots are filled.

use crate::layout::Layout;
use crate::region::Region;
use crate::state::State;

/// A valid cover in which each part fills a slot that no other does.
#[derive(Clone, Debug, PartialEq)]
pub struct Cover {
    /// Sorted, and so in order of class.
    pub parts: Vec<usize>,
    /// One for each class that has a part, in the same order.
    pub members: Vec<usize>,
}

impl Cover {
    /// Each part, with the member that fills it.
    pub fn uses<'c>(&'c self, region: &'c Region) -> impl Iterator<Item = (usize, usize)> + 'c {
        let parts = &region.market.layout.parts;
        let classes = self.parts.chunk_by(|&a, &b| parts[a].class == parts[b].class);
        classes.zip(&self.members).flat_map(|(own, &member)| own.iter().map(move |&part| (part, member)))
    }
}

pub struct Draft<'a> {
    region: &'a Region<'a>,
    layout: &'a Layout<'a>,
    /// May repeat a part, or list one that has been removed.
    parts: Vec<usize>,
    picked: Vec<bool>,
    /// For each slot: how many parts fill it, and whether one that does not overlap is among them.
    slots: Vec<(u32, bool)>,
    /// For each class: how many of its parts are picked and, if any are, its member.
    classes: Vec<(u32, usize)>,
    /// Has every empty slot, and maybe some that have been filled since.
    holes: Vec<usize>,
}

impl<'a> Draft<'a> {
    pub fn new(region: &'a Region<'a>) -> Self {
        let layout = &region.market.layout;
        Self {
            region,
            layout,
            parts: Vec::with_capacity(layout.slots),
            picked: vec![false; layout.parts.len()],
            slots: vec![(0, false); layout.slots],
            classes: vec![(0, 0); layout.classes()],
            holes: Vec::with_capacity(layout.slots),
        }
    }

    pub fn clear(&mut self) {
        for part in self.parts.drain(..) {
            self.picked[part] = false;
            self.classes[self.layout.parts[part].class].0 = 0;
        }
        self.slots.fill((0, false));
        self.holes.clear();
        self.holes.extend((0..self.layout.slots).rev());
        self.region.market.budget.add(20 + self.layout.slots);
    }

    /// Starts again from the parts that are taken, each with its first live member.
    pub fn restart(&mut self, state: &State) {
        self.clear();
        for &part in &state.taken {
            if let Some(member) = state.live_members(self.layout.parts[part].class).next() {
                self.add(part, member);
            }
        }
    }

    pub fn copy(&mut self, cover: &Cover) {
        self.clear();
        self.holes.clear();
        cover.uses(self.region).for_each(|(part, member)| self.add(part, member));
    }

    pub fn has(&self, part: usize) -> bool {
        self.picked[part]
    }

    pub fn is_empty(&self, slot: usize) -> bool {
        self.slots[slot].0 == 0
    }

    pub fn member_of(&self, class: usize) -> Option<usize> {
        let (uses, member) = self.classes[class];
        (uses > 0).then_some(member)
    }

    pub fn set_member(&mut self, member: usize) {
        self.classes[self.region.members[member].class].1 = member;
    }

    pub fn fits(&self, part: usize) -> bool {
        let placed = self.layout.parts[part];
        placed.slots().all(|slot| self.is_empty(slot) || placed.overlaps && !self.slots[slot].1)
    }

    /// An empty slot: the one emptied last or, at first, the lowest.
    pub fn hole(&mut self) -> Option<usize> {
        while self.holes.pop_if(|slot| self.slots[*slot].0 > 0).is_some() {}
        self.holes.last().copied()
    }

    pub fn holes_mut(&mut self) -> &mut [usize] {
        &mut self.holes
    }

    /// Adds a part, which must fit. A class that is in use keeps its member.
    pub fn add(&mut self, part: usize, member: usize) {
        let placed = self.layout.parts[part];
        if std::mem::replace(&mut self.picked[part], true) {
            return;
        }
        self.parts.push(part);
        let class = &mut self.classes[placed.class];
        *class = (class.0 + 1, if class.0 == 0 { member } else { class.1 });
        placed.slots().for_each(|slot| self.slots[slot] = (self.slots[slot].0 + 1, !placed.overlaps));
        self.region.market.budget.add(4 + placed.slots.len());
    }

    pub fn remove(&mut self, part: usize) {
        let placed = self.layout.parts[part];
        if !std::mem::replace(&mut self.picked[part], false) {
            return;
        }
        self.classes[placed.class].0 -= 1;
        for slot in placed.slots() {
            self.slots[slot] = (self.slots[slot].0 - 1, false);
            if self.is_empty(slot) {
                self.holes.push(slot);
            }
        }
        self.region.market.budget.add(4 + placed.slots.len());
    }

    /// Adds the part in place of those that it may not share a slot with, and of those that it may
    /// share one with if `evict` says so.
    pub fn force(&mut self, part: usize, member: usize, evict: impl Fn(usize) -> bool) {
        let layout = self.layout;
        for slot in layout.parts[part].slots() {
            if !self.is_empty(slot) {
                self.region.market.budget.add(layout.holders(slot).len() / 2);
                for other in layout.holders(slot).filter(|&other| other != part) {
                    let may_share = || layout.parts[part].overlaps && layout.parts[other].overlaps;
                    if self.picked[other] && (!may_share() || evict(other)) {
                        self.remove(other);
                    }
                }
            }
        }
        self.add(part, member);
    }

    /// Removes every part that shares a slot with one of the class's, then adds those of its own that fit.
    pub fn hand_over(&mut self, class: usize, member: usize) {
        let layout = self.layout;
        for slot in layout.parts_of(class).flat_map(|part| layout.parts[part].slots()) {
            self.region.market.budget.add(if self.is_empty(slot) { 1 } else { layout.holders(slot).len() });
            if !self.is_empty(slot) {
                layout.holders(slot).for_each(|other| self.remove(other));
            }
        }
        for part in layout.parts_of(class) {
            if self.fits(part) {
                self.add(part, member);
            }
        }
    }

    /// Drops the parts that are not needed, dearest first. No slot may be empty.
    pub fn finish(&mut self) -> Cover {
        let (layout, region) = (self.layout, self.region);
        let is_spare =
            |draft: &Self, part: usize| layout.parts[part].slots().all(|slot| draft.slots[slot].0 > 1);
        let mut spare: Vec<usize> =
            self.parts.iter().copied().filter(|&p| self.picked[p] && is_spare(self, p)).collect();
        let cost = |part: usize| region.members[self.classes[layout.parts[part].class].1].cost;
        spare.sort_by(|&a, &b| cost(b).total_cmp(&cost(a)));
        for part in spare {
            if is_spare(self, part) {
                self.remove(part);
            }
        }
        self.parts.retain(|&part| self.picked[part]);
        self.parts.sort_unstable();
        self.parts.dedup();
        region.market.budget.add_sort(self.parts.len());
        region.market.budget.add(40 + 2 * self.parts.len());
        let mut members: Vec<usize> =
            self.parts.iter().map(|&part| self.classes[layout.parts[part].class].1).collect();
        members.dedup();
        Cover { parts: self.parts.clone(), members }
    }
}
