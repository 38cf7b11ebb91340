//! Filling a member's lost readings from its stand-ins.
//!
//! Only the rule by which a gap is filled is stored. Whenever a feed's past is read, the fills are worked out from the
//! logs, so a late reading, a restart and a correction all give the same result.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use eventloom_model::{Duration, Feed, Metric, Name, Reading, ServiceId, Strategy, Timestamp, Value};
use eventloom_planner::Catalog;
use itertools::Itertools;

use super::lateness::note_refilled;
use super::recall::{Sources, converted};
use crate::context::Context;
use crate::instances::Epoch;
use crate::instances::epoch::counts_blocks;
use crate::sources::SourceTable;
use crate::sources::compared::{Fill, FillRule};
use crate::sources::comparer::MOST_CONSIDERED;
use crate::sources::pairing::longer_period;

/// The most stand-ins tried for a gap. What one has lost too is filled from the next.
const MOST_FILLERS: usize = 3;

/// The times of the readings before and after it.
type Gap = (Timestamp, Timestamp);

/// How the gaps of one feed are filled.
#[derive(Clone)]
pub(crate) struct Filling {
    /// Oldest first. The first is from the beginning of time.
    rules: Vec<Rule>,
    /// The time of the feed's latest reading. An excerpt of its log may end in a gap before that.
    latest: Option<Timestamp>,
}

/// For the gaps that begin at a time or later.
#[derive(Clone)]
struct Rule {
    from: Timestamp,
    period: Option<Duration>,
    /// In order of preference.
    stand_ins: Vec<Feed>,
}

fn is_gap(period: Duration, after: Timestamp, before: Timestamp) -> bool {
    after != Timestamp::MIN && (before - after) * 2 > period * 3
}

/// Whether a feed can fill gaps. A slower reference cannot, as its readings are means, and nor can an uncalibrated one.
fn can_fill(catalog: &Catalog, sources: &SourceTable, period: Option<Duration>, other: &Feed) -> bool {
    if catalog.is_reference(other.service) {
        longer_period(period, sources[other.service].period(other.column)).is_none()
    } else {
        !catalog.is_uncalibrated_for(&other.signal, other.service, other.column)
    }
}

impl Filling {
    /// A feed's fill rules. None if it has never had a period or has no stand-in. A fill would also move the bounds of
    /// blocks.
    pub fn of(
        catalog: &Catalog,
        sources: &SourceTable,
        former: &[Feed],
        epoch: &Epoch,
        feed: &Feed,
    ) -> Option<Self> {
        let (source, brief) = (&sources[feed.service], &epoch.brief);
        let (declared, stored) = (source.health().period, source.fill_rules(feed.column));
        if (declared.is_none() && stored.is_empty())
            || brief.strategy == Strategy::Never
            || counts_blocks(&brief.pattern)
        {
            return None;
        }
        let name = |other: &Feed| catalog.entry(other.service).id.clone();
        let removed = former
            .iter()
            .filter(|other| other.signal == feed.signal && sources[other.service].mark().is_some());
        let others = catalog.feeds(&feed.signal).take(MOST_CONSIDERED).chain(removed.cloned());
        let others: Vec<_> = others.filter(|other| name(other) != name(feed)).sorted_by_key(name).collect();
        let rule = |from, measured: Option<Duration>, ranked: &[Name]| {
            let period = declared.or(measured);
            let fit = others.iter().filter(|other| can_fill(catalog, sources, period, other));
            let names = ranked.iter().cloned().chain(fit.clone().map(name)).unique();
            let named = |wanted: Name| fit.clone().filter(move |other| name(other) == wanted);
            let chosen = names.filter(|wanted| named(wanted.clone()).next().is_some()).take(MOST_FILLERS);
            Rule { from, period, stand_ins: chosen.flat_map(named).cloned().collect() }
        };
        let later = stored.iter().map(|one| rule(one.from, one.period, &one.stand_ins));
        (!others.is_empty()).then(|| Self {
            latest: source.log().columns[feed.column].last(),
            rules: [rule(Timestamp::MIN, None, &[])].into_iter().chain(later).collect(),
        })
    }

    /// The stand-ins of all rules, possibly with duplicates.
    pub fn stand_ins(&self) -> impl Iterator<Item = &Feed> {
        self.rules.iter().flat_map(|rule| &rule.stand_ins)
    }

    fn rule(&self, after: Timestamp) -> &Rule {
        &self.rules[self.rules.partition_point(|rule| rule.from <= after) - 1]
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
            let mut feeds = [feed].into_iter().chain(self.stand_ins());
            !feeds.any(|one| {
                one.service == *service && sources[one.service].is_outvoted_at(one.column, reading.time)
            })
        });
        let mut fills = Vec::new();
        let times = [earlier].into_iter().chain(readings.iter().map(|(_, reading)| reading.time));
        // A member that is just back has had no reading since those that do not count.
        let is_cut = last > readings.last().map(|(_, reading)| reading.time);
        let end = last.filter(|_| is_cut).and_then(|last| Some(last + self.rule(last).period?));
        let end = self.latest.filter(|latest| Some(*latest) > last).or(end);
        for (after, before) in times.chain(end).tuple_windows() {
            self.rule(after).fill(sources, (after, before), &mut fills);
        }
        if !fills.is_empty() {
            readings.extend(fills.into_iter().filter(|(_, reading)| reading.time >= since));
            readings.sort_by_key(|(_, reading)| reading.time);
        }
    }
}

impl Rule {
    /// Adds, oldest first, what the stand-ins have between two readings.
    fn fill(&self, sources: &impl Sources, gap: Gap, fills: &mut Vec<(ServiceId, Reading)>) {
        if let Some(period) = self.period {
            fill_from(sources, &self.stand_ins, period, gap, fills);
        }
    }
}

fn fill_from(
    sources: &impl Sources,
    stand_ins: &[Feed],
    period: Duration,
    (after, before): Gap,
    fills: &mut Vec<(ServiceId, Reading)>,
) {
    let Some((best, rest)) = stand_ins.split_first().filter(|_| is_gap(period, after, before)) else {
        return;
    };
    let (source, half, mut last) = (&sources[best.service], Duration(period.0 / 2), after);
    let theirs = source.log().columns[best.column].between((after + half).next()..(before - half).next());
    for entry in theirs.filter(|(time, _)| !source.is_outvoted_at(best.column, *time)) {
        fill_from(sources, rest, period, (last, entry.0), fills);
        fills.push(converted(best, entry));
        last = entry.0;
    }
    fill_from(sources, rest, period, (last, before), fills);
}

/// Brings the fills up to date with a reading that is about to be logged.
pub(crate) fn note_reading(cx: &mut Context, id: ServiceId, reading: &Reading) {
    let time = reading.time;
    for column in reading.values.iter().positions(Value::is_known) {
        let source = &cx.sources[id];
        let Some(series) = source.log().columns.get(column) else { continue };
        // The rule in force may have a period that has lapsed since.
        let periods = [source.period(column), source.fill_rules(column).back().and_then(|rule| rule.period)];
        match series.last() {
            Some(last) if periods.into_iter().flatten().any(|period| is_gap(period, last, time)) => {
                choose_rule(cx, (id, column), last);
                close_gap(cx, (id, column), (last, time))
            }
            Some(last) if time < last => refill(cx, (id, column), (id, time)),
            _ => {}
        }
    }
    for place in 0..cx.usage.stands_in_for(id).len() {
        let member = cx.usage.stands_in_for(id)[place];
        if time < cx.sources[member].latest() {
            (0..cx.sources[member].log().columns.len())
                .for_each(|column| refill(cx, (member, column), (id, time)));
        }
    }
}

/// Decides how the gaps from a time on are filled: by the present period, and from the most accurate that can serve.
fn choose_rule(cx: &mut Context, (id, column): (ServiceId, usize), from: Timestamp) {
    let Context { catalog, sources, .. } = &*cx;
    let period = sources[id].period(column);
    let rank = |other: &Feed| {
        let accuracy = catalog.quality(other.service)[Metric::Accuracy].to_bits();
        Reverse((
            catalog.can_serve(other.service, Some(other.column)),
            catalog.is_reference(other.service),
            accuracy,
        ))
    };
    let others = catalog.equivalents(id, column).into_iter().take(MOST_CONSIDERED);
    let ranked = others.filter(|other| can_fill(catalog, sources, period, other)).sorted_by_key(rank);
    let stand_ins = ranked.take(MOST_FILLERS).map(|other| catalog.entry(other.service).id.clone()).collect();
    if cx.sources[id].add_fill_rule(column, FillRule { from, period, stand_ins }) {
        cx.stale.sources.insert(id);
    }
}

/// The instances that fill a column's gaps at some of these times, each with its filling and the times that apply to
/// it.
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
            let since = if epoch.lookback.readings > 0 {
                Timestamp::MIN
            } else {
                epoch.lookback.since(stretch.start)
            };
            let own = since.max(*times.start())..=stretch.end.previous().min(*times.end());
            let feeds = epoch
                .circuit
                .leading_feeds()
                .into_iter()
                .filter(|feed| (feed.service, feed.column) == (id, column));
            let fillings = feeds
                .dedup()
                .filter_map(|feed| Filling::of(&cx.catalog, &cx.sources, &instance.former, epoch, feed));
            found.extend(fillings.filter(|_| !own.is_empty()).map(|filling| (reader, filling, own.clone())));
        }
    }
    found
}

/// Makes the readers of a member evaluate the fills for a gap that has just ended.
fn close_gap(cx: &mut Context, (id, column): (ServiceId, usize), gap: Gap) {
    let mut is_recorded = false;
    for (reader, filling, times) in fillers(cx, (id, column), gap.0..=gap.1) {
        let mut fills = Vec::new();
        let rule = filling.rule(gap.0);
        rule.fill(&cx.sources, gap, &mut fills);
        fills.retain(|(_, reading)| times.contains(&reading.time));
        let Some((_, first)) = fills.first() else { continue };
        cx.instances[reader].rewind_to(first.time);
        cx.make_ready(reader);
        for feed in rule.stand_ins.iter().filter(|feed| fills.iter().any(|fill| fill.0 == feed.service)) {
            remember_filler(cx, reader, feed);
        }
        for run in fills.chunk_by(|a, b| a.0 == b.0).filter(|_| !is_recorded) {
            let (first, last, service) =
                (run[0].1.time, run[run.len() - 1].1.time, cx.catalog.entry(run[0].0).id.clone());
            cx.sources[id].add_fill(column, Fill { first, last, service, readings: run.len() as u32 });
            cx.stale.sources.insert(id);
        }
        is_recorded = true;
    }
}

/// Handles a late reading of a member or of its stand-in. If it lies in a gap, the fills around it may have changed.
fn refill(cx: &mut Context, (id, column): (ServiceId, usize), (sender, time): (ServiceId, Timestamp)) {
    let source = &cx.sources[id];
    let (series, Some(period)) = (&source.log().columns[column], source.period(column)) else { return };
    let Some(&(before, _)) = series.first_from(time) else { return };
    // Where memory does not reach, there may have been a gap.
    let after = if time > series.dropped.1 { series.last_before(time) } else { time - period * 2 };
    if before == time || !is_gap(period, after, before) {
        return;
    }
    let near = (time - period * 2).max(after.next())..=(time + period * 2).min(before.previous());
    let (half, mut is_recorded) = (Duration(period.0 / 2), false);
    for (reader, filling, times) in fillers(cx, (id, column), near) {
        let stand_ins = &filling.rule(after).stand_ins;
        let has_filled =
            |feed: &Feed| cx.sources[feed.service].log().columns[feed.column].nearest(time, half).is_some();
        let is_new = after + half < time
            && time <= before - half
            && times.contains(&time)
            && !stand_ins.iter().any(has_filled);
        if let Some(feed) = stand_ins.iter().find(|feed| is_new && feed.service == sender) {
            remember_filler(cx, reader, feed);
            if !std::mem::replace(&mut is_recorded, true) {
                let service = cx.catalog.entry(sender).id.clone();
                cx.sources[id].add_fill(column, Fill { first: time, last: time, service, readings: 1 });
                cx.stale.sources.insert(id);
            }
        }
        note_refilled(cx, reader, id, times);
    }
}

/// Keeps a stand-in's readings available to an instance even if the stand-in is removed.
fn remember_filler(cx: &mut Context, id: usize, feed: &Feed) {
    if cx.instances[id].remember_filler(feed) {
        cx.usage.remember_feeds(std::slice::from_ref(feed));
        cx.stale.instances.insert(id);
    }
}
