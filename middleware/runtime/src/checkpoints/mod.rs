//! Checkpoints: what a node must store, besides readings and matches, to resume after a restart.
//!
//! None of it is an operator's state: that is rebuilt from the log. Services are stored by name, since their numbers
//! are not stable.

pub(crate) mod following;
pub(crate) mod past_pattern;
pub(crate) mod plan_history;

use std::collections::BTreeMap;

use eventloom_engine::Lookback;
use eventloom_model::{Duration, Name, Quality, ServiceId, Timestamp};

use self::plan_history::{PlanHistory, plan_history};
use crate::adaptation::bounds::stages_kept;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::counting::CountShift;
use crate::evaluation::progress::{HeldBy, shown_watermark};
use crate::evaluation::watermark::watermark;
use crate::instances::compliance::Compliance;
use crate::instances::timeline::{Stage, Timeline, Turn};
use crate::output::{Cause, PlanChange, State};
use crate::sources::checkpoint::Extent;
use crate::sources::progress::Progress;

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceCheckpoint {
    /// Not always the name of a request that a user has made: a `clear when` pattern has its own.
    pub request: Name,
    pub key: Option<Name>,
    /// Sorted.
    pub members: Vec<Name>,
    /// Each member's quality when it joined, in the same order. Empty in format 1.
    pub baseline: Vec<Quality>,
    /// None in format 1.
    pub compliance: Option<Compliance>,
    pub plan: u32,
    pub born: Timestamp,
    /// When its present pattern took effect, and when its present plan did.
    pub edited: Timestamp,
    pub replanned: Timestamp,
    /// Every match that ends up to this instant has been emitted.
    pub committed_watermark: Timestamp,
    /// The event time that its clock has reached.
    pub reached: Timestamp,
    /// Its watermark, for the nodes that mirror it. Only from a cluster node.
    pub watermark: Option<(Timestamp, HeldBy)>,
    /// No match that it has emitted ends later. None in format 1.
    pub evaluated: Option<Timestamp>,
    /// It emits no match that ends up to this instant, unless a late reading affects that. None in format 1.
    pub started: Option<Timestamp>,
    /// Up to this instant, the matches were an earlier instance's.
    pub inherited: Timestamp,
    pub matches: u64,
    pub revisions: u64,
    pub withdrawn: u64,
    pub former: PlanHistory,
    pub count_shifts: Vec<CountShift>,
    /// Its latest change of plan, for the nodes that mirror it. Only from a cluster node.
    pub turn: Option<PlanChange>,
}

/// An idle instance's checkpoint is refreshed when it is this old.
const STALEST: Duration = Duration::seconds(60);

/// One instance, as of now.
pub struct Offered {
    /// It changes with the pattern.
    pub serial: u32,
    pub key: Option<Name>,
    /// The matches that end before this were those of an earlier pattern.
    pub since: Timestamp,
    pub is_blind: bool,
    pub quality: Quality,
    pub progress: Progress,
}

/// Emits what a driver stores or passes on, from [`Node::checkpointer`](crate::Node::checkpointer).
pub struct Checkpointer<'a> {
    pub(crate) cx: &'a mut Context,
    pub(crate) evaluator: &'a Evaluator,
}

impl Checkpointer<'_> {
    /// The next source whose checkpoint must be stored with the readings and outputs so far.
    pub fn poll_stale_source(&mut self) -> Option<ServiceId> {
        self.cx.stale.sources.pop_first()
    }

    /// The same for an instance that is held here, by its request and key.
    pub fn poll_stale_instance(&mut self) -> Option<(Name, Option<Name>)> {
        loop {
            let id = self.cx.stale.instances.pop_first()?;
            let address = self.cx.instances.get_mut(id).map(|one| (one.request.clone(), one.key.clone()));
            if let Some(address) = address.filter(|(request, key)| self.cx.holds(request, key)) {
                return Some(address);
            }
        }
    }

    /// The checkpoints of a request's instances that are held here. Take them only when no output is pending.
    pub fn instance_checkpoints(&mut self, request: &str) -> Vec<InstanceCheckpoint> {
        let is_held = |id: &usize| self.cx.holds(request, &self.cx.instances[*id].key);
        let ids: Vec<usize> = self.cx.instances_serving(request).filter(is_held).collect();
        ids.into_iter().map(|id| self.checkpoint(id)).collect()
    }

    pub fn instance_checkpoint(&mut self, request: &str, key: &Option<Name>) -> Option<InstanceCheckpoint> {
        Some(self.checkpoint(self.cx.find_instance(request, key)?))
    }

    fn checkpoint(&mut self, id: usize) -> InstanceCheckpoint {
        self.evaluator.catch_up(self.cx, id, self.cx.instances[id].clock.newest);
        // The clock of an instance that waits for nothing is left out, so that its checkpoint stays the same.
        let is_running = self.cx.is_live() && self.cx.instances[id].scheduled != Timestamp::MAX;
        let running = is_running.then(|| watermark(self.cx, id));
        let instance = &self.cx.instances[id];
        let mut members = instance.plan.members.clone();
        members.sort_by_key(|member| &self.cx.catalog.entry(*member).id);
        let joined = |member: &ServiceId| instance.baseline_of(&self.cx.catalog, *member);
        InstanceCheckpoint {
            request: instance.request.clone(),
            key: instance.key.clone(),
            members: self.cx.names(&members),
            baseline: members.iter().map(joined).collect(),
            compliance: Some(instance.compliance),
            plan: instance.last_epoch().number,
            born: instance.born,
            edited: instance.edited,
            replanned: instance.last_epoch().from,
            committed_watermark: self.evaluator.committed_watermark(self.cx, id),
            reached: instance.watermark.max(running.unwrap_or(Timestamp::MIN)),
            watermark: self.cx.assignment.as_ref().and_then(|_| shown_watermark(self.cx, id)),
            evaluated: Some(instance.evaluated),
            started: Some(instance.started),
            inherited: instance.inherited,
            revisions: instance.revisions,
            withdrawn: instance.withdrawn,
            matches: instance.matches,
            count_shifts: instance.count_shifts.clone(),
            former: plan_history(self.cx, self.evaluator, id),
            turn: self
                .cx
                .assignment
                .as_ref()
                .and(instance.timeline.turns.back())
                .map(|turn| turn.change.clone()),
        }
    }

    /// For each service that some request could use, the time of the oldest reading that a window still needs.
    pub fn needs(&mut self) -> Vec<(Name, Timestamp)> {
        let services: Vec<_> =
            self.cx.catalog.services().map(|(id, service)| (id, service.id.clone())).collect();
        services.into_iter().filter_map(|(id, name)| Some((name, self.needs_of(id)?))).collect()
    }

    /// The same for one service.
    pub fn needs_of(&mut self, id: ServiceId) -> Option<Timestamp> {
        let source = &self.cx.sources[id];
        let of_instance = |watcher: &usize| {
            let instance = &self.cx.instances[*watcher];
            // A data folder keeps each signal's last dropped value, so that value need not delay retention.
            let readings = if instance.lookback.readings == 1 { 0 } else { instance.lookback.readings };
            source.log().needed_since(
                Lookback { readings, ..instance.lookback },
                instance.clock.watermark(self.cx.now).max(source.latest()),
            )
        };
        self.cx.usage.watchers(id).iter().map(of_instance).min()
    }

    /// By partition, the time of the oldest reading that a successor would need. Take the checkpoints after this.
    pub fn needs_of_successor(&mut self) -> BTreeMap<u16, Timestamp> {
        let mut needs = BTreeMap::new();
        for id in self.cx.all_instances() {
            let instance = &self.cx.instances[id];
            if instance.is_dormant || instance.clock.newest == Timestamp::MIN {
                continue;
            }
            if instance.clock.watermark(self.cx.now) - instance.watermark > STALEST {
                self.evaluator.catch_up(self.cx, id, Timestamp::MAX);
            }
            let instance = &self.cx.instances[id];
            let committed_watermark =
                self.evaluator.committed_watermark(self.cx, id).max(instance.watermark - instance.horizon);
            for service in &instance.candidates {
                let source = &self.cx.sources[*service];
                let since =
                    source.log().needed_since(instance.lookback, committed_watermark - instance.silence);
                if since <= source.latest() && source.latest() != Timestamp::MIN {
                    let need = needs.entry(source.partition()).or_insert(since);
                    *need = since.min(*need);
                }
            }
        }
        for (id, since) in self.cx.awaited.earliest_deferred() {
            let need = needs.entry(self.cx.partition(id)).or_insert(since);
            *need = since.min(*need);
        }
        needs
    }

    /// What has been added to the timeline of an instance that runs here, with its request and key.
    pub fn poll_timeline(&mut self) -> Option<(Name, Option<Name>, Timeline)> {
        loop {
            let id = self.cx.stale.timelines.pop_first()?;
            let Some(instance) = self.cx.instances.get_mut(id) else { continue };
            let (request, key, added) =
                (instance.request.clone(), instance.key.clone(), instance.timeline.take_unstored());
            if !(added.stages.is_empty() && added.turns.is_empty()) && self.cx.holds(&request, &key) {
                return Some((request, key, added));
            }
        }
    }

    /// Restores what [`Self::poll_timeline`] returned. Call it in the same order, before any other input.
    pub fn restore_timeline(
        &mut self,
        request: &str,
        key: &Option<Name>,
        stages: Vec<Stage>,
        turns: Vec<Turn>,
    ) {
        let Some(id) = self.cx.find_instance(request, key) else { return };
        let (kept, timeline) = (stages_kept(self.cx), &mut self.cx.instances[id].timeline);
        if turns.first().is_some_and(|turn| turn.change.cause == Cause::Initial) {
            // The earlier entries belong to a previous instance with this key.
            *timeline = Timeline::default();
        }
        stages.into_iter().for_each(|stage| timeline.push_stage(stage, kept));
        turns.into_iter().for_each(|turn| timeline.push_turn(turn, kept));
    }

    /// A request's offers, sorted by key. Take them only when no output is pending: their progress covers all that has
    /// been emitted.
    pub fn offers(&mut self, request: &str) -> Vec<Offered> {
        let ids: Vec<usize> = self.cx.instances_of(request).collect();
        let offered = |id| {
            let (progress, instance) = (self.progress(id), &self.cx.instances[id]);
            Offered {
                serial: instance.offered.serial,
                key: instance.key.clone(),
                since: instance.edited,
                is_blind: instance.state() == State::Blind,
                quality: *self.cx.catalog.quality(instance.offered.id),
                progress,
            }
        };
        ids.into_iter().map(offered).collect()
    }

    fn progress(&mut self, id: usize) -> Progress {
        let (mut watermark, instance) = (watermark(self.cx, id), &self.cx.instances[id]);
        // An instance with no reading yet has no clock. It uses the server's time, unless the data are recorded.
        if watermark == Timestamp::MIN
            && instance.clock.newest == watermark
            && self.cx.event_time() >= self.cx.now
        {
            watermark = if instance.clock.hold.is_some() {
                watermark
            } else {
                self.cx.now - instance.stated_wait.unwrap_or(instance.least_wait)
            };
        }
        let handover = instance.epochs.get(instance.active + 1).map_or(Timestamp::MAX, |next| next.from);
        let through = watermark.min(self.evaluator.earliest_unemitted(self.cx, id).min(handover).previous());
        let sources = instance.last_epoch().sources.iter().map(|service| &self.cx.sources[*service]);
        let confirmed = sources.map(|source| match source.pacing() {
            Some(pacing) => pacing.progress.confirmed,
            None => source.latest().previous(),
        });
        Progress { through, confirmed: confirmed.fold(through, Timestamp::min) }
    }
}

/// How far a source's log has got. A deferred reading counts, as it is in the log that a successor reads.
pub(crate) fn extent(cx: &Context, id: ServiceId) -> Extent {
    let deferred = cx.awaited.backlog_of(id);
    let counts = cx.sources[id].places().into_iter().map(|count| count + deferred).collect();
    Extent { latest: cx.sources[id].latest(), counts }
}
