//! The router that rows are read with, and the lock that keeps a row from going to a stale service.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

use eventloom_connectors::Router;

use super::bindings::StoredBindings;
use crate::caller::Caller;
use crate::lock;
use crate::worker::Driver;

/// A router covers all services. It is built when a row needs it, so that a run of registrations builds one.
pub(crate) struct Routing {
    driver: Arc<Driver>,
    bindings: StoredBindings,
    routers: RwLock<Routers>,
}

/// By the streams that a token is limited to. There are no more of those than the configuration has tokens.
#[derive(Default)]
pub(crate) struct Routers(Mutex<HashMap<Option<Arc<[String]>>, LazyRouter>>);

type LazyRouter = Arc<OnceLock<Router>>;

/// No service comes, goes or changes while this lives.
pub(crate) type Held<'a> = RwLockReadGuard<'a, Routers>;
/// No row is routed while this lives.
pub(crate) type Stopped<'a> = RwLockWriteGuard<'a, Routers>;

/// Keep it from parsing rows until they are handed in.
pub(crate) struct HeldRouter<'a> {
    router: Router,
    _held: Held<'a>,
}

impl Routing {
    pub fn new(driver: Arc<Driver>) -> Arc<Self> {
        Arc::new(Self { bindings: StoredBindings::load(driver.clone()), driver, routers: RwLock::default() })
    }

    pub fn bindings(&self) -> &StoredBindings {
        &self.bindings
    }

    /// It lacks the services that the caller may not post to, so rows for those are refused in the same
    /// words as rows for a service that does not exist. The core must not be held.
    pub fn router(&self, caller: &Caller) -> HeldRouter<'_> {
        let build = || {
            let core = self.driver.core();
            let catalog = core.node().catalog();
            let router = Router::new(catalog.services().filter(|(_, one)| caller.may_use_service(&one.id)));
            router.with_synonyms(catalog.synonyms()).with_bindings(self.bindings.shared())
        };
        let held = self.hold();
        let streams = caller.streams().filter(|_| !caller.may_use("services/*"));
        let router = lock(&held.0).entry(streams).or_default().clone();
        HeldRouter { router: router.get_or_init(build).clone(), _held: held }
    }

    pub fn hold(&self) -> Held<'_> {
        self.routers.read().expect("no writer panics")
    }

    /// For a change to the services, after which the router is built anew.
    pub fn stop(&self) -> Stopped<'_> {
        let mut stopped = self.routers.write().expect("no reader panics");
        *stopped = Routers::default();
        stopped
    }
}

impl Deref for HeldRouter<'_> {
    type Target = Router;

    fn deref(&self) -> &Router {
        &self.router
    }
}
