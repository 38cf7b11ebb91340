//! Handing an instance over to a new plan.

use std::collections::BTreeSet;

use eventloom_model::{Circuit, Duration, Feed, Metric, ServiceId, Timestamp};
use eventloom_planner::{Entry, Plan, Step};

use super::bounds::plan_record;
use super::gap_fill::failures;
use crate::context::Context;
use crate::evaluation::counting::carry_counts;
use crate::evaluation::readers::{start_reading, stop_reading};
use crate::evaluation::watermark::watermark;
use crate::instances::{Epoch, FORMER_FEEDS, Trigger};
use crate::output::{Cause, PlanChange};
use crate::sources::comparer::MOST_CONSIDERED;

/// A live instant stays open at least this long, on top of the members' declared latency.
const LEAST_WAIT: Duration = Duration(2);

/// A new plan, and what to record about it.
pub(crate) struct Change {
    pub plan: Plan,
    pub step: Option<Step>,
    pub critical: Vec<ServiceId>,
    /// The start time, by the stopwatch.
    pub started: u64,
}

/// Switches to a new plan. The old one emits the matches that end before the takeover, and the new one all others.
pub(crate) fn take_over(cx: &mut Context, id: usize, trigger: Trigger, change: Change) -> PlanChange {
    let Change { plan, step, critical, .. } = change;
    // No takeover reaches back past an edit: the time before it belongs to the old pattern.
    let from = match cx.instances[id].since(|epoch| epoch.brief.pattern == plan.brief.pattern) {
        Timestamp::MAX => trigger.from,
        edited => silent_since(cx, id, &plan).min(trigger.from).max(edited),
    };
    let from = from.max(after_dropped_backlogs(cx, id, &plan));
    let instance = &mut cx.instances[id];
    let from = if instance.is_dormant { Timestamp::MIN } else { from };
    let old = std::mem::replace(&mut instance.plan, plan);
    let is_other_pattern = old.brief.pattern != instance.plan.brief.pattern;
    if is_other_pattern {
        instance.edited = from;
    }
    // While an edit is being installed, an instance that it has yet to reach adapts under the old text.
    let edit =
        cx.requests.get(&instance.request).filter(|_| is_other_pattern || trigger.cause == Cause::Edit);
    let request = edit.map_or(&instance.last_epoch().request, |running| &running.request).clone();
    let kept: Vec<_> = instance.plan.circuit.feeds().into_iter().map(Feed::alone).collect();
    cx.usage.forget_feeds(&instance.former);
    for feed in old.circuit.feeds().into_iter().map(Feed::alone).filter(|feed| !kept.contains(feed)) {
        instance.former.retain(|other| *other != feed);
        let mut same =
            (0..instance.former.len()).rev().filter(|at| instance.former[*at].signal == feed.signal);
        same.nth(FORMER_FEEDS - 1).map(|oldest| instance.former.remove(oldest));
        instance.former.push(feed);
    }
    cx.usage.remember_feeds(&instance.former);
    let (number, mut dropped) = (instance.last_epoch().number + 1, BTreeSet::new());
    while let Some(epoch) = instance.epochs.pop_back_if(|epoch| epoch.from >= from) {
        dropped.extend(epoch.sources);
    }
    if instance.active >= instance.epochs.len() {
        instance.active = instance.epochs.len();
        instance.reopen_at(from);
    }
    if from <= instance.evaluated {
        instance.rewind_to(from);
    }
    instance.epochs.push_back(Epoch::new(from, number, request, &instance.plan));
    carry_counts(cx, id);
    stop_reading(cx, id, dropped);
    note_cold_standbys(cx, id, from);
    cx.usage.replace_members(id, &old.members, &[]);
    enlist(cx, id);
    cx.stale.instances.insert(id);
    PlanChange {
        number,
        takeover: Some(from).filter(|from| *from != Timestamp::MIN),
        step,
        critical: cx.names(&critical),
        before: cx.sorted_names(&old.members),
        ..plan_record(cx, id, trigger.cause)
    }
}

fn note_cold_standbys(cx: &mut Context, id: usize, from: Timestamp) {
    for feed in cx.instances[id].plan.circuit.feeds() {
        let source = &mut cx.sources[feed.service];
        if cx.usage.readers(feed.service).is_empty() && source.note_cold_start(feed.column, from) {
            cx.stale.sources.insert(feed.service);
        }
    }
}

/// The earliest takeover time that leaves the old plan the acknowledged readings that the new one will not read,
/// however the trigger is dated.
fn after_dropped_backlogs(cx: &Context, id: usize, new: &Plan) -> Timestamp {
    // A fault is found in the backlog itself, so it cannot have overtaken the backlog.
    let is_faulty = |service: ServiceId| {
        let mut feeds = cx.instances[id].plan.circuit.feeds().into_iter();
        let is_outvoted = |feed: &Feed| cx.catalog.is_outvoted_for(&feed.signal, service, feed.column);
        feeds.any(|feed| {
            feed.service == service && (cx.catalog.entry(service).faulty[feed.column] || is_outvoted(feed))
        })
    };
    cx.after_backlog(id, |service| !new.circuit.sources().contains(&service) && !is_faulty(service))
}

/// The instant just after the last sign of life of the failed sources that the new plan drops.
fn silent_since(cx: &Context, id: usize, new: &Plan) -> Timestamp {
    let instance = &cx.instances[id];
    let kept = failures(cx, &Epoch::new(Timestamp::MIN, 0, instance.last_epoch().request.clone(), new));
    let gone = failures(cx, instance.last_epoch()).into_iter().filter(|failure| !kept.contains(failure));
    let since = |(service, last): (ServiceId, Timestamp)| {
        let after = if last == Timestamp::MIN { last } else { last.next() };
        after.max(instance.since(|epoch| epoch.reads(service)))
    };
    gone.map(since).min().unwrap_or(Timestamp::MAX)
}

/// Registers an instance with the members and sources of its plan.
pub(crate) fn enlist(cx: &mut Context, id: usize) {
    let instance = &mut cx.instances[id];
    let members = &instance.plan.members;
    instance.baseline =
        members.iter().map(|member| (*member, instance.baseline_of(&cx.catalog, *member))).collect();
    cx.usage.replace_members(id, &[], members);
    let sources = instance.last_epoch().sources.clone();
    let services = sources.iter().filter_map(|service| cx.catalog.entry(*service).service.as_deref());
    let latency = services.map(|service| Entry::declared(service, Metric::Latency).value).fold(0.0, f64::max);
    instance.stated_wait = cx.requests.get(&instance.request).and_then(|running| running.request.wait);
    instance.least_wait = LEAST_WAIT + Duration(latency as i64);
    if cx.is_live() {
        // Called to update the wait, which depends on the members.
        watermark(cx, id);
    }
    start_reading(cx, id, &sources);
    let (is_live, instance) = (cx.is_live(), &mut cx.instances[id]);
    // It must detect a silent service even if no reading ever starts its clock.
    if is_live && instance.clock.newest == Timestamp::MIN && instance.plan.brief.pattern.watches_silence() {
        instance.clock.observe(cx.now, cx.now);
        instance.started = instance.started.max(cx.now);
    }
    note_stand_ins(cx, id);
}

pub(crate) fn note_stand_ins(cx: &mut Context, id: usize) {
    if cx.instances[id].is_dormant {
        return;
    }
    note_stand_ins_of(cx, &cx.instances[id].plan.circuit.clone());
}

pub(crate) fn note_stand_ins_of(cx: &mut Context, circuit: &Circuit) {
    for feed in circuit.feeds() {
        let has_timer = cx.is_live() && cx.sources[feed.service].health().period.is_some();
        for other in cx.catalog.feeds(&feed.signal).take(if has_timer { usize::MAX } else { MOST_CONSIDERED })
        {
            if other.service != feed.service {
                cx.usage.add_stand_in(feed.service, other.service);
            }
        }
    }
}
