//! Moving a request to plans with less bandwidth, and back.

use std::sync::Arc;

use eventloom_model::{Metric, Metrics, Name, Origin, Request, Strategy, Timestamp};
use eventloom_planner::{Choices, Options, Plan};

use crate::adaptation::Adapter;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::output::Cause;

/// A plan is worth the change if it has at most this share of the bandwidth.
const WORTHWHILE: f64 = 0.7;
/// The controller searches on the event path, so it does so for no more instances of one request.
const MOST_SEARCHES: usize = 256;

/// Moves all of a request's instances, or only the given ones, to lighter plans. Returns the keys of those that may
/// have moved, now or before a restart.
pub(super) fn lighten(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    adapter: &mut Adapter,
    name: &Name,
    only: Option<&[usize]>,
) -> Vec<Option<Name>> {
    let Some(running) = cx.requests.get(name) else { return Vec::new() };
    let weights = Metrics::from_fn(|metric| f64::from(metric == Metric::Bandwidth));
    let request = Request { weights, ..running.request.unwritten() };
    let has_choice = |id: &usize| {
        let instance = &cx.instances[*id];
        instance.request == *name && instance.candidates.len() > instance.plan.members.len()
    };
    let ids: Vec<usize> = match only {
        _ if request.strategy == Strategy::Never => Vec::new(),
        Some(ids) => ids.iter().copied().filter(has_choice).take(MOST_SEARCHES).collect(),
        None => running.instances.values().copied().filter(has_choice).collect(),
    };
    let mut moved = Vec::new();
    for id in ids {
        let started = (cx.settings.stopwatch)();
        if let Some(plan) = plan_anew(cx, id, &request).filter(|plan| is_lighter(cx, plan, id)) {
            adapter.replace(cx, evaluator, id, plan, Cause::Overload, started);
        } else if only.is_some() {
            continue;
        }
        moved.push(cx.instances[id].key.clone());
    }
    moved
}

pub(super) fn restore_plans(
    cx: &mut Context,
    evaluator: &mut Evaluator,
    adapter: &mut Adapter,
    name: &Name,
    keys: Vec<Option<Name>>,
) {
    for key in keys {
        let Some(running) = cx.requests.get(name) else { return };
        let (Some(&id), started) = (running.instances.get(&key), (cx.settings.stopwatch)()) else {
            continue;
        };
        match plan_anew(cx, id, &running.request.clone()) {
            Some(plan) if plan.members == cx.instances[id].plan.members => {
                cx.instances[id].plan.brief = plan.brief
            }
            Some(plan) => _ = adapter.replace(cx, evaluator, id, plan, Cause::Overload, started),
            None => {}
        }
    }
}

/// The best plan within the bounds, by this request's preferences.
fn plan_anew(cx: &Context, id: usize, request: &Request) -> Option<Plan> {
    let instance = &cx.instances[id];
    let brief = Arc::new(instance.plan.brief.preferring(request));
    let choices = Choices::new(&cx.catalog, &brief, &instance.plan.members);
    let found = choices.search(&Options { budget: cx.settings.inline_steps, ..Options::default() }).ok()?;
    Some(choices.plan(&found, &cx.catalog))
}

/// Whether a plan needs less bandwidth. A service of unknown bandwidth that has never sent anything would wrongly seem
/// the lightest of all.
fn is_lighter(cx: &Context, plan: &Plan, id: usize) -> bool {
    let bandwidth = |plan: &Plan| {
        let sources = plan.circuit.sources();
        sources.iter().map(|source| cx.catalog.quality(*source)[Metric::Bandwidth]).sum::<f64>()
    };
    let is_known = plan.circuit.sources().iter().all(|source| {
        cx.catalog.entry(*source).figures[Metric::Bandwidth].origin != Origin::Assumed
            || cx.sources[*source].latest() != Timestamp::MIN
    });
    is_known && bandwidth(plan) < WORTHWHILE * bandwidth(&cx.instances[id].plan)
}
