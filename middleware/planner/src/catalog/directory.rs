//! Finding the registered services: by name, in the order of registration, and in the order of their ids.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use eventloom_model::{Name, ServiceId, is_iri, local_name};

use super::{FIRST_REQUEST_RANK, Summary};
use crate::NameMap;

#[derive(Clone, Default)]
pub(super) struct Directory {
    /// Each one's number, and its place in the order of registration.
    ids: NameMap<(ServiceId, u64)>,
    /// By local name, how many IRIs end in it, and the XOR of their numbers: the number, if there is one IRI.
    local_ids: NameMap<(u32, u32)>,
    by_order: BTreeMap<u64, ServiceId>,
    by_id: BTreeMap<Name, ServiceId>,
}

impl Directory {
    /// The number of the service with this very id, and its place in the order of registration.
    pub fn get(&self, id: &str) -> Option<(ServiceId, u64)> {
        self.ids.get(id).copied()
    }

    /// Finds a service by its id, or by its IRI's local name where that is unique.
    pub fn find(&self, name: &str) -> Option<ServiceId> {
        let only = || self.local_ids.get(name).filter(|(count, _)| *count == 1).map(|(_, id)| ServiceId(*id));
        self.get(name).map(|(id, _)| id).or_else(only)
    }

    pub fn at(&self, order: u64) -> ServiceId {
        self.by_order[&order]
    }

    /// The services, the earliest registered first.
    pub fn in_order(&self) -> impl Iterator<Item = ServiceId> {
        self.by_order.values().copied()
    }

    /// The place after all others in the order of registration.
    pub fn next_order(&self) -> u64 {
        self.by_order.last_key_value().map_or(0, |(order, _)| order + 1)
    }

    /// Adds an id that is not yet in the directory.
    pub fn insert(&mut self, name: &Name, id: ServiceId, order: u64) {
        self.ids.insert(name.clone(), (id, order));
        self.by_order.insert(order, id);
        self.by_id.insert(name.clone(), id);
        if is_iri(name) {
            let (count, ids) = self.local_ids.entry(local_name(name).into()).or_default();
            (*count, *ids) = (*count + 1, *ids ^ id.0);
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<(ServiceId, u64)> {
        let (id, order) = self.ids.swap_remove(name)?;
        self.by_order.remove(&order);
        self.by_id.remove(name);
        if is_iri(name) {
            let (count, ids) = &mut self.local_ids[local_name(name)];
            (*count, *ids) = (*count - 1, *ids ^ id.0);
            if *count == 0 {
                self.local_ids.swap_remove(local_name(name));
            }
        }
        Some((id, order))
    }

    /// Gives all services evenly spaced ranks, in the order of their ids.
    pub fn rank_all(&self, summaries: &mut [Summary]) {
        let spacing = FIRST_REQUEST_RANK / (self.by_id.len() as u32 + 1);
        for (id, place) in self.by_id.values().zip(1..) {
            summaries[id.index()].rank = place * spacing;
        }
    }

    /// Gives the service that was just inserted a rank between those of its neighbours. If there is none,
    /// it spreads out the ranks in the least window around it that is sparse enough. A wider window must be
    /// sparser, so an insertion moves O(log n) ranks, amortised.
    pub fn rank(&self, name: &str, summaries: &mut [Summary]) {
        let mut below = self.by_id.range::<str, _>((Unbounded, Excluded(name))).rev().map(|(_, id)| *id);
        let mut above = self.by_id.range::<str, _>((Excluded(name), Unbounded)).map(|(_, id)| *id);
        let (mut lower, mut upper) = (Vec::new(), vec![self.by_id[name]]);
        let (mut floor, mut ceiling) = (below.next(), above.next());
        loop {
            let rank = |id: ServiceId| summaries[id.index()].rank;
            let (low, high) = (floor.map_or(0, rank), ceiling.map_or(FIRST_REQUEST_RANK, rank));
            let count = lower.len() + upper.len();
            let spacing = (high - low) / (count as u32 + 1);
            if spacing as usize >= count.isqrt() || (floor.is_none() && ceiling.is_none()) {
                for (id, place) in lower.iter().rev().chain(&upper).zip(1..) {
                    summaries[id.index()].rank = low + place * spacing;
                }
                return;
            }
            for _ in 0..count.div_ceil(2) {
                lower.extend(std::mem::replace(&mut floor, below.next()));
                upper.extend(std::mem::replace(&mut ceiling, above.next()));
            }
        }
    }
}
