//! The node, with what it has done since the last commit.

mod intake;

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, RwLock};

use eventloom_model::{Name, ServiceId};
use eventloom_runtime::{Mark, Node, Output};
use eventloom_storage::{Change, Fact, Given};
use serde_json::Value;

use super::sweep::Sweep;
use super::{Histories, History, Outgoing, Pending, Placed, Receipt};
use crate::cluster::Order;
use crate::durability::stored::StoredRequest;
use crate::durability::timelines::timeline_stream;
use crate::durability::{REQUESTS, Shapes, alarms, escalations, plans_stream, stored};
use crate::worker::Checkpoints;
use crate::{Stream, Unstored, wire};
use intake::AtHand;

/// The limits on one pass over the store: the number of jobs, and the number of their readings.
const MOST_JOBS: usize = 1_024;
const MOST_LOADED: usize = 1_000_000;

/// The node and its pending changes. Everything done under one hold of the lock, the node's outputs included, is stored
/// atomically.
pub(crate) struct Core {
    node: Node,
    histories: Histories,
    /// The keys of `histories`, for readers that must not wait for the core.
    names: Arc<RwLock<BTreeSet<Name>>>,
    pending: Pending,
    checkpoints: Checkpoints,
    shapes: Shapes,
    at_hand: AtHand,
    history_jobs: VecDeque<Placed>,
}

impl Core {
    pub(super) fn new(node: Node, histories: Histories, checkpoints: Checkpoints) -> Self {
        let names = Arc::new(RwLock::new(histories.keys().cloned().collect()));
        let (pending, shapes, at_hand, history_jobs) = Default::default();
        Self { node, histories, names, pending, checkpoints, shapes, at_hand, history_jobs }
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The node. What it decides is carried out at the end of the step, or of the next one.
    pub fn node_mut(&mut self) -> &mut Node {
        &mut self.node
    }

    pub fn node_and_shapes(&mut self) -> (&Node, &mut Shapes) {
        (&self.node, &mut self.shapes)
    }

    pub fn history(&self, request: &str) -> Option<&History> {
        self.histories.get(request)
    }

    pub fn history_mut(&mut self, request: &str) -> Option<&mut History> {
        self.histories.get_mut(request)
    }

    pub(super) fn request_names(&self) -> Arc<RwLock<BTreeSet<Name>>> {
        self.names.clone()
    }

    pub(super) fn pending(&mut self) -> &mut Pending {
        &mut self.pending
    }

    pub fn has_pending(&self) -> bool {
        self.pending.is_wanted()
    }

    pub fn is_pending_full(&self) -> bool {
        self.pending.is_full()
    }

    /// Takes what is pending, for a cluster's journal.
    pub fn take_pending(&mut self) -> Outgoing {
        self.pending.take()
    }

    /// Queues the node's new history jobs. True if there were any.
    pub(super) fn queue_history_jobs(&mut self) -> bool {
        let (position, before) = (self.checkpoints.position(), self.history_jobs.len());
        self.history_jobs.extend(std::iter::from_fn(|| Some((position, self.node.poll_history_job()?))));
        self.history_jobs.len() > before
    }

    pub fn has_history_jobs(&self) -> bool {
        !self.history_jobs.is_empty()
    }

    /// Takes the oldest history jobs. If they read the store, they must wait for the receipt.
    pub fn take_history_jobs(&mut self) -> Option<(Vec<Placed>, Option<Receipt>)> {
        let (mut jobs, mut size) = (Vec::new(), 0_usize);
        while jobs.len() < MOST_JOBS
            && size < MOST_LOADED
            && let Some(placed) = self.history_jobs.pop_front()
        {
            size = size.saturating_add(placed.1.size());
            jobs.push(placed);
        }
        let receipt = jobs.iter().any(|(_, job)| job.has_loads()).then(|| self.pending.receipt());
        (!jobs.is_empty()).then_some((jobs, receipt))
    }

    /// Why nothing can be stored at present.
    pub fn refusal(&self) -> Option<&Unstored> {
        self.pending.refusal()
    }

    /// Notes the last entry of a cluster's journal that the node has been handed.
    pub fn set_position(&mut self, position: u64) {
        self.checkpoints.set_position(position);
    }

    /// Marks a source's checkpoint to be stored at the end of the step.
    pub fn touch(&mut self, service: ServiceId) {
        self.checkpoints.touch(service);
    }

    pub fn append(&mut self, stream: &impl ToString, entry: String) {
        self.pending.append(stream, self.node.now(), entry);
    }

    /// Stores a document or, with None, deletes it.
    pub fn keep(&mut self, table: &str, key: &str, document: Option<&Value>) {
        self.keep_text(table, key, document.map(Value::to_string));
    }

    pub fn keep_text(&mut self, table: &str, key: &str, text: Option<String>) {
        self.pending.put(table, key, text);
    }

    /// Sends an order with the next batch. A single server has nobody to send it to.
    pub fn order(&mut self, order: impl FnOnce(&Self) -> Order) {
        if self.node.assignment().is_some() {
            let order = order(self);
            self.pending.order(order);
        }
    }

    /// Stores a request that has just been installed.
    pub fn store_request(&mut self, name: &Name, text: String) {
        if !self.histories.contains_key(name) {
            // A crash may have cut the deletion of an earlier one short.
            self.erase_request(name);
            self.histories.insert(name.clone(), Default::default());
            self.names.write().expect("no reader panics").insert(name.clone());
        }
        let seniority = self.node.seniority(name).expect("the request is running");
        let anchor = self.node.assignment().and_then(|share| share.anchor(name)).cloned();
        self.pending.put(REQUESTS, name, Some(stored::text(&StoredRequest { text, seniority, anchor })));
    }

    pub fn erase_request(&mut self, name: &str) {
        self.histories.remove(name);
        self.names.write().expect("no reader panics").remove(name);
        self.pending.put(REQUESTS, name, None);
        let streams = [Stream::Matches(name.into()).to_string(), Stream::Alarms(name.into()).to_string()];
        for stream in streams.into_iter().chain([
            plans_stream(name),
            timeline_stream(name),
            stored::cleared_stream(name),
        ]) {
            self.pending.batch().change(Change::Clear { stream });
        }
        self.pending.batch().note(Fact::Deleted { request: name });
        // Otherwise the checkpoints of a new one might seem unchanged, and keep their old stamps.
        self.checkpoints.outdate(name);
    }

    /// Stores the queries' checkpoints after a write to the graphs. A restart that re-evaluated from before the write
    /// would give other rows.
    pub fn store_queries(&mut self) {
        self.checkpoints.touch_queries(&self.node);
    }

    /// Stores the checkpoints of the services that a write to the registry has named.
    pub fn store_services<'a>(&mut self, services: impl Iterator<Item = &'a Name>) {
        self.pending.extend(self.checkpoints.of_services(&self.node, services));
    }

    /// Continues a sweep while `goes_on` accepts the number of steps so far, and returns the checkpoints to store.
    pub(super) fn sweep(&mut self, sweep: &mut Sweep, goes_on: impl Fn(usize) -> bool) -> Vec<Change> {
        let mut changes = Vec::new();
        for steps in 1.. {
            changes.extend(sweep.advance(&mut self.checkpoints, &mut self.node, &self.histories));
            if sweep.is_done() || !goes_on(steps) {
                break;
            }
        }
        changes
    }

    /// Adds all checkpoints that have changed to what is pending.
    pub fn store_sweep(&mut self) {
        let changes = self.sweep(&mut Sweep::default(), |_| true);
        self.pending.extend(changes);
    }

    /// Stores the alarms, escalations and checkpoints that a step has changed. It follows the step's outputs.
    pub(super) fn store_decisions(&mut self) {
        alarms::store(&mut self.node, &mut self.pending);
        escalations::store(&mut self.node, &mut self.pending);
        self.pending.extend(self.checkpoints.stale(&mut self.node, &self.histories));
    }

    /// Adds an output to its stream.
    pub(super) fn publish(&mut self, output: &Output, buffer: &mut Vec<u8>) {
        self.checkpoints.heed(&self.node, output);
        let news = match output {
            Output::Match(found) => {
                buffer.clear();
                wire::write_match(found, self.node.catalog(), buffer);
                if let Some(history) = self.histories.get_mut(&found.request) {
                    let number = history.add_match();
                    let (request, key, end) = (&*found.request, found.key.as_deref(), found.end);
                    let Mark { row, revision, digest, .. } = found.mark();
                    self.pending.batch().note(Fact::Given(Given {
                        request,
                        key,
                        end,
                        number,
                        row,
                        revision,
                        digest,
                    }));
                    self.append(
                        &Stream::Matches(found.request.clone()),
                        String::from_utf8_lossy(buffer).into(),
                    );
                }
                return;
            }
            Output::Plan(change) => {
                let news = wire::plan_change(change);
                if let Some(history) = self.histories.get_mut(&change.request) {
                    history.add_plan(news.clone());
                    let (stream, text) = (plans_stream(&change.request), news.to_string());
                    self.pending.batch().change(Change::Append { stream, time: change.time, text });
                }
                news
            }
            Output::State(change) => wire::state_change(change),
            Output::Notice(notice) => wire::notice(notice),
            Output::Search(_) => return,
        };
        self.append(&Stream::Notices, news.to_string());
    }
}
