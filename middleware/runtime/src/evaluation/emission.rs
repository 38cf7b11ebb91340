//! Turning the engine's detections into matches and corrections.

use std::cell::LazyCell;

use eventloom_engine::{Detection, Failure, Lookback, Silence};
use eventloom_model::{Feature, Strategy, Timestamp};

use super::absence::{is_doubtful, is_premature, is_unobserved};
use super::provenance::add_provenance;
use super::repeats::is_repeat;
use crate::context::Context;
use crate::instances::emitted::{Mark, digest};
use crate::instances::{AlarmRole, Held, Sighting, at_key};
use crate::output::{Match, NoticeKind, Output};

/// Takes a detection of the open circuit, or of a peer's.
#[inline]
pub(super) fn accept_live(cx: &mut Context, id: usize, detection: Detection, on_time: Timestamp) {
    let instance = &mut cx.instances[id];
    let (epoch, Detection { start, end, .. }) = (&instance.epochs[instance.active], &detection);
    // Only a correction may emit any other match of a past instant.
    let is_new = *end > instance.evaluated
        || (epoch.is_filter() && !instance.corrections.covers(*end) && instance.emitted.has_none_at(*end));
    // A window that lacks its first readings would give a wrong value. Opening it has raised a `gap` notice.
    let is_partial = epoch.lookback.since(*end) < instance.log_begins
        && Lookback::before_start(&epoch.brief.pattern).since(*start) < instance.log_begins;
    if is_new && !is_partial && *end >= epoch.from {
        accept(cx, id, detection, None, on_time);
    }
}

/// Accepts a detection. `before` is what has been emitted for its instant and row. A match that ends before `on_time`
/// is marked as recovered.
#[inline]
pub(super) fn accept(
    cx: &mut Context,
    id: usize,
    detection: Detection,
    before: Option<Mark>,
    on_time: Timestamp,
) {
    if before.is_none() && !cx.instances[id].former.is_empty() && is_repeat(cx, id, &detection) {
        return;
    }
    let instance = &cx.instances[id];
    let Detection { start, end, row, values, mut evidence, evidence_omitted, silences } = detection;
    // Of a clearing match, only the end matters.
    let digest = if instance.alarm_role == Some(AlarmRole::Clears) { 1 } else { digest(start, &values) };
    if before.is_some_and(|mark| !mark.differs_from(digest)) {
        return;
    }
    let epoch = &instance.epochs[instance.epoch_at(end)];
    add_provenance(cx, epoch, &mut evidence);
    let lead = LazyCell::new(|| Lookback::before_start(&epoch.brief.pattern));
    let mut services = epoch.sources.iter().chain(evidence.iter().map(|one| &one.service));
    let uncertain_time =
        services.any(|service| cx.sources[*service].log().is_uncertain(start, end, || *lead));
    let found = Match {
        request: instance.request.clone(),
        key: instance.key.clone(),
        start,
        end,
        row,
        revision: before.map_or(1, |mark| mark.revision + 1),
        digest,
        values,
        units: epoch.brief.units.clone(),
        evidence,
        evidence_omitted,
        state: instance.state_at(end),
        plan: epoch.number,
        recovered: end < on_time,
        uncertain_time,
    };
    emit(cx, id, Held { found, silences, replaces: before.is_some_and(|mark| !mark.is_withdrawn()) });
}

/// Emits a match, unless it depends on a silence that is in doubt.
#[inline]
pub(super) fn emit(cx: &mut Context, id: usize, held: Held) {
    let (instance, Held { found, silences, .. }) = (&cx.instances[id], &held);
    if silences.iter().any(|one| is_unobserved(&cx.catalog, &cx.sources, instance, found.start, *one)) {
        return;
    }
    let adapts = || {
        let brief = &instance.plan.brief;
        brief.strategy != Strategy::Never
            && brief.signals().any(|s| !matches!(s.feature, Feature::Fixed { .. }))
    };
    let doubts = |silence: &&Silence| {
        is_premature(cx, **silence)
            || cx.sources.awaits_backlog(cx.now, **silence)
            || (is_doubtful(cx, id, **silence) && adapts())
    };
    if let Some(doubt) = silences.iter().find(doubts) {
        cx.usage.await_reading(doubt.service);
        return cx.instances[id].held.push(held);
    }
    give(cx, id, held.found, held.replaces);
}

/// Withdraws a match that no longer holds.
pub(super) fn withdraw(cx: &mut Context, id: usize, mark: Mark) {
    if !mark.differs_from(0) {
        return;
    }
    let (instance, Mark { end, row, revision, .. }) = (&cx.instances[id], mark);
    let found = Match {
        request: instance.request.clone(),
        key: instance.key.clone(),
        start: end,
        end,
        row,
        revision: revision + 1,
        digest: 0,
        values: Vec::new(),
        units: None,
        evidence: Vec::new(),
        evidence_omitted: 0,
        state: instance.state_at(end),
        plan: instance.epochs[instance.epoch_at(end)].number,
        recovered: false,
        uncertain_time: false,
    };
    give(cx, id, found, true);
}

/// Outputs a match. `replaces` is whether it replaces an earlier revision.
#[inline]
fn give(cx: &mut Context, id: usize, found: Match, replaces: bool) {
    let instance = &mut cx.instances[id];
    instance.emitted.record(found.mark());
    instance.count(found.mark(), replaces);
    if let Some(role) = instance.alarm_role {
        instance.sightings.push(Sighting::of(&found, replaces));
        cx.agenda.dirty.push(id);
        if role == AlarmRole::Clears {
            return;
        }
    }
    cx.outputs.push_back(Output::Match(found));
}

pub(super) fn report_failure(cx: &mut Context, id: usize, Failure { end, why, .. }: Failure) {
    let Some(instance) = cx.instances.get_mut(id) else { return };
    if let Some(complaint) = instance.failures.add(end, why) {
        let (request, at) = (instance.request.clone(), at_key(&instance.key));
        cx.notify(NoticeKind::Gap, request, format!("rows are missing{at}: {complaint}"));
    }
}

/// Reports that the windows of the instants from `first` to `last` lack readings.
pub(super) fn report_gap(cx: &mut Context, id: usize, first: Timestamp, last: Timestamp) {
    let (request, at) = (cx.instances[id].request.clone(), at_key(&cx.instances[id].key));
    let which = match (first <= Timestamp::MIN.next(), last >= Timestamp::MAX.previous()) {
        (_, true) => "a window that starts at a fixed time gives no match".to_owned(),
        (true, _) => format!("matches up to {last} may be missing"),
        _ => format!("matches from {first} to {last} may be missing"),
    };
    cx.notify(NoticeKind::Gap, request, format!("the log does not reach back far enough{at}: {which}"));
}
