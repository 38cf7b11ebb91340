//! The router that rows are read with, and the lock that keeps a row from going to a stale service.

use std::ops::Deref;
use std::sync::{OnceLock, RwLock, RwLockReadGuard, RwLockWriteGuard};

use eventloom_connectors::Router;

use crate::Driver;
use crate::caller::Caller;

/// A router covers all services. It is built when a row needs it, so that a run of registrations builds one.
#[derive(Default)]
pub(crate) struct Routing(RwLock<OnceLock<Router>>);

/// No service comes, goes or changes while this lives.
pub(crate) type Held<'a> = RwLockReadGuard<'a, OnceLock<Router>>;
/// No row is routed while this lives.
pub(crate) type Stopped<'a> = RwLockWriteGuard<'a, OnceLock<Router>>;

/// Keep it from parsing rows until they are handed in.
pub(crate) struct HeldRouter<'a> {
    router: Router,
    _held: Held<'a>,
}

impl Routing {
    pub fn hold(&self) -> Held<'_> {
        self.0.read().expect("no writer panics")
    }

    /// For a change to the services, after which the router is built anew.
    pub fn stop(&self) -> Stopped<'_> {
        let mut stopped = self.0.write().expect("no reader panics");
        stopped.take();
        stopped
    }
}

impl Deref for HeldRouter<'_> {
    type Target = Router;

    fn deref(&self) -> &Router {
        &self.router
    }
}

impl Driver {
    /// It lacks the services that the caller may not post to, so rows for those are refused in the same
    /// words as rows for a service that does not exist. The core must not be held.
    pub(crate) fn router(&self, caller: &Caller) -> HeldRouter<'_> {
        let bindings = &self.inputs().bindings;
        let build = || {
            let core = self.core();
            let catalog = core.node.catalog();
            let router = Router::new(catalog.services().filter(|(_, one)| caller.may_use_service(&one.id)));
            router.with_synonyms(catalog.synonyms()).with_bindings(bindings.shared())
        };
        let held = self.routing.hold();
        let router = if caller.may_use("services/*") { held.get_or_init(build).clone() } else { build() };
        HeldRouter { router, _held: held }
    }
}
