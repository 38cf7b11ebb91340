//! Read-only status of a node's requests and services.

pub(crate) mod comparisons;
pub(crate) mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use std::ops::Bound::{Excluded, Included, Unbounded};

use eventloom_model::{
    Duration, Feature, Figure, Metrics, Name, Pattern, Request, Timestamp, offered_request,
};
use eventloom_planner::{Brief, Plan, Reader, Schemas, portable_pattern};

use crate::adaptation::bounds::{complaint, stage, stages_kept, strained_figures};
use crate::clearing::{CLEARING_SENIORITY, owner};
use crate::context::Context;
use crate::evaluation::progress::{HeldBy, shown_watermark};
use crate::instances::Instance;
use crate::instances::timeline::{STAGES_PER_TURN, Timeline};
use crate::output::{Match, State};

pub struct InstanceStatus<'a> {
    pub key: Option<Name>,
    pub state: State,
    /// The dead members or the broken bounds, in words.
    pub detail: String,
    pub plan: &'a Plan,
    /// The plan's quality figures, less what shedding and deferral cost.
    pub figures: Metrics<Figure>,
    pub plan_number: u32,
    /// Sorted.
    pub members: Vec<Name>,
    /// How many of its matches are not withdrawn.
    pub matches: u64,
    /// How many revisions and withdrawals it has emitted.
    pub corrections: u64,
    /// The share of its life in which it has been `ok`.
    pub satisfied: f64,
}

/// What a node can tell of its requests and services, from [`Node::status`](crate::Node::status).
#[derive(Clone, Copy)]
pub struct Status<'a> {
    pub(crate) cx: &'a Context,
}

impl<'a> Status<'a> {
    /// The status of a request's instances, sorted by key.
    pub fn instances(self, request: &str) -> impl Iterator<Item = InstanceStatus<'a>> {
        self.cx.instances_of(request).map(move |id| self.instance_status(id))
    }

    pub fn instance(self, request: &str, key: &Option<Name>) -> Option<InstanceStatus<'a>> {
        self.cx.find_instance(request, key).map(|id| self.instance_status(id))
    }

    /// An instance's watermark, and what holds it back. None until the instance has an event time.
    pub fn watermark(self, request: &str, key: &Option<Name>) -> Option<(Timestamp, HeldBy)> {
        let id = self.cx.find_instance(request, key)?;
        shown_watermark(self.cx, id)
    }

    /// How many of an instance's matches are withdrawn.
    pub fn withdrawn(self, request: &str, key: &Option<Name>) -> u64 {
        self.cx.find_instance(request, key).map_or(0, |id| self.cx.instances[id].withdrawn)
    }

    /// How many revisions and withdrawals an instance has emitted.
    pub fn corrections(self, request: &str, key: &Option<Name>) -> u64 {
        self.cx.find_instance(request, key).map_or(0, |id| self.cx.instances[id].revisions)
    }

    /// For how long after its end a takeover or a first calibration in a replay can still correct a match.
    #[inline]
    pub(crate) fn longest_doubt(self, found: &Match) -> Duration {
        let Some(id) = self.cx.find_instance(&found.request, &found.key) else { return Duration::ZERO };
        let one = &self.cx.instances[id];
        let has_stand_ins = one.candidates.len() > one.plan.members.len() || one.last_epoch().combines;
        if has_stand_ins && one.plan.brief.signals().any(|signal| self.cx.catalog.awaits_calibration(signal))
        {
            one.horizon
        } else if has_stand_ins && !one.last_epoch().is_filter() {
            one.silence
        } else {
            Duration::ZERO
        }
    }

    fn instance_status(self, id: usize) -> InstanceStatus<'a> {
        let instance = &self.cx.instances[id];
        InstanceStatus {
            key: instance.key.clone(),
            state: self.cx.shown_state(id),
            detail: [
                Some(complaint(self.cx, id)).filter(|text| !text.is_empty()),
                instance.failures.complaint(),
            ]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; "),
            figures: strained_figures(self.cx, id),
            plan: &instance.plan,
            plan_number: instance.last_epoch().number,
            members: self.cx.sorted_names(&instance.plan.members),
            matches: instance.matches.saturating_sub(instance.withdrawn),
            corrections: instance.revisions,
            satisfied: instance.compliance.share(self.cx.now),
        }
    }

    /// The states of a request's instances, sorted by key.
    pub fn states(self, request: &str) -> impl Iterator<Item = (&'a Option<Name>, State)> {
        self.states_after(request, None)
    }

    /// Like [`Self::states`], from the instance that follows a key.
    pub fn states_after(
        self,
        request: &str,
        last: Option<&Option<Name>>,
    ) -> impl Iterator<Item = (&'a Option<Name>, State)> + use<'a> {
        let after = (last.map_or(Unbounded, Excluded), Unbounded);
        let instances =
            self.cx.requests.get(request).map(|running| running.instances.range::<Option<Name>, _>(after));
        instances.into_iter().flatten().map(|(key, id)| (key, self.cx.shown_state(*id)))
    }

    /// The request and the key of the instance that follows another, those of `clear when` patterns included.
    pub fn instance_after(self, last: Option<&(Name, Option<Name>)>) -> Option<(Name, Option<Name>)> {
        let from = last.map_or(Unbounded, |(request, _)| Included(request));
        self.cx.requests.range::<Name, _>((from, Unbounded)).find_map(|(request, _)| {
            let last = last.filter(|(own, _)| own == request).map(|(_, key)| key);
            Some((request.clone(), self.states_after(request, last).next()?.0.clone()))
        })
    }

    /// An instance's timeline, whose last stage is the present. None if there is no such instance.
    pub fn timeline(self, request: &str, key: &Option<Name>) -> Option<Timeline> {
        let id = self.cx.find_instance(request, key)?;
        let mut timeline = self.cx.instances[id].timeline.clone();
        timeline.stages.push_back(stage(self.cx, id));
        Some(timeline)
    }

    /// Since when, by the node's clock, an instance has been in its state, as far as its timeline goes back.
    pub fn state_since(self, request: &str, key: &Option<Name>) -> Option<Timestamp> {
        let id = self.cx.find_instance(request, key)?;
        let stages = self.cx.instances[id].timeline.stages.iter().rev();
        stages.take_while(|stage| stage.state == self.cx.shown_state(id)).last().map(|stage| stage.time)
    }

    /// How many stages and turns a request's instances can keep together.
    pub fn timeline_capacity(self, request: &str) -> usize {
        self.cx
            .instances_of(request)
            .map(|_| stages_kept(self.cx) + stages_kept(self.cx) / STAGES_PER_TURN)
            .sum()
    }

    /// The pattern that an instance offers, as text. None if it cannot be written in the request language.
    pub fn offered_pattern(self, request: &str, key: &Option<Name>) -> Option<Pattern> {
        let running = self.cx.requests.get(request)?;
        let brief = &self.cx.instances[*running.instances.get(key)?].plan.brief;
        portable_pattern(&self.cx.catalog, &running.request, key.as_ref(), brief)
    }

    /// What the streams of the services and the running requests hold.
    pub fn schemas(self) -> Schemas<'a> {
        Schemas::new(&self.cx.catalog, |name| self.cx.request(name).map(Arc::as_ref))
    }

    /// The other requests that read this one's matches as a stream, whether or not they have an instance yet.
    pub fn followers(self, request: &str) -> Vec<Name> {
        let schemas = self.schemas();
        let others = self
            .cx
            .requests
            .values()
            .map(|running| &running.request)
            .filter(|one| owner(&one.name).is_none())
            .filter(|other| *other.name != *request);
        let readers =
            others.filter(|other| Reader::new(other).reads_request(&schemas, |name| name == request));
        readers.map(|reader| reader.name.clone()).collect()
    }

    /// The running requests whose matches it reads as streams, and those that they read. Oldest first.
    pub fn followed(self, request: &Request) -> Vec<Arc<Request>> {
        let (mut found, mut rest) = (BTreeMap::new(), vec![request]);
        while let Some(reader) = rest.pop() {
            // Every instance reads the same streams.
            let feature =
                self.cx.catalog.instances(reader).into_iter().next().and_then(|(_, feature)| feature);
            let Ok(brief) = Brief::new(&self.cx.catalog, reader, feature.as_ref(), CLEARING_SENIORITY) else {
                continue;
            };
            for signal in brief.signals() {
                if let Feature::Matches { service, .. } = &signal.feature
                    && let Some((name, _)) = offered_request(service)
                    && let Some(running) = self.cx.requests.get(&*name)
                    && found.insert(running.seniority, running.request.clone()).is_none()
                {
                    rest.push(&running.request);
                }
            }
        }
        found.into_values().collect()
    }

    /// The SPARQL patterns by which running requests choose features, each with its variable.
    pub fn selections(self) -> Vec<(Name, Name)> {
        self.cx.requests.values().flat_map(|running| running.request.sparql_selections()).collect()
    }

    /// The partitions with a service that some instance here could use.
    pub fn partitions_needed(self) -> BTreeSet<u16> {
        needed_partitions(self.cx)
    }

    /// How many instances of each request run here.
    pub fn running_here(self) -> BTreeMap<Name, usize> {
        let mut counts = BTreeMap::new();
        for instance in awake(self.cx).filter(|instance| owner(&instance.request).is_none()) {
            *counts.entry(instance.request.clone()).or_default() += 1;
        }
        counts
    }
}

pub(crate) fn awake(cx: &Context) -> impl Iterator<Item = &Instance> {
    let ids = cx.requests.values().flat_map(|running| running.instances.values());
    ids.map(|id| &cx.instances[*id]).filter(|instance| !instance.is_dormant)
}

pub(crate) fn partitions_of(cx: &Context, instance: &Instance) -> impl Iterator<Item = u16> {
    let services = instance.candidates.iter().chain(&instance.last_epoch().sources);
    services.filter(|id| cx.catalog.entry(**id).service.is_some()).map(|id| cx.partition(*id))
}

fn needed_partitions(cx: &Context) -> BTreeSet<u16> {
    awake(cx).flat_map(|instance| partitions_of(cx, instance)).collect()
}
