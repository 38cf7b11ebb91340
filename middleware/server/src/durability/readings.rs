//! Readings on their way into the event log, and out of it as a stream.

use std::io;
use std::sync::Arc;

use eventloom_model::{Reading, Service, ServiceId, Timestamp};
use eventloom_planner::Catalog;
use eventloom_runtime::{Fate, Rejection};
use eventloom_storage::{Fact, Logged};

use super::{Layout, Layouts};
use crate::driver::Core;
use crate::{Driver, Page};

/// By service number. A service that delivers something else gets a new number.
#[derive(Default)]
pub(crate) struct Shapes {
    shapes: Vec<Option<u32>>,
    /// Each with the description that it is of, since a service keeps its number when a field is renamed.
    namings: Vec<Option<(Arc<Service>, u32)>>,
}

/// A checksum of what a service's columns mean. Readings of another shape are listed, but not evaluated.
pub(super) fn shape(service: &Service) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let mut add = |text: &str| [text.as_bytes(), &[0]].into_iter().for_each(|bytes| hasher.update(bytes));
    for observed in service.observed() {
        [&observed.property, &observed.feature].into_iter().for_each(|name| add(name));
        add(observed.unit.as_ref().map_or("", |unit| unit.code()));
    }
    if service.observed().is_empty() {
        service.columns().iter().for_each(|label| add(label));
    }
    hasher.finalize()
}

/// A checksum of what a service's columns are called, in three bytes. Never zero.
pub(super) fn naming(service: &Service) -> u32 {
    (crc32fast::hash(service.columns().join("\0").as_bytes()) >> 8).max(1)
}

impl Shapes {
    #[inline]
    pub fn naming(&mut self, catalog: &Catalog, id: ServiceId) -> u32 {
        let Some(service) = &catalog.entry(id).service else { return 0 };
        if self.namings.len() <= id.index() {
            self.namings.resize(id.index() + 1, None);
        }
        let known = &mut self.namings[id.index()];
        known.take_if(|(described, _)| !Arc::ptr_eq(described, service));
        known.get_or_insert_with(|| (service.clone(), naming(service))).1
    }

    #[inline]
    pub fn of(&mut self, catalog: &Catalog, id: ServiceId) -> u32 {
        if self.shapes.len() <= id.index() {
            self.shapes.resize(id.index() + 1, None);
        }
        *self.shapes[id.index()].get_or_insert_with(|| catalog.entry(id).service.as_deref().map_or(0, shape))
    }
}

impl Core {
    /// Hands readings to the node, and logs those that leave a trace in it. `count` sees each one's fate.
    pub(crate) fn take_readings<T>(
        &mut self,
        now: Timestamp,
        rows: Vec<(ServiceId, Reading, T)>,
        mut count: impl FnMut(&Fate, T),
    ) {
        let mut arrival = Some(Fact::Arrival(now));
        self.node.begin_batch();
        if self.node.assignment().is_some() {
            // They come from the log.
            return rows.into_iter().for_each(|(id, reading, origin)| {
                count(&self.node.handle_reading(now, id, reading), origin)
            });
        }
        for (id, reading, origin) in rows {
            let (fate, places) = self.node.handle_stored_reading(now, id, reading.clone());
            let (accepted, timer) = (fate == Fate::Accepted, self.node.time_reading());
            if accepted || matches!(&fate, Fate::SetAside(why) if matches!(**why, Rejection::Fault { .. })) {
                let (catalog, batch) = (self.node.catalog(), self.pending.batch());
                let (service, shape) = (&catalog.entry(id).id, self.shapes.of(catalog, id));
                arrival.take().into_iter().for_each(|arrival| batch.note(arrival));
                batch.note(Fact::Reading(Logged {
                    service,
                    shape,
                    naming: self.shapes.naming(catalog, id),
                    accepted,
                    reading: &reading,
                    places: &places,
                }));
            }
            count(&fate, origin);
            self.node.handle_timer(timer);
        }
    }
}

impl Driver {
    /// None if there is no such service.
    pub(super) fn layouts(&self, name: &str) -> Option<io::Result<Layouts>> {
        let core = self.core();
        let id = core.node.catalog().find(name)?;
        let service = core.node.catalog().entry(id).service.clone()?;
        let partition = core.node.assignment().map(|_| core.node.partition(id));
        drop(core);
        Some(Layouts::load(&self.storage, service.id.clone(), Layout::of(&service, partition)))
    }

    /// A cursor is a position in the log, so `missed` can only be 1, for "perhaps some".
    pub(super) fn readings(&self, name: &str, after: u64, limit: usize) -> Option<io::Result<Page>> {
        Some(self.layouts(name)?.and_then(|layouts| match self.gateway() {
            Some(gateway) => gateway.readings(&layouts, after, limit),
            None => self.logged_readings(&layouts, after, limit),
        }))
    }

    fn logged_readings(&self, layouts: &Layouts, after: u64, limit: usize) -> io::Result<Page> {
        let span = self.storage.span();
        let start = after.clamp(span.start, span.end);
        let mut page = Page { entries: Vec::new(), next: start, missed: u64::from(after < span.start) };
        if limit == 0 || start == span.end {
            return Ok(page);
        }
        let scanned = self.storage.facts(start, |position, fact| {
            if let Fact::Reading(logged) = fact
                && let Some(listed) = layouts.find(&logged)
            {
                page.entries.push((position, layouts.show(&listed)));
            }
            page.next = position;
            page.entries.len() < limit
        });
        if page.entries.len() < limit {
            page.next = page.next.max(span.end);
        }
        scanned.map(|()| page)
    }
}
