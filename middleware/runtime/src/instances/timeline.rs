//! An instance's recent past: its quality over time, and each plan that it has had. Only ever shown and stored.

use std::collections::VecDeque;
use std::sync::Arc;

use eventloom_model::{Circuit, Duration, Quality, Timestamp};
use eventloom_planner::{Branch, Catalog};

use crate::output::{PlanChange, State};

/// The total number of stages for all instances. Each takes 80 bytes.
pub(crate) const BUDGET: usize = 400_000;
pub(crate) const FEWEST_STAGES: usize = 20;
pub(crate) const MOST_STAGES: usize = 500;
pub(crate) const STAGES_PER_TURN: usize = 10;
/// A metric without a bound gets a stage of its own at most this often, so that it does not crowd out the others.
pub(crate) const CALM: Duration = Duration::seconds(10);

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
            Self::Circuit(circuit) => Arc::new(Branch::new(catalog, circuit)),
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
    pub(crate) fn add_stage(&mut self, stage: Stage, kept: usize) {
        self.push_stage(stage, kept);
        self.unstored.0 += 1;
    }

    pub(crate) fn add_turn(&mut self, turn: Turn, kept: usize) {
        self.push_turn(turn, kept);
        self.unstored.1 += 1;
    }

    /// Appends a stage. `kept` is how many stages an instance may have.
    pub(crate) fn push_stage(&mut self, stage: Stage, kept: usize) {
        // One place is left for the present.
        self.stages.drain(..self.stages.len().saturating_sub(kept - 2));
        // Most instances never have a second, and a queue's first allocation has room for four.
        self.stages.reserve_exact(usize::from(self.stages.is_empty()));
        self.stages.push_back(stage);
    }

    pub(crate) fn push_turn(&mut self, turn: Turn, kept: usize) {
        self.turns.drain(..self.turns.len().saturating_sub(kept / STAGES_PER_TURN - 1));
        self.turns.reserve_exact(usize::from(self.turns.is_empty()));
        self.turns.push_back(turn);
    }

    pub(crate) fn take_unstored(&mut self) -> Self {
        let (stages, turns) = std::mem::take(&mut self.unstored);
        Self {
            stages: self.stages.range(self.stages.len().saturating_sub(stages)..).copied().collect(),
            turns: self.turns.range(self.turns.len().saturating_sub(turns)..).cloned().collect(),
            unstored: (0, 0),
        }
    }
}
