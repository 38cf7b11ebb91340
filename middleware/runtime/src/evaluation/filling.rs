//! Filling a member's lost readings from its stand-ins.
//!
//! A fill is not logged. Whenever a feed's past is read, it is worked out from the logs, so a late reading, a restart
//! and a correction all come to the same.

use std::ops::RangeInclusive;

use eventloom_model::{Duration, Feed, Metric, Reading, ServiceId, Strategy, Timestamp, Value};
use eventloom_planner::Catalog;
use itertools::Itertools;

use super::lateness::note_refilled;
use super::recall::{Sources, converted};
use crate::context::Context;
use crate::instances::Epoch;
use crate::instances::epoch::counts_blocks;
use crate::sources::SourceTable;
use crate::sources::compared::Fill;
use crate::sources::comparer::MOST_CONSIDERED;
use crate::sources::pairing::longer_period;

/// What one stand-in has lost too is filled from the next, up to so many.
const MOST_FILLERS: usize = 3;

/// How the gaps of one feed are filled.
#[derive(Clone)]
pub(crate) struct Filling {
    period: Duration,
    /// The most accurate first.
    pub stand_ins: Vec<Feed>,
}

fn is_gap(period: Duration, after: Timestamp, before: Timestamp) -> bool {
    after != Timestamp::MIN && (before - after) * 2 > period * 3
}

impl Filling {
    /// None if the feed has no period or no stand-in. A fill would also move the bounds of blocks.
    pub fn of(catalog: &Catalog, sources: &SourceTable, epoch: &Epoch, feed: &Feed) -> Option<Self> {
        let period = sources[feed.service].period(feed.column)?;
        let is_fit = |other: &Feed| {
            let is_mean =
                || longer_period(Some(period), sources[other.service].period(other.column)).is_some();
            other.service != feed.service && !(catalog.is_reference(other.service) && is_mean())
        };
        let accuracy = |other: &Feed| {
            if catalog.is_reference(other.service) {
                f64::MAX
            } else {
                catalog.quality(other.service)[Metric::Accuracy]
            }
        };
        let others = catalog.feeds(&feed.signal).take(MOST_CONSIDERED).filter(is_fit);
        let stand_ins: Vec<_> =
            others.sorted_by(|a, b| accuracy(b).total_cmp(&accuracy(a))).take(MOST_FILLERS).collect();
        let fills = !stand_ins.is_empty()
            && epoch.brief.strategy != Strategy::Never
            && !counts_blocks(&epoch.brief.pattern);
        fills.then_some(Self { period, stand_ins })
    }

    /// Fills the gaps between sorted readings, and the one before them. `earlier` is the time of the reading before
    /// that. No fill is from before `since`. Readings of a time in which their service was outvoted are replaced too.
    pub fn fill(
        &self,
        sources: &impl Sources,
        feed: &Feed,
        (earlier, since): (Timestamp, Timestamp),
        readings: &mut Vec<(ServiceId, Reading)>,
    ) {
        let last = readings.last().map(|(_, reading)| reading.time);
        readings.retain(|(service, reading)| {
            let mut feeds = [feed].into_iter().chain(&self.stand_ins);
            !feeds.any(|one| {
                one.service == *service && sources[one.service].is_outvoted_at(one.column, reading.time)
            })
        });
        let mut fills = Vec::new();
        let times = [earlier].into_iter().chain(readings.iter().map(|(_, reading)| reading.time));
        // A member that is just back has had no reading since those that do not count.
        let is_cut = last > readings.last().map(|(_, reading)| reading.time);
        let end = last.filter(|_| is_cut).map(|last| last + self.period);
        for (after, before) in times.chain(end).tuple_windows() {
            self.between(sources, &self.stand_ins, (after, before), &mut fills);
        }
        if !fills.is_empty() {
            readings.extend(fills.into_iter().filter(|(_, reading)| reading.time >= since));
            readings.sort_by_key(|(_, reading)| reading.time);
        }
    }

    /// Adds, oldest first, what these stand-ins have between two readings.
    fn between(
        &self,
        sources: &impl Sources,
        stand_ins: &[Feed],
        (after, before): (Timestamp, Timestamp),
        fills: &mut Vec<(ServiceId, Reading)>,
    ) {
        let Some((best, rest)) = stand_ins.split_first().filter(|_| is_gap(self.period, after, before))
        else {
            return;
        };
        let (source, half, mut last) = (&sources[best.service], Duration(self.period.0 / 2), after);
        let theirs = source.log().columns[best.column].between((after + half).next()..(before - half).next());
        for entry in theirs.filter(|(time, _)| !source.is_outvoted_at(best.column, *time)) {
            self.between(sources, rest, (last, entry.0), fills);
            fills.push(converted(best, entry));
            last = entry.0;
        }
        self.between(sources, rest, (last, before), fills);
    }
}

/// Brings the fills up to date with a reading that is about to be logged.
pub(crate) fn note_reading(cx: &mut Context, id: ServiceId, reading: &Reading) {
    let time = reading.time;
    for column in reading.values.iter().positions(Value::is_known) {
        let source = &cx.sources[id];
        let Some((series, period)) = source.log().columns.get(column).zip(source.period(column)) else {
            continue;
        };
        match series.last() {
            Some(last) if last <= time && is_gap(period, last, time) => {
                close_gap(cx, (id, column), (last, time))
            }
            Some(last) if time < last => refill(cx, (id, column), time),
            _ => {}
        }
    }
    for place in 0..cx.usage.stands_in_for(id).len() {
        let member = cx.usage.stands_in_for(id)[place];
        if time < cx.sources[member].latest() {
            (0..cx.sources[member].log().columns.len()).for_each(|column| refill(cx, (member, column), time));
        }
    }
}

/// The instances that fill a column's gaps at some of these times, each with how and with the times that are its.
fn fillers(
    cx: &Context,
    (id, column): (ServiceId, usize),
    times: RangeInclusive<Timestamp>,
) -> Vec<(usize, Filling, RangeInclusive<Timestamp>)> {
    let mut found = Vec::new();
    for &reader in cx.usage.readers(id) {
        let instance = &cx.instances[reader];
        for index in instance.epoch_at(*times.start())..instance.epochs.len() {
            let (epoch, stretch) = (&instance.epochs[index], instance.stretch(index));
            let own = epoch.lookback.since(stretch.start).max(*times.start())
                ..=stretch.end.previous().min(*times.end());
            let feeds = epoch
                .circuit
                .leading_feeds()
                .into_iter()
                .filter(|feed| (feed.service, feed.column) == (id, column));
            let fillings =
                feeds.dedup().filter_map(|feed| Filling::of(&cx.catalog, &cx.sources, epoch, feed));
            found.extend(fillings.filter(|_| !own.is_empty()).map(|filling| (reader, filling, own.clone())));
        }
    }
    found
}

/// Has the readers of a member evaluate the fills for a gap that has just ended.
fn close_gap(cx: &mut Context, (id, column): (ServiceId, usize), gap: (Timestamp, Timestamp)) {
    let mut is_recorded = false;
    for (reader, filling, times) in fillers(cx, (id, column), gap.0..=gap.1) {
        let mut fills = Vec::new();
        filling.between(&cx.sources, &filling.stand_ins, gap, &mut fills);
        fills.retain(|(_, reading)| times.contains(&reading.time));
        let Some((_, first)) = fills.first() else { continue };
        cx.instances[reader].rewind_to(first.time);
        cx.make_ready(reader);
        for run in fills.chunk_by(|a, b| a.0 == b.0).filter(|_| !is_recorded) {
            let (first, last, service) =
                (run[0].1.time, run[run.len() - 1].1.time, cx.catalog.entry(run[0].0).id.clone());
            cx.sources[id].add_fill(column, Fill { first, last, service, readings: run.len() as u32 });
            cx.stale.sources.insert(id);
        }
        is_recorded = true;
    }
}

/// For a late reading of a member or of its stand-in. If it lies in a gap, the fills around it may be others now.
fn refill(cx: &mut Context, (id, column): (ServiceId, usize), time: Timestamp) {
    let source = &cx.sources[id];
    let (series, Some(period)) = (&source.log().columns[column], source.period(column)) else { return };
    let Some((before, _)) = series.first_from(time) else { return };
    // Where memory does not reach, there may have been a gap.
    let after = if time > series.dropped.1 { series.last_before(time) } else { time - period * 2 };
    if *before == time || !is_gap(period, after, *before) {
        return;
    }
    let near = (time - period * 2).max(after.next())..=(time + period * 2).min(before.previous());
    for (reader, _, times) in fillers(cx, (id, column), near) {
        note_refilled(cx, reader, id, times);
    }
}
