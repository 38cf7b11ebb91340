//! Deferral for one request, on a stream that others need at once.
//!
//! The readings are taken and logged as usual, but the request's lane is closed to them. It is fed
//! from the log later, a slice at a time. So it can lag only as far as the log reaches.

use eventloom_engine::Lane;
use eventloom_model::{Duration, Priority, Reading, ServiceId, Timestamp, Value};

use super::budget::Budget;
use super::policy::Policies;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::evaluation::watermark::hold_readers;
use crate::holds::lags::{Behind, Lag};
use crate::holds::queue::RateLimiter;
use crate::sources::log::Log;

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

/// When a slice is next due, and for which lane.
pub(super) fn next_slice(
    cx: &Context,
    budget: &Budget,
    now: Timestamp,
) -> Option<(Timestamp, Priority, Lane)> {
    let lagging = cx.lags.lagging();
    let turn = |(lane, lag): (&Lane, &Lag)| {
        let when = lag.pace.next(now, lag.rate).max(now + budget.wait_for_spilled_batch(now, lag.priority));
        (when, lag.priority, *lane, lag.pace.last())
    };
    let next = lagging
        .map(turn)
        .min_by_key(|(when, priority, _, last)| (*when, std::cmp::Reverse(*priority), *last));
    next.map(|(when, priority, lane, _)| (when, priority, lane))
}

/// Closes the lanes that are to get this reading later. Returns their number.
pub(super) fn close_lagging_lanes(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    budget: &mut Budget,
    policies: &mut Policies,
    id: ServiceId,
    time: Timestamp,
) -> usize {
    let (mut closed, source) = (0, &cx.sources[id]);
    let (last, quota) = (source.log().last(), source.retention().most / 2);
    for position in 0..policies.streams[id.index()].lagging.len() {
        let (lane, may_begin) = policies.streams[id.index()].lagging[position];
        let is_full = |one: &Behind| one.readings >= quota || (time - one.fed) * 2 > cx.settings.cached();
        let is_full = cx.lags.behind(lane, id).is_some_and(is_full);
        if is_full {
            feed(cx, evaluator, budget, policies, lane, id, 16);
        }
        let Some(lag) = cx.lags.get_mut(lane) else { continue };
        let gives_way = may_begin && (lag.rate.is_some() || budget.is_tight(lag.priority));
        match lag.behind.get_mut(&id) {
            Some(behind) if time > behind.fed => behind.readings += 1,
            None if gives_way && time > last => {
                lag.behind.insert(id, Behind { fed: time.previous(), since: cx.now, readings: 1 });
                hold_readers(cx, [id].into_iter());
            }
            _ => continue,
        }
        evaluator.engine_mut().close_lane(lane);
        closed += 1;
    }
    closed
}

/// Feeds the slice that is due.
pub(super) fn feed_next_slice(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    budget: &mut Budget,
    policies: &mut Policies,
    now: Timestamp,
) {
    let Some((_, _, lane)) = next_slice(cx, budget, now) else { return };
    let Some(lag) = cx.lags.get(lane) else { return };
    let Some((&id, _)) = lag.behind.iter().min_by_key(|(_, behind)| behind.since) else { return };
    let count = feed(
        cx,
        evaluator,
        budget,
        policies,
        lane,
        id,
        RateLimiter::size(lag.rate).min(budget.spilled_batch_size()),
    );
    cx.lags.get_mut(lane).into_iter().for_each(|lag| lag.pace.spend(now, count, lag.rate));
}

fn feed(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    budget: &mut Budget,
    policies: &mut Policies,
    lane: Lane,
    id: ServiceId,
    size: usize,
) -> usize {
    let log = cx.sources[id].log();
    let (readings, until) = slice(log, cx.lags.fed(lane, id), size);
    let stream = &mut policies.streams[id.index()];
    let (mut valve, mut evaluated) = (stream.valves.iter_mut().find(|valve| valve.lane == lane), 0);
    for reading in &readings {
        if let Some(valve) = &mut valve
            && valve.sheds(&mut policies.shedders[valve.shedder], cx.now, &reading.values, true)
        {
            valve.flow.shed_alone += 1;
        } else {
            evaluator.engine_mut().handle_reading_in(lane, id, reading);
            evaluated += 1;
        }
    }
    budget.spend(cx.now, f64::from(evaluated) / stream.policy.requests.max(1) as f64);
    let (left, Some(lag)) = (count_after(log, until), cx.lags.get_mut(lane)) else { return 0 };
    if let Some(behind) = lag.behind.remove(&id).filter(|_| left > 0) {
        let waited = (cx.now - behind.since).0 as f64 * left as f64 / behind.readings.max(left) as f64;
        lag.behind.insert(id, Behind { fed: until, since: cx.now - Duration(waited as i64), readings: left });
    }
    // A lane that is no longer needed is dropped.
    policies.is_stale |= lag.behind.is_empty() && stream.lagging.contains(&(lane, false));
    cx.awaited.request_review(cx.now);
    readings.len()
}
