//! Runs the node's history jobs, with the readings and marks that they need from the store.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use eventloom_model::Timestamp;
use eventloom_runtime::{HistoryJob, LogLoad, Mark, MarkLoad};
use eventloom_storage::{Fact, Given, Logged};

use super::{Driver, LocalStore};
use crate::block_in_place;
use crate::durability::shape;

/// A job, with the position in a cluster's journal that its node had reached.
pub(crate) type Placed = (u64, HistoryJob);

/// What some jobs want from the store, so that one pass serves them all.
#[derive(Default)]
pub(crate) struct Loads<'a> {
    /// By service.
    logs: BTreeMap<String, Vec<WantedLog<'a>>>,
    /// By request and key.
    marks: BTreeMap<String, BTreeMap<Option<String>, Vec<&'a mut MarkLoad>>>,
}

pub(crate) struct WantedLog<'a> {
    pub shape: u32,
    /// That of its job.
    pub position: u64,
    pub load: &'a mut LogLoad,
}

fn hull(ranges: impl Iterator<Item = RangeInclusive<Timestamp>>) -> Option<RangeInclusive<Timestamp>> {
    ranges.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()))
}

pub(crate) fn mark(given: &Given) -> Mark {
    Mark { end: given.end, row: given.row, revision: given.revision, digest: given.digest }
}

impl<'a> Loads<'a> {
    pub fn of(jobs: &'a mut [Placed]) -> Self {
        let mut own = Self::default();
        for (position, job) in jobs {
            let (logs, marks) = job.loads();
            for load in logs {
                let (name, shape) = (load.service().id.to_string(), shape(load.service()));
                own.logs.entry(name).or_default().push(WantedLog { shape, position: *position, load });
            }
            if let Some(load) = marks {
                let by_key = own.marks.entry(load.request.to_string()).or_default();
                by_key.entry(load.key.as_deref().map(Into::into)).or_default().push(load);
            }
        }
        own
    }

    pub fn logs(&mut self) -> impl Iterator<Item = &mut WantedLog<'a>> {
        self.logs.values_mut().flatten()
    }

    /// The requested logs that a stored reading belongs to.
    pub fn logs_of(&mut self, logged: &Logged) -> impl Iterator<Item = &mut WantedLog<'a>> {
        let shape = logged.shape;
        self.logs.get_mut(logged.service).into_iter().flatten().filter(move |wanted| wanted.shape == shape)
    }

    pub fn times(&self) -> Option<RangeInclusive<Timestamp>> {
        hull(self.logs.values().flatten().map(|wanted| wanted.load.times()))
    }

    /// The range of end times of the matches whose marks are needed.
    pub fn ends(&self) -> Option<RangeInclusive<Timestamp>> {
        hull(self.marks.values().flat_map(BTreeMap::values).flatten().map(|load| load.ends.clone()))
    }

    /// Takes a mark, or the deletion of a request.
    pub fn add_fact(&mut self, fact: Fact) {
        match fact {
            Fact::Given(given) => {
                let by_key = self.marks.get_mut(given.request);
                let loads = by_key.and_then(|by_key| by_key.get_mut(&given.key.map(Into::into)));
                loads.into_iter().flatten().for_each(|load| load.add(mark(&given)));
            }
            Fact::Deleted { request } => {
                let loads = self.marks.get_mut(request).into_iter().flat_map(BTreeMap::values_mut);
                loads.flatten().for_each(|load| load.clear());
            }
            Fact::Arrival(_) | Fact::Interleaving(_) | Fact::Reading(_) => {}
        }
    }

    /// Loads the data from a single server's store.
    fn read(&mut self, store: &dyn LocalStore) -> io::Result<()> {
        if let Some(times) = self.times() {
            let names: Vec<_> = self.logs.keys().cloned().collect();
            let services: BTreeSet<_> = names.iter().map(String::as_str).collect();
            store.readings(&services, times, &mut |arrival, logged| {
                self.logs_of(&logged)
                    .for_each(|wanted| wanted.load.add(arrival, logged.reading, logged.places));
            })?;
            // Afterwards, since retention may have gone on meanwhile.
            for wanted in self.logs() {
                store.note_dropped(wanted.load, wanted.shape)?;
            }
        }
        self.ends().map_or(Ok(()), |ends| store.marks(ends, &mut |fact| self.add_fact(fact)))
    }
}

/// Runs jobs whose data has been loaded, or has failed to load, and passes their answers to the node.
pub(crate) fn finish(driver: &Driver, jobs: Vec<Placed>, loaded: io::Result<()>) {
    for (_, job) in jobs {
        let answer = match &loaded {
            Err(error) if job.has_loads() => job.failure(&error.to_string()),
            _ => {
                let failure = job.failure("the server had an internal error; see its log");
                catch_unwind(AssertUnwindSafe(|| job.run())).unwrap_or(failure)
            }
        };
        driver.drive(|core, now| core.node_mut().handle_history(now, answer));
    }
}

/// Runs a single server's history jobs, in a loop.
pub(crate) async fn run_history_jobs(driver: Arc<Driver>) {
    loop {
        driver.until_history_jobs().await;
        while let Some((mut jobs, receipt)) = block_in_place(|| driver.core().take_history_jobs()) {
            let stored = match receipt {
                Some(receipt) => receipt.stored().await.map_err(|why| io::Error::other(why.to_string())),
                None => Ok(()),
            };
            block_in_place(|| {
                let loaded = stored.and_then(|()| Loads::of(&mut jobs).read(driver.storage()));
                finish(&driver, jobs, loaded);
            });
        }
    }
}
