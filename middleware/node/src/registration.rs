//! Services coming and going, and what that means for the running requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Descriptions, Metric, Name, Request, ServiceId, Timestamp};
use eventloom_planner::{Brief, Changes, Entry, Options, Plan, Reason, Scope};

use crate::node::Node;
use crate::output::{Cause, NoticeKind};
use crate::source::{Check, Source};

/// What became of the instances that were brought in line with the catalog.
#[derive(Default)]
pub(crate) struct Refreshed {
    started: Vec<usize>,
    kept: Vec<usize>,
    /// Whether any has ended, or has another pattern.
    has_replaced: bool,
}

impl Node {
    /// The SPARQL patterns by which running requests choose features, each with its variable.
    pub fn selections(&self) -> Vec<(Name, Name)> {
        self.requests.values().flat_map(|running| running.request.sparql_selections()).collect()
    }

    /// Takes effect with the next draft, or the next descriptions.
    pub fn handle_selection(&mut self, variable: Name, pattern: Name, features: Vec<Name>) {
        self.catalog.select(variable, pattern, features);
    }

    /// Those of a request that was never started.
    pub fn forget_unused_selections(&mut self) {
        self.catalog.keep_selections(&self.selections());
    }

    /// Replaces all that is registered, and plans again what that affects.
    pub fn handle_descriptions(&mut self, now: Timestamp, descriptions: &Descriptions) {
        self.move_to(now);
        let changes = self.catalog.describe(descriptions);
        self.take_up(now, &changes);
    }

    /// The same as [`Self::handle_descriptions`] with `all`, which holds `added` after what it held last time.
    pub fn handle_additions<All: AsRef<Descriptions>>(
        &mut self,
        now: Timestamp,
        added: &Descriptions,
        all: impl FnOnce() -> All,
    ) {
        self.move_to(now);
        let changes = self.catalog.extend(added, all);
        self.take_up(now, &changes);
    }

    fn take_up(&mut self, now: Timestamp, changes: &Changes) {
        self.add_sources(now, &changes.added);
        match &changes.scope {
            Some(scope) => self.take_up_within(scope, changes),
            None => {
                self.has_references = self.catalog.services().any(|(_, service)| service.reference);
                changes.edited.iter().for_each(|id| self.redescribe(*id));
                self.mark_removed(&changes.removed);
                changes.removed.iter().for_each(|id| self.spread(*id, Cause::Removal, false, None));
                for name in self.requests.keys().cloned().collect::<Vec<_>>() {
                    self.refresh(&name, changes);
                }
                self.refresh_followers(0);
                self.review_retention();
            }
        }
        self.settle(false);
    }

    /// Looks only at the instances that added services can concern.
    fn take_up_within(&mut self, scope: &Scope, changes: &Changes) {
        let mut added = changes.added.iter().filter_map(|id| self.catalog.entry(*id).service.as_ref());
        self.has_references |= added.any(|service| service.reference);
        let concerned = self.requests.values().filter_map(|running| {
            let is_local = self.catalog.is_local_to(&running.request, scope);
            (!is_local || running.request.each.is_some()).then(|| (running.request.clone(), is_local))
        });
        let (mut started, mut kept, mut has_replaced) = (Vec::new(), Vec::new(), false);
        for (request, is_local) in concerned.collect::<Vec<_>>() {
            let refreshed = (is_local.then(|| self.refresh_within(&request, scope, changes)).flatten())
                .unwrap_or_else(|| self.refresh(&request.name, changes));
            started.extend(refreshed.started);
            kept.extend(refreshed.kept);
            has_replaced |= refreshed.has_replaced || request.names_a_stream();
        }
        if has_replaced {
            self.refresh_followers(0);
            self.review_retention();
        } else {
            self.extend_retention(&changes.added, &started, &kept);
        }
    }

    fn add_sources(&mut self, now: Timestamp, added: &[ServiceId]) {
        let expected = std::mem::take(&mut self.expected);
        for &id in added {
            let service = self.catalog.entry(id).service.as_deref();
            let mut source = Source::new(service, self.least_retention(), self.now);
            // It was not there for whatever has been read so far.
            source.interrupted = self.latest != Timestamp::MIN;
            source.registered = if source.interrupted { now } else { Timestamp::MIN };
            self.sources.push(source);
            self.place_source(id);
            if let Some(import) = expected.get(&self.catalog.entry(id).id) {
                self.handle_import(id, *import);
            }
            self.engine.name_service(id, self.catalog.entry(id).id.clone());
            self.set_alarm(id);
            self.resume_complex(id);
        }
    }

    fn redescribe(&mut self, id: ServiceId) {
        let Some(service) = self.catalog.entry(id).service.clone() else { return };
        let source = &mut self.sources[id.index()];
        for (check, observed) in source.checks.iter_mut().zip(service.observed()) {
            let faulty = std::mem::replace(check, Check::new(observed)).faulty;
            check.faulty = faulty;
        }
        if source.health.period != service.period {
            (source.health.period, source.health.heard, source.health.silent) =
                (service.period, self.now, false);
            (source.meter, source.measured) = Default::default();
            self.restand(id, Cause::Silence, None);
        }
        for metric in Metric::ALL {
            // The catalog has taken up a changed declaration, which is newer than any report.
            if self.catalog.entry(id).figures[metric] == Entry::declared(&service, metric) {
                self.sources[id.index()].reported[metric] = None;
            }
            self.publish(id, metric, None);
        }
        self.spread(id, Cause::Quality, true, None);
    }

    /// Brings a request's instances in line with the catalog.
    pub(crate) fn refresh(&mut self, name: &Name, changes: &Changes) -> Refreshed {
        let Some(running) = self.requests.get_mut(name) else { return Refreshed::default() };
        let (request, former) = (running.request.clone(), std::mem::take(&mut running.instances));
        self.refresh_some(&request, former, self.catalog.instances(&request), changes)
    }

    /// Only those at the features in a scope. None if it may be short of room, which all share.
    fn refresh_within(&mut self, request: &Request, scope: &Scope, changes: &Changes) -> Option<Refreshed> {
        let (selected, most) = (self.catalog.instances_in(request, scope), self.most_instances(request));
        let instances = &mut self.requests.get_mut(&request.name)?.instances;
        if instances.len() + selected.len() > most {
            return None;
        }
        let former =
            self.catalog.keys_in(scope).filter_map(|key| instances.remove_entry(&Some(key))).collect();
        Some(self.refresh_some(request, former, selected, changes))
    }

    /// `former` have been taken from the request, and it gets those back that are still `selected`.
    fn refresh_some(
        &mut self,
        request: &Request,
        mut former: BTreeMap<Option<Name>, usize>,
        selected: Vec<(Option<Name>, Option<Name>)>,
        changes: &Changes,
    ) -> Refreshed {
        let (name, seniority) = (&request.name, self.requests[&request.name].seniority);
        let (mut refreshed, mut left_out) = (Refreshed::default(), Vec::new());
        let staying = selected.iter().filter(|(key, _)| former.contains_key(key)).count();
        let mut room = self.most_instances(request).saturating_sub(staying);
        for (key, feature) in selected {
            if !former.contains_key(&key) {
                if room == 0 {
                    left_out.extend(feature);
                    continue;
                }
                room -= 1;
            }
            let started = (self.settings.stopwatch)();
            let brief = self.catalog.brief(request, feature.as_ref(), seniority).map(Arc::new);
            let id = match (former.remove(&key), brief) {
                (Some(id), brief) => {
                    refreshed.has_replaced |= self.refresh_instance(id, brief.ok(), changes, started);
                    refreshed.kept.push(id);
                    id
                }
                (None, brief) => {
                    match brief.map_err(|reason| vec![reason]).and_then(|brief| self.compose(&brief, &[])) {
                        Ok(plan) => *refreshed.started.push_mut(self.start(name, key.clone(), plan, started)),
                        Err(reasons) => {
                            if feature.is_some_and(|feature| changes.features.contains(&feature)) {
                                self.report_no_instance(name, key.as_ref(), &reasons);
                            }
                            continue;
                        }
                    }
                }
            };
            self.adopt(name, key, id);
        }
        if left_out.iter().any(|feature| changes.features.contains(feature)) {
            self.report_no_room(request, left_out.len());
        }
        refreshed.has_replaced |= !former.is_empty();
        for (key, id) in former {
            let instance = &self.instances[id];
            instance.emitted.iter().for_each(|end| self.ended.note(name, &key, *end, instance.horizon));
            self.retire(id);
            let detail = format!("{} is no longer selected, or lacks a signal", key.unwrap_or_default());
            self.notify(NoticeKind::NoInstance, name.clone(), detail);
        }
        refreshed
    }

    /// True if it has been given another pattern.
    fn refresh_instance(
        &mut self,
        id: usize,
        brief: Option<Arc<Brief>>,
        changes: &Changes,
        started: u64,
    ) -> bool {
        let plan = &self.instances[id].plan;
        // Its words may now mean other signals. If nothing delivers those, the old meaning is the better one.
        let renamed = brief.filter(|brief| brief.pattern != plan.brief.pattern);
        if let Some(plan) = renamed.and_then(|brief| self.compose(&brief, &plan.members).ok()) {
            self.replace(id, plan, Cause::Registration, started);
            return true;
        }
        let is_candidate = |edited: &ServiceId| self.instances[id].candidates.binary_search(edited).is_ok();
        if plan.brief.mentions_any(&changes.features) || changes.edited.iter().any(is_candidate) {
            self.watch(id);
            if self.is_live() {
                self.appoint_understudies(id);
            }
            self.trouble(id, Cause::Registration, None);
        }
        false
    }

    /// The best plan or, for an instance that must run, the nearest.
    pub(crate) fn compose(&self, brief: &Arc<Brief>, current: &[ServiceId]) -> Result<Plan, Vec<Reason>> {
        let choices = self.catalog.choices(brief, current);
        match choices.search(&Options::default()) {
            Ok(found) => Ok(choices.plan(&found, &self.catalog)),
            Err(shortfall) => {
                self.catalog.last_resort(brief).ok_or_else(|| self.catalog.reasons(&choices, &shortfall))
            }
        }
    }
}
