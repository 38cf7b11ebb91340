//! The latest readings: of one service for a client, and of many for a trial.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use eventloom_model::{Duration, Reading, ServiceId, Timestamp};
use eventloom_runtime::Node;
use eventloom_storage::{Order, Selection, Storage, Stored};

use crate::cluster::{Effort, Gateway};
use crate::durability::{Layouts, Listed, Shapes};
use crate::views::Readings;

/// The most readings that a replay uses.
const REPLAYED_READINGS: usize = 500_000;
/// The most of a cluster's journal that a replay reads. Each entry costs a call to the broker.
const REPLAY_EFFORT: Effort = Effort { entries: 10_000, bytes: 64 << 20 };
/// The most readings that the search for a service's latest readings fetches at a time.
const LARGEST_STEP: usize = 50_000;

const NEWEST_FIRST: Selection = Selection { order: Order::NewestFirst, ..Selection::ALL };

/// The readings found and, if there are others, the latest time that any of those can have.
type Found = (Vec<(ServiceId, Reading)>, Option<Timestamp>);

impl Readings {
    pub fn latest(&self, name: &str, count: usize) -> Option<Vec<Arc<str>>> {
        let shown = self.layouts(name)?.and_then(|layouts| {
            let found = match &self.gateway {
                Some(gateway) => gateway.readings().latest(&layouts, count)?,
                None => latest_stored(self.driver.storage().folder()?, &layouts, count)?,
            };
            Ok(found.iter().map(|listed| layouts.show(listed)).collect())
        });
        Some(
            shown
                .inspect_err(|error| tracing::error!(service = name, "cannot be read: {error}"))
                .unwrap_or_default(),
        )
    }

    /// Returns the logged readings that another node's requests could use, sorted by time, over the `stretch` before
    /// the latest of them. Also returns whether the limits allowed all of them to be read.
    pub fn logged(&self, node: &Node, stretch: Duration) -> io::Result<(Vec<(ServiceId, Reading)>, bool)> {
        let (mut readings, cut) = match &self.gateway {
            Some(gateway) => self.found_in_journal(gateway, node)?,
            None => found_in_history(self.driver.storage().folder()?, node, stretch)?,
        };
        let from = readings.iter().map(|(_, reading)| reading.time).max().unwrap_or(Timestamp::MIN) - stretch;
        readings.retain(|(_, reading)| reading.time >= from);
        readings.sort_by_key(|(_, reading)| reading.time);
        Ok((readings, cut.is_none_or(|cut| cut < from)))
    }

    fn found_in_journal(&self, gateway: &Gateway, node: &Node) -> io::Result<Found> {
        let (catalog, mut shapes, mut readings) = (node.catalog(), Shapes::default(), Vec::new());
        let candidates = catalog.services().filter(|(id, _)| node.status().is_candidate(*id));
        let core = self.driver.core();
        let own = candidates.filter_map(|(_, one)| core.node().catalog().find(&one.id));
        let partitions = own.map(|id| core.node().partition(id)).collect();
        drop(core);
        let is_all = gateway.readings().look_back(&partitions, REPLAY_EFFORT, |logged| {
            let id = catalog.find(logged.service).filter(|id| node.status().is_candidate(*id));
            let id = id.filter(|id| shapes.of(catalog, *id) == logged.shape);
            readings.extend(id.map(|id| (id, logged.reading.clone())));
            readings.len() < REPLAYED_READINGS
        })?;
        let oldest = readings.last().map_or(Timestamp::MAX, |(_, reading)| reading.time);
        Ok((readings, (!is_all).then_some(oldest)))
    }
}

fn found_in_history(storage: &Storage, node: &Node, stretch: Duration) -> io::Result<Found> {
    let (catalog, mut shapes) = (node.catalog(), Shapes::default());
    let candidates = catalog.services().filter(|(id, _)| node.status().is_candidate(*id));
    let candidates: BTreeMap<&str, _> =
        candidates.map(|(id, service)| (&*service.id, (id, shapes.of(catalog, id)))).collect();
    let services = candidates.keys().copied().collect();
    let usable = |Stored { logged, .. }: Stored| {
        let (id, shape) = candidates[logged.service];
        (shape == logged.shape).then(|| (id, logged.reading.clone()))
    };
    // The latest timestamp is no earlier than that of the last reading to arrive.
    let mut last = None;
    storage.readings(&services, &NEWEST_FIRST, |stored| {
        last = usable(stored);
        last.is_none()
    })?;
    let Some((_, last)) = last else { return Ok((Vec::new(), None)) };
    let selection = Selection { times: last.time - stretch..=Timestamp::MAX, ..NEWEST_FIRST };
    let mut readings = Vec::new();
    storage.readings(&services, &selection, |stored| {
        readings.extend(usable(stored));
        readings.len() <= REPLAYED_READINGS
    })?;
    // Assume that unread readings are no later than the first one that is dropped here.
    let cut = readings.drain(readings.len().min(REPLAYED_READINGS)..).next().map(|(_, reading)| reading.time);
    readings.reverse();
    Ok((readings, cut))
}

/// The `count` readings of a service with the latest times, sorted by time and then by arrival.
fn latest_stored<'a>(storage: &Storage, layouts: &'a Layouts, count: usize) -> io::Result<Vec<Listed<'a>>> {
    let (mut selection, mut step, mut found) = (NEWEST_FIRST, count, Vec::<Listed>::new());
    while step > 0 {
        let (wanted, mut oldest) = (found.len() + step, 0);
        storage.readings(&[layouts.service()].into(), &selection, |stored| {
            found.extend(layouts.find(&stored.logged));
            oldest = stored.cursor;
            found.len() < wanted
        })?;
        step = if found.len() < wanted { 0 } else { (step * 4).min(LARGEST_STEP) };
        found.sort_by_key(|listed| std::cmp::Reverse(listed.reading.time));
        found.truncate(count);
        // A reading that arrived before these can displace one only if it has a later time.
        let since = found.last().map_or(Timestamp::MIN, |listed| listed.reading.time.next());
        selection =
            Selection { cursors: 0..=oldest.saturating_sub(1), times: since..=Timestamp::MAX, ..selection };
    }
    found.reverse();
    Ok(found)
}
