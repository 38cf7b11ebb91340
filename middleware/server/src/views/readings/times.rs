//! When services have sent their readings.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::Arc;

use eventloom_model::{Name, Service, Timestamp, Value};
use eventloom_storage::{Logged, Order, Selection};

use crate::cluster::Effort;
use crate::views::{Period, Readings};

const WHOLE_JOURNAL: Effort = Effort { entries: usize::MAX, bytes: usize::MAX };

impl Readings {
    /// By service, the distinct times of its valid readings in a period and of the last before it, sorted.
    pub fn times(
        &self,
        services: &[Arc<Service>],
        period: &Period,
    ) -> io::Result<HashMap<Name, Vec<Timestamp>>> {
        // The one before the period comes first.
        let mut found: HashMap<_, _> =
            services.iter().map(|one| (one.id.clone(), vec![Timestamp::MIN])).collect();
        // A complex service's match needs no value.
        let complex: BTreeSet<_> =
            services.iter().filter(|one| one.observed().is_empty()).map(|one| &*one.id).collect();
        let delivers = |logged: &Logged| {
            logged.accepted
                && (logged.reading.values.iter().any(Value::is_known) || complex.contains(logged.service))
        };
        let mut note = |logged: &Logged| {
            let time = logged.reading.time;
            match found.get_mut(logged.service).filter(|_| delivers(logged) && time < period.end) {
                Some(times) if time < period.start => times[0] = times[0].max(time),
                Some(times) => times.push(time),
                None => {}
            }
            true
        };
        if let Some(gateway) = &self.gateway {
            let core = self.driver.core();
            let ids = services.iter().filter_map(|one| core.node().catalog().find(&one.id));
            let partitions = ids.map(|id| core.node().partition(id)).collect();
            drop(core);
            gateway.readings().look_back(&partitions, WHOLE_JOURNAL, note)?;
        } else {
            let (storage, mut names) =
                (self.driver.storage().folder()?, BTreeSet::from_iter(services.iter().map(|one| &*one.id)));
            // Read a little before the period, to find most services' last earlier reading.
            let limits = services.iter().filter_map(|one| one.lifetime()).map(|lifetime| lifetime.limit);
            let start = period.start - limits.max().unwrap_or_default();
            let selection = Selection { times: start..=period.end, ..Selection::ALL };
            storage.readings(&names, &selection, |stored| note(&stored.logged))?;
            names.retain(|name| found[*name][0] == Timestamp::MIN);
            let earlier = Selection {
                times: Timestamp::MIN..=start.previous(),
                order: Order::NewestFirst,
                ..Selection::ALL
            };
            let mut left = names.len();
            storage.readings(&names, &earlier, |stored| {
                if let Some(times) = found.get_mut(stored.logged.service).filter(|_| delivers(&stored.logged))
                {
                    left -= usize::from(times[0] == Timestamp::MIN);
                    times[0] = times[0].max(stored.logged.reading.time);
                }
                left > 0
            })?;
        }
        for times in found.values_mut() {
            times.retain(|time| *time != Timestamp::MIN);
            times.sort_unstable();
            times.dedup();
        }
        Ok(found)
    }
}
