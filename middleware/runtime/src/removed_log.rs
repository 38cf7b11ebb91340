//! The log of a removed service, for as long as some instance's windows or former plans rest on it.
//!
//! After a restart, nothing would tell what its stored readings meant or which of them counted. But its
//! log never changes again, so that is stored once, as it is.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use eventloom_model::{Descriptions, Name, Observed, Offer, Service, ServiceId, Timestamp};
use rustc_hash::FxBuildHasher;

use crate::forwarding::Past;
use crate::log::Series;
use crate::node::Node;
use crate::source::Source;

#[derive(Clone)]
pub struct RemovedLog {
    /// Tells it from the other services that have had its name.
    pub mark: u64,
    pub service: Name,
    /// Of what it observed, only the property, the feature and the unit matter.
    pub columns: Vec<(Observed, Past)>,
    pub absences: VecDeque<Range<Timestamp>>,
}

impl Node {
    /// Those with a mark that a checkpoint has just given, and the number that their service had.
    pub fn removed_log(&self, mark: u64) -> (ServiceId, RemovedLog) {
        let id = self.removed[&mark];
        let (entry, source) = (self.catalog.entry(id), &self.sources[id.index()]);
        let observed = entry.service.iter().flat_map(|service| service.observed()).cloned();
        let pasts = (source.log.columns.iter())
            .map(|series| Past { dropped: series.dropped, values: series.entries.iter().cloned().collect() });
        let (columns, absences) = (observed.zip(pasts).collect(), source.absences.clone());
        (id, RemovedLog { mark, service: entry.id.clone(), columns, absences })
    }

    /// For services that have just been removed. Sorted.
    pub(crate) fn mark_removed(&mut self, services: &[ServiceId]) {
        if services.is_empty() {
            return;
        }
        for &id in services {
            let source = &self.sources[id.index()];
            // A cluster's workers may have kept more or less of it.
            let kept: Vec<_> =
                source.log.columns.iter().map(|one| (one.dropped.0, one.entries.len())).collect();
            let mark =
                FxBuildHasher.hash_one((&self.catalog.entry(id).id, self.now.0, source.latest.0, kept));
            self.stale.instances.extend(&source.readers);
            self.set_mark(id, mark);
        }
        for id in self.all_instances() {
            if self.instances[id].former.iter().any(|feed| services.binary_search(&feed.service).is_ok()) {
                self.stale.instances.insert(id);
            }
        }
    }

    fn set_mark(&mut self, id: ServiceId, mark: u64) {
        self.sources[id.index()].mark = Some(mark);
        self.removed.insert(mark, id);
    }

    /// For a new node: registers these descriptions, as if those services had been removed before.
    pub(crate) fn describe_after(&mut self, removed_log: Vec<RemovedLog>, descriptions: &Descriptions) {
        let mut pasts = Vec::new();
        for RemovedLog { mark, service, columns, absences } in removed_log {
            let (observed, past): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
            let service = Service::new(&service, Offer::Readings(observed));
            self.sources
                .push(Source { absences, ..Source::new(Some(&service), self.least_retention(), self.now) });
            let id =
                self.catalog.describe(&Descriptions { services: vec![service], ..Default::default() }).added
                    [0];
            self.catalog.describe(&Descriptions::default());
            self.engine.name_service(id, self.catalog.entry(id).id.clone());
            self.place_source(id);
            self.set_mark(id, mark);
            pasts.push((id, past));
        }
        // This empties the logs of removed services, since no instance needs any yet.
        self.handle_descriptions(self.now, descriptions);
        for (id, past) in pasts {
            let source = &mut self.sources[id.index()];
            source.log.columns = past.into_iter().map(|one| Series::of(one.dropped, one.values)).collect();
            source.latest = source.log.last();
        }
    }
}
