//! Keeping a reading from some circuits, while the others get it.

use std::collections::BTreeSet;

use eventloom_model::{Reading, ServiceId};

use crate::graph::{Engine, Outlet};

/// Circuits share operators only within a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u32);

impl Lane {
    pub const SHARED: Self = Self(0);
}

impl Engine {
    /// It gets no readings until the lanes are opened.
    pub fn close_lane(&mut self, lane: Lane) {
        if let Err(place) = self.closed_lanes.binary_search(&lane) {
            self.closed_lanes.insert(place, lane);
        }
    }

    pub fn open_lanes(&mut self) {
        self.closed_lanes.clear();
    }

    #[inline]
    pub fn is_closed(&self, lane: Lane) -> bool {
        lane != Lane::SHARED && self.closed_lanes.binary_search(&lane).is_ok()
    }

    /// Gives one lane a reading that it was closed to.
    pub fn handle_reading_in(&mut self, lane: Lane, service: ServiceId, reading: &Reading) {
        for position in 0..self.entrances.get(service.index()).map_or(0, Vec::len) {
            let entrance = &self.entrances[service.index()][position];
            if entrance.lane == lane {
                self.take(entrance.vertex as usize, service, reading);
            }
        }
        self.ledger.end_reading(service, true);
    }

    /// False, having done nothing, if another circuit uses any of its operators.
    pub fn move_to_lane(&mut self, outlet: &Outlet, lane: Lane) -> bool {
        let own = self.below(outlet);
        let mut consumers = own.iter().flat_map(|id| &self.vertices[*id].consumers);
        if consumers.any(|(consumer, _)| !own.contains(&(*consumer as usize))) {
            return false;
        }
        self.stop_sharing(outlet);
        for (id, service) in own.iter().filter_map(|id| Some((*id, self.vertices[*id].service?))) {
            let entrances = self.entrances[service.index()].iter_mut();
            entrances
                .filter(|entrance| entrance.vertex as usize == id)
                .for_each(|entrance| entrance.lane = lane);
        }
        true
    }

    /// No circuit that is opened later gets any of its operators.
    pub fn stop_sharing(&mut self, outlet: &Outlet) {
        self.below(outlet).into_iter().for_each(|id| self.withdraw(id));
    }

    fn below(&self, outlet: &Outlet) -> BTreeSet<usize> {
        let (mut found, mut rest) = (BTreeSet::new(), vec![outlet.0]);
        while let Some(id) = rest.pop() {
            if found.insert(id) {
                rest.extend(self.vertices[id].inputs.iter().map(|input| *input as usize));
            }
        }
        found
    }
}
