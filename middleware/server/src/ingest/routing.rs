//! The routers that rows are read with, kept in sync with the node's services without making readers wait.
//!
//! A reader takes a copy of the current router. Only a service that is removed or reshaped makes that copy wrong, so a
//! writer first pauses those services: it waits for the readers from before, and later readers wait for it only if they
//! have a row for one of them.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};

use eventloom_connectors::Router;
use eventloom_model::{Name, ServiceId};
use eventloom_planner::Changes;

use super::bindings::StoredBindings;
use crate::caller::Caller;
use crate::worker::Driver;
use crate::{block_in_place, lock};

/// The streams that a token is limited to. There are no more of those than the configuration has tokens.
type Limit = Option<Arc<[String]>>;

pub(crate) struct Routing {
    driver: Arc<Driver>,
    bindings: StoredBindings,
    current: Mutex<Current>,
    /// Held while a router is built or brought up to date.
    building: Mutex<()>,
}

struct Current {
    /// Each router, with a caller that has its limit.
    routers: HashMap<Limit, (Caller, Router)>,
    paused: Option<Arc<Paused>>,
    /// Each reader has a clone of the sender, so the receiver learns when all are done.
    readers: (Sender<Infallible>, Receiver<Infallible>),
}

pub(crate) struct Paused {
    services: HashSet<ServiceId>,
    ended: OnceLock<()>,
}

/// A pause of some services, which ends when it is dropped.
pub(crate) struct Pause<'a>(&'a Routing);

/// A reader's guard. While it lives, only paused services can be removed or reshaped.
pub(crate) struct Hold {
    paused: Option<Arc<Paused>>,
    _reader: Sender<Infallible>,
}

impl Hold {
    /// An error if one of the services is paused. Drop the hold before waiting for that.
    pub fn check(&self, services: impl IntoIterator<Item = ServiceId>) -> Result<(), Arc<Paused>> {
        match &self.paused {
            Some(paused) if services.into_iter().any(|id| paused.services.contains(&id)) => {
                Err(paused.clone())
            }
            _ => Ok(()),
        }
    }
}

impl Paused {
    pub fn wait(&self) {
        block_in_place(|| self.ended.wait());
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        if let Some(paused) = lock(&self.0.current).paused.take() {
            _ = paused.ended.set(());
        }
    }
}

impl Current {
    fn hold(&self) -> Hold {
        Hold { paused: self.paused.clone(), _reader: self.readers.0.clone() }
    }
}

impl Routing {
    /// It has no router yet.
    pub fn new(driver: Arc<Driver>) -> Arc<Self> {
        let current = Mutex::new(Current { routers: HashMap::new(), paused: None, readers: channel() });
        Arc::new(Self {
            bindings: StoredBindings::load(driver.clone()),
            driver,
            current,
            building: Mutex::default(),
        })
    }

    pub fn bindings(&self) -> &StoredBindings {
        &self.bindings
    }

    pub fn hold(&self) -> Hold {
        lock(&self.current).hold()
    }

    /// Waits until the pause that is under way, if any, has ended.
    pub fn wait_for_pause(&self) {
        let paused = lock(&self.current).paused.clone();
        if let Some(paused) = paused {
            paused.wait();
        }
    }

    /// Returns a caller's router, which lacks the services that the caller may not post to, so rows for those are
    /// refused in the same words as rows for a service that does not exist. The core must not be held.
    pub fn router(&self, caller: &Caller) -> (Router, Hold) {
        let limit = caller.streams().filter(|_| !caller.may_use("services/*"));
        let existing = || {
            let current = lock(&self.current);
            current.routers.get(&limit).map(|(_, router)| (router.clone(), current.hold()))
        };
        let build = || {
            let _building = lock(&self.building);
            if existing().is_none() {
                let router = self.build(caller);
                lock(&self.current).routers.insert(limit.clone(), (caller.clone(), router));
            }
            existing().expect("no router is ever dropped")
        };
        existing().unwrap_or_else(|| block_in_place(build))
    }

    /// Calls `hand_in` to route rows and pass them to the node. If it finds a service paused, it runs again afterwards.
    pub fn route<T>(
        &self,
        caller: &Caller,
        mut hand_in: impl FnMut(&Router, &Hold) -> Result<T, Arc<Paused>>,
    ) -> T {
        loop {
            let (router, hold) = self.router(caller);
            let outcome = hand_in(&router, &hold);
            drop(hold);
            match outcome {
                Ok(result) => return result,
                Err(paused) => paused.wait(),
            }
        }
    }

    /// Pauses services. Once this returns, no rows for them reach the node. There is one pause at a time.
    pub fn pause(&self, services: HashSet<ServiceId>) -> Pause<'_> {
        if !services.is_empty() {
            let mut current = lock(&self.current);
            current.paused = Some(Arc::new(Paused { services, ended: OnceLock::new() }));
            let (_, earlier) = std::mem::replace(&mut current.readers, channel());
            drop(current);
            _ = earlier.recv();
        }
        Pause(self)
    }

    /// Updates the routers with changes that the node has applied.
    pub fn update(&self, changes: &[Changes]) {
        let _building = lock(&self.building);
        let mut routers = lock(&self.current).routers.clone();
        for (caller, router) in routers.values_mut() {
            if changes.iter().any(|one| one.scope.is_none()) {
                *router = self.build(caller);
            } else {
                changes.iter().for_each(|one| self.amend(router, caller, one));
            }
        }
        // The old ones are freed without the lock.
        std::mem::swap(&mut lock(&self.current).routers, &mut routers);
    }

    fn amend(&self, router: &mut Router, caller: &Caller, changes: &Changes) {
        let core = self.driver.core();
        let catalog = core.node().catalog();
        let removed: Vec<_> = changes.removed.iter().map(|id| catalog.entry(*id).id.clone()).collect();
        let written = changes.added.iter().chain(&changes.edited);
        let written: Vec<_> =
            written.filter_map(|id| Some((*id, catalog.entry(*id).service.clone()?))).collect();
        if let Some(scope) = &changes.scope {
            router.update_synonyms(scope.names(), catalog.synonyms_in(scope));
        }
        drop(core);
        for name in removed {
            router.remove(&name);
        }
        for (id, service) in written.iter().filter(|(_, service)| caller.may_use_service(&service.id)) {
            router.insert(*id, service);
        }
    }

    fn build(&self, caller: &Caller) -> Router {
        let mut services = Vec::new();
        self.driver.scan_services(|_, id, service| services.push((id, service.clone())));
        let copied = |(name, chosen): (&Name, &Name)| (name.clone(), chosen.clone());
        let synonyms: Vec<_> = self.driver.core().node().catalog().synonyms().map(copied).collect();
        let visible = services.iter().filter(|(_, service)| caller.may_use_service(&service.id));
        Router::new(visible.map(|(id, service)| (*id, &**service)))
            .with_synonyms(synonyms.iter().map(|(name, chosen)| (name, chosen)))
            .with_bindings(self.bindings.shared())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::clock::Clock;
    use crate::parts::Parts;

    #[test]
    fn a_pause_waits_for_earlier_readers_and_holds_up_only_its_own_services() {
        let config = Config::default();
        let storage = eventloom_storage::Storage::scratch(config.storage.limits()).unwrap();
        let routing =
            Parts::recover(Arc::new(storage), &config, None, Clock::new(None), None).unwrap().routing;
        let (paused, other, order) = (ServiceId(0), ServiceId(1), Mutex::new(Vec::new()));
        let earlier = routing.hold();
        std::thread::scope(|threads| {
            let writer = threads.spawn(|| {
                let _pause = routing.pause([paused].into());
                lock(&order).push("paused");
            });
            while routing.hold().check([paused]).is_ok() && !writer.is_finished() {
                std::thread::yield_now();
            }
            let later = routing.hold();
            assert!(later.check([other]).is_ok() && earlier.check([paused]).is_ok());
            let pause = later.check([other, paused]).expect_err("the pause is under way");
            lock(&order).push("handed in");
            drop(earlier);
            pause.wait();
        });
        assert_eq!(*lock(&order), ["handed in", "paused"]);
        assert!(routing.hold().check([paused]).is_ok());
    }
}
