//! Changes to services, requests, alarms and peers, by an operator or as other nodes have decided.

use std::collections::BTreeSet;

use eventloom_model::{BadInput, Delta, Descriptions, Name, Request, ServiceId, Timestamp};
use eventloom_planner::{Changes, Explanation, Mode, Refusal};

use super::Node;
use crate::adaptation::Searched;
use crate::alarms::record::Alarm;
use crate::alarms::silences::Silence;
use crate::checkpoints::InstanceCheckpoint;
use crate::checkpoints::following::{follow_instance, follow_source, follow_unassigned};
use crate::evaluation::remote::Answer;
use crate::evaluation::watermark::event_times;
use crate::forwarding::shipment::Dispatch;
use crate::output::{Cause, StateChange};
use crate::requests::draft::{Draft, Rejected, foresee};
use crate::requests::installation::Installation;
use crate::requests::quota::check_quota;
use crate::requests::retention::review_retention;
use crate::settings::{Pace, Settings};
use crate::sources::checkpoint::SourceCheckpoint;
use crate::sources::log::Retention;
use crate::sources::progress::Import;
use crate::status::services::CatalogSnapshot;

impl Node {
    /// Replaces all that is registered, and replans the affected instances.
    pub fn handle_descriptions(&mut self, now: Timestamp, descriptions: &Descriptions) {
        self.move_to(now);
        let changes = self.cx.catalog.describe(descriptions);
        self.lifecycle().take_up(now, &changes);
        self.end_change();
    }

    /// Applies a write to the registry, in time proportional to the change. The node must have been given all that was
    /// registered before it, by [`Self::handle_descriptions`] and then by deltas.
    pub fn handle_delta(&mut self, now: Timestamp, delta: &Delta) -> Changes {
        self.move_to(now);
        let changes = self.cx.catalog.apply(delta);
        self.lifecycle().take_up(now, &changes);
        self.end_change();
        changes
    }

    /// Sets the features that a SPARQL pattern selects. Takes effect with the next draft, or the next descriptions.
    pub fn handle_selection(&mut self, variable: Name, pattern: Name, features: Vec<Name>) {
        self.cx.catalog.select(variable, pattern, features);
    }

    /// Drops the selections of requests that were never started.
    pub fn forget_unused_selections(&mut self) {
        let selections = self.status().selections();
        self.cx.catalog.keep_selections(&selections);
    }

    /// Marks a service that the next descriptions will add as an import, so that plans can use it at once.
    pub fn expect_import(&mut self, service: Name, import: Import) {
        self.cx.sources.expect_import(service, import);
    }

    pub fn handle_mode(&mut self, now: Timestamp, id: ServiceId, mode: Mode) {
        self.move_to(now);
        let times = event_times(&mut self.cx, id);
        self.cx.monitor(|monitor| monitor.set_mode(id, mode, times));
        let concerned: Vec<usize> =
            self.cx.usage.watchers(id).iter().chain(self.cx.usage.readers(id)).copied().collect();
        concerned.into_iter().for_each(|instance| self.cx.trigger(instance, Cause::Operator, None));
        self.settle(false);
    }

    /// Starts a request, or edits the one of that name, with a synchronous plan search.
    pub fn submit(&mut self, now: Timestamp, request: Request) -> Result<(), Refusal> {
        let draft = self.manager.searched(&self.cx, request, None);
        self.install(now, draft).map_err(|rejected| match rejected {
            Rejected::Refused(refusal) => refusal,
            Rejected::Outdated => unreachable!("nothing has changed since the draft"),
        })
    }

    /// Creates a draft with all its instances.
    pub fn draft(&mut self, request: Request) -> Draft {
        let mut draft = self.begin_draft(request);
        self.extend_draft(&mut draft, usize::MAX);
        draft
    }

    /// Creates a draft with no instances yet.
    pub fn begin_draft(&mut self, request: Request) -> Draft {
        self.manager.begin_draft(&self.cx, request, None)
    }

    /// Adds a draft's instances for the next `limit` features. Returns true once it has them all.
    pub fn extend_draft(&self, draft: &mut Draft, limit: usize) -> bool {
        draft.extend(&self.cx, limit)
    }

    /// Creates a draft of at most `most` instances, which must not be installed. Also returns the full instance count.
    pub fn draft_first(&mut self, request: Request, most: usize) -> (Draft, usize) {
        let mut draft = self.begin_draft(request);
        let total = draft.sample(&self.cx, most);
        (draft, total)
    }

    /// Predicts the result of [`Node::install`], with the first `most` plans. The services must not have changed.
    pub fn foresee(&self, draft: &Draft, most: usize) -> Result<Vec<(Option<Name>, Explanation)>, Refusal> {
        foresee(&self.cx, draft, most)
    }

    /// Checks a request against the quota. Call it before drafting: planning an oversized request would block the node.
    pub fn check_quota(&self, request: &Request) -> Result<(), BadInput> {
        check_quota(&self.cx, request)
    }

    /// Installs a draft. A request is refused if no plan meets it. With `for each`, it is refused if that is so for
    /// every feature, and otherwise runs on each as well as it can. A refused edit changes nothing.
    pub fn install(&mut self, now: Timestamp, draft: Draft) -> Result<(), Rejected> {
        let mut installation = self.begin_install(now, draft)?;
        self.continue_install(now, &mut installation, usize::MAX);
        Ok(())
    }

    /// The first step of [`Node::install`]. Change no service or request until it has been continued to its end.
    pub fn begin_install(&mut self, now: Timestamp, draft: Draft) -> Result<Installation, Rejected> {
        self.move_to(now);
        self.lifecycle().accept(draft)
    }

    /// Starts, edits or ends up to `limit` instances. True once the whole request is in force.
    pub fn continue_install(
        &mut self,
        now: Timestamp,
        installation: &mut Installation,
        limit: usize,
    ) -> bool {
        self.move_to(now);
        let is_done = self.lifecycle().continue_installation(installation, limit);
        self.end_change();
        is_done
    }

    /// Ends up to `limit` instances of a request that is about to be deleted. Returns false once none is left.
    pub fn shrink(&mut self, now: Timestamp, name: &str, limit: usize) -> bool {
        self.move_to(now);
        let has_more = self.lifecycle().shrink(name, limit);
        self.end_change();
        has_more
    }

    /// Edits running requests atomically, at one instant, with a synchronous plan search. Pass the oldest first.
    pub fn edit_together(&mut self, now: Timestamp, requests: &[&Request]) -> Result<(), Refusal> {
        self.move_to(now);
        let outcome = self.lifecycle().edit_all(requests);
        self.end_change();
        outcome
    }

    /// Deletes a request and replans those that reuse it. Returns false if there is no such request.
    pub fn delete(&mut self, now: Timestamp, name: &str) -> bool {
        self.move_to(now);
        let existed = self.lifecycle().delete_request(name);
        self.end_change();
        existed
    }

    /// Call it when services or requests have come, changed or gone.
    fn end_change(&mut self) {
        self.follow_change();
        self.settle(false);
    }

    /// Brings retention and overload control in line with the services and requests.
    pub(super) fn follow_change(&mut self) {
        review_retention(&mut self.cx);
        self.manager
            .ended_mut()
            .forget_before(self.cx.event_time() - Retention::least(&self.cx.settings).lateness);
        self.overload.serve(self.manager.ranked());
        self.overload().review_overload();
    }

    /// Applies the result of a plan search, and then any triggers that arrived during it.
    pub fn handle_search(&mut self, now: Timestamp, searched: Searched) {
        self.move_to(now);
        self.adapter.handle_search(&mut self.cx, &mut self.evaluator, searched);
        self.settle(false);
    }

    /// Acknowledges an alarm. Only the first acknowledgement counts. Returns None if there is no such alarm.
    pub fn acknowledge(&mut self, now: Timestamp, alarm: u128, by: Name) -> Option<Alarm> {
        let alarm = self.alarms.all().find(|known| known.id == alarm)?.clone();
        self.acknowledge_found(now, &alarm, by)
    }

    /// Like [`Self::acknowledge`], without the search.
    pub fn acknowledge_found(&mut self, now: Timestamp, alarm: &Alarm, by: Name) -> Option<Alarm> {
        self.alarms.acknowledge(&self.cx, now, alarm, by)
    }

    /// Adds or changes a silence or, with None, ends it.
    pub fn set_silence(&mut self, id: Name, silence: Option<Silence>) {
        self.alarms.set_silence(self.cx.now, id, silence)
    }

    /// Changes the feature that places a request. For a node that holds no partitions and has just started the request.
    pub fn move_anchor(&mut self, request: &Name, anchor: Name) {
        if let Some(share) = &mut self.cx.assignment {
            share.move_anchor(request, anchor);
        }
    }

    /// Starts or edits, at one instant, requests that another node has approved. Each comes with its
    /// seniority and its anchor. None is refused.
    pub fn follow_requests(&mut self, now: Timestamp, requests: Vec<(Request, u32, Option<Name>)>) {
        self.move_to(now);
        for (request, seniority, anchor) in requests {
            self.lifecycle().follow_request(request, seniority, anchor);
        }
        self.end_change();
    }

    /// Records the partitions that no worker runs, and returns the state changes that users will see. Their instances
    /// are shown as blind. No plan changes, since another plan would not help.
    pub fn follow_unassigned(&mut self, now: Timestamp, partitions: BTreeSet<u16>) -> Vec<StateChange> {
        self.move_to(now);
        follow_unassigned(&mut self.cx, partitions)
    }

    /// Applies another node's checkpoint of a source. Does nothing if the source is monitored here.
    pub fn follow_source(&mut self, id: ServiceId, stored: SourceCheckpoint) {
        follow_source(&mut self.cx, id, stored)
    }

    /// Applies another node's checkpoint of an instance. Does nothing if the instance runs here.
    pub fn follow_instance(&mut self, stored: InstanceCheckpoint) {
        follow_instance(&mut self.cx, stored)
    }

    /// Restores an alarm after a restart. Call it once the alarm's request runs.
    pub fn restore_alarm(&mut self, alarm: Alarm) {
        self.alarms.restore_alarm(&mut self.cx, alarm)
    }

    /// Notes after a restart when an alarm was active that is no longer kept, so that no late match repeats it.
    pub fn restore_forgotten_alarm(&mut self, alarm: &Alarm) {
        self.alarms.restore_forgotten(&self.cx, alarm)
    }

    /// Mirrors an alarm whose instance runs on another node.
    pub fn follow_alarm(&mut self, alarm: Alarm) {
        self.alarms.follow_alarm(&self.cx, alarm)
    }

    /// Drops the mirrored alarms that their own nodes no longer keep.
    pub fn forget_alarms(&mut self, alarms: &BTreeSet<u128>) {
        self.alarms.forget_alarms(&self.cx, alarms)
    }

    /// Keeps this share of the request's instances, rounded up, forwarded to `host` or spread over all peers. An
    /// instance that returns is forwarded again.
    pub fn forward(&mut self, request: &Name, host: Option<Name>, share: f64) {
        self.forwarder.forward(&mut self.cx, &mut self.evaluator, request, host, share)
    }

    pub fn stop_forwarding(&mut self, request: &Name) {
        self.forwarder.stop_forwarding(&mut self.cx, &mut self.evaluator, request)
    }

    /// The peers that take instances now.
    pub fn hosts(&self) -> impl Iterator<Item = &Name> {
        self.forwarder.hosts()
    }

    /// Whether any instance runs on a peer or is meant to, in which case dispatches should be polled often.
    pub fn is_forwarding(&self) -> bool {
        self.forwarder.is_forwarding()
    }

    /// Records that a peer accepts instances.
    pub fn handle_host(&mut self, host: &Name) {
        self.forwarder.handle_host(host)
    }

    /// Takes back all the instances of a lost host, and returns their number.
    pub fn handle_host_lost(&mut self, now: Timestamp, host: &str) -> usize {
        self.move_to(now);
        self.forwarder.handle_host_lost(&mut self.cx, &mut self.evaluator, host)
    }

    /// Returns what to send to a host. Each dispatch must be answered, or the host declared lost, before the next.
    pub fn poll_dispatch(&mut self, now: Timestamp, host: &Name) -> Dispatch {
        self.move_to(now);
        self.settle(false);
        self.forwarder.poll_dispatch(&mut self.cx, &mut self.evaluator, host)
    }

    /// Applies a host's answer. An error says why the host does not run the instance, worded to follow "as". The answer
    /// is ignored if the instance has since returned.
    pub fn handle_answer(&mut self, now: Timestamp, ticket: u64, answer: Result<Answer, String>) {
        self.move_to(now);
        self.forwarder.handle_answer(&mut self.cx, &mut self.evaluator, ticket, answer)
    }
}

impl CatalogSnapshot {
    /// Creates a node for a replay. Submit requests to it at `Timestamp::MIN`, and then call [`Node::begin`].
    pub fn replay(&self, descriptions: &Descriptions) -> Node {
        let now = Timestamp::MIN;
        let mut node = Node::new(Settings::new(Pace::Replay), now);
        node.cx.catalog.restore_units(self.units.iter().cloned());
        node.handle_descriptions(now, descriptions);
        for (name, mode, update) in &self.services {
            if let Some(id) = node.cx.catalog.find(name) {
                node.cx.catalog.set_mode(id, *mode);
                node.handle_update(now, id, update.clone());
            }
        }
        node
    }
}
