//! Derives each stream's overload policy from the requests and escalations.
//!
//! A stream may serve several requests, and gets the treatment that the most demanding of them allows.

use std::collections::{BTreeMap, BTreeSet};

use eventloom_engine::Lane;
use eventloom_model::{Duration, Metric, Name, Overload, Priority, Request, ServiceId, Timestamp};

use super::backlog::Backlog;
use super::budget::{Rate, latency_bound};
use super::escalation::{Escalations, Slot};
use super::guard::Guard;
use super::lanes::{assign_lane, review_lags};
use super::ledger::Counts;
use super::measure::{Escalation, Measure, Target};
use super::shedding::{Shedder, Valve};
use crate::adaptation::bounds::plain_quality;
use crate::clearing::owner;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::holds::queue::QueueId;
use crate::instances::sensitivity::is_order_free;

/// For how long readings are deferred where neither a latency bound nor `overload defer` says.
const USUAL_PATIENCE: Duration = Duration::seconds(1);

#[derive(Default)]
pub(crate) struct Stream {
    pub policy: Policy,
    /// The valve for the whole stream first, and then those of the lanes.
    pub valves: Vec<Valve>,
    /// The lanes that lag on it, each with whether it may fall behind again.
    pub lagging: Vec<(Lane, bool)>,
    pub arrivals: Rate,
    /// When the controller last heard of each level of pressure on it, and of pressure on its lower readers.
    pub pressed: [Timestamp; 3],
    /// By lane, what valves that are gone have shed alone.
    pub shed_alone: BTreeMap<Lane, u64>,
}

#[derive(Default)]
pub(super) struct Policy {
    /// How many requests read it.
    pub requests: usize,
    /// The highest and the lowest priority among those requests.
    pub priority: Priority,
    pub lowest: Priority,
    pub order: Option<Order>,
    /// For how long the controller lets its readings be deferred.
    pub patience: Duration,
    newest_first: bool,
    /// For how long they may be while the controller's shedding takes effect. Zero if it sheds nothing.
    pub grace: Duration,
    /// The largest share of its readings that some request means to evaluate.
    pub kept: f64,
    /// Whether all that read it run on peers.
    pub is_forwarded: bool,
}

/// A measure that an operator has ordered.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Defer(QueueId),
    Refuse,
}

/// One request's part in the policies of its streams.
pub(crate) struct Wish {
    pub priority: Priority,
    pub patience: Duration,
    grace: Duration,
    /// Its active escalation at the gate.
    pub escalation: Option<Escalation>,
    pub shedder: Option<usize>,
    pub lane: Lane,
}

impl Policy {
    pub fn is_read(&self) -> bool {
        self.requests > 0 && !self.is_forwarded
    }

    pub fn queue(&self) -> QueueId {
        QueueId::shared(self.priority, self.patience, self.newest_first)
    }
}

#[derive(Default)]
pub(super) struct Policies {
    /// By service number, like `counts`. The counts are separate because every reading touches them.
    pub streams: Vec<Stream>,
    pub counts: Vec<Counts>,
    /// How many streams some instance evaluates.
    pub read_streams: usize,
    pub shedders: Vec<Shedder>,
    /// Whether any reading may have to be kept from the engine.
    pub is_selective: bool,
    /// Whether any stream's completeness is lowered.
    pub has_losses: bool,
    /// The streams on which readings are shed, forwarded or lagged behind, or lately were.
    pub treated: BTreeSet<ServiceId>,
    /// Whether a lag has ended.
    pub is_stale: bool,
}

impl Policies {
    #[inline]
    pub fn review_policies(
        &mut self,
        cx: &mut Context,
        evaluator: &mut Evaluator,
        backlog: &mut Backlog,
        escalations: &mut Escalations,
    ) {
        if cx.usage.has_rerouted() || !escalations.changed.is_empty() || self.is_stale {
            let mut streams = cx.usage.take_rerouted();
            for target in std::mem::take(&mut escalations.changed) {
                match target {
                    Target::Stream(name) => streams.extend(cx.catalog.find(&name)),
                    Target::Request(name) => {
                        streams.extend(cx.instances_serving(&name).flat_map(|id| cx.instances[id].sources()))
                    }
                }
            }
            self.make_policies(cx, evaluator, backlog, escalations, streams);
        }
    }

    pub fn make_room_for_streams(&mut self, cx: &Context) {
        if self.counts.len() < cx.sources.len() {
            self.counts.resize_with(cx.sources.len(), Default::default);
            self.streams.resize_with(cx.sources.len(), Default::default);
        }
    }

    /// Rebuilds the policies of these streams, and of those in `treated`.
    fn make_policies(
        &mut self,
        cx: &mut Context,
        evaluator: &mut Evaluator,
        backlog: &mut Backlog,
        escalations: &Escalations,
        mut streams: BTreeSet<ServiceId>,
    ) {
        self.make_room_for_streams(cx);
        streams.append(&mut self.treated);
        self.is_stale = false;
        let former = self.make_shedders(backlog, escalations);
        let escalated = escalations.in_force.keys().filter_map(|(target, _)| match target {
            Target::Request(name) => Some(name),
            Target::Stream(_) => None,
        });
        let lagging = cx.lags.requests().chain(escalated).filter(|name| cx.request(name).is_some());
        let lagging: BTreeSet<Name> = lagging.cloned().collect();
        let readers = streams.iter().flat_map(|id| cx.usage.readers(*id)).copied();
        let instances: BTreeSet<usize> =
            readers.chain(lagging.iter().flat_map(|name| cx.instances_of(name))).collect();
        let names: BTreeSet<&Name> =
            instances.iter().map(|id| &cx.instances[*id].request).chain(&lagging).collect();
        let wishes: BTreeMap<Name, Wish> =
            names.into_iter().map(|name| (name.clone(), self.wish(cx, escalations, name))).collect();
        for &id in &streams {
            let own = escalations.active(Target::Stream(cx.catalog.entry(id).id.clone()), Slot::Operator);
            let own = own.filter(|own| cx.catalog.find(own.target.name()) == Some(id));
            let (policy, mut valves) =
                (self.policy(cx, backlog, id, own, &wishes), self.valves(cx, id, own, &wishes));
            let stream = &mut self.streams[id.index()];
            for old in std::mem::take(&mut stream.valves) {
                let is_same = |new: &&mut Valve| self.shedders[new.shedder].escalation == former[old.shedder];
                match valves.iter_mut().find(is_same) {
                    Some(new) => new.flow = old.flow,
                    None => *stream.shed_alone.entry(old.lane).or_default() += old.flow.shed_alone,
                }
            }
            self.read_streams =
                self.read_streams + usize::from(policy.is_read()) - usize::from(stream.policy.is_read());
            if !valves.is_empty() || policy.is_forwarded || cx.sources[id].shed() > 0.0 {
                self.treated.insert(id);
            }
            (stream.policy, stream.valves, stream.lagging) = (policy, valves, Vec::new());
        }
        review_lags(cx, self, lagging.iter().map(|name| (name, &wishes[name])));
        let mut treated = self.treated.iter().map(|id| &self.streams[id.index()]);
        self.is_selective =
            !cx.lags.is_empty() || treated.any(|one| !one.valves.is_empty() || one.policy.is_forwarded);
        evaluator.engine_mut().open_lanes();
        self.rank_queues(cx, backlog);
        for id in instances {
            assign_lane(cx, evaluator, self, id, &wishes[&cx.instances[id].request]);
        }
    }

    /// Rebuilds the shedders, and returns the escalations of the former ones.
    fn make_shedders(&mut self, backlog: &mut Backlog, escalations: &Escalations) -> Vec<u64> {
        let former = self.shedders.iter().map(|shedder| shedder.escalation).collect();
        let mut old: BTreeMap<_, _> = self.shedders.drain(..).map(|one| (one.escalation, one)).collect();
        backlog.rates.clear();
        for one in escalations.in_force.values().map(|one| &one.escalation).filter(|one| !one.is_paused) {
            match one.measure {
                Measure::Shed(rule) => {
                    let mut shedder = old.remove(&one.id).unwrap_or_else(|| Shedder::new(one.id, rule));
                    (shedder.rule, shedder.is_rationed) = (rule, one.is_automatic);
                    self.shedders.push(shedder);
                }
                Measure::Defer { rate: Some(rate), .. } => _ = backlog.rates.insert(one.id, rate),
                _ => {}
            }
        }
        self.shedders.sort_by_key(|shedder| shedder.escalation);
        former
    }

    fn shedder(&self, escalation: &Escalation) -> Option<usize> {
        self.shedders.binary_search_by_key(&escalation.id, |shedder| shedder.escalation).ok()
    }

    fn wish(&self, cx: &Context, escalations: &Escalations, name: &Name) -> Wish {
        let running = cx.requests.get(owner(name).unwrap_or(name)).unwrap_or(&cx.requests[name]);
        let target = || Target::Request(running.request.name.clone());
        let escalation =
            escalations.active(target(), Slot::Operator).or_else(|| escalations.active(target(), Slot::Gate));
        let is_controlled = escalation.is_some_and(|one| one.is_automatic);
        let patience = if is_controlled { patience(cx, &running.request) } else { Duration::ZERO };
        Wish {
            priority: running.request.priority,
            patience,
            // A patience is half of what a latency bound leaves.
            grace: patience * if latency_bound(&running.request).is_some() { 2 } else { 10 },
            shedder: escalation.filter(|_| owner(name).is_none()).and_then(|one| self.shedder(one)),
            escalation: escalation.cloned(),
            lane: Lane(cx.requests[name].seniority),
        }
    }

    fn policy(
        &self,
        cx: &Context,
        backlog: &Backlog,
        id: ServiceId,
        own: Option<&Escalation>,
        wishes: &BTreeMap<Name, Wish>,
    ) -> Policy {
        let names: BTreeSet<&Name> = evaluators(cx, id).map(|id| &cx.instances[id].request).collect();
        let wishes = || names.iter().filter_map(|name| wishes.get(*name));
        let escalations = || wishes().map(|wish| wish.escalation.as_ref());
        let is_order_free = || evaluators(cx, id).all(|id| is_order_free(&cx.instances[id]));
        let wants_newest = |one: Option<&Escalation>| one.is_some_and(|one| wants_newest_first(cx, one));
        let order_of = |one: &Escalation| match one.measure {
            _ if one.is_automatic => None,
            Measure::Defer { newest_first, .. } => {
                Some(Order::Defer(QueueId::of(one.id, newest_first && is_order_free())))
            }
            Measure::Refuse => Some(Order::Refuse),
            _ => None,
        };
        // From mildest to harshest: no measure, fast deferral, slow deferral, refusal.
        let harshness = |order: Order| match order {
            Order::Defer(queue) => (false, std::cmp::Reverse(backlog.speed(queue))),
            Order::Refuse => (true, std::cmp::Reverse(0)),
        };
        let mildest = || {
            let orders = escalations().map(|one| one.and_then(order_of));
            orders.min_by_key(|order| order.map(harshness)).flatten()
        };
        Policy {
            requests: names.len(),
            priority: wishes().map(|wish| wish.priority).max().unwrap_or_default(),
            lowest: wishes().map(|wish| wish.priority).min().unwrap_or_default(),
            order: own.and_then(order_of).or_else(mildest),
            patience: wishes().map(|wish| wish.patience).min().unwrap_or_default(),
            newest_first: !names.is_empty() && escalations().all(wants_newest) && is_order_free(),
            grace: if wishes().any(|wish| wish.shedder.is_some() && wish.patience > Duration::ZERO) {
                wishes().map(|wish| wish.grace).min().unwrap_or_default()
            } else {
                Duration::ZERO
            },
            kept: escalations()
                .map(|one| one.and_then(|one| one.measure.kept()).unwrap_or(1.0))
                .fold(0.0, f64::max),
            is_forwarded: !names.is_empty() && evaluators(cx, id).all(|id| cx.instances[id].away.is_some()),
        }
    }

    fn valves(
        &self,
        cx: &Context,
        id: ServiceId,
        own: Option<&Escalation>,
        wishes: &BTreeMap<Name, Wish>,
    ) -> Vec<Valve> {
        let valve =
            |shedder, lane| Valve { shedder, lane, guard: Guard::default(), flow: Default::default() };
        let mut whole = own.and_then(|own| self.shedder(own)).map(|shedder| valve(shedder, Lane::SHARED));
        let (mut lanes, lifetime) = (BTreeMap::new(), cx.sources[id].health().lifetime);
        for instance in evaluators(cx, id).map(|id| &cx.instances[id]) {
            whole.iter_mut().for_each(|whole| whole.guard.add(instance, id, lifetime));
            if let Some(&Wish { shedder: Some(shedder), lane, .. }) = wishes.get(&instance.request) {
                lanes.entry(lane).or_insert_with(|| valve(shedder, lane)).guard.add(instance, id, lifetime);
            }
        }
        whole.into_iter().chain(lanes.into_values()).collect()
    }

    fn rank_queues(&mut self, cx: &Context, backlog: &mut Backlog) {
        let ranks = cx
            .awaited
            .streams()
            .map(|id| (cx.awaited.queue_of(id), self.streams[id.index()].policy.priority));
        for (id, priority) in ranks.collect::<Vec<_>>() {
            let queue = id.and_then(|id| backlog.queues.get_mut(&id));
            queue.into_iter().for_each(|queue| queue.priority = queue.priority.max(priority));
        }
    }

    /// Whether a critical request reads this stream, as of the last batch.
    pub fn is_critical_stream(&self, id: ServiceId) -> bool {
        self.streams.get(id.index()).is_some_and(|stream| stream.policy.priority == Priority::Critical)
    }

    /// Why an operator's escalation has less effect than it might seem to. Empty if there is no such reason.
    pub fn caveat(&self, cx: &Context, backlog: &Backlog, escalation: &Escalation) -> String {
        let streams = streams_of(cx, &escalation.target);
        let policies = || streams.iter().filter_map(|id| self.streams.get(id.index()));
        let count = |holds: &dyn Fn(&Stream) -> bool| policies().filter(|stream| holds(stream)).count();
        let is_ordered =
            |one: &Stream| matches!(one.policy.order, Some(Order::Defer(queue)) if !queue.is_newest_first());
        let speed = |queue| backlog.speed(queue);
        let own = speed(QueueId::of(escalation.id, false));
        let is_overruled =
            |one: &Stream| matches!(one.policy.order, Some(Order::Defer(queue)) if speed(queue) != own);
        let (count, why) = match escalation.measure {
            _ if escalation.is_paused || escalation.is_automatic => return String::new(),
            Measure::Defer { .. } if count(&|one| one.policy.order.is_none()) > 0 => (
                count(&|one| one.policy.order.is_none()),
                "shared with other requests, and so deferred only as far back as their log reaches",
            ),
            Measure::Defer { .. } if count(&is_overruled) > 0 => {
                (count(&is_overruled), "replayed at the rate of another escalation")
            }
            Measure::Refuse => {
                (count(&|one| one.policy.order.is_none()), "not refused, because other requests read them")
            }
            Measure::Defer { newest_first: true, .. } => {
                (count(&is_ordered), "replayed oldest first, because a pattern depends on earlier readings")
            }
            Measure::Shed(_) => (
                count(&|one| one.valves.iter().any(|valve| valve.guard.keeps_all())),
                "not shed, because that could cause a false match",
            ),
            _ => return String::new(),
        };
        if count == 0 {
            String::new()
        } else {
            format!("streams that are {why}: {count} of {}", streams.len())
        }
    }
}

/// A target's streams, sorted. For a request, those that it reads on this node.
pub(super) fn streams_of(cx: &Context, target: &Target) -> Vec<ServiceId> {
    match target {
        Target::Stream(name) => cx.catalog.find(name).into_iter().collect(),
        Target::Request(name) => {
            let awake =
                cx.instances_of(name).map(|id| &cx.instances[id]).filter(|instance| !instance.is_dormant);
            let streams = awake.flat_map(|instance| &instance.last_epoch().sources);
            streams.copied().collect::<BTreeSet<_>>().into_iter().collect()
        }
    }
}

/// The instances that have a present or a coming plan with this stream.
pub(super) fn evaluators(cx: &Context, stream: ServiceId) -> impl Iterator<Item = usize> {
    cx.usage.readers(stream).iter().copied().filter(move |id| cx.instances[*id].evaluates(stream))
}

/// How long a request's readings may be deferred: half of what its latency bound leaves, since the time in the backlog
/// is only an estimate.
pub(crate) fn patience(cx: &Context, request: &Request) -> Duration {
    let worst = || {
        cx.instances_of(&request.name).map(|id| plain_quality(cx, id)[Metric::Latency]).fold(0.0, f64::max)
    };
    match (request.overload, latency_bound(request)) {
        (Some(Overload::Refuse), _) => Duration::ZERO,
        _ if request.priority == Priority::Critical => Duration::ZERO,
        (_, Some(bound)) => Duration(((bound - worst()).max(0.0) / 2.0) as i64),
        (Some(Overload::Defer { .. }), None) => Duration::MAX,
        (_, None) => USUAL_PATIENCE,
    }
}

fn wants_newest_first(cx: &Context, escalation: &Escalation) -> bool {
    let request = cx.request(escalation.target.name());
    request.is_some_and(|request| request.overload == Some(Overload::Defer { newest_first: true }))
}
