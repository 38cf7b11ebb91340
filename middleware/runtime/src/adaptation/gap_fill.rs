//! Gap fill: covers the ranges of event time in which a plan's source was unavailable.
//!
//! A failure is detected only later, and the plan may have changed in between for another reason. Also, a newly added
//! complex service has not sent the events with which our matches began. Such a range is evaluated on simple services,
//! whatever the plan.

use std::collections::BTreeSet;
use std::ops::Range;

use eventloom_model::{ServiceId, Strategy, Timestamp};
use eventloom_planner::Plan;

use crate::context::Context;
use crate::evaluation::readers::{start_reading, stop_reading};
use crate::instances::Epoch;
use crate::sources::source::Source;

/// The sources of an epoch that can no longer serve, each with the time of its last good reading.
pub(crate) fn failures(cx: &Context, epoch: &Epoch) -> Vec<(ServiceId, Timestamp)> {
    let log = |service: ServiceId| cx.sources[service].log();
    let away = epoch.sources.iter().filter(|service| !cx.catalog.can_serve(**service, None));
    let feeds = epoch.circuit.feeds();
    let outvoted =
        feeds.iter().filter(|feed| cx.catalog.is_outvoted_for(&feed.signal, feed.service, feed.column));
    let outvoted = outvoted.filter_map(|feed| {
        Some((
            feed.service,
            cx.sources[feed.service].adjustments(feed.column).outvotes.back()?.times.start.previous(),
        ))
    });
    let faulty = (feeds.iter())
        .filter(|feed| cx.catalog.entry(feed.service).faulty[feed.column])
        .map(|feed| (feed.service, log(feed.service).columns[feed.column].last_before(Timestamp::MAX)));
    let last = |id: ServiceId| {
        // A worker's warm-up may have restored none of its readings.
        let answered = cx.sources[id].answered().max(log(id).whole_since(0).previous());
        answered.max(cx.awaited.newest_deferred(id))
    };
    away.map(|service| (*service, last(*service))).chain(faulty).chain(outvoted).collect()
}

/// Assigns each time range that its own circuit cannot cover to a circuit of simple services. True if there was any.
pub(super) fn fill_gaps(cx: &mut Context, id: usize) -> bool {
    let (mut index, mut has_filled) = (0, false);
    let is_fit = |source: &Source| source.latest() != Timestamp::MIN || source.health().period.is_some();
    while index < cx.instances[id].epochs.len() {
        let instance = &cx.instances[id];
        let (epoch, whole) = (&instance.epochs[index], instance.stretch(index));
        let cover = first_hole(cx, id, index).and_then(|hole| {
            let plan = Plan::plain(&cx.catalog, &epoch.brief, &epoch.sources, |s| is_fit(&cx.sources[s]))?;
            Some((Epoch::new(hole.start, epoch.number, epoch.request.clone(), &plan), hole.end))
        });
        let Some((cover, end)) = cover else {
            index += 1;
            continue;
        };
        let instance = &mut cx.instances[id];
        let Some(old) = instance.epochs.remove(index) else { break };
        if index <= instance.active {
            instance.active = index;
            instance.reopen_at(cover.from);
        }
        if cover.from <= instance.evaluated {
            instance.rewind_to(cover.from);
        }
        let sources: BTreeSet<_> = old.sources.iter().copied().collect();
        let before = (whole.start < cover.from).then(|| old.clone());
        let after = (end < whole.end).then_some(Epoch { from: end, ..old });
        start_reading(cx, id, &cover.sources);
        for epoch in before.into_iter().chain([cover]) {
            cx.instances[id].epochs.insert(index, epoch);
            index += 1;
        }
        after.into_iter().for_each(|epoch| cx.instances[id].epochs.insert(index, epoch));
        stop_reading(cx, id, sources);
        has_filled = true;
    }
    has_filled
}

fn first_hole(cx: &Context, id: usize, index: usize) -> Option<Range<Timestamp>> {
    let instance = &cx.instances[id];
    let (epoch, whole) = (&instance.epochs[index], instance.stretch(index));
    if epoch.brief.strategy == Strategy::Never {
        return None;
    }
    // A failure in the present plan is for the adaptation to deal with.
    let failures = if whole.end == Timestamp::MAX { Vec::new() } else { failures(cx, epoch) };
    let mut holes: Vec<_> = failures.into_iter().map(|(_, last)| last.next()..whole.end).collect();
    for source in epoch.sources.iter().map(|service| &cx.sources[*service]) {
        let absences =
            source.absences().iter().filter(|away| source.is_complex() && away.end > instance.born);
        holes.extend(absences.map(|away| away.start..(away.end + epoch.lookback.time).next()));
    }
    let oldest = whole.start.max(instance.watermark - instance.horizon);
    let within = holes.into_iter().map(|hole| hole.start.max(whole.start)..hole.end.min(whole.end));
    within.filter(|hole| hole.start.max(oldest) < hole.end).min_by_key(|hole| hole.start)
}
