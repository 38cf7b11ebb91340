//! What a node must have stored, beside its readings and matches, to go on after a restart.
//!
//! None of it is an operator's state: that is rebuilt from the log. Services go by name, since their
//! numbers do not last.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use eventloom_model::{Figure, Metrics, Name, Quality, QualityUpdate, Reading, ServiceId, Timestamp};
use eventloom_planner::Mode;
use smallvec::SmallVec;

use crate::intake::Fate;
use crate::node::Node;
use crate::plan_history::PlanHistory;

#[derive(Clone, Debug, PartialEq)]
pub struct SourceCheckpoint {
    pub mode: Mode,
    pub reported: Metrics<Option<Figure>>,
    pub measured: Metrics<Option<Figure>>,
    /// What those were measured from.
    pub blocks: Vec<crate::Block>,
    pub postdated: Vec<QualityUpdate>,
    /// By its own word, as of `status_time`.
    pub down: bool,
    pub status_time: Timestamp,
    pub silent: bool,
    /// Since when its link has been lost. Only from a node that has a share.
    pub cut_off: Option<Timestamp>,
    /// When it was last heard, or excused. Only from a node that has a share.
    pub heard: Option<Timestamp>,
    pub probation: u8,
    pub steady_at: Option<Timestamp>,
    pub faulty: Vec<bool>,
    pub interrupted: bool,
    pub absences: VecDeque<Range<Timestamp>>,
    pub unobserved: crate::Unobserved,
    pub pacing: Option<crate::Pacing>,
    /// Readings that came before this were another's of its name. A cluster's journal has that by itself.
    pub registered: Option<Timestamp>,
    /// Only from a node that has a share.
    pub extent: Option<crate::Extent>,
}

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
    pub compliance: Option<crate::Compliance>,
    pub plan: u32,
    pub born: Timestamp,
    /// From when its present pattern counts, and from when its present plan does.
    pub edited: Timestamp,
    pub replanned: Timestamp,
    /// Every match that ends up to this instant has been given out.
    pub committed_watermark: Timestamp,
    /// The event time that its clock has reached.
    pub reached: Timestamp,
    pub matches: u64,
    pub former: PlanHistory,
    /// Its latest change of plan, for those who follow it. Only from a node that has a share.
    pub turn: Option<crate::PlanChange>,
}

/// The checkpoints that a restart could not work out from older ones.
#[derive(Default)]
pub(crate) struct Stale {
    pub sources: BTreeSet<ServiceId>,
    pub instances: BTreeSet<usize>,
    /// The instances whose timelines have something new to store.
    pub timelines: BTreeSet<usize>,
}

/// By column, a value's number among all that its log has taken, from 1. Zero if it was not taken.
/// `per N` counts its blocks by these.
pub type Places = SmallVec<[u64; 4]>;

impl Node {
    /// [`Node::handle_reading`], for a driver that stores the reading.
    #[inline]
    pub fn handle_stored_reading(
        &mut self,
        now: Timestamp,
        id: ServiceId,
        reading: Reading,
    ) -> (Fate, Places) {
        let mut places = self.counts(id);
        let fate = self.handle_reading(now, id, reading);
        for (place, after) in places.iter_mut().zip(self.counts(id)) {
            *place = if after > *place { after } else { 0 };
        }
        (fate, places)
    }

    #[inline]
    pub(crate) fn counts(&self, id: ServiceId) -> Places {
        let log = &self.sources[id.index()].log;
        match log.columns.is_empty() {
            true => Places::from_elem(log.matches.dropped.0 + log.matches.entries.len() as u64, 1),
            false => {
                log.columns.iter().map(|column| column.dropped.0 + column.entries.len() as u64).collect()
            }
        }
    }

    /// One whose checkpoint is to be stored with the readings and outputs so far.
    pub fn poll_stale_source(&mut self) -> Option<ServiceId> {
        self.stale.sources.pop_first()
    }

    /// The same for an instance that is held here, by its request and key.
    pub fn poll_stale_instance(&mut self) -> Option<(Name, Option<Name>)> {
        loop {
            let id = self.stale.instances.pop_first()?;
            let address = self.instances.get_mut(id).map(|one| (one.request.clone(), one.key.clone()));
            if let Some(address) = address.filter(|(request, key)| self.holds(request, key)) {
                return Some(address);
            }
        }
    }

    pub fn source_checkpoint(&self, id: ServiceId) -> SourceCheckpoint {
        let source = &self.sources[id.index()];
        SourceCheckpoint {
            mode: self.catalog.mode(id),
            reported: *source.reported,
            measured: *source.measured,
            postdated: self.postdated.of(id).cloned().collect(),
            blocks: source.estimator.blocks(),
            down: source.health.down,
            status_time: source.status_time,
            // A lost link is not its fault, and is tried anew after a restart. In a cluster, another process does that.
            silent: source.health.silent && (self.assignment.is_some() || !source.health.is_cut_off()),
            cut_off: source
                .health
                .cut_off
                .filter(|_| self.assignment.is_some() && source.health.is_cut_off()),
            heard: self.assignment.as_ref().map(|_| source.health.heard),
            probation: source.health.probation,
            steady_at: source.health.steady_at,
            faulty: self.catalog.entry(id).faulty.clone(),
            interrupted: source.interrupted,
            absences: source.absences.clone(),
            unobserved: source.unobserved.clone(),
            pacing: source.pacing.as_deref().copied(),
            registered: Some(source.registered)
                .filter(|time| self.assignment.is_none() && *time != Timestamp::MIN),
            extent: self.assignment.as_ref().map(|_| self.extent(id)),
        }
    }

    /// Later requests may reuse earlier ones, so they are to be restored in this order.
    pub fn seniority(&self, request: &str) -> Option<u32> {
        self.requests.get(request).map(|running| running.seniority)
    }

    /// Of all the instances that serve a request, and are held here. Take them only when no output is waiting.
    pub fn instance_checkpoints(&mut self, request: &str) -> Vec<InstanceCheckpoint> {
        let is_held = |id: &usize| self.holds(request, &self.instances[*id].key);
        let ids: Vec<usize> = self.instances_serving(request).filter(is_held).collect();
        ids.into_iter().map(|id| self.checkpoint(id)).collect()
    }

    pub fn instance_checkpoint(&mut self, request: &str, key: &Option<Name>) -> Option<InstanceCheckpoint> {
        Some(self.checkpoint(self.find_instance(request, key)?))
    }

    fn checkpoint(&mut self, id: usize) -> InstanceCheckpoint {
        let instance = &mut self.instances[id];
        // The clock of an instance that waits for nothing is left out, so that its checkpoint stays the same.
        let running = (instance.scheduled != Timestamp::MAX).then(|| instance.clock.watermark(self.now));
        let instance = &self.instances[id];
        let mut members = instance.plan.members.clone();
        members.sort_by_key(|member| &self.catalog.entry(*member).id);
        let joined =
            |member: &ServiceId| *instance.baseline.get(member).unwrap_or(self.catalog.quality(*member));
        InstanceCheckpoint {
            request: instance.request.clone(),
            key: instance.key.clone(),
            members: self.names(&members),
            baseline: members.iter().map(joined).collect(),
            compliance: Some(instance.compliance),
            plan: instance.last_epoch().number,
            born: instance.born,
            edited: instance.edited,
            replanned: instance.last_epoch().from,
            committed_watermark: self.committed_watermark(id),
            reached: instance.watermark.max(running.unwrap_or(Timestamp::MIN)),
            matches: instance.matches,
            former: self.former(id),
            turn: self
                .assignment
                .as_ref()
                .and(instance.timeline.turns.back())
                .map(|turn| turn.change.clone()),
        }
    }

    /// A successor finds a late reading that is still deferred in the log, and must evaluate it from there.
    pub(crate) fn committed_watermark(&self, id: usize) -> Timestamp {
        let instance = &self.instances[id];
        let held = instance.clock.watermark_cap.max(instance.born).max(instance.last_epoch().from);
        let committed_watermark = instance.watermark.min(self.owed(id).previous());
        if self.assignment.is_some() { committed_watermark.min(held) } else { committed_watermark }
    }

    /// The earliest instant at which a match may end that an instance has yet to give, by what it has been handed.
    pub(crate) fn owed(&self, id: usize) -> Timestamp {
        let instance = &self.instances[id];
        let due = instance.outlet.as_ref().map(|outlet| self.engine.due(outlet));
        let owed = instance.held.iter().map(|(held, _)| held.end).chain(instance.rewind).chain(due);
        owed.chain(instance.away_from()).fold(instance.clock.owed, Timestamp::min)
    }

    /// For each service that some request could use, the time of the oldest reading that a window still needs.
    pub fn needs(&mut self) -> Vec<(Name, Timestamp)> {
        let mut needs = Vec::new();
        for (id, service) in self.catalog.services() {
            let source = &self.sources[id.index()];
            let of_instance = |watcher: &usize| {
                let instance = &mut self.instances[*watcher];
                source
                    .log
                    .needed_since(instance.lookback, instance.clock.watermark(self.now).max(source.latest))
            };
            needs.extend(
                source.watchers.iter().map(of_instance).min().map(|since| (service.id.clone(), since)),
            );
        }
        needs
    }
}
