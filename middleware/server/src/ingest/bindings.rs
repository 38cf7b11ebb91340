//! Stores the bindings that services' first readings have established, so that they hold after a restart and on every
//! gateway.

use std::sync::Arc;

use eventloom_connectors::Bindings;
use eventloom_model::Name;
use serde_json::{Value, json};

use crate::worker::Driver;

pub(crate) const BINDINGS: &str = "input_bindings";

pub(crate) struct StoredBindings {
    driver: Arc<Driver>,
    bindings: Bindings,
}

impl StoredBindings {
    pub fn load(driver: Arc<Driver>) -> Self {
        let stored = Self { driver, bindings: Bindings::default() };
        stored
            .driver
            .kept(BINDINGS)
            .into_iter()
            .for_each(|(service, json)| stored.follow(&service, Some(json)));
        stored
    }

    pub fn shared(&self) -> Bindings {
        self.bindings.clone()
    }

    /// Applies a document that was stored or, with None, deleted.
    pub fn follow(&self, service: &str, json: Option<Value>) {
        self.bindings.restore(service, json.and_then(|json| serde_json::from_value(json).ok()));
    }

    /// Stores the new bindings. Call it before storing the readings that made them, so that those never reach the disk
    /// alone.
    pub fn store_new(&self) {
        let changed = self.bindings.take_changed();
        if !changed.is_empty() {
            self.driver.drive(|core, _| {
                changed.iter().for_each(|(service, bound)| core.keep(BINDINGS, service, Some(&json!(bound))));
            });
        }
    }

    pub fn forget(&self, removed: &[Name]) {
        for service in removed.iter().filter(|service| self.bindings.restore(service, None)) {
            self.driver.drive(|core, _| core.keep(BINDINGS, service, None));
        }
    }
}
