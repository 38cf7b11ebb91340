//! What the server has done in each second of the last ten minutes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use eventloom_model::Timestamp;
use eventloom_node::{Cause, Output};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Tally;
use crate::wire::Time;

const SECONDS_KEPT: i64 = 600;
/// A match that ended longer ago comes from recorded data, and says nothing about delay.
const LONGEST_DELAY_MS: i64 = 60_000;

/// By Unix second, oldest first.
#[derive(Default)]
pub(crate) struct Pulse(Mutex<VecDeque<(i64, Beat)>>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Beat {
    readings: u64,
    set_aside: u64,
    matches: u64,
    adaptations: u64,
    latency: Mean,
    delay: Mean,
    busy: Duration,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: u32,
}

/// One second.
#[derive(Serialize, ToSchema)]
pub(crate) struct Sample {
    time: Time,
    /// Those that were accepted.
    readings: u64,
    set_aside: u64,
    matches: u64,
    adaptations: u64,
    /// The mean time from a batch's parsing until it was evaluated and on disk.
    #[schema(required)]
    latency_ms: Option<f64>,
    /// The mean time from a match's end until it was found.
    #[schema(required)]
    delay_ms: Option<f64>,
    /// The share of the second in which the node was at work.
    load: f64,
}

impl Mean {
    fn add(&mut self, other: Self) {
        *self = Self { sum: self.sum + other.sum, count: self.count + other.count };
    }

    fn value(self) -> Option<f64> {
        (self.count > 0).then(|| (self.sum / f64::from(self.count) * 100.0).round() / 100.0)
    }
}

impl Beat {
    #[inline]
    pub fn count(&mut self, output: &Output, now: Timestamp) {
        match output {
            Output::Match(found) => {
                self.matches += 1;
                let delay = (now - found.end).0.max(0);
                if !found.recovered && delay <= LONGEST_DELAY_MS {
                    self.delay.add(Mean { sum: delay as f64, count: 1 });
                }
            }
            Output::Plan(change) if !matches!(change.cause, Cause::Initial | Cause::Edit) => {
                self.adaptations += 1
            }
            _ => {}
        }
    }
}

impl Pulse {
    fn with_beat(&self, now: Timestamp, change: impl FnOnce(&mut Beat)) {
        let (mut beats, second) = (self.0.lock().expect("nothing here panics"), now.0.div_euclid(1_000));
        if beats.back().is_none_or(|(last, _)| *last < second) {
            while beats.pop_front_if(|(old, _)| *old < second - SECONDS_KEPT).is_some() {}
            beats.push_back((second, Beat::default()));
        }
        change(&mut beats.back_mut().expect("one has been added").1);
    }

    /// Of one hold of the node.
    pub fn count_work(&self, now: Timestamp, outputs: Beat, busy: Duration) {
        self.with_beat(now, |beat| {
            beat.matches += outputs.matches;
            beat.adaptations += outputs.adaptations;
            beat.delay.add(outputs.delay);
            beat.busy += busy;
        });
    }

    pub fn count_rows(&self, now: Timestamp, tally: &Tally, took: Duration) {
        self.with_beat(now, |beat| {
            beat.readings += tally.accepted;
            beat.set_aside += tally.invalid + tally.unrouted;
            if tally.accepted > 0 {
                beat.latency.add(Mean { sum: took.as_secs_f64() * 1e3, count: 1 });
            }
        });
    }

    /// Every second that has ended, and that began after `since`.
    pub fn samples(&self, since: Timestamp, now: Timestamp) -> Vec<Sample> {
        let (beats, present) = (self.0.lock().expect("nothing here panics"), now.0.div_euclid(1_000));
        let oldest = beats.front().map_or(present, |(second, _)| *second).max(present - SECONDS_KEPT);
        let sample = |second: i64| {
            let found = beats.binary_search_by_key(&second, |(own, _)| *own);
            let beat = found.map_or_else(|_| Beat::default(), |position| beats[position].1);
            Sample {
                time: Timestamp(second * 1_000).into(),
                readings: beat.readings,
                set_aside: beat.set_aside,
                matches: beat.matches,
                adaptations: beat.adaptations,
                latency_ms: beat.latency.value(),
                delay_ms: beat.delay.value(),
                load: (beat.busy.as_secs_f64().min(1.0) * 1e4).round() / 1e4,
            }
        };
        (oldest.max(since.0.div_euclid(1_000) + 1)..present).map(sample).collect()
    }
}
