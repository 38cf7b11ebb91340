//! The only writer of services and requests. It checks a change, stores it, and then hands it to the node.

mod impact;
mod modes;
mod onboarding;
mod requests;
mod selected;
mod services;

pub(crate) use modes::{end_modes, mode_end};
pub(crate) use onboarding::import;
pub(crate) use selected::Selected;

use std::sync::{Arc, Mutex, MutexGuard};

use eventloom_model::{BadInput, Name, Request};
use eventloom_runtime::request_warnings;
use eventloom_semantic::Registry;
use tokio::sync::Notify;

use crate::cluster::Gateway;
use crate::ingest::Routing;
use crate::worker::Driver;
use crate::{BrokenReader, Denied, lock};

/// Applies changes to services and requests. Its methods block, some for as long as a search takes.
pub(crate) struct Control {
    driver: Arc<Driver>,
    gateway: Option<Arc<Gateway>>,
    registry: Arc<Registry>,
    routing: Arc<Routing>,
    changing: Mutex<()>,
    reconfigured: Notify,
}

impl Control {
    pub fn new(
        driver: Arc<Driver>,
        gateway: Option<Arc<Gateway>>,
        registry: Arc<Registry>,
        routing: Arc<Routing>,
    ) -> Arc<Self> {
        Arc::new(Self {
            driver,
            gateway,
            registry,
            routing,
            changing: Mutex::default(),
            reconfigured: Notify::new(),
        })
    }

    /// The registry, for reading only.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// A request's warnings: one for each graph that it names and that is not loaded, and those of
    /// [`request_warnings`].
    pub fn warnings(&self, request: &Request) -> Vec<String> {
        let own = request_warnings(request, self.driver.core().node().catalog());
        [self.registry.reader().missing_graphs(request), own].concat()
    }

    /// No other thread changes services or requests while the guard lives.
    pub fn lock(&self) -> MutexGuard<'_, ()> {
        lock(&self.changing)
    }

    /// Waits until the services in use may have changed.
    pub async fn until_reconfigured(&self) {
        self.reconfigured.notified().await;
    }

    fn select(&self, selections: Vec<(Name, Name)>) -> Result<Selected, BadInput> {
        Selected::of(&self.registry, selections)
    }
}

pub(crate) fn require_none(broken: Vec<BrokenReader>) -> Result<(), Denied> {
    if broken.is_empty() { Ok(()) } else { Err(Denied::Breaks(broken)) }
}
