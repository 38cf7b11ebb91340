//! Services coming and going, and which instances could use which.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_engine::Reach;
use eventloom_model::{Descriptions, Duration, Expr, Metric, Name, ServiceId, Timestamp, Value};
use eventloom_planner::{Brief, Changes, Entry, Options, Plan, Reason, Standing};

use crate::health::SILENT_PERIODS;
use crate::log::{Log, Retention};
use crate::node::Node;
use crate::output::{Cause, NoticeKind};
use crate::source::{Check, Source};

/// However many services share the log's budget, each may keep this many readings for lateness.
const LEAST_SHARE: usize = 256;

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
        self.has_references = descriptions.services.iter().any(|service| service.reference);
        let expected = std::mem::take(&mut self.expected);
        for &id in &changes.added {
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
        changes.edited.iter().for_each(|id| self.redescribe(*id));
        self.mark_removed(&changes.removed);
        changes.removed.iter().for_each(|id| self.spread(*id, Cause::Removal, false, None));
        for name in self.requests.keys().cloned().collect::<Vec<_>>() {
            self.refresh(&name, &changes);
        }
        self.refresh_followers(0);
        self.review_retention();
        self.settle(false);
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
    pub(crate) fn refresh(&mut self, name: &Name, changes: &Changes) {
        let Some(running) = self.requests.get_mut(name) else { return };
        let (request, seniority) = (running.request.clone(), running.seniority);
        let mut former = std::mem::take(&mut running.instances);
        let (selected, mut left_out) = (self.catalog.instances(&request), Vec::new());
        let staying = selected.iter().filter(|(key, _)| former.contains_key(key)).count();
        let mut room = self.most_instances(&request).saturating_sub(staying);
        for (key, feature) in selected {
            if !former.contains_key(&key) {
                if room == 0 {
                    left_out.extend(feature);
                    continue;
                }
                room -= 1;
            }
            let started = (self.settings.stopwatch)();
            let brief = self.catalog.brief(&request, feature.as_ref(), seniority).map(Arc::new);
            let id = match (former.remove(&key), brief) {
                (Some(id), brief) => self.refresh_instance(id, brief.ok(), changes, started),
                (None, brief) => {
                    match brief.map_err(|reason| vec![reason]).and_then(|brief| self.compose(&brief, &[])) {
                        Ok(plan) => self.start(name, key.clone(), plan, started),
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
            self.report_no_room(&request, left_out.len());
        }
        for (key, id) in former {
            self.retire(id);
            let detail = format!("{} is no longer selected, or lacks a signal", key.unwrap_or_default());
            self.notify(NoticeKind::NoInstance, name.clone(), detail);
        }
    }

    fn refresh_instance(
        &mut self,
        id: usize,
        brief: Option<Arc<Brief>>,
        changes: &Changes,
        started: u64,
    ) -> usize {
        let plan = &self.instances[id].plan;
        // Its words may now mean other signals. If nothing delivers those, the old meaning is the better one.
        let renamed = brief.filter(|brief| brief.pattern != plan.brief.pattern);
        if let Some(plan) = renamed.and_then(|brief| self.compose(&brief, &plan.members).ok()) {
            return self.replace(id, plan, Cause::Registration, started);
        }
        let is_candidate = |edited: &ServiceId| self.instances[id].candidates.binary_search(edited).is_ok();
        if plan.brief.mentions_any(&changes.features) || changes.edited.iter().any(is_candidate) {
            self.watch(id);
            if self.is_live() {
                self.appoint_understudies(id);
            }
            self.trouble(id, Cause::Registration, None);
        }
        id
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

    pub(crate) fn watch(&mut self, id: usize) {
        self.watch_for(id, &self.instances[id].plan.brief.clone());
    }

    /// Finds the services that an instance could use for a brief, and how much of their past it needs.
    pub(crate) fn watch_for(&mut self, id: usize, brief: &Arc<Brief>) {
        let instance = &mut self.instances[id];
        let before = std::mem::replace(&mut instance.candidates, self.catalog.candidates(brief));
        before.iter().for_each(|service| _ = self.sources[service.index()].watchers.remove(&id));
        instance.candidates.iter().for_each(|service| _ = self.sources[service.index()].watchers.insert(id));
        let periods =
            instance.candidates.iter().filter_map(|service| self.sources[service.index()].health.period);
        // One period more, since a silence in recorded data shows only with a stand-in's next reading.
        instance.silence = periods.max().unwrap_or_default() * (SILENT_PERIODS + 1);
        let patience = instance.candidates.iter().filter_map(|id| self.sources[id.index()].patience());
        instance.silence = patience.fold(instance.silence, Duration::max);
        instance.horizon = instance.silence + log_lateness(self.settings.lateness);
        instance.reach = Reach::of(&brief.pattern);
        self.instances[id].columns = self.typed_columns(brief);
    }

    /// The columns that a brief calculates with (true) or compares with text (false).
    fn typed_columns(&self, brief: &Brief) -> Vec<(ServiceId, usize, bool)> {
        let mut uses = BTreeSet::new();
        for condition in brief.pattern.conditions() {
            let mut worded = false;
            condition.expr.visit(&mut |term| worded |= matches!(term, Expr::Constant(Value::Text(_))));
            if worded || condition.needs_numbers() {
                uses.extend(condition.signals().into_iter().map(|signal| (signal, !worded)));
            }
        }
        let feeds = uses
            .into_iter()
            .flat_map(|(signal, numbers)| self.catalog.feeds(signal).map(move |f| (f, numbers)));
        let feeds = feeds.filter(|(feed, _)| feed.through.is_none());
        feeds.map(|(feed, numbers)| (feed.service, feed.column, numbers)).collect()
    }

    pub(crate) fn least_retention(&self) -> Retention {
        let lateness = log_lateness(self.settings.lateness);
        Retention { reach: Reach::NONE, lateness, most: LEAST_SHARE, pinned: Timestamp::MAX }
    }

    /// Sets what each log keeps, and what each column must hold, from the instances that could use it.
    pub(crate) fn review_retention(&mut self) {
        self.review_relief();
        let columns: usize =
            self.catalog.services().map(|(_, service)| service.observed().len().max(1)).sum();
        let least = Retention {
            most: (self.settings.log_budget / columns.max(1)).max(LEAST_SHARE),
            ..self.least_retention()
        };
        let (ids, mut recalled) = (self.all_instances(), vec![false; self.sources.len()]);
        let former = ids.iter().flat_map(|id| &self.instances[*id].former);
        former.for_each(|feed| recalled[feed.service.index()] = true);
        for ((source, id), recalled) in self.sources.iter_mut().zip((0..).map(ServiceId)).zip(recalled) {
            source.retention = Retention { pinned: source.retention.pinned, ..least };
            source.checks.iter_mut().for_each(|check| (check.calculated, check.worded) = (false, false));
            if self.catalog.standing(id) == Standing::Removed && source.readers.is_empty() && !recalled {
                source.log = Log::new(source.checks.len());
            }
        }
        self.signals = 0;
        let followers = self.requests.values().filter(|running| running.request.names_a_stream());
        self.youngest_follower = followers.map(|running| running.seniority).max().unwrap_or_default();
        self.retain_for(&ids);
    }

    /// Adds what these instances need. For a new request that is enough, and spares a look at all the others.
    pub(crate) fn retain_for(&mut self, ids: &[usize]) {
        for instance in ids.iter().map(|id| &self.instances[*id]) {
            self.signals += instance.plan.brief.breadth();
            let needed = Reach { time: instance.reach.time + instance.silence, ..instance.reach };
            for service in &instance.candidates {
                let reach = &mut self.sources[service.index()].retention.reach;
                *reach = reach.with(needed);
            }
            for &(service, column, numbers) in &instance.columns {
                let check = &mut self.sources[service.index()].checks[column];
                *(if numbers { &mut check.calculated } else { &mut check.worded }) = true;
            }
        }
    }
}

/// A little more than the lateness limit, since a batch's instants are closed only now and then.
fn log_lateness(limit: Duration) -> Duration {
    limit + Duration(limit.0 / 4)
}
