//! Readings on their way into the event log, and out of it as a stream.

use std::io;

use eventloom_model::{Reading, Service, ServiceId, Timestamp};
use eventloom_planner::Catalog;
use eventloom_runtime::{Fate, Rejection};
use eventloom_storage::{Fact, Logged};

use crate::cluster::Sought;
use crate::driver::Core;
use crate::{Driver, Page, wire};

/// By service number. A service that delivers something else gets a new number.
#[derive(Default)]
pub(crate) struct Shapes(Vec<Option<u32>>);

/// A checksum of what a service's columns mean. Readings of another shape are not this service's.
fn shape(service: &Service) -> u32 {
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

impl Shapes {
    #[inline]
    pub fn of(&mut self, catalog: &Catalog, id: ServiceId) -> u32 {
        if self.0.len() <= id.index() {
            self.0.resize(id.index() + 1, None);
        }
        *self.0[id.index()].get_or_insert_with(|| catalog.entry(id).service.as_deref().map_or(0, shape))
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
    pub(super) fn seek(&self, name: &str) -> Option<Sought> {
        let core = self.core();
        let id = core.node.catalog().find(name)?;
        let service = core.node.catalog().entry(id).service.clone()?;
        Some(Sought { shape: shape(&service), service, partition: core.node.partition(id) })
    }

    /// A cursor is a position in the log, so `missed` can only be 1, for "perhaps some".
    pub(super) fn readings(&self, name: &str, after: u64, limit: usize) -> Option<io::Result<Page>> {
        let sought = self.seek(name)?;
        if let Some(gateway) = self.gateway() {
            return Some(gateway.readings(&sought, after, limit));
        }
        let Sought { service, shape, .. } = sought;
        let (span, columns) = (self.storage.span(), service.columns());
        let start = after.clamp(span.start, span.end);
        let mut page = Page { entries: Vec::new(), next: start, missed: u64::from(after < span.start) };
        if limit == 0 || start == span.end {
            return Some(Ok(page));
        }
        let scanned = self.storage.facts(start, |position, fact| {
            if let Fact::Reading(logged) = fact
                && (logged.service, logged.shape, logged.accepted) == (&*service.id, shape, true)
            {
                page.entries.push((position, wire::reading(&service, &columns, logged.reading).into()));
            }
            page.next = position;
            page.entries.len() < limit
        });
        if page.entries.len() < limit {
            page.next = page.next.max(span.end);
        }
        Some(scanned.map(|()| page))
    }
}
