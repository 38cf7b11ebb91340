//! Going on where a stopped node left off.
//!
//! Instances start on their stored members and `former` plans, the logs are filled without evaluating anything, and
//! each instance is then evaluated again from its checkpoint, as it would be for a late reading.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{
    Descriptions, Duration, Evaluator, Name, Reading, Request, ServiceId, Timestamp, Unit, Value,
};
use eventloom_planner::{Catalog, Plan, Reason};

use crate::alarm::{CLEARING_SENIORITY, clearing_request};
use crate::assignment::{PartitionAssignment, Warming};
use crate::checkpoint::{InstanceCheckpoint, SourceCheckpoint};
use crate::intake::MOST_AHEAD;
use crate::late::can_shift;
use crate::log::{Log, Series};
use crate::node::{Node, Settings};
use crate::output::{Cause, NoticeKind, Output, PlanChange, State};
use crate::removed_log::RemovedLog;

/// When a checkpoint was taken: by the node's clock, and by the number of matches that its request had given.
#[derive(Clone, Copy)]
pub struct Taken {
    pub time: Timestamp,
    pub given: u64,
}

/// Call its methods in the order in which they are written here.
pub struct Restart {
    pub(crate) node: Node,
    /// By instance. Here `replanned` is the time from which its plans have been put back.
    pub(crate) checkpoints: BTreeMap<usize, (InstanceCheckpoint, Taken)>,
    pub(crate) warming: Warming,
    /// Only if there are removed logs.
    registered: Descriptions,
    /// The latest arrival so far. The clock may have been set back since.
    arrived: Timestamp,
    /// That of the oldest reading in the log.
    first_arrival: Option<Timestamp>,
}

/// An instance that is to be started.
struct Entrant {
    key: Option<Name>,
    feature: Option<Name>,
    stored: Option<(InstanceCheckpoint, Taken)>,
    plan: Result<Plan, Vec<Reason>>,
}

impl Restart {
    /// `units` are those that [`Catalog::units`] gave.
    pub fn new(
        settings: Settings,
        share: Option<PartitionAssignment>,
        now: Timestamp,
        units: impl IntoIterator<Item = ((Name, Name), Unit)>,
        removed_log: Vec<RemovedLog>,
        descriptions: &Descriptions,
    ) -> Self {
        let mut node = Node::new(settings, now);
        node.assignment = share.map(Box::new);
        node.catalog.restore_units(units);
        let registered = if removed_log.is_empty() { Descriptions::default() } else { descriptions.clone() };
        node.describe_after(removed_log, descriptions);
        Self {
            node,
            checkpoints: BTreeMap::new(),
            warming: Warming::default(),
            registered,
            arrived: Timestamp::MIN,
            first_arrival: None,
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.node.catalog
    }

    pub fn evaluator(&mut self, evaluator: Arc<dyn Evaluator>) {
        self.node.set_evaluator(evaluator);
    }

    pub fn source(&mut self, id: ServiceId, stored: SourceCheckpoint) {
        let heard = stored.heard.filter(|_| self.node.speaks_for(id));
        self.node.restore_source(id, stored);
        if let Some(heard) = heard {
            self.node.sources[id.index()].health.heard = heard;
            self.warming.heard.push((id, heard));
        }
    }

    pub fn selection(&mut self, variable: Name, pattern: Name, features: Vec<Name>) {
        self.node.handle_selection(variable, pattern, features);
    }

    /// Oldest first. A request that once ran is never refused. `stored` gives an instance's checkpoint and when
    /// that was taken, by its request, its key and whether this node holds it.
    pub fn request(
        &mut self,
        request: Request,
        seniority: u32,
        anchor: Option<Name>,
        stored: &mut impl FnMut(&Name, &Option<Name>, bool) -> Option<(InstanceCheckpoint, Taken)>,
    ) {
        self.node.set_anchor(&request, anchor);
        self.node.counter = self.node.counter.max(seniority);
        let clearing = clearing_request(&request).map(|clearing| (clearing, CLEARING_SENIORITY));
        for (request, seniority) in [(request, seniority)].into_iter().chain(clearing) {
            let (name, request) = (request.name.clone(), Arc::new(request));
            self.node.enter_request(request.clone(), seniority);
            let selected: Vec<_> = (self.node.catalog.instances(&request).into_iter())
                .map(|(key, feature)| (stored(&name, &key, self.node.holds(&name, &key)), key, feature))
                .collect();
            let staying = selected.iter().filter(|(stored, ..)| stored.is_some()).count();
            let mut quota = 0..self.node.most_instances(&request).saturating_sub(staying);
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
        let (catalog, seniority) = (&self.node.catalog, self.node.requests[&request.name].seniority);
        let brief = Arc::new(catalog.brief(request, feature, seniority).map_err(|reason| vec![reason])?);
        let former = stored.and_then(|stored| catalog.plan_of(&brief, &stored.members));
        former.map_or_else(|| self.node.compose(&brief, &[]), Ok)
    }

    /// One whose signal has no service left goes on as it did: blind, but with its past and its other signals.
    fn plan_on_removed_logs(&mut self, request: &Request, entrants: &mut [Entrant]) {
        let (node, mut removed) = (&mut self.node, BTreeMap::new());
        let unplanned = entrants.iter().filter(|one| one.plan.is_err()).filter_map(|one| one.stored.as_ref());
        for (stored, _) in unplanned {
            // Of two that have had one name, the later is the member.
            let feeds = stored.former.feeds.iter().filter(|feed| stored.members.contains(&feed.service));
            removed.extend(
                feeds.filter_map(|feed| Some((feed.service.clone(), *node.removed.get(&feed.removed_log?)?))),
            );
        }
        if removed.is_empty() {
            return;
        }
        let (removed, seniority) =
            (Vec::from_iter(removed.into_values()), node.requests[&request.name].seniority);
        node.catalog.with_removed(&removed, &self.registered, |catalog| {
            for entrant in entrants.iter_mut().filter(|one| one.plan.is_err()) {
                let brief = catalog.brief(request, entrant.feature.as_ref(), seniority).ok().map(Arc::new);
                let former = brief.zip(entrant.stored.as_ref());
                if let Some(plan) =
                    former.and_then(|(brief, (stored, _))| catalog.plan_of(&brief, &stored.members))
                {
                    entrant.plan = Ok(plan);
                }
            }
        });
    }

    fn instance(&mut self, name: &Name, Entrant { key, stored, plan, .. }: Entrant) {
        let node = &mut self.node;
        let plan = match (plan, &stored) {
            (Ok(plan), _) => plan,
            (Err(reasons), Some((stored, _))) => {
                node.report_no_instance(name, key.as_ref(), &reasons);
                return node.give_up_former(stored);
            }
            (Err(_), None) => return,
        };
        let said = node.outputs.len();
        let id = node.start(name, key.clone(), plan, (node.settings.stopwatch)());
        node.adopt(name, key, id);
        let Some((mut stored, taken)) = stored else { return };
        // Its plan and its state are no news, unless its members are gone.
        node.outputs.truncate(said);
        let (record, mut number) = (node.plan_record(id, Cause::Removal), stored.plan);
        let is_same = record.members == stored.members;
        if !is_same {
            number += 1;
            let change = PlanChange { number, before: stored.members.clone(), ..record };
            node.outputs.push_back(Output::Plan(Box::new(change)));
        }
        let instance = &mut node.instances[id];
        (instance.epochs[0].number, instance.epochs[0].from) = (number, stored.edited);
        (instance.born, instance.edited, instance.matches) = (stored.born, stored.edited, stored.matches);
        for (member, quality) in &mut instance.baseline {
            let place = stored.members.binary_search(&node.catalog.entry(*member).id);
            *quality = *place.ok().and_then(|place| stored.baseline.get(place)).unwrap_or(quality);
        }
        if !instance.is_dormant {
            stored.replanned = node.restore_former(id, &stored, is_same);
        }
        self.checkpoints.insert(id, (stored, taken));
    }

    /// Ends the requests and begins the log.
    pub fn begin_log(&mut self) {
        self.node.review_retention();
    }

    /// In the order of their arrival, with the places that [`Node::handle_stored_reading`] gave.
    pub fn reading(&mut self, arrival: Timestamp, id: ServiceId, mut reading: Reading, places: &[u64]) {
        let (node, time) = (&mut self.node, reading.time);
        self.arrived = self.arrived.max(arrival);
        // What a single server has dropped came before all that it has kept, of whichever service.
        let dropped_until = match node.assignment {
            None => time.previous().min(*self.first_arrival.get_or_insert(arrival) + MOST_AHEAD),
            Some(_) => time.previous(),
        };
        if self.arrived < node.sources[id.index()].registered {
            return;
        }
        let counts = node.counts(id);
        let began_anew = counts.iter().zip(places).any(|(count, place)| (1..=*count).contains(place));
        let source = &mut node.sources[id.index()];
        for ((column, count), place) in source.log.columns.iter_mut().zip(counts).zip(places) {
            if let Some(last) = column.last().filter(|_| *place > count + 1) {
                // Damage has cost the values in between. They still count, and their time was no silence.
                column.dropped.0 += place - count - 1;
                source.unobserved.add(last.next()..time);
            }
        }
        if began_anew {
            // The service had been deleted, and was registered again.
            (source.log, source.latest) = (Log::new(source.checks.len()), Timestamp::MIN);
        }
        for (check, value) in source.checks.iter_mut().zip(&mut reading.values) {
            check.coerce(value);
            // For what it remembers of a stuck value. The places say what was decided.
            check.fault(value, time);
        }
        source.log.first_sight(&reading);
        if time >= source.latest && (source.checks.is_empty() || reading.values.iter().any(Value::is_known)) {
            (source.latest, source.health.heard) = (time, arrival);
            node.latest = node.latest.max(time);
        }
        if places.iter().all(|place| *place == 0) {
            return source.log.forget(source.latest.max(time), &source.retention);
        }
        if source.checks.is_empty() {
            count_from(&mut source.log.matches, places[0], dropped_until);
        }
        for ((column, value), place) in source.log.columns.iter_mut().zip(&mut reading.values).zip(places) {
            match place {
                0 => *value = Value::Unknown,
                _ => count_from(column, *place, dropped_until),
            }
        }
        source.log.append(reading, source.latest, &source.retention);
        for reader in &source.readers {
            // A late reading that came after the checkpoint may have matches that were still owed.
            if let Some((stored, taken)) = self.checkpoints.get_mut(reader)
                && arrival >= taken.time
            {
                stored.committed_watermark =
                    stored.committed_watermark.min(time.previous().max(stored.born).max(stored.replanned));
            }
        }
    }

    /// A match that has been given out, as the `number`th of its request. A query's has a row, and the plan that found it.
    pub fn given(
        &mut self,
        request: &str,
        key: &Option<Name>,
        end: Timestamp,
        number: u64,
        row: Option<(u64, u32)>,
    ) {
        let Some(running) = self.node.requests.get(request) else { return };
        let Some(id) = running.instances.get(key) else {
            return self.node.ended.note(request, key, end, self.node.least_retention().lateness);
        };
        let instance = &mut self.node.instances[*id];
        if instance.is_dormant {
            return;
        }
        instance.watermark = instance.watermark.max(end);
        let (row, plan) = row.unwrap_or_default();
        instance.first_match(end, row, plan);
        instance.matches += u64::from(self.checkpoints.get(id).is_none_or(|(_, taken)| number > taken.given));
    }

    /// The furthest that any reader of a service is known to have got. None if it has no reader.
    pub(crate) fn reached(&self, id: ServiceId) -> Option<Timestamp> {
        let stored =
            |reader| self.checkpoints.get(reader).map_or(Timestamp::MIN, |(stored, _)| stored.reached);
        let readers = self.node.sources[id.index()].readers.iter();
        let awake = readers.filter(|reader| {
            let instance = &self.node.instances[**reader];
            !instance.is_dormant && instance.evaluates(id)
        });
        awake.map(|reader| stored(reader).max(self.node.instances[*reader].watermark)).max()
    }

    /// The matches so far were those of an earlier request of this name.
    pub fn forget_given(&mut self, request: &str) {
        self.node.ended.forget(request);
        for id in self.node.requests.get(request).into_iter().flat_map(|running| running.instances.values()) {
            let instance = &mut self.node.instances[*id];
            (instance.watermark, instance.emitted, instance.answers) =
                (Timestamp::MIN, Default::default(), Default::default());
            instance.matches = self.checkpoints.get(id).map_or(0, |(stored, _)| stored.matches);
        }
    }

    /// The node has been away for `outage`, unless it is new. Its next [`Node::handle_time`] gives out what it owes.
    pub fn finish(self, now: Timestamp, outage: Option<Duration>) -> Node {
        let Self { mut node, checkpoints, warming, .. } = self;
        // Or, if the clock has been set back, the next restart would take the coming readings for another's.
        node.sources.iter_mut().for_each(|source| source.registered = source.registered.min(now));
        let latest =
            |&(id, heard): &(ServiceId, Timestamp)| (id, heard.max(node.sources[id.index()].health.heard));
        let heard: Vec<_> = warming.heard.iter().map(latest).collect();
        outage.into_iter().for_each(|outage| node.excuse_sources(now, outage));
        // A takeover kept no reading out, and so buys a dead sensor no time.
        for (id, heard) in heard {
            node.sources[id.index()].health.heard = heard;
            node.set_alarm(id);
        }
        let ids = node.all_instances();
        // The circuits that are open have seen none of the log.
        ids.iter().for_each(|id| node.instances[*id].outlet = None);
        node.engine.clear();
        let has_backlog = node.has_backlog();
        for id in ids {
            if let Some(compliance) = checkpoints.get(&id).and_then(|(stored, _)| stored.compliance) {
                let (instance, stopped) = (&mut node.instances[id], now - outage.unwrap_or_default());
                instance.compliance = compliance.resume(stopped, now, instance.state() == State::Ok);
            }
            if node.instances[id].is_dormant {
                node.instances[id].timeline = Default::default();
                node.trigger(id, Cause::Quality, None);
                continue;
            }
            let stored = checkpoints.get(&id).map(|(stored, _)| stored);
            let committed_watermark = node.resume_instance(id, now, stored);
            if let Some(stored) =
                stored.filter(|one| warming.had_backlog && one.committed_watermark < committed_watermark)
            {
                let detail = format!(
                    "its worker stopped with a backlog that reaches further back than can be evaluated again: \
                     matches from {} to {committed_watermark} may be missing",
                    stored.committed_watermark
                );
                node.notify(NoticeKind::Gap, stored.request.clone(), detail);
            }
            let was_being_edited = |one: &&InstanceCheckpoint| {
                one.former.unknown_before == Some(one.edited) && one.committed_watermark.next() < one.edited
            };
            if let Some(stored) = stored.filter(was_being_edited) {
                let detail = format!(
                    "the server stopped just after it was edited: the old pattern's last matches before {} may be missing",
                    stored.edited
                );
                node.notify(NoticeKind::Gap, stored.request.clone(), detail);
            }
            if let Some(stored) =
                stored.filter(|one| has_backlog && one.replanned > one.committed_watermark.next())
            {
                let detail = format!(
                    "the server stopped before a former plan had evaluated its backlog: \
                     matches up to {} may be missing",
                    stored.replanned
                );
                node.notify(NoticeKind::Gap, stored.request.clone(), detail);
            }
        }
        node
    }
}

impl Node {
    /// Sets its clock going, and has it evaluated again. Gives the instant after which it owes matches.
    fn resume_instance(
        &mut self,
        id: usize,
        now: Timestamp,
        stored: Option<&InstanceCheckpoint>,
    ) -> Timestamp {
        self.resume_former(id);
        self.start_reading(id, &self.instances[id].last_epoch().sources.clone());
        let instance = &mut self.instances[id];
        if self.assignment.is_none() {
            let logs = instance.last_epoch().sources.iter().map(|service| &self.sources[service.index()].log);
            instance.log_begins = logs.map(|log| log.whole_since(0)).max().unwrap_or(Timestamp::MIN);
        }
        let reached = instance.watermark.max(stored.map_or(Timestamp::MIN, |stored| stored.reached));
        instance.clock.resume(reached, now);
        instance.watermark = reached;
        let watermark = self.watermark(id);
        // What it passed over, before it was born or under another plan, stays passed over.
        let instance = &mut self.instances[id];
        let committed_watermark =
            stored.map_or(watermark, |stored| stored.committed_watermark.max(watermark - instance.horizon));
        // A late reading may have shifted the windows that count since they were answered.
        let shifts = instance.plan.brief.pattern.query().is_some_and(can_shift);
        let committed_watermark = instance
            .answers
            .last()
            .filter(|_| shifts)
            .map_or(committed_watermark, |last| committed_watermark.max(last));
        let from = if instance.is_query() { committed_watermark.next() } else { Timestamp::MIN };
        (instance.watermark, instance.rewind) = (committed_watermark, Some(from));
        self.drain(id, Timestamp::MIN, false);
        let instance = &mut self.instances[id];
        instance.watermark = watermark;
        instance.rewind_to(committed_watermark.next());
        // The plan that it was started with here is no change of plan.
        (instance.trigger, instance.timeline) = Default::default();
        self.trigger(id, Cause::Quality, None);
        self.make_ready(id);
        committed_watermark
    }
}

/// Notes that retention has dropped the values before the first that is put back.
fn count_from<T>(series: &mut Series<T>, place: u64, dropped_until: Timestamp) {
    if series.entries.is_empty() && place > 1 {
        series.dropped = (place - 1, dropped_until);
    }
}
