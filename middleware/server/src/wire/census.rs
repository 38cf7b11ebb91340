//! The states that instances and services can be in, and how many are in each.

use eventloom_model::{Name, ServiceId};
use eventloom_runtime::{Node, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServiceStatus {
    Down,
    Faulty,
    Recovering,
    Maintenance,
    Up,
}

#[derive(Default, Serialize, ToSchema)]
pub struct StatusCounts {
    up: usize,
    recovering: usize,
    faulty: usize,
    down: usize,
    maintenance: usize,
}

#[derive(Default, Serialize, ToSchema)]
pub struct StateCounts {
    pub ok: usize,
    pub degraded: usize,
    pub blind: usize,
}

impl ServiceStatus {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "down" => Self::Down,
            "faulty" => Self::Faulty,
            "recovering" => Self::Recovering,
            "maintenance" => Self::Maintenance,
            "up" => Self::Up,
            _ => return None,
        })
    }

    pub fn of(node: &Node, id: ServiceId) -> Self {
        Self::parse(node.status().condition(id)).expect("every condition has a name here")
    }
}

impl StatusCounts {
    pub fn count(&mut self, status: ServiceStatus) {
        *match status {
            ServiceStatus::Up => &mut self.up,
            ServiceStatus::Recovering => &mut self.recovering,
            ServiceStatus::Faulty => &mut self.faulty,
            ServiceStatus::Down => &mut self.down,
            ServiceStatus::Maintenance => &mut self.maintenance,
        } += 1;
    }
}

impl StateCounts {
    /// Of a request's instances.
    pub fn of(states: &[(Option<Name>, State)]) -> Self {
        let mut counts = Self::default();
        states.iter().for_each(|(_, state)| *counts.at(*state) += 1);
        counts
    }

    pub fn at(&mut self, state: State) -> &mut usize {
        match state {
            State::Ok => &mut self.ok,
            State::Degraded => &mut self.degraded,
            State::Blind => &mut self.blind,
        }
    }
}
