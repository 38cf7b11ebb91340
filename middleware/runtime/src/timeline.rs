//! An instance's recent past: its quality over time, and each plan that it has had. Only ever shown and stored.

use std::collections::VecDeque;
use std::sync::Arc;

use eventloom_model::{Circuit, Duration, Name, Quality, Timestamp};
use eventloom_planner::{Branch, Catalog};

use crate::node::Node;
use crate::output::{Cause, PlanChange, State};

/// All instances share so many stages, of 80 bytes each.
const BUDGET: usize = 400_000;
const FEWEST_STAGES: usize = 20;
const MOST_STAGES: usize = 500;
const STAGES_PER_TURN: usize = 10;
/// A metric without a bound gets a stage of its own no oftener than this, lest it crowd out the others.
const CALM: Duration = Duration::seconds(10);

/// Both are oldest first.
#[derive(Clone, Default)]
pub struct Timeline {
    pub stages: VecDeque<Stage>,
    pub turns: VecDeque<Turn>,
    /// How many of the last stages and turns have not been handed out for storing.
    unstored: (usize, usize),
}

/// What held from a time of the node's clock until the next stage.
#[derive(Clone, Copy)]
pub struct Stage {
    pub time: Timestamp,
    pub plan: u32,
    pub state: State,
    pub quality: Quality,
}

#[derive(Clone)]
pub struct Turn {
    pub change: PlanChange,
    pub old: Option<PlanTree>,
    pub new: PlanTree,
}

/// A plan, as far as it is needed to show it.
#[derive(Clone)]
pub enum PlanTree {
    Circuit(Arc<Circuit>),
    /// From before a restart. Its services may be gone.
    Restored(Arc<Branch>),
}

impl PlanTree {
    pub fn circuit(&self) -> Option<&Arc<Circuit>> {
        if let Self::Circuit(circuit) = self { Some(circuit) } else { None }
    }

    pub fn branch(&self, catalog: &Catalog) -> Arc<Branch> {
        match self {
            Self::Circuit(circuit) => Arc::new(catalog.tree(circuit)),
            Self::Restored(branch) => branch.clone(),
        }
    }
}

impl From<Arc<Circuit>> for PlanTree {
    fn from(circuit: Arc<Circuit>) -> Self {
        Self::Circuit(circuit)
    }
}

impl Timeline {
    /// `kept` is how many stages an instance may have.
    fn push_stage(&mut self, stage: Stage, kept: usize) {
        // One place is left for the present.
        self.stages.drain(..self.stages.len().saturating_sub(kept - 2));
        self.stages.push_back(stage);
    }

    fn push_turn(&mut self, turn: Turn, kept: usize) {
        self.turns.drain(..self.turns.len().saturating_sub(kept / STAGES_PER_TURN - 1));
        self.turns.push_back(turn);
    }

    fn take_unstored(&mut self) -> Self {
        let (stages, turns) = std::mem::take(&mut self.unstored);
        Self {
            stages: self.stages.range(self.stages.len().saturating_sub(stages)..).copied().collect(),
            turns: self.turns.range(self.turns.len().saturating_sub(turns)..).cloned().collect(),
            unstored: (0, 0),
        }
    }
}

impl Node {
    /// What has been added to the timeline of an instance that runs here, with its request and key.
    pub fn poll_timeline(&mut self) -> Option<(Name, Option<Name>, Timeline)> {
        loop {
            let id = self.stale.timelines.pop_first()?;
            let Some(instance) = self.instances.get_mut(id) else { continue };
            let (request, key, added) =
                (instance.request.clone(), instance.key.clone(), instance.timeline.take_unstored());
            if !(added.stages.is_empty() && added.turns.is_empty()) && self.holds(&request, &key) {
                return Some((request, key, added));
            }
        }
    }

    /// How many stages and turns a request's instances can keep together.
    pub fn timeline_capacity(&self, request: &str) -> usize {
        self.instances_of(request).map(|_| self.stages_kept() + self.stages_kept() / STAGES_PER_TURN).sum()
    }

    /// Puts back what [`Node::poll_timeline`] gave, in its order, before the node is handed anything else.
    pub fn restore_timeline(
        &mut self,
        request: &str,
        key: &Option<Name>,
        stages: Vec<Stage>,
        turns: Vec<Turn>,
    ) {
        let Some(id) = self.find_instance(request, key) else { return };
        let (kept, timeline) = (self.stages_kept(), &mut self.instances[id].timeline);
        if turns.first().is_some_and(|turn| turn.change.cause == Cause::Initial) {
            // What came before was an earlier instance's of this key.
            *timeline = Timeline::default();
        }
        stages.into_iter().for_each(|stage| timeline.push_stage(stage, kept));
        turns.into_iter().for_each(|turn| timeline.push_turn(turn, kept));
    }

    /// Its last stage is the present. None if there is no such instance.
    pub fn timeline(&self, request: &str, key: &Option<Name>) -> Option<Timeline> {
        let id = self.find_instance(request, key)?;
        let mut timeline = self.instances[id].timeline.clone();
        timeline.stages.push_back(self.stage(id));
        Some(timeline)
    }

    /// Since when, by the node's clock, an instance has been in its state, as far as its timeline goes back.
    pub fn state_since(&self, request: &str, key: &Option<Name>) -> Option<Timestamp> {
        let id = self.find_instance(request, key)?;
        let stages = self.instances[id].timeline.stages.iter().rev();
        stages.take_while(|stage| stage.state == self.shown_state(id)).last().map(|stage| stage.time)
    }

    fn stage(&self, id: usize) -> Stage {
        let instance = &self.instances[id];
        let state = if self.is_unassigned(id) { State::Blind } else { self.judge(id) };
        let quality = self.quality(id);
        Stage { time: self.now, plan: instance.last_epoch().number, state, quality }
    }

    fn stages_kept(&self) -> usize {
        (BUDGET / self.instances.count()).clamp(FEWEST_STAGES, MOST_STAGES)
    }

    /// It comes before any takeover, so that the timeline shows what the old plan had come to.
    pub(crate) fn note_stage(&mut self, id: usize) {
        if !self.is_live() {
            return;
        }
        let (stage, kept) = (self.stage(id), self.stages_kept());
        let instance = &mut self.instances[id];
        let (bounds, timeline) = (&instance.plan.brief.bounds, &mut instance.timeline);
        let matters = timeline.stages.back().is_none_or(|last| {
            (last.plan, last.state) != (stage.plan, stage.state)
                || bounds.iter().any(|bound| last.quality[bound.metric] != stage.quality[bound.metric])
        });
        let has_drifted = |last: &Stage| last.quality != stage.quality && stage.time - last.time >= CALM;
        if matters || timeline.stages.back().is_some_and(has_drifted) {
            timeline.push_stage(stage, kept);
            timeline.unstored.0 += 1;
            // Among many instances, mere drift waits to be stored with the next stage that matters.
            if matters || kept == MOST_STAGES {
                self.stale.timelines.insert(id);
            }
        }
    }

    pub(crate) fn note_turn(&mut self, id: usize, change: &PlanChange, old: Option<PlanTree>) {
        if !self.is_live() {
            return;
        }
        self.note_stage(id);
        let (kept, instance) = (self.stages_kept(), &mut self.instances[id]);
        let turn = Turn { change: change.clone(), old, new: instance.plan.circuit.clone().into() };
        instance.timeline.push_turn(turn, kept);
        instance.timeline.unstored.1 += 1;
        self.stale.timelines.insert(id);
    }
}
