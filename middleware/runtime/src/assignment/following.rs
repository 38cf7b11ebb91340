//! Taking over what other nodes have decided.

use std::collections::BTreeSet;

use eventloom_model::{Metric, Name, Request, ServiceId, Timestamp};

use crate::alarm::owner;
use crate::checkpoint::{InstanceCheckpoint, SourceCheckpoint};
use crate::instance::Trigger;
use crate::node::Node;
use crate::output::{Cause, State, StateChange};
use crate::review::Change;

impl Node {
    /// Starts or edits, at one instant, requests that another node has approved. Each comes with its
    /// seniority and its anchor. None is refused.
    pub fn follow_requests(&mut self, now: Timestamp, requests: Vec<(Request, u32, Option<Name>)>) {
        self.move_to(now);
        for (request, seniority, anchor) in requests {
            self.counter = self.counter.max(seniority);
            let draft = self.searched(request, Some(seniority));
            self.put_in_force(draft, anchor);
        }
        self.settle(false);
    }

    /// Takes the partitions that no worker runs, and gives the changes of state that users will see. Their instances
    /// are shown as blind. No plan changes for that, since another plan would not help.
    pub fn follow_unassigned(&mut self, now: Timestamp, partitions: BTreeSet<u16>) -> Vec<StateChange> {
        self.move_to(now);
        let ids = self.all_instances().into_iter().filter(|id| owner(&self.instances[*id].request).is_none());
        let before: Vec<_> = ids.map(|id| (id, self.shown_state(id))).collect();
        if let Some(share) = &mut self.assignment {
            share.unassigned = partitions;
        }
        let mut changes = Vec::new();
        for (id, before) in before {
            let state = self.shown_state(id);
            if state != before {
                self.note_stage(id);
                let (request, key) = (self.instances[id].request.clone(), self.instances[id].key.clone());
                changes.push(StateChange { request, key, time: self.now, state, detail: self.complaint(id) });
            }
        }
        changes
    }

    pub(crate) fn is_unassigned(&self, id: usize) -> bool {
        let instance = &self.instances[id];
        self.assignment.as_ref().is_some_and(|share| share.is_unassigned(&instance.request, &instance.key))
    }

    /// An instance's state as users see it.
    pub(crate) fn shown_state(&self, id: usize) -> State {
        if self.is_unassigned(id) { State::Blind } else { self.instances[id].state() }
    }

    /// It does nothing for a source that is watched here.
    pub fn follow_source(&mut self, id: ServiceId, stored: SourceCheckpoint) {
        if self.reads(id) {
            return;
        }
        let view = |node: &Self| {
            let catalog = &node.catalog;
            (catalog.standing(id), catalog.mode(id), catalog.entry(id).faulty.clone())
        };
        let (before, source) = (view(self), &mut self.sources[id.index()]);
        source.latest = stored.extent.as_ref().map_or(source.latest, |extent| extent.latest);
        // Their holder applies them when their time has come.
        self.restore_source(id, SourceCheckpoint { postdated: Vec::new(), ..stored });
        if view(self) != before {
            self.spread(id, Cause::Quality, true, None);
        }
    }

    pub(crate) fn restore_source(&mut self, id: ServiceId, stored: SourceCheckpoint) {
        stored.pacing.into_iter().for_each(|pacing| self.set_pacing(id, pacing));
        let source = &mut self.sources[id.index()];
        (*source.reported, *source.measured) = (stored.reported, stored.measured);
        (source.health.down, source.status_time) = (stored.down, stored.status_time);
        (source.health.silent, source.health.probation) = (stored.silent, stored.probation);
        (source.interrupted, source.absences) = (stored.interrupted, stored.absences);
        source.unobserved = stored.unobserved;
        source.estimator.restore(stored.blocks);
        source.health.steady_at = stored.steady_at;
        source.registered = stored.registered.unwrap_or(Timestamp::MIN);
        source.health.cut_off = stored.cut_off.map(|since| since.max(source.health.heard));
        for (column, (check, faulty)) in source.checks.iter_mut().zip(stored.faulty).enumerate() {
            check.faulty = faulty;
            self.catalog.set_faulty(id, column, faulty);
        }
        self.catalog.set_standing(id, source.health.standing());
        self.catalog.set_mode(id, stored.mode);
        self.set_alarm(id);
        Metric::ALL.into_iter().for_each(|metric| self.publish(id, metric, None));
        for update in stored.postdated {
            self.postpone(update.time.unwrap_or(self.now), id, update);
        }
    }

    /// It does nothing for an instance that runs here.
    pub fn follow_instance(&mut self, stored: InstanceCheckpoint) {
        let id = self.find_instance(&stored.request, &stored.key);
        let Some(id) = id.filter(|id| self.instances[*id].is_dormant) else { return };
        self.instances[id].matches = stored.matches;
        let instance = &self.instances[id];
        let has_moved = self.sorted_names(&instance.plan.members) != stored.members;
        if !has_moved && instance.last_epoch().number == stored.plan {
            return;
        }
        let cause = stored.turn.as_ref().map_or(Cause::Quality, |turn| turn.cause);
        let plan = has_moved.then(|| self.catalog.plan_of(&instance.plan.brief, &stored.members)).flatten();
        let (old, started) = (instance.plan.circuit.clone(), (self.settings.stopwatch)());
        let (trigger, is_new) = (Trigger { cause, from: Timestamp::MIN }, plan.is_some());
        self.note_stage(id);
        if let Some(plan) = plan {
            self.take_over(id, trigger, Change { plan, step: None, critical: Vec::new(), started });
        }
        self.instances[id].epochs[0].number = stored.plan;
        self.restate(id, Timestamp::MIN, is_new);
        self.offer(id, trigger, is_new);
        if let Some(turn) = stored.turn {
            // In place of any that was worked out here, as for an edit.
            let turns = &mut self.instances[id].timeline.turns;
            let mut own = None;
            while let Some(last) = turns.pop_back_if(|last| last.change.number >= turn.number) {
                own = Some(last.old);
            }
            self.note_turn(id, &turn, own.unwrap_or(Some(old.into())));
        }
    }
}
