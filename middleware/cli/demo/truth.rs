//! The city's ground truth: its traffic, air and tides.

use std::f64::consts::TAU;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::scenario::{JAM_SPEED, Road, Scenario, Site, numbers};

/// A jam spreads to one more road in each period, up to this many.
const LONGEST_JAM: usize = 4;

pub struct Traffic {
    pub roads: Vec<Road>,
    pub routes: Vec<Vec<usize>>,
    /// By road, in km/h.
    pub speeds: Vec<f64>,
    /// By road: when its latest jam starts.
    jams: Vec<Option<u64>>,
}

impl Traffic {
    pub fn new(scenario: &Scenario) -> Self {
        let roads = scenario.roads();
        Self {
            routes: scenario.routes.iter().map(|route| numbers(&roads, route)).collect(),
            speeds: roads.iter().map(|road| road.speed).collect(),
            jams: vec![None; roads.len()],
            roads,
        }
    }

    pub fn step(&mut self, scenario: &Scenario, tick: u64, random: &mut StdRng) {
        if tick % scenario.jam_every == 2 {
            let way = if (tick / scenario.jam_every).is_multiple_of(2) {
                self.routes.choose(random).cloned().unwrap_or_default()
            } else {
                let street = random.gen_range(0..scenario.streets.len());
                (0..self.roads.len()).filter(|road| self.roads[*road].street == street).collect()
            };
            way.into_iter()
                .take(LONGEST_JAM)
                .zip(tick..)
                .for_each(|(road, start)| self.jams[road] = Some(start));
        }
        for ((speed, road), jam) in self.speeds.iter_mut().zip(&self.roads).zip(&self.jams) {
            *speed = match jam.and_then(|start| tick.checked_sub(start)) {
                Some(age) if age == 0 || age == scenario.jam_lasts => random.gen_range(28.0..38.0),
                Some(age) if age < scenario.jam_lasts => random.gen_range(6.0..15.0),
                _ => (0.7 * *speed + 0.3 * road.speed + random.gen_range(-2.0..2.0)).max(road.speed - 4.0),
            };
        }
    }

    pub fn are_jammed(&self, roads: &[usize]) -> bool {
        roads.iter().all(|road| self.speeds[*road] < JAM_SPEED)
    }

    /// On the road at this moment: the slower, the denser.
    pub fn vehicles(&self, road: usize) -> f64 {
        (900.0 / (self.speeds[road] + 12.0)).round()
    }
}

impl Site {
    /// With a sensor's noise.
    pub fn value(&self, tick: u64, random: &mut StdRng) -> f64 {
        self.mean + self.swing * ((TAU * tick as f64 / self.cycle).sin() + random.gen_range(-0.06..0.06))
    }
}
