//! A `clear when` pattern runs as a hidden request, so that it is planned and adapted like any other.

use std::collections::BTreeSet;

use eventloom_model::{Clear, EngineKind, Feature, Request};

use crate::context::Context;
use crate::instances::{Instance, at_key};
use crate::output::{Cause, Notice, NoticeKind, Output};

/// The suffix of a hidden request's name. No user's request name can contain a NUL.
const SUFFIX: &str = "\0clear";
/// Junior to every request, so that none reuses a hidden one.
pub(crate) const CLEARING_SENIORITY: u32 = (1 << 31) - 1;

pub(crate) fn clearing_name(request: &str) -> String {
    format!("{request}{SUFFIX}")
}

/// The request that a hidden one works for. None if it is not hidden.
pub(crate) fn owner(name: &str) -> Option<&str> {
    name.strip_suffix(SUFFIX)
}

/// The hidden request for a `clear when` pattern. It has its owner's bounds and preferences. If the pattern lacks the
/// variable, one instance serves all features.
pub(crate) fn clearing_request(request: &Request) -> Option<Request> {
    let Some(Clear::When(pattern)) = &request.clear else { return None };
    let mut signals = pattern.conditions().into_iter().flat_map(|condition| condition.signals());
    let has_variable = signals.any(|signal| matches!(signal.feature, Feature::Variable(_)));
    Some(Request {
        name: clearing_name(&request.name).into(),
        each: request.each.clone().filter(|_| has_variable),
        pattern: pattern.clone(),
        written: None,
        // Only the request's own pattern has been checked for a translation.
        engine: EngineKind::Native,
        ..request.without_alarms()
    })
}

/// The instances whose alarms this one's matches clear.
pub(crate) fn cleared_by(cx: &Context, id: usize) -> Vec<usize> {
    let Instance { request, key, .. } = &cx.instances[id];
    let Some(running) = owner(request).and_then(|name| cx.requests.get(name)) else { return Vec::new() };
    match key {
        Some(_) => running.instances.get(key).copied().into_iter().collect(),
        // The others are handled where they run.
        None => running.instances.values().copied().filter(|id| !cx.instances[*id].is_dormant).collect(),
    }
}

/// The instance that runs this one's `clear when` pattern.
pub(crate) fn clearer(cx: &Context, id: usize) -> Option<usize> {
    let Instance { request, key, .. } = &cx.instances[id];
    let instances = &cx.requests.get(&*clearing_name(request))?.instances;
    instances.get(key).or_else(|| instances.get(&None)).copied()
}

/// Whether a hidden request reads just its owner's signals, so that the owner's notices tell of the same failures.
fn shares_signals(cx: &Context, name: &str) -> bool {
    let signals =
        |name: &str| cx.requests.get(name).map(|one| BTreeSet::from_iter(one.request.pattern.signals()));
    owner(name).is_some_and(|owner| signals(owner) == signals(name))
}

/// Turns an output of a hidden request into a notice about its owner. None if the owner's own say the same.
#[inline]
pub(crate) fn as_its_owners(cx: &Context, output: Output) -> Option<Output> {
    let (name, time, detail) = match &output {
        Output::Plan(plan) if shares_signals(cx, &plan.request) => return None,
        Output::State(change) if shares_signals(cx, &change.request) => return None,
        Output::Plan(plan) if owner(&plan.request).is_some() => {
            if plan.cause == Cause::Initial {
                return None;
            }
            let (members, cause) = (plan.members.join(", "), plan.cause.name());
            (&plan.request, plan.time, format!("{} now runs on {members} ({cause})", at_key(&plan.key)))
        }
        Output::State(change) if owner(&change.request).is_some() => {
            let why = if change.detail.is_empty() { String::new() } else { format!(": {}", change.detail) };
            (&change.request, change.time, format!("{} is {}{why}", at_key(&change.key), change.state.name()))
        }
        Output::Notice(notice) if owner(&notice.subject).is_some() => {
            (&notice.subject, notice.time, format!(": {}", notice.detail.replace(SUFFIX, "")))
        }
        _ => return Some(output),
    };
    let (subject, detail) = (owner(name)?.into(), format!("the clearing pattern{detail}"));
    Some(Output::Notice(Box::new(Notice { time, kind: NoticeKind::Clearing, subject, detail })))
}
