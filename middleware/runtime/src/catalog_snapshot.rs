//! A node that is like this one but runs nothing, for trying a request on readings of the past.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{
    Descriptions, Feature, Metrics, Name, Origin, QualityUpdate, Request, Status, Timestamp, Unit,
    offered_request,
};
use eventloom_planner::Mode;

use crate::alarm::CLEARING_SENIORITY;
use crate::node::{Node, Pace, Settings};

/// What a node knows of its services beyond their descriptions. It is quick to copy out.
pub struct CatalogSnapshot {
    units: Vec<((Name, Name), Unit)>,
    services: Vec<(Name, Mode, QualityUpdate)>,
}

impl Node {
    pub fn catalog_snapshot(&self) -> CatalogSnapshot {
        let services = self.catalog.services().map(|(id, service)| {
            let known = &self.catalog.entry(id).figures;
            let figures = Metrics::from_fn(|metric| {
                matches!(known[metric].origin, Origin::Reported | Origin::Measured)
                    .then_some(known[metric].value)
            });
            // A silence will show in the readings themselves.
            let status = self.sources[id.index()].health.down.then_some(Status::Down);
            (
                service.id.clone(),
                self.catalog.mode(id),
                QualityUpdate { figures, status, ..QualityUpdate::default() },
            )
        });
        let units = self.catalog.units().map(|(signal, unit)| (signal.clone(), unit.clone()));
        CatalogSnapshot { units: units.collect(), services: services.collect() }
    }

    /// The running requests whose matches it reads as streams, and those that they read. Oldest first.
    pub fn followed(&self, request: &Request) -> Vec<Arc<Request>> {
        let (mut found, mut rest) = (BTreeMap::new(), vec![request]);
        while let Some(reader) = rest.pop() {
            // Every instance reads the same streams.
            let feature = self.catalog.instances(reader).into_iter().next().and_then(|(_, feature)| feature);
            let Ok(brief) = self.catalog.brief(reader, feature.as_ref(), CLEARING_SENIORITY) else {
                continue;
            };
            for signal in brief.signals() {
                if let Feature::Matches { service, .. } = &signal.feature
                    && let Some((name, _)) = offered_request(service)
                    && let Some(running) = self.requests.get(&*name)
                    && found.insert(running.seniority, running.request.clone()).is_none()
                {
                    rest.push(&running.request);
                }
            }
        }
        found.into_values().collect()
    }
}

impl CatalogSnapshot {
    /// Submit requests to it at `Timestamp::MIN`, and then [`Node::begin`].
    pub fn replay(&self, descriptions: &Descriptions) -> Node {
        let now = Timestamp::MIN;
        let mut node = Node::new(Settings::new(Pace::Replay), now);
        node.catalog.restore_units(self.units.iter().cloned());
        node.handle_descriptions(now, descriptions);
        for (name, mode, update) in &self.services {
            if let Some(id) = node.catalog.find(name) {
                node.catalog.set_mode(id, *mode);
                node.handle_update(now, id, update.clone());
            }
        }
        node
    }
}
