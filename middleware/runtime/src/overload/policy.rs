//! What the requests and escalations mean for each stream.
//!
//! A stream may serve several requests, and gets the treatment that the most demanding of them allows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_engine::Lane;
use eventloom_model::{Duration, Name, Priority, Request, ServiceId, Timestamp};

use super::backlog::QueueId;
use super::budget::{Rate, latency_bound};
use super::escalation::Slot;
use super::guard::{Guard, is_order_free};
use super::measure::{Escalation, Measure, Target};
use super::shedding::{Shedder, Valve};
use crate::alarm::owner;
use crate::node::Node;

#[derive(Default)]
pub(super) struct Stream {
    pub policy: Policy,
    /// The whole stream's first, and then by lane.
    pub valves: Vec<Valve>,
    /// The lanes that lag on it, each with whether it may fall behind anew.
    pub lagging: Vec<(Lane, bool)>,
    pub arrivals: Rate,
    /// When the controller last heard of each level of pressure on it, and of pressure on its lower readers.
    pub pressed: [Timestamp; 3],
    /// By lane, what valves that are gone have shed alone.
    pub shed_alone: BTreeMap<Lane, u64>,
    /// The share that its reported completeness lacks.
    pub lost: f64,
}

#[derive(Default)]
pub(super) struct Policy {
    /// How many requests read it.
    pub requests: usize,
    /// The highest of theirs, and the lowest.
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

/// An operator's.
#[derive(Clone, Copy)]
pub(super) enum Order {
    Defer(QueueId),
    Refuse,
}

/// One request's part in the policies of its streams.
pub(super) struct Wish {
    pub priority: Priority,
    pub patience: Duration,
    grace: Duration,
    /// Its active one at the gate.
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

impl Node {
    #[inline]
    pub(super) fn review_policies(&mut self) {
        if self.overload.is_stale {
            self.make_policies();
        }
    }

    /// The request that an instance works for.
    pub(super) fn request_of(&self, id: usize) -> Option<&Arc<Request>> {
        let name = &self.instances[id].request;
        self.requests.get(owner(name).unwrap_or(name)).map(|running| &running.request)
    }

    /// Sorted. Of a request, those that it reads here.
    pub(super) fn streams_of(&self, target: &Target) -> Vec<ServiceId> {
        match target {
            Target::Stream(name) => self.catalog.find(name).into_iter().collect(),
            Target::Request(name) => {
                let awake = self
                    .instances_of(name)
                    .map(|id| &self.instances[id])
                    .filter(|instance| !instance.is_dormant);
                let streams = awake.flat_map(|instance| &instance.last_epoch().sources);
                streams.copied().collect::<BTreeSet<_>>().into_iter().collect()
            }
        }
    }

    /// The instances that have a present or a coming plan with this stream.
    pub(super) fn evaluators(&self, stream: ServiceId) -> impl Iterator<Item = usize> {
        self.sources[stream.index()]
            .readers
            .iter()
            .copied()
            .filter(move |id| self.instances[*id].evaluates(stream))
    }

    /// Why an operator's escalation has less effect than it might seem to. Empty if it has not.
    pub fn caveat(&self, escalation: &Escalation) -> String {
        let streams = self.streams_of(&escalation.target);
        let policies = || streams.iter().filter_map(|id| self.overload.streams.get(id.index()));
        let count = |holds: &dyn Fn(&Stream) -> bool| policies().filter(|stream| holds(stream)).count();
        let is_ordered =
            |one: &Stream| matches!(one.policy.order, Some(Order::Defer(queue)) if !queue.is_newest_first());
        let speed = |queue| self.overload.backlog.speed(queue);
        let own = speed(QueueId::of(escalation.id, false));
        let is_overruled =
            |one: &Stream| matches!(one.policy.order, Some(Order::Defer(queue)) if speed(queue) != own);
        let (count, why) = match escalation.measure {
            _ if escalation.is_paused || escalation.is_automatic => return String::new(),
            Measure::Defer { .. } if count(&|one| one.policy.order.is_none()) > 0 => (
                count(&|one| one.policy.order.is_none()),
                "shared, and so deferred only as far as their log reaches",
            ),
            Measure::Defer { .. } if count(&is_overruled) > 0 => {
                (count(&is_overruled), "taken back at the rate of another escalation")
            }
            Measure::Refuse => {
                (count(&|one| one.policy.order.is_none()), "left alone, for the sake of other requests")
            }
            Measure::Defer { newest_first: true, .. } => {
                (count(&is_ordered), "kept in order, for a pattern with a past")
            }
            Measure::Shed(_) => (
                count(&|one| one.valves.iter().any(|valve| valve.guard.keeps_all())),
                "not shed, since a match could be invented",
            ),
            _ => return String::new(),
        };
        if count == 0 {
            String::new()
        } else {
            format!("streams that are {why}: {count} of {}", streams.len())
        }
    }

    fn make_policies(&mut self) {
        self.make_room_for_streams();
        self.overload.is_stale = false;
        let former = self.make_shedders();
        let wishes: BTreeMap<Name, Wish> =
            self.requests.keys().map(|name| (name.clone(), self.wish(name))).collect();
        for id in (0..self.sources.len() as u32).map(ServiceId) {
            let own = self.active(Target::Stream(self.catalog.entry(id).id.clone()), Slot::Operator);
            let own = own.filter(|own| self.catalog.find(own.target.name()) == Some(id));
            let (policy, mut valves) = (self.policy(id, own, &wishes), self.valves(id, own, &wishes));
            let stream = &mut self.overload.streams[id.index()];
            for old in std::mem::take(&mut stream.valves) {
                let is_same =
                    |new: &&mut Valve| self.overload.shedders[new.shedder].escalation == former[old.shedder];
                match valves.iter_mut().find(is_same) {
                    Some(new) => new.flow = old.flow,
                    None => *stream.shed_alone.entry(old.lane).or_default() += old.flow.shed_alone,
                }
            }
            (stream.policy, stream.valves) = (policy, valves);
        }
        self.review_lags(&wishes);
        let overload = &mut self.overload;
        overload.read_streams = overload.streams.iter().filter(|stream| stream.policy.is_read()).count();
        overload.is_selective = !overload.lags.is_empty()
            || overload.streams.iter().any(|one| !one.valves.is_empty() || one.policy.is_forwarded);
        self.engine.open_lanes();
        self.rank_queues();
        self.assign_lanes(&wishes);
    }

    fn active(&self, target: Target, slot: Slot) -> Option<&Escalation> {
        self.overload.escalations.get(&(target, slot)).map(|one| &one.escalation).filter(|one| !one.is_paused)
    }

    /// Gives the escalations of the former shedders.
    fn make_shedders(&mut self) -> Vec<u64> {
        let overload = &mut self.overload;
        let former = overload.shedders.iter().map(|shedder| shedder.escalation).collect();
        let mut old: BTreeMap<_, _> = overload.shedders.drain(..).map(|one| (one.escalation, one)).collect();
        overload.backlog.rates.clear();
        for one in overload.escalations.values().map(|one| &one.escalation).filter(|one| !one.is_paused) {
            match one.measure {
                Measure::Shed(rule) => {
                    let mut shedder = old.remove(&one.id).unwrap_or_else(|| Shedder::new(one.id, rule));
                    (shedder.rule, shedder.is_rationed) = (rule, one.is_automatic);
                    overload.shedders.push(shedder);
                }
                Measure::Defer { rate: Some(rate), .. } => _ = overload.backlog.rates.insert(one.id, rate),
                _ => {}
            }
        }
        overload.shedders.sort_by_key(|shedder| shedder.escalation);
        former
    }

    fn shedder(&self, escalation: &Escalation) -> Option<usize> {
        self.overload.shedders.binary_search_by_key(&escalation.id, |shedder| shedder.escalation).ok()
    }

    fn wish(&self, name: &Name) -> Wish {
        let running = self.requests.get(owner(name).unwrap_or(name)).unwrap_or(&self.requests[name]);
        let target = || Target::Request(running.request.name.clone());
        let escalation = self.active(target(), Slot::Operator).or_else(|| self.active(target(), Slot::Gate));
        let is_controlled = escalation.is_some_and(|one| one.is_automatic);
        let patience = if is_controlled { self.patience(&running.request) } else { Duration::ZERO };
        Wish {
            priority: running.request.priority,
            patience,
            // A patience is half of what a latency bound leaves.
            grace: patience * if latency_bound(&running.request).is_some() { 2 } else { 10 },
            shedder: escalation.filter(|_| owner(name).is_none()).and_then(|one| self.shedder(one)),
            escalation: escalation.cloned(),
            lane: Lane(self.requests[name].seniority),
        }
    }

    fn policy(&self, id: ServiceId, own: Option<&Escalation>, wishes: &BTreeMap<Name, Wish>) -> Policy {
        let names: BTreeSet<&Name> = self.evaluators(id).map(|id| &self.instances[id].request).collect();
        let wishes = || names.iter().filter_map(|name| wishes.get(*name));
        let escalations = || wishes().map(|wish| wish.escalation.as_ref());
        let is_order_free = || self.evaluators(id).all(|id| is_order_free(&self.instances[id]));
        let wants_newest = |one: Option<&Escalation>| one.is_some_and(|one| self.wants_newest_first(one));
        let order_of = |one: &Escalation| match one.measure {
            _ if one.is_automatic => None,
            Measure::Defer { newest_first, .. } => {
                Some(Order::Defer(QueueId::of(one.id, newest_first && is_order_free())))
            }
            Measure::Refuse => Some(Order::Refuse),
            _ => None,
        };
        // To defer is less than to refuse, the faster the less, and to do neither is least.
        let harshness = |order: Order| match order {
            Order::Defer(queue) => (false, std::cmp::Reverse(self.overload.backlog.speed(queue))),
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
            grace: match wishes().any(|wish| wish.shedder.is_some() && wish.patience > Duration::ZERO) {
                true => wishes().map(|wish| wish.grace).min().unwrap_or_default(),
                false => Duration::ZERO,
            },
            kept: escalations()
                .map(|one| one.and_then(|one| one.measure.kept()).unwrap_or(1.0))
                .fold(0.0, f64::max),
            is_forwarded: !names.is_empty()
                && self.evaluators(id).all(|id| self.instances[id].away.is_some()),
        }
    }

    fn valves(&self, id: ServiceId, own: Option<&Escalation>, wishes: &BTreeMap<Name, Wish>) -> Vec<Valve> {
        let valve =
            |shedder, lane| Valve { shedder, lane, guard: Guard::default(), flow: Default::default() };
        let mut whole = own.and_then(|own| self.shedder(own)).map(|shedder| valve(shedder, Lane::SHARED));
        let mut lanes = BTreeMap::new();
        for instance in self.evaluators(id).map(|id| &self.instances[id]) {
            whole.iter_mut().for_each(|whole| whole.guard.add(instance, id));
            if let Some(&Wish { shedder: Some(shedder), lane, .. }) = wishes.get(&instance.request) {
                lanes.entry(lane).or_insert_with(|| valve(shedder, lane)).guard.add(instance, id);
            }
        }
        whole.into_iter().chain(lanes.into_values()).collect()
    }

    fn rank_queues(&mut self) {
        let overload = &mut self.overload;
        let ranks = overload
            .owing
            .keys()
            .map(|id| (overload.queue_of(*id), overload.streams[id.index()].policy.priority));
        for (id, priority) in ranks.collect::<Vec<_>>() {
            let queue = id.and_then(|id| overload.backlog.queues.get_mut(&id));
            queue.into_iter().for_each(|queue| queue.priority = queue.priority.max(priority));
        }
    }
}
