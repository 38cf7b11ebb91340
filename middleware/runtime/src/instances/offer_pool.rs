//! The service numbers that instances are offered under, and their reuse once nothing refers to them.

use eventloom_model::ServiceId;
use rustc_hash::FxHashSet;

use super::table::Instances;
use super::timeline::PlanTree;

/// A collection scans every instance, so it waits until there is one withdrawn offer per this many instances.
const INSTANCES_PER_OFFER: usize = 8;
const FEWEST_COLLECTED: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Offer {
    pub id: ServiceId,
    /// Distinguishes it from the earlier offers of that number.
    pub serial: u32,
}

#[derive(Default)]
pub(crate) struct OfferPool {
    /// Plans, past and present, may still refer to these.
    withdrawn: Vec<ServiceId>,
    /// How many of them the last collection had to leave.
    survivors: usize,
    free: Vec<ServiceId>,
    serial: u32,
    collections: u64,
}

impl OfferPool {
    /// How often it has freed numbers. A search that began before the last time may have one among its choices.
    pub fn collections(&self) -> u64 {
        self.collections
    }

    /// A serial number for a new offer, and a free service number if there is one.
    pub fn allocate(&mut self) -> (u32, Option<ServiceId>) {
        self.serial = self.serial.wrapping_add(1);
        (self.serial, self.free.pop())
    }

    pub fn withdraw(&mut self, id: ServiceId) {
        self.withdrawn.push(id);
    }

    #[inline]
    pub fn is_due(&self, instances: usize) -> bool {
        self.withdrawn.len() >= 2 * self.survivors + FEWEST_COLLECTED.max(instances / INSTANCES_PER_OFFER)
    }

    /// Frees the withdrawn offers that no instance refers to.
    pub fn collect(&mut self, instances: &Instances) {
        let mut named = FxHashSet::default();
        for instance in instances.iter() {
            named.extend(instance.candidates.iter().chain(&instance.plan.members));
            let turns = instance.timeline.turns.iter().flat_map(|turn| turn.old.iter().chain([&turn.new]));
            let circuits =
                instance.epochs.iter().map(|epoch| &epoch.circuit).chain(turns.filter_map(PlanTree::circuit));
            for circuit in circuits.chain([&instance.plan.circuit]) {
                circuit.visit_services(&mut |id| _ = named.insert(id));
            }
            instance.former.iter().for_each(|feed| feed.visit_services(&mut |id| _ = named.insert(id)));
        }
        self.free.extend(self.withdrawn.extract_if(.., |id| !named.contains(id)));
        self.survivors = self.withdrawn.len();
        self.collections += 1;
    }
}
