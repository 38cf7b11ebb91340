//! Bringing a request's instances in line with the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use eventloom_model::{Name, Request, ServiceId, Timestamp};
use eventloom_planner::{Brief, Changes, Scope};

use super::Lifecycle;
use super::draft::{compose, report_no_instance};
use super::quota::{most_instances, report_over_quota};
use crate::adaptation::candidates::find_candidates;
use crate::adaptation::takeover::note_stand_ins;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::output::{Cause, NoticeKind};

/// What became of them.
#[derive(Default)]
pub(crate) struct Refreshed {
    /// Whether any has ended, or has another pattern.
    pub has_replaced: bool,
}

impl Lifecycle<'_> {
    pub fn take_up(&mut self, now: Timestamp, changes: &Changes) {
        add_sources(self.cx, self.evaluator, now, &changes.added);
        match &changes.scope {
            Some(scope) => self.take_up_within(scope, changes),
            None => {
                for id in &changes.edited {
                    self.cx.monitor(|monitor| monitor.redescribe(*id));
                }
                mark_removed(self.cx, &changes.removed);
                changes.removed.iter().for_each(|id| self.cx.spread(*id, Cause::Removal, false, None));
                for name in self.cx.requests.keys().cloned().collect::<Vec<_>>() {
                    self.refresh(&name, changes);
                }
                self.refresh_followers(0);
            }
        }
    }

    /// Looks only at the instances that added services can concern.
    fn take_up_within(&mut self, scope: &Scope, changes: &Changes) {
        let concerned = self.cx.requests.values().filter_map(|running| {
            let is_local = self.cx.catalog.is_local_to(&running.request, scope);
            (!is_local || running.request.each.is_some()).then(|| (running.request.clone(), is_local))
        });
        let mut has_replaced = false;
        for (request, is_local) in concerned.collect::<Vec<_>>() {
            let refreshed = (is_local.then(|| self.refresh_within(&request, scope, changes)).flatten())
                .unwrap_or_else(|| self.refresh(&request.name, changes));
            has_replaced |= refreshed.has_replaced || request.names_a_stream();
        }
        if has_replaced {
            self.refresh_followers(0);
        }
    }

    fn refresh(&mut self, name: &Name, changes: &Changes) -> Refreshed {
        let Some(running) = self.cx.requests.get_mut(name) else { return Refreshed::default() };
        let (request, former) = (running.request.clone(), std::mem::take(&mut running.instances));
        self.refresh_some(&request, former, self.cx.catalog.instances(&request), changes)
    }

    /// Only those at the features in a scope. None if it may be short of room, which all share.
    fn refresh_within(&mut self, request: &Request, scope: &Scope, changes: &Changes) -> Option<Refreshed> {
        let (selected, most) =
            (self.cx.catalog.instances_in(request, scope), most_instances(self.cx, request));
        let instances = &mut self.cx.requests.get_mut(&request.name)?.instances;
        if instances.len() + selected.len() > most {
            return None;
        }
        let former =
            self.cx.catalog.keys_in(scope).filter_map(|key| instances.remove_entry(&Some(key))).collect();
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
        let (name, seniority) = (&request.name, self.cx.requests[&request.name].seniority);
        let (mut refreshed, mut left_out) = (Refreshed::default(), Vec::new());
        let staying = selected.iter().filter(|(key, _)| former.contains_key(key)).count();
        let mut quota = most_instances(self.cx, request).saturating_sub(staying);
        for (key, feature) in selected {
            if !former.contains_key(&key) {
                if quota == 0 {
                    left_out.extend(feature);
                    continue;
                }
                quota -= 1;
            }
            let started = (self.cx.settings.stopwatch)();
            let brief = self.cx.catalog.brief(request, feature.as_ref(), seniority).map(Arc::new);
            let id = match (former.remove(&key), brief) {
                (Some(id), brief) => {
                    refreshed.has_replaced |= self.refresh_instance(id, brief.ok(), changes, started);
                    id
                }
                (None, brief) => {
                    match brief.map_err(|reason| vec![reason]).and_then(|brief| compose(self.cx, &brief, &[]))
                    {
                        Ok(plan) => self.start(name, key.clone(), plan, started),
                        Err(reasons) => {
                            if feature.is_some_and(|feature| changes.features.contains(&feature)) {
                                report_no_instance(self.cx, name, key.as_ref(), &reasons);
                            }
                            continue;
                        }
                    }
                }
            };
            self.adopt(name, key, id);
        }
        if left_out.iter().any(|feature| changes.features.contains(feature)) {
            report_over_quota(self.cx, request, left_out.len());
        }
        refreshed.has_replaced |= !former.is_empty();
        for (key, id) in former {
            let instance = &self.cx.instances[id];
            instance
                .emitted
                .iter()
                .for_each(|end| self.manager.ended.note(name, &key, *end, instance.horizon));
            self.retire(id);
            let detail = format!("{} is no longer selected, or lacks a signal", key.unwrap_or_default());
            self.cx.notify(NoticeKind::NoInstance, name.clone(), detail);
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
        let plan = &self.cx.instances[id].plan;
        // Its words may now mean other signals. If nothing delivers those, the old meaning is the better one.
        let renamed = brief.filter(|brief| brief.pattern != plan.brief.pattern);
        if let Some(plan) = renamed.and_then(|brief| compose(self.cx, &brief, &plan.members).ok()) {
            self.adapter.replace(self.cx, self.evaluator, id, plan, Cause::Registration, started);
            return true;
        }
        let is_candidate =
            |edited: &ServiceId| self.cx.instances[id].candidates.binary_search(edited).is_ok();
        if plan.brief.mentions_any(&changes.features) || changes.edited.iter().any(is_candidate) {
            find_candidates(self.cx, id);
            if self.cx.is_live() {
                note_stand_ins(self.cx, id);
            }
            self.cx.trigger(id, Cause::Registration, None);
        }
        false
    }

    /// A request that names a stream follows that stream's edits and instances. Oldest first, as one may read another.
    pub fn refresh_followers(&mut self, after: u32) {
        if self.manager.youngest_follower <= after {
            return;
        }
        let junior = self.cx.requests.iter().filter(|(_, running)| running.seniority > after);
        let mut followers: Vec<(u32, Name)> = junior
            .filter(|(_, running)| running.request.names_a_stream())
            .map(|(name, running)| (running.seniority, name.clone()))
            .collect();
        followers.sort();
        followers.iter().for_each(|(_, name)| _ = self.refresh(name, &Changes::default()));
    }
}

fn add_sources(cx: &mut Context, evaluator: &mut Evaluator, now: Timestamp, added: &[ServiceId]) {
    for &id in added {
        cx.usage.add_service(id);
        cx.monitor(|monitor| monitor.add(now, id));
        cx.place_source(id);
        evaluator.engine_mut().name_service(id, &cx.catalog.entry(id).id);
    }
}

/// For services that have just been removed. Sorted.
pub(crate) fn mark_removed(cx: &mut Context, services: &[ServiceId]) {
    for &id in services {
        cx.monitor(|monitor| monitor.mark_removed(id));
        cx.usage.release(id);
        // Those that have replaced it still have it as a candidate.
        cx.stale.instances.extend(cx.usage.readers(id).iter().chain(cx.usage.watchers(id)));
    }
}
