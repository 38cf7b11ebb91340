//! Read-only status of a node's services.

use std::collections::BTreeMap;

use eventloom_model::{
    Duration, Metrics, Name, Origin, QualityUpdate, Reading, ServiceId, Timestamp, Unit, Value,
};
use eventloom_planner::{Mode, Standing, would_bar};

use super::Status;
use crate::clearing::owner;
use crate::sources::progress::Import;
use crate::sources::quality::agreement_of;

pub struct ServiceStatus {
    pub last_reading: Option<Timestamp>,
    /// The share of its latest readings that agree with its equivalents'.
    pub agreement: Option<f64>,
    /// The requests that have it as a member, each with the instance's key.
    pub used_by: Vec<(Name, Option<Name>)>,
}

/// What a node knows of its services beyond their descriptions. It is quick to copy out.
pub struct CatalogSnapshot {
    pub(crate) units: Vec<((Name, Name), Unit)>,
    pub(crate) services: Vec<(Name, Mode, QualityUpdate)>,
}

impl<'a> Status<'a> {
    pub fn service(self, id: ServiceId) -> ServiceStatus {
        let users = self.cx.usage.holders(id).iter().map(|holder| &self.cx.instances[*holder]);
        let mut used_by: Vec<_> = users
            .map(|instance| {
                (
                    owner(&instance.request).map_or_else(|| instance.request.clone(), Name::from),
                    instance.key.clone(),
                )
            })
            .collect();
        used_by.sort();
        used_by.dedup();
        ServiceStatus {
            last_reading: self.last_reading(id),
            agreement: agreement_of(&self.cx.sources, &self.cx.catalog, id),
            used_by,
        }
    }

    /// `up`, `recovering`, `faulty`, `down` or `maintenance`.
    pub fn condition(self, id: ServiceId) -> &'static str {
        match self.cx.catalog.standing(id) {
            _ if self.cx.catalog.mode(id) == Mode::Maintenance => "maintenance",
            Standing::Down | Standing::Removed => "down",
            _ if self.cx.catalog.entry(id).faulty.contains(&true)
                || self.cx.catalog.outvoted(id).next().is_some()
                || self.cx.sources[id].has_useless_column() =>
            {
                "faulty"
            }
            Standing::Probation | Standing::Recovered => "recovering",
            Standing::Steady => "up",
        }
    }

    /// How many values and matches all logs hold together.
    pub fn logged(self) -> usize {
        self.cx.sources.iter().map(|source| source.log().size()).sum()
    }

    /// The request of each instance that has the service as a member.
    pub fn users(self, id: ServiceId) -> impl Iterator<Item = &'a str> {
        self.cx.users_of(id)
    }

    /// A service's id as users see it. The plan for a `clear when` pattern uses its request's name.
    pub fn public_id(self, id: ServiceId) -> String {
        let parts = self.cx.catalog.entry(id).id.split('/');
        parts.map(|part| owner(part).unwrap_or(part)).collect::<Vec<_>>().join("/")
    }

    /// The requests with an instance that is not `ok`, and that could use the service.
    pub fn awaited_by(self, id: ServiceId) -> Vec<Name> {
        let instances = self.cx.usage.watchers(id).iter().map(|watcher| &self.cx.instances[*watcher]);
        let troubled = instances.filter(|instance| instance.state() != crate::State::Ok);
        let names = troubled
            .map(|instance| owner(&instance.request).map_or_else(|| instance.request.clone(), Name::from));
        std::collections::BTreeSet::from_iter(names).into_iter().collect()
    }

    /// The request and the key of each instance that could use the service.
    pub fn candidate_of(self, id: ServiceId) -> impl Iterator<Item = (Name, Option<Name>)> + 'a {
        let instances = self.cx.usage.watchers(id).iter().map(|watcher| &self.cx.instances[*watcher]);
        instances.map(|instance| (instance.request.clone(), instance.key.clone()))
    }

    /// Whether any instance could use the service.
    pub fn is_candidate(self, id: ServiceId) -> bool {
        !self.cx.usage.watchers(id).is_empty()
    }

    /// Whether the connection that delivers its readings is down.
    pub fn is_cut_off(self, id: ServiceId) -> bool {
        self.cx.sources[id].health().is_cut_off()
    }

    pub fn last_reading(self, id: ServiceId) -> Option<Timestamp> {
        Some(self.cx.sources[id].latest()).filter(|time| *time != Timestamp::MIN)
    }

    /// The delay that nearly all its readings stay within, and the least delay. None until they are steady.
    pub fn delay(self, id: ServiceId) -> Option<(Duration, Duration)> {
        self.cx.sources[id].shown_delay()
    }

    /// The latest time for which some service's log can no longer detect duplicates.
    pub fn forgotten(self) -> Timestamp {
        self.cx.sources.forgotten()
    }

    /// Whether only the store can tell if a reading of this time is a duplicate.
    #[inline]
    pub fn has_forgotten(self, id: ServiceId, time: Timestamp) -> bool {
        !self.cx.sources[id].log().reaches(time)
    }

    /// The latest readings in a service's log, in time order.
    pub fn recent_readings(self, id: ServiceId, count: usize) -> Vec<Reading> {
        let log = self.cx.sources[id].log();
        // The log keeps each column apart. Several readings of one instant are told apart by their order.
        let mut rows: BTreeMap<(Timestamp, usize), Reading> = BTreeMap::new();
        for (column, series) in log.columns.iter().enumerate() {
            for (position, (time, value)) in series.entries.iter().enumerate().rev().take(count) {
                let blank = || Reading::at(*time, log.columns.iter().map(|_| Value::Unknown));
                let row = rows.entry((*time, position - series.position(*time))).or_insert_with(blank);
                row.values[column] = value.clone();
            }
        }
        let matches = log.matches.entries.iter().rev().map(|(_, found)| found.clone());
        let mut latest: Vec<_> = rows.into_values().rev().chain(matches).take(count).collect();
        latest.reverse();
        latest
    }

    /// Whether an import could now depend on a request that may use it, forming a cycle. It must then be registered
    /// again.
    pub fn could_feed_itself(self, id: ServiceId, import: Import) -> bool {
        let mut briefs = self
            .cx
            .usage
            .watchers(id)
            .union(self.cx.usage.holders(id))
            .map(|user| &self.cx.instances[*user].plan.brief);
        briefs.any(|brief| would_bar(&self.cx.catalog, id, import.bar(), brief))
    }

    pub fn catalog_snapshot(self) -> CatalogSnapshot {
        let services = self.cx.catalog.services().map(|(id, service)| {
            let known = &self.cx.catalog.entry(id).figures;
            let figures = Metrics::from_fn(|metric| {
                matches!(known[metric].origin, Origin::Reported | Origin::Measured)
                    .then_some(known[metric].value)
            });
            // A silence will show in the readings themselves.
            let status = self.cx.sources[id].health().down.then_some(eventloom_model::Status::Down);
            (
                service.id.clone(),
                self.cx.catalog.mode(id),
                QualityUpdate { figures, status, ..QualityUpdate::default() },
            )
        });
        let units = self.cx.catalog.units().map(|(signal, unit)| (signal.clone(), unit.clone()));
        CatalogSnapshot { units: units.collect(), services: services.collect() }
    }
}
