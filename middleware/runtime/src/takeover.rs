//! Handing an instance over to a new plan.

use std::collections::BTreeSet;

use eventloom_model::{Duration, Metric, ServiceId, Timestamp};
use eventloom_planner::{Entry, Plan};

use crate::instance::{Epoch, Trigger};
use crate::node::Node;
use crate::output::PlanChange;
use crate::review::Change;

/// A live instant stays open at least this long, on top of the members' declared latency.
const LEAST_WAIT: Duration = Duration(2);
/// How many replaced feeds an instance remembers for each signal.
const FORMER_FEEDS: usize = 8;

impl Node {
    /// The old plan gives the matches that end before one instant, and the new one all others.
    pub(crate) fn take_over(&mut self, id: usize, trigger: Trigger, change: Change) -> PlanChange {
        let Change { plan, step, critical, .. } = change;
        // An edit is a line that no takeover crosses: the time before it belongs to the old pattern.
        let from = match self.instances[id].since(|epoch| epoch.brief.pattern == plan.brief.pattern) {
            Timestamp::MAX => trigger.from,
            edited => self.silent_since(id, &plan).min(trigger.from).max(edited),
        };
        let from = from.max(self.after_dropped_backlogs(id, &plan));
        let instance = &mut self.instances[id];
        let from = if instance.is_dormant { Timestamp::MIN } else { from };
        let old = std::mem::replace(&mut instance.plan, plan);
        if old.brief.pattern != instance.plan.brief.pattern {
            instance.edited = from;
        }
        let kept = instance.plan.circuit.feeds();
        for feed in old.circuit.feeds().into_iter().filter(|feed| !kept.contains(feed)) {
            instance.former.retain(|other| other != feed);
            let mut same =
                (0..instance.former.len()).rev().filter(|at| instance.former[*at].signal == feed.signal);
            same.nth(FORMER_FEEDS - 1).map(|oldest| instance.former.remove(oldest));
            instance.former.push(feed.clone());
        }
        let (number, mut dropped) = (instance.last_epoch().number + 1, BTreeSet::new());
        while let Some(epoch) = instance.epochs.pop_back_if(|epoch| epoch.from >= from) {
            dropped.extend(epoch.sources);
        }
        if instance.active >= instance.epochs.len() {
            instance.active = instance.epochs.len();
            instance.rewind_to(from);
        }
        instance.epochs.push_back(Epoch::new(from, number, &instance.plan));
        self.stop_reading(id, dropped);
        self.note_cold_standbys(id, from);
        old.members.iter().for_each(|member| _ = self.sources[member.index()].holders.remove(&id));
        self.enlist(id);
        self.stale.instances.insert(id);
        PlanChange {
            number,
            takeover: Some(from).filter(|from| *from != Timestamp::MIN),
            step,
            critical: self.names(&critical),
            before: self.sorted_names(&old.members),
            ..self.plan_record(id, trigger.cause)
        }
    }

    fn note_cold_standbys(&mut self, id: usize, from: Timestamp) {
        for feed in self.instances[id].plan.circuit.feeds() {
            let source = &mut self.sources[feed.service.index()];
            if source.readers.is_empty() && source.note_cold_start(feed.column, from) {
                self.stale.sources.insert(feed.service);
            }
        }
    }

    /// Whatever the date of the news, the old plan gets the acknowledged readings that the new one will not read.
    fn after_dropped_backlogs(&self, id: usize, new: &Plan) -> Timestamp {
        // A fault shows in the backlog itself, and so is no news that has overtaken it.
        let is_faulty = |service: ServiceId| {
            let mut feeds = self.instances[id].plan.circuit.feeds().into_iter();
            feeds.any(|feed| feed.service == service && self.catalog.entry(service).faulty[feed.column])
        };
        self.after_backlog(id, |service| !new.circuit.sources().contains(&service) && !is_faulty(service))
    }

    /// Just after the last word of the failed sources that the new plan does without.
    fn silent_since(&self, id: usize, new: &Plan) -> Timestamp {
        let instance = &self.instances[id];
        let kept = self.failures(&Epoch::new(Timestamp::MIN, 0, new));
        let gone = self.failures(instance.last_epoch()).into_iter().filter(|failure| !kept.contains(failure));
        let since = |(service, last): (ServiceId, Timestamp)| {
            let after = if last == Timestamp::MIN { last } else { last.next() };
            after.max(instance.since(|epoch| epoch.reads(service)))
        };
        gone.map(since).min().unwrap_or(Timestamp::MAX)
    }

    /// Ties an instance to the members and sources of its plan.
    pub(crate) fn enlist(&mut self, id: usize) {
        let instance = &mut self.instances[id];
        let members = &instance.plan.members;
        instance.baseline.retain(|member, _| members.contains(member));
        for member in members {
            instance.baseline.entry(*member).or_insert(*self.catalog.quality(*member));
            self.sources[member.index()].holders.insert(id);
        }
        let sources = instance.last_epoch().sources.clone();
        let services = sources.iter().filter_map(|service| self.catalog.entry(*service).service.as_deref());
        let latency =
            services.map(|service| Entry::declared(service, Metric::Latency).value).fold(0.0, f64::max);
        let asked = self.requests.get(&instance.request).and_then(|running| running.request.wait);
        instance.clock.wait = asked.unwrap_or(LEAST_WAIT + Duration(latency as i64));
        self.start_reading(id, &sources);
        if self.is_live() {
            self.appoint_understudies(id);
        }
    }

    pub(crate) fn start_reading(&mut self, id: usize, services: &[ServiceId]) {
        if self.instances[id].is_dormant {
            return;
        }
        self.add_reader(id, services);
        if self.is_live() {
            let sources = services.iter().map(|service| &self.sources[service.index()]);
            if let Some((latest, heard)) = sources.map(|source| (source.latest, source.health.heard)).max() {
                self.instances[id].clock.observe(latest, heard);
            }
            self.await_progress(id, services);
            self.overload.is_stale = true;
            self.hold(id);
        }
    }

    pub(crate) fn add_reader(&mut self, id: usize, services: &[ServiceId]) {
        for service in services {
            let readers = &mut self.sources[service.index()].readers;
            if !readers.contains(&id) {
                readers.push(id);
            }
        }
    }

    pub(crate) fn appoint_understudies(&mut self, id: usize) {
        if self.instances[id].is_dormant {
            return;
        }
        let circuit = self.instances[id].plan.circuit.clone();
        for feed in circuit.feeds() {
            let periodic = self.sources[feed.service.index()].health.period.is_some();
            for other in self.catalog.feeds(&feed.signal).take_while(|_| periodic) {
                let understudies = &mut self.sources[other.service.index()].understudies;
                if other.service != feed.service && !understudies.contains(&feed.service) {
                    understudies.push(feed.service);
                }
            }
        }
    }
}
