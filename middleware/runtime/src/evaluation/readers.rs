//! Tracks which services each instance reads as its plans change.

use std::collections::BTreeSet;

use eventloom_model::{ServiceId, Timestamp};
use smallvec::SmallVec;

use super::watermark::apply_holds;
use crate::checkpoints::plan_history::MOST_PLANS;
use crate::context::Context;

pub(crate) fn start_reading(cx: &mut Context, id: usize, services: &[ServiceId]) {
    if cx.instances[id].is_dormant {
        return;
    }
    cx.usage.add_reader(id, services);
    if cx.is_live() {
        let sources = services.iter().map(|service| &cx.sources[*service]);
        if let Some((latest, heard)) = sources.map(|source| (source.latest(), source.health().heard)).max() {
            let instance = &mut cx.instances[id];
            instance.clock.observe(latest, heard);
            instance.newest_reading = instance.newest_reading.max(latest);
        }
        cx.await_progress(id, services);
        cx.usage.reroute(cx.instances[id].sources());
        apply_holds(cx, id);
    }
}

/// Unregisters an instance as a reader of those of these services that none of its epochs uses.
pub(crate) fn stop_reading(cx: &mut Context, id: usize, mut services: BTreeSet<ServiceId>) {
    cx.usage.reroute(cx.instances[id].sources());
    let epochs = &cx.instances[id].epochs;
    services.retain(|service| epochs.iter().all(|epoch| !epoch.reads(*service)));
    for service in services {
        cx.usage.remove_reader(id, service);
    }
}

/// Drops the plans that no late reading can reach any more, and of those that only the store reaches, all but a few.
#[inline]
pub(super) fn forget_epochs(cx: &mut Context, id: usize) {
    while cx.instances[id].active > 0 {
        let instance = &mut cx.instances[id];
        let age = instance.watermark - instance.epochs[1].from;
        if age < instance.retention {
            if age < instance.horizon || instance.active <= MOST_PLANS {
                return;
            }
            instance.unknown_before = Some(instance.epochs[1].from);
        }
        drop_oldest_epoch(cx, id);
    }
}

/// The instances that read a service, or may fill a member's gaps from it.
fn dependants(cx: &Context, service: ServiceId) -> impl Iterator<Item = usize> {
    let members = cx.usage.stands_in_for(service).iter().copied().chain([service]);
    members.flat_map(|member| cx.usage.readers(member).iter().copied())
}

/// An instance's sources, and their stand-ins.
fn needed_logs(cx: &Context, id: usize) -> SmallVec<[ServiceId; 8]> {
    let instance = &cx.instances[id];
    let stand_ins = instance.candidates.iter().filter(|other| !cx.usage.stands_in_for(**other).is_empty());
    instance.sources().chain(stand_ins.copied()).collect()
}

/// Pins the logs to what their readers need while those are paused or forwarded.
pub(crate) fn pin(cx: &mut Context, services: BTreeSet<ServiceId>) {
    for service in services {
        let readers = dependants(cx, service).map(|reader| &cx.instances[reader]);
        let needs = readers.filter_map(|reader| Some(reader.lookback.since(reader.pinned_from()?)));
        let since = needs.min().unwrap_or(Timestamp::MAX);
        cx.sources[service].pin(since);
    }
}

/// Pins the logs to what an instance needs, until [`pin`] finds that it no longer does.
pub(super) fn pin_sources(cx: &mut Context, id: usize) {
    let instance = &mut cx.instances[id];
    instance.is_pinning = true;
    let since = instance.longest_lookback().since(instance.evaluated.next());
    for service in needed_logs(cx, id) {
        let pinned = cx.sources[service].retention().pinned;
        cx.sources[service].pin(pinned.min(since));
    }
}

/// Releases what the logs kept for an instance while it was paused.
#[inline]
pub(super) fn unpin_sources(cx: &mut Context, id: usize) {
    if std::mem::take(&mut cx.instances[id].is_pinning) {
        for service in BTreeSet::from_iter(needed_logs(cx, id)) {
            // One search among all its readers is enough.
            if !dependants(cx, service).any(|reader| cx.instances[reader].is_pinning) {
                pin(cx, [service].into());
            }
        }
    }
}

pub(crate) fn drop_oldest_epoch(cx: &mut Context, id: usize) {
    let instance = &mut cx.instances[id];
    instance.active = instance.active.saturating_sub(1);
    let Some(gone) = instance.epochs.pop_front() else { return };
    if gone.from < instance.edited {
        gone.sources.iter().for_each(|service| cx.usage.release(*service));
    }
    stop_reading(cx, id, gone.sources.into_iter().collect());
}
