//! Bringing a request's instances in line with the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Name, Request, ServiceId};
use eventloom_planner::{Brief, Changes, Options, Plan, Reason, Scope};

use crate::node::Node;
use crate::output::{Cause, NoticeKind};

/// What became of them.
#[derive(Default)]
pub(crate) struct Refreshed {
    pub started: Vec<usize>,
    pub kept: Vec<usize>,
    /// Whether any has ended, or has another pattern.
    pub has_replaced: bool,
}

impl Node {
    pub(crate) fn refresh(&mut self, name: &Name, changes: &Changes) -> Refreshed {
        let Some(running) = self.requests.get_mut(name) else { return Refreshed::default() };
        let (request, former) = (running.request.clone(), std::mem::take(&mut running.instances));
        self.refresh_some(&request, former, self.catalog.instances(&request), changes)
    }

    /// Only those at the features in a scope. None if it may be short of room, which all share.
    pub(crate) fn refresh_within(
        &mut self,
        request: &Request,
        scope: &Scope,
        changes: &Changes,
    ) -> Option<Refreshed> {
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
        let mut quota = self.most_instances(request).saturating_sub(staying);
        for (key, feature) in selected {
            if !former.contains_key(&key) {
                if quota == 0 {
                    left_out.extend(feature);
                    continue;
                }
                quota -= 1;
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
            self.report_over_quota(request, left_out.len());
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
            self.trigger(id, Cause::Registration, None);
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
