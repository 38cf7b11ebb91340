//! Finds the instances and instants that a late reading affects.

use eventloom_model::{Feed, ServiceId, Strategy, Timestamp};

use super::lapses::bridged_from;
use super::namesakes::has_read_namesake;
use super::readers::pin_sources;
use crate::context::Context;
use crate::instances::spans::Span;
use crate::instances::{Epoch, at_key};
use crate::output::NoticeKind;

/// Notes a reading for an instance that has evaluated its instant, or whose open circuit has it only by proxy.
pub(super) fn note_late(cx: &mut Context, id: usize, service: ServiceId, time: Timestamp) {
    let (instance, source) = (&cx.instances[id], &cx.sources[service]);
    let (first_epoch, evaluated) = (instance.epoch_at(time), instance.evaluated);
    let is_namesake = has_read_namesake(&cx.catalog, instance, service, time);
    let stands_in = |feed: &&Feed| {
        let formers =
            instance.former.iter().filter(|other| other.signal == feed.signal).map(|other| other.service);
        cx.catalog.feeds(&feed.signal).map(|other| other.service).chain(formers).any(|other| other == service)
    };
    let is_pieced = |epoch: &Epoch| {
        let was_away = |other: &ServiceId| *other != service && cx.sources[*other].was_away(time..=time);
        epoch.brief.strategy != Strategy::Never
            && epoch.sources.iter().any(was_away)
            && epoch.circuit.feeds().into_iter().filter(stands_in).any(|feed| was_away(&feed.service))
    };
    let (mut last, mut is_by_proxy, mut is_instantaneous) = (None, false, true);
    for index in first_epoch..instance.epochs.len() {
        let (epoch, stretch) = (&instance.epochs[index], instance.stretch(index));
        let is_read = epoch.reads(service);
        let reach = if epoch.is_instantaneous { time } else { epoch.reach(source.log(), time) }
            .min(stretch.end.previous());
        let is_inherited = epoch.reports_changes() && instance.epochs[first_epoch].reads(service);
        if (is_read || is_namesake || is_inherited || is_pieced(epoch)) && reach >= stretch.start {
            (last, is_by_proxy) = (Some(reach), is_by_proxy || !is_read);
            is_instantaneous &= epoch.is_instantaneous;
        }
    }
    if Some(time) < instance.unknown_before && time <= evaluated {
        report_unknown_plans(cx, id, time);
    }
    let Some(last) = last else { return };
    // It shortens a hole, and so takes the place of the stand-ins' readings since the one before it.
    let source = &cx.sources[service];
    let first =
        if source.was_away(time..=time) { source.log().last_before(time).next().min(time) } else { time };
    let first = bridged_from(cx, &cx.instances[id].epochs[first_epoch], service, time)
        .map_or(first, |from| from.min(first));
    let instance = &mut cx.instances[id];
    let epoch = &instance.epochs[instance.active];
    let first = if is_instantaneous { time } else { first.max(time - instance.horizon) };
    let is_filtered = epoch.is_filter() && time >= epoch.from && instance.outlet.is_some() && !is_by_proxy;
    if is_filtered && instance.emitted.has_none_at(time) {
        return;
    }
    instance.corrections.add(first..=time.min(evaluated));
    evaluate_again(cx, id, time..=last, is_instantaneous);
}

/// Notes that other readings than before may fill a member's gap at these times.
pub(super) fn note_refilled(cx: &mut Context, id: usize, member: ServiceId, times: Span) {
    let instance = &mut cx.instances[id];
    let epochs =
        instance.epochs.range(instance.epoch_at(*times.start())..).filter(|epoch| epoch.reads(member));
    let is_instantaneous = epochs.clone().all(|epoch| epoch.is_instantaneous);
    let Some(last) = epochs.map(|epoch| epoch.reach(cx.sources[member].log(), *times.end())).max() else {
        return;
    };
    instance.is_outdated |= last > instance.evaluated;
    evaluate_again(cx, id, *times.start()..=last, is_instantaneous);
}

/// Schedules a correction of the instants that a late reading affects, and reopens the circuit if some are still open.
fn evaluate_again(cx: &mut Context, id: usize, times: Span, is_instantaneous: bool) {
    let (is_live, instance, (time, last)) = (cx.is_live(), &mut cx.instances[id], times.into_inner());
    let evaluated = instance.evaluated;
    let pauses = last > evaluated && instance.away.is_none();
    instance.corrections.add_late(time..=last.min(evaluated));
    if pauses {
        instance.reopen_at(time);
    }
    if is_live && !is_instantaneous && time <= evaluated {
        let was_paused = instance.corrections.is_paused();
        instance.corrections.gather(cx.now, pauses);
        if pauses && !was_paused {
            pin_sources(cx, id);
        }
    }
    cx.make_ready(id);
}

/// Reports once that late readings come for a time whose plans are no longer known.
#[cold]
fn report_unknown_plans(cx: &mut Context, id: usize, time: Timestamp) {
    let instance = &mut cx.instances[id];
    let Some(known) = instance.unknown_before.take() else { return };
    let (request, at) = (instance.request.clone(), at_key(&instance.key));
    let detail = format!(
        "the reading of {time} came late{at}, and what ran before {known} is no longer known: \
         the matches of late readings up to then may be missing"
    );
    cx.notify(NoticeKind::Gap, request, detail);
}
