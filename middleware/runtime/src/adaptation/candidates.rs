//! Finds the services that an instance could use, and how much of their history it needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use eventloom_engine::Lookback;
use eventloom_model::{Clear, Duration, ServiceId};
use eventloom_planner::{Brief, Choices};

use crate::clearing::owner;
use crate::context::Context;
use crate::instances::Instance;
use crate::instances::fan_out::Hop;
use crate::sources::ballots::LONGEST_EXCURSION;
use crate::sources::log::Retention;
use crate::sources::source::Source;

pub(crate) fn find_candidates(cx: &mut Context, id: usize) {
    find_candidates_for(cx, id, &cx.instances[id].plan.brief.clone());
}

/// Finds the services that an instance could use for a brief, and how much of their past it needs.
pub(super) fn find_candidates_for(cx: &mut Context, id: usize, brief: &Arc<Brief>) {
    let instance = &mut cx.instances[id];
    let before = std::mem::replace(&mut instance.candidates, Choices::candidates(&cx.catalog, brief));
    cx.usage.replace_candidates(id, &before, &instance.candidates);
    let lifetimes = instance.candidates.iter().filter_map(|service| cx.sources[*service].expected_lifetime());
    // One period more, since a silence in recorded data shows only with a stand-in's next reading.
    instance.silence = lifetimes.map(|lifetime| lifetime.limit + lifetime.period).max().unwrap_or_default();
    let request = cx.requests.get(&instance.request).map(|running| &running.request);
    instance.breaks_ties = owner(&instance.request).is_some()
        || request.is_some_and(|request| matches!(request.clear, Some(Clear::When(_))));
    let patience = instance.candidates.iter().filter_map(|id| cx.sources[*id].patience());
    instance.silence = patience.fold(instance.silence, Duration::max);
    // With no store to read from, memory must reach back to where an outvoted member began to diverge, or to the
    // first pair of a calibration.
    let has_votes = || brief.signals().any(|signal| cx.catalog.feeds(signal).nth(1).is_some());
    let periods = instance.candidates.iter().filter_map(|service| cx.sources[*service].expected_lifetime());
    let excursion = periods.map(|lifetime| lifetime.period * LONGEST_EXCURSION as i64).max();
    instance.excursion = excursion.filter(|_| !cx.settings.has_history && has_votes()).unwrap_or_default();
    instance.horizon = instance.silence + instance.excursion + Retention::least(&cx.settings).lateness;
    instance.retention = instance.horizon.max(instance.silence + cx.settings.lateness);
    instance.lookback = Lookback::of(&brief.pattern);
    cx.instances.set_hop(id, Hop::of(&brief.pattern));
    cx.instances[id].columns = typed_columns(cx, brief);
    cx.instances.set_breadth(id, brief.breadth());
    for service in &cx.instances[id].candidates {
        impose_needs(&cx.instances[id], *service, &mut cx.sources[*service]);
    }
}

/// Sets a candidate's log retention and column types to what an instance needs.
pub(crate) fn impose_needs(instance: &Instance, service: ServiceId, source: &mut Source) {
    source.need(Lookback {
        time: instance.lookback.time + instance.silence + instance.excursion,
        ..instance.lookback
    });
    if instance.breaks_ties {
        source.need_order();
    }
    let first = instance.columns.partition_point(|(other, ..)| *other < service);
    for &(_, column, as_numbers) in instance.columns[first..].iter().take_while(|(own, ..)| *own == service) {
        source.need_column(column, as_numbers);
    }
}

/// Extends a log's retention so that an instance's earlier patterns can evaluate late readings.
pub(crate) fn impose_former_needs(instance: &Instance, service: ServiceId, source: &mut Source) {
    let former = instance.epochs.iter().take_while(|epoch| epoch.from < instance.edited);
    for epoch in former.filter(|epoch| epoch.reads(service)) {
        source.need(Lookback { time: epoch.lookback.time + instance.silence, ..epoch.lookback });
    }
}

/// The columns that a brief calculates with (true) or compares with text (false). Sorted.
fn typed_columns(cx: &Context, brief: &Brief) -> Vec<(ServiceId, usize, bool)> {
    let uses: BTreeSet<_> =
        brief.pattern.conditions().into_iter().flat_map(|one| one.typed_signals()).collect();
    let feeds =
        uses.into_iter().flat_map(|(signal, numbers)| cx.catalog.feeds(signal).map(move |f| (f, numbers)));
    let feeds = feeds.filter(|(feed, _)| feed.through.is_none());
    let mut columns: Vec<_> = feeds.map(|(feed, numbers)| (feed.service, feed.column, numbers)).collect();
    columns.sort_unstable();
    columns
}
