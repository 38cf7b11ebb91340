//! Runs a day under one strategy, and scores the result independently of what the node reports.

use eventloom_model::{Name, ServiceId, Strategy, Timestamp};
use eventloom_runtime::{Node, Output, Pace, Settings};
use eventloom_server::stopwatch;

use super::day::{Day, accuracy_update, submit};
use super::route::{STEP, STEPS};

#[derive(Default)]
pub struct Results {
    steps_in_all: usize,
    steps_held: usize,
    pub expected: usize,
    pub lost: usize,
    pub extra: usize,
    /// How many adaptations took each step, in the order of `incremental`.
    pub steps: [usize; 4],
    micros: Vec<u64>,
}

impl Results {
    pub fn of(days: &[Day], bound: f64, strategy: Strategy) -> Self {
        let mut results = Self::default();
        days.iter().for_each(|day| results.add(day, bound, strategy));
        results
    }

    fn add(&mut self, day: &Day, bound: f64, strategy: Strategy) {
        let mut node = replay(day, bound, strategy);
        let (mut missing, mut plans) = (day.expected.clone(), Vec::<(Timestamp, Vec<Name>)>::new());
        while let Some(output) = node.poll_output() {
            match output {
                Output::Match(found) => self.extra += usize::from(!missing.remove(&(found.start, found.end))),
                Output::Plan(change) => {
                    self.micros.extend(change.step.map(|_| change.micros));
                    change.step.into_iter().for_each(|step| self.steps[step as usize] += 1);
                    plans.push((change.takeover.unwrap_or(Timestamp::MIN), change.members));
                }
                _ => {}
            }
        }
        for step in 0..STEPS {
            let members = plans.iter().rev().find(|(from, _)| *from <= day.midnight + STEP * step as i64);
            let ids = members
                .into_iter()
                .flat_map(|(_, members)| members)
                .filter_map(|name| node.catalog().find(name));
            self.steps_held +=
                usize::from(ids.map(|id| day.accuracy[id.index()][step]).product::<f64>() >= bound - 1e-12);
        }
        self.steps_in_all += STEPS;
        self.expected += day.expected.len();
        self.lost += missing.len();
    }

    /// As a percentage of the time.
    pub fn held(&self) -> f64 {
        100.0 * self.steps_held as f64 / self.steps_in_all as f64
    }

    pub fn adaptations(&self) -> usize {
        self.micros.len()
    }

    /// In milliseconds, for the search and the takeover together.
    pub fn time(&self, share: f64) -> Option<f64> {
        super::percentile(&self.micros, share)
    }
}

fn replay(day: &Day, bound: f64, strategy: Strategy) -> Node {
    let mut node = Node::new(Settings { stopwatch, ..Settings::new(Pace::Replay) }, day.midnight);
    node.handle_descriptions(day.midnight, &day.descriptions);
    submit(
        &mut node,
        &format!("detect jam: {} require accuracy >= {bound} adapt {}", day.pattern, strategy.name()),
    );
    let mut readings = day.readings.iter().peekable();
    for step in 0..STEPS {
        let time = day.midnight + STEP * step as i64;
        for (trace, id) in day.accuracy.iter().zip((0..).map(ServiceId)) {
            if step > 0 && trace[step] != trace[step - 1] {
                node.handle_update(time, id, accuracy_update(Some(time), trace[step]));
            }
        }
        while let Some((id, reading)) = readings.next_if(|(_, reading)| reading.time < time + STEP) {
            node.handle_reading(reading.time, *id, reading.clone());
        }
    }
    node.finish();
    node
}
