//! Changing services: the slow work is done first, and the node is held only to install it.

use std::cell::Cell;
use std::io;

use eventloom_model::{BadInput, Name, ServiceId};
use eventloom_planner::Mode;
use eventloom_runtime::Node;
use eventloom_semantic::{Registry, Revision, Written};

use super::{Control, require_none};
use crate::cluster::Order;
use crate::documents::{self, Kind};
use crate::durability::stored::damaged;
use crate::durability::{LAYOUTS, Layout, REGISTRY, layout_documents};
use crate::ingest::Stopped;
use crate::readers::Readers;
use crate::worker::{Core, StagedWrite};
use crate::{BrokenReader, Denied, Unstored};

fn require_no_backlog(node: &Node, id: ServiceId) -> Result<(), Denied> {
    match node.accounts().stream_ledger(id).deferred {
        0 => Ok(()),
        readings => Err(Denied::Backlogged(node.catalog().entry(id).id.clone(), readings)),
    }
}

/// A reshaped service keeps its mode, which its next worker may not have known.
fn ends(node: &Node, reshaped: &[ServiceId], removed: &[Name]) -> Vec<Order> {
    let catalog = node.catalog();
    let reshaped = reshaped.iter().map(|id| Order::anew(catalog.entry(*id).id.clone(), catalog.mode(*id)));
    reshaped.chain(removed.iter().map(|name| Order::anew(name.clone(), Mode::Normal))).collect()
}

impl Control {
    pub fn register(&self, bytes: &[u8], kind: Kind) -> Result<Written, Denied> {
        self.write(|registry| documents::register(registry, bytes, kind))
    }

    /// Writes to the registry, unless that would break a reader of a service.
    pub fn write(
        &self,
        change: impl FnOnce(&Registry) -> Result<Written, BadInput>,
    ) -> Result<Written, Denied> {
        self.write_with(change, require_none)
    }

    /// Every way of writing to the registry goes through here, and plans again what it affects. `judge`
    /// is given the readers that the change would break.
    pub fn write_with(
        &self,
        change: impl FnOnce(&Registry) -> Result<Written, BadInput>,
        judge: impl FnOnce(Vec<BrokenReader>) -> Result<(), Denied>,
    ) -> Result<Written, Denied> {
        let _changing = self.lock();
        let (before, orders) = (self.registry.revision(), Cell::<Vec<Order>>::default());
        let layouts = Cell::<Vec<(Name, Option<String>)>>::default();
        let store = |records: Vec<(String, Option<String>)>| {
            let layouts = layouts.take().into_iter().map(|(id, text)| (LAYOUTS.into(), id.to_string(), text));
            let records = records.into_iter().map(|(key, text)| (REGISTRY.into(), key, text));
            let seal = |core: &mut Core| {
                core.store_queries();
                orders.take().into_iter().for_each(|order| core.order(|_| order));
            };
            StagedWrite::store(&self.driver, layouts.chain(records).collect(), seal)?.finish(&self.driver);
            Ok(())
        };
        let mut stopped = None;
        let checked = |draft: &Registry| -> Result<Written, Denied> {
            let written = change(draft)?;
            let readers = Readers::load(&self.driver);
            let broken = readers
                .broken_by_services(self.driver.core().node(), &written.services, || draft.descriptions());
            judge(broken)?;
            let delta = draft.delta_since(&before);
            let (reshaped, replaced) = {
                let core = self.driver.core();
                (
                    core.node().catalog().reshaped_by(delta.services()),
                    Layout::replaced_by(core.node(), &delta),
                )
            };
            let documents = layout_documents(self.driver.storage(), replaced, &written.removed);
            layouts.set(documents.map_err(|error| Unstored::Disk(error.to_string()))?);
            orders.set(ends(self.driver.core().node(), &reshaped, &written.removed));
            // Or a backlog could begin between the check and the change.
            stopped = (!reshaped.is_empty()).then(|| self.routing.stop());
            self.gateway
                .iter()
                .try_for_each(|gateway| gateway.inquiry().require_no_backlog(&self.driver, &reshaped))?;
            reshaped.into_iter().try_for_each(|id| require_no_backlog(self.driver.core().node(), id))?;
            Ok(written)
        };
        let mut written = self.registry.transact(checked, store)?;
        if self.registry.revision() != before {
            self.redescribe(before, &mut written, stopped);
            self.routing.bindings().forget(&written.removed);
            // The write itself is on disk. What follows from it would be worked out again after a restart.
            _ = self.driver.flush();
            self.reconfigured.notify_one();
        }
        Ok(written)
    }

    /// Takes a write that another process has stored.
    pub fn follow_registry(&self, records: Vec<(String, Option<String>)>) -> io::Result<()> {
        let _changing = self.lock();
        self.driver.drive(|core, _| core.store_queries());

        let before = self.registry.revision();
        let mut written = self.registry.follow(records).map_err(|error| damaged(REGISTRY, error.cause))?;
        self.redescribe(before, &mut written, None);
        Ok(())
    }

    /// Brings the node in line with a write to the registry. Routing may be `stopped` already.
    fn redescribe(&self, before: Revision, written: &mut Written, stopped: Option<Stopped>) {
        let delta = self.registry.delta_since(&before);
        let (wanted, mut selected) = (self.driver.core().node().status().selections(), Vec::new());
        for selection in wanted {
            match self.select(vec![selection]) {
                Ok(features) => selected.push(features),
                Err(error) => {
                    written.warnings.push(format!("a request keeps its features as they were: {error}"))
                }
            }
        }
        let _stopped = stopped.unwrap_or_else(|| self.routing.stop());
        self.driver.drive(|core, now| {
            selected.into_iter().for_each(|features| features.hand_to(core.node_mut()));
            core.node_mut().handle_delta(now, &delta);
            core.store_services(written.services.iter().chain(&written.removed));
            // Again, for the windows that closed while the write was being stored.
            core.store_queries();
        });
    }

    /// It does nothing if there is no such service.
    pub fn set_mode(&self, service: &str, mode: Mode) -> Result<(), Denied> {
        let _changing = self.lock();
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
        let (mut before, mut allowed) = (None, Ok(()));
        let stored = self.driver.commit(|core, now| {
            if let Some(id) = core.node().catalog().find(service).filter(|_| !mode.is_evaluated()) {
                allowed = require_no_backlog(core.node(), id);
            }
            if allowed.is_ok() {
                before = set(core, now, mode);
            }
        });
        if let (Err(_), Some(before)) = (&stored, before) {
            self.driver.drive(|core, now| set(core, now, before));
        }
        allowed.and(stored.map_err(Denied::from))
    }
}
