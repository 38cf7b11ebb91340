//! What the node can tell about its requests and services.

use std::sync::Arc;

use eventloom_model::{Figure, Metrics, Name, Request, ServiceId, Timestamp};
use eventloom_planner::{Mode, Plan, Standing};

use crate::alarm::owner;
use crate::node::Node;
use crate::output::{Cause, PlanChange, State};

pub struct InstanceStatus<'a> {
    pub key: Option<Name>,
    pub state: State,
    /// The dead members or the broken bounds, in words.
    pub detail: String,
    pub plan: &'a Plan,
    /// The plan's, with what shedding and deferral cost it.
    pub figures: Metrics<Figure>,
    pub plan_number: u32,
    /// Sorted.
    pub members: Vec<Name>,
    pub matches: u64,
    /// The share of its life in which it has been `ok`.
    pub satisfied: f64,
}

pub struct ServiceStatus {
    pub last_reading: Option<Timestamp>,
    /// The share of its latest readings that agree with its equivalents'. Shown, and never acted on.
    pub agreement: Option<f64>,
    /// The requests that have it as a member, each with the instance's key.
    pub used_by: Vec<(Name, Option<Name>)>,
}

impl Node {
    /// Sorted by name.
    pub fn requests(&self) -> impl Iterator<Item = &Arc<Request>> {
        self.requests
            .values()
            .map(|running| &running.request)
            .filter(|request| owner(&request.name).is_none())
    }

    pub fn request(&self, name: &str) -> Option<&Arc<Request>> {
        self.requests.get(name).filter(|_| owner(name).is_none()).map(|running| &running.request)
    }

    /// Sorted by key.
    pub fn instances(&self, request: &str) -> impl Iterator<Item = InstanceStatus<'_>> {
        self.instances_of(request).map(|id| self.status(id))
    }

    pub fn instance(&self, request: &str, key: &Option<Name>) -> Option<InstanceStatus<'_>> {
        self.find_instance(request, key).map(|id| self.status(id))
    }

    fn status(&self, id: usize) -> InstanceStatus<'_> {
        let instance = &self.instances[id];
        InstanceStatus {
            key: instance.key.clone(),
            state: self.shown_state(id),
            detail: [Some(self.complaint(id)).filter(|text| !text.is_empty()), instance.answers.complaint()]
                .into_iter()
                .chain([instance.late.complaint()])
                .flatten()
                .collect::<Vec<_>>()
                .join("; "),
            figures: self.figures(id),
            plan: &instance.plan,
            plan_number: instance.last_epoch().number,
            members: self.sorted_names(&instance.plan.members),
            matches: instance.matches,
            satisfied: instance.compliance.share(self.now),
        }
    }

    pub fn service(&self, id: ServiceId) -> ServiceStatus {
        let source = &self.sources[id.index()];
        let users = source.holders.iter().map(|holder| &self.instances[*holder]);
        let mut used_by: Vec<_> = users
            .map(|instance| {
                (
                    owner(&instance.request).map_or_else(|| instance.request.clone(), Name::from),
                    instance.key.clone(),
                )
            })
            .collect();
        used_by.sort();
        used_by.dedup();
        ServiceStatus { last_reading: self.last_reading(id), agreement: self.agreement(id, false), used_by }
    }

    /// `up`, `recovering`, `faulty`, `down` or `maintenance`.
    pub fn condition(&self, id: ServiceId) -> &'static str {
        match self.catalog.standing(id) {
            _ if self.catalog.mode(id) == Mode::Maintenance => "maintenance",
            Standing::Down | Standing::Removed => "down",
            _ if self.catalog.entry(id).faulty.contains(&true) => "faulty",
            Standing::Probation | Standing::Recovered => "recovering",
            Standing::Steady => "up",
        }
    }

    /// The quality streams to listen to: those of members and their stand-ins. Each with its service's id.
    pub fn quality_streams(&self) -> Vec<(Name, Name)> {
        let wanted = self.catalog.services().filter(|(id, _)| !self.sources[id.index()].watchers.is_empty());
        wanted
            .filter_map(|(_, service)| Some((service.id.clone(), service.quality_stream.clone()?)))
            .collect()
    }

    /// How many operators the engine runs for all requests together.
    pub fn operators(&self) -> usize {
        self.engine.operators()
    }

    /// How many values and matches all logs hold together.
    pub fn logged(&self) -> usize {
        let logs = self.sources.iter().map(|source| &source.log);
        logs.map(|log| log.matches.entries.len() + log.columns.iter().map(|c| c.entries.len()).sum::<usize>())
            .sum()
    }

    pub(crate) fn sorted_names(&self, services: &[ServiceId]) -> Vec<Name> {
        let mut names = self.names(services);
        names.sort();
        names
    }

    pub(crate) fn complaint(&self, id: usize) -> String {
        if self.is_unassigned(id) {
            return "no worker is running it, so its matches wait".to_owned();
        }
        let plan = &self.instances[id].plan;
        let (dead, quality) = (self.sorted_names(&plan.dead_members(&self.catalog)), self.quality(id));
        if !dead.is_empty() {
            return format!("no live source in place of {}", dead.join(", "));
        }
        let broken = plan.brief.bounds.iter().filter(|bound| !bound.holds(quality[bound.metric]));
        let rounded = |value: f64| (value * 1e4).round() / 1e4;
        broken
            .map(|bound| format!("{bound} is broken, at {}", rounded(quality[bound.metric])))
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// The record of an instance's present plan, as if it were its first.
    pub(crate) fn plan_record(&self, id: usize, cause: Cause) -> PlanChange {
        let instance = &self.instances[id];
        PlanChange {
            request: instance.request.clone(),
            key: instance.key.clone(),
            number: 1,
            takeover: None,
            time: self.now,
            cause,
            step: None,
            critical: Vec::new(),
            before: Vec::new(),
            members: self.sorted_names(&instance.plan.members),
            micros: 0,
        }
    }
}
