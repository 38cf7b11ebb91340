//! Bringing a request's instances in line with the catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{Name, Request, ServiceId, Timestamp};
use eventloom_planner::{Brief, Changes, Reader, Schemas, Scope};

use super::Lifecycle;
use super::draft::{compose, report_no_instance};
use super::quota::{most_instances, report_over_quota};
use super::warnings::lacking_constants;
use crate::adaptation::candidates::find_candidates;
use crate::adaptation::takeover::note_stand_ins;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::instances::table::Running;
use crate::output::{Cause, NoticeKind};

impl Lifecycle<'_> {
    /// Brings the sources and the instances in line with changes to the catalog.
    pub fn take_up(&mut self, now: Timestamp, changes: &Changes) {
        add_sources(self.cx, self.evaluator, now, &changes.added);
        for id in &changes.edited {
            self.cx.monitor(|monitor| monitor.redescribe(*id));
        }
        mark_removed(self.cx, &changes.removed);
        changes.removed.iter().for_each(|id| self.cx.spread(*id, Cause::Removal, false, None));
        let watchers = changes.edited.iter().flat_map(|id| self.cx.usage.watchers(*id));
        for id in watchers.copied().collect::<BTreeSet<_>>() {
            reconsider(self.cx, id);
        }

        let mut changed = BTreeSet::new();
        for (request, scope) in concerned(self.cx, changes) {
            for detail in lacking_constants(&request, &self.cx.catalog, Some(&changes.features)) {
                self.cx.notify(NoticeKind::NoInstance, request.name.clone(), detail);
            }
            let within = scope.and_then(|scope| self.refresh_within(&request, scope, changes));
            if within.unwrap_or_else(|| self.refresh(&request.name, changes)) {
                changed.insert(request.name.clone());
            }
        }
        if changes.scope.is_none() {
            self.refresh_followers(0);
        } else if !changed.is_empty() {
            self.refresh_readers_of(changed);
        }
    }

    /// Refreshes a request's instances. True if one has started, ended or changed its pattern, which affects the
    /// request's readers.
    fn refresh(&mut self, name: &Name, changes: &Changes) -> bool {
        let Some(running) = self.cx.requests.get_mut(name) else { return false };
        let (request, former) = (running.request.clone(), std::mem::take(&mut running.instances));
        self.refresh_some(&request, former, self.cx.catalog.instances(&request), changes)
    }

    /// Refreshes only the instances at the features in a scope. None if the request may be short of the shared quota.
    fn refresh_within(&mut self, request: &Request, scope: &Scope, changes: &Changes) -> Option<bool> {
        if scope.keys().next().is_none() {
            return Some(false);
        }
        let (selected, most) =
            (self.cx.catalog.instances_in(request, scope), most_instances(self.cx, request));
        let instances = &mut self.cx.requests.get_mut(&request.name)?.instances;
        if instances.len() + selected.len() >= most {
            return None;
        }
        let former = scope.keys().filter_map(|key| instances.remove_entry(&Some(key.clone()))).collect();
        Some(self.refresh_some(request, former, selected, changes))
    }

    /// `former` have been taken from the request, and it gets those back that are still `selected`.
    fn refresh_some(
        &mut self,
        request: &Request,
        mut former: BTreeMap<Option<Name>, usize>,
        selected: Vec<(Option<Name>, Option<Name>)>,
        changes: &Changes,
    ) -> bool {
        let (name, seniority) = (&request.name, self.cx.requests[&request.name].seniority);
        let (mut has_changed, mut left_out) = (false, Vec::new());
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
            let brief = Brief::new(&self.cx.catalog, request, feature.as_ref(), seniority).map(Arc::new);
            let id = match (former.remove(&key), brief) {
                (Some(id), brief) => {
                    has_changed |= self.refresh_instance(id, brief.ok(), changes, started);
                    id
                }
                (None, brief) => {
                    match brief.map_err(|reason| vec![reason]).and_then(|brief| compose(self.cx, &brief, &[]))
                    {
                        Ok(plan) => {
                            has_changed = true;
                            self.start(name, key.clone(), plan, started)
                        }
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
        has_changed |= !former.is_empty();
        for (key, id) in former {
            let emitted = self.retire(id);
            *self.manager.ended.of(name, &key) = emitted;
            let detail = format!("{} is no longer selected, or lacks a signal", key.unwrap_or_default());
            self.cx.notify(NoticeKind::NoInstance, name.clone(), detail);
        }
        has_changed
    }

    /// Refreshes one instance. Returns true if its pattern has changed.
    fn refresh_instance(
        &mut self,
        id: usize,
        brief: Option<Arc<Brief>>,
        changes: &Changes,
        started: u64,
    ) -> bool {
        let plan = &self.cx.instances[id].plan;
        // Its names may now mean other signals. If nothing delivers those, the old meaning is the better one.
        let renamed = brief.filter(|brief| brief.pattern != plan.brief.pattern);
        if let Some(plan) = renamed.and_then(|brief| compose(self.cx, &brief, &plan.members).ok()) {
            self.adapter.replace(self.cx, self.evaluator, id, plan, Cause::Registration, started);
            return true;
        }
        if plan.brief.mentions_any(&changes.features) {
            reconsider(self.cx, id);
        }
        false
    }

    /// Refreshes the requests that name a stream, to follow that stream's edits and instances. Oldest first, as one may
    /// read another.
    pub fn refresh_followers(&mut self, after: u32) {
        if self.manager.youngest_follower <= after {
            return;
        }
        for follower in followers(self.cx, after) {
            self.refresh(&follower.name, &Changes::default());
        }
    }

    /// Refreshes only the requests that read the `changed` ones, directly or through others.
    fn refresh_readers_of(&mut self, mut changed: BTreeSet<Name>) {
        for follower in followers(self.cx, 0) {
            let schemas = Schemas::new(&self.cx.catalog, |name| self.cx.request(name).map(Arc::as_ref));
            let is_reader = Reader::new(&follower).reads_request(&schemas, |name| changed.contains(name));
            drop(schemas);
            if is_reader && self.refresh(&follower.name, &Changes::default()) {
                changed.insert(follower.name.clone());
            }
        }
    }
}

/// The requests that changes may concern, each with a scope if only its instances there are concerned.
fn concerned<'a>(cx: &Context, changes: &'a Changes) -> Vec<(Arc<Request>, Option<&'a Scope>)> {
    let concerned = cx.requests.values().filter_map(|Running { request, instances, .. }| {
        let scope = changes.scope.as_ref().filter(|scope| scope.spares(request, &cx.catalog));
        // Instances keep the former meaning of a name while nothing delivers its present one.
        let scope = scope.filter(|scope| {
            let mut outside = instances.iter().filter(|(key, _)| !key.iter().any(|key| scope.has_key(key)));
            outside.next().is_none_or(|(_, id)| !cx.instances[*id].plan.brief.mentions_any(&changes.features))
        });
        (scope.is_none() || request.each.is_some()).then(|| (request.clone(), scope))
    });
    concerned.collect()
}

/// The requests that name a stream and are junior to `after`, oldest first.
fn followers(cx: &Context, after: u32) -> Vec<Arc<Request>> {
    let is_follower = |running: &&Running| running.seniority > after && running.request.names_a_stream();
    let mut followers: Vec<_> = cx.requests.values().filter(is_follower).collect();
    followers.sort_by_key(|running| (running.seniority, &running.request.name));
    followers.into_iter().map(|running| running.request.clone()).collect()
}

/// Reconsiders an instance whose candidates have been added, removed or edited.
fn reconsider(cx: &mut Context, id: usize) {
    find_candidates(cx, id);
    if cx.is_live() {
        note_stand_ins(cx, id);
    }
    cx.trigger(id, Cause::Registration, None);
}

fn add_sources(cx: &mut Context, evaluator: &mut Evaluator, now: Timestamp, added: &[ServiceId]) {
    for &id in added {
        cx.usage.add_service(id);
        cx.monitor(|monitor| monitor.add(now, id));
        cx.place_source(id);
        evaluator.engine_mut().name_service(id, &cx.catalog.entry(id).id);
    }
}

/// Handles services that have just been removed. `services` is sorted.
pub(crate) fn mark_removed(cx: &mut Context, services: &[ServiceId]) {
    for &id in services {
        cx.monitor(|monitor| monitor.mark_removed(id));
        cx.usage.release(id);
        // Those that have replaced it still have it as a candidate.
        cx.stale.instances.extend(cx.usage.readers(id).iter().chain(cx.usage.watchers(id)));
    }
}
