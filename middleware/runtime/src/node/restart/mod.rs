//! Restores a node after a restart.
//!
//! Instances start on their stored members and `former` plans, the logs are filled without evaluating anything, and
//! each instance is then evaluated again from its checkpoint, as it would be for a late reading.

pub(crate) mod loss;
mod warming;

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Descriptions, Duration, Name, Reading, Request, Service, ServiceId, Timestamp, Unit};
use eventloom_planner::{Brief, Catalog, Plan, Reason};

use self::warming::Warming;
use crate::adaptation::bounds::plan_record;
use crate::assignment::PartitionAssignment;
use crate::checkpoints::InstanceCheckpoint;
use crate::checkpoints::plan_history::{give_up_former, restore_former, resume_former};
use crate::clearing::{CLEARING_SENIORITY, clearing_request};
use crate::context::Context;
use crate::evaluation::readers::start_reading;
use crate::evaluation::watermark::watermark;
use crate::instances::clock::Clock;
use crate::instances::emitted::Mark;
use crate::node::Node;
use crate::output::{Cause, NoticeKind, Output, PlanChange, State};
use crate::overload::backlog::SpilledBatch;
use crate::requests::draft::{compose, report_no_instance};
use crate::requests::quota::most_instances;
use crate::settings::Settings;
use crate::sources::checkpoint::SourceCheckpoint;
use crate::sources::intake::MOST_AHEAD;
use crate::sources::log::Retention;
use crate::sources::refill::{cap_registrations, note_unread, put_back_reading, restore_heard};
use crate::sources::removed::{RemovedLog, refill_removed, restore_removed};
use crate::sources::source::Source;

/// How often restored marks are trimmed. Trimming sorts those that came out of order, so it is not done for each. A
/// prime, so that it reaches every instance.
const TRIM_EVERY: u64 = 61;

/// When a checkpoint was taken: by the node's clock, and by the number of matches that its request had emitted.
#[derive(Clone, Copy)]
pub struct Taken {
    pub time: Timestamp,
    pub given: u64,
    /// In a cluster, whose clocks can differ: the last entry of the journal that had been handed to the node.
    pub position: Option<u64>,
}

/// Rebuilds a node from stored state. Call its methods in the order in which they are written here.
pub struct Restart {
    node: Node,
    /// By instance. Here `replanned` is the time from which its plans have been restored.
    checkpoints: BTreeMap<usize, (InstanceCheckpoint, Taken)>,
    warming: Warming,
    /// Only if there are removed logs.
    registered: Descriptions,
    /// The latest arrival so far. The clock may have been set back since.
    arrived: Timestamp,
    /// The arrival time of the oldest reading in the log.
    first_arrival: Option<Timestamp>,
    /// The position of the cluster journal entry whose readings are being restored.
    position: u64,
}

/// An instance that is to be started.
struct Entrant {
    key: Option<Name>,
    feature: Option<Name>,
    stored: Option<(InstanceCheckpoint, Taken)>,
    plan: Result<Plan, Vec<Reason>>,
}

impl Restart {
    /// Begins a restart. `units` are those that [`Catalog::units`] returned.
    pub fn new(
        settings: Settings,
        share: Option<PartitionAssignment>,
        now: Timestamp,
        units: impl IntoIterator<Item = ((Name, Name), Unit)>,
        removed_log: Vec<RemovedLog>,
        descriptions: &Descriptions,
    ) -> Self {
        let mut node = Node::new(settings, now);
        node.cx.assignment = share.map(Box::new);
        node.cx.catalog.restore_units(units);
        let registered = if removed_log.is_empty() { Descriptions::default() } else { descriptions.clone() };
        describe_after(&mut node, removed_log, descriptions);
        Self {
            node,
            checkpoints: BTreeMap::new(),
            warming: Warming::default(),
            registered,
            arrived: Timestamp::MIN,
            first_arrival: None,
            position: 0,
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.node.cx.catalog
    }

    pub fn evaluator(&mut self, evaluator: Arc<dyn eventloom_model::Evaluator>) {
        self.node.set_evaluator(evaluator);
    }

    pub fn source(&mut self, id: ServiceId, stored: SourceCheckpoint) {
        let heard = stored.heard.filter(|_| self.node.cx.speaks_for(id));
        self.node.cx.monitor(|monitor| monitor.restore(id, stored));
        if let Some(heard) = heard {
            self.node.cx.monitor(|monitor| restore_heard(monitor, id, heard));
            self.warming.heard.push((id, heard));
        }
    }

    pub fn selection(&mut self, variable: Name, pattern: Name, features: Vec<Name>) {
        self.node.handle_selection(variable, pattern, features);
    }

    /// Restores a request. Pass the oldest first. A request that once ran is never refused. `stored` gives an
    /// instance's checkpoint and when that was taken, by its request, its key and whether this node holds it.
    pub fn request(
        &mut self,
        request: Request,
        seniority: u32,
        anchor: Option<Name>,
        stored: &mut impl FnMut(&Name, &Option<Name>, bool) -> Option<(InstanceCheckpoint, Taken)>,
    ) {
        if let Some(share) = &mut self.node.cx.assignment {
            share.set_anchor(&request, anchor);
        }
        let clearing = clearing_request(&request).map(|clearing| (clearing, CLEARING_SENIORITY));
        for (request, seniority) in [(request, seniority)].into_iter().chain(clearing) {
            let (name, request) = (request.name.clone(), Arc::new(request));
            self.node.lifecycle().restore_request(request.clone(), seniority);
            let selected: Vec<_> = (self.node.cx.catalog.instances(&request).into_iter())
                .map(|(key, feature)| (stored(&name, &key, self.node.cx.holds(&name, &key)), key, feature))
                .collect();
            let staying = selected.iter().filter(|(stored, ..)| stored.is_some()).count();
            let mut quota = 0..most_instances(&self.node.cx, &request).saturating_sub(staying);
            let admitted =
                selected.into_iter().filter(|(stored, ..)| stored.is_some() || quota.next().is_some());
            let entrant = |(stored, key, feature): (Option<(InstanceCheckpoint, Taken)>, _, Option<Name>)| {
                let plan = self.plan(&request, feature.as_ref(), stored.as_ref().map(|(stored, _)| stored));
                Entrant { key, feature, stored, plan }
            };
            let mut entrants: Vec<_> = admitted.map(entrant).collect();
            self.plan_on_removed_logs(&request, &mut entrants);
            entrants.into_iter().for_each(|entrant| self.instance(&name, entrant));
        }
    }

    fn plan(
        &self,
        request: &Request,
        feature: Option<&Name>,
        stored: Option<&InstanceCheckpoint>,
    ) -> Result<Plan, Vec<Reason>> {
        let (catalog, seniority) = (&self.node.cx.catalog, self.node.cx.requests[&request.name].seniority);
        let brief =
            Arc::new(Brief::new(catalog, request, feature, seniority).map_err(|reason| vec![reason])?);
        let former = stored.and_then(|stored| Plan::of_members(catalog, &brief, &stored.members));
        former.map_or_else(|| compose(&self.node.cx, &brief, &[]), Ok)
    }

    /// Plans on removed logs. An instance whose signal has no service left continues as before: blind, but with its
    /// history and its other signals.
    fn plan_on_removed_logs(&mut self, request: &Request, entrants: &mut [Entrant]) {
        let (node, mut removed) = (&mut self.node, BTreeMap::new());
        let unplanned = entrants.iter().filter(|one| one.plan.is_err()).filter_map(|one| one.stored.as_ref());
        for (stored, _) in unplanned {
            // Of two services that have had the same name, the later is the member.
            let feeds = stored.former.feeds.iter().filter(|feed| stored.members.contains(&feed.service));
            removed.extend(feeds.filter_map(|feed| {
                Some((feed.service.clone(), node.cx.sources.removed(feed.removed_log?)?))
            }));
        }
        if removed.is_empty() {
            return;
        }
        let (removed, seniority) =
            (Vec::from_iter(removed.into_values()), node.cx.requests[&request.name].seniority);
        node.cx.catalog.with_removed(&removed, &self.registered, |catalog| {
            for entrant in entrants.iter_mut().filter(|one| one.plan.is_err()) {
                let brief =
                    Brief::new(catalog, request, entrant.feature.as_ref(), seniority).ok().map(Arc::new);
                let former = brief.zip(entrant.stored.as_ref());
                if let Some(plan) =
                    former.and_then(|(brief, (stored, _))| Plan::of_members(catalog, &brief, &stored.members))
                {
                    entrant.plan = Ok(plan);
                }
            }
        });
    }

    fn instance(&mut self, name: &Name, Entrant { key, feature, stored, plan }: Entrant) {
        let node = &mut self.node;
        let plan = match (plan, &stored) {
            (Ok(plan), _) => plan,
            (Err(reasons), Some((stored, _))) => {
                report_no_instance(&mut node.cx, name, key.as_ref(), &reasons);
                return give_up_former(&mut node.cx, stored);
            }
            (Err(_), None) => return,
        };
        let said = node.cx.outputs.len();
        let started = (node.cx.settings.stopwatch)();
        let id = node.lifecycle().start(name, key.clone(), plan, started);
        node.lifecycle().adopt(name, key, id);
        let Some((mut stored, taken)) = stored else { return };
        // Its plan and its state are not reported again, unless its members are gone.
        node.cx.outputs.truncate(said);
        let (record, mut number) = (plan_record(&node.cx, id, Cause::Removal), stored.plan);
        let is_same = record.members == stored.members;
        if !is_same {
            number += 1;
            let change = PlanChange { number, before: stored.members.clone(), ..record };
            node.cx.outputs.push_back(Output::Plan(Box::new(change)));
        }
        let instance = &mut node.cx.instances[id];
        // Its clock goes on from where it stopped, and not from now.
        if instance.plan.brief.pattern.watches_silence() {
            instance.clock = Clock::new();
        }
        (instance.epochs[0].number, instance.epochs[0].from) = (number, stored.edited);
        (instance.born, instance.edited, instance.matches) = (stored.born, stored.edited, stored.matches);
        (instance.revisions, instance.withdrawn, instance.inherited) =
            (stored.revisions, stored.withdrawn, stored.inherited);
        instance.count_shifts = std::mem::take(&mut stored.count_shifts);
        instance.started = stored.started.unwrap_or(stored.born.min(stored.committed_watermark));
        for (member, quality) in &mut instance.baseline {
            let place = stored.members.binary_search(&node.cx.catalog.entry(*member).id);
            *quality = *place.ok().and_then(|place| stored.baseline.get(place)).unwrap_or(quality);
        }
        if !instance.is_dormant {
            stored.replanned = restore_former(&mut node.cx, (id, feature.as_ref()), &stored, is_same);
        }
        self.checkpoints.insert(id, (stored, taken));
    }

    /// Ends the restoring of requests, and begins that of readings.
    pub fn begin_log(&mut self) {
        self.node.follow_change();
    }

    /// The readings that follow are from this entry of a cluster's journal.
    pub fn set_position(&mut self, position: u64) {
        self.position = position;
    }

    /// Restores a reading. Pass them in order of arrival, with the places that [`Node::handle_stored_reading`] gave.
    pub fn reading(&mut self, arrival: Timestamp, id: ServiceId, reading: Reading, places: &[u64]) {
        let (node, time) = (&mut self.node, reading.time);
        self.arrived = self.arrived.max(arrival);
        // What a single server has dropped came before all that it has kept, of whichever service.
        let first_arrival = *self.first_arrival.get_or_insert(arrival);
        // If this one came late, it is older than those, and only the store can tell by how much.
        let unread = if node.cx.settings.has_history { first_arrival } else { Timestamp::MIN };
        let dropped_until = match node.cx.assignment {
            None => time.previous().clamp(unread, first_arrival + MOST_AHEAD),
            Some(_) => time.previous(),
        };
        if self.arrived < node.cx.sources[id].registered() {
            return;
        }
        if !put_back_reading(&mut node.cx.sources, id, reading, places, (arrival, dropped_until)) {
            return;
        }
        for reader in node.cx.usage.readers(id) {
            // A late reading that came after the checkpoint may have corrections that were still pending.
            let Some((stored, taken)) = self.checkpoints.get(reader) else { continue };
            let instance = &mut node.cx.instances[*reader];
            let is_later =
                taken.position.map_or(self.arrived >= taken.time, |position| self.position > position);
            if is_later && time <= stored.committed_watermark {
                let epochs = instance.epochs.range(instance.epoch_at(time)..);
                let reach = epochs
                    .map(|epoch| epoch.reach(node.cx.sources[id].log(), time))
                    .fold(time, Timestamp::max);
                let span = time..=reach.min(stored.committed_watermark);
                // A reading that arrived at the very moment of the instance's start may have preceded it.
                if taken.position.is_some() || self.arrived > stored.born.min(taken.time) {
                    instance.corrections.add_late(span);
                } else {
                    instance.corrections.add(span);
                }
            }
        }
    }

    /// Restores a match or a correction that was emitted as the `number`th of its request.
    pub fn given(&mut self, request: &str, key: &Option<Name>, mark: Mark, number: u64) {
        let Some(running) = self.node.cx.requests.get(request) else { return };
        let Some(id) = running.instances.get(key) else {
            let emitted = self.node.manager.ended_mut().of(request, key);
            emitted.record(mark);
            let oldest = mark.end - Retention::least(&self.node.cx.settings).lateness;
            return emitted.trim(oldest, usize::MAX, Timestamp::MAX);
        };
        let instance = &mut self.node.cx.instances[*id];
        if instance.is_dormant {
            return;
        }
        instance.evaluated = instance.evaluated.max(mark.end);
        let checkpoint = self.checkpoints.get(id);
        if checkpoint.is_none_or(|(_, taken)| number > taken.given) {
            let was_withdrawn = mark.revision > 1
                && instance
                    .emitted
                    .within(mark.end..=mark.end)
                    .any(|old| old.row == mark.row && old.is_withdrawn());
            instance.count(mark, !was_withdrawn);
        }
        instance.emitted.record(mark);
        if number.is_multiple_of(TRIM_EVERY) {
            let needed = checkpoint.map_or(Timestamp::MAX, |(stored, _)| stored.committed_watermark);
            instance.emitted.trim(
                instance.evaluated - instance.horizon,
                self.node.cx.settings.most_remembered(),
                needed,
            );
        }
    }

    /// Records that readings and matches that arrived before this time have not been restored.
    pub fn note_unread(&mut self, arrival: Timestamp) {
        let cx = &mut self.node.cx;
        cx.instances.iter_mut().for_each(|instance| instance.emitted.forget_through(arrival + MOST_AHEAD));
        // A worker's checkpoints tell how much came before.
        for id in cx.sources.ids().filter(|_| cx.assignment.is_none()) {
            note_unread(&mut cx.sources[id], arrival);
        }
    }

    /// The furthest that any reader of a service is known to have got. None if it has no reader.
    fn reached(&self, id: ServiceId) -> Option<Timestamp> {
        let stored =
            |reader| self.checkpoints.get(reader).map_or(Timestamp::MIN, |(stored, _)| stored.reached);
        let readers = self.node.cx.usage.readers(id).iter();
        let awake = readers.filter(|reader| {
            let instance = &self.node.cx.instances[**reader];
            !instance.is_dormant && instance.evaluates(id)
        });
        awake.map(|reader| stored(reader).max(self.node.cx.instances[*reader].evaluated)).max()
    }

    /// Discards the matches restored so far, which belong to an earlier request of this name.
    pub fn forget_given(&mut self, request: &str) {
        self.node.manager.ended_mut().forget(request);
        for id in
            self.node.cx.requests.get(request).into_iter().flat_map(|running| running.instances.values())
        {
            let instance = &mut self.node.cx.instances[*id];
            (instance.evaluated, instance.emitted) = (Timestamp::MIN, Default::default());
            (instance.matches, instance.revisions, instance.withdrawn) = self
                .checkpoints
                .get(id)
                .map_or((0, 0, 0), |(stored, _)| (stored.matches, stored.revisions, stored.withdrawn));
        }
    }

    /// Restores a spilled batch. Pass them in ticket order.
    pub fn spilled_batch(&mut self, spilled_batch: &SpilledBatch) {
        self.node.overload().restore_spilled_batch(spilled_batch);
    }

    /// Returns the restored node, which was down for `outage` unless it is new. Its next [`Node::handle_time`] emits
    /// the pending outputs.
    pub fn finish(self, now: Timestamp, outage: Option<Duration>) -> Node {
        let Self { mut node, checkpoints, warming, .. } = self;
        // Otherwise, if the clock has been set back, the next restart would attribute new readings to another service.
        cap_registrations(&mut node.cx.sources, now);
        node.cx.sources.ids().for_each(|id| node.cx.sources.note_forgotten(id));
        let latest =
            |&(id, heard): &(ServiceId, Timestamp)| (id, heard.max(node.cx.sources[id].health().heard));
        let heard: Vec<_> = warming.heard.iter().map(latest).collect();
        if let Some(outage) = outage {
            node.cx.now = now;
            node.cx.monitor(|monitor| monitor.excuse_sources(outage));
        }
        // A takeover blocked no readings, so it does not extend a dead sensor's deadline.
        for (id, heard) in heard {
            node.cx.monitor(|monitor| restore_heard(monitor, id, heard));
        }
        let ids = node.cx.all_instances();
        // The circuits that are open have seen none of the log.
        ids.iter().for_each(|id| node.cx.instances[*id].outlet = None);
        node.evaluator.engine_mut().clear();
        let has_backlog = node.accounts().has_backlog();
        for id in ids {
            if let Some(compliance) = checkpoints.get(&id).and_then(|(stored, _)| stored.compliance) {
                let (instance, stopped) = (&mut node.cx.instances[id], now - outage.unwrap_or_default());
                instance.compliance = compliance.resume(stopped, now, instance.state() == State::Ok);
            }
            if node.cx.instances[id].is_dormant {
                node.cx.instances[id].timeline = Default::default();
                node.cx.trigger(id, Cause::Quality, None);
                continue;
            }
            let stored = checkpoints.get(&id).map(|(stored, _)| stored);
            resume_instance(&mut node.cx, id, now, stored);
            let was_being_edited = |one: &&InstanceCheckpoint| {
                node.cx.instances[id].unknown_before == Some(one.edited)
                    && one.committed_watermark.next() < one.edited
            };
            if let Some(stored) = stored.filter(was_being_edited) {
                let detail = format!(
                    "the server stopped just after the request was edited: the old pattern's last matches \
                     before {} may be missing",
                    stored.edited
                );
                node.cx.notify(NoticeKind::Gap, stored.request.clone(), detail);
            }
            if let Some(stored) =
                stored.filter(|one| has_backlog && one.replanned > one.committed_watermark.next())
            {
                let detail = format!(
                    "the server stopped before an earlier plan had evaluated its backlog: matches up to {} \
                     may be missing",
                    stored.replanned
                );
                node.cx.notify(NoticeKind::Gap, stored.request.clone(), detail);
            }
        }
        node
    }
}

/// Starts an instance's clock, and schedules the instants since its checkpoint for re-evaluation.
fn resume_instance(cx: &mut Context, id: usize, now: Timestamp, stored: Option<&InstanceCheckpoint>) {
    resume_former(cx, id);
    start_reading(cx, id, &cx.instances[id].last_epoch().sources.clone());
    let instance = &mut cx.instances[id];
    // A match that did not wait proves nothing of its sources' progress.
    let given = if instance.last_epoch().is_instantaneous { Timestamp::MIN } else { instance.evaluated };
    let reached = given.max(stored.map_or(Timestamp::MIN, |stored| stored.reached));
    instance.clock.resume(reached, now);
    instance.watermark = reached;
    match stored {
        Some(stored) => {
            let committed = stored.committed_watermark;
            instance.watermark = reached.min(instance.evaluated.max(committed));
            // Where its marks have not been read back, only a correction can tell what has been emitted.
            let unread = stored.evaluated.min(Some(instance.emitted.forgotten())).unwrap_or(committed);
            instance.evaluated = instance.evaluated.max(committed).max(unread);
            // A checkpoint from before the start can only have been taken with late readings waiting.
            instance.corrections.add_late(committed.next()..=instance.evaluated.min(instance.started));
            instance.rewind_to(committed.next());
        }
        None => {
            let present = watermark(cx, id).max(cx.instances[id].clock.newest);
            let instance = &mut cx.instances[id];
            instance.close_through(present);
            (instance.started, instance.inherited) = (present, instance.emitted.latest());
            instance.rewind = Some(Timestamp::MIN);
            instance.looks_back = instance.last_epoch().request.clear.is_some();
        }
    }
    // The plan that it was restarted with does not count as a change of plan.
    (cx.instances[id].trigger, cx.instances[id].timeline) = Default::default();
    cx.trigger(id, Cause::Quality, None);
    cx.make_ready(id);
}

/// For a new node: registers these descriptions, as if the services with these logs had been removed before.
fn describe_after(node: &mut Node, logs: Vec<RemovedLog>, descriptions: &Descriptions) {
    let (cx, mut ids) = (&mut node.cx, Vec::new());
    for log in &logs {
        let observed = log.columns.iter().map(|(observed, _)| observed.clone()).collect();
        let service = Service::new(&log.service, eventloom_model::Offer::Readings(observed));
        let source = Source::new(Some(&service), Retention::least(&cx.settings), cx.now);
        let id =
            cx.catalog.describe(&Descriptions { services: vec![service], ..Default::default() }).added[0];
        cx.catalog.describe(&Descriptions::default());
        restore_removed(&mut cx.sources, id, source, log);
        cx.usage.add_service(id);
        cx.place_source(id);
        node.evaluator.engine_mut().name_service(id, &cx.catalog.entry(id).id);
        ids.push(id);
    }
    node.handle_descriptions(node.cx.now, descriptions);
    for (id, log) in ids.into_iter().zip(logs) {
        refill_removed(&mut node.cx.sources[id], log);
        // To be emptied again if no instance comes to need it.
        node.cx.usage.release(id);
    }
}
