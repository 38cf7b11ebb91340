//! Changing services and requests: the slow work is done first, and the node is held only to install it.

use std::cell::Cell;
use std::sync::Arc;

use eventloom_model::{BadInput, Descriptions, Name, Request, ServiceId};
use eventloom_planner::{Mode, Options, Reader};
use eventloom_runtime::{Node, Rejected};
use eventloom_semantic::{Registry, Revision, Written};

use crate::cluster::Order;
use crate::documents::{self, Kind};
use crate::driver::Core;
use crate::durability::{LAYOUTS, Layout, REGISTRY, REQUESTS, layout_documents, request_text};
use crate::readers::{Readers, schemas_with};
use crate::routing::Stopped;
use crate::{BrokenReader, Denied, Driver, Unstored};

/// What SPARQL selections have chosen: each one's variable, its text and its features.
#[derive(Default)]
pub(crate) struct Selected(Vec<(Name, Name, Vec<Name>)>);

impl Selected {
    pub fn hand_to(self, node: &mut Node) {
        self.0
            .into_iter()
            .for_each(|(variable, text, features)| node.handle_selection(variable, text, features));
    }
}

fn require_no_backlog(node: &Node, id: ServiceId) -> Result<(), Denied> {
    match node.stream_ledger(id).deferred {
        0 => Ok(()),
        readings => Err(Denied::Backlogged(node.catalog().entry(id).id.clone(), readings)),
    }
}

fn require_none(broken: Vec<BrokenReader>) -> Result<(), Denied> {
    if broken.is_empty() { Ok(()) } else { Err(Denied::Breaks(broken)) }
}

/// A reshaped service keeps its mode, which its next worker may not have known.
fn ends(node: &Node, reshaped: &[ServiceId], removed: &[Name]) -> Vec<Order> {
    let catalog = node.catalog();
    let reshaped = reshaped.iter().map(|id| Order::anew(catalog.entry(*id).id.clone(), catalog.mode(*id)));
    reshaped.chain(removed.iter().map(|name| Order::anew(name.clone(), Mode::Normal))).collect()
}

impl Driver {
    pub fn register(self: &Arc<Self>, bytes: &[u8], kind: Kind) -> Result<Written, Denied> {
        self.write(|registry| documents::register(registry, bytes, kind))
    }

    /// Writes to the registry, unless that would break a reader of a service.
    pub(crate) fn write(
        self: &Arc<Self>,
        change: impl FnOnce(&Registry) -> Result<Written, BadInput>,
    ) -> Result<Written, Denied> {
        self.write_with(change, require_none)
    }

    /// Every way of writing to the registry goes through here, and plans again what it affects. `judge`
    /// is given the readers that the change would break.
    pub(crate) fn write_with(
        self: &Arc<Self>,
        change: impl FnOnce(&Registry) -> Result<Written, BadInput>,
        judge: impl FnOnce(Vec<BrokenReader>) -> Result<(), Denied>,
    ) -> Result<Written, Denied> {
        let _changing = self.changing.lock().expect("no change panics");
        let (before, orders) = (self.registry.revision(), Cell::default());
        let layouts = Cell::<Vec<(Name, Option<String>)>>::default();
        let store = |records: Vec<(String, Option<String>)>| {
            self.drive(|core, _| core.store_queries());
            let layouts = layouts.take().into_iter().map(|(id, text)| (LAYOUTS, id.to_string(), text));
            let records = records.into_iter().map(|(key, text)| (REGISTRY, key, text));
            self.put_with(layouts.chain(records), orders.take()).map_err(Denied::from)
        };
        let mut stopped = None;
        let checked = |draft: &Registry| -> Result<Written, Denied> {
            let written = change(draft)?;
            let readers = Readers::load(self);
            let broken =
                readers.broken_by_services(&self.core().node, &written.services, || draft.descriptions());
            judge(broken)?;
            let compare = |descriptions: &Descriptions| {
                let node = &self.core().node;
                (node.catalog().reshaped_by(descriptions), Layout::replaced_by(node, descriptions))
            };
            let (reshaped, replaced) = match draft.added_since(before) {
                Some(added) => compare(&added),
                None => compare(&draft.descriptions()),
            };
            let documents = layout_documents(&self.storage, replaced, &written.removed);
            layouts.set(documents.map_err(|error| Unstored::Disk(error.to_string()))?);
            orders.set(ends(&self.core().node, &reshaped, &written.removed));
            // Or a backlog could begin between the check and the change.
            stopped = (!reshaped.is_empty()).then(|| self.routing.stop());
            self.gateway().iter().try_for_each(|gateway| gateway.require_no_backlog(self, &reshaped))?;
            reshaped.into_iter().try_for_each(|id| require_no_backlog(&self.core().node, id))?;
            Ok(written)
        };
        let mut written = self.registry.transact(checked, store)?;
        if self.registry.revision() != before {
            self.redescribe(before, &mut written, stopped);
            self.inputs().bindings.forget(self, &written.removed);
            // The write itself is on disk. What follows from it would be worked out again after a restart.
            _ = self.flush();
            self.reconfigured.notify_one();
        }
        Ok(written)
    }

    /// Brings the node in line with a write to the registry. Routing may be `stopped` already.
    pub(crate) fn redescribe(
        self: &Arc<Self>,
        before: Revision,
        written: &mut Written,
        stopped: Option<Stopped>,
    ) {
        let added = self.registry.added_since(before).ok_or_else(|| self.registry.descriptions());
        let (wanted, mut selected) = (self.core().node.selections(), Selected::default());
        for selection in wanted {
            match self.select(vec![selection]) {
                Ok(features) => selected.0.extend(features.0),
                Err(error) => {
                    written.warnings.push(format!("a request keeps its features as they were: {error}"))
                }
            }
        }
        let _stopped = stopped.unwrap_or_else(|| self.routing.stop());
        self.drive(|core, now| {
            selected.hand_to(&mut core.node);
            match &added {
                Ok(added) => core.node.handle_additions(now, added, || self.registry.descriptions()),
                Err(all) => core.node.handle_descriptions(now, all),
            }
            core.store_services(written.services.iter().chain(&written.removed));
            // Again, for the windows that closed while the write was being stored.
            core.store_queries();
        });
    }

    /// Waits until all that has happened is on disk.
    fn flush(self: &Arc<Self>) -> Result<(), Unstored> {
        self.commit(|_, _| ())
    }

    /// It does nothing if there is no such service.
    pub(crate) fn set_mode(self: &Arc<Self>, service: &str, mode: Mode) -> Result<(), Denied> {
        let _changing = self.changing.lock().expect("no change panics");
        if let Some(gateway) = self.gateway().filter(|_| !mode.is_evaluated()) {
            let id = self.core().node.catalog().find(service);
            gateway.require_no_backlog(self, id.as_slice())?;
        }
        let set = |core: &mut Core, now, mode| {
            let id = core.node.catalog().find(service)?;
            let before = core.node.catalog().mode(id);
            core.node.handle_mode(now, id, mode);
            core.checkpoints.touch(id);
            core.order(|core| Order::mode(core.node.catalog().entry(id).id.clone(), mode, before));
            Some(before)
        };
        let (mut before, mut allowed) = (None, Ok(()));
        let stored = self.commit(|core, now| {
            if let Some(id) = core.node.catalog().find(service).filter(|_| !mode.is_evaluated()) {
                allowed = require_no_backlog(&core.node, id);
            }
            if allowed.is_ok() {
                before = set(core, now, mode);
            }
        });
        if let (Err(_), Some(before)) = (&stored, before) {
            self.drive(|core, now| set(core, now, before));
        }
        allowed.and(stored.map_err(Denied::from))
    }

    pub(crate) fn select(&self, selections: Vec<(Name, Name)>) -> Result<Selected, BadInput> {
        let features = |(variable, text): (Name, Name)| {
            self.registry.select_features(&variable, &text).map(|features| (variable, text, features))
        };
        selections.into_iter().map(features).collect::<Result<_, _>>().map(Selected)
    }

    /// Starts all the requests or none. One that is running just as given is left alone. Another of the
    /// same name is edited if `edit` is set. True if any was new.
    pub fn submit(self: &Arc<Self>, requests: &[Request], edit: bool) -> Result<bool, Denied> {
        let _changing = self.changing.lock().expect("no change panics");
        self.flush()?;
        let mut changed = Vec::new();
        for request in requests {
            let core = self.core();
            match core.node.request(&request.name) {
                Some(running) if **running == *request => {}
                Some(_) if !edit => return Err(Denied::Taken(request.name.clone())),
                _ => changed.push((core.node.seniority(&request.name), request)),
            }
        }
        // A request reads only older ones, so in this order each finds its streams as they will be.
        changed.sort_by_key(|(seniority, _)| seniority.unwrap_or(u32::MAX));
        let changed: Vec<&Request> = changed.into_iter().map(|(_, request)| request).collect();
        require_none(self.broken_by(&changed)?)?;
        let formers: Vec<_> =
            changed.iter().map_while(|one| self.core().node.request(&one.name).cloned()).collect();
        if !formers.is_empty() && changed.len() > 1 {
            // Now, so that a stream is not edited only to be put back when its reader is refused.
            let core = self.core();
            let schemas = schemas_with(&core.node, &changed);
            changed.iter().try_for_each(|one| Reader::new(one).check(&schemas)).map_err(Denied::NoPlan)?;
        }
        let (edits, additions) = changed.split_at(formers.len());
        let mut started = Vec::new();
        let outcome = self.edit(edits).and_then(|()| {
            let start =
                |request: &&Request| self.install(request).map(|()| started.push(request.name.clone()));
            let outcome = additions.iter().try_for_each(start).and_then(|()| Ok(self.flush()?));
            if outcome.is_err() {
                started.iter().rev().for_each(|name| self.stop(name));
                _ = self.edit(&Vec::from_iter(formers.iter().map(Arc::as_ref)));
                _ = self.flush();
            }
            outcome
        });
        self.reconfigured.notify_one();
        outcome.map(|()| !started.is_empty())
    }

    /// Edits running requests, all or none. Several change at one instant and in one commit, so that no
    /// reading falls between the edit of a stream and that of its reader. The node is held for their searches.
    fn edit(self: &Arc<Self>, requests: &[&Request]) -> Result<(), Denied> {
        if requests.len() < 2 {
            return requests.iter().try_for_each(|request| self.install(request));
        }
        let texts = requests.iter().map(|request| request_text(request)).collect::<Result<Vec<_>, _>>()?;
        let selected = self.select(requests.iter().flat_map(|one| one.sparql_selections()).collect())?;
        self.drive(|core, now| {
            selected.hand_to(&mut core.node);
            core.node.edit_together(now, requests).map_err(Denied::NoPlan)?;
            requests.iter().zip(texts).for_each(|(request, text)| core.store_request(&request.name, text));
            Ok(())
        })
    }

    /// The readers that starting or editing these requests would break. Hold `changing` for it.
    pub(crate) fn broken_by(&self, changed: &[&Request]) -> Result<Vec<BrokenReader>, BadInput> {
        for request in changed {
            // The instances of an edit may depend on a new selection, and must be few enough to look at.
            if self.core().node.request(&request.name).is_some() {
                self.select(request.sparql_selections())?.hand_to(&mut self.core().node);
                self.core().node.check_quota(request)?;
            }
        }
        let readers = Readers::load(self);
        Ok(readers.broken_by_requests(&self.core().node, changed))
    }

    fn install(self: &Arc<Self>, request: &Request) -> Result<(), Denied> {
        let (text, selected) = (request_text(request)?, self.select(request.sparql_selections())?);
        let mut draft = self.drive(|core, _| {
            selected.hand_to(&mut core.node);
            core.node.check_quota(request).map(|()| core.node.draft(request.clone()))
        })?;
        draft.search(&Options::default());
        let inherited = self.gateway().and_then(|gateway| gateway.inherited_anchor(&request.name));
        self.drive(|core, now| match core.node.install(now, draft) {
            Ok(()) => {
                inherited.into_iter().for_each(|anchor| core.node.move_anchor(&request.name, anchor));
                core.store_request(&request.name, text);
                self.requests.write().expect("no reader panics").insert(request.name.clone());
                Ok(())
            }
            Err(Rejected::Refused(refusal)) => Err(Denied::NoPlan(refusal)),
            Err(Rejected::Outdated) => unreachable!("nothing else changes services or requests meanwhile"),
        })
    }

    /// False if there is no such request.
    pub(crate) fn delete(self: &Arc<Self>, name: &str) -> Result<bool, Denied> {
        let _changing = self.changing.lock().expect("no change panics");
        if self.core().node.request(name).is_none() {
            return Ok(false);
        }
        let followers = self.core().node.followers(name);
        if !followers.is_empty() {
            return Err(Denied::Followed(followers));
        }
        self.put(REQUESTS, [(name.to_owned(), None)])?;
        self.stop(name);
        _ = self.flush();
        self.reconfigured.notify_one();
        // Wakes the live feeds, so that those of this request end.
        self.news.send_modify(|_| ());
        Ok(true)
    }

    pub(crate) fn stop(self: &Arc<Self>, name: &str) {
        self.requests.write().expect("no reader panics").remove(name);
        self.drive(|core, now| {
            core.node.delete(now, name);
            core.erase_request(name);
        });
    }
}
