//! Changing services: the slow work is done first, and the node is locked only to install the result.

use std::cell::Cell;
use std::io;

use eventloom_model::{BadInput, Delta, ServiceChange, ServiceId};
use eventloom_runtime::Node;
use eventloom_semantic::{Registry, Written};

use super::impact::Impact;
use super::{Control, require_none};
use crate::cluster::Order;
use crate::documents::{self, Kind};
use crate::durability::stored::damaged;
use crate::durability::{LAYOUTS, REGISTRY, layout_documents};
use crate::readers::Readers;
use crate::worker::{Core, StagedWrite};
use crate::{BrokenReader, Denied, Unstored};

/// The most services that are handed to the node in one step.
const SLICE: usize = 128;

pub(super) fn require_no_backlog(node: &Node, id: ServiceId) -> Result<(), Denied> {
    match node.accounts().stream_ledger(id).deferred {
        0 => Ok(()),
        readings => Err(Denied::Backlogged(node.catalog().entry(id).id.clone(), readings)),
    }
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
        let before = self.registry.revision();
        let (documents, orders) = (Cell::<Vec<_>>::default(), Cell::<Vec<Order>>::default());
        let checked = |draft: &Registry| -> Result<_, Denied> {
            let written = change(draft)?;
            let readers = Readers::load(&self.driver);
            let delta = draft.delta_since(&before);
            judge(
                readers.broken_by_services(&self.driver, &written.services, &delta, || draft.descriptions()),
            )?;
            let impact = Impact::of(&self.driver, &delta, &written.removed);
            let layouts = layout_documents(self.driver.storage(), impact.layouts, &written.removed);
            documents.set(layouts.map_err(|error| Unstored::Disk(error.to_string()))?);
            orders.set(impact.orders);
            // Without the pause, a backlog could begin between the check and the change.
            let pause = self.routing.pause(impact.ending);
            self.require_no_backlogs(&impact.reshaped)?;
            Ok((written, delta, pause))
        };
        let mut stored = None;
        let store = |records: Vec<(String, Option<String>)>| {
            let layouts =
                documents.take().into_iter().map(|(id, text)| (LAYOUTS.into(), id.to_string(), text));
            let records = records.into_iter().map(|(key, text)| (REGISTRY.into(), key, text));
            let seal = |core: &mut Core| {
                core.store_queries();
                orders.take().into_iter().for_each(|order| core.order(|_| order));
            };
            stored = Some(StagedWrite::store(&self.driver, layouts.chain(records).collect(), seal)?);
            Ok(())
        };
        let (mut written, delta, pause) = self.registry.transact(checked, store)?;
        let Some(stored) = stored else { return Ok(written) };
        // Again, for the windows that closed while the write was being stored.
        self.driver.drive(|core, _| core.store_queries());
        stored.finish(&self.driver);
        // The write itself is on disk. What follows from it would be worked out again after a restart.
        self.hand_to_node(delta, &mut written, || _ = self.driver.flush());
        drop(pause);
        self.routing.bindings().forget(&written.removed);
        _ = self.driver.flush();
        self.reconfigured.notify_one();
        Ok(written)
    }

    fn require_no_backlogs(&self, services: &[ServiceId]) -> Result<(), Denied> {
        if let Some(gateway) = &self.gateway {
            gateway.inquiry().require_no_backlog(&self.driver, services)?;
        }
        services.iter().try_for_each(|id| require_no_backlog(self.driver.core().node(), *id))
    }

    /// Applies a registry write that another process has stored.
    pub fn follow_registry(&self, records: Vec<(String, Option<String>)>) -> io::Result<()> {
        let _changing = self.lock();
        self.driver.drive(|core, _| core.store_queries());
        let before = self.registry.revision();
        let mut written = self.registry.follow(records).map_err(|error| damaged(REGISTRY, error.cause))?;
        let delta = self.registry.delta_since(&before);
        let _pause = self.routing.pause(Impact::of(&self.driver, &delta, &written.removed).ending);
        self.hand_to_node(delta, &mut written, || ());
        Ok(())
    }

    /// Brings the node and the routers in line with a write to the registry, a slice at a time. It calls
    /// `between` from one slice to the next.
    fn hand_to_node(&self, delta: Delta, written: &mut Written, between: impl Fn()) {
        let (wanted, mut selected) = (self.driver.core().node().status().selections(), Vec::new());
        for selection in wanted {
            match self.select(vec![selection]) {
                Ok(features) => selected.push(features),
                Err(error) => written.warnings.push(format!(
                    "a request's features could not be selected again, and stay unchanged: {error}"
                )),
            }
        }
        let (slices, mut changes) = (delta.into_slices(SLICE), Vec::new());
        for (number, slice) in (1..).zip(&slices) {
            let is_last = number == slices.len();
            changes.push(self.driver.drive(|core, now| {
                if is_last {
                    selected.drain(..).for_each(|features| features.hand_to(core.node_mut()));
                }
                let changes = core.node_mut().handle_delta(now, slice);
                match slice {
                    Delta::Partial(patch) => {
                        core.store_services(patch.services.iter().map(ServiceChange::id))
                    }
                    Delta::Whole(_) => core.store_services(written.services.iter().chain(&written.removed)),
                }
                if is_last {
                    core.store_queries();
                }
                changes
            }));
            if !is_last {
                between();
            }
        }
        self.routing.update(&changes);
    }
}
