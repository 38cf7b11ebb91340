//! Turning the engine's detections into matches, each once.

use std::cell::LazyCell;

use eventloom_engine::{Detection, Lookback, Silence};
use eventloom_model::{Feature, Strategy, Timestamp};

use super::absence::{is_doubtful, is_premature, is_unobserved};
use crate::context::Context;
use crate::instances::{AlarmRole, Sighting};
use crate::output::{Match, Output};

#[inline]
pub(super) fn accept(cx: &mut Context, id: usize, detection: Detection, on_time: Timestamp, speak: bool) {
    let instance = &mut cx.instances[id];
    if instance.late.is_pending() && !instance.admits(&detection) {
        return;
    }
    let Detection { start, end, row, values, evidence, evidence_omitted, silences } = detection;
    let epoch = &instance.epochs[instance.active];
    if end < epoch.from || end < instance.watermark - instance.horizon.max(instance.watermark - on_time) {
        return;
    }
    let plan = epoch.number;
    if !speak {
        instance.first_match(end, row, plan);
        return;
    }
    let lead = LazyCell::new(|| Lookback::before_start(&epoch.brief.pattern));
    // A window that lacks its first readings would give a wrong value. Opening it has raised a `gap` notice.
    if end - epoch.lookback.time < instance.log_begins && start - lead.time < instance.log_begins {
        return;
    }
    let mut services = epoch.sources.iter().chain(evidence.iter().map(|one| &one.service));
    let uncertain_time =
        services.any(|service| cx.sources[*service].log().is_uncertain(start, end, || *lead));
    let (request, key, state) = (instance.request.clone(), instance.key.clone(), instance.state_at(end));
    let recovered = end < on_time;
    let found = Match {
        request,
        key,
        start,
        end,
        row,
        values,
        evidence,
        evidence_omitted,
        state,
        plan,
        recovered,
        uncertain_time,
    };
    emit(cx, id, found, silences);
}

#[inline]
pub(super) fn emit(cx: &mut Context, id: usize, found: Match, silences: Vec<Silence>) {
    let instance = &cx.instances[id];
    if silences.iter().any(|one| is_unobserved(&cx.catalog, &cx.sources, instance, found.start, *one)) {
        return;
    }
    let adapts = || {
        let brief = &instance.plan.brief;
        brief.strategy != Strategy::Never
            && brief.signals().any(|s| !matches!(s.feature, Feature::Fixed { .. }))
    };
    let doubts = |silence| {
        is_premature(cx, silence)
            || cx.sources.awaits_backlog(cx.now, silence)
            || cx.instances[id].away.as_ref().is_some_and(|away| away.may_break(silence))
            || (is_doubtful(cx, id, silence) && adapts())
    };
    if let Some(doubt) = silences.iter().find(|silence| doubts(**silence)) {
        cx.usage.await_reading(doubt.service);
        return cx.instances[id].held.push((found, silences));
    }
    let instance = &mut cx.instances[id];
    if instance.first_match(found.end, found.row, found.plan) {
        instance.matches += 1;
        if let Some(role) = instance.alarm_role {
            instance.sightings.push(Sighting {
                end: found.end,
                id: found.id(),
                values: found.values.clone(),
            });
            cx.agenda.dirty.push(id);
            if role == AlarmRole::Clears {
                return;
            }
        }
        cx.outputs.push_back(Output::Match(found));
    }
}
