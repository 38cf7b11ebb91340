//! What the server has done in each second of the last ten minutes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use eventloom_model::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::wire::Time;

const SECONDS_KEPT: i64 = 600;

/// By Unix second, oldest first.
#[derive(Default)]
pub(crate) struct Pulse(Mutex<VecDeque<(i64, Beat)>>);

#[derive(Clone, Copy, Default)]
struct Beat {
    readings: u64,
    matches: u64,
    batches: u32,
    /// The total latency of all the batches.
    latency: Duration,
    busy: Duration,
}

/// The server's activity in one second.
#[derive(Serialize, ToSchema)]
pub(crate) struct Sample {
    time: Time,
    /// The number of accepted readings.
    readings: u64,
    matches: u64,
    /// The mean time from a batch's parsing until it was evaluated and on disk.
    #[schema(required)]
    latency_ms: Option<f64>,
    /// The share of the second in which the node was at work.
    load: f64,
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

    /// Records the work done while the node was locked once.
    pub fn count_work(&self, now: Timestamp, matches: u64, busy: Duration) {
        self.with_beat(now, |beat| (beat.matches, beat.busy) = (beat.matches + matches, beat.busy + busy));
    }

    pub fn count_batch(&self, now: Timestamp, accepted: u64, took: Duration) {
        self.with_beat(now, |beat| {
            beat.readings += accepted;
            (beat.batches, beat.latency) = (beat.batches + 1, beat.latency + took);
        });
    }

    /// Records the activity that a cluster's journal shows, whichever process did the work.
    pub fn count_elsewhere(&self, now: Timestamp, readings: u64, matches: u64) {
        self.with_beat(now, |beat| {
            (beat.readings, beat.matches) = (beat.readings + readings, beat.matches + matches)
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
                matches: beat.matches,
                latency_ms: beat.latency.checked_div(beat.batches).map(|mean| mean.as_micros() as f64 / 1e3),
                load: (beat.busy.as_micros() as f64 / 1e6).min(1.0),
            }
        };
        (oldest.max(since.0.div_euclid(1_000) + 1)..present).map(sample).collect()
    }
}
