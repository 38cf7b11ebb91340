//! Starting, editing and deleting requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Name, Request, Timestamp, offer_id};
use eventloom_planner::{
    Brief, Choices, Explanation, Found, Options, Plan, Reader, Reason, Refusal, Shortfall,
};

use crate::alarm::{CLEARING_SENIORITY, clearing_name, clearing_request, owner};
use crate::instance::{Instance, Trigger};
use crate::node::{Node, Running};
use crate::offer_pool::Offer;
use crate::output::{Cause, NoticeKind, Output, PlanChange};
use crate::review::Change;
use crate::source::Source;

/// A request on its way in. Its search borrows nothing, so it can run away from the event path.
pub struct Draft {
    request: Arc<Request>,
    seniority: u32,
    version: u64,
    stopwatch: fn() -> u64,
    instances: Vec<Attempt>,
    /// Of its `clear when` pattern.
    clearing: Option<Box<Draft>>,
}

struct Attempt {
    key: Option<Name>,
    choices: Result<(Arc<Brief>, Choices), Reason>,
    outcome: Result<Found, Shortfall>,
    micros: u64,
}

pub enum Rejected {
    Refused(Refusal),
    /// The services have changed since the draft was made. Make it again.
    Outdated,
}

impl Draft {
    pub fn search(&mut self, options: &Options) {
        self.clearing.iter_mut().for_each(|clearing| clearing.search(options));
        for attempt in &mut self.instances {
            let started = (self.stopwatch)();
            if let Ok((_, choices)) = &attempt.choices {
                attempt.outcome = choices.search(options);
            }
            attempt.micros += (self.stopwatch)() - started;
        }
    }
}

impl Node {
    /// Starts a request, or edits the one of that name, searching here and now.
    pub fn submit(&mut self, now: Timestamp, request: Request) -> Result<(), Refusal> {
        let draft = self.searched(request, None);
        self.install(now, draft).map_err(|rejected| match rejected {
            Rejected::Refused(refusal) => refusal,
            Rejected::Outdated => unreachable!("nothing has changed since the draft"),
        })
    }

    /// Edits running requests at one instant, all or none, searching here and now. Give the oldest first.
    pub fn edit_together(&mut self, now: Timestamp, requests: &[&Request]) -> Result<(), Refusal> {
        self.move_to(now);
        let mut formers = Vec::new();
        let outcome = requests.iter().try_for_each(|&request| {
            let draft = self.searched(request.clone(), None);
            self.approve(&draft)?;
            formers.extend(self.request(&request.name).cloned());
            self.put_in_force(draft, None);
            Ok(())
        });
        if outcome.is_err() {
            for former in formers {
                let draft = self.searched(Request::clone(&former), None);
                self.put_in_force(draft, None);
            }
        }
        self.settle(false);
        outcome
    }

    /// A draft whose search is done. `rank` is as for [`Self::draft_as`].
    pub(crate) fn searched(&mut self, request: Request, rank: Option<u32>) -> Draft {
        let mut draft = self.draft_as(request, usize::MAX, rank).0;
        draft.search(&Options::default());
        draft
    }

    pub fn draft(&mut self, request: Request) -> Draft {
        self.draft_first(request, usize::MAX).0
    }

    /// For no more than `most` of its instances, and so not to be installed. With it, how many it has.
    pub fn draft_first(&mut self, request: Request, most: usize) -> (Draft, usize) {
        self.draft_as(request, most, None)
    }

    /// A request that is new here gets this seniority, or the lowest.
    pub(crate) fn draft_as(&mut self, request: Request, most: usize, rank: Option<u32>) -> (Draft, usize) {
        let clearing =
            clearing_request(&request).map(|clearing| Box::new(self.draft_first(clearing, most).0));
        self.counter += 1;
        let running = self.requests.get(&request.name);
        let newest =
            if owner(&request.name).is_some() { CLEARING_SENIORITY } else { rank.unwrap_or(self.counter) };
        let seniority = running.map_or(newest, |running| running.seniority);
        let attempt = |(key, feature): (Option<Name>, Option<Name>)| {
            let started = (self.settings.stopwatch)();
            let instance = running.and_then(|running| running.instances.get(&key));
            let current = instance.map_or(&[][..], |id| &self.instances[*id].plan.members);
            let brief = self.catalog.brief(&request, feature.as_ref(), seniority).map(Arc::new);
            let choices = brief.map(|brief| (brief.clone(), self.catalog.choices(&brief, current)));
            Attempt {
                key,
                choices,
                outcome: Err(Shortfall::Undecided),
                micros: (self.settings.stopwatch)() - started,
            }
        };
        let all = self.catalog.instances(&request);
        let (total, instances) = (all.len(), all.into_iter().take(most).map(attempt).collect());
        let (version, stopwatch) = (self.catalog.version(), self.settings.stopwatch);
        (Draft { request: Arc::new(request), seniority, version, stopwatch, instances, clearing }, total)
    }

    /// What [`Node::install`] would say, with the first `most` plans. The services must be as they were.
    pub fn foresee(&self, draft: &Draft, most: usize) -> Result<Vec<(Option<Name>, Explanation)>, Refusal> {
        self.approve(draft)?;
        let explained = |attempt: &Attempt| {
            let ((_, choices), found) = (attempt.choices.as_ref().ok()?, attempt.outcome.as_ref().ok()?);
            Some((attempt.key.clone(), self.catalog.explain(&choices.plan(found, &self.catalog))))
        };
        Ok(draft.instances.iter().filter_map(explained).take(most).collect())
    }

    fn approve(&self, draft: &Draft) -> Result<(), Refusal> {
        let mut parts = [draft].into_iter().chain(draft.clearing.as_deref());
        let refusal = parts.find_map(|part| self.refusal(&part.request, &part.instances));
        if let Some(refusal) = refusal {
            return Err(Refusal { request: draft.request.name.clone(), ..refusal });
        }
        Reader::new(&draft.request).check(&self.schemas())
    }

    /// A request is refused if no plan meets it. With `for each`, it is refused if that is so for
    /// every feature, and otherwise runs on each as well as it can. A refused edit changes nothing.
    pub fn install(&mut self, now: Timestamp, draft: Draft) -> Result<(), Rejected> {
        self.move_to(now);
        let elder =
            self.requests.get(&draft.request.name).map_or(draft.seniority, |running| running.seniority);
        if draft.version != self.catalog.version() || elder != draft.seniority {
            return Err(Rejected::Outdated);
        }
        self.approve(&draft).map_err(Rejected::Refused)?;
        self.put_in_force(draft, None);
        self.settle(false);
        Ok(())
    }

    /// Call `settle` once all the requests of one change are in force. Before that, a reader that is yet
    /// to be edited would be planned again on a stream that it cannot read.
    pub(crate) fn put_in_force(&mut self, draft: Draft, anchor: Option<Name>) {
        let Draft { request, seniority, instances: attempts, clearing, .. } = draft;
        let is_new = !self.requests.contains_key(&request.name);
        if is_new {
            self.prune_anchors(&request.name);
        }
        self.set_anchor(&request, anchor);
        // Only a junior that names a stream could come to read it, and so to need more.
        let is_plain_addition = is_new && self.youngest_follower < seniority;
        self.run(request.clone(), seniority, attempts);
        match clearing {
            Some(draft) => self.run(draft.request, draft.seniority, draft.instances),
            None => _ = self.end_request(&clearing_name(&request.name)),
        }
        if is_plain_addition {
            self.extend_overload_control(&request);
            self.retain_for(&Vec::from_iter(self.instances_serving(&request.name)));
        } else {
            self.refresh_followers(seniority);
            self.review_retention();
        }
    }

    /// With no instances yet. Gives those of the request that it replaces.
    pub(crate) fn enter_request(
        &mut self,
        request: Arc<Request>,
        seniority: u32,
    ) -> BTreeMap<Option<Name>, usize> {
        if request.names_a_stream() {
            self.youngest_follower = self.youngest_follower.max(seniority);
        }
        let running = Running { request: request.clone(), seniority, instances: BTreeMap::new() };
        self.requests.insert(request.name.clone(), running).map(|old| old.instances).unwrap_or_default()
    }

    fn run(&mut self, request: Arc<Request>, seniority: u32, attempts: Vec<Attempt>) {
        let mut former = self.enter_request(request.clone(), seniority);
        for attempt in attempts {
            let started = (self.settings.stopwatch)().saturating_sub(attempt.micros);
            let plan = match (&attempt.choices, &attempt.outcome) {
                (Ok((_, choices)), Ok(found)) => Some(choices.plan(found, &self.catalog)),
                (Ok((brief, _)), Err(_)) => self.catalog.last_resort(brief),
                (Err(_), _) => None,
            };
            let Some(plan) = plan else {
                self.report_no_instance(&request.name, attempt.key.as_ref(), &self.reasons(&attempt));
                continue;
            };
            let id = match former.remove(&attempt.key) {
                Some(id) => self.replace(id, plan, Cause::Edit, started),
                None => self.start(&request.name, attempt.key.clone(), plan, started),
            };
            self.adopt(&request.name, attempt.key, id);
        }
        former.into_values().for_each(|id| self.retire(id));
    }

    fn refusal(&self, request: &Request, attempts: &[Attempt]) -> Option<Refusal> {
        let (key, reasons) = match attempts.first() {
            _ if attempts.iter().any(|attempt| attempt.outcome.is_ok()) => return None,
            Some(first) => (first.key.clone(), self.reasons(first)),
            // On a server its features may be registered later, unless it looks mistaken.
            None => match self.catalog.no_instances(request) {
                reason if self.is_live() && !reason.suggests_a_mistake() => return None,
                reason => (None, vec![reason]),
            },
        };
        Some(Refusal { request: request.name.clone(), key, reasons })
    }

    fn reasons(&self, attempt: &Attempt) -> Vec<Reason> {
        match (&attempt.choices, &attempt.outcome) {
            (Err(reason), _) => vec![reason.clone()],
            (Ok((_, choices)), Err(shortfall)) => self.catalog.reasons(choices, shortfall),
            (Ok(_), Ok(_)) => Vec::new(),
        }
    }

    pub(crate) fn report_no_instance(&mut self, request: &Name, key: Option<&Name>, reasons: &[Reason]) {
        let reasons: String = reasons.iter().map(|reason| format!(" {reason}")).collect();
        let detail = format!("nothing is detected at {}.{reasons}", key.unwrap_or(request));
        self.notify(NoticeKind::NoInstance, request.clone(), detail);
    }

    /// False if there is no such request. Those that reuse it are planned again.
    pub fn delete(&mut self, now: Timestamp, name: &str) -> bool {
        self.move_to(now);
        if owner(name).is_some() || !self.end_request(name) {
            return false;
        }
        self.end_request(&clearing_name(name));
        self.review_retention();
        self.settle(false);
        true
    }

    fn end_request(&mut self, name: &str) -> bool {
        let Some(running) = self.requests.remove(name) else { return false };
        running.instances.into_values().for_each(|id| self.retire(id));
        self.ended.forget(name);
        true
    }

    pub(crate) fn adopt(&mut self, request: &Name, key: Option<Name>, id: usize) {
        self.requests.get_mut(request).expect("the request is running").instances.insert(key, id);
        self.assign_duty(id);
    }

    /// It starts warm, but gives only the matches that end from now on.
    pub(crate) fn start(&mut self, request: &Name, key: Option<Name>, plan: Plan, started: u64) -> usize {
        let seniority = self.requests[request].seniority;
        let offered = self.new_offer(request, key.as_ref(), &plan, seniority);
        let is_dormant = !self.is_to_run(request, &key);
        let emitted = self.ended.take(request, &key).into_iter().collect();
        let instance = Instance::new(request.clone(), key, seniority, offered, plan, self.now);
        let id = self.instances.insert(Instance { is_dormant, emitted, ..instance });
        self.instances[id].born = self.event_time();
        self.watch(id);
        self.enlist(id);
        let watermark = if self.is_live() { self.watermark(id) } else { Timestamp::MIN };
        let instance = &mut self.instances[id];
        (instance.watermark, instance.rewind) = (watermark, Some(Timestamp::MIN));
        // A pattern notes the matches that it passes over. For a query that would cost too much.
        if instance.is_query() && watermark != Timestamp::MIN {
            (instance.edited, instance.epochs[0].from) = (watermark.next(), watermark.next());
        }
        self.drain(id, Timestamp::MIN, false);
        let micros = (self.settings.stopwatch)().saturating_sub(started);
        let record = PlanChange { micros, ..self.plan_record(id, Cause::Initial) };
        self.note_turn(id, &record, None);
        self.outputs.push_back(Output::Plan(Box::new(record)));
        self.restate(id, Timestamp::MIN, true);
        self.offer(id, Trigger { cause: Cause::Initial, from: Timestamp::MIN }, true);
        // Quality may have moved while the search ran elsewhere.
        self.trigger(id, Cause::Quality, None);
        self.make_ready(id);
        id
    }

    /// Gives an instance a plan for another pattern, or for other bounds, by the usual takeover.
    pub(crate) fn replace(&mut self, id: usize, plan: Plan, cause: Cause, started: u64) -> usize {
        let instance = &mut self.instances[id];
        (instance.searching, instance.trigger) = (None, None);
        if instance.plan.brief.pattern != plan.brief.pattern {
            let (request, key, seniority) =
                (instance.request.clone(), instance.key.clone(), instance.seniority);
            let offered = self.new_offer(&request, key.as_ref(), &plan, seniority);
            let old = std::mem::replace(&mut self.instances[id].offered, offered);
            self.withdraw_offer(old);
        }
        self.watch_for(id, &plan.brief.clone());
        // What the old pattern has had its say on is not judged again by the new.
        let from = match self.is_live() {
            true => self.present(id).max(self.watermark(id).next()),
            false => self.now,
        };
        let unheard = self.instances[id].candidates.iter().filter(|_| self.present(id) == Timestamp::MIN);
        let heard =
            unheard.map(|service| self.sources[service.index()].latest.next()).fold(from, Timestamp::max);
        let trigger =
            Trigger { cause, from: if heard == Timestamp::MIN.next() { Timestamp::MIN } else { heard } };
        self.conclude(id, trigger, Some(Change { plan, step: None, critical: Vec::new(), started }));
        self.trigger(id, Cause::Quality, None);
        id
    }

    pub(crate) fn retire(&mut self, id: usize) {
        self.relieve(id, crate::Ending::Removed);
        self.end_stay(id);
        self.withdraw_offer(self.instances[id].offered);
        let instance = self.instances.remove(id);
        self.triggered.remove(&(instance.seniority, id));
        instance.outlet.into_iter().for_each(|outlet| self.engine.close(outlet));
        let read = instance.epochs.iter().flat_map(|epoch| &epoch.sources);
        for service in read.chain(&instance.plan.members).chain(&instance.candidates) {
            let source = &mut self.sources[service.index()];
            source.readers.retain(|reader| *reader != id);
            source.holders.remove(&id);
            source.watchers.remove(&id);
        }
    }

    fn new_offer(&mut self, request: &Name, key: Option<&Name>, plan: &Plan, seniority: u32) -> Offer {
        let (name, (serial, free)) = (offer_id(request, key.map(|key| &**key)), self.offer_pool.allocate());
        let id = self.catalog.offer(name.into(), &plan.brief.pattern, seniority, free);
        let source = Source::new(None, self.least_retention(), self.now);
        match self.sources.get_mut(id.index()) {
            Some(former) => *former = source,
            None => self.sources.push(source),
        }
        self.engine.name_service(id, self.catalog.entry(id).id.clone());
        Offer { id, serial }
    }

    fn withdraw_offer(&mut self, Offer { id: offered, .. }: Offer) {
        self.catalog.withdraw(offered);
        self.offer_pool.withdraw(offered);
        self.spread(offered, Cause::Removal, false, None);
    }
}
