//! Services coming and going, and which requests that concerns.

use eventloom_model::{Descriptions, Metric, Name, ServiceId, Timestamp};
use eventloom_planner::{Changes, Entry, Scope};

use crate::node::Node;
use crate::output::Cause;
use crate::source::{Check, Source};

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
            (source.estimator, source.measured) = Default::default();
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
}
