//! Successive versions of a service that an instance has read under one name.
//!
//! Editing a service's fields or units replaces it by a new one with an empty log. Both are the same sensor, so a
//! window holds the readings of both, whichever of the two its plan names.

use std::collections::BTreeMap;

use eventloom_model::{Feed, Name, ServiceId, Timestamp};
use eventloom_planner::{Catalog, Standing};

use crate::instances::Instance;

/// By name, the latest first.
#[derive(Default)]
pub(crate) struct Namesakes(BTreeMap<Name, Vec<Feed>>);

impl Namesakes {
    pub fn of(catalog: &Catalog, instance: &Instance) -> Self {
        let mut by_name: BTreeMap<Name, Vec<Feed>> = BTreeMap::new();
        let is_removed = |feed: &&Feed| catalog.standing(feed.service) == Standing::Removed;
        for removed in instance.former.iter().rev().filter(is_removed) {
            let name = &catalog.entry(removed.service).id;
            let is_successor = |feed: &Feed| {
                catalog.entry(feed.service).id == *name
                    && instance.epochs.iter().any(|epoch| epoch.reads(feed.service))
            };
            let feeds = by_name.entry(name.clone()).or_default();
            feeds.extend(catalog.feeds(&removed.signal).filter(is_successor).chain([removed.clone()]));
        }
        Self(by_name)
    }

    /// The other feeds of a feed's name and signal. There may be duplicates.
    pub fn others(&self, catalog: &Catalog, feed: &Feed) -> Vec<Feed> {
        let all = self.0.get(&catalog.entry(feed.service).id).into_iter().flatten();
        all.filter(|other| other.service != feed.service && other.signal == feed.signal).cloned().collect()
    }
}

/// Whether, at this time or later, a plan of an instance has read an earlier service of this one's name.
pub(super) fn has_read_namesake(
    catalog: &Catalog,
    instance: &Instance,
    service: ServiceId,
    time: Timestamp,
) -> bool {
    let name = &catalog.entry(service).id;
    let mut namesakes = instance
        .former
        .iter()
        .filter(|feed| feed.service != service && catalog.entry(feed.service).id == *name);
    let epochs = instance.epochs.range(instance.epoch_at(time)..);
    namesakes.any(|feed| epochs.clone().any(|epoch| epoch.reads(feed.service)))
}
