//! Stores and restores an instance's former plans and feeds.
//!
//! A late reading is evaluated by the plan of its time, and the holes in a new member's past are filled from those that
//! it has replaced. With its present plan alone, an instance would lose such matches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eventloom_model::{
    Circuit, Conversion, Feature, Feed, Name, ServiceId, Signal, Timestamp, Unit, offered_request,
};
use eventloom_planner::{Brief, Plan};
use rustc_hash::FxHashSet;

use super::InstanceCheckpoint;
use super::past_pattern::{PastPattern, can_be_stored, differing, has_other_pattern};
use crate::adaptation::candidates::impose_former_needs;
use crate::adaptation::takeover::note_stand_ins_of;
use crate::context::Context;
use crate::evaluation::Evaluator;
use crate::instances::{Epoch, at_key};
use crate::output::NoticeKind;

/// The most former plans kept. They are stored again with each change of plan, so their number is bounded.
pub(crate) const MOST_PLANS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanHistory {
    /// Those that a late reading can still reach, the latest first.
    pub plans: Vec<PastPlan>,
    /// Those that have been replaced or removed, the latest last.
    pub feeds: Vec<PastFeed>,
    /// Before this time it had plans that are not among those.
    pub unknown_before: Option<Timestamp>,
}

/// A former plan, stored as its difference from the next, as a plan can have thousands of members.
#[derive(Clone, Debug, PartialEq)]
pub struct PastPlan {
    pub from: Timestamp,
    pub number: u32,
    pub pattern: Option<PastPattern>,
    /// Empty if it has the same complex members or, for another pattern, none.
    pub members: Vec<Name>,
    pub feeds: Vec<PastFeed>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastFeed {
    pub signal: String,
    pub service: Name,
    pub column: usize,
    /// If its service has been removed, the mark of the [`RemovedLog`](crate::RemovedLog).
    pub removed_log: Option<u64>,
    /// Those that it was combined with.
    pub others: Vec<PastFeed>,
}

/// By [`signal_key`].
type Signals = BTreeMap<String, Signal>;

impl PlanHistory {
    /// The marks of the removed logs that are to be stored with it.
    pub fn removed_log(&self) -> BTreeSet<u64> {
        let feeds = self.plans.iter().flat_map(|plan| &plan.feeds).chain(&self.feeds);
        feeds.flat_map(|feed| feed.others.iter().chain([feed])).filter_map(|feed| feed.removed_log).collect()
    }
}

/// A signal's key. This is part of the stored format.
pub(crate) fn signal_key(Signal { property, feature, unit }: &Signal) -> String {
    let stream = match feature {
        Feature::Fixed { service, column, .. } => format!(" {service} {column}"),
        _ => String::new(),
    };
    let (feature, unit) = (feature.name().map_or("", |name| name), unit.as_ref().map_or("", Unit::code));
    format!("{property}@{feature} [{unit}]{stream}")
}

/// A circuit's members in pattern order, without the members of those that are running requests.
fn members(circuit: &Circuit) -> Vec<ServiceId> {
    match circuit {
        Circuit::Condition(_, feeds) => {
            feeds.iter().flat_map(Feed::members).map(|feed| feed.service).collect()
        }
        Circuit::Member(member) => vec![member.service],
        Circuit::Operation(operation) => {
            operation.operands.iter().flat_map(|one| members(&one.pattern)).collect()
        }
    }
}

fn replace_feeds(circuit: &mut Circuit, feeds: &BTreeMap<&Signal, &Feed>) {
    match circuit {
        Circuit::Condition(_, own) => {
            for feed in own {
                if let Some(inner) = &mut feed.through {
                    replace_feeds(Arc::make_mut(inner), feeds);
                } else if let Some(other) = feeds.get(&feed.signal) {
                    *feed = Feed::clone(other);
                }
            }
        }
        Circuit::Member(member) => member.inner.iter_mut().for_each(|inner| replace_feeds(inner, feeds)),
        Circuit::Operation(operation) => {
            operation.operands.iter_mut().for_each(|one| replace_feeds(&mut one.pattern, feeds))
        }
    }
}

pub(crate) fn plan_history(cx: &Context, evaluator: &Evaluator, id: usize) -> PlanHistory {
    let instance = &cx.instances[id];
    let epochs = &instance.epochs;
    let pairs = epochs.iter().rev().skip(1).zip(epochs.iter().rev());
    let plans = pairs.take_while(|(epoch, next)| can_be_stored(epoch, next)).take(MOST_PLANS);
    let plans: Vec<_> = plans.map(|(epoch, next)| former_plan(cx, epoch, next)).collect();
    let oldest = epochs[epochs.len() - 1 - plans.len()].from;
    let is_removed = |service: &ServiceId| cx.sources[*service].mark().is_some();
    let replaced =
        instance.former.iter().filter(|feed| !is_removed(&feed.service) || reaches(cx, evaluator, id, feed));
    let last = instance.last_epoch();
    let present = if last.sources.iter().any(is_removed) { last.circuit.feeds() } else { Vec::new() };
    let removed = present.into_iter().filter(|feed| is_removed(&feed.service));
    PlanHistory {
        plans,
        feeds: replaced.chain(removed).map(|feed| former_feed(cx, &feed.alone())).collect(),
        unknown_before: (epochs[0].from < oldest).then_some(oldest).max(instance.unknown_before),
    }
}

fn former_plan(cx: &Context, epoch: &Epoch, next: &Epoch) -> PastPlan {
    let is_complex = |member: &ServiceId| cx.sources[*member].is_complex();
    let complex = |epoch: &Epoch| members(&epoch.circuit).into_iter().filter(is_complex);
    let is_other = has_other_pattern(epoch, next);
    let is_like_next =
        if is_other { complex(epoch).next().is_none() } else { complex(epoch).eq(complex(next)) };
    let (names, theirs) = if is_like_next {
        (Vec::new(), next.circuit.leading_feeds())
    } else {
        (cx.names(&Vec::from_iter(BTreeSet::from_iter(members(&epoch.circuit)))), Vec::new())
    };
    let own = epoch.circuit.leading_feeds();
    let (own, theirs) = differing(&own, &theirs);
    let theirs: FxHashSet<_> = theirs.iter().collect();
    let changed: BTreeMap<_, _> =
        own.iter().filter(|feed| !theirs.contains(feed)).map(|feed| (&feed.signal, feed)).collect();
    let feeds = changed.into_values().map(|feed| former_feed(cx, feed)).collect();
    PastPlan {
        from: epoch.from,
        number: epoch.number,
        pattern: PastPattern::of(epoch, next),
        members: names,
        feeds,
    }
}

fn former_feed(cx: &Context, Feed { signal, service, column, others, .. }: &Feed) -> PastFeed {
    let others = others.iter().flat_map(|all| all.iter()).map(|other| former_feed(cx, other)).collect();
    let (name, removed_log) = (cx.catalog.entry(*service).id.clone(), cx.sources[*service].mark());
    PastFeed { signal: signal_key(signal), service: name, column: *column, removed_log, others }
}

/// Whether a window that may yet be evaluated could hold a reading of this feed, which gets no more.
pub(crate) fn reaches(cx: &Context, evaluator: &Evaluator, id: usize, feed: &Feed) -> bool {
    let log = |feed: &Feed| cx.sources[feed.service].log();
    let Some(last) = log(feed).columns[feed.column].last() else { return false };
    let instance = &cx.instances[id];
    let (lookback, end) = (instance.lookback, evaluator.committed_watermark(cx, id) - instance.retention);
    let counts_back_to_it = |heir: &Feed| {
        let series = &log(heir).columns[heir.column];
        let earlier = series.dropped.0 + series.position(lookback.since(end)) as u64;
        earlier < lookback.readings as u64 || log(heir).needed_since(lookback, end) <= last
    };
    let heirs = || cx.catalog.feeds(&feed.signal);
    last >= lookback.since(end) || (lookback.readings > 0 && heirs().any(|heir| counts_back_to_it(&heir)))
}

/// Restores the former plans of an instance that has just been started (on its stored members if `is_same`). Returns
/// the time from which its plan history is accurate.
pub(crate) fn restore_former(
    cx: &mut Context,
    (id, feature): (usize, Option<&Name>),
    stored: &InstanceCheckpoint,
    is_same: bool,
) -> Timestamp {
    let PlanHistory { plans, feeds, unknown_before } = &stored.former;
    let present = cx.instances[id].last_epoch().clone();
    let mut signals = Signals::new();
    if !plans.is_empty() || !feeds.is_empty() {
        learn_signals(&mut signals, &present.brief);
        let reused = present.circuit.feeds().into_iter().map(|feed| &feed.signal);
        signals.extend(reused.map(|signal| (signal_key(signal), signal.clone())));
    }
    cx.instances[id].epochs[0].from = stored.replanned;
    for plan in plans.iter().take_while(|_| is_same) {
        let Some(epoch) = restored_epoch(cx, plan, (id, feature), &mut signals) else { break };
        cx.usage.add_reader(id, &epoch.sources);
        note_stand_ins_of(cx, &epoch.circuit);
        cx.instances[id].epochs.push_front(epoch);
    }
    for service in BTreeSet::from_iter(cx.instances[id].sources()) {
        impose_former_needs(&cx.instances[id], service, &mut cx.sources[service]);
    }

    let is_removed_member = |feed: &Feed| {
        cx.sources[feed.service].mark().is_some()
            && present.reads(feed.service)
            && present.circuit.feeds().into_iter().any(|own| own.alone() == *feed)
    };
    let (mut former, mut lost) = restored_feeds(cx, feeds, &signals);
    former.retain(|feed| !is_removed_member(feed));
    let is_gone = |member: &&Name| {
        let is_known = cx.catalog.find(member).is_some() || feeds.iter().any(|one| one.service == **member);
        !is_known && offered_request(member).is_none()
    };
    lost.extend(stored.members.iter().filter(is_gone).cloned());
    report_lost_readings(cx, stored, lost);

    let instance = &mut cx.instances[id];
    let known = instance.epochs[0].from;
    let is_whole = instance.epochs.len() > plans.len();
    cx.usage.remember_feeds(&former);
    (instance.former, instance.unknown_before) =
        (former, if is_whole { *unknown_before } else { Some(known) });
    // The oldest stands in for any of the present pattern's that are not known.
    if known > stored.committed_watermark - instance.retention {
        instance.epochs[0].from = known.min(stored.edited);
    }
    instance.active = instance.epoch_at(stored.committed_watermark.next());
    known
}

/// Restores the stored feeds. Also returns the services that are gone and have left no log.
fn restored_feeds(cx: &Context, stored: &[PastFeed], signals: &Signals) -> (Vec<Feed>, BTreeSet<Name>) {
    let (mut feeds, mut lost) = (Vec::new(), BTreeSet::new());
    for (one, signal) in stored.iter().filter_map(|one| Some((one, signals.get(&one.signal)?))) {
        match restored_feed(cx, one, signal) {
            Some(feed) => feeds.push(feed),
            None => _ = lost.insert(one.service.clone()),
        }
    }
    (feeds, lost)
}

fn restored_feed(cx: &Context, stored: &PastFeed, signal: &Signal) -> Option<Feed> {
    let others: Arc<[_]> =
        stored.others.iter().map(|other| restored_column(cx, other, signal)).collect::<Option<_>>()?;
    Some(Feed {
        others: Some(others).filter(|others| !others.is_empty()),
        ..restored_column(cx, stored, signal)?
    })
}

fn restored_column(cx: &Context, stored: &PastFeed, signal: &Signal) -> Option<Feed> {
    let column = stored.column;
    let Some(mark) = stored.removed_log else {
        let service = cx.catalog.find(&stored.service)?;
        return cx.catalog.feeds(signal).find(|feed| (feed.service, feed.column) == (service, column));
    };
    let service = cx.sources.removed(mark)?;
    let observed = cx.catalog.entry(service).service.as_ref()?.observed().get(column)?;
    let units = observed.unit.as_ref().zip(signal.unit.as_ref());
    let conversion = units.map_or(Some(Conversion::NONE), |(theirs, ours)| theirs.conversion_to(ours))?;
    Some(Feed::new(signal.clone(), service, column, conversion))
}

fn learn_signals(signals: &mut Signals, brief: &Brief) {
    signals.extend(brief.signals().map(|signal| (signal_key(signal), signal.clone())));
}

/// The epoch before the oldest that an instance has.
fn restored_epoch(
    cx: &Context,
    plan: &PastPlan,
    (id, feature): (usize, Option<&Name>),
    signals: &mut Signals,
) -> Option<Epoch> {
    let (instance, from, number) = (&cx.instances[id], plan.from, plan.number);
    let next = &instance.epochs[0];
    let mut epoch = Epoch { from, number, ..next.clone() };
    if let Some(pattern) = &plan.pattern {
        (epoch.request, epoch.brief) = pattern.restore(&cx.catalog, next, feature, instance.seniority)?;
        learn_signals(signals, &epoch.brief);
    }
    let (feeds, lost) = restored_feeds(cx, &plan.feeds, signals);
    let feeds: BTreeMap<_, _> = feeds.iter().map(|feed| (&feed.signal, feed)).collect();
    let is_other = has_other_pattern(&epoch, next);
    // Simple services cover for a complex member that is gone, as they do while it is unavailable.
    let plain = || Plan::plain(&cx.catalog, &epoch.brief, &next.sources, |_| true);
    epoch.circuit = match &plan.members[..] {
        _ if !lost.is_empty() || (plan.pattern.is_some() && feeds.len() < plan.feeds.len()) => return None,
        [] if is_other => {
            let theirs: BTreeMap<_, _> =
                next.circuit.leading_feeds().into_iter().map(|feed| (&feed.signal, feed)).collect();
            let feed = |signal: &Signal| feeds.get(signal).or(theirs.get(signal)).copied().cloned();
            Arc::new(Circuit::plain(&epoch.brief.pattern, &feed)?)
        }
        [] => next.circuit.clone(),
        members => Plan::of_members(&cx.catalog, &epoch.brief, members).or_else(plain)?.circuit,
    };
    replace_feeds(Arc::make_mut(&mut epoch.circuit), &feeds);
    let epoch = Epoch::of_circuit(from, number, epoch.request, epoch.brief, epoch.circuit);
    // A worker reads the partitions that the present patterns need. Another's readings would seem to be absent.
    (!is_other
        || epoch.sources.iter().all(|service| cx.reads(*service) || cx.sources[*service].mark().is_some()))
    .then_some(epoch)
}

/// Restores the effects of an instance's former plans on its clock and sources. Call it once the logs are filled.
pub(crate) fn resume_former(cx: &mut Context, id: usize) {
    let is_held = |service| cx.speaks_for(service);
    let instance = &cx.instances[id];
    let (mut heard, mut standbys) = (Timestamp::MIN, Vec::new());
    for (index, epoch) in instance.epochs.iter().enumerate() {
        let end = instance.stretch(index).end;
        if end != Timestamp::MAX {
            let latest = epoch.sources.iter().map(|service| cx.sources[*service].latest());
            heard = heard.max(latest.fold(Timestamp::MIN, Timestamp::max).min(end.previous()));
        }
        // The worker that stores a source's checkpoint may not have seen this takeover.
        if epoch.from > instance.edited && !epoch.sources.iter().copied().all(is_held) {
            let is_standby = |feed: &&Feed| {
                !is_held(feed.service) && instance.former.iter().any(|other| other.signal == feed.signal)
            };
            let feeds = epoch.circuit.feeds().into_iter().filter(is_standby);
            standbys.extend(feeds.map(|feed| (feed.service, feed.column, epoch.from)));
        }
    }
    for (service, column, from) in standbys {
        cx.sources[service].note_cold_start(column, from);
    }
    cx.instances[id].clock.observe(heard, cx.now);
}

/// Discards the plan history of an instance that cannot be started. If it ever starts, it starts afresh.
pub(crate) fn give_up_former(cx: &mut Context, stored: &InstanceCheckpoint) {
    let has_readings = |feed: &&PastFeed| {
        let service = feed.removed_log.and_then(|mark| cx.sources.removed(mark));
        service.is_some_and(|service| cx.sources[service].latest() != Timestamp::MIN)
    };
    let lost = stored.former.feeds.iter().filter(has_readings).map(|feed| feed.service.clone()).collect();
    report_lost_readings(cx, stored, lost);
}

fn report_lost_readings(cx: &mut Context, stored: &InstanceCheckpoint, services: BTreeSet<Name>) {
    if !services.is_empty() && cx.holds(&stored.request, &stored.key) {
        let (at, names) = (at_key(&stored.key), Vec::from_iter(services).join(", "));
        let detail = format!(
            "the request continues{at} without the readings of removed services ({names}): matches whose \
             windows include those readings may be missing"
        );
        cx.notify(NoticeKind::Gap, stored.request.clone(), detail);
    }
}
