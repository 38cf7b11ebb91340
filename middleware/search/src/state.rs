//! What has been decided at one node of the exact search, what follows from it, and how to undo it.

use crate::layout::Layout;
use crate::region::{Levels, Region, Weights, add, highest};

/// A class is *open* once the cover is sure to pay for one of its members, and *settled* once
/// nothing about it is left to choose.
pub struct State<'a> {
    pub region: &'a Region<'a>,
    pub layout: &'a Layout<'a>,
    pub paid: Paid,
    /// The parts in the cover.
    pub taken: Vec<usize>,
    parts: Vec<Status>,
    banned_members: Vec<bool>,
    classes: Vec<Class>,
    slots: Vec<Slot>,
    /// The first `paid.unsettled` are the classes that are not settled.
    order: Vec<usize>,
    /// Slots that have at most one part left.
    urgent: Vec<usize>,
    trail: Vec<Change>,
}

/// The totals of the settled classes.
#[derive(Clone, Copy, Default)]
pub struct Paid {
    pub cost: f64,
    pub load: Weights,
    /// The least that the bottleneck metrics will cost.
    pub levels: Levels,
    pub changes: usize,
    pub members: usize,
    unsettled: usize,
}

/// A checkpoint for backtracking.
#[derive(Clone, Copy)]
pub struct Mark {
    trail: usize,
    paid: Paid,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Live,
    Taken,
    Banned,
}

#[derive(Clone, Copy)]
struct Class {
    open: bool,
    live_members: u32,
    live_parts: u32,
    taken_parts: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    filled: bool,
    live_parts: u32,
}

enum Change {
    Part(usize),
    Member(usize),
    Opened(usize),
    Filled(usize),
}

impl<'a> State<'a> {
    pub fn new(region: &'a Region<'a>) -> Self {
        let layout = &region.market.layout;
        let class = |class| Class {
            open: false,
            live_members: region.members_of(class).len() as u32,
            live_parts: layout.parts_of(class).len() as u32,
            taken_parts: 0,
        };
        let slot = |slot| Slot { filled: false, live_parts: layout.holders(slot).len() as u32 };
        region.market.budget.add(layout.slots + layout.parts.len());
        Self {
            region,
            layout,
            paid: Paid { cost: region.offset, unsettled: layout.classes(), ..Paid::default() },
            taken: Vec::with_capacity(layout.slots),
            parts: vec![Status::Live; layout.parts.len()],
            banned_members: vec![false; region.members.len()],
            classes: (0..layout.classes()).map(class).collect(),
            slots: (0..layout.slots).map(slot).collect(),
            order: (0..layout.classes()).collect(),
            urgent: (0..layout.slots).filter(|&slot| layout.holders(slot).len() <= 1).collect(),
            trail: Vec::with_capacity(2 * layout.slots + layout.parts.len() + region.members.len()),
        }
    }

    pub fn unsettled(&self) -> &[usize] {
        &self.order[..self.paid.unsettled]
    }

    pub fn is_open(&self, class: usize) -> bool {
        self.classes[class].open
    }

    pub fn is_filled(&self, slot: usize) -> bool {
        self.slots[slot].filled
    }

    pub fn is_live(&self, part: usize) -> bool {
        self.parts[part] == Status::Live
    }

    pub fn is_banned(&self, part: usize) -> bool {
        self.parts[part] == Status::Banned
    }

    /// How many parts could still fill it.
    pub fn choices(&self, slot: usize) -> u32 {
        self.slots[slot].live_parts
    }

    pub fn live_members(&self, class: usize) -> impl Iterator<Item = usize> + '_ {
        self.region.members_of(class).filter(|&member| !self.banned_members[member])
    }

    /// Grows with every decision but a rise of `paid.levels`.
    pub fn decisions(&self) -> usize {
        self.trail.len()
    }

    pub fn open(&mut self, class: usize) {
        if !std::mem::replace(&mut self.classes[class].open, true) {
            self.trail.push(Change::Opened(class));
        }
    }

    pub fn ban_member(&mut self, member: usize) {
        if !std::mem::replace(&mut self.banned_members[member], true) {
            self.classes[self.region.members[member].class].live_members -= 1;
            self.trail.push(Change::Member(member));
        }
    }

    pub fn ban_part(&mut self, part: usize) {
        if self.is_live(part) {
            self.retire(part, Status::Banned);
        }
    }

    /// Adds a part to the cover. The part must be live.
    pub fn take(&mut self, part: usize) {
        let layout = self.layout;
        let placed = layout.parts[part];
        self.retire(part, Status::Taken);
        self.taken.push(part);
        self.classes[placed.class].taken_parts += 1;
        self.open(placed.class);
        for slot in placed.slots() {
            if !std::mem::replace(&mut self.slots[slot].filled, true) {
                self.trail.push(Change::Filled(slot));
                self.region.market.budget.add(layout.holders(slot).len());
                for other in
                    layout.holders(slot).filter(|&other| !(placed.overlaps && layout.parts[other].overlaps))
                {
                    self.ban_part(other);
                }
            }
        }
    }

    fn retire(&mut self, part: usize, status: Status) {
        let placed = self.layout.parts[part];
        self.parts[part] = status;
        self.classes[placed.class].live_parts -= 1;
        self.trail.push(Change::Part(part));
        self.region.market.budget.add(4 + 2 * placed.slots.len());
        for slot in placed.slots() {
            self.slots[slot].live_parts -= 1;
            if self.slots[slot].live_parts <= 1 && !self.slots[slot].filled {
                self.urgent.push(slot);
            }
        }
    }

    /// Takes every forced move, and settles what it can. False if no cover is left.
    pub fn propagate(&mut self) -> bool {
        loop {
            while let Some(slot) = self.urgent.pop() {
                if !self.slots[slot].filled {
                    let Some(part) = self.layout.holders(slot).find(|&part| self.is_live(part)) else {
                        return false;
                    };
                    self.take(part);
                }
            }
            let taken = self.taken.len();
            if !self.sweep() {
                return false;
            }
            if self.urgent.is_empty() && self.taken.len() == taken {
                return true;
            }
        }
    }

    fn sweep(&mut self) -> bool {
        let layout = self.layout;
        for position in (0..self.paid.unsettled).rev() {
            let index = self.order[position];
            if self.classes[index].live_parts > 0 {
                let is_empty = self.classes[index].live_members == 0;
                for part in layout.parts_of(index) {
                    if self.is_live(part)
                        && (is_empty || layout.parts[part].slots().all(|s| self.is_filled(s)))
                    {
                        self.retire(part, Status::Banned);
                    }
                }
            }
            self.region.market.budget.add(2 + layout.parts_of(index).len());
            if self.classes[index].open {
                let Class { live_members, live_parts, taken_parts, .. } = self.classes[index];
                if live_members == 0 || live_parts + taken_parts == 0 {
                    return false;
                }
                if (live_parts, taken_parts) == (1, 0)
                    && let Some(part) = layout.parts_of(index).find(|&part| self.is_live(part))
                {
                    self.take(part);
                }
            }
            let class = self.classes[index];
            if class.live_parts == 0 && (!class.open || class.live_members == 1) {
                self.settle(position);
            }
        }
        true
    }

    fn settle(&mut self, position: usize) {
        let class = self.order[position];
        self.paid.unsettled -= 1;
        self.order.swap(position, self.paid.unsettled);
        let member = self.live_members(class).next().filter(|_| self.is_open(class));
        if let Some(member) = member.map(|member| &self.region.members[member]) {
            self.paid.cost += member.cost;
            add(&mut self.paid.load, &member.weights);
            self.paid.levels = highest(self.paid.levels, member.levels);
            self.paid.changes += usize::from(member.is_change);
            self.paid.members += 1;
        }
    }

    pub fn mark(&self) -> Mark {
        Mark { trail: self.trail.len(), paid: self.paid }
    }

    pub fn undo(&mut self, mark: &Mark) {
        self.paid = mark.paid;
        self.urgent.clear();
        for change in self.trail.drain(mark.trail..).rev() {
            match change {
                Change::Part(part) => {
                    let placed = self.layout.parts[part];
                    if std::mem::replace(&mut self.parts[part], Status::Live) == Status::Taken {
                        self.taken.pop();
                        self.classes[placed.class].taken_parts -= 1;
                    }
                    self.classes[placed.class].live_parts += 1;
                    placed.slots().for_each(|slot| self.slots[slot].live_parts += 1);
                }
                Change::Member(member) => {
                    self.banned_members[member] = false;
                    self.classes[self.region.members[member].class].live_members += 1;
                }
                Change::Opened(class) => self.classes[class].open = false,
                Change::Filled(slot) => self.slots[slot].filled = false,
            }
        }
    }
}
