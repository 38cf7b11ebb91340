//! Reading the event log from its recent end.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use eventloom_model::{Duration, Reading, ServiceId, Timestamp};
use eventloom_runtime::Node;
use eventloom_storage::{Fact, Storage};

use crate::cluster::{Effort, Gateway};
use crate::durability::{Layouts, Listed, Shapes};
use crate::views::Readings;

/// A replay or a search reads no more than so much of the log. A replay takes no more than so many readings from it.
const REPLAYED_BYTES: u64 = 64 << 20;
const REPLAYED_READINGS: usize = 500_000;
/// In a cluster, each is a call to the broker.
const REPLAYED_ENTRIES: usize = 10_000;

/// Readings as they were found, and the latest time that any other can have, if there are others.
type Found = (Vec<(ServiceId, Reading)>, Option<Timestamp>);

impl Readings {
    pub fn latest(&self, name: &str, count: usize) -> Option<Vec<Arc<str>>> {
        let shown = self.layouts(name)?.and_then(|layouts| {
            let found = match &self.gateway {
                Some(gateway) => gateway.latest_readings(&layouts, count)?,
                None => self.latest_logged(name, &layouts, count)?,
            };
            Ok(found.iter().map(|listed| layouts.show(listed)).collect())
        });
        Some(
            shown
                .inspect_err(|error| tracing::error!(service = name, "cannot be read: {error}"))
                .unwrap_or_default(),
        )
    }

    /// From the node's memory where that has them all, since the log on disk has no index by service.
    fn latest_logged<'a>(
        &self,
        name: &str,
        layouts: &'a Layouts,
        count: usize,
    ) -> io::Result<Vec<Listed<'a>>> {
        let core = self.driver.core();
        let Some(id) = core.node().catalog().find(name) else { return Ok(Vec::new()) };
        let recent = core.node().status().recent_readings(id, count);
        let is_full = recent.len() == count;
        let since = recent.first().filter(|_| is_full).map_or(Timestamp::MIN, |reading| reading.time);
        let has_others = core.node().status().has_unlogged_readings(id, since)
            || layouts.was_renamed()
            || (layouts.has_changed() && !is_full);
        drop(core);
        let mut found =
            if has_others { search_log(self.driver.storage(), layouts, count)? } else { VecDeque::new() };
        found.make_contiguous().sort_by_key(|listed| listed.reading.time);
        let oldest = found.front().map_or(Timestamp::MAX, |listed| listed.reading.time);
        let earlier = recent.into_iter().rev().filter(|reading| reading.time < oldest);
        for reading in earlier.take(count - found.len()) {
            found.push_front(layouts.present(reading));
        }
        Ok(found.into())
    }

    /// The logged readings that another node's requests could use, over the `stretch` before the latest of
    /// them and in the order of their times. With them, whether the bounds let it have all of those.
    pub fn logged(&self, node: &Node, stretch: Duration) -> io::Result<(Vec<(ServiceId, Reading)>, bool)> {
        let (mut readings, cut) = match &self.gateway {
            Some(gateway) => self.found_in_journal(gateway, node)?,
            None => self.found_in_log(node)?,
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
        let effort = Effort { entries: REPLAYED_ENTRIES, bytes: REPLAYED_BYTES as usize };
        let is_all = gateway.look_back(&partitions, effort, |logged| {
            let id = catalog.find(logged.service).filter(|id| node.status().is_candidate(*id));
            let id = id.filter(|id| shapes.of(catalog, *id) == logged.shape);
            readings.extend(id.map(|id| (id, logged.reading.clone())));
            readings.len() < REPLAYED_READINGS
        })?;
        let oldest = readings.last().map_or(Timestamp::MAX, |(_, reading)| reading.time);
        Ok((readings, (!is_all).then_some(oldest)))
    }

    fn found_in_log(&self, node: &Node) -> io::Result<Found> {
        let (span, catalog, mut shapes) = (self.driver.storage().span(), node.catalog(), Shapes::default());
        let start = span.end.saturating_sub(REPLAYED_BYTES).max(span.start);
        let mut readings: VecDeque<(ServiceId, Reading)> = VecDeque::new();
        // What was not read, or was dropped, is taken to be no later than this.
        let mut cut = None;
        self.driver.storage().facts(start, |position, fact| {
            if let Fact::Reading(logged) = fact
                && let Some(id) = catalog.find(logged.service).filter(|id| node.status().is_candidate(*id))
                && shapes.of(catalog, id) == logged.shape
            {
                if readings.is_empty() && start > span.start {
                    cut = Some(logged.reading.time);
                } else if readings.len() == REPLAYED_READINGS {
                    cut = cut.max(readings.pop_front().map(|(_, dropped)| dropped.time));
                }
                readings.push_back((id, logged.reading.clone()));
            }
            position < span.end
        })?;
        Ok((readings.into(), cut.or((start > span.start).then_some(Timestamp::MAX))))
    }
}

/// The last `count` readings of a service in the recent part of the log, in the order of their arrival.
fn search_log<'a>(storage: &Storage, layouts: &'a Layouts, count: usize) -> io::Result<VecDeque<Listed<'a>>> {
    let (floor, mut found) = (storage.span().end.saturating_sub(REPLAYED_BYTES), VecDeque::new());
    for segment in storage.segments().into_iter().rev().take_while(|segment| segment.end > floor) {
        let (wanted, mut own) = (count - found.len(), VecDeque::new());
        if wanted == 0 {
            break;
        }
        storage.facts(segment.start, |position, fact| {
            if let Fact::Reading(logged) = fact
                && position <= segment.end
            {
                own.extend(layouts.find(&logged));
                own.drain(..own.len().saturating_sub(wanted));
            }
            position < segment.end
        })?;
        own.append(&mut found);
        found = own;
    }
    Ok(found)
}
