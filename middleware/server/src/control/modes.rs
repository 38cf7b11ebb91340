//! The modes that an operator gives services, and their expiry.

use std::sync::Arc;
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_planner::Mode;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Control;
use super::services::require_no_backlog;
use crate::Denied;
use crate::cluster::Order;
use crate::durability::stored::StoredMode;
use crate::worker::{Core, Driver};

/// The stored expiry of each mode, by service.
const MODE_ENDS: &str = "mode_ends";
const TICK: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct ModeEnd {
    until: i64,
    /// The mode that the service goes back to.
    then: StoredMode,
}

fn stored_end(driver: &Driver, service: &str) -> Option<ModeEnd> {
    serde_json::from_str(&driver.storage().document(MODE_ENDS, service).ok()??).ok()
}

/// When the mode of the service with this full id expires. Reads the disk.
pub(crate) fn mode_end(driver: &Driver, service: &str) -> Option<Timestamp> {
    stored_end(driver, service).map(|end| Timestamp(end.until))
}

/// Restores each service's previous mode when its mode expires. Never returns. In a cluster, only the leader runs it.
pub(crate) async fn end_modes(control: Arc<Control>) {
    loop {
        tokio::time::sleep(TICK).await;
        let control = control.clone();
        _ = tokio::task::spawn_blocking(move || {
            let is_due = |end: &ModeEnd| Timestamp(end.until) <= control.driver.clock().now();
            for (service, end) in control.driver.kept(MODE_ENDS) {
                if serde_json::from_value(end).is_ok_and(|end| is_due(&end)) {
                    // An operator may have set another meanwhile. A failure is tried again at the next tick.
                    let _changing = control.lock();
                    let end = stored_end(&control.driver, &service).filter(is_due);
                    _ = end.map(|end| control.change_mode(&service, end.then.mode(), None));
                }
            }
        })
        .await;
    }
}

impl Control {
    /// Sets the mode of the service with this full id, if it exists. With `until`, its previous mode is restored then.
    pub fn set_mode(&self, service: &str, mode: Mode, until: Option<Timestamp>) -> Result<(), Denied> {
        let _changing = self.lock();
        self.change_mode(service, mode, until)
    }

    fn change_mode(&self, service: &str, mode: Mode, until: Option<Timestamp>) -> Result<(), Denied> {
        if let Some(gateway) = self.gateway.as_ref().filter(|_| !mode.is_evaluated()) {
            let id = self.driver.core().node().catalog().find(service);
            gateway.inquiry().require_no_backlog(&self.driver, id.as_slice())?;
        }
        let set = |core: &mut Core, now, mode| {
            let id = core.node().catalog().find(service)?;
            let before = core.node().catalog().mode(id);
            core.node_mut().handle_mode(now, id, mode);
            core.touch(id);
            core.order(|core| Order::mode(core.node().catalog().entry(id).id.clone(), mode, before));
            Some(before)
        };
        let (mut before, mut allowed, earlier) = (None, Ok(()), stored_end(&self.driver, service));
        let stored = self.driver.commit(|core, now| {
            if let Some(id) = core.node().catalog().find(service).filter(|_| !mode.is_evaluated()) {
                allowed = require_no_backlog(core.node(), id);
            }
            if allowed.is_ok() {
                before = set(core, now, mode);
                let former =
                    earlier.as_ref().map(|end| end.then.mode()).or(before).filter(|former| *former != mode);
                let end = until.map(|until| ModeEnd {
                    until: until.0,
                    then: StoredMode::of(former.unwrap_or(Mode::Normal)),
                });
                if end.is_some() || earlier.is_some() {
                    core.keep(MODE_ENDS, service, end.map(|end| json!(end)).as_ref());
                }
            }
        });
        if let (Err(_), Some(before)) = (&stored, before) {
            self.driver.drive(|core, now| {
                core.keep(MODE_ENDS, service, earlier.map(|end| json!(end)).as_ref());
                set(core, now, before)
            });
        }
        allowed.and(stored.map_err(Denied::from))
    }
}
