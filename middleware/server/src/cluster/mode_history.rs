//! Each service's mode at the time of each of its readings. A checkpoint has only the current mode.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use eventloom_model::ServiceId;
use eventloom_planner::{Catalog, Mode};
use futures_util::stream;

use super::Order;
use super::entry::Topic;
use super::journal::Journal;
use super::trail::Step;
use super::warm_up::{deliver, orders};

/// By service, each era with the position at which it began. An era has no mode if the name then belonged to another
/// service.
#[derive(Default)]
pub(super) struct ModeHistory(BTreeMap<ServiceId, Vec<(u64, Option<Mode>)>>);

/// The orders among these steps, up to a position, each with its own position.
pub(super) async fn read_orders(
    journal: &Journal,
    steps: &[Arc<Step>],
    through: u64,
) -> io::Result<Vec<(u64, Order)>> {
    let has_orders = |step: &Step| step.entry.sections.iter().any(|one| one.topic == Topic::Orders);
    let steps: Vec<_> =
        steps.iter().filter(|step| step.position <= through && has_orders(step)).cloned().collect();
    let (mut deliveries, mut found) =
        (deliver(journal, stream::iter(steps), |_, topic| topic == Topic::Orders), Vec::new());
    while let Some((step, sections)) = deliveries.recv().await.transpose()? {
        let of_modes = orders(&sections)?
            .into_iter()
            .filter(|one| matches!(one, Order::Mode { .. } | Order::Anew { .. }));
        found.extend(of_modes.map(|order| (step.position, order)));
    }
    Ok(found)
}

impl ModeHistory {
    /// Builds the history from orders in the journal's order.
    pub fn of(orders: Vec<(u64, Order)>, catalog: &Catalog) -> Self {
        let mut own = Self::default();
        orders.into_iter().for_each(|(position, order)| own.note(position, order, catalog));
        own
    }

    /// Records a service's mode, so that it can be looked up without the catalog.
    pub fn include(&mut self, id: ServiceId, catalog: &Catalog) {
        self.0.entry(id).or_insert_with(|| vec![(0, Some(catalog.mode(id)))]);
    }

    /// The same as [`Self::mode`], for one that has been included.
    pub fn included_mode(&self, position: u64, id: ServiceId) -> Option<Mode> {
        let eras = self.0.get(&id)?;
        eras[eras.partition_point(|(began, _)| *began <= position) - 1].1
    }

    fn note(&mut self, position: u64, order: Order, catalog: &Catalog) {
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

    /// A service's mode at a position. None if a reading there was for an earlier service of that name.
    pub fn mode(&self, position: u64, id: ServiceId, catalog: &Catalog) -> Option<Mode> {
        if self.0.contains_key(&id) { self.included_mode(position, id) } else { Some(catalog.mode(id)) }
    }
}
