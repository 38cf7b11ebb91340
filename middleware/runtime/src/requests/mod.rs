//! Starting, editing and deleting requests.

pub(crate) mod draft;
pub(crate) mod ended;
pub(crate) mod installation;
pub(crate) mod quota;
mod refresh;
pub(crate) mod retention;
pub(crate) mod warnings;

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Name, Priority, Request, Timestamp};
use eventloom_planner::{Plan, Refusal};

use self::draft::{Draft, Rejected, approve};
use self::ended::Ended;
use self::installation::Installation;
use crate::adaptation::bounds::plan_record;
use crate::adaptation::bounds::{note_turn, update_state};
use crate::adaptation::candidates::find_candidates;
use crate::adaptation::takeover::enlist;
use crate::adaptation::{Adapter, update_offer};
use crate::alarms::AlarmTable;
use crate::alarms::record::Ending;
use crate::clearing::{clearing_name, owner};
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::readers::pin;
use crate::evaluation::watermark::watermark;
use crate::instances::emitted::Emitted;
use crate::instances::table::Running;
use crate::instances::{Instance, Trigger};
use crate::output::{Cause, Output, PlanChange};

/// What is kept of the requests beyond their instances.
#[derive(Default)]
pub(crate) struct RequestManager {
    /// The highest seniority number so far.
    counter: u32,
    /// No running request that names a stream is junior to this.
    youngest_follower: u32,
    /// The requests that state a priority or an `overload` clause.
    ranked: BTreeMap<Name, Arc<Request>>,
    ended: Ended,
    is_installing: bool,
}

impl RequestManager {
    pub fn ranked(&self) -> impl Iterator<Item = &Request> {
        self.ranked.values().map(Arc::as_ref)
    }

    pub fn is_installing(&self) -> bool {
        self.is_installing
    }

    pub fn ended_mut(&mut self) -> &mut Ended {
        &mut self.ended
    }
}

/// Starts, edits and ends requests and their instances.
pub(crate) struct Lifecycle<'a> {
    pub(crate) cx: &'a mut Context,
    pub(crate) evaluator: &'a mut Evaluator,
    pub(crate) adapter: &'a mut Adapter,
    pub(crate) alarms: &'a mut AlarmTable,
    pub(crate) manager: &'a mut RequestManager,
}

impl Lifecycle<'_> {
    /// Begins to install a draft, unless it is outdated or refused.
    pub fn accept(&mut self, draft: Draft) -> Result<Installation, Rejected> {
        let elder =
            self.cx.requests.get(&draft.request.name).map_or(draft.seniority, |running| running.seniority);
        if draft.version != self.cx.catalog.version() || elder != draft.seniority {
            return Err(Rejected::Outdated);
        }
        approve(self.cx, &draft).map_err(Rejected::Refused)?;
        Ok(self.begin_installation(draft, None))
    }

    /// Edits running requests atomically, at one instant, with a synchronous plan search. Pass the oldest first.
    pub fn edit_all(&mut self, requests: &[&Request]) -> Result<(), Refusal> {
        let mut formers = Vec::new();
        let outcome = requests.iter().try_for_each(|&request| {
            let draft = self.manager.searched(self.cx, request.clone(), None);
            approve(self.cx, &draft)?;
            formers.extend(self.cx.request(&request.name).cloned());
            self.put_in_force(draft, None);
            Ok(())
        });
        if outcome.is_err() {
            for former in formers {
                let draft = self.manager.searched(self.cx, Request::clone(&former), None);
                self.put_in_force(draft, None);
            }
        }

        outcome
    }

    /// Starts or edits a request that another node has approved.
    pub fn follow_request(&mut self, request: Request, seniority: u32, anchor: Option<Name>) {
        self.manager.counter = self.manager.counter.max(seniority);
        let draft = self.manager.searched(self.cx, request, Some(seniority));
        self.put_in_force(draft, anchor);
    }

    /// Takes a request as it was stored, with no instances yet.
    pub fn restore_request(&mut self, request: Arc<Request>, seniority: u32) {
        if owner(&request.name).is_none() {
            self.manager.counter = self.manager.counter.max(seniority);
        }
        self.enter_request(request, seniority);
    }

    /// Installs a draft. Call `settle` once all the requests of one change are in force. Before that, a reader that is
    /// yet to be edited would be planned again on a stream that it cannot read.
    fn put_in_force(&mut self, draft: Draft, anchor: Option<Name>) {
        let mut installation = self.begin_installation(draft, anchor);
        self.continue_installation(&mut installation, usize::MAX);
    }

    /// Registers a request. It inherits the instances of the request that it replaces, if any.
    fn enter_request(&mut self, request: Arc<Request>, seniority: u32) {
        if request.names_a_stream() {
            self.manager.youngest_follower = self.manager.youngest_follower.max(seniority);
        }
        if request.priority != Priority::Normal || request.overload.is_some() {
            self.manager.ranked.insert(request.name.clone(), request.clone());
        } else {
            self.manager.ranked.remove(&request.name);
        }
        let instances = self.cx.requests.remove(&request.name).map(|old| old.instances).unwrap_or_default();
        self.cx.requests.insert(request.name.clone(), Running { request, seniority, instances });
    }

    /// Ends up to `limit` instances of a request that is about to be deleted. Returns false once none is left.
    pub fn shrink(&mut self, name: &str, limit: usize) -> bool {
        // The end of an active alarm is reported differently once its request is gone.
        let ids = self.cx.instances_serving(name).filter(|id| !self.alarms.is_active(*id));
        let ids: Vec<usize> = ids.take(limit).collect();
        for &id in &ids {
            let Instance { request, key, .. } = &self.cx.instances[id];
            if let Some(running) = self.cx.requests.get_mut(request) {
                running.instances.remove(key);
            }
            self.retire(id);
        }
        ids.len() == limit
    }

    pub fn delete_request(&mut self, name: &str) -> bool {
        if owner(name).is_some() || !self.end_request(name) {
            return false;
        }
        self.end_request(&clearing_name(name));
        true
    }

    fn end_request(&mut self, name: &str) -> bool {
        let Some(running) = self.cx.requests.remove(name) else { return false };
        running.instances.into_values().for_each(|id| _ = self.retire(id));
        self.manager.ended.forget(name);
        self.manager.ranked.remove(name);
        true
    }

    pub fn adopt(&mut self, request: &Name, key: Option<Name>, id: usize) {
        self.cx.requests.get_mut(request).expect("the request is running").instances.insert(key, id);
        self.alarms.assign_duty(self.cx, id);
    }

    /// Starts an instance with warm windows. It emits only the matches that end from now on.
    pub fn start(&mut self, request: &Name, key: Option<Name>, plan: Plan, started: u64) -> usize {
        let seniority = self.cx.requests[request].seniority;
        let offered =
            self.adapter.new_offer(self.cx, self.evaluator, request, key.as_ref(), &plan, seniority);
        let is_dormant = !self.cx.is_to_run(request, &key);
        let emitted = self.manager.ended.take(request, &key);
        let instance =
            Instance::new(&self.cx.requests[request].request, key, seniority, offered, plan, self.cx.now);
        let id = self.cx.instances.insert(instance);
        let born = self.cx.event_time();
        let instance = &mut self.cx.instances[id];
        (instance.is_dormant, instance.emitted, instance.born) = (is_dormant, emitted, born);
        find_candidates(self.cx, id);
        enlist(self.cx, id);
        let (watermark, since) =
            if self.cx.is_live() { self.present(id) } else { (Timestamp::MIN, Timestamp::MIN) };
        let instance = &mut self.cx.instances[id];
        (instance.watermark, instance.started) = (watermark, since);
        instance.looks_back = instance.last_epoch().request.clear.is_some() && since != Timestamp::MIN;
        instance.inherited = instance.emitted.latest().max(instance.emitted.forgotten());
        (instance.evaluated, instance.rewind) = (since.max(instance.inherited), Some(Timestamp::MIN));
        // Answering a query for its past would cost too much.
        if instance.is_query() && watermark != Timestamp::MIN {
            (instance.edited, instance.epochs[0].from) = (since.next(), since.next());
        }
        self.evaluator.open(self.cx, id);
        let micros = (self.cx.settings.stopwatch)().saturating_sub(started);
        let record = PlanChange { micros, ..plan_record(self.cx, id, Cause::Initial) };
        note_turn(self.cx, id, &record, None);
        self.cx.outputs.push_back(Output::Plan(Box::new(record)));
        update_state(self.cx, id, Timestamp::MIN, true);
        update_offer(self.cx, id, Trigger { cause: Cause::Initial, from: Timestamp::MIN }, true);
        // Quality may have moved while the search ran elsewhere.
        self.cx.trigger(id, Cause::Quality, None);
        self.cx.make_ready(id);
        id
    }

    /// A new instance's watermark, and the last instant whose matches it skips.
    fn present(&mut self, id: usize) -> (Timestamp, Timestamp) {
        let (watermark, instance) = (watermark(self.cx, id), &self.cx.instances[id]);
        if instance.clock.newest != Timestamp::MIN {
            return (watermark, watermark.max(instance.clock.newest).min(instance.clock.watermark_cap));
        }
        // With no time of its own yet, it would mistake a stand-in's old matches for new ones.
        let latest = instance.candidates.iter().map(|service| self.cx.sources[*service].latest()).max();
        (watermark, latest.unwrap_or(Timestamp::MIN).min(self.cx.now))
    }

    /// Ends an instance, and returns the record of its emitted matches.
    pub fn retire(&mut self, id: usize) -> Emitted {
        self.alarms.relieve(self.cx, id, Ending::Removed);
        self.evaluator.end_stay(self.cx, id);
        self.adapter.withdraw_offer(self.cx, self.cx.instances[id].offered);
        let instance = self.cx.instances.remove(id);
        self.cx.agenda.triggered.remove(&(instance.seniority, id));
        for service in instance.sources() {
            self.cx.usage.remove_reader(id, service);
        }
        self.cx.usage.forget_feeds(&instance.former);
        self.cx.usage.replace_members(id, &instance.plan.members, &[]);
        self.cx.usage.replace_candidates(id, &instance.candidates, &[]);
        if instance.is_pinning {
            pin(self.cx, instance.sources().collect());
        }
        if let Some(outlet) = instance.outlet {
            self.evaluator.engine_mut().close(outlet);
        }
        instance.emitted
    }
}
