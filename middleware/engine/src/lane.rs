//! Keeping a reading from some circuits, while the others get it.

/// A group of circuits that can be paused together. Circuits share operators only within a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u32);

impl Lane {
    pub const SHARED: Self = Self(0);
}

/// The lanes that get no readings for now. Sorted.
#[derive(Default)]
pub(crate) struct ClosedLanes(Vec<Lane>);

impl ClosedLanes {
    pub fn insert(&mut self, lane: Lane) {
        if let Err(place) = self.0.binary_search(&lane) {
            self.0.insert(place, lane);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn contains(&self, lane: Lane) -> bool {
        lane != Lane::SHARED && self.0.binary_search(&lane).is_ok()
    }
}
