//! An instance's recent past: its quality over time, and each plan that it has had. Only ever shown.

use std::collections::VecDeque;
use std::sync::Arc;

use eventloom_model::{Circuit, Duration, Name, Quality, Timestamp};

use crate::node::Node;
use crate::output::{PlanChange, State};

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
    pub old: Option<Arc<Circuit>>,
    pub new: Arc<Circuit>,
}

impl Node {
    /// Its last stage is the present. None if there is no such instance.
    pub fn timeline(&self, request: &str, key: &Option<Name>) -> Option<Timeline> {
        let id = self.find_instance(request, key)?;
        let mut timeline = self.instances[id].timeline.clone();
        timeline.stages.push_back(self.stage(id));
        Some(timeline)
    }

    /// Since when, by the node's clock, an instance has been in its state, as far as its course goes back.
    pub fn state_since(&self, request: &str, key: &Option<Name>) -> Option<Timestamp> {
        let instance = &self.instances[self.find_instance(request, key)?];
        let stages = instance.timeline.stages.iter().rev();
        stages.take_while(|stage| stage.state == instance.state()).last().map(|stage| stage.time)
    }

    fn stage(&self, id: usize) -> Stage {
        let instance = &self.instances[id];
        let (state, quality) = (self.judge(id), self.quality(id));
        Stage { time: self.now, plan: instance.last_epoch().number, state, quality }
    }

    fn stages_kept(&self) -> usize {
        (BUDGET / self.instances.count()).clamp(FEWEST_STAGES, MOST_STAGES)
    }

    /// It comes before any takeover, so that the course shows what the old plan had come to.
    pub(crate) fn note_stage(&mut self, id: usize) {
        if !self.is_live() {
            return;
        }
        let (stage, kept) = (self.stage(id), self.stages_kept());
        let instance = &mut self.instances[id];
        let (bounds, stages) = (&instance.plan.brief.bounds, &mut instance.timeline.stages);
        let is_news = stages.back().is_none_or(|last| {
            (last.plan, last.state) != (stage.plan, stage.state)
                || bounds.iter().any(|bound| last.quality[bound.metric] != stage.quality[bound.metric])
                || (last.quality != stage.quality && stage.time - last.time >= CALM)
        });
        if is_news {
            // One place is left for the present.
            stages.drain(..stages.len().saturating_sub(kept - 2));
            stages.push_back(stage);
        }
    }

    pub(crate) fn note_turn(&mut self, id: usize, change: &PlanChange, old: Option<Arc<Circuit>>) {
        if !self.is_live() {
            return;
        }
        self.note_stage(id);
        let kept = self.stages_kept() / STAGES_PER_TURN;
        let instance = &mut self.instances[id];
        let turns = &mut instance.timeline.turns;
        turns.drain(..turns.len().saturating_sub(kept - 1));
        turns.push_back(Turn { change: change.clone(), old, new: instance.plan.circuit.clone() });
    }
}
