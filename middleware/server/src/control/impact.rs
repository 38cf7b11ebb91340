//! What a write to the registry would do to the services that the node has.

use std::collections::HashSet;

use eventloom_model::{Delta, Name, ServiceId};
use eventloom_planner::Mode;

use crate::cluster::Order;
use crate::durability::Layout;
use crate::worker::Driver;

#[derive(Default)]
pub(super) struct Impact {
    /// The services that would deliver different data, and so get new numeric ids.
    pub reshaped: Vec<ServiceId>,
    /// The reshaped services, and those that would be removed.
    pub ending: HashSet<ServiceId>,
    /// By service, the layout that would be replaced.
    pub layouts: Vec<(Name, Layout)>,
    /// The orders for a cluster's workers.
    pub orders: Vec<Order>,
}

impl Impact {
    pub fn of(driver: &Driver, delta: &Delta, removed: &[Name]) -> Self {
        let mut impact = Self::default();
        driver.scan(delta.services(), |node, service| {
            impact.layouts.extend(Layout::replaced_by(node, service).map(|old| (service.id.clone(), old)));
            for id in node.catalog().reshaped_by([service]) {
                // The service keeps its mode, which its next worker may not know.
                impact.orders.push(Order::anew(service.id.clone(), node.catalog().mode(id)));
                impact.reshaped.push(id);
            }
        });
        impact.ending.extend(&impact.reshaped);
        driver.scan(removed, |node, name| {
            impact.orders.push(Order::anew(name.clone(), Mode::Normal));
            impact.ending.extend(node.catalog().find(name));
        });
        impact
    }
}
