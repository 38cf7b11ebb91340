//! An instance's quality, whether its bounds hold, and the record of both over time.

use eventloom_model::{Bound, Duration, Figure, Metric, Metrics, Origin, Quality, ServiceId, Timestamp};
use eventloom_planner::Coverage;
use itertools::Itertools;

use crate::context::Context;
use crate::instances::Strain;
use crate::instances::timeline::{BUDGET, CALM, FEWEST_STAGES, MOST_STAGES, PlanTree, Stage, Turn};
use crate::output::{Cause, Output, PlanChange, State, StateChange};
use crate::sources::quality::after_shedding;

/// In an instance's detail, the ids of services come last and after these words, so that they can be redacted.
pub const IN_PLACE_OF: &str = " in place of ";

pub(crate) fn plain_quality(cx: &Context, id: usize) -> Quality {
    cx.instances[id].plan.quality(&cx.catalog)
}

fn strained_quality(cx: &Context, id: usize) -> Quality {
    let (mut quality, strain) = (plain_quality(cx, id), cx.instances[id].strain);
    quality[Metric::Completeness] *= 1.0 - strain.lost;
    quality[Metric::Latency] += strain.delay.0 as f64;
    quality
}

pub(crate) fn strained_figures(cx: &Context, id: usize) -> Metrics<Figure> {
    let Strain { lost, delay } = cx.instances[id].strain;
    let mut figures = cx.instances[id].plan.figures(&cx.catalog);
    figures[Metric::Completeness] = after_shedding(figures[Metric::Completeness], lost, cx.now);
    if delay > Duration::ZERO {
        let value = figures[Metric::Latency].value + delay.0 as f64;
        figures[Metric::Latency] = Figure { value, origin: Origin::Measured, time: Some(cx.now) };
    }
    figures
}

pub(crate) fn judge(cx: &Context, id: usize) -> State {
    let plan = &cx.instances[id].plan;
    match Coverage::of(&cx.catalog, &plan.circuit) {
        Coverage::None => State::Blind,
        Coverage::Whole if strained_quality(cx, id).meets(&plan.brief.bounds) => State::Ok,
        _ => State::Degraded,
    }
}

pub(crate) fn complaint(cx: &Context, id: usize) -> String {
    if cx.is_unassigned(id) {
        return "no worker is running it, so its matches wait".to_owned();
    }
    let plan = &cx.instances[id].plan;
    let (mut dead, quality) = (plan.dead_members(&cx.catalog), strained_quality(cx, id));
    if dead.is_empty() {
        // Look for failed members of the requests that it reuses.
        let feeds = plan.circuit.feeds().into_iter();
        let failed = feeds.filter(|feed| !cx.catalog.can_deliver(&feed.signal, feed.service, feed.column));
        dead = failed.map(|feed| feed.service).unique().collect();
    }
    let is_only_outvoted =
        |id: &ServiceId| cx.catalog.can_serve(*id, None) && !cx.catalog.entry(*id).faulty.contains(&true);
    if !dead.is_empty() {
        let names = cx.sorted_names(&dead).join(", ");
        if dead.iter().all(is_only_outvoted) {
            return format!("it still reads outvoted values, as nothing may serve{IN_PLACE_OF}{names}");
        }
        return format!("no working service is available{IN_PLACE_OF}{names}");
    }
    let is_awaited = |bound: &Bound| {
        bound.metric == Metric::Accuracy
            && plan.figures(&cx.catalog)[Metric::Accuracy].origin == Origin::Assumed
    };
    let complaint = |bound: &Bound| {
        if is_awaited(bound) {
            return format!("{bound} is not known to hold, as the accuracy has not been measured");
        }
        format!("{bound} is not met: the plan has {}", bound.show(quality[bound.metric], 4))
    };
    let broken = plan.brief.bounds.iter().filter(|bound| !bound.holds(quality[bound.metric])).map(complaint);
    let raw = cx.sorted_names(&uncalibrated(cx, id)).join(", ");
    let raw = (!raw.is_empty()).then(|| {
        format!("it reads values that are not yet calibrated, as no reference may serve{IN_PLACE_OF}{raw}")
    });
    broken.chain(raw).join("; ")
}

/// The services that an instance reads although they have yet to be calibrated.
fn uncalibrated(cx: &Context, id: usize) -> Vec<ServiceId> {
    let feeds = cx.instances[id].plan.circuit.feeds().into_iter();
    let raw = feeds.filter(|feed| cx.catalog.is_uncalibrated_for(&feed.signal, feed.service, feed.column));
    raw.map(|feed| feed.service).unique().collect()
}

pub(crate) fn update_state(cx: &mut Context, id: usize, from: Timestamp, replanned: bool) {
    let (before, state) = (cx.instances[id].state(), judge(cx, id));
    if before != state || replanned {
        cx.instances[id].set_state(state, from, cx.now);
    }
    if before != state {
        cx.mark_dirty(id);
        let instance = &cx.instances[id];
        let (request, key, detail) = (instance.request.clone(), instance.key.clone(), complaint(cx, id));
        cx.outputs.push_back(Output::State(Box::new(StateChange {
            request,
            key,
            time: cx.now,
            was: before,
            state,
            detail,
        })));
    }
}

/// The record of an instance's present plan, as if it were its first.
pub(crate) fn plan_record(cx: &Context, id: usize, cause: Cause) -> PlanChange {
    let instance = &cx.instances[id];
    PlanChange {
        request: instance.request.clone(),
        key: instance.key.clone(),
        number: 1,
        takeover: None,
        time: cx.now,
        cause,
        step: None,
        critical: Vec::new(),
        before: Vec::new(),
        members: cx.sorted_names(&instance.plan.members),
        micros: 0,
    }
}

pub(crate) fn stage(cx: &Context, id: usize) -> Stage {
    let instance = &cx.instances[id];
    let state = if cx.is_unassigned(id) { State::Blind } else { judge(cx, id) };
    let quality = strained_quality(cx, id);
    Stage { time: cx.now, plan: instance.last_epoch().number, state, quality }
}

pub(crate) fn stages_kept(cx: &Context) -> usize {
    (BUDGET / cx.instances.count()).clamp(FEWEST_STAGES, MOST_STAGES)
}

/// Adds a stage to the timeline. Call it before any takeover, so that the timeline shows the old plan's final state.
pub(crate) fn note_stage(cx: &mut Context, id: usize) {
    if !cx.is_live() {
        return;
    }
    let (stage, kept) = (stage(cx, id), stages_kept(cx));
    let instance = &mut cx.instances[id];
    let (bounds, timeline) = (&instance.plan.brief.bounds, &mut instance.timeline);
    let matters = timeline.stages.back().is_none_or(|last| {
        (last.plan, last.state) != (stage.plan, stage.state)
            || bounds.iter().any(|bound| last.quality[bound.metric] != stage.quality[bound.metric])
    });
    let has_drifted = |last: &Stage| last.quality != stage.quality && stage.time - last.time >= CALM;
    if matters || timeline.stages.back().is_some_and(has_drifted) {
        timeline.add_stage(stage, kept);
        // With many instances, a stage that only records drift is stored with the next significant one.
        if matters || kept == MOST_STAGES {
            cx.stale.timelines.insert(id);
        }
    }
}

pub(crate) fn note_turn(cx: &mut Context, id: usize, change: &PlanChange, old: Option<PlanTree>) {
    if !cx.is_live() {
        return;
    }
    note_stage(cx, id);
    let (kept, instance) = (stages_kept(cx), &mut cx.instances[id]);
    let turn = Turn { change: change.clone(), old, new: instance.plan.circuit.clone().into() };
    instance.timeline.add_turn(turn, kept);
    cx.stale.timelines.insert(id);
}
