//! What a service was when each of its readings came. Its checkpoint tells only what it is now.

use std::collections::BTreeMap;

use eventloom_model::ServiceId;
use eventloom_planner::{Catalog, Mode};

use super::Order;

/// By service, each era with the position at which it began. It has no mode if the name was then another's.
#[derive(Default)]
pub(super) struct ModeHistory(BTreeMap<ServiceId, Vec<(u64, Option<Mode>)>>);

impl ModeHistory {
    /// In the journal's order.
    pub fn note(&mut self, position: u64, order: Order, catalog: &Catalog) {
        let (service, mode, former) = match order {
            Order::Mode { service, mode, former } => (service, mode, Some(former.mode())),
            Order::Anew { service, mode } => (service, mode, None),
            _ => return,
        };
        let Some(id) = catalog.find(&service).filter(|id| catalog.entry(*id).id == service) else { return };
        let mode_history = self.0.entry(id).or_default();
        if mode_history.is_empty() || former.is_none() {
            *mode_history = vec![(0, former)];
        }
        mode_history.push((position, Some(mode.mode())));
    }

    /// None if a reading at this position was for an earlier service of that name.
    pub fn mode(&self, position: u64, id: ServiceId, catalog: &Catalog) -> Option<Mode> {
        let Some(mode_history) = self.0.get(&id) else { return Some(catalog.mode(id)) };
        mode_history[mode_history.partition_point(|(began, _)| *began <= position) - 1].1
    }
}
