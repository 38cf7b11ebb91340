//! Which services each instance could use, and so what their logs must keep and their columns must hold.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Expr, ServiceId, Timestamp, Value};
use eventloom_planner::{Brief, Standing};

use crate::fan_out::Hop;
use crate::health::SILENT_PERIODS;
use crate::log::{Log, Retention};
use crate::node::Node;

/// However many services share the log's budget, each may keep this many readings for lateness.
const LEAST_SHARE: usize = 256;

impl Node {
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
        (instance.lookback, instance.hop) = (Lookback::of(&brief.pattern), Hop::of(&brief.pattern));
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
        Retention { lookback: Lookback::NONE, lateness, most: LEAST_SHARE, pinned: Timestamp::MAX }
    }

    /// Sets what each log keeps, and what each column must hold, from the instances that could use it.
    pub(crate) fn review_retention(&mut self) {
        self.review_overload();
        self.columns = self.catalog.services().map(|(_, service)| service.observed().len().max(1)).sum();
        let least = Retention { most: self.log_share(), ..self.least_retention() };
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
        self.ended.forget_before(self.event_time() - least.lateness);
        self.signals = 0;
        let followers = self.requests.values().filter(|running| running.request.names_a_stream());
        self.youngest_follower = followers.map(|running| running.seniority).max().unwrap_or_default();
        self.retain_for(&ids);
    }

    /// The same, when simple services were added, and instances have started or have gained candidates.
    pub(crate) fn extend_retention(&mut self, added: &[ServiceId], started: &[usize], kept: &[usize]) {
        let most = self.log_share();
        let services = added.iter().filter_map(|id| self.catalog.entry(*id).service.as_ref());
        self.columns += services.map(|service| service.observed().len()).sum::<usize>();
        if self.log_share() != most {
            return self.review_retention();
        }
        self.overload.is_stale = true;
        added.iter().for_each(|id| self.sources[id.index()].retention.most = most);
        self.retain_for(started);
        self.keep_for(kept);
    }

    /// In readings for each column. It falls in steps of at most 3%, so that few new services change all logs.
    fn log_share(&self) -> usize {
        let columns = self.columns.max(1);
        let step = 1 << columns.ilog2().saturating_sub(5);
        (self.settings.log_budget / columns.next_multiple_of(step)).max(LEAST_SHARE)
    }

    /// Adds what these instances need. For a new request that is enough, and spares a look at all the others.
    pub(crate) fn retain_for(&mut self, ids: &[usize]) {
        self.signals += ids.iter().map(|id| self.instances[*id].plan.brief.breadth()).sum::<usize>();
        self.keep_for(ids);
    }

    fn keep_for(&mut self, ids: &[usize]) {
        for instance in ids.iter().map(|id| &self.instances[*id]) {
            let needed = Lookback { time: instance.lookback.time + instance.silence, ..instance.lookback };
            for service in &instance.candidates {
                let lookback = &mut self.sources[service.index()].retention.lookback;
                *lookback = lookback.with(needed);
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
