//! Deferral for one request, on a stream that others need at once.
//!
//! The readings are taken and logged as usual, but the request's lane is closed to them. It is fed
//! from the log later, a slice at a time. So it can lag only as far as the log reaches.

use std::collections::BTreeMap;

use eventloom_engine::Lane;
use eventloom_model::{Duration, Priority, Reading, ServiceId, Timestamp, Value};

use super::OverloadControl;
use super::backlog::Pace;
use crate::log::Log;
use crate::node::Node;

#[derive(Default)]
pub(super) struct Lag {
    pub priority: Priority,
    pub patience: Duration,
    /// An operator's. With one, it lags even if there is capacity.
    pub rate: Option<u32>,
    pace: Pace,
    pub behind: BTreeMap<ServiceId, Behind>,
}

pub(super) struct Behind {
    /// The lane has had every reading up to this time, and no later one.
    pub fed: Timestamp,
    /// About when the first that it lacks came.
    pub since: Timestamp,
    /// How many it lacked when it was last fed, and how many have come since.
    pub readings: usize,
}

impl Lag {
    pub fn age(&self, now: Timestamp) -> Duration {
        self.behind.values().map(|behind| now - behind.since).max().unwrap_or_default()
    }
}

impl OverloadControl {
    pub(super) fn behind(&self, lane: Lane, stream: ServiceId) -> Option<&Behind> {
        self.lags.get(&lane)?.behind.get(&stream)
    }

    /// The time up to which a lane has had a stream's readings.
    pub fn fed(&self, lane: Lane, stream: ServiceId) -> Timestamp {
        self.behind(lane, stream).map_or(Timestamp::MAX, |behind| behind.fed)
    }

    pub(super) fn is_lagging(&self, lane: Lane) -> bool {
        self.lags.get(&lane).is_some_and(|lag| !lag.behind.is_empty())
    }

    /// When a slice is next due, and for which lane.
    pub(super) fn next_slice(&self, now: Timestamp) -> Option<(Timestamp, Priority, Lane)> {
        let lagging = self.lags.iter().filter(|(_, lag)| !lag.behind.is_empty());
        let turn = |(lane, lag): (&Lane, &Lag)| {
            let when =
                lag.pace.next(now, lag.rate).max(now + self.budget.wait_for_spilled_batch(now, lag.priority));
            (when, lag.priority, *lane, lag.pace.last())
        };
        let next = lagging
            .map(turn)
            .min_by_key(|(when, priority, _, last)| (*when, std::cmp::Reverse(*priority), *last));
        next.map(|(when, priority, lane, _)| (when, priority, lane))
    }
}

/// The next readings after a time: about `size`, and all of their last instant. Each holds one column.
fn slice(log: &Log, after: Timestamp, size: usize) -> (Vec<Reading>, Timestamp) {
    let columns = log
        .columns
        .iter()
        .map(|one| one.entries.get(one.position(after.next()) + size - 1).map(|entry| entry.0));
    let matches = log.matches.entries.get(log.matches.position(after.next()) + size - 1).map(|entry| entry.0);
    let until = columns.chain([matches]).flatten().min().unwrap_or(log.last());
    let times = after.next()..until.next();
    let mut readings: Vec<_> =
        log.matches.between(times.clone()).map(|(_, reading)| reading.clone()).collect();
    for (column, series) in log.columns.iter().enumerate() {
        let alone = |value: &Value| std::iter::repeat_n(Value::Unknown, column).chain([value.clone()]);
        readings.extend(series.between(times.clone()).map(|(time, value)| Reading::at(*time, alone(value))));
    }
    (readings, until)
}

fn count_after(log: &Log, time: Timestamp) -> usize {
    let columns = log.columns.iter().map(|column| column.entries.len() - column.position(time.next()));
    columns.fold(log.matches.entries.len() - log.matches.position(time.next()), usize::max)
}

impl Node {
    /// Closes the lanes that are to get this reading later. Gives how many.
    pub(super) fn close_lagging_lanes(&mut self, id: ServiceId, time: Timestamp) -> usize {
        let (mut watermark, source) = (0, &self.sources[id.index()]);
        let (last, quota) = (source.log.last(), source.retention.most / 2);
        for position in 0..self.overload.streams[id.index()].lagging.len() {
            let (lane, may_begin) = self.overload.streams[id.index()].lagging[position];
            let is_full =
                |one: &Behind| one.readings >= quota || (time - one.fed) * 2 > self.settings.lateness;
            let is_full = self.overload.behind(lane, id).is_some_and(is_full);
            if is_full {
                self.feed(lane, id, 16);
            }
            let Some(lag) = self.overload.lags.get_mut(&lane) else { continue };
            let gives_way = may_begin && (lag.rate.is_some() || self.overload.budget.is_tight(lag.priority));
            match lag.behind.get_mut(&id) {
                Some(behind) if time > behind.fed => behind.readings += 1,
                None if gives_way && time > last => {
                    lag.behind.insert(id, Behind { fed: time.previous(), since: self.now, readings: 1 });
                    self.hold_readers([id].into_iter());
                }
                _ => continue,
            }
            self.engine.close_lane(lane);
            watermark += 1;
        }
        watermark
    }

    /// Feeds the slice that [`Node::poll_spilled_batch`] has asked for.
    pub fn catch_up(&mut self, now: Timestamp) {
        self.move_to(now);
        self.review_policies();
        let Some((_, _, lane)) = self.overload.next_slice(now) else { return };
        let lag = &self.overload.lags[&lane];
        let Some((&id, _)) = lag.behind.iter().min_by_key(|(_, behind)| behind.since) else { return };
        let count = self.feed(lane, id, Pace::size(lag.rate).min(self.overload.budget.spilled_batch_size()));
        self.overload.lags.get_mut(&lane).into_iter().for_each(|lag| lag.pace.spend(now, count, lag.rate));
    }

    fn feed(&mut self, lane: Lane, id: ServiceId, size: usize) -> usize {
        let (overload, log) = (&mut self.overload, &self.sources[id.index()].log);
        let (readings, until) = slice(log, overload.fed(lane, id), size);
        let stream = &mut overload.streams[id.index()];
        let (mut valve, mut evaluated) = (stream.valves.iter_mut().find(|valve| valve.lane == lane), 0);
        for reading in &readings {
            if let Some(valve) = &mut valve
                && valve.sheds(&mut overload.shedders[valve.shedder], self.now, &reading.values, true)
            {
                valve.flow.shed_alone += 1;
            } else {
                self.engine.handle_reading_in(lane, id, reading);
                evaluated += 1;
            }
        }
        overload.budget.spend(self.now, f64::from(evaluated) / stream.policy.requests.max(1) as f64);
        let (left, Some(lag)) = (count_after(log, until), overload.lags.get_mut(&lane)) else { return 0 };
        if let Some(behind) = lag.behind.remove(&id).filter(|_| left > 0) {
            let waited = (self.now - behind.since).0 as f64 * left as f64 / behind.readings.max(left) as f64;
            lag.behind
                .insert(id, Behind { fed: until, since: self.now - Duration(waited as i64), readings: left });
        }
        // A lane that is no longer needed is given up.
        overload.is_stale |= lag.behind.is_empty() && stream.lagging.contains(&(lane, false));
        overload.wakes = self.now;
        readings.len()
    }
}
